//! What cannot stand by. Whatever CEL cannot do exactly as the engine does is an error at load.

use std::collections::HashSet;

use super::compile;
use super::matching::{exceptions_to, exclusions_of};
use super::overlaps::overlap;
use crate::diagnostic::{Diagnostic, Span};
use crate::engine::{Phase, PolicySet, Scope};
use crate::json::Pointer;
use crate::policy::{
    At, Clause, Exception, FailurePolicy, Mode, OnConflict, PlacementRule, Policy, Step, Target, Test, Verb, intersect,
};
use crate::review::handshake::KEY;
use crate::scheduling::Toleration;

/// The API server's limits, less a margin.
const LONGEST_EXPRESSION: usize = 95_000;
const MOST_COST_OF_ONE: usize = 1_000_000;
const MOST_COST_OF_ALL: usize = 10_000_000;
/// etcd stores 1.5 MiB, and escapes make expressions longer there.
const MOST_CHARACTERS: usize = 600_000;
/// Past this, CEL gives a number to a patch as a string.
const LARGEST_NUMBER: u64 = 1 << 53;

const MOVE_IT: &str = "move it to a policy with another `failurePolicy`";

/// Also of policies that do not enforce yet, so that enforcing one holds no surprise.
pub fn load_errors(set: &PolicySet) -> Vec<Diagnostic> {
    let policies =
        Vec::from_iter(set.own_policies().iter().filter(|policy| policy.failure_policy == FailurePolicy::Standby));
    let mut errors = Vec::new();
    for (position, policy) in policies.iter().enumerate() {
        let mut report = |span: &Span, what: &str, help: &str| {
            errors.push(
                policy.heading.error(span, format!("`failurePolicy: Standby` cannot cover {what}")).with_help(help),
            );
        };
        check_policy(policy, &mut report);
        check_label_order(policy, policies.iter().skip(position).copied(), set.exceptions(), &mut report);
        check_allow_lists(policy, set, &mut report);
        errors
            .extend(exceptions_to(policy, set.exceptions()).filter_map(|exception| check_exception(exception, policy)));
    }
    if errors.is_empty() { check_size(&policies, set.exceptions()).into_iter().collect() } else { errors }
}

type Report<'a> = dyn FnMut(&Span, &str, &str) + 'a;

fn check_policy(policy: &Policy, report: &mut Report<'_>) {
    if !policy.matches.may_hold_for_new_pods() {
        report(&policy.matches.span, "a policy that is not for new pods", "use `Fail` or `Ignore`");
    }
    let matches = [&policy.matches].into_iter().chain(exclusions_of(policy, &[]));
    for when in matches.filter_map(|given| given.when.as_ref()) {
        report(&when.span, "`when`", "the API server runs no Rego; use the other conditions");
    }
    if policy.verifies {
        report(&policy.heading.span, "`verify`", "the API server cannot check it without usher");
    }
    for clause in policy.clauses() {
        check_clause(clause, report);
    }
    let mut cleared = HashSet::new();
    for step in &policy.steps {
        let span = &step.clause.span;
        match step.verb.fixed() {
            _ if matches!(
                step.target,
                Target::NodeName | Target::Split | Target::AnyField | Target::Parameters | Target::VolumeGroups
            ) =>
            {
                report(span, &format!("`{}`", step.name), MOVE_IT);
            }
            None => report(span, "a value with `$rego`", "write the value out"),
            _ if matches!(step.at, At::Paths(_)) => report(span, "`at` with paths", MOVE_IT),
            Some(Verb::Labels(_)) if step.on_conflict == OnConflict::Overwrite => {
                report(
                    span,
                    "`labels` with `onConflict: overwrite`",
                    "the pod's owner may select by the label, and the API server cannot read that",
                );
            }
            Some(Verb::Labels(entries) | Verb::Annotations(entries)) if entries.iter().any(|(key, _)| key == KEY) => {
                report(span, &format!("a step that writes `{KEY}`"), "that is standby's own mark");
            }
            Some(Verb::PinTo(_)) if policy.allows_on_error => report(span, "`pinTo` with `onError: allow`", MOVE_IT),
            Some(Verb::Tolerations(all)) => {
                let all = || all.iter().map(Toleration::from_json);
                if all().any(|each| each.seconds.is_some_and(|seconds| seconds.unsigned_abs() >= LARGEST_NUMBER)) {
                    report(span, "so many `tolerationSeconds`", "leave them out, which means for ever");
                }
                if all().any(|each| cleared.contains(&each.identity())) {
                    report(span, "a toleration that an earlier step overwrites", "keep one of the two");
                }
                let clears = |each: &Toleration<'_>| each.effect == "NoExecute" && each.seconds.is_none();
                cleared.extend(
                    all()
                        .filter(|each| step.on_conflict == OnConflict::Overwrite && clears(each))
                        .map(|each| each.identity()),
                );
            }
            Some(_) => {}
        }
    }
    for rule in &policy.rules {
        match &rule.test {
            Test::Placement(list) if rule.is_allow_list && list.fixed().is_some() => {}
            _ if rule.is_allow_list => report(&rule.clause.span, "a value with `$rego`", "write the value out"),
            _ => {
                let name = policy.heading.file.text.get(rule.clause.span.clone()).unwrap_or_default();
                report(&rule.clause.span, &format!("`{}`", name.trim_matches(['"', '\''])), MOVE_IT);
            }
        }
    }
}

fn check_clause(clause: &Clause, report: &mut Report<'_>) {
    if let Some(when) = &clause.when {
        report(&when.span, "`when`", "the API server runs no Rego; give the step a policy with its own `match`");
    }
    if clause.message.as_ref().is_some_and(|message| message.fixed().is_none()) {
        report(&clause.span, "a `message` with `$rego`", "write the message out");
    }
    if clause.for_each.is_some() {
        report(&clause.span, "`forEach`", MOVE_IT);
    }
}

fn check_exception(exception: &Exception, policy: &Policy) -> Option<Diagnostic> {
    let when = exception.matches.when.as_ref().map(|when| ("when", &when.span, "runs no Rego"));
    let (field, span, reason) =
        when.or(exception.expires.as_ref().map(|(_, span)| ("expires", span, "has no clock")))?;
    let message =
        format!("`failurePolicy: Standby` of {} cannot cover an Exception with `{field}`", policy.heading.name());
    Some(exception.heading.error(span, message).with_help(format!("the API server's CEL {reason}; remove `{field}`")))
}

/// The API server runs the steps once, where the engine runs them until nothing changes.
fn check_label_order<'a>(
    policy: &Policy,
    from_it_on: impl Iterator<Item = &'a Policy>,
    exceptions: &[Exception],
    report: &mut Report<'_>,
) {
    let matches = [&policy.matches].into_iter().chain(exclusions_of(policy, exceptions));
    let read: HashSet<&str> = matches.flat_map(|given| &given.object_selector.0).map(|each| &*each.key).collect();
    for writer in from_it_on.filter(|_| !read.is_empty() && !policy.steps.is_empty()) {
        for step in &writer.steps {
            let Some(Verb::Labels(entries)) = step.verb.fixed() else { continue };
            for (key, _) in entries.iter().filter(|(key, _)| read.contains(&**key)) {
                let what = format!("selecting by the label `{key}` before {} writes it", step.clause.origin);
                report(&policy.matches.span, &what, "write the label in another policy, with a higher `priority`");
            }
        }
    }
}

/// A compiled allow-list runs while usher is up too, and would refuse what it does not know to be injected.
fn check_allow_lists(policy: &Policy, set: &PolicySet, report: &mut Report<'_>) {
    const HELP: &str = "list what it injects, let it stand by too, or keep the two to different pods";
    for rule in &policy.rules {
        let Test::Placement(list) = &rule.test else { continue };
        let Some(list) = list.fixed().filter(|_| rule.is_allow_list) else { continue };
        let others = set.own_policies().iter().filter(|other| {
            other.failure_policy != FailurePolicy::Standby
                && other.mode == Mode::Enforce
                && other.matches.may_hold_for_new_pods()
                && intersect(&policy.matches, &other.matches)
        });
        let step = others.flat_map(|other| &other.steps).find(|step| may_inject_beyond(step, list));
        let is_mutator = |scope: &Scope| scope.phase == Phase::Mutate && overlap(policy, scope);
        let mutator = set.extension_scopes().iter().any(is_mutator).then(|| "a Gatekeeper mutator".to_owned());
        if let Some(injector) = step.map(|step| step.clause.origin.to_string()).or(mutator) {
            report(&rule.clause.span, &format!("this allow-list, since {injector} may inject what it judges"), HELP);
        }
    }
}

fn may_inject_beyond(step: &Step, list: &PlacementRule) -> bool {
    let (target, field) = match list {
        PlacementRule::Tolerations(_) => (Target::Tolerations, "tolerations"),
        _ => (Target::NodeSelector, "nodeSelector"),
    };
    let are_listed = |tolerations: &[_], selector: &[(_, _)]| match list {
        PlacementRule::Tolerations(allowed) => tolerations.iter().map(Toleration::from_json).all(|wanted| {
            let mut usual = allowed.iter().chain(Toleration::defaults());
            usual.any(|each| Toleration::from_json(each).permits(&wanted))
        }),
        PlacementRule::NodeSelector(allowed) => {
            selector.iter().all(|(key, value)| allowed.iter().any(|(own, values)| own == key && values.contains(value)))
        }
        _ => true,
    };
    match step.verb.fixed() {
        Some(Verb::Tolerations(all)) => !are_listed(all, &[]),
        Some(Verb::NodeSelector(all)) => !are_listed(&[], all),
        Some(Verb::Split(split)) => !split.0.iter().all(|part| are_listed(&part.tolerations, &part.node_selector)),
        Some(Verb::Remove(_)) => false,
        _ if step.target == Target::AnyField => {
            let is_within_a_container = matches!(step.clause.for_each, Some(crate::policy::ForEach::Containers));
            let field = if step.at == At::Pods { Pointer::fixed(&[field]) } else { Pointer::fixed(&["spec", field]) };
            let starts_elsewhere = step.clause.for_each.is_some() || matches!(step.at, At::Paths(_));
            let reaches = step.reach.iter().any(|own| own.contains(&field) || field.contains(own));
            !is_within_a_container && (starts_elsewhere || step.reach.is_empty() || reaches)
        }
        _ => [target, Target::Split].contains(&step.target),
    }
}

/// Blames the first policy with which the set no longer fits.
fn check_size(policies: &[&Policy], exceptions: &[Exception]) -> Option<Diagnostic> {
    let excess = |count: usize| {
        let policies = policies.get(..count)?;
        // Working out rivals takes quadratic time, and no table of so many rows fits in an expression.
        if policies.iter().flat_map(|policy| &policy.steps).map(entry_count).sum::<usize>() > LONGEST_EXPRESSION / 20 {
            return Some("too long");
        }
        let compiled = compile(policies, exceptions, "");
        [compiled.mutating, compiled.validating].iter().find_map(|variables| {
            let (lengths, costs) =
                (variables.iter().map(|each| each.expression.len()), variables.iter().map(|each| each.cost));
            let is_long = lengths.clone().max() > Some(LONGEST_EXPRESSION) || lengths.sum::<usize>() > MOST_CHARACTERS;
            let is_costly = costs.clone().max() > Some(MOST_COST_OF_ONE) || costs.sum::<usize>() > MOST_COST_OF_ALL;
            is_long.then_some("too long").or(is_costly.then_some("too costly"))
        })
    };
    policies.last().and_then(|_| excess(policies.len()))?;
    let fitting = Vec::from_iter(1..=policies.len()).partition_point(|count| excess(*count).is_none());
    let heading = &policies.get(fitting)?.heading;
    let message = format!(
        "with {}, the `Standby` policies are {} for the API server's CEL",
        heading.name(),
        excess(fitting + 1)?
    );
    Some(heading.error(&heading.span, message).with_help("shorten its lists, or give it another `failurePolicy`"))
}

fn entry_count(step: &Step) -> usize {
    match step.verb.fixed() {
        Some(Verb::Tolerations(all)) => all.len(),
        Some(Verb::NodeSelector(all) | Verb::Labels(all) | Verb::Annotations(all)) => all.len(),
        Some(Verb::NodeAffinity(affinity)) => affinity.required.len() + affinity.preferred.len(),
        Some(Verb::Spread(spread)) => spread.keys.len(),
        _ => 1,
    }
}
