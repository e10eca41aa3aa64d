//! `usher audit`.

mod report;
pub(super) mod stored;
pub(super) mod survey;

use std::sync::Arc;

use anyhow::ensure;
use report::{Format, Report, Row};
use stored::Subject;
use survey::{Objects, SurveyArgs};

use super::inputs::{ClockArgs, ClusterArgs, PolicyArgs};
use super::manifest_reader::ManifestReader;
use super::{Outcome, output};
use crate::engine::{ClusterView, Context, Decision, Finding, FindingKind, PolicySet, Unavailable};
use crate::json::Json;
use crate::kind::Kind;
use crate::message::{Audience, Message};
use crate::rego::Document;
use crate::review::Synthetic;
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
    let view = cluster.view(live.clone(), resources.iter(), namespace);
    let objects = live.map_or(Objects::Given(resources), Objects::Live);
    let context = Context::new(view, args.clock.now());
    let kinds = policies.judged_kinds();
    let judges_bindings = kinds.iter().any(|kind| kind.matches(&Kind::BINDING));
    let mut report = Report::new(output::stdout(), args.output, &snapshot.revision, context.now);
    let mut unjudged = None;
    args.survey.for_each(&objects, kinds, |subject, bar| {
        let review = subject.creation(namespace)?;
        let Decision { mut findings, pod, .. } = subject.judge(&policies, &review, &context);
        // Pods that are refused never exist, so only their workload can show it.
        let refusals = pod.iter().flat_map(|pod| pod.decision.denials()).filter(|denial| !denial.is_error());
        findings.extend(
            refusals
                .map(|denial| Finding { message: Message::new("its pods: {}", &[&denial.message]), ..denial.clone() }),
        );
        for converted in &subject.conversions {
            findings.extend(converted.judge(&policies, &converted.creation(namespace)?, &context).findings);
        }
        if judges_bindings {
            findings.extend(binding_findings(subject, &policies, &context)?);
        }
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

/// What the policies say about the scheduler's choice of node.
fn binding_findings(pod: &Subject, policies: &PolicySet, context: &Context) -> anyhow::Result<Vec<Finding>> {
    let Some(node) = pod.assigned_node() else { return Ok(Vec::new()) };
    let binding = serde_json::json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.metadata("name"), "namespace": pod.metadata("namespace")},
        "target": {"kind": "Node", "name": node},
    });
    let review = Synthetic { user: "system:kube-scheduler".into(), ..Synthetic::default() }.review(&binding.into())?;
    let cluster = Arc::new(WithPod { pod: pod.object.clone(), rest: context.cluster.clone() });
    Ok(policies.admit(&review, &Context { cluster, ..context.clone() }).findings)
}

/// Spares a read for each Binding: its pod is at hand.
struct WithPod {
    pod: Json,
    rest: Arc<dyn ClusterView>,
}

impl ClusterView for WithPod {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Document>, Unavailable> {
        let own = ["namespace", "name"].map(|field| self.pod.str_at(&["metadata", field]));
        if kind.matches(&Kind::POD) && own == [namespace, name] {
            return Ok(Some(Document::new(self.pod.clone())));
        }
        self.rest.get(kind, namespace, name)
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Document>, Unavailable> {
        self.rest.list(kind, namespace)
    }
}
