//! The handshake under tampering, and when the webhooks stay closed.

use serde_json::{Value, json};

use super::{wait_until_armed, with_mutating_policies};
use crate::harness::{Cluster, WEBHOOK_CONFIGURATIONS, pod};
use crate::support::*;

const MARK: &str = "usher.dev/review";
const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicies/usher";
const CALL_FAILED: &str = "failed calling webhook";

fn standing_by(name: &str, rest: &str) -> String {
    policy(name, &format!("failurePolicy: Standby, match: {{kinds: [Pod], namespaces: [shop]}}, {rest}"))
}

fn pool() -> String {
    standing_by("pool", "mutate: [{nodeSelector: {pool: a}}, {nodeSelector: {disk: ssd}, onConflict: deny}]")
}

fn start(policies: &str) -> (Cluster, Scratch, Server) {
    let (cluster, dir) = (with_mutating_policies().start(), Scratch::with(&[("policies/all.yaml", policies)]));
    cluster.add_namespace("shop", json!({}));
    let server = cluster.serve(dir.usher(&["serve"]));
    wait_until_armed(&cluster, &server);
    (cluster, dir, server)
}

fn create(cluster: &Cluster, patch: Value) -> Reply {
    let mut pod = pod("web");
    json_patch::merge(&mut pod, &patch);
    cluster.api.post("/api/v1/namespaces/shop/pods?dryRun=All", &pod)
}

fn kill(server: Server) {
    server.process.signal("KILL");
    server.process.wait();
}

#[track_caller]
fn assert_placed(reply: &Reply, pool: &str) {
    let pod = reply.ok();
    assert_eq!(pod["spec"]["nodeSelector"], json!({"pool": pool, "disk": "ssd"}));
    assert!(["labels", "annotations"].iter().all(|map| pod["metadata"][map][MARK].is_null()), "{pod}");
    assert_eq!(pod["status"]["reason"], Value::Null);
}

fn failure_policies(cluster: &Cluster) -> Vec<Value> {
    let creates_pods = |webhook: &Value| {
        let is_it = |rule: &Value| {
            rule["resources"].to_string().contains("\"pods\"") && rule["operations"].to_string().contains("CREATE")
        };
        webhook["rules"].as_array().unwrap().iter().any(is_it)
    };
    cluster
        .webhooks()
        .unwrap()
        .into_iter()
        .filter(creates_pods)
        .map(|webhook| webhook["failurePolicy"].clone())
        .collect()
}

#[test]
fn while_usher_is_up_it_alone_decides_and_audit_finds_what_standby_could_not_give() {
    let rego = "failurePolicy: Ignore, priority: 1, match: {kinds: [Pod], namespaces: [shop]}, \
        mutate: [nodeSelector: {pool: {$rego: 'lower(\"B\")'}}, tolerations: [key: extra]]";
    let (cluster, dir, server) = start(&(pool() + &policy("computed", rego)));
    let reply = create(&cluster, json!({}));
    assert_placed(&reply, "b");
    assert!(reply.warnings().iter().any(|warning| warning.contains("set spec.nodeSelector.disk to ssd")));
    assert_eq!(server.metric("usher_standby_armed", &[]), 1.0);

    kill(server);
    assert_placed(&cluster.api.create_pod("shop", &pod("web")), "a");
    create(&cluster, json!({"spec": {"nodeSelector": {"disk": "hdd"}}}))
        .fails_with("pool: spec.nodeSelector.disk must be ssd");
    let audit = dir.usher(&["audit", "-n", "shop"]).env("KUBECONFIG", &cluster.kubeconfig).run().exits(1);
    assert!(!audit.says("missing-change").says("added toleration {key: extra}").stdout.contains("disk"));
}

#[test]
fn a_client_that_sends_the_mark_gains_nothing() {
    let (cluster, _dir, server) = start(&pool());
    let in_metadata = ["labels", "annotations"]
        .map(|map| ["asked", "refused", ""].map(|value| json!({"metadata": {map: {MARK: value}}})));
    let in_status = ["usher.dev/asked", "usher.dev/answered"].map(|reason| json!({"status": {"reason": reason}}));
    let marks = [in_metadata.concat(), in_status.into()].concat();
    let conflicting = |mark: &Value| {
        let mut pod = mark.clone();
        pod["spec"] = json!({"nodeSelector": {"disk": "hdd"}});
        pod
    };
    for mark in &marks {
        assert_placed(&create(&cluster, mark.clone()), "a");
        create(&cluster, conflicting(mark)).fails_with("must be ssd");
    }
    kill(server);
    for mark in &marks {
        create(&cluster, mark.clone()).fails_with("may not come with the mark");
        create(&cluster, conflicting(mark)).fails_with("denied request");
    }
}

#[test]
fn a_webhook_that_drops_the_mark_gains_nothing() {
    let (cluster, _dir, server) = start(&pool());
    // A second usher would answer the mark, so another tool has to drop it.
    let pair = crate::harness::Pair::issue();
    let dropper = r#"package system
main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
    "uid": input.request.uid, "allowed": true, "patchType": "JSONPatch", "patch": base64.encode(json.marshal(patch))}}
patch := [{"op": "add", "path": sprintf("/metadata/%s", [map]), "value": {}} |
    some map in split(input.request.object.metadata.name, "-")]
"#;
    let dir = Scratch::with(&[("main.rego", dropper), ("tls.crt", &pair.certificate), ("tls.key", &pair.key)]);
    let address = format!("127.0.0.1:{}", reserve_port());
    let opa = tool(
        "opa",
        &["run", "--server", "--skip-version-check", "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"],
    );
    let _opa = opa.args(["--addr", &address, "main.rego"]).cwd(dir.path()).spawn();
    eventually("OPA", || Http::trusting_all().get(&format!("https://{address}/health")).is_ok());
    let register = |name: &str, reinvocation: &str| {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let webhook = json!({
            "name": "dropper.example.com",
            "clientConfig": {"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(&pair.ca)},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "reinvocationPolicy": reinvocation,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        });
        cluster.api.post(WEBHOOK_CONFIGURATIONS[0], &json!({"metadata": {"name": name}, "webhooks": [webhook]})).ok();
        cluster.sync_webhooks();
    };
    let mut server = Some(server);
    for _ in ["up", "down"] {
        // Configurations run in the order of their names.
        for (name, reinvocation) in [("a", "Never"), ("a", "IfNeeded"), ("z", "Never"), ("z", "IfNeeded")] {
            register(name, reinvocation);
            for dropped in ["annotations", "annotations-labels"] {
                assert_placed(&create(&cluster, json!({"metadata": {"name": dropped}})), "a");
            }
            let conflicting = json!({"metadata": {"name": "annotations"}, "spec": {"nodeSelector": {"disk": "hdd"}}});
            create(&cluster, conflicting).fails_with("denied");
            cluster.api.delete(&format!("{}/{name}", WEBHOOK_CONFIGURATIONS[0])).ok();
        }
        server.take().into_iter().for_each(kill);
    }
}

#[test]
fn without_the_feature_the_policy_acts_as_fail_and_the_status_says_why() {
    let (cluster, dir) = (Cluster::start(), Scratch::with(&[("policies/all.yaml", &pool())]));
    cluster.add_namespace("shop", json!({}));
    let server = cluster.serve(dir.usher(&["serve"]));
    let reason = "the API server does not serve MutatingAdmissionPolicy";
    server.wait_for_status("the reason", |status| status["standby"] == json!({"armed": false, "reason": reason}));
    server.wait_for_log(reason);
    assert_eq!(server.metric("usher_standby_armed", &[]), 0.0);
    assert_placed(&create(&cluster, json!({})), "a");
    dir.usher(&["manifests", "--only", "standby", "--live"])
        .env("KUBECONFIG", &cluster.kubeconfig)
        .run()
        .fails_with("does not serve");
    kill(server);
    create(&cluster, json!({})).fails_with(CALL_FAILED);
}

#[test]
fn the_webhook_is_open_only_while_the_compiled_policies_are_in_effect() {
    let (cluster, dir, server) = start(&pool());
    assert_eq!(failure_policies(&cluster), ["Ignore"]);

    cluster.api.patch(MUTATING, &json!({"spec": {"variables": null}})).ok();
    eventually("the webhook to close", || failure_policies(&cluster) == ["Fail"]);
    eventually("the repair", || failure_policies(&cluster) == ["Ignore"]);

    // This API server does not have the operator.
    dir.write("policies/all.yaml", standing_by("gt", "mutate: [tolerations: [{key: a, operator: Gt, value: '1'}]]"));
    server.wait_for_status("the trial to fail", |status| {
        status["standby"]["reason"]
            .as_str()
            .is_some_and(|reason| reason.contains("failed their trial") && reason.contains("Gt"))
    });
    assert_eq!(failure_policies(&cluster), ["Fail"]);
    eventually("the policy to be withdrawn", || cluster.api.get(MUTATING).ok()["spec"]["variables"].is_null());

    dir.write("policies/all.yaml", pool());
    eventually("the webhook to open", || failure_policies(&cluster) == ["Ignore"]);
    dir.write("policies/all.yaml", pool().replace("Standby", "Fail"));
    eventually("the policy to go", || cluster.api.get(MUTATING).ok()["spec"]["variables"].is_null());
    let validating = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/usher";
    eventually("the rules to go", || {
        cluster.api.get(validating).ok()["spec"]["matchConditions"][0]["expression"] == "false"
    });
    assert_eq!(failure_policies(&cluster), ["Fail"]);
    assert_eq!(server.status()["standby"], Value::Null);
}

#[test]
fn what_cel_cannot_judge_and_all_but_new_pods_wait_for_usher() {
    let (cluster, _dir, server) = start(
        &(pool()
            + &standing_by("guard", "validate: [allowedTolerations: [key: own]]")
            + &policy(
                "rack",
                "failurePolicy: Standby, match: {kinds: [Pod], namespaces: [shop], names: [moved]}, mutate: [{nodeSelector: {rack: a}, onConflict: overwrite}]",
            )),
    );
    cluster.apply("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: safe}, handler: a, scheduling: {tolerations: [key: safe]}}");
    let with = |class: Option<&str>, key: Option<&str>| {
        create(
            &cluster,
            json!({"spec": {"runtimeClassName": class, "tolerations": key.map(|key| [json!({"key": key})])}}),
        )
    };
    eventually("the class", || with(Some("safe"), Some("own")).is_success());
    with(Some("safe"), Some("other")).fails_with("toleration {key: other} is not allowed");
    with(None, Some("other")).fails_with("guard: toleration other is not allowed");
    cluster.api.create_pod("shop", &pod("stored")).ok();

    kill(server);
    assert_placed(&with(Some("safe"), None), "a");
    with(Some("safe"), Some("other")).fails_with(CALL_FAILED);
    let moved =
        json!({"spec": {"runtimeClassName": "safe", "nodeSelector": {"rack": "b"}}, "metadata": {"name": "moved"}});
    create(&cluster, moved).fails_with("only usher can overwrite the node selector rack");
    with(None, Some("other")).fails_with("guard: toleration other is not allowed");
    cluster
        .api
        .patch("/api/v1/namespaces/shop/pods/stored", &json!({"metadata": {"labels": {"a": "b"}}}))
        .fails_with(CALL_FAILED);
}

/// The trial's pod is the one for which costs are estimated, and all policies apply to it.
#[test]
fn the_largest_sets_that_load_pass_their_trial() {
    let (cluster, dir, server) = start(&pool());
    let each =
        |count: usize, entry: &str| Vec::from_iter((0..count).map(|n| entry.replace('#', &n.to_string()))).join(", ");
    let in_one = |rest: &'static str, entry: &'static str| {
        move |count| standing_by("p", &rest.replace('#', &each(count, entry)))
    };
    let in_each = |rest: &'static str| {
        move |count| (0..count).map(|n| standing_by(&format!("p{n}"), &rest.replace('#', &n.to_string()))).collect()
    };
    let sets: [&dyn Fn(usize) -> String; 8] = [
        &in_one(
            "mutate: [tolerations: [#]], validate: [allowedTolerations: []]",
            "{key: k#, effect: NoExecute, tolerationSeconds: 5}",
        ),
        &in_one("validate: [allowedTolerations: [#]]", "key: k#"),
        &in_one("mutate: [nodeAffinity: {required: [#]}]", "{key: k#, operator: In, values: [a, b]}"),
        &in_one(
            "mutate: [nodeAffinity: {preferred: [#]}]",
            "{weight: 1, preference: {matchExpressions: [{key: k#, operator: Exists}]}}",
        ),
        &in_one("mutate: [pinTo: [#]]", "node-#"),
        &in_each(
            "mutate: [tolerations: [{key: pool, value: v#}], nodeSelector: {pool: v#}], validate: [allowedTolerations: []]",
        ),
        &in_each("mutate: [tolerations: [key: k#]], validate: [allowedTolerations: [key: own#]]"),
        &in_each("mutate: [labels: {k#: a}, spread: {over: [k#]}]"),
    ];
    for set in sets {
        let loads = |count: &usize| {
            let output =
                Scratch::with(&[("policies/all.yaml", &set(*count))]).usher(&["manifests", "--only", "values"]).run();
            output.status == 0 || output.fails_with("for the API server's CEL").status == 0
        };
        let most = Vec::from_iter(1..1_500).partition_point(loads);
        println!("{most} of {}", set(1));
        assert!((20..1_499).contains(&most), "{most} of {}", set(1));
        let before = server.status()["revision"].take();
        dir.write("policies/all.yaml", set(most));
        server.wait_for_status("the revision", |status| status["revision"] != before);
        wait_until_armed(&cluster, &server);
    }
}

#[test]
fn a_revision_that_is_too_large_to_save_is_reported_as_registered_and_armed() {
    let mut random = fastrand::Rng::with_seed(1);
    let comments = (0..20_000).map(|_| format!("# {}\n", String::from_iter((0..100).map(|_| random.alphanumeric()))));
    let dir = Scratch::with(&[("policies/all.yaml", &(String::from_iter(comments) + &pool()))]);
    let cluster = with_mutating_policies().start();
    cluster.add_namespace("usher", json!({}));
    let server = cluster.serve(dir.usher(&["serve", "--namespace", "usher"]));
    wait_until_armed(&cluster, &server);
    let status = server.status();
    let error = status["registration"]["error"].as_str().unwrap_or_default();
    assert!(error.contains("cannot save the revision"), "{status}");
    assert_eq!(status["registration"]["revision"], status["revision"]);
    assert_eq!(failure_policies(&cluster), ["Ignore"]);
    assert_eq!(server.metric("usher_standby_armed", &[]), 1.0);
}
