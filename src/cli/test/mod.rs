//! `usher test`.

mod junit;
mod terminal;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::inputs::{EnvironmentArgs, KubeconfigArgs, ServedArgs};
use super::{Outcome, output};
use crate::gatekeeper;
use crate::policy::Origin;
use crate::rego::TestOutcome;
use crate::suite::{self, CaseResult, Report, Runner, Tests};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  usher test policies/k6 --filter profile")]
pub struct Args {
    /// Files and folders with TestSuites, Rego tests or Gatekeeper suites [default: the policies]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A policy file or folder; may be repeated [default: policies, or the folder that PATH belongs to]
    #[arg(short, long, value_name = "PATH", env = "USHER_POLICIES")]
    policies: Vec<PathBuf>,
    #[command(flatten)]
    environment: EnvironmentArgs,
    #[command(flatten)]
    served: ServedArgs,
    #[command(flatten)]
    kube: KubeconfigArgs,
    /// Run only the cases with this text in their name or their suite's
    #[arg(long, value_name = "TEXT", env = "USHER_FILTER")]
    filter: Option<String>,
    /// Fail if no case reaches some policy, step or rule
    #[arg(long, env = "USHER_FAIL_UNREACHED", conflicts_with = "filter")]
    fail_unreached: bool,
    /// Also write the results to this file as JUnit XML
    #[arg(long, value_name = "FILE", env = "USHER_JUNIT")]
    junit: Option<PathBuf>,
    /// Expect the annotation usher.dev/changes in the cases' results too
    #[arg(long, env = "USHER_SHOW_RECEIPT")]
    show_receipt: bool,
    /// List the cases that pass too
    #[arg(short, long, env = "USHER_VERBOSE")]
    verbose: bool,
}

#[derive(Default)]
struct Results {
    reports: Vec<Report>,
    /// Each with what it is.
    unreached: Vec<(Origin, &'static str)>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut results = Results::default();
    let groups = args.paths_by_source();
    for (policies, paths) in &groups {
        args.run_group(policies, paths, &mut results)?;
    }
    results.reports.retain(|report| !report.cases.is_empty());
    if results.reports.is_empty() {
        let places: Vec<_> = groups.values().flatten().map(|path| path.to_string_lossy()).collect();
        match &args.filter {
            Some(filter) => anyhow::bail!("no test in {} has `{filter}` in its name", places.join(", ")),
            None => anyhow::bail!("found no TestSuite, Rego test or Gatekeeper suite in {}", places.join(", ")),
        }
    }
    let has_failed = results.reports.iter().any(|report| report.failed().next().is_some())
        || args.fail_unreached && !results.unreached.is_empty();
    terminal::write(&mut output::stdout(), &results, args.verbose)?;
    if let Some(path) = &args.junit {
        std::fs::write(path, junit::render(&results.reports)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(if has_failed { Outcome::Findings } else { Outcome::Fine })
}

impl Args {
    /// Policy sources, each with the paths of its tests.
    fn paths_by_source(&self) -> BTreeMap<Vec<PathBuf>, Vec<PathBuf>> {
        if self.paths.is_empty() {
            let policies = if self.policies.is_empty() { vec!["policies".into()] } else { self.policies.clone() };
            return BTreeMap::from([(policies.clone(), policies)]);
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for path in &self.paths {
            let policies =
                if self.policies.is_empty() { vec![suite::policies_for(path)] } else { self.policies.clone() };
            groups.entry(policies).or_default().push(path.clone());
        }
        groups
    }

    fn wants(&self, suite: &str, case: &str) -> bool {
        self.filter
            .as_ref()
            .is_none_or(|filter| format!("{suite}: {case}").to_lowercase().contains(&filter.to_lowercase()))
    }

    fn run_group(&self, policies: &[PathBuf], paths: &[PathBuf], results: &mut Results) -> anyhow::Result<()> {
        let tests = Tests::find(paths)?;
        for (path, file, document) in &tests.gator {
            results.reports.extend(self.reports(gatekeeper::run_suite(path, file, document)?));
        }
        // Gatekeeper's suites name their own files, so a tree of them need not be a policy source.
        let needs_policies = !tests.suites.is_empty() || self.fail_unreached && tests.gator.is_empty();
        if !needs_policies && tests.rego.is_empty() {
            return Ok(());
        }
        let snapshot = self.served.or_folders(policies, &self.environment, &self.kube)?;
        if !tests.rego.is_empty() {
            results.reports.extend(self.reports(suite::run_rego_tests(&snapshot, &tests.rego)?));
        }
        if needs_policies {
            let mut runner = Runner::new(&snapshot, jiff::Timestamp::now())?;
            runner.shows_receipts = self.show_receipt;
            for suite in &tests.suites {
                results.reports.push(runner.run(suite, |case| self.wants(&suite.name, case))?);
            }
            if self.filter.is_none() {
                results.unreached.extend(self.unreached(&runner, paths));
            }
        }
        Ok(())
    }

    /// One for each file.
    fn reports(&self, outcomes: Vec<TestOutcome>) -> Vec<Report> {
        let case = |outcome: &TestOutcome| CaseResult {
            name: outcome.name.clone(),
            line: outcome.line,
            is_skipped: outcome.skipped,
            failures: outcome.failure.iter().cloned().map(Into::into).collect(),
        };
        let report = |outcomes: &[TestOutcome]| {
            let file = outcomes.first()?.file.clone();
            let cases = outcomes.iter().filter(|outcome| self.wants(&file, &outcome.name)).map(case).collect();
            Some(Report { name: file.to_string(), file, cases })
        };
        outcomes.chunk_by(|left, right| left.file == right.file).filter_map(report).collect()
    }

    /// Tests of one part of a source answer for that part only.
    fn unreached(&self, runner: &Runner<'_>, paths: &[PathBuf]) -> Vec<(Origin, &'static str)> {
        let homes: Vec<PathBuf> = paths.iter().filter_map(|path| suite::home_of(path)).collect();
        let is_at_home = |origin: &Origin| {
            Path::new(&*origin.file).canonicalize().is_ok_and(|file| homes.iter().any(|home| file.starts_with(home)))
        };
        let is_partial = !self.paths.is_empty() && runner.policies().iter().any(is_at_home);
        runner.unreached(|origin| !is_partial || is_at_home(origin))
    }
}
