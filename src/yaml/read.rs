//! Feeds a [`Builder`] from YAML, or from one or more JSON values.

use std::borrow::Cow;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};
use serde::de::IgnoredAny;

use super::build::{Builder, ODD_SPACE, too_deep};
use super::scalar::Plain;
use super::{Dialect, lenient};
use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::json::{Json, Text};

/// Hands over each document of these [`parts`] that could be read, and returns the problems.
pub fn documents<'t>(mut builder: Builder, parts: impl Iterator<Item = (usize, &'t str)>) -> Vec<Diagnostic> {
    let file = builder.file;
    for (offset, part) in parts {
        // Scalars are slices of this one copy.
        let part = Part { text: part.into(), offset };
        let read = match part.check_json() {
            Some(Ok(())) => part.read_json(&mut builder),
            // A YAML map in braces starts like JSON.
            Some(Err(error)) => part.read_yaml(&mut builder).map_err(|yaml| part.likelier(yaml, &error, file)),
            None => part.read_yaml(&mut builder),
        };
        if let Err(problem) = read {
            builder.report(problem);
            builder.abandon_document();
        }
    }
    builder.problems
}

/// Cuts before each `---` line, as kubectl does, so that an error in one document hides none in the next.
pub fn parts(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_marker = |at: &usize| text.as_bytes().get(at + 3).is_none_or(|next| b" \t\n#".contains(next));
    let ends = text.match_indices("\n---").map(|(at, _)| at + 1).filter(is_marker).chain([text.len()]);
    let mut start = 0;
    ends.filter_map(move |end| {
        let part = text.get(start..end)?;
        // A directive belongs to the document after it.
        if part.starts_with('%') && !part.contains("\n---") && end < text.len() {
            return None;
        }
        let bare = part.strip_prefix("---").filter(|rest| rest.starts_with(['\n', '#'])).unwrap_or(part);
        start = end;
        Some((end - bare.len(), bare))
    })
}

/// The text between two document markers.
struct Part {
    text: Text,
    /// Where it starts in the file.
    offset: usize,
}

impl Part {
    fn read_yaml(&self, builder: &mut Builder) -> Result<(), Diagnostic> {
        let options = granit_parser::options! { emit_comments: false };
        let strict = lenient::as_strict_yaml(&self.text);
        for event in Parser::new_from_str_with_options(&strict, options) {
            let (event, span) = event.map_err(|error| self.syntax_error(&error, builder.file))?;
            let written = span.byte_range().unwrap_or_default();
            let span = self.offset + written.start..self.offset + written.end;
            match event {
                Event::Scalar(text, style, anchor, tag) => {
                    let is_dash = style == ScalarStyle::Plain && self.text.get(written) == Some("-");
                    let text = if is_dash { "-".into() } else { self.share(text) };
                    match tag {
                        None if style == ScalarStyle::Plain => builder.plain(span, text, anchor)?,
                        None => builder.typed(span, text.clone(), text.into(), anchor)?,
                        Some(tag) => tagged(builder, span, text, &tag, anchor)?,
                    }
                }
                Event::SequenceStart(_, anchor, _) => builder.start_list(span, anchor)?,
                Event::MappingStart(_, anchor, _) => builder.start_map(span, anchor)?,
                Event::SequenceEnd | Event::MappingEnd => builder.end(span.end)?,
                Event::Alias(anchor) => builder.alias(span, anchor)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn share(&self, text: Cow<'_, str>) -> Text {
        match text {
            Cow::Borrowed(slice) if self.text.as_bytes().as_ptr_range().contains(&slice.as_ptr()) => {
                self.text.slice_ref(slice)
            }
            other => other.into_owned().into(),
        }
    }

    fn syntax_error(&self, error: &ScanError, file: &Arc<SourceFile>) -> Diagnostic {
        let at = self.offset + error.marker().byte_offset().unwrap_or_default();
        if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
            return too_deep(file, at..at);
        }
        let problem = Diagnostic::error(file, at..at, format!("invalid YAML: {}", error.info()));
        let line = file.text.get(file.line_start(file.position(at).0)..).and_then(|rest| rest.lines().next());
        match likely_fix(&self.text, line.unwrap_or_default()) {
            Some(help) => problem.with_help(help),
            None => problem,
        }
    }

    /// `None` if this does not even start like JSON.
    fn check_json(&self) -> Option<serde_json::Result<()>> {
        let values = serde_json::Deserializer::from_str(&self.text).into_iter::<IgnoredAny>();
        self.text.trim_start().starts_with(['{', '[']).then(|| values.into_iter().try_for_each(|value| value.map(drop)))
    }

    /// Of the two parsers' complaints, JSON's if the text has JSON's quoted keys and that parser came as far.
    fn likelier(&self, yaml: Diagnostic, json: &serde_json::Error, file: &Arc<SourceFile>) -> Diagnostic {
        let line = file.position(self.offset).0 + json.line().saturating_sub(1);
        let at = file.text.floor_char_boundary(file.line_start(line) + json.column().saturating_sub(1));
        let is_json = self.text.contains("\":") && Some(file.position(at)) >= yaml.position();
        if !is_json && !file.path.to_ascii_lowercase().ends_with(".json") {
            return yaml;
        }
        let message = json.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        Diagnostic::error(file, at..at, format!("invalid JSON: {cause}"))
    }

    /// The syntax is already checked, so it is enough to find where each token ends.
    fn read_json(&self, builder: &mut Builder) -> Result<(), Diagnostic> {
        let mut at = 0;
        while let Some(rest @ [first, ..]) = self.text.as_bytes().get(at..) {
            // A manifest may be as deep as the API server allows, as long as no policy looks there.
            if b"{[".contains(first)
                && builder.dialect == Dialect::Manifest
                && builder.is_at_the_deepest()
                && let Some((json, length)) = Json::opaque_prefix(&self.text.slice(at..))
            {
                builder.typed(self.offset + at..self.offset + at + length, Text::new(), json, 0)?;
                at += length;
                continue;
            }
            let length = json_token_length(rest);
            let token = self.text.get(at..at + length).unwrap_or_default();
            let span = self.offset + at..self.offset + at + length;
            at += length;
            match first {
                b'{' => builder.start_map(span, 0)?,
                b'[' => builder.start_list(span, 0)?,
                b'}' | b']' => builder.end(span.end)?,
                b'"' => {
                    let text = match token.get(1..length - 1).filter(|inner| !inner.contains('\\')) {
                        Some(inner) => self.text.slice_ref(inner),
                        None => serde_json::from_str::<String>(token)
                            .map_err(|_| builder.error(span.clone(), "invalid JSON: half of a \\u surrogate pair"))?
                            .into(),
                    };
                    builder.typed(span, text.clone(), text.into(), 0)?;
                }
                b' ' | b'\t' | b'\n' | b',' | b':' => {}
                _ if Plain::parse(token) == Plain::String => return Err(builder.error(span, "the number is too large")),
                _ => builder.plain(span, self.text.slice_ref(token), 0)?,
            }
        }
        Ok(())
    }
}

fn json_token_length(text: &[u8]) -> usize {
    let mut rest = text.iter().skip(1);
    let after_first = match text.first() {
        Some(b'{' | b'[' | b'}' | b']') => Some(0),
        Some(b' ' | b'\t' | b'\n' | b',' | b':') => rest.position(|byte| !byte.is_ascii_whitespace()),
        Some(b'"') => {
            let mut is_escaped = false;
            let closing = rest.position(|&byte| {
                let closes = byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                closes
            });
            closing.map(|position| position + 1)
        }
        _ => rest.position(|byte| !byte.is_ascii_alphanumeric() && !b"+-.".contains(byte)),
    };
    after_first.map_or(text.len(), |length| length + 1)
}

fn tagged(builder: &mut Builder, span: Span, text: Text, tag: &Tag, anchor: usize) -> Result<(), Diagnostic> {
    let plain = Plain::parse(&text);
    let json = match (tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref(), plain) {
        (Some("null"), Plain::Null)
        | (Some("bool"), Plain::Bool(_))
        | (Some("int" | "float"), Plain::Integer(_))
        | (Some("float"), Plain::Float(_))
        | (Some("merge"), _) => return builder.plain(span, text, anchor),
        (Some("null" | "bool" | "int" | "float"), _) => None,
        (Some("binary"), _) => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            bytes.ok().map(|bytes| Json::from(String::from_utf8_lossy(&bytes).as_ref()))
        }
        (None, _) if builder.dialect == Dialect::Policy => {
            let problem = builder.error(span, format!("YAML reads `{}` as a tag, and would drop it", tag.original()));
            return Err(problem.with_help("put a value that starts with `!` in quotes"));
        }
        _ => Some(text.clone().into()),
    };
    match json {
        Some(json) => builder.typed(span, json.as_text().cloned().unwrap_or(text), json, anchor),
        None => Err(builder.error(span, format!("the value is not a valid {}", tag.original()))),
    }
}

fn likely_fix(document: &str, line: &str) -> Option<&'static str> {
    let indentation = line.get(..line.len() - line.trim_start().len()).unwrap_or_default();
    Some(if document.starts_with("<<<<<<< ") || document.contains("\n<<<<<<< ") {
        "resolve the merge conflict"
    } else if line.starts_with("```") {
        "remove Markdown's code fence"
    } else if document.trim_start().starts_with("//") || line.trim_start().starts_with("//") {
        "a comment starts with `#` in YAML, and JSON has none"
    } else if document.contains(":\u{a0}") {
        "a `:` is followed by a no-break space; type a plain one"
    } else if indentation.contains('\t') {
        "indent with spaces, not tabs"
    } else if !indentation.is_ascii() {
        ODD_SPACE
    } else if line.contains("{{") {
        "render the template first, or put the value in quotes"
    } else if [": *", "- *", "[*", ", *"].iter().any(|start| line.contains(start)) {
        "put a pattern that starts with `*` in quotes; an alias needs its anchor above it in the same document"
    } else if line.matches(": ").count() > 1 {
        "put a value that contains `: ` in quotes"
    } else {
        return None;
    })
}
