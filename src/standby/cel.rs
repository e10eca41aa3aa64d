//! Writing CEL. Whatever comes from a policy passes through [`text`].

use std::collections::HashSet;

use crate::glob::Glob;
use crate::json::{Json, Pointer, View};

pub struct Variable {
    pub name: String,
    pub expression: String,
    /// An upper estimate, in the API server's units, for the pod of a trial.
    pub cost: usize,
}

/// Each may use those before it. The API server evaluates one only when it is first asked for.
#[derive(Default)]
pub struct Variables(Vec<Variable>);

/// Of an expression that goes through a pod's list or map once.
const USUAL_COST: usize = 10_000;

impl Variables {
    /// Returns the expression by which others use it.
    pub fn define(&mut self, name: impl Into<String>, expression: impl AsRef<str>) -> String {
        self.define_costly(name, USUAL_COST, expression)
    }

    pub fn define_costly(&mut self, own: impl Into<String>, cost: usize, expression: impl AsRef<str>) -> String {
        // With one type for all, they can stand side by side in lists and conditionals.
        let (own, expression) = (own.into(), format!("dyn({})", expression.as_ref()));
        let reference = name(&own);
        self.0.push(Variable { name: own, cost: cost + expression.len(), expression });
        reference
    }

    /// The named one, and all that it uses.
    pub fn needed_for(&self, last: &str) -> Vec<Variable> {
        let mut needed = HashSet::from([last]);
        let mut kept = Vec::new();
        for Variable { name, expression, cost } in self.0.iter().rev() {
            if needed.contains(name.as_str()) {
                let uses = expression.split("variables.").skip(1);
                needed.extend(uses.filter_map(|rest| rest.split(|each: char| !each.is_ascii_alphanumeric()).next()));
                kept.push(Variable { name: name.clone(), expression: expression.clone(), cost: *cost });
            }
        }
        kept.reverse();
        kept
    }
}

pub fn name(variable: &str) -> String {
    format!("variables.{variable}")
}

/// A string literal, all in printable ASCII.
pub fn text(value: &str) -> String {
    let mut literal = String::from('"');
    for character in value.chars() {
        match character {
            '"' | '\\' => literal.extend(['\\', character]),
            ' '..='~' => literal.push(character),
            _ => literal += &format!("\\U{:08x}", u32::from(character)),
        }
    }
    literal + "\""
}

pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", "))
}

pub fn texts<'a>(values: impl IntoIterator<Item = &'a str>) -> String {
    list(values.into_iter().map(text))
}

/// A map of strings. Mixed values would each need `dyn`, and the API server compiles many of those slowly.
pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let fields = fields.into_iter().map(|(key, value)| format!("{}: {}", text(key), text(value)));
    format!("{{{}}}", Vec::from_iter(fields).join(", "))
}

pub fn literal(json: &Json) -> String {
    let mixed = |json: &Json| format!("dyn({})", literal(json));
    match json.view() {
        View::String(value) => text(value),
        View::Array(items) => list(items.iter().map(mixed)),
        View::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| format!("{}: {}", text(key), mixed(value)));
            format!("{{{}}}", Vec::from_iter(fields).join(", "))
        }
        View::Bool(_) | View::Number(_) => json.to_string(),
        View::Null | View::Opaque(_) => "null".into(),
    }
}

pub fn all(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " && ", "true")
}

pub fn any(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " || ", "false")
}

/// The lists one after another, nested evenly, since the API server refuses a long chain of `+`.
pub fn concatenation(lists: &[String]) -> String {
    match lists {
        [] => "[]".into(),
        [only] => only.clone(),
        _ => {
            let (left, right) = lists.split_at(lists.len() / 2);
            format!("({} + {})", concatenation(left), concatenation(right))
        }
    }
}

fn joined(parts: impl IntoIterator<Item = String>, operator: &str, if_none: &str) -> String {
    let parts = Vec::from_iter(parts);
    if parts.is_empty() { if_none.into() } else { format!("({})", parts.join(operator)) }
}

pub fn matches_any<'a>(subject: &str, globs: impl IntoIterator<Item = &'a Glob>) -> String {
    let (names, patterns): (Vec<&Glob>, Vec<&Glob>) = globs.into_iter().partition(|glob| glob.literal().is_some());
    let of_character = |character: char| match character {
        '*' => ".*".into(),
        '?' => ".".into(),
        _ if character.is_ascii_alphanumeric() || "-:".contains(character) => character.to_string(),
        _ => format!("\\x{{{:x}}}", u32::from(character)),
    };
    let regexes =
        Vec::from_iter(patterns.iter().map(|glob| glob.as_str().chars().map(of_character).collect::<String>()));
    let by_name =
        (!names.is_empty()).then(|| format!("{subject} in {}", texts(names.iter().map(|name| name.as_str()))));
    let regex = text(&format!("(?s)^({})$", regexes.join("|")));
    any(by_name.into_iter().chain((!regexes.is_empty()).then(|| format!("{subject}.matches({regex})"))))
}

/// The literal of a JSON pointer.
pub fn path(keys: &[&str]) -> String {
    text(&Pointer::from_keys(keys).to_rfc6901())
}

/// One entry of a patch. All are `add`, which also replaces.
pub fn write(path: &str, value: &str) -> String {
    format!("[dyn({path}), dyn({value})]")
}
