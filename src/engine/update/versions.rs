//! The stored and the sent object, and their authors' versions.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use crate::catalog::KindFacts;
use crate::catalog::pod_spec::CONTAINER_LISTS;
use crate::engine::mutation::Mutated;
use crate::engine::receipts::{
    Difference, Held, Loss, Originals, Receipts, Recorded, Resent, counterpart_in, differences, nearest, take_off,
};
use crate::engine::run::{Requests, Run};
use crate::engine::writable::Writable;
use crate::field_path::Path;
use crate::json::{Json, Pointer, Token};
use crate::policy::Mode;
use crate::receipt::{Action, Digest, Original};
use crate::review::Authorship;

pub struct Versions<'a> {
    run: &'a Run<'a>,
    receipts: &'a Receipts,
    pub sent: &'a Json,
    pub stored: &'a Json,
    /// The entries of the stored object.
    pub recorded: Vec<Recorded>,
    /// Those that the sent object has, with usher's value.
    pub carried: Vec<Recorded>,
    /// What only the sent object's own receipt says. It is passed on, for a second review, and decides nothing.
    pub only_sent: Vec<Recorded>,
    /// The stored entries for which the author has sent what usher replaced or removed.
    pub resent: Vec<Recorded>,
    /// Whether the receipts could be checked in full.
    is_certain: bool,
    pub authors_stored: Json,
    /// Where the author has sent an original again, it has what `authors_stored` has.
    pub authors_sent: Json,
    as_created: OnceCell<Json>,
}

impl<'a> Versions<'a> {
    pub fn new(run: &'a Run<'a>, receipts: &'a Receipts) -> Self {
        let (sent, stored) = (&run.review.object, &run.review.old_object);
        let (recorded, mut is_certain) = run.recorded_in(&receipts.stored, stored);
        let (mut carried, mut only_sent) = (Vec::new(), Vec::new());
        for held in &receipts.sent {
            let earlier = counterpart_in(&receipts.stored, &held.holder, sent, stored);
            if !held.holder.tokens().is_empty() && earlier.is_none_or(|earlier| earlier.text != held.text) {
                let mut own = run.recorded_in([held], sent).0;
                own.retain(|each| each.is_proven);
                // An edited export has an older receipt, but the stored one may still say which values are usher's.
                let is_named = |each: &&Recorded| held.receipt.entries.iter().any(|entry| entry.is_like(&each.entry));
                let mut known =
                    Vec::from_iter(recorded.iter().filter(is_named).filter_map(|each| each.held_by(stored, sent)));
                known.retain(|each| {
                    each.entry.is_reversible()
                        && each.holder() == held.holder.tokens()
                        && own.iter().all(|own| own.field != each.field)
                });
                carried.extend(own.into_iter().chain(known));
                continue;
            }
            let [own, known] = [Some(held), earlier]
                .map(|held| held.iter().flat_map(|held| &held.receipt.entries).collect::<HashSet<_>>());
            let is_in_both = |each: &&Recorded| {
                earlier.is_some_and(|earlier| earlier.holder.tokens() == each.holder()) && own.contains(&each.entry)
            };
            carried.extend(recorded.iter().filter(is_in_both).filter_map(|each| each.held_by(stored, sent)));
            let mut new: Held = held.clone();
            new.receipt.entries.retain(|entry| !known.contains(entry));
            only_sent.extend(run.recorded_in([&new], sent).0);
        }

        let (originals, mut resent) = (Originals::new(run, stored), Vec::new());
        for each in recorded.iter().filter(|each| !each.entry.is_reversible()) {
            if let Some((position, list)) = each.position_of_unnamed().zip(each.followed(stored, sent)) {
                let entries = list.field.read(sent).items();
                let original = nearest(entries, position, |entry| originals.compare(each, entry) == Resent::Original);
                is_certain &= entries.first().is_none_or(|entry| originals.compare(each, entry) != Resent::Unknown);
                // From here on it is known by the digest of its own, which is written nowhere.
                let mut found = each.clone();
                if let Some(entry) = original.and_then(|position| entries.get(position)) {
                    found.entry.was = Original::Value(Digest::of(entry));
                    resent.push(found);
                }
                continue;
            }
            let value = each.followed(stored, sent).and_then(|each| each.other_value_in(sent));
            match value.map(|value| originals.compare(each, value.read(sent))) {
                Some(Resent::Original) => resent.push(each.clone()),
                Some(Resent::Unknown) => is_certain = false,
                Some(Resent::Other) | None => {}
            }
        }
        let mut versions = Self {
            run,
            receipts,
            sent,
            stored,
            authors_stored: comparable(take_off(stored, &recorded, &run.facts), &recorded, &run.facts),
            authors_sent: sent.clone(),
            recorded,
            carried,
            only_sent,
            resent,
            is_certain,
            as_created: OnceCell::new(),
        };
        let mut object = sent.clone();
        versions.resent.iter().for_each(|each| versions.redo(each, &mut object));
        versions.authors_sent =
            comparable(take_off(&object, &versions.carried_by(&object), &run.facts), &versions.recorded, &run.facts);
        versions
    }

    /// Replaces or removes the original again, as the stored entry says.
    pub fn redo(&self, recorded: &Recorded, object: &mut Json) {
        let Some(field) = recorded.followed(self.stored, object).and_then(|each| each.other_value_in(object)) else {
            return;
        };
        if recorded.entry.action == Action::Replaced {
            field.put(object, Some(recorded.value.clone()));
        } else {
            field.remove(object);
            let depth = |parent: &Pointer| recorded.field.tokens().iter().take(parent.tokens().len()).cloned();
            field.remove_empty_parents(object, |parent| Pointer::from_iter(depth(parent)).get(self.stored).is_some());
        }
    }

    /// The carried entries, in a form of the sent object that still has their values.
    pub fn carried_by(&self, object: &Json) -> Vec<Recorded> {
        self.carried.iter().filter_map(|each| each.held_by(self.sent, object)).collect()
    }

    /// The stored entries within this part of the stored object, or around it.
    pub fn recorded_at<'b>(&'b self, part: &'b Pointer) -> impl Iterator<Item = &'b Recorded> {
        self.recorded.iter().filter(|each| part.contains(&each.field) || each.field.contains(part))
    }

    /// Whether this template was sent with another receipt than the stored one.
    pub fn has_its_own_receipt(&self, template: &Pointer, object: &Json) -> bool {
        let [sent, stored] = [(&self.receipts.sent, self.sent), (&self.receipts.stored, self.stored)]
            .map(|(held, other)| counterpart_in(held, template, object, other).map(|held| &held.text));
        sent.is_some() && sent != stored
    }

    /// What a create of the update would store, if the receipts do not account for this part of the stored object.
    /// An entry in one of its `changeable` fields may be younger than the rest.
    pub fn as_created_unless_recorded(&self, part: &Pointer, changeable: &[Pointer]) -> Option<&Json> {
        let create = || {
            self.run
                .facts
                .schema()
                .as_stored(&self.with_earlier_values(self.create(self.sent, |mutated| mutated.object)))
        };
        (!self.is_certain
            || self.recorded_at(part).all(|each| changeable.iter().any(|field| field.contains(&each.field))))
        .then(|| self.as_created.get_or_init(create))
    }

    /// Where the steps fill a field that no client wrote in the stored object, an earlier revision filled it too.
    fn with_earlier_values(&self, mut created: Json) -> Json {
        let authorship = Authorship::from_managed_fields(self.stored);
        for Difference { field, before, .. } in
            differences(self.sent, &created.clone(), &self.run.facts, &|_, _, _| Loss::ByName)
        {
            let is_in_maps = field.tokens().iter().all(|token| matches!(token, Token::Key(_)));
            if is_in_maps
                && before.is_null()
                && field.get(self.stored).is_some()
                && !authorship.has_a_manager(self.stored, &field)
            {
                field.put(&mut created, field.get(self.stored).cloned());
            }
        }
        created
    }

    /// Runs the steps as for a create of a form of the update, by anyone.
    pub fn create<T>(&self, object: &Json, read: impl FnOnce(Mutated<'_>) -> T) -> T {
        let creation = self.run.review.as_creation_of(object.clone());
        read(self.run.for_requests(Requests::Any, &creation).mutate(object, &Writable::all(), Mode::Enforce))
    }
}

/// Without what is no edit. Nothing says if the empty map or list that held a receipt or a removed value would be there.
fn comparable(mut object: Json, recorded: &[Recorded], facts: &KindFacts<'_>) -> Json {
    for mut path in recorded.iter().filter(|each| each.entry.action == Action::Removed).map(Recorded::path) {
        path.0.pop();
        for holder in path.locate(&object, &Pointer::default()) {
            holder
                .index(0)
                .remove_empty_parents(&mut object, |parent| matches!(parent.tokens().last(), Some(Token::Index(_))));
        }
    }
    // The patch that `kubectl apply` works out moves the variables of one name together.
    for place in facts.places(&object) {
        let lists = CONTAINER_LISTS.iter().map(|list| Path::to(&place.root.then(&[list])).entries().key("env"));
        for list in lists.flat_map(|path| path.locate(&object, &Pointer::default())).collect::<Vec<_>>() {
            let (mut variables, mut firsts) = (list.read(&object).items().to_vec(), HashMap::new());
            variables
                .iter()
                .enumerate()
                .for_each(|(position, each)| _ = firsts.entry(each.str_at(&["name"]).to_owned()).or_insert(position));
            if firsts.len() < variables.len() {
                variables.sort_by_key(|each| firsts.get(each.str_at(&["name"])).copied());
                list.put(&mut object, Some(variables.into()));
            }
        }
    }
    for metadata in facts.templates(&object).iter().map(|template| template.then(&["metadata"])) {
        if metadata.read(&object).is_unset() {
            metadata.remove(&mut object);
        }
    }
    object
}
