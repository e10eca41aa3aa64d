//! A constraint's parameters, as the API server would check, prune and default them by the template's schema.

use super::template::Template;
use crate::json::{Json, Text, View};
use crate::policy::reader::Reader;
use crate::rego::go_pattern;
use crate::text::closest;
use crate::yaml::{Key, Node, Value};

pub fn parameters(reader: &mut Reader<'_>, node: Option<&Node>, template: &Template) -> Json {
    let schema = &template.schema;
    match node {
        Some(node) => conform(reader, node, schema, template.has_legacy_schema),
        None => with_defaults(schema.get("default").cloned().unwrap_or_else(Json::empty_object), schema),
    }
}

fn conform(reader: &mut Reader<'_>, node: &Node, schema: &Json, keeps_unknown: bool) -> Json {
    let value = match &node.value {
        _ if !schema.is_object() => return node.to_json(),
        Value::Scalar { json, .. } => json.clone(),
        Value::List(items) => {
            items.iter().map(|item| conform(reader, item, schema.field("items"), keeps_unknown)).collect()
        }
        Value::Map(fields) => {
            let kept =
                fields.iter().filter_map(|(key, field)| conform_field(reader, key, field, schema, keeps_unknown));
            with_defaults(Json::object(kept), schema)
        }
    };
    if let Some(need) = unmet_need(&value, schema) {
        reader.error(&node.span, format!("the template's schema wants {need} here"));
    }
    value
}

fn conform_field(
    reader: &mut Reader<'_>,
    key: &Key,
    node: &Node,
    schema: &Json,
    keeps_unknown: bool,
) -> Option<(Text, Json)> {
    let properties = schema.field("properties");
    let others = schema.get("additionalProperties").filter(|others| others.as_bool() != Some(false));
    let is_null = matches!(&node.value, Value::Scalar { json, .. } if json.is_null());
    let value = match properties.get(&key.text).or(others) {
        Some(own) if is_null && !is_set(own, "nullable") => return None,
        Some(own) => conform(reader, node, own, keeps_unknown),
        None if keeps_unknown || is_set(schema, "x-kubernetes-preserve-unknown-fields") => node.to_json(),
        None => {
            let help = closest(&key.text, properties.fields().iter().map(|(name, _)| &**name))
                .map_or("the API server would drop it too".into(), |meant| format!("did you mean `{meant}`?"));
            reader.error_with_help(&key.span, format!("the template's schema has no parameter `{}`", key.text), help);
            return None;
        }
    };
    Some((key.text.clone(), value))
}

fn is_set(schema: &Json, flag: &str) -> bool {
    schema.field(flag).as_bool() == Some(true)
}

fn with_defaults(mut object: Json, schema: &Json) -> Json {
    for (name, property) in schema.field("properties").fields() {
        if let Some(default) = property.get("default").filter(|_| object.is_object() && object.get(name).is_none()) {
            object.set_at(&[name], with_defaults(default.clone(), property));
        }
    }
    object
}

fn number(value: &Json) -> Option<f64> {
    if let View::Number(number) = value.view() { number.as_f64() } else { None }
}

/// The first thing that the schema asks of the value itself and does not get.
fn unmet_need(value: &Json, schema: &Json) -> Option<String> {
    if value.is_null() && is_set(schema, "nullable") {
        return None;
    }
    let is_integer = number(value).is_some_and(|number| number.fract() == 0.0);
    let (fits, wanted) = match schema.str_at(&["type"]) {
        "string" => (value.as_str().is_some(), "a string"),
        "boolean" => (value.as_bool().is_some(), "a boolean"),
        "integer" => (is_integer, "a whole number"),
        "number" => (number(value).is_some(), "a number"),
        "array" => (value.is_array(), "a list"),
        "object" => (value.is_object(), "a map"),
        _ if is_set(schema, "x-kubernetes-int-or-string") => {
            (is_integer || value.as_str().is_some(), "a whole number or a string")
        }
        _ => (true, ""),
    };
    if !fits {
        return Some(format!("{wanted}, not {},", value.type_name()));
    }
    if let Some(choices) = schema.get("enum").filter(|choices| !choices.items().contains(value)) {
        return Some(format!("one of {choices}"));
    }
    let mut required = schema.field("required").items().iter().filter_map(Json::as_str);
    if let Some(name) = required.find(|name| value.is_object() && value.get(name).is_none()) {
        return Some(format!("the field `{name}`"));
    }
    if let Some((text, pattern)) = value.as_str().zip(schema.field("pattern").as_str())
        && go_pattern(pattern).is_some_and(|pattern| !pattern.is_match(text))
    {
        return Some(format!("a match for `{pattern}`"));
    }
    unmet_bound(value, schema).or_else(|| unmet_combination(value, schema))
}

fn unmet_bound(value: &Json, schema: &Json) -> Option<String> {
    let (measure, least, most, unit) = match value.view() {
        View::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters"),
        View::Array(items) => (items.len() as f64, "minItems", "maxItems", " entries"),
        View::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties", " fields"),
        _ => (number(value)?, "minimum", "maximum", ""),
    };
    match (number(schema.field(least)), number(schema.field(most))) {
        (Some(least), _) if measure < least => Some(format!("at least {least}{unit}")),
        (_, Some(most)) if measure > most => Some(format!("at most {most}{unit}")),
        (Some(least), _) if measure == least && is_set(schema, "exclusiveMinimum") => {
            Some(format!("more than {least}"))
        }
        (_, Some(most)) if measure == most && is_set(schema, "exclusiveMaximum") => Some(format!("less than {most}")),
        _ => None,
    }
}

fn unmet_combination(value: &Json, schema: &Json) -> Option<String> {
    let fitting = |key| schema.get(key).map(|forms| forms.items().iter().filter(|form| fits(value, form)).count());
    let is_met = fitting("anyOf") != Some(0)
        && fitting("oneOf").is_none_or(|count| count == 1)
        && fitting("allOf").is_none_or(|count| count == schema.field("allOf").items().len())
        && schema.get("not").is_none_or(|form| !fits(value, form));
    (!is_met).then(|| "another form (see its `anyOf`, `oneOf`, `allOf` or `not`)".into())
}

fn fits(value: &Json, schema: &Json) -> bool {
    unmet_need(value, schema).is_none()
        && value.items().iter().all(|item| fits(item, schema.field("items")))
        && value.fields().iter().all(|(name, field)| fits(field, schema.at(&["properties", name])))
}
