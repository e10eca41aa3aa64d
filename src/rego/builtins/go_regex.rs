//! Go's regular expressions, in the syntax of the `regex` crate. In Go, `\d`, `\s`, `\w` and `\b` are ASCII, `\Q..\E`
//! quotes, a class has no operators, and what is no operator is a literal.

const MOST_REPETITIONS: u32 = 1_000;
/// Stands for half of a surrogate pair, which Go accepts and no text holds.
const NOTHING: &str = r"[^\s\S]";

/// `None` if Go refuses it for a reason that the crate would overlook.
pub fn translated(pattern: &str) -> Option<String> {
    let (mut reader, mut result, mut is_repeated) = (Reader(pattern), String::new(), false);
    let mut flags = String::new();
    while !reader.0.is_empty() {
        let repetition = reader.repetition()?;
        if std::mem::replace(&mut is_repeated, !repetition.is_empty()) && is_repeated {
            return None;
        }
        let element = if is_repeated { repetition } else { reader.element(&result)? };
        // A repetition reaches back over flags such as `(?i)`, so those wait for what else follows.
        if element.starts_with("(?") && element.ends_with(')') && !element.contains(':') {
            flags += &element;
        } else {
            result += &if is_repeated { element } else { std::mem::take(&mut flags) + &element };
        }
    }
    Some(result)
}

pub fn literal(character: char) -> String {
    regex::escape(character.encode_utf8(&mut [0; 4]))
}

/// The crate refuses a flag that is named twice. In Go the last mention holds.
fn each_once(flags: &str) -> String {
    let is_last = |(index, flag): &(usize, char)| *flag == '-' || flags.rfind(*flag) == Some(*index);
    flags.char_indices().filter(is_last).map(|(_, flag)| flag).collect()
}

/// What is left of the pattern.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn take(&mut self, start: &str) -> bool {
        self.0.strip_prefix(start).map(|rest| self.0 = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut characters = self.0.chars();
        characters.next().inspect(|_| self.0 = characters.as_str())
    }

    fn through(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.0.split_once(end)?;
        self.0 = rest;
        Some(before)
    }

    /// Empty if none follows.
    fn repetition(&mut self) -> Option<String> {
        let is_count = |text: &str| {
            text == "0" || (text.starts_with(|first| first != '0') && text.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let braced = self.0.strip_prefix('{').and_then(|rest| {
            let length = rest.find(|character: char| !character.is_ascii_digit() && character != ',')?;
            rest.split_at_checked(length).filter(|(_, after)| after.starts_with('}')).map(|(counts, _)| counts)
        });
        let bounds = braced.map(|counts| counts.split_once(',').unwrap_or((counts, "")));
        let mut operator = match bounds.filter(|(least, most)| is_count(least) && (most.is_empty() || is_count(most))) {
            Some((least, most)) => {
                let highest: u32 = if most.is_empty() { least } else { most }.parse().ok()?;
                self.through("}").filter(|_| highest <= MOST_REPETITIONS)?.to_owned() + "}"
            }
            None if self.0.starts_with(['*', '+', '?']) => self.next()?.into(),
            None => return Some(String::new()),
        };
        operator.extend(self.take("?").then_some('?'));
        Some(operator)
    }

    fn element(&mut self, so_far: &str) -> Option<String> {
        if self.take(r"\Q") {
            let quoted = self.through(r"\E").unwrap_or_else(|| std::mem::take(&mut self.0));
            return Some(regex::escape(quoted));
        }
        if let Some(assertion) = [r"\A", r"\z", r"\b", r"\B"].into_iter().find(|assertion| self.take(assertion)) {
            return Some(format!("(?-u:{assertion})"));
        }
        if self.take("(?P<") || self.take("(?<") {
            let is_word = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let name = self.through(">").filter(is_word)?;
            // The crate takes neither a name twice nor one that starts with a digit, so such a group goes by its number.
            let is_taken =
                name.starts_with(|first: char| first.is_ascii_digit()) || so_far.contains(&format!("(?P<{name}>"));
            return Some(if is_taken { "(".into() } else { format!("(?P<{name}>") });
        }
        if self.take("(?") {
            let length = self.0.find(|flag| !"imsU-".contains(flag))?;
            let (flags, rest) = self.0.split_at_checked(length + 1).filter(|(flags, _)| flags.ends_with([':', ')']))?;
            self.0 = rest;
            return Some(if flags == ")" { String::new() } else { format!("(?{}", each_once(flags)) });
        }
        if self.take("[") {
            return self.class();
        }
        if self.0.starts_with(['(', ')', '|', '.', '^', '$']) {
            return self.next().map(String::from);
        }
        self.named_class()
            .or_else(|| self.code_point().map(|code| char::from_u32(code).map_or(format!("[{NOTHING}]"), literal)))
    }

    fn class(&mut self) -> Option<String> {
        const POSIX: [&str; 14] = [
            "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper",
            "word", "xdigit",
        ];
        let (negation, mut items) = (if self.take("^") { "^" } else { "" }, String::new());
        while items.is_empty() || !self.take("]") {
            if let Some((name, rest)) = self.0.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
                POSIX.contains(&name.strip_prefix('^').unwrap_or(name)).then(|| self.0 = rest)?;
                items += &format!("[:{name}:]");
            } else if let Some(named) = self.named_class() {
                items += &named;
            } else {
                let first = self.code_point()?;
                let is_range = !self.0.starts_with("-]") && self.take("-");
                let last = if is_range { self.code_point().filter(|last| *last >= first)? } else { first };
                let mut characters = (first..=last).filter_map(char::from_u32);
                items += &characters.next().map_or(NOTHING.into(), |first| {
                    format!("{}-{}", literal(first), literal(characters.next_back().unwrap_or(first)))
                });
            }
        }
        Some(format!("[{negation}{items}]"))
    }

    fn named_class(&mut self) -> Option<String> {
        let mut ahead = Reader(self.0.strip_prefix('\\')?);
        let letter = ahead.next()?;
        let mut is_negated = letter.is_ascii_uppercase();
        let items = match letter.to_ascii_lowercase() {
            'd' => "0-9".into(),
            'w' => "0-9A-Za-z_".into(),
            's' => r"\t\n\f\r ".into(),
            'p' if ahead.take("{") => {
                is_negated ^= ahead.take("^");
                format!(r"\p{{{}}}", ahead.through("}")?)
            }
            'p' => format!(r"\p{{{}}}", ahead.next()?),
            _ => return None,
        };
        self.0 = ahead.0;
        Some(format!("[{}{items}]", if is_negated { "^" } else { "" }))
    }

    fn code_point(&mut self) -> Option<u32> {
        if !self.take("\\") {
            return self.next().map(u32::from);
        }
        let octal_digits = self.0.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        let (digits, radix) = match octal_digits {
            0 if self.take("x{") => (self.through("}")?, 16),
            0 if self.take("x") => (self.bytes(2)?, 16),
            0 => {
                let escaped = self.next()?;
                let control = "afnrtv".find(escaped).and_then(|index| "\x07\x0c\n\r\t\x0b".chars().nth(index));
                return control
                    .or((escaped.is_ascii() && !escaped.is_ascii_alphanumeric()).then_some(escaped))
                    .map(u32::from);
            }
            // That would be a back-reference.
            1 if !self.0.starts_with('0') => return None,
            _ => (self.bytes(octal_digits)?, 8),
        };
        u32::from_str_radix(digits, radix).ok().filter(|code| !digits.starts_with('+') && *code <= char::MAX.into())
    }

    fn bytes(&mut self, count: usize) -> Option<&'a str> {
        let (taken, rest) = self.0.split_at_checked(count)?;
        self.0 = rest;
        Some(taken)
    }
}
