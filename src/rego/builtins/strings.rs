//! Text, as Go treats it.

use regorus::Value;

use super::{Builtin, guard, text};
use crate::rego::{limits, value};

pub const ALL: &[Builtin] = &[
    ("indexof", 2, |arguments| {
        let (whole, part) = (text(arguments, 0)?, text(arguments, 1).filter(|part| !part.is_empty())?);
        Some(whole.split_once(part).map_or((-1_i64).into(), |(before, _)| before.chars().count().into()))
    }),
    ("upper", 1, |arguments| Some(letter_by_letter(text(arguments, 0)?, char::to_uppercase))),
    ("lower", 1, |arguments| Some(letter_by_letter(text(arguments, 0)?, char::to_lowercase))),
    ("strings.replace_n", 2, replace_n),
    ("semver.compare", 2, |versions| without_prefixes("semver.compare", versions)),
    ("semver.is_valid", 1, |versions| without_prefixes("semver.is_valid", versions)),
    ("trace", 1, |arguments| text(arguments, 0).map(|_| true.into())),
];

/// A letter that would become several, such as `ß`, stays.
fn letter_by_letter<I: ExactSizeIterator<Item = char>>(text: &str, change: fn(char) -> I) -> Value {
    let changed = |letter| Some(change(letter)).filter(|letters| letters.len() == 1)?.next();
    text.chars().map(|letter| changed(letter).unwrap_or(letter)).collect::<String>().into()
}

fn without_prefixes(name: &str, versions: &[Value]) -> Option<Value> {
    let bare = |version: &Value| Some(version.as_string().ok()?.strip_prefix('v')?.into());
    let versions: Vec<Value> = versions.iter().map(|version| bare(version).unwrap_or(version.clone())).collect();
    guard::call(name, *regorus::unstable::BUILTINS.get(name)?, &versions)
}

/// One pass, so that a replacement is never replaced again.
fn replace_n(arguments: &[Value]) -> Option<Value> {
    let pairs = arguments.first()?.as_object().ok()?.iter_sorted();
    let pairs: Vec<_> =
        pairs.map(|(old, new)| old.as_string().ok().zip(new.as_string().ok())).collect::<Option<_>>()?;
    let (mut result, mut rest) = (Vec::new(), text(arguments, 1)?.as_bytes());
    // An empty key matches once before each byte, and at the end.
    let mut has_matched_empty = false;
    loop {
        limits::check_time()?;
        let matches = |old: &str| rest.starts_with(old.as_bytes()) && !(old.is_empty() && has_matched_empty);
        let (length, new) = match (pairs.iter().find(|(old, _)| matches(old)), rest.get(..1)) {
            (Some((old, new)), _) => (old.len(), new.as_bytes()),
            (None, Some(kept)) => (1, kept),
            (None, None) => return Some(value::from_bytes(&result)),
        };
        limits::reserve(new.len())?;
        result.extend_from_slice(new);
        (rest, has_matched_empty) = (rest.get(length..)?, length == 0);
    }
}
