//! `usher init`: a policy repository from the packs built into the binary.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::builder::PossibleValuesParser;
use include_dir::{Dir, DirEntry, include_dir};

use super::output::{self, BOLD};
use super::{Outcome, schema};
use crate::text::printable;

static PACKS: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/policies");
const ALL: &str = "all";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  usher init\n  usher init platform-policies --pack k6 --pack dedicated-nodes")]
pub struct Args {
    /// The repository's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// A pack to copy; may be repeated
    #[arg(long = "pack", visible_alias = "packs", value_name = "NAME", env = "USHER_PACK", value_delimiter = ',')]
    #[arg(default_value = "starter", value_parser = PossibleValuesParser::new(pack_names().chain([ALL])))]
    packs: Vec<String>,
    /// The policy folder within it
    #[arg(short, long, value_name = "PATH", env = "USHER_POLICIES", default_value = "policies")]
    policies: PathBuf,
    /// Replace policy files that exist and differ
    #[arg(long, env = "USHER_FORCE")]
    force: bool,
}

fn pack_names() -> impl Iterator<Item = &'static str> {
    PACKS.dirs().filter_map(|pack| pack.path().to_str())
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut pack_files = Vec::new();
    for pack in PACKS.dirs().filter(|pack| args.packs.iter().any(|name| name == ALL || pack.path() == Path::new(name)))
    {
        collect(pack, &args.folder.join(&args.policies), &mut pack_files);
    }
    // All or nothing: nobody's edits are lost, and no pack is left half old.
    let is_edited =
        |(path, content): &&(PathBuf, Vec<u8>)| path.exists() && fs::read(path).ok().as_ref() != Some(content);
    if let Some((path, _)) = pack_files.iter().find(is_edited).filter(|_| !args.force) {
        bail!("{} exists and differs, so nothing was written; --force replaces it", path.display());
    }

    let mut out = output::stdout();
    let (kept, surroundings): (Vec<_>, Vec<_>) = surroundings(&args).into_iter().partition(|(path, _)| path.exists());
    for (path, content) in pack_files.iter().chain(&surroundings) {
        let write = || path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    let shown = |path: &Path| printable(&path.strip_prefix(".").unwrap_or(path).to_string_lossy()).into_owned();
    pack_files.iter().chain(&surroundings).try_for_each(|(path, _)| writeln!(out, "wrote {}", shown(path)))?;
    kept.iter().try_for_each(|(path, _)| writeln!(out, "kept  {}", shown(path)))?;
    let place = if args.folder == Path::new(".") { String::new() } else { format!(", in {}", shown(&args.folder)) };
    let flag = policies_flag(&args);
    writeln!(
        out,
        "\n{BOLD}Next{place}:{BOLD:#}\n  usher check{flag}\n  usher test{flag}\n  usher eval{flag} examples/pod.yaml"
    )?;
    Ok(Outcome::Fine)
}

fn collect(folder: &Dir<'_>, target: &Path, files: &mut Vec<(PathBuf, Vec<u8>)>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(inner) => collect(inner, target, files),
            DirEntry::File(file) => files.push((target.join(file.path()), file.contents().to_vec())),
        }
    }
}

fn policies_flag(args: &Args) -> String {
    let path = args.policies.to_string_lossy();
    if path == "policies" {
        String::new()
    } else {
        format!(" --policies '{}'", printable(&path).replace('\'', r"'\''"))
    }
}

/// What a repository has besides policies. Where one of these exists already, it is the owner's and stays.
fn surroundings(args: &Args) -> Vec<(PathBuf, Vec<u8>)> {
    let fill = |template: &str| {
        template.replace("{{flag}}", &policies_flag(args)).replace("{{version}}", env!("CARGO_PKG_VERSION"))
    };
    let patterns = ["yaml", "yml"].map(|ending| format!("{}/**/*.{ending}", args.policies.display()));
    let files = [
        ("README.md", fill(include_str!("templates/README.md"))),
        (".github/workflows/policies.yaml", fill(include_str!("templates/workflow.yaml"))),
        ("examples/pod.yaml", include_str!("templates/pod.yaml").into()),
        ("usher.schema.json", format!("{:#}\n", schema::document())),
        (
            ".vscode/settings.json",
            format!("{:#}\n", serde_json::json!({"yaml.schemas": {"./usher.schema.json": patterns}})),
        ),
    ];
    files.into_iter().map(|(path, content)| (args.folder.join(path), content.into_bytes())).collect()
}
