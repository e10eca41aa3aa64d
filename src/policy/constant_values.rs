//! The values that steps compute from `params` alone. One that does not fit would fail every request.

use super::{Code, Policy};
use crate::diagnostic::Diagnostic;
use crate::json::Json;
use crate::rego::{INPUT_ROOTS, Session, WORK_LIMIT};

const PARAMS: &str = "params";

pub fn errors(policy: &Policy) -> Vec<Diagnostic> {
    // A `when` that reads `params` may be there to keep such a value from being used.
    let mut of_exclusions = policy.exclusions.iter().filter_map(|(exclusion, _)| exclusion.when.as_ref());
    if of_exclusions.any(|when| when.expression.may_read(&[PARAMS])) {
        return Vec::new();
    }
    let input = Json::object([(PARAMS, policy.params.clone())]);
    let constant = |code: &Code| {
        is_constant(code)
            .then(|| code.expression.value(&input, None, &Session::new(WORK_LIMIT)).ok().flatten())
            .flatten()
    };
    let may_guard = |when: &Code| {
        when.expression.may_read(&[PARAMS]) && constant(when).is_none_or(|holds| holds.as_bool() == Some(false))
    };
    let steps = policy.steps.iter().filter(|step| !policy.matches.when.iter().chain(&step.clause.when).any(may_guard));
    let name_the_cause = |mut error: Diagnostic| {
        error.message = format!("with the `params` in force, {}", error.message);
        error
    };
    steps.flat_map(|step| step.verb.errors_with(constant)).map(name_the_cause).collect()
}

fn is_constant(Code { expression, .. }: &Code) -> bool {
    INPUT_ROOTS.iter().all(|root| expression.may_read(&[root]) == (*root == PARAMS))
        && !expression.reads_cluster()
        && expression.unrepeatable_builtin().is_none()
}
