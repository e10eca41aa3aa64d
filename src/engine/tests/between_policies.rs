use super::*;

#[test]
fn tolerations_accumulate() {
    world(&["mutate: [tolerations: [{key: a}]]", "mutate: [tolerations: [{key: b}]]"])
        .create(&pod(""))
        .has("spec.tolerations", "[{key: a}, {key: b}]")
        .warns(&[]);
}

#[test]
fn the_higher_priority_wins_in_silence() {
    world(&[
        "mutate: [{nodeSelector: {disk: hdd}, onConflict: overwrite}]",
        "priority: 1, mutate: [nodeSelector: {disk: ssd}]",
    ])
    .create(&pod(""))
    .has("spec.nodeSelector.disk", "ssd")
    .warns(&[]);
}

#[test]
fn a_tie_goes_to_the_first_name_with_a_warning_that_names_both() {
    world(&["mutate: [nodeSelector: {disk: ssd}]", "mutate: [set: {path: spec.nodeSelector.disk, value: hdd}]"])
        .create(&pod(""))
        .has("spec.nodeSelector.disk", "ssd")
        .warns(&["b (b.yaml:1): wants hdd for spec.nodeSelector.disk, but a (a.yaml:1) has the same priority"]);
}

#[test]
fn a_step_that_changes_nothing_still_claims_its_field() {
    for lower in [
        "{nodeSelector: {disk: hdd}, onConflict: overwrite}",
        "{nodeSelector: {disk: hdd}, onConflict: deny}",
        "remove: spec.nodeSelector.disk",
        "remove: spec.nodeSelector",
        "jsonPatch: [{op: replace, path: /spec/nodeSelector/disk, value: hdd}]",
    ] {
        let world = world(&[&format!("mutate: [{lower}]"), "priority: 1, mutate: [nodeSelector: {disk: ssd}]"]);
        world.create(&pod("nodeSelector: {disk: ssd}")).unchanged();
        world.create(&pod("nodeSelector: {disk: own}")).unchanged();
    }
}

#[test]
fn a_removed_entry_is_not_added_again_by_a_lower_priority() {
    world(&["priority: 1, mutate: [remove: 'spec.tolerations[key=a]']", "mutate: [tolerations: [{key: a}, {key: b}]]"])
        .create(&pod("tolerations: [{key: a}]"))
        .has("spec.tolerations", "[{key: b}]");
}

#[test]
fn equal_priorities_both_have_their_way_where_they_can() {
    let affinity =
        |rest: &str| format!("mutate: [{{set: {{path: spec.affinity, value: {{podAffinity: {{}}}}}}, {rest}}}]");
    let verdict = world(&[&affinity("onConflict: overwrite"), "mutate: [pinTo: [n1]]"]).create(&pod(""));
    assert_texts(
        &verdict.has("spec.affinity.podAffinity", "{}").0.warnings(true),
        &["set spec.affinity", "pinned to [n1]"],
    );
    world(&[&affinity("onConflict: deny"), "mutate: [pinTo: [n1]]"])
        .create(&pod(""))
        .warns(&["but a (a.yaml:1) has the same priority"]);
    world(&[
        "mutate: [{add: {path: spec.containers, value: {name: s, image: s}}, onConflict: overwrite}]",
        "mutate: [{set: {path: securityContext.runAsNonRoot, value: true}, forEach: containers}]",
    ])
    .create(&pod(""))
    .has("spec.containers[1]", "{name: s, image: s, securityContext: {runAsNonRoot: true}}");
}

#[test]
fn a_policy_can_fill_anew_what_it_has_removed() {
    let object = pod("tolerations: [{key: a, value: own}, {key: b}], nodeSelector: {a: own, b: own}");
    steps("remove: spec.tolerations, tolerations: [{key: a}]").create(&object).has("spec.tolerations", "[{key: a}]");
    steps("remove: 'spec.tolerations[key=a]', tolerations: [{key: a}]")
        .create(&object)
        .has("spec.tolerations", "[{key: b}, {key: a}]");
    steps("remove: spec.nodeSelector, nodeSelector: {a: new}").create(&object).has("spec.nodeSelector", "{a: new}");
}

#[test]
fn a_parent_is_written_around_claimed_parts() {
    world(&[
        "priority: 1, mutate: [nodeSelector: {disk: ssd}]",
        "mutate: [set: {path: spec.nodeSelector, value: {disk: hdd, zone: a}}]",
    ])
    .create(&pod(""))
    .has("spec.nodeSelector", "{disk: ssd, zone: a}");
}

#[test]
fn a_higher_priority_that_matches_late_still_wins() {
    let verdict = world(&[
        "priority: 1, match: {kinds: [Pod], objectSelector: {matchLabels: {tier: db}}}, mutate: [nodeSelector: {disk: ssd}]",
        "mutate: [labels: {tier: db}, nodeSelector: {disk: hdd}]",
    ])
    .create(&pod(""));
    verdict.has("spec.nodeSelector.disk", "ssd");
    assert_texts(
        &verdict.0.warnings(true),
        &["b (b.yaml:1): set metadata.labels.tier to db", "a (a.yaml:1): set spec.nodeSelector.disk to ssd"],
    );
}

#[test]
fn a_value_that_a_later_policy_supplies_is_no_error() {
    world(&[
        "mutate: [nodeSelector: {team: {$rego: input.object.metadata.labels.team}}]",
        "mutate: [labels: {team: shop}]",
    ])
    .create(&pod(""))
    .has("spec.nodeSelector.team", "shop");
}

#[test]
fn later_steps_build_on_an_added_entry() {
    world(&[
        "mutate: [add: {path: spec.containers, value: {name: side, image: s}, key: name}]",
        "mutate: [set: {path: 'spec.containers[*].imagePullPolicy', value: Always}]",
    ])
    .create(&pod(""))
    .has("spec.containers[1]", "{name: side, image: s, imagePullPolicy: Always}");
}

#[test]
fn steps_that_never_settle_are_named() {
    let appending = "mutate: [jsonPatch: [{op: add, path: /spec/containers/-, value: {name: more}}]]";
    world(&["mutate: [labels: {a: b}]", appending]).create(&pod("")).denied(&[
        "b (b.yaml:1): the object has not settled after 8 passes; these steps keep changing it: b (b.yaml:1)",
    ]);
    world(&["mutate: [labels: {a: b}]", &format!("onError: allow, {appending}")])
        .create(&pod(""))
        .patch_is("[{op: add, path: /metadata/labels, value: {a: b}}]")
        .warns(&["skipped: the object has not settled"]);
}

#[test]
fn a_policy_that_may_fail_leaves_nothing_behind() {
    world(&[
        "onError: allow, mutate: [nodeSelector: {disk: ssd}, labels: {x: z}, nodeName: {$rego: input.object.missing}]",
        "mutate: [nodeSelector: {disk: hdd}]",
    ])
    .create(&pod(""))
    .patch_is("[{op: add, path: /spec/nodeSelector, value: {disk: hdd}}]")
    .warns(&["a (a.yaml:1): skipped: `input.object.missing` is undefined"]);
}

#[test]
fn warn_and_shadow_change_and_refuse_nothing() {
    let rehearsal = |mode: &str| {
        let spec = format!(
            "mode: {mode}, priority: 9, mutate: [nodeSelector: {{disk: hdd}}, labels: {{x: z}}], \
             validate: [require: input.object.metadata.labels.x, {{deny: 'true', message: never}}]"
        );
        world(&[&spec, "mutate: [nodeSelector: {disk: ssd}]"])
    };
    let only_enforced = "[{op: add, path: /spec/nodeSelector, value: {disk: ssd}}]";
    let told =
        ["would have set spec.nodeSelector.disk to hdd", "would have set metadata.labels.x", "would refuse: never"];
    rehearsal("warn").create(&pod("")).patch_is(only_enforced).warns(&told);

    let review = request(&pod(""), "dryRun: true");
    let verdict = rehearsal("shadow").admit(&review);
    let response = verdict.patch_is(only_enforced).0.response(&review, "0123456789abcdef");
    assert_texts(&response.warnings, &["b (b.yaml:1): set spec.nodeSelector.disk to ssd [revision 0123456789ab]"]);
    assert!(response.audit_annotations["shadow"].ends_with("would refuse: never"));

    let mut enforced = rehearsal("shadow");
    enforced.context.enforce = true;
    enforced.create(&pod("")).denied(&["never"]);
}

#[test]
fn warnings_fit_the_api_servers_limits_and_pass_its_filter() {
    let review = request(&pod(""), "");
    let verdict =
        world(&[r#"validate: [warn: '{sprintf("line\n\t\u001b[31m%d", [i]) | some i in numbers.range(1, 500)}']"#])
            .admit(&review);
    let warnings = verdict.0.response(&review, "r").warnings;
    assert!(warnings.concat().chars().count() <= 2_048 && !warnings.concat().contains(char::is_control));
    assert_eq!(warnings.last().unwrap(), &format!("and {} more; `usher eval` shows all", 501 - warnings.len()));
}

#[test]
fn params_can_come_from_another_policy() {
    world(&[
        "params: {x: base, z: base}, mutate: [labels: {a: b}]",
        "paramsFrom: a, params: {z: own}, mutate: [nodeSelector: {$rego: input.params}]",
    ])
    .create(&pod(""))
    .has("spec.nodeSelector", "{x: base, z: own}");
}

#[test]
fn a_removal_that_an_equal_prevents_draws_a_warning() {
    let object = pod("containers: [{name: app}, {name: bad}]");
    let (first, removal) = (
        "mutate: [{set: {path: tty, value: true}, forEach: containers}]",
        "mutate: [remove: 'spec.containers[name=bad]']",
    );
    world(&[first, removal]).create(&object).has("spec.containers[1].name", "bad").warns(&[
        "b (b.yaml:1): wants unset for spec.containers[1], but a (a.yaml:1) has the same priority, claims spec.containers[1].tty",
    ]);
    world(&[&format!("priority: 1, {first}"), removal]).create(&object).warns(&[]);
    world(&["mutate: [nodeSelector: {a: b}]", "mutate: [remove: spec.nodeSelector]"])
        .create(&pod(""))
        .warns(&["claims spec.nodeSelector.a"]);
}
