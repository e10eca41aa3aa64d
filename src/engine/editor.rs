//! The one way in which steps write to the object. It decides who wins a field: the object as received
//! (`onConflict`), a higher priority (claims), or the API server (fields that an update may not change).

use std::collections::BTreeMap;
use std::ops::Bound;

use super::Error;
use super::claims::{Access, Claim, StepWriter, ancestors, move_keys};
use super::entries::counterpart;
use super::schema_fit::SchemaFit;
use super::{Finding, FindingKind};
use crate::catalog::KindFacts;
use crate::field_path::Segment;
use crate::json::{Json, Pointer, Token};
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
    /// The list entries that paths have created, and those that they may not create.
    created: Vec<CreatedEntry>,
    uncreatable: Vec<CreatedEntry>,
    /// The entries that `remove: .` has taken out, in any pass. Without this, adding one would never settle.
    removed: Vec<(Pointer, Json, StepWriter<'a>)>,
    /// For each list, how many entries have been put before the others.
    leading: BTreeMap<Pointer, usize>,
    /// Where steps have insisted on an amount that has a bound, such as a request.
    insisted: Vec<(Pointer, StepWriter<'a>)>,
}

impl<'a> Editor<'a> {
    pub fn new(
        received: &Json,
        facts: KindFacts<'a>,
        frozen: Vec<Pointer>,
        uncreatable: Vec<CreatedEntry>,
        session: &'a Session,
    ) -> Self {
        let (claims, writes) = (BTreeMap::new(), BTreeMap::new());
        Self {
            object: received.clone(),
            received: received.clone(),
            facts,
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
            created: Vec::new(),
            uncreatable,
            removed: Vec::new(),
            leading: BTreeMap::new(),
            insisted: Vec::new(),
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
    /// 1. A field that is frozen, or claimed by an earlier step, is left alone. So are such parts within the field.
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
        let is_cleared = ancestors(&self.claims, &field).any(|(_, claim)| claim.clears_for(&by));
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
            _ => self.within_bounds(by, &field, wanted, on_conflict),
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

    /// A default never makes a valid object invalid, so it gives way where a limit would be below a request. What a
    /// step insists on is checked at the end of the pass, since another step may yet change the other amount.
    fn within_bounds(&mut self, by: StepWriter<'a>, field: &Pointer, mut value: Json, on_conflict: OnConflict) -> Json {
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

    /// For `onConflict: deny`.
    pub fn refuse(&mut self, by: StepWriter<'a>, field: &Pointer, received: &Json, wanted: &Json) {
        let (received, wanted) =
            (by.quote_received(&self.facts, field, received), by.quote(&self.facts, field, wanted));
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
        if self.entries(list)? == value.items()
            || self.without_dropped(by, list, Vec::new().into()).is_none()
            || self.is_barred(by, list, &value, Access::Amend)
        {
            return Ok(false);
        }
        self.has_undone |= is_shorter;
        self.put(list, value)?;
        self.record(by, list, Some(message));
        Ok(true)
    }

    /// Adds an entry at this position, unless a step that outranks this one has taken out such entries.
    pub fn insert(
        &mut self,
        by: StepWriter<'a>,
        list: &Pointer,
        index: usize,
        entry: Json,
        message: Message,
    ) -> Result<bool, Error> {
        let banned = self
            .banned
            .get(list)
            .into_iter()
            .flatten()
            .filter(|(_, which)| which.selects(&entry))
            .map(|(remover, _)| remover);
        let removed = self
            .removed
            .iter()
            .filter(|(own, removed, _)| own == list && *removed == entry)
            .map(|(.., remover)| remover);
        if banned.chain(removed).any(|remover| !remover.precedes(&by)) {
            return Ok(false);
        }
        let mut entries = self.entries(list)?.to_vec();
        let (index, length) = (index.min(entries.len()), entries.len());
        let Some(entry) = self.without_dropped(by, &list.index(index), entry) else { return Ok(false) };
        self.fit(by).check(&list.index(index), &entry)?;
        entries.insert(index, entry);
        let is_inserted = self.amend(by, list, entries, message)?;
        if is_inserted && index < length {
            self.move_entries(list, |old| Some(old + usize::from(old >= index)));
        }
        Ok(is_inserted)
    }

    pub fn append(&mut self, by: StepWriter<'a>, list: &Pointer, entry: Json, message: Message) -> Result<bool, Error> {
        self.insert(by, list, usize::MAX, entry, message)
    }

    /// Puts an entry before the object's own, and after those that earlier steps have put there.
    pub fn prepend(
        &mut self,
        by: StepWriter<'a>,
        list: &Pointer,
        entry: Json,
        message: Message,
    ) -> Result<bool, Error> {
        let is_inserted = self.insert(by, list, self.leading.get(list).copied().unwrap_or(0), entry, message)?;
        *self.leading.entry(list.clone()).or_default() += usize::from(is_inserted);
        Ok(is_inserted)
    }

    /// Adds an entry that has only its key, for a path that leads through it.
    pub fn create(&mut self, by: StepWriter<'a>, entry: CreatedEntry, message: Message) -> Result<(), Error> {
        if !self.uncreatable.contains(&entry) && self.append(by, &entry.0, entry.1.clone(), message)? {
            self.created.push(entry);
        }
        Ok(())
    }

    /// Those that still lack a field which the API server requires, such as a container's image.
    pub fn invalid_created_entries(&self) -> Vec<CreatedEntry> {
        let is_invalid = |(list, keyed): &&CreatedEntry| {
            let is_it = |entry: &Json| keyed.fields().iter().all(|(key, value)| entry.get(key) == Some(value));
            let position = list.read(&self.object).items().iter().position(is_it);
            position.is_some_and(|index| !SchemaFit::new(&self.facts).is_whole(&list.index(index), &self.object))
        };
        self.created.iter().filter(is_invalid).cloned().collect()
    }

    /// Takes an entry out. If `for_good`, lower priorities cannot add an equal one.
    pub fn remove(
        &mut self,
        by: StepWriter<'a>,
        list: &Pointer,
        index: usize,
        for_good: bool,
        message: Message,
    ) -> Result<(), Error> {
        let mut entries = self.entries(list)?.to_vec();
        let entry = (index < entries.len()).then(|| entries.remove(index));
        if self.amend(by, list, entries, message)? {
            self.removed.extend(entry.filter(|_| for_good).map(|entry| (list.clone(), entry, by)));
            self.move_entries(list, |old| (old != index).then(|| old - usize::from(old > index)));
        }
        Ok(())
    }

    /// Keeps claims and writes with their entries, when those get other positions.
    fn move_entries(&mut self, list: &Pointer, position: impl Fn(usize) -> Option<usize>) {
        move_keys(&mut self.claims, list, &position);
        move_keys(&mut self.writes, list, &position);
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
                &[&by.quote(&self.facts, field, value), field, claim.by.origin(), part],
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
            let (ours, theirs) = (by.quote(&self.facts, field, value), claim.by.quote(&self.facts, field, theirs));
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
            let rest = counterpart(&part.below(field)?, field.read(&self.object), &value, || {
                SchemaFit::new(&self.facts).at(field)
            });
            let is_placed = !value.is_null() && rest.is_some_and(|rest| rest.put(&mut value, present.clone()));
            if !is_placed && present.is_some() {
                return None;
            }
        }
        Some(value)
    }
}
