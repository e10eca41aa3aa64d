//! A whole admission, as the API server would run it: both phases, in every version that a policy asks for.

use super::phases::{distinct, summarised};
use super::receipts::with_receipts_of;
use super::request_builder::renamed_to;
use super::run::Run;
use super::{Context, Decision, Event, Finding, FindingKind, Phase, PolicySet, Trace};
use crate::catalog::Kind;
use crate::json::diff;
use crate::message::Message;
use crate::review::Review;

impl PolicySet {
    pub fn admit(&self, review: &Review, context: &Context) -> Decision {
        let mut decision = Decision { object: review.object.clone(), ..Decision::default() };
        if let Some(reason) = review.built.as_ref().and_then(|built| built.why_not_sent.as_ref()) {
            let skipped = |origin| Trace { origin, event: Event::Skipped(reason.clone()) };
            return Decision { traces: self.policies().into_iter().map(skipped).collect(), ..decision };
        }
        let (renamed, unconvertible) = self.other_versions(review, context);
        decision.findings.extend(unconvertible.iter().flat_map(|kind| self.undecidable_in(kind, review, context)));
        let mut current = review.clone();
        for phase in [Phase::Mutate, Phase::Validate] {
            if phase == Phase::Validate {
                current = self.review_for_validation(&current, context).unwrap_or(current);
            }
            for version in [None].into_iter().chain(renamed.iter().map(Some)) {
                let converted = version.map(|kind| renamed_to(&current, kind));
                let mut part = self.decide(converted.as_ref().unwrap_or(&current), phase, context);
                if !part.patch.is_empty() {
                    part.object.set_at(&["apiVersion"], review.object.field("apiVersion").clone());
                    current = self.review_after_change(&current, &part.object, context);
                    decision.object = part.object;
                }
                decision.findings.extend(part.findings);
                decision.traces.extend(part.traces);
                decision.pod = decision.pod.or(part.pod);
                decision.is_overloaded |= part.is_overloaded;
            }
            if !decision.is_allowed() {
                decision.findings.retain(|finding| phase == Phase::Mutate || finding.kind != FindingKind::Forecast);
                break;
            }
        }
        if !context.shows_receipts {
            let facts = self.catalog(context).facts(&review.kind);
            decision.object = with_receipts_of(&review.object, &decision.object, &facts);
        }
        let patch = diff(&review.object, &decision.object);
        Decision { patch, findings: distinct(decision.findings), traces: summarised(decision.traces), ..decision }
    }

    /// The versions to which the API server would convert the object for some policy: those that differ in name
    /// alone, and the others.
    fn other_versions(&self, review: &Review, context: &Context) -> (Vec<Kind>, Vec<Kind>) {
        let (own, catalog) = (&review.kind, self.catalog(context));
        let is_other_version = |kind: &&Kind| {
            let served = catalog.facts(kind).served_versions();
            let is_same_object =
                kind.name == own.name && (kind.group == own.group || (kind.is_built_in() && own.is_built_in()));
            is_same_object
                && !kind.matches(own)
                && (served.is_empty() || kind.version.is_empty() || served.contains(&&kind.version))
        };
        let is_needed = review.built.as_ref().is_some_and(|built| built.needs_conversions);
        let kinds = self.converted_kinds.iter().filter(|_| is_needed).filter(is_other_version);
        kinds.cloned().partition(|kind| catalog.facts(kind).converts_by_renaming())
    }

    /// An error for each policy that needs the object in this version.
    fn undecidable_in(&self, kind: &Kind, review: &Review, context: &Context) -> Vec<Finding> {
        let (converted, session) = (renamed_to(review, kind), self.session(context));
        let run = Run::new(self, &converted, context, &session, None);
        let help = if kind.is_built_in() {
            "write the manifest in that version"
        } else {
            "write the manifest in that version, or give the CRD if it has no conversion webhook"
        };
        let wanted = Message::public(format!("{} {}", kind.api_version().trim_end_matches('/'), kind.name));
        let message = Message::new(
            "the API server would convert the object to {} first, which usher cannot do: {}",
            &[&wanted, &help],
        );
        let may_match = |phase| {
            let (run, object) = (&run, &converted.object);
            run.candidates(object, phase).filter(move |(_, policy)| run.may_match(policy, object, phase))
        };
        let policies = [Phase::Mutate, Phase::Validate].into_iter().flat_map(may_match);
        policies
            .map(|(_, policy)| {
                run.finding(FindingKind::MissingContext, policy, &policy.heading.origin, message.clone())
            })
            .collect()
    }
}
