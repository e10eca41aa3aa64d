//! Builds documents from a parser's events, without recursion and within limits.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::scalar::Plain;
use super::{Dialect, Key, Node, Value};
use crate::diagnostic::{Diagnostic, Severity, SourceFile, Span};
use crate::json::{Json, MAX_DEPTH, Text};

/// What aliases may add to a file: this much, and a multiple of the file's own size.
const ALIAS_BYTES: usize = 4 << 20;
const ALIAS_FACTOR: usize = 4;
/// What a value counts for in that, besides its text.
const NODE_BYTES: usize = 16;
/// After this many problems in one file, more of them help nobody.
pub const MAX_PROBLEMS: usize = 100;

pub const ODD_SPACE: &str = "indent with plain spaces: this line has a no-break space or the like";

pub struct Builder<'a> {
    pub file: &'a Arc<SourceFile>,
    pub dialect: Dialect,
    pub problems: Vec<Diagnostic>,
    emit: &'a mut dyn FnMut(Node),
    open: Vec<Collection>,
    anchors: HashMap<usize, Built>,
    /// What aliases have added to the file so far, in all its builders.
    alias_bytes: &'a AtomicUsize,
}

/// A finished value, with what it would cost to copy it somewhere else.
#[derive(Clone)]
struct Built {
    node: Node,
    is_plain: bool,
    bytes: usize,
    height: usize,
}

struct Collection {
    start: usize,
    anchor: usize,
    entries: Entries,
    bytes: usize,
    height: usize,
}

enum Entries {
    List(Vec<Node>),
    Map { fields: Vec<(Key, Node)>, merges: Vec<usize>, key: Option<Key> },
}

impl<'a> Builder<'a> {
    pub fn new(
        file: &'a Arc<SourceFile>,
        dialect: Dialect,
        alias_bytes: &'a AtomicUsize,
        emit: &'a mut dyn FnMut(Node),
    ) -> Self {
        Self { file, dialect, problems: Vec::new(), emit, open: Vec::new(), anchors: HashMap::new(), alias_bytes }
    }

    pub fn error(&self, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.file, span, message)
    }

    /// Records a problem after which reading can go on.
    pub fn report(&mut self, problem: Diagnostic) {
        if self.has_room_for(problem.severity) {
            self.problems.push(problem);
        }
    }

    /// Warnings never crowd out an error.
    fn has_room_for(&self, severity: Severity) -> bool {
        self.problems.iter().filter(|problem| problem.severity == severity).count() < MAX_PROBLEMS
    }

    /// Forgets a document that ended in an error.
    pub fn abandon_document(&mut self) {
        self.open.clear();
        self.anchors.clear();
    }

    /// A scalar without quotes or a tag. Anchors are numbered from 1.
    pub fn plain(&mut self, span: Span, text: Text, anchor: usize) -> Result<(), Diagnostic> {
        let json = match Plain::parse(&text).to_json(&text) {
            Some(json) => json,
            None if self.dialect == Dialect::Policy || self.expects_key() => text.clone().into(),
            None => {
                let problem = self.error(span, format!("`{text}` is a number that JSON cannot hold"));
                return Err(problem.with_help("put it in quotes if it is text"));
            }
        };
        self.scalar(span, text, json, true, anchor)
    }

    /// A scalar whose type does not depend on its text.
    pub fn typed(&mut self, span: Span, text: Text, json: Json, anchor: usize) -> Result<(), Diagnostic> {
        self.scalar(span, text, json, false, anchor)
    }

    fn scalar(&mut self, span: Span, text: Text, json: Json, is_plain: bool, anchor: usize) -> Result<(), Diagnostic> {
        let bytes = NODE_BYTES + text.len();
        self.add(Built { node: Node { span, value: Value::Scalar { text, json } }, is_plain, bytes, height: 0 }, anchor)
    }

    pub fn start_list(&mut self, span: Span, anchor: usize) -> Result<(), Diagnostic> {
        self.start(span, anchor, Entries::List(Vec::new()))
    }

    pub fn start_map(&mut self, span: Span, anchor: usize) -> Result<(), Diagnostic> {
        self.start(span, anchor, Entries::Map { fields: Vec::new(), merges: Vec::new(), key: None })
    }

    fn start(&mut self, span: Span, anchor: usize, entries: Entries) -> Result<(), Diagnostic> {
        self.check_depth(&span, 1)?;
        self.open.push(Collection { start: span.start, anchor, entries, bytes: NODE_BYTES, height: 1 });
        Ok(())
    }

    /// Ends the innermost list or map at this offset.
    pub fn end(&mut self, end: usize) -> Result<(), Diagnostic> {
        let Some(Collection { start, anchor, entries, bytes, height }) = self.open.pop() else { return Ok(()) };
        let value = match entries {
            Entries::List(items) => Value::List(items),
            Entries::Map { fields, merges, .. } if merges.is_empty() && is_plainly_unique(&fields) => {
                Value::Map(fields)
            }
            Entries::Map { fields, merges, .. } => Value::Map(self.settle(fields, &merges)),
        };
        self.add(Built { node: Node { span: start..end.max(start), value }, is_plain: false, bytes, height }, anchor)
    }

    pub fn alias(&mut self, span: Span, anchor: usize) -> Result<(), Diagnostic> {
        let Some(built) = self.anchors.get(&anchor).cloned() else {
            return Err(self.error(span, "this alias stands inside the value that it names"));
        };
        self.check_depth(&span, built.height)?;
        self.charge(&span, built.bytes)?;
        self.add(Built { node: Node { span, value: built.node.value }, ..built }, 0)
    }

    /// Whether no further list or map can be opened.
    pub fn is_at_the_deepest(&self) -> bool {
        self.open.len() >= usize::from(MAX_DEPTH)
    }

    fn check_depth(&self, span: &Span, height: usize) -> Result<(), Diagnostic> {
        if self.open.len() + height > usize::from(MAX_DEPTH) {
            return Err(too_deep(self.file, span.clone()));
        }
        Ok(())
    }

    fn charge(&mut self, span: &Span, bytes: usize) -> Result<(), Diagnostic> {
        let added = self.alias_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if added >= ALIAS_BYTES + ALIAS_FACTOR * self.file.text.len() {
            let limit = format!("{} MiB and {ALIAS_FACTOR} times the file's size", ALIAS_BYTES >> 20);
            let problem = self.error(span.clone(), format!("aliases expand to more than {limit}"));
            return Err(problem.with_help("look for aliases of values that are themselves full of aliases"));
        }
        Ok(())
    }

    fn expects_key(&self) -> bool {
        matches!(self.open.last(), Some(Collection { entries: Entries::Map { key: None, .. }, .. }))
    }

    fn add(&mut self, built: Built, anchor: usize) -> Result<(), Diagnostic> {
        if anchor != 0 {
            self.charge(&built.node.span, built.bytes)?;
            self.anchors.insert(anchor, built.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            self.anchors.clear();
            if !matches!(&built.node.value, Value::Scalar { json, .. } if json.is_null()) {
                (self.emit)(built.node);
            }
            return Ok(());
        };
        parent.bytes += built.bytes;
        parent.height = parent.height.max(built.height + 1);
        match &mut parent.entries {
            Entries::List(items) => items.push(built.node),
            Entries::Map { fields, merges, key } => match key.take() {
                Some(key) => fields.push((key, built.node)),
                None => {
                    if built.is_plain && built.node.text().is_some_and(|text| text == "<<") {
                        merges.push(fields.len());
                    }
                    *key = Some(to_key(self.file, self.dialect, built)?);
                }
            },
        }
        Ok(())
    }

    /// Expands the merge keys at these positions, and reports duplicates.
    fn settle(&mut self, written: Vec<(Key, Node)>, merges: &[usize]) -> Vec<(Key, Node)> {
        let mut entries = Vec::with_capacity(written.len());
        for (position, (key, value)) in written.into_iter().enumerate() {
            if merges.binary_search(&position).is_ok() {
                entries.extend(self.merged(value).into_iter().map(|field| (field, true)));
            } else {
                entries.push(((key, value), false));
            }
        }
        let mut fields: Vec<(Key, Node)> = Vec::with_capacity(entries.len());
        // For each key: its position, and where the map itself spells it.
        let mut seen: HashMap<Text, (usize, Option<Span>)> = HashMap::new();
        for ((key, value), is_merged) in entries {
            let spelled = (!is_merged).then(|| key.span.clone());
            let (position, first) = match seen.entry(key.text.clone()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert((fields.len(), spelled));
                    fields.push((key, value));
                    continue;
                }
            };
            let Some(field) = fields.get_mut(*position) else { continue };
            match (first.clone(), spelled) {
                (None, spelled) => *first = spelled,
                (Some(first), Some(_)) => self.report_duplicate(&first, &key),
                (Some(first), None) if self.dialect == Dialect::Policy && field.1.to_json() != value.to_json() => {
                    let message = format!("a merge below also sets `{}`, and tools disagree on which wins", key.text);
                    self.report(self.error(first, message).with_help("move `<<` to the top of the map"));
                }
                (Some(_), None) => {}
            }
            *field = (key, value);
        }
        fields
    }

    fn report_duplicate(&mut self, first: &Span, key: &Key) {
        if !self.has_room_for(if self.dialect == Dialect::Manifest { Severity::Warning } else { Severity::Error }) {
            return;
        }
        let [first_line, line] = [first, &key.span].map(|span| self.file.position(span.start).0);
        let help = match key.text.as_str() {
            "apiVersion" => "put a line with `---` between documents",
            "true" | "false" => "unquoted, y, yes and on are the key `true`, and n, no and off the key `false`",
            _ => "remove one of the two",
        };
        let message = format!("duplicate key `{}`, on line {first_line} and line {line}", key.text);
        let problem = self.error(key.span.clone(), message).with_help(help);
        // kubectl takes the last one.
        self.report(if self.dialect == Dialect::Manifest { problem.into_warning() } else { problem });
    }

    /// The fields that the value of a merge key brings. Of several maps, the first wins.
    fn merged(&mut self, value: Node) -> Vec<(Key, Node)> {
        let maps = match value.value {
            Value::List(maps) => maps,
            _ => vec![value],
        };
        let mut fields = Vec::new();
        for map in maps.into_iter().rev() {
            match map.value {
                Value::Map(more) => fields.extend(more),
                _ => self.report(self.error(map.span, "`<<` merges a map or a list of maps, and this is neither")),
            }
        }
        fields
    }
}

pub fn too_deep(file: &Arc<SourceFile>, span: Span) -> Diagnostic {
    Diagnostic::error(file, span, format!("values are nested more than {MAX_DEPTH} levels deep"))
}

fn to_key(file: &Arc<SourceFile>, dialect: Dialect, built: Built) -> Result<Key, Diagnostic> {
    let Node { span, value } = built.node;
    let Value::Scalar { text, .. } = value else {
        let problem = Diagnostic::error(file, span, "a key cannot be a map or a list");
        return Err(problem.with_help("render a template such as {{ .Values.name }} first, or put it in quotes"));
    };
    // Text that was pasted from a web page parses, but with its indentation in the keys.
    if built.is_plain && text.starts_with(char::is_whitespace) {
        return Err(Diagnostic::error(file, span, "the key starts with an invisible character").with_help(ODD_SPACE));
    }
    let text =
        if built.is_plain && dialect == Dialect::Manifest { Plain::parse(&text).to_key(text) } else { Some(text) };
    match text {
        Some(text) => Ok(Key { span, text }),
        None => Err(Diagnostic::error(file, span, "a key cannot be null").with_help("put it in quotes if it is text")),
    }
}

/// Most maps are small and sound, and need no index to show it.
fn is_plainly_unique(fields: &[(Key, Node)]) -> bool {
    const SMALL: usize = 24;
    let is_new = |(position, (key, _)): (usize, &(Key, Node))| {
        fields.iter().take(position).all(|(earlier, _)| earlier.text != key.text)
    };
    fields.len() <= SMALL && fields.iter().enumerate().all(is_new)
}
