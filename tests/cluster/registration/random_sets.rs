//! Random policy sets, through usher's own registration and through one that sends it everything.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::policy;
use crate::harness::{Cluster, WEBHOOK_CONFIGURATIONS, deployment, pod};
use crate::support::*;

const SETS: usize = 14;
const NAMESPACES: [&str; 2] = ["team-a", "shop"];

/// Each with the root of its path, its plural and a change outside its metadata.
fn resources() -> Vec<(String, &'static str, Value, Value)> {
    let scaled =
        |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "spec": {"replicas": 1}});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"});
    let autoscaler = json!({"spec": {"maxReplicas": 2, "scaleTargetRef": target}});
    let mut idle = deployment("a", json!({"app": "a"}));
    idle["spec"]["replicas"] = 0.into();
    let (replicas, most) = (json!({"spec": {"replicas": 3}}), json!({"spec": {"maxReplicas": 3}}));
    [
        ("/api/v1", "configmaps", json!({}), json!({"data": {"a": "b"}})),
        ("/api/v1", "pods", pod("a"), json!({"spec": {"activeDeadlineSeconds": 9}})),
        ("/apis/apps/v1", "deployments", idle, replicas.clone()),
        ("/apis/autoscaling/v1", "horizontalpodautoscalers", autoscaler.clone(), most.clone()),
        ("/apis/autoscaling/v2", "horizontalpodautoscalers", autoscaler, most),
        ("/apis/example.com/v1", "widgetry", scaled("example.com/v1", "Widget"), replicas.clone()),
        ("/apis/example.com/v2", "widgetry", scaled("example.com/v2", "Widget"), replicas),
    ]
    .map(|(root, plural, object, change)| (root.to_owned(), plural, object, change))
    .into()
}

fn named(object: &Value, name: &str, tier: &str) -> Value {
    let mut object = object.clone();
    object["metadata"] = json!({"name": name, "labels": {"tier": tier}});
    object
}

/// Method, path and body. None changes anything, so that each meets the same stored objects.
fn requests() -> Vec<(&'static str, String, Value)> {
    let mut requests = Vec::new();
    for (namespace, tier) in NAMESPACES.iter().flat_map(|namespace| [(namespace, "live"), (namespace, "test")]) {
        for (root, plural, object, mut change) in resources() {
            let collection = format!("{root}/namespaces/{namespace}/{plural}");
            let stored = format!("{collection}/{tier}");
            requests.push(("POST", collection, named(&object, "new", tier)));
            requests.push(("DELETE", stored.clone(), json!({"dryRun": ["All"]})));
            if ["deployments", "widgetry"].contains(&plural) {
                requests.push(("PATCH", format!("{stored}/scale"), change.clone()));
                requests.push(("PATCH", format!("{stored}/status"), json!({"status": {"replicas": 5}})));
            }
            if plural == "pods" {
                let binding = json!({"metadata": {"name": tier}, "target": {"kind": "Node", "name": "n"}});
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": tier}});
                let debugger = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "debug"}]}});
                requests.push(("POST", format!("{stored}/binding"), binding));
                requests.push(("POST", format!("{stored}/eviction"), eviction));
                requests.push(("POST", format!("{stored}/exec"), json!({})));
                requests.push(("PATCH", format!("{stored}/ephemeralcontainers"), debugger));
            }
            requests.push(("PATCH", stored.clone(), change.clone()));
            change["metadata"] = json!({"labels": {"tier": null}});
            requests.push(("PATCH", stored, change));
        }
        requests.push((
            "POST",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles".into(),
            named(&json!({}), "new", tier),
        ));
        requests.push(("POST", "/api/v1/namespaces".into(), named(&json!({}), &format!("{namespace}2"), tier)));
        requests.push((
            "PATCH",
            format!("/api/v1/namespaces/{namespace}"),
            json!({"metadata": {"labels": {"pool": tier}}}),
        ));
    }
    requests
}

/// Adds some of the conditions that both formats have.
fn narrowed(random: &mut Random, mut conditions: Value, object_selector: &str) -> Value {
    for (field, value) in [
        ("namespaces", json!([random.word("team-a team-* shop")])),
        ("namespaceSelector", json!({"matchLabels": {"pool": "live"}})),
        (
            object_selector,
            json!({"matchExpressions": [{"key": "tier", "operator": random.word("In NotIn"), "values": ["live"]}]}),
        ),
    ] {
        if random.one_in(3) {
            conditions[field] = value;
        }
    }
    conditions
}

fn own_policy(random: &mut Random, name: &str) -> String {
    let (kinds, subresources) = random.pick(&[
        ("ConfigMap Namespace ClusterRole Binding Node", ""),
        ("Pod", "  * exec eviction ephemeralcontainers"),
        ("Deployment", " scale status *"),
        ("HorizontalPodAutoscaler autoscaling/v1/HorizontalPodAutoscaler autoscaling/v2/HorizontalPodAutoscaler", ""),
        ("example.com/Widget example.com/v1/Widget example.com/v2/Widget", "  scale status *"),
    ]);
    let conditions = json!({"kinds": [random.word(kinds)], "operations": random.pick(&[&["CREATE", "UPDATE"][..], &["CREATE", "UPDATE", "DELETE", "CONNECT"]])});
    let mut spec = json!({"match": narrowed(random, conditions, "objectSelector"), "failurePolicy": random.word("Fail Fail Ignore")});
    match random.word(subresources) {
        "" if random.one_in(4) => spec["mutate"] = json!([{"labels": {"tier": "test"}, "onConflict": "deny"}]),
        subresource => {
            spec["validate"] = json!([{"deny": "true"}]);
            if !subresource.is_empty() {
                spec["match"]["subresources"] = json!([subresource]);
            }
        }
    }
    policy(name, spec)
}

fn of_gatekeeper(random: &mut Random, name: &str) -> String {
    let (group, kind) = random.pick(&[
        ("*", "*"),
        ("", "*"),
        ("", "Pod"),
        ("*", "Widget"),
        ("autoscaling", "Scale"),
        ("autoscaling", "HorizontalPodAutoscaler"),
        ("", "PodExecOptions"),
        ("example.com", "*"),
    ]);
    let conditions = narrowed(random, json!({"kinds": [{"apiGroups": [group], "kinds": [kind]}]}), "labelSelector");
    let (api_version, kind, spec) = if random.one_in(3) {
        let spec =
            json!({"location": "metadata.labels.team", "parameters": {"assign": {"value": "a"}}, "match": conditions});
        ("mutations.gatekeeper.sh/v1", "AssignMetadata", spec)
    } else {
        ("constraints.gatekeeper.sh/v1beta1", "NeedsLabels", json!({"match": conditions}))
    };
    format!("---\n{}\n", json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}))
}

/// Every request as it was sent, and again in each version of its kind.
fn register_everything(cluster: &Cluster, server: &Server, ca: &str) {
    for (collection, route) in WEBHOOK_CONFIGURATIONS.iter().zip(["mutate", "validate"]) {
        let versions =
            [("*", "*"), ("autoscaling", "v1"), ("autoscaling", "v2"), ("example.com", "v1"), ("example.com", "v2")];
        let webhooks = versions.iter().enumerate().map(|(number, (group, version))| {
            json!({
                "name": format!("w{number}.example.com"),
                "clientConfig": {"url": format!("{}/{route}", server.webhook), "caBundle": BASE64_STANDARD.encode(ca)},
                "rules": [{"apiGroups": [group], "apiVersions": [version], "resources": ["*/*"], "operations": ["*"]}],
                "matchConditions": [{"name": "a", "expression": "request.userInfo.username == 'tenant'"}],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            })
        });
        cluster
            .api
            .post(collection, &json!({"metadata": {"name": "usher"}, "webhooks": Vec::from_iter(webhooks)}))
            .ok();
    }
    cluster.sync_webhooks();
}

fn unregister(cluster: &Cluster) {
    WEBHOOK_CONFIGURATIONS.iter().for_each(|collection| drop(cluster.api.delete(&format!("{collection}/usher")).ok()));
}

fn refused(cluster: &Cluster) -> Vec<String> {
    let tenant = cluster.api.as_user("tenant");
    let is_refused = |(method, path, body): &(&str, String, Value)| {
        let content_type = if *method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let query = if path.ends_with("exec") { "" } else { "?dryRun=All" };
        let reply = tenant.send(method, &format!("{path}{query}"), content_type, body);
        let is_refused = reply.body.contains("denied the request");
        // An `exec` that is admitted finds no kubelet.
        assert!(is_refused || reply.is_success() || reply.body.contains("host assigned"), "{method} {path}: {reply}");
        is_refused
    };
    requests()
        .iter()
        .filter(|request| is_refused(request))
        .map(|(method, path, body)| format!("{method} {path} {body}"))
        .collect()
}

fn the_control_plane_works(cluster: &Cluster, name: &str) {
    let (joining, node) =
        (cluster.api.as_user("system:bootstrap:abcdef"), cluster.api.as_user(&format!("system:node:{name}")));
    let request = rcgen::CertificateParams::default().serialize_request(&rcgen::KeyPair::generate().unwrap()).unwrap();
    let spec = json!({"signerName": "example.com/a", "usages": ["client auth"], "request": BASE64_STANDARD.encode(request.pem().unwrap())});
    let with = |spec: Value| json!({"metadata": {"name": name}, "spec": spec});
    let requests = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
    joining.post(requests, &with(spec)).ok();
    let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
    let approver = cluster.api.as_user("system:serviceaccount:kube-system:certificate-controller");
    approver.patch(&format!("{requests}/{name}/approval"), &approval).ok();
    node.post("/api/v1/nodes", &with(json!({}))).ok();
    node.patch(&format!("/api/v1/nodes/{name}/status"), &json!({"status": {"capacity": {"pods": "9"}}})).ok();
    node.post("/apis/storage.k8s.io/v1/csinodes", &with(json!({"drivers": []}))).ok();
    node.post("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", &with(json!({}))).ok();
    node.post("/apis/authentication.k8s.io/v1/tokenreviews", &json!({"spec": {"token": "a"}})).ok();

    // For a Service, the API server writes an IPAddress of its own.
    cluster.api.post("/api/v1/namespaces/kube-system/services", &with(json!({"ports": [{"port": 53}]}))).ok();
    cluster.api.post("/apis/apps/v1/namespaces/kube-system/deployments", &deployment(name, json!({"app": name}))).ok();
    let pods = format!("/api/v1/namespaces/kube-system/pods?labelSelector=app={name}");
    eventually("the controllers to make a pod", || !cluster.api.list(&pods).is_empty());
}

#[test]
fn a_request_is_refused_exactly_if_the_engine_refuses_it_and_an_outage_spares_the_control_plane() {
    let (mut cluster, mut random, dir) = (Cluster::with().controllers().start(), Random::new(), Scratch::new());
    cluster.install_widgets();
    for (namespace, pool) in NAMESPACES.iter().zip(["live", "test"]) {
        cluster.add_namespace(namespace, json!({"pool": pool}));
        for (root, plural, object, _) in resources().iter().filter(|(root, ..)| root.ends_with("v1")) {
            for tier in ["live", "test"] {
                cluster.api.post(&format!("{root}/namespaces/{namespace}/{plural}"), &named(object, tier, tier)).ok();
            }
        }
    }
    dir.copy(repo("tests/data/gatekeeper/labels.yaml"), "policies/template.yaml");
    let mut refusals = 0;
    for set in 0..SETS {
        let mut documents: String = (0..4).map(|number| own_policy(&mut random, &format!("p{number}"))).collect();
        documents.extend((0..set % 3).map(|number| of_gatekeeper(&mut random, &format!("g{number}"))));
        dir.write("policies/all.yaml", &documents);
        let check = dir.usher(&["check"]).run();
        assert!(check.status == 0, "{documents}{check}");

        let server = Server::start(dir.usher(&["serve", "--kubeconfig"]).arg(&cluster.kubeconfig));
        register_everything(&cluster, &server, &dir.read("certs/ca.crt"));
        let by_the_engine = refused(&cluster);
        unregister(&cluster);

        let server = cluster.serve(dir.usher(&["serve"]));
        let registered = refused(&cluster);
        let only_in =
            |one: &[String], other: &[String]| Vec::from_iter(one.iter().filter(|each| !other.contains(each)).cloned());
        let (missed, added) = (only_in(&by_the_engine, &registered), only_in(&registered, &by_the_engine));
        assert!(missed.is_empty() && added.is_empty(), "missed {missed:#?}, added {added:#?} under\n{documents}");
        refusals += registered.len();

        drop(server);
        the_control_plane_works(&cluster, &format!("set-{set}"));
        unregister(&cluster);
    }
    assert!((SETS * 5..SETS * requests().len() / 2).contains(&refusals), "{refusals} refusals");

    // The widest policies there are.
    let assign = "spec: {location: metadata.labels.team, parameters: {assign: {value: a}}}";
    let widest = [
        ("mutations.gatekeeper.sh/v1, kind: AssignMetadata, metadata: {name: a}", assign),
        ("constraints.gatekeeper.sh/v1beta1, kind: NeedsLabels, metadata: {name: b}", ""),
    ];
    dir.write(
        "policies/all.yaml",
        widest.map(|(head, spec)| format!("---\n{{apiVersion: {head}, {spec}}}\n")).concat(),
    );
    drop(cluster.serve(dir.usher(&["serve"])));
    cluster.api.create_pod("shop", &pod("web")).fails_with("failed calling webhook");
    the_control_plane_works(&cluster, "widest");
    cluster.restart_apiserver();
    the_control_plane_works(&cluster, "restarted");
}
