//! An event as one line. Whatever a value holds, it cannot end the line, start a field or steer a terminal.

use std::fmt::{self, Write};

use anstyle::AnsiColor;
use jiff::Timestamp;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::text::printable;

/// Bytes of one value; a name or uid can be as long as a whole review.
const LONGEST_VALUE: usize = 8 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Json,
    Text,
    Coloured,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Style {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut line = String::with_capacity(512);
        write_line(&mut line, event, Timestamp::now(), *self);
        writer.write_str(&line)
    }
}

// Writing to a String cannot fail, so the results of `write!` are dropped throughout.
fn write_line(line: &mut String, event: &Event<'_>, now: Timestamp, style: Style) {
    let (level, colour) = match *event.metadata().level() {
        Level::ERROR => ("error", AnsiColor::Red),
        Level::WARN => ("warn", AnsiColor::Yellow),
        Level::INFO => ("info", AnsiColor::Green),
        _ => ("debug", AnsiColor::Blue),
    };
    let colour = colour.on_default();
    let _ = match style {
        Style::Json => write!(line, r#"{{"time":"{now:.3}","level":"{level}""#),
        Style::Text => write!(line, "{now:.3} {level:5}"),
        Style::Coloured => write!(line, "{now:.3} {colour}{level:5}{colour:#}"),
    };
    event.record(&mut Fields { line, style });
    line.push_str(if style == Style::Json { "}\n" } else { "\n" });
}

struct Fields<'a> {
    line: &'a mut String,
    style: Style,
}

impl Fields<'_> {
    fn key(&mut self, field: &Field) {
        let (before, after) = match self.style {
            Style::Json => (",\"", "\":"),
            Style::Text => (" ", "="),
            Style::Coloured => (" \x1b[2m", "=\x1b[0m"),
        };
        self.line.extend([before, field.name(), after]);
    }

    fn bare(&mut self, field: &Field, value: impl fmt::Display) {
        self.key(field);
        let _ = write!(self.line, "{value}");
    }
}

impl Visit for Fields<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        if value.len() > LONGEST_VALUE {
            let start = value.split_at(value.floor_char_boundary(LONGEST_VALUE - '…'.len_utf8())).0;
            return self.record_str(field, &format!("{start}…"));
        }
        if self.style != Style::Json && field.name() == "message" {
            return self.line.extend([" ", &printable(value)]);
        }
        self.key(field);
        let is_word = || !value.is_empty() && value.bytes().all(|b| b.is_ascii_graphic() && !b"\"\\=".contains(&b));
        if self.style != Style::Json && is_word() { self.line.push_str(value) } else { quote(self.line, value) }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.bare(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.bare(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.bare(field, value);
    }
}

/// A JSON string, in which all that is not printable is escaped, since people also read JSON logs on terminals.
fn quote(line: &mut String, text: &str) {
    line.push('"');
    // No early exit, so that the compiler checks many bytes at a time.
    if text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\')) {
        line.push_str(text);
    } else {
        for character in text.chars() {
            match character {
                '"' | '\\' => line.extend(['\\', character]),
                ' '..='~' => line.push(character),
                '\n' => line.push_str("\\n"),
                _ if printable(character.encode_utf8(&mut [0; 4])).starts_with(character) => line.push(character),
                _ => {
                    for unit in character.encode_utf16(&mut [0; 2]) {
                        let _ = write!(line, "\\u{unit:04x}");
                    }
                }
            }
        }
    }
    line.push('"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_printable_and_reads_back_as_json() {
        let alphabet: Vec<char> = "ab \"\\=\n\r\t\0\x1b\x7f\u{85}\u{9b}é\u{2028}\u{202e}😀".chars().collect();
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2_000 {
            let text: String = (0..random.usize(..12)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let mut line = String::new();
            quote(&mut line, &text);
            assert_eq!(printable(&line), line);
            assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
        }
    }
}
