//! Watches, the cache, live reads and registration.
#![allow(unused_variables)]

use std::path::Path;
use std::time::Duration;

use crate::engine::{ClusterView, Unavailable};
use crate::json::Json;
use crate::kind::Kind;
use crate::rego::Document;

/// A client for this kubeconfig; without one, for kubectl's, or else for the pod's own account.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Client> {
    anyhow::bail!("not built yet")
}

/// A cluster as the commands see it: read-only, and blocking.
pub struct Live;

impl Live {
    pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        anyhow::bail!("not built yet")
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        "default"
    }

    /// Visits the objects of a kind a page at a time; `namespace` is empty for all. `visit` may use this view.
    /// A kind that is not installed has none.
    pub fn for_each(
        &self,
        kind: &Kind,
        namespace: &str,
        visit: impl FnMut(Json) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        Ok(())
    }
}

impl ClusterView for Live {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Document>, Unavailable> {
        Ok(None)
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Document>, Unavailable> {
        Ok(Vec::new())
    }
}

#[derive(Clone)]
pub struct CacheStatus {
    pub kind: Kind,
    pub objects: usize,
    /// How long the cache has been out of touch with the API server; zero while its watch is open.
    pub age: Duration,
    pub error: Option<String>,
}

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

#[derive(Clone)]
pub struct Registration {
    pub endpoint: Endpoint,
    /// Besides `kube-system`, `kube-node-lease` and usher's own.
    pub excluded_namespaces: Vec<String>,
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
    pub revision: Option<std::sync::Arc<str>>,
    pub error: Option<String>,
}
