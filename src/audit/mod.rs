//! What today's policies find in the objects that are stored already, for `usher audit` and for the server.

mod row;
mod splits;

use std::collections::BTreeSet;

pub use row::{Category, Row};
use splits::Splits;

use crate::catalog::Kind;
use crate::catalog::plugins::READ_FOR_PODS;
use crate::catalog::workloads::WORKLOADS;
use crate::engine::{Context, Finding, FindingKind, PolicySet};
use crate::json::Json;
use crate::message::Audience;
use crate::review::Review;
use crate::stored::StoredObject;
use crate::survey::{Survey, listed_kinds};

/// Besides the workloads.
const OTHERS_WITH_LASTING_CHANGES: [Kind; 2] = [Kind::POD, Kind::STORAGE_CLASS];

/// What an audit could not look at.
#[derive(Default)]
pub struct Gaps {
    /// Why it is incomplete: each matched kind that cannot be listed, and the first object that could not be judged.
    pub errors: Vec<anyhow::Error>,
    /// The kinds that no policy matches, and that cannot be listed, each with the reason.
    pub unlisted: Vec<(Kind, anyhow::Error)>,
}

/// All that an audit of a cluster lists.
pub fn audited_kinds(policies: &PolicySet) -> BTreeSet<Kind> {
    let matched = policies.judged_kinds();
    listed_kinds(&matched).into_iter().chain(unmatched_kinds(&matched)).chain(READ_FOR_PODS).collect()
}

/// A change can outlast every policy for its kind, and pods that are refused show only in their workload.
fn unmatched_kinds(matched: &[Kind]) -> Vec<Kind> {
    let listed = listed_kinds(matched);
    let is_unmatched = |kind: &Kind| !listed.iter().any(|own| own.unversioned() == *kind);
    WORKLOADS.into_iter().chain(OTHERS_WITH_LASTING_CHANGES).filter(is_unmatched).collect()
}

/// Reports each object of a matched kind, and others if they have a finding. An error of `report` ends the audit.
pub fn run(
    policies: &PolicySet,
    survey: &Survey,
    context: &Context,
    mut report: impl FnMut(&StoredObject, &Review, &[Row]) -> anyhow::Result<()>,
) -> anyhow::Result<Gaps> {
    let (matched, catalog) = (policies.judged_kinds(), policies.catalog(context));
    let judges_bindings = matched.iter().any(|kind| kind.matches(&Kind::BINDING));
    let mut unjudged = None;
    let mut judge = |subject: &StoredObject| -> anyhow::Result<(Review, Vec<Row>)> {
        let review = subject.creation(&survey.namespace, policies, context)?;
        let drift = policies.drift(&review, context);
        let findings = subject.findings(policies, &drift, judges_bindings, context)?;
        let rows = rows(policies, &review, drift.stale, findings);
        if let Some(missing) = rows.iter().find(|row| row.finding.kind == FindingKind::MissingContext) {
            unjudged.get_or_insert_with(|| {
                anyhow::anyhow!("{}: {}", review.title(), missing.finding.line(Audience::Anyone))
            });
        }
        Ok((review, rows))
    };

    let (mut gaps, mut splits) = (Gaps::default(), Splits::default());
    let unlisted = survey.for_each(&matched, catalog, |subject| {
        let (review, rows) = judge(subject)?;
        splits.count(subject, &review, policies, context);
        report(subject, &review, &rows)
    })?;
    gaps.errors.extend(unlisted.into_iter().map(|(_, error)| error));
    for (controller, finding) in splits.drifted() {
        let review = Review::from_request(Json::object([("object", controller.object.clone())]))?;
        report(&controller, &review, &[Row { finding, category: Category::SplitDrift, is_uncertain: false }])?;
    }
    if survey.chooses_the_kinds() {
        gaps.unlisted = survey.for_each(&unmatched_kinds(&matched), catalog, |subject| {
            let (review, rows) = judge(subject)?;
            if rows.is_empty() { Ok(()) } else { report(subject, &review, &rows) }
        })?;
    }
    gaps.errors.extend(unjudged);
    Ok(gaps)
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
