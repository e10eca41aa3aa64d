//! Rego's own tests: the rules whose names start with `test_`.

use std::sync::Arc;

use super::lower::{self, Dialect};
use super::program::Program;
use super::{Cluster, Code, Error, Library, Session, WORK_LIMIT};
use crate::cached_object::CachedObject;
use crate::diagnostic::{Diagnostics, SourceFile};
use crate::json::Json;
use crate::message::Audience;

/// The result of one test.
#[derive(Debug)]
pub struct TestOutcome {
    pub name: String,
    pub file: Arc<str>,
    pub line: usize,
    /// Why it failed, if it did.
    pub failure: Option<String>,
    pub skipped: bool,
}

struct NoCluster;

impl Cluster for NoCluster {
    fn list(&self, _: &str, _: &str) -> Result<Vec<CachedObject>, Error> {
        Err(Error::policy("a Rego test has no cluster: use `with` on a function that reads it, or a TestSuite"))
    }
}

/// Runs the tests in `tests`, which can use the rules of `library`. As in OPA, `todo_test_` rules are skipped.
pub fn run_tests(library: &[Arc<SourceFile>], tests: &[Arc<SourceFile>]) -> Result<Vec<TestOutcome>, Diagnostics> {
    let mut problems = Vec::new();
    let codes = library.iter().chain(tests).map(Code::whole).collect();
    let rules = Library::from_codes(codes, Dialect::Test, &mut problems).rules;
    if !problems.is_empty() {
        return Err(Diagnostics(problems));
    }
    let outcomes = rules.symbols.under(&[]).filter_map(|(path, symbol)| {
        let name = path.last()?;
        let skipped = name.starts_with("todo_test_");
        let (code, offset) = rules.definition(symbol.id)?;
        if !(skipped || name.starts_with("test_")) || symbol.arity.is_some() || code < library.len() {
            return None;
        }
        let run = || {
            let session = Session::new(WORK_LIMIT);
            match Program::new(lower::value_of(symbol), &rules).solutions(
                &Json::NULL,
                Some(Arc::new(NoCluster)),
                &session,
            ) {
                Ok(values) => failure(values.first()),
                Err(error) => Some(error.message.shown_to(Audience::Requester).into()),
            }
        };
        let (file, line) = rules.codes.get(code)?.place(offset);
        let failure = if skipped { None } else { run() };
        Some(TestOutcome { name: format!("data.{}", path.join(".")), file: file.clone(), line, failure, skipped })
    });
    let mut outcomes: Vec<_> = outcomes.collect();
    outcomes.sort_by_key(|outcome| (outcome.file.clone(), outcome.line));
    Ok(outcomes)
}

/// A test with a key in its head, `test_x[case]`, gives an object of results.
fn failure(value: Option<&Json>) -> Option<String> {
    match value {
        Some(value) if value.as_bool() == Some(true) => None,
        Some(cases) if !cases.fields().is_empty() => cases.fields().iter().find_map(|(_, case)| failure(Some(case))),
        Some(value) => Some(format!("it is {value}, not true")),
        None => Some("it does not hold".into()),
    }
}
