//! The arguments that several commands share: where policies and cluster data come from.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Context as _;
use jiff::Timestamp;

use super::output;
use crate::cached_object::CachedObject;
use crate::catalog::{Catalog, Definitions, Kind};
use crate::cluster::{Live, NAME};
use crate::driver;
use crate::engine::{ClusterView, Context, GivenObjects, Phase, PolicySet, Unavailable};
use crate::json::Json;
use crate::manifest::Manifest;
use crate::source::{self, Compiled, Snapshot};

#[derive(clap::Args)]
pub struct PolicyArgs {
    /// A policy file or folder; may be repeated
    #[arg(short, long, value_name = "PATH", env = "USHER_POLICIES", default_value = "policies")]
    pub policies: Vec<PathBuf>,
    #[command(flatten)]
    pub environment: EnvironmentArgs,
    #[command(flatten)]
    pub served: ServedArgs,
}

impl PolicyArgs {
    pub fn read(&self, kube: &KubeconfigArgs) -> anyhow::Result<Snapshot> {
        if self.served.is_set() && self.policies != [PathBuf::from("policies")] {
            output::note("note: --served takes the place of --policies");
        }
        self.served.or_folders(&self.policies, &self.environment, kube)
    }

    pub fn load(&self, kube: &KubeconfigArgs) -> anyhow::Result<Compiled> {
        Ok(source::compile(&self.read(kube)?)?)
    }
}

#[derive(clap::Args)]
pub struct ServedArgs {
    /// Use the revision that the cluster's usher serves, in its environment; for `plan`, in place of --from
    #[arg(long, env = "USHER_SERVED")]
    served: bool,
    #[command(flatten)]
    install: InstallArgs,
}

impl ServedArgs {
    pub fn is_set(&self) -> bool {
        self.served
    }

    pub fn read(&self, kube: &KubeconfigArgs) -> anyhow::Result<Snapshot> {
        let live = kube.connect()?;
        let namespace = self.install.namespace(&live);
        let read = || {
            let archive = live.last_good(&namespace)?;
            driver::unpack(&archive.context("no usher has saved one there; name its namespace with --usher-namespace")?)
        };
        read().with_context(|| format!("cannot read the served revision in the namespace {namespace}"))
    }

    /// The served revision if it is asked for, and else the files in these folders.
    pub fn or_folders(
        &self,
        folders: &[PathBuf],
        environment: &EnvironmentArgs,
        kube: &KubeconfigArgs,
    ) -> anyhow::Result<Snapshot> {
        let snapshot = if self.served { self.read(kube)? } else { source::read_folders(folders)? };
        Ok(match environment.name() {
            Some(name) => snapshot.in_environment(Some(name)),
            None => snapshot,
        })
    }
}

#[derive(clap::Args)]
pub struct InstallArgs {
    /// Where the cluster's usher runs [default: what its registration says, else `usher`]
    #[arg(long, value_name = "NAME", env = "USHER_USHER_NAMESPACE", value_parser = crate::cluster::parse_name)]
    usher_namespace: Option<String>,
}

impl InstallArgs {
    pub fn namespace(&self, live: &Live) -> String {
        self.usher_namespace.clone().or_else(|| registered_namespace(live)).unwrap_or(NAME.into())
    }
}

/// usher's own namespace, if its registration says which that is and may be read.
fn registered_namespace(live: &Live) -> Option<String> {
    [Phase::Mutate, Phase::Validate].map(Phase::configuration_kind).into_iter().find_map(|kind| {
        let configuration = live.get(&Kind::fixed("admissionregistration.k8s.io", kind), "", NAME).ok()??;
        let webhook = configuration.json().field("webhooks").items().first()?;
        webhook.at(&["clientConfig", "service", "namespace"]).as_str().map(Into::into)
    })
}

#[derive(clap::Args)]
pub struct EnvironmentArgs {
    /// Lay this environment's Settings over the general ones
    #[arg(long, value_name = "NAME", env = "USHER_ENVIRONMENT")]
    environment: Option<String>,
}

impl EnvironmentArgs {
    /// A variable that is set to nothing names none.
    pub fn name(&self) -> Option<&str> {
        self.environment.as_deref().filter(|name| !name.is_empty())
    }
}

#[derive(clap::Args)]
pub struct UnusedPolicyArgs {
    // Accepted so that a script can pass the same flags to every command.
    #[arg(short = 'p', long = "policies", hide = true)]
    _policies: Vec<PathBuf>,
    #[arg(long = "environment", hide = true)]
    _environment: Option<String>,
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
pub struct ExclusionArgs {
    /// Leave out a namespace that the server leaves out; may be repeated
    #[arg(long, value_name = "NAME", env = "USHER_EXCLUDE_NAMESPACE", value_delimiter = ',')]
    exclude_namespace: Vec<String>,
}

impl ExclusionArgs {
    /// With usher's own namespace, if that can be found.
    pub fn namespaces(&self, live: Option<&Live>) -> Vec<String> {
        self.exclude_namespace.iter().cloned().chain(live.and_then(registered_namespace)).collect()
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
    #[arg(skip)]
    connection: OnceLock<Arc<Live>>,
}

impl KubeconfigArgs {
    /// Connects only once, as a credential plugin may ask its user to sign in.
    pub fn connect(&self) -> anyhow::Result<Arc<Live>> {
        if let Some(live) = self.connection.get() {
            return Ok(live.clone());
        }
        let live = Live::connect(self.kubeconfig.as_deref(), self.context.as_deref())?;
        Ok(self.connection.get_or_init(|| Arc::new(live)).clone())
    }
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
        self.live.then(|| self.kube.connect()).transpose()
    }

    /// The cluster as these arguments describe it, for these revisions of the policies. `manifests` are those of
    /// `--resources`, and then the inputs.
    pub fn context(
        &self,
        live: Option<Arc<Live>>,
        revisions: &[&PolicySet],
        manifests: &[&Manifest],
        default_namespace: &str,
        now: Timestamp,
    ) -> Context {
        let named = revisions.iter().flat_map(|policies| policies.named_kinds());
        let mut definitions = live.as_ref().map_or_else(Definitions::default, |live| {
            let (definitions, errors) = live.definitions(&named.collect());
            errors.iter().for_each(|error| output::warn(error));
            definitions
        });
        add_crds(&mut definitions, manifests);
        let catalog = revisions
            .last()
            .map_or(Catalog::embedded(), |policies| policies.source_catalog())
            .with_cluster(&definitions);
        let lookups = Vec::from_iter(revisions.iter().flat_map(|policies| policies.lookups()));
        let mut given = given_objects(live.is_some() || !self.resources.is_empty());
        for Manifest { object, .. } in manifests {
            let stored =
                |view: &dyn ClusterView| view.get(&Kind::NAMESPACE, "", object.str_at(&["metadata", "name"])).ok()?;
            let is_namespace = Kind::from_object(object).matches(&Kind::NAMESPACE);
            let stored = is_namespace.then(|| stored(&given).or_else(|| stored(live.as_deref()?))).flatten();
            let object = &stored.map_or_else(|| object.clone(), |stored| applied_over(stored.json(), object));
            // Filling in defaults takes time, and matters only in the objects that policies read.
            match lookups.iter().any(|lookup| lookup.kind.matches(&Kind::from_object(object))) {
                true => given.insert_manifest(object, default_namespace, catalog),
                false => given.insert(object.clone(), default_namespace, catalog),
            }
        }
        let view: Arc<dyn ClusterView> =
            if let Some(live) = live { Arc::new(Overlay { given, live }) } else { Arc::new(given) };
        Context::new(view, Arc::new(definitions), now)
    }
}

/// As after `kubectl apply`. An application's manifests often hold a bare Namespace, which others have labelled.
fn applied_over(stored: &Json, manifest: &Json) -> Json {
    let last_applied = stored.str_at(&["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]);
    let (last_applied, mut result) = (Json::parse(last_applied.to_owned()).unwrap_or_default(), manifest.clone());
    for map in ["labels", "annotations"] {
        for (key, value) in stored.at(&["metadata", map]).fields() {
            if [manifest, &last_applied].iter().all(|own| own.at(&["metadata", map]).get(key).is_none()) {
                result.set_at(&["metadata", map, key], value.clone());
            }
        }
    }
    result
}

pub fn add_crds(definitions: &mut Definitions, manifests: &[&Manifest]) {
    definitions
        .add_crds(manifests.iter().map(|manifest| &manifest.object))
        .iter()
        .for_each(|error| output::warn(error));
}

/// None yet. If they are the whole cluster, what is not among them does not exist.
pub fn given_objects(is_whole: bool) -> GivenObjects {
    const ADVICE: &str =
        "add it to the manifests or to --resources, or use a cluster with --live (for `serve`, --kubeconfig)";
    if is_whole {
        GivenObjects::whole_cluster().advising("add it to the files of --resources")
    } else {
        GivenObjects::partial(ADVICE)
    }
}

/// A default class or a LimitRange that could not be read has been left out, without an error of any policy.
pub fn warn_of_unread_kinds(live: Option<&Live>) {
    live.iter()
        .flat_map(|live| live.list_errors())
        .for_each(|error| output::warn(&format!("the result may lack defaults: {error}")));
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
        self.live.plural(kind)
    }
}
