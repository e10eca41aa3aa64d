//! Keeps re-apply and `replace` working. The stored object has changes that its manifest lacks; where they are in a
//! part that cannot change, the API server would refuse every update, so they are put back.

use std::collections::BTreeSet;

use super::claims::Claim;
use super::entries::counterpart;
use super::immutable::with_omitted;
use super::mutation::Mutated;
use super::run::{Requests, Run};
use super::{Finding, FindingKind, Phase};
use crate::catalog::{Kind, KindFacts};
use crate::json::{Json, Pointer, Token, diff};
use crate::message::Message;
use crate::policy::{Mode, OnConflict, Origin};

impl Run<'_> {
    /// The update with the stored values put back, and warnings that say so.
    pub fn repair(&self) -> (Json, Vec<Finding>) {
        let (kind, update, stored) = (&self.review.kind, &self.review.object, &self.review.old_object);
        let parts = self.facts.immutable_parts(stored);
        let is_storage_class = kind.matches(&Kind::STORAGE_CLASS);
        if !is_storage_class && parts.iter().all(|part| part.get(update) == part.get(stored)) {
            return (update.clone(), Vec::new());
        }
        let mut repaired = update.clone();
        for part in &parts {
            let key = if let Some(Token::Key(key)) = part.tokens().last() { key.as_str() } else { "" };
            copy(&mut repaired, part, Some(&with_omitted(key, part.read(update), part.read(stored))));
        }
        let changeable = self.facts.changeable_parts(stored, &repaired);
        for field in &changeable {
            if let Some(own) = counterpart(field, &repaired, update, || self.facts.schema()) {
                copy(&mut repaired, field, own.get(update));
            }
        }

        let creation = self.review.as_creation_of(repaired.clone());
        let retrospect = self.for_requests(Requests::Any, &creation);
        let as_new = retrospect.mutate(&repaired, &[], Mode::Enforce);
        let Some(origin) = self.selecting_policy(&as_new) else { return (update.clone(), Vec::new()) };

        // The same manifest again gives what is stored. That undoes no edit, wherever it is.
        for part in parts.iter().chain(&changeable).filter(|part| part.get(&as_new.object) == part.get(stored)) {
            copy(&mut repaired, part, part.get(stored));
        }
        let changeable: BTreeSet<Pointer> = changeable.into_iter().collect();
        let is_fixed = |field: &&Pointer| {
            let is_changeable = (1..=field.tokens().len())
                .any(|length| field.tokens().get(..length).is_some_and(|part| changeable.contains(part)));
            let has_changeable =
                changeable.range::<Pointer, _>(*field..).next().is_some_and(|part| field.contains(part));
            parts.iter().any(|part| part.contains(field)) && !is_changeable && !has_changeable
        };
        for field in self.overwritten(&as_new, &repaired).iter().filter(is_fixed) {
            let in_stored = counterpart(field, &as_new.object, stored, || self.facts.schema());
            if let Some((in_stored, in_update)) =
                in_stored.zip(counterpart(field, &as_new.object, &repaired, || self.facts.schema()))
            {
                copy(&mut repaired, &in_update, in_stored.get(stored));
            }
        }

        let mut warnings: Vec<Finding> =
            restoration_warning(origin, update, &repaired, &kind.name).into_iter().collect();
        if is_storage_class {
            warnings.extend(outdated_parameters(&self.facts, &as_new, &parts, stored));
        }
        (repaired, warnings)
    }

    /// The first enforcing policy that mutates such objects. One that cannot be evaluated counts: putting stored
    /// values back harms nobody, while failing to blocks the update.
    fn selecting_policy(&self, as_new: &Mutated<'_>) -> Option<Origin> {
        let by_own_policy = [&self.review.object, &self.review.old_object].into_iter().find_map(|object| {
            let creation = self.review.as_creation_of(object.clone());
            let run = self.for_requests(Requests::Any, &creation);
            let mut enforcing =
                run.candidates(object, Phase::Mutate).filter(|(_, policy)| run.mode_of(policy) == Mode::Enforce);
            let (_, policy) =
                enforcing.find(|(_, policy)| run.matches(policy, object, Phase::Mutate).unwrap_or(true))?;
            Some(policy.heading.origin.clone())
        });
        let by_extension = || {
            let extension = self.set.extension.as_ref().filter(|_| as_new.by_extension.is_selected)?;
            as_new
                .findings
                .first()
                .map(|finding| finding.origin.clone())
                .or_else(|| extension.origins().into_iter().next())
        };
        by_own_policy.or_else(by_extension)
    }

    /// The fields in which steps replace what a manifest says.
    fn overwritten(&self, as_new: &Mutated<'_>, update: &Json) -> Vec<Pointer> {
        let replaces_default = |field: &Pointer| match field.tokens() {
            [_, Token::Key(list), Token::Index(index), _] if list == "tolerations" => {
                self.is_default_toleration(update, *index)
            }
            _ => false,
        };
        let claimed = as_new
            .claims
            .iter()
            .filter(|(field, claim)| claim.on_conflict == OnConflict::Overwrite || replaces_default(field));
        claimed.map(|(field, _)| field).chain(&as_new.by_extension.changed).cloned().collect()
    }
}

/// Writes only if the value differs, so that no empty parent is created.
fn copy(object: &mut Json, field: &Pointer, value: Option<&Json>) {
    let value = value.filter(|value| !value.is_null());
    if field.get(object).filter(|present| !present.is_null()) != value {
        field.put(object, value.cloned());
    }
}

fn restoration_warning(origin: Origin, update: &Json, repaired: &Json, kind: &str) -> Option<Finding> {
    const NAMED_FIELDS: usize = 4;
    let without_position = |field: &Pointer| match field.split_last() {
        Some((list, Token::Index(_))) => list.to_string(),
        _ => field.to_string(),
    };
    let mut fields: Vec<String> =
        diff(update, repaired).iter().map(|operation| without_position(operation.path())).collect();
    fields.dedup();
    let more = if fields.len() > NAMED_FIELDS { " and more" } else { "" };
    fields.truncate(NAMED_FIELDS);
    let message = Message::public(format!(
        "kept the stored {}{more}, which is immutable or set by a policy; recreate the {kind} to change it",
        fields.join(", ")
    ));
    (!fields.is_empty()).then_some(Finding { kind: FindingKind::Warning, mode: Mode::Enforce, origin, message })
}

/// A class outlives policy edits by years, and nothing else tells its owner that it has fallen behind.
fn outdated_parameters(facts: &KindFacts<'_>, as_new: &Mutated<'_>, parts: &[Pointer], stored: &Json) -> Vec<Finding> {
    let differing = as_new.claims.iter().filter(|(field, claim)| {
        !claim.value.is_null() && parts.iter().any(|part| part.contains(field)) && *field.read(stored) != claim.value
    });
    let warning = |(field, claim): (&Pointer, &Claim<'_>)| Finding {
        kind: FindingKind::Warning,
        mode: Mode::Enforce,
        origin: claim.by.step.clause.origin.clone(),
        message: Message::new(
            "gives {} the value {}, which this class lacks and can get only if it is recreated",
            &[field, &claim.by.quote(facts, field, &claim.value)],
        ),
    };
    differing.map(warning).collect()
}
