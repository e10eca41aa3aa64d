//! `usher status`: what the cluster's usher serves, and what is wrong with it.

use std::io::Write;

use anyhow::{Context, anyhow};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::Outcome;
use super::inputs::{InstallArgs, KubeconfigArgs, UnusedPolicyArgs};
use super::output::{self, GREEN, RED};
use crate::catalog::Kind;
use crate::cluster::{NAME, Report};
use crate::engine::ClusterView;
use crate::json::Json;
use crate::text::{counted, printable};

/// Longer than a failover takes, and than clocks usually differ.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  usher status\n  usher status --context production -o json")]
pub struct Args {
    #[command(flatten)]
    install: InstallArgs,
    #[command(flatten)]
    kube: KubeconfigArgs,
    /// What to print
    #[arg(short, long, value_enum, value_name = "FORMAT", env = "USHER_OUTPUT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    _policies: UnusedPolicyArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let live = args.kube.connect()?;
    let namespace = args.install.namespace(&live);
    let lease = live.get(&Kind::fixed("coordination.k8s.io", "Lease"), &namespace, NAME).map_err(|why| {
        // What follows the cause is advice for usher's own account.
        let (why, needed) = (why.to_string(), format!("`get` on the Lease {NAME} in the namespace {namespace}"));
        anyhow!("{}; the status takes {needed}", why.split("; ").next().unwrap_or_default())
    })?;
    let lease = lease.with_context(|| {
        format!("no usher has registered from the namespace {namespace}; name its own with --usher-namespace")
    })?;
    let mut report = Report::in_lease(lease.json()).context("the cluster's usher is too old to report its status")?;
    report.problems.splice(..0, silence(lease.json(), Timestamp::now()));

    let mut out = output::stdout();
    let Report { version, revision, environment, policies, problems } = &report;
    match args.output {
        Format::Json => writeln!(out, "{:#}", json!(report))?,
        Format::Text => {
            let environment =
                environment.as_ref().map(|name| format!(", in the environment {name}")).unwrap_or_default();
            let policies = counted(*policies, "policy", "policies");
            let line = format!("usher {version} in {namespace} serves revision {revision}{environment}: {policies}.");
            writeln!(out, "{}", printable(&line))?;
            for problem in problems {
                let lines = Vec::from_iter(problem.lines().map(printable));
                writeln!(out, "{RED}problem{RED:#}: {}", lines.join("\n  "))?;
            }
            if problems.is_empty() {
                writeln!(out, "{GREEN}ok{GREEN:#}")?;
            }
        }
    }
    Ok(if problems.is_empty() { Outcome::Fine } else { Outcome::Findings })
}

/// The problem, if nobody keeps the report current.
fn silence(lease: &Json, now: Timestamp) -> Option<String> {
    let renewed = lease.str_at(&["spec", "renewTime"]).parse().unwrap_or(Timestamp::UNIX_EPOCH);
    let is_silent =
        lease.str_at(&["spec", "holderIdentity"]).is_empty() || now.duration_since(renewed) > LONGEST_SILENCE;
    is_silent.then(|| format!("no replica has reported since {renewed:.0}, so usher may be down"))
}

#[test]
fn a_lease_that_is_not_renewed_is_a_problem() {
    let lease = Json::from(json!({"spec": {"holderIdentity": "a", "renewTime": "2030-01-01T00:00:00.000000Z"}}));
    let at = |time: &str| silence(&lease, time.parse().unwrap());
    assert_eq!(at("2030-01-01T00:00:30Z"), None);
    assert!(at("2030-01-01T00:02:00Z").unwrap().contains("since 2030-01-01T00:00:00Z"));
}
