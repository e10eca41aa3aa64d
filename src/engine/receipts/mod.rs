//! Receipts on objects: where they are, what they say of an object, and how new ones are made.
//!
//! Policies never see a receipt. It is taken out before they run, and a new one is put in afterwards.

mod attribution;
mod differences;
mod originals;
mod recorded;
mod recording;
mod stored;

pub use differences::{Difference, Loss, differences, includes};
pub use originals::{Originals, Resent};
pub use recorded::{Recorded, add_earlier, follow, nearest, take_off};
pub use stored::{Drift, Given};

use std::cell::LazyCell;

use super::run::Run;
use crate::catalog::KindFacts;
use crate::json::{Json, Pointer, Text};
use crate::receipt::{ANNOTATION, Digest, Receipt};
use crate::review::{Authorship, Review};

const ANNOTATIONS: &[&str] = &["metadata", "annotations"];

/// The API server refuses an object whose annotations have more, keys included.
const ANNOTATION_BYTES: usize = 256 * 1024;

/// One receipt of an object.
#[derive(Clone)]
pub struct Held {
    /// The template that has it, or the root.
    pub holder: Pointer,
    pub text: Text,
    pub receipt: Receipt,
}

impl Held {
    /// When a server-side apply drops its last annotation, the API server removes the whole map. The author has not
    /// meant the receipt, and the rest of usher's changes are still there.
    fn pruned_from(&self, review: &Review) -> Option<Self> {
        let holder = follow(&self.holder, &review.old_object, &review.object)?;
        let is_pruned = holder.read(&review.object).at(ANNOTATIONS).is_unset()
            && Authorship::from_managed_fields(&review.object)
                .only_applies(review.request.str_at(&["options", "fieldManager"]));
        is_pruned.then(|| Self { holder, ..self.clone() })
    }
}

/// Those of a review's two objects.
#[derive(Default)]
pub struct Receipts {
    pub sent: Vec<Held>,
    pub stored: Vec<Held>,
}

impl Receipts {
    /// With the review that lacks them, if there are any.
    pub fn take_from(review: &Review, facts: &KindFacts<'_>) -> (Self, Option<Review>) {
        let [(object, mut sent), (old_object, stored)] =
            [&review.object, &review.old_object].map(|object| without_receipts(object, facts));
        sent.extend(stored.iter().filter_map(|held| held.pruned_from(review)));
        let bare = (!sent.is_empty() || !stored.is_empty()).then(|| review.with_objects(object, old_object));
        (Self { sent, stored }, bare)
    }
}

/// The root, and the templates whose schema has annotations.
fn holders(object: &Json, facts: &KindFacts<'_>) -> impl Iterator<Item = Pointer> {
    let keeps_annotations = |template: &Pointer| {
        facts.is_built_in() || facts.schema().at(&template.then(ANNOTATIONS).key(ANNOTATION)).is_some()
    };
    [Pointer::default()].into_iter().chain(facts.templates(object).into_iter().filter(keeps_annotations))
}

fn text_at<'a>(holder: &Pointer, object: &'a Json) -> Option<&'a Text> {
    holder.read(object).at(ANNOTATIONS).get(ANNOTATION)?.as_text()
}

/// An annotation that is no receipt stays, as any other of the author's.
pub fn without_receipts(object: &Json, facts: &KindFacts<'_>) -> (Json, Vec<Held>) {
    if object.is_null() {
        return (Json::NULL, Vec::new());
    }
    let held = holders(object, facts).filter_map(|holder| {
        let text = text_at(&holder, object)?.clone();
        Some(Held { receipt: Receipt::parse(&text)?, text, holder })
    });
    let (held, mut bare): (Vec<Held>, _) = (held.collect(), object.clone());
    held.iter().for_each(|held| put_text(&mut bare, &held.holder, None, facts));
    (bare, held)
}

fn put_text(object: &mut Json, holder: &Pointer, text: Option<Text>, facts: &KindFacts<'_>) {
    if let Some(text) = text {
        if let Some(holder) = holder.slot(object) {
            holder.set_at(&["metadata", "annotations", ANNOTATION], text.into());
        }
        return;
    }
    let (metadata, annotations) = (holder.then(&["metadata"]), holder.then(ANNOTATIONS));
    annotations.then(&[ANNOTATION]).remove(object);
    // The API server sends a built-in template's `metadata` even if it is empty.
    for map in [Some(annotations), (!facts.is_built_in()).then_some(metadata)].into_iter().flatten() {
        if map.read(object).is_unset() {
            map.remove(object);
        }
    }
}

/// The object with the receipts that `original` has, and no others.
pub fn with_receipts_of(original: &Json, object: &Json, facts: &KindFacts<'_>) -> Json {
    let mut result = object.clone();
    for holder in holders(object, facts) {
        let own = follow(&holder, object, original).and_then(|holder| text_at(&holder, original));
        if own != text_at(&holder, object) {
            put_text(&mut result, &holder, own.cloned(), facts);
        }
    }
    result
}

/// The receipt of the template in `other` that stands for this one of `object`.
pub fn counterpart_in<'a>(held: &'a [Held], holder: &Pointer, object: &Json, other: &Json) -> Option<&'a Held> {
    let holder = held.first().and_then(|_| follow(holder, object, other))?;
    held.iter().find(|held| held.holder == holder)
}

impl Run<'_> {
    /// As a receipt names it.
    pub fn kind_in_receipts(&self) -> Text {
        let kind = &self.review.kind;
        if self.facts.is_built_in() { kind.name.clone() } else { kind.unversioned().to_string().into() }
    }

    /// The entries that were written for this kind, as far as the object bears them out, and whether it does all.
    pub fn recorded_in<'h>(&self, held: impl IntoIterator<Item = &'h Held>, object: &Json) -> (Vec<Recorded>, bool) {
        let (mut found, mut is_complete) = (Vec::new(), true);
        for Held { holder, receipt, .. } in held {
            let (kind, authorship) = (self.kind_in_receipts(), Authorship::from_managed_fields(object));
            let is_as_given = LazyCell::new(|| {
                let mut digests = receipt.templates.iter().filter(|(own, _)| *own == kind);
                digests.any(|(_, digest)| *digest == Digest::of(&self.stored_form(holder, object)))
            });
            for entry in receipt.entries.iter().filter(|entry| entry.kind == kind) {
                let recorded = self.session.check_time().ok().and_then(|()| Recorded::find(entry, holder, object));
                is_complete &= recorded.is_some();
                found.extend(recorded.map(|each| Recorded {
                    is_proven: each.is_proven || *is_as_given || !authorship.has_a_manager(object, &each.field),
                    ..each
                }));
            }
        }
        (found, is_complete)
    }

    /// The result of the review with its receipts. `recorded` is all that they have to say for this kind, and `None`
    /// if they are to stay as they were sent.
    pub fn with_receipts(&self, receipts: &Receipts, bare: &Json, recorded: Option<Vec<Recorded>>) -> Json {
        let (sent, stored, mut object) = (&self.review.object, &self.review.old_object, bare.clone());
        let holders: Vec<Pointer> = holders(bare, &self.facts).collect();
        let mut by_holder = recorded.map(|recorded| group_by_holder(recorded, &holders));
        for holder in &holders {
            let as_sent = counterpart_in(&receipts.sent, holder, bare, sent);
            let as_stored = counterpart_in(&receipts.stored, holder, bare, stored);
            let is_as_in =
                |other: &Json| follow(holder, bare, other).is_some_and(|at| at.read(other) == holder.read(bare));
            let [sent_text, stored_text] = [as_sent, as_stored].map(|held| held.map(|held| held.text.clone()));
            let text = match by_holder.as_mut().and_then(Iterator::next) {
                None => sent_text,
                // A receipt alone never causes a rollout or a diff.
                Some(_) if !stored.is_null() && is_as_in(stored) => stored_text,
                // Another receipt than the stored one was made for this template: a second review, or an undo.
                Some(_)
                    if !holder.tokens().is_empty()
                        && sent_text != stored_text
                        && as_sent.is_some()
                        && is_as_in(sent) =>
                {
                    sent_text
                }
                Some(own) => {
                    let inherited = as_sent.or(as_stored.filter(|_| holder.tokens().is_empty()));
                    self.text_of(own, inherited, holder, bare)
                }
            };
            if text.is_some() {
                put_text(&mut object, holder, text, &self.facts);
            }
        }
        object
    }

    /// `None` if there is nothing to say, or no room.
    fn text_of(&self, mut own: Vec<Recorded>, earlier: Option<&Held>, holder: &Pointer, object: &Json) -> Option<Text> {
        if own.is_empty() && earlier.is_none() {
            return None;
        }
        let (kind, mut receipt) =
            (self.kind_in_receipts(), earlier.map(|held| held.receipt.clone()).unwrap_or_default());
        receipt.entries.retain(|entry| entry.kind != kind);
        receipt.templates.retain(|(own, _)| *own != kind);
        if !own.is_empty() && !holder.tokens().is_empty() {
            receipt.templates.push((kind, Digest::of(&self.stored_form(holder, object))));
        }
        own.sort_by(|left, right| left.field.cmp(&right.field));
        receipt.entries.extend(own.into_iter().map(Recorded::into_entry));
        let others = holder.read(object).at(ANNOTATIONS).fields().iter().filter(|(key, _)| key != ANNOTATION);
        let used: usize = others.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
        receipt.to_text().filter(|text| used + ANNOTATION.len() + text.len() <= ANNOTATION_BYTES).map(Text::from)
    }
}

/// One list for each holder, in their order.
fn group_by_holder(recorded: Vec<Recorded>, holders: &[Pointer]) -> std::vec::IntoIter<Vec<Recorded>> {
    let mut groups = vec![Vec::new(); holders.len()];
    for recorded in recorded {
        let position = holders.iter().position(|holder| holder.tokens() == recorded.holder());
        if let Some(group) = position.and_then(|position| groups.get_mut(position)) {
            group.push(recorded);
        }
    }
    groups.into_iter()
}
