//! Between [`Json`] and regorus's values.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use regorus::Value;
use regorus::value::Object;
use serde_json::Number;

use super::reach::{Reach, Reaches};
use super::{Error, bytes};
use crate::json::{Json, MAX_DEPTH, Text, View};
use crate::message::Message;

/// The arrays and objects of a review that were converted, by the addresses of their entries and of their reach.
/// Holding both keeps those addresses from being reused, and makes whoever writes to the [`Json`] copy it first.
#[derive(Default)]
pub struct Memo {
    values: RefCell<HashMap<(usize, usize), (Json, Value)>>,
    reaches: RefCell<HashMap<usize, Arc<Reaches>>>,
}

impl Memo {
    /// So many levels of a value are remembered, as other policies read its parts, or it again after a small change.
    const LEVELS: usize = 3;

    /// Converts what can be reached, and leaves out the rest.
    pub fn convert(&self, input: &Json, reaches: &Arc<Reaches>) -> Result<Value, Error> {
        self.reaches.borrow_mut().entry(Arc::as_ptr(reaches).addr()).or_insert_with(|| reaches.clone());
        self.levels(input, &reaches.input, Self::LEVELS)
    }

    fn levels(&self, json: &Json, reach: &Reach, levels: usize) -> Result<Value, Error> {
        let address = match json.view() {
            _ if !reach.has_all_entries() => None,
            View::Array(items @ [_, ..]) if levels > 0 => Some(items.as_ptr().addr()),
            View::Object(fields @ [_, ..]) if levels > 0 => Some(fields.as_ptr().addr()),
            _ => None,
        };
        let key = address.map(|address| (address, if reach.is_whole { 0 } else { std::ptr::from_ref(reach).addr() }));
        if let Some(known) = key.and_then(|key| self.values.borrow().get(&key).map(|(_, value)| value.clone())) {
            return Ok(known);
        }
        let levels = if json.is_array() { 0 } else { levels - usize::from(key.is_some()) };
        let value = one_level(json, reach, &mut Levels(self, levels))?;
        self.values.borrow_mut().extend(key.map(|key| (key, (json.clone(), value.clone()))));
        Ok(value)
    }
}

/// How the parts of a value are converted.
trait Parts {
    fn part(&mut self, json: &Json, reach: &Reach) -> Result<Value, Error>;

    fn text(&mut self, text: &str) -> Value {
        text.into()
    }
}

struct Levels<'a>(&'a Memo, usize);

impl Parts for Levels<'_> {
    fn part(&mut self, json: &Json, reach: &Reach) -> Result<Value, Error> {
        self.0.levels(json, reach, self.1)
    }
}

/// Converts the objects of a list. They are much alike, so equal strings and equal parts are made once.
#[derive(Default)]
pub struct Sharing {
    strings: HashSet<Arc<str>>,
    /// By their JSON text.
    whole_parts: HashMap<Text, Value>,
}

impl Sharing {
    /// When a table is full it starts again, and what is common soon comes back.
    const MOST_ENTRIES: usize = 14_000;

    /// Leaves the JSON as compact as it was.
    pub fn convert(&mut self, json: &Json, reach: &Reach) -> Result<Value, Error> {
        let text = json.source_text().filter(|_| reach.is_whole);
        if let Some(known) = text.and_then(|text| self.whole_parts.get(text)) {
            return Ok(known.clone());
        }
        let value = one_level(&json.opened_apart(), reach, self)?;
        if self.whole_parts.len() >= Self::MOST_ENTRIES {
            self.whole_parts.clear();
        }
        self.whole_parts.extend(text.map(|text| (text.clone(), value.clone())));
        Ok(value)
    }
}

impl Parts for Sharing {
    fn part(&mut self, json: &Json, reach: &Reach) -> Result<Value, Error> {
        self.convert(json, reach)
    }

    fn text(&mut self, text: &str) -> Value {
        if let Some(known) = self.strings.get(text) {
            return Value::String(known.clone());
        }
        if self.strings.len() >= Self::MOST_ENTRIES {
            self.strings.clear();
        }
        let new = Arc::<str>::from(text);
        self.strings.insert(new.clone());
        Value::String(new)
    }
}

pub fn from_json(json: &Json) -> Result<Value, Error> {
    Memo::default().levels(json, &Reach::whole(), 0)
}

fn one_level(json: &Json, reach: &Reach, parts: &mut impl Parts) -> Result<Value, Error> {
    Ok(match json.view() {
        View::Null => Value::Null,
        View::Bool(value) => value.into(),
        View::Number(number) => (number.as_i64().map(Value::from))
            .or_else(|| number.as_u64().map(Value::from))
            .unwrap_or_else(|| number.as_f64().unwrap_or_default().into()),
        View::String(text) => parts.text(text),
        View::Array(items) => {
            let mut values = Vec::with_capacity(if reach.has_all_entries() { items.len() } else { 0 });
            for (item, reach) in reach.items_of(json) {
                values.push(parts.part(item, reach)?);
            }
            values.into()
        }
        View::Object(_) => {
            let field = |(key, field, reach): (&Text, _, _)| Ok((parts.text(key), parts.part(field, reach)?));
            reach.fields_of(json).map(field).collect::<Result<Object, Error>>()?.into()
        }
        View::Opaque(_) => {
            return Err(Error::policy(Message::new(
                "Rego cannot read a value that is nested over {} levels deep, or a number out of range",
                &[&usize::from(MAX_DEPTH)],
            )));
        }
    })
}

/// The entries of an array or a set.
pub fn entries(value: &Value) -> Option<Box<dyn Iterator<Item = &Value> + '_>> {
    match value {
        Value::Array(items) => Some(Box::new(items.iter())),
        Value::Set(items) => Some(Box::new(items.iter_sorted())),
        _ => None,
    }
}

/// The nearest float, also to an integer that has no exact one.
pub fn float(value: &Value) -> Option<f64> {
    let number = value.as_number().ok()?;
    number.as_f64().or_else(|| number.format_decimal().parse().ok())
}

/// For a value that `limits::size` has accepted. As in OPA, a key that is not a string becomes its JSON text.
pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Null | Value::Undefined => Json::NULL,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => (number.as_i64().map(Number::from))
            .or_else(|| number.as_u64().map(Number::from))
            .or_else(|| float(value).and_then(Number::from_f64))
            .map_or(Json::NULL, Json::from),
        Value::String(text) => Json::from(&*bytes::replaced(text)),
        Value::Array(_) | Value::Set(_) => entries(value).into_iter().flatten().map(to_json).collect(),
        Value::Object(fields) => Json::object(fields.iter_sorted().map(|(key, field)| {
            (
                key.as_string().map_or_else(|_| to_json(key).to_string(), |key| bytes::replaced(key).into()),
                to_json(field),
            )
        })),
    }
}
