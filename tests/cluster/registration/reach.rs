//! Where the API server's selectors and names mean something other than a policy's.

use serde_json::{Value, json};

use super::policy;
use crate::harness::Cluster;
use crate::support::*;

const NAMESPACES: &str = "/api/v1/namespaces";
const CLUSTER_ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const ATTACHMENTS: &str = "network-attachment-definitions";
const UNREACHABLE: &str = "failed calling webhook";

/// A constraint that asks for the label `owner`.
fn constraint(conditions: Value) -> String {
    let spec = json!({"match": conditions, "parameters": {"keys": ["owner"]}});
    let api_version = "constraints.gatekeeper.sh/v1beta1";
    let document = json!({"apiVersion": api_version, "kind": "NeedsLabels", "metadata": {"name": "a"}, "spec": spec});
    format!("---\n{document}\n")
}

fn serve(cluster: &Cluster, dir: &Scratch, documents: &[String]) -> Server {
    dir.write("policies/all.yaml", documents.concat());
    cluster.serve(dir.usher(&["serve"]))
}

fn create(cluster: &Cluster, collection: &str, metadata: Value) -> Reply {
    cluster.api.post(&format!("{collection}?dryRun=All"), &json!({"metadata": metadata}))
}

fn config_map(cluster: &Cluster, namespace: &str) -> Reply {
    create(cluster, &format!("{NAMESPACES}/{namespace}/configmaps"), json!({"name": "a"}))
}

/// Also removes `owner`, as an update is refused only for a violation that is new.
fn relabel(cluster: &Cluster, namespace: &str, mut labels: Value) -> Reply {
    labels["owner"] = Value::Null;
    cluster.api.patch(&format!("{NAMESPACES}/{namespace}?dryRun=All"), &json!({"metadata": {"labels": labels}}))
}

fn attachment(cluster: &Cluster, namespace: &str) -> Reply {
    let object =
        json!({"apiVersion": "example.com/v1", "kind": "NetworkAttachmentDefinition", "metadata": {"name": "a"}});
    cluster.api.post(&format!("/apis/example.com/v1/namespaces/{namespace}/{ATTACHMENTS}?dryRun=All"), &object)
}

/// One control plane serves all the parts, as it is slow to start.
#[test]
fn usher_is_sent_what_a_policy_matches_and_an_outage_spares_the_rest() {
    let cluster = Cluster::start();
    cluster.add_namespace("team-a", json!({"pool": "batch", "owner": "a"}));
    cluster.add_namespace("shop", json!({"owner": "a"}));
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{ATTACHMENTS}.example.com")},
        "spec": {
            "group": "example.com", "scope": "Namespaced",
            "names": {"kind": "NetworkAttachmentDefinition", "plural": ATTACHMENTS},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    cluster.apply(&definition.to_string());
    eventually("the custom kind is served", || attachment(&cluster, "shop").is_success());
    let dir = Scratch::new();
    dir.copy(repo("tests/data/gatekeeper/labels.yaml"), "policies/template.yaml");

    namespaces_that_lose_a_label_or_have_no_name_yet(&cluster, &dir);
    constraints_with_a_namespace_selector(&cluster, &dir);
    constraints_with_namespaces_or_a_scope(&cluster, &dir);
    a_kind_of_any_group(&cluster, &dir);
}

fn namespaces_that_lose_a_label_or_have_no_name_yet(cluster: &Cluster, dir: &Scratch) {
    let refusing = |name: &str, mut conditions: Value| {
        conditions["kinds"] = json!(["Namespace"]);
        policy(name, json!({"match": conditions, "validate": [{"require": "input.object.metadata.labels.owner"}]}))
    };
    let batch = json!({"matchLabels": {"pool": "batch"}});
    let both = json!({"namespaceSelector": batch, "objectSelector": {"matchLabels": {"tier": "live"}}});
    let marking =
        json!({"match": {"kinds": ["Namespace"], "namespaces": ["lab-*"]}, "mutate": [{"labels": {"lab": "yes"}}]});
    let documents = [
        refusing("pooled", json!({"namespaceSelector": batch})),
        refusing("reserved", json!({"namespaces": ["ops-*"]})),
        policy("marking", marking),
    ];
    let server = serve(cluster, dir, &documents);
    let generate = |prefix: &str| create(cluster, NAMESPACES, json!({"generateName": prefix}));
    relabel(cluster, "team-a", json!({"pool": null})).fails_with("pooled");
    relabel(cluster, "shop", json!({"pool": "batch"})).fails_with("pooled");
    generate("ops-").fails_with("reserved");
    assert_eq!(generate("lab-").ok()["metadata"]["labels"]["lab"], "yes");
    server.stop();
    relabel(cluster, "shop", json!({})).ok();
    generate("shop-").ok();

    // One selector holds before the change, and the other after it.
    let server = serve(cluster, dir, &[refusing("crossed", both)]);
    relabel(cluster, "team-a", json!({"pool": null, "tier": "live"})).fails_with("crossed");
    server.stop();
}

fn constraints_with_a_namespace_selector(cluster: &Cluster, dir: &Scratch) {
    let pooled = constraint(json!({"namespaceSelector": {"matchLabels": {"pool": "batch"}}}));
    let server = serve(cluster, dir, &[pooled]);
    relabel(cluster, "team-a", json!({"pool": null})).fails_with("add the label owner");
    server.stop();
    relabel(cluster, "shop", json!({})).ok();
    config_map(cluster, "shop").ok();
}

fn constraints_with_namespaces_or_a_scope(cluster: &Cluster, dir: &Scratch) {
    let custom = json!([{"apiGroups": ["example.com"], "kinds": ["*"]}]);
    // Whether it matches: in team-a a ConfigMap and a custom object, then a ClusterRole and the Namespace team-a;
    // in shop a ConfigMap and a custom object, then the Namespace shop.
    let cases = [
        (json!({"namespaces": ["team-a"]}), [1, 1, 1, 1, 0, 0, 0]),
        (json!({"namespaces": ["team-*"]}), [1, 1, 1, 1, 0, 0, 0]),
        (json!({"namespaces": ["kube-system"]}), [0, 0, 1, 0, 0, 0, 0]),
        (json!({"namespaces": ["team-a"], "kinds": custom}), [0, 1, 0, 0, 0, 0, 0]),
        (json!({"scope": "Cluster"}), [0, 0, 1, 1, 0, 0, 1]),
        (json!({"scope": "Namespaced", "excludedNamespaces": ["shop"]}), [1, 1, 0, 0, 0, 0, 0]),
    ];
    for (conditions, expected) in cases {
        let refused_with = |reason: &str| {
            let replies = [
                config_map(cluster, "team-a"),
                attachment(cluster, "team-a"),
                create(cluster, CLUSTER_ROLES, json!({"name": "a"})),
                relabel(cluster, "team-a", json!({})),
                config_map(cluster, "shop"),
                attachment(cluster, "shop"),
                relabel(cluster, "shop", json!({})),
            ];
            replies.map(|reply| {
                assert!(reply.is_success() || reply.body.contains(reason), "{conditions}: {reply}");
                u8::from(!reply.is_success())
            })
        };
        let server = serve(cluster, dir, &[constraint(conditions.clone())]);
        assert_eq!(refused_with("add the label owner"), expected, "{conditions}");
        server.stop();
        assert_eq!(refused_with(UNREACHABLE), expected, "{conditions}, in an outage");
    }
}

fn a_kind_of_any_group(cluster: &Cluster, dir: &Scratch) {
    let kinds = json!([{"apiGroups": ["*"], "kinds": ["NetworkAttachmentDefinition", "ConfigMap"]}]);
    let server = serve(cluster, dir, &[constraint(json!({"kinds": kinds, "namespaces": ["team-a"]}))]);
    attachment(cluster, "team-a").fails_with("add the label owner");
    config_map(cluster, "team-a").fails_with("add the label owner");
    server.stop();
    attachment(cluster, "team-a").fails_with(UNREACHABLE);
    attachment(cluster, "shop").ok();
    config_map(cluster, "shop").ok();
    create(cluster, &format!("{NAMESPACES}/team-a/secrets"), json!({"name": "a"})).ok();
    create(cluster, CLUSTER_ROLES, json!({"name": "a"})).ok();
}
