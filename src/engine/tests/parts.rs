use super::*;
use crate::policy::{Split, Verb};

const SPLIT: &str = "split: [{name: firm, share: 30, atLeast: 1, nodeSelector: {capacity: firm}}, \
    {name: spot, nodeSelector: {capacity: spot}, tolerations: [{key: spot, operator: Exists}]}]";
const PART: &str = "metadata.labels.\"usher.dev/part\"";
const GATED: &str = "schedulingGates: [name: usher.dev/split]";

fn split(parts: &str) -> Split {
    let world = steps(&format!("split: [{parts}]"));
    let Some(Verb::Split(split)) = world.policies.policies[0].steps[0].verb.fixed() else { panic!("no split") };
    split.clone()
}

#[test]
fn with_two_parts_every_number_of_pods_has_its_target() {
    let mut random = fastrand::Rng::with_seed(15);
    for _ in 0..50 {
        let (share, least) = (random.usize(..=100), random.usize(..4));
        let split = split(&format!("{{name: a, share: {share}, atLeast: {least}}}, name: b"));
        for pods in 0..60_usize {
            let target = least.max((pods * share).div_ceil(100)).min(pods);
            assert_eq!(split.counts(pods), [target, pods - target], "{share}% and {least} of {pods}");
            assert_eq!((0..pods).filter(|slot| split.part_of_slot(*slot).unwrap().name == "a").count(), target);
        }
    }
}

#[test]
fn a_slot_goes_to_the_first_part_that_is_below_its_target() {
    let split = split("{name: a, atLeast: 2}, {name: b, share: 50}, name: c");
    let names: String = (0..10).map(|slot| split.part_of_slot(slot).unwrap().name.as_str()).collect();
    assert_eq!(names, "aabbbcbcbc");
    assert!(split.part_of_slot(usize::MAX).is_some());
    assert_eq!(split.counts(250_001).iter().sum::<usize>(), 250_001);
}

#[test]
fn a_pod_with_an_index_or_without_a_controller_gets_its_part_at_once() {
    let world = steps(SPLIT);
    world.create(&pod("")).has(PART, "firm").has("spec.nodeSelector", "{capacity: firm}");
    for (owner, label) in
        [("StatefulSet", "apps.kubernetes.io/pod-index"), ("Job", "batch.kubernetes.io/job-completion-index")]
    {
        let parts = [0, 1, 2, 3].map(|index| {
            let pod = world.create(&pod_of(owner, &format!("{label}: '{index}'"), "")).object();
            assert!(pod.at(&["spec", "schedulingGates"]).is_null());
            pod.str_at(&["spec", "nodeSelector", "capacity"]).to_owned()
        });
        assert_eq!(parts, ["firm", "spot", "spot", "firm"]);
    }
}

#[test]
fn any_other_pod_waits_whatever_part_it_claims() {
    let owned_by = |selector: &str| {
        let metadata = "metadata: {name: web, namespace: shop, uid: u}";
        steps(SPLIT).with_cluster(&[&format!(
            "{{apiVersion: apps/v1, kind: ReplicaSet, {metadata}, spec: {{selector: {selector}}}}}"
        )])
    };
    let selected =
        owned_by("{matchLabels: {usher.dev/part: spot}}").create(&pod_of("ReplicaSet", "usher.dev/part: spot", ""));
    selected.unchanged();
    for labels in ["", "usher.dev/part: spot"] {
        let verdict = owned_by("{}").create(&pod_of("ReplicaSet", labels, "schedulingGates: [name: own]"));
        verdict
            .has(PART, "''")
            .has("spec.schedulingGates", "[name: own, name: usher.dev/split]")
            .has("spec.tolerations", "null");
    }
    let mut alone = steps(SPLIT);
    alone.context.lifts_gates = false;
    alone.create(&pod_of("ReplicaSet", "", "")).denied(&["`split` needs `serve --register`"]);
}

#[test]
fn a_pod_that_has_chosen_is_left_alone() {
    let affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        {nodeSelectorTerms: [matchExpressions: [{key: capacity, operator: Exists}]]}}}";
    for (owner, spec) in [
        ("ReplicaSet", "nodeName: m"),
        ("ReplicaSet", "nodeSelector: {capacity: spot}"),
        ("Job", affinity),
        ("DaemonSet", ""),
    ] {
        steps(SPLIT).create(&pod_of(owner, "usher.dev/part: spot", spec)).unchanged();
    }
}

#[test]
fn a_pod_is_in_the_first_split_that_takes_it() {
    let other =
        "split: [{name: east, share: 50, nodeSelector: {zone: east}}, {name: west, nodeSelector: {zone: west}}]";
    let world = world(&[&format!("mutate: [{SPLIT}]"), &format!("mutate: [{other}]")]);
    world.create(&pod("")).has("spec.nodeSelector", "{capacity: firm}");
    for (spec, policy) in [("", "a"), ("nodeSelector: {capacity: own}", "b")] {
        let waiting = request(&world.create(&pod_of("ReplicaSet", "", spec)).object(), "");
        assert_eq!(&*world.policies.split_of(&waiting, &world.context).unwrap().unwrap().0.policy, policy);
    }
}

#[test]
fn the_allow_lists_take_a_part_only_where_the_policy_gives_it() {
    let splitting = format!("match: {{kinds: [Pod], namespaces: [shop]}}, mutate: [{SPLIT}]");
    let world = world(&[&splitting, "validate: [allowedTolerations: [], allowedNodeSelector: {}]"]).with_receipts();
    world.create(&pod_of("StatefulSet", "apps.kubernetes.io/pod-index: '1'", "")).has(PART, "spot");

    let waiting = world.create(&pod_of("ReplicaSet", "", "")).object();
    let creation = request(&waiting, "");
    let (step, _) = world.policies.split_of(&creation, &world.context).unwrap().unwrap();
    let placed = world.policies.put_in_part(&creation, &step, &"spot".into(), &world.context);
    world.update(&waiting, &placed).unchanged();
    let receipt = placed.str_at(&["metadata", "annotations", crate::receipt::ANNOTATION]);
    assert!(
        receipt.contains("a added spec.tolerations[key=spot]") && !receipt.contains("schedulingGates"),
        "{receipt}"
    );

    let refusals =
        ["toleration {key: spot, operator: Exists} is not allowed", "node selector {capacity: spot} is not allowed"];
    let own = "nodeSelector: {capacity: spot}, tolerations: [{key: spot, operator: Exists}]";
    world.create(&pod_of("ReplicaSet", "usher.dev/part: spot", own)).denied(&refusals);
    let (gated, claimed) =
        (pod_of("ReplicaSet", "usher.dev/part: ''", GATED), pod_of("ReplicaSet", "usher.dev/part: spot", own));
    world
        .admit(&request(&claimed, &format!("namespace: other, operation: UPDATE, oldObject: {gated}")))
        .denied(&refusals);
    assert!(world.policies.split_of(&request(&gated, "namespace: other"), &world.context).unwrap().is_none());
}

#[test]
fn a_workload_hears_how_many_pods_each_part_gets() {
    let decision = steps(SPLIT).create(&workload("Deployment", "", "replicas: 10", "")).0;
    let told = decision.warnings(true).join("\n");
    assert!(
        told.contains(
            "firm (30%, at least 1, on capacity=firm) gets 3 of 10; spot (the rest, on capacity=spot) gets 7 of 10"
        ),
        "{told}"
    );
}

#[test]
fn mistakes_are_errors_at_load() {
    let of_parts = [
        ("{name: a, share: 60}, {name: b, share: 41}, name: c", "the shares add up to 101"),
        ("{name: a, share: 101}, name: b", "expected a number from 0 to 100"),
        ("share: 10, name: b", "`name`"),
        ("{name: '', share: 10}, name: b", "it must not be empty"),
        ("{name: a, share: 10}, name: a", "another part is named `a`"),
        ("name: a, name: b", "this part would get no pods"),
        ("{name: a, share: 10}, {name: b, share: 90}", "the last part takes the rest"),
        ("{name: a, share: 10}", "`split` needs at least two parts"),
    ];
    let of_policies = [
        ("match: {kinds: [Pod, StatefulSet]}", "`split` is for pods, not for a StatefulSet"),
        ("match: {kinds: [Pod], users: [a]}", "`split` cannot be in a policy with `users` or `groups`"),
    ];
    let of_parts = of_parts.map(|(parts, reason)| (format!("mutate: [split: [{parts}]]"), reason));
    for (spec, reason) in
        of_parts.into_iter().chain(of_policies.map(|(own, reason)| (format!("{own}, mutate: [{SPLIT}]"), reason)))
    {
        let said = load_errors(&document("a", &spec));
        assert!(said.contains(reason), "{spec}: {said}");
    }
}

#[test]
fn a_stateful_set_s_slots_start_at_its_first_ordinal() {
    let owner = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web}, spec: {ordinals: {start: 1}}}";
    let first = pod_of("StatefulSet", "apps.kubernetes.io/pod-index: '1'", "");
    steps(SPLIT).with_cluster(&[owner]).create(&first).has(PART, "firm");
}

#[test]
fn a_later_step_does_not_take_a_waiting_pod_out_of_its_split() {
    let verdict =
        steps(&format!("{SPLIT}, nodeSelector: {{capacity: firm, disk: ssd}}")).create(&pod_of("ReplicaSet", "", ""));
    verdict.has("spec.nodeSelector", "{disk: ssd}").has(PART, "''");
}
