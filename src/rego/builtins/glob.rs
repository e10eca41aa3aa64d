//! Globs, as the library that OPA uses reads them.

use std::iter::Peekable;
use std::str::Chars;

use regorus::Value;

use super::go_regex::literal;
use super::{Builtin, patterns, text};
use crate::rego::limits;

pub const ALL: &[Builtin] = &[("glob.match", 3, is_match), ("glob.quote_meta", 1, quote_meta)];

enum Element {
    Literal(char),
    /// `**`, or `*` where there are no delimiters.
    Anything,
    /// `?` or a class, as a regular expression, and whether it names what it does not match.
    One(String, bool),
    Open,
    Or,
    Close,
    /// `*` where there are delimiters, as a regular expression.
    WithinPart(String),
}

fn quote_meta(arguments: &[Value]) -> Option<Value> {
    let quoted = |character| r"*?\[]{}".contains(character).then_some('\\').into_iter().chain([character]);
    Some(text(arguments, 0)?.chars().flat_map(quoted).collect::<String>().into())
}

fn is_match(arguments: &[Value]) -> Option<Value> {
    let delimiters: String = match arguments.get(1)? {
        Value::Null => String::new(),
        Value::Array(none) if none.is_empty() => ".".into(),
        Value::Array(list) => {
            let single = |each: &Value| each.as_string().ok()?.parse::<char>().ok();
            list.iter().map(single).collect::<Option<_>>()?
        }
        _ => return None,
    };
    let (elements, subject) = (elements(text(arguments, 0)?, &delimiters)?, text(arguments, 2)?);
    let mut affixes = alternatives(&elements).filter_map(prefix_and_suffix);
    if affixes.any(|(prefix, suffix)| subject.starts_with(&prefix) && subject.ends_with(&suffix)) {
        return Some(true.into());
    }
    if matches!(elements[..], [Element::One(_, true)]) && subject.is_empty() {
        // The library reads one character without checking that there is one.
        return Some(true.into());
    }
    let pattern = elements.iter().map(|element| match element {
        Element::Literal(character) => literal(*character),
        Element::Anything => ".*".into(),
        Element::One(pattern, _) | Element::WithinPart(pattern) => pattern.clone(),
        Element::Open => "(?:".into(),
        Element::Or => "|".into(),
        Element::Close => ")".into(),
    });
    patterns::is_match(&[format!("(?s)^(?:{})$", pattern.collect::<String>()).into(), arguments.get(2)?.clone()])
}

/// Those of a pattern that is one pair of braces; else the pattern itself.
fn alternatives(elements: &[Element]) -> impl Iterator<Item = &[Element]> {
    let inner = match elements {
        [Element::Open, inner @ .., Element::Close] => Some(inner),
        _ => None,
    };
    let inner = inner.filter(|inner| !inner.iter().any(|each| matches!(each, Element::Open)));
    inner.unwrap_or(elements).split(move |each| inner.is_some() && matches!(each, Element::Or))
}

/// Around one `**` the two texts may overlap, so that `/var/**/docker.sock` matches `/var/docker.sock`.
fn prefix_and_suffix(elements: &[Element]) -> Option<(String, String)> {
    let text = |run: &[Element]| -> Option<String> {
        run.iter().map(|each| if let Element::Literal(character) = each { Some(*character) } else { None }).collect()
    };
    let is_anything = |element: &Element| matches!(element, Element::Anything);
    let (first, last) = (elements.iter().position(is_anything)?, elements.iter().rposition(is_anything)?);
    elements.get(first..last)?.iter().all(is_anything).then_some(())?;
    text(elements.get(..first)?).zip(text(elements.get(last + 1..)?))
}

/// `None` if the pattern is malformed. A brace that is left open is not.
fn elements(pattern: &str, delimiters: &str) -> Option<Vec<Element>> {
    let one = if delimiters.is_empty() { ".".into() } else { format!("[^{}]", regex::escape(delimiters)) };
    let (mut elements, mut characters, mut open_braces) = (Vec::new(), pattern.chars().peekable(), 0_usize);
    while let Some(character) = characters.next() {
        elements.push(match character {
            '\\' => match characters.next() {
                Some(escaped) => Element::Literal(escaped),
                None => break,
            },
            '[' => class(&mut characters)?,
            '*' if characters.next_if_eq(&'*').is_some() || delimiters.is_empty() => Element::Anything,
            '*' => Element::WithinPart(format!("{one}*")),
            '?' => Element::One(one.clone(), true),
            '{' => {
                open_braces += 1;
                Element::Open
            }
            ',' if open_braces > 0 => Element::Or,
            '}' if open_braces > 0 => {
                open_braces -= 1;
                Element::Close
            }
            _ => Element::Literal(character),
        });
        limits::reserve(0)?;
    }
    elements.extend((0..open_braces).map(|_| Element::Close));
    Some(elements)
}

/// A class is one range or a list of characters, never both.
fn class(characters: &mut Peekable<Chars<'_>>) -> Option<Element> {
    let is_negated = characters.next_if_eq(&'!').is_some();
    let (mut character, mut items) = (characters.next()?, String::new());
    if characters.next_if_eq(&'-').is_some() {
        let last = characters.next().filter(|last| *last >= character)?;
        items = format!("{}-{}", literal(character), literal(last));
        character = characters.next().filter(|end| *end == ']')?;
    }
    while character != ']' {
        items += &literal(if character == '\\' { characters.next()? } else { character });
        character = characters.next()?;
    }
    (!items.is_empty()).then(|| Element::One(format!("[{}{items}]", if is_negated { "^" } else { "" }), is_negated))
}
