//! `auditInterval`, with the chart's own account and rights.

use serde_json::{Value, json};

use super::install::{Install, policy, start_cluster, with_policy};
use crate::harness::{Cluster, deployment, pod};
use crate::support::{self, Scratch, Server, eventually, yaml};

fn findings(server: &Server, policy: &str, kind: &str) -> f64 {
    server.metric("usher_audit_findings", &[&format!("policy=\"{policy}\""), &format!("type=\"{kind}\"")])
}

fn auditing(policies: &str) -> Value {
    let mut values = with_policy(policies);
    values["auditInterval"] = json!("1s");
    values
}

#[test]
fn the_replica_that_registers_counts_what_the_command_finds_and_hands_over() {
    let cluster = start_cluster(Cluster::with());
    for (namespace, name) in [("batch", "a"), ("batch", "b"), ("default", "unselected"), ("usher", "excluded")] {
        let mut pod = pod(name);
        pod["spec"]["securityContext"] = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
        pod["spec"]["containers"][0]["securityContext"] =
            json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        cluster.api.create_pod(namespace, &pod).ok();
    }
    let mut refused = deployment("refused", json!({"app": "refused"}));
    refused["spec"]["template"]["spec"]["hostPID"] = json!(true);
    cluster.api.post("/apis/apps/v1/namespaces/batch/deployments", &refused).ok();
    // A receipt can name any policy.
    let dir = Scratch::with(&[(
        "policies/a.yaml",
        &support::policy("made-up", "match: {kinds: [Pod]}, mutate: [nodeSelector: {a: b}]"),
    )]);
    let forged = dir.usher(&["eval", "-", "-o", "yaml", "--show-receipt"]).stdin(pod("forged").to_string()).ok();
    cluster.api.create_pod("default", &yaml(&forged.stdout)).ok();

    let mut install = Install::on(cluster, auditing(&policy("batch")));
    let counts = |server: &Server| {
        [("pool", "missing-change"), ("pool", "violation"), ("", "stale-change")].map(|(a, b)| findings(server, a, b))
    };
    let leader = install.leader();
    let server = &install.replicas[leader].server;
    let status = server.wait_for_status("an audit", |status| status["audit"].is_object());
    assert_eq!((&status["audit"]["error"], &status["audit"]["findings"]), (&Value::Null, &json!(4)));
    assert_eq!(counts(server), [2.0, 1.0, 1.0]);
    assert!(!server.get("/metrics").body.contains("made-up"));
    assert!(!install.replicas[1 - leader].server.get("/metrics").body.contains("usher_audit"));
    let command = dir.usher(&["audit", "--served", "-o", "json"]).env("KUBECONFIG", &install.cluster.kubeconfig);
    let summary = command.run().exits(1).json()["summary"].take();
    assert_eq!(
        ["missingChanges", "violations", "staleChanges"].map(|key| summary[key].as_f64().unwrap()),
        counts(server)
    );

    install.terminate(leader);
    let server = &install.replicas[0].server;
    eventually("the other replica's audit", || counts(server) == [2.0, 1.0, 1.0]);
    for objects in ["pod/a", "pod/b", "deploy/refused"] {
        install.cluster.kubectl(&["delete", "-n", "batch", objects]).ok();
    }
    install.cluster.api.create_pod("batch", &pod("new")).ok();
    eventually("the findings to go", || counts(server) == [0.0, 0.0, 1.0]);
}

#[test]
fn a_kind_that_cannot_be_listed_is_named_until_the_printed_rights_are_granted() {
    let cluster = start_cluster(Cluster::with());
    cluster.api.create_pod("batch", &pod("old")).ok();
    cluster.kubectl(&["create", "configmap", "-n", "batch", "old"]).ok();
    let maps = support::policy("maps", "match: {kinds: [ConfigMap], namespaces: [batch]}, mutate: [labels: {a: b}]");
    let policies = format!("{}---\n{maps}", policy("batch"));
    let install = Install::on(cluster, auditing(&policies));
    let server = &install.replicas[install.leader()].server;
    server
        .wait_for_status("the error", |status| status["audit"]["error"].to_string().contains("cannot list ConfigMap"));
    assert_eq!((server.metric("usher_audit_failing", &[]), findings(server, "pool", "missing-change")), (1.0, 1.0));
    let dir = Scratch::with(&[("policies/a.yaml", &policies)]);
    let status = || dir.usher(&["status"]).env("KUBECONFIG", &install.cluster.kubeconfig).run();
    eventually("the problem", || status().stdout.contains("the audit is incomplete: cannot list ConfigMap"));

    install.upgrade(&yaml(&dir.usher(&["manifests", "--only", "values", "--audit"]).ok().stdout));
    eventually("a whole audit", || findings(server, "maps", "missing-change") == 1.0 && status().status == 0);
    assert_eq!(server.metric("usher_audit_failing", &[]), 0.0);
}

#[test]
fn by_default_nothing_is_audited_and_no_pod_may_be_listed() {
    let install = Install::start(with_policy(&policy("batch")));
    assert!(install.replicas.iter().all(|replica| replica.server.status()["audit"].is_null()));
    let account = "--as=system:serviceaccount:usher:usher";
    install.cluster.kubectl(&["auth", "can-i", "list", "pods", "-A", account]).run().exits(1).says("no");
}
