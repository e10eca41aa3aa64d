//! Follows each use of a value in a lowered module back to `input` and the cluster.
//!
//! A need is passed from a term to the terms that give it its value, whatever the order of the statements. Any use
//! that is not known here needs the whole value. So does any comparison, including those that Rego makes by itself:
//! between a set's entries, between the results of a rule, and between two statements that could bind one variable.

use std::collections::{BTreeMap, HashMap, HashSet};

use regorus::unstable::{AssignOp, Expr, ExprRef, Literal, LiteralStmt, RuleBody, RuleHead};

use crate::json::Text;
use crate::rego::builtins::CLUSTER_READS;
use crate::rego::builtins::operators::{CLUSTER_GET, CLUSTER_LIST, COLLECTED, INVENTORY, ITERABLE};
use crate::rego::draft::{Definition, SyntaxNode};
use crate::rego::syntax;

/// A function that is given its own result makes paths grow without end. Past these, a value counts as whole.
const LONGEST_PATH: usize = 24;
const MOST_NEEDS: usize = 1_024;

/// Fields, or `None` for any entry, and whether all of the value there is read.
pub type Path = (Vec<Option<Text>>, bool);

#[derive(Default)]
pub struct Needs {
    pub of_input: HashSet<Path>,
    /// By the builtin, and the kind if that is written out.
    pub of_objects: BTreeMap<(&'static str, Option<String>), HashSet<Path>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step<'a> {
    Field(&'a str),
    /// Any field or item. It is ordered if the order or the number of a set's entries can make a difference.
    Entry {
        is_ordered: bool,
    },
}

const ORDERED: Step<'static> = Step::Entry { is_ordered: true };

/// That code reads the value at this path: all of it, or else only its type and the value of a scalar.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Need<'a> {
    path: Vec<Step<'a>>,
    is_whole: bool,
}

const PRESENCE: Need<'static> = Need { path: Vec::new(), is_whole: false };
const WHOLE: Need<'static> = Need { path: Vec::new(), is_whole: true };

impl<'a> Need<'a> {
    fn under(&self, steps: &[Step<'a>]) -> Self {
        let mut path = [steps, &self.path].concat();
        let is_whole = self.is_whole || path.len() > LONGEST_PATH;
        path.truncate(LONGEST_PATH);
        Self { path, is_whole }
    }

    /// What it needs of the values so many levels down.
    fn below(&self, levels: usize) -> Self {
        Self { path: self.path.get(levels..).unwrap_or_default().to_vec(), is_whole: self.is_whole }
    }

    /// What it needs of the entries of an array.
    fn of_items(&self) -> Self {
        if let Some(Step::Field(_)) = self.path.first() { PRESENCE } else { self.below(1) }
    }

    fn of_set_entries(&self) -> Self {
        if self.path.first() == Some(&ORDERED) { WHOLE } else { self.of_items() }
    }

    fn to_path(&self) -> Path {
        let key = |step: &Step<'_>| if let Step::Field(key) = step { Some(Text::from(*key)) } else { None };
        (self.path.iter().map(key).collect(), self.is_whole)
    }
}

/// What has a value, and a name. A variable has the number of its definition too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name<'a> {
    Variable(usize, &'a str),
    Argument(&'a str, usize),
    Rule(&'a str),
}

/// A term, with the number of the definition that it stands in.
type Term<'a> = (usize, &'a Expr);

/// Where a value comes from.
#[derive(Clone, Copy)]
enum Source<'a> {
    Name(Name<'a>),
    Term(Term<'a>),
    EntryOf(Term<'a>, Step<'a>),
    SetOf(Term<'a>),
}

#[derive(Default)]
struct Analysis<'a> {
    /// The number of definitions of each rule and function.
    rules: HashMap<&'a str, usize>,
    /// The functions that a `with` replaces.
    replaced: HashSet<String>,
    /// The addresses of each `_` whose values only go into a set.
    unordered: HashSet<usize>,
    sources: HashMap<Name<'a>, Vec<Source<'a>>>,
    met: HashMap<Name<'a>, HashSet<Need<'a>>>,
    pending: Vec<(Source<'a>, Need<'a>)>,
    found: Needs,
}

/// `None` if the text cannot be parsed.
pub fn needs_of(lowered: &str) -> Option<Needs> {
    let module = syntax::verbatim(lowered, true).ok()?;
    let definitions = Definition::all_in(&module);
    let mut analysis = Analysis::default();
    for definition in definitions.clone() {
        *analysis.rules.entry(definition.name().text()).or_default() += 1;
        for node in definition.nodes() {
            if let SyntaxNode::Statement(statement) = node {
                analysis.replaced.extend(statement.with_mods.iter().map(|modifier| dotted(&modifier.refr)));
            }
        }
    }
    definitions.enumerate().for_each(|(number, definition)| analysis.definition(number, definition));
    analysis.pending.push((Source::Name(Name::Rule("solutions")), WHOLE));
    while let Some((source, need)) = analysis.pending.pop() {
        analysis.pass_on(source, need);
    }
    Some(analysis.found)
}

/// Notes where each name gets its value, and what each term needs for itself.
impl<'a> Analysis<'a> {
    fn definition(&mut self, number: usize, definition: Definition<'a>) {
        let name = definition.name().text();
        let (RuleHead::Func { refr, .. } | RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. }) = definition.head;
        let has_keys = !matches!(**refr, Expr::Var { .. });
        for step in syntax::reference(refr).1 {
            if let syntax::Step::Index(key) = step {
                self.whole((number, key));
            }
        }
        if let RuleHead::Func { args, .. } = definition.head {
            for (position, argument) in args.iter().enumerate() {
                self.bind((number, argument), Source::Name(Name::Argument(name, position)));
            }
        }
        let (first, is_set) = match definition.head {
            RuleHead::Func { assign, .. } | RuleHead::Compr { assign, .. } => {
                (assign.as_ref().map(|assign| &assign.value), false)
            }
            RuleHead::Set { key, .. } => (key.as_ref(), true),
        };
        let has_one_result = self.rules.get(name) == Some(&1) && !definition.bodies.iter().any(may_iterate);
        let others = definition.bodies.iter().skip(1).filter_map(|body| Some(&body.assign.as_ref()?.value));
        for value in first.into_iter().chain(others) {
            let term = (number, &**value);
            self.term(term, true);
            if has_keys || !(is_set || has_one_result) {
                self.whole(term);
            } else {
                let source = if is_set { Source::SetOf(term) } else { Source::Term(term) };
                self.sources.entry(Name::Rule(name)).or_default().push(source);
            }
        }
        // Any other body may stop at its first solution, before an entry that would be an error.
        let is_ordered = !is_set || has_keys || !first.is_some_and(|entry| matches!(**entry, Expr::Var { .. }));
        definition.bodies.iter().for_each(|body| self.statements(number, &body.query.stmts, is_ordered));
    }

    fn statements(&mut self, number: usize, statements: &'a [LiteralStmt], is_ordered: bool) {
        for statement in statements {
            for modifier in &statement.with_mods {
                self.term((number, &modifier.r#as), true);
                self.whole((number, &modifier.r#as));
            }
            match &statement.literal {
                Literal::SomeVars { .. } => {}
                Literal::Expr { expr, .. } => self.term((number, expr), is_ordered),
                Literal::NotExpr { expr, .. } => {
                    self.term((number, expr), true);
                    if let Expr::AssignExpr { lhs, rhs, .. } = &**expr {
                        [lhs, rhs].into_iter().for_each(|side| self.whole((number, side)));
                    }
                }
                Literal::SomeIn { key, value, collection, .. } => {
                    self.term((number, collection), is_ordered);
                    key.iter().for_each(|key| self.compared((number, key)));
                    let entry = Step::Entry { is_ordered: is_ordered || key.is_some() };
                    self.bind((number, value), Source::EntryOf((number, collection), entry));
                }
                Literal::Every { value, domain, query, .. } => {
                    self.term((number, domain), true);
                    self.bind_name(Name::Variable(number, value.text()), Source::EntryOf((number, domain), ORDERED));
                    self.statements(number, &query.stmts, true);
                }
            }
        }
    }

    fn term(&mut self, (number, term): Term<'a>, is_ordered: bool) {
        self.pending.push((Source::Term((number, term)), PRESENCE));
        let parts = SyntaxNode::Term(term).parts().into_iter();
        let parts = parts.filter_map(|part| if let SyntaxNode::Term(part) = part { Some(part) } else { None });
        let (mut compared, mut pattern): (Vec<&Expr>, Option<&Expr>) = (Vec::new(), None);
        match term {
            Expr::RefBrack { index, .. } if is_wildcard(index) => {
                self.unordered.extend((!is_ordered).then(|| address(index)));
            }
            Expr::RefBrack { index, .. } => compared.push(index),
            Expr::ArrayCompr { query, .. } => self.statements(number, &query.stmts, true),
            Expr::SetCompr { query, .. } => self.statements(number, &query.stmts, false),
            Expr::ObjectCompr { key, value, query, .. } => {
                self.statements(number, &query.stmts, true);
                compared.extend([&**key, &**value]);
            }
            Expr::Object { fields, .. } => {
                let keys: HashSet<_> = fields.iter().filter_map(|(_, key, _)| syntax::string(key)).collect();
                compared.extend(parts.clone().filter(|_| keys.len() < fields.len()));
            }
            Expr::BoolExpr { lhs, rhs, .. } if !is_scalar(lhs) && !is_scalar(rhs) => compared.extend([&**lhs, &**rhs]),
            Expr::AssignExpr { op, lhs, rhs, .. } => {
                let is_reversed = *op == AssignOp::Eq && !self.is_variable(lhs) && self.is_variable(rhs);
                let (target, value) = if is_reversed { (rhs, lhs) } else { (lhs, rhs) };
                self.bind((number, target), Source::Term((number, value)));
                pattern = Some(target);
                // Either side of `=` may be the one that is bound.
                if *op == AssignOp::Eq && self.can_bind(value) {
                    compared.extend([&**target, &**value]);
                }
            }
            Expr::Call { fcn, params, .. } => self.call(number, fcn, params),
            _ => {}
        }
        compared.into_iter().for_each(|part| self.whole((number, part)));
        // Binding has seen to the pattern.
        let is_pattern = |part: &&Expr| pattern.is_some_and(|pattern| std::ptr::eq(pattern, *part));
        parts.filter(|part| !is_pattern(part)).for_each(|part| self.term((number, part), is_ordered));
    }

    fn call(&mut self, number: usize, function: &'a Expr, arguments: &'a [ExprRef]) {
        let name = dotted(function);
        let own = self.rules.get_key_value(name.as_str()).map(|(name, _)| *name);
        for (position, argument) in arguments.iter().enumerate() {
            let source = Source::Term((number, argument));
            let need = match (name.as_str(), own) {
                _ if self.replaced.contains(&name) => WHOLE,
                (_, Some(own)) => {
                    self.sources.entry(Name::Argument(own, position)).or_default().push(source);
                    PRESENCE
                }
                ("count" | "object.keys", _) => PRESENCE.under(&[ORDERED]),
                ("object.get", _) if literal_keys(arguments).is_some() => PRESENCE,
                (COLLECTED | "type_name", _) => PRESENCE,
                (name, _) if name.starts_with("is_") || HANDS_ON.contains(&name) => PRESENCE,
                _ => WHOLE,
            };
            self.pending.push((source, need));
        }
    }

    fn bind(&mut self, (number, pattern): Term<'a>, source: Source<'a>) {
        if self.is_variable(pattern) {
            return self.bind_name(Name::Variable(number, pattern.span().text()), source);
        }
        self.compared((number, pattern));
        self.pending.push((source, if is_scalar(pattern) { PRESENCE } else { WHOLE }));
    }

    fn bind_name(&mut self, name: Name<'a>, source: Source<'a>) {
        self.pending.push((source, PRESENCE));
        if !matches!(name, Name::Variable(_, "_")) {
            let sources = self.sources.entry(name).or_default();
            sources.push(source);
            self.pending.extend((sources.len() > 1).then_some((Source::Name(name), WHOLE)));
        }
    }

    /// A pattern, whose parts may have values already.
    fn compared(&mut self, pattern: Term<'a>) {
        self.whole(pattern);
        self.term(pattern, true);
    }

    fn whole(&mut self, term: Term<'a>) {
        self.pending.push((Source::Term(term), WHOLE));
    }

    fn is_variable(&self, term: &Expr) -> bool {
        matches!(term, Expr::Var { span, .. } if span.text() != "input" && !self.rules.contains_key(span.text()))
    }

    fn can_bind(&self, term: &Expr) -> bool {
        self.is_variable(term) || matches!(term, Expr::Array { .. } | Expr::Object { .. })
    }
}

/// The builtins whose result is made of their arguments' parts, where they were.
const HANDS_ON: [&str; 3] = [ITERABLE, "array.concat", "or"];

/// Passes needs on to the sources.
impl<'a> Analysis<'a> {
    fn pass_on(&mut self, source: Source<'a>, need: Need<'a>) {
        match source {
            Source::Name(name) => {
                let met = self.met.entry(name).or_default();
                let need = if met.len() < MOST_NEEDS { need } else { WHOLE };
                if met.insert(need.clone()) {
                    let sources = self.sources.get(&name).into_iter().flatten();
                    self.pending.extend(sources.map(|source| (*source, need.clone())));
                }
            }
            Source::Term(term) => self.pass_through(term, need),
            Source::EntryOf(collection, step) => self.pass_through(collection, need.under(&[step])),
            Source::SetOf(entry) => self.pass_through(entry, need.of_set_entries()),
        }
    }

    fn pass_through(&mut self, (number, term): Term<'a>, need: Need<'a>) {
        let mut pass = |part: &'a Expr, need| self.pending.push((Source::Term((number, part)), need));
        match term {
            Expr::Var { span, .. } if span.text() == "input" => drop(self.found.of_input.insert(need.to_path())),
            Expr::Var { span, .. } if self.rules.contains_key(span.text()) => {
                self.pass_on(Source::Name(Name::Rule(span.text())), need);
            }
            Expr::Var { span, .. } => self.pass_on(Source::Name(Name::Variable(number, span.text())), need),
            Expr::RefDot { refr, field: (key, _), .. } => pass(refr, need.under(&[Step::Field(key.text())])),
            Expr::RefBrack { refr, index, .. } => {
                let entry = Step::Entry { is_ordered: !self.unordered.contains(&address(index)) };
                pass(refr, need.under(&[syntax::string(index).map_or(entry, Step::Field)]));
            }
            Expr::Array { items, .. } => items.iter().for_each(|item| pass(item, need.of_items())),
            Expr::ArrayCompr { term, .. } => pass(term, need.of_items()),
            Expr::Set { items, .. } => items.iter().for_each(|item| pass(item, need.of_set_entries())),
            Expr::SetCompr { term, .. } => pass(term, need.of_set_entries()),
            Expr::Object { fields, .. } => {
                for (_, key, value) in fields {
                    if !matches!(need.path.first(), Some(Step::Field(wanted)) if syntax::string(key) != Some(wanted)) {
                        pass(value, need.below(1));
                    }
                }
            }
            Expr::Call { fcn, params, .. } => self.pass_through_call(number, &dotted(fcn), params, &need),
            _ => {}
        }
    }

    fn pass_through_call(&mut self, number: usize, name: &str, arguments: &'a [ExprRef], need: &Need<'a>) {
        let mut pass = |argument: &'a ExprRef, need| self.pending.push((Source::Term((number, argument)), need));
        if let Some((&own, _)) = self.rules.get_key_value(name) {
            self.pass_on(Source::Name(Name::Rule(own)), need.clone());
        } else if HANDS_ON.contains(&name) {
            arguments.iter().for_each(|argument| pass(argument, need.clone()));
        } else if let ("object.get", [object, _, default], Some(keys)) = (name, arguments, literal_keys(arguments)) {
            pass(object, need.under(&keys));
            pass(default, need.clone());
        } else if let Some(builtin) = CLUSTER_READS.into_iter().find(|builtin| *builtin == name) {
            let of_objects = match (builtin, need.path.first()) {
                (CLUSTER_GET, _) => vec![need.clone()],
                (CLUSTER_LIST, _) => vec![need.of_items()],
                // After the scope come the namespace if there is one, the API version, the kind and the name.
                (INVENTORY, Some(Step::Field("namespace"))) => vec![need.below(5)],
                (INVENTORY, Some(Step::Field(_))) => vec![need.below(4)],
                _ => vec![need.below(4), need.below(5)],
            };
            let kind = arguments.first().and_then(|kind| syntax::string(kind)).map(String::from);
            self.found.of_objects.entry((builtin, kind)).or_default().extend(of_objects.iter().map(Need::to_path));
        }
    }
}

/// The keys of an `object.get`, if all are written out.
fn literal_keys(arguments: &[ExprRef]) -> Option<Vec<Step<'_>>> {
    let keys = arguments.get(1)?;
    let keys = if let Expr::Array { items, .. } = &**keys { items.as_slice() } else { std::slice::from_ref(keys) };
    keys.iter().map(|key| syntax::string(key).map(Step::Field)).collect()
}

/// Whether a body can have several solutions. What a comprehension or an `every` binds stays within it.
fn may_iterate(body: &RuleBody) -> bool {
    let mut pending: Vec<_> = body.query.stmts.iter().map(SyntaxNode::Statement).collect();
    while let Some(node) = pending.pop() {
        match node {
            SyntaxNode::Statement(LiteralStmt { literal: Literal::SomeIn { .. }, .. }) => return true,
            SyntaxNode::Term(Expr::RefBrack { index, .. }) if !is_scalar(index) => return true,
            SyntaxNode::Term(Expr::Call { fcn, .. }) if dotted(fcn) == "walk" => return true,
            SyntaxNode::Statement(LiteralStmt { literal: Literal::Every { .. }, .. })
            | SyntaxNode::Term(Expr::ArrayCompr { .. } | Expr::SetCompr { .. } | Expr::ObjectCompr { .. }) => {}
            _ => pending.extend(node.parts()),
        }
    }
    false
}

fn is_scalar(term: &Expr) -> bool {
    syntax::string(term).is_some() || matches!(term, Expr::Number { .. } | Expr::Bool { .. } | Expr::Null { .. })
}

fn is_wildcard(term: &Expr) -> bool {
    matches!(term, Expr::Var { span, .. } if span.text() == "_")
}

fn dotted(name: &Expr) -> String {
    syntax::static_path(name).join(".")
}

fn address(term: &Expr) -> usize {
    std::ptr::from_ref(term).addr()
}
