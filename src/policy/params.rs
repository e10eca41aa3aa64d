//! A policy's `params`: where they come from, and the schema that they must fit.

use std::collections::HashMap;
use std::sync::Arc;

use super::document::Policy;
use super::format;
use super::settings::Settings;
use crate::catalog::{Fault, Problem, Schema};
use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::json::{Json, Pointer, Token, merged};
use crate::reader::Reader;
use crate::rego::go_pattern;
use crate::text::closest;
use crate::yaml::{Key, Node, Value};

pub struct ParamsSchema {
    schema: Json,
    span: Span,
    /// The policy's own `params`, for showing where a wrong one stands.
    written: Option<Node>,
}

impl Reader<'_> {
    /// Warns of each scalar that YAML does not read as it looks.
    pub(super) fn params(&mut self, node: &Node) -> Json {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            match &node.value {
                Value::List(items) => pending.extend(items),
                Value::Map(entries) => pending.extend(entries.iter().map(|(_, value)| value)),
                Value::Scalar { json, .. } if json.is_null() || json.as_str().is_some() => {}
                Value::Scalar { text, json } => {
                    if !text.eq_ignore_ascii_case(&json.to_string()) {
                        let help = format!("write `{json}`, or put it in quotes if it is text");
                        self.warning(&node.span, format!("`{text}` is read as {json}"), help);
                    }
                }
            }
        }
        Some(node.to_json()).filter(|params| !params.is_null()).unwrap_or_else(Json::empty_object)
    }

    pub(super) fn params_schema(&mut self, node: &Node, span: Span, params: Option<&Node>) -> Option<ParamsSchema> {
        let known_problems = self.problems.len();
        self.schema(node);
        let is_valid = self.problems.len() == known_problems;
        is_valid.then(|| ParamsSchema { schema: node.to_json(), span, written: params.cloned() })
    }

    /// A slip in a schema would switch its check off without a word.
    fn schema(&mut self, node: &Node) -> Option<()> {
        let fields = self.form(node, &format::PARAMS_SCHEMA)?;
        for (key, value) in fields.entries {
            match key.text.as_str() {
                "$ref" if self.text(value).is_some_and(|name| !Schema::any().named(&name).is_known()) => {
                    let help = "name it by its group, version and name, as in `core.v1.Toleration`";
                    self.error_with_help(&value.span, "Kubernetes has no such type", help);
                }
                "$ref" if fields.entries.iter().any(|(key, _)| key.text != "$ref" && key.text != "description") => {
                    self.error(&key.span, "beside `$ref`, a schema can have only a `description`");
                }
                "description" => drop(self.text(value)),
                "type" => drop(self.choice(value, "type", format::SCHEMA_TYPES)),
                "properties" => {
                    for (_, part) in self.entries(value).unwrap_or_default() {
                        self.schema(part);
                    }
                }
                "additionalProperties" if value.to_json().as_bool().is_some() => {}
                "additionalProperties" | "items" | "not" => drop(self.schema(value)),
                "anyOf" | "oneOf" | "allOf" => drop(self.filled_list(value, Self::schema)),
                "required" => drop(self.list(value, Self::text)),
                "enum" => drop(self.filled_list(value, |_, _| Some(()))),
                "pattern" if self.text(value).is_some_and(|pattern| go_pattern(&pattern).is_none()) => {
                    self.error(&value.span, "this is not a regular expression");
                }
                "minimum" | "maximum" if value.to_json().type_name() != Json::from(0).type_name() => {
                    self.error(&value.span, "expected a number");
                }
                "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
                    self.integer(value);
                }
                flag if flag == "nullable" || flag.starts_with("exclusive") || flag.starts_with("x-kubernetes-") => {
                    self.boolean(value);
                }
                _ => {}
            }
        }
        Some(())
    }
}

/// Gives each policy its `params` in force: those of `paramsFrom`, its own, its settings, and then the top-level
/// keys of `overrides`.
pub(super) fn resolve(
    policies: &mut [Policy],
    settings: &Settings,
    overrides: &[(String, Json)],
    problems: &mut Vec<Diagnostic>,
) {
    // With a warning for each null that removes nothing.
    let in_force = |policy: &Policy, mut params: Json| {
        let (name, mut warnings) = (policy.heading.name(), Vec::new());
        for (file, patch) in settings.params_of(name) {
            warnings.extend(idle_removals(file, patch, &params));
            params = merged(&params, &patch.to_json());
        }
        let own = overrides.iter().filter(|(policy, _)| policy == name);
        (own.fold(params, |params, (_, keys)| overlaid(&params, keys)), warnings)
    };
    let by_name: HashMap<&str, &Policy> = policies.iter().map(|policy| (policy.heading.name(), policy)).collect();
    let resolved = Vec::from_iter(policies.iter().map(|policy| {
        let base = base_of(policy, &by_name).map_err(|problem| problems.push(problem)).ok().flatten();
        let inherited = base.map(|base| overlaid(&in_force(base, base.params.clone()).0, &policy.params));
        let (params, warnings) = in_force(policy, inherited.unwrap_or_else(|| policy.params.clone()));
        problems.extend(warnings);
        let is_needed = |other: &Policy| inherits(other, policy) && settings.is_enabled(other.heading.name());
        if settings.is_enabled(policy.heading.name()) || policies.iter().any(is_needed) {
            problems.extend(misfits(policy, base, &params, settings));
        }
        params
    }));
    for policy in policies.iter() {
        let is_read = || {
            policy.expressions().any(|code| code.expression.may_read(&["params"]))
                || policies.iter().any(|other| inherits(other, policy))
        };
        for (file, params) in settings.params_of(policy.heading.name()).filter(|_| !is_read()) {
            let message = format!("{} reads no `params`", policy.heading.name());
            problems.push(Diagnostic::error(file, params.span.clone(), message).into_warning());
        }
    }
    for (policy, params) in policies.iter_mut().zip(resolved) {
        policy.params = params;
    }
}

/// A warning for each null that has nothing to remove.
fn idle_removals(file: &Arc<SourceFile>, patch: &Node, params: &Json) -> Vec<Diagnostic> {
    let of_entry = |(key, value): &(Key, Node)| {
        if !value.to_json().is_null() || params.get(&key.text).is_some() {
            return idle_removals(file, value, params.field(&key.text));
        }
        let mut problem = Diagnostic::error(file, key.span.clone(), format!("there is no `{}` to remove", key.text));
        let known = params.fields().iter().map(|(key, _)| &**key);
        problem.help = closest(&key.text, known).map(|meant| format!("did you mean `{meant}`?"));
        vec![problem.into_warning()]
    };
    patch.entries().iter().flat_map(of_entry).collect()
}

fn inherits(policy: &Policy, base: &Policy) -> bool {
    policy.params_from.as_ref().is_some_and(|(name, _)| name == base.heading.name())
}

/// The policy that `paramsFrom` names.
fn base_of<'a>(policy: &Policy, by_name: &HashMap<&str, &'a Policy>) -> Result<Option<&'a Policy>, Diagnostic> {
    let Some((name, span)) = &policy.params_from else { return Ok(None) };
    Err(match by_name.get(name.as_str()) {
        None => {
            let mut names = Vec::from_iter(by_name.keys().copied());
            names.sort_unstable();
            let mut problem = policy.heading.error(span, format!("no policy is named `{name}`"));
            problem.help = closest(name, names).map(|meant| format!("did you mean `{meant}`?"));
            problem
        }
        Some(_) if name == policy.heading.name() => policy.heading.error(span, "this is the policy's own name"),
        Some(Policy { params_from: Some((further, _)), .. }) => policy
            .heading
            .error(span, format!("`{name}` has `paramsFrom` itself"))
            .with_help(format!("name `{further}` here")),
        Some(base) if base.params.is_object() && policy.params.is_object() => return Ok(Some(base)),
        Some(_) => policy.heading.error(span, "`paramsFrom` needs the `params` of both policies to be maps"),
    })
}

/// Each is shown where the value was last written. A policy without a schema answers to that of its `paramsFrom`,
/// but only for its settings of the keys that it takes from there.
fn misfits(policy: &Policy, base: Option<&Policy>, params: &Json, settings: &Settings) -> Vec<Diagnostic> {
    let Some(checked) = policy.params_schema.as_ref().or(base.and_then(|base| base.params_schema.as_ref())) else {
        return Vec::new();
    };
    let name = policy.heading.name();
    let locate = |Problem { field, fault }: Problem| {
        // A missing field may have been removed by a null.
        let missing = if let Fault::MissingField(key) = &fault { Some(field.key(key.clone())) } else { None };
        let span_in = |node: &Node| {
            let written = node.to_json();
            let field = missing
                .iter()
                .chain([&field])
                .find(|field| !field.tokens().is_empty() && field.get(&written).is_some())?;
            let (key, value) = node.closest_to(field);
            Some(key.filter(|_| matches!(fault, Fault::UnknownField(_))).map_or(&value.span, |key| &key.span).clone())
        };
        // Without a schema of its own, the base has reported what is wrong in its settings.
        let base = base.filter(|_| policy.params_schema.is_some());
        let of_base = base.into_iter().flat_map(|base| settings.params_of(base.heading.name()).rev());
        let mut patches = settings.params_of(name).rev().chain(of_base);
        let is_own_key = matches!(field.tokens().first(), Some(Token::Key(key)) if policy.params.get(key).is_some());
        let (file, span) = match patches.find_map(|(file, patch)| Some((file, span_in(patch)?))) {
            _ if policy.params_schema.is_none() && is_own_key => return None,
            Some(place) => place,
            None => {
                policy.params_schema.as_ref()?;
                (&policy.heading.file, checked.written.as_ref().and_then(span_in).unwrap_or(checked.span.clone()))
            }
        };
        let is_given = settings.of(name).any(|entry| Arc::ptr_eq(&entry.file, file));
        let whole = Pointer::from_keys(&["params"]).join(&field);
        let (message, help) = match fault {
            Fault::UnknownField(like) => {
                (format!("`{whole}` is not a known setting"), like.map(|like| format!("did you mean `{like}`?")))
            }
            Fault::MissingField(key) => (
                format!("`{whole}` needs `{key}`"),
                (field.tokens().is_empty() && !is_given).then(|| format!("give it to {name} in a Settings document")),
            ),
            Fault::WrongType(wanted) | Fault::WrongValue(wanted) => (format!("`{whole}` must be {wanted}"), None),
        };
        let mut problem = Diagnostic::error(file, span, message);
        problem.help = help;
        Some(problem)
    };
    Schema::any().part(&checked.schema).problems(params).into_iter().filter_map(locate).collect()
}

fn overlaid(base: &Json, own: &Json) -> Json {
    let inherited = base.fields().iter().filter(|(key, _)| own.get(key).is_none());
    Json::object(inherited.chain(own.fields()).cloned())
}
