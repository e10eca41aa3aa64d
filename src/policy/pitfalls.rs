//! Policies that load, but do not do what they seem to.

use super::{Code, OnConflict, Path, Policy, Segment, Step, Verb};
use crate::diagnostic::Diagnostic;
use crate::json::Json;
use crate::kind::Kind;
use crate::review::Operation;

/// Fields of built-in kinds that the API server has always filled in by the time it calls a webhook.
const DEFAULTED: &[&str] = &[
    "dnsPolicy",
    "imagePullPolicy",
    "reclaimPolicy",
    "restartPolicy",
    "schedulerName",
    "terminationGracePeriodSeconds",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "volumeBindingMode",
];

pub fn pitfalls(policy: &Policy) -> Vec<Diagnostic> {
    let (heading, given) = (&policy.heading, &policy.matches);
    let mut found = Vec::new();
    let mut report = |span, message: &str, help: &str| found.push(heading.error(span, message).with_help(help));
    let is_for_pods = given.kinds.iter().all(|kind| kind.matches(&Kind::POD));
    if is_for_pods && !policy.steps.is_empty() && !given.operations.contains(&Operation::Create) {
        report(&heading.span, "these steps never act: a stored pod gets nothing new", "add CREATE to `operations`");
    }
    for (api_version, indirect, direct) in [("apps/v1", "Deployment", "ReplicaSet"), ("batch/v1", "CronJob", "Job")] {
        let is_named = |kind: &str| {
            let reference = Json::object([("apiVersion", api_version.into()), ("kind", kind.into())]);
            given.owners.iter().any(|owner| owner.has_kind_of(&reference))
        };
        if is_for_pods && is_named(indirect) && !is_named(direct) {
            report(
                &heading.span,
                &format!("no pod is owned by a {indirect}"),
                &format!("its pods' owner is a {direct}"),
            );
        }
    }
    for step in &policy.steps {
        if let Some((message, help)) = of_step(policy, step) {
            report(&step.clause.span, &message, help);
        }
    }
    let of_steps = policy
        .steps
        .iter()
        .map(|step| (&step.clause, step.verb.expressions().iter().chain(step.clause.expressions()).collect()));
    let of_rules = policy.rules.iter().map(|rule| (&rule.clause, rule.expressions().collect::<Vec<_>>()));
    for (clause, expressions) in of_steps.chain(of_rules.clone()) {
        if clause.for_each.is_none() && reads(&expressions, &["item"]) {
            report(
                &clause.span,
                "`input.item` is undefined without `forEach`",
                "add `forEach: containers`, or another list",
            );
        }
    }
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

fn of_step(policy: &Policy, step: &Step) -> Option<(String, &'static str)> {
    match step.verb.fixed()? {
        Verb::Set { path, .. } if step.on_conflict == OnConflict::Keep => {
            let is_built_in = policy.matches.kinds.iter().all(|kind| kind.is_built_in());
            let field = path.keys().pop().filter(|field| is_built_in && DEFAULTED.contains(field))?;
            // An init container's own `restartPolicy` has no default.
            let is_in_entry = step.clause.for_each.is_some() || path.fixed_start().tokens().len() < path.0.len();
            let message = format!("the API server fills in `{field}` before usher sees it, so this step keeps that");
            (field != "restartPolicy" || !is_in_entry).then_some((message, "add `onConflict: overwrite`"))
        }
        Verb::JsonPatch(operations) if step.clause.when.is_none() => {
            use json_patch::PatchOperation::{Remove, Test};
            let mut unguarded = operations.iter().take_while(|operation| !matches!(operation, Test(_)));
            let is_by_position = |path: &str| matches!(Path::from_rfc6901(path).0.last(), Some(Segment::Index(_)));
            let message = "this removes another entry on every pass, until the patch fails".into();
            let help = "use `remove` with `[name=…]`, or start the patch with a `test`";
            unguarded
                .any(|operation| matches!(operation, Remove(remove) if is_by_position(remove.path.as_str())))
                .then_some((message, help))
        }
        _ => None,
    }
}
