//! The objects behind `data.inventory`.

use std::sync::Arc;

use crate::cached_object::CachedObject;
use crate::catalog::Kind;
use crate::engine::ClusterView;
use crate::glob::Glob;
use crate::rego::{Cluster, Error};

pub struct Inventory {
    cluster: Arc<dyn ClusterView>,
    synced: Arc<[Kind]>,
    unsynced_namespaces: Arc<[Glob]>,
}

impl Inventory {
    pub fn new(cluster: Arc<dyn ClusterView>, synced: Arc<[Kind]>, unsynced_namespaces: Arc<[Glob]>) -> Self {
        Self { cluster, synced, unsynced_namespaces }
    }

    pub fn may_hold_secrets(&self) -> bool {
        let is_given = || self.cluster.list(&Kind::SECRET, "").is_ok_and(|secrets| !secrets.is_empty());
        self.synced.iter().any(|kind| kind.matches(&Kind::SECRET)) || (self.cluster.given().is_some() && is_given())
    }
}

impl Cluster for Inventory {
    fn list(&self, kind: &str, namespace: &str) -> Result<Vec<CachedObject>, Error> {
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
            let is_namespace = own_kind == "Namespace" && object.json().str_at(&["apiVersion"]) == "v1";
            let place = if is_namespace { object.json().str_at(&["metadata", "name"]) } else { own };
            let is_left_out = !place.is_empty() && self.unsynced_namespaces.iter().any(|glob| glob.matches(place));
            is_wanted(kind, own_kind) && is_wanted(namespace, own) && !is_left_out
        });
        Ok(objects)
    }
}
