//! Reading the manifests that a command is given, and saying what is wrong with them.

use std::cell::Cell;
use std::path::PathBuf;

use anyhow::{bail, ensure};

use super::{Outcome, output};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::manifest::{self, Manifest};
use crate::message::Audience;
use crate::text::counted;

pub struct ManifestReader {
    /// Who reads the command's output. A manifest's lines may be a Secret's.
    audience: Audience,
    errors: Cell<usize>,
}

impl ManifestReader {
    pub fn new(audience: Audience) -> Self {
        Self { audience, errors: Cell::default() }
    }

    /// For objects to decide. What cannot be read is reported now, and fails the command in [`Self::finish`].
    pub fn read(&self, paths: &[PathBuf]) -> anyhow::Result<Vec<Manifest>> {
        let (manifests, problems) = self.with_problems(paths);
        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        if manifests.is_empty() && errors > 0 {
            return Err(Diagnostics(problems).into());
        }
        if manifests.is_empty() && !paths.is_empty() {
            let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
            bail!("no manifest was found in {}", names.join(", "));
        }
        output::report(&problems);
        self.errors.set(self.errors.get() + errors);
        Ok(manifests)
    }

    /// For objects on which decisions rest, where a missing one would change the result.
    pub fn read_whole(&self, paths: &[PathBuf]) -> anyhow::Result<Vec<Manifest>> {
        let (manifests, problems) = self.with_problems(paths);
        if problems.iter().any(Diagnostic::is_error) {
            return Err(Diagnostics(problems).into());
        }
        output::report(&problems);
        Ok(manifests)
    }

    pub fn finish(&self, outcome: Outcome) -> anyhow::Result<Outcome> {
        let errors = self.errors.get();
        ensure!(errors == 0, "the result is incomplete: the manifests have {}", counted(errors, "error", "errors"));
        Ok(outcome)
    }

    fn with_problems(&self, paths: &[PathBuf]) -> (Vec<Manifest>, Vec<Diagnostic>) {
        let mut problems = Vec::new();
        let manifests = manifest::read(paths, &mut problems);
        match self.audience {
            Audience::Requester => (manifests, problems),
            Audience::Anyone => (manifests, problems.into_iter().map(Diagnostic::without_source_line).collect()),
        }
    }
}
