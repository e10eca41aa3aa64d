//! `usher audit`.

mod groups;
mod report;
mod row;
mod splits;
pub(super) mod survey;

use anyhow::ensure;
use report::{Format, Report};
use row::{Category, Row};
use splits::Splits;
use survey::{Objects, SurveyArgs};

use super::inputs::{ClockArgs, ClusterArgs, PolicyArgs};
use super::manifest_reader::ManifestReader;
use super::{Outcome, output};
use crate::catalog::Kind;
use crate::catalog::workloads::WORKLOADS;
use crate::engine::{Finding, FindingKind, PolicySet};
use crate::json::Json;
use crate::message::Audience;
use crate::review::Review;
use crate::source;

/// Besides the workloads.
const OTHERS_WITH_LASTING_CHANGES: [Kind; 2] = [Kind::POD, Kind::STORAGE_CLASS];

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
    let objects = live.map_or(Objects::Given(resources), Objects::Live);
    let kinds = policies.judged_kinds();
    let judges_bindings = kinds.iter().any(|kind| kind.matches(&Kind::BINDING));
    let mut report = Report::new(output::stdout(), args.output, &snapshot.revision, context.now);
    let (mut unjudged, mut splits) = (None, Splits::default());
    args.survey.for_each(&objects, kinds.clone(), policies.catalog(&context), |subject, bar| {
        let review = subject.creation(namespace, &policies, &context)?;
        splits.count(subject, &review, &policies, &context);
        let drift = policies.drift(&review, &context);
        let findings = subject.findings(&policies, &drift, judges_bindings, &context)?;
        if let Some(missing) = findings.iter().find(|finding| finding.kind == FindingKind::MissingContext) {
            unjudged.get_or_insert_with(|| format!("{}: {}", review.title(), missing.line(Audience::Anyone)));
        }
        let rows = rows(&policies, &review, drift.stale, findings);
        if rows.is_empty() {
            report.add(subject, &review, &[])
        } else {
            bar.suspend(|| report.add(subject, &review, &rows))
        }
    })?;
    for (controller, finding) in splits.drifted() {
        let review = Review::from_request(Json::object([("object", controller.object.clone())]))?;
        report.add(&controller, &review, &[Row { finding, category: Category::SplitDrift, is_uncertain: false }])?;
    }
    // A change can outlast every policy for its kind, and pods that are refused show only in their workload. These
    // objects count only if they have a finding, and need no further rights.
    let is_unmatched = |kind: &Kind| !kinds.iter().any(|own| own.unversioned() == *kind);
    let others = WORKLOADS.into_iter().chain(OTHERS_WITH_LASTING_CHANGES).filter(is_unmatched);
    for kind in others.filter(|_| matches!(objects, Objects::Live(_)) && args.survey.kind.is_empty()) {
        let mut written = Ok(());
        let listed = args.survey.for_each(&objects, vec![kind.clone()], policies.catalog(&context), |subject, bar| {
            let review = subject.creation(namespace, &policies, &context)?;
            let drift = policies.drift(&review, &context);
            let refusals = subject.findings(&policies, &drift, false, &context)?;
            let rows = rows(&policies, &review, drift.stale, refusals);
            if !rows.is_empty() && written.is_ok() {
                written = bar.suspend(|| report.add(subject, &review, &rows));
            }
            Ok(())
        });
        written?;
        if listed.is_err() {
            output::note(&format!(
                "note: {kind} objects cannot be listed, so their stale changes and refused pods are not reported"
            ));
        }
    }
    let outcome = report.finish(&cluster.kube)?;
    ensure!(unjudged.is_none(), "the audit is incomplete: {}", unjudged.unwrap_or_default());
    reader.finish(outcome)
}

fn rows(policies: &PolicySet, review: &Review, stale: Vec<Finding>, others: Vec<Finding>) -> Vec<Row> {
    let is_uncertain = |finding: &Finding| review.user().is_empty() && policies.asks_who(&finding.origin.policy);
    let stale = stale.into_iter().map(|finding| Row {
        is_uncertain: is_uncertain(&finding),
        finding,
        category: Category::StaleChange,
    });
    others.into_iter().filter_map(|finding| Row::new(is_uncertain(&finding), finding)).chain(stale).collect()
}
