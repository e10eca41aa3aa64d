//! Adding entries to lists, and taking them out.

use super::{CreatedEntry, Editor};
use crate::engine::Error;
use crate::engine::claims::{Access, StepWriter, move_keys};
use crate::engine::schema_fit::SchemaFit;
use crate::field_path::Segment;
use crate::json::{Json, Pointer};
use crate::message::Message;

impl<'a> Editor<'a> {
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
        let before = list.read(&self.object).clone();
        self.put(list, value)?;
        self.record(by, list, before, true, Some(message));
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
}
