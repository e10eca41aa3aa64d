//! `usher init`: a policy repository from the packs built into the binary.

mod parts;
mod upgrade;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::builder::PossibleValuesParser;
use include_dir::{Dir, include_dir};
use upgrade::File;

use super::output::{self, BOLD};
use super::{Outcome, schema};
use crate::diagnostic::{self, Diagnostic, Diagnostics, SourceFile};
use crate::source::{self, Snapshot, Wanted};
use crate::text::printable;

static PACKS: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/policies");
const ALL: &str = "all";
const SAMPLES: [&str; 2] = ["examples/pod.yaml", "cluster/namespaces.yaml"];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  usher init\n  usher init platform-policies --pack k6 --pack dedicated-nodes")]
pub struct Args {
    /// The repository's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// A pack to copy or upgrade; may be repeated
    #[arg(long = "pack", visible_alias = "packs", value_name = "NAME", env = "USHER_PACK", value_delimiter = ',')]
    #[arg(default_value = "starter", value_parser = PossibleValuesParser::new(pack_names().chain([ALL])))]
    packs: Vec<String>,
    /// The policy folder within it
    #[arg(short, long, value_name = "PATH", env = "USHER_POLICIES", default_value = "policies")]
    policies: PathBuf,
    /// Replace a pack's files even where they have edits that are not settings
    #[arg(long, env = "USHER_FORCE")]
    force: bool,
    // Accepted so that a script can pass the same flags to every command.
    #[arg(long = "environment", hide = true)]
    _environment: Option<String>,
}

fn pack_names() -> impl Iterator<Item = &'static str> {
    PACKS.dirs().filter_map(|pack| pack.path().to_str())
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let is_chosen = |pack: &&Dir<'_>| args.packs.iter().any(|name| name == ALL || pack.path() == Path::new(name));
    let folder = args.folder.join(&args.policies);
    let before = if folder.exists() {
        source::read_folders(std::slice::from_ref(&folder))?
    } else {
        Snapshot::from_files(Vec::new())
    };
    let packs = PACKS.dirs().filter(is_chosen).map(|pack| upgrade::plan(pack, &folder, &before));
    let packs = packs.collect::<anyhow::Result<Vec<_>>>()?;
    let shown = |path: &Path| printable(&path.strip_prefix(".").unwrap_or(path).to_string_lossy()).into_owned();
    // All or nothing: nobody's edits are lost, and no pack is left half old.
    if let Some(path) = packs.iter().flat_map(|pack| &pack.edited).next().filter(|_| !args.force) {
        bail!(
            "{} exists and differs in more than its settings, so nothing was written; \
             --force replaces it, shows the difference and keeps the settings",
            shown(path)
        );
    }
    let (kept, surroundings): (Vec<_>, Vec<_>) = surroundings(&args).into_iter().partition(|file| file.path.exists());
    let files = Vec::from_iter(packs.iter().flat_map(|pack| &pack.files).chain(&surroundings));
    let errors = new_errors(&before, files.iter().copied(), &folder);
    output::report(&errors);
    if !errors.is_empty() && !args.force {
        bail!("the policies would have these errors afterwards, so nothing was written; --force writes all the same");
    }

    let mut out = output::stdout();
    for File { path, text, .. } in &files {
        let write = || path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    for file in files.iter().filter(|file| !file.is_list_of_digests()) {
        writeln!(out, "wrote {}", shown(&file.path))?;
        file.before.iter().try_for_each(|before| output::write_text_diff(&mut out, before, &file.text, "  "))?;
    }
    let mut kept = packs.iter().flat_map(|pack| &pack.kept).chain(kept.iter().map(|file| &file.path));
    kept.try_for_each(|path| writeln!(out, "kept  {}", shown(path)))?;
    let place = if args.folder == Path::new(".") { String::new() } else { format!(", in {}", shown(&args.folder)) };
    let flag = policies_flag(&args);
    writeln!(
        out,
        "\n{BOLD}Next{place}:{BOLD:#}\n  usher check{flag}\n  usher test{flag}\n  usher eval{flag} examples"
    )?;
    Ok(Outcome::Fine)
}

/// Those that the policies in `folder` would get by these files, in any environment.
fn new_errors<'a>(before: &Snapshot, written: impl Iterator<Item = &'a File>, folder: &Path) -> Vec<Diagnostic> {
    let errors = |snapshot: &Snapshot| {
        let environments = [None].into_iter().chain(source::environments(snapshot).into_iter().map(Some));
        let failures =
            environments.filter_map(|name| source::compile(&snapshot.clone().in_environment(name.as_deref())).err());
        Vec::from_iter(failures.flat_map(|Diagnostics(problems)| problems).filter(Diagnostic::is_error))
    };
    let mut files = before.files.clone();
    for File { path, text, .. } in written {
        if path.strip_prefix(folder).is_ok_and(source::is_policy_file) {
            let own = path.strip_prefix(".").unwrap_or(path);
            files.retain(|file| Path::new(&*file.path) != own && Path::new(&*file.path) != path);
            files.push(SourceFile::new(&own.to_string_lossy(), text.clone()));
        }
    }
    let known = BTreeSet::from_iter(errors(before).into_iter().map(|error| error.message));
    let mut found = errors(&Snapshot::from_files(files));
    found.retain(|error| !known.contains(&error.message));
    diagnostic::sort(&mut found);
    found
}

fn policies_flag(args: &Args) -> String {
    let path = args.policies.to_string_lossy();
    if path == "policies" { String::new() } else { format!(" --policies {}", output::shell_quoted(&path)) }
}

/// What a repository has besides policies. Where one of these exists already, it is the owner's and stays.
fn surroundings(args: &Args) -> Vec<File> {
    let fill = |template: &str| {
        template.replace("{{flag}}", &policies_flag(args)).replace("{{version}}", env!("CARGO_PKG_VERSION"))
    };
    let patterns = ["yaml", "yml"].map(|ending| format!("{}/**/*.{ending}", args.policies.display()));
    let files = [
        ("README.md", fill(include_str!("templates/README.md"))),
        (".github/workflows/policies.yaml", fill(include_str!("templates/workflow.yaml"))),
        (SAMPLES[0], include_str!("templates/pod.yaml").into()),
        (SAMPLES[1], include_str!("templates/namespaces.yaml").into()),
        ("usher.schema.json", format!("{:#}\n", schema::document())),
        (
            ".vscode/settings.json",
            format!("{:#}\n", serde_json::json!({"yaml.schemas": {"./usher.schema.json": patterns}})),
        ),
    ];
    // A sample would be planned with, so it joins none of the owner's own manifests.
    let is_replaced = |path: &str| {
        let folder = SAMPLES.contains(&path).then(|| args.folder.join(path).with_file_name(""));
        folder.is_some_and(|folder| !source::walk(&[folder], Wanted::Manifests, &mut Vec::new()).is_empty())
    };
    let files = files.into_iter().filter(|(path, _)| !is_replaced(path));
    files.map(|(path, text)| File { path: args.folder.join(path), before: None, text }).collect()
}
