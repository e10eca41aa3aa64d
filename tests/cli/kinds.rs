//! CRDs, profiles and versions in the commands.

use serde_json::{Value, json};

use crate::support::*;

fn object(version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a", "namespace": "default"}, "spec": spec})
}

fn cache(spec: Value) -> Value {
    object("example.com/v1", "Cache", spec)
}

fn pod(mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "app", "image": "app:1"}]);
    object("v1", "Pod", spec)
}

/// `usher eval -o json` under one policy, which other documents follow.
fn eval(spec: &str, others: &[&Value], input: &Value, flags: &[&str]) -> Output {
    let others = String::from_iter(others.iter().map(|document| format!("---\n{document}\n")));
    let dir = Scratch::with(&[("policies/a.yaml", &(policy("a", spec) + &others))]);
    dir.usher(&["eval", "-o", "json", "-"]).args(flags).stdin(input.to_string()).run()
}

#[test]
fn a_result_keeps_the_default_tolerations_that_the_api_server_would_not_add_again() {
    let seconds = |toleration: &str| {
        let spec = format!("match: {{kinds: [Pod]}}, mutate: [tolerations: [{toleration}]]");
        let result = eval(&spec, &[], &pod(json!({})), &[]).exits(0).json();
        let tolerations = result[0]["object"]["spec"]["tolerations"].as_array().unwrap();
        Value::from_iter(tolerations.iter().map(|each| each["tolerationSeconds"].clone()))
    };
    assert_eq!(seconds("{operator: Exists, effect: NoExecute, tolerationSeconds: 30}"), json!([300, 300, 30]));
    assert_eq!(seconds("{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 30}"), json!([30]));
}

#[test]
fn a_request_that_the_registration_leaves_out_is_not_judged() {
    let (refusing, mut pod) = ("match: {kinds: [Pod]}, validate: [{deny: 'true', message: never}]", pod(json!({})));
    eval(refusing, &[], &pod, &[]).exits(1).says("never");
    eval(refusing, &[], &pod, &["--exclude-namespace", "default"]).exits(0);
    pod["metadata"]["namespace"] = json!("kube-system");
    eval(refusing, &[], &pod, &[]).exits(0);
}

#[test]
fn a_crd_in_the_input_says_the_scope() {
    let mut cache = cache(json!({}));
    cache["metadata"] = json!({"name": "a"});
    let spec = "match: {kinds: [example.com/Cache], namespaces: [default]}, validate: [{deny: 'true', message: never}]";
    eval(spec, &[], &json!({"apiVersion": "v1", "kind": "List", "items": [crd_for(&cache, OPEN_SCHEMA), cache]}), &[])
        .exits(0);
}

#[test]
fn another_version_is_converted_only_where_that_is_a_renaming() {
    let scaler = object("autoscaling/v1", "HorizontalPodAutoscaler", json!({"maxReplicas": 9}));
    let rule = |kind| {
        format!(
            "match: {{kinds: [{kind}]}}, validate: [{{deny: input.object.spec.maxReplicas > 5, message: too many}}]"
        )
    };
    eval(&rule("autoscaling/v2/HorizontalPodAutoscaler"), &[], &scaler, &[]).exits(2).says("which usher cannot do");
    let (cache, rule) = (cache(json!({"maxReplicas": 9})), rule("example.com/v2/Cache"));
    eval(&rule, &[], &cache, &[]).exits(2).says("give the CRD");
    let mut crd = crd_for(&cache, OPEN_SCHEMA);
    let mut second = crd["spec"]["versions"][0].clone();
    second["name"] = json!("v2");
    crd["spec"]["versions"].as_array_mut().unwrap().push(second);
    eval(&rule, &[&crd], &cache, &[]).exits(1).says("too many");
    crd["spec"]["conversion"] = json!({"strategy": "Webhook"});
    eval(&rule, &[&crd], &cache, &[]).exits(2).says("which usher cannot do");
}

#[test]
fn an_empty_selector_of_a_custom_kind_is_kept() {
    let spec = "match: {kinds: [example.com/Cache]}, mutate: [set: {path: spec.serviceMonitorSelector, value: {matchLabels: {a: b}}}]";
    assert_eq!(eval(spec, &[], &cache(json!({"serviceMonitorSelector": {}})), &[]).json()[0]["patch"], json!([]));
    assert_ne!(eval(spec, &[], &cache(json!({})), &[]).json()[0]["patch"], json!([]));
}

#[test]
fn an_argo_template_does_not_escape_an_allow_list() {
    let templates =
        json!({"templates": [{"name": "a", "tolerations": [{"key": "gpu"}], "nodeSelector": {"pool": "gpu"}}]});
    let workflow = object("argoproj.io/v1alpha1", "Workflow", templates);
    for rule in ["allowedTolerations: [{key: batch}]", "allowedNodeSelector: {pool: [batch]}"] {
        let spec = format!("match: {{kinds: [argoproj.io/Workflow]}}, validate: [{rule}]");
        eval(&spec, &[], &workflow, &[]).exits(1).says("gpu").says("is not allowed");
    }
}

#[test]
fn a_step_with_at_writes_where_the_operator_has_the_field() {
    let affinity = "nodeAffinity: {required: [{key: a, operator: Exists}]}";
    for (version, kind, step, pointer) in [
        ("postgresql.cnpg.io/v1", "Cluster", format!("at: [spec.affinity], {affinity}"), "/spec/affinity/nodeAffinity"),
        (
            "sparkoperator.k8s.io/v1beta2",
            "SparkApplication",
            "at: [spec.driver], labels: {a: b}".into(),
            "/spec/driver/labels",
        ),
        (
            "argoproj.io/v1alpha1",
            "Rollout",
            "at: [spec.template.spec], labels: {a: b}".into(),
            "/spec/template/metadata/labels",
        ),
    ] {
        let spec = format!("match: {{kinds: [{version}/{kind}]}}, mutate: [{{{step}}}]");
        let result = eval(&spec, &[], &object(version, kind, json!({})), &[]).exits(0).json();
        assert!(result[0]["object"].pointer(pointer).is_some(), "{result}");
    }
}

#[test]
fn a_users_profile_replaces_the_embedded_one() {
    let profile = yaml(
        "{apiVersion: usher.dev/v1, kind: KindProfile, metadata: {name: a}, spec: {kinds: [k6.io/TestRun], pods: [spec: spec.workers.*]}}",
    );
    let run = object("k6.io/v1alpha1", "TestRun", json!({"workers": {"a": {}, "b": {}}}));
    let result = eval("match: {kinds: [k6.io/TestRun]}, mutate: [nodeSelector: {a: b}]", &[&profile], &run, &[]).json();
    let placed = json!({"nodeSelector": {"a": "b"}});
    assert_eq!(result[0]["object"]["spec"], json!({"workers": {"a": placed, "b": placed}}));
}

#[test]
fn a_toleration_may_compare_numbers() {
    let node = |name: &str, level: &str| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"taints": [{"key": "sla", "value": level, "effect": "NoSchedule"}]}});
    let spec = "match: {kinds: [Pod]}, mutate: [tolerations: [{key: sla, operator: Gt, value: '900'}]], validate: [schedulable: true]";
    for (level, status) in [("950", 0), ("900", 1), ("0950", 1), ("high", 1)] {
        let input = json!({"apiVersion": "v1", "kind": "List", "items": [node("n1", level), pod(json!({}))]});
        eval(spec, &[], &input, &[]).exits(status).says(if status == 0 { r#""Gt""# } else { "untolerated taint" });
    }
}

#[test]
fn a_field_that_the_cluster_would_drop_or_refuse_is_not_written() {
    let crd = crd_for(
        &cache(json!({})),
        "{type: object, properties: {spec: {type: object, properties: {size: {type: integer, maximum: 5}}}}}",
    );
    let set = |path: &str| {
        let spec = format!("match: {{kinds: [example.com/Cache]}}, mutate: [set: {{path: {path}, value: 9}}]");
        eval(&spec, &[&crd], &cache(json!({})), &[])
    };
    assert_eq!(set("spec.sise").exits(0).says("left out spec.sise").json()[0]["patch"], json!([]));
    set("spec.size").exits(1).says("spec.size has to be at most 5");
    let newer = "match: {kinds: [Pod]}, mutate: [set: {path: spec.workloadRef.name, value: a}]";
    eval(newer, &[], &pod(json!({})), &[]).exits(0).says("left out spec.workloadRef.name");
    let profile = yaml(
        "{apiVersion: usher.dev/v1, kind: KindProfile, metadata: {name: a}, spec: {kinds: [Pod], newFields: [spec.workloadRef]}}",
    );
    assert_eq!(eval(newer, &[&profile], &pod(json!({})), &[]).json()[0]["object"]["spec"]["workloadRef"]["name"], "a");
}

#[test]
fn the_common_forms_of_old_self_make_a_field_immutable() {
    let spec =
        "match: {kinds: [example.com/Cache]}, mutate: [{set: {path: spec.tier, value: a}, onConflict: overwrite}]";
    let dir = Scratch::with(&[("old.json", &cache(json!({"tier": "b"})).to_string())]);
    let old = dir.join("old.json");
    for (rule, is_immutable) in [
        ("self == oldSelf", true),
        ("self.tier == oldSelf.tier", true),
        ("!has(oldSelf.tier) || has(self.tier)", true),
        ("oldSelf.tier == '' || oldSelf.tier == self.tier", true),
        ("self.other == oldSelf.other", false),
        ("self.tier.size() >= oldSelf.tier.size()", false),
    ] {
        let schema = format!(
            "{{type: object, properties: {{spec: {{type: object, properties: {{tier: {{type: string}}}}, x-kubernetes-validations: [{{rule: {}}}]}}}}}}",
            json!(rule)
        );
        let result = eval(
            spec,
            &[&crd_for(&cache(json!({})), &schema)],
            &cache(json!({"tier": "c"})),
            &["--old", old.to_str().unwrap()],
        )
        .json();
        assert_eq!(result[0]["patch"] == json!([]), is_immutable, "{rule}");
    }
}

#[test]
fn a_crd_that_cannot_be_used_is_an_error_that_says_why() {
    let good = crd_for(&cache(json!({})), OPEN_SCHEMA);
    let deep = (0..55).fold(json!({"type": "string"}), |inner, _| json!({"type": "array", "items": inner}));
    let wide = json!({"type": "object", "properties": Value::from_iter((0..200_001).map(|index| (format!("f{index}"), json!({}))))});
    let schema = "/spec/versions/0/schema/openAPIV3Schema";
    for (pointer, value, reason) in [
        (schema, json!({"type": "object", "properties": {"spec": {"$ref": "#"}}}), "has a `$ref`"),
        (schema, deep, "nests them over 50 deep"),
        (schema, wide, "over 200000 fields"),
        (schema, json!("text"), "lacks its `name` or its `schema"),
        (schema, json!({"type": "object", "propertes": {}}), "unknown keyword propertes"),
        (schema, json!({"type": "strng"}), "unknown type strng"),
        (schema, json!({"properties": ["a"]}), "are no map"),
        (schema, json!({"properties": {"a": 5}}), "a number in place of a field's schema"),
        ("/spec/versions", json!(7), "serves no version"),
        ("/spec/group", json!("apps"), "belongs to Kubernetes"),
        ("/spec/scope", json!("Everywhere"), "neither Namespaced nor Cluster"),
        ("/spec", json!(null), "has no `spec.group`"),
        ("/apiVersion", json!("apiextensions.k8s.io/v1beta1"), "only `apiextensions.k8s.io/v1`"),
    ] {
        let mut crd = good.clone();
        *crd.pointer_mut(pointer).unwrap() = value;
        let files = [
            ("policies/a.yaml", &*policy("a", "match: {kinds: [Pod]}, mutate: [labels: {a: b}]")),
            ("policies/crd.json", &crd.to_string()),
        ];
        Scratch::with(&files).usher(&["check"]).run().exits(1).says(reason);
    }
    eval("match: {kinds: [Pod]}, mutate: [labels: {a: b}]", &[&good, &good], &pod(json!({})), &[])
        .exits(2)
        .says("another CRD defines");
}

#[test]
fn defaults_are_seen_but_neither_shown_nor_written() {
    let spec = "match: {kinds: [Pod]}, mutate: [labels: {dns: {$rego: input.object.spec.dnsPolicy}}]";
    let result = eval(spec, &[], &pod(json!({})), &[]).json()[0].take();
    assert_eq!(result["patch"], json!([{"op": "add", "path": "/metadata/labels", "value": {"dns": "ClusterFirst"}}]));
    assert_eq!(result["object"]["spec"], pod(json!({}))["spec"]);
}

#[test]
fn a_step_that_insists_on_what_the_api_server_refuses_is_an_error() {
    let spec = "match: {kinds: [Pod]}, mutate: [{set: {path: spec.hostUsers, value: false}, onConflict: overwrite}]";
    eval(spec, &[], &pod(json!({"hostPID": true})), &[]).exits(1).says("cannot share the host's namespaces");
    let both = spec.replace("mutate: [", "mutate: [{remove: spec.hostPID}, ");
    assert_eq!(
        eval(&both, &[], &pod(json!({"hostPID": true})), &[]).json()[0]["object"],
        pod(json!({"hostUsers": false}))
    );
}

#[test]
fn only_what_plugins_give_every_pod_passes_a_removal_under_deny() {
    let spec = "match: {kinds: [Pod]}, mutate: [{remove: spec.volumes, onConflict: deny}, {remove: spec.tolerations, onConflict: deny}]";
    let disguised = json!({"automountServiceAccountToken": false, "volumes": [{"name": "kube-api-access-a", "hostPath": {"path": "/"}}]});
    let mut with_a_secret = disguised.clone();
    with_a_secret["volumes"] =
        json!([{"name": "kube-api-access-a", "projected": {"sources": [{"secret": {"name": "a"}}]}}]);
    for own in [disguised, with_a_secret, json!({"tolerations": [{"key": "gpu"}]})] {
        eval(spec, &[], &pod(own), &[]).exits(1).says("must be unset");
    }
}

#[test]
fn the_tokens_stand_in_is_in_no_result() {
    let spec = "match: {kinds: [Pod]}, mutate: [set: {path: 'spec.containers[*].volumeMounts[*].mountPropagation', value: None}]";
    assert_eq!(eval(spec, &[], &pod(json!({})), &[]).json()[0]["object"], pod(json!({})));
}

#[test]
fn sparks_selectors_and_templates_count_only_where_they_are_set() {
    let spark = |spec| object("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec);
    let with = |rest: &str, spec| {
        eval(&format!("match: {{kinds: [sparkoperator.k8s.io/SparkApplication]}}, {rest}"), &[], &spark(spec), &[])
    };
    let placed = json!({"nodeSelector": {"a": "b"}});
    let result = with("mutate: [nodeSelector: {a: b}]", json!({"nodeSelector": {}})).json()[0].take();
    assert_eq!(result["object"]["spec"], json!({"nodeSelector": {}, "driver": placed, "executor": placed}));
    let in_template = json!({"driver": {"template": {"spec": {"tolerations": [{"key": "gpu"}]}}}});
    with("validate: [allowedTolerations: [{key: batch}]]", in_template).exits(1).says("is not allowed");
}
