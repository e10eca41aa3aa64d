//! The webhook configurations: what they should hold, and keeping them so.

mod cel;
mod control_plane;
mod cover;
mod last_good;
mod plan;
mod receipts;
mod region;
mod registrar;
mod standby;
mod target;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use last_good::{LAST_GOOD, read_last_good};
pub use plan::Plan;
pub use registrar::{Leading, Published, Registrar};
pub use standby::{StandbyObjects, mutating_policy_kinds, standby_rules, trial_rule};

use crate::catalog::requests::SYSTEM_NAMESPACES;
use crate::json::{Json, Text};
use crate::scheduling::syntax;

/// The name of both webhook configurations, of the Lease and of the roles.
pub const NAME: &str = "usher";

/// How the API server reaches usher.
#[derive(Clone)]
pub enum Endpoint {
    /// The base to which `/mutate` and `/validate` are appended.
    Url(String),
    Service {
        namespace: String,
        name: String,
        port: u16,
    },
}

/// Checks the name of a namespace.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    syntax::subdomain(text).and(syntax::label_value(text)).map(|()| text.into())
}

#[derive(Clone)]
pub struct Registration {
    pub endpoint: Endpoint,
    /// Besides `kube-system`, `kube-node-lease` and usher's own.
    pub excluded_namespaces: Vec<String>,
}

impl Registration {
    fn all_excluded(&self) -> BTreeSet<Text> {
        let excluded = self.excluded_namespaces.iter().map(String::as_str).chain(SYSTEM_NAMESPACES);
        excluded.filter(|name| syntax::label_value(name).is_ok()).map(Text::from).collect()
    }
}

fn is_paused(object: &Json) -> bool {
    object.str_at(&["metadata", "annotations", "usher.dev/paused"]) == "true"
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegistrationState {
    /// For a revision, or for the first answer of the API server.
    Waiting,
    /// Another replica holds the Lease.
    Following,
    InStep,
    Paused,
    Failing,
}

impl RegistrationState {
    pub const ALL: [Self; 5] = [Self::Waiting, Self::Following, Self::InStep, Self::Paused, Self::Failing];

    /// As `/status` and the metrics spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Following => "following",
            Self::InStep => "registered",
            Self::Paused => "paused",
            Self::Failing => "failing",
        }
    }
}

#[derive(Clone, Debug)]
pub struct RegistrationStatus {
    pub state: RegistrationState,
    /// The revision that this replica last found or put in the configurations.
    pub revision: Option<Arc<str>>,
    pub error: Option<String>,
    pub standby: standby::StandbyStatus,
}

#[cfg(test)]
mod tests;
