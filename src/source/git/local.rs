//! Repositories on this machine, read in place.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use gix::{ObjectId, Repository};

use super::explain;
use super::tree::{self, MAX_OBJECT_BYTES, Objects, Root};
use crate::source::Snapshot;

pub fn open(path: &Path) -> anyhow::Result<Repository> {
    gix::open_opts(path, gix::open::Options::isolated()).map_err(explain)
}

/// The commit of the first of these references that exists.
pub fn tip(repository: &Repository, names: &[String]) -> anyhow::Result<Option<ObjectId>> {
    for name in names {
        if name == "HEAD" && repository.head().map_err(explain)?.is_unborn() {
            continue;
        }
        // The search also tries the name under other prefixes, such as `refs/tags/`.
        let found = repository.try_find_reference(name.as_str()).map_err(explain)?;
        if let Some(mut reference) = found.filter(|reference| reference.name().as_bstr() == name.as_str()) {
            return Ok(Some(reference.peel_to_commit().map_err(explain)?.id));
        }
    }
    Ok(None)
}

/// What these paths of a working tree held at a revision. One that did not exist then adds no files.
pub fn read_revision(paths: &[PathBuf], revision: &str) -> anyhow::Result<Snapshot> {
    let places = paths.iter().map(|path| real_path(path)).collect::<anyhow::Result<Vec<_>>>()?;
    let start = places.first().and_then(|place| place.ancestors().find(|folder| folder.is_dir()));
    let start = start.context("no policy folder was given")?;
    let repository = gix::discover(start).map_err(|_| anyhow!("{} is not in a Git repository", start.display()))?;
    let top = real_path(repository.workdir().context("the repository has no working tree")?)?;
    let mut roots = Vec::new();
    for (path, place) in paths.iter().zip(&places) {
        let Ok(inside) = place.strip_prefix(&top) else {
            bail!("{} is outside the repository {}", path.display(), top.display());
        };
        let inside: Vec<_> = inside.iter().map(|name| name.to_string_lossy()).collect();
        let shown: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
        roots.push(Root { path: inside.join("/"), shown: shown.to_string_lossy().into() });
    }
    let commit = repository.rev_parse_single(format!("{revision}^{{commit}}").as_str()).map_err(|_| {
        let hint =
            if repository.is_shallow().unwrap_or(false) { "; this clone is shallow, so fetch it first" } else { "" };
        anyhow!("the repository {} has no revision `{revision}`{hint}", top.display())
    })?;
    Ok(tree::read_roots(&repository, commit.detach(), &roots)?)
}

/// Absolute and without links, also for a path whose end no longer exists.
fn real_path(path: &Path) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let resolve = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolve).with_context(|| format!("cannot find {}", path.display()))
}

impl Objects for Repository {
    fn content(&self, id: ObjectId) -> anyhow::Result<Option<Vec<u8>>> {
        if self.find_header(id).map_err(explain)?.size() > MAX_OBJECT_BYTES {
            return Ok(None);
        }
        Ok(Some(self.find_object(id).map_err(explain)?.detach().data))
    }
}
