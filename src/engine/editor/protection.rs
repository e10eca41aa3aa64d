//! The fields that a step may not write: those that an update may not change, and those that an earlier step has claimed.

use std::ops::Bound;

use super::Editor;
use crate::engine::FindingKind;
use crate::engine::claims::{Access, StepWriter, ancestors};
use crate::engine::entries::counterpart;
use crate::engine::schema_fit::SchemaFit;
use crate::json::{Json, Pointer};
use crate::message::Message;

impl<'a> Editor<'a> {
    /// Whether a higher priority or the API server has a say in a list entry, or in some part of it.
    pub fn is_protected(&self, entry: &Pointer) -> bool {
        self.claims.contains_key(entry) || self.protected_parts(entry).next().is_some()
    }

    /// Whether the field is not writable, or an earlier step has a say in it. Where only their names put that step first,
    /// the client is told.
    pub fn is_barred(&mut self, by: StepWriter<'a>, field: &Pointer, value: &Json, access: Access) -> bool {
        if !self.writable.allows(field) {
            return true;
        }
        let mut claims =
            ancestors(&self.claims, field).filter_map(|(parent, claim)| Some((field.below(parent)?, claim)));
        let Some((rest, claim)) = claims.find(|(rest, claim)| claim.bars(&by, rest, access)) else { return false };
        drop(claims);
        let theirs = rest.read(&claim.value);
        if theirs != value && claim.by.policy.priority == by.policy.priority && claim.by.rank.0 != by.rank.0 {
            let (ours, theirs) = (by.quote(&self.facts, field, value), claim.by.quote(&self.facts, field, theirs));
            let message = Message::new(
                "wants {} for {}, but {} has the same priority, wants {} and comes first",
                &[&ours, field, claim.by.origin(), &theirs],
            );
            self.warn(by, message);
        }
        true
    }

    /// For a step that has to give way to a claim on some part of its field. Between equals, the client is told.
    pub fn warn_of_claimed_parts(&mut self, by: StepWriter<'a>, field: &Pointer, value: &Json) {
        let mut claims =
            [field].into_iter().chain(self.protected_parts(field)).filter_map(|part| self.claims.get_key_value(part));
        let rival =
            claims.find(|(_, claim)| claim.by.policy.priority == by.policy.priority && claim.by.rank != by.rank);
        let message = rival.map(|(part, claim)| {
            Message::new(
                "wants {} for {}, but {} has the same priority, claims {} and comes first",
                &[&by.quote(&self.facts, field, value), field, claim.by.origin(), part],
            )
        });
        drop(claims);
        self.notes.extend(message.map(|message| by.finding(FindingKind::Warning, message)));
    }

    /// Under `keep`, whether the value that the field has now may be replaced. A value that came with the request
    /// or from a higher priority stays. So does this step's own, which later steps may have added to.
    pub(super) fn may_replace(&self, by: StepWriter<'a>, field: &Pointer, target: &Json, was_unset: bool) -> bool {
        match ancestors(&self.writes, field).max_by_key(|(_, write)| write.change) {
            None => was_unset,
            Some((parent, write)) if parent == field => write.rank >= by.rank && write.value != *target,
            Some((parent, write)) => {
                write.rank >= by.rank || field.below(parent).is_none_or(|rest| rest.get(&write.value).is_none())
            }
        }
    }

    pub(super) fn protected_parts<'b>(&'b self, field: &'b Pointer) -> impl Iterator<Item = &'b Pointer> {
        let after =
            self.claims.range::<Pointer, _>((Bound::Excluded(field), Bound::Unbounded)).map(|(claimed, _)| claimed);
        after.take_while(|claimed| field.contains(claimed)).chain(self.writable.closed_within(field))
    }

    /// The value, with those parts of the field that are claimed or closed as they are now. `None` if they have no
    /// place in it.
    pub(super) fn with_protected_parts(&self, field: &Pointer, mut value: Json) -> Option<Json> {
        for part in self.protected_parts(field) {
            let present = part.get(&self.object).cloned();
            let rest = counterpart(&part.below(field)?, field.read(&self.object), &value, || {
                SchemaFit::new(&self.facts).at(field)
            });
            let is_placed = !value.is_null() && rest.is_some_and(|rest| rest.put(&mut value, present.clone()));
            if !is_placed && present.is_some() {
                return None;
            }
        }
        Some(value)
    }
}
