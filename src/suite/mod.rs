//! Test suites: finding them, reading them and running their cases.

mod expectation;
mod fields;
mod find;
mod format;
mod objects;
mod rego_units;
mod run;

use std::sync::Arc;

pub use fields::SUITE;
pub use find::{Tests, home_of, policies_for};
pub use format::Suite;
pub use rego_units::run_rego_tests;
pub use run::Runner;

use crate::json::Json;

pub const KIND: &str = "TestSuite";

/// The results of one suite or Rego test file.
pub struct Report {
    pub name: String,
    pub file: Arc<str>,
    pub cases: Vec<CaseResult>,
}

pub struct CaseResult {
    pub name: String,
    pub line: usize,
    pub is_skipped: bool,
    /// Empty if it passed.
    pub failures: Vec<CaseFailure>,
}

pub struct CaseFailure {
    /// One line.
    pub message: String,
    pub diff: Option<(Json, Json)>,
}

impl From<String> for CaseFailure {
    fn from(message: String) -> Self {
        Self { message, diff: None }
    }
}

impl Report {
    pub fn failed(&self) -> impl Iterator<Item = &CaseResult> {
        self.cases.iter().filter(|case| !case.failures.is_empty())
    }

    pub fn skipped(&self) -> usize {
        self.cases.iter().filter(|case| case.is_skipped).count()
    }
}
