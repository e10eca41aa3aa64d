//! A working tree, driven by the real git.

use crate::support::*;

pub struct Repository {
    pub dir: Scratch,
}

impl Repository {
    pub fn new() -> Self {
        let repository = Self { dir: Scratch::new() };
        repository.git(&["init", "--initial-branch=main"]);
        repository
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let git = tool("git", &["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args);
        let git = git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        git.cwd(self.dir.path()).ok().stdout.trim().into()
    }

    /// Writes the files, commits all that has changed, and gives the commit.
    #[track_caller]
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            self.dir.write(path, content);
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=edit"]);
        self.git(&["rev-parse", "HEAD"])
    }
}
