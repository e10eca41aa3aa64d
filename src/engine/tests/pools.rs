//! What `schedulable` makes of nodes that do not exist yet.

use super::*;

const NODE: &str = "{apiVersion: v1, kind: Node, metadata: {name: full}, spec: {unschedulable: true}}";
const TOLERATING: &str = "tolerations: [{key: gpu, operator: Exists}]";

fn with_node_pool(spec: &str, rest: &str) -> World {
    let requirements = "[{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: team, operator: Exists}, \
        {key: topology.kubernetes.io/zone, operator: NotIn, values: [c]}, {key: cores, operator: Gte, values: ['4']}, \
        {key: cores, operator: Lt, values: ['9']}, {key: legacy, operator: DoesNotExist}]";
    let template = format!(
        "{{metadata: {{labels: {{pool: gpu}}}}, spec: {{requirements: {requirements}, taints: [{{key: gpu, effect: NoSchedule}}, \
         {{key: soft, effect: PreferNoSchedule}}], startupTaints: [{{key: new, effect: NoSchedule}}], \
         nodeClassRef: {{group: karpenter.example, kind: NodeClass, name: usual}}}}}}"
    );
    let pool = format!(
        "{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: gpus}}, spec: {{template: {template}, {spec}}}, {rest}}}"
    );
    world(&["validate: [schedulable: true]"]).with_cluster(&[NODE, &pool])
}

fn with_terms(terms: &str) -> String {
    format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}}}"
    )
}

#[test]
fn a_node_pool_may_make_a_node_with_the_labels_that_it_offers() {
    let (world, selecting) = (with_node_pool("", ""), |labels: &str| format!("nodeSelector: {{{labels}}}"));
    let requiring = |requirement: &str| with_terms(&format!("matchExpressions: [{{{requirement}}}]"));
    for asked in [
        selecting("pool: gpu, karpenter.sh/nodepool: gpus, karpenter.example/nodeclass: usual, team: any, cores: '4'"),
        selecting("failure-domain.beta.kubernetes.io/zone: a, kubernetes.io/arch: arm64, karpenter.example/family: m"),
        requiring("key: cores, operator: Gt, values: ['7']"),
        requiring("key: unknown, operator: NotIn, values: [a]"),
        requiring("key: legacy, operator: DoesNotExist"),
        with_terms(
            "matchExpressions: [{key: pool, operator: In, values: [a]}], matchExpressions: [{key: pool, operator: Exists}]",
        ),
    ] {
        world.create(&pod(&format!("{TOLERATING}, {asked}"))).unchanged();
    }
    for (asked, reason) in [
        (selecting("pool: gup"), "does not offer pool=gup"),
        (selecting("unknown: a"), "does not offer unknown=a"),
        (selecting("legacy: a"), "does not offer legacy=a"),
        (selecting("karpenter.sh/capacity-type: on-demand"), "does not offer karpenter.sh/capacity-type=on-demand"),
        (
            selecting("failure-domain.beta.kubernetes.io/zone: c"),
            "does not offer failure-domain.beta.kubernetes.io/zone=c",
        ),
        (requiring("key: cores, operator: Gt, values: ['8']"), "does not offer cores>8"),
        (requiring("key: team, operator: DoesNotExist"), "does not offer !team"),
        (selecting("kubernetes.io/hostname: a"), "makes no node for a pod that names its nodes"),
        (
            with_terms("matchFields: [{key: metadata.name, operator: NotIn, values: [a]}]"),
            "makes no node for a pod that names its nodes",
        ),
    ] {
        world
            .create(&pod(&format!("{TOLERATING}, {asked}")))
            .denied(&[&format!("No pool can make one: gpus {reason}.")]);
    }
    world
        .create(&pod(""))
        .denied(&["1 node(s) were unschedulable. No pool can make one: gpus has an untolerated taint."]);
}

#[test]
fn a_node_pool_that_is_static_or_not_ready_makes_none() {
    for (spec, rest) in [("replicas: 2", ""), ("", "status: {conditions: [{type: Ready, status: 'False'}]}")] {
        with_node_pool(spec, rest).create(&pod(TOLERATING)).denied(&["0/1 nodes are available"]);
    }
}

#[test]
fn a_node_template_stands_for_the_nodes_of_any_autoscaler() {
    let template = |spec: &str| {
        format!("{{apiVersion: usher.dev/v1, kind: NodeTemplate, metadata: {{name: big}}, spec: {{{spec}}}}}")
    };
    let big = template("labels: {size: big}, taints: [{key: gpu, effect: NoSchedule}]");
    let world = World::from_files(&[("a.yaml", &document("a", "validate: [schedulable: true]")), ("b.yaml", &big)])
        .with_cluster(&[]);
    world.create(&pod(&format!("{TOLERATING}, nodeSelector: {{size: big, kubernetes.io/os: linux}}"))).unchanged();
    world.create(&pod(&format!("{TOLERATING}, nodeSelector: {{size: bog}}"))).denied(&["big does not offer size=bog"]);
    world.create(&pod("")).denied(&["big has an untolerated taint"]);
    assert!(load_errors(&template("taints: [key: gpu]")).contains("`effect`"));
    assert!(load_errors(&format!("{big}\n---\n{big}")).contains("duplicate node template name `big`"));
}
