//! Workloads whose pods are no longer divided as their `split` says.

use std::collections::BTreeMap;

use crate::catalog::Kind;
use crate::catalog::workloads::{DELETION_COST, index_of};
use crate::engine::{Context, Finding, FindingKind, PolicySet, is_waiting, part_label};
use crate::json::{Json, Text};
use crate::message::Message;
use crate::policy::{Mode, Origin, Split};
use crate::review::Review;
use crate::stored::StoredObject;

/// The pods of one controller.
struct Tally {
    controller: Json,
    split: Option<(Origin, Split)>,
    by_part: BTreeMap<Text, usize>,
    is_settled: bool,
}

/// By the controller's namespace and uid.
#[derive(Default)]
pub struct Splits(BTreeMap<[String; 2], Tally>);

impl Splits {
    pub fn count(&mut self, pod: &StoredObject, creation: &Review, policies: &PolicySet, context: &Context) {
        // A pod whose own template has the label was never given a slot.
        let has_slot =
            index_of(&pod.object).is_some() || !pod.object.at(&["metadata", "annotations", DELETION_COST]).is_null();
        let part = part_label(&pod.object).filter(|part| pod.is_pod() && (has_slot || part.is_empty()));
        // A Job's pods finish in any order.
        let owner = pod.controller().filter(|owner| !Kind::JOB.matches(&Kind::from_object(owner)));
        let Some((part, owner)) = part.zip(owner) else { return };
        let tally =
            self.0.entry([creation.namespace.to_string(), owner.str_at(&["uid"]).into()]).or_insert_with(|| {
                let mut controller = Json::object(["apiVersion", "kind"].map(|key| (key, owner.field(key).clone())));
                let metadata = ["name", "uid"].map(|key| (key, owner.field(key).clone()));
                controller.set_at(
                    &["metadata"],
                    Json::object(metadata.into_iter().chain([("namespace", creation.namespace.clone().into())])),
                );
                // Text of its own, so that the pod's is freed.
                let controller = Json::parse(controller.to_string()).unwrap_or_default();
                Tally { controller, split: None, by_part: BTreeMap::new(), is_settled: true }
            });
        if tally.split.is_none() {
            tally.split = policies.split_of(creation, context).ok().flatten();
        }
        *tally.by_part.entry(part.as_str().into()).or_default() += 1;
        tally.is_settled &= !is_waiting(&pod.object);
    }

    /// Each controller that has drifted, as far as its pods' references tell of it.
    pub fn drifted(self) -> impl Iterator<Item = (StoredObject, Finding)> {
        self.0.into_values().filter(|tally| tally.is_settled).filter_map(
            |Tally { controller, split, by_part, .. }| {
                let ((origin, split), pods) = (split?, by_part.values().sum());
                let counts = split
                    .0
                    .iter()
                    .zip(split.counts(pods))
                    .map(|(part, wanted)| (&part.name, by_part.get(&part.name).copied().unwrap_or(0), wanted));
                let wrong = counts.filter(|(_, present, wanted)| present != wanted);
                let wrong = Vec::from_iter(
                    wrong.map(|(name, present, wanted)| format!("{present} in {name} and not {wanted}")),
                );
                let message = Message::public(format!(
                    "of {pods} pods, it has {}; a rollout divides them anew",
                    wrong.join(", ")
                ));
                let finding = Finding { kind: FindingKind::Change, mode: Mode::Enforce, origin, message };
                (!wrong.is_empty()).then(|| (StoredObject::new(controller), finding))
            },
        )
    }
}
