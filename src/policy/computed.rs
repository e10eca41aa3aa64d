//! Values with `{$rego: …}` in them. One function reads such a value twice: at load, for the parts that are
//! written out, and for each request, with the results filled in. So both get the same checks.

use std::borrow::Cow;
use std::sync::Arc;

use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::form::EXPRESSION_KEY;
use crate::json::{Json, Text, View};
use crate::message::{Audience, Message, Part};
use crate::reader::Reader;
use crate::rego::{Expression, Library};
use crate::yaml::{Key, Node, Value};

pub type Read<T> = fn(&mut Reader<'_>, &Node) -> Option<T>;

pub enum Computed<T> {
    Fixed(T),
    PerRequest { node: Node, file: Arc<SourceFile>, expressions: Vec<Code>, read: Read<T>, has_relative_paths: bool },
}

/// An expression with its source.
pub struct Code {
    pub expression: Expression,
    pub text: Text,
    pub span: Span,
}

impl Code {
    /// On one line and short, for a message.
    pub fn brief(&self) -> String {
        const LONGEST: usize = 120;
        let line = self.text.split_whitespace().collect::<Vec<_>>().join(" ");
        match line.char_indices().nth(LONGEST) {
            Some((end, _)) => format!("`{}…`", line.get(..end).unwrap_or_default()),
            None => format!("`{line}`"),
        }
    }
}

impl Part for Code {
    fn append_to(&self, message: &mut Message) {
        Message::public(self.brief()).append_to(message);
    }
}

impl Reader<'_> {
    pub fn code(&mut self, node: &Node, library: &Library) -> Option<Code> {
        // `when: {$rego: x}` is a natural slip, and can mean only one thing.
        let node = node.get(EXPRESSION_KEY).unwrap_or(node);
        let text = self.text(node)?;
        let expression = library.expression(&text, self.file, node.span.clone());
        let expression = expression.map_err(|problems| self.problems.extend(problems)).ok()?;
        Some(Code { expression, text, span: node.span.clone() })
    }

    pub fn computed<T>(&mut self, node: &Node, library: &Library, read: Read<T>) -> Option<Computed<T>> {
        let mut holes = Vec::new();
        find_expressions(node, &mut holes);
        if holes.is_empty() {
            return read(self, node).map(Computed::Fixed);
        }
        let (file, has_relative_paths) = (self.file, self.has_relative_paths);
        read(&mut Reader { passes_expressions: true, has_relative_paths, ..Reader::new(file, self.problems) }, node);
        let expressions = holes.into_iter().map(|hole| {
            if matches!(&hole.value, Value::Map(entries) if entries.len() > 1) {
                self.error(&hole.span, "`$rego` must be the only key of its map");
            }
            self.code(hole, library)
        });
        let expressions = expressions.collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;
        Some(Computed::PerRequest { node: node.clone(), file: file.clone(), expressions, read, has_relative_paths })
    }
}

fn find_expressions<'n>(node: &'n Node, found: &mut Vec<&'n Node>) {
    match &node.value {
        _ if node.get(EXPRESSION_KEY).is_some() => found.push(node),
        Value::List(items) => items.iter().for_each(|item| find_expressions(item, found)),
        Value::Map(entries) => entries.iter().for_each(|(_, value)| find_expressions(value, found)),
        Value::Scalar { .. } => {}
    }
}

impl<T: Clone> Computed<T> {
    pub fn fixed(&self) -> Option<&T> {
        if let Self::Fixed(value) = self { Some(value) } else { None }
    }

    pub fn expressions(&self) -> &[Code] {
        if let Self::PerRequest { expressions, .. } = self { expressions } else { &[] }
    }

    /// What is wrong with the results that are known without a request.
    pub fn errors_with(&self, known: impl Fn(&Code) -> Option<Json>) -> Vec<Diagnostic> {
        let Self::PerRequest { node, file, expressions, read, has_relative_paths } = self else { return Vec::new() };
        let (results, mut problems) = (Vec::from_iter(expressions.iter().map(known)), Vec::new());
        let mut reader = Reader {
            passes_expressions: true,
            has_relative_paths: *has_relative_paths,
            ..Reader::new(file, &mut problems)
        };
        read(&mut reader, &filled(node, &mut results.iter().map(Option::as_ref)));
        problems.retain(Diagnostic::is_error);
        problems
    }

    /// `evaluate` gives each expression's result, and `invalid` makes the error for one that does not fit.
    pub fn resolve<E>(
        &self,
        evaluate: impl Fn(&Code) -> Result<Json, E>,
        invalid: impl Fn(Message) -> E,
    ) -> Result<Cow<'_, T>, E> {
        let (node, file, expressions, read, has_relative_paths) = match self {
            Self::Fixed(value) => return Ok(Cow::Borrowed(value)),
            Self::PerRequest { node, file, expressions, read, has_relative_paths } => {
                (node, file, expressions, read, *has_relative_paths)
            }
        };
        let results = expressions.iter().map(evaluate).collect::<Result<Vec<_>, _>>()?;
        let mut problems = Vec::new();
        let mut reader = Reader { has_relative_paths, ..Reader::new(file, &mut problems) };
        let value = read(&mut reader, &filled(node, &mut results.iter().map(Some)));
        match (problems.iter().find(|problem| problem.is_error()), value) {
            (None, Some(value)) => Ok(Cow::Owned(value)),
            (problem, _) => {
                let reason = problem.map_or("", |problem| &problem.message);
                // Hints about YAML are no help with the result of an expression.
                let help =
                    problem.filter(|_| !reason.starts_with("expected")).and_then(|problem| problem.help.as_ref());
                let help = help.map(|help| format!(" ({help})")).unwrap_or_default();
                let reason = Message::value(format!(": {reason}{help}"), Audience::Requester).or_else(&"".into());
                Err(invalid(Message::new("the computed value is not valid{}", &[&reason])))
            }
        }
    }
}

/// An expression without a result stays as it is.
fn filled<'a>(node: &Node, results: &mut impl Iterator<Item = Option<&'a Json>>) -> Node {
    let value = match &node.value {
        _ if node.get(EXPRESSION_KEY).is_some() => {
            return results.next().flatten().map_or_else(|| node.clone(), |json| node_of(json, &node.span));
        }
        Value::List(items) => Value::List(items.iter().map(|item| filled(item, results)).collect()),
        Value::Map(entries) => {
            Value::Map(entries.iter().map(|(key, value)| (key.clone(), filled(value, results))).collect())
        }
        Value::Scalar { .. } => node.value.clone(),
    };
    Node { span: node.span.clone(), value }
}

fn node_of(json: &Json, span: &Span) -> Node {
    let key = |text: &Text| Key { span: span.clone(), text: text.clone() };
    let value = match json.view() {
        View::Array(items) => Value::List(items.iter().map(|item| node_of(item, span)).collect()),
        View::Object(fields) => {
            Value::Map(fields.iter().map(|(name, value)| (key(name), node_of(value, span))).collect())
        }
        View::String(text) => Value::Scalar { text: text.clone(), json: json.clone() },
        _ => Value::Scalar { text: json.to_string().into(), json: json.clone() },
    };
    Node { span: span.clone(), value }
}
