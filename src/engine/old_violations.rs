//! A rule that is newer than an object must not keep it from being labelled, wound down or deleted.

use std::collections::HashSet;

use super::receipts::Receipts;
use super::run::Run;
use super::{Finding, FindingKind, Phase};
use crate::catalog::workloads::wound_down_fields;
use crate::json::{Json, Pointer};
use crate::policy::Mode;
use crate::review::Operation;

impl Run<'_> {
    /// Whether the request is an update that only labels, winds down or deletes.
    pub fn excuses_old_violations(&self, receipts: &Receipts, phase: Phase) -> bool {
        let (update, stored) = (&self.review.object, &self.review.old_object);
        self.review.operation == Operation::Update
            && (!stored.at(&["metadata", "deletionTimestamp"]).is_null()
                || self.changes_only(&wound_down_fields(stored, update), receipts, phase))
    }

    /// Drops the violations and errors that the stored object had already, if the update is one of those.
    pub fn excuse_old_violations(&self, receipts: &Receipts, phase: Phase, findings: &mut Vec<Finding>) {
        let (update, stored) = (&self.review.object, &self.review.old_object);
        if !findings.iter().any(is_fault) || !self.excuses_old_violations(receipts, phase) {
            return;
        }
        let wound_down = wound_down_fields(stored, update);
        let faults_of = |object: &Json| -> Vec<Finding> {
            let review = self.review.with_object(object.clone());
            let found = match phase {
                Phase::Mutate => [Mode::Enforce, Mode::Warn, Mode::Shadow]
                    .into_iter()
                    .flat_map(|mode| self.findings_in_stored(receipts, mode))
                    .collect(),
                Phase::Validate => self.untraced(&review).validation_phase(receipts),
            };
            found.into_iter().filter(is_fault).collect()
        };
        let identity = |fault: &Finding| (fault.origin.clone(), (!fault.is_error()).then(|| fault.message.clone()));
        let old: HashSet<_> = faults_of(stored).iter().map(identity).collect();
        // A message can quote the number that has gone down. Its rule is excused if nothing else has made it worse.
        let mut with_old_numbers = update.clone();
        for field in &wound_down {
            field.put(&mut with_old_numbers, field.get(stored).cloned());
        }
        let unwound =
            if wound_down.is_empty() || phase == Phase::Mutate { Vec::new() } else { faults_of(&with_old_numbers) };
        let is_old = |fault: &Finding| {
            let mut of_its_rule = unwound.iter().filter(|other| other.origin == fault.origin).peekable();
            old.contains(&identity(fault))
                || (of_its_rule.peek().is_some() && of_its_rule.all(|other| old.contains(&identity(other))))
        };
        findings.retain(|finding| !is_fault(finding) || !is_old(finding));
    }

    /// Whether the author changes nothing but `metadata`, `status` and these fields. Anyone can write a receipt, so
    /// what the steps have added since is told by running them.
    fn changes_only(&self, fields: &[Pointer], receipts: &Receipts, phase: Phase) -> bool {
        let (update, mut harmless) = (&self.review.object, self.review.old_object.clone());
        for field in [Pointer::fixed(&["metadata"]), Pointer::fixed(&["status"])].iter().chain(fields) {
            field.put(&mut harmless, field.get(update).cloned());
        }
        let is_alike = |left: &Json, right: &Json| {
            let mut keys = left.fields().iter().chain(right.fields()).map(|(key, _)| key.as_str());
            keys.all(|key| ["metadata", "status"].contains(&key) || left.field(key) == right.field(key))
        };
        let after_the_steps = |object: &Json| {
            let review = self.review.with_object(object.clone());
            self.facts.schema().as_stored(&self.untraced(&review).change(receipts, Mode::Enforce).object)
        };
        let result =
            || if phase == Phase::Mutate { after_the_steps(update) } else { self.facts.schema().as_stored(update) };
        is_alike(update, &harmless) || {
            // The stored receipts stand for the sent ones, as the steps have rewritten those.
            let as_stored = Receipts { sent: receipts.stored.clone(), stored: receipts.stored.clone() };
            let review = self.review.with_object(harmless.clone());
            let expected = self.untraced(&review).change(&as_stored, Mode::Enforce).object;
            is_alike(&result(), &self.facts.schema().as_stored(&expected))
        }
    }
}

fn is_fault(finding: &Finding) -> bool {
    finding.kind == FindingKind::Violation || finding.is_error()
}
