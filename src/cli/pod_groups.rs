//! The pods that come of a decision, in groups that are placed alike.

use crate::catalog::Kind;
use crate::engine::{Context, Decision, PolicySet};
use crate::json::Json;
use crate::policy::Part;
use crate::review::Review;

pub struct PodGroup {
    pub part: Option<Part>,
    pub spec: Json,
    /// `None` if the object does not say.
    pub count: Option<usize>,
}

/// One group for each part of the pod's `split`, or else for the pod itself. `decision` is that of the pod's review.
pub fn of_pod(policies: &PolicySet, review: &Review, decision: &Decision, context: &Context) -> Vec<PodGroup> {
    let (pod, whole) = (&decision.object, review.replicas);
    let split = policies.split_of(&review.with_object(pod.clone()), context).ok().flatten();
    // A pod of its own is in one part for good, unless it still waits.
    let split = split.filter(|_| whole.is_some() || crate::engine::is_waiting(pod));
    let Some((_, split)) = split else {
        return vec![PodGroup { part: None, spec: pod.field("spec").clone(), count: whole }];
    };
    let counts = split.counts(whole.unwrap_or(0));
    let group = |(part, count): (Part, usize)| {
        let placed = policies.admit(&Review { part: Some(part.name.clone()), ..review.clone() }, context);
        PodGroup { part: Some(part), spec: placed.object.field("spec").clone(), count: whole.map(|_| count) }
    };
    split.0.into_iter().zip(counts).map(group).collect()
}

/// The same for an object of any kind.
pub fn of_object(policies: &PolicySet, review: &Review, decision: &Decision, context: &Context) -> Vec<PodGroup> {
    if review.kind.matches(&Kind::POD) {
        return of_pod(policies, review, decision, context);
    }
    // A revision without a policy for pods previews none.
    let preview =
        decision.pod.clone().or_else(|| policies.preview_of(&review.with_object(decision.object.clone()), context));
    if let Some(pod) = preview {
        return of_pod(policies, &pod.review, &pod.decision, context);
    }
    let (object, facts) = (&decision.object, policies.catalog(context).facts(&review.kind));
    let places = facts.places(object);
    let inherited = places.first().map(|first| first.placement(object, Json::null())).unwrap_or_default();
    places.iter().map(|place| PodGroup { part: None, spec: place.placement(object, &inherited), count: None }).collect()
}
