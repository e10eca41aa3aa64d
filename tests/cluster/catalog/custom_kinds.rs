//! Schemas that come from the cluster.

use serde_json::{Value, json};

use super::samples::{collection, path_of};
use crate::harness::{Cluster, pod};
use crate::support::*;

fn schema(fields: &str) -> String {
    format!("{{type: object, properties: {{spec: {{type: object, description: words, properties: {{{fields}}}}}}}}}")
}

const FIELDS: &str = "size: {type: integer, default: 3}, \
    tier: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}, \
    monitorSelector: {type: object, properties: {matchLabels: {type: object, additionalProperties: {type: string}}}}";

#[test]
fn the_server_follows_a_crd_past_a_broken_api_group() {
    let cluster = Cluster::start();
    let spec = json!({"group": "broken.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "missing"}});
    let broken = json!({"metadata": {"name": "v1.broken.example.com"}, "spec": spec});
    cluster.api.post("/apis/apiregistration.k8s.io/v1/apiservices", &broken).ok();
    let cache = |name: &str, spec: Value| json!({"apiVersion": "example.com/v1", "kind": "Cache", "metadata": {"name": name}, "spec": spec});
    let old = cache("old", json!({}));
    cluster.install_crd(&crd_for(&old, &schema(FIELDS)));
    cluster.api.post(&collection(&old), &old).ok();
    let steps = "match: {kinds: [example.com/Cache]}, mutate: [set: {path: spec.colour, value: red}, set: {path: spec.tier, value: a}, \
        set: {path: spec.monitorSelector, value: {matchLabels: {a: b}}}]";
    let others = "match: {kinds: [Pod, broken.example.com/Thing]}, mutate: [labels: {a: b}]";
    let dir = Scratch::with(&[
        ("policies/caches.yaml", &policy("caches", steps)),
        ("policies/others.yaml", &policy("others", others)),
    ]);
    let server = cluster.serve(dir.usher(&["serve"]));
    assert_eq!(cluster.api.create_pod("default", &pod("a")).ok()["metadata"]["labels"]["a"], "b");

    let finding = "a Cache has no field `colour` in `spec`";
    server.wait_for_status("the finding", |status| status["findings"].to_string().contains(finding));
    server.wait_for_log(finding);
    let create = |spec| cluster.api.post(&format!("{}?dryRun=All", collection(&old)), &cache("new", spec));
    let reply = create(json!({"monitorSelector": {}}));
    assert_eq!(reply.ok()["spec"], json!({"size": 3, "tier": "a", "monitorSelector": {}}));
    assert!(reply.warnings().concat().contains("left out spec.colour"), "{:?}", reply.warnings());
    let updated = cluster.api.patch(&path_of(&old), &json!({"spec": {"size": 4}})).ok();
    assert_eq!(updated["spec"], json!({"size": 4}));

    cluster.install_crd(&crd_for(&old, &schema(&format!("{FIELDS}, colour: {{type: string}}"))));
    server.wait_for_status("the finding to go", |status| !status["findings"].to_string().contains(finding));
    eventually("the new field", || create(json!({})).ok()["spec"]["colour"] == "red");
}

#[test]
fn the_commands_read_schemas_from_the_cluster_and_save_them() {
    let cluster = Cluster::start();
    cluster.add_node("n1", json!({"pool": "a"}), json!([]));
    let cache = json!({"apiVersion": "example.com/v1", "kind": "Cache", "metadata": {"name": "a"}, "spec": {}});
    cluster.install_crd(&crd_for(&cache, &schema(FIELDS)));
    eventually("the schema", || cluster.api.get("/openapi/v3").body.contains("example.com"));
    let dir = Scratch::new();
    let with = |spec: &str, args: &[&str]| {
        dir.write("policies/a.yaml", policy("a", &format!("failurePolicy: Ignore, {spec}")));
        dir.usher(args).env("KUBECONFIG", &cluster.kubeconfig).stdin(cache.to_string()).run()
    };
    let misspelt = "match: {kinds: [example.com/Cache]}, validate: [deny: input.object.spec.sise > 5]";
    with(misspelt, &["check"]).exits(0);
    with(misspelt, &["check", "--live"]).exits(1).says("did you mean `size`?");
    with("match: {kinds: [example.com/Queue]}, mutate: [labels: {a: b}]", &["check", "--live"])
        .exits(1)
        .says("Queue is not installed");
    let selecting =
        "match: {kinds: [Pod], namespaceSelector: {matchLabels: {team: a}}}, mutate: [nodeSelector: {pool: b}]";
    with(selecting, &["check", "--live"]).exits(0).says("no namespace").says("no node");
    with(
        "match: {kinds: [Pod], namespaces: [default]}, mutate: [nodeSelector: {pool: a}]",
        &["check", "--live", "--strict"],
    )
    .exits(0);

    // The kind has no namespace, and its default counts.
    let in_namespace = "match: {kinds: [example.com/Cache], namespaces: [default]}, validate: [deny: 'true']";
    let too_small =
        "match: {kinds: [example.com/Cache]}, validate: [{deny: input.object.spec.size == 3, message: too small}]";
    with(in_namespace, &["eval", "--live", "-"]).exits(0);
    with(too_small, &["eval", "--live", "-"]).exits(1).says("too small");

    let saved = with(misspelt, &["schema", "--crds", "--live"]).exits(0).stdout;
    assert!(!saved.contains("words"), "{saved}");
    dir.write("policies/crds.yaml", saved);
    with(misspelt, &["check"]).exits(1).says("did you mean `size`?");
    with(in_namespace, &["eval", "-"]).exits(0);
    with(too_small, &["eval", "-"]).exits(1).says("too small");
}
