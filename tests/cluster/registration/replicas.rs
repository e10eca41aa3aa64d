//! Who writes, what, and when.

use serde_json::{Value, json};

use super::{labelling, try_pod, wait_for_state};
use crate::harness::{Cluster, WEBHOOK_CONFIGURATIONS};
use crate::support::*;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/usher/leases/usher";
const LAST_GOOD: &str = "/api/v1/namespaces/usher/configmaps/usher-last-good";

fn one_policy() -> Scratch {
    Scratch::with(&[(
        "policies/a.yaml",
        &labelling("a", json!({"namespaces": ["default", "usher", "team-*"]}), "Fail"),
    )])
}

fn configuration(position: usize) -> String {
    format!("{}/usher", WEBHOOK_CONFIGURATIONS[position])
}

/// The writes of these resources that the API server has had, even those that changed nothing.
fn writes(cluster: &Cluster, resources: &[&str]) -> u32 {
    let metrics = cluster.api.get("/metrics").body;
    let lines = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{"));
    let lines = lines.filter(|line| line.contains("verb=\"PUT\"") || line.contains("verb=\"POST\""));
    let lines = lines.filter(|line| resources.iter().any(|name| line.contains(&format!("{name}\""))));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
}

fn lease(cluster: &Cluster) -> Value {
    cluster.api.get(LEASE).ok()["spec"].take()
}

/// The leader renews the Lease in every round, so a whole round lies between two renewals.
fn wait_for_a_round(cluster: &Cluster) {
    for _ in 0..2 {
        let before = lease(cluster);
        eventually("a renewal", || lease(cluster) != before);
    }
}

#[test]
fn enforcers_are_opted_out_of_and_a_fight_with_another_writer_slows_down() {
    let (cluster, dir) = (Cluster::start(), one_policy());
    let server = cluster.serve(dir.usher(&["serve"]));
    for (position, map) in [(0, "labels"), (0, "annotations"), (1, "labels"), (1, "annotations")] {
        assert_eq!(
            cluster.api.get(&configuration(position)).ok()["metadata"][map]["admissions.enforcer/disabled"],
            "true"
        );
    }
    let expression = json!({"key": "control-plane", "operator": "DoesNotExist"});
    let edit = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": expression}]);
    let is_edited = || cluster.api.get(&configuration(0)).body.contains(r#""key":"control-plane""#);
    let mut edits = 0;
    let error = eventually_some("the fight to show in the status", || {
        if !is_edited() {
            cluster.api.patch(&format!("{}?fieldManager=enforcer", configuration(0)), &edit).ok();
            edits += 1;
        }
        assert!(edits < 7, "usher keeps on fighting");
        server.status()["registration"]["error"].as_str().map(str::to_owned)
    });
    assert!(error.contains("enforcer keeps changing MutatingWebhookConfiguration usher"), "{error}");
    assert!(is_edited() && server.is_ready());
    dir.write("policies/a.yaml", labelling("b", json!({"namespaces": ["kube-public"]}), "Fail"));
    eventually("a new policy to be registered", || {
        try_pod(&cluster, "kube-public", json!({})).body.contains(r#""b":"yes""#)
    });
}

#[test]
fn drift_is_repaired_unless_paused_and_nothing_is_written_in_vain() {
    let (cluster, dir) = (Cluster::start(), one_policy());
    cluster.add_namespace("usher", json!({}));
    let server = cluster.serve(dir.usher(&["serve", "--namespace", "usher"]));
    wait_for_state(&server, "registered");
    let (path, wanted) = (configuration(0), cluster.webhooks());
    assert!(try_pod(&cluster, "usher", json!({})).ok()["metadata"]["labels"].is_null());

    let before = writes(&cluster, &["webhookconfigurations"]);
    assert!(before >= 2);
    wait_for_a_round(&cluster);
    assert_eq!(writes(&cluster, &["webhookconfigurations"]), before);

    cluster.api.patch(&path, &json!({"metadata": {"labels": {"owner": "helm"}}, "webhooks": null})).ok();
    eventually("the repair", || cluster.webhooks() == wanted);
    assert_eq!(cluster.api.get(&path).ok()["metadata"]["labels"]["owner"], "helm");
    cluster.api.delete(&path).ok();
    eventually("the repair", || cluster.webhooks() == wanted);

    let both = ["mutatingwebhookconfiguration/usher", "validatingwebhookconfiguration/usher"];
    let pause = r#"{"metadata": {"annotations": {"usher.dev/paused": "true"}}, "webhooks": null}"#;
    cluster.kubectl(&["patch", "--type", "merge", "-p", pause]).args(both).ok();
    wait_for_state(&server, "paused");
    wait_for_a_round(&cluster);
    assert!(cluster.api.get(&path).ok()["webhooks"].is_null());
    cluster.kubectl(&["annotate"]).args(both).arg("usher.dev/paused-").ok();
    eventually("the repair", || cluster.webhooks() == wanted);

    server.stop().exits(0);
    assert_eq!(cluster.webhooks(), wanted);
    cluster.kubectl(&["delete"]).args(both).ok();
}

#[test]
fn nothing_is_written_without_the_flag_or_without_a_revision() {
    let (cluster, dir) = (Cluster::start(), one_policy());
    cluster.add_namespace("usher", json!({}));
    let serve = || dir.usher(&["serve", "--namespace", "usher", "--kubeconfig"]).arg(&cluster.kubeconfig);
    let reader = Server::start(serve());
    assert!(reader.status()["registration"].is_null());

    dir.write("policies/a.yaml", "kind: [");
    let broken = Server::listening(serve().arg("--register"));
    wait_for_state(&broken, "waiting");
    for server in [&reader, &broken] {
        server.wait_for_status("the error", |status| status["lastError"].is_string());
        server.stop().exits(0);
    }
    for path in [&configuration(0), &configuration(1), LEASE, LAST_GOOD] {
        cluster.api.get(path).fails_with("not found");
    }
}

#[test]
fn replicas_with_the_printed_rbac_take_turns_and_share_the_last_good_revision() {
    let (cluster, dir) = (Cluster::start(), one_policy());
    cluster.add_namespace("usher", json!({}));
    cluster.kubectl(&["create", "serviceaccount", "usher", "-n", "usher"]).ok();
    cluster.apply(&dir.usher(&["manifests"]).ok().stdout);
    let kubeconfig = cluster.kubeconfig_of_account("usher", "usher");
    let serve = || {
        let args = ["serve", "--register", "--namespace", "usher", "--shutdown-delay", "0s", "--kubeconfig"];
        dir.usher(&args).arg(&kubeconfig)
    };
    let printed = cluster.webhooks().unwrap();

    let first = Server::start(serve());
    let revision = wait_for_state(&first, "registered")["revision"].take();
    let mut registered = cluster.webhooks().unwrap();
    for webhook in &mut registered {
        webhook["clientConfig"].as_object_mut().unwrap().remove("caBundle").unwrap();
    }
    assert_eq!(registered, printed);
    assert_eq!(cluster.api.get(LAST_GOOD).ok()["metadata"]["annotations"]["usher.dev/revision"], revision);
    let written = || writes(&cluster, &["webhookconfigurations"]);
    let (before, version) = (written(), cluster.api.get(LAST_GOOD).ok()["metadata"]["resourceVersion"].take());

    dir.write("policies/a.yaml", "kind: [");
    let second = Server::start(serve());
    assert_eq!(wait_for_state(&second, "following")["revision"], revision);

    let holder = lease(&cluster)["holderIdentity"].take();
    first.stop().exits(0);
    assert_ne!(lease(&cluster)["holderIdentity"], holder);
    wait_for_state(&second, "registered");

    let third = Server::start(serve());
    wait_for_state(&third, "following");
    second.process.signal("KILL");
    wait_for_state(&third, "registered");
    assert_eq!(lease(&cluster)["leaseTransitions"], 2);
    assert_eq!(written(), before);
    assert_eq!(cluster.api.get(LAST_GOOD).ok()["metadata"]["resourceVersion"], version);

    // As in an uninstall, when replicas outlive the configurations.
    cluster.api.delete(&configuration(0)).ok();
    let error = wait_for_state(&third, "failing")["registration"]["error"].to_string();
    assert!(
        error.contains("cannot create MutatingWebhookConfiguration usher") && error.contains("usher manifests"),
        "{error}"
    );
    assert!(third.is_ready());
}
