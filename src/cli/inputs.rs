//! The arguments that several commands share: where policies and cluster data come from.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use crate::cached_object::CachedObject;
use crate::cluster::Live;
use crate::engine::{ClusterView, GivenObjects, Unavailable};
use crate::kind::Kind;
use crate::manifest::Manifest;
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
pub struct UnusedPolicyArgs {
    // Accepted so that a script can pass the same flag to every command.
    #[arg(short = 'p', long = "policies", hide = true)]
    _policies: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct ClockArgs {
    /// The date or time by which exceptions expire, such as 2030-12-31 [default: now]
    #[arg(long, value_name = "TIME", env = "USHER_NOW", value_parser = crate::text::parse_time)]
    now: Option<Timestamp>,
}

impl ClockArgs {
    pub fn now(&self) -> Timestamp {
        self.now.unwrap_or_else(Timestamp::now)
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
    pub fn connect(&self) -> anyhow::Result<Option<Arc<Live>>> {
        let connect = || Live::connect(self.kube.kubeconfig.as_deref(), self.kube.context.as_deref()).map(Arc::new);
        self.live.then(connect).transpose()
    }

    /// The cluster as these arguments describe it. `manifests` are those of `--resources`, and then the inputs.
    pub fn view<'a>(
        &self,
        live: Option<Arc<Live>>,
        manifests: impl Iterator<Item = &'a Manifest>,
        default_namespace: &str,
    ) -> Arc<dyn ClusterView> {
        let given = given_objects(manifests, live.is_some() || !self.resources.is_empty(), default_namespace);
        if let Some(live) = live { Arc::new(Overlay { given, live }) } else { Arc::new(given) }
    }
}

const HOW_TO_GIVE: &str =
    "add it to the manifests or to --resources, or use a cluster with --live (for `serve`, --kubeconfig)";

pub fn given_objects<'a>(all: impl Iterator<Item = &'a Manifest>, is_whole: bool, namespace: &str) -> GivenObjects {
    let mut given = if is_whole { GivenObjects::whole_cluster() } else { GivenObjects::partial(HOW_TO_GIVE) };
    all.for_each(|manifest| given.insert(manifest.object.clone(), namespace));
    given
}

/// A live cluster, as it would be with the given objects applied.
struct Overlay {
    given: GivenObjects,
    live: Arc<Live>,
}

impl ClusterView for Overlay {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<CachedObject>, Unavailable> {
        self.given
            .get(kind, namespace, name)?
            .map_or_else(|| self.live.get(kind, namespace, name), |given| Ok(Some(given)))
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<CachedObject>, Unavailable> {
        let (stored, given) = (self.live.list(kind, namespace)?, self.given.list(kind, namespace)?);
        if given.is_empty() {
            return Ok(stored);
        }
        let key = |object: &CachedObject| {
            ["namespace", "name"].map(|key| object.json().str_at(&["metadata", key]).to_owned())
        };
        let by_name: BTreeMap<_, _> = stored.into_iter().chain(given).map(|object| (key(&object), object)).collect();
        Ok(by_name.into_values().collect())
    }

    fn plural(&self, kind: &Kind) -> Result<Option<String>, Unavailable> {
        self.given.plural(kind)?.map_or_else(|| self.live.plural(kind), |plural| Ok(Some(plural)))
    }
}
