//! Bodies and their statements.

use std::collections::HashMap;
use std::mem::{replace, take};

use regorus::unstable::{AssignOp, BoolOp, Expr, Literal, LiteralStmt, WithModifier};

use super::{Lowerer, braced};
use crate::rego::builtins::operators;
use crate::rego::draft::SyntaxNode;
use crate::rego::flow::Term;
use crate::rego::syntax::Step;

impl Lowerer<'_> {
    /// Lowers statements in a scope of their own. `finish` runs in that scope, and may add more.
    pub(super) fn body<T>(&mut self, statements: &[LiteralStmt], finish: impl FnOnce(&mut Self) -> T) -> (T, String) {
        let outer = (take(&mut self.body), take(&mut self.modifiers), take(&mut self.is_negated), self.position);
        let follow_ups = take(&mut self.follow_ups);
        let own_names = replace(&mut self.own_names, statements.iter().flat_map(names_outside_closures).collect());
        self.locals.push(HashMap::new());
        self.open_bodies.push(Default::default());
        statements.iter().for_each(|statement| self.statement(statement));
        let result = finish(self);
        self.open_bodies.pop();
        self.locals.pop();
        let text = self.body.join(";\n");
        (self.body, self.modifiers, self.is_negated, self.position) = outer;
        (self.follow_ups, self.own_names) = (follow_ups, own_names);
        (result, text)
    }

    pub(super) fn emit(&mut self, statement: &str) {
        self.body.push(format!("{}{statement}{}", self.mark(), self.modifiers));
        self.body.append(&mut self.follow_ups);
    }

    /// A variable that a statement of its own has bound to a value.
    pub(super) fn bound(&mut self, value: &str) -> String {
        let name = self.fresh_name("value");
        self.emit(&format!("{name} := {value}"));
        name
    }

    /// A constant or a variable for an expression, so that the body fails first where it is undefined.
    pub(super) fn computed_first(&mut self, expression: &Expr) -> String {
        let was_negated = take(&mut self.is_negated);
        let text = self.term(expression);
        self.is_negated = was_negated;
        if self.is_plain(expression) { text } else { self.bound(&text) }
    }

    /// Like [`Self::computed_first`], for what goes into a collection: there memory has to be watched.
    pub(super) fn collected(&mut self, expression: &Expr) -> String {
        let value = self.term(expression);
        self.watched(&value)
    }

    /// Two statements rather than one, as regorus has few levels of nesting to spare.
    fn watched(&mut self, value: &str) -> String {
        let name = self.bound(value);
        let check = self.builtin_call(operators::COLLECTED, std::slice::from_ref(&name));
        self.emit(&check);
        name
    }

    fn begin(&mut self, statement: &LiteralStmt) {
        self.position = self.parsed.span(&statement.span).start;
        self.modifiers = statement.with_mods.iter().map(|modifier| self.modifier(modifier)).collect();
    }

    fn modifier(&mut self, modifier: &WithModifier) -> String {
        let (target, is_function) = self.replaced(&modifier.refr);
        let function = if is_function { self.replacing_function(&modifier.r#as) } else { None };
        format!(" with {target} as {}", function.unwrap_or_else(|| self.computed_first(&modifier.r#as)))
    }

    fn statement(&mut self, statement: &LiteralStmt) {
        self.begin(statement);
        match &statement.literal {
            // Names are unique by now, so the declaration has done its work.
            Literal::SomeVars { vars, .. } => vars.iter().for_each(|name| drop(self.declare_name(name, false))),
            Literal::SomeIn { key, value, collection, .. } => {
                let mut collection = self.iterable(collection);
                // regorus would keep a `with` in force for the rest of the body.
                if !self.modifiers.is_empty() {
                    collection = self.bound(&collection);
                    self.modifiers.clear();
                }
                let patterns: Vec<String> = key.iter().chain([value]).map(|pattern| self.declare(pattern)).collect();
                self.emit(&format!("some {} in {collection}", patterns.join(", ")));
            }
            Literal::Every { key, value, domain, query, .. } => {
                let (written, domain) = (domain, self.iterable(domain));
                self.open_every(key.as_ref(), value, written);
                self.locals.push(HashMap::new());
                let names: Vec<String> = key.iter().chain([value]).map(|name| self.declare_name(name, true)).collect();
                let ((), body) = self.body(&query.stmts, |this| this.note_nested(query, Term::unknown()));
                self.open_bodies.pop();
                self.locals.pop();
                // regorus waits only for the variables of the domain, so that is made to need those of the body.
                let declared = self.locals.iter().flat_map(HashMap::values).filter(|local| !local.has_value);
                let free =
                    self.free.iter().filter(|free| free.written != "_" && self.own_names.contains(&free.written));
                let outer = declared.map(|local| local.name.as_str()).chain(free.map(|free| free.name.as_str()));
                let outer = outer.filter(|name| body.contains(name));
                let needs = [domain.as_str()].into_iter().chain(outer).collect::<Vec<_>>().join(", ");
                let domain = self.bound(&format!("[{needs}][0]"));
                self.emit(&format!("every {} in {domain} {}", names.join(", "), braced(&body)));
            }
            Literal::Expr { expr, .. } => {
                let text = self.condition(expr);
                self.emit(&text);
            }
            Literal::NotExpr { expr, .. } => {
                self.is_negated = true;
                let text = self.condition(expr);
                self.is_negated = false;
                self.emit(&format!("not {text}"));
            }
        }
        self.modifiers.clear();
        self.note_statement(statement);
    }

    fn iterable(&mut self, collection: &Expr) -> String {
        let collection = self.term(collection);
        self.builtin_call(operators::ITERABLE, &[collection])
    }

    /// An expression that stands as a statement.
    fn condition(&mut self, expression: &Expr) -> String {
        match expression {
            Expr::AssignExpr { op: AssignOp::ColEq, lhs, rhs, .. } => self.assignment(lhs, rhs),
            Expr::AssignExpr { op: AssignOp::Eq, lhs, rhs, .. } => {
                format!("{} = {}", self.pattern(lhs, Self::side), self.pattern(rhs, Self::side))
            }
            Expr::BoolExpr { op: BoolOp::Eq, lhs, rhs, .. } if !self.is_negated => {
                self.operands(&[lhs, rhs]).join(" == ")
            }
            Expr::BoolExpr { op: BoolOp::Eq, lhs, rhs, .. } => format!("{} == {}", self.side(lhs), self.side(rhs)),
            Expr::Call { fcn, params, .. } => self.call(fcn, params, true),
            _ => self.term(expression),
        }
    }

    /// Of all operands under `not`, only a reference that is compared for equality may be undefined.
    fn side(&mut self, expression: &Expr) -> String {
        match expression {
            Expr::Var { .. } | Expr::RefDot { .. } | Expr::RefBrack { .. } => self.term(expression),
            _ => self.operand(expression),
        }
    }

    fn assignment(&mut self, pattern: &Expr, value: &Expr) -> String {
        let alias = self.input_path(value).filter(|_| matches!(pattern, Expr::Var { .. }) && self.modifiers.is_empty());
        let value = self.term(value);
        let text = format!("{} := {value}", self.declare(pattern));
        if let Some(local) = self.locals.last_mut().and_then(|scope| scope.get_mut(pattern.span().text())) {
            local.input_path = alias;
        }
        text
    }

    /// Lowers a query's last statement, and returns its value: for `x := ..`, that of `x`.
    pub(super) fn last_statement(&mut self, statement: &LiteralStmt) -> (String, Term) {
        let value = match &statement.literal {
            Literal::Expr { expr, .. } => match &**expr {
                Expr::AssignExpr { op: AssignOp::ColEq, lhs, rhs, .. } if matches!(**lhs, Expr::Var { .. }) => {
                    Some(rhs)
                }
                Expr::AssignExpr { .. } => None,
                _ => Some(expr),
            },
            _ => None,
        };
        let Some(value) = value else {
            self.statement(statement);
            return (self.watched("true"), Term::unknown());
        };
        self.begin(statement);
        let name = self.collected(value);
        self.modifiers.clear();
        (name, if statement.with_mods.is_empty() { self.term_of(value) } else { Term::unknown() })
    }
}

/// The first statements, as far as it takes to bind the variables in a head's keys.
pub(super) fn up_to_the_keys<'s>(statements: &'s [LiteralStmt], keys: &[Step]) -> &'s [LiteralStmt] {
    let keys =
        keys.iter().filter_map(|key| if let Step::Index(term) = key { Some(SyntaxNode::Term(term)) } else { None });
    let first_use = |name: &String| statements.iter().position(|each| names_outside_closures(each).contains(name));
    let last = names_in(keys.collect()).iter().filter_map(first_use).max();
    last.and_then(|last| statements.get(..=last)).unwrap_or_default()
}

fn names_outside_closures(statement: &LiteralStmt) -> Vec<String> {
    names_in(SyntaxNode::Statement(statement).parts())
}

fn names_in(mut pending: Vec<SyntaxNode<'_>>) -> Vec<String> {
    let mut names = Vec::new();
    while let Some(node) = pending.pop() {
        match node {
            SyntaxNode::Term(Expr::Var { span, .. }) => names.push(span.text().into()),
            SyntaxNode::Statement(_)
            | SyntaxNode::Term(Expr::ArrayCompr { .. } | Expr::SetCompr { .. } | Expr::ObjectCompr { .. }) => {}
            SyntaxNode::Term(_) => pending.extend(node.parts()),
        }
    }
    names
}
