//! `failurePolicy: Standby`, on an API server that has MutatingAdmissionPolicy.

mod differential;
mod random;
mod safety;

use serde_json::Value;

use crate::harness::{Builder, Cluster};
use crate::support::Server;

pub fn with_mutating_policies() -> Builder {
    Cluster::with()
        .apiserver_flag("--feature-gates=MutatingAdmissionPolicy=true")
        .apiserver_flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true")
}

/// Waits until the API server would stand in for the active revision.
#[track_caller]
pub fn wait_until_armed(cluster: &Cluster, server: &Server) {
    let is_settled = |status: &Value| {
        let is_final = status["standby"]["reason"].as_str().is_none_or(|reason| !reason.ends_with(" yet"));
        status["registration"]["revision"] == status["revision"] && status["standby"].is_object() && is_final
    };
    let status = server.wait_for_status("standby", is_settled);
    assert_eq!(status["standby"]["armed"], true, "{}", status["standby"]);
    cluster.sync_webhooks();
}
