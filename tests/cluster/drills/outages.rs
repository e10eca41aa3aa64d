//! Replicas, the API server and the policy source fail.

use serde_json::{Value, json};

use super::install::{Install, NAMESPACE, policy, start_cluster, with_policy};
use super::traffic::{Traffic, create_pod};
use crate::harness::{Cluster, WEBHOOK_CONFIGURATIONS};
use crate::support::{Scratch, eventually, eventually_ok, tool};

const CALL_FAILED: &str = "failed calling webhook";

fn assert_serves(install: &Install, pool: &str) {
    assert_eq!(create_pod(&install.cluster.api, "batch"), Ok(Some(pool.to_owned())));
}

/// Empties the mutating configuration, and waits until it is as before.
fn assert_drift_is_repaired(install: &Install) {
    let before = install.cluster.webhooks().unwrap();
    install.cluster.api.patch(&format!("{}/usher", WEBHOOK_CONFIGURATIONS[0]), &json!({"webhooks": null})).ok();
    install.cluster.wait_for_webhooks(|webhooks| webhooks == before);
}

#[test]
fn replicas_that_start_at_once_share_one_ca_and_a_killed_leader_causes_no_flap() {
    let mut install = Install::start(with_policy(&policy("batch")));
    let registered = install.configurations();
    for configuration in &registered {
        assert_eq!(configuration["metadata"]["generation"], 2, "written once by Helm and once by usher");
    }
    assert_eq!(install.trusted_cas().len(), 1);
    super::certificates::assert_trusted(&install);
    assert_eq!(install.replicas.iter().filter(|replica| replica.is_leader()).count(), 1);

    install.kill(install.leader());
    let traffic = Traffic::start(&install.cluster.api);
    install.add_replicas(1);
    install.leader();
    traffic.finish_without_a_gap(&["batch"]);
    assert_eq!(install.configurations(), registered);
    super::certificates::assert_trusted(&install);
    assert_drift_is_repaired(&install);
}

#[test]
fn a_killed_replica_fails_only_the_requests_on_its_connections() {
    let mut install = Install::start(with_policy(&policy("batch")));
    let traffic = Traffic::start(&install.cluster.api);
    let reviews = |index: &usize| install.replicas[*index].server.metric("usher_reviews_total", &[]) as u64;
    let connections = install.kill((0..2).max_by_key(reviews).unwrap());
    assert!(connections > 0);
    traffic.go_on();

    let outcomes = traffic.finish();
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    assert!(failures.len() <= connections, "{connections} connections, but {failures:#?}");
    assert!(failures.iter().all(|failure| failure.contains(CALL_FAILED)), "{failures:#?}");
    assert!(!outcomes.contains(&Ok(None)), "a pod got in without its toleration");
    Traffic::start(&install.cluster.api).finish_without_a_gap(&["batch"]);
}

#[test]
fn with_all_replicas_down_only_selected_namespaces_are_refused_and_usher_comes_back() {
    let mut values = with_policy(&policy("batch"));
    values["excludeNamespaces"] = json!(["network"]);
    let mut install = Install::on(start_cluster(Cluster::with().controllers()), values);
    let api = install.cluster.api.clone();
    install.cluster.add_namespace("network", json!({"pool": "batch"}));
    api.patch("/api/v1/namespaces/kube-system", &json!({"metadata": {"labels": {"pool": "batch"}}})).ok();
    install.cluster.wait_for("/api/v1/namespaces/kube-system/serviceaccounts/default");

    let traffic = Traffic::start(&api);
    install.kill_all();
    let refusal = create_pod(&api, "batch").unwrap_err();
    assert!(refusal.contains(CALL_FAILED) && refusal.contains("usher.dev"), "{refusal}");
    for namespace in ["kube-system", "network", "default"] {
        assert_eq!(create_pod(&api, namespace), Ok(None), "in {namespace}");
    }

    // The ReplicaSet can replace usher's own pods, and they can be bound, while nothing answers.
    let own = format!("/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app.kubernetes.io/name=usher");
    let names = || api.list(&own).iter().map(|pod| pod["metadata"]["name"].clone()).collect::<Vec<Value>>();
    eventually("usher's pods", || names().len() == 2);
    let old = names();
    api.delete(&own).ok();
    eventually("new pods", || names().iter().filter(|name| !old.contains(name)).count() == 2);
    let binding = json!({"metadata": {"name": names()[0]}, "target": {"name": "node"}});
    api.post(&format!("/api/v1/namespaces/{NAMESPACE}/bindings"), &binding).ok();

    install.add_replicas(2);
    assert_serves(&install, "batch");
    assert!(!traffic.finish().contains(&Ok(None)), "a pod got in without its toleration");
}

#[test]
fn caches_and_registration_recover_from_a_restart_of_the_api_server() {
    let mut install = Install::start(with_policy(&policy("batch")));
    install.cluster.add_namespace("late", json!({}));
    Traffic::start(&install.cluster.api).finish_without_a_gap(&["batch"]);
    let registered = install.configurations();

    install.cluster.stop_apiserver();
    for replica in &install.replicas {
        eventually("the cache to lose touch", || replica.server.status()["caches"][0]["error"].is_string());
        assert!(replica.probe("livenessProbe") && replica.probe("readinessProbe"));
    }
    install.cluster.start_apiserver();
    let traffic = Traffic::start(&install.cluster.api);

    // usher has this namespace in its cache, so only a working watch can tell it of the label.
    install.cluster.api.patch("/api/v1/namespaces/late", &json!({"metadata": {"labels": {"pool": "batch"}}})).ok();
    for replica in &install.replicas {
        eventually("the cache to recover", || replica.server.status()["caches"][0]["error"].is_null());
    }
    eventually("the label to count", || create_pod(&install.cluster.api, "late") == Ok(Some("batch".to_owned())));
    install.leader();
    traffic.finish_without_a_gap(&["batch"]);
    assert_eq!(install.configurations(), registered);
    assert_drift_is_repaired(&install);
}

/// Replaces every replica under traffic, then kills them all and starts anew. The policy must hold throughout.
fn assert_last_good_revision_survives(install: &mut Install, break_source: impl FnOnce(&Install), cause: &str) {
    let revision = install.replicas[0].server.status()["revision"].take();
    install.cluster.wait_for(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps/usher-last-good"));
    let registered = install.configurations();
    let traffic = Traffic::start(&install.cluster.api);
    break_source(install);
    install.roll();
    traffic.finish_without_a_gap(&["batch"]);

    install.kill_all();
    install.add_replicas(2);
    assert_serves(install, "batch");
    assert_eq!(install.configurations(), registered);
    for replica in &install.replicas {
        let status = eventually_ok("the cause in the status", || {
            let status = replica.server.status();
            if status["lastError"].to_string().contains(cause) { Ok(status) } else { Err(status) }
        });
        assert_eq!(status["revision"], revision);
        assert_eq!(replica.server.metric("usher_source_failing", &[]), 1.0);
    }
}

#[test]
fn a_restart_with_a_broken_source_serves_the_last_good_revision() {
    let mut install = Install::start(with_policy(&policy("batch")));
    let broken = with_policy(&policy("other").replace("tolerations", "toleratoins"));
    assert_last_good_revision_survives(&mut install, |install| install.upgrade(&broken), "toleratoins");

    install.upgrade(&with_policy(&policy("mended")));
    install.sync_volumes();
    for replica in &install.replicas {
        eventually("the mended source", || replica.server.status()["lastError"].is_null());
    }
    assert_serves(&install, "mended");
}

#[test]
fn a_restart_while_git_is_gone_serves_the_last_good_revision() {
    let remote = Scratch::with(&[("repository/rules/pool.yaml", &policy("batch"))]);
    for args in [&["init", "--initial-branch=live"][..], &["add", "."], &["commit", "--message=Add the pool"]] {
        let git = tool("git", &["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        git.args(args).env("GIT_CONFIG_GLOBAL", "/dev/null").cwd(remote.join("repository")).ok();
    }
    let url = format!("file://{}", remote.join("repository").display());
    let mut install = Install::start(json!({"policies": {"git": {"url": url, "ref": "live", "path": "rules"}}}));
    let remove = |_: &Install| std::fs::remove_dir_all(remote.join("repository")).unwrap();
    assert_last_good_revision_survives(&mut install, remove, "repository");
}
