//! What policies read from the cluster: fresh, or else a visible error.

use serde_json::{Value, json};

use crate::harness::{Cluster, pod};
use crate::registration::{labelling, policy, try_pod, wait_for_state};
use crate::support::*;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const MICE: &str = "/apis/example.com/v1/mice";

/// A kind whose resource name no convention can guess.
pub fn install_mice(cluster: &Cluster) {
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"kind": "Mouse", "plural": "mice"});
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]});
    cluster.api.post(CRDS, &json!({"metadata": {"name": "mice.example.com"}, "spec": spec})).ok();
    cluster.wait_for(MICE);
    cluster.wait_for("/apis/example.com/v1");
}

/// A policy that notes the expression's value, as JSON, on every pod.
fn noting(lookup: Value, expression: &str) -> String {
    let note = json!({"annotations": {"seen": {"$rego": format!("json.marshal({expression})")}}});
    policy("note", json!({"match": {"kinds": ["Pod"]}, "lookups": [lookup], "mutate": [note]}))
}

fn names_of(kind: &str) -> String {
    format!("[each.metadata.name | some each in cluster.list(\"{kind}\", \"\")]")
}

fn noted(pod: &Value) -> Value {
    serde_json::from_str(pod["metadata"]["annotations"]["seen"].as_str().unwrap()).unwrap()
}

#[track_caller]
fn wait_for_note(cluster: &Cluster, wanted: Value) {
    eventually_ok(&format!("pods to see {wanted}"), || {
        let reply = try_pod(cluster, "default", json!({}));
        if reply.is_success() && noted(&reply.json()) == wanted { Ok(()) } else { Err(reply) }
    });
}

/// Asks usher directly, as the API server may be down.
fn review_in(server: &Server, namespace: &str) -> Value {
    let mut pod = pod("web");
    pod["metadata"]["namespace"] = json!(namespace);
    server.mutate(&admission_review(&pod))
}

fn batch_pool() -> String {
    labelling("batch", json!({"namespaceSelector": {"matchLabels": {"pool": "batch"}}}), "Fail")
}

#[test]
fn a_pod_straight_after_its_namespace_or_claim_gets_the_right_answer_every_time() {
    let cluster = Cluster::start();
    let claim = "cluster.get(\"PersistentVolumeClaim\", input.request.namespace, \"data\").metadata";
    let dir = Scratch::with(&[("policies/a.yaml", &(batch_pool() + &noting(json!("PersistentVolumeClaim"), claim)))]);
    let _server = cluster.serve(dir.usher(&["serve"]));
    for number in 0..100 {
        let namespace = format!("n{number}");
        cluster.add_namespace(&namespace, json!({"pool": "batch"}));
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let claims = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims");
        let claim = cluster.api.post(&claims, &json!({"metadata": {"name": "data"}, "spec": spec})).ok();
        let pod = cluster.api.create_pod(&namespace, &pod("web")).ok();
        assert_eq!(pod["metadata"]["labels"]["batch"], "yes");
        assert_eq!(noted(&pod)["uid"], claim["metadata"]["uid"]);
        assert!(claim["metadata"]["managedFields"].is_array() && noted(&pod)["managedFields"].is_null());
    }
}

#[test]
fn live_reads_are_bounded_and_an_odd_name_is_only_absent() {
    let cluster = Cluster::start();
    let found = "[name | some name in split(input.object.metadata.annotations.names, \",\"); \
                 cluster.get(\"ConfigMap\", \"default\", name)]";
    let dir = Scratch::with(&[("policies/a.yaml", &noting(json!("ConfigMap"), found))]);
    let server = Server::start(dir.usher(&["serve", "--kubeconfig"]).arg(&cluster.kubeconfig));
    cluster.kubectl(&["create", "configmap", "there"]).ok();
    let ask = |names: &str| {
        let mut pod = pod("web");
        pod["metadata"] = json!({"name": "web", "namespace": "default", "annotations": {"names": names}});
        let response = server.post("/mutate?timeout=30s", admission_review(&pod).to_string()).ok()["response"].take();
        (pod, response)
    };

    let (pod, response) = ask("absent,,..,there/,there?x=1,there#,%74here,a b,é,there");
    assert_eq!(noted(&patched(&pod, &response)), json!(["there"]));
    let absent = |count: u32| (0..count).map(|number| format!("c{number}")).collect::<Vec<_>>().join(",");
    assert_eq!(ask(&absent(32)).1["allowed"], true);
    let (_, response) = ask(&absent(33));
    assert!(response["status"]["message"].as_str().unwrap().contains("more than 32 live reads"), "{response}");
}

#[test]
fn only_the_selected_objects_of_the_needed_kinds_are_cached() {
    let cluster = Cluster::start();
    let maps = "/api/v1/namespaces/default/configmaps";
    let add = |name: &str, role: &str| {
        cluster.api.post(maps, &json!({"metadata": {"name": name, "labels": {"role": role}}})).ok()
    };
    // More than a page.
    let mut names: Vec<String> = (0..260).map(|number| format!("c{number:03}")).collect();
    names.iter().for_each(|name| drop(add(name, "policy")));
    add("other", "other");
    let lookup = json!({"kind": "ConfigMap", "selector": {"matchLabels": {"role": "policy"}}});
    let dir = Scratch::with(&[("policies/a.yaml", &noting(lookup, &names_of("ConfigMap")))]);
    let server = cluster.serve(dir.usher(&["serve"]));
    assert_eq!(
        server.status()["caches"],
        json!([{"kind": "ConfigMap", "objects": 260, "ageSeconds": 0, "error": null}])
    );
    assert_eq!(noted(&try_pod(&cluster, "default", json!({})).ok()), json!(names));

    cluster.api.delete(&format!("{maps}/{}", names.remove(0))).ok();
    cluster.api.patch(&format!("{maps}/{}", names.remove(0)), &json!({"metadata": {"labels": null}})).ok();
    add("d", "policy");
    names.push("d".into());
    wait_for_note(&cluster, json!(names));

    dir.write("policies/a.yaml", batch_pool());
    let status = server.wait_for_status("the new policy", |status| status["policies"] == json!(["batch"]));
    assert_eq!(Vec::from_iter(status["caches"].as_array().unwrap().iter().map(|cache| &cache["kind"])), ["Namespace"]);
}

#[test]
fn a_kind_is_empty_until_it_is_installed_and_after_it_is_removed() {
    let cluster = Cluster::start();
    let dir =
        Scratch::with(&[("policies/a.yaml", &noting(json!("example.com/Mouse"), &names_of("example.com/Mouse")))]);
    let server = cluster.serve(dir.usher(&["serve"]));
    assert_eq!(noted(&try_pod(&cluster, "default", json!({})).ok()), json!([]));

    for name in ["first", "second"] {
        install_mice(&cluster);
        cluster
            .api
            .post(MICE, &json!({"apiVersion": "example.com/v1", "kind": "Mouse", "metadata": {"name": name}}))
            .ok();
        wait_for_note(&cluster, json!([name]));

        cluster.api.delete(&format!("{CRDS}/mice.example.com")).ok();
        eventually("the kind to go", || {
            !cluster.api.has(&format!("{CRDS}/mice.example.com")) && !cluster.api.has("/apis/example.com/v1")
        });
        wait_for_note(&cluster, json!([]));
        server.wait_for_status("a healthy cache", |status| status["caches"][0]["error"].is_null());
    }
}

#[test]
fn a_missing_permission_is_named_with_its_fix_and_holds_the_revision_back() {
    let cluster = Cluster::start();
    cluster.add_node("n1", json!({}), json!([]));
    cluster.kubectl(&["create", "serviceaccount", "usher"]).ok();
    let dir = Scratch::with(&[("policies/a.yaml", &labelling("plain", json!({}), "Fail"))]);
    let server =
        Server::start(dir.usher(&["serve", "--kubeconfig"]).arg(cluster.kubeconfig_of_account("default", "usher")));

    dir.write("policies/a.yaml", noting(json!("Node"), &names_of("Node")));
    let status = server.wait_for_status("the error", |status| status["lastError"].is_string());
    let error = status["lastError"].as_str().unwrap();
    for part in
        ["cannot watch Node", "system:serviceaccount:default:usher", "resources: [nodes], verbs: [get, list, watch]"]
    {
        assert!(error.contains(part), "{error}");
    }
    assert_eq!(status["policies"], json!(["plain"]));
    assert!(server.is_ready());

    let values = dir.usher(&["manifests", "--only", "values"]).ok().says("lookups:").says("nodes");
    assert!(!values.stdout.contains("namespaces") && !values.stdout.contains('*'), "{}", values.stdout);
    cluster.apply(&dir.usher(&["manifests", "--only", "rbac", "--namespace", "default"]).ok().stdout);
    let status = server.wait_for_status("the revision", |status| status["policies"] == json!(["note"]));
    assert!(status["lastError"].is_null());
    assert_eq!(server.metric("usher_reload_failures_total", &[]), 1.0);
    assert_eq!(noted(&patched(&pod("web"), &review_in(&server, "default"))), json!(["n1"]));
}

#[test]
fn without_the_api_server_lookups_are_errors_and_with_it_all_recovers() {
    let mut cluster = Cluster::start();
    cluster.add_node("n1", json!({}), json!([]));
    let dir = Scratch::with(&[("policies/a.yaml", &(batch_pool() + &noting(json!("Node"), &names_of("Node"))))]);
    let server = cluster.serve(dir.usher(&["serve"]));
    let refused = |namespace: &str, reason: &str| {
        let response = review_in(&server, namespace);
        let has_reason = response["status"]["message"].as_str().is_some_and(|message| message.contains(reason));
        if response["allowed"] == false && has_reason { Ok(()) } else { Err(response) }
    };

    cluster.stop_apiserver();
    refused("new", "cannot read Namespace new: the API server did not answer").unwrap();
    eventually_ok("the cache to be too old", || refused("default", "cannot watch Node: the API server did not answer"));
    assert!(server.metric("usher_cache_age_seconds", &["kind=\"Node\""]) >= 10.0);
    wait_for_state(&server, "failing");

    cluster.start_apiserver();
    cluster.api.delete("/api/v1/nodes/n1").ok();
    cluster.add_node("n2", json!({}), json!([]));
    cluster.api.patch("/api/v1/namespaces/default", &json!({"metadata": {"labels": {"pool": "batch"}}})).ok();
    wait_for_note(&cluster, json!(["n2"]));
    eventually("the new label", || {
        try_pod(&cluster, "default", json!({})).json()["metadata"]["labels"]["batch"] == "yes"
    });
    wait_for_state(&server, "registered");
    eventually("fresh caches", || server.metric("usher_cache_age_seconds", &[]) == 0.0);
}

#[test]
fn a_lookup_that_cannot_be_read_fails_only_the_policies_that_need_it() {
    let cluster = Cluster::start();
    cluster.install_widgets();
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}});
    cluster.api.post("/apis/example.com/v1/namespaces/default/widgetry", &widget).ok();
    let client = json!({"url": format!("https://127.0.0.1:{}/convert", reserve_port())});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"clientConfig": client, "conversionReviewVersions": ["v1"]}});
    cluster.api.patch(&format!("{CRDS}/widgetry.example.com"), &json!({"spec": {"conversion": conversion}})).ok();
    eventually("the conversion to fail", || !cluster.api.has("/apis/example.com/v2/namespaces/default/widgetry/a"));

    let reading = |mode: &str, conditions: Value| {
        let rule = json!({"require": "count(cluster.list(\"example.com/v2/Widget\", \"\")) >= 0"});
        policy(
            mode,
            json!({"match": conditions, "mode": mode, "lookups": ["example.com/v2/Widget"], "validate": [rule]}),
        )
    };
    let strict = reading("enforce", json!({"kinds": ["Pod"], "objectSelector": {"matchLabels": {"strict": "yes"}}}));
    let policies = labelling("a", json!({}), "Fail") + &reading("shadow", json!({"kinds": ["Pod"]})) + &strict;
    let dir = Scratch::with(&[("policies/a.yaml", &policies)]);
    let server = cluster.serve(dir.usher(&["serve"]));
    assert_eq!(try_pod(&cluster, "default", json!({})).ok()["metadata"]["labels"]["a"], "yes");
    let refused = try_pod(&cluster, "default", json!({"strict": "yes"}));
    refused.fails_with("enforce (policies/a.yaml");
    refused.fails_with("Widget");
    assert!(server.status()["caches"][0]["error"].is_string(), "{}", server.status());
}
