//! Digests of the values that usher has replaced or removed, by which they are known when the author sends them again.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use super::recorded::Recorded;
use crate::catalog::Kind;
use crate::catalog::pod_spec::{CHANGED_IN_A_POD, CHANGED_IN_A_TEMPLATE};
use crate::engine::disclosure::may_hold_a_credential;
use crate::engine::run::Run;
use crate::field_path::{Path, Segment};
use crate::json::{Json, Pointer};
use crate::receipt::{Digest, Original};

/// What a sent value is, where usher has replaced or removed one.
#[derive(Clone, Copy, PartialEq)]
pub enum Resent {
    Original,
    Other,
    Unknown,
}

/// Those of one object.
pub struct Originals<'a> {
    run: &'a Run<'a>,
    /// With usher's changes.
    object: &'a Json,
    as_stored: OnceCell<Json>,
    parts: RefCell<BTreeMap<Pointer, [Digest; 2]>>,
}

impl<'a> Originals<'a> {
    pub fn new(run: &'a Run<'a>, object: &'a Json) -> Self {
        Self { run, object, as_stored: OnceCell::new(), parts: RefCell::default() }
    }

    /// `path` is how the receipt names the field.
    pub fn digest(&self, field: &Pointer, path: &Path, value: &Json) -> Original {
        if self.run.review.kind.matches(&Kind::SECRET) || may_hold_a_credential(field) {
            return Original::Unrecorded;
        } else if self.run.is_public(field) {
            return Original::Value(Digest::of(value));
        }
        let masked = |(part, mask)| Original::InPart { part, with_value: Digest::of(value) ^ mask };
        self.mask(field, path).map_or(Original::Unrecorded, masked)
    }

    /// Whether this is the value that the field had before.
    pub fn compare(&self, recorded: &Recorded, value: &Json) -> Resent {
        let Recorded { entry, field, .. } = recorded;
        let is_original = match (entry.was, self.digest(field, &entry.field, value)) {
            (Original::Value(then), Original::Value(now)) => Some(then == now),
            (Original::InPart { part, with_value }, Original::InPart { .. }) => {
                self.mask_shown_as(part, field, &entry.field).map(|mask| Digest::of(value) ^ mask == with_value)
            }
            _ => None,
        };
        is_original.map_or(Resent::Unknown, |is_original| if is_original { Resent::Original } else { Resent::Other })
    }

    /// Ties the digests that were made for one of the earlier forms of this object to this one.
    pub fn renew(&self, recorded: &mut [Recorded], earlier: &[&Json]) {
        let earlier: Vec<_> = earlier.iter().map(|object| Originals::new(self.run, object)).collect();
        for Recorded { entry, field, .. } in recorded {
            let Original::InPart { part: then, with_value } = entry.was else { continue };
            let old = earlier.iter().find_map(|each| each.mask_shown_as(then, field, &entry.field));
            if let Some((old, (part, new))) = old.zip(self.mask(field, &entry.field))
                && self.mask_shown_as(then, field, &entry.field).is_none()
            {
                entry.was = Original::InPart { part, with_value: with_value ^ old ^ new };
            }
        }
    }

    /// The digest of the part around the field, and one that no receipt shows: without the object, a guess at a value
    /// cannot be checked.
    fn mask(&self, field: &Pointer, path: &Path) -> Option<(Digest, Digest)> {
        Some(self.mask_by(self.part_around(field)?, path))
    }

    /// The hidden digest of the part that has this shown one. Once no policy names a custom kind, its schema is not
    /// read, and any parent of the field may be the immutable part of that time.
    fn mask_shown_as(&self, shown: Digest, field: &Pointer, path: &Path) -> Option<Digest> {
        let lengths = if self.run.facts.is_built_in() { 0..0 } else { 1..field.tokens().len() };
        let parents = lengths.map(|length| field.tokens().iter().take(length).cloned().collect());
        let mut masks = self.part_around(field).into_iter().chain(parents).map(|part| self.mask_by(part, path));
        masks.find(|(own, _)| *own == shown).map(|(_, hidden)| hidden)
    }

    fn mask_by(&self, part: Pointer, path: &Path) -> (Digest, Digest) {
        let mut parts = self.parts.borrow_mut();
        let [shown, hidden] = *parts.entry(part).or_insert_with_key(|part| self.digests(part));
        let names = Path(path.0.iter().filter(|segment| !matches!(segment, Segment::Index(_))).cloned().collect());
        (shown, Digest::of_bytes(format!("{hidden} {names}").as_bytes()))
    }

    /// The template or the immutable part that holds the field, or else the object's `spec`.
    fn part_around(&self, field: &Pointer) -> Option<Pointer> {
        let facts = &self.run.facts;
        let parts = facts.templates(self.object).into_iter().chain(facts.immutable_parts(self.object));
        parts.chain([Pointer::fixed(&["spec"])]).find(|part| part.contains(field) && part != field)
    }

    /// They leave out what may change in the part without a review.
    fn digests(&self, part: &Pointer) -> [Digest; 2] {
        let is_pod = self.run.review.kind.matches(&Kind::POD);
        let left_out = [CHANGED_IN_A_TEMPLATE, if is_pod { CHANGED_IN_A_POD } else { &[] }].concat();
        let part = part.read(self.as_stored.get_or_init(|| self.run.facts.schema().as_stored(self.object)));
        [Digest::of_all(&[part], &left_out), Digest::of_all(&[part, Json::null()], &left_out)]
    }
}
