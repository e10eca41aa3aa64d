//! Runs the steps on the open parts of an update, in their author's version, and works out the new receipts.

use std::collections::BTreeSet;

use super::versions::Versions;
use super::{Changed, Update};
use crate::catalog::pod_spec::has_dangling_mount;
use crate::engine::FindingKind;
use crate::engine::mutation::Mutated;
use crate::engine::receipts::{Originals, Recorded, add_earlier, includes, take_off};
use crate::json::{Json, Pointer, Token};
use crate::policy::{Mode, Policy};
use crate::receipt::Action;

impl<'a> Update<'a> {
    pub(super) fn run_steps(mut self, mode: Mode) -> Changed {
        let (run, in_selector) = (self.run, self.keep_labels_of_the_selector());
        let carried = self.versions.carried_by(&self.object);
        let goes = |each: &&Recorded| {
            each.entry.is_reversible()
                && each.is_proven
                && self.writable.allows(&each.field_or_list())
                && self.writable.closed_within(&each.field).next().is_none()
                && !self.growing.iter().chain(&in_selector).any(|kept| kept.contains(&each.field))
                && !self.standing.keeps_its_changes(&each.entry.policy)
        };
        let mut taken_off: Vec<&Recorded> = carried.iter().filter(goes).collect();
        let (input, mut mutated) = loop {
            let input = take_off(&self.object, taken_off.iter().copied(), &run.facts);
            let mutated = run.mutate(&input, &self.writable.followed(&self.object, &input, &run.facts), mode);
            let count = taken_off.len();
            self.keep_what_cannot_be_decided(&mut taken_off, &carried, &input, &mutated);
            if taken_off.len() == count {
                break (input, mutated);
            }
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

    /// What a policy wrote stays if the policy fails now. So does what it may have made of a value that it replaced or
    /// removed, unless it gives something else there: that value is no longer at hand. A volume stays while it is mounted.
    fn keep_what_cannot_be_decided(
        &self,
        taken_off: &mut Vec<&Recorded>,
        carried: &[Recorded],
        input: &Json,
        mutated: &Mutated<'a>,
    ) {
        let failed: BTreeSet<&str> =
            mutated.notes.iter().filter(|note| note.is_error()).map(|note| &*note.origin.policy).collect();
        let mut lacking_input: BTreeSet<&str> =
            carried.iter().filter(|each| !each.entry.is_reversible()).map(|each| &*each.entry.policy).collect();
        lacking_input.retain(|name| {
            self.run.set.policy(name).is_some_and(Policy::reads_the_object) && self.standing.selects(name)
        });
        let is_given_nothing = |each: &Recorded| {
            let mut path = each.path();
            path.0.truncate(each.field_or_list().tokens().len());
            let [before, after] = [input, &mutated.object].map(|object| {
                Vec::from_iter(path.locate(object, &Pointer::default()).iter().filter_map(|field| field.get(object)))
            });
            before == after
        };
        let is_still_mounted = |each: &Recorded| match each.field.tokens() {
            [spec @ .., Token::Key(list), Token::Index(_)] if list == "volumes" => has_dangling_mount(
                Pointer::from_iter(spec.iter().cloned()).read(&mutated.object),
                each.value.str_at(&["name"]),
            ),
            _ => false,
        };
        taken_off.retain(|each| {
            let policy = &*each.entry.policy;
            !(failed.contains(policy)
                || is_still_mounted(each)
                || (lacking_input.contains(policy) && is_given_nothing(each)))
        });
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
        earlier.retain(|each| each.is_proven || !self.writable.allows(&each.field_or_list()));
        add_earlier(recorded, &earlier, input, result);
        Originals::new(self.run, result).renew(recorded, &[stored, sent]);
    }

    /// A removal is on record until the author writes the part anew, without the receipt.
    fn stays_removed(&self, removal: &Recorded) -> bool {
        let Versions { carried, only_sent, sent, stored, .. } = &self.versions;
        let is_list_as_stored = || {
            removal.field.get(sent) == removal.field.get(stored)
                || self.versions.has_its_own_receipt(&removal.holder().iter().cloned().collect(), sent)
        };
        !self.writable.allows(&removal.field)
            || (carried.iter().chain(only_sent).any(|each| each.entry.is_like(&removal.entry))
                && (removal.position_of_unnamed().is_none() || is_list_as_stored()))
    }
}
