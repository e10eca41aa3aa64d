//! Policies in another system's format, as the engine sees them.

use super::{Context, Event, Finding, Scope, Trace};
use crate::catalog::{Catalog, Kind};
use crate::diagnostic::Diagnostic;
use crate::json::Json;
use crate::policy::{Lookup, Origin};
use crate::rego::Session;
use crate::review::Review;

/// Where an extension records its work.
pub struct Report<'a> {
    pub findings: Vec<Finding>,
    pub traces: Vec<Trace>,
    pub context: &'a Context,
    pub session: &'a Session,
    /// Whether an Exception takes this request out of the named policy, and why.
    pub exception: &'a dyn Fn(&str) -> Option<String>,
    /// The kind as the client sent it, if this review is of a conversion and there is another of the original.
    pub also_reviewed_as: Option<Kind>,
}

impl Report<'_> {
    /// Builds the event only if the context asks for traces.
    pub fn trace(&mut self, origin: &Origin, event: impl FnOnce() -> Event) {
        if self.context.explain {
            self.traces.push(Trace { origin: origin.clone(), event: event() });
        }
    }
}

pub trait Extension: Send + Sync {
    /// One for each policy.
    fn origins(&self) -> Vec<Origin>;

    fn origins_for(&self, kind: &Kind) -> Vec<Origin>;

    fn scopes(&self) -> Vec<Scope>;

    fn lookups(&self) -> Vec<Lookup>;

    /// Whether requests would be refused if this kind could not be read.
    fn refuses_without(&self, kind: &Kind) -> bool;

    /// Applies the mutators, after usher's own steps, and gives each change with the object after it. The engine calls
    /// this until nothing changes, and undoes changes to what an update may not change.
    fn mutate(&self, review: &Review, object: &Json, report: &mut Report<'_>) -> Vec<(Finding, Json)>;

    /// The mutators that select the review's object, for whatever operation. One that cannot be evaluated counts.
    fn mutators_selecting(&self, review: &Review, report: &mut Report<'_>) -> Vec<Origin>;

    /// Whether this is a mutator that acts on the review's kind, but not on its updates.
    fn is_for_creation_only(&self, name: &str, review: &Review) -> bool;

    /// Warnings about what the kinds' schemas show cannot work.
    fn check(&self, catalog: Catalog<'_>) -> Vec<Diagnostic>;

    fn validate(&self, review: &Review, report: &mut Report<'_>);

    /// Whether it judges any workload by its pods.
    fn expands_workloads(&self) -> bool;

    /// Whether a workload of this kind is refused for this violation or error of its pod.
    fn refuses_workload(&self, kind: &Kind, of_pod: &Finding) -> bool;
}
