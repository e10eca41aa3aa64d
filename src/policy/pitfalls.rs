//! Policies that load, but do not do what they seem to.

use super::{Code, Heading, Match, Policy, Step, Verb, from_pointer};
use crate::catalog::Kind;
use crate::catalog::workloads::INDIRECT_OWNERS;
use crate::diagnostic::Diagnostic;
use crate::field_path::Segment;
use crate::review::Operation;

/// `kinds` are those that a match without kinds of its own is asked about.
pub fn indirect_owners(heading: &Heading, given: &Match, kinds: &[Kind]) -> Vec<Diagnostic> {
    let kinds = if given.kinds.is_empty() { kinds } else { &given.kinds };
    let is_for_pods = !kinds.is_empty() && kinds.iter().all(|kind| kind.matches(&Kind::POD));
    let is_named = |kind: &Kind| given.owners.iter().any(|owner| owner.has_kind(kind));
    let named =
        INDIRECT_OWNERS.into_iter().filter(|(indirect, direct)| is_for_pods && is_named(indirect) && !is_named(direct));
    let problem = |(indirect, direct): (Kind, Kind)| {
        heading
            .error(&given.span, format!("no pod is owned by a {indirect}"))
            .with_help(format!("its pods' owner is a {direct}"))
    };
    named.map(problem).collect()
}

pub fn pitfalls(policy: &Policy) -> Vec<Diagnostic> {
    let (heading, given) = (&policy.heading, &policy.matches);
    let mut found = Vec::from_iter(policy.all_matches().flat_map(|each| indirect_owners(heading, each, &given.kinds)));
    let mut report = |span, message: &str, help: &str| found.push(heading.error(span, message).with_help(help));
    for step in &policy.steps {
        if let Some((message, help)) = of_step(step) {
            report(&step.clause.span, &message, help);
        }
    }
    let of_rules = policy.rules.iter().map(|rule| (&rule.clause, rule.expressions().collect::<Vec<_>>()));
    for (clause, expressions) in of_rules.filter(|_| given.operations.contains(&Operation::Delete)) {
        if is_blind_on_delete(policy, expressions) {
            report(&clause.span, "`input.object` is null on DELETE", "read `input.oldObject`");
        }
    }
    found
}

/// Whether one of them names the path, as opposed to passing all of `input` on.
fn reads(expressions: &[&Code], path: &[&str]) -> bool {
    expressions.iter().any(|code| code.expression.may_read(path) && !code.expression.reads_all_input())
}

fn is_blind_on_delete<'a>(policy: &'a Policy, mut expressions: Vec<&'a Code>) -> bool {
    expressions.extend(&policy.matches.when);
    reads(&expressions, &["object"])
        && !reads(&expressions, &["oldObject"])
        && !reads(&expressions, &["request", "operation"])
}

fn of_step(step: &Step) -> Option<(String, &'static str)> {
    match step.verb.fixed()? {
        Verb::JsonPatch(operations) if step.clause.when.is_none() => {
            use json_patch::PatchOperation::{Remove, Test};
            let mut unguarded = operations.iter().take_while(|operation| !matches!(operation, Test(_)));
            let is_by_position = |path: &str| matches!(from_pointer(path).0.last(), Some(Segment::Index(_)));
            let message = "this removes another entry on every pass, until the patch fails".into();
            let help = "use `remove` with `[name=…]`, or start the patch with a `test`";
            unguarded
                .any(|operation| matches!(operation, Remove(remove) if is_by_position(remove.path.as_str())))
                .then_some((message, help))
        }
        _ => None,
    }
}
