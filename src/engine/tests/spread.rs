use super::*;

const CONSTRAINTS: &str = "spec.topologySpreadConstraints";
const PEERS: &str = "spec.topologySpreadConstraints[0].labelSelector.matchLabels";

#[test]
fn a_pod_gets_one_constraint_for_each_key_that_it_has_none_for() {
    let world = world(&[
        "mutate: [spread: {over: [zone, node, zone], maxSkew: 2}]",
        "mutate: [spread: {over: [node, rack], required: true}]",
    ]);
    let constraint = |key, skew, action| {
        format!(
            "{{topologyKey: {key}, maxSkew: {skew}, whenUnsatisfiable: {action}, nodeTaintsPolicy: Honor, labelSelector: {{matchLabels: {{app: a}}}}}}"
        )
    };
    let own = "{topologyKey: topology.kubernetes.io/zone, maxSkew: 5, whenUnsatisfiable: DoNotSchedule}";
    let expected =
        [own.into(), constraint("kubernetes.io/hostname", 2, "ScheduleAnyway"), constraint("rack", 1, "DoNotSchedule")];
    let pod = pod_of("ReplicaSet", "app: a", &format!("topologySpreadConstraints: [{own}]"));
    world.create(&pod).has(CONSTRAINTS, &format!("[{}]", expected.join(", ")));
}

#[test]
fn its_peers_are_its_revision_or_all_that_share_its_lasting_labels() {
    let of_stateful_set = "app: a, helm.sh/chart: a-1, controller-revision-hash: h, apps.kubernetes.io/pod-index: '0', \
        statefulset.kubernetes.io/pod-name: web";
    for (owner, labels, peers) in [
        ("ReplicaSet", "app: a, pod-template-hash: h", "{pod-template-hash: h}"),
        ("StatefulSet", of_stateful_set, "{app: a}"),
        ("Job", "job-name: j, batch.kubernetes.io/job-completion-index: '3'", "{job-name: j}"),
        ("Cluster", "cluster: db, instance: web, version: '1', usher.dev/part: ''", "{cluster: db, version: '1'}"),
    ] {
        steps("spread: {over: [zone]}").create(&pod_of(owner, labels, "")).has(PEERS, peers);
    }
}

#[test]
fn a_pod_without_peers_or_a_choice_of_node_is_left_alone_and_so_is_a_stored_one() {
    let world = steps("spread: {over: [zone]}");
    let pods = [
        pod_with("labels: {a: a}", ""),
        pod_of("DaemonSet", "a: a", ""),
        pod_of("Job", "a: a", "nodeName: m"),
        pod_of("Job", "", ""),
    ];
    pods.iter().for_each(|pod| _ = world.create(pod).unchanged());
    world.update(&pod_of("Job", "a: a", ""), &pod_of("Job", "a: b", "")).unchanged();
}

#[test]
fn mistakes_are_errors_at_load() {
    for (spec, reason) in [
        ("mutate: [spread: {over: []}]", "empty"),
        ("mutate: [spread: {over: [zone], maxSkew: 0}]", "expected a number from 1 to"),
        ("mutate: [spread: {over: ['a b']}]", "label key"),
        ("mutate: [{spread: {over: [zone]}, onConflict: overwrite}]", "`onConflict` does not apply to `spread`"),
        (
            "match: {kinds: [Deployment]}, mutate: [spread: {over: [zone]}]",
            "`spread` is for pods, not for a Deployment",
        ),
    ] {
        let said = load_errors(&document("a", spec));
        assert!(said.contains(reason), "{spec}: {said}");
    }
}
