//! Policies that load, but do not do what they seem to.

use super::{Code, Policy, Step, Verb, from_pointer};
use crate::catalog::Kind;
use crate::catalog::workloads::INDIRECT_OWNERS;
use crate::diagnostic::Diagnostic;
use crate::field_path::Segment;
use crate::review::Operation;

pub fn pitfalls(policy: &Policy) -> Vec<Diagnostic> {
    let (heading, given) = (&policy.heading, &policy.matches);
    let mut found = Vec::new();
    let mut report = |span, message: &str, help: &str| found.push(heading.error(span, message).with_help(help));
    let is_for_pods = given.kinds.iter().all(|kind| kind.matches(&Kind::POD));
    for (indirect, direct) in &INDIRECT_OWNERS {
        let is_named = |kind: &Kind| given.owners.iter().any(|owner| owner.has_kind(kind));
        if is_for_pods && is_named(indirect) && !is_named(direct) {
            report(
                &heading.span,
                &format!("no pod is owned by a {indirect}"),
                &format!("its pods' owner is a {direct}"),
            );
        }
    }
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
