//! What an update may not change, and what it has left out of that.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::run::Run;
use crate::catalog::{Kind, Schema};
use crate::json::{FieldFinder, Json, Pointer, View};
use crate::scheduling::Toleration;
use crate::scheduling::affinity::Term;

impl Run<'_> {
    /// Where an update gets nothing new. The root stands for the whole object.
    pub fn frozen_parts(&self, update: &Json) -> Vec<Pointer> {
        let stored = &self.review.old_object;
        if self.review.kind.matches(&Kind::POD) || !stored.at(&["metadata", "deletionTimestamp"]).is_null() {
            return vec![Pointer::default()];
        }
        let mut frozen = self.facts.immutable_parts(stored);
        // A patch to a template that the update leaves alone would start a rollout that nobody asked for.
        frozen.extend(self.facts.pod_template().filter(|template| template.get(update) == template.get(stored)));
        frozen.push(Pointer::fixed(&["metadata", "name"]));
        frozen
    }
}

/// The update's value for the field under `key`, with what it omits taken from the stored one. What differs stays.
pub fn with_omitted(key: &str, update: &Json, stored: &Json) -> Json {
    match (update.view(), stored.view()) {
        _ if update == stored => update.clone(),
        (View::Null, _) => stored.clone(),
        (View::Object(own), View::Object(all)) => {
            let (mut own_fields, mut stored_fields) = (FieldFinder::new(own), FieldFinder::new(all));
            let merged = own.iter().enumerate().map(|(hint, (key, value))| {
                (
                    key.clone(),
                    stored_fields
                        .find(hint, key)
                        .map_or_else(|| value.clone(), |stored| with_omitted(key, value, stored)),
                )
            });
            let omitted = all.iter().enumerate().filter(|(hint, (key, _))| own_fields.find(*hint, key).is_none());
            Json::object(merged.chain(omitted.map(|(_, field)| field.clone())))
        }
        (View::Array(own), View::Array(all)) => match key {
            "tolerations" => with_omitted_tolerations(own, all),
            "nodeSelectorTerms" => if is_narrowing(own, all) { stored } else { update }.clone(),
            _ => with_omitted_entries(key, own, all).unwrap_or_else(|| update.clone()),
        },
        _ => update.clone(),
    }
}

/// In the stored order, with the update's own additions last. Seconds may change, so they are the update's.
fn with_omitted_tolerations(own: &[Json], stored: &[Json]) -> Json {
    let mut positions: HashMap<_, VecDeque<usize>> = HashMap::new();
    for (position, entry) in own.iter().enumerate() {
        positions.entry(Toleration::from_json(entry).identity()).or_default().push_back(position);
    }
    let partner = |entry| positions.get_mut(&Toleration::from_json(entry).identity())?.pop_front();
    let partners: Vec<Option<usize>> = stored.iter().map(partner).collect();
    if partners.iter().all(Option::is_some) {
        return own.iter().cloned().collect();
    }
    let kept = stored.iter().zip(partners).map(|(entry, partner)| partner.and_then(|at| own.get(at)).unwrap_or(entry));
    let additions: BTreeSet<usize> = positions.into_values().flatten().collect();
    kept.chain(additions.into_iter().filter_map(|at| own.get(at))).cloned().collect()
}

/// Whether pins and requirements could have made the stored terms out of the update's.
fn is_narrowing(own: &[Json], stored: &[Json]) -> bool {
    // Every term is compared with every other. This is room for the largest pin on a manifest of ordinary size.
    const MOST_PAIRED_BYTES: usize = 2_000_000_000;
    let size = |terms: &[Json]| terms.iter().map(|term| term.to_string().len()).sum::<usize>();
    if size(own).saturating_mul(size(stored)) > MOST_PAIRED_BYTES {
        return false;
    }
    let (own, stored): (Vec<_>, Vec<_>) =
        (own.iter().filter_map(Term::from_json).collect(), stored.iter().filter_map(Term::from_json).collect());
    stored.iter().all(|term| own.iter().any(|origin| term.includes(origin)))
        && own.iter().all(|origin| origin.named_node().is_some() || stored.iter().any(|term| term.includes(origin)))
}

/// `None` unless the update's entries are among the stored ones, in their order.
fn with_omitted_entries(key: &str, own: &[Json], stored: &[Json]) -> Option<Json> {
    let mut unpaired = own.iter().peekable();
    let merge = |entry: &Json| {
        let merged =
            unpaired.peek().map(|next| (Schema::any().is_same_entry(key, next, entry), with_omitted("", next, entry)));
        match merged {
            Some((is_same, merged)) if is_same || merged == *entry => unpaired.next().map_or(Json::NULL, |_| merged),
            _ => entry.clone(),
        }
    };
    let merged = stored.iter().map(merge).collect();
    unpaired.next().is_none().then_some(merged)
}
