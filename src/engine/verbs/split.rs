//! `split`. A pod whose slot is known gets its part, and any other waits behind a gate.

use super::StepRun;
use crate::catalog::workloads::{controller_of, first_index_of, has_distinct_pods, index_of};
use crate::catalog::{Kind, PodField};
use crate::engine::Error;
use crate::engine::editor::Assignment;
use crate::engine::parts::{is_left_alone, part_label};
use crate::engine::run::Requests;
use crate::json::{Json, Pointer};
use crate::policy::{OnConflict, PART_LABEL, Part, SPLIT_GATE, Split};

impl StepRun<'_, '_> {
    pub(super) fn split(&mut self, split: &Split) -> Result<(), Error> {
        let (pod, label) = (&self.editor.object, Pointer::fixed(&["metadata", "labels", PART_LABEL]));
        // A pod is in one split: the first that takes it. It is in none if its owner may find it by this label.
        if self.editor.claims.contains_key(&label) || !self.editor.writable.allows(&label) {
            return Ok(());
        }
        // Of a pod that exists, the allow-lists ask what it was given, and there its label counts.
        let labelled = part_label(pod).filter(|_| self.run.requests != Requests::This);
        let known = self.run.review.part.as_ref().or(labelled);
        let slot =
            controller_of(pod).map_or(Some(0), |owner| Some(index_of(pod)?.saturating_sub(self.first_index(owner))));
        let part = match known.and_then(|name| split.part_named(name)) {
            Some(part) => Some(part),
            None => {
                let part = slot.and_then(|slot| split.part_of_slot(slot));
                let is_in_its_part = part.is_some_and(|part| part_label(pod) == Some(&part.name));
                if is_left_alone(pod, split, is_in_its_part) {
                    return Ok(());
                }
                part
            }
        };
        self.label(label, part, split)?;
        match part {
            Some(part) => self.place_in(part)?,
            None => self.gate()?,
        }
        // A later step's value for one of these would take a waiting pod out of the split.
        for (key, _) in split.0.iter().flat_map(|part| &part.node_selector) {
            self.editor.claim_as_it_is(self.by, Pointer::fixed(&["spec", "nodeSelector"]).key(key.clone()));
        }
        Ok(())
    }

    /// Only a StatefulSet can start at another than 0.
    fn first_index(&self, owner: &Json) -> usize {
        let (review, kind) = (self.run.review, Kind::from_object(owner).unversioned());
        let read = || self.run.context.cluster.get(&kind, &review.namespace, owner.str_at(&["name"])).ok()?;
        let stored = || has_distinct_pods(&kind).then(read).flatten().map(|owner| first_index_of(owner.json()));
        review.first_index.or_else(stored).unwrap_or(0)
    }

    fn label(&mut self, field: Pointer, part: Option<&Part>, split: &Split) -> Result<(), Error> {
        let (value, changes) = (part.map(|part| part.name.clone()).unwrap_or_default(), self.editor.changes.len());
        let assignment = Assignment { field, value: value.into(), received: None, on_conflict: OnConflict::Overwrite };
        self.editor.write(self.by, assignment)?;
        if let Some(Some(change)) = self.editor.changes.get_mut(changes) {
            let lead = part.map_or("marked it for a part".into(), |part| format!("put it in the part {}", part.name));
            let summary = split.summary(self.run.review.replicas);
            change.finding.message = self.by.quote_placement(format!("{lead}: {summary}"));
        }
        Ok(())
    }

    fn place_in(&mut self, part: &Part) -> Result<(), Error> {
        for place in self.run.facts.places(&self.editor.object) {
            let fields = [PodField::Tolerations, PodField::NodeSelector, PodField::NodeAffinity];
            if let [Some(list), Some(map), Some(affinity)] = fields.map(|field| place.field(field, &self.editor.object))
            {
                self.tolerations(&place, &list, &part.tolerations)?;
                self.add_keys(&map, &part.node_selector)?;
                self.node_affinity(&place, &affinity, &part.node_affinity)?;
            }
        }
        Ok(())
    }

    fn gate(&mut self) -> Result<(), Error> {
        if !self.run.context.lifts_gates {
            return Err(Error::policy(
                "`split` needs `serve --register`: the replica that registers gives pods their parts",
            ));
        }
        let (gates, gate) = (Pointer::fixed(&["spec", "schedulingGates"]), Json::object([("name", SPLIT_GATE.into())]));
        if !self.editor.entries(&gates)?.contains(&gate) {
            self.editor.append(
                self.by,
                &gates,
                gate,
                "added a scheduling gate, until usher has given it its part".into(),
            )?;
        }
        Ok(())
    }
}
