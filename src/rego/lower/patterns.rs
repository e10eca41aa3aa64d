//! Terms that are matched against a value, and so can bind variables.

use regorus::unstable::{self as ast, Expr};

use super::terms::composite;
use super::{Dialect, Local, Lowerer, VARIABLE_MARK};
use crate::rego::code::Problem;

/// A name as a term that regorus takes for a plain value.
pub fn disguised(name: &str) -> String {
    format!("[{name}][0]")
}

impl Lowerer<'_> {
    /// A pattern whose variables are new.
    pub(super) fn declare(&mut self, pattern: &Expr) -> String {
        if let Expr::Var { span, .. } = pattern {
            return self.declare_name(span, true);
        }
        let start = self.follow_ups.len();
        match composite(pattern, |part, is_key| if is_key { self.term(part) } else { self.declare(part) }) {
            Some(text) => self.exactly(pattern, text, true, start),
            None => self.term(pattern),
        }
    }

    pub(super) fn declare_name(&mut self, span: &ast::Span, has_value: bool) -> String {
        let written = span.text();
        if written == "_" {
            return written.into();
        }
        self.has_free_variables |= !has_value;
        let name = self.fresh_name(written);
        let is_argument = self.locals.len() == 1 && self.dialect != Dialect::Query;
        let Some(scope) = self.locals.last_mut() else { return name };
        match scope.get(written) {
            Some(earlier) if is_argument => self.follow_ups.push(format!("{name} == {}", earlier.name)),
            Some(_) => {
                let problem = Problem::new(self.parsed.span(span), format!("`{written}` is already declared above"));
                self.problems.push(problem.with_help("give it another name, or compare with `==`"));
            }
            None => drop(scope.insert(written.into(), Local { name: name.clone(), has_value, input_path: None })),
        }
        name
    }

    /// A pattern whose variables may have values already. `lower` lowers what is no literal.
    ///
    /// regorus would let it bind even a variable that has a `:=` of its own, or one under `not`, and run it too early.
    /// Such a variable is therefore disguised as a value.
    pub(super) fn pattern(&mut self, pattern: &Expr, lower: fn(&mut Self, &Expr) -> String) -> String {
        let start = self.follow_ups.len();
        let part = |part: &Expr, is_key| if is_key { self.operand(part) } else { self.pattern(part, Self::operand) };
        if let Some(text) = composite(pattern, part) {
            return if self.is_negated || !self.can_bind(pattern) {
                text
            } else {
                self.exactly(pattern, text, false, start)
            };
        }
        self.note_bindable(pattern);
        let text = lower(self, pattern);
        let is_variable = text.starts_with(VARIABLE_MARK) && !text.contains('[');
        let own = self.locals.last().and_then(|scope| scope.get(pattern.span().text()));
        let is_bound = self.is_negated || own.is_some_and(|local| local.has_value);
        if is_variable && is_bound { disguised(&text) } else { text }
    }

    /// regorus lets an object pattern match an object that has more keys, so a variable takes the object, and later
    /// statements count its keys and take it apart. They go before those of the pattern's parts, which begin at `start`.
    fn exactly(&mut self, pattern: &Expr, text: String, is_declared: bool, start: usize) -> String {
        let Expr::Object { fields, .. } = pattern else { return text };
        let name = self.fresh_name("object");
        let object = if is_declared { disguised(&name) } else { name.clone() };
        let count = self.builtin_call("count", std::slice::from_ref(&name));
        let checks = [format!("{count} == {}", fields.len()), format!("{text} = {object}")];
        self.follow_ups.splice(start..start, checks);
        name
    }

    pub(super) fn can_bind(&self, pattern: &Expr) -> bool {
        match pattern {
            Expr::Var { span, .. } => self.local(span.text()).map_or(self.is_free(span), |local| !local.has_value),
            Expr::Array { items, .. } => items.iter().any(|item| self.can_bind(item)),
            Expr::Object { fields, .. } => fields.iter().any(|(_, _, value)| self.can_bind(value)),
            _ => false,
        }
    }

    fn is_free(&self, name: &ast::Span) -> bool {
        self.local(name.text()).is_none() && self.global(name.text()).is_none()
    }

    /// Notes that a term stands where its variables can get their values.
    pub(super) fn note_bindable(&mut self, pattern: &Expr) {
        match pattern {
            Expr::Var { span, .. } if self.is_free(span) => drop(self.free_variable(pattern, true)),
            Expr::Array { items, .. } => items.iter().for_each(|item| self.note_bindable(item)),
            Expr::Object { fields, .. } => fields.iter().for_each(|(_, _, value)| self.note_bindable(value)),
            _ => {}
        }
    }
}
