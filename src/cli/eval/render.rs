//! The three outputs of `usher eval`.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::Evaluated;
use crate::cli::output::{self, BOLD, DIM, write_diff, write_finding, write_verdict};
use crate::engine::{Decision, Finding, PodPreview};
use crate::json::{self, Json, PatchOperation};
use crate::message::Audience::Requester;
use crate::parallel::{MOST_THREADS, in_runs};
use crate::policy::Mode;
use crate::text::{counted, printable};
use crate::yaml;

pub fn diff(out: &mut impl Write, results: &[Evaluated]) -> io::Result<()> {
    for Evaluated { review, decision, before, after } in results {
        write_verdict(out, &review.title(), decision)?;
        write_details(out, decision, before, after, "  ")?;
        // The changes to a pod that is refused are moot, and its denials may all be its workload's already.
        let adds_something = |pod: &&PodPreview| {
            decision.findings_of_pod().any(|finding| pod.decision.is_allowed() || !finding.is_applied_change())
        };
        if let Some(pod) = decision.pod.as_deref().filter(adds_something) {
            write!(out, "  ")?;
            write_verdict(out, "its pods", &pod.decision)?;
            write_details(out, &pod.decision, &pod.review.object, &pod.decision.object, "    ")?;
        }
        if decision.findings_with_pod().next().is_some() {
            writeln!(out)?;
        }
    }
    let undecided = results.iter().filter(|result| result.decision.is_undecided()).count();
    let refused = results.iter().filter(|result| result.decision.is_refused_with_pod()).count() - undecided;
    let undecided = if undecided > 0 { format!(", {undecided} undecided") } else { String::new() };
    let is_changed = |decision: &Decision| {
        !decision.is_refused_with_pod() && decision.findings_with_pod().any(Finding::is_applied_change)
    };
    let changed = results.iter().filter(|result| {
        is_changed(&result.decision) || (result.before != result.after && !result.decision.is_refused_with_pod())
    });
    writeln!(
        out,
        "{BOLD}{}{BOLD:#}{DIM}:{DIM:#} {} changed, {refused} refused{undecided}",
        counted(results.len(), "object", "objects"),
        changed.count()
    )
}

fn write_details(
    out: &mut impl Write,
    decision: &Decision,
    before: &Json,
    after: &Json,
    indent: &str,
) -> io::Result<()> {
    for finding in &decision.findings {
        write_finding(out, finding, &finding.line(Requester).to_string(), indent)?;
    }
    if decision.is_allowed() && before != after {
        write_diff(out, before, after, &format!("{indent}  "))?;
    }
    Ok(())
}

/// Only manifests go to standard output, so that it can be piped on.
pub fn yaml(out: &mut impl Write, results: &[Evaluated]) -> io::Result<()> {
    const OBJECTS_WORTH_A_THREAD: usize = 128;
    let objects: Vec<_> =
        results.iter().map(|result| &result.after).filter(|object| !object.is_null()).enumerate().collect();
    let document = |&(position, object): &(usize, &Json)| {
        [if position > 0 { "---\n" } else { "" }.into(), yaml::to_string(object)]
    };
    // In batches, so that the whole text is never in memory.
    for batch in objects.chunks(MOST_THREADS * OBJECTS_WORTH_A_THREAD) {
        let texts = in_runs(batch, batch.len() / OBJECTS_WORTH_A_THREAD, |run| {
            run.iter().flat_map(document).collect::<String>()
        });
        texts.iter().try_for_each(|text| out.write_all(text.as_bytes()))?;
    }
    for Evaluated { review, decision, .. } in results {
        let title = || printable(&review.title()).into_owned();
        decision
            .denials()
            .for_each(|denial| output::note(&format!("Refused: {}: {}", title(), denial.line(Requester))));
        decision.warnings(false).iter().for_each(|warning| output::note(&format!("Warning: {}: {warning}", title())));
    }
    Ok(())
}

#[derive(Serialize)]
struct Entry<'a> {
    allowed: bool,
    object: &'a Json,
    patch: Vec<PatchOperation>,
    warnings: Vec<String>,
    denials: Vec<Denial<'a>>,
    changes: Vec<Change<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shadow: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<Box<Entry<'a>>>,
}

#[derive(Serialize)]
struct Denial<'a> {
    policy: &'a str,
    message: Cow<'a, str>,
}

#[derive(Serialize)]
struct Change<'a> {
    policy: &'a str,
    file: &'a str,
    line: usize,
    message: Cow<'a, str>,
}

fn entry<'a>(decision: &'a Decision, before: &Json, after: &'a Json) -> Entry<'a> {
    let denial =
        |finding: &'a Finding| Denial { policy: &finding.origin.policy, message: finding.message.shown_to(Requester) };
    let change = |Finding { origin, message, .. }: &'a Finding| Change {
        policy: &origin.policy,
        file: &origin.file,
        line: origin.line,
        message: message.shown_to(Requester),
    };
    Entry {
        allowed: !decision.is_refused_with_pod(),
        object: after,
        patch: json::diff(before, after),
        warnings: decision.warnings(false),
        denials: decision.findings_with_pod().filter(|finding| finding.is_denial()).map(denial).collect(),
        changes: decision.findings.iter().filter(|finding| finding.is_applied_change()).map(change).collect(),
        shadow: decision
            .findings
            .iter()
            .filter(|finding| finding.mode == Mode::Shadow)
            .map(|finding| finding.line(Requester).to_string())
            .collect(),
        pod: decision.pod.as_ref().map(|pod| Box::new(entry(&pod.decision, &pod.review.object, &pod.decision.object))),
    }
}

pub fn json(out: &mut impl Write, results: &[Evaluated]) -> io::Result<()> {
    let entries: Vec<Entry<'_>> =
        results.iter().map(|result| entry(&result.decision, &result.before, &result.after)).collect();
    serde_json::to_writer_pretty(&mut *out, &entries)?;
    writeln!(out)
}
