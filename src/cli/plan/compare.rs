//! How two revisions' decisions differ, gathered by workload.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use serde::Serialize;

use crate::cached_object::CachedObject;
use crate::catalog::workloads;
use crate::catalog::{Kind, KindFacts};
use crate::engine::{Context, Decision, Finding, FindingKind, PolicySet};
use crate::json::{self, Json, Pointer, Token};
use crate::message::Audience;
use crate::policy::Origin;
use crate::receipt::ANNOTATION;
use crate::review::Review;
use crate::scheduling::fit::Demands;
use crate::stored::StoredObject;

/// In the order of how much they matter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Refused,
    Unschedulable,
    LetIn,
    Schedulable,
    Changed,
    /// Only what clients or logs are told differs.
    Warned,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub effect: Effect,
    /// Whether this is what the old revision did, and the new one does not.
    pub is_gone: bool,
    pub origin: Option<Origin>,
    pub message: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Workload {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

pub struct Plan {
    pub from: String,
    /// `None` for the working tree.
    pub to: Option<String>,
    /// Those with differences.
    pub workloads: BTreeMap<Workload, BTreeSet<Difference>>,
    pub seen: BTreeSet<Workload>,
    /// Why a change in placement could not be tried on nodes.
    pub fit_not_checked: Option<String>,
    nodes: Option<Vec<CachedObject>>,
}

impl Plan {
    pub fn new(from: String, to: Option<String>) -> Self {
        Self { from, to, workloads: BTreeMap::new(), seen: BTreeSet::new(), fit_not_checked: None, nodes: None }
    }

    pub fn compare(
        &mut self,
        subject: &StoredObject,
        [older_review, review]: &[Review; 2],
        [older, newer]: [&PolicySet; 2],
        context: &Context,
    ) -> anyhow::Result<()> {
        let [before, after] = &[older.admit(older_review, context), newer.admit(review, context)];
        let mut findings = before.findings_with_pod().chain(after.findings_with_pod());
        if let Some(missing) = findings.find(|finding| finding.kind == FindingKind::MissingContext) {
            bail!("{}: {}: {}", review.title(), missing.origin, missing.message.shown_to(Audience::Anyone));
        }
        let mut differences = match (before.is_refused_with_pod(), after.is_refused_with_pod()) {
            (false, true) => differing(Effect::Refused, before, after, Finding::is_denial),
            (true, false) => differing(Effect::LetIn, before, after, Finding::is_denial),
            (true, true) => differing(Effect::Warned, before, after, Finding::is_denial),
            (false, false) => {
                let [old, new] =
                    [before, after].map(|decision| placements(&newer.catalog(context).facts(&review.kind), decision));
                let fits = old.iter().zip(&new).filter_map(|(old, new)| self.fit(old, new, context));
                changes(before, after).into_iter().chain(fits).collect()
            }
        };
        if !after.is_refused_with_pod() {
            let is_remark = |finding: &Finding| !finding.is_denial() && !finding.is_applied_change();
            differences.extend(differing(Effect::Warned, before, after, is_remark));
        }
        if !differences.is_empty() {
            self.workloads.entry(Workload::containing(subject, review)).or_default().extend(differences);
        }
        self.seen.insert(Workload::containing(subject, review));
        Ok(())
    }

    /// How many workloads have this effect.
    pub fn count(&self, effect: Effect) -> usize {
        self.workloads.values().filter(|all| all.iter().any(|difference| difference.effect == effect)).count()
    }

    fn fit(&mut self, before: &Json, after: &Json, context: &Context) -> Option<Difference> {
        let placement = ["nodeName", "nodeSelector", "affinity", "tolerations"];
        if placement.iter().all(|field| before.field(field) == after.field(field)) {
            return None;
        }
        let nodes = self.nodes.get_or_insert_with(|| {
            let nodes = context.cluster.list(&Kind::NODE, "");
            self.fit_not_checked = match &nodes {
                Ok(nodes) => nodes.is_empty().then(|| "there are no nodes".into()),
                Err(error) => Some(error.0.shown_to(Audience::Anyone).into()),
            };
            nodes.unwrap_or_default()
        });
        let misfit = |spec| Demands::from_pod_spec(spec).why_no_node_fits(nodes.iter().map(CachedObject::node));
        let (effect, is_gone, message) = match (misfit(before), misfit(after)) {
            (None, Some(reason)) => (Effect::Unschedulable, false, reason),
            (Some(reason), None) => (Effect::Schedulable, true, reason),
            _ => return None,
        };
        Some(Difference { effect, is_gone, origin: None, message })
    }
}

/// The placement of each sort of pod that comes out in the end.
fn placements(facts: &KindFacts<'_>, decision: &Decision) -> Vec<Json> {
    if let Some(pod) = &decision.pod {
        return vec![pod.decision.object.field("spec").clone()];
    }
    let places = facts.places(&decision.object);
    let inherited = places.first().map(|first| first.placement(&decision.object, Json::null())).unwrap_or_default();
    places.iter().map(|place| place.placement(&decision.object, &inherited)).collect()
}

/// None if the results are equal, whatever policies were renamed, split or moved.
fn changes(before: &Decision, after: &Decision) -> Vec<Difference> {
    let mut patch = json::diff(&before.object, &after.object);
    // A revision without a policy for pods previews none.
    match (&before.pod, &after.pod) {
        (Some(before), Some(after)) => patch.extend(json::diff(&before.decision.object, &after.decision.object)),
        (Some(pod), None) | (None, Some(pod)) => patch.extend(pod.decision.patch.iter().cloned()),
        (None, None) => {}
    }
    if patch.is_empty() {
        return Vec::new();
    }
    let mut differences = differing(Effect::Changed, before, after, Finding::is_applied_change);
    let is_receipt = |field: &Pointer| matches!(field.tokens().last(), Some(Token::Key(key)) if key == ANNOTATION);
    let receipts = |object: &Json| -> BTreeSet<String> {
        let fields = patch.iter().map(json::PatchOperation::path);
        let texts = fields.flat_map(|field| [field.clone(), field.key(ANNOTATION)]).filter(is_receipt);
        texts
            .filter_map(|field| field.read(object).as_str())
            .flat_map(|text| text.lines().skip(1))
            .map(String::from)
            .collect()
    };
    let [old, new] = [before, after].map(|decision| {
        let of_pod = decision.pod.iter().flat_map(|pod| receipts(&pod.decision.object));
        receipts(&decision.object).into_iter().chain(of_pod).collect::<BTreeSet<_>>()
    });
    for (lines, is_gone) in [(&new - &old, false), (&old - &new, true)] {
        let line =
            |line| Difference { effect: Effect::Changed, is_gone, origin: None, message: format!("receipt: {line}") };
        differences.extend(lines.into_iter().map(line));
    }
    // Messages are brief, and do not show a change of order or one deep in a long value.
    if differences.is_empty() {
        let message = format!("the result differs in {}", crate::text::counted(patch.len(), "place", "places"));
        differences.push(Difference { effect: Effect::Changed, is_gone: false, origin: None, message });
    }
    differences
}

/// The findings that only one of the two has. An edit moves lines, so those do not count.
fn differing(effect: Effect, before: &Decision, after: &Decision, wanted: fn(&Finding) -> bool) -> Vec<Difference> {
    let is_same = |left: &Finding, right: &Finding| {
        (left.kind, left.mode, &left.origin.policy, &left.message)
            == (right.kind, right.mode, &right.origin.policy, &right.message)
    };
    let mut differences = Vec::new();
    for (own, other, is_gone) in [(after, before, false), (before, after, true)] {
        let is_unique = |finding: &&Finding| !other.findings_with_pod().any(|each| is_same(finding, each));
        for finding in own.findings_with_pod().filter(|finding| wanted(finding)).filter(is_unique) {
            let message = finding.effect(Audience::Anyone).to_string();
            differences.push(Difference { effect, is_gone, origin: Some(finding.origin.clone()), message });
        }
    }
    differences
}

impl Workload {
    /// The object's controller, if it has one.
    fn containing(subject: &StoredObject, review: &Review) -> Self {
        let own = (&*review.kind.name, review.name());
        let (kind, name) = subject.controller().map_or(own, |owner| (owner.str_at(&["kind"]), owner.str_at(&["name"])));
        let (kind, name) = workloads::deployment_behind(kind, name, &subject.object).unwrap_or((kind, name));
        Self { namespace: review.namespace.to_string(), kind: kind.into(), name: name.into() }
    }

    pub fn title(&self) -> String {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}
