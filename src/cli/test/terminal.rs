//! Test results for people.

use std::io::{self, Write};

use super::Results;
use crate::cli::output::{self, BOLD, DIM, GREEN, RED, YELLOW};
use crate::suite::{CaseResult, Report};
use crate::text::{counted, printable};

pub fn write(out: &mut impl Write, results: &Results, verbose: bool) -> io::Result<()> {
    for report in &results.reports {
        write_report(out, report, verbose)?;
    }
    if !results.unreached.is_empty() {
        writeln!(out, "\n{YELLOW}No case reached:{YELLOW:#}")?;
        for (origin, what) in &results.unreached {
            writeln!(out, "  {origin}: this {what}")?;
        }
    }
    let total = |count: fn(&Report) -> usize| results.reports.iter().map(count).sum::<usize>();
    let (failed, skipped) = (total(|report| report.failed().count()), total(Report::skipped));
    let passed = total(|report| report.cases.len()) - failed - skipped;
    write!(out, "\n{BOLD}{passed} passed, {failed} failed")?;
    for (count, what) in [(skipped, "skipped"), (results.unreached.len(), "not reached")] {
        if count > 0 {
            write!(out, ", {count} {what}")?;
        }
    }
    writeln!(out, "{BOLD:#}")
}

fn write_report(out: &mut impl Write, report: &Report, verbose: bool) -> io::Result<()> {
    let (style, verdict) = if report.failed().next().is_some() { (RED, "FAIL") } else { (GREEN, "ok  ") };
    let (name, file, cases) =
        (printable(&report.name), printable(&report.file), counted(report.cases.len(), "case", "cases"));
    let details = if name == file { cases } else { format!("{file}, {cases}") };
    writeln!(out, "{style}{verdict}{style:#} {name} {DIM}({details}){DIM:#}")?;
    for case in &report.cases {
        let name = printable(&case.name);
        if !case.failures.is_empty() {
            writeln!(out, "  {RED}FAIL{RED:#} {BOLD}{name}{BOLD:#} ({file}:{})", case.line)?;
            write_failures(out, case, "       ")?;
        } else if case.is_skipped {
            writeln!(out, "  {YELLOW}skip{YELLOW:#} {name}")?;
        } else if verbose {
            writeln!(out, "  {GREEN}ok  {GREEN:#} {name}")?;
        }
    }
    Ok(())
}

pub fn write_failures(out: &mut impl Write, case: &CaseResult, indent: &str) -> io::Result<()> {
    for failure in &case.failures {
        writeln!(out, "{indent}{}", printable(&failure.message))?;
        if let Some((before, after)) = &failure.diff {
            output::write_diff(out, before, after, indent)?;
        }
    }
    Ok(())
}
