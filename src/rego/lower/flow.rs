//! Notes the [`Term`] of each statement that has just been lowered, while its names still mean what they did there.

use std::collections::HashMap;

use regorus::unstable::{self as ast, AssignOp, BinOp, BoolOp, Expr, ExprRef, Literal, LiteralStmt};

use super::terms::{Callee, arithmetic_name};
use super::{Lowerer, NO_CODE};
use crate::json::Json;
use crate::rego::builtins::operators;
use crate::rego::flow::{Body, Role, Site, Source, Statement, Term};
use crate::rego::syntax::{self, Step};

/// What is known so far of one body.
#[derive(Default)]
pub struct OpenBody {
    /// `None` for a variable that is declared and not yet bound.
    variables: HashMap<String, Option<Term>>,
    statements: Vec<Statement>,
}

fn field(collection: &Term, key: Term) -> Term {
    Term::new(Source::Field(collection.clone(), key))
}

impl Lowerer<'_> {
    /// The body in hand, with this value. Call it before the body's scope ends.
    pub(super) fn flow_with(&mut self, value: Term) -> Body {
        Body {
            statements: self
                .open_bodies
                .last_mut()
                .map(|body| std::mem::take(&mut body.statements))
                .unwrap_or_default(),
            value,
        }
    }

    /// Keeps a comprehension's or an `every`'s body for the statement that it stands in.
    pub(super) fn note_nested(&mut self, query: &ast::Query, value: Term) {
        let nested = Term::new(Source::Nested(self.flow_with(value)));
        self.nested.insert(std::ptr::from_ref(query).addr(), nested);
    }

    pub(super) fn note_statement(&mut self, statement: &LiteralStmt) {
        let (term, role) = match &statement.literal {
            Literal::SomeVars { vars, .. } => return vars.iter().for_each(|name| self.set_variable(name.text(), None)),
            // What it reads is not what the request has.
            _ if !statement.with_mods.is_empty() => return,
            Literal::SomeIn { key, value, collection, .. } => {
                let collection = self.term_of(collection);
                key.iter().for_each(|key| self.bind(key, Term::new(Source::Key(collection.clone())), true));
                self.bind(value, field(&collection, Term::unknown()), true);
                (collection, Role::Binding)
            }
            Literal::Every { query, .. } => (self.take_nested(query), Role::Binding),
            Literal::Expr { expr, .. } => self.condition_of(expr),
            Literal::NotExpr { expr, .. } => (self.condition_of(expr).0, Role::Negation),
        };
        self.note(term, role);
    }

    /// Binds the variables of an `every` in a scope of their own, which the caller ends.
    pub(super) fn open_every(&mut self, key: Option<&ast::Span>, value: &ast::Span, domain: &Expr) {
        let domain = self.term_of(domain);
        self.note(domain.clone(), Role::Binding);
        self.open_bodies.push(OpenBody::default());
        key.iter().for_each(|key| self.set_variable(key.text(), Some(Term::new(Source::Key(domain.clone())))));
        self.set_variable(value.text(), Some(field(&domain, Term::unknown())));
    }

    fn note(&mut self, term: Term, role: Role) {
        if let Some(body) = self.open_bodies.last_mut() {
            body.statements.push(Statement { term, role });
        }
    }

    fn take_nested(&mut self, query: &ast::Query) -> Term {
        self.nested.remove(&std::ptr::from_ref(query).addr()).unwrap_or_else(Term::unknown)
    }

    fn condition_of(&mut self, expression: &Expr) -> (Term, Role) {
        match expression {
            Expr::AssignExpr { op, lhs, rhs, .. } => {
                let is_declaration = *op == AssignOp::ColEq;
                let (pattern, value) = match (is_declaration || self.has_unbound(lhs), self.has_unbound(rhs)) {
                    (true, _) => (lhs, rhs),
                    (false, true) => (rhs, lhs),
                    (false, false) => return (self.builtin_of("equal", &[lhs, rhs]), Role::Condition),
                };
                let value = self.term_of(value);
                self.bind(pattern, value.clone(), is_declaration);
                (value, Role::Binding)
            }
            Expr::Call { fcn, params, .. } => {
                let (result, output) = self.call_of(fcn, params);
                output.iter().for_each(|output| self.bind(output, result.clone(), false));
                (result, if output.is_some() { Role::Binding } else { Role::Condition })
            }
            _ => (self.term_of(expression), Role::Condition),
        }
    }

    fn variable(&self, name: &str) -> Option<&Term> {
        self.open_bodies.iter().rev().find_map(|body| body.variables.get(name))?.as_ref()
    }

    fn set_variable(&mut self, name: &str, term: Option<Term>) {
        if let Some(body) = self.open_bodies.last_mut().filter(|_| name != "_") {
            body.variables.insert(name.into(), term);
        }
    }

    fn has_unbound(&self, pattern: &Expr) -> bool {
        match pattern {
            Expr::Var { span, .. } => self.is_plain(pattern) && self.variable(span.text()).is_none(),
            Expr::Array { items, .. } => items.iter().any(|item| self.has_unbound(item)),
            Expr::Object { fields, .. } => fields.iter().any(|(_, _, value)| self.has_unbound(value)),
            _ => false,
        }
    }

    pub(super) fn bind(&mut self, pattern: &Expr, value: Term, is_declaration: bool) {
        match pattern {
            Expr::Var { span, .. } if is_declaration || self.has_unbound(pattern) => {
                self.set_variable(span.text(), Some(value))
            }
            Expr::Array { items, .. } => {
                for (index, item) in (0_i64..).zip(items) {
                    let position = Term::new(Source::Literal(index.into(), self.site(item.span())));
                    self.bind(item, field(&value, position), is_declaration);
                }
            }
            Expr::Object { fields, .. } => {
                for (_, key, part) in fields {
                    let key = self.term_of(key);
                    self.bind(part, field(&value, key), is_declaration);
                }
            }
            _ => {}
        }
    }

    fn site(&self, span: &ast::Span) -> Site {
        let span = self.parsed.span(span);
        Site { module: Some(self.code).filter(|code| *code != NO_CODE), start: span.start, end: span.end }
    }

    /// The parser's own span of a reference covers only its last step.
    pub(super) fn site_of(&self, expression: &Expr) -> Site {
        let (whole, root) = (self.site(expression.span()), self.site(syntax::reference(expression).0.span()));
        Site { start: whole.start.min(root.start), ..whole }
    }

    pub(super) fn key_of(&mut self, step: Step<'_>, head: &Expr) -> Term {
        match step {
            Step::Key(key) => Term::new(Source::Literal(key.into(), self.site_of(head))),
            Step::Index(index) => self.term_of(index),
        }
    }

    pub(super) fn term_of(&mut self, expression: &Expr) -> Term {
        let literal = |this: &Self, value: Json| Source::Literal(value, this.site(expression.span()));
        Term::new(match expression {
            Expr::String { .. } | Expr::RawString { .. } => {
                literal(self, syntax::string(expression).unwrap_or_default().into())
            }
            Expr::Number { span, .. } | Expr::Bool { span, .. } | Expr::Null { span, .. } => {
                Json::parse(span.text()).map_or(Source::Unknown, |value| literal(self, value))
            }
            Expr::Var { .. } | Expr::RefDot { .. } | Expr::RefBrack { .. } => return self.reference_of(expression),
            Expr::Array { items, .. } => Source::Array(items.iter().map(|item| self.term_of(item)).collect()),
            Expr::Set { items, .. } => Source::Set(items.iter().map(|item| self.term_of(item)).collect()),
            Expr::Object { fields, .. } => {
                Source::Object(fields.iter().map(|(_, key, value)| (self.term_of(key), self.term_of(value))).collect())
            }
            Expr::ArrayCompr { query, .. } | Expr::SetCompr { query, .. } | Expr::ObjectCompr { query, .. } => {
                return self.take_nested(query);
            }
            Expr::Call { fcn, params, .. } => return self.call_of(fcn, params).0,
            Expr::BoolExpr { op, lhs, rhs, .. } => {
                let name = match op {
                    BoolOp::Eq => "equal",
                    BoolOp::Ne => "neq",
                    BoolOp::Lt | BoolOp::Le | BoolOp::Gt | BoolOp::Ge => "lt",
                };
                return self.builtin_of(name, &[lhs, rhs]);
            }
            Expr::ArithExpr { op, lhs, rhs, .. } => return self.builtin_of(arithmetic_name(op), &[lhs, rhs]),
            Expr::BinExpr { op, lhs, rhs, .. } => {
                return self.builtin_of(if matches!(op, BinOp::Union) { "or" } else { "and" }, &[lhs, rhs]);
            }
            Expr::Membership { value, collection, .. } => return self.builtin_of(operators::IN, &[value, collection]),
            Expr::UnaryExpr { .. } | Expr::AssignExpr { .. } => Source::Unknown,
        })
    }

    fn builtin_of(&mut self, name: &'static str, arguments: &[&ExprRef]) -> Term {
        Term::new(Source::Builtin(
            name,
            arguments.iter().map(|argument| (self.term_of(argument), self.site_of(argument))).collect(),
        ))
    }

    /// With the argument that takes the result, if there is one.
    fn call_of<'e>(&mut self, function: &Expr, arguments: &'e [ExprRef]) -> (Term, Option<&'e ExprRef>) {
        let Some((callee, arity)) = self.callee(function) else { return (Term::unknown(), None) };
        let inputs: Vec<&ExprRef> = arguments.iter().take(arity).collect();
        let result = match callee {
            Callee::Rule(symbol) => {
                Term::new(Source::Rule(symbol.id, inputs.iter().map(|input| self.term_of(input)).collect()))
            }
            Callee::Builtin(name) => self.builtin_of(name, &inputs),
        };
        (result, arguments.get(arity))
    }

    fn reference_of(&mut self, expression: &Expr) -> Term {
        let (mut root, mut steps) = (expression, Vec::new());
        while let Expr::RefDot { refr, .. } | Expr::RefBrack { refr, .. } = root {
            steps.insert(0, root);
            root = refr;
        }
        let (mut term, covered) = match root {
            Expr::Var { span, .. } if self.is_plain(root) => {
                (self.variable(span.text()).cloned().unwrap_or_else(Term::unknown), 0)
            }
            Expr::Var { .. } => self.global_of(root, expression),
            _ => (self.term_of(root), 0),
        };
        for step in steps.into_iter().skip(covered) {
            let key = match step {
                Expr::RefDot { field: (name, _), .. } => {
                    Term::new(Source::Literal(name.text().into(), self.site(name)))
                }
                Expr::RefBrack { index, .. } if self.has_unbound(index) => {
                    self.bind(index, Term::new(Source::Key(term.clone())), false);
                    Term::unknown()
                }
                Expr::RefBrack { index, .. } => self.term_of(index),
                _ => Term::unknown(),
            };
            term = field(&term, key);
        }
        term
    }

    /// The term for the start of a reference to `input` or a rule, and how many of its written steps that covers.
    fn global_of(&mut self, root: &Expr, reference: &Expr) -> (Term, usize) {
        let path = self.global(root.span().text()).unwrap_or_default();
        let Some((document, imported)) = path.split_first() else { return (Term::unknown(), 0) };
        let keys =
            Vec::from_iter(imported.iter().cloned().chain(syntax::leading_keys(&syntax::reference(reference).1)));
        let (start, length) = match self.symbols.containing(&keys) {
            _ if document == "input" => (Source::Input, 0),
            Some((symbol, length)) => (Source::Rule(symbol.id, Vec::new()), length),
            None => (Source::Unknown, 0),
        };
        let key = |key: &String| Term::new(Source::Literal(key.as_str().into(), self.site(root.span())));
        let term = imported.iter().skip(length).fold(Term::new(start), |term, name| field(&term, key(name)));
        (term, length.saturating_sub(imported.len()))
    }
}
