//! Writes that would make a valid object invalid: a limit below its request, or fields that exclude each other.

use super::Editor;
use crate::engine::Error;
use crate::engine::claims::StepWriter;
use crate::json::{Json, Pointer};
use crate::message::Message;
use crate::policy::OnConflict;

impl<'a> Editor<'a> {
    /// What may be written of a value. A default gives way, with a warning. What a step insists on is checked at the end
    /// of the pass, since another step may yet change the other field.
    pub(super) fn valid_part(
        &mut self,
        by: StepWriter<'a>,
        field: &Pointer,
        value: Json,
        on_conflict: OnConflict,
    ) -> Json {
        let (fit, present) = (self.fit(by), field.read(&self.object).clone());
        if !fit.schema.is_known() || present == value {
            return value;
        }
        if on_conflict != OnConflict::Keep {
            self.insisted.push((field.clone(), by));
            return value;
        }
        let changed = || {
            let mut object = self.object.clone();
            field.put(&mut object, Some(value.clone()));
            object
        };
        if let Some(reason) = fit.new_refusal(field, &self.object, changed) {
            self.warn(by, Message::new("left out {}: {}", &[field, &reason]));
            return present;
        }
        Some(self.within_bounds(by, field, value)).filter(|value| !value.is_null()).unwrap_or(present)
    }

    /// Null if nothing is left of the value.
    fn within_bounds(&mut self, by: StepWriter<'a>, field: &Pointer, mut value: Json) -> Json {
        let fit = self.fit(by);
        let Some((holder, rest)) =
            fit.bounded_holder(field).and_then(|holder| Some((holder.clone(), field.below(&holder)?)))
        else {
            return value;
        };
        let mut trial = holder.read(&self.object).clone();
        rest.put(&mut trial, Some(value.clone()));
        for [amount, bound] in fit.excessive_amounts(&holder, &trial) {
            for (own, part) in [&amount, &bound].into_iter().filter_map(|own| Some((own, own.below(field)?))) {
                let present = own.get(&self.object).cloned();
                if part.get(&value) == present.as_ref() {
                    continue;
                } else if part.tokens().is_empty() {
                    value = present.unwrap_or_default();
                } else {
                    part.put(&mut value, present);
                }
                self.warn(by, Message::new("left out {}: {} may not exceed {}", &[own, &amount, &bound]));
            }
        }
        if value.is_unset() { Json::NULL } else { value }
    }

    /// The steps that have insisted on something that the API server would refuse.
    pub fn invalid_writes(&self) -> Vec<(StepWriter<'a>, Error)> {
        let error = |(field, by): &(Pointer, StepWriter<'a>)| {
            let fit = self.fit(*by);
            let excess = fit
                .bounded_holder(field)
                .and_then(|holder| fit.excessive_amounts(&holder, holder.read(&self.object)).pop());
            let message =
                excess.map(|[amount, bound]| Message::new("{} would exceed {}", &[&amount, &bound])).or_else(|| {
                    let reason = fit.new_refusal(field, &self.received, || self.object.clone())?;
                    Some(Message::new("the API server would refuse {}: {}", &[field, &reason]))
                });
            Some((*by, Error::policy(message?)))
        };
        self.insisted.iter().filter_map(error).collect()
    }
}
