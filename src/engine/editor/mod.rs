//! The one way in which steps write to the object. It decides who wins a field: the object as received
//! (`onConflict`), a higher priority (claims), or the API server (fields that an update may not change).

mod lists;
mod protection;
mod validity;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::Error;
use super::claims::{Access, Claim, StepWriter, ancestors};
use super::entries::counterpart;
use super::matching::labels;
use super::schema_fit::SchemaFit;
use super::writable::Writable;
use super::{Finding, FindingKind};
use crate::catalog::KindFacts;
use crate::field_path::Segment;
use crate::json::{Json, Pointer, Text, Token};
use crate::message::Message;
use crate::policy::{OnConflict, Target};
use crate::rego::Session;

/// What a step wants of one field.
pub struct Assignment {
    pub field: Pointer,
    /// Null to have the field gone.
    pub value: Json,
    /// What the request had there, if that counts as a value.
    pub received: Option<Json>,
    pub on_conflict: OnConflict,
}

struct Write {
    rank: (usize, usize),
    value: Json,
    /// Its position in `changes`.
    change: usize,
}

/// What a step did, and where.
pub struct Change {
    pub field: Pointer,
    pub finding: Finding,
    /// The field's values.
    pub before: Json,
    pub after: Json,
    /// Whether it only adds entries to a list or takes some out.
    pub is_amendment: bool,
}

impl Change {
    pub fn is_of_tolerations(&self) -> bool {
        matches!(self.field.tokens(), [Token::Key(spec), Token::Key(list), ..] if spec == "spec" && list == "tolerations")
    }

    /// A warning from the step that last changed this field, a part of it or a parent.
    pub fn warning_about(changes: &[Change], field: &Pointer, message: Message) -> Option<Finding> {
        let touching = changes.iter().filter(|change| change.field.contains(field) || field.contains(&change.field));
        let change = touching.max_by_key(|change| !change.field.tokens().is_empty())?;
        Some(Finding { kind: FindingKind::Warning, message, ..change.finding.clone() })
    }
}

/// A list, and an entry with nothing but its key.
pub type CreatedEntry = (Pointer, Json);

pub struct Editor<'a> {
    pub object: Json,
    pub received: Json,
    facts: KindFacts<'a>,
    pub writable: Writable,
    session: &'a Session,
    /// Writes tried so far.
    tries: usize,
    /// Of this pass. They start anew each time, so that the last pass is what a second review would do.
    pub claims: BTreeMap<Pointer, Claim<'a>>,
    /// For each list, the entries that a step of this pass has taken out, and lower priorities may not add.
    banned: BTreeMap<Pointer, Vec<(StepWriter<'a>, Segment)>>,
    /// Violations and warnings of this pass.
    pub notes: Vec<Finding>,
    /// Of all passes. A change that a later write undid is `None`.
    pub changes: Vec<Option<Change>>,
    /// The changes that this pass has undone, with their positions.
    undone: Vec<(usize, Option<Change>)>,
    writes: BTreeMap<Pointer, Write>,
    /// The entries that `add` has written, by their list and their key: the step's rank and its value.
    pub added: BTreeMap<(Pointer, String), ((usize, usize), Json)>,
    /// Whether something was replaced or removed, rather than only added.
    has_undone: bool,
    /// The list entries that paths have created, and those that they may not create.
    created: Vec<CreatedEntry>,
    uncreatable: Vec<CreatedEntry>,
    /// The entries that `remove: .` has taken out, in any pass. Without this, adding one would never settle.
    removed: Vec<(Pointer, Json, StepWriter<'a>)>,
    /// For each list, how many entries have been put before the others.
    leading: BTreeMap<Pointer, usize>,
    /// The fields that steps have written under `overwrite` or `deny`.
    insisted: Vec<(Pointer, StepWriter<'a>)>,
    /// The labels that have been written since somebody last took them from here.
    pub written_labels: Vec<(Text, Json)>,
}

impl<'a> Editor<'a> {
    pub fn new(
        received: &Json,
        facts: KindFacts<'a>,
        writable: Writable,
        uncreatable: Vec<CreatedEntry>,
        session: &'a Session,
    ) -> Self {
        let (claims, writes) = (BTreeMap::new(), BTreeMap::new());
        Self {
            object: received.clone(),
            received: received.clone(),
            facts,
            writable,
            session,
            tries: 0,
            claims,
            banned: BTreeMap::new(),
            notes: Vec::new(),
            changes: Vec::new(),
            undone: Vec::new(),
            writes,
            added: BTreeMap::new(),
            has_undone: false,
            created: Vec::new(),
            uncreatable,
            removed: Vec::new(),
            leading: BTreeMap::new(),
            insisted: Vec::new(),
            written_labels: Vec::new(),
        }
    }

    pub fn start_pass(&mut self) {
        self.claims.clear();
        self.banned.clear();
        self.notes.clear();
        self.undone.clear();
    }

    /// For a pass that has left the object as it was: keeps so many changes, as they were before it.
    pub fn forget_pass(&mut self, kept: usize) {
        self.changes.truncate(kept);
        for (position, undone) in self.undone.drain(..) {
            if let Some(change) = self.changes.get_mut(position).filter(|change| change.is_none()) {
                *change = undone;
            }
        }
    }

    /// Takes the object as it is now for the one received, as a second review would, if that can make a difference:
    /// a conflict may have gone with a value that was taken away.
    pub fn start_second_review(&mut self) -> bool {
        let is_needed = std::mem::take(&mut self.has_undone) && self.received != self.object;
        if is_needed {
            self.received = self.object.clone();
            self.writes.clear();
            self.added.clear();
        }
        is_needed
    }

    pub fn warn(&mut self, by: StepWriter<'a>, message: Message) {
        self.notes.push(by.finding(FindingKind::Warning, message));
    }

    /// The verbs that are not free to write anywhere always fit a built-in kind, so most reviews need no schema.
    pub fn fit(&self, by: StepWriter<'_>) -> SchemaFit<'a> {
        if by.step.target == Target::AnyField || !self.facts.is_built_in() {
            SchemaFit::new(&self.facts)
        } else {
            SchemaFit::unchecked()
        }
    }

    /// Where the request had the field, following list entries that have moved since.
    pub fn in_received(&self, field: &Pointer) -> Option<Pointer> {
        counterpart(field, &self.object, &self.received, || self.facts.schema())
    }

    /// What the request had at the field, if that counts as a value.
    pub fn as_received(&self, field: &Pointer) -> Option<&Json> {
        let value = self.in_received(field)?.get(&self.received)?;
        let is_meaningful = || match field.tokens().last() {
            Some(Token::Key(key)) => SchemaFit::new(&self.facts).at(field).empty_is_a_value(key),
            _ => false,
        };
        (!value.is_unset() || value.is_object() && is_meaningful()).then_some(value)
    }

    /// The value without the parts that the API server would drop, of which the client is told. `None` if that is all.
    pub fn without_dropped(&mut self, by: StepWriter<'a>, field: &Pointer, mut value: Json) -> Option<Json> {
        let dropped = if value.is_null() { Vec::new() } else { self.fit(by).dropped(field, &value) };
        for part in &dropped {
            self.warn(by, Message::new("left out {}: a {} has no such field", &[part, &self.facts.kind.unversioned()]));
            part.below(field).filter(|rest| !rest.tokens().is_empty())?.remove(&mut value);
        }
        Some(value)
    }

    /// Claims the field, and gives it the value as far as the step's `onConflict` allows.
    pub fn assign(&mut self, by: StepWriter<'a>, field: Pointer, value: Json) -> Result<(), Error> {
        let received = self.as_received(&field).cloned();
        self.write(by, Assignment { field, value, received, on_conflict: by.step.on_conflict })
    }

    /// Writes one field, and claims it against the steps that follow. The first of these rules that applies decides:
    ///
    /// 1. A field that is not writable, or claimed by an earlier step, is left alone. So are such parts within the field.
    /// 2. If the request came with another value, `onConflict` keeps it, refuses the request, or overwrites it.
    /// 3. Under `keep`, a value that a higher priority wrote in an earlier pass stays.
    pub fn write(
        &mut self,
        by: StepWriter<'a>,
        Assignment { field, value, received, on_conflict }: Assignment,
    ) -> Result<(), Error> {
        self.count_try()?;
        let Some(value) = self.without_dropped(by, &field, value) else { return Ok(()) };
        if self.is_barred(by, &field, &value, Access::Assign) {
            return Ok(());
        }
        let Some(wanted) = self.with_protected_parts(&field, value.clone()) else {
            self.warn_of_claimed_parts(by, &field, &value);
            return Ok(());
        };
        let is_cleared = by.rank.1 > 0 && ancestors(&self.claims, &field).any(|(_, claim)| claim.clears_for(&by));
        let on_conflict = if is_cleared { OnConflict::Overwrite } else { on_conflict };
        let fit = self.fit(by);
        let is_wanted = |received: &Json| {
            *received == wanted
                || (!wanted.is_null()
                    && fit.at(&field).is_equivalent(received, &fit.schema.as_stored_in(&self.object, &field, &wanted)))
        };
        let target = match (&received, on_conflict) {
            (Some(received), _) if on_conflict == OnConflict::Keep || is_wanted(received) => received.clone(),
            (Some(other), OnConflict::Deny) => {
                self.refuse(by, &field, other, &value);
                other.clone()
            }
            // The API server would drop such a value, as it does `hostNetwork: false`.
            _ if field.read(&self.object).is_null() && fit.at(&field).omits(&wanted) => Json::NULL,
            _ => self.valid_part(by, &field, wanted, on_conflict),
        };
        let current = field.read(&self.object);
        if *current != target
            && (on_conflict != OnConflict::Keep
                || current.is_null()
                || self.may_replace(by, &field, &target, received.is_none()))
        {
            let is_restored = received.as_ref() == Some(&target);
            if !is_restored && !target.is_null() {
                fit.check(&field, &target)?;
            }
            let message = if target.is_null() {
                Message::new("removed {}", &[&field])
            } else {
                Message::new("set {} to {}", &[&field, &by.quote(&self.facts, &field, &target)])
            };
            self.has_undone |= !current.is_null();
            let before = current.clone();
            self.put(&field, target.clone())?;
            let write = Write { rank: by.rank, value: target, change: self.changes.len() };
            self.record(by, &field, before, false, (!is_restored).then_some(message));
            // The same write in a later pass undoes nothing.
            let earlier = match self.writes.entry(field.clone()) {
                Entry::Vacant(entry) => {
                    entry.insert(write);
                    None
                }
                Entry::Occupied(entry) if (entry.get().rank, &entry.get().value) == (write.rank, &write.value) => None,
                Entry::Occupied(mut entry) => Some(entry.insert(write)),
            };
            if let Some(earlier) = earlier {
                self.undone.extend(self.changes.get_mut(earlier.change).map(|change| (earlier.change, change.take())));
            }
        }
        self.claims.insert(field, Claim { by, value, on_conflict, is_presence_only: false });
        Ok(())
    }

    /// For `onConflict: deny`.
    pub fn refuse(&mut self, by: StepWriter<'a>, field: &Pointer, received: &Json, wanted: &Json) {
        let (received, wanted) =
            (by.quote_received(&self.facts, field, received), by.quote(&self.facts, field, wanted));
        let message = Message::new("{} is {}, but must be {}", &[field, &received, &wanted]);
        self.notes.push(by.finding(FindingKind::Violation, message));
    }

    fn record(
        &mut self,
        by: StepWriter<'a>,
        field: &Pointer,
        before: Json,
        is_amendment: bool,
        message: Option<Message>,
    ) {
        let (field, after) = (field.clone(), field.read(&self.object).clone());
        let change =
            |message| Change { field, finding: by.finding(FindingKind::Change, message), before, after, is_amendment };
        self.changes.push(message.map(change));
    }

    /// Keeps lower priorities from a field, unless a higher one has it already.
    pub fn claim_as_it_is(&mut self, by: StepWriter<'a>, field: Pointer) {
        let value = field.read(&self.object).clone();
        self.claims.entry(field).or_insert(Claim {
            by,
            value,
            on_conflict: by.step.on_conflict,
            is_presence_only: false,
        });
    }

    /// Replaces the whole object, as far as it may be written.
    pub fn replace_object(&mut self, object: Json) {
        let object = self.writable.allowed_part_of(&self.object, object);
        self.has_undone |= self.object != object;
        self.object = object;
    }

    /// A write can cost as much as its list or map is long, and a tenant chooses both that and how many there are.
    fn count_try(&mut self) -> Result<(), Error> {
        const TRIES_PER_CHECK: usize = 64;
        self.tries += 1;
        if self.tries.is_multiple_of(TRIES_PER_CHECK) { Ok(self.session.check_time()?) } else { Ok(()) }
    }

    fn put(&mut self, field: &Pointer, value: Json) -> Result<(), Error> {
        if field.put(&mut self.object, Some(value).filter(|value| !value.is_null())) {
            let is_on_the_way = |(token, name): (&Token, &str)| matches!(token, Token::Key(key) if key == name);
            if field.tokens().iter().zip(["metadata", "labels"]).all(is_on_the_way) {
                let labels = labels(&self.object);
                match field.tokens().get(2) {
                    Some(Token::Key(key)) => self.written_labels.push((key.clone(), labels.field(key).clone())),
                    _ => self.written_labels.extend_from_slice(labels.fields()),
                }
            }
            return Ok(());
        }
        Err(Error::policy(Message::new("cannot write {}: something on the way to it is not a map", &[field])))
    }
}
