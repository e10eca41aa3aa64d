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
        match (recorded.entry.was, self.digest(&recorded.field, &recorded.entry.field, value)) {
            (Original::Unrecorded, _) => Resent::Unknown,
            (then, now) if then == now => Resent::Original,
            (Original::Value(_), Original::Value(_)) => Resent::Other,
            (Original::InPart { part: then, .. }, Original::InPart { part: now, .. }) if then == now => Resent::Other,
            _ => Resent::Unknown,
        }
    }

    /// Ties the digests that were made for one of the earlier forms of this object to this one.
    pub fn renew(&self, recorded: &mut [Recorded], earlier: &[&Json]) {
        let earlier: Vec<_> = earlier.iter().map(|object| Originals::new(self.run, object)).collect();
        for Recorded { entry, field, .. } in recorded {
            let Original::InPart { part: then, with_value } = entry.was else { continue };
            let old = earlier.iter().filter_map(|each| each.mask(field, &entry.field)).find(|(part, _)| *part == then);
            if let Some(((_, old), (part, new))) = old.zip(self.mask(field, &entry.field)) {
                entry.was = Original::InPart { part, with_value: with_value ^ old ^ new };
            }
        }
    }

    /// The digest of the part around the field, and one that no receipt shows: without the object, a guess at a value
    /// cannot be checked.
    fn mask(&self, field: &Pointer, path: &Path) -> Option<(Digest, Digest)> {
        let mut parts = self.parts.borrow_mut();
        let [shown, hidden] = *parts.entry(self.part_around(field)?).or_insert_with_key(|part| self.digests(part));
        let names = Path(path.0.iter().filter(|segment| !matches!(segment, Segment::Index(_))).cloned().collect());
        Some((shown, Digest::of_bytes(format!("{hidden} {names}").as_bytes())))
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
