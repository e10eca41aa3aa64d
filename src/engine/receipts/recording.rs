//! Turns what the steps have done into a receipt's entries, with no digest of a single value that is withheld.

use super::attribution::Attribution;
use super::differences::{Difference, Loss, differences};
use super::originals::Originals;
use super::recorded::Recorded;
use crate::catalog::{Kind, Schema};
use crate::engine::disclosure::{is_public_field, may_hold_a_credential, stands_in};
use crate::engine::editor::Change;
use crate::engine::run::Run;
use crate::field_path::Path;
use crate::json::{Json, Pointer};
use crate::receipt::{Action, Digest, Entry, MOST_ENTRIES, Original, is_plain};

impl Run<'_> {
    /// The entries for the changes that have made `after` of `before`.
    pub fn record(&self, before: &Json, after: &Json, changes: &[Change]) -> Vec<Recorded> {
        let kind = self.kind_in_receipts();
        if changes.is_empty() || !is_plain(&kind) {
            return Vec::new();
        }
        // The defaults that follow from a change have to go with it. Placement and labels have none.
        let has_defaults = self.set.names_fields() && changes.iter().any(|change| !self.is_public(&change.field));
        let schema = if has_defaults { self.facts.schema() } else { Schema::any() };
        let [old, new] = [before, after].map(|object| schema.as_stored(object));
        let loss_of = |list: &Pointer, name: Option<&str>, has_gained: bool| {
            let mut policies = changes.iter().filter_map(|change| self.set.policy(&change.finding.origin.policy));
            let is_rewrite =
                |change: &Change| !change.is_amendment && (change.field.contains(list) || list.contains(&change.field));
            if has_gained && changes.iter().any(is_rewrite) {
                Loss::Unknown
            } else if name
                .is_some_and(|name| self.is_public(list) || policies.any(|policy| stands_in(policy, &name.into())))
            {
                Loss::ByName
            } else {
                Loss::ByPosition
            }
        };
        let found = differences(&old, &new, &self.facts, &loss_of);
        let (attribution, originals) = (Attribution::new(changes), Originals::new(self, &new));
        let holders: Vec<Pointer> = super::holders(&new, &self.facts).collect();
        let immutable = if self.facts.is_built_in() { Vec::new() } else { self.facts.immutable_parts(&new) };
        let recorded = found.iter().take(MOST_ENTRIES + 1).filter_map(|difference| {
            let Difference { path, field, before, after: value, under } = difference;
            let policy = &*attribution.change_of(difference)?.finding.origin.policy;
            let action = match (before.is_null(), value.is_null()) {
                (true, _) => Action::Added,
                (false, false) => Action::Replaced,
                (false, true) => Action::Removed,
            };
            let is_literal = || self.set.policy(policy).is_some_and(|policy| stands_in(policy, field.read(after)));
            let has_digest =
                action != Action::Removed && !self.has_secrets() && (self.is_public(field) || is_literal());
            let is_default = || {
                let is_field = path.0.len() == field.tokens().len();
                let places = if is_field { path.locate(&old, &Pointer::default()) } else { Vec::new() };
                places.first().is_some_and(|field| schema.as_stored_in(&old, field, Json::null()) == *before)
            };
            let holder =
                holders.iter().rfind(|holder| holder.contains(field) && holder.tokens().len() < path.0.len())?;
            let holder_length = holder.tokens().len();
            let relative = Path(path.0.get(holder_length..)?.to_vec());
            let was = match action {
                Action::Added => Original::Unrecorded,
                _ if is_default() => Original::Default,
                _ => originals.digest(field, &relative, before),
            };
            let entry = Entry {
                kind: kind.clone(),
                policy: policy.into(),
                action,
                field: relative,
                digest: has_digest.then(|| Digest::of(value)),
                was,
                under: under.clone(),
                is_immutable: immutable.iter().any(|part| part.contains(field)),
            };
            Some(Recorded { entry, field: field.clone(), value: value.clone(), is_proven: true, holder_length })
        });
        recorded.collect()
    }

    pub(super) fn is_public(&self, field: &Pointer) -> bool {
        is_public_field(&self.facts, field) && !may_hold_a_credential(field)
    }

    pub fn has_secrets(&self) -> bool {
        self.review.kind.matches(&Kind::SECRET) || self.session.has_read_secret()
    }
}
