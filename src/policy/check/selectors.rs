//! Selectors that match nothing in a cluster. That may be a slip, or a pool that is empty just now.

use crate::cached_object::CachedObject;
use crate::diagnostic::Diagnostic;
use crate::json::Text;
use crate::policy::{Part, PlacementRule, Policy, Test, Verb};
use crate::scheduling::pool::Pool;
use crate::scheduling::{Operator, Requirement, Selector};

pub fn unused_selectors(
    policy: &Policy,
    namespaces: &[CachedObject],
    nodes: &[CachedObject],
    pools: &[Pool],
) -> Vec<Diagnostic> {
    let (given, mut found) = (&policy.matches, Vec::new());
    let mut warn = |span, message: String| {
        found.push(
            policy
                .heading
                .error(span, message)
                .with_help("check the spelling, unless it is yet to come")
                .into_warning(),
        );
    };
    let name = |object: &CachedObject| object.json().str_at(&["metadata", "name"]).to_owned();
    let selects =
        |selector: &Selector, object: &CachedObject| selector.matches(object.json().at(&["metadata", "labels"]));
    for glob in given.namespaces.iter().filter(|glob| !namespaces.iter().any(|each| glob.matches(&name(each)))) {
        warn(&given.span, format!("no namespace is named `{glob}`"));
    }
    if !namespaces.iter().any(|each| selects(&given.namespace_selector, each)) {
        warn(&given.span, format!("no namespace matches `{}`", given.namespace_selector));
    }
    let mut selectors = Vec::new();
    for (step, verb) in policy.steps.iter().filter_map(|step| Some((step, step.verb.fixed()?))) {
        let has_key = |key: &Text| Requirement { key: key.clone(), operator: Operator::Exists, values: Vec::new() };
        let (own, names) = match verb {
            Verb::NodeSelector(entries) => (vec![Selector::from_labels(entries)], &[][..]),
            Verb::NodeAffinity(affinity) => (vec![Selector(affinity.required.clone())], &[][..]),
            Verb::Spread(spread) => (spread.keys.iter().map(|key| Selector(vec![has_key(key)])).collect(), &[][..]),
            Verb::Split(split) => (split.0.iter().map(Part::selector).collect(), &[][..]),
            Verb::PinTo(names) => (Vec::new(), &names[..]),
            Verb::NodeName(only) => (Vec::new(), std::slice::from_ref(only)),
            _ => continue,
        };
        let is_offered = |selector: &Selector| pools.iter().any(|pool| pool.offers(selector));
        selectors.extend(
            own.into_iter().filter(|selector| !is_offered(selector)).map(|selector| (&step.clause.span, selector)),
        );
        for missing in names.iter().filter(|wanted| !nodes.iter().any(|each| **wanted == name(each))) {
            warn(&step.clause.span, format!("no node is named `{missing}`"));
        }
    }
    for rule in &policy.rules {
        if let Test::Placement(placement) = &rule.test
            && let Some(PlacementRule::Nodes { selector: Some(selector), .. }) = placement.fixed()
        {
            selectors.push((&rule.clause.span, selector.clone()));
        }
    }
    for (span, selector) in selectors
        .iter()
        .filter(|(_, selector)| !selector.is_empty() && !nodes.iter().any(|each| selects(selector, each)))
    {
        warn(span, format!("no node matches `{selector}`"));
    }
    found
}

/// For a cluster with Karpenter.
pub fn pins_without_pools(policy: &Policy) -> impl Iterator<Item = Diagnostic> {
    policy.steps.iter().filter(|step| step.name == "pinTo").map(|step| {
        let problem =
            policy.heading.error(&step.clause.span, "Karpenter makes no node for a pod that `pinTo` has pinned");
        problem.with_help("if these nodes may be replaced or be full, select them by a label").into_warning()
    })
}
