//! Which `split` a pod is in, and what it looks like in one of the parts.

use super::expression_input::ExpressionInput;
use super::matching::labels;
use super::receipts::Receipts;
use super::run::{Requests, Run};
use super::{Context, Error, Phase, PolicySet};
use crate::catalog::workloads::{is_owned_by_a_daemon_set, names_its_node};
use crate::json::{Json, Text};
use crate::policy::{Mode, Origin, PART_LABEL, SPLIT_GATE, Split, Target, Verb};
use crate::review::Review;
use crate::scheduling::affinity::REQUIRED_TERMS;

pub fn part_label(pod: &Json) -> Option<&Text> {
    labels(pod).field(PART_LABEL).as_text()
}

/// Whether it has the gate behind which it waits for a part.
pub fn is_waiting(pod: &Json) -> bool {
    pod.at(&["spec", "schedulingGates"]).items().iter().any(|gate| gate.str_at(&["name"]) == SPLIT_GATE)
}

/// A pod that is in its part already selects by the part's keys, which is then no choice of its author's.
pub(super) fn is_left_alone(pod: &Json, split: &Split, is_in_its_part: bool) -> bool {
    let spec = pod.field("spec");
    let requirements = spec.at(REQUIRED_TERMS).items().iter().flat_map(|term| term.field("matchExpressions").items());
    let of_selector = spec.field("nodeSelector").fields().iter().map(|(key, _)| key.as_str());
    let mut keys = of_selector.chain(requirements.map(|requirement| requirement.str_at(&["key"])));
    names_its_node(pod) || is_owned_by_a_daemon_set(pod) || (!is_in_its_part && keys.any(|key| split.selects_by(key)))
}

impl PolicySet {
    /// Whether some policy gates pods, which then need a writer.
    pub fn splits(&self) -> bool {
        let enforcing = self.policies.iter().filter(|policy| policy.mode == Mode::Enforce);
        enforcing.flat_map(|policy| &policy.steps).any(|step| step.target == Target::Split)
    }

    /// The enforcing `split` that the pod of this creation waits for, or has its part from.
    pub fn split_of(&self, review: &Review, context: &Context) -> Result<Option<(Origin, Split)>, Error> {
        let (session, pod) = (self.session(context), &review.object);
        let Some(label) = part_label(pod) else { return Ok(None) };
        let mut run = Run::new(self, review, context, &session, None);
        run.requests = Requests::AnyOfThisUser;
        for (_, policy) in run.candidates(pod, Phase::Mutate) {
            let mut steps = policy.steps.iter().filter(|step| step.target == Target::Split).peekable();
            if steps.peek().is_none()
                || run.mode_of(policy) != Mode::Enforce
                || !run.matches(policy, pod, Phase::Mutate)?
            {
                continue;
            }
            let view = ExpressionInput { run: &run, policy: Some(policy), object: pod, item: None };
            for step in steps {
                if view.should_run(&step.clause)?
                    && let Verb::Split(split) = &*view.resolve(&step.verb)?
                    && (split.part_named(label).is_some() || !is_left_alone(pod, split, false))
                {
                    return Ok(Some((step.clause.origin.clone(), split.clone())));
                }
            }
        }
        Ok(None)
    }

    /// The pod of this creation as that step alone puts it in the part, with its receipt.
    pub fn put_in_part(&self, review: &Review, step: &Origin, part: &Text, context: &Context) -> Json {
        let (mut pod, session) = (review.object.clone(), self.session(context));
        pod.remove_at(&["metadata", "labels", PART_LABEL]);
        let review = Review { part: Some(part.clone()), ..review.with_object(without_the_gate(&pod)) };
        let (receipts, bare) = Receipts::take_from(&review, &self.catalog(context).facts(&review.kind));
        let mut run = Run::new(self, bare.as_ref().unwrap_or(&review), context, &session, None);
        (run.requests, run.only_step) = (Requests::AnyOfThisUser, Some(step));
        run.mutation_phase(&receipts).0.unwrap_or(review.object.clone())
    }
}

pub fn without_the_gate(pod: &Json) -> Json {
    let (mut pod, path) = (pod.clone(), ["spec", "schedulingGates"]);
    let gates = pod.remove_at(&path).unwrap_or_default();
    let others: Json = gates.items().iter().filter(|gate| gate.str_at(&["name"]) != SPLIT_GATE).cloned().collect();
    if !others.is_unset() {
        pod.set_at(&path, others);
    }
    pod
}
