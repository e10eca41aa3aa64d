//! Helpers for text that people read and write.

use std::borrow::Cow;

/// The text on one line, with control characters written as escapes, so that it cannot forge output.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'))
        || !text.contains(acts_on_a_terminal)
    {
        return text.into();
    }
    let mut out = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if acts_on_a_terminal(character) {
            out.extend(character.escape_default());
        } else {
            out.push(character);
        }
    }
    out.into()
}

/// Line separators and direction overrides are not control characters, but act like them.
pub fn acts_on_a_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn hex<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> String {
    bytes.into_iter().map(|byte| format!("{byte:02x}")).collect()
}

/// So many of the first bytes of the text's SHA-256, in hex.
pub fn short_digest(text: &str, bytes: usize) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref().iter().take(bytes))
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 100;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let distances = candidates.into_iter().map(|name| (strsim::damerau_levenshtein(&word, &name.to_lowercase()), name));
    distances.filter(|(distance, name)| *distance <= (name.len() / 3).max(1)).min().map(|(_, name)| name)
}

/// "a Pod", "an Ingress".
pub fn with_article(name: &str) -> String {
    format!("{} {name}", if name.starts_with(['A', 'E', 'I', 'O', 'a', 'e', 'i', 'o']) { "an" } else { "a" })
}

/// "1 policy", "2 policies".
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Reads `2030-12-31`, which is its start in UTC, or an RFC 3339 time.
pub fn parse_time(text: &str) -> Result<jiff::Timestamp, String> {
    let start_of_day = || format!("{text}T00:00:00Z").parse();
    text.parse()
        .or_else(|_| start_of_day())
        .map_err(|_| "write a date or a time, as in 2030-12-31 or 2030-12-31T09:00:00Z".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_escapes() {
        assert_eq!(printable("a\nb\u{1b}[31m é\u{202e}"), "a\\nb\\u{1b}[31m é\\u{202e}");
    }

    #[test]
    fn only_near_words_are_suggested() {
        assert_eq!(closest("nodeselecter", ["nodeName", "nodeSelector"]), Some("nodeSelector"));
        assert_eq!(closest("image", ["nodeName", "nodeSelector"]), None);
    }
}
