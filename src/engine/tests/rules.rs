use super::*;

const NODES: &[&str] = &[
    "{apiVersion: v1, kind: Node, metadata: {name: n1, labels: {pool: batch}}, spec: {taints: [{key: pool, value: batch, effect: NoSchedule}]}}",
    "{apiVersion: v1, kind: Node, metadata: {name: n2}, spec: {unschedulable: true}}",
    "{apiVersion: v1, kind: Node, metadata: {name: n3}}",
    "{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}}",
];

fn rules(rules: &str) -> World {
    world(&[&format!("validate: [{rules}]")])
}

#[test]
fn a_denial_lists_every_violation_after_all_mutation() {
    world(&["validate: [require: input.object.spec.hostname, {deny: 'true', message: {$rego: input.object.metadata.labels.a}}]", "mutate: [labels: {a: computed}], validate: [deny: '\"third\"']"])
        .create(&pod(""))
        .denied(&["a (a.yaml:1): `input.object.spec.hostname` does not hold", "a (a.yaml:1): computed", "b (b.yaml:1): third"]);
}

#[test]
fn deny_takes_booleans_and_messages_only() {
    let deny = |expression: &str| rules(&format!("deny: '{expression}'")).create(&pod(""));
    for passing in ["false", "input.object.missing", "[]", "set()", "\"\""] {
        deny(passing).allowed();
    }
    deny(r#"{"two", "one"}"#).denied(&["one", "two"]);
    deny("[1]").denied(&["gives [1], not a boolean, a string or a set of strings"]);
    deny("null").denied(&["gives null"]);
}

#[test]
fn a_rule_runs_for_each_container() {
    rules("{require: 'input.item.image == \"a\"', forEach: containers}")
        .create(&pod("initContainers: [{name: i, image: b}], ephemeralContainers: [{name: e, image: b}]"))
        .denied(&["for spec.initContainers[0]", "for spec.ephemeralContainers[0]"]);
}

#[test]
fn rules_from_rego_files_can_be_used() {
    let library = "package images\n\nlatest contains c.name if {\n\tsome c in input.object.spec.containers\n\tendswith(c.image, \":latest\")\n}\n";
    World::from_files(&[
        ("a.yaml", &document("a", "validate: [{deny: data.images.latest, message: pin the image}]")),
        ("images.rego", library),
    ])
    .create(&pod("containers: [{name: app, image: 'a:latest'}]"))
    .denied(&["pin the image: app"]);
}

#[test]
fn allowed_tolerations_admit_the_defaults_and_what_is_injected() {
    let allowing = "validate: [allowedTolerations: [{key: pool, operator: Exists}, {key: spot, effect: NoExecute, tolerationSeconds: 60}]]";
    let world = world(&[
        allowing,
        "mutate: [tolerations: [{key: injected}]]",
        "mode: warn, mutate: [tolerations: [{key: gpu}]]",
    ]);
    world
        .create_as_sent(&pod(&format!(
            "tolerations: [{BATCH}, {{key: spot, effect: NoExecute, tolerationSeconds: 5}}]"
        )))
        .allowed();
    for own in [
        "{key: gpu}",
        "{operator: Exists}",
        "{key: spot, effect: NoExecute}",
        "{key: injected, operator: Exists}",
        "{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}",
    ] {
        world
            .create_as_sent(&pod(&format!("tolerations: [{own}]")))
            .denied(&[&format!("toleration {own} is not allowed")]);
    }
}

#[test]
fn a_daemon_sets_own_tolerations_pass_and_no_others() {
    let world = rules("allowedTolerations: []");
    let daemon_set = |rest: &str| world.create(&workload("DaemonSet", "", "", rest)).0.pod.unwrap().decision;
    Verdict(daemon_set("hostNetwork: true")).allowed();
    Verdict(daemon_set("tolerations: [{key: gpu}]")).denied(&["toleration {key: gpu}"]);
    let forged = pod_with(
        "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d}]",
        "tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}]",
    );
    world.create(&forged).denied(&["node.kubernetes.io/unschedulable"]);
}

#[test]
fn allowed_node_selector_admits_what_is_injected() {
    let world = world(&[
        "validate: [allowedNodeSelector: {zone: [a, 1]}]",
        "mutate: [{nodeSelector: {disk: ssd}, when: not input.object.spec.nodeSelector.disk}]",
    ]);
    world.create(&pod("nodeSelector: {zone: '1'}")).has("spec.nodeSelector.disk", "ssd");
    world
        .create(&pod("nodeSelector: {zone: b, disk: hdd}"))
        .denied(&["node selector {zone: b} is not", "node selector {disk: hdd} is not"]);
}

#[test]
fn allowed_nodes_judges_new_pods_and_bindings() {
    let guarding = |app: &str| {
        let spec = format!(
            "match: {{kinds: [Pod, Binding], objectSelector: {{matchLabels: {{app: {app}}}}}}}, validate: [allowedNodes: {{names: [N3], selector: {{matchLabels: {{pool: batch}}}}}}]"
        );
        world(&[&spec]).with_cluster(NODES)
    };
    let on = |node: &str| pod_with("labels: {app: web}", &format!("nodeName: {node}"));
    let binding = |node: &str, rest: &str| {
        request(
            &y(&format!("{{apiVersion: v1, kind: Binding, metadata: {{name: web}}, target: {{name: {node}}}}}")),
            rest,
        )
    };
    for node in ["n1", "n3"] {
        guarding("web").create(&on(node)).allowed();
        guarding("web").admit(&binding(node, "")).allowed();
    }
    guarding("web").create(&on("n2")).denied(&["node n2 is not allowed: it does not match pool=batch"]);
    guarding("web").create(&on("n9")).denied(&["it does not exist"]);
    guarding("web")
        .update(&on("n2"), &pod_with("labels: {app: web}", "nodeName: n2, activeDeadlineSeconds: 1"))
        .allowed();
    for rest in ["", "subResource: binding, resource: {group: '', resource: pods}"] {
        guarding("web").admit(&binding("n2", rest)).denied(&["node n2 is not allowed"]);
        guarding("db").admit(&binding("n2", rest)).allowed();
    }
}

#[test]
fn schedulable_counts_nodes_by_reason() {
    let world = rules("schedulable: true").with_cluster(NODES);
    world.create(&pod(&format!("nodeSelector: {{pool: batch}}, tolerations: [{BATCH}]"))).allowed();
    world.create(&pod("nodeSelector: {pool: batch}")).denied(&[
        "0/3 nodes are available: 1 node(s) didn't match Pod's node affinity/selector, 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable.",
    ]);
    world.create(&pod("nodeName: n2")).denied(&["node n2 does not fit: node(s) were unschedulable"]);
    rules("schedulable: true").create(&pod("")).denied(&["no Node was given"]);
}

#[test]
fn verify_refuses_what_a_later_webhook_undid() {
    let world = world(&[&format!("verify: true, mutate: [tolerations: [{BATCH}]]")]);
    world.create(&pod("")).allowed();
    Verdict(world.policies.decide(&request(&pod(""), ""), Phase::Validate, &world.context))
        .denied(&["a later webhook has undone this change: added toleration"]);
}

#[test]
fn lookups_show_only_what_the_policy_declares() {
    let listing = |lookups: &str, kind: &str| {
        world(&[&format!("lookups: [{lookups}], params: {{kind: {kind}}}, validate: [deny: '{{each.metadata.name | some each in cluster.list(input.params.kind, \"\")}}']")])
            .with_cluster(NODES)
            .create(&pod(""))
    };
    listing("Node", "Node").denied(&["n1", "n2", "n3"]);
    listing("{kind: Node, selector: {matchLabels: {pool: batch}}}", "Node").denied(&["n1"]);
    listing("Node", "Pod").denied(&["Pod is not among the policy's `lookups`"]);
}

#[test]
fn each_version_of_a_kind_is_a_lookup_of_its_own() {
    let reading = |kind: &str| format!("lookups: [{kind}], validate: [require: 'true']");
    let kinds = ["example.com/v1beta1/Ban", "example.com/v1/Ban", "v1/Node", "Node"];
    let lookups = world(&kinds.map(reading).each_ref().map(String::as_str)).policies.lookups();
    assert_eq!(lookups.iter().map(|lookup| lookup.kind.to_string()).collect::<Vec<_>>(), ["Node", kinds[1], kinds[0]]);
}

#[test]
fn a_stateful_sets_last_pod_is_previewed_too() {
    let world = rules(r#"{deny: 'input.object.metadata.name == "web-2"', message: no third node}"#);
    world.create(&workload("StatefulSet", "", "replicas: 2", "")).warns(&[]);
    world.create(&workload("StatefulSet", "", "replicas: 3", "")).warns(&["its pods will be refused"]);
    let [three, four] = ["replicas: 3", "replicas: 4"].map(|replicas| workload("StatefulSet", "", replicas, ""));
    world.update(&four, &three).warns(&[]);
    world.update(&workload("StatefulSet", "", "replicas: 2", ""), &three).warns(&["its pods will be refused"]);
}

#[test]
fn by_default_a_workload_is_only_told_about_its_pods() {
    let world = world(&[&format!(
        "mutate: [tolerations: [{BATCH}]], validate: [{{require: not input.object.spec.hostPID, message: no}}]"
    )]);
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet"] {
        let verdict = world.create(&workload(kind, "", "", ""));
        assert_texts(
            &verdict.unchanged().warns(&[]).0.warnings(true),
            &["its pods will be changed: a (a.yaml:1): added toleration"],
        );
        world
            .create(&workload(kind, "", "", "hostPID: true"))
            .unchanged()
            .warns(&["its pods will be refused: a (a.yaml:1): no"]);
    }
}

#[test]
fn an_update_cannot_add_what_is_injected_only_for_others() {
    let world = world(&[
        "match: {kinds: [Pod, Job], users: [admin]}, mutate: [tolerations: [{key: gpu}]]",
        "match: {kinds: [Deployment], users: [admin]}, mutate: [nodeSelector: {gpu: a}]",
        "match: {kinds: [Deployment], operations: [UPDATE]}, mutate: [nodeSelector: {updated: a}]",
        "match: {kinds: [Pod, Deployment]}, validate: [allowedTolerations: [{key: ok}], allowedNodeSelector: {ok: [a]}]",
    ]);
    world.update(&pod(""), &pod("tolerations: [{key: gpu}]")).denied(&["toleration {key: gpu} is not allowed"]);
    world.update(&pod("tolerations: [{key: gpu}]"), &pod("tolerations: [{key: gpu}, {key: ok}]")).allowed();

    let deployment = |spec| workload("Deployment", "", "", spec);
    let denials = |stored, update| {
        let decision = world.update(&deployment(stored), &deployment(update)).0;
        decision.denials().map(|denial| denial.message.shown_to(Audience::Requester).into_owned()).collect::<Vec<_>>()
    };
    assert_eq!(denials("", "nodeSelector: {gpu: a}"), ["node selector {gpu: a} is not allowed"]);
    assert_eq!(denials("nodeSelector: {gpu: a}", "nodeSelector: {gpu: a, ok: a}"), [""; 0]);
}

#[test]
fn a_stored_daemon_set_pod_keeps_its_controllers_tolerations() {
    let owned = |spec: &str| pod_with("ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d}]", spec);
    let own = "tolerations: [{key: node.kubernetes.io/disk-pressure, operator: Exists, effect: NoSchedule}]";
    let world = rules("allowedTolerations: [{key: ok}]");
    world.update(&owned(own), &owned(&format!("{own}, activeDeadlineSeconds: 5"))).allowed();
    world.update(&owned(""), &owned(own)).denied(&["disk-pressure"]);
}

#[test]
fn a_stored_entry_passes_if_any_one_policy_injects_it() {
    let world = world(&[
        "priority: 1, match: {kinds: [Deployment], users: [admin]}, mutate: [nodeSelector: {pool: gpu}, tolerations: [{key: gpu, operator: Exists}]]",
        "match: {kinds: [Deployment]}, mutate: [nodeSelector: {pool: std}]",
        "match: {kinds: [Deployment]}, validate: [allowedNodeSelector: {zone: [a]}, allowedTolerations: [{key: ok}]]",
    ]);
    let scaled = |stored, update| {
        world.update(&workload("Deployment", "", "", stored), &workload("Deployment", "", "replicas: 2", update))
    };
    scaled("nodeSelector: {pool: std}", "nodeSelector: {pool: std}").allowed();
    scaled("tolerations: [{key: gpu, operator: Exists}]", "tolerations: [{operator: Exists, key: gpu}]").allowed();
    scaled("nodeSelector: {pool: own}", "nodeSelector: {pool: own}").denied(&["{pool: own} is not allowed"]);
}

#[test]
fn a_step_that_would_fail_does_not_make_another_steps_toleration_forbidden_on_update() {
    world(&["mutate: [tolerations: [{key: gpu}], pinTo: [n1]]", "validate: [allowedTolerations: [{key: ok}]]"])
        .update(&pod("nodeName: n2"), &pod("nodeName: n2, tolerations: [{key: gpu}]"))
        .allowed();
}
