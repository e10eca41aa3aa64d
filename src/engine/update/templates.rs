//! Pod templates that may change. An edited one is decided afresh, and any other starts no rollout.

use super::Update;
use crate::engine::owner_selector::leaving;
use crate::engine::receipts::{follow, take_off};
use crate::json::{Json, Pointer};
use crate::scheduling::Selector;

impl Update<'_> {
    pub(super) fn decide_templates(&mut self, immutable: &[Pointer]) {
        let (sent, stored) = (self.versions.sent, self.versions.stored);
        for template in self.run.facts.templates(sent) {
            if immutable.iter().any(|part| part.contains(&template)) {
                continue;
            }
            match follow(&template, sent, stored).filter(|earlier| self.keeps_the_stored(&template, earlier)) {
                Some(earlier) => {
                    template.put(&mut self.object, earlier.get(stored).cloned());
                    self.writable.close(template);
                }
                None => self.writable.open(template),
            }
        }
    }

    fn keeps_the_stored(&self, template: &Pointer, earlier: &Pointer) -> bool {
        let (versions, standing) = (&self.versions, &self.standing);
        let is_stored = |object: &Json| template.read(object) == earlier.read(versions.stored);
        // Two templates can differ in nothing but what usher has replaced or removed.
        let has_other_originals = || {
            let mut lost =
                versions.carried.iter().filter(|each| template.contains(&each.field) && !each.entry.is_reversible());
            lost.any(|each| !versions.recorded_at(earlier).any(|stored| stored.entry == each.entry))
        };
        let is_unchanged = || {
            (template.read(&versions.authors_sent) == earlier.read(&versions.authors_stored) && !has_other_originals())
                || versions.as_created_unless_recorded(earlier, &[]).is_some_and(is_stored)
        };
        // To send an object anew with the labels of another pool is to ask for that pool.
        let is_moved = || versions.recorded_at(earlier).any(|each| standing.is_left(&each.entry.policy));
        let is_immutable = versions.recorded_at(earlier).any(|each| each.entry.is_immutable);
        is_stored(versions.sent)
            || ((is_immutable || (!standing.selecting().is_empty() && !is_moved())) && is_unchanged())
    }

    /// A workload's selector cannot lose a label that usher gave it, so its template keeps that label too.
    pub(super) fn keep_labels_of_the_selector(&mut self) -> Vec<Pointer> {
        let (stored, facts, mut kept) = (self.versions.stored, &self.run.facts, Vec::new());
        for template in facts.templates(stored) {
            let (labels, Some((spec, _))) = (template.then(&["metadata", "labels"]), template.split_last()) else {
                continue;
            };
            if self.versions.recorded_at(&labels).next().is_none() || !self.writable.allows(&labels) {
                continue;
            }
            let selector = Selector::from_json(spec.read(&self.object).field("selector")).unwrap_or_default();
            let authors = take_off(&self.object, &self.versions.carried_by(&self.object), facts);
            for label in
                leaving(&selector, labels.read(stored), labels.read(&authors)).into_iter().map(|key| labels.key(key))
            {
                let resent = || self.versions.resent.iter().any(|each| each.field == label);
                if self.versions.recorded_at(&label).next().is_some() && (label.get(&authors).is_none() || resent()) {
                    label.put(&mut self.object, label.get(stored).cloned());
                    kept.push(label);
                }
            }
        }
        kept
    }
}
