use super::*;
use crate::policy::FailurePolicy;
use crate::review::Operation;

const SHOP: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pool: batch}}}";
const REFUSE: &str = "validate: [{deny: 'true', message: matched}]";

fn refusing(conditions: &str) -> World {
    let kinds = if conditions.contains("kinds:") { "" } else { "kinds: [Pod], " };
    world(&[&format!("match: {{{kinds}{conditions}}}, {REFUSE}")])
}

#[track_caller]
fn is_matched(world: &World, review: &Review) -> bool {
    let verdict = world.admit(review);
    !verdict.0.is_allowed() && !verdict.denied(&["matched"]).0.is_allowed()
}

fn sample() -> Review {
    let owner = "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1}]";
    request(&pod_with(&format!("labels: {{app: web}}, {owner}"), ""), "userInfo: {username: ann, groups: [dev, ops]}")
}

#[test]
fn each_condition_lets_in_and_keeps_out_and_says_why() {
    for (holds, fails, reason) in [
        ("kinds: [Job, v1/Pod]", "kinds: [Job]", "kinds: Pod is not in [Job]"),
        ("operations: [CREATE]", "operations: [UPDATE]", "operations: CREATE is not in [UPDATE]"),
        ("subresources: ['', status]", "subresources: [status]", "subresources: \"\" is not in [status]"),
        ("namespaces: [x, 'sh*']", "namespaces: ['shop-*']", "namespaces: shop is not in [shop-*]"),
        ("namespaces: ['*op']", "namespaces: [sho]", "namespaces: shop is not in [sho]"),
        ("names: ['w?b']", "names: [db]", "names: web is not in [db]"),
        ("users: ['a*']", "users: [bob]", "users: ann is not in [bob]"),
        ("groups: [ops]", "groups: [qa]", "groups: none of [dev, ops] is in [qa]"),
        (
            "objectSelector: {matchLabels: {app: web}}",
            "objectSelector: {matchLabels: {app: db}}",
            "wants app=db, and the object has {app: web}",
        ),
        (
            "objectSelector: {matchExpressions: [{key: app, operator: Exists}, {key: x, operator: NotIn, values: [z]}]}",
            "objectSelector: {matchExpressions: [{key: x, operator: Exists}]}",
            "the object has no such label",
        ),
        (
            "namespaceSelector: {matchLabels: {pool: batch}}",
            "namespaceSelector: {matchLabels: {pool: web}}",
            "namespace shop has {pool: batch}",
        ),
        (
            "owners: [{kind: ReplicaSet, name: 'web-*'}]",
            "owners: [{kind: ReplicaSet, name: db}]",
            "the object's are [ReplicaSet web-1]",
        ),
        ("owners: [{kind: 'apps/*'}]", "owners: [{kind: example.com/ReplicaSet}]", "owners: none fits"),
        (
            "when: input.namespace.metadata.labels.pool",
            "when: input.object.spec.hostNetwork",
            "when: `input.object.spec.hostNetwork` is undefined",
        ),
    ] {
        assert!(is_matched(&refusing(holds).with_cluster(&[SHOP]), &sample()), "{holds}");
        let mut world = refusing(fails).with_cluster(&[SHOP]);
        assert!(!is_matched(&world, &sample()), "{fails}");
        world.context.explain = true;
        let traces = world.policies.admit(&sample(), &world.context).traces;
        assert!(matches!(&traces[0].event, Event::Skipped(text) if text.contains(reason)), "{traces:?}");
    }
}

#[test]
fn a_missing_namespace_is_an_error_only_where_it_matters() {
    let selector = "namespaceSelector: {matchLabels: {pool: batch}}";
    let verdict = refusing(selector).admit(&sample());
    assert_eq!(verdict.denied(&["Namespace shop was not given"]).0.findings[0].kind, FindingKind::MissingContext);
    refusing(selector).with_cluster(&[]).admit(&sample()).denied(&["Namespace shop was not found"]);
    refusing(&format!("{selector}, when: 'false'")).admit(&sample()).allowed();
    let by_name = refusing("namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}");
    assert!(is_matched(&by_name, &sample()) && by_name.policies.lookups().is_empty());
}

#[test]
fn names_come_from_the_request_where_the_object_lacks_them() {
    let object = y("{apiVersion: v1, kind: Pod, metadata: {generateName: web-}}");
    assert!(is_matched(&refusing("namespaces: [t], names: ['web-*']"), &request(&object, "namespace: t")));
}

#[test]
fn an_update_is_matched_by_its_old_labels_too() {
    let world = refusing("objectSelector: {matchLabels: {app: web}}");
    world.update(&pod_with("labels: {app: web}", ""), &pod("activeDeadlineSeconds: 1")).denied(&["matched"]);
}

#[test]
fn a_delete_is_matched_on_the_old_object_and_only_if_named() {
    let deletion =
        request(&Json::NULL, &format!("operation: DELETE, oldObject: {}", pod_with("labels: {app: web}", "")));
    assert!(is_matched(&refusing("operations: [DELETE], objectSelector: {matchLabels: {app: web}}"), &deletion));
    assert!(!is_matched(&refusing(""), &deletion));
}

#[test]
fn subresources_reach_a_policy_only_if_named() {
    let on = |name: &str, operation: &str, object: &Json| {
        request(
            object,
            &format!("operation: {operation}, subResource: {name}, name: web, resource: {{group: '', resource: pods}}"),
        )
    };
    let eviction = on("eviction", "CREATE", &y("{apiVersion: policy/v1, kind: Eviction, metadata: {name: web}}"));
    steps(&format!("tolerations: [{BATCH}], labels: {{a: b}}")).admit(&eviction).unchanged();
    assert!(!is_matched(&refusing(""), &eviction) && !is_matched(&refusing(""), &on("status", "UPDATE", &pod(""))));
    assert!(is_matched(&refusing("subresources: [status]"), &on("status", "UPDATE", &pod(""))));
    assert!(is_matched(&refusing(""), &on("ephemeralcontainers", "UPDATE", &pod(""))));
    assert!(is_matched(&refusing(""), &on("resize", "UPDATE", &pod(""))));

    let exec = on("exec", "CONNECT", &y("{apiVersion: v1, kind: PodExecOptions}"));
    let guarding = |app: &str| {
        refusing(&format!(
            "operations: [CONNECT], subresources: [exec], objectSelector: {{matchLabels: {{app: {app}}}}}"
        ))
        .with_cluster(&["{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}}"])
    };
    assert!(is_matched(&guarding("web"), &exec) && !is_matched(&guarding("db"), &exec));
}

#[test]
fn any_exclusion_takes_the_request_out() {
    let excluding = |entries: &str| world(&[&format!("exclude: [{entries}], {REFUSE}")]);
    assert!(!is_matched(&excluding("{names: [db]}, {namespaces: [shop], groups: [ops]}"), &sample()));
    assert!(is_matched(&excluding("{namespaces: [shop], groups: [qa]}"), &sample()));
}

#[test]
fn an_exception_holds_through_its_last_day() {
    let excepting = |rest: &str| {
        let exception = format!(
            "{{apiVersion: usher.dev/v1, kind: Exception, metadata: {{name: e}}, spec: {{reason: r, {rest}}}}}"
        );
        is_matched(&World::from_files(&[("a.yaml", &document("no-pods", REFUSE)), ("e.yaml", &exception)]), &sample())
    };
    assert!(!excepting("policies: ['no-*'], match: {namespaces: [shop]}, expires: 2030-06-15"));
    assert!(excepting("policies: ['no-*'], match: {namespaces: [shop]}, expires: 2030-06-14"));
    assert!(excepting("policies: [other], match: {namespaces: [shop]}"));
    assert!(excepting("policies: [no-pods], match: {namespaces: [other]}"));
}

#[test]
fn the_index_leaves_one_candidate_among_a_thousand() {
    let conditions = |n: usize| match n % 4 {
        0 => format!("namespaces: [team-{n}]"),
        1 => format!("namespaces: ['team-{n}-*']"),
        2 => format!("namespaces: [shop], objectSelector: {{matchLabels: {{team: t{n}}}}}"),
        _ => format!(
            "namespaceSelector: {{matchLabels: {{pool: {}}}}}",
            if n == 3 { "batch".into() } else { format!("p{n}") }
        ),
    };
    let documents = (0..1_000).map(|n| {
        document(&format!("p{n}"), &format!("match: {{kinds: [Pod], {}}}, mutate: [labels: {{a: b}}]", conditions(n)))
    });
    let world = World::from_files(&[("all.yaml", &documents.collect::<Vec<_>>().join("---\n"))]).with_cluster(&[SHOP]);
    let (review, session) = (sample(), crate::rego::Session::new(world.context.work_limit));
    let run = run::Run::new(&world.policies, &review, &world.context, &session, None);
    assert_eq!(
        run.candidates(&review.object, Phase::Mutate).map(|(_, policy)| policy.heading.name()).collect::<Vec<_>>(),
        ["p3"]
    );
    assert!(!world.policies.may_be_slow(&review, Phase::Mutate));
}

#[test]
fn repairs_and_previews_are_registered_to_fail_open() {
    let scopes = world(&["match: {kinds: [Pod], operations: [CREATE]}, mutate: [labels: {a: b}]"]).policies.scopes();
    let failing: Vec<_> = scopes.iter().filter(|scope| scope.failure_policy == FailurePolicy::Fail).collect();
    assert!(
        matches!(failing[..], [only] if only.kind == Kind::POD && only.operations == [Operation::Create]),
        "{failing:?}"
    );
    assert!(scopes.iter().any(|scope| scope.kind == Kind::POD && scope.operations == [Operation::Update]));
    assert!(scopes.iter().any(|scope| scope.kind.name == "CronJob" && scope.phase == Phase::Validate));
}

#[test]
fn core_stands_for_the_empty_group_among_owners() {
    world(&["match: {kinds: [Pod], owners: [{kind: core/*}]}, mutate: [labels: {a: b}]"])
        .create(&pod_with("ownerReferences: [{apiVersion: v1, kind: ReplicationController, name: r}]", ""))
        .has("metadata.labels.a", "b");
}

#[test]
fn a_trace_shows_the_name_label_of_a_namespace_that_was_not_read() {
    let selector = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: lab}}";
    let world = world(&[&format!("match: {{kinds: [Pod], {selector}}}, mutate: [labels: {{a: b}}]")]);
    let traces = world.policies.admit(&request(&pod(""), ""), &Context { explain: true, ..world.context }).traces;
    assert!(format!("{traces:?}").contains("namespace shop has {kubernetes.io/metadata.name: shop}"), "{traces:?}");
}
