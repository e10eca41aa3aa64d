//! Goes through the objects that admission would see, in a cluster or among manifests.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::catalog::requests::{SYSTEM_NAMESPACES, is_pod_request};
use crate::catalog::{Catalog, Kind};
use crate::cluster::Live;
use crate::json::Json;
use crate::stored::StoredObject;

pub enum Objects {
    Live(Arc<Live>),
    Given(Vec<Json>),
}

pub enum Progress<'a> {
    Listing(&'a Kind),
    Advanced,
    Listed,
}

pub struct Survey {
    pub objects: Objects,
    /// Empty for all.
    pub namespace: String,
    /// Empty for those that the policies match.
    pub kinds: Vec<Kind>,
    /// Besides the system's.
    pub excluded_namespaces: Vec<String>,
    pub on_progress: Box<dyn Fn(Progress<'_>)>,
}

impl Survey {
    /// Whether it covers every kind of a cluster that matters to the policies.
    pub fn chooses_the_kinds(&self) -> bool {
        matches!(self.objects, Objects::Live(_)) && self.kinds.is_empty()
    }

    pub fn excludes(&self, namespace: &str) -> bool {
        SYSTEM_NAMESPACES.contains(&namespace) || self.excluded_namespaces.iter().any(|own| own == namespace)
    }

    /// Visits the objects that are neither excluded nor history. Of a cluster, it lists the `matched` kinds, and
    /// returns those that it could not, each with the reason. An error of `visit` ends it.
    pub fn for_each(
        &self,
        matched: &[Kind],
        catalog: Catalog<'_>,
        mut visit: impl FnMut(&StoredObject) -> anyhow::Result<()>,
    ) -> anyhow::Result<Vec<(Kind, anyhow::Error)>> {
        let mut consider = |subject: StoredObject| match self.covers(&subject) && !subject.is_history(catalog) {
            true => visit(&subject),
            false => Ok(()),
        };
        let live = match &self.objects {
            Objects::Live(live) => live,
            Objects::Given(all) => {
                return all
                    .iter()
                    .try_for_each(|given| consider(StoredObject::new(given.clone())))
                    .map(|()| Vec::new());
            }
        };
        let mut unlisted = Vec::new();
        for kind in listed_kinds(if self.kinds.is_empty() { matched } else { &self.kinds }) {
            let is_version = |other: &&Kind| other.unversioned() == kind && other.needs_conversion() && **other != kind;
            let versions = Vec::from_iter(BTreeSet::from_iter(matched.iter().filter(is_version)));
            let mut has_visit_failed = false;
            (self.on_progress)(Progress::Listing(&kind));
            let listed = live.for_each(&kind, &self.namespace, |object| {
                let mut subject = StoredObject::new(object);
                subject.fetch_versions(&versions, &**live)?;
                (self.on_progress)(Progress::Advanced);
                consider(subject).inspect_err(|_| has_visit_failed = true)
            });
            (self.on_progress)(Progress::Listed);
            match listed {
                Err(error) if has_visit_failed => return Err(error),
                listed => unlisted.extend(listed.err().map(|error| (kind, error))),
            }
        }
        Ok(unlisted)
    }

    fn covers(&self, subject: &StoredObject) -> bool {
        let namespace = subject.metadata(if subject.kind.matches(&Kind::NAMESPACE) { "name" } else { "namespace" });
        // A manifest that names no namespace is in the chosen one.
        let is_here = self.namespace.is_empty()
            || namespace == self.namespace
            || (namespace.is_empty() && matches!(self.objects, Objects::Given(_)));
        is_here
            && (self.kinds.is_empty() || self.kinds.iter().any(|kind| kind.matches(&subject.kind)))
            && !self.excludes(namespace)
    }
}

/// What has to be listed to see the stored objects of these kinds. A wildcard cannot be.
pub fn listed_kinds(matched: &[Kind]) -> BTreeSet<Kind> {
    let mut kinds = BTreeSet::from_iter(matched.iter().filter(|kind| !kind.is_wildcard()).cloned());
    // Bindings and evictions are requests, and never stored.
    if kinds.iter().any(|kind| kind.matches(&Kind::BINDING)) {
        kinds.insert(Kind::POD);
    }
    let is_doubled = |kind: &Kind| !kind.version.is_empty() && kinds.contains(&kind.unversioned());
    kinds.iter().filter(|kind| !is_pod_request(kind) && !is_doubled(kind)).cloned().collect()
}
