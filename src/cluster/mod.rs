//! Watches, the cache, live reads and registration.

mod api;
mod cache;
mod cache_first;
mod kubeconfig;
mod lease;
mod live;
mod permissions;
mod rbac_rule;
mod reading;
mod recent;
mod registration;
mod resource;
mod schemas;
mod split_pods;
mod store;
mod watch;

pub use api::{Api, ApiError};
pub use cache::Cache;
pub use cache_first::CacheFirst;
pub use kubeconfig::connect;
pub use lease::Report;
pub use live::Live;
pub use permissions::{TLS_SECRET, list_rules, lookup_rules, rbac};
pub use reading::Reading;
pub use registration::{
    Endpoint, Leading, NAME, Plan, Published, Registrar, Registration, RegistrationState, RegistrationStatus,
    StandbyObjects, mutating_policy_kinds, parse_name, read_last_good,
};
pub use resource::Resources;
pub use schemas::Schemas;
pub use split_pods::{Patched, SplitPods, list_waiting_pods, missing_split_rights, patch_pod, split_rule};
pub use store::CacheStatus;
