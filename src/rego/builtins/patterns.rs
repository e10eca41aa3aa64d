//! Searching with regular expressions.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use regex::{Regex, RegexBuilder};
use regorus::Value;

use super::{Builtin, go_regex, guard, integer, text};
use crate::lock::locked;
use crate::rego::limits;

const CACHED_MIB: usize = 256;
const LONGEST_PATTERN: usize = 64 * 1024;
/// The limits that are tried in turn. Few need the second, such as `\pL{1,256}`.
const PROGRAM_MIB: [usize; 2] = [1, 16];
/// A search takes the pattern's length times the text's at worst, and cannot be interrupted.
const MOST_STEPS: usize = 1 << 30;

pub const ALL: &[Builtin] = &[
    ("regex.match", 2, is_match),
    ("re_match", 2, is_match),
    ("regex.is_valid", 1, |arguments| Some(text(arguments, 0).and_then(go_pattern).is_some().into())),
    ("regex.find_n", 3, |arguments| {
        let (pattern, text) = search(arguments, 0, 1)?;
        array(pattern.find_iter(text).take(most(arguments)?).map(|found| found.as_str().into()))
    }),
    ("regex.find_all_string_submatch_n", 3, |arguments| {
        let (pattern, text) = search(arguments, 0, 1)?;
        array(pattern.captures_iter(text).take(most(arguments)?).map(|groups| {
            groups.iter().map(|group| group.map_or("", |group| group.as_str()).into()).collect::<Vec<Value>>().into()
        }))
    }),
    ("regex.split", 2, split),
    ("regex.replace", 3, replace),
    ("regex.template_match", 4, template_match),
];

/// A regular expression in Go's syntax, if it is valid.
pub fn go_pattern(pattern: &str) -> Option<Arc<Regex>> {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    let cache = || locked(&CACHE);
    if let Some(known) = cache().patterns.get(pattern) {
        return known.clone();
    }
    if pattern.len() > LONGEST_PATTERN {
        return guard::too_large("regex");
    }
    let mut builder = RegexBuilder::new(&go_regex::translated(pattern)?);
    let mut builds = PROGRAM_MIB.into_iter().map(|size| (size, builder.size_limit(size << 20).build()));
    let Some((size, built)) = builds.find(|(_, built)| !matches!(built, Err(regex::Error::CompiledTooBig(_)))) else {
        return guard::too_large("regex");
    };
    let (built, mut cache) = (built.ok().map(Arc::new), cache());
    if cache.most_mib + size > CACHED_MIB {
        *cache = Cache::default();
    }
    cache.most_mib += size;
    cache.patterns.insert(pattern.into(), built.clone());
    built
}

#[derive(Default)]
struct Cache {
    patterns: HashMap<String, Option<Arc<Regex>>>,
    /// The sum of the limits within which they were compiled.
    most_mib: usize,
}

/// The pattern and the text at these positions.
fn search(arguments: &[Value], pattern: usize, subject: usize) -> Option<(Arc<Regex>, &str)> {
    let (pattern, subject) = (text(arguments, pattern)?, text(arguments, subject)?);
    if pattern.len().saturating_mul(subject.len()) > MOST_STEPS {
        return guard::too_large("regex");
    }
    Some((go_pattern(pattern)?, subject))
}

fn most(arguments: &[Value]) -> Option<usize> {
    Some(usize::try_from(integer(arguments, 2)?).unwrap_or(usize::MAX))
}

fn array(items: impl Iterator<Item = Value>) -> Option<Value> {
    let checked = items.map(|item| limits::check_time().and_then(|()| limits::reserve(0)).map(|()| item));
    checked.collect::<Option<Vec<_>>>().map(Value::from)
}

pub fn is_match(arguments: &[Value]) -> Option<Value> {
    search(arguments, 0, 1).map(|(pattern, text)| pattern.is_match(text).into())
}

/// An empty match at either end splits nothing off.
fn split(arguments: &[Value]) -> Option<Value> {
    let (pattern, text) = search(arguments, 0, 1)?;
    if text.is_empty() && self::text(arguments, 0)?.is_empty() {
        return Some(Value::new_array());
    }
    let separators = pattern.find_iter(text).filter(|found| found.end() > 0 && found.start() < text.len());
    let mut start = 0;
    array(separators.map(|found| found.range()).chain(std::iter::once(text.len()..text.len())).map(|separator| {
        text.get(std::mem::replace(&mut start, separator.end)..separator.start).unwrap_or_default().into()
    }))
}

fn replace(arguments: &[Value]) -> Option<Value> {
    let ((pattern, subject), template) = (search(arguments, 1, 0)?, text(arguments, 2)?);
    let (mut result, mut done) = (String::new(), 0);
    for groups in pattern.captures_iter(subject) {
        let found = groups.get(0)?;
        limits::check_time()?;
        limits::reserve(template.len() + template.matches('$').count().saturating_mul(found.len()))?;
        result += subject.get(done..found.start())?;
        groups.expand(template, &mut result);
        done = found.end();
    }
    Some((result + subject.get(done..)?).into())
}

/// What stands between the delimiters is a pattern, and the rest is literal.
fn template_match(arguments: &[Value]) -> Option<Value> {
    let delimiter = |index| text(arguments, index)?.parse::<char>().ok().filter(char::is_ascii);
    let (start, end, mut depth) = (delimiter(2)?, delimiter(3)?, 0_usize);
    let (mut whole, mut part) = (String::new(), String::new());
    for character in text(arguments, 0)?.chars() {
        let before = depth;
        depth = if character == start { depth + 1 } else { depth.checked_sub((character == end).into())? };
        match (before, depth) {
            (0, 0) => whole += &go_regex::literal(character),
            (0, _) => {}
            (_, 0) => {
                go_pattern(&format!("^{part}$"))?;
                whole += &format!("({})", std::mem::take(&mut part));
            }
            _ => part.push(character),
        }
    }
    is_match(&[format!("^{whole}$").into(), arguments.get(1)?.clone()]).filter(|_| depth == 0)
}
