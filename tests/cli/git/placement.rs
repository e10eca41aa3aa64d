//! What `plan`, `explain` and `check` say of pools, room and splits.

use serde_json::{Value, json};

use super::policy;
use super::repository::Repository;
use crate::support::*;

const NODE_POOL: &str = "---\n{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: elastic}, \
    spec: {template: {metadata: {labels: {pool: elastic}}}}}\n";

fn node(name: &str, pool: &str, cores: usize) -> String {
    let status = json!({"allocatable": {"cpu": cores.to_string(), "memory": "16Gi", "pods": "110"}});
    let metadata = json!({"name": name, "labels": {"pool": pool}});
    format!("---\n{}\n", json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}))
}

fn pod_spec() -> Value {
    json!({"containers": [{"name": "a", "image": "a", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}]})
}

fn deployment(name: &str, replicas: usize) -> String {
    let spec = json!({"replicas": replicas, "template": {"metadata": {"labels": {"app": name}}, "spec": pod_spec()}});
    let metadata = json!({"name": name, "namespace": "shop"});
    format!("---\n{}\n", json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}))
}

/// Five large nodes, and a small one with three of its four cores free.
fn cluster() -> String {
    let mut spec = pod_spec();
    spec["nodeName"] = json!("s1");
    spec["containers"][0]["resources"]["requests"] = spec["containers"][0]["resources"]["limits"].clone();
    let metadata = json!({"name": "other", "namespace": "kube-system"});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    let large: String = (1..=5).map(|number| node(&format!("l{number}"), "large", 8)).collect();
    format!("{large}{}{NODE_POOL}---\n{pod}\n", node("s1", "small", 4))
}

fn on(pool: &str) -> String {
    policy("pool", &format!("mutate: [nodeSelector: {{pool: {pool}}}]"))
}

fn plan(apps: &str, edited: &str, format: &str) -> Output {
    let repository = Repository::new();
    repository.commit(&[("apps.yaml", apps), ("cluster.yaml", &cluster()), ("policies/pool.yaml", &on("large"))]);
    repository.dir.write("policies/pool.yaml", edited);
    repository.dir.usher(&["plan", "--from", "HEAD", "apps.yaml", "--resources", "cluster.yaml", "-o", format]).ok()
}

#[test]
fn a_plan_tells_a_typo_from_a_pool_without_nodes_and_from_a_full_one() {
    let template =
        "---\n{apiVersion: usher.dev/v1, kind: NodeTemplate, metadata: {name: gpu}, spec: {labels: {pool: gpu}}}\n";
    for (edited, replicas, effect, words) in [
        (on("elsatic"), 3, Some("unschedulable"), "No pool can make one: elastic does not offer pool=elsatic."),
        (on("elastic"), 3, Some("newNode"), "A pool may make one: elastic."),
        (on("gpu") + template, 3, Some("newNode"), "A pool may make one: gpu."),
        (
            on("large").replace("}]", "}, spread: {over: [rack], required: true}]"),
            3,
            Some("unschedulable"),
            "missing required label",
        ),
        (on("small"), 3, None, "set spec.nodeSelector.pool to small"),
        (on("small"), 4, Some("noRoom"), "no room for 1 of 4 pods on the 1 node that it fits: Insufficient cpu."),
    ] {
        let found = plan(&deployment("web", replicas), &edited, "json").says(words).json();
        assert_eq!(found["workloads"][0]["effects"], json!(Vec::from_iter(effect.into_iter().chain(["changed"]))));
    }
}

#[test]
fn workloads_that_move_compete_for_room_and_the_comment_draws_it() {
    let markdown = plan(&(deployment("api", 2) + &deployment("web", 2)), &on("small"), "markdown");
    let diagram = "```mermaid\nflowchart LR\n  n0[\"pool=large<br>5 nodes<br>CPU 0% to 0%<br>memory 0% to 0%\"]\n  \
        n1[\"pool=small<br>1 node<br>CPU 25% to 100%<br>memory 6% to 25%\"]\n  n0 -->|4 pods| n1\n```";
    markdown.says("1 left without room").says("no room for 1 of 2 pods").says(diagram);
}

#[test]
fn a_plan_shows_each_part_and_its_pods() {
    let parts = "{name: a, share: 60, nodeSelector: {pool: large}}, {name: b, nodeSelector: {pool: small}}";
    let text = plan(&deployment("web", 10), &policy("pool", &format!("mutate: [split: [{parts}]]")), "text");
    let text = text.says("part a (60%, on pool=large): 6 pods").says("part b (the rest, on pool=small): 4 pods");
    text.says("no room for 1 of 4 pods");
}

#[test]
fn explain_folds_like_nodes_and_leaves_out_other_kinds() {
    let policies = on("small") + &block_policy("secrets", "kinds: [Secret]", "mutate: [labels: {a: b}]");
    let dir = Scratch::with(&[("policies/all.yaml", &policies), ("cluster.yaml", &cluster())]);
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": pod_spec()});
    pod["spec"]["initContainers"] = json!([{"name": "i", "image": "i", "resources": {"requests": {"cpu": "3100m"}}}]);
    let explained = dir.usher(&["explain", "-", "--resources", "cluster.yaml"]).stdin(pod.to_string()).ok();
    let explained = explained.says("l1, l2, l3 and 2 more").says("Of 6 nodes, 5 fit before and 0 after.");
    assert!(!explained.says("have no room: Insufficient cpu.").stdout.contains("secrets"));
    let explained = dir.usher(&["explain", "-", "--resources", "cluster.yaml"]).stdin(deployment("web", 5)).ok();
    explained.says("there is no room for 2 of these 5.");
}

#[test]
fn check_warns_of_a_pin_only_where_it_sees_karpenter() {
    let pin = block_policy("pin", "kinds: [Pod], namespaces: [shop]", "mutate: [pinTo: [l1]]");
    let dir = Scratch::with(&[("policies/all.yaml", &pin), ("cluster.yaml", NODE_POOL)]);
    dir.usher(&["check", "--strict"]).ok();
    dir.usher(&["check", "--strict", "--resources", "cluster.yaml"]).run().fails_with("Karpenter makes no node");
}

#[test]
fn the_resilience_pack_knows_each_provider_s_labels() {
    let pack = std::fs::read_to_string(repo("policies/resilience/resilience-settings.yaml")).unwrap();
    for (provider, spot) in [
        ("karpenter", json!({"karpenter.sh/capacity-type": "spot"})),
        ("eks", json!({"eks.amazonaws.com/capacityType": "SPOT"})),
        ("gke", json!({"cloud.google.com/gke-spot": "true"})),
        ("aks", json!({"kubernetes.azure.com/scalesetpriority": "spot"})),
    ] {
        let dir = Scratch::new();
        dir.copy(repo("policies/resilience"), "policies");
        dir.write(
            "policies/resilience-settings.yaml",
            pack.replace("provider: karpenter", &format!("provider: {provider}")),
        );
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": true});
        let labels = json!({"usher.dev/spot": "enabled", "apps.kubernetes.io/pod-index": "1"});
        let metadata = json!({"name": "db-1", "labels": labels, "ownerReferences": [owner]});
        dir.write("default.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: default}}");
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec()});
        let eval = dir.usher(&["eval", "-", "--resources", "default.yaml", "-o", "json"]).stdin(pod.to_string());
        assert_eq!(eval.ok().json()[0]["object"]["spec"]["nodeSelector"], spot);
    }
}
