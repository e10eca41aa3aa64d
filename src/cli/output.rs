//! What all commands print alike. Colour codes are always written; `anstream` strips them off a terminal and under
//! `NO_COLOR`. Nothing here uses `println!`, which panics on a closed pipe.

use std::io::{self, Write};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use similar::{ChangeTag, TextDiff};

use crate::diagnostic::Diagnostic;
use crate::engine::{Decision, Finding};
use crate::json::Json;
use crate::policy::Mode;
use crate::text::printable;
use crate::yaml;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

pub fn stdout() -> impl Write {
    UntilClosed(AutoStream::auto(io::stdout().lock()))
}

/// For data. It bypasses the filter for colour codes, which would also drop a DEL character from a value.
pub fn unfiltered_stdout() -> impl Write {
    UntilClosed(io::stdout().lock())
}

/// Drops what a reader such as `head` no longer wants, so that the command still ends with its true exit status.
struct UntilClosed<W>(W);

impl<W: Write> Write for UntilClosed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush())
    }
}

fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Writes to standard error. If that is closed there is nobody left to tell.
pub fn note(text: &str) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn warn(message: &str) {
    note(&format!("{YELLOW}warning{YELLOW:#}: {}", printable(message)));
}

pub fn error(message: &str) {
    note(&format!("{}error{RED:#}: {}", RED.bold(), printable(message)));
}

pub fn report(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        note(&format!("{}\n", diagnostic.render()));
    }
}

/// A coloured diff of two objects as YAML, each line after `indent`.
pub fn write_diff(out: &mut impl Write, before: &Json, after: &Json, indent: &str) -> io::Result<()> {
    write_text_diff(out, &yaml::to_string(before), &yaml::to_string(after), indent)
}

pub fn write_text_diff(out: &mut impl Write, before: &str, after: &str, indent: &str) -> io::Result<()> {
    const CONTEXT_LINES: usize = 3;
    let diff = TextDiff::from_lines(before, after);
    for (position, group) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        if position > 0 {
            writeln!(out, "{indent}{DIM}  ...{DIM:#}")?;
        }
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let (sign, style) = match change.tag() {
                ChangeTag::Equal => (' ', DIM),
                ChangeTag::Delete => ('-', RED),
                ChangeTag::Insert => ('+', GREEN),
            };
            writeln!(out, "{indent}{style}{sign} {}{style:#}", printable(change.value().trim_end_matches('\n')))?;
        }
    }
    Ok(())
}

/// Columns as kubectl prints them; the first row is the heading.
pub fn write_table(out: &mut impl Write, rows: &[Vec<String>], indent: &str) -> io::Result<()> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| printable(cell).chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for (position, row) in rows.iter().enumerate() {
        let padded = |(cell, width): (&String, &usize)| {
            let cell = printable(cell);
            format!("{cell}{}", " ".repeat(width - cell.chars().count() + 3))
        };
        let line: String = row.iter().zip(&widths).map(padded).collect();
        let style = if position == 0 { BOLD } else { Style::new() };
        writeln!(out, "{indent}{style}{}{style:#}", line.trim_end())?;
    }
    Ok(())
}

/// `Pod shop/web: changed`. It speaks of the object alone, not of its pods.
pub fn write_verdict(out: &mut impl Write, title: &str, decision: &Decision) -> io::Result<()> {
    let (verdict, style) = match (decision.denials().next(), decision.patch.is_empty()) {
        (Some(_), _) if decision.is_undecided() => ("cannot be decided", RED),
        (Some(_), _) => ("refused", RED),
        (None, false) => ("changed", GREEN),
        (None, true) => ("unchanged", DIM),
    };
    writeln!(out, "{BOLD}{}{BOLD:#}: {style}{verdict}{style:#}", printable(title))
}

/// The text, after a word that says what sort of finding it is about.
pub fn write_finding(out: &mut impl Write, finding: &Finding, text: &str, indent: &str) -> io::Result<()> {
    let (label, style) = match finding.mode {
        _ if finding.is_applied_change() => ("change ", GREEN),
        _ if finding.is_denial() => (if finding.is_error() { "error  " } else { "denial " }, RED),
        Mode::Shadow => ("shadow ", DIM),
        Mode::Enforce | Mode::Warn => ("warning", YELLOW),
    };
    writeln!(out, "{indent}{style}{label}{style:#} {text}")
}

/// One word of a shell's command, whatever the text holds.
pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", printable(text).replace('\'', r"'\''"))
}
