use super::*;

const OPEN_EBS: &str = "local.csi.openebs.io";
const LOCAL: &str = "local.csi.storage.deckhouse.io";
const CLUSTER: &[&str] = &[
    "{apiVersion: storage.deckhouse.io/v1alpha1, kind: LVMVolumeGroup, metadata: {name: b, labels: {tier: fast}}, spec: {actualVGNameOnTheNode: data, thinPools: [{name: tb}]}}",
    "{apiVersion: storage.deckhouse.io/v1alpha1, kind: LVMVolumeGroup, metadata: {name: a, labels: {tier: fast}}, spec: {actualVGNameOnTheNode: data, thinPools: [{name: ta}]}}",
    "{apiVersion: storage.deckhouse.io/v1alpha1, kind: LVMVolumeGroup, metadata: {name: c}, spec: {actualVGNameOnTheNode: slow}}",
    "{apiVersion: storage.deckhouse.io/v1alpha1, kind: ReplicatedStoragePool, metadata: {name: p}, spec: {type: LVMThin, lvmVolumeGroups: [{name: b, thinPoolName: tb}, {name: a, thinPoolName: ta}]}}",
];
const FAST: &str = "volumeGroups: {selector: {matchLabels: {tier: fast}}}";

fn for_classes(step: &str) -> World {
    world(&[&format!("match: {{kinds: [StorageClass]}}, mutate: [{{{step}}}]")]).with_cluster(CLUSTER)
}

fn for_deckhouse(kind: &str, step: &str) -> World {
    world(&[&format!("match: {{kinds: [storage.deckhouse.io/{kind}]}}, mutate: [{{{step}}}]")]).with_cluster(CLUSTER)
}

fn deckhouse(kind: &str, spec: &str) -> Json {
    y(&format!("{{apiVersion: storage.deckhouse.io/v1alpha1, kind: {kind}, metadata: {{name: x}}, spec: {spec}}}"))
}

#[test]
fn parameters_get_their_parent_once() {
    for_classes("storageParameters: {a/b: 1.10, c: no}")
        .create(&class("x", ""))
        .patch_is("[{op: add, path: /parameters, value: {a/b: '1.10', c: 'no'}}]");
}

#[test]
fn open_ebs_gets_a_group_or_a_pattern() {
    let parameters = |step: &str, expected: &str| {
        for_classes(step).create(&class(OPEN_EBS, "")).has("parameters", expected);
    };
    parameters("volumeGroups: {names: [vg0]}", "{volgroup: vg0}");
    parameters("volumeGroups: {names: [b.1, a+]}", r"{vgpattern: '^(a\+|b\.1)$'}");
    parameters(FAST, "{volgroup: data}");
}

#[test]
fn an_open_ebs_list_wins_whole_in_any_spelling() {
    for own in ["volgroup: own", "vgpattern: own", "VolGroup: own"] {
        let object = class(OPEN_EBS, &format!("parameters: {{{own}}}"));
        for_classes("volumeGroups: {names: [vg0]}").create(&object).unchanged();
        for_classes("volumeGroups: {names: [a, b]}, onConflict: overwrite")
            .create(&object)
            .has("parameters", "{vgpattern: '^(a|b)$'}");
        for_classes("volumeGroups: {names: [vg0]}, onConflict: deny").create(&object).denied(&["is own, but must be"]);
    }
    let names = |names: &str| format!("match: {{kinds: [StorageClass]}}, mutate: [volumeGroups: {{names: {names}}}]");
    world(&[&names("[a, b]"), &names("[c]")])
        .create(&class(OPEN_EBS, ""))
        .has("parameters", "{vgpattern: '^(a|b)$'}")
        .warns(&["same priority"]);
}

#[test]
fn deckhouse_gets_a_sorted_yaml_list() {
    let list = format!("parameters.\"{LOCAL}/lvm-volume-groups\"");
    for_classes("volumeGroups: {names: [vg-b, vg-a]}")
        .create(&class(LOCAL, ""))
        .has("parameters", &format!(r#"{{{LOCAL}/lvm-volume-groups: "- name: vg-a\n- name: vg-b\n", {LOCAL}/lvm-type: Thick, {LOCAL}/type: lvm}}"#));
    for_classes("volumeGroups: {names: [vg-a], thinPool: tp}")
        .create(&class(LOCAL, ""))
        .has(&list, r#""- name: vg-a\n  thin:\n    poolName: tp\n""#);
    for_classes("volumeGroups: {names: ['010']}").create(&class(LOCAL, "")).has(&list, r#""- name: \"010\"\n""#);
    for_classes("volumeGroups: {pool: missing}")
        .create(&class(LOCAL, &format!("parameters: {{{LOCAL}/lvm-volume-groups: own}}")))
        .unchanged();
}

#[test]
fn the_common_scheduler_gets_gos_json_for_any_driver() {
    let keys = |lvm_type: &str, groups: &str| {
        format!(
            "{{csi.storage.deckhouse.io/lvm-type: {lvm_type}, csi.storage.deckhouse.io/lvm-volume-groups: '{groups}'}}"
        )
    };
    for_classes("volumeGroups: {pool: p, format: common-scheduler}").create(&class("x", "")).has(
        "parameters",
        &keys("Thin", r#"[{"Name":"a","Thin":{"PoolName":"ta"}},{"Name":"b","Thin":{"PoolName":"tb"}}]"#),
    );
    for_classes("volumeGroups: {names: [a], format: common-scheduler}")
        .create(&class("x", ""))
        .has("parameters", &keys("Thick", r#"[{"Name":"a","Thin":{"PoolName":""}}]"#));
}

#[test]
fn no_group_and_no_such_parameter_are_errors() {
    for_classes("volumeGroups: {selector: {matchLabels: {tier: none}}}")
        .create(&class(LOCAL, ""))
        .denied(&["no LVMVolumeGroup matches \"tier=none\""]);
    for_classes("volumeGroups: {pool: missing}")
        .create(&class(LOCAL, ""))
        .denied(&["ReplicatedStoragePool missing does not exist"]);
    for (driver, instead) in [
        ("topolvm.io", "topolvm.io/device-class"),
        ("linstor.csi.linbit.com", "linstor.csi.linbit.com/storagePool"),
        ("ebs.csi.aws.com", "storageParameters"),
    ] {
        for_classes("volumeGroups: {names: [a]}").create(&class(driver, "")).denied(&[instead]);
    }
}

#[test]
fn deckhouses_own_kinds_get_their_own_forms() {
    let filled = |kind: &str, step: &str, spec: &str| for_deckhouse(kind, step).create(&deckhouse(kind, spec));
    filled("LocalStorageClass", FAST, "{lvm: {type: Thick}}").has("spec.lvm.lvmVolumeGroups", "[{name: a}, {name: b}]");
    filled("LocalStorageClass", FAST, "{lvm: {type: Thin}}")
        .has("spec.lvm.lvmVolumeGroups[1]", "{name: b, thin: {poolName: tb}}");
    filled("LocalStorageClass", "volumeGroups: {selector: {}}", "{lvm: {type: Thin}}")
        .denied(&["no thin pool is known for c"]);
    filled("ReplicatedStoragePool", "volumeGroups: {names: [a], thinPool: t}", "{}")
        .has("spec", "{type: LVMThin, lvmVolumeGroups: [{name: a, thinPoolName: t}]}");
    filled("ReplicatedStorageClass", FAST, "{}")
        .has("spec.storage", "{type: LVM, lvmVolumeGroups: [{name: a}, {name: b}]}");
    filled("ReplicatedStorageClass", FAST, "{storagePool: p}").unchanged();
}

#[test]
fn a_pool_keeps_the_groups_that_it_was_made_with() {
    let pool = |spec: &str| deckhouse("ReplicatedStoragePool", spec);
    let stored = for_deckhouse("ReplicatedStoragePool", "volumeGroups: {names: [old]}")
        .with_receipts()
        .create(&pool("{type: LVM}"));
    for_deckhouse("ReplicatedStoragePool", FAST)
        .update(&stored.object(), &pool("{type: LVM}"))
        .has("spec.lvmVolumeGroups", "[{name: old}]");
}

#[test]
fn a_type_that_an_earlier_step_has_set_decides_the_lists_form() {
    for_classes(&format!("storageParameters: {{{LOCAL}/lvm-type: Thin}}}}, {{{FAST}")).create(&class(LOCAL, "")).has(
        &format!("parameters.\"{LOCAL}/lvm-volume-groups\""),
        r#""- name: a\n  thin:\n    poolName: ta\n- name: b\n  thin:\n    poolName: tb\n""#,
    );
}

#[test]
fn open_ebs_cannot_take_its_groups_from_a_pool() {
    for_classes("volumeGroups: {pool: p}").create(&class(OPEN_EBS, "")).denied(&["use `selector`"]);
}
