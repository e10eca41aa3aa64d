//! Text about a request, which knows who may read each of its parts.
//!
//! Everything that usher says about a request is a [`Message`], and [`Message::shown_to`] is the only way to get its
//! text. A template takes no `String` and no JSON, so a value gets in only with a decision on who may read it.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::ops::Range;

use crate::json::Pointer;

const WITHHELD: &str = "(withheld)";

/// Who reads a message. Each may read what those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Audience {
    /// The readers of logs, audit annotations, reports and plans.
    Anyone,
    /// Whoever sent the object: the API server's client, or the user of `eval`, `explain` and `test`.
    Requester,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Message {
    text: String,
    /// In the order of the text. They do not overlap.
    restricted: Vec<Restricted>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Restricted {
    range: Range<usize>,
    /// `None` if nobody may read it. It still tells two messages apart.
    reader: Option<Audience>,
    /// Whether it is a value that may have been computed from a Secret.
    is_value: bool,
    /// What the others read.
    substitute: Cow<'static, str>,
}

/// What can stand for a `{}` in a template.
pub trait Part {
    fn append_to(&self, message: &mut Message);
}

impl Message {
    /// The template, with each `{}` replaced by the next part.
    pub fn new(template: &'static str, parts: &[&dyn Part]) -> Self {
        let mut message = Self { text: String::with_capacity(template.len() + 48 * parts.len()), ..Self::default() };
        let mut parts = parts.iter();
        for (position, literal) in template.split("{}").enumerate() {
            if let Some(part) = (position > 0).then(|| parts.next()).flatten() {
                part.append_to(&mut message);
            }
            message.text += literal;
        }
        message
    }

    /// Text that holds nothing but usher's words, what a policy file says, labels, and placement and storage fields.
    pub fn public(text: impl Into<String>) -> Self {
        Self { text: text.into(), restricted: Vec::new() }
    }

    /// Text that may hold a value of the request or of the cluster.
    pub fn value(text: impl Into<String>, reader: Audience) -> Self {
        Self::restricted(text.into(), reader, true)
    }

    /// An author's words that may quote a Secret.
    pub fn for_requester(text: impl Into<String>) -> Self {
        Self::restricted(text.into(), Audience::Requester, false)
    }

    fn restricted(text: String, reader: Audience, is_value: bool) -> Self {
        let part = Restricted { range: 0..text.len(), reader: Some(reader), is_value, substitute: WITHHELD.into() };
        Self { text, restricted: vec![part] }
    }

    /// Says what is read in place of the restricted parts.
    pub fn or_else(mut self, substitute: &Message) -> Self {
        for part in &mut self.restricted {
            part.substitute = substitute.shown_to(Audience::Anyone).into_owned().into();
        }
        self
    }

    /// For when a Secret was at hand. The requester is no exception, as the API server copies a denial into its audit
    /// log.
    pub fn withhold_values(&mut self) {
        self.restricted.iter_mut().filter(|part| part.is_value).for_each(|part| part.reader = None);
    }

    pub fn shown_to(&self, audience: Audience) -> Cow<'_, str> {
        let mut hidden = self.restricted.iter().filter(|part| part.reader.is_none_or(|reader| audience < reader));
        let Some(first) = hidden.next() else { return self.text.as_str().into() };
        let (mut shown, mut done) = (String::new(), 0);
        for Restricted { range, substitute, .. } in [first].into_iter().chain(hidden) {
            shown.extend([self.text.get(done..range.start).unwrap_or_default(), substitute]);
            done = range.end;
        }
        (shown + self.text.get(done..).unwrap_or_default()).into()
    }

    fn append(&mut self, public: impl Display) {
        // Writing to a string cannot fail.
        let _ = write!(self.text, "{public}");
    }
}

impl From<&'static str> for Message {
    fn from(text: &'static str) -> Self {
        Self::public(text)
    }
}

impl Part for Message {
    fn append_to(&self, message: &mut Message) {
        let start = message.text.len();
        let moved =
            |part: &Restricted| Restricted { range: start + part.range.start..start + part.range.end, ..part.clone() };
        message.restricted.extend(self.restricted.iter().map(moved));
        message.text += &self.text;
    }
}

/// Makes types into parts that anyone may read.
macro_rules! public_parts {
    ($($type:ty),*) => {$(
        impl Part for $type {
            fn append_to(&self, message: &mut Message) {
                message.append(self);
            }
        }
    )*};
}

public_parts!(&'static str, usize, Pointer);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_audience_reads_its_own_parts_through_any_nesting() {
        let own = Message::value("é{}", Audience::Requester).or_else(&"a value".into());
        let inner = Message::new("{} is {}", &[&Pointer::fixed(&["a", "b"]), &own]);
        let (label, words) = (Message::value("web", Audience::Anyone), Message::for_requester("no"));
        let mut whole = Message::new("{}, not {}: {}", &[&inner, &label, &words]);
        assert_eq!(whole.shown_to(Audience::Requester), "a.b is é{}, not web: no");
        assert_eq!(whole.shown_to(Audience::Anyone), "a.b is a value, not web: (withheld)");
        whole.withhold_values();
        assert_eq!(whole.shown_to(Audience::Requester), "a.b is a value, not (withheld): no");
    }
}
