//! `usher audit`.

mod report;
pub(super) mod survey;

use anyhow::ensure;
use report::{Format, Report, Row};
use survey::{Objects, SurveyArgs};

use super::inputs::{ClockArgs, ClusterArgs, PolicyArgs};
use super::manifest_reader::ManifestReader;
use super::{Outcome, output};
use crate::catalog::Kind;
use crate::engine::{Finding, FindingKind};
use crate::message::Audience;
use crate::source;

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
    let snapshot = source::read_folders(&args.policies.policies)?;
    let policies = source::compile(&snapshot)?.policies;
    let namespace = args.survey.namespace.as_deref().unwrap_or("default");
    let cluster = ClusterArgs { live: args.cluster.resources.is_empty(), ..args.cluster };
    let live = cluster.connect()?;
    let reader = ManifestReader::new(Audience::Anyone);
    let resources = reader.read(&cluster.resources)?;
    let context = cluster.context(live.clone(), &[&policies], &Vec::from_iter(&resources), namespace, args.clock.now());
    let objects = live.map_or(Objects::Given(resources), Objects::Live);
    let kinds = policies.judged_kinds();
    let judges_bindings = kinds.iter().any(|kind| kind.matches(&Kind::BINDING));
    let mut report = Report::new(output::stdout(), args.output, &snapshot.revision, context.now);
    let mut unjudged = None;
    args.survey.for_each(&objects, kinds, policies.catalog(&context), |subject, bar| {
        let review = subject.creation(namespace, &policies, &context)?;
        let findings = subject.findings(&policies, &review, judges_bindings, &context)?;
        if let Some(missing) = findings.iter().find(|finding| finding.kind == FindingKind::MissingContext) {
            unjudged.get_or_insert_with(|| format!("{}: {}", review.title(), missing.line(Audience::Anyone)));
        }
        let knows_creator = !review.user().is_empty();
        let row = |finding: Finding| Row::new(!knows_creator && policies.asks_who(&finding.origin.policy), finding);
        let rows: Vec<Row> = findings.into_iter().filter_map(row).collect();
        if rows.is_empty() {
            report.add(subject, &review, &[])
        } else {
            bar.suspend(|| report.add(subject, &review, &rows))
        }
    })?;
    let outcome = report.finish()?;
    ensure!(unjudged.is_none(), "the audit is incomplete: {}", unjudged.unwrap_or_default());
    reader.finish(outcome)
}
