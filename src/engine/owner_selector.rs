//! Keeps pods and templates within their owner's selector. A controller that loses a pod makes another at once, and so
//! on without end; a workload whose template leaves its selector is refused.

use super::editor::Change;
use super::run::Run;
use super::{Finding, Unavailable};
use crate::json::{Json, Pointer, Text};
use crate::kind::Kind;
use crate::message::Message;
use crate::policy::places::template_of;
use crate::review::controller_of;
use crate::scheduling::Selector;

/// The built-in kinds that find their pods by a selector.
pub const POD_OWNERS: [Kind; 5] = [
    Kind::fixed("apps", "DaemonSet"),
    Kind::fixed("apps", "ReplicaSet"),
    Kind::fixed("apps", "StatefulSet"),
    Kind::fixed("batch", "Job"),
    Kind::fixed("", "ReplicationController"),
];

/// Besides the selector's labels, controllers tell their pods apart by these. A DaemonSet replaces a pod that has lost
/// its revision's hash.
const CONTROLLERS_LABELS: [&str; 7] = [
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
    "batch.kubernetes.io/job-name",
    "controller-revision-hash",
    "controller.kubernetes.io/hash",
    "pod-template-generation",
    "statefulset.kubernetes.io/pod-name",
];

/// The kinds that an owner finds by their own labels.
pub const SELECTED: [Kind; 2] = [Kind::POD, Kind::fixed("apps", "ControllerRevision")];

impl Run<'_> {
    /// The labels that the changes have to leave as they were received, each with the warning that says so.
    pub fn labels_to_keep(
        &self,
        received: &Json,
        changed: &Json,
        changes: &[Change],
    ) -> Vec<(Pointer, Option<Finding>)> {
        if changes.is_empty() {
            return Vec::new();
        }
        let kind = &self.review.kind;
        // Custom workloads copy the built-in ones' fields.
        let is_selected = SELECTED.iter().any(|selected| selected.matches(kind));
        let template = if is_selected { &[] } else { template_of(kind).unwrap_or(&["spec", "template"]) };
        let [before, after] = [received, changed].map(|object| object.at(template).at(&["metadata", "labels"]));
        if before == after {
            return Vec::new();
        }
        let (keys, reason) = match template.split_last() {
            Some((_, spec)) => {
                let selector = Selector::from_json(changed.at(spec).field("selector")).unwrap_or_default();
                (leaving(&selector, before, after), Message::new("the {} selects its pods by it", &[kind]))
            }
            None => self.pod_labels_to_keep(received, before, after),
        };
        let keep = |key: Text| {
            let field = Pointer::fixed(template).then(&["metadata", "labels"]).key(key);
            let warning = Change::warning_about(changes, &field, Message::new("left {} alone: {}", &[&field, &reason]));
            (field, warning)
        };
        keys.into_iter().map(keep).collect()
    }

    fn pod_labels_to_keep(&self, pod: &Json, before: &Json, after: &Json) -> (Vec<Text>, Message) {
        let Some(reference) = controller_of(pod) else { return Default::default() };
        let owner = Kind::from_object(reference).unversioned();
        let replaced = before.fields().iter().filter(|(key, value)| after.get(key) != Some(value));
        let replaced: Vec<Text> = replaced.map(|(key, _)| key.clone()).collect();
        let selector = match &self.review.owner_selector {
            Some(known) => Ok(Some(known.clone())),
            // Few selectors forbid a label, and usher has no right to read most custom owners.
            None if replaced.is_empty() && !POD_OWNERS.contains(&owner) => Ok(None),
            None => self.context.cluster.owner_selector(reference, &self.review.namespace),
        };
        match selector {
            Ok(selector) => {
                let mut keys = leaving(&selector.unwrap_or_default(), before, after);
                keys.extend(replaced.into_iter().filter(|key| CONTROLLERS_LABELS.contains(&key.as_str())));
                keys.sort();
                keys.dedup();
                (keys, Message::new("its {} selects by it", &[&owner]))
            }
            Err(Unavailable(why)) => (replaced, Message::new("its {} may select by it, and {}", &[&owner, &why])),
        }
    }
}

/// The keys of the requirements that only the labels from before meet.
fn leaving(selector: &Selector, before: &Json, after: &Json) -> Vec<Text> {
    let broken = selector.0.iter().filter(|requirement| requirement.matches(before) && !requirement.matches(after));
    broken.map(|requirement| requirement.key.clone()).collect()
}
