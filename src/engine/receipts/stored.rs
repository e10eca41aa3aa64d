//! What its receipts say of a stored object, for the commands. Each takes the review of creating the object as it stands.

use super::attribution::Attribution;
use super::differences::{Loss, differences, includes};
use super::recorded::{Recorded, take_off};
use super::{Receipts, without_receipts};
use crate::engine::phases::distinct;
use crate::engine::run::Run;
use crate::engine::writable::Writable;
use crate::engine::{Context, Finding, FindingKind, PolicySet};
use crate::field_path::Path;
use crate::json::{Json, Pointer};
use crate::message::Message;
use crate::policy::{Mode, Origin};
use crate::receipt::Entry;
use crate::review::{Authorship, Review};

/// How a stored object differs from what its author's version would be given today.
pub struct Drift {
    /// The changes that no policy gives any more.
    pub stale: Vec<Finding>,
    /// The changes that it lacks, though it may have an earlier one in their place.
    pub missing: Vec<Finding>,
    /// Without the stale additions.
    pub review: Review,
}

/// One line of a receipt.
pub struct Given {
    pub entry: Entry,
    /// Whether it came with an owner's template.
    pub is_inherited: bool,
    /// `None` if the field is no longer as usher left it.
    pub value: Option<Json>,
}

impl PolicySet {
    fn with_recorded<T>(
        &self,
        review: &Review,
        context: &Context,
        read: impl FnOnce(&Run<'_>, Vec<Recorded>) -> T,
    ) -> T {
        let (receipts, bare) = Receipts::take_from(review, &self.catalog(context).facts(&review.kind));
        let session = self.session(context);
        let run = Run::new(self, bare.as_ref().unwrap_or(review), context, &session, None);
        let mut object = run.review.object.clone();
        if let Authorship::ManagedFields(managers) = &review.authorship {
            object.set_at(&["metadata", "managedFields"], managers.clone());
        }
        read(&run, run.recorded_in(&receipts.sent, &object).0.into_iter().filter(|each| each.is_proven).collect())
    }

    pub fn given(&self, review: &Review, context: &Context) -> Vec<Given> {
        let (bare, held) = without_receipts(&review.object, &self.catalog(context).facts(&review.kind));
        let kind = self.with_recorded(review, context, |run, _| run.kind_in_receipts());
        let lines = held.iter().flat_map(|held| held.receipt.entries.iter().map(|entry| (entry, &held.holder)));
        let given = lines.map(|(entry, holder)| Given {
            value: Recorded::find(entry, holder, &bare).map(|found| found.value),
            is_inherited: entry.kind != kind,
            entry: Entry { field: Path::to(holder).join(&entry.field), ..entry.clone() },
        });
        given.collect()
    }

    /// The creation of the object without usher's additions.
    pub fn authors_version(&self, review: &Review, context: &Context) -> Review {
        self.with_recorded(review, context, |run, recorded| match recorded.is_empty() {
            true => review.clone(),
            false => review.with_object(take_off(&run.review.object, &recorded, &run.facts)),
        })
    }

    /// The update that `kubectl rollout restart` makes, without what that takes off. `None` if it has no template
    /// that may change.
    pub fn next_rollout(&self, review: &Review, context: &Context) -> Option<Review> {
        self.with_recorded(review, context, |run, recorded| {
            let (object, facts) = (&review.object, &run.facts);
            let (mut open, immutable) = (facts.templates(object), facts.immutable_parts(object));
            open.retain(|template| !immutable.iter().any(|part| part.contains(template)));
            open.first()?;
            let mut stored = object.clone();
            for template in &open {
                let restart = template.then(&["metadata", "annotations", "kubectl.kubernetes.io/restartedAt"]);
                restart.put(&mut stored, Some("before".into()));
            }
            open.push(Pointer::fixed(&["metadata"]));
            let selecting = run.policies_selecting(&run.review.object);
            let goes = |each: &&Recorded| {
                let (policy, is_in_a_template) = (&each.entry.policy, !each.holder().is_empty());
                // The update itself sees to the labels, which a selector may need.
                open.iter().any(|part| {
                    part.contains(&each.field)
                        && !(is_in_a_template && part.then(&["metadata", "labels"]).contains(&each.field))
                }) && !run.keeps_changes_of(policy, || selecting.iter().any(|origin| *origin.policy == **policy))
            };
            Some(review.as_update(take_off(object, recorded.iter().filter(goes), facts), stored))
        })
    }

    pub fn drift(&self, review: &Review, context: &Context) -> Drift {
        self.with_recorded(review, context, |run, recorded| {
            let (object, facts) = (&run.review.object, &run.facts);
            if recorded.is_empty() || run.is_left_alone() {
                return Drift { stale: Vec::new(), missing: Vec::new(), review: review.clone() };
            }
            let creation = run.review.with_object(take_off(object, &recorded, facts));
            let (run, authors) = (run.untraced(&creation), &creation.object);
            let mutated = run.mutate(authors, &Writable::all(), Mode::Enforce);
            let (today, selecting) = (facts.schema().as_stored(&mutated.object), run.policies_selecting(authors));
            let is_stale = |each: &&Recorded| {
                let is_by = |origin: &Origin| *origin.policy == *each.entry.policy;
                let given = each.followed(object, &today).map_or(Json::null(), |each| each.field.read(&today));
                let is_given = match each.entry.is_reversible() {
                    true => given.is_null() == each.value.is_null() && includes(&each.value, given),
                    false => selecting.iter().chain(&run.policies_selecting(object)).any(is_by),
                };
                let depends_on_who = self.asks_who(&each.entry.policy) && selecting.iter().any(is_by);
                let has_failed = mutated.notes.iter().any(|note| note.is_error() && is_by(&note.origin));
                !(is_given || depends_on_who || has_failed)
            };
            let stale: Vec<&Recorded> = recorded.iter().filter(is_stale).collect();
            let finding = |each: &&Recorded| {
                let (policy, field) = (Message::public(&*each.entry.policy), &each.field);
                let message = Message::new(
                    "{} {} {}, which no policy does any more",
                    &[&policy, &each.entry.action.word(), field],
                );
                Finding {
                    kind: FindingKind::Change,
                    mode: Mode::Enforce,
                    origin: Origin { policy: (*each.entry.policy).into(), ..run.origin_of(&each.entry.policy) },
                    message,
                }
            };

            let attribution = Attribution::new(&mutated.changes);
            let lacking = differences(authors, &mutated.object, facts, &|_, _, _| Loss::ByName).into_iter().filter(
                |difference| {
                    let value = difference.field.read(&today);
                    let places = difference.path.locate(object, &Pointer::default());
                    let list = difference.field.split_last().map_or(Json::null(), |(list, _)| list.read(object));
                    let mut present = places.iter().map(|field| field.read(object)).chain(list.items());
                    !difference.after.is_null() && !present.any(|present| includes(present, value))
                },
            );
            let mut missing: Vec<Finding> =
                lacking.filter_map(|each| Some(attribution.change_of(&each)?.finding.clone())).collect();
            if run.has_secrets() {
                missing.iter_mut().for_each(|finding| finding.message.withhold_values());
            }
            Drift {
                stale: stale.iter().map(finding).collect(),
                missing: distinct(missing),
                review: review.with_object(take_off(object, stale, facts)),
            }
        })
    }
}
