use super::*;

fn for_kind(kind: &str, steps: &str) -> World {
    world(&[&format!("match: {{kinds: [{kind}]}}, mutate: [{steps}]")])
}

fn with_parameters(parameters: &str) -> Json {
    class("example.com/lvm", parameters)
}

#[test]
fn a_stored_pod_gets_nothing_new_and_no_step_can_fail() {
    let world = steps("nodeSelector: {a: b}, labels: {a: b}, nodeName: {$rego: input.object.missing}");
    world.update(&pod_with("finalizers: [f]", ""), &pod("")).unchanged().warns(&[]);
    world.update(&pod(""), &pod("containers: [{name: app, image: b}]")).unchanged();
}

#[test]
fn a_manifest_can_be_applied_again_whatever_the_policy_says_by_now() {
    let terms = "{nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}";
    let own = format!(
        "tolerations: [{{key: own}}], nodeSelector: {{own: x}}, affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {terms}}}}}"
    );
    let changes = |n: u8| {
        format!(
            "tolerations: [{{key: t{n}}}], nodeSelector: {{k{n}: v}}, {{nodeSelector: {{own: v{n}}}, onConflict: overwrite}}, pinTo: [n{n}, m], \
             nodeAffinity: {{required: [{{key: r{n}, operator: Exists}}]}}, {{add: {{path: env, value: {{name: E{n}}}}}, forEach: containers}}"
        )
    };
    for (kind, manifest) in [("Pod", pod(&own)), ("Job", workload("Job", "", "", &own))] {
        let stored = for_kind(kind, &changes(1)).with_receipts().create(&manifest).object();
        let create_only =
            world(&[&format!("match: {{kinds: [{kind}], operations: [CREATE]}}, mutate: [{}]", changes(2))]);
        for world in [for_kind(kind, &changes(1)), for_kind(kind, &changes(2)), create_only, without_policies()] {
            assert_eq!(
                world.with_receipts().update(&stored, &manifest).warns(&["kept the stored spec."]).object(),
                stored
            );
        }
    }
}

#[test]
fn without_a_receipt_only_what_a_create_would_give_is_put_back() {
    let stored = pod(&format!("tolerations: [{BATCH}]"));
    for spec in [
        "match: {kinds: [Pod], names: [db]}, mutate: [labels: {a: b}]",
        "mode: warn, mutate: [labels: {a: b}]",
        "validate: [require: 'true']",
        "mutate: [tolerations: [{key: other}]]",
    ] {
        let result = world(&[spec]).update(&stored, &pod("")).object();
        assert!(!result.at(&["spec", "tolerations"]).items().contains(&y(BATCH)), "{spec}");
    }
    let for_creation = format!("match: {{kinds: [Pod], operations: [CREATE]}}, mutate: [tolerations: [{BATCH}]]");
    assert_eq!(world(&[&for_creation]).with_receipts().update(&stored, &pod("")).object(), stored);
}

#[test]
fn what_a_pod_update_may_change_is_left_to_it() {
    let world = steps(
        "{set: {path: 'spec.containers[*].image', value: mirror/a}, onConflict: overwrite, when: 'input.object.spec.containers[0].image == \"a\"'}",
    );
    let stored = world
        .create(&pod("schedulingGates: [{name: g}], tolerations: [{key: a, effect: NoExecute, tolerationSeconds: 5}]"))
        .object();
    world
        .update(
            &stored,
            &pod("containers: [{name: app, image: b}], tolerations: [{key: b}, {key: a, effect: NoExecute}]"),
        )
        .unchanged();
    let stored = world.create(&pod("")).object();
    assert_eq!(world.update(&stored, &pod("")).object(), stored);
}

#[test]
fn replaced_default_seconds_survive_a_second_apply() {
    let world = |seconds: u8| {
        steps(&format!(
            "tolerations: [{{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: {seconds}}}]"
        ))
    };
    let sent = RequestBuilder::default().review(&pod(""), &world(30).policies, &world(30).context).unwrap().object;
    let stored = world(30).with_receipts().create(&sent).object();
    assert_eq!(world(60).with_receipts().update(&stored, &sent).object(), stored);
}

#[test]
fn a_storage_class_keeps_its_parameters() {
    let world = for_kind("StorageClass", "storageParameters: {vg: b}");
    let stored =
        for_kind("StorageClass", "storageParameters: {vg: a}").with_receipts().create(&with_parameters("")).object();
    world.update(&stored, &stored).unchanged().warns(&["only if it is recreated"]);
    world
        .update(&stored, &with_parameters(""))
        .has("parameters", "{vg: a}")
        .warns(&["recreate the StorageClass", "only if it is recreated"]);
    world.update(&with_parameters(""), &with_parameters("")).unchanged();
    world.update(&with_parameters("parameters: {vg: b}"), &with_parameters("parameters: {vg: b}")).warns(&[]);
}

#[test]
fn a_replaced_or_removed_value_is_known_again_by_its_digest() {
    let class = |vg: &str| with_parameters(&format!("parameters: {{vg: {vg}, fs: xfs}}"));
    let job = |name: &str| workload("Job", "", "", &format!("hostname: {name}"));
    for (kind, step, object) in [
        ("StorageClass", "{storageParameters: {vg: a}, onConflict: overwrite}", &class as &dyn Fn(&str) -> Json),
        ("StorageClass", "remove: parameters.vg", &class),
        ("Job", "{set: {path: spec.template.spec.hostname, value: a}, onConflict: overwrite}", &job),
        ("Job", "remove: spec.template.spec.hostname", &job),
    ] {
        let stored = for_kind(kind, step).with_receipts().create(&object("own")).object();
        for world in [for_kind(kind, step).with_receipts(), without_policies().with_receipts()] {
            assert_eq!(world.update(&stored, &object("own")).object(), stored, "{step}");
        }
        for_kind(kind, step).update(&stored, &object("other")).unchanged();
    }
}

#[test]
fn an_edited_template_keeps_what_an_update_cannot_decide() {
    let deployment = |rest: &str| workload("Deployment", "", "", rest);
    let stored = for_kind("Deployment", "nodeSelector: {a: b}").with_receipts().create(&deployment("")).object();
    let mut edited = stored.clone();
    edited.set_at(&["spec", "template", "spec", "hostname"], "h".into());
    for (conditions, rest, expected) in [
        ("operations: [CREATE]", "mutate: [nodeSelector: {c: d}]", "{a: b}"),
        ("users: [ann]", "mutate: [nodeSelector: {c: d}]", "{a: b}"),
        ("", "onError: allow, mutate: [nodeSelector: {c: {$rego: input.object.missing}}]", "{a: b}"),
        ("", "mutate: [nodeSelector: {c: d}]", "{c: d}"),
        ("", "exclude: [users: [ann]], mutate: [nodeSelector: {c: d}]", "{c: d}"),
        ("when: not input.oldObject", "mutate: [nodeSelector: {c: d}]", "{a: b}"),
        ("", "mutate: [nodeSelector: {a: {$rego: input.request.operation}}]", "{a: b}"),
        ("", "mode: warn, mutate: [nodeSelector: {a: b}]", "null"),
        ("names: [other]", "mutate: [nodeSelector: {a: b}]", "null"),
    ] {
        let world = world(&[&format!("match: {{kinds: [Deployment], {conditions}}}, {rest}")]);
        world.update(&stored, &edited).has("spec.template.spec.nodeSelector", expected);
    }
    let result = without_policies().with_receipts().update(&stored, &edited);
    result.has("spec.template", "{metadata: {}, spec: {containers: [{name: app, image: a}], hostname: h}}");
    assert_texts(
        &result.0.warnings(true),
        &["usher.dev/changes: took off spec.template.spec.nodeSelector.a, which a no longer"],
    );
}

#[test]
fn what_a_policy_made_of_a_value_that_it_removed_outlasts_an_edit() {
    let moving = |pool: &str| {
        let steps = "{set: {path: spec.template.spec.subdomain, value: {$rego: input.object.spec.template.spec.hostname}}, \
            when: input.object.spec.template.spec.hostname}, remove: spec.template.spec.hostname";
        for_kind("Deployment", &format!("{steps}, tolerations: [{{key: {pool}}}]")).with_receipts()
    };
    let stored = moving("a").create(&workload("Deployment", "", "", "hostname: h")).object();
    let mut edited = stored.clone();
    edited.set_at(&["spec", "template", "spec", "priorityClassName"], "p".into());
    moving("b")
        .update(&stored, &edited)
        .has("spec.template.spec.subdomain", "h")
        .has("spec.template.spec.tolerations", "[key: b]");
    moving("b")
        .update(&stored, &workload("Deployment", "", "", "hostname: i"))
        .has("spec.template.spec.subdomain", "i");
}

/// The template's pod spec, with these fields.
fn edited(object: &Json, fields: &str) -> Json {
    let mut object = object.clone();
    for (key, value) in y(&format!("{{{fields}}}")).fields() {
        object.set_at(&["spec", "template", "spec", key], value.clone());
    }
    object
}

#[test]
fn a_volume_stays_while_it_is_mounted() {
    let world = for_kind("Deployment", "{at: pod, add: {path: volumes, value: {name: logs, emptyDir: {}}}}");
    let stored = world.with_receipts().create(&workload("Deployment", "", "", "")).object();
    let mounting = edited(&stored, "containers: [{name: app, volumeMounts: [{name: logs, mountPath: /a}]}]");
    without_policies().update(&stored, &mounting).has("spec.template.spec.volumes[0].name", "logs");
    without_policies().update(&stored, &edited(&stored, "hostname: h")).has("spec.template.spec.volumes", "null");
}

#[test]
fn taking_out_an_unnamed_entry_hides_no_addition() {
    let policies = |kind: &str, pool: &str| {
        let removing =
            "{at: pod, forEach: 'containers[*].args', when: 'startswith(input.item, \"--debug\")', remove: .}";
        let adding = format!("{{forEach: containers, add: {{path: args, value: {pool}}}}}");
        let [removing, adding] =
            [removing, &adding].map(|step| format!("match: {{kinds: [{kind}]}}, mutate: [{step}]"));
        world(&[&removing, &adding]).with_receipts()
    };
    let with_args = |kind: &str, args: &str| {
        edited(&workload(kind, "", "", ""), &format!("containers: [{{name: app, args: [{args}]}}]"))
    };
    let stored = policies("Deployment", "a").create(&with_args("Deployment", "--debug, x")).object();
    let moved = policies("Deployment", "b").update(&stored, &edited(&stored, "hostname: h"));
    moved.has("spec.template.spec.containers[0].args", "[x, b]");
    let again = edited(&with_args("Deployment", "--debug, x"), "hostname: h");
    assert_eq!(policies("Deployment", "a").update(&moved.object(), &again).object(), moved.object());

    let job = policies("Job", "a").create(&with_args("Job", "--debug, x")).object();
    assert_eq!(without_policies().with_receipts().update(&job, &with_args("Job", "--debug, x")).object(), job);
    without_policies()
        .update(&job, &with_args("Job", "--debug=2, x"))
        .has("spec.template.spec.containers[0].args", "[--debug=2, x]");
}

#[test]
fn placement_moves_whole_or_not_at_all() {
    let pool = |kind: &str, name: &str| {
        for_kind(kind, &format!("tolerations: [{{key: {name}}}], nodeSelector: {{pool: {name}}}")).with_receipts()
    };
    let run = |own: &str| {
        y(&format!(
            "{{apiVersion: k6.io/v1alpha1, kind: TestRun, metadata: {{name: a}}, spec: {{runner: {{tolerations: [key: {own}]}}}}}}"
        ))
    };
    let stored = pool("k6.io/TestRun", "a").create(&run("own")).object();
    for name in ["a", "b"] {
        let mut applied = stored.clone();
        applied.set_at(&["spec", "runner", "tolerations"], y("[key: other]"));
        pool("k6.io/TestRun", name)
            .update(&stored, &applied)
            .has("spec.runner", "{tolerations: [key: other, key: a], nodeSelector: {pool: a}}");
    }
    let job = pool("Job", "a").create(&workload("Job", "", "suspend: true", "")).object();
    let moved = pool("Job", "b").update(&job, &edited(&job, "tolerations: [key: own]"));
    moved
        .has("spec.template.spec.tolerations", "[key: own, key: b]")
        .has("spec.template.spec.nodeSelector", "{pool: b}");
}

#[test]
fn a_value_that_the_author_has_edited_is_the_authors() {
    let stored = for_kind("Deployment", "nodeSelector: {a: b}")
        .with_receipts()
        .create(&workload("Deployment", "", "", ""))
        .object();
    let mut edited = stored.clone();
    edited.set_at(&["spec", "template", "spec", "nodeSelector", "a"], "own".into());
    without_policies().update(&stored, &edited).has("spec.template.spec.nodeSelector", "{a: own}");
    // So it is if usher never saw that edit.
    let mut later = edited.clone();
    later.set_at(&["spec", "template", "spec", "hostname"], "h".into());
    without_policies().update(&edited, &later).has("spec.template.spec.nodeSelector", "{a: own}");
}

#[test]
fn winding_down_is_excused_for_old_violations_only() {
    let world = world(&["match: {kinds: [Deployment]}, validate: [
        {deny: 'sprintf(\"%d replicas\", [input.object.spec.replicas])', when: input.object.spec.replicas > 2},
        {deny: 'input.object.metadata.labels.bad'},
        {require: input.object.spec.replicas > 0, message: none}]"]);
    let deployment = |metadata: &str, spec: &str| workload("Deployment", metadata, spec, "");
    let stored = deployment("labels: {bad: old}", "replicas: 9");
    world.update(&stored, &deployment("labels: {bad: old}", "replicas: 8")).unchanged();
    world.update(&stored, &deployment("labels: {bad: old}", "replicas: 9, paused: true")).unchanged();
    world.update(&stored, &deployment("labels: {bad: new}", "replicas: 8")).denied(&["new"]);
    world.update(&stored, &deployment("", "replicas: 10")).denied(&["10 replicas"]);
    world.update(&stored, &deployment("", "replicas: 0")).denied(&["none"]);
    world.update(&stored, &deployment("", "replicas: 8, minReadySeconds: 1")).denied(&["8 replicas"]);
}

#[test]
fn the_mutable_parts_of_a_job_still_get_changes() {
    let job = workload("Job", "", "", "");
    for_kind("Job", "labels: {a: b}, nodeSelector: {a: {$rego: input.object.missing}}, set: {path: spec.template.spec.hostname, value: {$rego: input.object.missing}}")
        .update(&job, &job)
        .patch_is("[{op: add, path: /metadata/labels, value: {a: b}}]");
}

#[test]
fn a_queue_can_move_a_suspended_job() {
    let world = for_kind("Job", "nodeSelector: {a: b}");
    let job = |selector: &str| workload("Job", "", "suspend: true", selector);
    world.update(&job("nodeSelector: {a: b, flavor: spot}"), &job("nodeSelector: {a: b}")).unchanged();
    world.update(&job("nodeSelector: {a: b}"), &job("")).has("spec.template.spec.nodeSelector", "{a: b}");
}

#[test]
fn an_untouched_template_starts_no_rollout() {
    let world = for_kind(
        "Deployment",
        "nodeSelector: {a: b}, jsonPatch: [{op: add, path: /spec/template/spec/hostname, value: h}]",
    );
    let stored = workload("Deployment", "", "replicas: 1", "");
    world.update(&stored, &workload("Deployment", "", "replicas: 2", "")).unchanged();
    world
        .update(&stored, &workload("Deployment", "", "replicas: 1", "subdomain: s"))
        .has("spec.template.spec.nodeSelector", "{a: b}");
}

#[test]
fn an_object_that_is_being_deleted_gets_nothing_new() {
    let deleted = |rest: &str| workload("Deployment", "deletionTimestamp: '2030-01-01T00:00:00Z'", "", rest);
    for_kind("Deployment", "labels: {a: b}, nodeSelector: {a: b}")
        .update(&deleted(""), &deleted("hostname: h"))
        .unchanged();
}

#[test]
fn a_deployments_replica_set_is_never_changed() {
    let world = for_kind("ReplicaSet", "nodeSelector: {a: b}");
    world
        .create(&workload(
            "ReplicaSet",
            "ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web}]",
            "",
            "",
        ))
        .unchanged();
    world.create(&workload("ReplicaSet", "", "", "")).has("spec.template.spec.nodeSelector", "{a: b}");
}

#[test]
fn only_a_node_makes_a_mirror_pod() {
    let (world, object) =
        (steps("nodeSelector: {a: b}"), pod_with("annotations: {kubernetes.io/config.mirror: x}", ""));
    world.admit(&request(&object, "userInfo: {username: 'system:node:n1'}")).unchanged();
    world.admit(&request(&object, "userInfo: {username: ann}")).has("spec.nodeSelector", "{a: b}");
}

#[test]
fn only_the_controller_makes_a_daemon_set_pod() {
    let object = pod_with("ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d}]", "");
    let by = |user: &str| request(&object, &format!("userInfo: {{username: '{user}'}}"));
    let narrowing = format!(
        "mutate: [tolerations: [{BATCH}], nodeSelector: {{a: b}}, pinTo: [n1], nodeName: n1, nodeAffinity: {{required: [{{key: a, operator: Exists}}]}}]"
    );
    for user in [DAEMON_SET_CONTROLLER, "system:kube-controller-manager"] {
        world(&[&narrowing])
            .admit(&by(user))
            .patch_is(&format!("[{{op: add, path: /spec/tolerations, value: [{BATCH}]}}]"));
    }
    world(&[&narrowing]).admit(&by("ann")).has("spec.nodeName", "n1");
    world(&[&format!("narrowDaemonSets: true, {narrowing}")])
        .admit(&by(DAEMON_SET_CONTROLLER))
        .has("spec.nodeSelector", "{a: b}");
}

#[test]
fn an_old_fault_does_not_block_a_metadata_update() {
    let world = world(&[
        "validate: [{require: input.object.metadata.labels.team, message: team}, {require: input.object.spec.hostname, message: host}, deny: '1']",
    ]);
    let stored = pod_with("finalizers: [f], labels: {team: a}", "");
    world.update(&stored, &pod_with("labels: {team: a}", "")).unchanged();
    world.update(&stored, &pod("")).denied(&["team"]);
    world
        .update(&stored, &pod_with("labels: {team: a}", "activeDeadlineSeconds: 1"))
        .denied(&["host", "gives 1, not a boolean"]);

    let labelled = |rest: &str| workload("Deployment", &format!("labels: {{a: own}}, {rest}"), "", "");
    for_kind("Deployment", "{labels: {a: b}, onConflict: deny}")
        .update(&labelled("finalizers: [f]"), &labelled(""))
        .unchanged();
}
