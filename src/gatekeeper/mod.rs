//! Gatekeeper's templates, constraints and mutators, behind the engine's [`Extension`] trait.

mod candidates;
mod constraint;
mod expansion;
mod fields;
mod inventory;
mod load;
mod location;
mod matcher;
mod mutator;
mod request;
mod schema;
mod suite;
mod template;

use std::sync::Arc;

use candidates::Candidates;
use constraint::Constraint;
use expansion::Expansions;
use inventory::Inventory;
pub use load::load;
use matcher::Match;
use mutator::Mutator;
use request::{Request, Source};
pub use suite::run_suite;

use crate::catalog::{Catalog, Kind, Schema};
use crate::diagnostic::Diagnostic;
use crate::engine::{ClusterView, Error, Event, Extension, Finding, FindingKind, Phase, Report, Scope};
use crate::glob::Glob;
use crate::json::Json;
use crate::message::Message;
use crate::policy::{FailurePolicy, Lookup, Mode, Origin};
use crate::rego::Session;
use crate::review::{Operation, Review};
use crate::typecheck::{self, Input, Subject, Usage};

/// Whether a document with this `apiVersion` is for [`load`].
pub fn owns(api_version: &str) -> bool {
    api_version.split('/').next().is_some_and(|group| group.ends_with(".gatekeeper.sh"))
}

/// What constraints and mutators have in common.
struct Policy {
    origin: Origin,
    matcher: Match,
    mode: Mode,
    failure_policy: FailurePolicy,
}

#[derive(Default)]
struct Gatekeeper {
    constraints: Vec<Constraint>,
    /// By kind and name, which is the order in which they run.
    mutators: Vec<Mutator>,
    constraint_candidates: Candidates,
    mutator_candidates: Candidates,
    expansions: Expansions,
    /// The kinds in `data.inventory`.
    synced: Arc<[Kind]>,
    /// The namespaces that a Config leaves out of it.
    unsynced_namespaces: Arc<[Glob]>,
}

impl Gatekeeper {
    fn policies(&self) -> impl Iterator<Item = &Policy> {
        let constraints = self.constraints.iter().map(|constraint| &constraint.policy);
        constraints.chain(self.mutators.iter().map(|mutator| &mutator.policy))
    }

    fn request<'a>(&self, review: &'a Review, cluster: &'a dyn ClusterView) -> Request<'a> {
        let is_generated = review.workload.as_ref().is_some_and(|kind| self.expansions.cover(kind));
        Request::new(review, if is_generated { Source::All } else { Source::Original }, cluster)
    }

    fn kinds_read(&self, by: fn(&Policy) -> bool) -> Vec<Kind> {
        let templates = || self.constraints.iter().filter(|each| by(&each.policy)).map(|each| &each.template);
        let reads_namespace = templates().any(|template| template.reads_namespace)
            || self.policies().any(|policy| by(policy) && !policy.matcher.namespace_selector.is_empty());
        let synced = self.synced.iter().filter(|_| templates().any(|template| template.violation.reads_cluster()));
        synced.cloned().chain(reads_namespace.then_some(Kind::NAMESPACE)).collect()
    }

    fn run_constraints(
        &self,
        constraints: &[&Constraint],
        request: &Request<'_>,
        session: &Session,
        report: &mut Report<'_>,
    ) {
        let (review, cluster) = (request.review, &report.context.cluster);
        for Constraint { policy, template, parameters, .. } in constraints {
            if !template.operations.contains(&review.operation) || !policy.matcher.covers_subresource(review) {
                policy.skip(report, || {
                    format!("it does not apply to {} of {}", review.operation.name(), request.target())
                });
                continue;
            }
            if !policy.selects(request, &[&review.object, &review.old_object], report) {
                continue;
            }
            report.trace(&policy.origin, || Event::Reached);
            let inventory = || Inventory::new(cluster.clone(), self.synced.clone(), self.unsynced_namespaces.clone());
            match template.violations(request, parameters, inventory, session) {
                Ok(messages) => {
                    let may_quote_a_secret = review.kind.matches(&Kind::SECRET)
                        || (template.violation.may_read_secrets() && inventory().may_hold_secrets());
                    for text in messages {
                        let message =
                            if may_quote_a_secret { Message::for_requester(text) } else { Message::public(text) };
                        let finding = policy.finding(FindingKind::Violation, message, report);
                        // Such a constraint refuses no real pod, so an ExpansionTemplate's milder action wins.
                        let workload = review.workload.as_ref().filter(|_| policy.matcher.source == Source::Generated);
                        let mode = workload.and_then(|kind| self.expansions.mode(kind, finding.mode));
                        report
                            .findings
                            .push(Finding { mode: finding.mode.max(mode.unwrap_or(finding.mode)), ..finding });
                    }
                }
                Err(error) => policy.fail(error, report),
            }
        }
    }
}

impl Policy {
    fn finding(&self, kind: FindingKind, message: Message, report: &Report<'_>) -> Finding {
        let mode = if report.context.enforce { Mode::Enforce } else { self.mode };
        Finding { kind, mode, origin: self.origin.clone(), message }
    }

    fn fail(&self, error: impl Into<Error>, report: &mut Report<'_>) {
        let error = error.into();
        report.findings.push(self.finding(FindingKind::of_error(error.cause), error.message, report));
    }

    fn skip(&self, report: &mut Report<'_>, reason: impl FnOnce() -> String) {
        report.trace(&self.origin, || Event::Skipped(reason()));
    }

    /// Whether it matches one of these objects and no Exception applies. Records why not.
    fn selects(&self, request: &Request<'_>, objects: &[&Json], report: &mut Report<'_>) -> bool {
        if report.also_reviewed_as.as_ref().is_some_and(|sent| self.matcher.has_kind(sent)) {
            self.skip(report, || "it judges the object as it was sent, in another review".into());
            return false;
        }
        let mismatch = self.matcher.mismatch(request, objects);
        if let Ok(Some(mismatch)) = mismatch {
            self.skip(report, || mismatch.explain(&self.matcher, request));
        } else if let Some(reason) = (report.exception)(&self.origin.policy) {
            self.skip(report, || reason);
        } else if let Err(error) = mismatch {
            self.fail(error, report);
        } else {
            return true;
        }
        false
    }
}

impl Extension for Gatekeeper {
    fn origins(&self) -> Vec<Origin> {
        self.policies().map(|policy| policy.origin.clone()).collect()
    }

    fn origins_for(&self, kind: &Kind) -> Vec<Origin> {
        let mutators = self.mutators.iter().filter(|mutator| mutator.may_apply_to(kind)).map(|mutator| &mutator.policy);
        let policies = self.constraints.iter().map(|constraint| &constraint.policy).chain(mutators);
        policies.filter(|policy| policy.matcher.has_kind(kind)).map(|policy| policy.origin.clone()).collect()
    }

    fn scopes(&self) -> Vec<Scope> {
        let validating = self.constraints.iter().flat_map(|Constraint { policy, template, .. }| {
            let scopes = policy.scopes(Phase::Validate, &policy.matcher.kinds, &template.operations);
            if policy.matcher.source != Source::Generated {
                return scopes;
            }
            scopes.iter().flat_map(Scope::previews).filter(|scope| self.expansions.cover(&scope.kind)).collect()
        });
        validating.chain(self.mutators.iter().flat_map(Mutator::scopes)).collect()
    }

    fn lookups(&self) -> Vec<Lookup> {
        self.kinds_read(|_| true).into_iter().map(Lookup::of_all).collect()
    }

    fn refuses_without(&self, kind: &Kind) -> bool {
        self.kinds_read(|policy| policy.mode == Mode::Enforce).iter().any(|read| read.matches(kind))
    }

    fn mutate(&self, review: &Review, before: &Json, report: &mut Report<'_>) -> Vec<(Finding, Json)> {
        if self.mutators.is_empty() {
            return Vec::new();
        }
        let request = self.request(review, &*report.context.cluster);
        let (mut object, mut changes) = (before.clone(), Vec::new());
        let candidates = self.mutator_candidates.of(&request, None, report.context.explain);
        for mutator in candidates.into_iter().filter_map(|position| self.mutators.get(position)) {
            let policy = &mutator.policy;
            if !mutator.applies_to(review, None) {
                policy.skip(report, || format!("it does not apply to {}", request.target()));
                continue;
            }
            if !policy.selects(&request, &[&object], report) {
                continue;
            }
            if !mutator.applies_to(review, Some(review.operation)) {
                policy.skip(report, || format!("it does not apply to {}", review.operation.name()));
                continue;
            }
            report.trace(&policy.origin, || Event::Reached);
            match mutator.apply(review, &mut object) {
                Ok(None) => {}
                Ok(Some(change)) => {
                    changes.push((policy.finding(FindingKind::Change, Message::public(change), report), object.clone()))
                }
                Err(message) => policy.fail(Error::policy(Message::public(message)), report),
            }
        }
        // Two mutators that write one field change it on every pass, and the later one wins.
        if object == *before { Vec::new() } else { changes }
    }

    fn mutators_selecting(&self, review: &Review, report: &mut Report<'_>) -> Vec<Origin> {
        let request = self.request(review, &*report.context.cluster);
        let policies =
            self.mutators.iter().filter(|mutator| mutator.applies_to(review, None)).map(|mutator| &mutator.policy);
        let may_select =
            |policy: &&Policy| !matches!(policy.matcher.mismatch(&request, &[&review.object]), Ok(Some(_)));
        policies.filter(may_select).map(|policy| policy.origin.clone()).collect()
    }

    fn is_for_creation_only(&self, name: &str, review: &Review) -> bool {
        let mut named = self.mutators.iter().filter(|mutator| &*mutator.policy.origin.policy == name);
        named.any(|mutator| mutator.applies_to(review, None) && !mutator.applies_to(review, Some(Operation::Update)))
    }

    fn check(&self, catalog: Catalog<'_>) -> Vec<Diagnostic> {
        let mut usages = Vec::new();
        for Constraint { policy, template, .. } in &self.constraints {
            for kind in policy.matcher.kinds.iter().filter(|kind| matcher::may_exist(kind)) {
                let usage = |schema| Usage {
                    expression: &template.violation,
                    query: None,
                    subject: if Schema::is_known(&schema) {
                        Subject::new(kind, schema)
                    } else {
                        Subject::unnamed(schema)
                    },
                    input: Input::Template { parameters: template.parameters_schema() },
                };
                usages.extend(catalog.facts(kind).schemas().into_iter().map(usage));
            }
        }
        typecheck::check(&usages, catalog).into_iter().map(Diagnostic::into_warning).collect()
    }

    fn validate(&self, review: &Review, report: &mut Report<'_>) {
        let request = self.request(review, &*report.context.cluster);
        let candidates = self.constraint_candidates.of(&request, Some(&review.object), report.context.explain);
        let candidates = candidates.into_iter().filter_map(|position| self.constraints.get(position));
        // The enforcing ones go first, so that their time does not count against the others' share.
        let (enforcing, others): (Vec<_>, Vec<_>) =
            candidates.partition(|each| report.context.enforce || each.policy.mode == Mode::Enforce);
        self.run_constraints(&enforcing, &request, report.session, report);
        self.run_constraints(&others, &request, &report.session.for_unenforced(), report);
    }

    fn expands_workloads(&self) -> bool {
        self.expansions.cover_any()
    }

    fn refuses_workload(&self, kind: &Kind, of_pod: &Finding) -> bool {
        let mut finders = self.constraints.iter().filter(|each| each.policy.origin == of_pod.origin);
        finders.any(|each| each.is_for_admission && each.policy.matcher.source != Source::Original)
            && self.expansions.mode(kind, of_pod.mode) == Some(Mode::Enforce)
    }
}
