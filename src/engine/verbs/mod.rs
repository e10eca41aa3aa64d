//! What each verb does to the object.

mod add;
mod fields;
mod json_patch;
mod placement;
mod volume_groups;

use super::Error;
use super::claims::StepWriter;
use super::editor::Editor;
use super::run::Run;
use crate::json::{Json, Pointer};
use crate::kind::Kind;
use crate::policy::places::{Place, Shape, places_in};
use crate::policy::{Entries, Step, Target, Verb};

/// One step at work on the object, or on one entry of its `forEach`.
pub struct StepRun<'a, 'w> {
    pub run: &'w Run<'a>,
    pub by: StepWriter<'a>,
    /// Where paths start.
    pub base: Pointer,
    pub editor: &'w mut Editor<'a>,
}

impl StepRun<'_, '_> {
    pub fn apply(&mut self, verb: &Verb) -> Result<(), Error> {
        match verb {
            Verb::Tolerations(tolerations) => self.in_places(|work, place| work.tolerations(place, tolerations)),
            Verb::NodeSelector(entries) => self.in_places(|work, place| work.add_keys(&place.node_selector(), entries)),
            Verb::NodeAffinity { required, preferred } => {
                self.in_places(|work, place| work.node_affinity(place, required, preferred))
            }
            Verb::PinTo(nodes) => self.in_places(|work, place| work.pin(place, nodes)),
            Verb::NodeName(node) => self.in_places(|work, place| work.node_name(place, node)),
            Verb::StorageParameters(entries) => self.add_keys(&Pointer::fixed(&["parameters"]), entries),
            Verb::VolumeGroups(groups) => self.volume_groups(groups),
            Verb::Labels(entries) => {
                self.in_places(|work, place| work.add_keys(&place.root.then(&["metadata", "labels"]), entries))
            }
            Verb::Annotations(entries) => {
                self.in_places(|work, place| work.add_keys(&place.root.then(&["metadata", "annotations"]), entries))
            }
            Verb::Set { path, value } if self.is_string_data(path) => self.set_string_data(path, value),
            Verb::Set { path, value } => self.set(path, value),
            Verb::Remove(path) => self.remove(&self.as_stored(path)),
            Verb::Add { path, value, key } => self.add(path, value, key.as_deref()),
            Verb::JsonPatch(operations) => self.json_patch(operations),
        }
    }

    fn in_places(&mut self, mut act: impl FnMut(&mut Self, &Place) -> Result<(), Error>) -> Result<(), Error> {
        let places = places_of(self.by.step, &self.run.review.kind, &self.editor.object, &self.base);
        places.iter().try_for_each(|place| if self.editor.is_frozen(&place.root) { Ok(()) } else { act(self, place) })
    }

    fn add_keys(&mut self, map: &Pointer, entries: &Entries) -> Result<(), Error> {
        entries
            .iter()
            .try_for_each(|(key, value)| self.editor.assign(self.by, map.key(key.clone()), value.clone().into()))
    }
}

fn places_of(step: &Step, kind: &Kind, object: &Json, base: &Pointer) -> Vec<Place> {
    let known = places_in(kind, object);
    match (step.at.is_empty(), step.target) {
        (true, Target::Metadata) => return vec![Place { root: Pointer::default(), shape: Shape::PodSpec }],
        (true, _) => return known,
        (false, _) => {}
    }
    let roots = step.at.iter().flat_map(|at| {
        at.path.locate(object, base).into_iter().filter(|root| !at.only_if_present || !root.read(object).is_null())
    });
    let shape_at =
        |root: &Pointer| known.iter().find(|place| place.root == *root).map_or(Shape::PodSpec, |place| place.shape);
    roots.map(|root| Place { shape: shape_at(&root), root }).collect()
}

/// The fields at or under which the step writes; none if that is not known before it runs.
pub fn reach_of(step: &Step, kind: &Kind, object: &Json) -> Vec<Pointer> {
    match step.target {
        Target::AnyField => step.reach_in(kind),
        Target::Parameters => vec![Pointer::fixed(&["parameters"])],
        Target::VolumeGroups => vec![volume_groups::list_in(kind)],
        _ => places_of(step, kind, object, &Pointer::default()).into_iter().map(|place| place.root).collect(),
    }
}
