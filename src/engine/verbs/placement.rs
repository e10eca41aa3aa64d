//! The verbs that decide where pods run.

use super::StepRun;
use crate::catalog::{Place, PodField, Schema};
use crate::engine::Error;
use crate::engine::editor::Assignment;
use crate::engine::entries::counterpart;
use crate::json::{Json, Pointer, Text, Token};
use crate::policy::NodeAffinity;
use crate::scheduling::affinity::{self, PREFERRED, REQUIRED};
use crate::scheduling::{Selector, Toleration};

impl StepRun<'_, '_> {
    pub(super) fn tolerations(&mut self, place: &Place<'_>, list: &Pointer, tolerations: &[Json]) -> Result<(), Error> {
        for json in tolerations {
            let wanted = Toleration::from_json(json);
            if !self.editor.entries(list)?.iter().any(|present| Toleration::from_json(present).covers(&wanted)) {
                let message = self.by.quote_placement(format!("added toleration {}{}", json.brief(), within(place)));
                self.editor.append(self.by, list, json.clone(), message)?;
            }
            if wanted.effect == "NoExecute" {
                self.toleration_seconds(list, &wanted)?;
            }
        }
        Ok(())
    }

    fn toleration_seconds(&mut self, list: &Pointer, wanted: &Toleration<'_>) -> Result<(), Error> {
        let seconds = |toleration: &Toleration<'_>| toleration.seconds.map_or(Json::NULL, Json::from);
        let same = self.editor.entries(list)?.iter().position(|present| Toleration::from_json(present).is_same(wanted));
        let Some(entry) = same.map(|index| list.index(index)) else { return Ok(()) };
        let received = counterpart(&entry, &self.editor.object, &self.editor.received, Schema::any);
        // Nobody chose the seconds of the API server's defaults, so they are no conflict.
        let object = &self.editor.received;
        let is_default = |entry: &Pointer| matches!(entry.tokens().last(), Some(Token::Index(index)) if self.run.is_default_toleration(object, *index));
        let received = received
            .filter(|entry| !is_default(entry))
            .map(|entry| seconds(&Toleration::from_json(entry.read(object))));
        let field = entry.then(&["tolerationSeconds"]);
        self.editor.write(
            self.by,
            Assignment { field, value: seconds(wanted), received, on_conflict: self.by.step.on_conflict },
        )
    }

    pub(super) fn node_affinity(
        &mut self,
        place: &Place<'_>,
        affinity: &Pointer,
        NodeAffinity { required, preferred }: &NodeAffinity,
    ) -> Result<(), Error> {
        let list = affinity.then(&[REQUIRED, "nodeSelectorTerms"]);
        let terms = affinity::require(self.editor.entries(&list)?, required);
        if terms != self.editor.entries(&list)? {
            let message = format!("required nodes with {}{}", Selector(required.to_vec()), within(place));
            self.editor.amend(self.by, &list, terms, self.by.quote_placement(message))?;
        }
        let list = affinity.then(&[PREFERRED]);
        for term in preferred {
            let is_same = |present: &Json| present.field("preference") == term.field("preference");
            if !self.editor.entries(&list)?.iter().any(is_same) {
                let message = format!("added node preference {}{}", term.brief(), within(place));
                self.editor.append(self.by, &list, term.clone(), self.by.quote_placement(message))?;
            }
            if let Some(index) = self.editor.entries(&list)?.iter().position(is_same) {
                self.editor.assign(self.by, list.index(index).then(&["weight"]), term.field("weight").clone())?;
            }
        }
        Ok(())
    }

    pub(super) fn pin(&mut self, place: &Place<'_>, affinity: &Pointer, nodes: &[Text]) -> Result<(), Error> {
        let names = || nodes.iter().cloned().map(Json::from).collect::<Json>().brief();
        let by = self.by;
        let cannot_pin =
            |reason: String| Error::policy(by.quote_placement(format!("cannot pin to {}: {reason}", names())));
        let named = place.field(PodField::NodeName, &self.editor.object);
        let node_name = named.and_then(|field| field.read(&self.editor.object).as_str()).unwrap_or_default();
        if !node_name.is_empty() && !nodes.iter().any(|node| node == node_name) {
            return Err(cannot_pin(format!("`nodeName` is already {node_name}")));
        }
        let list = affinity.then(&[REQUIRED, "nodeSelectorTerms"]);
        let terms = affinity::pin(self.editor.entries(&list)?, nodes);
        let terms = terms.map_err(|error| cannot_pin(error.to_string()))?;
        if terms != self.editor.entries(&list)? {
            self.editor.amend(
                self.by,
                &list,
                terms,
                by.quote_placement(format!("pinned to {}{}", names(), within(place))),
            )?;
        }
        Ok(())
    }

    pub(super) fn node_name(&mut self, place: &Place<'_>, field: &Pointer, node: &Text) -> Result<(), Error> {
        let received = self.editor.as_received(field).filter(|name| name.as_str() != Some("")).cloned();
        let assignment = Assignment {
            field: field.clone(),
            value: node.clone().into(),
            received: received.clone(),
            on_conflict: self.by.step.on_conflict,
        };
        self.editor.write(self.by, assignment)?;
        let spec = place.root.read(&self.editor.object);
        if field.read(&self.editor.object).as_str() != Some(node) || received.as_ref() == field.get(&self.editor.object)
        {
            return Ok(());
        }
        if !spec.field("schedulingGates").is_unset() {
            return Err(Error::policy("cannot set `nodeName` on a pod with scheduling gates; use `pinTo`"));
        }
        let is_claim = |volume: &Json| volume.get("persistentVolumeClaim").or(volume.get("ephemeral")).is_some();
        if spec.field("volumes").items().iter().any(is_claim) {
            let message = "`nodeName` skips the scheduler, so a volume claim that waits for its first consumer stays Pending; use `pinTo`";
            self.editor.warn(self.by, message.into());
        }
        Ok(())
    }
}

/// Names the place where a kind has it somewhere other than `spec`.
fn within(place: &Place<'_>) -> String {
    if place.root.tokens().len() > 1 { format!(" in {}", place.root) } else { String::new() }
}
