//! `(PolicySet, Review, ClusterView) → Decision`. Synchronous, with no I/O. The date is given; only the limits read a clock.

mod admission_plugins;
mod admit;
mod claims;
mod decision;
mod disclosure;
mod editor;
mod entries;
mod error;
mod expression_input;
mod extension;
mod index;
mod lookups;
mod manifest_result;
mod matching;
mod mutation;
mod old_violations;
mod owner_selector;
mod parts;
mod phases;
mod placement_rules;
mod placement_warnings;
mod preview;
mod receipts;
mod request_builder;
mod run;
mod schema_fit;
mod scope;
mod update;
mod validation;
mod verbs;
mod view;
mod writable;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use decision::{Decision, Event, Finding, FindingKind, ITS_PODS, PodPreview, Trace};
pub use error::Error;
pub use extension::{Extension, Report};
pub use index::{Index, Indexed, KnownLabels};
pub use parts::{is_waiting, part_label, without_the_gate};
pub use receipts::{Drift, Given};
pub use request_builder::RequestBuilder;
pub use scope::{ResourceScope, Scope, scopes_of};
pub use view::{ClusterView, GivenObjects, Unavailable, selector_of};

use crate::catalog::workloads::is_workload;
use crate::catalog::{Catalog, Definitions, Kind};
use crate::diagnostic::Diagnostic;
use crate::json::Json;
use crate::policy::{Documents, Exception, Match, Origin, Policy, Target};
use crate::rego::{self, Session, WORK_LIMIT};
use crate::review::Review;
use crate::scheduling::pool::Pool;

/// The label by which the API server lets selectors see a namespace's name.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Phase {
    Mutate,
    Validate,
}

impl Phase {
    /// Also that of its route.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }

    /// The kind of the object that registers its webhooks.
    pub const fn configuration_kind(self) -> &'static str {
        match self {
            Self::Mutate => "MutatingWebhookConfiguration",
            Self::Validate => "ValidatingWebhookConfiguration",
        }
    }
}

/// All that a decision depends on besides the policies and the request.
#[derive(Clone)]
pub struct Context {
    pub cluster: Arc<dyn ClusterView>,
    /// What the cluster, or the manifests that stand for it, say of kinds.
    pub definitions: Arc<Definitions>,
    /// For exceptions' expiry.
    pub now: jiff::Timestamp,
    /// The processor time of one phase, for all Rego and all writes together.
    pub work_limit: Duration,
    /// When the caller stops waiting, if it ever does.
    pub deadline: Option<Instant>,
    /// If given, reading the data of a looked-up Secret is an error with this message.
    pub withholds_secret_data: Option<&'static str>,
    /// Treat every policy as if its mode were `enforce`.
    pub enforce: bool,
    /// Whether somebody lifts the gate of a `split`. If not, gating a pod is an error.
    pub lifts_gates: bool,
    /// Whether pods' requests matter, so that their defaults have to be filled in under any policies.
    pub counts_room: bool,
    /// Record traces.
    pub explain: bool,
    /// Whether the result of a whole admission has its receipts. Like `managedFields`, they mostly only distract.
    pub shows_receipts: bool,
}

impl Context {
    pub fn new(cluster: Arc<dyn ClusterView>, definitions: Arc<Definitions>, now: jiff::Timestamp) -> Self {
        Self {
            cluster,
            definitions,
            now,
            work_limit: WORK_LIMIT,
            deadline: None,
            withholds_secret_data: None,
            enforce: false,
            lifts_gates: true,
            counts_room: false,
            explain: false,
            shows_receipts: false,
        }
    }
}

/// One revision's policies, compiled and indexed.
#[derive(Default)]
pub struct PolicySet {
    /// In the order in which they run.
    policies: Vec<Policy>,
    positions: HashMap<Arc<str>, usize>,
    exceptions: Vec<Exception>,
    node_templates: Vec<Pool>,
    /// The source's own CRDs and profiles.
    definitions: Definitions,
    extension: Option<Box<dyn Extension>>,
    mutating: Index,
    validating: Index,
    /// The policies that run Rego or scan cluster data.
    slow: Index,
    /// Whether some policy is in `warn` or `shadow` mode.
    has_unenforced: bool,
    names_fields: bool,
    governs_pods: bool,
    /// Whether some policy can refuse a workload for its pods.
    denies_workloads: bool,
    may_write_labels: bool,
    /// The kinds of the policies that name subresources.
    subresource_parents: BTreeSet<Kind>,
    /// The kinds to which the API server converts objects for some policy.
    converted_kinds: BTreeSet<Kind>,
    rego_cache: Arc<rego::Cache>,
}

fn takes_part(policy: &Policy, phase: Phase) -> bool {
    match phase {
        Phase::Mutate => !policy.steps.is_empty(),
        Phase::Validate => !policy.rules.is_empty() || policy.verifies,
    }
}

impl PolicySet {
    pub fn new(
        Documents { mut policies, exceptions, node_templates, definitions, .. }: Documents,
        extension: Option<Box<dyn Extension>>,
    ) -> Self {
        policies.sort_by(|left, right| left.order().cmp(&right.order()));
        let index = |wanted: &dyn Fn(&Policy) -> bool| {
            let chosen = policies.iter().enumerate().filter(|(_, policy)| wanted(policy));
            Index::new(chosen.map(|(position, policy)| {
                let Match { kinds, namespaces, object_selector, namespace_selector, .. } = &policy.matches;
                (position, Indexed { kinds, namespaces, object_selector, namespace_selector })
            }))
        };
        let has_slow_exception = exceptions.iter().any(|exception| exception.matches.when.is_some());
        let (mutating, validating) =
            (index(&|policy| takes_part(policy, Phase::Mutate)), index(&|policy| takes_part(policy, Phase::Validate)));
        let extension_scopes: Vec<Scope> = extension.iter().flat_map(|extension| extension.scopes()).collect();
        let with_subresources = policies.iter().filter(|policy| !policy.matches.subresources.is_empty());
        let kinds = policies.iter().flat_map(|policy| &policy.matches.kinds);
        let kinds = kinds.chain(extension_scopes.iter().map(|scope| &scope.kind));
        let mut steps = policies.iter().flat_map(|policy| &policy.steps);
        let expands_workloads = extension.iter().any(|extension| extension.expands_workloads());
        Self {
            slow: index(&|policy| {
                has_slow_exception || !policy.lookups.is_empty() || policy.expressions().next().is_some()
            }),
            names_fields: extension.is_some() || policies.iter().any(Policy::names_fields),
            has_unenforced: policies.iter().any(|policy| policy.mode != crate::policy::Mode::Enforce),
            governs_pods: mutating.has(&Kind::POD)
                || validating.has(&Kind::POD)
                || expands_workloads
                || extension_scopes.iter().any(Scope::covers_new_pods),
            denies_workloads: expands_workloads || policies.iter().any(|policy| policy.denies_workloads),
            subresource_parents: with_subresources.flat_map(|policy| policy.matches.kinds.clone()).collect(),
            converted_kinds: kinds.filter(|kind| kind.needs_conversion()).cloned().collect(),
            may_write_labels: steps
                .any(|step| matches!(step.target, Target::Metadata | Target::Split | Target::AnyField)),
            positions: policies
                .iter()
                .enumerate()
                .map(|(position, policy)| (policy.heading.origin.policy.clone(), position))
                .collect(),
            rego_cache: Arc::default(),
            mutating,
            validating,
            policies,
            exceptions,
            node_templates: node_templates.into_iter().map(|(_, pool)| pool).collect(),
            definitions,
            extension,
        }
    }

    /// What is known of kinds from the policy source alone.
    pub fn source_catalog(&self) -> Catalog<'_> {
        Catalog::new(&self.definitions)
    }

    pub fn catalog<'a>(&'a self, context: &'a Context) -> Catalog<'a> {
        self.source_catalog().with_cluster(&context.definitions)
    }

    fn session(&self, context: &Context) -> Session {
        let session = Session::new(context.work_limit).with_deadline(context.deadline);
        session.withholding_secret_data(context.withholds_secret_data).with_cache(&self.rego_cache)
    }

    fn index(&self, phase: Phase) -> &Index {
        match phase {
            Phase::Mutate => &self.mutating,
            Phase::Validate => &self.validating,
        }
    }

    fn policy(&self, name: &str) -> Option<&Policy> {
        self.policies.get(*self.positions.get(name)?)
    }

    /// Whether deciding may run Rego, scan many objects or go through many policies.
    pub fn may_be_slow(&self, review: &Review, phase: Phase) -> bool {
        const FEW_POLICIES: usize = 32;
        let has_own_labels =
            !self.may_write_labels && review.subresource.is_empty() && !review.kind.matches(&Kind::BINDING);
        let known = KnownLabels { object: has_own_labels.then_some(&review.object), namespace: &|| None };
        let as_sent = KnownLabels { object: Some(&review.object), namespace: &|| Some(Json::null()) };
        self.extension.is_some()
            || (phase == Phase::Validate && is_workload(&review.kind) && self.slow.has(&Kind::POD))
            || !self.slow.candidates(review, &known).is_empty()
            || (self.policies.len() > FEW_POLICIES
                && self.index(phase).candidates(review, &as_sent).len() > FEW_POLICIES)
    }

    /// One origin for each policy, in the order in which they run.
    pub fn policies(&self) -> Vec<Origin> {
        let own = self.policies.iter().map(|policy| policy.heading.origin.clone());
        own.chain(self.extension.iter().flat_map(|extension| extension.origins())).collect()
    }

    /// The same for those that name this kind.
    pub fn policies_for(&self, kind: &Kind) -> Vec<Origin> {
        let own = self
            .policies
            .iter()
            .filter(|policy| policy.matches.kinds.iter().any(|own| own.is(&kind.group, &kind.name)));
        let of_extension = self.extension.iter().flat_map(|extension| extension.origins_for(kind));
        own.map(|policy| policy.heading.origin.clone()).chain(of_extension).collect()
    }

    /// What can make nodes: the source's NodeTemplates, and Karpenter's NodePools where they can be read.
    pub fn pools(&self, cluster: &dyn ClusterView) -> Vec<Pool> {
        let node_pools = cluster.list(&Kind::NODE_POOL, "").unwrap_or_default();
        let of_karpenter = node_pools.iter().filter_map(|pool| Pool::from_node_pool(pool.json()));
        self.node_templates.iter().cloned().chain(of_karpenter).collect()
    }

    /// The conflicts and risks that the files show.
    pub fn lint(&self, now: jiff::Timestamp) -> Vec<Diagnostic> {
        crate::policy::lint(&self.policies, &self.exceptions, self.source_catalog(), now)
    }

    /// What the kinds' schemas show cannot work.
    pub fn check(&self, cluster: &Definitions) -> Vec<Diagnostic> {
        let catalog = self.source_catalog().with_cluster(cluster);
        let mut problems = crate::policy::check(&self.policies, &self.exceptions, catalog);
        problems.extend(self.extension.iter().flat_map(|extension| extension.check(catalog)));
        crate::diagnostic::sort(&mut problems);
        problems
    }

    /// Whether any step or expression names a field of its own choice.
    pub fn names_fields(&self) -> bool {
        self.names_fields
    }

    /// Those in usher's own format, in the order in which they run.
    pub fn own_policies(&self) -> &[Policy] {
        &self.policies
    }

    pub fn exceptions(&self) -> &[Exception] {
        &self.exceptions
    }

    /// One origin for each step and rule.
    pub fn steps_and_rules(&self) -> Vec<Origin> {
        self.policies.iter().flat_map(Policy::clauses).map(|clause| clause.origin.clone()).collect()
    }
}

#[cfg(test)]
mod tests;
