//! A throw-away Kubernetes control plane on loopback. It has no kubelet: pods are admitted and scheduled, never run.

mod api;
mod control_plane;
mod credentials;
mod objects;
mod observer;
mod tests;
mod webhook;

pub use api::Api;
pub use control_plane::{Builder, Cluster};
pub use credentials::Pair;
pub use objects::{deployment, pod};
pub use observer::{Observed, Observer};
pub use webhook::WEBHOOK_CONFIGURATIONS;
