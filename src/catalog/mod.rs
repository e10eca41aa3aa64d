//! What is known of each kind: its scope, schema, defaults, places, and what an update may change.
//!
//! The facts come in layers. A cluster's own [`Definitions`] lie over those of the policy source, and both over the
//! data that usher carries in `data`.

mod built_in;
mod canonical;
mod condition;
mod custom;
mod definitions;
mod embedded;
mod facts;
mod kind;
mod names;
mod place;
pub mod plugins;
pub mod pod_spec;
mod profile;
pub mod quantity;
pub mod requests;
mod schema;
mod types;
mod validate;
mod volume_groups;
pub mod workloads;

pub use built_in::kubernetes_version;
pub use canonical::AlwaysDefaulted;
pub use custom::{CustomKind, Version, essential_crd};
pub use definitions::Definitions;
pub use facts::{Catalog, KindFacts};
pub use kind::Kind;
pub use place::{Place, PodField};
pub use profile::KIND_PROFILE;
pub use schema::{Schema, ValueType};
pub use validate::{Fault, Problem};
pub use volume_groups::{GroupForm, GroupList, LVM_VOLUME_GROUP, REPLICATED_STORAGE_POOL, VolumeGroup};

#[derive(Clone, Copy)]
pub enum StringMapKind {
    Labels,
    Annotations,
    Data,
}

/// The maps that hold only strings in whatever kind, so that a policy's `1.10` or `no` there is read as it is written.
pub fn string_map_at(keys: &[&str]) -> Option<StringMapKind> {
    match keys {
        [.., "metadata", "labels"] | [.., "nodeSelector" | "matchLabels"] => Some(StringMapKind::Labels),
        [.., "metadata", "annotations"] => Some(StringMapKind::Annotations),
        ["parameters" | "data" | "stringData"] => Some(StringMapKind::Data),
        _ => None,
    }
}
