//! Tells the client of placement that the steps have written, and that will fail or be dropped later without a word.

use super::editor::Change;
use super::run::Run;
use super::{Finding, FindingKind, Unavailable};
use crate::catalog::{Kind, Place, PodField};
use crate::json::Json;
use crate::message::{Audience, Message};
use crate::scheduling::affinity::REQUIRED_TERMS;
use crate::scheduling::fit::{Demands, NodeFacts};

const EXCLUDED: &str =
    "`nodeName` is {}, which the node selector or affinity now excludes: the kubelet will fail the pod";

impl Run<'_> {
    pub fn placement_warnings(&self, received: &Json, changed: &Json, changes: &[Change]) -> Vec<Finding> {
        let mut places = if changes.is_empty() { Vec::new() } else { self.facts.places(changed) };
        let names_a_node = |place: &Place<'_>| {
            place.field(PodField::NodeName, changed).is_some_and(|name| name.get(changed).is_some())
        };
        places.retain(|place| names_a_node(place) || place.why_affinity_is_dropped(changed).is_some());
        let of_place = |place: &Place<'_>| {
            let [before, after] = [received, changed].map(|object| place.placement(object, Json::null()));
            let warning = |field, message| Change::warning_about(changes, &place.field(field, changed)?, message);
            if let Some(reason) = place.why_affinity_is_dropped(changed)
                && before.field("affinity") != after.field("affinity")
            {
                let message = "{}, so this does not reach them; use `nodeSelector`, or a policy for their pods";
                return warning(PodField::NodeAffinity, Message::new(message, &[&Message::public(reason)]));
            }
            let node = after.field("nodeName").as_str().filter(|name| !name.is_empty())?;
            let fields = [
                (PodField::NodeSelector, &["nodeSelector"][..]),
                (PodField::NodeAffinity, REQUIRED_TERMS),
                (PodField::NodeName, &["nodeName"]),
            ];
            let (field, _) = fields.into_iter().find(|(_, keys)| before.at(keys) != after.at(keys))?;
            warning(field, self.why_the_kubelet_refuses(node, &after)?)
        };
        places.iter().filter_map(of_place).map(|warning| Finding { kind: FindingKind::Forecast, ..warning }).collect()
    }

    /// The scheduler never sees a pod that names its node, but the kubelet checks its selector and affinity.
    fn why_the_kubelet_refuses(&self, name: &str, after: &Json) -> Option<Message> {
        let (demands, shown) = (Demands::from_pod_spec(after), Message::value(name, Audience::Anyone));
        let has_labels = |term: &Json| !term.field("matchExpressions").is_unset();
        if after.field("nodeSelector").is_unset() && !after.at(REQUIRED_TERMS).items().iter().any(has_labels) {
            // The name alone decides, so the node need not be read.
            let node = NodeFacts::from_json(&Json::object([("metadata", Json::object([("name", name.into())]))]));
            return (!demands.selects(&node)).then(|| Message::new(EXCLUDED, &[&shown]));
        }
        match self.context.cluster.get(&Kind::NODE, "", name) {
            Ok(node) if node.as_ref().is_none_or(|node| demands.selects(node.node())) => None,
            Ok(_) => Some(Message::new(EXCLUDED, &[&shown])),
            Err(Unavailable(why)) => Some(Message::new(
                "`nodeName` is {}: the kubelet will fail the pod unless that node meets the node selector and affinity ({})",
                &[&shown, &why],
            )),
        }
    }
}
