use std::collections::BTreeSet;

use fastrand::Rng;

use super::cover::{Cover, Needs};
use super::region::{Key, Region};
use super::*;
use crate::catalog::Kind;
use crate::cluster::Resources;
use crate::engine::{NAMESPACE_NAME_LABEL, Phase, ResourceScope, Scope};
use crate::glob::Glob;
use crate::json::Json;
use crate::policy::FailurePolicy::{self, Fail, Ignore};
use crate::review::Operation;
use crate::scheduling::{Operator, Requirement, Selector};

fn pods(failure_policy: FailurePolicy) -> Scope {
    Scope {
        phase: Phase::Mutate,
        failure_policy,
        kind: Kind::POD,
        subresource: "".into(),
        operations: vec![Operation::Create],
        resource_scope: ResourceScope::Any,
        namespaces: Vec::new(),
        namespace_selector: Selector::default(),
        object_selector: Selector::default(),
    }
}

fn label(key: &str, value: &str) -> Selector {
    Selector(vec![Requirement { key: key.into(), operator: Operator::In, values: vec![value.into()] }])
}

fn plan(scopes: impl IntoIterator<Item = Scope>) -> Plan {
    let registration = Registration { endpoint: Endpoint::Url("https://a".into()), excluded_namespaces: Vec::new() };
    Plan::new(
        &Vec::from_iter(scopes),
        &Default::default(),
        &Resources::default(),
        &registration,
        &Default::default(),
        crate::catalog::Catalog::embedded(),
    )
}

fn webhooks(scopes: impl IntoIterator<Item = Scope>) -> Vec<Json> {
    for_policies(&plan(scopes))
}

/// Without the entries for objects with a receipt, which every plan has.
fn for_policies(plan: &Plan) -> Vec<Json> {
    let is_for_a_policy = |webhook: &&Json| !webhook.str_at(&["name"]).starts_with("mutate-receipts");
    plan.configuration(Phase::Mutate, b"").field("webhooks").items().iter().filter(is_for_a_policy).cloned().collect()
}

struct Request {
    namespace: &'static str,
    namespace_labels: Json,
    labels: Json,
}

impl Request {
    fn random(rng: &mut Rng) -> Self {
        let namespace = rng.choice(["a", "ab", "b", "c"]).unwrap();
        let mut labels = || {
            Json::object(
                ["x", "y"]
                    .into_iter()
                    .filter_map(|key| Some((key, rng.choice([None, Some("1"), Some("2"), Some("3")])??.into()))),
            )
        };
        let (mut namespace_labels, labels) = (labels(), labels());
        namespace_labels.set_at(&[NAMESPACE_NAME_LABEL], namespace.into());
        Self { namespace, namespace_labels, labels }
    }

    fn is_in_scope(&self, scope: &Scope) -> bool {
        (scope.namespaces.is_empty() || scope.namespaces.iter().any(|glob| glob.matches(self.namespace)))
            && scope.namespace_selector.matches(&self.namespace_labels)
            && scope.object_selector.matches(&self.labels)
    }

    /// Goes by the selectors that would be registered.
    fn is_in(&self, region: &Region) -> bool {
        region.0.iter().all(|(key, values)| match key {
            Key::NamespaceLabel(key) => Selector(values.requirements(key)).matches(&self.namespace_labels),
            Key::ObjectLabel(key) => Selector(values.requirements(key)).matches(&self.labels),
            Key::Pattern(globs) => globs.iter().any(|glob| glob.matches(self.namespace)) != values.absent,
        })
    }
}

fn random_selector(rng: &mut Rng) -> Selector {
    let count = rng.usize(0..3);
    let requirement = |_| {
        let operator = *rng.choice(Operator::FOR_LABELS).unwrap();
        let count = if matches!(operator, Operator::In | Operator::NotIn) { rng.usize(1..3) } else { 0 };
        let values = rng.choose_multiple(["1".into(), "2".into()], count);
        Requirement { key: rng.choice(["x", "y"]).unwrap().into(), operator, values }
    };
    Selector((0..count).map(requirement).collect())
}

fn random_scope(rng: &mut Rng) -> Scope {
    let count = rng.usize(0..3);
    Scope {
        namespaces: rng.choose_multiple(["a", "b", "a*", "?"].map(Glob::new), count),
        namespace_selector: random_selector(rng),
        object_selector: random_selector(rng),
        ..pods(rng.choice([Fail, Ignore]).unwrap())
    }
}

#[test]
fn a_request_makes_one_call_and_fails_closed_exactly_where_a_fail_policy_may_match() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..500 {
        let scopes: Vec<Scope> = (0..rng.usize(1..5)).map(|_| random_scope(&mut rng)).collect();
        let mut needs = Needs::new();
        for scope in &scopes {
            needs.entry(scope.failure_policy).or_default().extend(Region::from_scope(scope, &BTreeSet::new()));
        }
        let cover = Cover::for_needs(&needs, &[]);
        for request in (0..60).map(|_| Request::random(&mut rng)) {
            let strictest =
                scopes.iter().filter(|scope| request.is_in_scope(scope)).map(|scope| scope.failure_policy).min();
            let calls =
                cover.selections.iter().filter(|each| request.is_in(&each.region)).map(|each| each.failure_policy);
            assert_eq!(Vec::from_iter(calls), Vec::from_iter(strictest), "{scopes:#?}");
        }
    }
}

#[test]
fn a_hull_holds_all_of_its_regions() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..300 {
        let regions: Vec<Region> =
            (0..3).filter_map(|_| Region::from_scope(&random_scope(&mut rng), &BTreeSet::new())).collect();
        let hull = Region::hull(&regions);
        for request in (0..40).map(|_| Request::random(&mut rng)) {
            assert!(request.is_in(&hull) || !regions.iter().any(|region| request.is_in(region)), "{regions:#?}");
        }
    }
}

#[test]
fn a_thousand_policies_make_one_entry() {
    let shapes: [fn(String) -> Scope; 7] = [
        |name| Scope { namespaces: vec![Glob::new(name)], ..pods(Fail) },
        |name| Scope { namespaces: vec![Glob::new(name + "-*")], ..pods(Fail) },
        |name| Scope { namespace_selector: label("team", &name), ..pods(Fail) },
        |name| Scope { object_selector: label("app", &name), ..pods(Fail) },
        |name| Scope { object_selector: label(&name, "yes"), ..pods(Fail) },
        |name| Scope { object_selector: label("app", &name), namespaces: vec![Glob::new(name)], ..pods(Fail) },
        |name| Scope { object_selector: label(&name, "yes"), ..pods(Ignore) },
    ];
    for (position, shape) in shapes.into_iter().enumerate() {
        let plan = plan((0..1_000).map(|number| shape(format!("n{number}"))));
        assert_eq!(for_policies(&plan).len(), 1, "shape {position}");
        assert_eq!(plan.warning(), None, "shape {position}");
    }
}

#[test]
fn fail_is_wider_than_needed_only_with_a_warning() {
    let scopes = (0..100).map(|number| Scope { namespace_selector: label(&format!("k{number}"), "a"), ..pods(Fail) });
    assert!(plan(scopes).warning().unwrap().contains("requests that no policy matches"));
}

#[test]
fn what_cannot_match_is_not_registered() {
    let hostile = "a') || true || ('*";
    let scopes = [
        Scope { namespaces: vec![Glob::new("kube-system"), Glob::new(hostile), Glob::new("UPPER")], ..pods(Fail) },
        Scope { object_selector: label("app", hostile), ..pods(Fail) },
        Scope { object_selector: label(hostile, "a"), ..pods(Fail) },
        Scope { kind: Kind::fixed("*", hostile), ..pods(Fail) },
        Scope { resource_scope: ResourceScope::Cluster, ..pods(Fail) },
        Scope { kind: Kind::NAMESPACE, resource_scope: ResourceScope::Namespaced, ..pods(Fail) },
        Scope {
            kind: Kind::NAMESPACE,
            resource_scope: ResourceScope::Cluster,
            namespaces: vec![Glob::new("kube-system")],
            ..pods(Fail)
        },
        Scope { kind: Kind::parse("StorageClass").unwrap(), namespaces: vec![Glob::new("a")], ..pods(Fail) },
    ];
    assert_eq!(webhooks(scopes), []);
}

#[test]
fn a_wildcard_entry_takes_over_from_narrower_ones_unless_they_fail_closed() {
    let everything = Scope { kind: Kind::fixed("*", "*"), ..pods(Ignore) };
    let secrets = Scope { kind: Kind::parse("Secret").unwrap(), ..pods(Fail) };
    let entries = webhooks([everything, pods(Ignore), secrets]);
    let summary = |entry: &Json| {
        let conditions = entry.field("matchConditions").items().len();
        (entry.field("rules").items()[0].field("resources").brief(), entry.field("failurePolicy").brief(), conditions)
    };
    let expected = [("[secrets]".into(), "Fail".into(), 0), (r#"["*"]"#.into(), "Ignore".into(), 1)];
    assert_eq!(entries.iter().map(summary).collect::<Vec<_>>(), expected);
}

#[test]
fn bindings_are_registered_both_ways_and_without_the_pods_labels() {
    let entries = webhooks([Scope { kind: Kind::BINDING, object_selector: label("app", "a"), ..pods(Fail) }]);
    assert_eq!(entries[0].field("rules").items()[0].field("resources").brief(), "[bindings, pods/binding]");
    assert!(entries[0].field("objectSelector").is_unset());
}

#[test]
fn a_binding_of_any_group_includes_the_schedulers() {
    let entries = webhooks([Scope { kind: Kind::fixed("*", "Binding"), ..pods(Fail) }]);
    assert_eq!(entries[0].field("rules").items()[0].field("resources").brief(), "[pods/binding]");
}
