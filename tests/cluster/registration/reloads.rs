//! Reloads while the API server is calling.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::{labelling, policy, try_pod};
use crate::harness::{Cluster, pod};
use crate::support::*;

#[test]
fn the_registration_follows_the_policies_and_the_clusters_names_for_kinds() {
    let cluster = Cluster::start();
    let dir = Scratch::with(&[("policies/a.yaml", &labelling("a", json!({}), "Fail"))]);
    let server = cluster.serve(dir.usher(&["serve"]));
    let names = |resource: &str| {
        cluster.wait_for_webhooks(|webhooks| {
            !webhooks.is_empty() && webhooks.iter().all(|webhook| webhook["rules"][0]["resources"] == json!([resource]))
        });
    };

    let spec = json!({"match": {"kinds": ["example.com/Mouse"]}, "mutate": [{"labels": {"a": "yes"}}]});
    dir.write("policies/a.yaml", policy("a", spec));
    names("mouses");
    crate::lookups::install_mice(&cluster);
    names("mice");
    let mouse = json!({"apiVersion": "example.com/v1", "kind": "Mouse", "metadata": {"name": "m"}});
    assert_eq!(cluster.api.post("/apis/example.com/v1/mice", &mouse).ok()["metadata"]["labels"]["a"], "yes");
    dir.usher(&["manifests", "--live", "--kubeconfig"]).arg(&cluster.kubeconfig).ok().says("mice");

    server.stop();
    try_pod(&cluster, "default", json!({})).ok();
}

#[test]
fn under_fifty_reloads_every_pod_has_exactly_one_revisions_changes() {
    let stamp = |name: &str, number: u32| {
        policy(name, json!({"match": {"kinds": ["Pod"]}, "mutate": [{"labels": {name: number.to_string()}}]}))
    };
    let revision = |number| stamp("a", number) + &stamp("b", number);
    let cluster = Cluster::start();
    let dir = Scratch::with(&[("policies/all.yaml", &revision(0))]);
    let server = cluster.serve(dir.usher(&["serve"]));
    let create = || cluster.api.create_pod("default", &pod("web-")).ok()["metadata"]["labels"].take();

    let reload = || {
        for number in 1..=50 {
            let failures = server.metric("usher_reload_failures_total", &[]);
            let text = match number % 6 {
                2 => revision(number).replace("labels", "lables"),
                4 => String::new(),
                _ => revision(number),
            };
            // For a moment the file is half written, and valid.
            dir.write("policies/all.yaml", stamp("a", number));
            dir.write("policies/all.yaml", &text);
            if text == revision(number) {
                eventually("the revision", || create()["a"] == number.to_string().as_str());
            } else {
                eventually("the failure", || server.metric("usher_reload_failures_total", &[]) > failures);
            }
        }
    };
    std::thread::scope(|scope| {
        let reloading = scope.spawn(reload);
        while !reloading.is_finished() {
            create();
            std::thread::sleep(Duration::from_millis(20));
        }
    });

    let mut seen = BTreeSet::new();
    for pod in cluster.api.list("/api/v1/namespaces/default/pods") {
        let labels = &pod["metadata"]["labels"];
        assert_eq!(labels["a"], labels["b"]);
        seen.insert(labels["a"].as_str().unwrap().parse::<u32>().unwrap());
    }
    assert_eq!(seen, (0..=50).filter(|number| !matches!(number % 6, 2 | 4)).collect());
}
