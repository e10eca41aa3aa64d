//! A mutator's `location`, such as `spec.containers[name: *].image`, and writing to it.

use crate::json::{Json, MAX_DEPTH, Text};

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Field(Text),
    /// The entries of a list whose `key` has this value; `None` for all.
    Entry {
        key: Text,
        value: Option<Json>,
    },
}

#[derive(Debug, Default)]
pub struct Location {
    pub parts: Vec<Part>,
    /// The path tests: how many parts a path has, and whether it must exist or must not.
    pub tests: Vec<(usize, bool)>,
}

/// Gives the new value of a field from its present one, or `None` to leave it.
pub type Edit<'a> = &'a dyn Fn(Option<&Json>) -> Result<Option<Json>, String>;

impl Location {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (mut parts, mut rest) = (Vec::new(), text);
        loop {
            parts.push(Part::Field(word(&mut rest)?.0));
            if take(&mut rest, '[') {
                let (key, _) = word(&mut rest)?;
                if !take(&mut rest, ':') {
                    return Err("a list entry is `[name: app]` or `[name: *]`");
                }
                let value = if take(&mut rest, '*') { None } else { Some(word(&mut rest)?) };
                let value = value.map(|(text, is_quoted)| {
                    text.parse::<i64>().ok().filter(|_| !is_quoted).map_or_else(|| text.into(), Json::from)
                });
                parts.push(Part::Entry { key, value });
                if !take(&mut rest, ']') {
                    return Err("a `[` is not closed");
                }
            }
            if parts.len() > usize::from(MAX_DEPTH) / 2 {
                return Err("it is too long");
            }
            if rest.trim().is_empty() {
                return Ok(Self { parts, tests: Vec::new() });
            }
            if !take(&mut rest, '.') {
                return Err(r#"quote a key that has other signs, as in `metadata.labels."a.b/c"`"#);
            }
        }
    }

    /// What must exist makes its parents necessary too.
    fn allows(&self, depth: usize, exists: bool) -> bool {
        self.tests.iter().all(|&(length, must_exist)| match (must_exist, exists) {
            (true, false) => length <= depth,
            (false, true) => length != depth + 1,
            _ => true,
        })
    }

    /// The object with the edit, if that changes it. Parents are created only for something that is written.
    pub fn edited(&self, object: &Json, edit: Edit<'_>) -> Result<Option<Json>, String> {
        self.below(0, Some(object), edit)
    }

    /// The new value of what the first `depth` parts lead to.
    fn below(&self, depth: usize, present: Option<&Json>, edit: Edit<'_>) -> Result<Option<Json>, String> {
        let step = |child: Option<&Json>, exists| match self.allows(depth, exists) {
            true => self.below(depth + 1, child, edit),
            false => Ok(None),
        };
        let mut parent = present.cloned().unwrap_or_default();
        match self.parts.get(depth) {
            None => Ok(edit(present)?.filter(|value| Some(value) != present)),
            Some(Part::Field(name)) if parent.is_null() || parent.is_object() => {
                let child = parent.get(name).filter(|child| !child.is_null());
                let Some(child) = step(child, child.is_some())? else { return Ok(None) };
                parent.set_at(&[name], child);
                Ok(Some(parent))
            }
            Some(Part::Entry { key, value }) if parent.is_null() || parent.is_array() => {
                let is_selected = |entry: &Json| value.as_ref().is_none_or(|value| entry.get(key) == Some(value));
                let (mut entries, mut is_changed) = (parent.items().to_vec(), false);
                for entry in entries.iter_mut().filter(|entry| is_selected(entry)) {
                    if let Some(edited) = step(Some(entry), true)? {
                        (*entry, is_changed) = (edited, true);
                    }
                }
                if let Some(value) = value.as_ref().filter(|_| !entries.iter().any(is_selected)) {
                    let start = Json::object([(key.clone(), value.clone())]);
                    let added = step(Some(&start).filter(|_| depth + 1 < self.parts.len()), false)?;
                    is_changed |= added.is_some();
                    entries.extend(added);
                }
                Ok(is_changed.then(|| entries.into()))
            }
            Some(Part::Field(name) | Part::Entry { key: name, .. }) => {
                Err(format!("the location expects `{name}` where the object has {}", parent.type_name()))
            }
        }
    }
}

fn take(text: &mut &str, wanted: char) -> bool {
    text.trim_start().strip_prefix(wanted).map(|rest| *text = rest).is_some()
}

/// A name, and whether it was in quotes.
fn word(text: &mut &str) -> Result<(Text, bool), &'static str> {
    let Some(quote) = ['"', '\''].into_iter().find(|quote| take(text, *quote)) else {
        let start = text.trim_start();
        let (word, rest) =
            start.split_at(start.find(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).unwrap_or(start.len()));
        *text = rest;
        return if word.is_empty() { Err("a name is missing") } else { Ok((word.into(), false)) };
    };
    let (mut word, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next().ok_or("a quote is not closed")? {
            '\\' => word.extend(characters.next()),
            character if character == quote => break,
            character => word.push(character),
        }
    }
    *text = characters.as_str();
    Ok((word.into(), true))
}
