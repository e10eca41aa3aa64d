//! How the engine sees the cluster.

use std::collections::{BTreeMap, HashMap};

use crate::json::Json;
use crate::kind::Kind;
use crate::rego::Document;

/// Why cluster data cannot be had, as a whole sentence for the user. Never a synonym for "absent".
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// A view that misses an object may note the miss and return an error; its owner then fetches the object and
/// decides again. `namespace` is empty for cluster scope, and in `list` for all namespaces.
pub trait ClusterView: Send + Sync {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Document>, Unavailable>;

    /// Sorted by namespace and name.
    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Document>, Unavailable>;
}

/// Cluster data from manifests.
#[derive(Clone, Default)]
pub struct GivenObjects {
    by_kind: HashMap<Kind, BTreeMap<(String, String), Document>>,
    is_whole_cluster: bool,
}

impl GivenObjects {
    /// Objects that stand for the whole cluster, as `--resources` does: what is not among them does not exist.
    /// By default, a kind of which no object was given is missing context.
    pub fn whole_cluster() -> Self {
        Self { is_whole_cluster: true, ..Self::default() }
    }

    /// `default_namespace` is for a namespaced object that names none.
    pub fn insert(&mut self, mut object: Json, default_namespace: &str) {
        let kind = Kind::of(&object).unversioned();
        let name = object.str_at(&["metadata", "name"]).to_owned();
        if kind.known().is_some_and(|known| known.is_namespaced) && object.str_at(&["metadata", "namespace"]).is_empty()
        {
            object.set_at(&["metadata", "namespace"], default_namespace.into());
        }
        if kind == Kind::NAMESPACE {
            object.set_at(&["metadata", "labels", super::NAMESPACE_NAME_LABEL], name.as_str().into());
        }
        object.remove_at(&["metadata", "managedFields"]);
        let namespace = object.str_at(&["metadata", "namespace"]).to_owned();
        self.by_kind.entry(kind).or_default().insert((namespace, name), Document::new(object));
    }

    fn of_kind(&self, kind: &Kind) -> Result<Option<&BTreeMap<(String, String), Document>>, Unavailable> {
        let objects = self.by_kind.get(&kind.unversioned());
        if objects.is_none() && !self.is_whole_cluster {
            return Err(Unavailable(format!("no {kind} was given: {HOW_TO_GIVE}")));
        }
        Ok(objects)
    }
}

const HOW_TO_GIVE: &str = "add it to the manifests or to --resources, or use a cluster (--live, --kubeconfig)";

impl ClusterView for GivenObjects {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Document>, Unavailable> {
        let key = (namespace.to_owned(), name.to_owned());
        if kind.matches(&Kind::NAMESPACE) && !self.is_whole_cluster {
            let found = self.by_kind.get(&Kind::NAMESPACE).and_then(|objects| objects.get(&key));
            return found
                .cloned()
                .map(Some)
                .ok_or_else(|| Unavailable(format!("Namespace {name} was not given: {HOW_TO_GIVE}")));
        }
        Ok(self.of_kind(kind)?.and_then(|objects| objects.get(&key)).cloned())
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Document>, Unavailable> {
        let objects = self.of_kind(kind)?.into_iter().flatten();
        Ok(objects
            .filter(|((own, _), _)| namespace.is_empty() || own == namespace)
            .map(|(_, object)| object.clone())
            .collect())
    }
}
