//! What the API server would drop from a value, or refuse it for.

use std::collections::VecDeque;

use super::quantity::Quantity;
use super::schema::{Schema, ValueType};
use crate::json::{Json, Pointer, Text, View};
use crate::rego::go_pattern;
use crate::text::closest;

pub struct Problem {
    /// From the value that was checked.
    pub field: Pointer,
    pub fault: Fault,
}

/// Its texts quote the schema, and never the value.
#[derive(Clone, PartialEq)]
pub enum Fault {
    /// The field is dropped. It may be a slip for the one that is named.
    UnknownField(Option<Text>),
    /// The map lacks this field.
    MissingField(Text),
    /// Such as "a string, not a number".
    WrongType(String),
    /// What the schema wants instead, such as "at most 3 entries".
    WrongValue(String),
}

impl ValueType {
    /// With its article, for a message.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Integer => "a whole number",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
            Self::List => "a list",
            Self::Map => "a map",
            Self::IntegerOrString => "a whole number or a string",
            Self::Quantity => "a quantity",
            Self::Any => "any value",
        }
    }

    fn allows(self, value: &Json) -> bool {
        let is_integer = number(value).is_some_and(|number| number.fract() == 0.0);
        match self {
            Self::String => value.as_str().is_some(),
            Self::Integer => is_integer,
            Self::Number => number(value).is_some(),
            Self::Boolean => value.as_bool().is_some(),
            Self::List => value.is_array(),
            Self::Map => value.is_object(),
            Self::IntegerOrString => is_integer || value.as_str().is_some(),
            Self::Quantity => number(value).is_some() || value.as_str().is_some(),
            Self::Any => true,
        }
    }
}

impl Schema<'_> {
    /// Parts come before what holds them.
    pub fn problems(&self, value: &Json) -> Vec<Problem> {
        let mut problems = Vec::new();
        self.check(value, &Pointer::default(), &mut problems);
        problems
    }

    /// The field that this name is most likely a slip for.
    pub fn field_like(&self, name: &str) -> Option<Text> {
        closest(name, self.properties().iter().map(|(name, _)| &**name)).map(Text::from)
    }

    /// What to write for a field that it lacks: the field of that name further down, or else a similar one.
    pub fn advice_for(&self, name: &str) -> Option<String> {
        const MOST_VISITED: usize = 200;
        let mut pending = VecDeque::from([(*self, String::new())]);
        let further_down = (0..MOST_VISITED).find_map(|_| {
            let (schema, path) = pending.pop_front()?;
            let parts = schema.properties().iter().filter(|(key, _)| key != "status");
            pending.extend(
                parts
                    .filter_map(|(key, _)| Some((schema.field(key)?, format!("{path}{key}."))))
                    .filter(|(part, _)| !part.properties().is_empty()),
            );
            schema.properties().iter().any(|(key, _)| key == name).then(|| path + name)
        });
        further_down
            .or(self.field_like(name).map(|like| like.to_string()))
            .map(|meant| format!("did you mean `{meant}`?"))
    }

    /// Whether some of its amounts may not exceed others, as requests may not exceed limits.
    pub fn has_bounded_amounts(&self) -> bool {
        self.overlay.is_some_and(|overlay| overlay.at_most.is_some())
    }

    pub fn refuses_combinations(&self) -> bool {
        self.overlay.is_some_and(|overlay| !overlay.refused.is_empty())
    }

    /// Why the API server would refuse `after` for a combination of its fields that `before` does not have.
    pub fn new_refusal(&self, before: &Json, after: &Json) -> Option<&'static str> {
        let found = self.overlay?.refused.iter().find(|(when, _)| when.holds(after) && !when.holds(before));
        found.map(|(_, reason)| &**reason)
    }

    /// Each amount that exceeds its bound, with that bound.
    pub fn excessive_amounts(&self, value: &Json) -> Vec<[Pointer; 2]> {
        let Some((lower, upper)) = self.overlay.and_then(|overlay| overlay.at_most.as_ref()) else { return Vec::new() };
        let nanos = |map: &str, key: &str| Quantity::from_json(value.at(&[map, key])).map(|amount| amount.nanos);
        let keys = value.field(lower).fields().iter().map(|(key, _)| key);
        let excessive = keys.filter(|key| nanos(upper, key).is_some() && nanos(lower, key) > nanos(upper, key));
        excessive.map(|key| [lower, upper].map(|map| Pointer::from_keys(&[map, key]))).collect()
    }

    fn check(&self, value: &Json, field: &Pointer, problems: &mut Vec<Problem>) {
        if !self.is_known() {
            return;
        }
        if let Some(fault) = self.type_fault(value) {
            return problems.push(Problem { field: field.clone(), fault });
        }
        for (index, item) in value.items().iter().enumerate() {
            self.entry().check(item, &field.index(index), problems);
        }
        for (key, part) in value.fields() {
            match self.field(key) {
                // Null stands for a field that is left out.
                Some(_) if part.is_null() => {}
                Some(schema) => schema.check(part, &field.key(key.clone()), problems),
                None => problems
                    .push(Problem { field: field.key(key.clone()), fault: Fault::UnknownField(self.field_like(key)) }),
            }
        }
        problems.extend(self.value_fault(value).map(|fault| Problem { field: field.clone(), fault }));
    }

    fn type_fault(&self, value: &Json) -> Option<Fault> {
        let wanted = self.value_type();
        let fits = wanted.allows(value) || (value.is_null() && self.is_set("nullable"));
        (!fits).then(|| Fault::WrongType(format!("{}, not {}", wanted.name(), value.type_name())))
    }

    /// The first thing that the schema asks of the value itself and does not get.
    fn value_fault(&self, value: &Json) -> Option<Fault> {
        if value.is_null() || (self.is_built_in && value.as_str() == Some("")) {
            return None;
        }
        if !self.choices().is_empty() && !self.choices().contains(value) {
            return Some(Fault::WrongValue(format!("one of {}", self.body.field("enum"))));
        }
        if self.value_type() == ValueType::Quantity && Quantity::from_json(value).is_none() {
            return Some(Fault::WrongValue("a quantity, such as 500m or 1Gi".into()));
        }
        let has_default = |name: &str| self.body.at(&["properties", name]).get("default").is_some();
        if let Some(name) =
            self.required_fields().find(|name| value.is_object() && value.get(name).is_none() && !has_default(name))
        {
            return Some(Fault::MissingField(name.into()));
        }
        if let Some((text, pattern)) = value.as_str().zip(self.body.field("pattern").as_str())
            && go_pattern(pattern).is_some_and(|pattern| !pattern.is_match(text))
        {
            return Some(Fault::WrongValue(format!("a match for `{pattern}`")));
        }
        self.unmet_bound(value).or_else(|| self.unmet_combination(value)).map(Fault::WrongValue)
    }

    fn unmet_bound(&self, value: &Json) -> Option<String> {
        let (measure, least, most, unit) = match value.view() {
            View::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters"),
            View::Array(items) => (items.len() as f64, "minItems", "maxItems", " entries"),
            View::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties", " fields"),
            _ => (number(value)?, "minimum", "maximum", ""),
        };
        match (number(self.body.field(least)), number(self.body.field(most))) {
            (Some(least), _) if measure < least => Some(format!("at least {least}{unit}")),
            (_, Some(most)) if measure > most => Some(format!("at most {most}{unit}")),
            (Some(least), _) if measure == least && self.is_set("exclusiveMinimum") => {
                Some(format!("more than {least}"))
            }
            (_, Some(most)) if measure == most && self.is_set("exclusiveMaximum") => Some(format!("less than {most}")),
            _ => None,
        }
    }

    fn unmet_combination(&self, value: &Json) -> Option<String> {
        // Such a form only adds conditions, so the fields that it does not name are no fault.
        let fits = |form: &Json| Schema::new(form, true).problems(value).is_empty();
        let fitting = |key| self.body.get(key).map(|forms| forms.items().iter().filter(|form| fits(form)).count());
        let is_met = fitting("anyOf") != Some(0)
            && fitting("oneOf").is_none_or(|count| count == 1)
            && fitting("allOf").is_none_or(|count| count == self.body.field("allOf").items().len())
            && self.body.get("not").is_none_or(|form| !fits(form));
        (!is_met).then(|| "another form (see its `anyOf`, `oneOf`, `allOf` or `not`)".into())
    }
}

fn number(value: &Json) -> Option<f64> {
    if let View::Number(number) = value.view() { number.as_f64() } else { None }
}
