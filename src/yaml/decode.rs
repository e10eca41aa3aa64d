//! Bytes to text, whatever editor or shell wrote them.

use std::sync::Arc;

use crate::diagnostic::{Diagnostic, SourceFile};

/// Decodes a file as people save it: UTF-8, or UTF-16 with a byte order mark, and any line ends.
pub fn decode(path: &str, bytes: Vec<u8>) -> Result<Arc<SourceFile>, Diagnostic> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    // The YAML parser takes a NUL for the end of the input, and would drop the rest without a word.
    let (fault, cause) = match is_malformed {
        true => (
            '\u{fffd}',
            format!(
                "this is not {}: the file is damaged or in another encoding, such as Windows-1252",
                encoding.name()
            ),
        ),
        false => ('\0', "a NUL byte: the file is binary, in UTF-32, or in UTF-16 without a byte order mark".into()),
    };
    let Some((before, _)) = text.split_once(fault) else { return Ok(SourceFile::new(path, normalise(text.into()))) };
    let file = SourceFile::new(path, normalise(before.into()));
    let end = file.text.len();
    Err(Diagnostic::error(&file, end..end, cause).with_help("save the file as UTF-8 text"))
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
