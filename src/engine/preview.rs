//! The pods that a workload's controller would make, and what their fate means for the workload.

use std::time::Instant;

use super::receipts::Receipts;
use super::request_builder::RequestBuilder;
use super::run::Run;
use super::{Context, Decision, Finding, FindingKind, Phase, PodPreview, PolicySet};
use crate::catalog::plugins::READ_FOR_PODS;
use crate::catalog::workloads::{self, has_distinct_pods, is_from_its_owners_controller, is_workload};
use crate::policy::Mode;
use crate::review::{Operation, Review};

impl PolicySet {
    /// The preview of a workload's pod, whether or not a policy is for pods.
    pub fn preview_of(&self, workload: &Review, context: &Context) -> Option<Box<PodPreview>> {
        let (session, creation) = (self.session(context), workload.as_creation_of(workload.object.clone()));
        let previews = Run::new(self, &creation, context, &session, None).previews();
        previews.into_iter().min_by_key(|pod| pod.decision.is_allowed()).map(Box::new)
    }
}

impl Run<'_> {
    /// Adds a workload's pod to its decision: a refused one, if they differ. Under `workloads: deny`, the pod's
    /// denials become the workload's too.
    pub fn add_preview(&self, receipts: &Receipts, decision: &mut Decision) {
        if !is_workload(&self.review.kind) {
            return;
        }
        // Without its defaults, a pod could seem to break a rule that the real one keeps.
        let may_refuse = self.set.denies_workloads
            && !READ_FOR_PODS.iter().any(|kind| self.context.cluster.has_lost(kind))
            && !self.excuses_old_violations(receipts, Phase::Validate);
        let mut previews = if may_refuse || self.is_preview_read() { self.previews() } else { Vec::new() };
        let denials = |pod: &PodPreview| -> Vec<Finding> {
            let findings = pod.decision.findings.iter().filter(|finding| may_refuse && self.refuses_workload(finding));
            findings.map(Finding::as_denial_of_its_workload).collect()
        };
        for pod in previews.iter_mut().filter(|pod| may_refuse && !pod.decision.is_allowed() && denials(pod).is_empty())
        {
            let hidden = self.findings_of_rules(&pod.review);
            pod.decision.findings.extend(hidden.into_iter().filter(|finding| self.refuses_workload(finding)));
        }
        if let Some(pod) = previews.into_iter().min_by_key(|pod| (denials(pod).is_empty(), pod.decision.is_allowed())) {
            decision.findings.extend(denials(&pod));
            decision.pod = Some(Box::new(pod));
        }
    }

    /// What the rules would find in a pod that a step keeps from reaching them.
    fn findings_of_rules(&self, pod: &Review) -> Vec<Finding> {
        let (set, context) = (self.set, &self.context_of_preview());
        let (receipts, bare) = Receipts::take_from(pod, &set.catalog(context).facts(&pod.kind));
        let session = set.session(context);
        let changed =
            Run::new(set, bare.as_ref().unwrap_or(pod), context, &session, None).change(&receipts, Mode::Enforce);
        let review = set.review_after_change(pod, &changed.object, context);
        let decision =
            set.decide(&set.review_for_validation(&review, context).unwrap_or(review), Phase::Validate, context);
        if decision.is_overloaded || session.is_overloaded() { Vec::new() } else { decision.findings }
    }

    /// Cluster data that is missing now may be there by the time that the pods are made, so it refuses no workload.
    fn refuses_workload(&self, of_pod: &Finding) -> bool {
        matches!(of_pod.kind, FindingKind::Violation | FindingKind::Error)
            && match self.set.policy(&of_pod.origin.policy).filter(|own| own.heading.origin.file == of_pod.origin.file)
            {
                Some(policy) => policy.denies_workloads && of_pod.is_denial(),
                None => self.set.extension.iter().any(|it| it.refuses_workload(&self.review.kind, of_pod)),
            }
    }

    /// Nobody would read about the pods if a real update leaves them alone.
    fn is_preview_read(&self) -> bool {
        let Review { object, old_object, operation, dry_run, kind, .. } = self.review;
        *operation == Operation::Create
            || *dry_run
            || self.facts.pod_template().is_some_and(|template| template.get(object) != template.get(old_object))
            || (has_distinct_pods(kind)
                && object.field("spec") != old_object.field("spec")
                && workloads::wound_down_fields(old_object, object).is_empty())
    }

    /// A preview never uses up the workload's time.
    fn context_of_preview(&self) -> Context {
        let halfway = |deadline: Instant| deadline - deadline.saturating_duration_since(Instant::now()) / 2;
        Context { deadline: self.context.deadline.map(halfway), ..self.context.clone() }
    }

    fn previews(&self) -> Vec<PodPreview> {
        let preview = |review| PodPreview { decision: self.set.admit(&review, &self.context_of_preview()), review };
        let previews = self.pod_reviews().into_iter().map(preview);
        previews.filter(|pod| !pod.decision.is_overloaded).collect()
    }

    /// None for a Deployment's ReplicaSet or a CronJob's Job, as its owner has had the preview.
    fn pod_reviews(&self) -> Vec<Review> {
        let (review, kind, workload) = (self.review, &self.review.kind, &self.review.object);
        let has_pods = is_workload(kind)
            && review.subresource.is_empty()
            && !is_from_its_owners_controller(kind, workload, review.user());
        let template = has_pods.then(|| self.facts.pod_template()).flatten();
        let Some(template) = template.filter(|template| template.read(workload).field("spec").is_object()) else {
            return Vec::new();
        };
        let review_of = |(pod, selector)| {
            let request = RequestBuilder { namespace: review.namespace.clone(), ..RequestBuilder::by_creator_of(&pod) };
            Some(Review {
                workload: Some(kind.clone()),
                owner_selector: Some(selector),
                replicas: workloads::replicas_of(kind, workload),
                first_index: Some(workloads::first_index_of(workload)),
                ..request.review(&pod, self.set, self.context).ok()?
            })
        };
        workloads::pods_of(kind, workload, review.name(), &template).into_iter().filter_map(review_of).collect()
    }
}
