//! What a cluster says of some kinds, from its OpenAPI documents. Every authenticated client may read those.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http_body_util::{BodyExt, Limited};

use super::api::{Api, ApiError};
use super::resource::Resource;
use crate::catalog::{CustomKind, Definitions, Kind, Version};
use crate::json::{Json, Text};

/// The core group's has about 2 MiB, and Argo's about 12.
const LARGEST_DOCUMENT: usize = 64 << 20;
const DOCUMENT_TIME: Duration = Duration::from_secs(20);

/// What was last read, by API group.
#[derive(Clone, Default)]
pub struct Schemas {
    groups: BTreeMap<Text, Group>,
    index_error: Option<String>,
}

#[derive(Clone, Default)]
struct Group {
    /// The URLs of its documents, which hold their hashes, and the kinds that were wanted from them.
    source: (Vec<String>, Vec<Kind>),
    definitions: Definitions,
    error: Option<String>,
}

impl Schemas {
    /// Reads what has changed, and calls `publish` after each group, so that a broken one holds up no other.
    /// A group that cannot be read keeps what was read before.
    pub async fn refresh(&mut self, api: &Api, kinds: &BTreeSet<Kind>, mut publish: impl FnMut(&Self)) {
        let index = document(api, "/openapi/v3").await;
        let error = index.as_ref().err().map(|error| format!("cannot read the cluster's schemas: {error}"));
        if std::mem::replace(&mut self.index_error, error.clone()) != error {
            publish(self);
        }
        let Ok(index) = index else { return };
        let groups: BTreeSet<&Text> = kinds.iter().map(|kind| &kind.group).collect();
        self.groups.retain(|group, _| groups.contains(group));
        let mut reads = FuturesUnordered::new();
        for group in groups {
            let prefix = if group.is_empty() { "api/".into() } else { format!("apis/{group}/") };
            let entries = index.field("paths").fields().iter().filter(|(path, _)| path.starts_with(&prefix));
            let urls = entries.map(|(_, entry)| entry.str_at(&["serverRelativeURL"]).to_owned()).collect();
            let source: (Vec<_>, Vec<_>) = (urls, kinds.iter().filter(|kind| kind.group == *group).cloned().collect());
            if self.groups.get(group).is_none_or(|known| known.source != source || known.error.is_some()) {
                reads.push(async move { (group, read_group(api, &source.0, &source.1).await, source) });
            }
        }
        while let Some((name, outcome, source)) = reads.next().await {
            let group = self.groups.entry(name.clone()).or_default();
            match outcome {
                Ok(definitions) => *group = Group { source, definitions, error: None },
                Err(error) => {
                    let error = Some(format!(
                        "cannot read the schemas of {}: {error}",
                        if name.is_empty() { "the core group" } else { name }
                    ));
                    if std::mem::replace(&mut group.error, error.clone()) == error {
                        continue;
                    }
                }
            }
            publish(self);
        }
    }

    /// Adds what has been read to these.
    pub fn definitions(&self, mut base: Definitions) -> Definitions {
        self.groups.values().for_each(|group| base.extend(&group.definitions));
        base
    }

    pub fn errors(&self) -> Vec<String> {
        self.index_error.iter().chain(self.groups.values().filter_map(|group| group.error.as_ref())).cloned().collect()
    }
}

async fn document(api: &Api, url: &str) -> Result<Json, ApiError> {
    let read = async {
        let request = hyper::Request::get(url).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest);
        let body = Limited::new(api.open(request).await?, LARGEST_DOCUMENT).collect().await;
        let text = body.map_err(|error| ApiError::Unreachable(error.to_string()))?.to_bytes();
        Json::parse_levels(text, 1).map_err(ApiError::unreadable)
    };
    tokio::time::timeout(DOCUMENT_TIME, read).await.map_err(|_| ApiError::timed_out())?
}

async fn read_group(api: &Api, urls: &[String], kinds: &[Kind]) -> anyhow::Result<Definitions> {
    let (mut definitions, mut versions) = (Definitions::unconfirmed(), Vec::new());
    for url in urls {
        let (document, kinds) = (document(api, url).await?, kinds.to_vec());
        let read = move || {
            let schemas = document.at(&["components", "schemas"]);
            if kinds.iter().any(Kind::is_built_in) {
                definitions.add_built_in_types(schemas);
            }
            let custom = kinds.into_iter().filter(|kind| !kind.is_built_in());
            let found: Result<Vec<_>, String> = custom.filter_map(|kind| version_in(schemas, kind)).collect();
            (definitions, found)
        };
        let (extended, found) = tokio::task::spawn_blocking(read).await?;
        definitions = extended;
        versions.extend(found.map_err(anyhow::Error::msg)?);
    }
    for kind in kinds {
        let versions: Vec<Version> =
            versions.iter().filter(|(own, _)| own == kind).map(|(_, version)| version.clone()).collect();
        if kind.is_built_in() {
            definitions.confirm(kind);
        } else if !versions.is_empty() {
            let resource = Resource::find(api, kind)
                .await?
                .ok_or_else(|| anyhow::anyhow!("discovery does not list {kind} yet"))?;
            let (plural, is_namespaced) = (resource.plural.into(), resource.is_namespaced);
            definitions
                .add_custom_kind(kind, CustomKind { plural, is_namespaced, versions, converts_by_renaming: false });
        }
    }
    Ok(definitions)
}

/// The kind as one version's document has it, if it does.
fn version_in(schemas: &Json, kind: Kind) -> Option<Result<(Kind, Version), String>> {
    let candidates = schemas.fields().iter().filter(|(name, _)| name.rsplit('.').next() == Some(&kind.name));
    let mut named = candidates.flat_map(|(_, schema)| {
        schema.field("x-kubernetes-group-version-kind").items().iter().map(move |name| (name, schema))
    });
    let (name, schema) = named.find(|(name, _)| kind.is(name.str_at(&["group"]), name.str_at(&["kind"])))?;
    Some(
        Version::new(name.str_at(&["version"]), schema, true)
            .map(|version| (kind.clone(), version))
            .map_err(|reason| format!("{kind}: {reason}")),
    )
}
