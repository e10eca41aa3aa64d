//! Kubernetes' own rules: name syntax, selectors, tolerations, node affinity and node fit.

pub mod affinity;
pub mod fit;
mod selector;
pub mod syntax;
mod toleration;

pub use selector::{Operator, Requirement, Selector};
pub use toleration::{Toleration, existence};
