//! Chooses the matcher for a pattern.

use std::ops::Range;

use super::matcher::Matcher;
use super::{Class, Element};

pub fn sequence(elements: &[Element], delimiters: &str) -> Matcher {
    let mut parts: Vec<Matcher> = elements.iter().map(|each| element(each, delimiters)).collect();
    while let Some((range, joined)) = best_run(&parts) {
        parts.splice(range, [joined]);
    }
    around_widest(&parts).unwrap_or(Matcher::Text(String::new()))
}

fn element(element: &Element, delimiters: &str) -> Matcher {
    match element {
        Element::Text(text) => Matcher::Text(text.clone()),
        Element::Class(Class::OneOf(only)) if only.chars().count() == 1 => Matcher::Text(only.clone()),
        Element::Class(class) => Matcher::One(class.clone()),
        Element::QuestionMark => Matcher::One(Class::NoneOf(delimiters.into())),
        Element::Star => Matcher::Star(delimiters.into()),
        Element::DoubleStar => Matcher::Star(String::new()),
        Element::Group(elements) => sequence(elements, delimiters),
        Element::Alternatives(alternatives) => {
            match (alternatives.as_slice(), with_shared_ends_outside(alternatives)) {
                ([only], _) => sequence(only, delimiters),
                (_, Some(elements)) => sequence(&elements, delimiters),
                (_, None) => Matcher::AnyOf(alternatives.iter().map(|each| sequence(each, delimiters)).collect()),
            }
        }
    }
}

/// `{*a,*b}` becomes `*{a,b}`. `None` if the alternatives share neither end.
fn with_shared_ends_outside(alternatives: &[Vec<Element>]) -> Option<Vec<Element>> {
    let shortest = alternatives.iter().min_by_key(|each| each.len())?;
    let starts_all = |index: &usize| alternatives.iter().all(|each| each.get(*index) == shortest.get(*index));
    let ends_all = |index: &usize| {
        alternatives.iter().all(|each| each.iter().nth_back(*index) == shortest.iter().nth_back(*index))
    };
    let (mut start, mut end) = (0, 0);
    // Both ends grow in turns, which decides where an element goes that either could take.
    for index in 0..shortest.len() {
        start += usize::from(start == index && start + end < shortest.len() && starts_all(&index));
        end += usize::from(end == index && start + end < shortest.len() && ends_all(&index));
    }
    let mut middles: Vec<Vec<Element>> = Vec::new();
    for middle in alternatives.iter().filter_map(|each| each.get(start..each.len() - end)) {
        if !middles.iter().any(|known| known == middle) {
            middles.push(middle.to_vec());
        }
    }
    let group = |elements: &[Element]| (!elements.is_empty()).then(|| Element::Group(elements.to_vec()));
    let middle = if let [only] = middles.as_slice() { group(only) } else { Some(Element::Alternatives(middles)) };
    let parts = [group(shortest.get(..start)?), middle, group(shortest.get(shortest.len() - end..)?)];
    (start + end > 0).then(|| parts.into_iter().flatten().collect())
}

/// The neighbours to join next: a later run wins if it has more parts, or a greater fixed width.
fn best_run(parts: &[Matcher]) -> Option<(Range<usize>, Matcher)> {
    let mut best: Option<(Range<usize>, Matcher)> = None;
    for start in 0..parts.len() {
        for range in (start + 2..=parts.len()).rev().map(|end| start..end) {
            let Some(run) = parts.get(range.clone()).and_then(joined) else { continue };
            let is_better = best.as_ref().is_none_or(|(other, matcher)| {
                range.len() > other.len() || matcher.width().is_some_and(|width| run.width() > Some(width))
            });
            best = if is_better { Some((range, run)) } else { best };
        }
    }
    best
}

fn joined(parts: &[Matcher]) -> Option<Matcher> {
    let delimiters_of = |part: &Matcher| match part {
        Matcher::Star(delimiters) | Matcher::One(Class::NoneOf(delimiters)) => Some(delimiters.clone()),
        _ => None,
    };
    let shared = delimiters_of(parts.first()?);
    let Some(delimiters) =
        shared.filter(|shared| parts.iter().all(|each| delimiters_of(each).as_ref() == Some(shared)))
    else {
        return parts.iter().all(|each| each.width().is_some()).then(|| Matcher::Row(parts.to_vec()));
    };
    Some(match parts.iter().filter(|each| matches!(each, Matcher::One(_))).count() {
        0 => Matcher::Star(delimiters),
        least => Matcher::Wildcards { least, is_exact: least == parts.len(), delimiters },
    })
}

/// Searches for the widest part, or else the first, and matches the others on its two sides.
fn around_widest(parts: &[Matcher]) -> Option<Matcher> {
    let widest = parts.iter().enumerate().filter_map(|(index, part)| Some((part.width()?, index))).max();
    let (before, rest) = parts.split_at_checked(widest.map_or(0, |(_, index)| index))?;
    let (middle, after) = rest.split_first()?;
    let is_anything = |part: &Matcher| matches!(part, Matcher::Star(delimiters) if delimiters.is_empty());
    let text = if let Matcher::Text(text) = middle { Some(text.clone()).filter(|text| !text.is_empty()) } else { None };
    Some(match (around_widest(before), text, around_widest(after)) {
        (None, _, None) => middle.clone(),
        (Some(left), Some(text), Some(right)) if is_anything(&left) && is_anything(&right) => Matcher::Contains(text),
        (Some(Matcher::Star(delimiters)), Some(text), None) => Matcher::Suffix(text, delimiters),
        (None, Some(text), Some(Matcher::Star(delimiters))) => Matcher::Prefix(text, delimiters),
        (None, Some(prefix), Some(Matcher::Suffix(suffix, delimiters)))
        | (Some(Matcher::Prefix(prefix, delimiters)), Some(suffix), None)
            if delimiters.is_empty() =>
        {
            Matcher::Ends(prefix, suffix)
        }
        (left, _, right) => Matcher::Around(left.map(Box::new), Box::new(middle.clone()), right.map(Box::new)),
    })
}
