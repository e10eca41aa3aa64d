//! The kinds and types of Kubernetes itself, as `scripts/generate-catalog` has read them from an API server.

use std::sync::LazyLock;

use crate::json::{Json, Text};

/// It is parsed lazily, so a type that no policy touches costs nothing.
static DATA: LazyLock<Json> =
    LazyLock::new(|| Json::parse(Text::from_static(include_str!("data/built-in.json"))).unwrap_or_default());

pub struct BuiltInKind {
    pub group: &'static str,
    pub name: &'static str,
    pub is_namespaced: bool,
    /// As kubectl takes them, such as `deploy`.
    pub short_names: &'static [Json],
    /// The name of the type of each version.
    pub versions: &'static Json,
    /// The name of the type that a request for each subresource carries, or null if it has no schema.
    pub subresources: &'static Json,
}

/// Such as `1.34`.
pub fn kubernetes_version() -> &'static str {
    DATA.str_at(&["kubernetes"])
}

/// The core group comes first.
pub fn kinds() -> &'static [BuiltInKind] {
    static KINDS: LazyLock<Vec<BuiltInKind>> = LazyLock::new(|| {
        let row = |row: &'static Json| BuiltInKind {
            group: row.str_at(&["group"]),
            name: row.str_at(&["kind"]),
            is_namespaced: row.field("namespaced").as_bool() == Some(true),
            short_names: row.field("shortNames").items(),
            versions: row.field("versions"),
            subresources: row.field("subresources"),
        };
        DATA.field("kinds").items().iter().map(row).collect()
    });
    &KINDS
}

pub fn kind(group: &str, name: &str) -> Option<&'static BuiltInKind> {
    kinds().iter().find(|kind| kind.name == name && kind.group == group)
}

pub fn kind_named(name: &str) -> Option<&'static BuiltInKind> {
    kinds().iter().find(|kind| kind.name == name)
}

/// Each with its name, such as `core.v1.PodSpec`.
pub fn types() -> &'static [(Text, Json)] {
    DATA.field("types").fields()
}
