//! [`Json`] to YAML, laid out as kubectl lays it out.

use super::scalar::Plain;
use crate::json::{Json, View};
use crate::text::acts_on_a_terminal;

/// YAML's limit on a key that no `?` introduces is 1,024 characters.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// Block-style YAML, ending in a newline, that kubectl reads back as the same value.
pub fn to_string(value: &Json) -> String {
    let mut out = String::new();
    write_value(value, 0, &mut out);
    out
}

/// Continues the current line; further lines get `indent`.
fn write_value(value: &Json, indent: usize, out: &mut String) {
    match value.view() {
        View::Array(items @ [_, ..]) => {
            for (position, item) in items.iter().enumerate() {
                pad(if position == 0 { 0 } else { indent }, out);
                out.push_str("- ");
                write_value(item, indent + 2, out);
            }
        }
        View::Object(fields @ [_, ..]) => {
            for (position, (key, value)) in fields.iter().enumerate() {
                pad(if position == 0 { 0 } else { indent }, out);
                write_field(key, value, indent, out);
            }
        }
        View::String(text) if indent > 0 && suits_literal_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                pad(if line.is_empty() { 0 } else { indent }, out);
                out.push_str(line);
                out.push('\n');
            }
        }
        View::String(text) => {
            write_string(text, out);
            out.push('\n');
        }
        _ => {
            out.push_str(&value.to_string());
            out.push('\n');
        }
    }
}

fn write_field(key: &str, value: &Json, indent: usize, out: &mut String) {
    let start = out.len();
    write_string(key, out);
    if out.len() - start > LONGEST_SIMPLE_KEY {
        out.insert_str(start, "? ");
        out.push('\n');
        pad(indent, out);
    }
    let (separator, padding, inner) = match value.view() {
        View::Array([_, ..]) => (":\n", indent, indent),
        View::Object([_, ..]) => (":\n", indent + 2, indent + 2),
        _ => (": ", 0, indent + 2),
    };
    out.push_str(separator);
    pad(padding, out);
    write_value(value, inner, out);
}

fn pad(width: usize, out: &mut String) {
    out.extend(std::iter::repeat_n(' ', width));
}

fn write_string(text: &str, out: &mut String) {
    if suits_plain(text) {
        return out.push_str(text);
    }
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\t' | '\r' => out.extend(character.escape_default()),
            _ if needs_escape(character) => out.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => out.push(character),
        }
    }
    out.push('"');
}

/// What YAML forbids or takes for a line break, and what would act on a terminal.
fn needs_escape(character: char) -> bool {
    acts_on_a_terminal(character) || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn suits_plain(text: &str) -> bool {
    let starts_well = text.starts_with(|first: char| first.is_alphanumeric() || "/_$(".contains(first))
        || text.trim_start_matches('-').starts_with(char::is_alphabetic) && !text.starts_with("---");
    // Other readers of YAML 1.1 take these for dates, times and very large numbers.
    let is_numeric = text.starts_with(|first: char| first.is_ascii_digit())
        && (text.contains(':') || text.bytes().all(|byte| byte.is_ascii_digit() || b"-+_eE".contains(&byte)));
    let is_one_word = text.bytes().all(|byte| byte.is_ascii_graphic());
    starts_well
        && !is_numeric
        && !text.ends_with([' ', ':'])
        && (is_one_word || !(text.contains(": ") || text.contains(" #") || text.contains(needs_escape)))
        && Plain::parse(text) == Plain::String
}

fn suits_literal_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| !line.ends_with(' ') && !line.contains(needs_escape))
}
