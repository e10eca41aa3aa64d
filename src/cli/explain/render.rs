//! One object's story, policy by policy.

use std::collections::HashMap;
use std::io::{self, Write};

use super::nodes;
use crate::catalog::Kind;
use crate::cli::output::{BOLD, DIM, write_finding, write_verdict};
use crate::engine::{ClusterView, Decision, Event, Finding, Given, Trace};
use crate::message::Audience;
use crate::policy::Origin;
use crate::review::Review;
use crate::text::printable;

pub struct Explainer<'a> {
    pub policies: &'a [Origin],
    pub cluster: &'a dyn ClusterView,
}

impl Explainer<'_> {
    pub fn write(&self, out: &mut impl Write, title: &str, review: &Review, decision: &Decision) -> io::Result<()> {
        write_verdict(out, title, decision)?;
        let mut by_policy: HashMap<_, (Vec<&Trace>, Vec<&Finding>)> = HashMap::new();
        for trace in &decision.traces {
            by_policy.entry((&*trace.origin.policy, &*trace.origin.file)).or_default().0.push(trace);
        }
        for finding in &decision.findings {
            by_policy.entry((&*finding.origin.policy, &*finding.origin.file)).or_default().1.push(finding);
        }
        for policy in self.policies {
            let (traces, findings) = by_policy.remove(&(&*policy.policy, &*policy.file)).unwrap_or_default();
            write_policy(out, policy, &traces, &findings)?;
        }
        if review.kind.matches(&Kind::POD) && review.object.is_object() {
            writeln!(out)?;
            nodes::write(out, self.cluster, &review.object, &decision.object)?;
        }
        writeln!(out)
    }
}

/// What a stored object's receipts say, as a lead to what it would get now.
pub fn write_given(out: &mut impl Write, review: &Review, given: &[Given]) -> io::Result<()> {
    let title = review.title();
    if given.is_empty() {
        writeln!(out, "{BOLD}{}{BOLD:#} has no receipt: no change by usher is on record.", printable(&title))?;
    } else {
        writeln!(out, "{BOLD}{}{BOLD:#} was given:", printable(&title))?;
    }
    for Given { entry, is_inherited, value } in given {
        let value = match value {
            None => " (it has changed since)".into(),
            Some(value) if value.is_null() || review.kind.matches(&Kind::SECRET) => String::new(),
            Some(value) => format!(": {}", value.brief()),
        };
        let owner = if *is_inherited { format!(", in its {}", entry.kind) } else { String::new() };
        let line = format!("{}{owner}: {} {}{value}", entry.policy, entry.action.word(), entry.field);
        writeln!(out, "  {}", printable(&line))?;
    }
    writeln!(out, "\nIf it were created now:")
}

fn write_policy(out: &mut impl Write, policy: &Origin, traces: &[&Trace], findings: &[&Finding]) -> io::Result<()> {
    match traces.iter().find(|trace| trace.origin == *policy).map(|trace| &trace.event) {
        Some(Event::Skipped(reason)) if findings.is_empty() => {
            return writeln!(out, "  {DIM}{policy}: does not match: {}{DIM:#}", printable(reason));
        }
        None if findings.is_empty() => return writeln!(out, "  {DIM}{policy}: not asked{DIM:#}"),
        _ => writeln!(out, "  {BOLD}{policy}{BOLD:#}: matches")?,
    }
    let clauses = traces.iter().map(|trace| &trace.origin).filter(|origin| *origin != policy);
    let mut origins: Vec<&Origin> = clauses.chain(findings.iter().map(|finding| &finding.origin)).collect();
    origins.sort();
    origins.dedup();
    for origin in origins {
        let mut own = findings.iter().filter(|finding| finding.origin == *origin).peekable();
        let line = origin.line;
        match traces.iter().find(|trace| trace.origin == *origin).map(|trace| &trace.event) {
            _ if own.peek().is_some() => {
                own.try_for_each(|finding| {
                    write_finding(
                        out,
                        finding,
                        &format!("line {line}: {}", finding.effect(Audience::Requester)),
                        "    ",
                    )
                })?;
            }
            Some(Event::Skipped(reason)) => {
                writeln!(out, "    {DIM}skipped line {line}: {}{DIM:#}", printable(reason))?
            }
            _ => writeln!(out, "    {DIM}ok      line {line}: nothing to change or refuse{DIM:#}")?,
        }
    }
    Ok(())
}
