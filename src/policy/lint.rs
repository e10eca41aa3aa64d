//! What `usher check` finds in policies that load: conflicts and values that do not fit, which are errors there, and risks.

use super::conflicts::conflicts;
use super::pitfalls::{indirect_owners, pitfalls};
use super::{Exception, FailurePolicy, Match, Mode, Policy, constant_values};
use crate::catalog::{Catalog, Kind};
use crate::diagnostic::Diagnostic;
use crate::scheduling::{Operator, Selector};

/// Takes the policies in the order in which they run.
pub fn lint(
    policies: &[Policy],
    exceptions: &[Exception],
    catalog: Catalog<'_>,
    now: jiff::Timestamp,
) -> Vec<Diagnostic> {
    const TIE_IT_DOWN: &str = "add `namespaces`, `namespaceSelector`, `users` or `groups`";
    let guards_tenants = |policy: &Policy| {
        policy.mode == Mode::Enforce
            && policy.matches.kinds.iter().any(|kind| catalog.facts(kind).is_namespaced() != Some(false))
    };
    let mut risks = Vec::new();
    for policy in policies {
        let heading = &policy.heading;
        risks.extend(pitfalls(policy));
        if stops_all_pods(policy) {
            let problem = heading.error(
                &heading.span,
                "this `Fail` policy covers pods in all namespaces: while usher is down, no pod starts",
            );
            risks.push(problem.with_help("narrow it with `namespaces` or a selector, or set `failurePolicy: Ignore`"));
        }
        for (_, span) in
            policy.exclusions.iter().filter(|(exclusion, _)| guards_tenants(policy) && is_claimable(exclusion))
        {
            risks.push(
                heading
                    .error(span, "any tenant can claim this exclusion, since it depends only on the object")
                    .with_help(TIE_IT_DOWN),
            );
        }
    }
    for exception in exceptions {
        let heading = &exception.heading;
        for (_, span) in exception.policies.iter().filter(|(glob, _)| glob.as_str().bytes().all(|byte| byte == b'*')) {
            let problem = heading.error(span, "this exception names every policy, also those that are added later");
            risks.push(problem.with_help("name the policies that it is for"));
        }
        let named = policies.iter().filter(|policy| exception.names(policy.heading.name()));
        let kinds = Vec::<Kind>::from_iter(named.flat_map(|policy| policy.matches.kinds.clone()));
        risks.extend(indirect_owners(heading, &exception.matches, &kinds));
        if is_for_other_kinds(exception, policies) {
            let problem =
                heading.error(&exception.matches.span, "the policies that it names match none of these kinds");
            risks.push(
                problem.with_help("to spare a workload, match its pods: by `namespaces`, `owners` or their labels"),
            );
        }
        if let Some((last_day, span)) = exception.expires.as_ref().filter(|_| exception.has_expired(now)) {
            let problem = heading.error(span, format!("the exception {} expired after {last_day}", heading.name()));
            risks.push(problem.with_help("remove it, or move `expires`"));
        } else if is_claimable(&exception.matches)
            && policies.iter().any(|policy| guards_tenants(policy) && exception.names(policy.heading.name()))
        {
            let message = "any tenant can claim this exception, since it depends only on the object";
            risks.push(heading.error(&heading.span, message).with_help(TIE_IT_DOWN));
        }
    }
    let errors = conflicts(policies, catalog).into_iter().chain(policies.iter().flat_map(constant_values::errors));
    errors.chain(risks.into_iter().map(Diagnostic::into_warning)).collect()
}

/// A name that fits none of these policies may be a constraint's, whose kinds are not known here.
fn is_for_other_kinds(exception: &Exception, policies: &[Policy]) -> bool {
    let (own, is_policy) = (&exception.matches.kinds, |name: &str| policies.iter().any(|it| it.heading.name() == name));
    let named = policies.iter().filter(|policy| exception.names(policy.heading.name()));
    !own.is_empty()
        && exception.policies.iter().all(|(glob, _)| is_policy(glob.as_str()))
        && !named
            .flat_map(|policy| &policy.matches.kinds)
            .any(|kind| own.iter().any(|own| own.unversioned() == kind.unversioned()))
}

fn stops_all_pods(policy: &Policy) -> bool {
    let given = &policy.matches;
    let is_opt_in =
        |selector: &Selector| selector.0.iter().any(|each| matches!(each.operator, Operator::In | Operator::Exists));
    policy.failure_policy == FailurePolicy::Fail
        && given.may_hold_for_new_pods()
        && (given.namespaces.is_empty() || given.namespaces.iter().any(|glob| glob.as_str() == "*"))
        && !is_opt_in(&given.namespace_selector)
        && !is_opt_in(&given.object_selector)
}

/// Whether the author of an object can meet the match by what they write in it.
fn is_claimable(given: &Match) -> bool {
    let when = given.when.as_ref().map(|when| &when.expression);
    let trusted: [&[&str]; 3] = [&["namespace"], &["request", "userInfo"], &["request", "namespace"]];
    let is_tied_down = !given.namespaces.is_empty()
        || !given.namespace_selector.is_empty()
        || !given.users.is_empty()
        || !given.groups.is_empty()
        || when.is_some_and(|when| {
            trusted.iter().any(|path| when.may_read(path)) || when.may_read(&["object", "metadata", "namespace"])
        });
    let reads_the_object = !given.object_selector.is_empty()
        || !given.names.is_empty()
        || !given.owners.is_empty()
        || when.is_some_and(|when| when.may_read(&["object"]));
    reads_the_object && !is_tied_down
}
