//! `usher audit`.

mod groups;
mod report;

use anyhow::ensure;
use report::{Format, Report};

use super::inputs::{ClockArgs, ClusterArgs, PolicyArgs, warn_of_unread_kinds};
use super::manifest_reader::ManifestReader;
use super::survey::SurveyArgs;
use super::{Outcome, output};
use crate::message::Audience;
use crate::survey::Objects;
use crate::{audit, source};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  usher audit -n shop\n  usher audit -o policyreport | kubectl apply -f -")]
pub struct Args {
    #[command(flatten)]
    policies: PolicyArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    survey: SurveyArgs,
    /// The form of the report
    #[arg(short, long, value_enum, value_name = "FORMAT", env = "USHER_OUTPUT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    clock: ClockArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let snapshot = args.policies.read(&args.cluster.kube)?;
    let policies = source::compile(&snapshot)?.policies;
    let namespace = args.survey.namespace.as_deref().unwrap_or("default");
    let cluster = ClusterArgs { live: args.cluster.resources.is_empty(), ..args.cluster };
    let live = cluster.connect()?;
    let reader = ManifestReader::new(Audience::Anyone);
    let resources = reader.read(&cluster.resources)?;
    let context = cluster.context(live.clone(), &[&policies], &Vec::from_iter(&resources), namespace, args.clock.now());
    let given = || Objects::Given(resources.iter().map(|manifest| manifest.object.clone()).collect());
    let (survey, bar) = args.survey.survey(live.clone().map_or_else(given, Objects::Live), &policies.judged_kinds())?;
    let mut report = Report::new(output::stdout(), args.output, &snapshot.revision, &context);
    let gaps = audit::run(&policies, &survey, &context, |subject, review, rows| {
        let mut add = || report.add(subject, review, rows);
        if rows.is_empty() { add() } else { bar.suspend(add) }
    })?;
    for (kind, _) in gaps.unlisted {
        output::note(&format!(
            "note: {kind} objects cannot be listed, so their stale changes and refused pods are not reported"
        ));
    }
    warn_of_unread_kinds(live.as_deref());
    let outcome = report.finish(&cluster.kube)?;
    let errors = Vec::from_iter(gaps.errors.iter().map(|error| format!("{error:#}")));
    ensure!(errors.is_empty(), "the audit is incomplete: {}", errors.join("; "));
    reader.finish(outcome)
}
