//! Values, operators and calls.

use regorus::unstable::{ArithOp, BinOp, BoolOp, Expr, ExprRef, Query};

use super::{Dialect, Lowerer};
use crate::rego::builtins::{self, operators};
use crate::rego::code::Problem;
use crate::rego::flow::{Source, Term};
use crate::rego::symbols::Symbol;
use crate::rego::syntax::{self, Step};
use crate::text::{closest, counted};

pub enum Callee {
    Rule(Symbol),
    Builtin(&'static str),
}

pub fn arithmetic_name(operator: &ArithOp) -> &'static str {
    match operator {
        ArithOp::Add => "plus",
        ArithOp::Sub => operators::MINUS,
        ArithOp::Mul => "mul",
        ArithOp::Div => "div",
        ArithOp::Mod => "rem",
    }
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The value of an array, a set or an object literal, from its parts.
pub fn composite(expression: &Expr, mut part: impl FnMut(&Expr, bool) -> String) -> Option<String> {
    let mut list = |items: &[ExprRef]| items.iter().map(|item| part(item, false)).collect::<Vec<_>>().join(", ");
    match expression {
        Expr::Array { items, .. } => Some(format!("[{}]", list(items))),
        Expr::Set { items, .. } if items.is_empty() => Some("set()".into()),
        Expr::Set { items, .. } => Some(format!("{{{}}}", list(items))),
        Expr::Object { fields, .. } => {
            let fields = fields.iter().map(|(_, key, value)| format!("{}: {}", part(key, true), part(value, false)));
            Some(format!("{{{}}}", fields.collect::<Vec<_>>().join(", ")))
        }
        _ => None,
    }
}

impl Lowerer<'_> {
    pub(super) fn term(&mut self, expression: &Expr) -> String {
        match expression {
            Expr::String { .. } | Expr::RawString { .. } => quoted(syntax::string(expression).unwrap_or_default()),
            Expr::Number { span, .. } | Expr::Bool { span, .. } | Expr::Null { span, .. } => span.text().into(),
            Expr::Var { .. } | Expr::RefDot { .. } | Expr::RefBrack { .. } => self.reference(expression),
            Expr::Array { .. } | Expr::Set { .. } | Expr::Object { .. } => {
                composite(expression, |part, _| self.operand(part)).unwrap_or_default()
            }
            Expr::ArrayCompr { term, query, .. } => {
                format!("[{}]", self.comprehension(&[term], query, |entry, _| Source::List(entry)))
            }
            Expr::SetCompr { term, query, .. } => {
                format!("{{{}}}", self.comprehension(&[term], query, |entry, _| Source::Set(vec![entry])))
            }
            Expr::ObjectCompr { key, value, query, .. } => format!(
                "{{{}}}",
                self.comprehension(&[key, value], query, |key, value| Source::Object(vec![(key, value)]))
            ),
            Expr::Call { fcn, params, .. } => self.call(fcn, params, false),
            Expr::UnaryExpr { expr, .. } if matches!(**expr, Expr::Number { .. }) => {
                self.builtin_call(operators::MINUS, &["0".into(), expr.span().text().into()])
            }
            Expr::BoolExpr { op, lhs, rhs, .. } => {
                let (symbol, builtin) = match op {
                    BoolOp::Lt => ("<", Some("lt")),
                    BoolOp::Le => ("<=", Some("lte")),
                    BoolOp::Eq => ("==", None),
                    BoolOp::Ge => (">=", Some("gte")),
                    BoolOp::Gt => (">", Some("gt")),
                    BoolOp::Ne => ("!=", None),
                };
                // regorus's own operators are faster, but order a set and an object otherwise.
                let has_number = [lhs, rhs].iter().any(|side| matches!(***side, Expr::Number { .. }));
                match builtin.filter(|_| !has_number) {
                    Some(builtin) => self.operator(builtin, &[lhs, rhs]),
                    None => format!("({})", self.operands(&[lhs, rhs]).join(&format!(" {symbol} "))),
                }
            }
            Expr::ArithExpr { op, lhs, rhs, .. } => self.operator(arithmetic_name(op), &[lhs, rhs]),
            Expr::BinExpr { op: BinOp::Union, lhs, rhs, .. } => self.operator("or", &[lhs, rhs]),
            Expr::BinExpr { op: BinOp::Intersection, lhs, rhs, .. } => self.operator("and", &[lhs, rhs]),
            Expr::Membership { key: None, value, collection, .. } => self.operator(operators::IN, &[value, collection]),
            Expr::Membership { key: Some(key), value, collection, .. } => {
                self.operator(operators::IN_AT, &[key, value, collection])
            }
            Expr::UnaryExpr { .. } | Expr::AssignExpr { .. } => {
                let problem = Problem::new(self.span(expression), "invalid Rego: only a number can have a sign");
                self.problems.push(problem.with_help("write `0 - x`"));
                String::new()
            }
        }
    }

    /// A part of a larger term. Under `not` it is computed beforehand, so that the statement fails if it is undefined.
    pub(super) fn operand(&mut self, expression: &Expr) -> String {
        let is_literal = matches!(expression, Expr::Array { .. } | Expr::Set { .. } | Expr::Object { .. });
        if self.is_negated && !is_literal { self.computed_first(expression) } else { self.term(expression) }
    }

    /// OPA makes the calls among operands first, then reads their references in order, and stops at one that is
    /// undefined. regorus would go on to a rule, whose conflict would then be an error that OPA never meets.
    pub(super) fn operands(&mut self, operands: &[&ExprRef]) -> Vec<String> {
        let last_rule = operands.iter().rposition(|operand| self.reads_rule(operand));
        let lower = |(position, operand): (usize, &&ExprRef)| {
            let is_first = last_rule.is_some_and(|last| position < last || matches!(***operand, Expr::Call { .. }));
            if is_first { self.computed_first(operand) } else { self.operand(operand) }
        };
        operands.iter().enumerate().map(lower).collect()
    }

    /// A reference that binds a variable does not count, as the other operands may need that variable.
    fn reads_rule(&self, expression: &Expr) -> bool {
        let (Expr::Var { span, .. }, steps) = syntax::reference(expression) else { return false };
        !steps.iter().any(|step| matches!(step, Step::Index(index) if self.can_bind(index)))
            && self.local(span.text()).is_none()
            && self.data_path(&[span.text().into()]).is_some()
    }

    pub(super) fn steps(&mut self, steps: &[Step]) -> String {
        let step = |step: &Step| match step {
            Step::Key(key) => format!("[{}]", quoted(key)),
            Step::Index(index) => format!("[{}]", self.pattern(index, Self::operand)),
        };
        steps.iter().map(step).collect()
    }

    /// `collection` makes the whole from the terms of the outputs.
    fn comprehension(&mut self, outputs: &[&ExprRef], query: &Query, collection: fn(Term, Term) -> Source) -> String {
        let (outputs, body) = self.body(&query.stmts, |this| {
            let lowered: Vec<String> = outputs.iter().map(|output| this.collected(output)).collect();
            let mut terms = outputs.iter().map(|output| this.term_of(output));
            let [first, second] = [terms.next(), terms.next()].map(|term| term.unwrap_or_else(Term::unknown));
            this.note_nested(query, Term::new(collection(first, second)));
            lowered
        });
        format!("{} |\n{body}", outputs.join(": "))
    }

    fn operator(&mut self, name: &'static str, operands: &[&ExprRef]) -> String {
        let operands = self.operands(operands);
        self.builtin_call(name, &operands)
    }

    pub(super) fn builtin_call(&mut self, name: &'static str, arguments: &[String]) -> String {
        self.uses.builtins.insert(name);
        format!("{name}({})", arguments.join(", "))
    }

    /// As a statement, a call may have one more argument, which takes its result.
    pub(super) fn call(&mut self, function: &Expr, arguments: &[ExprRef], is_statement: bool) -> String {
        let written = syntax::static_path(function).join(".");
        let Some((name, arity)) = self.function(function) else {
            if written != "print" {
                self.report_unknown_function(function, &written);
                // Whatever the arguments were meant to bind, it is not worth a second error.
                arguments.iter().for_each(|argument| self.note_bindable(argument));
            }
            return "true".into();
        };
        let (inputs, output) = arguments.split_at(arity.min(arguments.len()));
        let is_plain_rule = arity == 0 && name.starts_with("rule");
        if inputs.len() < arity || output.len() > usize::from(is_statement && !is_plain_rule) {
            let expected = counted(arity, "argument", "arguments");
            self.report(function, format!("`{written}` takes {expected}, not {}", arguments.len()));
        }
        if name.starts_with("cluster.") {
            self.uses.read_cluster(inputs.first().and_then(|kind| syntax::string(kind)));
        }
        if let ("object.get", [object, keys, _]) = (name.as_str(), inputs)
            && self.input_path(object).is_some_and(|path| path.is_empty())
        {
            let first = if let Expr::Array { items, .. } = &**keys { items.first() } else { Some(keys) };
            self.check_input(object, first.and_then(|key| syntax::string(key)).map(String::from).as_slice());
        }
        let inputs = self.operands(&inputs.iter().collect::<Vec<_>>()).join(", ");
        match output.first() {
            Some(output) if name == "walk" => format!("walk({inputs}, {})", self.pattern(output, Self::operand)),
            Some(output) => format!("{} = {name}({inputs})", self.pattern(output, Self::operand)),
            None if name == "walk" => {
                let pair = self.fresh_name("pair");
                self.emit(&format!("walk({inputs}, {pair})"));
                pair
            }
            None if is_plain_rule => name,
            None => format!("{name}({inputs})"),
        }
    }

    /// What a name calls, and its number of arguments.
    pub(super) fn callee(&self, function: &Expr) -> Option<(Callee, usize)> {
        let written = syntax::static_path(function);
        let path = self.data_path(&written).unwrap_or_default();
        let own = self.symbols.containing(&path).filter(|(_, length)| *length == path.len()).map(|(symbol, _)| symbol);
        let builtin = builtins::find(&written.join("."))
            .filter(|(name, _)| self.dialect != Dialect::Template || !name.starts_with("cluster."));
        match own.filter(|symbol| symbol.arity.is_some() || builtin.is_none()) {
            Some(symbol) => Some((Callee::Rule(symbol), symbol.arity.unwrap_or(0))),
            None => builtin.map(|(name, arity)| (Callee::Builtin(name), arity)),
        }
    }

    /// The lowered name and the arity of a function or a builtin, which counts as used.
    pub(super) fn function(&mut self, function: &Expr) -> Option<(String, usize)> {
        match self.callee(function)? {
            (Callee::Rule(symbol), arity) => {
                self.uses.rules.insert(symbol.id);
                Some((symbol.name(), arity))
            }
            (Callee::Builtin(name), arity) => {
                self.uses.builtins.insert(name);
                Some((name.into(), arity))
            }
        }
    }

    fn report_unknown_function(&mut self, function: &Expr, written: &str) {
        if let Some(reason) = builtins::why_unsupported(written) {
            let problem = Problem::new(self.span(function), format!("`{written}` is not supported"));
            return self.problems.push(problem.with_help(reason));
        }
        match self.data_path(&syntax::static_path(function)) {
            Some(path) => self.report_unknown_path(function, &path, "function"),
            None if self.is_incomplete && self.dialect != Dialect::Query => {}
            None => {
                let own = self.symbols.children(&self.scope.package);
                let meant = closest(written, builtins::names().map(|name| -> &str { name }).chain(own));
                let meant = self.full_name(written).or(meant.map(String::from));
                let problem = Problem::new(self.span(function), format!("there is no function `{written}`"));
                self.problems.push(problem.suggesting(meant.as_deref()));
            }
        }
    }
}
