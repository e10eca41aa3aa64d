//! Typed values out of YAML nodes. Every method reports what is wrong and carries on, so that one run finds all.

use std::sync::Arc;

use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::field_path::{OptionalPath, Path};
use crate::form::{EXPRESSION_KEY, Form, Presence};
use crate::json::Text;
use crate::scheduling::syntax::Check;
use crate::text::closest;
use crate::yaml::{Key, Node, Value};

pub struct Reader<'a> {
    pub file: &'a Arc<SourceFile>,
    pub problems: &'a mut Vec<Diagnostic>,
    /// Whether a `{$rego: …}` passes for any value. It reads as `None`, without an error.
    pub passes_expressions: bool,
    /// Whether the paths that it reads start below the object's root.
    pub has_relative_paths: bool,
}

/// The fields of a map whose keys have been checked.
#[derive(Clone, Copy)]
pub struct Fields<'n> {
    pub node: &'n Node,
    pub entries: &'n [(Key, Node)],
    what: &'static str,
    pub has_unknown: bool,
}

impl<'n> Fields<'n> {
    pub fn get(&self, key: &str) -> Option<&'n Node> {
        self.node.get(key)
    }

    /// Where the key stands, or else the map.
    pub fn span_of(&self, key: &str) -> Span {
        self.entries.iter().find(|(name, _)| name.text == key).map_or(&self.node.span, |(name, _)| &name.span).clone()
    }
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a Arc<SourceFile>, problems: &'a mut Vec<Diagnostic>) -> Self {
        Self { file, problems, passes_expressions: false, has_relative_paths: false }
    }

    pub fn error(&mut self, span: &Span, message: impl Into<String>) {
        self.problems.push(Diagnostic::error(self.file, span.clone(), message));
    }

    pub fn error_with_help(&mut self, span: &Span, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(Diagnostic::error(self.file, span.clone(), message).with_help(help));
    }

    pub fn warning(&mut self, span: &Span, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(Diagnostic::error(self.file, span.clone(), message).with_help(help).into_warning());
    }

    /// Reports a word that is none of the known ones, with the nearest or else all of them.
    pub fn unknown(&mut self, span: &Span, message: String, word: &str, known: &[&str]) {
        let help = match closest(word, known.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("expected one of: {}", known.join(", ")),
        };
        self.error_with_help(span, message, help);
    }

    pub fn is_expression(&self, node: &Node) -> bool {
        self.passes_expressions && node.get(EXPRESSION_KEY).is_some()
    }

    fn mismatch<T>(&mut self, node: &Node, expected: &str) -> Option<T> {
        if self.is_expression(node) {
            return None;
        }
        let found = match &node.value {
            Value::Scalar { json, .. } if json.is_null() => "no value".into(),
            Value::Scalar { text, .. } => format!("`{text}`"),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        };
        let help = match &node.value {
            _ if node.get(EXPRESSION_KEY).is_some() => {
                Some("`$rego` works only in the values of steps and rules, and in `message`")
            }
            Value::Scalar { json, .. } if json.is_null() => Some("give it a value, or remove it"),
            Value::Scalar { text, .. } if expected.contains("`true`") && (text == "true" || text == "false") => {
                Some("remove the quotes")
            }
            _ if expected == "a list" => Some("put it in brackets, or start it with `- `"),
            _ => None,
        };
        let mut problem =
            Diagnostic::error(self.file, node.span.clone(), format!("expected {expected}, found {found}"));
        problem.help = help.map(String::from);
        self.problems.push(problem);
        None
    }

    /// The entries of a map with free keys.
    pub fn entries<'n>(&mut self, node: &'n Node) -> Option<&'n [(Key, Node)]> {
        match &node.value {
            Value::Map(entries) if node.get(EXPRESSION_KEY).is_none() => Some(entries),
            _ => self.mismatch(node, "a map"),
        }
    }

    /// A map with only these keys. `what` names it in messages: "a toleration".
    pub fn fields<'n>(&mut self, node: &'n Node, what: &'static str, known: &[&str]) -> Option<Fields<'n>> {
        let entries = self.entries(node)?;
        let mut has_unknown = false;
        for (key, _) in entries.iter().filter(|(key, _)| !known.contains(&key.text.as_str())) {
            self.unknown(&key.span, format!("unknown field `{}` in {what}", key.text), &key.text, known);
            has_unknown = true;
        }
        Some(Fields { node, entries, what, has_unknown })
    }

    /// A map with the fields of this form, and all that it requires.
    pub fn form<'n>(&mut self, node: &'n Node, form: &Form) -> Option<Fields<'n>> {
        let fields = self.fields(node, form.what, &form.names(|_| true))?;
        for name in form.names(|presence| presence == Presence::Required) {
            self.required(&fields, name);
        }
        Some(fields)
    }

    pub fn required<'n>(&mut self, fields: &Fields<'n>, key: &str) -> Option<&'n Node> {
        let is_misspelt = || fields.entries.iter().any(|(name, _)| closest(&name.text, [key]).is_some());
        if fields.get(key).is_none() && !(fields.has_unknown && is_misspelt()) {
            self.error(&fields.node.span, format!("{} needs `{key}`", fields.what));
        }
        fields.get(key)
    }

    /// The one field that the map has of those among which its form has it choose.
    pub fn one_of<'n>(&mut self, fields: &Fields<'n>, form: &Form) -> Option<&'n (Key, Node)> {
        let choices = form.names(|presence| presence == Presence::OneOf);
        let mut given = fields.entries.iter().filter(|(key, _)| choices.contains(&key.text.as_str()));
        match (given.next(), given.next()) {
            (Some((first, _)), Some((second, _))) => self.error_with_help(
                &second.span,
                format!("{} has both `{}` and `{}`", fields.what, first.text, second.text),
                "keep one here; a second needs an entry of its own",
            ),
            (None, _) if !fields.has_unknown => {
                self.error(&fields.node.span, format!("{} needs one of: {}", fields.what, choices.join(", ")));
            }
            (only, _) => return only,
        }
        None
    }

    pub fn items<'n>(&mut self, node: &'n Node) -> Option<&'n [Node]> {
        match &node.value {
            Value::List(items) => Some(items),
            _ => self.mismatch(node, "a list"),
        }
    }

    /// The entries of a list that `read` accepts.
    pub fn list<'n, T>(&mut self, node: &'n Node, mut read: impl FnMut(&mut Self, &'n Node) -> Option<T>) -> Vec<T> {
        self.items(node).unwrap_or_default().iter().filter_map(|item| read(self, item)).collect()
    }

    /// Like [`Reader::list`], for a list that would be ambiguous or useless if empty.
    pub fn filled_list<'n, T>(&mut self, node: &'n Node, read: impl FnMut(&mut Self, &'n Node) -> Option<T>) -> Vec<T> {
        if matches!(&node.value, Value::List(items) if items.is_empty()) {
            self.error_with_help(&node.span, "this list is empty", "add an entry, or remove the field");
        }
        self.list(node, read)
    }

    /// Any scalar, as it was written.
    pub fn text(&mut self, node: &Node) -> Option<Text> {
        node.text().cloned().or_else(|| self.mismatch(node, "a string"))
    }

    /// Text that passes the check. `what` names it in messages: "label value".
    pub fn checked_text(&mut self, node: &Node, what: &str, check: Check) -> Option<Text> {
        let text = self.text(node)?;
        self.passes(&node.span, &text, what, check).then_some(text)
    }

    pub fn passes(&mut self, span: &Span, text: &str, what: &str, check: Check) -> bool {
        check(text).map_err(|rule| self.error_with_help(span, format!("`{text}` is not a valid {what}"), rule)).is_ok()
    }

    pub fn boolean(&mut self, node: &Node) -> Option<bool> {
        node.to_json().as_bool().or_else(|| self.mismatch(node, "`true` or `false`"))
    }

    pub fn integer(&mut self, node: &Node) -> Option<i64> {
        node.to_json().as_i64().or_else(|| self.mismatch(node, "a whole number"))
    }

    /// One of the words of this table.
    pub fn word<T: Copy>(&mut self, node: &Node, what: &str, choices: &[(&str, T)]) -> Option<Text> {
        self.choice(node, what, choices).and(node.text().cloned())
    }

    pub fn path(&mut self, node: &Node) -> Option<Path> {
        let text = self.text(node)?;
        self.path_in(node, &text)
    }

    pub fn optional_path(&mut self, node: &Node) -> Option<OptionalPath> {
        let text = self.text(node)?;
        let path = self.path_in(node, text.strip_suffix('?').unwrap_or(&text))?;
        Some(OptionalPath { path, only_if_present: text.ends_with('?') })
    }

    pub fn path_in(&mut self, node: &Node, text: &str) -> Option<Path> {
        Path::parse(text)
            .map_err(|help| self.error_with_help(&node.span, format!("`{text}` is not a valid path"), help))
            .ok()
    }

    /// The value that goes with one of these words. `what` names it in messages: "mode".
    pub fn choice<T: Copy>(&mut self, node: &Node, what: &str, choices: &[(&str, T)]) -> Option<T> {
        let word = self.text(node)?;
        let chosen = choices.iter().find(|(name, _)| word == *name).map(|(_, value)| *value);
        if chosen.is_none() {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).filter(|name| !name.is_empty()).collect();
            self.unknown(&node.span, format!("unknown {what} `{word}`"), &word, &names);
        }
        chosen
    }
}
