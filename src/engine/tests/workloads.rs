//! `workloads: deny`.

use super::*;

const NO_HOST_PID: &str = "validate: [{require: not input.object.spec.hostPID, message: no hostPID}]";
const DENIAL: &str = "a (a.yaml:1): its pods: no hostPID";

fn denying() -> World {
    world(&[&format!("workloads: deny, {NO_HOST_PID}")])
}

#[test]
fn a_workload_is_refused_once_for_what_its_pods_would_be() {
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet"] {
        denying().create(&workload(kind, "", "", "")).warns(&[]);
        let verdict = denying().create(&workload(kind, "", "", "hostPID: true"));
        assert_texts(&verdict.denied(&[DENIAL]).0.warnings(true), &[]);
        assert_eq!(verdict.0.findings_with_pod().count(), 1);
    }
    let job = "{spec: {template: {spec: {hostPID: true, containers: [{name: app, image: a}]}}}}";
    let cron_job =
        format!("{{apiVersion: batch/v1, kind: CronJob, metadata: {{name: a}}, spec: {{jobTemplate: {job}}}}}");
    denying().create(&y(&cron_job)).denied(&[DENIAL]);
}

#[test]
fn only_the_enforcing_policies_that_ask_for_it_refuse() {
    let broken = workload("Deployment", "", "", "hostPID: true");
    world(&["workloads: deny, validate: [require: 'true']", NO_HOST_PID])
        .create(&broken)
        .warns(&["its pods will be refused: b (b.yaml:1): no hostPID"]);
    world(&[&format!("workloads: deny, mode: warn, {NO_HOST_PID}")])
        .create(&broken)
        .warns(&["its pods: a (a.yaml:1): would refuse: no hostPID"]);
}

#[test]
fn a_step_that_refuses_counts_and_missing_cluster_data_does_not() {
    world(&["workloads: deny, mutate: [{nodeSelector: {pool: a}, onConflict: deny}]"])
        .create(&workload("Deployment", "", "", "nodeSelector: {pool: b}"))
        .denied(&["its pods: "]);
    world(&[&format!(
        "workloads: deny, match: {{kinds: [Pod], namespaceSelector: {{matchLabels: {{a: b}}}}}}, {NO_HOST_PID}"
    )])
    .create(&workload("Deployment", "", "", "hostPID: true"))
    .warns(&["its pods could not be checked"]);
}

#[test]
fn any_pod_of_a_stateful_set_counts_whatever_another_policy_says_of_the_first() {
    let rule =
        |name: &str| format!(r#"validate: [{{deny: 'input.object.metadata.name == "{name}"', message: {name}}}]"#);
    world(&[&rule("web-0"), &format!("workloads: deny, {}", rule("web-2"))])
        .create(&workload("StatefulSet", "", "replicas: 3", ""))
        .denied(&["its pods: web-2"]);
}

#[test]
fn an_older_workload_can_be_labelled_wound_down_deleted_and_mended_also_in_a_dry_run() {
    let broken = |metadata: &str, spec: &str| workload("Deployment", metadata, spec, "hostPID: true");
    let deleted = "deletionTimestamp: '2030-01-01T00:00:00Z'";
    for (stored, update, is_allowed) in [
        (broken("", "replicas: 3"), broken("labels: {a: b}", "replicas: 3"), true),
        (broken("", "replicas: 3"), broken("", "replicas: 0"), true),
        (broken("", "replicas: 3"), broken("", "replicas: 3, paused: true"), true),
        (broken(&format!("{deleted}, finalizers: [a]"), ""), broken(deleted, ""), true),
        (broken("", "replicas: 3"), workload("Deployment", "", "replicas: 3", ""), true),
        (broken("", "replicas: 3"), broken("", "replicas: 4"), false),
        (broken("", ""), workload("Deployment", "", "", "hostPID: true, hostname: a"), false),
    ] {
        for dry_run in [false, true] {
            let rest = format!("operation: UPDATE, dryRun: {dry_run}, oldObject: {stored}");
            denying().admit(&request(&update, &rest)).denied(if is_allowed { &[] } else { &[DENIAL] });
        }
    }
}

#[test]
fn only_its_owners_controller_is_spared() {
    let owned = |kind: &str, group: &str, owner: &str| {
        let reference = format!("{{apiVersion: {group}/v1, kind: {owner}, name: web, uid: u, controller: true}}");
        workload(kind, &format!("ownerReferences: [{reference}]"), "", "hostPID: true")
    };
    let account = |name: &str| format!("system:serviceaccount:kube-system:{name}-controller");
    for (object, user, is_spared) in [
        (owned("ReplicaSet", "apps", "Deployment"), account("deployment"), true),
        (owned("ReplicaSet", "apps", "Deployment"), "system:kube-controller-manager".into(), true),
        (owned("Job", "batch", "CronJob"), account("cronjob"), true),
        (owned("Job", "batch", "CronJob"), "tenant".into(), false),
        (owned("Deployment", "batch", "CronJob"), account("cronjob"), false),
    ] {
        let review = request(&object, &format!("userInfo: {{username: '{user}'}}"));
        denying().admit(&review).denied(if is_spared { &[] } else { &[DENIAL] });
    }
}

#[test]
fn another_policys_refusing_step_neither_hides_a_violation_nor_makes_one() {
    let world = world(&[
        &format!("workloads: deny, {NO_HOST_PID}"),
        "mutate: [{nodeSelector: {pool: a}, onConflict: deny}]",
        "workloads: deny, mutate: [labels: {team: a}], validate: [require: input.object.metadata.labels.team]",
    ]);
    world.create(&workload("Deployment", "", "", "nodeSelector: {pool: b}, hostPID: true")).denied(&[DENIAL]);
    world.create(&workload("Deployment", "", "", "nodeSelector: {pool: b}")).warns(&["its pods will be refused: b"]);
}

#[test]
fn it_needs_a_policy_for_new_pods() {
    for conditions in ["kinds: [Deployment]", "kinds: [Pod], operations: [UPDATE]"] {
        let text = document("a", &format!("match: {{{conditions}}}, workloads: deny, validate: [require: 'true']"));
        assert!(load_errors(&text).contains("needs a policy for new pods"), "{conditions}");
    }
    assert!(load_errors(&document("a", &format!("workloads: denny, {NO_HOST_PID}"))).contains("`denny`"));
}
