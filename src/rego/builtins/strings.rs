//! Text, as Go treats it.

use regorus::Value;

use super::{Builtin, guard, text};
use crate::rego::limits;

pub const ALL: &[Builtin] = &[
    ("indexof", 2, |arguments| {
        let (whole, part) = (text(arguments, 0)?, text(arguments, 1).filter(|part| !part.is_empty())?);
        Some(whole.split_once(part).map_or((-1_i64).into(), |(before, _)| before.chars().count().into()))
    }),
    ("upper", 1, |arguments| Some(letter_by_letter(text(arguments, 0)?, char::to_uppercase))),
    ("lower", 1, |arguments| Some(letter_by_letter(text(arguments, 0)?, char::to_lowercase))),
    ("strings.replace_n", 2, replace_n),
    ("urlquery.encode", 1, |arguments| {
        let escaped = text(arguments, 0)?.bytes().map(|byte| match byte {
            b' ' => "+".into(),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        });
        Some(escaped.collect::<String>().into())
    }),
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
    let (mut result, mut rest) = (String::new(), text(arguments, 1)?);
    while let Some(first) = rest.chars().next() {
        limits::check_time()?;
        let found = pairs.iter().find(|(old, _)| !old.is_empty() && rest.starts_with(&***old));
        let (old, new) = found
            .map_or_else(|| rest.get(..first.len_utf8()).map(|kept| (kept, kept)), |(old, new)| Some((old, new)))?;
        limits::reserve(new.len())?;
        result += new;
        rest = rest.get(old.len()..)?;
    }
    Some(result.into())
}
