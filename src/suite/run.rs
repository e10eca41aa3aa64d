//! Runs suites against one policy source, and keeps count of what they reach.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::format::{Case, Suite};
use super::{CaseFailure, CaseResult, Report};
use crate::catalog::{Catalog, Definitions, Kind};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::engine::{Context, Decision, Event, GivenObjects, PolicySet};
use crate::json::Json;
use crate::message::Audience;
use crate::policy::Origin;
use crate::reader::Reader;
use crate::review::Review;
use crate::source::{self, Snapshot};

const DEFAULT_NAMESPACE: &str = "default";

pub struct Runner<'a> {
    snapshot: &'a Snapshot,
    policies: Arc<PolicySet>,
    policy_names: BTreeSet<String>,
    /// For cases that set no time.
    now: jiff::Timestamp,
    reached: HashSet<Origin>,
    pub shows_receipts: bool,
}

impl<'a> Runner<'a> {
    pub fn new(snapshot: &'a Snapshot, now: jiff::Timestamp) -> Result<Self, Diagnostics> {
        Ok(Self {
            snapshot,
            policies: source::compile(snapshot)?.policies,
            policy_names: source::policy_names(snapshot),
            now,
            reached: HashSet::new(),
            shows_receipts: false,
        })
    }

    /// Runs the cases whose names are wanted.
    pub fn run(&mut self, suite: &Suite, is_wanted: impl Fn(&str) -> bool) -> Result<Report, Diagnostics> {
        let mut report = Report { name: suite.name.to_string(), file: suite.file.path.clone(), cases: Vec::new() };
        let policies = self.policies_for(suite)?;
        let mut definitions = Definitions::default();
        if let Some(error) = definitions.add_crds(&suite.cluster).pop() {
            return Err(Diagnostic::about_path(&suite.file.path, error).into());
        }
        let definitions = Arc::new(definitions);
        for case in suite.cases.iter().filter(|case| is_wanted(&case.name)) {
            let failures = self.run_case(&policies, suite, &definitions, case);
            report.cases.push(CaseResult { name: case.name.to_string(), line: case.line, is_skipped: false, failures });
        }
        Ok(report)
    }

    /// The policies that no case matched, and the steps and rules of the others that never ran.
    pub fn unreached(&self, is_wanted: impl Fn(&Origin) -> bool) -> Vec<(Origin, &'static str)> {
        let is_unreached = |origin: &Origin| !self.reached.contains(origin) && is_wanted(origin);
        let policies: Vec<Origin> = self.policies.policies().into_iter().filter(is_unreached).collect();
        let parts = self.policies.steps_and_rules().into_iter().filter(is_unreached);
        let parts = parts.filter(|part| !policies.iter().any(|policy| policy.policy == part.policy));
        let mut all: Vec<_> = parts.map(|part| (part, "step or rule")).collect();
        all.extend(policies.into_iter().map(|policy| (policy, "policy")));
        all.sort_by_key(|(origin, _)| (origin.file.clone(), origin.line));
        all
    }

    pub fn policies(&self) -> Vec<Origin> {
        self.policies.policies()
    }

    fn policies_for(&self, suite: &Suite) -> Result<Arc<PolicySet>, Diagnostics> {
        if suite.params.is_empty() && suite.ignored_settings.is_empty() && suite.only_policies.is_empty() {
            return Ok(self.policies.clone());
        }
        let params = suite.params.iter().map(|(key, values)| (key.text.to_string(), values.clone())).collect();
        let only_policies = suite.only_policies.iter().map(|name| name.text.to_string()).collect();
        let overrides = source::Overrides { params, ignored_settings: suite.ignored_settings.clone(), only_policies };
        let policies = source::compile_with(self.snapshot, &overrides)?.policies;
        let names = Vec::from_iter(self.policy_names.iter().map(String::as_str));
        let mut problems = Vec::new();
        let mut reader = Reader::new(&suite.file, &mut problems);
        let named = suite.params.iter().map(|(key, _)| key).chain(&suite.only_policies);
        for key in named.filter(|key| !names.contains(&key.text.as_str())) {
            reader.unknown(&key.span, format!("there is no usher Policy `{}`", key.text), &key.text, &names);
        }
        if problems.is_empty() { Ok(policies) } else { Err(Diagnostics(problems)) }
    }

    fn run_case(
        &mut self,
        policies: &PolicySet,
        suite: &Suite,
        definitions: &Arc<Definitions>,
        case: &Case,
    ) -> Vec<CaseFailure> {
        let mut definitions = definitions.clone();
        if case.cluster.iter().any(|object| Kind::from_object(object).matches(&Kind::CUSTOM_RESOURCE_DEFINITION))
            && let Some(error) = Arc::make_mut(&mut definitions).add_crds(&case.cluster).pop()
        {
            return vec![error.into()];
        }
        let cluster = cluster_of(suite, case, policies.source_catalog().with_cluster(&definitions));
        let context = Context::new(Arc::new(cluster), definitions, case.now.unwrap_or(self.now));
        let context = Context { enforce: case.enforce, explain: true, shows_receipts: self.shows_receipts, ..context };
        let review = match case.request.review(&case.object, policies, &context) {
            Ok(review) => review,
            Err(error) => return vec![error.to_string().into()],
        };
        let decision = policies.admit(&review, &context);
        let traces = decision.traces.iter().chain(decision.pod.iter().flat_map(|pod| &pod.decision.traces));
        self.reached.extend(traces.filter(|trace| trace.event == Event::Reached).map(|trace| trace.origin.clone()));

        let mut failures = case.expectation.check(&review, &decision, policies, &context);
        failures.extend(second_review(policies, &review, &decision, &context));
        failures.extend(
            decision.pod.iter().filter_map(|pod| second_review(policies, &pod.review, &pod.decision, &context)),
        );
        failures
    }
}

/// No request can be made in a namespace that does not exist, so the case's is there even if it was not given.
fn cluster_of(suite: &Suite, case: &Case, catalog: Catalog<'_>) -> GivenObjects {
    let (mut cluster, object) = (GivenObjects::whole_cluster(), &case.object);
    let request = object.field("request");
    let holders = [
        object.field("metadata"),
        request,
        request.at(&["object", "metadata"]),
        request.at(&["oldObject", "metadata"]),
    ];
    let name =
        holders.into_iter().filter_map(|holder| holder.field("namespace").as_str()).find(|name| !name.is_empty());
    if name.is_some() || catalog.facts(&Kind::from_object(object)).is_namespaced() != Some(false) {
        let metadata = Json::object([("name", name.unwrap_or(DEFAULT_NAMESPACE).into())]);
        let namespace =
            Json::object([("apiVersion", "v1".into()), ("kind", "Namespace".into()), ("metadata", metadata)]);
        cluster.insert_manifest(&namespace, DEFAULT_NAMESPACE, catalog);
    }
    for object in suite.cluster.iter().chain(&case.cluster) {
        cluster.insert_manifest(object, DEFAULT_NAMESPACE, catalog);
    }
    cluster
}

/// The API server sends an object again if another webhook changed it, so the result must pass as it is.
fn second_review(policies: &PolicySet, review: &Review, first: &Decision, context: &Context) -> Option<CaseFailure> {
    if !first.is_allowed() || first.patch.is_empty() {
        return None;
    }
    let again = policies.review_after_change(review, &first.object, context);
    let second = policies.admit(&again, context);
    if let Some(denial) = second.denials().next() {
        return Some(
            format!("not a fixed point: a second review refuses the result: {}", denial.line(Audience::Requester))
                .into(),
        );
    }
    let message = "not a fixed point: a second review changes the result (- first, + second)";
    (!second.patch.is_empty())
        .then(|| CaseFailure { message: message.into(), diff: Some((again.object, second.object)) })
}
