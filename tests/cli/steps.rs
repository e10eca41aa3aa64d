//! Steps that meet each other, or what the object came with.

use serde_json::{Value, json};

use crate::support::*;

/// The entry of `usher eval -o json` for the object, under policies for its kind.
fn evaluate(specs: &[&str], object: &Value, cluster: &[Value]) -> Value {
    let kind = format!("{}/{}", object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let kind = kind.trim_start_matches("v1/");
    let policies = specs
        .iter()
        .zip('a'..)
        .map(|(spec, name)| policy(&name.to_string(), &format!("match: {{kinds: [{kind}]}}, {spec}")));
    let cluster = json!({"apiVersion": "v1", "kind": "List", "items": cluster}).to_string();
    let dir = Scratch::with(&[("policies/all.yaml", &policies.collect::<String>()), ("cluster.json", &cluster)]);
    dir.usher(&["eval", "-o", "json", "--resources", "cluster.json", "-"]).stdin(object.to_string()).run().json()[0]
        .take()
}

fn pod(mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "app", "image": "app:1"}]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "labels": {"team": "a"}}, "spec": spec})
}

#[test]
fn an_added_container_gets_what_other_steps_give_to_each_at_any_priorities() {
    let sidecar = "mutate: [{add: {path: spec.containers, value: {name: log, image: 'log:1'}}}, \
        {forEach: containers, add: {path: volumeMounts, value: {name: logs, mountPath: /logs}}}]";
    let mirror = r#"mutate: [{forEach: containers, when: 'not startswith(input.item.image, "mirror/")', onConflict: overwrite,
        set: {path: image, value: {$rego: 'concat("", ["mirror/", input.item.image])'}}}]"#;
    let container = |name| json!({"name": name, "image": format!("mirror/{name}:1"), "volumeMounts": [{"name": "logs", "mountPath": "/logs"}]});
    for priority in [-1, 0, 1] {
        let mirror = format!("priority: {priority}, {mirror}");
        for specs in [[sidecar, &mirror], [&mirror, sidecar]] {
            let result = evaluate(&specs, &pod(json!({})), &[]);
            assert_eq!(result["object"]["spec"]["containers"], json!(["app", "log"].map(container)), "{result}");
            assert_eq!(json!([result["denials"], result["warnings"]]), json!([[], []]));
        }
    }
}

#[test]
fn a_json_patch_obeys_on_conflict() {
    let team = "/metadata/labels/team";
    for operation in [
        json!({"op": "add", "path": team, "value": "b"}),
        json!({"op": "replace", "path": team, "value": "b"}),
        json!({"op": "copy", "from": "/metadata/name", "path": team}),
        json!({"op": "remove", "path": team}),
    ] {
        let with = |setting: &str| {
            evaluate(&[&format!("mutate: [{{jsonPatch: [{operation}], {setting}}}]")], &pod(json!({})), &[])
        };
        let denials = with("onConflict: deny")["denials"].to_string();
        assert!(denials.contains("metadata.labels.team"), "{operation}: {denials}");
        assert_eq!(with("onConflict: keep")["patch"], json!([]), "{operation}");
        assert_ne!(with("")["object"]["metadata"]["labels"]["team"], "a", "{operation}");
    }
    let new = "mutate: [{jsonPatch: [{op: add, path: /metadata/labels/tier, value: web}], onConflict: deny}]";
    assert_eq!(
        evaluate(&[new], &pod(json!({})), &[])["object"]["metadata"]["labels"],
        json!({"team": "a", "tier": "web"})
    );
}

#[test]
fn the_client_hears_of_placement_that_the_kubelet_or_the_operator_will_not_follow() {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1", "labels": {"pool": "a"}}});
    let warnings = |step: &str, object: &Value| {
        evaluate(&[&format!("mutate: [{step}]")], object, std::slice::from_ref(&node))["warnings"].to_string()
    };
    let named = pod(json!({"nodeName": "n1"}));
    for step in
        ["{nodeSelector: {pool: POOL}}", "{nodeAffinity: {required: [{key: pool, operator: In, values: [POOL]}]}}"]
    {
        assert!(warnings(&step.replace("POOL", "b"), &named).contains("the kubelet will fail the pod"), "{step}");
        assert_eq!(warnings(&step.replace("POOL", "a"), &named), "[]");
    }
    let run = |separate| json!({"apiVersion": "k6.io/v1alpha1", "kind": "TestRun", "metadata": {"name": "a"}, "spec": {"separate": separate}});
    assert!(warnings("{pinTo: [n1]}", &run(true)).contains("k6-operator replaces the runners' affinity"));
    assert_eq!(warnings("{pinTo: [n1]}", &run(false)), "[]");
}

#[test]
fn long_or_capped_seconds_never_pass_for_a_clusters_defaults() {
    let entry = |name: &str, seconds: u32| json!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
    let ok = json!({"key": "ok", "operator": "Exists"});
    let with =
        |first, second| pod(json!({"tolerations": [ok, entry("not-ready", first), entry("unreachable", second)]}));
    let denials = |allowed: Value, object: &Value| {
        evaluate(&[&format!("validate: [{{allowedTolerations: {allowed}}}]")], object, &[])["denials"].to_string()
    };
    assert_eq!(denials(json!([ok]), &with(600, 300)), "[]");
    assert!(denials(json!([ok]), &with(6000, 6000)).contains("tolerationSeconds: 6000} is not allowed"));
    assert!(denials(json!([ok, entry("not-ready", 400)]), &with(600, 600)).contains("not-ready"));
    let step = format!("mutate: [{{tolerations: [{}]}}]", entry("not-ready", 30));
    assert_eq!(evaluate(&[&step], &with(6000, 6000), &[])["patch"], json!([]));
}

#[test]
fn an_expression_finds_a_secrets_key_under_string_data() {
    let step = "mutate: [{when: not input.object.stringData.user, set: {path: stringData.user, value: x}, onConflict: overwrite}]";
    let secret = |data: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": data});
    assert_eq!(evaluate(&[step], &secret(json!({"user": "bWluZQ=="})), &[])["patch"], json!([]));
    assert_eq!(evaluate(&[step], &secret(json!({"other": "eA=="})), &[])["object"]["data"]["user"], "eA==");
}

#[test]
fn a_field_that_is_removed_and_set_anew_has_its_reason() {
    let steps = "mutate: [{remove: spec.dnsPolicy}, {set: {path: spec.dnsPolicy, value: Default}}]";
    assert_eq!(evaluate(&[steps], &pod(json!({})), &[])["changes"][0]["message"], "set spec.dnsPolicy to Default");
}

#[test]
fn a_path_below_the_root_may_be_named_like_a_field_that_no_webhook_may_change() {
    let scaler = |version: &str| {
        let spec =
            json!({"maxReplicas": 2, "scaleTargetRef": {"apiVersion": version, "kind": "Deployment", "name": "a"}});
        json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec})
    };
    for value in ["apps/v1", "{$rego: '\"apps/v1\"'}"] {
        let step =
            format!("at: [spec.scaleTargetRef], set: {{path: apiVersion, value: {value}}}, onConflict: overwrite");
        let result = evaluate(&[&format!("mutate: [{{{step}}}]")], &scaler("apps/v1beta1"), &[]);
        assert_eq!(result["object"], scaler("apps/v1"));
    }

    let claims = |metadata: Value| json!([{"metadata": metadata}]);
    let spec = json!({"volumeClaimTemplates": claims(json!({"name": "data", "namespace": "old"}))});
    let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "a"}, "spec": spec});
    let result = evaluate(&["mutate: [{forEach: spec.volumeClaimTemplates, remove: metadata.namespace}]"], &set, &[]);
    assert_eq!(result["object"]["spec"]["volumeClaimTemplates"], claims(json!({"name": "data"})));
}
