//! What a plan says of one workload.

use serde::Serialize;

use crate::policy::Origin;

/// In the order of how much they matter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
#[value(rename_all = "camelCase")]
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
