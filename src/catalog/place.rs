//! Where a kind describes pods, and where each verb writes there.

use super::condition::Condition;
use super::schema::Schema;
use crate::field_path::{OptionalPath, Path};
use crate::json::{Json, Pointer, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodField {
    Tolerations,
    NodeSelector,
    NodeAffinity,
    NodeName,
    Containers,
    /// The map that holds the pods' `labels` and `annotations`.
    Metadata,
}

impl PodField {
    pub const NAMES: &[(&str, Self)] = &[
        ("tolerations", Self::Tolerations),
        ("nodeSelector", Self::NodeSelector),
        ("nodeAffinity", Self::NodeAffinity),
        ("nodeName", Self::NodeName),
        ("containers", Self::Containers),
        ("metadata", Self::Metadata),
    ];

    /// Where a pod's spec has it.
    pub fn in_pod_spec(self) -> &'static [&'static str] {
        match self {
            Self::Tolerations => &["tolerations"],
            Self::NodeSelector => &["nodeSelector"],
            Self::NodeAffinity => &["affinity", "nodeAffinity"],
            Self::NodeName => &["nodeName"],
            Self::Containers => &["containers"],
            Self::Metadata => &["metadata"],
        }
    }
}

/// A path from a place, which may first go up with `../`.
#[derive(Clone)]
pub struct RelativePath {
    pub levels_up: usize,
    pub path: Path,
}

impl RelativePath {
    fn from(&self, root: &Pointer) -> Pointer {
        let kept = root.tokens().len().saturating_sub(self.levels_up);
        Pointer::from_iter(root.tokens().iter().take(kept).cloned()).join(&self.path.fixed_start())
    }
}

/// One entry of a profile's `pods`.
#[derive(Clone)]
pub struct Layout {
    /// Of the pod spec, or of the template that holds it.
    pub path: OptionalPath,
    pub is_template: bool,
    /// The pod spec's place, if that is the same in every object.
    pub fixed_root: Option<Pointer>,
    /// The fields that are not where a pod has them: each with its alternatives, of which a lacking one has none.
    pub moved: Vec<(PodField, Vec<RelativePath>)>,
    /// Whether a field that is not set there is inherited from the kind's first place.
    pub only_if_set: bool,
    /// What these maps need when a step creates them.
    pub starts_as: Vec<(Path, Json)>,
    pub drops_affinity: Option<(Condition, Text)>,
}

impl Layout {
    pub fn spec_path(&self) -> Path {
        if self.is_template { self.path.path.key("spec") } else { self.path.path.clone() }
    }

    pub fn has(&self, field: PodField) -> bool {
        !self.moved.iter().any(|(own, alternatives)| *own == field && alternatives.is_empty())
    }

    pub(super) fn roots(&self, object: &Json) -> impl Iterator<Item = Pointer> {
        let found = if self.fixed_root.is_none() { self.path.locate(object, &Pointer::default()) } else { Vec::new() };
        let found = found.into_iter().map(|root| if self.is_template { root.then(&["spec"]) } else { root });
        self.fixed_root.clone().into_iter().chain(found)
    }
}

/// A part of one object that describes pods.
#[derive(Clone)]
pub struct Place<'a> {
    pub root: Pointer,
    /// `None` for a place that only a step's `at` names.
    pub(super) layout: Option<&'a Layout>,
    /// Of the whole object, if it is of a custom kind.
    pub(super) schema: Schema<'a>,
}

impl Place<'_> {
    /// `None` if the place lacks the field, or inherits it.
    pub fn field(&self, field: PodField, object: &Json) -> Option<Pointer> {
        let moved = self.layout.and_then(|layout| layout.moved.iter().find(|(own, _)| *own == field));
        let found = match moved {
            Some((_, alternatives)) => {
                let mut all = alternatives.iter().map(|path| path.from(&self.root));
                all.clone().find(|field| !field.read(object).is_unset()).or(all.next_back())?
            }
            None if field == PodField::Metadata && self.layout.is_some_and(|layout| layout.is_template) => {
                self.sibling_metadata()?
            }
            None => self.field_in_schema(field),
        };
        // An `affinity` replaces the inherited one even if it is empty, or says nothing of nodes.
        let is_set = || match found.split_last().filter(|(holder, _)| *holder != self.root) {
            Some((holder, _)) => !holder.read(object).is_null(),
            None => !found.read(object).is_unset(),
        };
        (!self.inherits() || is_set()).then_some(found)
    }

    pub fn has(&self, field: PodField) -> bool {
        self.layout.is_none_or(|layout| layout.has(field))
    }

    pub fn inherits(&self) -> bool {
        self.layout.is_some_and(|layout| layout.only_if_set)
    }

    /// The place's placement in the form of a pod spec, laid over what it inherits.
    pub fn placement(&self, object: &Json, inherited: &Json) -> Json {
        let mut spec = if self.inherits() { inherited.clone() } else { Json::empty_object() };
        for field in [PodField::Tolerations, PodField::NodeSelector, PodField::NodeAffinity, PodField::NodeName] {
            if let Some(own) = self.field(field, object) {
                Pointer::fixed(field.in_pod_spec()).put(&mut spec, own.get(object).cloned());
            }
        }
        spec
    }

    /// Why the kind's operator will not pass this place's affinity on to the pods, if it will not.
    pub fn why_affinity_is_dropped(&self, object: &Json) -> Option<&str> {
        let (condition, reason) = self.layout?.drops_affinity.as_ref()?;
        condition.holds(object).then_some(reason)
    }

    /// The maps that the object lacks, and that need these fields if a step creates them.
    pub fn missing_maps(&self, object: &Json) -> Vec<(Pointer, Json)> {
        let all = self.layout.map_or(&[][..], |layout| &layout.starts_as).iter();
        let all = all.map(|(path, fields)| (self.root.join(&path.fixed_start()), fields.clone()));
        all.filter(|(map, _)| map.read(object).is_null()).collect()
    }

    fn sibling_metadata(&self) -> Option<Pointer> {
        self.root.split_last().map(|(template, _)| template.then(&["metadata"]))
    }

    /// Where a pod has the field, unless the schema has it only in another of the usual places.
    fn field_in_schema(&self, field: PodField) -> Pointer {
        let usual = self.root.then(field.in_pod_spec());
        let (others, inner): (Vec<Pointer>, &[&'static str]) = match field {
            _ if !self.schema.is_known() => return usual,
            PodField::NodeAffinity => (vec![self.root.then(&["nodeAffinity"])], &[]),
            PodField::Metadata => {
                let of_template = self.sibling_metadata().filter(|metadata| metadata.tokens().len() > 1);
                ([self.root.clone()].into_iter().chain(of_template).collect(), &["labels"])
            }
            _ => return usual,
        };
        let exists = |candidate: &Pointer| self.schema.at(&candidate.then(inner)).is_some();
        [usual.clone()].into_iter().chain(others).find(exists).unwrap_or(usual)
    }
}
