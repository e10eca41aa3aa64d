//! The objects behind `data.inventory`.

use std::sync::Arc;

use crate::engine::ClusterView;
use crate::glob::Glob;
use crate::kind::Kind;
use crate::rego::{Cluster, Document, Error};

pub struct Inventory {
    cluster: Arc<dyn ClusterView>,
    synced: Arc<[Kind]>,
    unsynced_namespaces: Arc<[Glob]>,
}

impl Inventory {
    pub fn new(cluster: Arc<dyn ClusterView>, synced: Arc<[Kind]>, unsynced_namespaces: Arc<[Glob]>) -> Self {
        Self { cluster, synced, unsynced_namespaces }
    }
}

impl Cluster for Inventory {
    fn list(&self, kind: &str, namespace: &str) -> Result<Vec<Document>, Error> {
        let is_wanted = |wanted: &str, own: &str| wanted.is_empty() || wanted == own;
        let mut objects = match self.cluster.given() {
            Some(given) => given,
            None => {
                let kinds = self.synced.iter().filter(|synced| is_wanted(kind, &synced.name));
                let lists: Result<Vec<_>, _> = kinds.map(|kind| self.cluster.list(kind, namespace)).collect();
                lists?.concat()
            }
        };
        objects.retain(|object| {
            let (own_kind, own) = (object.json().str_at(&["kind"]), object.json().str_at(&["metadata", "namespace"]));
            let is_left_out = !own.is_empty() && self.unsynced_namespaces.iter().any(|pattern| pattern.matches(own));
            is_wanted(kind, own_kind) && is_wanted(namespace, own) && !is_left_out
        });
        Ok(objects)
    }
}
