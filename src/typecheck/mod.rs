//! Follows Rego through the schemas of the kinds that it is used for, to find what can never work: a field that none
//! of them has, a comparison that cannot hold, or a builtin's argument of the wrong type.
//!
//! Shared code runs for several kinds and with several arguments, so a place is reported only if it is wrong in
//! every run that reaches it. What cannot be known counts as right.

mod builtins;
mod evaluation;
mod findings;
mod input;
mod types;

use evaluation::Evaluation;
use findings::Findings;
pub use input::{Input, Subject};

use crate::catalog::workloads::WORKLOADS;
use crate::catalog::{Catalog, Kind};
use crate::diagnostic::Diagnostic;
use crate::rego::{Code, Expression};

/// One expression, with one `input` that it can be given.
pub struct Usage<'a> {
    pub expression: &'a Expression,
    /// The text of the query, unless the expression is only the name of a rule.
    pub query: Option<Code>,
    pub subject: Subject<'a>,
    pub input: Input<'a>,
}

pub fn check<'a>(usages: &[Usage<'a>], catalog: Catalog<'a>) -> Vec<Diagnostic> {
    let mut findings = Findings::default();
    let mut suspects = Vec::new();
    for usage in usages {
        let faults_before = findings.faults_in_modules();
        Evaluation::new(usage, &usage.subject, catalog, &mut findings).run(false);
        suspects.extend((findings.faults_in_modules() > faults_before).then_some(usage));
    }
    // A library may define a rule once for each kind that has pods, and be used for only some of them.
    for kind in WORKLOADS.iter().chain([&Kind::POD]) {
        let subject = Subject::new(kind, catalog.facts(kind).schema());
        suspects.iter().for_each(|usage| Evaluation::new(usage, &subject, catalog, &mut findings).run(true));
    }
    findings.into_diagnostics()
}
