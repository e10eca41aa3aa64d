//! Each admission in these tests is checked against one that tries every policy.

use fastrand::Rng;

use super::*;

const TEMPLATE: &str = r#"{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: never},
  spec: {crd: {spec: {names: {kind: Never}}}, targets: [{target: admission.k8s.gatekeeper.sh,
  rego: "package never\nviolation[{\"msg\": \"no\"}] { true }"}]}}"#;
const NAMESPACES: [&str; 2] = [
    "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: a}}}",
    "{apiVersion: v1, kind: Namespace, metadata: {name: shop-test}}",
];

fn some_of(random: &mut Rng, groups: &[&[&str]]) -> String {
    let chosen = groups.iter().filter_map(|group| random.choice(group.iter()).filter(|_| random.bool()));
    chosen.map(|condition| format!("{condition}, ")).collect()
}

#[test]
fn gatekeepers_policies_are_found_by_kind_namespace_and_label() {
    let conditions: [&[&str]; 4] = [
        &[
            "kinds: [{apiGroups: [''], kinds: [Pod]}]",
            "kinds: [{apiGroups: ['*'], kinds: [Namespace, Node]}]",
            "kinds: [{apiGroups: ['']}]",
        ],
        &["namespaces: [shop]", "namespaces: ['shop-*', other]", "namespaces: ['*-test']"],
        &[
            "labelSelector: {matchLabels: {team: a}}",
            "labelSelector: {matchExpressions: [{key: l1, operator: Exists}]}",
        ],
        &[
            "namespaceSelector: {matchLabels: {team: a}}",
            "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}",
        ],
    ];
    let (mut random, mut refusals) = (Rng::with_seed(14), 0);
    for _ in 0..25 {
        let policies = (0..6).map(|number| {
            let [constraint, mutator] = [(); 2].map(|()| some_of(&mut random, &conditions));
            format!(
                "---\n{{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Never, metadata: {{name: c{number}}}, spec: {{match: {{{constraint}}}}}}}\n\
                 ---\n{{apiVersion: mutations.gatekeeper.sh/v1, kind: AssignMetadata, metadata: {{name: m{number}}}, \
                 spec: {{match: {{{mutator}}}, location: metadata.labels.l{number}, parameters: {{assign: {{value: a}}}}}}}}\n"
            )
        });
        let world = World::from_files(&[("all.yaml", &format!("{TEMPLATE}\n{}", policies.collect::<String>()))]);
        let world = world.with_cluster(&NAMESPACES);
        for (kind, name, namespace) in [
            ("Pod", "a", "shop"),
            ("Pod", "a", "shop-test"),
            ("Node", "a", "''"),
            ("Namespace", "shop", "''"),
            ("Secret", "a", "shop"),
        ] {
            let [object, stored] = [(); 2].map(|()| {
                let team = some_of(&mut random, &[&["team: a", "team: b"]]);
                let own = if kind == "Namespace" { "kubernetes.io/metadata.name: shop" } else { "" };
                y(&format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}, labels: {{{team}{own}}}}}}}"))
            });
            let update = if random.bool() { format!("operation: UPDATE, oldObject: {stored}") } else { String::new() };
            let review = request(&object, &format!("namespace: {namespace}, {update}"));
            for phase in [Phase::Mutate, Phase::Validate] {
                let [indexed, all] = [false, true].map(|explain| {
                    world.policies.decide(&review, phase, &Context { explain, ..world.context.clone() })
                });
                assert_eq!((&indexed.findings, &indexed.object), (&all.findings, &all.object));
                refusals += indexed.denials().count();
            }
        }
    }
    assert!((100..600).contains(&refusals), "{refusals}");
}

#[test]
fn a_policy_is_found_by_a_label_that_an_earlier_one_has_written() {
    let mut random = Rng::with_seed(14);
    for _ in 0..60 {
        let (kind, selector) = random.choice([("Pod", "objectSelector"), ("Namespace", "namespaceSelector")]).unwrap();
        let mut spec = |number: usize| {
            let wanted = random.usize(..6);
            let selects = match random.usize(..4) {
                0 => String::new(),
                1 => format!("{selector}: {{matchExpressions: [{{key: l{wanted}, operator: Exists}}]}}"),
                _ => format!("{selector}: {{matchLabels: {{l{wanted}: a}}}}"),
            };
            let step = match random.usize(..3) {
                0 => format!("labels: {{l{number}: a}}"),
                1 => format!("set: {{path: metadata.labels.l{number}, value: a}}"),
                _ => format!(
                    "{{when: not input.object.metadata.labels, set: {{path: metadata.labels, value: {{l{number}: a}}}}}}"
                ),
            };
            format!("match: {{kinds: [{kind}], {selects}}}, mutate: [{step}]")
        };
        let specs: Vec<String> = (0..6).map(&mut spec).collect();
        let object = y(&format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: web}}}}"));
        world(&specs.iter().map(String::as_str).collect::<Vec<_>>()).create(&object).allowed();
    }
}
