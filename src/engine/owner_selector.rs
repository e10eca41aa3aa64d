//! Keeps pods and templates within their owner's selector. A controller that loses a pod makes another at once, and so
//! on without end; a workload whose template leaves its selector is refused.

use super::editor::Change;
use super::run::Run;
use super::{Finding, Unavailable};
use crate::catalog::Kind;
use crate::catalog::workloads::{CONTROLLERS_LABELS, POD_OWNERS, SELECTED, controller_of};
use crate::json::{Json, Pointer, Text};
use crate::message::Message;
use crate::scheduling::Selector;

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
        let template = if is_selected {
            Pointer::default()
        } else {
            self.facts.pod_template().unwrap_or(Pointer::fixed(&["spec", "template"]))
        };
        let [before, after] = [received, changed].map(|object| template.read(object).at(&["metadata", "labels"]));
        if before == after {
            return Vec::new();
        }
        let (keys, reason) = match template.split_last() {
            Some((spec, _)) => {
                let selector = Selector::from_json(spec.read(changed).field("selector")).unwrap_or_default();
                (leaving(&selector, before, after), Message::new("the {} selects its pods by it", &[kind]))
            }
            None => self.pod_labels_to_keep(received, before, after),
        };
        let keep = |key: Text| {
            let field = template.then(&["metadata", "labels"]).key(key);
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
pub fn leaving(selector: &Selector, before: &Json, after: &Json) -> Vec<Text> {
    let broken = selector.0.iter().filter(|requirement| requirement.matches(before) && !requirement.matches(after));
    broken.map(|requirement| requirement.key.clone()).collect()
}
