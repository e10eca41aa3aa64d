//! From kinds to the API server's resources, and reading their objects.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kube::core::GroupVersionKind;
use kube::core::params::ListParams;
use kube::discovery;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::api::{Api, ApiError};
use super::rbac_rule::lookup_fix;
use crate::catalog::{Catalog, Kind};
use crate::json::Json;
use crate::scheduling::{Selector, syntax};

const PAGE_OBJECTS: u32 = 250;
const PAGE_TIME: Duration = Duration::from_secs(60);

/// A kind as a cluster serves it.
#[derive(Clone, PartialEq)]
pub struct Resource {
    /// With the version that is served.
    pub kind: Kind,
    pub plural: String,
    pub is_namespaced: bool,
}

/// An object as it is kept: compact text of its own, with its type.
pub struct Object {
    pub namespace: String,
    pub name: String,
    pub version: String,
    pub json: Json,
}

pub struct Query<'a> {
    /// Empty for all.
    pub namespace: &'a str,
    pub selector: Selector,
    pub page_objects: u32,
    pub keeps_managed_fields: bool,
}

impl<'a> Query<'a> {
    pub fn all_in(namespace: &'a str) -> Self {
        Self { namespace, selector: Selector::default(), page_objects: PAGE_OBJECTS, keeps_managed_fields: false }
    }
}

#[derive(Default)]
pub struct Page {
    pub objects: Vec<Object>,
    /// Where a watch can go on from.
    pub version: String,
    /// The token of the next page, if there is one.
    pub next: Option<String>,
    /// How many objects the later pages hold, if the API server says.
    pub remaining: Option<u64>,
}

impl Resource {
    /// Asks discovery. `None` if the kind is not installed.
    pub async fn find(api: &Api, kind: &Kind) -> Result<Option<Self>, ApiError> {
        let versions = match (kind.group.as_str(), kind.version.as_str()) {
            ("", _) => vec!["v1".into()],
            (name, "") => {
                let groups = api.discover(api.0.list_api_groups()).await?.unwrap_or_default().groups.into_iter();
                // The list starts with the preferred version, but that need not have every kind.
                let versions = groups.filter(|group| group.name == name).flat_map(|group| group.versions);
                versions.map(|entry| entry.version).collect()
            }
            (_, version) => vec![version.to_owned()],
        };
        for version in versions {
            let wanted = GroupVersionKind::gvk(&kind.group, &version, &kind.name);
            if let Some((resource, capabilities)) = api.discover(discovery::pinned_kind(&api.0, &wanted)).await? {
                return Ok(Some(Self {
                    kind: Kind { version: version.into(), ..kind.clone() },
                    plural: resource.plural,
                    is_namespaced: capabilities.scope == discovery::Scope::Namespaced,
                }));
            }
        }
        Ok(None)
    }

    pub fn path(&self, namespace: &str) -> String {
        let within = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        format!("{}/{}{within}/{}", group_path(&self.kind.group), self.kind.version, self.plural)
    }

    /// Names come from reviewed objects. One that no object can have is absent, and never reaches a URL.
    pub async fn get(&self, api: &Api, namespace: &str, name: &str) -> Result<Option<Json>, ApiError> {
        let is_placed = if self.is_namespaced { syntax::subdomain(namespace).is_ok() } else { namespace.is_empty() };
        if !is_placed || matches!(name, "" | "." | "..") || name.contains(['/', '%']) || name.len() > 1_024 {
            return Ok(None);
        }
        let text = api.get_text(&self.path(namespace), name).await.map_err(|failure| self.explain(failure, false))?;
        text.map(|text| self.object(&text).map(|object| object.json)).transpose()
    }

    /// `token` is empty for the first page.
    pub async fn page(&self, api: &Api, query: &Query<'_>, token: &str) -> Result<Page, ApiError> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let Query { namespace, selector, page_objects, keeps_managed_fields } = query;
        if !namespace.is_empty() && (!self.is_namespaced || syntax::subdomain(namespace).is_err()) {
            return Ok(Page::default());
        }
        let params = ListParams::default().limit(*page_objects).labels(&selector.to_string()).continue_token(token);
        let request = kube::core::Request::new(self.path(namespace)).list(&params);
        let text = api.call(request, PAGE_TIME).await.map_err(|failure| self.explain(failure, true))?;
        let List { metadata, items } = serde_json::from_slice(&text).map_err(ApiError::unreadable)?;
        let objects =
            items.into_iter().flatten().map(|item| self.compact(item.get().as_bytes(), *keeps_managed_fields));
        Ok(Page {
            objects: objects.collect::<Result<_, _>>().map_err(ApiError::unreadable)?,
            version: metadata.resource_version.unwrap_or_default(),
            next: metadata.continue_.filter(|token| !token.is_empty()),
            remaining: metadata.remaining_item_count.and_then(|count| count.try_into().ok()),
        })
    }

    pub fn explain(&self, failure: ApiError, is_watched: bool) -> ApiError {
        failure.with_permission_fix(|| lookup_fix(&self.kind.group, &self.plural, is_watched))
    }

    pub fn object(&self, text: &[u8]) -> Result<Object, ApiError> {
        self.compact(text, false).map_err(ApiError::unreadable)
    }

    /// Works on two levels of raw text, so that the result has nothing opened and pins no page in memory.
    fn compact(&self, text: &[u8], keeps_managed_fields: bool) -> serde_json::Result<Object> {
        type Fields<'a> = BTreeMap<String, &'a RawValue>;
        let mut fields: Fields = serde_json::from_slice(text)?;
        let mut metadata: Fields = serde_json::from_str(fields.get("metadata").map_or("{}", |raw| raw.get()))?;
        if !keeps_managed_fields {
            metadata.remove("managedFields");
        }
        let [namespace, name, version] = ["namespace", "name", "resourceVersion"]
            .map(|key| metadata.get(key).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default());
        let own =
            [to_raw_value(&self.kind.api_version())?, to_raw_value(self.kind.name.as_str())?, to_raw_value(&metadata)?];
        fields
            .extend(["apiVersion", "kind", "metadata"].map(String::from).into_iter().zip(own.iter().map(Box::as_ref)));
        let mut compact = serde_json::to_string(&fields)?;
        compact.shrink_to_fit();
        Ok(Object { namespace, name, version, json: Json::parse(compact)? })
    }
}

fn group_path(group: &str) -> String {
    if group.is_empty() { "/api".into() } else { format!("/apis/{group}") }
}

/// The resources of some kinds: as discovery has them where it was asked, else by convention.
#[derive(Clone, Default, PartialEq)]
pub struct Resources(HashMap<Kind, Resource>);

impl Resources {
    /// For the kinds whose scope a CRD or a profile gives.
    pub fn from_catalog<'a>(kinds: impl IntoIterator<Item = &'a Kind>, catalog: Catalog<'_>) -> Self {
        let resource = |kind: &Kind| {
            let facts = catalog.facts(kind);
            Some((
                kind.clone(),
                Resource { kind: kind.clone(), plural: facts.plural(), is_namespaced: facts.is_namespaced()? },
            ))
        };
        Self(kinds.into_iter().filter_map(resource).collect())
    }

    /// Asks about each custom kind that has not been found yet. Kubernetes' own keep to the convention.
    pub async fn discover(&mut self, api: &Api, kinds: impl IntoIterator<Item = &Kind>) {
        let is_custom = |kind: &&Kind| kind.group.contains('.') && !kind.is_built_in();
        let unknown = kinds.into_iter().filter(is_custom).filter(|kind| kind.name != "*" && !self.0.contains_key(kind));
        // A group that does not answer must not hold up the others; the convention stands in for it.
        let mut answers: FuturesUnordered<_> =
            unknown.map(|kind| async move { (kind, Resource::find(api, kind).await) }).collect();
        while let Some((kind, answer)) = answers.next().await {
            self.0.extend(answer.ok().flatten().map(|resource| (kind.clone(), resource)));
        }
    }

    pub(super) fn plural(&self, kind: &Kind) -> String {
        match self.0.get(kind) {
            Some(resource) => resource.plural.clone(),
            None if kind.name == "*" => "*".into(),
            None => kind.conventional_resource(),
        }
    }

    pub(super) fn is_namespaced(&self, kind: &Kind) -> Option<bool> {
        self.0
            .get(kind)
            .map(|resource| resource.is_namespaced)
            .or_else(|| Catalog::embedded().facts(kind).is_namespaced())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_gains_its_type_and_loses_only_its_managed_fields() {
        let kind = Kind::parse("apps/v1/Deployment").unwrap();
        let resource = Resource { kind, plural: "deployments".into(), is_namespaced: true };
        let item = br#"{"metadata":{"name":"a","namespace":"b","managedFields":[{}]},"spec":{"n":9007199254740993}}"#;
        let object = resource.object(item).unwrap();
        assert_eq!((object.namespace.as_str(), object.name.as_str()), ("b", "a"));
        assert_eq!(
            object.json.to_string(),
            r#"{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"a","namespace":"b"},"spec":{"n":9007199254740993}}"#
        );
    }
}
