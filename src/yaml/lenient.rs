//! Two spellings that YAML 1.2 forbids and kubectl reads: `[-f, -]`, and a comment with no space before it.
//!
//! Only a parser knows whether such a spelling stands inside a string. So a trial mends every one that may be meant, and
//! the scalars that it yields tell which were. That takes two more passes, however many there are.

use std::borrow::Cow;
use std::ops::Range;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle};

/// The document with each such comment blanked and each such dash as a letter. Every offset stays what it was.
pub fn as_strict_yaml(document: &str) -> Cow<'_, str> {
    let suspects: Vec<usize> = suspects(document).collect();
    if suspects.is_empty() || !fails_for_one(document) {
        return document.into();
    }
    let scalars = scalars_in_trial(document, &suspects);
    let (mut strict, mut done) = (String::with_capacity(document.len()), 0);
    for at in suspects {
        let (Some(before), Some(rest)) = (document.get(done..at), document.get(at..)) else { continue };
        let nearest = scalars.get(scalars.partition_point(|(span, _)| span.end < at));
        let replacement = match nearest {
            Some((span, true)) if rest.starts_with('-') && span.start == at => "x".into(),
            _ if rest.starts_with('-') => continue,
            // The trial's space has cut a plain scalar short.
            Some((span, is_plain)) if span.contains(&at) || (*is_plain && span.end == at) => continue,
            _ => " ".repeat(rest.find('\n').unwrap_or(rest.len())),
        };
        strict.extend([before, &replacement]);
        done = at + replacement.len();
    }
    (strict + document.get(done..).unwrap_or_default()).into()
}

fn suspects(document: &str) -> impl Iterator<Item = usize> {
    document.match_indices(['-', '#']).filter_map(|(at, sign)| {
        let (before, after) = (document.get(..at)?, document.get(at + 1..)?);
        let is_suspect = match sign {
            "-" => after.starts_with([',', ']', '}']),
            _ => before.ends_with(['"', '\'', '[', ']', '{', '}', ',', '|', '>', '-', '+']),
        };
        is_suspect.then_some(at)
    })
}

fn fails_for_one(document: &str) -> bool {
    let options = granit_parser::options! { emit_comments: false };
    Parser::new_from_str_with_options(document, options).find_map(Result::err).is_some_and(|error| {
        matches!(error.kind(), ErrorKind::PlainScalarStartsWithDashFlowIndicator | ErrorKind::CommentNotSeparated)
    })
}

/// Where the scalars stand in the document, in order, and whether each is plain.
fn scalars_in_trial(document: &str, suspects: &[usize]) -> Vec<(Range<usize>, bool)> {
    let (mut trial, mut spaces, mut suspects) = (String::new(), Vec::new(), suspects.iter().peekable());
    for (at, character) in document.char_indices() {
        let is_suspect = suspects.next_if_eq(&&at).is_some();
        if is_suspect && character == '#' {
            spaces.push(trial.len());
            trial.push(' ');
        }
        trial.push(if is_suspect && character == '-' { 'x' } else { character });
    }
    let original = |offset: usize| offset - spaces.partition_point(|space| *space < offset);
    let options = granit_parser::options! { emit_comments: false };
    let events = Parser::new_from_str_with_options(&trial, options).map_while(Result::ok);
    let scalars = events.filter_map(|(event, span)| {
        let (Event::Scalar(_, style, ..), Some(span)) = (event, span.byte_range()) else { return None };
        (!span.is_empty()).then(|| (original(span.start)..original(span.end), style == ScalarStyle::Plain))
    });
    scalars.collect()
}
