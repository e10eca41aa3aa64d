//! What the API server would do with a value that a step is about to write. usher sends no patch that it knows will be
//! dropped or refused.

use std::cell::LazyCell;

use super::Error;
use crate::catalog::{Fault, KindFacts, Problem, Schema};
use crate::json::{Json, Pointer};
use crate::message::Message;

#[derive(Clone, Copy)]
pub struct SchemaFit<'a> {
    /// Of the whole object.
    pub schema: Schema<'a>,
    /// If not, the cluster may know more fields and values than the schema does.
    is_complete: bool,
    is_built_in: bool,
}

impl<'a> SchemaFit<'a> {
    pub fn new(facts: &KindFacts<'a>) -> Self {
        Self { schema: facts.schema(), is_complete: facts.schema_is_complete(), is_built_in: facts.is_built_in() }
    }

    /// For a write that is known to fit.
    pub fn unchecked() -> Self {
        Self { schema: Schema::any(), is_complete: false, is_built_in: false }
    }

    pub fn at(&self, field: &Pointer) -> Schema<'a> {
        self.schema.at(field).unwrap_or(Schema::any())
    }

    /// The fields that would be dropped: this one, or parts of its value.
    pub fn dropped(&self, field: &Pointer, value: &Json) -> Vec<Pointer> {
        if !self.is_complete {
            return Vec::new();
        }
        match self.schema.at(field) {
            None => vec![field.clone()],
            Some(own) => {
                let problems = own.problems(value).into_iter();
                problems
                    .filter(|problem| matches!(problem.fault, Fault::UnknownField(_)))
                    .map(|problem| field.join(&problem.field))
                    .collect()
            }
        }
    }

    /// A missing field is no error, since a later step or webhook may add it.
    pub fn check(&self, field: &Pointer, value: &Json) -> Result<(), Error> {
        if !self.schema.is_known() {
            return Ok(());
        }
        let refusal = |Problem { field: part, fault }| match fault {
            Fault::WrongType(need) if self.is_complete || self.is_built_in => Some((field.join(&part), need)),
            Fault::WrongValue(need) if self.is_complete => Some((field.join(&part), need)),
            _ => None,
        };
        let Some((part, need)) = self.at(field).problems(value).into_iter().find_map(refusal) else { return Ok(()) };
        Err(Error::policy(Message::new(
            "the value does not fit the field: {} has to be {}",
            &[&part, &Message::public(need)],
        )))
    }

    /// Whether this list entry has every field that it needs.
    pub fn is_whole(&self, entry: &Pointer, object: &Json) -> bool {
        let schema = self.at(entry);
        let stored = schema.as_stored(entry.read(object));
        let is_given = |name| stored.get(name).zip(schema.field(name)).is_some_and(|(value, own)| !own.is_zero(value));
        schema.required_fields().all(is_given)
    }

    /// Why the API server would refuse the fields around this one in `after`, if it would not in `before`.
    pub fn new_refusal(&self, field: &Pointer, before: &Json, after: impl FnOnce() -> Json) -> Option<&'static str> {
        let (after, mut schema, mut holder) = (LazyCell::new(after), self.schema, Pointer::default());
        for token in field.tokens() {
            (schema, holder) = (schema.child(token)?, holder.join(&Pointer::from_iter([token.clone()])));
            if schema.refuses_combinations()
                && let Some(reason) = schema.new_refusal(holder.read(before), holder.read(&after))
            {
                return Some(reason);
            }
        }
        None
    }

    /// The value around this field, or the field itself, in which some amounts may not exceed others.
    pub fn bounded_holder(&self, field: &Pointer) -> Option<Pointer> {
        let mut schema = self.schema;
        let length = field
            .tokens()
            .iter()
            .map_while(|token| schema.child(token).inspect(|child| schema = *child))
            .position(|own| own.has_bounded_amounts())?;
        Some(field.tokens().iter().take(length + 1).cloned().collect())
    }

    /// Each amount under the holder that exceeds its bound, with that bound.
    pub fn excessive_amounts(&self, holder: &Pointer, value: &Json) -> Vec<[Pointer; 2]> {
        self.at(holder)
            .excessive_amounts(value)
            .into_iter()
            .map(|pair| pair.map(|amount| holder.join(&amount)))
            .collect()
    }
}
