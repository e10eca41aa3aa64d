//! What the API server makes of a value before a webhook sees it: respelt, pruned, and with its defaults.

use super::quantity::{Quantity, total_request};
use super::schema::{Schema, ValueType};
use super::types::{DefaultRule, DefaultValue};
use crate::field_path::{Path, Segment};
use crate::json::{FieldFinder, Json, Pointer, Text, View};

pub struct AlwaysDefaulted {
    /// How many of the path's segments lead to a value in which another change can make room for the field, as a
    /// handler does in a probe, or a type in a Service.
    pub depends_on: Option<usize>,
}

impl Schema<'_> {
    /// The value as a webhook sees it.
    pub fn as_stored(&self, value: &Json) -> Json {
        let mut value = self.canonical(value);
        self.fill_defaults(&mut value);
        value
    }

    /// What a webhook would see in one field, if an object of this schema were sent with this value there.
    pub fn as_stored_in(&self, object: &Json, field: &Pointer, value: &Json) -> Json {
        let Some(own) = self.at(field).filter(Schema::is_known) else { return value.clone() };
        let value = Some(own.canonical(value)).filter(|value| !own.omits(value));
        if let Some(scalar) = value.as_ref().filter(|value| !value.is_object() && !value.is_array()) {
            return scalar.clone();
        }
        let mut object = object.clone();
        field.put(&mut object, value);
        let (mut schema, mut part) = (*self, &mut object);
        for token in field.tokens() {
            schema.fill_own_defaults(part);
            let step = Pointer::from_iter([token.clone()]);
            let is_there = step.get(part).is_some();
            let Some(next) = schema.child(token).zip(is_there.then(|| step.slot(part)).flatten()) else {
                return Json::NULL;
            };
            (schema, part) = next;
        }
        schema.fill_defaults(part);
        part.clone()
    }

    /// Adds what the API server sets in a new object between mutating and validating webhooks.
    pub fn prepare_for_create(&self, object: &mut Json) {
        self.overlay.iter().flat_map(|overlay| &overlay.on_create).for_each(|rule| rule.apply(object));
    }

    /// Whether two stored values mean the same, as `1Gi` and `1073741824` do.
    pub fn is_equivalent(&self, left: &Json, right: &Json) -> bool {
        let nanos = |value| Quantity::from_json(value).map(|quantity| quantity.nanos);
        match (left.view(), right.view()) {
            _ if left == right => true,
            (View::Object(own), View::Object(others)) => {
                let mut finder = FieldFinder::new(others);
                let is_equivalent = |(hint, (key, value)): (usize, &(Text, Json))| {
                    self.field(key)
                        .zip(finder.find(hint, key))
                        .is_some_and(|(schema, other)| schema.is_equivalent(value, other))
                };
                own.len() == others.len() && own.iter().enumerate().all(is_equivalent)
            }
            (View::Array(own), View::Array(others)) => {
                own.len() == others.len()
                    && own.iter().zip(others).all(|(left, right)| self.entry().is_equivalent(left, right))
            }
            _ => self.is_amount() && nanos(left).is_some() && nanos(left) == nanos(right),
        }
    }

    /// Whether the API server sends this value in a field that nobody has set.
    pub fn is_zero(&self, value: &Json) -> bool {
        self.field.get("zero") == Some(value)
    }

    /// `Some` if the API server fills in this path in every valid object, so that a webhook never finds it unset.
    pub fn always_defaults(&self, path: &[Segment]) -> Option<AlwaysDefaulted> {
        let (first, rest) = path.split_first()?;
        let is_unconditional = |rule: &&DefaultRule| rule.when.is_empty() || rule.is_otherwise_invalid;
        let is_filled = |rule: &&DefaultRule| {
            let is_fixed = |value: &DefaultValue| matches!(value, DefaultValue::Fixed(value) if !value.is_unset());
            rule.writes.iter().any(|(own, value)| is_fixed(value) && rule.each.join(own).0.starts_with(path))
        };
        if let Some(rule) =
            self.overlay.iter().flat_map(|overlay| &overlay.defaults).filter(is_unconditional).find(is_filled)
        {
            return Some(AlwaysDefaulted { depends_on: (!rule.when.is_empty()).then_some(0) });
        }
        let next = self.follow(first)?;
        let default = next.field.get("default").filter(|_| !self.is_built_in);
        if rest.is_empty() {
            return default.filter(|default| !default.is_unset()).map(|_| AlwaysDefaulted { depends_on: None });
        }
        let below = next.always_defaults(rest)?.depends_on.map(|length| length + 1);
        let Segment::Key(name) = first else { return Some(AlwaysDefaulted { depends_on: below }) };
        if default.is_some() || next.field.get("zero").is_some() || self.required_fields().any(|own| name == own) {
            return Some(AlwaysDefaulted { depends_on: below });
        }
        // A step can create a parent that is missing, unless the parent needs more than this field.
        let needs_more = self.is_built_in && (next.required_fields().next().is_some() || next.refuses_combinations());
        needs_more.then_some(AlwaysDefaulted { depends_on: Some(1) })
    }

    fn canonical(&self, value: &Json) -> Json {
        match value.view() {
            _ if !self.is_known() => value.clone(),
            View::Array(items) => {
                let entry = self.entry();
                items.iter().map(|item| entry.canonical(item)).collect()
            }
            View::Object(fields) => {
                let is_map = self.properties().is_empty();
                Json::object(fields.iter().filter_map(|(key, field)| {
                    let field = match self.field(key) {
                        // A newer cluster may have the field.
                        None => self.is_built_in.then(|| field.clone())?,
                        Some(schema) if is_map && schema.value_type() == ValueType::Quantity => Quantity::from_json(
                            field,
                        )
                        .map_or_else(|| field.clone(), |amount| amount.rounded_up_to_thousandths().canonical().into()),
                        Some(_) if field.is_unset() && self.always_sends(key) => field.clone(),
                        Some(schema) => Some(schema.canonical(field)).filter(|field| !schema.omits(field))?,
                    };
                    Some((key.clone(), field))
                }))
            }
            _ if self.value_type() == ValueType::Quantity => {
                Quantity::from_json(value).map_or_else(|| value.clone(), |amount| amount.canonical().into())
            }
            _ => value.clone(),
        }
    }

    /// Whether the API server sends the field even if it is null or an empty list.
    fn always_sends(&self, name: &str) -> bool {
        self.is_built_in && self.body.at(&["properties", name]).get("zero") == Some(Json::null())
    }

    /// Whether a field with this value is dropped.
    pub fn omits(&self, value: &Json) -> bool {
        match value.view() {
            View::Null => self.is_known() && !self.is_set("nullable"),
            View::Array([]) => self.is_built_in,
            View::Object([]) => self.is_built_in && self.body.get("additionalProperties").is_some(),
            View::Bool(false) => self.is_set("omitempty"),
            View::String(text) => text.is_empty() && self.is_set("omitempty"),
            _ => value.as_i64() == Some(0) && self.is_set("omitempty"),
        }
    }

    fn fill_defaults(&self, value: &mut Json) {
        if self.is_known() && value.is_array() {
            let entry = self.entry();
            value.items_mut().into_iter().flatten().for_each(|item| entry.fill_defaults(item));
        } else if self.is_known() && value.is_object() {
            self.fill_own_defaults(value);
            let parts =
                value.fields_mut().into_iter().flatten().filter(|(_, field)| field.is_array() || field.is_object());
            parts.for_each(|(key, field)| self.field(key).into_iter().for_each(|schema| schema.fill_defaults(field)));
        }
    }

    fn fill_own_defaults(&self, object: &mut Json) {
        if !object.is_object() {
            return;
        }
        for rule in self.overlay.iter().flat_map(|overlay| &overlay.defaults) {
            rule.apply(object);
        }
        let marker = if self.is_built_in { "zero" } else { "default" };
        for (name, property) in self.properties() {
            if let Some(default) = property.get(marker).filter(|_| object.get(name).is_none()) {
                object.set_at(&[name], default.clone());
            }
        }
    }
}

impl DefaultRule {
    fn apply(&self, object: &mut Json) {
        if !self.when.holds(object) {
            return;
        }
        for base in self.each.locate(object, &Pointer::default()) {
            for (path, value) in self.writes.iter().filter(|_| base.read(object).is_object()).collect::<Vec<_>>() {
                let field = base.join(&path.fixed_start());
                let source = |path: &Path| base.join(&path.fixed_start()).read(object).clone();
                let writes = match value {
                    DefaultValue::Fixed(value) => vec![(field, value.clone())],
                    DefaultValue::Copy(path) => {
                        Vec::from_iter(Some((field, source(path))).filter(|(_, value)| !value.is_null()))
                    }
                    DefaultValue::TotalRequest(name) => {
                        let total = total_request(base.read(object).field("spec"), name);
                        Vec::from_iter(total.map(|total| (field, total.canonical().into())))
                    }
                    DefaultValue::CopyKeys(path) => source(path)
                        .fields()
                        .iter()
                        .map(|(key, value)| (field.key(key.clone()), value.clone()))
                        .collect(),
                };
                for (field, value) in writes {
                    if self.replaces || field.read(object).is_null() {
                        field.put(object, Some(value).filter(|value| !value.is_null()));
                    }
                }
            }
        }
    }
}
