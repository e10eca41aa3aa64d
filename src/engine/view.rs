//! How the engine sees the cluster.

use std::collections::{BTreeMap, HashMap};

use super::error::{Cause, Error};
use crate::cached_object::CachedObject;
use crate::catalog::{Catalog, Kind};
use crate::json::Json;
use crate::message::{Audience, Message};
use crate::rego;
use crate::review::string_data;
use crate::scheduling::Selector;

/// Why cluster data cannot be had, as a whole sentence for the user. Never a synonym for "absent".
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.shown_to(Audience::Anyone))]
pub struct Unavailable(pub Message);

impl Unavailable {
    /// For a reason that quotes no value of any object.
    pub fn because(reason: String) -> Self {
        Self(Message::public(reason))
    }
}

impl From<Unavailable> for Error {
    fn from(Unavailable(message): Unavailable) -> Self {
        Self { message, cause: Cause::Cluster }
    }
}

impl From<Unavailable> for rego::Error {
    fn from(Unavailable(message): Unavailable) -> Self {
        Self { message, cause: rego::Cause::Cluster }
    }
}

/// What an object's `spec.selector` selects, if it has one and is the owner that the reference means.
pub fn selector_of(owner: &CachedObject, reference: &Json) -> Option<Selector> {
    let uids = [owner.json().str_at(&["metadata", "uid"]), reference.str_at(&["uid"])];
    let is_another = uids[0] != uids[1] && !uids.contains(&"");
    Selector::from_json(owner.json().at(&["spec", "selector"])).filter(|_| !is_another)
}

/// A view that misses an object may note the miss and return an error; its owner then fetches the object and
/// decides again. `namespace` is empty for cluster scope, and in `list` for all namespaces.
pub trait ClusterView: Send + Sync {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<CachedObject>, Unavailable>;

    /// Sorted by namespace and name.
    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<CachedObject>, Unavailable>;

    /// An object that has to be there.
    fn existing(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Json, Unavailable> {
        let found = self.get(kind, namespace, name)?;
        let advice = || self.advice().map(|advice| format!(": {advice}")).unwrap_or_default();
        Ok(found
            .ok_or_else(|| Unavailable::because(format!("{kind} {name} was not found{}", advice())))?
            .json()
            .clone())
    }

    /// How the user can give an object that is missing.
    fn advice(&self) -> Option<&str> {
        None
    }

    /// The selector of the owner in this reference. `None` if it has none, or is gone.
    fn owner_selector(&self, reference: &Json, namespace: &str) -> Result<Option<Selector>, Unavailable> {
        let owner = self.get(&Kind::from_object(reference), namespace, reference.str_at(&["name"]))?;
        Ok(owner.and_then(|owner| selector_of(&owner, reference)))
    }

    /// The name of a custom kind's resource, for when the catalog has not heard of it yet. `None` if it is not installed.
    fn plural(&self, _kind: &Kind) -> Result<Option<String>, Unavailable> {
        Ok(None)
    }

    /// Every object, if the view holds manifests rather than a cluster.
    fn given(&self) -> Option<Vec<CachedObject>> {
        None
    }

    /// Whether it should know all objects of this kind, and at present does not.
    fn has_lost(&self, _kind: &Kind) -> bool {
        false
    }
}

/// By namespace and name.
type Objects = BTreeMap<(String, String), CachedObject>;

/// Cluster data from manifests.
#[derive(Clone, Default)]
pub struct GivenObjects {
    by_kind: HashMap<Kind, Objects>,
    /// An object of an unknown kind that names no namespace may be cluster-scoped or not. Here it stands again, as
    /// it would be in the default namespace.
    if_namespaced: HashMap<Kind, Objects>,
    is_whole_cluster: bool,
    /// Tells the user how to give an object that is missing.
    advice: &'static str,
}

impl GivenObjects {
    /// Objects that stand for the whole cluster: what is not among them does not exist.
    /// By default, a kind of which no object was given is missing context.
    pub fn whole_cluster() -> Self {
        Self { is_whole_cluster: true, ..Self::default() }
    }

    pub fn advising(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    /// Some of the cluster's objects. `advice` ends the error for a kind of which none was given.
    pub fn partial(advice: &'static str) -> Self {
        Self { advice, ..Self::default() }
    }

    /// Inserts the object that a cluster would have made of this manifest.
    pub fn insert_manifest(&mut self, manifest: &Json, default_namespace: &str, catalog: Catalog<'_>) {
        let kind = Kind::from_object(manifest);
        let object =
            if kind.matches(&Kind::SECRET) { string_data::merged(manifest, Json::null()) } else { manifest.clone() };
        self.insert(catalog.facts(&kind).schema().as_stored(&object), default_namespace, catalog);
    }

    /// Inserts it as it is. `default_namespace` is for a namespaced object that names none.
    pub fn insert(&mut self, mut object: Json, default_namespace: &str, catalog: Catalog<'_>) {
        let kind = Kind::from_object(&object).unversioned();
        object.remove_at(&["metadata", "managedFields"]);
        if kind == Kind::NAMESPACE {
            let name = object.at(&["metadata", "name"]).clone();
            object.set_at(&["metadata", "labels", super::NAMESPACE_NAME_LABEL], name);
        }
        let store = |objects: &mut HashMap<Kind, Objects>, object: Json| {
            let [namespace, name] = ["namespace", "name"].map(|key| object.str_at(&["metadata", key]).to_owned());
            objects.entry(kind.clone()).or_default().insert((namespace, name), CachedObject::new(object));
        };
        let in_default_namespace = |mut object: Json| {
            object.set_at(&["metadata", "namespace"], default_namespace.into());
            object
        };
        let names_none = object.str_at(&["metadata", "namespace"]).is_empty();
        match catalog.facts(&kind).is_namespaced() {
            Some(true) if names_none => object = in_default_namespace(object),
            Some(false) => drop(object.remove_at(&["metadata", "namespace"])),
            None if names_none => store(&mut self.if_namespaced, in_default_namespace(object.clone())),
            _ => {}
        }
        store(&mut self.by_kind, object);
    }

    fn of_kind(&self, kind: &Kind, namespace: &str) -> Result<impl Iterator<Item = &Objects>, Unavailable> {
        let kind = kind.unversioned();
        let objects = self.by_kind.get(&kind);
        if objects.is_none() && !self.is_whole_cluster {
            return Err(Unavailable::because(format!("no {kind} was given: {}", self.advice)));
        }
        Ok(objects.into_iter().chain(self.if_namespaced.get(&kind).filter(|_| !namespace.is_empty())))
    }
}

impl ClusterView for GivenObjects {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<CachedObject>, Unavailable> {
        let key = (namespace.to_owned(), name.to_owned());
        let found = self.of_kind(kind, namespace).map(|mut maps| maps.find_map(|objects| objects.get(&key)).cloned());
        if kind.matches(&Kind::NAMESPACE) && !self.is_whole_cluster && !matches!(found, Ok(Some(_))) {
            return Err(Unavailable::because(format!("Namespace {name} was not given: {}", self.advice)));
        }
        found
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<CachedObject>, Unavailable> {
        let objects = self.of_kind(kind, namespace)?.flatten();
        let mut objects: Vec<_> = objects.filter(|((own, _), _)| namespace.is_empty() || own == namespace).collect();
        objects.sort_by_key(|(key, _)| *key);
        Ok(objects.into_iter().map(|(_, object)| object.clone()).collect())
    }

    fn advice(&self) -> Option<&str> {
        Some(self.advice).filter(|advice| !advice.is_empty())
    }

    fn given(&self) -> Option<Vec<CachedObject>> {
        Some(self.by_kind.values().flat_map(BTreeMap::values).cloned().collect())
    }
}
