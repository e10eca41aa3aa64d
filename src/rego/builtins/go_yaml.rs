//! YAML as Go's emitter writes it, since a policy may compare or hash the text.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;

use super::format_style::shortest;
use crate::json::{Json, View};
use crate::yaml;

/// A line is folded at the first space after this column.
const WIDTH: usize = 80;
const LONGEST_SIMPLE_KEY: usize = 128;

pub fn to_string(value: &Json) -> String {
    let mut writer = Writer::default();
    writer.value(value, None, false);
    writer.new_line(0);
    writer.text
}

#[derive(Default)]
struct Writer {
    text: String,
    column: usize,
}

impl Writer {
    fn write(&mut self, text: &str) {
        self.text += text;
        self.column = if text.ends_with('\n') { 0 } else { self.column + text.chars().count() };
    }

    /// Stays on a line that has only indicators so far.
    fn new_line(&mut self, indent: usize) {
        if self.column > indent {
            self.write("\n");
        }
        self.write(&" ".repeat(indent - self.column));
    }

    /// `outer` is the indentation of the collection that holds it.
    fn value(&mut self, value: &Json, outer: Option<usize>, follows_key: bool) {
        let inner = outer.map_or(0, |outer| outer + 2);
        match value.view() {
            View::Array(items @ [_, ..]) => {
                let indent = outer.filter(|_| follows_key).unwrap_or(inner);
                for item in items {
                    self.new_line(indent);
                    self.write("-");
                    self.value(item, Some(indent), false);
                }
            }
            View::Object(fields @ [_, ..]) => {
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by(|(left, _), (right, _)| key_order(left, right));
                for (position, (key, field)) in fields.into_iter().enumerate() {
                    self.write(if follows_key && position == 0 { "\n" } else { "" });
                    self.field(key, field, inner);
                }
            }
            scalar => {
                self.write(if outer.is_some() { " " } else { "" });
                match scalar {
                    View::String(text) => self.string(text, Some(inner.max(2))),
                    View::Number(number) if number.is_f64() => {
                        self.write(&shortest(number.as_f64().unwrap_or_default()))
                    }
                    _ => self.write(&value.to_string()),
                }
            }
        }
    }

    fn field(&mut self, key: &str, value: &Json, indent: usize) {
        let is_simple = key.len() <= LONGEST_SIMPLE_KEY && !key.contains(['\n', '\r']);
        self.new_line(indent);
        if is_simple {
            self.string(key, None);
        } else {
            self.write("? ");
            self.string(key, Some(indent + 2));
            self.new_line(indent);
        }
        self.write(":");
        self.value(value, Some(indent), is_simple);
    }

    /// Without an indentation for further lines, it stays on one.
    fn string(&mut self, text: &str, indent: Option<usize>) {
        let needs_escapes = text.contains(" \n") || !text.chars().all(is_printable);
        match indent.filter(|_| text.contains('\n')) {
            Some(indent) if !needs_escapes && !text.ends_with(' ') => self.literal(text, indent),
            _ if needs_escapes || text.contains('\n') || !reads_as_string(text) => {
                self.folded("\"", &text.chars().map(escaped).collect::<String>(), indent);
            }
            _ if has_indicator(text) => self.folded("'", &text.replace('\'', "''"), indent),
            _ => self.folded("", text, indent),
        }
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.write(if text.starts_with([' ', '\n']) { "|2" } else { "|" });
        let keeps_breaks = text == "\n" || text.ends_with("\n\n");
        self.write(if keeps_breaks {
            "+\n"
        } else if text.ends_with('\n') {
            "\n"
        } else {
            "-\n"
        });
        for line in text.split_inclusive('\n') {
            self.new_line(if line == "\n" { 0 } else { indent });
            self.write(line);
        }
    }

    fn folded(&mut self, quote: &str, text: &str, indent: Option<usize>) {
        self.write(quote);
        let (mut words, mut follows_word) = (text.split(' ').peekable(), false);
        while let Some(word) = words.next() {
            self.write(word);
            follows_word |= !word.is_empty();
            let Some(&next) = words.peek() else { break };
            let is_last = next.is_empty() && words.clone().nth(1).is_none();
            let can_fold = std::mem::take(&mut follows_word) && !is_last && (!next.is_empty() || quote == "\"");
            match indent.filter(|_| can_fold && self.column > WIDTH) {
                Some(indent) => {
                    self.write("\n");
                    self.new_line(indent);
                    self.write(if words.peek() == Some(&"") { "\\" } else { "" });
                }
                None => self.write(" "),
            }
        }
        self.write(quote);
    }
}

fn reads_as_string(text: &str) -> bool {
    static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let date = r"[0-9]{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12][0-9]|3[01])([Tt ][0-9]{1,2}(:[0-9]{1,2}){2}[-+.:0-9Z]*)?";
        Regex::new(&format!(r"^({date}|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?)$")).ok()
    });
    yaml::is_read_as_string(text) && !TIME.as_ref().is_some_and(|time| time.is_match(text))
}

fn has_indicator(text: &str) -> bool {
    let spaced = format!("{text} ");
    text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || text.ends_with(' ')
        || ["---", "...", "? ", "- "].iter().any(|start| spaced.starts_with(start))
        || spaced.contains(": ")
        || text.contains(" #")
}

fn is_printable(character: char) -> bool {
    matches!(character, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn escaped(character: char) -> String {
    let named = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}".chars().zip("0abtnvfre\"\\NLP".chars());
    match ({ named }.find(|(raw, _)| *raw == character), u32::from(character)) {
        (Some((_, name)), _) => format!("\\{name}"),
        _ if is_printable(character) => character.into(),
        (_, code @ ..=0xff) => format!("\\x{code:02X}"),
        (_, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    }
}

/// Other characters come first, then numbers by their value, then letters.
fn key_order(left: &str, right: &str) -> Ordering {
    fn parts(mut key: &str) -> impl Iterator<Item = (bool, usize, &str, usize, char)> {
        std::iter::from_fn(move || {
            let first = key.chars().next()?;
            let length = key.bytes().take_while(u8::is_ascii_digit).count();
            let value = key.get(..length)?.trim_start_matches('0');
            key = key.get(length.max(first.len_utf8())..)?;
            Some((first.is_alphabetic(), value.len(), value, length, first))
        })
    }
    parts(left).cmp(parts(right))
}
