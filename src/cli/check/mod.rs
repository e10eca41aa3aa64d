//! `usher check`: whether the policies load, and what is risky about them.

mod cluster;
mod formats;

use std::collections::HashSet;
use std::io::Write;

use anyhow::bail;

use super::Outcome;
use super::inputs::{ClockArgs, ClusterArgs, PolicyArgs};
use super::manifest_reader::ManifestReader;
use super::output::{self, GREEN, RED};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::manifest::Manifest;
use crate::message::Audience;
use crate::source::{self, Compiled, Snapshot};
use crate::text::counted;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  usher check\n  usher check --live\n  usher check --policies policies/k6 -o sarif > usher.sarif"
)]
pub struct Args {
    #[command(flatten)]
    source: PolicyArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// What to print
    #[arg(
        short,
        long,
        visible_alias = "format",
        value_enum,
        value_name = "FORMAT",
        env = "USHER_OUTPUT",
        default_value_t
    )]
    output: Format,
    /// Exit with status 1 on warnings too
    #[arg(long, env = "USHER_STRICT")]
    strict: bool,
    #[command(flatten)]
    clock: ClockArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// Each problem with its source line
    #[default]
    Text,
    /// An array of problems
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let paths = if args.source.served.is_set() { &[][..] } else { &args.source.policies };
    if let Some(missing) = paths.iter().find(|path| !path.exists()) {
        bail!(
            "{} does not exist; name the policy folder with --policies, or make one with `usher init`",
            missing.display()
        );
    }
    let (policies, mut problems) = match args.source.read(&args.cluster.kube) {
        Ok(snapshot) => {
            let resources = ManifestReader::new(Audience::Anyone).read_whole(&args.cluster.resources)?;
            let (policies, mut problems) = check(&snapshot, &resources, &args)?;
            let others = source::environments(&snapshot)
                .into_iter()
                .filter(|_| snapshot.environment.is_none() && !args.source.served.is_set());
            let known: HashSet<String> = problems.iter().map(Diagnostic::to_string).collect();
            for name in others {
                let (_, found) = check(&snapshot.clone().in_environment(Some(&name)), &resources, &args)?;
                problems.extend(found.into_iter().filter(|found| !known.contains(&found.to_string())).map(
                    |mut found| {
                        found.message += &format!(" (in the environment {name})");
                        found
                    },
                ));
            }
            problems.extend(if args.source.served.is_set() {
                Vec::new()
            } else {
                source::unread_files(paths, &snapshot)
            });
            (policies, problems)
        }
        Err(error) => (0, error.downcast::<Diagnostics>()?.0),
    };
    crate::diagnostic::sort(&mut problems);
    let errors = problems.iter().filter(|problem| problem.is_error()).count();

    let mut out = output::stdout();
    match args.output {
        Format::Text => {
            output::report(&problems);
            write_summary(&mut out, policies, errors, &problems)?;
        }
        Format::Json => writeln!(out, "{:#}", formats::json(&problems))?,
        Format::Sarif => writeln!(out, "{:#}", formats::sarif(&problems))?,
        Format::Github => {
            problems.iter().try_for_each(|problem| writeln!(out, "{}", formats::github(problem)))?;
            write_summary(&mut out, policies, errors, &problems)?;
        }
    }
    Ok(if errors > 0 || (args.strict && !problems.is_empty()) { Outcome::Findings } else { Outcome::Fine })
}

/// The number of policies, and the problems.
fn check(snapshot: &Snapshot, resources: &[Manifest], args: &Args) -> anyhow::Result<(usize, Vec<Diagnostic>)> {
    let Compiled { policies, warnings } = match source::compile(snapshot) {
        Ok(compiled) => compiled,
        Err(Diagnostics(problems)) => return Ok((0, problems)),
    };
    let risks = [policies.lint(args.clock.now()), crate::standby::overlaps(&policies)].concat();
    Ok((policies.policies().len(), [warnings, risks, cluster::problems(&policies, resources, &args.cluster)?].concat()))
}

fn write_summary(out: &mut impl Write, policies: usize, errors: usize, problems: &[Diagnostic]) -> std::io::Result<()> {
    let warnings = Some(problems.len() - errors).filter(|count| *count > 0);
    let warnings = warnings.map(|count| format!(", {}", counted(count, "warning", "warnings"))).unwrap_or_default();
    if errors > 0 {
        writeln!(out, "{RED}{}{RED:#}{warnings}", counted(errors, "error", "errors"))
    } else {
        writeln!(out, "{GREEN}ok{GREEN:#}: {}{warnings}", counted(policies, "policy", "policies"))
    }
}
