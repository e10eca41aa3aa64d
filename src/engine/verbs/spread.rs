//! `spread`.

use super::StepRun;
use crate::catalog::workloads::{controller_of, is_owned_by_a_daemon_set, labels_shared_with_peers, names_its_node};
use crate::engine::Error;
use crate::json::{Json, Pointer};
use crate::message::{Audience, Message};
use crate::policy::{PART_LABEL, Spread};

impl StepRun<'_, '_> {
    pub(super) fn spread(&mut self, spread: &Spread) -> Result<(), Error> {
        let (pod, list) = (&self.editor.object, Pointer::fixed(&["spec", "topologySpreadConstraints"]));
        let mut labels = labels_shared_with_peers(pod);
        labels.retain(|(key, _)| key != PART_LABEL);
        if controller_of(pod).is_none() || is_owned_by_a_daemon_set(pod) || names_its_node(pod) || labels.is_empty() {
            return Ok(());
        }
        // Unlike `matchLabelKeys`, this is stored as it is written.
        let labels = Json::object(labels);
        for key in &spread.keys {
            if self.editor.entries(&list)?.iter().any(|present| present.str_at(&["topologyKey"]) == key.as_str()) {
                continue;
            }
            let constraint = Json::object([
                ("topologyKey", key.clone().into()),
                ("maxSkew", i64::from(spread.max_skew).into()),
                ("whenUnsatisfiable", spread.when_unsatisfiable().into()),
                ("labelSelector", Json::object([("matchLabels", labels.clone())])),
                // Otherwise a zone with only tainted nodes counts as empty, and holds all others down.
                ("nodeTaintsPolicy", "Honor".into()),
            ]);
            let (key, peers) =
                (self.by.quote_placement(key.to_string()), Message::value(labels.brief(), Audience::Anyone));
            let message = Message::new("spread it over {} among the pods with {}", &[&key, &peers]);
            self.editor.append(self.by, &list, constraint, message.or_else(&"spread it".into()))?;
        }
        Ok(())
    }
}
