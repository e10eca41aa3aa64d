//! The pods that a workload's controller would make, and what their fate means for the workload.

use std::time::Instant;

use super::receipts::Receipts;
use super::request_builder::RequestBuilder;
use super::run::Run;
use super::{Context, Decision, Finding, FindingKind, Phase, PodPreview, PolicySet};
use crate::catalog::workloads::{self, has_distinct_pods, has_indirect_owner, is_workload};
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
        let may_refuse = self.set.denies_workloads && !self.excuses_old_violations(receipts, Phase::Validate);
        let previews = if may_refuse || self.is_preview_read() { self.previews() } else { Vec::new() };
        let denials = |pod: &PodPreview| -> Vec<Finding> {
            let findings = pod.decision.findings.iter().filter(|finding| may_refuse && self.refuses_workload(finding));
            findings.map(Finding::as_denial_of_its_workload).collect()
        };
        if let Some(pod) = previews.into_iter().min_by_key(|pod| (denials(pod).is_empty(), pod.decision.is_allowed())) {
            decision.findings.extend(denials(&pod));
            decision.pod = Some(Box::new(pod));
        }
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
            || (has_distinct_pods(kind) && object.field("spec") != old_object.field("spec"))
    }

    /// The pods are judged again when they are made, so a preview never uses up the workload's time.
    fn previews(&self) -> Vec<PodPreview> {
        let previews = self.pod_reviews().into_iter().map(|review| {
            let halfway = |deadline: Instant| deadline - deadline.saturating_duration_since(Instant::now()) / 2;
            let context = Context { deadline: self.context.deadline.map(halfway), ..self.context.clone() };
            PodPreview { decision: self.set.admit(&review, &context), review }
        });
        previews.filter(|pod| !pod.decision.is_overloaded).collect()
    }

    /// None for a workload that another one has made, as that one has had its preview.
    fn pod_reviews(&self) -> Vec<Review> {
        let (review, kind, workload) = (self.review, &self.review.kind, &self.review.object);
        let has_pods = is_workload(kind) && review.subresource.is_empty() && !has_indirect_owner(workload);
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
