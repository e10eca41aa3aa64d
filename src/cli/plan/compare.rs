//! How two revisions' decisions differ, gathered by workload.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;

use super::difference::{Difference, Effect};
use super::moves::Moves;
use crate::cli::pod_groups::{self, PodGroup};
use crate::cli::workload::Workload;
use crate::engine::{Context, Decision, Finding, FindingKind, PolicySet};
use crate::json::{self, Json, Pointer, Token};
use crate::message::Audience;
use crate::receipt::ANNOTATION;
use crate::review::Review;
use crate::stored::StoredObject;
use crate::text::counted;

pub struct Plan {
    pub from: String,
    /// `None` for the working tree.
    pub to: Option<String>,
    pub environment: Option<String>,
    /// Those with differences.
    pub workloads: BTreeMap<Workload, BTreeSet<Difference>>,
    /// Each with whether it is or makes pods.
    pub seen: BTreeMap<Workload, bool>,
    pub moves: Moves,
}

impl Plan {
    pub fn new(from: String, to: Option<String>, environment: Option<&str>) -> Self {
        let environment = environment.map(Into::into);
        Self { from, to, environment, workloads: BTreeMap::new(), seen: BTreeMap::new(), moves: Moves::default() }
    }

    /// For after the last comparison: workloads that move compete for room.
    pub fn finish(&mut self, context: &Context) {
        for (workload, difference) in self.moves.find_room(context) {
            self.workloads.entry(workload).or_default().insert(difference);
        }
    }

    pub fn compare(
        &mut self,
        subject: &StoredObject,
        [older_review, review]: &[Review; 2],
        [older, newer]: [&PolicySet; 2],
        context: &Context,
    ) -> anyhow::Result<()> {
        let [before, after] = &[older.admit(older_review, context), newer.admit(review, context)];
        let mut findings = before.findings_with_pod().chain(after.findings_with_pod());
        if let Some(missing) = findings.find(|finding| finding.kind == FindingKind::MissingContext) {
            bail!("{}: {}: {}", review.title(), missing.origin, missing.message.shown_to(Audience::Anyone));
        }
        let mut differences = match (before.is_refused_with_pod(), after.is_refused_with_pod()) {
            (false, true) => differing(Effect::Refused, before, after, Finding::is_denial),
            (true, false) => differing(Effect::LetIn, before, after, Finding::is_denial),
            (true, true) => {
                // Its pods were refused all along, but the workload's own apply may now end otherwise.
                let effect = match (before.is_allowed(), after.is_allowed()) {
                    (true, false) => Effect::Refused,
                    (false, true) => Effect::LetIn,
                    _ => Effect::Warned,
                };
                differing(effect, before, after, Finding::is_denial)
            }
            (false, false) => {
                let sides = [(older, older_review, before), (newer, review, after)];
                let [old, new] = sides
                    .map(|(policies, review, decision)| pod_groups::of_object(policies, review, decision, context));
                let (mut differences, of_parts) = (changes(before, after), differing_parts(&old, &new));
                let workload = Workload::containing(subject, review);
                differences.extend(self.moves.add(workload, subject, [old, new], [older, newer], context));
                differences.into_iter().chain(of_parts).collect()
            }
        };
        if !after.is_refused_with_pod() {
            let is_remark = |finding: &Finding| !finding.is_denial() && !finding.is_applied_change();
            differences.extend(differing(Effect::Warned, before, after, is_remark));
        }
        if !differences.is_empty() {
            self.workloads.entry(Workload::containing(subject, review)).or_default().extend(differences);
        }
        let has_pods =
            subject.is_pod() || !newer.catalog(context).facts(&review.kind).places(&review.object).is_empty();
        *self.seen.entry(Workload::containing(subject, review)).or_default() |= has_pods;
        Ok(())
    }

    /// Of the workloads, or else of the other objects: how many differ, and how many there are.
    pub fn totals(&self, has_pods: bool) -> (usize, usize) {
        let seen = self.seen.iter().filter(|(_, own)| **own == has_pods);
        (seen.clone().filter(|(each, _)| self.workloads.contains_key(each)).count(), seen.count())
    }

    /// How many workloads and other objects have this effect.
    pub fn count(&self, effect: Effect) -> usize {
        self.workloads.values().filter(|all| all.iter().any(|difference| difference.effect == effect)).count()
    }
}

/// A pod that waits for its part looks the same whatever the parts are.
fn differing_parts(old: &[PodGroup], new: &[PodGroup]) -> Vec<Difference> {
    let mut differences = Vec::new();
    for (own, others, is_gone) in [(new, old, false), (old, new, true)] {
        for group in
            own.iter().filter(|own| !others.iter().any(|other| other.part == own.part && other.count == own.count))
        {
            let Some(part) = &group.part else { continue };
            let count = group.count.map(|count| format!(": {}", counted(count, "pod", "pods"))).unwrap_or_default();
            let tolerations = Json::from(part.tolerations.clone());
            let tolerations =
                if tolerations.is_unset() { String::new() } else { format!(", tolerating {}", tolerations.brief()) };
            let message = format!("part {part}{tolerations}{count}");
            differences.push(Difference { effect: Effect::Changed, is_gone, origin: None, message });
        }
    }
    differences
}

/// None if the results are equal, whatever policies were renamed, split or moved.
fn changes(before: &Decision, after: &Decision) -> Vec<Difference> {
    let mut patch = json::diff(&before.object, &after.object);
    // A revision without a policy for pods previews none.
    match (&before.pod, &after.pod) {
        (Some(before), Some(after)) => patch.extend(json::diff(&before.decision.object, &after.decision.object)),
        (Some(pod), None) | (None, Some(pod)) => patch.extend(pod.decision.patch.iter().cloned()),
        (None, None) => {}
    }
    if patch.is_empty() {
        return Vec::new();
    }
    let mut differences = differing(Effect::Changed, before, after, Finding::is_applied_change);
    let is_receipt = |field: &Pointer| matches!(field.tokens().last(), Some(Token::Key(key)) if key == ANNOTATION);
    let receipts = |object: &Json| -> BTreeSet<String> {
        let fields = patch.iter().map(json::PatchOperation::path);
        let texts = fields.flat_map(|field| [field.clone(), field.key(ANNOTATION)]).filter(is_receipt);
        texts
            .filter_map(|field| field.read(object).as_str())
            .flat_map(|text| text.lines().skip(1))
            .map(String::from)
            .collect()
    };
    let [old, new] = [before, after].map(|decision| {
        let of_pod = decision.pod.iter().flat_map(|pod| receipts(&pod.decision.object));
        receipts(&decision.object).into_iter().chain(of_pod).collect::<BTreeSet<_>>()
    });
    for (lines, is_gone) in [(&new - &old, false), (&old - &new, true)] {
        let line =
            |line| Difference { effect: Effect::Changed, is_gone, origin: None, message: format!("receipt: {line}") };
        differences.extend(lines.into_iter().map(line));
    }
    // Messages are brief, and do not show a change of order or one deep in a long value.
    if differences.is_empty() {
        let message = format!("the result differs in {}", counted(patch.len(), "place", "places"));
        differences.push(Difference { effect: Effect::Changed, is_gone: false, origin: None, message });
    }
    differences
}

/// The findings that only one of the two has. An edit moves lines, so those do not count.
fn differing(effect: Effect, before: &Decision, after: &Decision, wanted: fn(&Finding) -> bool) -> Vec<Difference> {
    let is_same = |left: &Finding, right: &Finding| {
        (left.kind, left.mode, &left.origin.policy, &left.message)
            == (right.kind, right.mode, &right.origin.policy, &right.message)
    };
    let mut differences = Vec::new();
    for (own, other, is_gone) in [(after, before, false), (before, after, true)] {
        let is_unique = |finding: &&Finding| !other.findings_with_pod().any(|each| is_same(finding, each));
        for finding in own.findings_with_pod().filter(|finding| wanted(finding)).filter(is_unique) {
            let message = finding.effect(Audience::Anyone).to_string();
            differences.push(Difference { effect, is_gone, origin: Some(finding.origin.clone()), message });
        }
    }
    differences
}
