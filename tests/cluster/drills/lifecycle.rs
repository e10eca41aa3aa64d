//! Installing, restarting, upgrading, pausing and uninstalling.

use serde_json::{Value, json};

use super::install::{CHART, Install, NAMESPACE, helm, policy, start_cluster, with_policy};
use super::traffic::{Traffic, create_pod};
use crate::harness::{Cluster, WEBHOOK_CONFIGURATIONS, pod};
use crate::support::{Scratch, eventually, eventually_some, repo};

#[test]
fn the_chart_needs_no_values_and_grants_little() {
    let cluster = start_cluster(Cluster::with().scheduler().controllers());
    for node in ["a", "b"] {
        cluster.add_node(node, json!({}), json!([]));
    }
    helm(&cluster, &["install", "usher", CHART]).ok();
    // The namespace enforces the restricted Pod Security level.
    let own_pods = || cluster.api.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods"));
    let pods = eventually_some("usher's pods", || Some(own_pods()).filter(|pods| pods.len() == 2));
    let node = |pod: &Value| cluster.node_of(NAMESPACE, pod["metadata"]["name"].as_str().unwrap());
    assert_ne!(node(&pods[0]), node(&pods[1]));
    // Two could be apart by chance. These nodes have no zone, as is usual on bare metal.
    cluster.kubectl(&["scale", "deployment/usher", "--replicas=12", "-n", NAMESPACE]).ok();
    let pods = eventually_some("more pods", || Some(own_pods()).filter(|pods| pods.len() == 12));
    assert_eq!(pods.iter().filter(|pod| node(pod) == "a").count(), 6);
    helm(&cluster, &["uninstall", "usher"]).ok();

    let install = Install::on(cluster, json!({}));
    let kubectl = |args: &str| install.cluster.kubectl(&[]).args(args.split(' '));
    kubectl("-n default run try --image=busybox --labels=usher.dev/example=true --dry-run=server -o json")
        .ok()
        .says("example.yaml:10")
        .says(r#""key": "usher.dev/example""#);
    let plain = install.cluster.api.create_pod("default", &pod("plain"));
    assert!(!plain.ok().to_string().contains("usher.dev"), "{plain}");

    let may = |what: &str| kubectl(&format!("auth can-i --as system:serviceaccount:usher:usher {what}")).run().stdout;
    assert_eq!(may("-n usher get secrets/usher-tls"), "yes\n");
    for what in [
        "-n usher get secrets/other",
        "-n usher list secrets",
        "-n default get secrets/usher-tls",
        "-n usher create pods",
        "update mutatingwebhookconfigurations/other",
        "create mutatingwebhookconfigurations",
        "update namespaces",
    ] {
        assert_eq!(may(what), "no\n", "{what}");
    }
}

#[test]
fn a_rolling_restart_fails_no_create() {
    let mut install = Install::start(with_policy(&policy("batch")));
    let registered = install.configurations();
    let traffic = Traffic::start(&install.cluster.api);
    install.roll();
    install.roll();
    traffic.finish_without_a_gap(&["batch"]);
    assert_eq!(install.configurations(), registered);
}

#[test]
fn an_upgrade_leaves_no_gap_and_uninstalling_leaves_no_webhook() {
    let mut install = Install::start(with_policy(&policy("old")));
    let api = install.cluster.api.clone();
    let webhooks = install.cluster.webhooks().unwrap();

    // What Argo CD and Flux would apply again changes nothing, in either way of applying.
    let manifests = helm(&install.cluster, &["get", "manifest", "usher"]).ok().stdout;
    install.cluster.kubectl(&["diff", "-f", "-"]).stdin(&manifests).ok();
    install.cluster.kubectl(&["diff", "--server-side", "-f", "-"]).stdin(&manifests).ok();

    let traffic = Traffic::start(&api);
    let mut values = with_policy(&policy("new"));
    values["podAnnotations"] = json!({"restart": "please"});
    install.upgrade(&values);
    assert_eq!(install.cluster.webhooks().unwrap(), webhooks);
    install.roll();
    assert_eq!(create_pod(&api, "batch"), Ok(Some("new".to_owned())));
    helm(&install.cluster, &["rollback", "usher"]).ok();
    install.roll();
    assert_eq!(create_pod(&api, "batch"), Ok(Some("old".to_owned())));
    traffic.finish_without_a_gap(&["old", "new"]);

    // The replicas outlive their release by some seconds, and must not put anything back.
    let traffic = Traffic::start(&api);
    helm(&install.cluster, &["uninstall", "usher"]).ok();
    install.terminate(0);
    install.terminate(0);
    for collection in WEBHOOK_CONFIGURATIONS {
        assert_eq!(api.list(collection), [] as [Value; 0]);
    }
    let failures: Vec<_> = traffic.finish().into_iter().filter_map(Result::err).collect();
    assert_eq!(failures, [] as [String; 0]);
    assert_eq!(create_pod(&api, "batch"), Ok(None));
}

/// The commands are those of docs/operations.md.
#[test]
fn an_operator_can_take_usher_out_replace_its_key_and_put_it_back() {
    let mut install = Install::start(with_policy(&policy("batch")));
    let both = ["mutatingwebhookconfiguration/usher", "validatingwebhookconfiguration/usher"];
    let kubectl = |install: &Install, verb, args: &[&str]| install.cluster.kubectl(&[verb]).args(both).args(args).ok();
    let leaked = install.trusted_cas().remove(0);

    kubectl(
        &install,
        "patch",
        &["--type=merge", "-p", r#"{"metadata":{"annotations":{"usher.dev/paused":"true"}},"webhooks":null}"#],
    );
    let is_paused = |index: usize| install.replicas[index].server.status()["registration"]["state"] == "paused";
    eventually("usher to notice the pause", || is_paused(0) || is_paused(1));
    install.upgrade(&json!({"logLevel": "debug"}));
    install.cluster.wait_for_webhooks(<[Value]>::is_empty);
    assert_eq!(create_pod(&install.cluster.api, "batch"), Ok(None));

    install.terminate(0);
    install.terminate(0);
    install.cluster.kubectl(&["delete", "secret", "usher-tls", "-n", NAMESPACE]).ok();
    install.add_replicas(2);
    kubectl(&install, "annotate", &["usher.dev/paused-"]);
    install.wait_until_registered();
    assert!(!install.trusted_cas().contains(&leaked));
    assert_eq!(create_pod(&install.cluster.api, "batch"), Ok(Some("batch".to_owned())));
}

#[test]
fn a_lookup_works_with_the_rights_that_usher_prints() {
    let install = Install::start(with_policy(&policy("batch")));
    install.cluster.add_node("a", json!({"pool": "found"}), json!([]));
    let lookup = policy(r#"{$rego: 'cluster.get("Node", "", "a").metadata.labels.pool'}"#) + "  lookups: [Node]\n";

    let traffic = Traffic::start(&install.cluster.api);
    install.upgrade(&with_policy(&lookup));
    install.sync_volumes();
    for replica in &install.replicas {
        eventually("the missing right in the status", || {
            replica.server.status()["lastError"].to_string().contains("nodes")
        });
    }
    traffic.finish_without_a_gap(&["batch"]);

    let dir = Scratch::with(&[("policies/pool.yaml", &lookup)]);
    let values = dir.usher(&["manifests", "--only", "values"]).ok().stdout;
    helm(&install.cluster, &["upgrade", "usher", CHART, "--reset-then-reuse-values", "--values", "-"])
        .stdin(values)
        .ok();
    eventually("the new revision", || create_pod(&install.cluster.api, "batch") == Ok(Some("found".to_owned())));
}

#[test]
fn the_kustomize_base_installs_and_uninstalls() {
    let cluster = Cluster::start();
    cluster.kubectl(&["apply", "-k", "deploy/kustomize"]).ok();
    let _replicas = super::kubelet::Replica::start(&cluster, 1);
    cluster.wait_for_webhooks(|webhooks| !webhooks.is_empty());
    cluster.kubectl(&["diff", "-k", "deploy/kustomize"]).ok();

    // No controller is here to finish deleting the namespace.
    cluster.kubectl(&["delete", "--wait=false", "-k", "deploy/kustomize"]).ok();
    assert!(WEBHOOK_CONFIGURATIONS.iter().all(|collection| cluster.api.list(collection).is_empty()));
}

#[test]
fn alerts_and_dashboard_use_metrics_that_usher_has() {
    let mut values = with_policy(&policy("batch"));
    values["auditInterval"] = json!("1h");
    let install = Install::start(values);
    install.replicas[install.leader()].server.wait_for_log("audited");
    let api = &install.cluster.api;
    Traffic::start(api).finish_without_a_gap(&["batch"]);
    let mut refused = pod("refused");
    refused["spec"]["hostPID"] = json!(true);
    api.create_pod("batch", &refused).fails_with("denied the request");

    let metrics: String = install.replicas.iter().map(|replica| replica.server.get("/metrics").body).collect();
    for file in ["alerts.yaml", "dashboard.json"] {
        let text = std::fs::read_to_string(repo(CHART).join("files").join(file)).unwrap();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        // That one exists only while a policy stands by, and the tests of standby read it.
        for name in words.filter(|word| word.starts_with("usher_") && *word != "usher_standby_armed") {
            assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{file} uses {name}");
        }
    }
}

#[test]
fn a_deleted_configuration_stays_deleted_until_an_upgrade() {
    let install = Install::start(with_policy(&policy("batch")));
    let webhooks = install.cluster.webhooks().unwrap();
    let leader = &install.replicas[install.leader()];
    install.cluster.api.delete(&format!("{}/usher", WEBHOOK_CONFIGURATIONS[0])).ok();
    eventually("usher to report it", || leader.server.status()["registration"]["state"] == "failing");
    assert!(leader.probe("readinessProbe"));
    assert_eq!(install.cluster.webhooks(), None);

    install.upgrade(&json!({}));
    install.cluster.wait_for_webhooks(|restored| restored == webhooks);
}
