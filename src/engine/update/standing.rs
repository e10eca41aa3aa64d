//! What has become of the policies that a receipt names.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::versions::Versions;
use crate::engine::Phase;
use crate::engine::receipts::Recorded;
use crate::engine::run::{Requests, Run};
use crate::json::{Json, Pointer};
use crate::policy::{Code, Mode, Origin};
use crate::review::Operation;

/// The policies that select one object.
type Selecting = BTreeSet<Origin>;

pub struct Standing<'a> {
    run: &'a Run<'a>,
    /// Each object with usher's labels, by which one policy may select what another has changed, and without.
    sent: [Json; 2],
    stored: [Json; 2],
    selecting: [OnceCell<Selecting>; 2],
}

impl<'a> Standing<'a> {
    pub fn new(run: &'a Run<'a>, versions: &Versions<'_>) -> Self {
        let (mut labelled, metadata) = (versions.sent.clone(), Pointer::fixed(&["metadata"]));
        let is_omitted = |each: &&Recorded| each.field.get(versions.sent).is_none();
        for each in versions.recorded_at(&metadata).filter(is_omitted) {
            each.put_back(versions.stored, &mut labelled, &run.facts);
        }
        Self {
            run,
            sent: [labelled, versions.authors_sent.clone()],
            stored: [versions.stored.clone(), versions.authors_stored.clone()],
            selecting: Default::default(),
        }
    }

    /// The enforcing policies with steps that select the sent object, for whatever operation and user.
    pub fn selecting(&self) -> &Selecting {
        let [now, _] = &self.selecting;
        now.get_or_init(|| self.sent.iter().flat_map(|object| self.run.policies_selecting(object)).collect())
    }

    pub fn selects(&self, policy: &str) -> bool {
        self.selecting().iter().any(|origin| &*origin.policy == policy)
    }

    /// Whether it is this update that takes the object out of the policy.
    pub fn is_left(&self, policy: &str) -> bool {
        let [_, before] = &self.selecting;
        let before = || {
            before.get_or_init(|| self.stored.iter().flat_map(|object| self.run.policies_selecting(object)).collect())
        };
        !self.selects(policy) && before().iter().any(|origin| &*origin.policy == policy)
    }

    pub fn keeps_its_changes(&self, policy: &str) -> bool {
        self.run.keeps_changes_of(policy, || self.selects(policy))
    }
}

impl Run<'_> {
    /// One that cannot be evaluated counts: keeping what is stored harms nobody, while losing it blocks the update.
    pub fn policies_selecting(&self, object: &Json) -> Vec<Origin> {
        let creation = self.review.as_creation_of(object.clone());
        let run = self.for_requests(Requests::Any, &creation);
        let own = run.candidates(object, Phase::Mutate).map(|(_, policy)| policy);
        let own = own.filter(|policy| run.mode_of(policy) == Mode::Enforce && policy.has_steps_for(&creation.kind));
        let own = own.filter(|policy| run.matches(policy, object, Phase::Mutate).unwrap_or(true));
        let mut found: Vec<Origin> = own.map(|policy| policy.heading.origin.clone()).collect();
        if let Some(extension) = &self.set.extension {
            run.report(|report| found.extend(extension.mutators_selecting(&creation, report)));
        }
        found
    }

    /// Whether an update cannot show if the policy still gives what it gave: it acts on a create only or for other
    /// users, or its steps ask about the request.
    pub fn keeps_changes_of(&self, name: &str, selects: impl FnOnce() -> bool) -> bool {
        let Some(policy) = self.set.policy(name) else {
            return self
                .set
                .extension
                .as_ref()
                .is_some_and(|extension| extension.is_for_creation_only(name, self.review));
        };
        let asks_about_the_request = |code: &Code| {
            [&["oldObject"][..], &["request", "operation"], &["request", "userInfo"]]
                .into_iter()
                .any(|keys| code.expression.may_read(keys))
        };
        let is_for_other_requests = || {
            let mut conditions = policy.all_matches().filter_map(|given| given.when.as_ref());
            (conditions.any(asks_about_the_request) || (self.set.asks_who(name) && selects()))
                && !self.untraced(self.review).matches(policy, &self.review.object, Phase::Mutate).unwrap_or(false)
        };
        let mut of_steps = policy.steps.iter().flat_map(|step| step.clause.when.iter().chain(step.verb.expressions()));
        self.mode_of(policy) == Mode::Enforce
            && (!policy.matches.operations.contains(&Operation::Update)
                || of_steps.any(asks_about_the_request)
                || is_for_other_requests())
    }

    /// Where a finding about an entry of this policy comes from. A receipt can name anything, so a policy that is gone
    /// is not taken for an origin.
    pub fn origin_of(&self, policy: &str) -> Origin {
        let own = self.set.policy(policy).map(|policy| policy.heading.origin.clone());
        let of_extension =
            || self.set.extension.as_ref()?.origins().into_iter().find(|origin| &*origin.policy == policy);
        own.or_else(of_extension).unwrap_or(Origin {
            policy: Arc::from(crate::receipt::ANNOTATION),
            file: Arc::from(""),
            line: 0,
        })
    }
}
