//! Bytes to text, whatever editor or shell wrote them.

use std::sync::Arc;

use crate::diagnostic::{Diagnostic, SourceFile};

/// Decodes a file as people save it: UTF-8 or UTF-16, any byte order mark, any line ends.
pub fn decode(path: &str, bytes: Vec<u8>) -> Result<Arc<SourceFile>, Diagnostic> {
    let decoded = match bytes.as_slice() {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Err((String::new(), "the file is in UTF-32".into())),
        [0xff, 0xfe, ..] | [1..=0x7f, 0, _, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, _, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    };
    let refuse = |before: &str, cause: String| {
        let file = SourceFile::new(path, normalise(before.into()));
        let end = file.text.len();
        Diagnostic::error(&file, end..end, cause).with_help("save the file as UTF-8 text")
    };
    let text = decoded.map_err(|(before, cause)| refuse(&before, cause))?;
    // The YAML parser takes a NUL for the end of the input, and would drop the rest without a word.
    match text.split_once('\0') {
        Some((before, _)) => Err(refuse(before, "a NUL byte: the file is binary, damaged or in two encodings".into())),
        None => Ok(SourceFile::new(path, normalise(text))),
    }
}

/// The text, or the text before the fault and the fault.
type Decoded = Result<String, (String, String)>;

fn utf8(bytes: Vec<u8>) -> Decoded {
    String::from_utf8(bytes).map_err(|error| {
        let (before, rest) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
        let byte = rest.first().copied().unwrap_or_default();
        let cause = format!("byte {byte:#04x} is not UTF-8: the file is in another encoding, such as Windows-1252");
        (String::from_utf8_lossy(before).into(), cause)
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Decoded {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        match character {
            Ok(character) => text.push(character),
            Err(_) => return Err((text, "half a character in UTF-16 text".into())),
        }
    }
    if odd.is_empty() { Ok(text) } else { Err((text, "the UTF-16 text ends in the middle of a character".into())) }
}

fn normalise(mut text: String) -> String {
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    // Files that were joined with `cat` have a mark at the start of each part.
    if text.contains('\u{feff}') {
        text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    }
    text
}
