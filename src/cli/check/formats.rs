//! Diagnostics for machines.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::diagnostic::Diagnostic;
use crate::text::printable;

fn level(problem: &Diagnostic) -> &'static str {
    if problem.is_error() { "error" } else { "warning" }
}

fn with_help(problem: &Diagnostic) -> String {
    problem.help.as_ref().map_or_else(|| problem.message.clone(), |help| format!("{} ({help})", problem.message))
}

fn relative_path(problem: &Diagnostic) -> &str {
    problem.path.trim_start_matches("./")
}

pub fn json(problems: &[Diagnostic]) -> Value {
    let entry = |problem: &Diagnostic| {
        let (line, column) = problem.position().unzip();
        json!({"severity": level(problem), "file": &*problem.path, "line": line, "column": column, "message": problem.message, "help": problem.help})
    };
    problems.iter().map(entry).collect()
}

pub fn sarif(problems: &[Diagnostic]) -> Value {
    let result = |problem: &Diagnostic| {
        let (line, column) = problem.position().unwrap_or((1, 1));
        json!({
            "ruleId": format!("usher/{}", level(problem)),
            "level": level(problem),
            "message": {"text": with_help(problem)},
            "locations": [{"physicalLocation": {
                "artifactLocation": {"uri": uri(relative_path(problem))},
                "region": {"startLine": line, "startColumn": column},
            }}],
        })
    };
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "usher", "version": env!("CARGO_PKG_VERSION"), "rules": [
                {"id": "usher/error", "shortDescription": {"text": "A policy does not load, or conflicts with another"}},
                {"id": "usher/warning", "shortDescription": {"text": "A policy loads, but is risky or may not do what it seems to"}},
            ]}},
            "columnKind": "unicodeCodePoints",
            "results": problems.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

fn uri(path: &str) -> String {
    path.bytes().fold(String::new(), |mut uri, byte| {
        if byte.is_ascii_alphanumeric() || b"/-_.~".contains(&byte) {
            uri.push(byte.into());
        } else {
            let _ = write!(uri, "%{byte:02X}");
        }
        uri
    })
}

/// One workflow command. A file's text must not be able to end it and start another.
pub fn github(problem: &Diagnostic) -> String {
    let data = |text: &str| printable(text).replace('%', "%25");
    let file = data(relative_path(problem)).replace(':', "%3A").replace(',', "%2C");
    let position = problem.position().map(|(line, column)| format!(",line={line},col={column}")).unwrap_or_default();
    format!("::{} file={file}{position}::{}", level(problem), data(&with_help(problem)))
}
