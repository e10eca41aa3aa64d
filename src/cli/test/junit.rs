//! Test results for CI systems, with only the attributes that the strictest, Jenkins's xUnit plugin, allows.

use std::io::{self, Write};

use super::terminal::write_failures;
use crate::suite::{CaseResult, Report};
use crate::text::printable;

pub fn render(reports: &[Report]) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuites name="usher" {}>"#, counts(reports))?;
    for report in reports {
        let ([name, file], skipped) = ([&*report.name, &report.file].map(escaped), report.skipped());
        let counts = counts(std::slice::from_ref(report));
        writeln!(out, r#"  <testsuite name="{name}" {counts} skipped="{skipped}" file="{file}">"#)?;
        for case in &report.cases {
            write_case(&mut out, report, case)?;
        }
        writeln!(out, "  </testsuite>")?;
    }
    writeln!(out, "</testsuites>")?;
    Ok(out)
}

fn counts(reports: &[Report]) -> String {
    let tests: usize = reports.iter().map(|report| report.cases.len()).sum();
    let failures = reports.iter().flat_map(Report::failed).count();
    format!(r#"tests="{tests}" failures="{failures}" errors="0""#)
}

fn write_case(out: &mut impl Write, report: &Report, case: &CaseResult) -> io::Result<()> {
    let [name, class] = [&*case.name, &report.name].map(escaped);
    write!(out, r#"    <testcase name="{name}" classname="{class}">"#)?;
    if let Some(first) = case.failures.first() {
        let mut details = anstream::StripStream::new(Vec::new());
        write_failures(&mut details, case, "")?;
        let details: Vec<String> = String::from_utf8_lossy(&details.into_inner()).lines().map(escaped).collect();
        let (message, place) = (escaped(&first.message), format!("{}:{}", escaped(&report.file), case.line));
        write!(out, "<failure message=\"{message}\">{place}\n{}</failure>", details.join("\n"))?;
    } else if case.is_skipped {
        write!(out, "<skipped/>")?;
    }
    writeln!(out, "</testcase>")
}

/// XML has no way to write control characters, U+FFFE or U+FFFF.
fn escaped(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
