//! Globs, with the results that OPA gives.
//!
//! OPA's library takes shortcuts that change results: `/var/**/docker.sock` matches `/var/docker.sock`, and `{a*,b}`
//! beside other parts can miss a match. A policy must have one verdict in both engines, so `plan` chooses the same
//! shortcuts and `matcher` has their effects.

mod matcher;
mod plan;

use std::iter::Peekable;
use std::str::Chars;

use regorus::Value;

use super::{Builtin, guard, text};
use crate::rego::limits;

pub const ALL: &[Builtin] = &[("glob.match", 3, is_match), ("glob.quote_meta", 1, quote_meta)];

/// Planning and matching recurse over the parts of a sequence and over braces.
const LONGEST_SEQUENCE: usize = 128;
const DEEPEST_BRACES: usize = 8;

#[derive(Clone, PartialEq)]
enum Element {
    Text(String),
    Star,
    DoubleStar,
    QuestionMark,
    Class(Class),
    Alternatives(Vec<Vec<Element>>),
    /// Parts that are planned apart from their neighbours.
    Group(Vec<Element>),
}

#[derive(Clone, PartialEq)]
enum Class {
    OneOf(String),
    NoneOf(String),
    Range { first: char, last: char, is_negated: bool },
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
    let elements = sequence(&mut text(arguments, 0)?.chars().peekable(), 0)?;
    Some(plan::sequence(&elements, &delimiters).is_match(text(arguments, 2)?.as_bytes()).into())
}

/// Reads up to the end of an alternative. `None` if the pattern is malformed; a brace that is left open is not.
fn sequence(characters: &mut Peekable<Chars<'_>>, depth: usize) -> Option<Vec<Element>> {
    let mut elements = Vec::new();
    while let Some(character) = characters.next_if(|next| depth == 0 || !",}".contains(*next)) {
        if elements.len() > LONGEST_SEQUENCE || depth > DEEPEST_BRACES {
            return guard::too_large("glob.match");
        }
        let element = match character {
            '[' => Element::Class(class(characters)?),
            '*' if characters.next_if_eq(&'*').is_some() => Element::DoubleStar,
            '*' => Element::Star,
            '?' => Element::QuestionMark,
            '{' => {
                let mut alternatives = vec![sequence(characters, depth + 1)?];
                while characters.next() == Some(',') {
                    alternatives.push(sequence(characters, depth + 1)?);
                }
                Element::Alternatives(alternatives)
            }
            '\\' if characters.peek().is_none() => break,
            '\\' => Element::Text(characters.next()?.into()),
            _ => Element::Text(character.into()),
        };
        match (elements.last_mut(), element) {
            (Some(Element::Text(text)), Element::Text(more)) => *text += &more,
            (_, element) => elements.push(element),
        }
        limits::reserve(0)?;
    }
    Some(elements)
}

/// A class is one range or a list of characters, never both.
fn class(characters: &mut Peekable<Chars<'_>>) -> Option<Class> {
    let is_negated = characters.next_if_eq(&'!').is_some();
    let (mut character, mut list) = (characters.next()?, String::new());
    if characters.next_if_eq(&'-').is_some() {
        let last = characters.next().filter(|last| *last >= character)?;
        return characters.next_if_eq(&']').map(|_| Class::Range { first: character, last, is_negated });
    }
    while character != ']' {
        list.push(if character == '\\' { characters.next()? } else { character });
        character = characters.next()?;
    }
    (!list.is_empty()).then_some(if is_negated { Class::NoneOf(list) } else { Class::OneOf(list) })
}
