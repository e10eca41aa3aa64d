//! Text, as Go treats it.

use std::collections::BTreeMap;

use regorus::Value;

use super::{Builtin, guard, integer, text};
use crate::rego::{bytes, limits};

pub const ALL: &[Builtin] = &[
    ("indexof", 2, |arguments| {
        let (whole, part) = (text(arguments, 0)?, text(arguments, 1).filter(|part| !part.is_empty())?);
        Some(whole.split_once(part).map_or((-1_i64).into(), |(before, _)| before.chars().count().into()))
    }),
    ("upper", 1, |arguments| Some(upper(text(arguments, 0)?))),
    ("lower", 1, |arguments| {
        // Go drops the dot that follows the `i` of `İ`.
        Some(text(arguments, 0)?.chars().filter_map(|letter| letter.to_lowercase().next()).collect::<String>().into())
    }),
    ("replace", 3, |arguments| match arguments {
        [subject, Value::String(old), new] if old.is_empty() => {
            replace_n(&[BTreeMap::from([("".into(), new.clone())]).into(), subject.clone()])
        }
        _ => guard::call_by_name("replace", arguments),
    }),
    ("strings.replace_n", 2, replace_n),
    ("format_int", 2, |arguments| {
        guard::call_by_name("format_int", arguments)
            .map(|digits| if digits == "-0".into() { "0".into() } else { digits })
    }),
    ("substring", 3, |arguments| {
        integer(arguments, 1).and(integer(arguments, 2)).and_then(|_| guard::call_by_name("substring", arguments))
    }),
    ("trace", 1, |arguments| text(arguments, 0).map(|_| true.into())),
];

/// A letter that would become several, such as `ß`, stays.
fn upper(text: &str) -> Value {
    let changed = |letter: char| Some(letter.to_uppercase()).filter(|letters| letters.len() == 1)?.next();
    text.chars().map(|letter| changed(letter).unwrap_or(letter)).collect::<String>().into()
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
            (None, None) => return Some(bytes::to_text(&result).into()),
        };
        limits::reserve(new.len())?;
        result.extend_from_slice(new);
        (rest, has_matched_empty) = (rest.get(length..)?, length == 0);
    }
}
