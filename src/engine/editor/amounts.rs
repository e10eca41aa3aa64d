//! Amounts that may not exceed others, as a request may not exceed its limit.

use super::Editor;
use crate::engine::Error;
use crate::engine::claims::StepWriter;
use crate::json::{Json, Pointer};
use crate::message::Message;
use crate::policy::OnConflict;

impl<'a> Editor<'a> {
    /// A default never makes a valid object invalid, so it gives way where a limit would be below a request. What a
    /// step insists on is checked at the end of the pass, since another step may yet change the other amount.
    pub(super) fn within_bounds(
        &mut self,
        by: StepWriter<'a>,
        field: &Pointer,
        mut value: Json,
        on_conflict: OnConflict,
    ) -> Json {
        let fit = self.fit(by);
        let Some((holder, rest)) =
            fit.bounded_holder(field).and_then(|holder| Some((holder.clone(), field.below(&holder)?)))
        else {
            return value;
        };
        if on_conflict != OnConflict::Keep {
            self.insisted.extend((*field.read(&self.object) != value).then_some((holder, by)));
            return value;
        }
        let mut trial = holder.read(&self.object).clone();
        rest.put(&mut trial, Some(value.clone()));
        for [amount, bound] in fit.excessive_amounts(&holder, &trial) {
            for own in [&amount, &bound].into_iter().filter(|own| field.contains(own)) {
                let present = own.get(&self.object).cloned();
                match own.below(field).filter(|part| !part.tokens().is_empty()) {
                    Some(part) => drop(part.put(&mut value, present)),
                    None => value = present.unwrap_or_default(),
                }
                self.warn(by, Message::new("left out {}: {} may not exceed {}", &[own, &amount, &bound]));
            }
        }
        if value.is_unset() { field.read(&self.object).clone() } else { value }
    }

    /// The steps whose amounts the API server would refuse.
    pub fn excessive_amounts(&self) -> Vec<(StepWriter<'a>, Error)> {
        let error = |(holder, by): &(Pointer, StepWriter<'a>)| {
            let [amount, bound] = self.fit(*by).excessive_amounts(holder, holder.read(&self.object)).pop()?;
            Some((*by, Error::policy(Message::new("{} would exceed {}", &[&amount, &bound]))))
        };
        self.insisted.iter().filter_map(error).collect()
    }
}
