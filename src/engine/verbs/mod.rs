//! What each verb does to the object, and where.

mod add;
mod fields;
mod json_patch;
mod placement;
mod split;
mod spread;
mod volume_groups;

use super::Error;
use super::claims::StepWriter;
use super::editor::Editor;
use super::run::Run;
use super::writable::Writable;
use crate::catalog::pod_spec::CONTAINER_LISTS;
use crate::catalog::{Place, PodField};
use crate::json::{Json, Pointer};
use crate::message::Message;
use crate::policy::{At, Entries, Step, Target, Verb};
use crate::review::string_data::{DATA, STRING_DATA};

/// One step at work on the object, or on one entry of its `forEach`.
pub struct StepRun<'a, 'w> {
    pub run: &'w Run<'a>,
    pub by: StepWriter<'a>,
    /// Where paths start.
    pub base: Pointer,
    pub editor: &'w mut Editor<'a>,
}

impl<'a> StepRun<'a, '_> {
    pub fn apply(&mut self, verb: &Verb) -> Result<(), Error> {
        match verb {
            Verb::Tolerations(tolerations) => {
                self.in_places(|step, place, list| step.tolerations(place, list, tolerations))
            }
            Verb::NodeSelector(entries) => self.in_places(|step, _, map| step.add_keys(map, entries)),
            Verb::NodeAffinity(wanted) => {
                self.in_places(|step, place, affinity| step.node_affinity(place, affinity, wanted))
            }
            Verb::PinTo(nodes) => self.in_places(|step, place, affinity| step.pin(place, affinity, nodes)),
            Verb::NodeName(node) => self.in_places(|step, place, field| step.node_name(place, field, node)),
            Verb::Spread(spread) => self.spread(spread),
            Verb::Split(split) => self.split(split),
            Verb::StorageParameters(entries) => self.add_keys(&Pointer::fixed(&["parameters"]), entries),
            Verb::VolumeGroups(groups) => self.volume_groups(groups),
            Verb::Labels(entries) => self.add_metadata("labels", entries),
            Verb::Annotations(entries) => self.add_metadata("annotations", entries),
            Verb::Set { path, value } if self.is_string_data(path) => self.set_string_data(path, value),
            Verb::Set { path, value } => self.set(path, value),
            Verb::Remove(path) => self.remove(&self.as_stored(path)),
            Verb::Add { path, value, key, goes_first } => self.add(path, value, key.as_deref(), *goes_first),
            Verb::JsonPatch(operations) => self.json_patch(operations),
        }
    }

    /// Gives `act` each place, and the field there that the verb is for.
    fn in_places(
        &mut self,
        mut act: impl FnMut(&mut Self, &Place<'a>, &Pointer) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(wanted) = self.by.step.target.pod_field() else { return Ok(()) };
        for place in self.run.places_of(self.by.step, &self.editor.object, &self.base) {
            if !place.has(wanted) && self.by.step.at != At::Default {
                let message = Message::new(
                    "left out {}: a {} cannot carry this there",
                    &[&place.root, &self.run.review.kind.unversioned()],
                );
                self.editor.warn(self.by, message);
            }
            let field = place.field(wanted, &self.editor.object);
            let Some(field) = field.filter(|field| self.editor.writable.allows_within(field)) else { continue };
            let missing = place.missing_maps(&self.editor.object);
            act(self, &place, &field)?;
            for (map, start) in
                missing.iter().filter(|(map, _)| map.get(&self.editor.object).is_some()).collect::<Vec<_>>()
            {
                for (key, value) in start.fields() {
                    map.key(key.clone()).put(&mut self.editor.object, Some(value.clone()));
                }
            }
        }
        Ok(())
    }

    fn add_metadata(&mut self, map: &'static str, entries: &Entries) -> Result<(), Error> {
        match self.by.step.at {
            At::Default => self.add_keys(&Pointer::fixed(&["metadata", map]), entries),
            _ => self.in_places(|step, _, metadata| step.add_keys(&metadata.then(&[map]), entries)),
        }
    }

    fn add_keys(&mut self, map: &Pointer, entries: &Entries) -> Result<(), Error> {
        entries
            .iter()
            .try_for_each(|(key, value)| self.editor.assign(self.by, map.key(key.clone()), value.clone().into()))
    }
}

impl<'a> Run<'a> {
    fn places_of(&self, step: &Step, object: &Json, base: &Pointer) -> Vec<Place<'a>> {
        match &step.at {
            At::Default | At::Pods => self.facts.places(object),
            At::Paths(paths) => {
                paths.iter().flat_map(|at| at.locate(object, base)).map(|root| self.facts.place_at(root)).collect()
            }
        }
    }

    /// Where the step's paths start in each of its runs, with the entry that is then `input.item`.
    pub fn bases(&self, step: &Step, object: &Json) -> Vec<(Pointer, Option<Pointer>)> {
        let starts = step.starts_at_places().then(|| self.starts(step, object));
        let Some(for_each) = &step.clause.for_each else {
            return starts.unwrap_or(vec![Pointer::default()]).into_iter().map(|start| (start, None)).collect();
        };
        // A debug container can be written only while it is added.
        let [others @ .., _ephemeral] = &CONTAINER_LISTS;
        let lists = if self.review.subresource == "ephemeralcontainers" { &CONTAINER_LISTS[..] } else { others };
        let mut entries = self.entries(for_each, starts.as_deref(), object, lists);
        if step.verb.fixed().is_some_and(|verb| matches!(verb, Verb::Remove(path) if path.0.is_empty())) {
            // From the back, so that the positions of the entries still to go hold.
            entries.reverse();
        }
        entries.into_iter().map(|entry| (entry.clone(), Some(entry))).collect()
    }

    /// A place that only inherits is no pod spec of its own.
    fn starts(&self, step: &Step, object: &Json) -> Vec<Pointer> {
        let places = self.places_of(step, object, &Pointer::default()).into_iter();
        places.filter(|place| step.at != At::Pods || !place.inherits()).map(|place| place.root).collect()
    }

    /// Whether the step could write anything that is writable, if its paths start at `base`.
    pub fn may_write(&self, step: &Step, base: &Pointer, object: &Json, writable: &Writable) -> bool {
        let in_places =
            |field| self.places_of(step, object, base).into_iter().filter_map(move |place| place.field(field, object));
        let in_metadata = |metadata: Pointer| ["labels", "annotations"].map(|map| metadata.then(&[map]));
        let fields: Vec<Pointer> = match (step.target, step.target.pod_field()) {
            _ if !writable.is_restricted() => return true,
            (Target::Spread | Target::Split, _) => return false,
            (Target::Parameters, _) => vec![Pointer::fixed(&["parameters"])],
            (Target::VolumeGroups, _) => self.facts.volume_group_fields(),
            (Target::Metadata, _) if step.at == At::Default => in_metadata(Pointer::fixed(&["metadata"])).into(),
            (Target::Metadata, _) => in_places(PodField::Metadata).flat_map(in_metadata).collect(),
            (Target::AnyField, _) if !step.reach.is_empty() => {
                let fields = step.reach.iter().map(|field| base.join(field));
                let is_string_data = |field: &Pointer| Pointer::fixed(&[STRING_DATA]).contains(field);
                // Taking an entry out is a write to its list.
                let list = base.split_last().filter(|_| step.reach.contains(&Pointer::default())).map(|(list, _)| list);
                fields
                    .map(|field| if is_string_data(&field) { Pointer::fixed(&[DATA]) } else { field })
                    .chain(list)
                    .collect()
            }
            (Target::AnyField, _) | (_, None) => vec![base.clone()],
            (_, Some(field)) => in_places(field).collect(),
        };
        fields.iter().any(|field| writable.allows_within(field))
    }
}
