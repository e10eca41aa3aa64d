//! The two phases of admission, each with a run on a copy for the modes that do not enforce.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use super::index::KnownLabels;
use super::receipts::{Originals, Receipts, add_earlier};
use super::run::Run;
use super::update::Changed;
use super::writable::Writable;
use super::{Context, Decision, Event, Finding, Phase, PolicySet, Report, Trace};
use crate::catalog::Kind;
use crate::catalog::requests::is_pod_request;
use crate::catalog::workloads::{NODE_USER_PREFIX, is_marked_as_mirror, is_revision_of_a_deployment};
use crate::json::{Json, diff};
use crate::policy::{Mode, Policy};
use crate::review::{Operation, Review};

impl PolicySet {
    /// Decides one phase, as the server does.
    pub fn decide(&self, review: &Review, phase: Phase, context: &Context) -> Decision {
        let (session, traces) = (self.session(context), RefCell::default());
        let (receipts, bare) = Receipts::take_from(review, &self.catalog(context).facts(&review.kind));
        let run =
            Run::new(self, bare.as_ref().unwrap_or(review), context, &session, context.explain.then_some(&traces));
        let (object, mut findings) = match phase {
            Phase::Mutate => run.mutation_phase(&receipts),
            Phase::Validate => (None, run.validation_phase(&receipts)),
        };
        let object = object.unwrap_or_else(|| review.object.clone());
        run.excuse_old_violations(&receipts, phase, &mut findings);
        if run.has_secrets() {
            findings.iter_mut().for_each(|finding| finding.message.withhold_values());
        }
        let mut decision = Decision {
            object,
            findings: distinct(findings),
            traces: summarised(traces.take()),
            is_overloaded: session.is_overloaded(),
            ..Decision::default()
        };
        if phase == Phase::Mutate && !decision.is_allowed() {
            decision.object = review.object.clone();
            decision.findings.retain(|finding| !finding.is_applied_change());
        }
        decision.patch = diff(&review.object, &decision.object);
        if phase == Phase::Validate && self.governs_pods {
            run.add_preview(&receipts, &mut decision);
        }
        decision
    }
}

impl<'a> Run<'a> {
    /// The object with its receipts, unless it stays as it was sent.
    pub(super) fn mutation_phase(&self, receipts: &Receipts) -> (Option<Json>, Vec<Finding>) {
        let review = self.review;
        if self.is_left_alone() {
            for (_, policy) in self.candidates(&review.object, Phase::Mutate) {
                self.trace(&policy.heading.origin, || {
                    Event::Skipped(
                        "usher never changes a mirror pod, a Deployment's ReplicaSet, a DELETE or a CONNECT".into(),
                    )
                });
            }
            return (None, Vec::new());
        }
        let Changed { object, mut findings, recorded } = self.change(receipts, Mode::Enforce);
        for mode in self.unenforced_modes(&object, Phase::Mutate) {
            let is_own =
                |finding: &Finding| self.set.policy(&finding.origin.policy).is_some_and(|policy| policy.mode == mode);
            findings.extend(self.run_unenforced(|run| run.change(receipts, mode).findings).into_iter().filter(is_own));
        }
        let is_as_sent = recorded.is_none() && object == review.object;
        ((!is_as_sent).then(|| self.with_receipts(receipts, &object, recorded)), findings)
    }

    /// What the enforcing policies' steps make of the request, and those of the policies in `mode` among them.
    pub fn change(&self, receipts: &Receipts, mode: Mode) -> Changed {
        let (review, sent) = (self.review, &self.review.object);
        if review.operation == Operation::Update && !review.old_object.is_null() {
            return self.change_update(receipts, mode);
        }
        let mutated = self.mutate(sent, &Writable::all(), mode);
        let object = self.without_dangling_mounts(sent, mutated.object.clone());
        let is_stored = review.subresource.is_empty() && !is_pod_request(&review.kind);
        let recorded = (is_stored && mode == Mode::Enforce && !mutated.changes.is_empty()).then(|| {
            // A second review adds to the receipt of the first.
            let mut recorded = self.record(sent, &object, &mutated.changes);
            let (mut earlier, _) = self.recorded_in(&receipts.sent, sent);
            earlier.retain(|each| each.is_proven);
            add_earlier(&mut recorded, &earlier, sent, &object);
            if !earlier.is_empty() {
                Originals::new(self, &object).renew(&mut recorded, &[sent]);
            }
            recorded
        });
        // What the plugins have derived is not the author's, so no receipt speaks of it.
        let object = self.without_outdated_plugin_values(object);
        Changed { object, findings: mutated.into_findings(), recorded }
    }

    pub fn validation_phase(&self, receipts: &Receipts) -> Vec<Finding> {
        let object = &self.review.object;
        let mut findings = self.validate(object, Mode::Enforce);
        if let Some(extension) = &self.set.extension {
            findings.extend(self.report(|report| extension.validate(self.review, report)));
        }
        let with_steps = self.unenforced_modes(object, Phase::Mutate);
        for mode in [Mode::Warn, Mode::Shadow].into_iter().filter(|_| self.set.has_unenforced && !self.context.enforce)
        {
            // These rules judge the object as their policies' steps would have left it.
            let would_change = with_steps.contains(&mode) && !self.is_left_alone();
            findings.extend(self.run_unenforced(|run| {
                let copy = would_change.then(|| run.untraced(run.review).change(receipts, mode).object);
                run.validate(copy.as_ref().unwrap_or(object), mode)
            }));
        }
        findings
    }

    /// Whether the request is one that usher never patches.
    pub fn is_left_alone(&self) -> bool {
        let (review, object) = (self.review, &self.review.object);
        // Anyone can write the annotation; only a node makes a mirror pod.
        let is_mirror_pod = || review.user().starts_with(NODE_USER_PREFIX) && is_marked_as_mirror(object);
        !matches!(review.operation, Operation::Create | Operation::Update)
            || !object.is_object()
            || (review.kind.matches(&Kind::POD) && is_mirror_pod())
            || is_revision_of_a_deployment(&review.kind, object)
    }

    /// The modes besides `enforce` that have a policy which may match.
    fn unenforced_modes(&self, object: &Json, phase: Phase) -> Vec<Mode> {
        let modes = [Mode::Warn, Mode::Shadow].into_iter().filter(|_| self.set.has_unenforced);
        modes.filter(|&mode| self.candidates(object, phase).any(|(_, policy)| self.mode_of(policy) == mode)).collect()
    }

    /// The policies that may match, with their positions, in order. When traces are wanted, all of the phase.
    pub fn candidates(&self, object: &Json, phase: Phase) -> impl Iterator<Item = (usize, &'a Policy)> + use<'a> {
        let (set, positions) = (self.set, self.candidate_positions(object, phase));
        positions.into_iter().filter_map(move |position| Some((position, set.policies.get(position)?)))
    }

    pub fn candidate_positions(&self, object: &Json, phase: Phase) -> Vec<usize> {
        if self.is_traced() {
            let of_phase = self.set.policies.iter().enumerate().filter(|(_, policy)| super::takes_part(policy, phase));
            return of_phase.map(|(position, _)| position).collect();
        }
        let object = Some(object).filter(|_| !self.review.lacks_its_parent());
        self.set
            .index(phase)
            .candidates(self.review, &KnownLabels { object, namespace: &|| self.namespace().ok().flatten() })
    }

    /// Lets the extension work, and returns its findings.
    pub fn report(&self, work: impl FnOnce(&mut Report<'_>)) -> Vec<Finding> {
        let exception = |policy: &str| self.exception_for(policy);
        let mut report = Report {
            findings: Vec::new(),
            traces: Vec::new(),
            context: self.context,
            session: self.session,
            exception: &exception,
            also_reviewed_as: self.also_reviewed_as(),
        };
        work(&mut report);
        for Trace { origin, event } in report.traces {
            self.trace(&origin, || event);
        }
        report.findings
    }
}

pub(super) fn distinct(mut findings: Vec<Finding>) -> Vec<Finding> {
    if findings.len() > 1 {
        let mut seen = HashSet::new();
        let is_first: Vec<bool> = findings.iter().map(|finding| seen.insert(finding)).collect();
        let mut is_first = is_first.into_iter();
        findings.retain(|_| is_first.next().unwrap_or(true));
    }
    findings
}

/// One trace for each origin: reached if it ever was, or else the last reason why not.
pub(super) fn summarised(traces: Vec<Trace>) -> Vec<Trace> {
    let mut positions = HashMap::new();
    let mut summary: Vec<Trace> = Vec::new();
    for trace in traces {
        let position = *positions.entry(trace.origin.clone()).or_insert(summary.len());
        match summary.get_mut(position) {
            Some(earlier) if earlier.event == Event::Reached => {}
            Some(earlier) => *earlier = trace,
            None => summary.push(trace),
        }
    }
    summary
}
