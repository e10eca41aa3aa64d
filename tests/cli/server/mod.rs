//! `usher serve` and `usher certs`, as their clients see them.

mod certificates;
mod connections;
mod limits;
mod observability;
mod pki;
mod routes;
mod wire;

use serde_json::{Value, json};

use crate::support::{Cmd, Scratch, Server, admission_review, block_policy};

/// A policy for pods with the label `case: <name>`.
fn policy(name: &str, rest: &str) -> String {
    block_policy(name, &format!("kinds: [Pod], objectSelector: {{matchLabels: {{case: {name}}}}}"), rest)
}

/// A folder with the policy `batch`, which adds a toleration, and these.
fn folder(policies: &[String]) -> Scratch {
    let batch = policy("batch", "mutate: [{tolerations: [{key: pool, value: batch, effect: NoSchedule}]}]");
    Scratch::with(&[("policies/all.yaml", &(batch + &policies.concat()))])
}

fn serve(dir: &Scratch, flags: &[&str]) -> Cmd {
    dir.usher(&["serve"]).args(flags)
}

/// `usher serve` under a shell's `ulimit` commands.
fn serve_under(dir: &Scratch, limits: &str) -> Cmd {
    let script = format!(r#"{limits} && exec "$0" serve "$@""#);
    Cmd::new("/bin/sh").args(["-c", &script, env!("CARGO_BIN_EXE_usher")]).cwd(dir.path())
}

fn pod(case: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web", "namespace": "shop", "labels": {"case": case}},
        "spec": {"containers": [{"name": "app", "image": "app:1"}]},
    })
}

fn review(case: &str) -> Value {
    admission_review(&pod(case))
}

#[track_caller]
fn assert_changes_a_pod(server: &Server) {
    let response = server.mutate(&review("batch"));
    assert_eq!(response["patchType"], "JSONPatch", "{response}");
}

fn failures(server: &Server, reason: &str) -> f64 {
    server.metric("usher_request_failures_total", &[&format!("reason=\"{reason}\"")])
}
