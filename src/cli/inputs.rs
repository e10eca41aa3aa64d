//! The arguments that several commands share: where policies, cluster data and requests come from.
#![allow(unused_variables)]

use std::path::PathBuf;
use std::sync::Arc;

use crate::engine::{ClusterView, GivenObjects};
use crate::manifest::{self, Manifest};
use crate::source::{self, Compiled};

#[derive(clap::Args)]
pub struct PolicyArgs {
    /// A policy file or folder; may be repeated
    #[arg(short, long, value_name = "PATH", env = "USHER_POLICIES", default_value = "policies")]
    pub policies: Vec<PathBuf>,
}

impl PolicyArgs {
    pub fn load(&self) -> anyhow::Result<Compiled> {
        Ok(source::compile(&source::read_folders(&self.policies)?)?)
    }
}

#[derive(clap::Args)]
pub struct KubeconfigArgs {
    /// The kubeconfig file [default: kubectl's]
    #[arg(long, value_name = "FILE", env = "USHER_KUBECONFIG")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", env = "USHER_CONTEXT")]
    pub context: Option<String>,
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// Manifests that stand for the cluster's namespaces, nodes and other objects; may be repeated
    #[arg(long, value_name = "PATH", env = "USHER_RESOURCES", conflicts_with = "live")]
    pub resources: Vec<PathBuf>,
    /// Read cluster data from the current kubectl context; nothing is written
    #[arg(long, env = "USHER_LIVE")]
    pub live: bool,
    #[command(flatten)]
    pub kube: KubeconfigArgs,
}

impl ClusterArgs {
    /// The cluster as these arguments describe it, with the input manifests in it too.
    pub fn view(&self, inputs: &[Manifest], default_namespace: &str) -> anyhow::Result<Arc<dyn ClusterView>> {
        let mut given = if self.resources.is_empty() { GivenObjects::default() } else { GivenObjects::whole_cluster() };
        for manifest in manifest::read(&self.resources)?.iter().chain(inputs) {
            given.insert(manifest.object.clone(), default_namespace);
        }
        Ok(Arc::new(given))
    }
}
