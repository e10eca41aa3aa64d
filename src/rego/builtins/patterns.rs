//! Regular expressions and globs, as Go reads them.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use regex::{Regex, RegexBuilder};
use regorus::Value;

use super::{Builtin, guard, integer, text};
use crate::rego::{limits, value};

const CACHED_PATTERNS: usize = 256;
const LONGEST_PATTERN: usize = 64 * 1024;
const LARGEST_PROGRAM: usize = 1 << 20;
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
    ("glob.match", 3, glob_match),
];

/// A regular expression in Go's syntax, if it is valid.
pub fn go_pattern(pattern: &str) -> Option<Arc<Regex>> {
    static CACHE: LazyLock<Mutex<HashMap<String, Option<Arc<Regex>>>>> = LazyLock::new(Mutex::default);
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = cache().get(pattern) {
        return known.clone();
    }
    if pattern.len() > LONGEST_PATTERN {
        return guard::too_large("regex");
    }
    let built = RegexBuilder::new(&from_go(pattern)?).octal(true).size_limit(LARGEST_PROGRAM).build();
    if let Err(regex::Error::CompiledTooBig(_)) = built {
        return guard::too_large("regex");
    }
    let (built, mut cache) = (built.ok().map(Arc::new), cache());
    if cache.len() >= CACHED_PATTERNS {
        cache.clear();
    }
    cache.insert(pattern.into(), built.clone());
    built
}

/// In Go, `\d`, `\s`, `\w` and `\b` are ASCII, `\Q..\E` quotes, and what is no operator is a literal.
fn from_go(pattern: &str) -> Option<String> {
    let mut is_repeated = false;
    let (mut result, mut rest, mut is_in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let length = match first {
            '\\' if rest.starts_with(r"\Q") => through(r"\E"),
            '\\' if [r"\p{", r"\P{", r"\x{"].iter().any(|start| rest.starts_with(start)) => through("}"),
            '\\' => rest.chars().take(2).map(char::len_utf8).sum(),
            '[' if is_in_class && rest.starts_with("[:") && rest.contains(":]") => through(":]"),
            '[' if !is_in_class => {
                ["[^]", "[]"].iter().find(|start| rest.starts_with(**start)).map_or(1, |start| start.len())
            }
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
        let repeats = !is_in_class && matches!(token, "*" | "+");
        if std::mem::replace(&mut is_repeated, repeats) && repeats {
            return None;
        }
        match token {
            r"\d" => result += "[0-9]",
            r"\D" => result += "[^0-9]",
            r"\w" => result += "[0-9A-Za-z_]",
            r"\W" => result += "[^0-9A-Za-z_]",
            r"\s" => result += r"[\t\n\f\r ]",
            r"\S" => result += r"[^\t\n\f\r ]",
            r"\b" | r"\B" => result += &format!("(?-u:{token})"),
            r"\<" | r"\>" => result += token.trim_start_matches('\\'),
            "[" | "&" | "~" if is_in_class => result.extend(["\\", token]),
            "{" if !is_in_class && !is_repetition(after) => result += r"\{",
            _ => match token.strip_prefix(r"\Q") {
                Some(quoted) => result += &regex::escape(quoted.strip_suffix(r"\E").unwrap_or(quoted)),
                None => result += token,
            },
        }
        is_in_class = if is_in_class { token != "]" } else { first == '[' };
        rest = after;
    }
    Some(result)
}

/// Whether the text after a `{` goes on like `2}`, `2,}` or `2,5}`.
fn is_repetition(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let has_minimum = rest.len() < text.len();
    has_minimum
        && rest.strip_prefix(',').unwrap_or(rest).trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('}')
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

fn is_match(arguments: &[Value]) -> Option<Value> {
    search(arguments, 0, 1).map(|(pattern, text)| pattern.is_match(text).into())
}

/// An empty match at either end splits nothing off.
fn split(arguments: &[Value]) -> Option<Value> {
    let (pattern, text) = search(arguments, 0, 1)?;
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

fn glob_match(arguments: &[Value]) -> Option<Value> {
    let delimiters: String = match arguments.get(1)? {
        Value::Null => String::new(),
        Value::Array(none) if none.is_empty() => ".".into(),
        list => value::entries(list)?.map(|each| each.as_string().ok().map(|text| &**text)).collect::<Option<_>>()?,
    };
    let one = if delimiters.is_empty() { ".".into() } else { format!("[^{}]", regex::escape(&delimiters)) };
    let (mut pattern, mut characters) = (String::from("(?s)^(?:"), text(arguments, 0)?.chars().peekable());
    let (mut open_braces, mut is_in_class) = (0_usize, false);
    while let Some(character) = characters.next() {
        match character {
            '\\' => pattern += &regex::escape(&characters.next()?.to_string()),
            ']' | '-' if is_in_class => {
                pattern.push(character);
                is_in_class = character == '-';
            }
            _ if is_in_class => pattern += &regex::escape(&character.to_string()),
            '[' => {
                pattern += if characters.next_if_eq(&'!').is_some() { "[^" } else { "[" };
                is_in_class = true;
            }
            '*' if characters.next_if_eq(&'*').is_some() => pattern += ".*",
            '*' => pattern.extend([&one, "*"]),
            '?' => pattern += &one,
            '{' => {
                pattern += "(?:";
                open_braces += 1;
            }
            ',' if open_braces > 0 => pattern.push('|'),
            '}' if open_braces > 0 => {
                pattern.push(')');
                open_braces -= 1;
            }
            _ => pattern += &regex::escape(&character.to_string()),
        }
        limits::reserve(0)?;
    }
    is_match(&[(pattern + ")$").into(), arguments.get(2)?.clone()])
}
