//! Where each known kind keeps its pods' placement.

use crate::json::{Json, Pointer};
use crate::kind::Kind;

/// Which of a pod's placement fields a place has. The API server drops any other without a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    PodSpec,
    WithoutNodeName,
    /// A k6 load zone: `nodeSelector`, and `tolerations` inside a pod template.
    LoadZone,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub root: Pointer,
    pub shape: Shape,
}

impl Place {
    pub fn tolerations(&self) -> Pointer {
        match self.shape {
            Shape::LoadZone => self.root.then(&["podTemplate", "spec", "tolerations"]),
            _ => self.root.then(&["tolerations"]),
        }
    }

    pub fn node_selector(&self) -> Pointer {
        self.root.then(&["nodeSelector"])
    }

    /// Why the kind's operator will not pass this place's affinity on to the pods, if it will not.
    pub fn why_affinity_is_dropped(&self, kind: &Kind, object: &Json) -> Option<&'static str> {
        let is_separated_runner = kind.is("k6.io", "TestRun")
            && object.at(&["spec", "separate"]).as_bool() == Some(true)
            && self.root == Pointer::fixed(&["spec", "runner"]);
        is_separated_runner.then_some("under `separate: true`, k6-operator replaces the runners' affinity")
    }
}

type Keys = &'static [&'static str];

/// The pod template of a built-in workload.
pub fn template_of(kind: &Kind) -> Option<Keys> {
    match (kind.group.as_str(), kind.name.as_str()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Some(&["spec", "template"]),
        ("batch", "CronJob") => Some(&["spec", "jobTemplate", "spec", "template"]),
        ("", "PodTemplate") => Some(&["template"]),
        _ => None,
    }
}

/// The spec of a pod, or of a built-in workload's pods.
pub fn pod_spec_of(kind: &Kind) -> Option<Pointer> {
    let pod: Keys = if kind.matches(&Kind::POD) { &[] } else { template_of(kind)? };
    Some(Pointer::fixed(pod).then(&["spec"]))
}

/// The shape of the kind's places, if it has any.
pub fn shape_of(kind: &Kind) -> Option<Shape> {
    places_in(kind, &Json::NULL).first().map(|place| place.shape)
}

pub fn places_in(kind: &Kind, object: &Json) -> Vec<Place> {
    let place = |keys: Keys, shape| Place { root: Pointer::fixed(keys), shape };
    match (kind.group.as_str(), kind.name.as_str()) {
        ("k6.io", "PrivateLoadZone") => vec![place(&["spec"], Shape::LoadZone)],
        ("k6.io", "TestRun") => {
            // Without its own block the initializer inherits all of the runner's; creating one would end that.
            const INITIALIZER: Keys = &["spec", "initializer"];
            let initializer = (!object.at(INITIALIZER).is_null()).then_some(INITIALIZER);
            let roots = [&["spec", "runner"] as Keys, &["spec", "starter"]].into_iter().chain(initializer);
            roots.map(|keys| place(keys, Shape::WithoutNodeName)).collect()
        }
        ("argoproj.io", "Workflow") => vec![place(&["spec"], Shape::WithoutNodeName)],
        _ => pod_spec_of(kind).map(|root| Place { root, shape: Shape::PodSpec }).into_iter().collect(),
    }
}
