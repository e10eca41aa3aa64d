//! What a receipt says, and where.

use super::*;
use crate::receipt::{ANNOTATION, Receipt};

/// The lines of the receipt in the metadata under these keys, with `#` for each digest.
fn lines(object: &Json, holder: &[&str]) -> Vec<String> {
    let text = object.at(holder).str_at(&["metadata", "annotations", ANNOTATION]);
    let digest = regex::Regex::new(r"\b[0-9a-f]{8}\b").unwrap();
    text.lines().skip(1).map(|line| digest.replace_all(line, "#").into()).collect()
}

fn with_annotation(object: &Json, key: &str, text: &str) -> Json {
    let mut object = object.clone();
    object.set_at(&["metadata", "annotations", key], text.into());
    object
}

#[test]
fn it_says_which_policy_added_replaced_or_removed_which_field() {
    let world = world(&[
        &format!("mutate: [tolerations: [{BATCH}], {{nodeSelector: {{pool: b}}, onConflict: overwrite}}]"),
        "mutate: [tolerations: [{key: gpu}], remove: 'spec.containers[*].env[name=DEBUG]']",
        "mutate: [{set: {path: 'spec.containers[*].imagePullPolicy', value: Never}, onConflict: overwrite}, \
         set: {path: 'spec.containers[*].resources.requests.cpu', value: 0.5}]",
    ]);
    let containers = "containers: [{name: app, image: a, env: [{name: DEBUG, value: x}, {name: B}]}]";
    let object =
        world.with_receipts().create_as_sent(&pod(&format!("nodeSelector: {{pool: a}}, {containers}"))).object();
    assert_eq!(
        lines(&object, &[]),
        [
            "Pod: b removed spec.containers[name=app].env[name=DEBUG] (was #/#)",
            "Pod: c replaced spec.containers[name=app].imagePullPolicy (#, was default)",
            "Pod: c added spec.containers[name=app].resources.requests.cpu (#, under resources)",
            "Pod: a replaced spec.nodeSelector.pool (#, was #)",
            "Pod: a added spec.tolerations[key=pool] (#)",
            "Pod: b added spec.tolerations[key=gpu] (#)",
        ]
    );
}

#[test]
fn a_templates_changes_are_in_the_template_and_only_explain_on_its_pods() {
    let policies = [
        "match: {kinds: [Deployment, Pod]}, mutate: [labels: {a: b}]",
        "match: {kinds: [Deployment]}, mutate: [nodeSelector: {c: d}]",
    ];
    let world = world(&policies).with_receipts();
    let stored = world.create(&workload("Deployment", "", "", "")).object();
    assert_eq!(lines(&stored, &[]), ["Deployment: a added metadata.labels.a (#)"]);
    let of_template = ["Deployment: b added spec.nodeSelector.c (#)", "Deployment: template (#)"];
    assert_eq!(lines(&stored, &["spec", "template"]), of_template);

    let inherited = stored.str_at(&["spec", "template", "metadata", "annotations", ANNOTATION]);
    let child = world.create(&with_annotation(&pod("nodeSelector: {c: d}"), ANNOTATION, inherited)).object();
    assert_eq!(lines(&child, &[]), [of_template[0], "Pod: a added metadata.labels.a (#)", of_template[1]]);
    world.update(&child, &pod("")).has("spec.nodeSelector", "null");
}

#[test]
fn no_digest_is_of_a_single_withheld_value() {
    let text = |kind: &str, step: &str, object: &Json| {
        let world = world(&[&format!("match: {{kinds: [{kind}]}}, mutate: [{step}]")]).with_receipts();
        world.create(object).object().str_at(&["metadata", "annotations", ANNOTATION]).to_owned()
    };
    let secret =
        |value: &str| y(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, data: {{a: {value}}}}}"));
    let step = "{set: {path: data.a, value: eA==}, onConflict: overwrite}, set: {path: data.b, value: eA==}";
    assert_eq!(text("Secret", step, &secret("YQ==")), text("Secret", step, &secret("Yg==")));
    assert!(!text("Secret", step, &secret("YQ==")).contains('('));

    let copy = "set: {path: spec.subdomain, value: {$rego: input.object.spec.hostname}}";
    assert_eq!(text("Pod", copy, &pod("hostname: a")), text("Pod", copy, &pod("hostname: b")));

    let by_value = "{forEach: 'spec.containers[*].env', when: 'input.item.value', remove: .}";
    let variables = pod("containers: [{name: app, env: [{name: A}, {name: PRIVATE, value: a}]}]");
    assert!(text("Pod", by_value, &variables).contains("removed spec.containers[name=app].env[1] (was "));

    let removed = |rest: &str| text("Pod", "remove: spec.hostname", &pod(&format!("hostname: a, {rest}")));
    assert_ne!(removed("subdomain: a").rsplit('/').next(), removed("subdomain: b").rsplit('/').next());
}

#[test]
fn it_is_left_out_where_there_is_no_room_or_no_object() {
    let world = world(&["match: {kinds: [Pod]}, mutate: [labels: {a: b}]"]).with_receipts();
    let padded =
        |room: usize| world.create(&with_annotation(&pod(""), "a", &"x".repeat(256 * 1024 - 1 - room))).object();
    let needed = ANNOTATION.len() + padded(500).str_at(&["metadata", "annotations", ANNOTATION]).len();
    assert_eq!((lines(&padded(needed), &[]).len(), lines(&padded(needed - 1), &[]).len()), (1, 0));
    assert_eq!(padded(0).str_at(&["metadata", "labels", "a"]), "b");

    let binding = y("{apiVersion: v1, kind: Binding, metadata: {name: web}, target: {name: n}}");
    super::world(&["match: {kinds: [Binding]}, mutate: [labels: {a: b}]"])
        .with_receipts()
        .create(&binding)
        .patch_is("[{op: add, path: /metadata/labels, value: {a: b}}]");
}

#[test]
fn policies_do_not_see_it() {
    let world = world(&[
        "mutate: [labels: {a: b}, remove: metadata.annotations], validate: [require: not input.object.metadata.annotations]",
    ]);
    let world = world.with_receipts();
    let stored = world.create(&pod("")).object();
    assert_eq!(lines(&stored, &[]), ["Pod: a added metadata.labels.a (#)"]);
    world.update(&stored, &stored).unchanged();
}

#[test]
fn a_forged_one_passes_no_rule_and_no_step() {
    let forged = |kind: &str, spec: &str| {
        let forger = world(&[&format!("match: {{kinds: [{kind}], operations: [CREATE]}}, mutate: [{spec}]")]);
        forger.with_receipts().create(&if kind == "Pod" { pod("") } else { workload(kind, "", "", "") }).object()
    };
    let rules =
        "match: {kinds: [Pod, Deployment]}, mutate: [labels: {x: y}], validate: [allowedTolerations: [{key: other}]]";
    let (guard, stored) = (world(&[rules]), workload("Deployment", "", "", ""));
    for kind in ["Pod", "Deployment"] {
        guard.create(&forged(kind, "tolerations: [{key: gpu}]")).denied(&["toleration {key: gpu} is not allowed"]);
    }
    guard
        .update(&pod(""), &forged("Pod", "tolerations: [{key: gpu}]"))
        .denied(&["toleration {key: gpu} is not allowed"]);
    let sent = forged("Deployment", "tolerations: [{key: gpu}]");
    assert_eq!(
        guard.update(&stored, &sent).object().at(&["spec", "template", "spec"]),
        stored.at(&["spec", "template", "spec"])
    );

    let denying = world(&[
        "match: {kinds: [Deployment], operations: [CREATE, UPDATE]}, mutate: [{nodeSelector: {a: b}, onConflict: deny}]",
    ]);
    denying.create(&forged("Deployment", "nodeSelector: {a: own}")).denied(&["is own, but must be b"]);
}

#[test]
fn an_annotation_that_is_no_receipt_is_replaced_only_by_one() {
    let (world, object) =
        (steps("labels: {a: b}").with_receipts(), with_annotation(&pod(""), ANNOTATION, "v1 nonsense"));
    let stored = world.create(&object).object();
    assert!(Receipt::parse(stored.str_at(&["metadata", "annotations", ANNOTATION])).is_some());
    world.update(&object, &object).unchanged();
}

#[test]
fn a_second_review_gives_no_patch_after_another_webhook_has_added_to_the_object() {
    let sidecar = "add: {path: containers, value: {name: side, image: s}}, at: pod";
    let world = world(&[&format!(
        "match: {{kinds: [Deployment, Pod]}}, mutate: [{{{sidecar}}}, tolerations: [{BATCH}], add: {{path: metadata.finalizers, value: a.b/c}}]"
    )]);
    let world = world.with_receipts();
    let added_to = |object: &Json, spec: &[&str]| {
        let mut object = object.clone();
        for (list, entry) in [("containers", "{name: other, image: o}"), ("tolerations", "{key: other}")] {
            Pointer::from_keys(spec).key(list).slot(&mut object).unwrap().items_mut().unwrap().push(y(entry));
        }
        Pointer::from_keys(spec).key("containers").index(1).key("env").put(&mut object, Some(y("[{name: A}]")));
        Pointer::fixed(&["metadata", "finalizers"])
            .slot(&mut object)
            .unwrap()
            .items_mut()
            .unwrap()
            .push("a.b/d".into());
        object
    };
    world.create(&added_to(&world.create(&pod("")).object(), &["spec"])).unchanged();
    let (stored, spec) = (world.create(&workload("Deployment", "", "", "")).object(), ["spec", "template", "spec"]);
    world.create(&added_to(&stored, &spec)).unchanged();
    let edited = world.update(&stored, &workload("Deployment", "", "", "hostname: h")).object();
    world.update(&stored, &added_to(&edited, &spec)).unchanged();
}

#[test]
fn the_copy_of_a_term_is_the_work_of_the_policy_that_pins() {
    let [affinity, pin] =
        ["mutate: [nodeAffinity: {required: [{key: pool, operator: Exists}]}]", "mutate: [pinTo: [m, n]]"];
    let own = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        {nodeSelectorTerms: [matchExpressions: [{key: own, operator: Exists}]]}}}";
    for (policies, pinning) in [([affinity, pin], "b"), ([pin, affinity], "a")] {
        let lines = lines(&world(&policies).with_receipts().create(&pod(own)).object(), &[]);
        let copy = lines.iter().find(|line| line.ends_with("nodeSelectorTerms[1] (#)")).unwrap();
        assert!(copy.starts_with(&format!("Pod: {pinning} added")), "{lines:#?}");
    }
}
