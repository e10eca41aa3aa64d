//! Semantic versions. OPA takes a leading `v` and leading zeros, as in `v22.04.1`.

use super::{Builtin, text};

pub const ALL: &[Builtin] = &[
    ("semver.is_valid", 1, |arguments| Some(text(arguments, 0).and_then(Version::parse).is_some().into())),
    ("semver.compare", 2, |arguments| {
        let order = Version::parse(text(arguments, 0)?)?.cmp(&Version::parse(text(arguments, 1)?)?);
        Some((order as i64).into())
    }),
];

/// The fields stand in the order of their weight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Version<'a> {
    numbers: [i64; 3],
    is_release: bool,
    /// Numbers come before words.
    pre_release: Vec<Result<u64, &'a str>>,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, build) = text.split_once('+').unwrap_or((text, ""));
        let (numbers, pre_release) = text.split_once('-').unwrap_or((text, ""));
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        [build, pre_release].iter().all(|words| words.is_empty() || words.split('.').all(is_word)).then_some(())?;
        Some(Self {
            numbers: numbers
                .split('.')
                .map(|number| number.parse().ok())
                .collect::<Option<Vec<_>>>()?
                .try_into()
                .ok()?,
            is_release: pre_release.is_empty(),
            pre_release: pre_release.split('.').map(|word| word.parse().map_err(|_| word)).collect(),
        })
    }
}
