//! What a plan says of one workload.

use serde::Serialize;

use crate::catalog::workloads;
use crate::policy::Origin;
use crate::review::Review;
use crate::stored::StoredObject;

/// In the order of how much they matter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Refused,
    Unschedulable,
    /// Its pods fit some nodes by labels and taints, but not all of them by size.
    NoRoom,
    /// No present node takes its pods, and a pool may make one.
    NewNode,
    LetIn,
    Schedulable,
    Changed,
    /// Only what clients or logs are told differs.
    Warned,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub effect: Effect,
    /// Whether this is what the old revision did, and the new one does not.
    pub is_gone: bool,
    pub origin: Option<Origin>,
    pub message: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Workload {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl Workload {
    /// The object's controller, if it has one.
    pub fn containing(subject: &StoredObject, review: &Review) -> Self {
        Self::of(subject, &review.namespace, review.name())
    }

    pub fn of(subject: &StoredObject, namespace: &str, name: &str) -> Self {
        let own = (&*subject.kind.name, name);
        let (kind, name) = subject.controller().map_or(own, |owner| (owner.str_at(&["kind"]), owner.str_at(&["name"])));
        let (kind, name) = workloads::deployment_behind(kind, name, &subject.object).unwrap_or((kind, name));
        Self { namespace: namespace.into(), kind: kind.into(), name: name.into() }
    }

    pub fn title(&self) -> String {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}
