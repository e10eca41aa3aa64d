//! The policy files of a commit. Links are resolved among Git's objects, so none can reach the file system.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use gix::ObjectId;
use gix::objs::tree::EntryKind;
use gix::objs::{CommitRefIter, TreeRefIter};

use super::explain;
use crate::diagnostic::{Diagnostic, Diagnostics, SourceFile};
use crate::source::walk::{MAX_FOLDER_DEPTH, link_loop, too_deep};
use crate::source::{MAX_FILE_BYTES, Snapshot, Wanted, check_total_size, too_large};
use crate::yaml;

pub const MAX_OBJECT_BYTES: u64 = MAX_FILE_BYTES;
/// As in Linux.
const MAX_LINKS: usize = 40;
const LONGEST_LINK: usize = 4096;
/// Trees can share subtrees, so a few objects can stand for billions of entries.
const MAX_ENTRIES: usize = 200_000;
const DEFAULT_FOLDER: &str = "policies";

pub trait Objects {
    /// `None` for an object larger than [`MAX_OBJECT_BYTES`].
    fn content(&self, id: ObjectId) -> anyhow::Result<Option<Vec<u8>>>;
}

/// A file or folder to read.
pub struct Root {
    /// From the top of the repository.
    pub path: String,
    pub shown: String,
}

/// The policies in a folder that has to exist.
pub fn read_source(objects: &dyn Objects, commit: ObjectId, folder: Option<&str>) -> Result<Snapshot, Diagnostics> {
    let mut reader = Reader::new(objects, commit)?;
    let names = folder.unwrap_or(DEFAULT_FOLDER).split('/').filter(|name| !["", "."].contains(name));
    let path = names.collect::<Vec<_>>().join("/");
    if !reader.visit_root(&path, &path)? {
        if folder.is_some() {
            return Err(Diagnostic::about_path(&path, "no such file or folder").with_help("check --git-path").into());
        }
        reader.visit_root("", "")?;
    }
    reader.finish()
}

/// The policies in those of the roots that exist.
pub fn read_roots(objects: &dyn Objects, commit: ObjectId, roots: &[Root]) -> Result<Snapshot, Diagnostics> {
    let mut reader = Reader::new(objects, commit)?;
    for root in roots {
        reader.visit_root(&root.path, &root.shown)?;
    }
    reader.finish()
}

#[derive(Clone)]
struct Entry {
    name: Rc<str>,
    kind: EntryKind,
    id: ObjectId,
}

/// The entries from the top of the repository down to one, without links.
type Place = Vec<Entry>;
type Folder = BTreeMap<Rc<str>, Entry>;

struct Reader<'a> {
    objects: &'a dyn Objects,
    commit: ObjectId,
    top: Entry,
    folders: HashMap<ObjectId, Rc<Folder>>,
    seen: HashSet<String>,
    ancestors: Vec<String>,
    entries: usize,
    bytes: usize,
    files: Vec<Arc<SourceFile>>,
    problems: Vec<Diagnostic>,
}

impl<'a> Reader<'a> {
    fn new(objects: &'a dyn Objects, commit: ObjectId) -> Result<Self, Diagnostic> {
        let tree = || {
            let content = objects.content(commit)?.context("the commit is missing")?;
            CommitRefIter::from_bytes(&content, commit.kind()).tree_id().map_err(explain).context("not a commit")
        };
        let top = Entry { name: "".into(), kind: EntryKind::Tree, id: tree().map_err(|error| about("", &error))? };
        let (folders, seen, ancestors, files, problems) = Default::default();
        Ok(Self { objects, commit, top, folders, seen, ancestors, entries: 0, bytes: 0, files, problems })
    }

    fn finish(self) -> Result<Snapshot, Diagnostics> {
        if !self.problems.is_empty() {
            return Err(Diagnostics(self.problems));
        }
        Ok(Snapshot { revision: self.commit.to_string(), ..Snapshot::from_files(self.files) })
    }

    /// False if there is no such path.
    fn visit_root(&mut self, path: &str, shown: &str) -> Result<bool, Diagnostic> {
        match self.resolve(vec![self.top.clone()], path, &mut 0).map_err(|error| about(shown, &error))? {
            Some(place) => self.visit(shown, &place).map(|()| true),
            None => Ok(false),
        }
    }

    /// An error is one after which reading on makes no sense; the others go to `problems`.
    fn visit(&mut self, shown: &str, place: &Place) -> Result<(), Diagnostic> {
        let Some(entry) = place.last() else { return Ok(()) };
        let real_path = place.iter().map(|entry| &*entry.name).collect::<Vec<_>>().join("/");
        if self.ancestors.contains(&real_path) {
            return Err(link_loop(shown));
        }
        if place.len().max(self.ancestors.len()) > MAX_FOLDER_DEPTH {
            return Err(too_deep(shown));
        }
        if !self.seen.insert(real_path.clone()) {
            return Ok(());
        }
        match entry.kind {
            EntryKind::Tree => {
                self.ancestors.push(real_path);
                for name in self.folder(entry.id).map_err(|error| about(shown, &error))?.keys() {
                    let shown = if shown.is_empty() { name.to_string() } else { format!("{shown}/{name}") };
                    self.visit_entry(&shown, place, name)?;
                }
                self.ancestors.pop();
            }
            EntryKind::Commit => {
                let problem = Diagnostic::about_path(shown, "this is a submodule, and usher does not fetch those");
                self.problems.push(problem.with_help("copy its policies into the repository"));
            }
            _ => self.read_file(shown, entry.id)?,
        }
        Ok(())
    }

    fn visit_entry(&mut self, shown: &str, folder: &Place, name: &str) -> Result<(), Diagnostic> {
        const WANTED: Wanted = Wanted::Policies;
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(Diagnostic::about_path(
                shown,
                format!("the policy folder has more than {MAX_ENTRIES} entries"),
            ));
        }
        let place = self.resolve(folder.clone(), name, &mut 0);
        match place.and_then(|place| place.context("the symbolic link leads nowhere")) {
            Ok(place) => {
                let is_folder =
                    place.last().is_some_and(|last| matches!(last.kind, EntryKind::Tree | EntryKind::Commit));
                if if is_folder { WANTED.folder(name) } else { WANTED.file(name) } {
                    self.visit(shown, &place)?;
                }
            }
            Err(error) if WANTED.broken_link(name) => self.problems.push(about(shown, &error)),
            Err(_) => {}
        }
        Ok(())
    }

    fn read_file(&mut self, shown: &str, id: ObjectId) -> Result<(), Diagnostic> {
        let content = self.objects.content(id).map_err(|error| about(shown, &error))?;
        self.bytes += content.as_ref().map_or(0, Vec::len);
        check_total_size(shown, self.bytes)?;
        match content.ok_or_else(|| too_large(shown, MAX_FILE_BYTES)).and_then(|bytes| yaml::decode(shown, bytes)) {
            Ok(file) => self.files.push(file),
            Err(problem) => self.problems.push(problem),
        }
        Ok(())
    }

    /// Where a path leads from a folder, if anywhere. `links` counts those followed.
    fn resolve(&mut self, mut place: Place, path: &str, links: &mut usize) -> anyhow::Result<Option<Place>> {
        const LEADS_OUT: &str = "the symbolic link leads out of the repository";
        ensure!(!path.starts_with('/'), LEADS_OUT);
        for name in path.split('/').filter(|name| !["", "."].contains(name)) {
            let folder = match place.last() {
                Some(Entry { kind: EntryKind::Tree, id, .. }) => *id,
                Some(Entry { kind: EntryKind::Commit, .. }) => bail!("this is in a submodule, which is not fetched"),
                _ => return Ok(None),
            };
            if name == ".." {
                place.pop();
                ensure!(!place.is_empty(), LEADS_OUT);
                continue;
            }
            let Some(entry) = self.folder(folder)?.get(name).cloned() else { return Ok(None) };
            if entry.kind != EntryKind::Link {
                place.push(entry);
                continue;
            }
            *links += 1;
            ensure!(*links <= MAX_LINKS, "a loop of symbolic links");
            let target = self.objects.content(entry.id)?.filter(|target| target.len() <= LONGEST_LINK);
            let target = target.context("the symbolic link is too long")?;
            let Some(reached) = self.resolve(place, &String::from_utf8_lossy(&target), links)? else { return Ok(None) };
            place = reached;
        }
        Ok(Some(place))
    }

    fn folder(&mut self, id: ObjectId) -> anyhow::Result<Rc<Folder>> {
        if let Some(folder) = self.folders.get(&id) {
            return Ok(folder.clone());
        }
        let content = self.objects.content(id)?.context("the folder is missing or too large")?;
        let mut folder = Folder::new();
        for entry in TreeRefIter::from_bytes(&content, id.kind()) {
            let entry = entry.map_err(explain)?;
            let name: Rc<str> = entry.filename.to_string().into();
            folder.insert(name.clone(), Entry { name, kind: entry.mode.kind(), id: entry.oid.into() });
        }
        Ok(self.folders.entry(id).or_insert(folder.into()).clone())
    }
}

fn about(path: &str, error: &anyhow::Error) -> Diagnostic {
    Diagnostic::about_path(if path.is_empty() { "." } else { path }, format!("{error:#}"))
}
