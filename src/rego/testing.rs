//! Rego's own tests: the rules whose names start with `test_`.

use std::cell::LazyCell;
use std::sync::Arc;

use super::lower::{self, Dialect};
use super::program::Program;
use super::{Cluster, Code, Error, Library, Session, WORK_LIMIT};
use crate::cached_object::CachedObject;
use crate::diagnostic::{Diagnostics, SourceFile};
use crate::json::{Json, Text};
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
    let compile = |dialect| {
        let (codes, mut problems) = (library.iter().chain(tests).map(Code::whole).collect(), Vec::new());
        let rules = Library::from_codes(codes, dialect, &mut problems).rules;
        if problems.is_empty() { Ok(rules) } else { Err(Diagnostics(problems)) }
    };
    let (rules, of_cases) = (compile(Dialect::Test)?, LazyCell::new(|| compile(Dialect::TestCases)));
    let outcomes = rules.symbols.under(&[]).filter_map(|(path, symbol)| {
        let skipped = *rules.symbols.tests.get(path)?;
        let (code, offset) = rules.definition(symbol.id).filter(|(code, _)| *code >= library.len())?;
        let value_in = |rules| {
            let program = Program::new(lower::value_of(symbol), rules);
            let values = program.solutions(&Json::NULL, Some(Arc::new(NoCluster)), &Session::new(WORK_LIMIT));
            values
                .map(|mut values| values.pop())
                .map_err(|error| error.message.shown_to(Audience::Requester).into_owned())
        };
        // A case that fails leaves no key in the result, so the cases are listed by themselves.
        let cases = || match &*of_cases {
            Ok(rules) => value_in(rules).map(Option::unwrap_or_default),
            Err(_) => Err("the cases cannot be told: bind the keys of each test's head before the checks".to_owned()),
        };
        let run = || match value_in(&rules) {
            Ok(Some(value)) if value.is_object() => cases().map_or_else(Some, |cases| failure(Some(&value), &cases)),
            Ok(value) => failure(value.as_ref(), &Json::NULL),
            Err(error) => Some(error),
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
fn failure(value: Option<&Json>, cases: &Json) -> Option<String> {
    let of_case = |(name, _): &(Text, Json)| {
        let failure = failure(value.and_then(|value| value.get(name)), cases.field(name))?;
        Some(format!("case {}: {failure}", Json::from(name.clone())))
    };
    match value {
        Some(value) if value.as_bool() == Some(true) => None,
        Some(results) if results.is_object() && !(results.fields().is_empty() && cases.fields().is_empty()) => {
            cases.fields().iter().chain(results.fields()).find_map(of_case)
        }
        Some(value) => Some(format!("it is {value}, not true")),
        None => Some("it does not hold".into()),
    }
}
