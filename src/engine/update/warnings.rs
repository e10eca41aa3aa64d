//! What the client is told of the values that an update keeps or loses without any step.

use super::Update;
use crate::catalog::Kind;
use crate::engine::claims::Claim;
use crate::engine::receipts::Recorded;
use crate::engine::{Finding, FindingKind};
use crate::json::{Pointer, Token, diff};
use crate::message::Message;
use crate::policy::Mode;

impl Update<'_> {
    pub(super) fn warnings(&self) -> Vec<Finding> {
        let mut warnings = Vec::from_iter(self.restoration_warning());
        if self.run.review.kind.matches(&Kind::STORAGE_CLASS) {
            warnings.extend(self.outdated_parameters());
        }
        warnings
    }

    pub(super) fn removal(&self, recorded: &Recorded) -> Finding {
        let (field, policy) = (&recorded.field, &recorded.entry.policy);
        let message = Message::new("took off {}, which {} no longer gives", &[field, &Message::public(&**policy)]);
        Finding { kind: FindingKind::Change, mode: Mode::Enforce, origin: self.run.origin_of(policy), message }
    }

    fn restoration_warning(&self) -> Option<Finding> {
        const NAMED_FIELDS: usize = 4;
        let (facts, stored) = (&self.run.facts, self.versions.stored);
        let (parts, mut restored) = (facts.immutable_parts(stored), diff(self.versions.sent, &self.object));
        restored.retain(|each| parts.iter().any(|part| part.contains(each.path()) || each.path().contains(part)));
        let first = restored.first()?.path();
        let origin = match self
            .versions
            .recorded_at(&parts.iter().find(|part| part.contains(first)).unwrap_or(first).clone())
            .next()
        {
            Some(recorded) => self.run.origin_of(&recorded.entry.policy),
            None => self.standing.selecting().first()?.clone(),
        };
        let without_position = |field: &Pointer| match field.split_last() {
            Some((list, Token::Index(_))) => list.to_string(),
            _ => field.to_string(),
        };
        let mut fields: Vec<String> = restored.iter().map(|operation| without_position(operation.path())).collect();
        fields.dedup();
        let more = if fields.len() > NAMED_FIELDS { " and more" } else { "" };
        fields.truncate(NAMED_FIELDS);
        let message = Message::public(format!(
            "kept the stored {}{more}, which is immutable or set by a policy; recreate the {} to change it",
            fields.join(", "),
            self.run.review.kind.name
        ));
        Some(Finding { kind: FindingKind::Warning, mode: Mode::Enforce, origin, message })
    }

    /// A class outlives policy edits by years, and nothing else tells its owner that it has fallen behind.
    fn outdated_parameters(&self) -> Vec<Finding> {
        let (facts, stored) = (&self.run.facts, self.versions.stored);
        let parts = facts.immutable_parts(stored);
        let differs = |(field, claim): &(&Pointer, &Claim<'_>)| {
            !claim.value.is_null()
                && parts.iter().any(|part| part.contains(field))
                && *field.read(stored) != claim.value
        };
        let warning = |(field, claim): (&Pointer, &Claim<'_>)| Finding {
            kind: FindingKind::Warning,
            mode: Mode::Enforce,
            origin: claim.by.step.clause.origin.clone(),
            message: Message::new(
                "gives {} the value {}, which this class lacks and can get only if it is recreated",
                &[field, &claim.by.quote(facts, field, &claim.value)],
            ),
        };
        self.versions.create(self.versions.sent, |created| created.claims.iter().filter(differs).map(warning).collect())
    }
}
