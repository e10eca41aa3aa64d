//! Selectors that match nothing in a cluster. That may be a slip, or a pool that is empty just now.

use crate::cached_object::CachedObject;
use crate::diagnostic::Diagnostic;
use crate::json::Json;
use crate::policy::{PlacementRule, Policy, Test, Verb};
use crate::scheduling::Selector;

pub fn unused_selectors(policy: &Policy, namespaces: &[CachedObject], nodes: &[CachedObject]) -> Vec<Diagnostic> {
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
        let (selector, names) = match verb {
            Verb::NodeSelector(entries) => (
                Selector::from_json(&Json::object(
                    entries.iter().map(|(key, value)| (key.clone(), value.clone().into())),
                )),
                &[][..],
            ),
            Verb::NodeAffinity { required, .. } => (Some(Selector(required.clone())), &[][..]),
            Verb::PinTo(names) => (None, &names[..]),
            Verb::NodeName(only) => (None, std::slice::from_ref(only)),
            _ => continue,
        };
        selectors.extend(selector.map(|selector| (&step.clause.span, selector)));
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
