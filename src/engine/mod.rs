//! `(PolicySet, Review, ClusterView) → Decision`. Synchronous, with no I/O and no clock.
#![allow(unused_variables)]

mod decision;
mod extension;
mod scope;
mod view;

use std::sync::Arc;
use std::time::Duration;

pub use decision::{Decision, Event, Finding, FindingKind, PodPreview, Trace};
pub use extension::{Extension, Report};
pub use scope::Scope;
pub use view::{ClusterView, GivenObjects, Unavailable};

use crate::policy::{Lookup, Origin};
use crate::review::Review;

/// The label by which the API server lets selectors see a namespace's name.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Phase {
    Mutate,
    Validate,
}

/// All that a decision depends on besides the policies and the request.
#[derive(Clone)]
pub struct Context {
    pub cluster: Arc<dyn ClusterView>,
    /// For exceptions' expiry.
    pub now: jiff::Timestamp,
    /// For all Rego together.
    pub time_limit: Duration,
    /// Treat every policy as if its mode were `enforce`.
    pub enforce: bool,
    /// Record traces.
    pub explain: bool,
}

impl Context {
    pub fn new(cluster: Arc<dyn ClusterView>, now: jiff::Timestamp) -> Self {
        Self { cluster, now, time_limit: Duration::from_secs(8), enforce: false, explain: false }
    }
}

/// One revision's policies, compiled and indexed.
#[derive(Default)]
pub struct PolicySet;

impl PolicySet {
    /// Decides one phase, as the server does.
    pub fn decide(&self, review: &Review, phase: Phase, context: &Context) -> Decision {
        Decision::default()
    }

    /// Decides both phases in turn, as the API server would have them decided.
    pub fn admit(&self, review: &Review, context: &Context) -> Decision {
        Decision::default()
    }

    /// Whether deciding may run Rego or scan many objects. If not, its cost is linear in the review's size.
    pub fn may_be_slow(&self, review: &Review, phase: Phase) -> bool {
        true
    }

    /// One origin for each policy.
    pub fn policies(&self) -> Vec<Origin> {
        Vec::new()
    }

    /// One origin for each step and rule.
    pub fn steps_and_rules(&self) -> Vec<Origin> {
        Vec::new()
    }

    /// What the policies read from the cluster, declared or implied: one entry for each kind.
    pub fn lookups(&self) -> Vec<Lookup> {
        Vec::new()
    }

    /// What has to be registered, without repeats. Includes the updates that the engine repairs and the workloads
    /// whose pods it previews.
    pub fn scopes(&self) -> Vec<Scope> {
        Vec::new()
    }
}
