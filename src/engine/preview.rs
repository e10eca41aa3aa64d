//! The reviews of the pods that a workload's controller would make.

use super::request_builder::RequestBuilder;
use super::run::Run;
use crate::catalog::workloads::{self, has_distinct_pods, has_indirect_owner, is_workload};
use crate::review::{Operation, Review};

impl Run<'_> {
    /// None if nobody would read about them: a controller makes the workload, or a real update leaves its pods alone.
    pub fn pod_reviews(&self) -> Vec<Review> {
        let (review, kind) = (self.review, &self.review.kind);
        let (workload, stored) = (&review.object, &review.old_object);
        let template =
            (is_workload(kind) && review.subresource.is_empty()).then(|| self.facts.pod_template()).flatten();
        let Some(template) = template.filter(|template| template.read(workload).field("spec").is_object()) else {
            return Vec::new();
        };
        let is_news = review.operation == Operation::Create
            || review.dry_run
            || template.get(workload) != template.get(stored)
            || (has_distinct_pods(kind) && workload.field("spec") != stored.field("spec"));
        if !is_news || has_indirect_owner(workload) {
            return Vec::new();
        }
        let review_of = |(pod, selector)| {
            let request = RequestBuilder { namespace: review.namespace.clone(), ..RequestBuilder::by_creator_of(&pod) };
            let (owner_selector, replicas) = (Some(selector), workloads::replicas_of(kind, workload));
            let first_index = Some(workloads::first_index_of(workload));
            Some(Review { owner_selector, replicas, first_index, ..request.review(&pod, self.set, self.context).ok()? })
        };
        workloads::pods_of(kind, workload, review.name(), &template).into_iter().filter_map(review_of).collect()
    }
}
