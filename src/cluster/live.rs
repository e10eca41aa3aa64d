//! A cluster as the commands and the audits see it: read-only, and blocking.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Context;
use tokio::runtime::{Handle, Runtime};

use super::api::{Api, ApiError};
use super::kubeconfig::connect;
use super::reading::unreadable;
use super::resource::{Page, Query, Resource, Resources};
use super::schemas::Schemas;
use crate::cached_object::CachedObject;
use crate::catalog::{Definitions, Kind};
use crate::engine::{ClusterView, Unavailable};
use crate::json::Json;
use crate::lock::locked;

pub struct Live {
    api: Api,
    runtime: Handle,
    /// Keeps the runtime alive for a command, which has no other.
    _own_runtime: Option<Runtime>,
    resources: Memo<Kind, Result<Option<Resource>, ApiError>>,
    objects: Memo<(Kind, String, String), Result<Option<CachedObject>, Unavailable>>,
    lists: Memo<(Kind, String), Result<Vec<CachedObject>, Unavailable>>,
}

impl Live {
    pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let api = Api(runtime.block_on(async { connect(kubeconfig, context) })?);
        runtime.block_on(api.get_text("", "api")).context("cannot reach the cluster")?;
        let live = Self::new(api, runtime.handle().clone());
        Ok(Self { _own_runtime: Some(runtime), ..live })
    }

    /// For a thread outside that runtime.
    pub fn new(api: Api, runtime: Handle) -> Self {
        Self { api, runtime, _own_runtime: None, resources: Memo::new(), objects: Memo::new(), lists: Memo::new() }
    }

    /// The archive of the last good revision of the usher in this namespace.
    pub fn last_good(&self, namespace: &str) -> anyhow::Result<Option<Vec<u8>>> {
        self.runtime.block_on(super::read_last_good(&self.api, namespace))
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.api.0.default_namespace()
    }

    /// Visits the objects of a kind a page at a time, with their `managedFields`; `namespace` is empty for all.
    /// `visit` may use this view. A kind that is not installed has none, nor has a cluster-scoped one in a namespace.
    pub fn for_each(
        &self,
        kind: &Kind,
        namespace: &str,
        visit: impl FnMut(Json) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.visit(kind, &Query { keeps_managed_fields: true, ..Query::all_in(namespace) }, visit)
    }

    /// About how many objects `for_each` will visit, if the API server says.
    pub fn count(&self, kind: &Kind, namespace: &str) -> Option<u64> {
        let Some(resource) = self.resource(kind).ok()? else { return Some(0) };
        let query = Query { page_objects: 1, ..Query::all_in(namespace) };
        let page = self.runtime.block_on(resource.page(&self.api, &query, "")).ok()?;
        Some(page.objects.len() as u64 + if page.next.is_some() { page.remaining? } else { 0 })
    }

    fn visit(
        &self,
        kind: &Kind,
        query: &Query,
        mut visit: impl FnMut(Json) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let cannot_list = || format!("cannot list {kind}");
        let Some(resource) = self.resource(kind).with_context(cannot_list)? else { return Ok(()) };
        let mut next = Some(String::new());
        while let Some(token) = next {
            let page = match self.runtime.block_on(resource.page(&self.api, query, &token)) {
                Err(ApiError::Expired { token: newer }) if newer != token => {
                    Page { next: Some(newer), ..Page::default() }
                }
                page => page.with_context(cannot_list)?,
            };
            page.objects.into_iter().try_for_each(|object| visit(object.json))?;
            next = page.next;
        }
        Ok(())
    }

    /// What the cluster says of these kinds, and why some of that could not be read.
    pub fn definitions(&self, kinds: &BTreeSet<Kind>) -> (Definitions, Vec<String>) {
        // A CRD is smaller than its group's document, and also says how versions are converted.
        let mut from_crds = Definitions::default();
        let has_no_crd =
            |kind: &&Kind| self.crd(kind).ok().flatten().is_none_or(|crd| from_crds.add_crd(&crd).is_err());
        let others = kinds.iter().filter(has_no_crd).cloned().collect();
        let mut schemas = Schemas::default();
        self.runtime.block_on(schemas.refresh(&self.api, &others, |_| ()));
        (schemas.definitions(from_crds), schemas.errors())
    }

    /// `None` for a kind that is built in, served by another API server, or not installed.
    pub fn crd(&self, kind: &Kind) -> Result<Option<Json>, ApiError> {
        let Some(resource) = (if kind.is_built_in() { None } else { self.resource(kind)? }) else { return Ok(None) };
        let name = format!("{}.{}", resource.plural, kind.group);
        self.runtime.block_on(self.api.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &name))
    }

    pub fn is_installed(&self, kind: &Kind) -> Result<bool, ApiError> {
        Ok(self.resource(kind)?.is_some())
    }

    /// Why kinds could not be listed, for those that have been tried.
    pub fn list_errors(&self) -> BTreeSet<String> {
        let answers = locked(&self.lists.0);
        answers.values().filter_map(|answer| Some(answer.as_ref().err()?.to_string())).collect()
    }

    /// What this cluster calls these kinds.
    pub fn discover<'a>(&self, kinds: impl IntoIterator<Item = &'a Kind>) -> Resources {
        let mut resources = Resources::default();
        self.runtime.block_on(resources.discover(&self.api, kinds));
        resources
    }

    fn resource(&self, kind: &Kind) -> Result<Option<Resource>, ApiError> {
        self.resources.get(kind.clone(), || self.runtime.block_on(Resource::find(&self.api, kind)))
    }
}

impl ClusterView for Live {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<CachedObject>, Unavailable> {
        let read = || match self.resource(kind)? {
            Some(resource) => self.runtime.block_on(resource.get(&self.api, namespace, name)),
            None => Ok(None),
        };
        self.objects.get((kind.clone(), namespace.into(), name.into()), || {
            read()
                .map(|object| object.map(CachedObject::new))
                .map_err(|error| unreadable(kind, namespace, name, &error))
        })
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<CachedObject>, Unavailable> {
        self.lists.get((kind.clone(), namespace.into()), || {
            let mut objects = Vec::new();
            let collect = |object| {
                objects.push(CachedObject::new(object));
                Ok(())
            };
            self.visit(kind, &Query::all_in(namespace), collect)
                .map_err(|error| Unavailable::because(format!("{error:#}")))?;
            // The API server's order is that of its storage keys, in which `a-b/x` precedes `a/x`.
            let key = |object: &CachedObject| {
                ["namespace", "name"].map(|key| object.json().at(&["metadata", key]).as_text().cloned())
            };
            objects.sort_by_cached_key(key);
            Ok(objects)
        })
    }

    fn plural(&self, kind: &Kind) -> Result<Option<String>, Unavailable> {
        let resource = self.resource(kind).map_err(|error| unreadable(kind, "", "", &error))?;
        Ok(resource.map(|resource| resource.plural))
    }
}

/// Remembers answers, failures too. It starts afresh when full, which bounds the memory of a long audit.
struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    const ENTRIES: usize = 2_048;

    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, key: K, find: impl FnOnce() -> V) -> V {
        let mut answers = locked(&self.0);
        if answers.len() >= Self::ENTRIES {
            answers.clear();
        }
        answers.entry(key).or_insert_with(find).clone()
    }
}
