//! The ConfigMap that holds the last good revision.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::cluster::api::{Api, ApiError, new_object};
use crate::json::Json;

pub const LAST_GOOD: &str = "usher-last-good";
const FIELD: [&str; 2] = ["binaryData", "revision.json.gz"];
const REVISION: [&str; 3] = ["metadata", "annotations", "usher.dev/revision"];

/// The archive, if one was saved.
pub async fn read_last_good(api: &Api, namespace: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let stored = api.get(&path(namespace), LAST_GOOD).await?.unwrap_or_default();
    Ok(stored.at(&FIELD).as_str().map(|text| BASE64_STANDARD.decode(text)).transpose()?)
}

/// Writes only if the ConfigMap holds something else.
pub async fn keep(api: &Api, namespace: &str, revision: &str, archive: &[u8]) -> Result<(), ApiError> {
    let stored = api.get(&path(namespace), LAST_GOOD).await?;
    let mut map = stored.unwrap_or_else(|| new_object("v1", "ConfigMap", namespace, LAST_GOOD));
    let encoded = BASE64_STANDARD.encode(archive);
    if map.str_at(&FIELD) == encoded {
        return Ok(());
    }
    map.set_at(&FIELD, encoded.into());
    map.set_at(&REVISION, Json::from(revision));
    api.save(&path(namespace), &map).await
}

fn path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps")
}
