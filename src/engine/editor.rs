//! The one way in which steps write to the object. It decides who wins a field: the object as received
//! (`onConflict`), a higher priority (claims), or the API server (fields that an update may not change).

use std::collections::BTreeMap;
use std::ops::Bound;

use super::Error;
use super::claims::{Access, Claim, StepWriter, ancestors};
use super::entries::counterpart;
use super::{Finding, FindingKind};
use crate::json::{Json, Pointer, Token};
use crate::kind::Kind;
use crate::message::Message;
use crate::policy::{OnConflict, Segment};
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

pub struct Editor<'a> {
    pub object: Json,
    pub received: Json,
    kind: &'a Kind,
    frozen: Vec<Pointer>,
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
    writes: BTreeMap<Pointer, Write>,
    /// The entries that `add` has written, by their list and their key: the step's rank and its value.
    pub added: BTreeMap<(Pointer, String), ((usize, usize), Json)>,
    /// Whether something was replaced or removed, rather than only added.
    has_undone: bool,
}

impl<'a> Editor<'a> {
    pub fn new(received: &Json, kind: &'a Kind, frozen: Vec<Pointer>, session: &'a Session) -> Self {
        let (claims, writes) = (BTreeMap::new(), BTreeMap::new());
        Self {
            object: received.clone(),
            received: received.clone(),
            kind,
            frozen,
            session,
            tries: 0,
            claims,
            banned: BTreeMap::new(),
            notes: Vec::new(),
            changes: Vec::new(),
            writes,
            added: BTreeMap::new(),
            has_undone: false,
        }
    }

    pub fn start_pass(&mut self) {
        self.claims.clear();
        self.banned.clear();
        self.notes.clear();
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

    pub fn is_frozen(&self, field: &Pointer) -> bool {
        self.frozen.iter().any(|frozen| frozen.contains(field))
    }

    pub fn warn(&mut self, by: StepWriter<'a>, message: Message) {
        self.notes.push(by.finding(FindingKind::Warning, message));
    }

    /// What the request had at the field, following list entries that have moved since.
    pub fn as_received(&self, field: &Pointer) -> Option<&Json> {
        /// Elsewhere, `{}` is how the API server writes what nobody has set.
        const MEANINGFUL_WHEN_EMPTY: [&str; 4] = ["emptyDir", "labelSelector", "namespaceSelector", "podSelector"];
        let value = counterpart(field, &self.object, &self.received)?.get(&self.received)?;
        let is_meaningful = || match field.tokens().last() {
            Some(Token::Key(key)) if key == "selector" => self.received.str_at(&["kind"]) == "PodDisruptionBudget",
            Some(Token::Key(key)) => MEANINGFUL_WHEN_EMPTY.contains(&&**key),
            _ => false,
        };
        (!value.is_unset() || value.is_object() && is_meaningful()).then_some(value)
    }

    /// Claims the field, and gives it the value as far as the step's `onConflict` allows.
    pub fn assign(&mut self, by: StepWriter<'a>, field: Pointer, value: Json) -> Result<(), Error> {
        let received = self.as_received(&field).cloned();
        self.write(by, Assignment { field, value, received, on_conflict: by.step.on_conflict })
    }

    /// Writes one field, and claims it against the steps that follow. The first of these rules that applies decides:
    ///
    /// 1. A field that is frozen, or claimed by an earlier step, is left alone. So are such parts within the field.
    /// 2. If the request came with another value, `onConflict` keeps it, refuses the request, or overwrites it.
    /// 3. Under `keep`, a value that a higher priority wrote in an earlier pass stays.
    pub fn write(
        &mut self,
        by: StepWriter<'a>,
        Assignment { field, value, received, on_conflict }: Assignment,
    ) -> Result<(), Error> {
        self.count_try()?;
        if self.is_barred(by, &field, &value, Access::Assign) {
            return Ok(());
        }
        let Some(wanted) = self.with_protected_parts(&field, value.clone()) else {
            self.warn_of_claimed_parts(by, &field, &value);
            return Ok(());
        };
        let is_cleared = ancestors(&self.claims, &field).any(|(_, claim)| claim.clears_for(&by));
        let on_conflict = if is_cleared { OnConflict::Overwrite } else { on_conflict };
        let target = match (received.as_ref().filter(|received| **received != wanted), on_conflict) {
            (Some(other), OnConflict::Deny) => {
                self.refuse(by, &field, other, &value);
                other.clone()
            }
            (Some(other), OnConflict::Keep) => other.clone(),
            _ => wanted,
        };
        let current = field.read(&self.object);
        if *current != target
            && (on_conflict != OnConflict::Keep
                || current.is_null()
                || self.may_replace(by, &field, &target, received.is_none()))
        {
            let is_restored = received.as_ref() == Some(&target);
            let message = if target.is_null() {
                Message::new("removed {}", &[&field])
            } else {
                Message::new("set {} to {}", &[&field, &by.quote(self.kind, &field, &target)])
            };
            self.has_undone |= !current.is_null();
            self.put(&field, target.clone())?;
            let write = Write { rank: by.rank, value: target, change: self.changes.len() };
            self.record(by, &field, (!is_restored).then_some(message));
            // The same write in a later pass undoes nothing.
            if self
                .writes
                .get(&field)
                .is_none_or(|earlier| (earlier.rank, &earlier.value) != (write.rank, &write.value))
                && let Some(undone) =
                    self.writes.insert(field.clone(), write).and_then(|earlier| self.changes.get_mut(earlier.change))
            {
                *undone = None;
            }
        }
        self.claims.insert(field, Claim { by, value, on_conflict, is_presence_only: false });
        Ok(())
    }

    /// For `onConflict: deny`.
    pub fn refuse(&mut self, by: StepWriter<'a>, field: &Pointer, received: &Json, wanted: &Json) {
        let (received, wanted) = (by.quote_received(self.kind, field, received), by.quote(self.kind, field, wanted));
        let message = Message::new("{} is {}, but must be {}", &[field, &received, &wanted]);
        self.notes.push(by.finding(FindingKind::Violation, message));
    }

    fn record(&mut self, by: StepWriter<'a>, field: &Pointer, message: Option<Message>) {
        let change = |message| Change { field: field.clone(), finding: by.finding(FindingKind::Change, message) };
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

    /// Changes a list that many steps may add to. It claims nothing, and says whether it was let through.
    pub fn amend(
        &mut self,
        by: StepWriter<'a>,
        list: &Pointer,
        entries: Vec<Json>,
        message: Message,
    ) -> Result<bool, Error> {
        self.count_try()?;
        let (is_shorter, value) = (entries.len() < self.entries(list)?.len(), Json::from(entries));
        if self.entries(list)? == value.items() || self.is_barred(by, list, &value, Access::Amend) {
            return Ok(false);
        }
        self.has_undone |= is_shorter;
        self.put(list, value)?;
        self.record(by, list, Some(message));
        Ok(true)
    }

    pub fn append(&mut self, by: StepWriter<'a>, list: &Pointer, entry: Json, message: Message) -> Result<bool, Error> {
        if self
            .banned
            .get(list)
            .is_some_and(|banned| banned.iter().any(|(remover, which)| !remover.precedes(&by) && which.selects(&entry)))
        {
            return Ok(false);
        }
        let entries = self.entries(list)?.iter().cloned().chain([entry]).collect();
        self.amend(by, list, entries, message)
    }

    pub fn ban(&mut self, by: StepWriter<'a>, list: Pointer, entries: &Segment) {
        self.banned.entry(list).or_default().push((by, entries.clone()));
    }

    /// The entries of a list, which may be missing but nothing else.
    pub fn entries(&self, list: &Pointer) -> Result<&[Json], Error> {
        let value = list.read(&self.object);
        if value.is_array() || value.is_null() {
            Ok(value.items())
        } else {
            Err(Error::policy(Message::new("{} is {}, not a list", &[list, &value.type_name()])))
        }
    }

    /// Whether a higher priority or the API server has a say in a list entry, or in some part of it.
    pub fn is_protected(&self, entry: &Pointer) -> bool {
        self.claims.contains_key(entry) || self.protected_parts(entry).next().is_some()
    }

    /// For a step that has to give way to a claim on some part of its field. Between equals, the client is told.
    pub fn warn_of_claimed_parts(&mut self, by: StepWriter<'a>, field: &Pointer, value: &Json) {
        let mut claims =
            [field].into_iter().chain(self.protected_parts(field)).filter_map(|part| self.claims.get_key_value(part));
        let rival =
            claims.find(|(_, claim)| claim.by.policy.priority == by.policy.priority && claim.by.rank != by.rank);
        let message = rival.map(|(part, claim)| {
            Message::new(
                "wants {} for {}, but {} has the same priority, claims {} and comes first",
                &[&by.quote(self.kind, field, value), field, claim.by.origin(), part],
            )
        });
        drop(claims);
        self.notes.extend(message.map(|message| by.finding(FindingKind::Warning, message)));
    }

    /// Replaces the whole object, but for its frozen parts.
    pub fn replace_object(&mut self, mut object: Json) {
        for frozen in &self.frozen {
            match frozen.get(&self.object) {
                _ if frozen.tokens().is_empty() => return,
                value if value != frozen.get(&object) => drop(frozen.put(&mut object, value.cloned())),
                _ => {}
            }
        }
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
            return Ok(());
        }
        Err(Error::policy(Message::new("cannot write {}: something on the way to it is not a map", &[field])))
    }

    /// Whether the field is frozen, or an earlier step has a say in it. Where only their names put that step first,
    /// the client is told.
    pub fn is_barred(&mut self, by: StepWriter<'a>, field: &Pointer, value: &Json, access: Access) -> bool {
        if self.is_frozen(field) {
            return true;
        }
        let mut claims =
            ancestors(&self.claims, field).filter_map(|(parent, claim)| Some((field.below(parent)?, claim)));
        let Some((rest, claim)) = claims.find(|(rest, claim)| claim.bars(&by, rest, access)) else { return false };
        drop(claims);
        let theirs = rest.read(&claim.value);
        if theirs != value && claim.by.policy.priority == by.policy.priority && claim.by.rank.0 != by.rank.0 {
            let (ours, theirs) = (by.quote(self.kind, field, value), claim.by.quote(self.kind, field, theirs));
            let message = Message::new(
                "wants {} for {}, but {} has the same priority, wants {} and comes first",
                &[&ours, field, claim.by.origin(), &theirs],
            );
            self.warn(by, message);
        }
        true
    }

    /// Under `keep`, whether the value that the field has now may be replaced. A value that came with the request
    /// or from a higher priority stays. So does this step's own, which later steps may have added to.
    fn may_replace(&self, by: StepWriter<'a>, field: &Pointer, target: &Json, was_unset: bool) -> bool {
        match ancestors(&self.writes, field).max_by_key(|(_, write)| write.change) {
            None => was_unset,
            Some((parent, write)) if parent == field => write.rank >= by.rank && write.value != *target,
            Some((parent, write)) => {
                write.rank >= by.rank || field.below(parent).is_none_or(|rest| rest.get(&write.value).is_none())
            }
        }
    }

    fn protected_parts<'b>(&'b self, field: &'b Pointer) -> impl Iterator<Item = &'b Pointer> {
        let after =
            self.claims.range::<Pointer, _>((Bound::Excluded(field), Bound::Unbounded)).map(|(claimed, _)| claimed);
        after
            .take_while(|claimed| field.contains(claimed))
            .chain(self.frozen.iter().filter(|frozen| field.contains(frozen)))
    }

    /// The value, with those parts of the field that are claimed or frozen as they are now. `None` if they have no
    /// place in it.
    fn with_protected_parts(&self, field: &Pointer, mut value: Json) -> Option<Json> {
        for part in self.protected_parts(field) {
            let present = part.get(&self.object).cloned();
            let rest = counterpart(&part.below(field)?, field.read(&self.object), &value);
            let is_placed = !value.is_null() && rest.is_some_and(|rest| rest.put(&mut value, present.clone()));
            if !is_placed && present.is_some() {
                return None;
            }
        }
        Some(value)
    }
}
