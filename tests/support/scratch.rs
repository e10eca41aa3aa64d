//! Files for tests.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Cmd, usher};

/// A path in this repository.
pub fn repo(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A folder that is removed on drop.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("usher-test-").tempdir().unwrap())
    }

    pub fn with(files: &[(&str, &str)]) -> Self {
        let scratch = Self::new();
        for (path, content) in files {
            scratch.write(path, content);
        }
        scratch
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path().join(path)
    }

    /// Makes the parent folders, and replaces the file in one step, so that no reader sees half of it.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let staged = path.with_file_name(format!(".staged-{}", fastrand::u64(..)));
        fs::write(&staged, content).unwrap();
        fs::rename(staged, &path).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Copies a file, or a folder with all that is in it.
    pub fn copy(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) {
        let (from, to) = (from.as_ref(), to.as_ref());
        if from.is_dir() {
            for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
                self.copy(entry.path(), to.join(entry.file_name()));
            }
        } else {
            self.write(to, fs::read(from).unwrap());
        }
    }

    /// The usher binary, to be run in this folder.
    pub fn usher(&self, args: &[&str]) -> Cmd {
        usher(args).cwd(self.path())
    }
}
