//! Compiling modules, and expressions against them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use super::builtins::operators::INVENTORY;
use super::code::Problem;
use super::lower::{self, Dialect, Lowered, Lowerer};
use super::program::{self, Program, Rules};
use super::regorus_error::{RegorusCause, RegorusError};
use super::symbols::{Scope, Symbol, Symbols};
use super::{Code, Expression, safety, syntax};
use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::lock::locked;

/// The `.rego` files of a policy source.
#[derive(Default)]
pub struct Library {
    pub(super) rules: Arc<Rules>,
    /// Whether a file had errors, so that a missing name may only follow from those.
    is_broken: bool,
    /// Generated policies repeat their expressions.
    compiled: Mutex<HashMap<String, Arc<Program>>>,
}

impl Library {
    /// Compiles what it can, and reports the rest.
    pub fn compile(files: &[Arc<SourceFile>], problems: &mut Vec<Diagnostic>) -> Self {
        Self::from_codes(files.iter().map(Code::whole).collect(), Dialect::Module, problems)
    }

    /// The `violation` rule of a Gatekeeper template, from its main module and then its libraries.
    pub fn template(codes: Vec<Code>) -> Result<Expression, Vec<Diagnostic>> {
        let mut problems = Vec::new();
        let library = Self::from_codes(codes, Dialect::Template, &mut problems);
        let Some(Some(package)) = library.rules.packages.first().filter(|_| problems.is_empty()) else {
            return Err(problems);
        };
        match library.rules.symbols.containing(&[package.as_slice(), &["violation".into()]].concat()) {
            Some((symbol, _)) if symbol.arity.is_none() => {
                Ok(Expression(Arc::new(Program::new(lower::value_of(symbol), &library.rules))))
            }
            _ => {
                let problem = Problem::new(0..0, "the template has no rule `violation`");
                Err(library.rules.codes.first().map(|main| main.diagnostic(problem)).into_iter().collect())
            }
        }
    }

    pub(super) fn from_codes(codes: Vec<Code>, dialect: Dialect, problems: &mut Vec<Diagnostic>) -> Self {
        let known_problems = problems.len();
        let parse =
            |code: &Code| syntax::module(code.text()).map_err(|problem| problems.push(code.diagnostic(problem)));
        let modules: Vec<_> = codes.iter().map(parse).map(Result::ok).collect();
        let is_incomplete = problems.len() > known_problems;
        let symbols =
            Symbols::from_modules(modules.iter().flatten().map(|parsed| &parsed.module), dialect.is_for_tests());
        let mut lowered = vec![Lowered::default(); symbols.under(&[]).count()];
        let mut packages = Vec::new();
        for (index, (code, parsed)) in codes.iter().zip(&modules).enumerate() {
            packages.push(parsed.as_ref().map(|parsed| syntax::static_path(&parsed.module.package.refr)));
            let Some(parsed) = parsed else { continue };
            let scope = Scope::from_module(&parsed.module);
            let mut lowerer = Lowerer::new(&symbols, &scope, parsed, Some(index), dialect, is_incomplete);
            lowerer.module(&mut lowered);
            problems.extend(lowerer.problems.into_iter().map(|problem| code.diagnostic(problem)));
        }
        let rules = Rules { codes, packages, symbols, lowered };
        if problems.len() == known_problems && !rules.lowered.is_empty() {
            problems.extend(rules.recursion().or_else(|| rules.unschedulable()));
        }
        Self { rules: Arc::new(rules), is_broken: problems.len() > known_problems, compiled: Mutex::default() }
    }

    /// Compiles an expression from a policy. `span` is the YAML scalar that holds `text`, with any quotes.
    pub fn expression(&self, text: &str, file: &Arc<SourceFile>, span: Span) -> Result<Expression, Vec<Diagnostic>> {
        let mut compiled = locked(&self.compiled);
        if let Some(program) = compiled.get(text) {
            return Ok(Expression(program.clone()));
        }
        let program = self.query(text).map(Arc::new).map_err(|problems| {
            let code = Code::in_yaml(text, file, span);
            problems.into_iter().map(|problem| code.diagnostic(problem)).collect::<Vec<_>>()
        })?;
        compiled.insert(text.into(), program.clone());
        Ok(Expression(program))
    }

    fn query(&self, text: &str) -> Result<Program, Vec<Problem>> {
        let (parsed, scope) = (syntax::query(text).map_err(|problem| vec![problem])?, Scope::default());
        let mut lowerer = Lowerer::new(&self.rules.symbols, &scope, &parsed, None, Dialect::Query, self.is_broken);
        let query = lowerer.query();
        if !lowerer.problems.is_empty() {
            return Err(lowerer.problems);
        }
        if lowerer.has_free_variables && !self.is_broken {
            // Whether they can be bound does not depend on the rules' bodies.
            let stubs: Vec<String> = query.uses.rules.iter().map(|id| lower::stub(*id)).collect();
            let text = program::module(stubs.iter().map(String::as_str), &query.text);
            if let Some((_, problem)) = unschedulable(&text) {
                return Err(vec![problem]);
            }
        }
        let program = Program::new(query, &self.rules);
        if program.uses.builtins.contains(INVENTORY) {
            let problem = Problem::new(0..0, "this uses a rule that reads `data.inventory`, which only a template has");
            return Err(vec![problem.with_help("read the cluster with `cluster.get` and `cluster.list`")]);
        }
        Ok(program)
    }
}

/// Why the statements of a lowered module cannot be put in order, with the index of the code to blame.
fn unschedulable(text: &str) -> Option<(Option<usize>, Problem)> {
    let error = match safety::unsafe_variable(text) {
        Some((offset, name)) => {
            let message = format!("`{name}` is used here, but no statement can give it a value first");
            RegorusError { cause: RegorusCause::Other, offset, message }
        }
        None => RegorusError::read(&program::prepare(text.into(), &BTreeSet::new(), &[]).err()?, text),
    };
    Some(program::blame(&error, text))
}

/// Each symbol after those that it uses. Recursive ones are missing.
fn bottom_up(symbols: &Symbols, lowered: &[Lowered]) -> Option<Vec<Symbol>> {
    let mut users = vec![Vec::new(); lowered.len()];
    let mut waiting: Vec<usize> = lowered.iter().map(|rule| rule.uses.rules.len()).collect();
    let (mut ready, mut order) = (Vec::new(), Vec::new());
    for ((_, symbol), rule) in symbols.under(&[]).zip(lowered) {
        rule.uses.rules.iter().try_for_each(|used| users.get_mut(*used).map(|users| users.push(symbol)))?;
        ready.extend(rule.uses.rules.is_empty().then_some(symbol));
    }
    while let Some(symbol) = ready.pop() {
        order.push(symbol);
        for &user in users.get(symbol.id)? {
            let count = waiting.get_mut(user.id)?;
            *count -= 1;
            ready.extend((*count == 0).then_some(user));
        }
    }
    Some(order)
}

impl Rules {
    /// The index of the code in which a symbol is first defined, and the offset there.
    pub fn definition(&self, id: usize) -> Option<(usize, usize)> {
        let text = &self.lowered.get(id)?.text;
        lower::origin(text, text.find('\n')?)
    }

    fn recursion(&self) -> Option<Diagnostic> {
        let settled: BTreeSet<usize> =
            bottom_up(&self.symbols, &self.lowered)?.iter().map(|symbol| symbol.id).collect();
        // Whatever is still waiting waits for another such rule, so following those ends inside a cycle.
        let is_waiting = |id: &usize| !settled.contains(id);
        let (mut id, mut seen) = ((0..self.lowered.len()).find(is_waiting)?, BTreeSet::new());
        while seen.insert(id) {
            id = self.lowered.get(id)?.uses.rules.iter().copied().find(is_waiting)?;
        }
        let (name, (code, start)) = (self.symbols.under(&[]).nth(id)?.0.join("."), self.definition(id)?);
        let problem = Problem::new(start..start, format!("`data.{name}` depends on itself, which Rego does not allow"));
        Some(self.codes.get(code)?.diagnostic(problem))
    }

    fn unschedulable(&self) -> Option<Diagnostic> {
        let text = program::module(self.lowered.iter().map(|rule| rule.text.as_str()), "");
        let (code, problem) = unschedulable(&text)?;
        Some(self.codes.get(code.unwrap_or_default())?.diagnostic(problem))
    }
}
