//! Policies that no request can reach.

use crate::catalog::requests::{SYSTEM_NAMESPACES, why_never_sent};
use crate::catalog::{Catalog, Kind};
use crate::diagnostic::Diagnostic;
use crate::policy::{Match, OnConflict, Policy, Step, Target};
use crate::review::Operation;
use crate::text::{closest, with_article};

/// Stands for any node's user name.
const A_NODE: &str = "system:node:a";

pub fn problems(policy: &Policy, catalog: Catalog<'_>) -> Vec<Diagnostic> {
    let (heading, given) = (&policy.heading, &policy.matches);
    let error = |message: String, help: String| heading.error(&given.span, message).with_help(help);
    let mut found = Vec::new();
    for kind in given.kinds.iter().chain(policy.lookups.iter().map(|lookup| &lookup.kind)) {
        let facts = catalog.facts(kind);
        let versions = facts.served_versions();
        if let Some(meant) = catalog.kind_like(kind).filter(|_| versions.is_empty()) {
            found.push(error(format!("the group of `{kind}` looks misspelt"), format!("did you mean `{meant}`?")));
        } else if let Some(meant) = catalog.neighbour_like(kind).filter(|_| versions.is_empty()) {
            found.push(error(format!("`{kind}` looks misspelt"), format!("did you mean `{meant}`?")).into_warning());
        } else if !versions.is_empty() && !kind.version.is_empty() && !versions.contains(&&kind.version) {
            let served = Vec::from_iter(versions.iter().map(|version| &***version)).join(", ");
            let problem = error(
                format!("{} is not served in the version `{}`", kind.unversioned(), kind.version),
                format!("it has: {served}"),
            );
            // Another Kubernetes than the embedded one may serve it.
            found.push(if facts.is_built_in() { problem.into_warning() } else { problem });
        }
    }
    for name in &given.subresources {
        let facts = Vec::from_iter(given.kinds.iter().map(|kind| catalog.facts(kind)));
        if facts.iter().all(|facts| facts.subresource_schemas(name).is_none()) {
            let known = Vec::from_iter(facts.iter().flat_map(|facts| facts.subresources()));
            let help = closest(name, known.clone())
                .map_or(format!("there are: {}", known.join(", ")), |meant| format!("did you mean `{meant}`?"));
            found.push(error(format!("no matched kind has the subresource `{name}`"), help));
        }
    }
    for kind in &given.kinds {
        let name = with_article(&kind.name);
        if let Some(reason) = why_unreachable(given, kind, catalog) {
            found.push(error(format!("this policy never sees {name}"), reason.into()));
        } else if kind.matches(&Kind::NODE) && given.users.is_empty() && given.groups.is_empty() {
            let help = "nodes register without usher, so that they can join while it is down; it sees only what people and add-ons write";
            let problem = error("this policy does not see a node join".into(), help.into());
            match given.operations[..] {
                [Operation::Create] => found.push(problem),
                _ => found.extend(given.operations.contains(&Operation::Create).then(|| problem.into_warning())),
            }
        }
    }
    if !given.namespaces.is_empty() && given.namespaces.iter().all(|glob| SYSTEM_NAMESPACES.contains(&glob.as_str())) {
        found
            .push(error("this policy never runs".into(), "usher is not registered for the system's namespaces".into()));
    }
    let is_for_pods = given.kinds.iter().all(|kind| kind.matches(&Kind::POD));
    // Steps do act on what an update itself changes, such as an image, a debug container or a label.
    let acts_on_an_edit = |step: &Step| {
        step.target == Target::AnyField || (step.target == Target::Metadata && step.on_conflict != OnConflict::Keep)
    };
    let may_act = given.operations.contains(&Operation::Create) || policy.steps.iter().any(acts_on_an_edit);
    if is_for_pods && !policy.steps.is_empty() && !may_act {
        found.push(error(
            "these steps never act: a stored pod gets nothing new".into(),
            "add CREATE to `operations`".into(),
        ));
    }
    found
}

fn why_unreachable(given: &Match, kind: &Kind, catalog: Catalog<'_>) -> Option<&'static str> {
    let why = |user: &str| why_never_sent(kind, user, catalog.facts(kind).is_namespaced() != Some(false));
    let for_users = || given.users.iter().map(|glob| why(glob.as_str())).reduce(Option::and).flatten();
    let is_for_nodes = !given.groups.is_empty() && given.groups.iter().all(|glob| glob.as_str() == "system:nodes");
    let is_resource_itself = given.subresources.iter().all(|name| name.is_empty());
    why("").or_else(|| for_users().or(is_for_nodes.then(|| why(A_NODE)).flatten()).filter(|_| is_resource_itself))
}
