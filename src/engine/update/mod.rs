//! Decides an update, part by part, by whether its author has changed that part. docs/updates.md has the table.
//!
//! The author's version of an object is the object without usher's additions. Each part either keeps what is stored,
//! and is closed to the steps, or is opened to them in its author's version.

mod immutable;
mod other_fields;
mod standing;
mod subresources;
mod templates;
mod versions;
mod warnings;

use std::collections::BTreeSet;

use self::standing::Standing;
use self::versions::Versions;
use super::receipts::{Receipts, Recorded, add_earlier, includes, take_off};
use super::run::Run;
use super::writable::Writable;
use super::{Finding, FindingKind};
use crate::json::{Json, Pointer, Text, Token};
use crate::policy::Mode;
use crate::receipt::Action;

/// What the steps have made of a request.
pub struct Changed {
    /// Without receipts.
    pub object: Json,
    pub findings: Vec<Finding>,
    /// All that the receipts have to say now. `None` if they stay as they were sent.
    pub recorded: Option<Vec<Recorded>>,
}

/// An update while its parts are decided.
struct Update<'a> {
    run: &'a Run<'a>,
    versions: Versions<'a>,
    standing: Standing<'a>,
    /// The sent object, with what the parts so far keep of the stored one.
    object: Json,
    writable: Writable,
    /// The open fields that the API server lets only grow. Nothing is taken off them.
    growing: Vec<Pointer>,
}

impl Run<'_> {
    pub fn change_update(&self, receipts: &Receipts, mode: Mode) -> Changed {
        if !self.review.subresource.is_empty() {
            let mutated = self.mutate(&self.review.object, &self.writable_in_subresource(), mode);
            return Changed { object: mutated.object.clone(), findings: mutated.into_findings(), recorded: None };
        }
        Update::decided(self, receipts).run_steps(mode)
    }

    /// What the steps would find in the stored object, in the fields that this update lets them write.
    pub fn findings_in_stored(&self, receipts: &Receipts, mode: Mode) -> Vec<Finding> {
        let writable = match self.review.subresource.is_empty() {
            true => Update::decided(self, receipts).writable,
            false => self.writable_in_subresource(),
        };
        let unchanged = self.review.with_object(self.review.old_object.clone());
        self.untraced(&unchanged).mutate(&unchanged.object, &writable, mode).into_findings()
    }
}

impl<'a> Update<'a> {
    fn decided(run: &'a Run<'a>, receipts: &'a Receipts) -> Self {
        let (versions, object) = (Versions::new(run, receipts), run.review.object.clone());
        let standing = Standing::new(run, &versions);
        let mut update = Self { run, versions, standing, object, writable: Writable::none(), growing: Vec::new() };
        let immutable = run.facts.immutable_parts(&run.review.old_object);
        update.open_free_fields(&immutable);
        update.decide_templates(&immutable);
        update.decide_immutable_parts(&immutable);
        update.decide_other_fields();
        if !run.review.old_object.at(&["metadata", "deletionTimestamp"]).is_null() {
            update.writable = Writable::none();
        }
        update
    }

    fn run_steps(mut self, mode: Mode) -> Changed {
        let (run, mut failed) = (self.run, BTreeSet::<Text>::new());
        let in_selector = self.keep_labels_of_the_selector();
        let carried = self.versions.carried_by(&self.object);
        let (input, taken_off, mut mutated) = loop {
            let goes = |each: &&Recorded| {
                each.entry.is_reversible()
                    && self.writable.allows(&each.field_or_list())
                    && self.writable.closed_within(&each.field).next().is_none()
                    && !self.growing.iter().chain(&in_selector).any(|kept| kept.contains(&each.field))
                    && !failed.contains(&each.entry.policy)
                    && !self.standing.keeps_its_changes(&each.entry.policy)
            };
            let taken_off: Vec<&Recorded> = carried.iter().filter(goes).collect();
            let input = take_off(&self.object, taken_off.iter().copied(), &run.facts);
            let mutated = run.mutate(&input, &self.writable.followed(&self.object, &input, &run.facts), mode);
            // What a policy wrote stays if it cannot say now whether it still gives that.
            let errors = mutated.notes.iter().filter(|note| note.is_error()).map(|error| &*error.origin.policy);
            let errors: Vec<&str> =
                errors.filter(|name| taken_off.iter().any(|each| each.entry.policy == *name)).collect();
            if errors.is_empty() {
                break (input, taken_off, mutated);
            }
            failed.extend(errors.into_iter().map(Text::from));
        };
        self.undo_what_has_not_only_grown(&input, &mut mutated.object);

        let mut object = run.without_dangling_mounts(&input, mutated.object.clone());
        let mut recorded = run.record(&input, &object, &mutated.changes);
        let mut gone = taken_off.clone();
        gone.retain(|old| !recorded.iter().any(|new| new.holder() == old.holder() && new.entry.is_like(&old.entry)));
        for part in self.parts_given_again(&taken_off, &gone, &recorded, &object) {
            part.put(&mut object, part.get(&self.object).cloned());
            recorded.retain(|new| !part.contains(&new.field));
            let as_sent = carried.iter().filter(|old| part.contains(&old.field));
            recorded.extend(as_sent.cloned());
        }
        self.add_lasting_entries(&mut recorded, &input, &object);

        // Giving again what was taken off is no change.
        mutated
            .changes
            .retain(|change| change.field.get(&object) != change.field.get(&self.object) || taken_off.is_empty());
        gone.retain(|old| old.held_by(&self.object, &object).is_none());
        let mut findings = self.warnings();
        findings.extend(gone.into_iter().map(|old| self.removal(old)));
        findings.extend(mutated.into_findings());
        if object == self.object {
            findings.retain(|finding| finding.kind != FindingKind::Change);
        }
        Changed { object, findings, recorded: Some(recorded) }
    }

    /// The parts to leave as they were sent, since the policies give them just what was taken off. Another webhook
    /// may have added to usher's entries or after them. An author's edit of a template is always decided afresh.
    fn parts_given_again(
        &self,
        taken_off: &[&Recorded],
        gone: &[&Recorded],
        new: &[Recorded],
        result: &Json,
    ) -> Vec<Pointer> {
        let part_of = |each: &Recorded| {
            let (holder, tokens) = (Pointer::from_iter(each.holder().iter().cloned()), each.field.tokens());
            if !holder.tokens().is_empty() {
                return self.versions.has_its_own_receipt(&holder, &self.object).then_some(holder);
            }
            let list = tokens.iter().position(|token| matches!(token, Token::Index(_)))?;
            Some(tokens.iter().take(list).cloned().collect())
        };
        let count = |entries: &mut dyn Iterator<Item = &Recorded>, part: &Pointer| {
            entries.filter(|each| part.contains(&each.field)).count()
        };
        let parts: BTreeSet<Pointer> = taken_off.iter().filter_map(|each| part_of(each)).collect();
        let is_given_again = |part: &Pointer| {
            count(&mut gone.iter().copied(), part) == 0
                && count(&mut taken_off.iter().copied(), part) == count(&mut new.iter(), part)
                && [part.read(result), &self.run.stored_form(part, result)]
                    .iter()
                    .any(|given| includes(part.read(&self.object), given))
        };
        parts.into_iter().filter(is_given_again).collect()
    }

    /// Adds the earlier entries that the result still bears out.
    fn add_lasting_entries(&self, recorded: &mut Vec<Recorded>, input: &Json, result: &Json) {
        let Versions { sent, stored, .. } = self.versions;
        // A value that comes without its entry is the author's, unless the author cannot change it.
        let is_still_ushers = |each: &&Recorded| {
            let in_sent = each.held_by(stored, sent);
            in_sent.is_none_or(|each| !self.writable.allows(&each.field_or_list()))
        };
        let of_sent =
            self.versions.carried.iter().chain(&self.versions.only_sent).filter_map(|each| each.held_by(sent, input));
        let of_stored =
            self.versions.recorded.iter().filter(is_still_ushers).filter_map(|each| each.held_by(stored, input));
        let mut earlier: Vec<Recorded> = of_sent.chain(of_stored).collect();
        earlier.retain(|each| each.entry.action != Action::Removed || self.stays_removed(each));
        add_earlier(recorded, &earlier, input, result);
    }

    /// A removal is on record until the author writes the part anew, without the receipt.
    fn stays_removed(&self, removal: &Recorded) -> bool {
        !self.writable.allows(&removal.field)
            || self
                .versions
                .carried
                .iter()
                .chain(&self.versions.only_sent)
                .any(|each| each.entry.is_like(&removal.entry))
    }
}
