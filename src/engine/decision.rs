//! What the engine concludes, and how that is told to clients.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use super::error::Cause;
use crate::json::{Json, PatchOperation};
use crate::message::{Audience, Message};
use crate::policy::{Mode, Origin};
use crate::review::{Refusal, Response, Review};
use crate::text::printable;

/// Starts a workload's finding that is about its pods.
pub const ITS_PODS: &str = "its pods: ";
/// Past this many characters in total, the API server cuts every warning short and drops the rest.
const WARNING_CHARACTERS: usize = 4_096;
const LONGEST_WARNING: usize = 1_024;
const LONGEST_REFUSAL: usize = 64 * 1024;
const LONGEST_AUDIT_ANNOTATION: usize = 4_096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FindingKind {
    Change,
    Violation,
    /// The policy could not be evaluated.
    Error,
    /// The policy could not be evaluated for want of cluster data.
    MissingContext,
    /// Worth telling the client, and no reason to refuse.
    Warning,
    /// A warning of what will go wrong once the object runs, which is moot if it is refused.
    Forecast,
}

impl FindingKind {
    pub fn of_error(cause: Cause) -> Self {
        if cause == Cause::Cluster { Self::MissingContext } else { Self::Error }
    }
}

/// One thing that one step or rule did or found.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    pub kind: FindingKind,
    /// Only a finding under `Enforce` has an effect. An error under `onError: allow` is recorded under `Warn`.
    pub mode: Mode,
    pub origin: Origin,
    pub message: Message,
}

impl Finding {
    pub fn is_denial(&self) -> bool {
        self.mode == Mode::Enforce && (self.kind == FindingKind::Violation || self.is_error())
    }

    pub fn is_error(&self) -> bool {
        matches!(self.kind, FindingKind::Error | FindingKind::MissingContext)
    }

    pub fn is_applied_change(&self) -> bool {
        self.mode == Mode::Enforce && self.kind == FindingKind::Change
    }

    /// What a workload is refused with, for this finding about its pod.
    pub fn as_denial_of_its_workload(&self) -> Self {
        Self { mode: Mode::Enforce, ..self.as_finding_of_its_workload() }
    }

    pub fn as_finding_of_its_workload(&self) -> Self {
        Self { message: Message::new("{}{}", &[&ITS_PODS, &self.message]), ..self.clone() }
    }

    /// The message on one line, worded by whether it had its effect.
    pub fn effect(&self, audience: Audience) -> impl fmt::Display {
        let prefix = match (self.kind, self.mode) {
            (FindingKind::Warning | FindingKind::Forecast, _) | (_, Mode::Enforce) => "",
            (FindingKind::Change, _) => "would have ",
            (FindingKind::Violation, _) => "would refuse: ",
            (FindingKind::Error | FindingKind::MissingContext, _) => "skipped: ",
        };
        fmt::from_fn(move |formatter| write!(formatter, "{prefix}{}", printable(&self.message.shown_to(audience))))
    }

    /// One line: `policy (file:line): what`.
    pub fn line(&self, audience: Audience) -> impl fmt::Display {
        fmt::from_fn(move |formatter| write!(formatter, "{}: {}", self.origin, self.effect(audience)))
    }
}

/// What happened to one policy, step or rule; recorded only if the context asks for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// The policy's own origin, or that of one of its steps or rules.
    pub origin: Origin,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The policy matched, or the step or rule ran.
    Reached,
    /// It did not: the first condition that failed, with the value that it saw.
    Skipped(String),
}

#[derive(Clone, Debug, Default)]
pub struct Decision {
    /// The object with all enforced changes; null on DELETE.
    pub object: Json,
    /// From the object as received to `object`.
    pub patch: Vec<PatchOperation>,
    pub findings: Vec<Finding>,
    pub traces: Vec<Trace>,
    /// For a workload, the pod that it would make. Its own findings do not count towards `is_allowed`.
    pub pod: Option<Box<PodPreview>>,
    /// Whether other reviews kept an enforcing policy from its end. The decision is then void.
    pub is_overloaded: bool,
}

#[derive(Clone, Debug)]
pub struct PodPreview {
    pub review: Review,
    pub decision: Decision,
}

impl Decision {
    pub fn denials(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_denial())
    }

    pub fn is_allowed(&self) -> bool {
        self.denials().next().is_none()
    }

    /// Whether it, or its pod, is refused for want of cluster data alone.
    pub fn is_undecided(&self) -> bool {
        let mut denials = self.findings_with_pod().filter(|finding| finding.is_denial());
        self.is_refused_with_pod() && denials.all(|denial| denial.kind == FindingKind::MissingContext)
    }

    /// Whether the object, or the pod that it would make, is refused.
    pub fn is_refused_with_pod(&self) -> bool {
        self.findings_with_pod().any(Finding::is_denial)
    }

    /// The findings about the object, then those about its pod.
    pub fn findings_with_pod(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(self.findings_of_pod())
    }

    /// Without those that have become denials of the workload.
    pub fn findings_of_pod(&self) -> impl Iterator<Item = &Finding> {
        self.pod.iter().flat_map(|pod| &pod.decision.findings).filter(|finding| !self.is_refused_for(finding))
    }

    /// Whether the workload is refused for this finding about its pod.
    pub fn is_refused_for(&self, of_pod: &Finding) -> bool {
        self.denials().any(|denial| denial.origin == of_pod.origin && *denial == of_pod.as_denial_of_its_workload())
    }

    /// What the client is told besides denials, one line each. A dry run also hears of every change.
    pub fn warnings(&self, dry_run: bool) -> Vec<String> {
        let is_told = |finding: &&Finding| finding.mode != Mode::Shadow && (dry_run || !finding.is_applied_change());
        let own = self.findings.iter().filter(is_told).filter(|finding| !finding.is_denial());
        let own = own.map(|finding| finding.line(Audience::Requester).to_string());
        let of_pod = self.findings_of_pod().filter(is_told).filter(|it| self.is_allowed() || !it.is_applied_change());
        // Whether the pods' cluster data will exist by the time they are made is not known.
        let of_pod = of_pod.map(|finding| {
            let lead = match finding.kind {
                FindingKind::MissingContext => "its pods could not be checked",
                _ if finding.is_denial() => "its pods will be refused",
                _ if finding.is_applied_change() => "its pods will be changed",
                _ => "its pods",
            };
            format!("{lead}: {}", finding.line(Audience::Requester))
        });
        own.chain(of_pod).collect()
    }

    /// The answer to the API server. `revision` is that of the policies.
    pub fn response<'a>(&'a self, review: &'a Review, revision: &str) -> Response<'a> {
        let mut warnings = self.warnings(review.dry_run);
        if review.dry_run {
            warnings.iter_mut().for_each(|warning| *warning = format!("{warning} [revision {revision:.12}]"));
        }
        Response {
            uid: &review.uid,
            refusal: (!self.is_allowed())
                .then(|| Refusal::forbidden(joined(self.denials(), Audience::Requester, LONGEST_REFUSAL))),
            patch: &self.patch,
            warnings: within_warning_limits(warnings),
            audit_annotations: self.audit_annotations(revision),
        }
    }

    fn audit_annotations(&self, revision: &str) -> BTreeMap<&'static str, String> {
        let key_of = |finding: &Finding| match finding.mode {
            _ if finding.is_denial() => "denials",
            _ if finding.is_applied_change() => "changes",
            Mode::Shadow => "shadow",
            Mode::Enforce | Mode::Warn => "warnings",
        };
        let mut annotations = BTreeMap::new();
        for key in self.findings.iter().map(key_of) {
            let findings = self.findings.iter().filter(|finding| key_of(finding) == key);
            annotations.entry(key).or_insert_with(|| joined(findings, Audience::Anyone, LONGEST_AUDIT_ANNOTATION));
        }
        if !annotations.is_empty() {
            annotations.insert("revision", revision.into());
        }
        annotations
    }
}

fn joined<'a>(findings: impl Iterator<Item = &'a Finding>, audience: Audience, longest: usize) -> String {
    use fmt::Write;
    let mut text = String::with_capacity(192);
    for finding in findings {
        let separator = if text.is_empty() { "" } else { "; " };
        if write!(text, "{separator}{}", finding.line(audience)).is_err() || text.len() > longest {
            break;
        }
    }
    shortened(text, longest)
}

fn shortened(mut text: String, longest: usize) -> String {
    if text.len() > longest {
        text.truncate(text.floor_char_boundary(longest - '…'.len_utf8()));
        text.push('…');
    }
    text
}

/// The limit is for the whole request, so each of usher's two phases keeps to half of it.
fn within_warning_limits(mut warnings: Vec<String>) -> Vec<String> {
    const ROOM_FOR_THE_COUNT: usize = 64;
    let mut seen = HashSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    let total = warnings.len();
    let mut room = WARNING_CHARACTERS / 2 - ROOM_FOR_THE_COUNT;
    let fitting = warnings.into_iter().map(|warning| shortened(warning, LONGEST_WARNING)).map_while(|warning| {
        room = room.checked_sub(warning.chars().count())?;
        Some(warning)
    });
    let mut fitting: Vec<String> = fitting.collect();
    if fitting.len() < total {
        fitting.push(format!("and {} more; `usher eval` shows all", total - fitting.len()));
    }
    fitting
}
