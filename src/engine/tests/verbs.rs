use super::*;

const TERMS: &str = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

fn with_terms(terms: &str) -> Json {
    pod(&format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}}}}}"
    ))
}

fn zone(name: &str) -> String {
    format!("{{key: zone, operator: In, values: [{name}]}}")
}

fn on(node: &str) -> String {
    format!("matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]")
}

#[test]
fn a_toleration_follows_the_pods_own_and_nothing_else_is_touched() {
    let object = pod(
        "tolerations: [{key: gpu, operator: Exists}], futureField: {a: 9007199254740993}, initContainers: [{name: s, restartPolicy: Always}]",
    );
    steps(&format!("tolerations: [{BATCH}]"))
        .create(&object)
        .patch_is(&format!("[{{op: add, path: /spec/tolerations/1, value: {BATCH}}}]"));
}

#[test]
fn a_covered_toleration_is_not_added() {
    let world = steps(&format!("tolerations: [{BATCH}]"));
    for own in [
        BATCH,
        "{key: pool, value: batch, effect: NoSchedule}",
        "{operator: Exists}",
        "{key: pool, operator: Exists}",
        "{key: pool, value: batch}",
    ] {
        world.create(&pod(&format!("tolerations: [{own}]"))).unchanged();
    }
    for own in ["{key: pool, value: web, effect: NoSchedule}", "{key: pool, value: batch, effect: NoExecute}"] {
        world.create(&pod(&format!("tolerations: [{own}]"))).has("spec.tolerations", &format!("[{own}, {BATCH}]"));
    }
    world.create(&pod("tolerations: null")).has("spec.tolerations", &format!("[{BATCH}]"));
}

#[test]
fn other_seconds_are_a_conflict() {
    let step = |on_conflict| {
        steps(&format!(
            "{{tolerations: [{{key: a, effect: NoExecute, tolerationSeconds: 60}}], onConflict: {on_conflict}}}"
        ))
    };
    for own in ["{key: a, effect: NoExecute, tolerationSeconds: 5}", "{key: a, operator: Equal, effect: NoExecute}"] {
        let object = pod(&format!("tolerations: [{own}]"));
        step("keep").create(&object).unchanged();
        step("overwrite").create(&object).has("spec.tolerations[0].tolerationSeconds", "60");
        step("deny").create(&object).denied(&["but must be 60"]);
    }
}

#[test]
fn the_default_seconds_are_replaced_in_place() {
    let unreachable = "key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute";
    for on_conflict in ["keep", "deny"] {
        steps(&format!("{{tolerations: [{{{unreachable}, tolerationSeconds: 30}}], onConflict: {on_conflict}}}"))
            .create_as_sent(&pod(""))
            .patch_is("[{op: replace, path: /spec/tolerations/1/tolerationSeconds, value: 30}]");
    }
    steps(&format!("tolerations: [{{{unreachable}}}]"))
        .create_as_sent(&pod(""))
        .patch_is("[{op: remove, path: /spec/tolerations/1/tolerationSeconds}]");
}

#[test]
fn on_conflict_decides_about_the_objects_own_value() {
    let step = |options: &str| {
        steps(&format!("{{nodeSelector: {{disk: ssd, zone: a}}, {options}}}")).create(&pod("nodeSelector: {disk: hdd}"))
    };
    step("").has("spec.nodeSelector", "{disk: hdd, zone: a}");
    step("onConflict: overwrite").has("spec.nodeSelector", "{disk: ssd, zone: a}");
    step("onConflict: deny").denied(&["a (a.yaml:1): spec.nodeSelector.disk is hdd, but must be ssd"]);
    step("onConflict: deny, message: only ssd").denied(&["a (a.yaml:1): only ssd"]);
}

#[test]
fn scalars_in_string_maps_keep_their_text() {
    let expected = r#"{a: "1.10", b: "010", c: "no", d: "true", "y": "1e3"}"#;
    let map = "{a: 1.10, b: 010, c: no, d: true, y: 1e3}";
    steps(&format!("labels: {map}, nodeSelector: {map}"))
        .create(&pod(""))
        .has("metadata.labels", expected)
        .has("spec.nodeSelector", expected);
    steps("set: {path: metadata.annotations.v, value: 1.10}").create(&pod("")).has("metadata.annotations.v", "'1.10'");
    steps("tolerations: [{key: a, value: true}]").create(&pod("")).has("spec.tolerations[0].value", "'true'");
}

#[test]
fn required_affinity_goes_into_every_term_that_can_match() {
    let disk = "{key: disk, operator: In, values: [ssd]}";
    let world = steps(&format!("nodeAffinity: {{required: [{disk}]}}"));
    let (a, b, n1) = (zone("a"), zone("b"), on("n1"));
    world
        .create(&with_terms(&format!("[{{matchExpressions: [{a}]}}, {{matchExpressions: [{b}, {disk}]}}, {{{n1}}}, {{}}]")))
        .has(TERMS, &format!("[{{matchExpressions: [{a}, {disk}]}}, {{matchExpressions: [{b}, {disk}]}}, {{{n1}, matchExpressions: [{disk}]}}, {{}}]"));
    world.create(&pod("")).has(TERMS, &format!("[{{matchExpressions: [{disk}]}}]"));
}

#[test]
fn a_preference_is_added_once() {
    let term = |weight| format!("{{weight: {weight}, preference: {{matchExpressions: [{}]}}}}", zone("a"));
    let world = steps(&format!("nodeAffinity: {{preferred: [{}]}}", term(10)));
    world.create(&pod("")).has(
        "spec.affinity.nodeAffinity",
        &format!("{{preferredDuringSchedulingIgnoredDuringExecution: [{}]}}", term(10)),
    );
    world
        .create(&pod(&format!(
            "affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{}]}}}}",
            term(99)
        )))
        .unchanged();
}

#[test]
fn a_pin_copies_each_term_for_each_node() {
    let world = steps("pinTo: [N1, n2, n1]");
    let (a, n1, n2, n3) = (zone("a"), on("n1"), on("n2"), on("n3"));
    world.create(&pod("")).has(TERMS, &format!("[{{{n1}}}, {{{n2}}}]"));
    world
        .create(&with_terms(&format!("[{{matchExpressions: [{a}]}}, {{{n3}}}, {{{n2}}}]")))
        .has(TERMS, &format!("[{{matchExpressions: [{a}], {n1}}}, {{matchExpressions: [{a}], {n2}}}, {{{n2}}}]"));
}

#[test]
fn pins_intersect_and_an_impossible_one_is_an_error() {
    world(&["mutate: [pinTo: [n1, n2]]", "mutate: [pinTo: [n2, n3]]"])
        .create(&pod(""))
        .has(TERMS, &format!("[{{{}}}]", on("n2")));
    world(&["mutate: [pinTo: [n1]]", "mutate: [pinTo: [n2]]"])
        .create(&pod(""))
        .denied(&["b (b.yaml:1): cannot pin to [n2]: no node is left"]);
    steps("pinTo: [n1]").create(&pod("nodeName: n2")).denied(&["`nodeName` is already n2"]);
    steps("pinTo: [n1]").create(&with_terms("[{}]")).denied(&["no node is left"]);
    steps("pinTo: {$rego: '[]'}").create(&pod("")).denied(&["no node is left"]);
    steps(r#"pinTo: {$rego: '[sprintf("n%d", [i]) | some i in numbers.range(0, 1000)]'}"#)
        .create(&pod(""))
        .denied(&["more than 1000 terms"]);
}

#[test]
fn node_name_minds_gates_and_claims() {
    let world = steps("nodeName: Node-1");
    world.create(&pod("")).has("spec.nodeName", "node-1").warns(&[]);
    world.create(&pod("nodeName: ''")).has("spec.nodeName", "node-1");
    world.create(&pod("nodeName: other")).unchanged();
    world.create(&pod("schedulingGates: [{name: g}]")).denied(&["scheduling gates"]);
    world.create(&pod("volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]")).warns(&["stays Pending"]);
}

#[test]
fn placement_goes_where_each_kind_has_it() {
    let placing = |kind: &str| {
        world(&[&format!("match: {{kinds: [{kind}]}}, mutate: [tolerations: [{BATCH}], nodeSelector: {{a: b}}]")])
    };
    let placed = format!("{{tolerations: [{BATCH}], nodeSelector: {{a: b}}}}");
    let custom = |kind: &str, spec: &str| {
        let (group, name) = kind.split_once('/').unwrap();
        placing(kind)
            .create(&y(&format!("{{apiVersion: {group}/v1alpha1, kind: {name}, metadata: {{name: x}}, spec: {spec}}}")))
    };
    custom("k6.io/TestRun", "{}").has("spec", &format!("{{runner: {placed}, starter: {placed}}}"));
    custom("k6.io/TestRun", "{initializer: {}}").has("spec.initializer", &placed);
    custom("argoproj.io/Workflow", "{}").has("spec", &placed);
    custom("k6.io/PrivateLoadZone", "{}").has(
        "spec",
        &format!("{{nodeSelector: {{a: b}}, podTemplate: {{spec: {{containers: [], tolerations: [{BATCH}]}}}}}}"),
    );
    custom("k6.io/PrivateLoadZone", "{podTemplate: {spec: {}}}")
        .has("spec.podTemplate.spec", &format!("{{tolerations: [{BATCH}]}}"));
    placing("Deployment").create(&workload("Deployment", "", "", "")).has("spec.template.spec.nodeSelector", "{a: b}");
    let cron_job = y("{apiVersion: batch/v1, kind: CronJob, metadata: {name: x}}");
    placing("CronJob").create(&cron_job).has("spec.jobTemplate.spec.template.spec", &placed);
    placing("Pod").create(&workload("Deployment", "", "", "")).unchanged();
}

#[test]
fn at_names_the_places_of_other_kinds() {
    let app =
        |spec: &str| y(&format!("{{apiVersion: example.com/v1, kind: App, metadata: {{name: x}}, spec: {spec}}}"));
    let placing = |options: &str| {
        world(&[&format!("match: {{kinds: [example.com/App]}}, mutate: [{{nodeSelector: {{a: b}}, {options}}}]")])
    };
    let world = placing("at: [spec.worker, 'spec.helper?']");
    world.create(&app("{}")).has("spec", "{worker: {nodeSelector: {a: b}}}");
    world.create(&app("{helper: {}}")).has("spec.helper", "{nodeSelector: {a: b}}");
    world.create(&app("{worker: 3}")).denied(&["cannot write spec.worker.nodeSelector.a"]);
    placing("forEach: spec.groups, at: [pod], when: input.item.big")
        .create(&app("{groups: [{big: true}, {}]}"))
        .has("spec.groups", "[{big: true, pod: {nodeSelector: {a: b}}}, {}]");
}

#[test]
fn set_creates_parents_and_keyed_entries_only() {
    steps("set: {path: spec.securityContext.seccompProfile.type, value: RuntimeDefault}")
        .create(&pod(""))
        .patch_is("[{op: add, path: /spec/securityContext, value: {seccompProfile: {type: RuntimeDefault}}}]");
    steps(r#"set: {path: 'metadata.labels."a.b/c"', value: d}"#)
        .create(&pod_with("labels: {}", ""))
        .patch_is("[{op: add, path: /metadata/labels/a.b~1c, value: d}]");
    steps("set: {path: 'spec.containers[*].env[name=TZ].value', value: UTC}")
        .create(&pod(""))
        .has("spec.containers[0].env", "[{name: TZ, value: UTC}]");
    steps("set: {path: 'spec.containers[name=side]', value: {image: s}}")
        .create(&pod(""))
        .has("spec.containers[1]", "{name: side, image: s}");
    steps("set: {path: 'spec.initContainers[*].image', value: x}").create(&pod("")).unchanged();
    steps("set: {path: 'spec.containers[name=other].env[*].value', value: x}").create(&pod("")).unchanged();
    steps("set: {path: spec.securityContext, value: {runAsUser: 1}}")
        .create(&pod("securityContext: {}"))
        .has("spec.securityContext.runAsUser", "1");
    steps("set: {path: spec.activeDeadlineSeconds, value: 9007199254740993}")
        .create(&pod(""))
        .has("spec.activeDeadlineSeconds", "9007199254740993");
}

#[test]
fn big_numbers_pass_through_rego() {
    world(&["params: {big: 9007199254740993}, mutate: [set: {path: spec.activeDeadlineSeconds, value: {$rego: input.params.big + 2}}]"])
        .create(&pod(""))
        .patch_is("[{op: add, path: /spec/activeDeadlineSeconds, value: 9007199254740995}]");
}

#[test]
fn remove_takes_fields_and_entries() {
    steps("remove: spec.hostNetwork")
        .create(&pod("hostNetwork: true"))
        .patch_is("[{op: remove, path: /spec/hostNetwork}]");
    steps("remove: spec.a.b").create(&pod("")).unchanged();
    steps("remove: 'spec.tolerations[key=a]'")
        .create(&pod("tolerations: [{key: a}, {key: b}, {key: a, value: x}]"))
        .has("spec.tolerations", "[{key: b}]");
}

#[test]
fn add_appends_once_and_minds_its_key() {
    let step = |options: &str| {
        steps(&format!(
            "{{add: {{path: env, value: {{name: TZ, value: UTC}}, key: name}}, forEach: containers, {options}}}"
        ))
    };
    let object = pod("initContainers: [{name: i}], containers: [{name: app, env: [{name: TZ, value: CET}]}]");
    step("")
        .create(&object)
        .has("spec.initContainers[0].env", "[{name: TZ, value: UTC}]")
        .has("spec.containers[0].env", "[{name: TZ, value: CET}]");
    step("onConflict: overwrite").create(&object).has("spec.containers[0].env", "[{name: TZ, value: UTC}]");
    step("onConflict: deny")
        .create(&object)
        .denied(&["spec.containers[0].env[0] is {name: TZ, value: CET}, but must be"]);
}

#[test]
fn an_added_container_is_known_again_after_the_api_servers_defaults() {
    let defaulted = pod("containers: [{name: app}, {name: side, image: s, imagePullPolicy: Always}]");
    steps("add: {path: spec.containers, value: {name: side, image: s}}").create(&defaulted).unchanged();
    steps("{add: {path: spec.containers, value: {name: side, image: s}, key: name}, onConflict: deny}")
        .create(&defaulted)
        .unchanged();
}

#[test]
fn no_step_makes_a_second_of_what_must_be_unique() {
    let ports = |protocol: &str| {
        pod(&format!("containers: [{{name: app, ports: [{{containerPort: 90, protocol: {protocol}}}]}}]"))
    };
    let port = steps("{add: {path: ports, value: {containerPort: 90}}, forEach: containers}");
    port.create(&ports("TCP")).unchanged();
    port.create(&ports("UDP")).has("spec.containers[0].ports[1]", "{containerPort: 90}");
    steps("add: {path: spec.volumes, value: {name: v, emptyDir: {}}}")
        .create(&pod("volumes: [{name: v, secret: {secretName: s}}]"))
        .unchanged();

    let object = pod("containers: [{name: app, env: [{name: A, valueFrom: {fieldRef: {fieldPath: x}}}]}]");
    let set = |on_conflict: &str| {
        steps(&format!(
            "{{set: {{path: 'env[name=A].value', value: x}}, forEach: containers, onConflict: {on_conflict}}}"
        ))
        .create(&object)
    };
    set("keep").unchanged();
    set("overwrite").has("spec.containers[0].env", "[{name: A, value: x}]");
    set("deny").denied(&["env[0].valueFrom is"]);
}

#[test]
fn json_patch_survives_a_second_pass() {
    let object = pod("hostNetwork: true, dnsPolicy: Default");
    steps("jsonPatch: [{op: test, path: /spec/dnsPolicy, value: Default}, {op: replace, path: /spec/dnsPolicy, value: ClusterFirst}, {op: remove, path: /spec/hostNetwork}]")
        .create(&object)
        .patch_is("[{op: remove, path: /spec/hostNetwork}, {op: replace, path: /spec/dnsPolicy, value: ClusterFirst}]");
    steps("jsonPatch: [{op: remove, path: /spec/hostNetwork}]").create(&object).has("spec.hostNetwork", "null");
    steps("jsonPatch: [{op: replace, path: /spec/hostname, value: x}]")
        .create(&object)
        .denied(&["does not apply at /spec/hostname"]);
    steps("jsonPatch: [{op: remove, path: /spec/containers/0}]")
        .create(&object)
        .denied(&["does not apply at /spec/containers/0"]);
}

#[test]
fn computed_values_get_the_same_checks() {
    let object = pod_with("labels: {team: shop}, annotations: {note: 'a b'}", "");
    steps("nodeSelector: {team: {$rego: input.object.metadata.labels.team}}")
        .create(&object)
        .has("spec.nodeSelector", "{team: shop}");
    steps("nodeSelector: {team: {$rego: input.object.metadata.annotations.note}}")
        .create(&object)
        .denied(&["`a b` is not a valid label value"]);
    steps("nodeName: {$rego: input.object.missing}").create(&object).denied(&["`input.object.missing` is undefined"]);
    steps("{nodeName: {$rego: input.object.missing}, message: no node}")
        .create(&object)
        .denied(&["a (a.yaml:1): no node"]);
    steps(r#"tolerations: {$rego: '{"key": "a"}'}"#).create(&object).denied(&["expected a list, found a map"]);
    steps("tolerations: {$rego: '[]'}").create(&object).unchanged();
    steps(r#"set: {path: metadata.finalizers, value: {$rego: '{"b", "a"}'}}"#)
        .create(&object)
        .has("metadata.finalizers", "[a, b]");
}

#[test]
fn writing_to_a_huge_object_ends_with_the_reviews_time() {
    let mut world = steps("remove: 'spec.tolerations[key=a]'");
    world.context.work_limit = std::time::Duration::ZERO;
    world.create(&pod("tolerations: [{key: a}]")).has("spec.tolerations", "[]");
    world
        .create(&pod(&format!("tolerations: [{}]", "{key: a},".repeat(100))))
        .denied(&["the review's time is used up"]);
}

#[test]
fn a_deep_part_that_nobody_reads_is_no_obstacle() {
    let deep = format!("{}{}", "[".repeat(9_990), "]".repeat(9_990));
    let object =
        Json::parse(format!(r#"{{"apiVersion":"v1","kind":"Pod","metadata":{{}},"spec":{{"deep":{deep}}}}}"#)).unwrap();
    let world = steps("{labels: {a: b}, when: input.object.kind}");
    assert_eq!(world.policies.admit(&request(&object, ""), &world.context).patch.len(), 1);
}

#[test]
fn a_computed_value_of_the_wrong_type_is_an_error_and_no_patch() {
    for step in [
        r#"set: {path: spec.hostNetwork, value: {$rego: '"yes"'}}"#,
        "{add: {path: env, value: {name: N, value: {$rego: 1 + 1}}}, forEach: containers}",
        "jsonPatch: [{op: add, path: /spec/hostname, value: {$rego: '[1]'}}]",
    ] {
        steps(step).create(&pod("")).denied(&["the value does not fit the field: spec."]);
    }
    steps("{set: {path: resources.limits.cpu, value: {$rego: 1 + 1}}, forEach: containers}")
        .create(&pod(""))
        .has("spec.containers[0].resources.limits.cpu", "2");
}

#[test]
fn a_steps_message_hides_no_cause_but_a_failed_expression() {
    steps("{pinTo: [{$rego: input.params.node}], message: no node}").create(&pod("")).denied(&["no node"]);
    steps("{pinTo: [n1], message: no node}").create(&pod("nodeName: n2")).denied(&["no node: "]);
}

#[test]
fn a_json_patch_takes_a_number_for_a_key_in_a_map_of_strings() {
    steps("jsonPatch: [{op: add, path: /metadata/labels/2024, value: x}]")
        .create(&pod_with("labels: {a: b}", ""))
        .has("metadata.labels", "{a: b, '2024': x}");
}

#[test]
fn an_empty_map_is_a_value_where_it_has_a_meaning() {
    steps("{remove: 'spec.volumes[*].emptyDir', onConflict: deny}")
        .create(&pod("volumes: [{name: a, emptyDir: {}}]"))
        .denied(&["spec.volumes[0].emptyDir is {}, but must be unset"]);
    steps("{remove: spec.securityContext, onConflict: deny}").create(&pod("securityContext: {}")).allowed();
    world(&[
        "match: {kinds: [PodDisruptionBudget]}, mutate: [set: {path: spec.selector, value: {matchLabels: {a: b}}}]",
    ])
    .create(&y("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {selector: {}}}"))
    .unchanged();
    world(&["match: {kinds: [NetworkPolicy]}, mutate: [set: {path: spec.podSelector, value: {matchLabels: {a: b}}}]"])
        .create(&y(
            "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: a}, spec: {podSelector: {}}}",
        ))
        .unchanged();
}
