//! Kubernetes' own rules: name syntax, selectors, tolerations, node affinity and node fit.

pub mod affinity;
pub mod fit;
pub mod pool;
mod selector;
pub mod syntax;
pub mod toleration;

pub use selector::{Operator, Requirement, Selector};
pub use toleration::{Toleration, existence};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
