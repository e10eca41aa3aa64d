//! One object's story, policy by policy.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use super::nodes::Nodes;
use crate::catalog::Kind;
use crate::cli::output::{BOLD, DIM, write_finding, write_verdict};
use crate::cli::pod_groups::{self, PodGroup};
use crate::engine::{Context, Decision, Event, Finding, Given, PolicySet, Trace};
use crate::message::Audience;
use crate::policy::Origin;
use crate::review::Review;
use crate::text::{counted, printable};

pub struct Explainer<'a> {
    policies: &'a PolicySet,
    context: &'a Context,
    /// Read only if there is a pod to explain.
    nodes: OnceCell<Nodes>,
}

impl<'a> Explainer<'a> {
    pub fn new(policies: &'a PolicySet, context: &'a Context) -> Self {
        Self { policies, context, nodes: OnceCell::new() }
    }

    pub fn write(&self, out: &mut impl Write, title: &str, review: &Review, decision: &Decision) -> io::Result<()> {
        write_verdict(out, title, decision)?;
        let mut by_policy: HashMap<_, (Vec<&Trace>, Vec<&Finding>)> = HashMap::new();
        for trace in &decision.traces {
            by_policy.entry((trace.origin.policy.clone(), trace.origin.file.clone())).or_default().0.push(trace);
        }
        for finding in &decision.findings {
            by_policy.entry((finding.origin.policy.clone(), finding.origin.file.clone())).or_default().1.push(finding);
        }
        let for_this_kind: HashSet<Origin> = self.policies.policies_for(&review.kind).into_iter().collect();
        for policy in self.policies.policies() {
            let (traces, findings) =
                by_policy.remove(&(policy.policy.clone(), policy.file.clone())).unwrap_or_default();
            // A request for a subresource has another kind than the policies that it is for.
            if for_this_kind.contains(&policy) || !findings.is_empty() || !review.subresource.is_empty() {
                write_policy(out, &policy, &traces, &findings)?;
            }
        }
        if for_this_kind.is_empty() && decision.findings.is_empty() && review.subresource.is_empty() {
            writeln!(out, "  {DIM}no policy is for a {}{DIM:#}", printable(&review.kind.unversioned().to_string()))?;
        }
        if review.kind.matches(&Kind::POD) && review.object.is_object() {
            let cluster = &*self.context.cluster;
            let nodes = self.nodes.get_or_init(|| Nodes::read(cluster, self.policies.pools(cluster)));
            for PodGroup { part, spec, count } in pod_groups::of_pod(self.policies, review, decision, self.context) {
                writeln!(out)?;
                if let Some(part) = part {
                    let count = count.map(|count| format!(": {}", counted(count, "pod", "pods"))).unwrap_or_default();
                    writeln!(out, "  {BOLD}Part {}{BOLD:#}{count}", printable(&part.to_string()))?;
                }
                nodes.write(out, &review.object, &spec, count.unwrap_or(1))?;
            }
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
