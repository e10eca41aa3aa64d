//! Runs the examples in the documentation, and checks its links.
//!
//! Each page gets a scratch folder with copies of `policies` and `examples`, and its blocks are taken in order:
//! - `console`: each `$ command` is run by `sh`. The lines after it must be in its output, `...` standing for anything.
//! - `yaml` or `rego` that starts with `# file: PATH` is written to that path.
//! - Any other `yaml` that is a whole policy must pass `usher check`.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{Cmd, Scratch, repo, usher};

fn pages() -> Vec<PathBuf> {
    let within = |folder: &str| std::fs::read_dir(repo(folder)).unwrap().map(|entry| entry.unwrap().path());
    let packs = within("policies").map(|pack| pack.join("README.md"));
    [repo("README.md")]
        .into_iter()
        .chain(within("docs"))
        .chain(packs)
        .filter(|path| path.is_file() && path.extension() == Some("md".as_ref()))
        .collect()
}

struct Reader {
    page: PathBuf,
    dir: Scratch,
    cwd: PathBuf,
}

impl Reader {
    fn block(&mut self, language: &str, text: &str) {
        match (language, text.lines().next().and_then(|line| line.strip_prefix("# file: "))) {
            ("console", _) => format!("\n{text}").split("\n$ ").skip(1).for_each(|example| self.command(example)),
            ("yaml" | "rego", Some(path)) => drop(self.dir.write(self.cwd.join(path), text)),
            ("yaml", None) if text.contains("apiVersion: usher.dev/v1") && text.contains("kind: Policy") => {
                Scratch::with(&[("policies/example.yaml", text)]).usher(&["check"]).ok();
            }
            _ => {}
        }
    }

    fn command(&mut self, example: &str) {
        let example = example.replace("\\\n", " ");
        let (command, expected) = example.split_once('\n').unwrap_or((&example, ""));
        if let Some(folder) = command.strip_prefix("cd ") {
            return self.cwd.push(folder);
        }
        let binaries = Path::new(env!("CARGO_BIN_EXE_usher")).parent().unwrap();
        let mut shell = Cmd::new("sh")
            .arg("-c")
            .arg(format!("exec 2>&1; {}", command.replace("cargo run --", "usher")))
            .cwd(&self.cwd);
        shell = shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        for role in ["AUTHOR", "COMMITTER"] {
            shell =
                shell.env(&format!("GIT_{role}_NAME"), "docs").env(&format!("GIT_{role}_EMAIL"), "docs@example.com");
        }
        let output = shell.run();
        let context = format!(
            "{}: `{command}` exited with {} and printed\n{}",
            self.page.display(),
            output.status,
            output.stdout
        );
        assert!(output.status == 0 || (output.status == 1 && !expected.trim().is_empty()), "{context}");
        for line in expected.lines().map(str::trim) {
            let pattern = line.split("...").map(regex::escape).collect::<Vec<_>>().join(".*");
            assert!(Regex::new(&pattern).unwrap().is_match(&output.stdout), "{line:?} is missing; {context}");
        }
    }
}

#[test]
fn the_examples_do_what_the_pages_say() {
    let fenced = Regex::new(r"(?ms)^```(\w*)\n(.*?)^```").unwrap();
    for page in pages() {
        let (dir, text) = (Scratch::new(), std::fs::read_to_string(&page).unwrap());
        ["policies", "examples"].iter().for_each(|folder| dir.copy(repo(folder), folder));
        let mut reader = Reader { page, cwd: dir.path().into(), dir };
        fenced.captures_iter(&text).for_each(|block| reader.block(&block[1], &block[2]));
    }
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for page in pages() {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{} links to {}", page.display(), &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let slug = |heading: &str| {
                heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
            };
            let text = std::fs::read_to_string(&target).unwrap();
            let mut headings =
                text.lines().filter(|line| line.starts_with('#')).map(|line| slug(line.trim_start_matches('#')));
            assert!(headings.any(|heading| heading == anchor.as_str()), "{} links to {}", page.display(), &found[0]);
        }
    }
}

pub fn commands() -> Vec<String> {
    let help = usher(&["--help"]).ok().stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().map_while(|line| line.split_whitespace().next());
    listed.filter(|name| *name != "help").map(String::from).collect()
}

#[test]
fn the_command_reference_has_every_command_and_flag() {
    let reference = std::fs::read_to_string(repo("docs/commands.md")).unwrap();
    let flag = Regex::new(r"(?m)^ +(?:-\w, )?(--[a-z-]+)").unwrap();
    for command in commands() {
        assert!(reference.contains(&format!("usher {command}")), "{command} is not in the reference");
        for found in flag.captures_iter(&usher(&[&command, "--help"]).ok().stdout) {
            assert!(reference.contains(&format!("`{}", &found[1])), "{command} {} is not in the reference", &found[1]);
        }
    }
}
