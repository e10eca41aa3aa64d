//! Writing Rego out again, in a subset on which regorus and OPA agree.
//!
//! All rules go into one package and every variable gets a name of its own, so regorus resolves nothing. What OPA's
//! compiler moves into statements of its own (values in heads, operands under `not`, values of `with`) is moved here
//! too. Operators become builtins of ours, for which a wrong type is undefined rather than an error. A comment before
//! each statement says where it came from.

mod flow;
mod names;
mod patterns;
mod statements;
mod terms;

pub use names::INPUT_ROOTS;
use std::collections::{BTreeSet, HashMap};

use regorus::unstable::{Expr, ExprRef, Rule, RuleBody, RuleHead};

use super::code::Problem;
use super::draft::VARIABLE_MARK;
use super::flow::{Body, Source, Term};
use super::symbols::{self, Path, Scope, Symbol, Symbols};
use super::syntax::{self, Parsed, Step};
use crate::diagnostic::Span;

const ORIGIN_MARK: &str = "#@";
const NO_CODE: usize = usize::MAX;

/// Where code stands, which decides the names that it has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Query,
    Module,
    /// A Gatekeeper template: `data.inventory` instead of `cluster.*`.
    Template,
    /// `data.inventory` is whatever `with` says.
    Test,
    /// As `Test`, but a test with a key in its head only names its cases, whether they hold or not.
    TestCases,
}

impl Dialect {
    pub fn is_for_tests(self) -> bool {
        matches!(self, Self::Test | Self::TestCases)
    }
}

#[derive(Clone, Default)]
pub struct Lowered {
    pub text: String,
    pub uses: Uses,
    /// One for each definition, and for each `else`.
    pub flow: Vec<Body>,
}

#[derive(Clone, Default)]
pub struct Uses {
    pub rules: BTreeSet<usize>,
    pub builtins: BTreeSet<&'static str>,
    pub cluster_kinds: Vec<String>,
    pub may_read_secrets: bool,
}

impl Uses {
    pub fn merge(&mut self, other: &Uses) {
        self.rules.extend(&other.rules);
        self.builtins.extend(&other.builtins);
        other.cluster_kinds.iter().for_each(|kind| self.add_kind(kind));
        self.may_read_secrets |= other.may_read_secrets;
    }

    /// `kind` is `None` if it is computed.
    fn read_cluster(&mut self, kind: Option<&str>) {
        self.may_read_secrets |= kind.is_none_or(|kind| kind.ends_with("Secret"));
        kind.into_iter().for_each(|kind| self.add_kind(kind));
    }

    fn add_kind(&mut self, kind: &str) {
        if !self.cluster_kinds.iter().any(|known| known == kind) {
            self.cluster_kinds.push(kind.into());
        }
    }
}

/// A declared variable.
struct Local {
    name: String,
    /// False after a bare `some x`.
    has_value: bool,
    /// The path under `input` that it was assigned.
    input_path: Option<Path>,
}

/// A variable that is used without a declaration.
struct Free {
    written: String,
    name: String,
    can_be_bound: bool,
    /// What to say if it never can.
    unknown: Problem,
}

pub struct Lowerer<'a> {
    symbols: &'a Symbols,
    scope: &'a Scope,
    parsed: &'a Parsed,
    code: usize,
    dialect: Dialect,
    /// Whether a module could not be read, so that a name that is missing is no news.
    is_incomplete: bool,
    pub problems: Vec<Problem>,
    /// Whether any variable is bound otherwise than by `:=`, `in` or a call.
    pub has_free_variables: bool,
    uses: Uses,
    /// The flow of the rule in hand: its finished bodies, the open ones, and nested ones by their addresses.
    finished_bodies: Vec<Body>,
    open_bodies: Vec<flow::OpenBody>,
    nested: HashMap<usize, Term>,
    locals: Vec<HashMap<String, Local>>,
    free: Vec<Free>,
    variables: usize,
    /// The statements of the innermost body so far.
    body: Vec<String>,
    /// The names that the innermost body uses itself, as written.
    own_names: Vec<String>,
    /// Statements that have to follow the one in hand.
    follow_ups: Vec<String>,
    /// The `with` clauses of the statement in hand, which the statements split off from it share.
    modifiers: String,
    /// The definitions of the functions that stand for builtins after `with … as`.
    wrappers: String,
    /// Whether operands are being moved out of a negation.
    is_negated: bool,
    /// The offset of the statement in hand.
    position: usize,
}

impl<'a> Lowerer<'a> {
    pub fn new(
        symbols: &'a Symbols,
        scope: &'a Scope,
        parsed: &'a Parsed,
        code: Option<usize>,
        dialect: Dialect,
        is_incomplete: bool,
    ) -> Self {
        Self {
            symbols,
            scope,
            parsed,
            code: code.unwrap_or(NO_CODE),
            dialect,
            is_incomplete,
            problems: Vec::new(),
            has_free_variables: false,
            uses: Uses::default(),
            finished_bodies: Vec::new(),
            open_bodies: Vec::new(),
            nested: HashMap::new(),
            locals: Vec::new(),
            free: Vec::new(),
            variables: 0,
            body: Vec::new(),
            own_names: Vec::new(),
            follow_ups: Vec::new(),
            modifiers: String::new(),
            wrappers: String::new(),
            is_negated: false,
            position: 0,
        }
    }

    /// Adds each rule of the module to its symbol's entry.
    pub fn module(&mut self, lowered: &mut [Lowered]) {
        for (rule, named) in symbols::with_heads(&self.parsed.module) {
            let (name, arity) = symbols::head(named);
            let path = self.symbols.repeated_test(rule).unwrap_or_else(|| symbols::path_of(&self.scope.package, named));
            let Some((symbol, length)) = self.symbols.containing(&path) else { continue };
            if symbol.arity != arity || arity.is_some() && length < path.len() {
                self.report(name, "this name is also defined as another kind of rule, or with other arguments");
            }
            self.position = self.parsed.span(rule.span()).start;
            let mark = self.mark();
            let steps = syntax::reference(name).1;
            let steps = steps.get(length.saturating_sub(self.scope.package.len() + 1)..).unwrap_or_default();
            let text = match (named, rule) {
                (Rule::Spec { head, .. }, Rule::Spec { bodies, .. }) => {
                    let names_cases = self.dialect == Dialect::TestCases && self.symbols.tests.contains_key(&path);
                    self.rule(symbol, name, steps, head, bodies, names_cases && !steps.is_empty())
                }
                (Rule::Default { args, value, .. }, _) => {
                    let arguments =
                        if args.is_empty() { String::new() } else { format!("({})", wildcards(args.len())) };
                    let text =
                        format!("default {}{}{arguments} := {}", symbol.name(), self.steps(steps), self.term(value));
                    self.note_definition(name, steps, Some(value), false);
                    text
                }
                (Rule::Spec { .. }, Rule::Default { .. }) => continue,
            };
            self.report_unbound_variables();
            if let Some(entry) = lowered.get_mut(symbol.id) {
                entry.text.extend([&mark, &text, "\n", &std::mem::take(&mut self.wrappers)]);
                entry.flow.append(&mut self.finished_bodies);
                entry.uses.merge(&std::mem::take(&mut self.uses));
            }
        }
    }

    fn rule(
        &mut self,
        symbol: Symbol,
        name: &Expr,
        steps: &[Step],
        head: &RuleHead,
        bodies: &[RuleBody],
        names_cases: bool,
    ) -> String {
        self.locals = vec![HashMap::new()];
        let (arguments, value): (&[ExprRef], _) = match head {
            RuleHead::Func { args, assign, .. } => (args, assign.as_ref().map(|assign| &assign.value)),
            RuleHead::Compr { assign, .. } => (&[], assign.as_ref().map(|assign| &assign.value)),
            RuleHead::Set { key, .. } => (&[], key.as_ref()),
        };
        self.open_bodies = vec![Default::default()];
        let declare = |(position, argument): (usize, &ExprRef)| {
            let declared = self.declare(argument);
            self.bind(argument, Term::new(Source::Argument(position)), true);
            declared
        };
        let arguments: Vec<String> = arguments.iter().enumerate().map(declare).collect();
        let arguments = if arguments.is_empty() { String::new() } else { format!("({})", arguments.join(", ")) };
        let checks: String = self.follow_ups.drain(..).map(|check| check + ";\n").collect();
        let checked = |body: &str| braced(&format!("{checks}{}", if body.is_empty() { "true" } else { body }));
        let (first, others) = bodies.split_first().map_or((None, bodies), |(first, others)| (Some(first), others));
        let statements = first.map_or(&[][..], |body| &body.query.stmts);
        let (statements, value) =
            if names_cases { (statements::up_to_the_keys(statements, steps), None) } else { (statements, value) };
        let (lowered_head, body) = self.body(statements, |this| {
            let mut keys: Vec<String> = steps.iter().map(|step| this.head_key(*step)).collect();
            let output = match (head, value) {
                (RuleHead::Set { .. }, Some(entry)) => format!("contains {}", this.collected(entry)),
                (RuleHead::Set { .. }, None) => format!("contains {}", keys.pop().unwrap_or_default()),
                (_, Some(value)) if !keys.is_empty() => format!(":= {}", this.collected(value)),
                (_, value) => format!(":= {}", this.output(value)),
            };
            this.note_definition(name, steps, value, matches!(head, RuleHead::Set { .. }));
            let keys: String = keys.iter().map(|key| format!("[{key}]")).collect();
            format!("{}{keys}{arguments} {output}", symbol.name())
        });
        let mut text = if body.is_empty() && checks.is_empty() && others.is_empty() {
            lowered_head
        } else {
            format!("{lowered_head} if {}", checked(&body))
        };
        for other in others {
            let value = other.assign.as_ref().map(|assign| &assign.value);
            let (value, body) = self.body(&other.query.stmts, |this| {
                let output = this.output(value);
                this.note_definition(name, steps, value, false);
                output
            });
            text += &format!(" else := {value} if {}", checked(&body));
        }
        let is_set_of_sets = matches!(head, RuleHead::Set { key: Some(_), .. }) && !steps.is_empty();
        if is_set_of_sets || steps.len() > 1 {
            // Without a solution, regorus would leave such a rule undefined rather than empty.
            text += &format!("\n{}[key] := 0 if {{ false; key := 0 }}", symbol.name());
        }
        text
    }

    /// Ends the flow of one body. `steps` are the keys in the rule's head.
    fn note_definition(&mut self, name: &Expr, steps: &[Step], value: Option<&ExprRef>, is_set: bool) {
        let mut keys: Vec<Term> = steps.iter().map(|step| self.key_of(*step, name)).collect();
        let innermost = match value.map(|value| self.term_of(value)) {
            entry if is_set => Term::new(Source::Set(Vec::from_iter(entry.or_else(|| keys.pop())))),
            value => value.unwrap_or_else(|| Term::new(Source::Literal(true.into(), self.site_of(name)))),
        };
        let value = keys.into_iter().rev().fold(innermost, |inner, key| Term::new(Source::Object(vec![(key, inner)])));
        let body = self.flow_with(value);
        self.finished_bodies.push(body);
    }

    fn head_key(&mut self, step: Step) -> String {
        match step {
            Step::Key(key) => terms::quoted(key),
            Step::Index(index) => self.collected(index),
        }
    }

    fn output(&mut self, value: Option<&ExprRef>) -> String {
        value.map_or_else(|| "true".into(), |value| self.computed_first(value))
    }

    /// The rule `solutions` for what [`syntax::query`] has read.
    pub fn query(&mut self) -> Lowered {
        let bodies = self.parsed.module.policy.iter().filter_map(|rule| match &**rule {
            Rule::Spec { bodies, .. } => bodies.first(),
            Rule::Default { .. } => None,
        });
        let statements = bodies.flat_map(|body| body.query.stmts.get(1..)).next().unwrap_or_default();
        let Some((last, others)) = statements.split_last() else { return Lowered::default() };
        let ((value, flow), body) = self.body(others, |this| {
            let (name, term) = this.last_statement(last);
            (name, this.flow_with(term))
        });
        self.report_unbound_variables();
        Lowered {
            text: format!("solutions := [{value} |\n{body}]\n{}", self.wrappers),
            uses: std::mem::take(&mut self.uses),
            flow: vec![flow],
        }
    }

    fn mark(&self) -> String {
        mark((self.code, self.position))
    }

    fn span(&self, expression: &Expr) -> Span {
        self.parsed.span(expression.span())
    }

    fn report(&mut self, expression: &Expr, message: impl Into<String>) {
        self.problems.push(Problem::new(self.span(expression), message));
    }
}

fn braced(body: &str) -> String {
    format!("{{\n{}}}", if body.is_empty() { "true" } else { body })
}

fn wildcards(count: usize) -> String {
    vec!["_"; count].join(", ")
}

/// The query for a rule's value.
pub fn value_of(symbol: Symbol) -> Lowered {
    let text = format!("solutions := [value | value := {}]\n", symbol.name());
    let flow = vec![Body { statements: Vec::new(), value: Term::new(Source::Rule(symbol.id, Vec::new())) }];
    Lowered { text, uses: Uses { rules: [symbol.id].into(), ..Uses::default() }, flow }
}

/// A definition that only makes a symbol's name known.
pub fn stub(id: usize) -> String {
    format!("{} := true\n", Symbol { id, arity: None, has_named_parts: false }.name())
}

/// The comment from which [`origin`] reads this.
pub fn mark((code, position): (usize, usize)) -> String {
    format!("{ORIGIN_MARK}{code}:{position}\n")
}

/// The index of the code that an offset in lowered text came from, and the offset there.
pub fn origin(lowered: &str, offset: usize) -> Option<(usize, usize)> {
    let mark = lowered.get(..offset)?.lines().rev().find_map(|line| line.strip_prefix(ORIGIN_MARK))?;
    let (code, position) = mark.split_once(':')?;
    Some((code.parse().ok()?, position.parse().ok()?))
}

/// A message about lowered code, with variables named as their author did.
pub fn with_written_names(message: &str) -> String {
    let mut parts = message.split(VARIABLE_MARK);
    let first = parts.next();
    first.into_iter().chain(parts.map(|part| part.split_once('_').map_or(part, |(_, name)| name))).collect()
}
