//! One value under one of Go's formatting verbs. Each method gives `None` for a verb that its type lacks.

use crate::text::hex;

/// What stands between `%` and the verb.
#[derive(Default)]
pub struct Style {
    pub flags: String,
    pub width: usize,
    pub precision: Option<usize>,
}

impl Style {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    pub fn text(&self, text: &str, verb: char) -> Option<String> {
        let most = self.precision.unwrap_or(usize::MAX);
        let cut: String = text.chars().take(most).collect();
        let suits_backquotes = || !cut.contains(|each: char| each == '`' || (each.is_ascii_control() && each != '\t'));
        let body = match verb {
            'v' if self.has('#') => quoted(&cut, '"', false),
            's' | 'v' => cut,
            'q' if self.has('#') && suits_backquotes() => format!("`{cut}`"),
            'q' => quoted(&cut, '"', self.has('+')),
            'x' | 'X' => {
                let prefix = if self.has('#') && most > 0 && !text.is_empty() { "0x" } else { "" };
                let separator = if self.has(' ') { format!(" {prefix}") } else { String::new() };
                let bytes: Vec<String> = text.bytes().take(most).map(|byte| hex(&[byte])).collect();
                in_case_of(verb, prefix.to_owned() + &bytes.join(&separator))
            }
            _ => return None,
        };
        Some(self.padded("", &body, self.has('0')))
    }

    pub fn integer(&self, number: i128, verb: char) -> Option<String> {
        let (size, character) = (number.unsigned_abs(), u32::try_from(number).ok().and_then(char::from_u32));
        let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
        let (digits, prefix) = match verb {
            's' if i64::try_from(number).is_err() => (size.to_string(), ""),
            'd' | 'v' => (size.to_string(), ""),
            'x' | 'X' => (format!("{size:x}"), "0x"),
            'o' | 'O' => (format!("{size:o}"), "0"),
            'b' => (format!("{size:b}"), "0b"),
            'c' => return Some(self.padded("", &character.to_string(), self.has('0'))),
            'q' => return Some(self.padded("", &quoted(&character.to_string(), '\'', self.has('+')), self.has('0'))),
            'U' => {
                let code = zero_padded(&format!("{:X}", number as u64), self.precision.unwrap_or(0).max(4));
                let shows_it = self.has('#') && i128::from(u32::from(character)) == number && is_printable(character);
                let shown = if shows_it { format!(" '{character}'") } else { String::new() };
                return Some(self.padded("", &format!("U+{code}{shown}"), false));
            }
            _ => return None,
        };
        if self.precision == Some(0) && number == 0 {
            return Some(" ".repeat(self.width));
        }
        let sign = self.sign(number < 0, verb);
        let filled = if self.has('0') && !self.has('-') { self.width.saturating_sub(sign.len()) } else { 0 };
        let digits = zero_padded(&digits, self.precision.unwrap_or(filled));
        let prefix = if self.has('#') && !(prefix == "0" && digits.starts_with('0')) { prefix } else { "" };
        let body = [if verb == 'O' { "0o" } else { "" }, prefix, &digits].concat();
        Some(self.padded(sign, &in_case_of(verb, body), false))
    }

    pub fn float(&self, number: f64, verb: char) -> Option<String> {
        // Rust's formatting takes no more.
        let (size, digits) = (number.abs(), self.precision.unwrap_or(6).min(usize::from(u16::MAX) - 1));
        let mut body = match verb {
            'f' | 'F' => format!("{size:.digits$}"),
            'e' | 'E' => go_exponent(&format!("{size:.digits$e}")),
            'v' | 'g' | 'G' if self.precision.is_none() => shortest(size),
            'v' | 'g' | 'G' => {
                let rounded = format!("{size:.0$e}", digits.max(1) - 1).parse().unwrap_or(size);
                general(rounded, digits.max(1))
            }
            _ => return None,
        };
        // This flag keeps the point, and for `%g` the zeros after it.
        if self.has('#') && verb != 'v' {
            let exponent = body.split_off(body.find('e').unwrap_or(body.len()));
            let shown = body.replace('.', "").trim_start_matches('0').len();
            body.extend((!body.contains('.')).then_some('.'));
            body += &"0".repeat(if matches!(verb, 'g' | 'G') { digits.saturating_sub(shown) } else { 0 });
            body += &exponent;
        }
        Some(self.padded(self.sign(number < 0.0, verb), &in_case_of(verb, body), self.has('0')))
    }

    fn sign(&self, is_negative: bool, verb: char) -> &'static str {
        match is_negative {
            true => "-",
            false if self.has('+') && verb != 'v' => "+",
            false if self.has(' ') => " ",
            false => "",
        }
    }

    fn padded(&self, sign: &str, body: &str, with_zeros: bool) -> String {
        let padding = self.width.saturating_sub(sign.len() + body.chars().count());
        if self.has('-') {
            [sign, body, &" ".repeat(padding)].concat()
        } else if with_zeros {
            [sign, &"0".repeat(padding), body].concat()
        } else {
            [&" ".repeat(padding), sign, body].concat()
        }
    }
}

fn zero_padded(digits: &str, length: usize) -> String {
    "0".repeat(length.saturating_sub(digits.len())) + digits
}

fn in_case_of(verb: char, text: String) -> String {
    if matches!(verb, 'X' | 'E' | 'G') { text.to_uppercase() } else { text }
}

pub fn shortest(number: f64) -> String {
    general(number, 6)
}

/// With an exponent if it is tiny, or has more than so many digits before the point.
fn general(number: f64, most_digits: usize) -> String {
    let scientific = format!("{number:e}");
    let exponent = scientific.split_once('e').and_then(|(_, exponent)| exponent.parse::<isize>().ok());
    if (-4..most_digits as isize).contains(&exponent.unwrap_or(0)) {
        number.to_string()
    } else {
        go_exponent(&scientific)
    }
}

/// `1.5e3` as `1.5e+03`.
fn go_exponent(text: &str) -> String {
    let (digits, exponent) = text.split_once('e').unwrap_or((text, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
}

/// Rust and Go both take letters, marks, numbers, punctuation and symbols.
fn is_printable(character: char) -> bool {
    // After another character, a combining mark is not escaped.
    matches!(character, ' '..='~') || format!("a{character}").escape_debug().count() == 2 && !character.is_ascii()
}

pub fn quoted(text: &str, quote: char, is_ascii_only: bool) -> String {
    let mut result = String::from(quote);
    for character in text.chars() {
        let name = "\x07\x08\x0c\n\r\t\x0b\\".find(character).and_then(|index| "abfnrtv\\".chars().nth(index));
        match (name.or((character == quote).then_some(quote)), u32::from(character)) {
            (Some(name), _) => result.extend(['\\', name]),
            _ if is_printable(character) && (character.is_ascii() || !is_ascii_only) => result.push(character),
            (_, code @ ..0x80) => result += &format!("\\x{code:02x}"),
            (_, code @ ..0x1_0000) => result += &format!("\\u{code:04x}"),
            (_, code) => result += &format!("\\U{code:08x}"),
        }
    }
    result.push(quote);
    result
}
