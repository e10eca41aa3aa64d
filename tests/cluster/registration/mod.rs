//! The webhook configurations that usher keeps, as the API server acts on them.

mod random_sets;
mod reach;
mod reloads;
mod replicas;
mod scopes;

use serde_json::{Value, json};

use crate::harness::{Cluster, pod};
use crate::support::{Reply, Server};

/// A policy document, to be joined with others.
pub fn policy(name: &str, spec: Value) -> String {
    let document = json!({"apiVersion": "usher.dev/v1", "kind": "Policy", "metadata": {"name": name}, "spec": spec});
    format!("---\n{document}\n")
}

/// A policy that labels the pods that it matches with its name.
pub fn labelling(name: &str, mut conditions: Value, failure_policy: &str) -> String {
    conditions["kinds"] = json!(["Pod"]);
    policy(name, json!({"match": conditions, "failurePolicy": failure_policy, "mutate": [{"labels": {name: "yes"}}]}))
}

/// A dry run of a pod with these labels.
pub fn try_pod(cluster: &Cluster, namespace: &str, labels: Value) -> Reply {
    let mut pod = pod("web");
    pod["metadata"]["labels"] = labels;
    cluster.api.post(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &pod)
}

#[track_caller]
pub fn wait_for_state(server: &Server, state: &str) -> Value {
    server.wait_for_status(state, |status| status["registration"]["state"] == state)
}
