//! `failurePolicy: Standby`: policies as the CEL variables of the API server's own admission policies. No I/O.

mod affinity;
mod allow_lists;
mod cel;
mod check;
mod matching;
mod overlaps;
mod steps;
mod tolerations;
mod trial;

pub use cel::{Variable, text};
pub use check::load_errors;
pub use overlaps::overlaps;
pub use trial::{TRIAL, trial_template};

use self::cel::Variables;
use self::steps::Steps;
use crate::engine::PolicySet;
use crate::policy::{Exception, FailurePolicy, Mode, Policy};
use crate::review::handshake::{ANSWERED, ASKED, KEY, REASON};

/// A MutatingAdmissionPolicy cannot refuse with a message, so it leaves this and the reason for the validating one.
const REFUSED: &str = "refused";
/// The annotation in which the mutating policy gives its fingerprint in a trial.
const FINGERPRINT: &str = "usher.dev/fingerprint";

/// The one mutation and the one validation. They name no variable directly, so that they compile without any, and the
/// chart can hold them. Each further mutation would encode and decode the pod again, also while usher is up.
pub const MUTATION: &str =
    r#"dyn(variables).?patch.orValue([]).map(p, JSONPatch{op: "add", path: string(p[0]), value: p[1]})"#;
pub const VALIDATION: &str = "dyn(variables).?refusals.orValue([]).size() == 0";
pub const MESSAGE: &str = "string(dyn(variables).refusals[0])";

/// Holds for the pods that `allow_lists` cannot judge, since a RuntimeClass may have added to what their author wrote.
pub const NEEDS_THE_WEBHOOK: &str = "\
has(object.spec.runtimeClassName) && (!has(object.metadata.managedFields) || object.metadata.managedFields.exists(m, \
['f:tolerations', 'f:nodeSelector'].exists(f, m.?fieldsV1[?'f:spec'][?f].hasValue())))";

pub struct Compiled {
    pub mutating: Vec<Variable>,
    pub validating: Vec<Variable>,
}

/// The policies that stand by, in the order in which they run.
pub fn policies_of(set: &PolicySet) -> Vec<&Policy> {
    let stands_by = |policy: &&Policy| policy.failure_policy == FailurePolicy::Standby && policy.mode == Mode::Enforce;
    set.own_policies().iter().filter(stands_by).collect()
}

/// Takes policies without [`load_errors`]. In a trial the validating policy refuses with [`trial_result`].
pub fn compile(policies: &[&Policy], exceptions: &[Exception], fingerprint: &str) -> Compiled {
    let mut variables = Variables::default();
    matching::define_request(&mut variables);
    let steps = Steps::define(&mut variables, policies, exceptions);
    steps.define_changes(&mut variables);
    allow_lists::define_violations(&mut variables, policies, exceptions, &steps);
    define_handshake(&mut variables, &text(fingerprint));
    Compiled { mutating: variables.needed_for("patch"), validating: variables.needed_for("refusals") }
}

pub fn trial_result(fingerprint: &str) -> String {
    format!("{TRIAL} {fingerprint} {fingerprint}")
}

/// See `review::handshake`. While usher is up, no step is evaluated, unless an allow-list asks for it.
fn define_handshake(variables: &mut Variables, fingerprint: &str) {
    let (key, lead) = (text(KEY), text(&format!("{REFUSED}: ")));
    let marks = variables.define(
        "marks",
        format!(
            "[variables.pod.metadata.?labels[?{key}], variables.pod.metadata.?annotations[?{key}]]\
             .filter(m, m.hasValue()).map(m, string(m.value()))"
        ),
    );
    let reason = variables.define("reason", "variables.pod.?status.?reason.orValue('')");
    let write = |map: &str, key: &str, value: &str| cel::write(&cel::path(&["metadata", map, key]), value);
    let unmarked = ["labels", "annotations"].map(|map| cel::write(&cel::path(&["metadata", map]), &cel::name(map)));
    // A trial's template has no status.
    let in_status =
        |value: &str| format!("(variables.isTrial ? [] : [{}])", cel::write(&cel::path(&REASON), &text(value)));
    // The label is for the case that another webhook drops the annotation.
    let refusal = [
        write("annotations", KEY, &format!("{lead} + string(variables.conflicts[0])")),
        write("labels", KEY, &text(REFUSED)),
    ];
    let writes = variables.define(
        "writes",
        format!(
            "[{}] + {} + ({marks}.size() > 0 || {reason} == '{ASKED}' \
             ? (variables.conflicts.size() > 0 && !variables.isTrial ? {} : variables.changes) \
             : {reason} == '{ANSWERED}' ? [] : [{}] + {})",
            unmarked.join(", "),
            in_status(""),
            cel::list(refusal),
            write("annotations", KEY, &text(ASKED)),
            in_status(ASKED),
        ),
    );
    let stamp = write("annotations", FINGERPRINT, fingerprint);
    variables.define(
        "patch",
        format!(
            "!variables.isTrial ? {writes} : ({writes} + [{stamp}]).map(p, [dyn('/template' + string(p[0])), p[1]])"
        ),
    );
    let out_of_step = text(&format!("usher has not answered, and the pod may not come with the mark {KEY} or lose it"));
    let of_handshake = format!(
        "{marks}.filter(m, m.startsWith({lead})).map(m, string(m).replace({lead}, '', 1)) + ({marks}.size() > 0 ? [{out_of_step}] : [])"
    );
    // Asking for the violations tries their expressions too.
    let of_trial = format!(
        "[variables.violations.size()].map(n, '{TRIAL} ' + {fingerprint} + ' ' + \
         string(variables.annotations[?'{FINGERPRINT}'].orValue('')))"
    );
    variables.define("refusals", format!("variables.isTrial ? {of_trial} : {of_handshake} + variables.violations"));
}

#[cfg(test)]
mod tests;
