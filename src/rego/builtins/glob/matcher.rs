//! Matches a planned pattern. The subject is bytes, since OPA's library cuts it by counts of characters.

use super::Class;
use crate::rego::limits;

/// A second string holds the delimiters that the wildcard beside the text does not cross.
#[derive(Clone)]
pub enum Matcher {
    Text(String),
    One(Class),
    Star(String),
    /// Wildcards side by side. They cross a delimiter unless all delimiters stand in a row.
    Wildcards {
        least: usize,
        is_exact: bool,
        delimiters: String,
    },
    Contains(String),
    Prefix(String, String),
    Suffix(String, String),
    /// A prefix and a suffix, which may overlap.
    Ends(String, String),
    /// Parts of fixed widths.
    Row(Vec<Matcher>),
    AnyOf(Vec<Matcher>),
    /// The middle part is searched for. This matcher itself can be matched, but is never found by a search.
    Around(Option<Box<Matcher>>, Box<Matcher>, Option<Box<Matcher>>),
}

impl Matcher {
    /// The number of characters that it is taken to match, if that is fixed.
    pub fn width(&self) -> Option<usize> {
        match self {
            Self::Text(text) => Some(text.chars().count()),
            Self::One(_) => Some(1),
            Self::Row(parts) => parts.iter().map(Self::width).sum(),
            Self::Around(left, middle, right) => {
                left.iter().chain([middle]).chain(right).map(|part| part.width()).sum()
            }
            Self::AnyOf(alternatives) => {
                // Leading alternatives of any width are overlooked.
                let mut widths = alternatives.iter().map(Self::width).skip_while(Option::is_none);
                widths.next()?.filter(|first| widths.all(|width| width == Some(*first)))
            }
            _ => None,
        }
    }

    pub fn is_match(&self, subject: &[u8]) -> bool {
        let is_undivided =
            |rest: Option<&[u8]>, delimiters| rest.is_some_and(|rest| reach(rest, delimiters) == rest.len());
        match self {
            Self::Text(text) => subject == text.as_bytes(),
            Self::One(class) => {
                let mut all = characters(subject).map(|(_, character)| character);
                class.has(all.next().unwrap_or(char::REPLACEMENT_CHARACTER)) && all.next().is_none()
            }
            Self::Star(delimiters) => is_undivided(Some(subject), delimiters),
            Self::Wildcards { .. } => self.search(subject).is_some_and(|(_, ends)| ends.contains(&subject.len())),
            Self::Contains(text) => find(subject, text).is_some(),
            Self::Prefix(text, delimiters) => is_undivided(subject.strip_prefix(text.as_bytes()), delimiters),
            Self::Suffix(text, delimiters) => is_undivided(subject.strip_suffix(text.as_bytes()), delimiters),
            Self::Ends(prefix, suffix) => {
                subject.starts_with(prefix.as_bytes()) && subject.ends_with(suffix.as_bytes())
            }
            Self::Row(parts) => Some(characters(subject).count()) == self.width() && starts_with_row(subject, parts),
            Self::AnyOf(alternatives) => alternatives.iter().any(|each| each.is_match(subject)),
            Self::Around(left, middle, right) => {
                self.width().is_none_or(|width| width <= subject.len())
                    && around(subject, left.as_deref(), middle, right.as_deref()).is_some()
            }
        }
    }

    /// Where it is first found, and the lengths that it can have there.
    fn search(&self, subject: &[u8]) -> Option<(usize, Vec<usize>)> {
        let from = |start: usize| subject.get(start..).unwrap_or_default();
        let ends_after = |start: usize, skipped: usize, delimiters: &str| {
            let rest = from(start + skipped);
            let within = rest.get(..reach(rest, delimiters)).unwrap_or_default();
            Some((start, boundaries(within).map(|end| skipped + end).collect()))
        };
        match self {
            Self::Text(text) => Some((find(subject, text)?, vec![text.len()])),
            Self::One(class) => characters(subject)
                .find(|(_, each)| class.has(*each))
                .map(|(start, each)| (start, vec![each.len_utf8()])),
            Self::Star(delimiters) => ends_after(0, 0, delimiters),
            Self::Wildcards { least, is_exact, delimiters } => {
                let limit = find(subject, delimiters).filter(|_| !delimiters.is_empty()).unwrap_or(subject.len());
                let ends = boundaries(subject).skip(*least).take(if *is_exact { 1 } else { usize::MAX });
                Some((0, ends.filter(|end| *end <= limit).collect::<Vec<_>>())).filter(|(_, ends)| !ends.is_empty())
            }
            Self::Contains(text) => ends_after(0, find(subject, text)? + text.len(), ""),
            Self::Prefix(text, delimiters) => ends_after(find(subject, text)?, text.len(), delimiters),
            Self::Suffix(text, delimiters) => {
                let found = find(subject, text)?;
                let last = delimiters.chars().find_map(|each| rfind(subject.get(..found)?, &each.to_string()));
                let start = last.map_or(0, |last| last + 1);
                Some((start, vec![found + text.len() - start]))
            }
            Self::Ends(prefix, suffix) => {
                let start = find(subject, prefix)?;
                let before = |end: &usize| rfind(from(start).get(..*end)?, suffix);
                let found = std::iter::successors(Some(rfind(from(start), suffix)?), before);
                Some((start, found.map(|index| index + suffix.len()).collect()))
            }
            Self::Row(parts) => {
                let (start, _) = characters(subject).find(|(start, _)| starts_with_row(from(*start), parts))?;
                self.width().filter(|width| *width <= from(start).len()).map(|width| (start, vec![width]))
            }
            Self::AnyOf(alternatives) => {
                let found: Vec<_> = alternatives.iter().filter_map(|each| each.search(subject)).collect();
                let first = found.iter().map(|(start, _)| *start).min()?;
                Some((
                    first,
                    found.into_iter().filter(|(start, _)| *start == first).flat_map(|(_, ends)| ends).collect(),
                ))
            }
            Self::Around(..) => None,
        }
    }
}

impl Class {
    fn has(&self, character: char) -> bool {
        match self {
            Self::OneOf(list) => list.contains(character),
            Self::NoneOf(list) => !list.contains(character),
            Self::Range { first, last, is_negated } => (*first..=*last).contains(&character) != *is_negated,
        }
    }
}

fn around(subject: &[u8], left: Option<&Matcher>, middle: &Matcher, right: Option<&Matcher>) -> Option<()> {
    let fits = |side: Option<&Matcher>, text: &[u8]| side.map_or(text.is_empty(), |side| side.is_match(text));
    let [mut offset, kept] = [left, right].map(|side| side.and_then(Matcher::width).unwrap_or(0));
    loop {
        limits::check_time()?;
        let window = subject.get(offset..subject.len().checked_sub(kept)?).filter(|window| !window.is_empty())?;
        let (start, lengths) = middle.search(window)?;
        let (before, rest) = subject.split_at_checked(offset + start)?;
        if fits(left, before) && lengths.iter().any(|length| fits(right, rest.get(*length..).unwrap_or_default())) {
            return Some(());
        }
        offset += start + boundaries(rest).nth(1)?;
    }
}

/// Each part is given its characters only up to the first byte of the last, and a part of no width all that is left.
fn starts_with_row(mut subject: &[u8], parts: &[Matcher]) -> bool {
    parts.iter().all(|part| {
        let last = match part.width().and_then(|width| width.checked_sub(1)) {
            Some(index) => characters(subject).nth(index),
            None => characters(subject).last(),
        };
        let Some((own, rest)) = last.and_then(|(start, _)| subject.split_at_checked(start + 1)) else { return false };
        subject = rest;
        part.is_match(own)
    })
}

/// With their offsets. Each stray byte counts as a replacement character.
fn characters(subject: &[u8]) -> impl Iterator<Item = (usize, char)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let chunk = subject.get(offset..subject.len().min(offset + 4))?.utf8_chunks().next()?;
        let character = chunk.valid().chars().next();
        let start = offset;
        offset += character.map_or(1, char::len_utf8);
        Some((start, character.unwrap_or(char::REPLACEMENT_CHARACTER)))
    })
}

fn boundaries(subject: &[u8]) -> impl Iterator<Item = usize> {
    characters(subject).map(|(start, _)| start).chain([subject.len()])
}

/// How far a wildcard goes: up to the first of the delimiters, in their own order, that is there.
fn reach(subject: &[u8], delimiters: &str) -> usize {
    delimiters.chars().find_map(|each| find(subject, each.encode_utf8(&mut [0; 4]))).unwrap_or(subject.len())
}

fn find(subject: &[u8], text: &str) -> Option<usize> {
    memchr::memmem::find(subject, text.as_bytes())
}

fn rfind(subject: &[u8], text: &str) -> Option<usize> {
    memchr::memmem::rfind(subject, text.as_bytes())
}
