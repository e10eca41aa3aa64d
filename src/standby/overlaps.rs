//! Where other policies keep standby from doing during an outage what usher would do.

use super::matching::exclusions_of;
use crate::diagnostic::Diagnostic;
use crate::engine::{PolicySet, Scope, scopes_of};
use crate::policy::{FailurePolicy, Mode, Policy, Verb};

/// Whether the registration sends some new pod for both. Only namespaces and selectors narrow a webhook.
pub fn overlap(policy: &Policy, scope: &Scope) -> bool {
    let own = &policy.matches;
    let share_a_namespace =
        || own.namespaces.iter().any(|one| scope.namespaces.iter().any(|other| one.may_overlap(other)));
    scope.covers_new_pods()
        && (own.namespaces.is_empty() || scope.namespaces.is_empty() || share_a_namespace())
        && own.namespace_selector.overlaps(&scope.namespace_selector)
        && own.object_selector.overlaps(&scope.object_selector)
}

/// At most one warning for each `Standby` policy.
pub fn overlaps(set: &PolicySet) -> Vec<Diagnostic> {
    let warn = |policy: &Policy| {
        let overlaps_as = |failure_policy, scopes: Vec<Scope>| {
            scopes.iter().any(|scope| scope.failure_policy == failure_policy && overlap(policy, scope))
        };
        let others = |failure_policy| {
            set.own_policies().iter().filter(move |other| overlaps_as(failure_policy, scopes_of(other)))
        };
        let of_gatekeeper = || {
            overlaps_as(FailurePolicy::Fail, set.extension_scopes())
                .then(|| "a Gatekeeper constraint or mutator".into())
        };
        let failing =
            others(FailurePolicy::Fail).next().map(|other| other.heading.origin.to_string()).or_else(of_gatekeeper);
        let failing = failing.map(|other| {
            format!(
                "{other} has `failurePolicy: Fail`, and may match the same pods: while usher is down, those are refused"
            )
        });
        let message =
            failing.or_else(|| others(FailurePolicy::Ignore).find_map(|other| missed_influence(policy, other, set)))?;
        let problem = policy.heading.error(&policy.heading.span, message).into_warning();
        Some(problem.with_help("let that one stand by too, or keep the two apart by namespace or selector"))
    };
    super::policies_of(set).into_iter().filter_map(warn).collect()
}

/// What this policy does otherwise for want of one that fails open.
fn missed_influence(policy: &Policy, other: &Policy, set: &PolicySet) -> Option<String> {
    let matches = || [&policy.matches].into_iter().chain(exclusions_of(policy, set.exceptions()));
    let is_read = |key: &str| matches().flat_map(|given| &given.object_selector.0).any(|each| each.key == key);
    let comes_first = other.order() < policy.order();
    let selectors = || {
        policy
            .steps
            .iter()
            .filter_map(|step| if let Some(Verb::NodeSelector(own)) = step.verb.fixed() { Some(own) } else { None })
    };
    other.steps.iter().filter(|_| other.mode == Mode::Enforce).find_map(|step| {
        let (what, (key, _)) = match step.verb.fixed()? {
            Verb::Labels(all) => ("by which this policy selects pods", all.iter().find(|(key, _)| is_read(key))?),
            Verb::NodeSelector(all) if comes_first => {
                let is_rival =
                    |(key, value): &&(_, _)| selectors().flatten().any(|own| own.0 == *key && own.1 != *value);
                ("so that this policy's value wins instead", all.iter().find(is_rival)?)
            }
            _ => return None,
        };
        Some(format!("while usher is down, {} does not write `{key}`, {what}", step.clause.origin))
    })
}
