//! Two spellings that YAML 1.2 forbids and kubectl reads: `[-f, -]`, and a comment with no space before it.

use std::borrow::Cow;

use granit_parser::{ErrorKind, Parser};

/// Each repair parses the document again, so all of them together may read this many bytes.
const MOST_BYTES: usize = 64 << 20;

/// The document with each such comment blanked and each such dash as a letter. Every offset stays what it was.
pub fn as_strict_yaml(document: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(document);
    if !may_need_repair(document) {
        return text;
    }
    for _ in 0..MOST_BYTES / document.len() {
        let options = granit_parser::options! { emit_comments: false };
        let Some(error) = Parser::new_from_str_with_options(&text, options).find_map(Result::err) else { break };
        let start = error.marker().byte_offset().unwrap_or_default();
        let rest = text.get(start..).unwrap_or_default();
        let replacement = match error.kind() {
            ErrorKind::PlainScalarStartsWithDashFlowIndicator if rest.starts_with('-') => "x".into(),
            ErrorKind::CommentNotSeparated if rest.starts_with('#') => {
                " ".repeat(rest.find('\n').unwrap_or(rest.len()))
            }
            _ => break,
        };
        text.to_mut().replace_range(start..start + replacement.len(), &replacement);
    }
    text
}

/// Spares most documents the second pass.
fn may_need_repair(document: &str) -> bool {
    let is_attached = |(at, _): (usize, &str)| {
        document
            .get(..at)
            .is_some_and(|before| before.ends_with(['"', '\'', '[', ']', '{', '}', ',', '|', '>', '-', '+']))
    };
    ["-]", "-,", "-}"].iter().any(|pair| document.contains(pair)) || document.match_indices('#').any(is_attached)
}
