//! Judging a stored object, by turning it back into the request that created it.

use std::sync::Arc;

use crate::cached_object::CachedObject;
use crate::catalog::workloads::{controller_of, is_marked_as_mirror};
use crate::catalog::{Catalog, Kind};
use crate::engine::{
    ClusterView, Context, Decision, Drift, Finding, FindingKind, PolicySet, RequestBuilder, Unavailable, part_label,
};
use crate::json::{Json, Pointer};
use crate::review::{Authorship, Review};

const NODE_NAME: &[&str] = &["spec", "nodeName"];
const GATES: &[&str] = &["spec", "schedulingGates"];
const SET_ON_STORING: [&str; 5] = ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

/// An object from a cluster or from a file.
pub struct StoredObject {
    pub kind: Kind,
    pub object: Json,
    /// The same object in the other versions that policies name.
    pub conversions: Vec<StoredObject>,
    /// For one of those, the version in which the other policies judge it.
    converted_from: Option<Kind>,
    has_other_versions: bool,
}

impl StoredObject {
    pub fn new(object: Json) -> Self {
        Self {
            kind: Kind::from_object(&object),
            object,
            conversions: Vec::new(),
            converted_from: None,
            has_other_versions: false,
        }
    }

    /// Fetches it in these versions of its kind, other than its own.
    pub fn fetch_versions(&mut self, versions: &[&Kind], cluster: &dyn ClusterView) -> anyhow::Result<()> {
        self.has_other_versions = true;
        for kind in versions.iter().filter(|kind| kind.version != self.kind.version) {
            let found = cluster.get(kind, self.metadata("namespace"), self.metadata("name"))?;
            let converted_from = Some(self.kind.clone());
            self.conversions.extend(found.map(|found| Self {
                converted_from,
                has_other_versions: true,
                ..Self::new(found.json().clone())
            }));
        }
        Ok(())
    }

    pub fn metadata(&self, field: &str) -> &str {
        self.object.str_at(&["metadata", field])
    }

    pub fn is_stored(&self) -> bool {
        ["uid", "resourceVersion"].iter().any(|field| !self.metadata(field).is_empty())
    }

    pub fn is_pod(&self) -> bool {
        self.kind.matches(&Kind::POD)
    }

    /// The owner that manages this object.
    pub fn controller(&self) -> Option<&Json> {
        controller_of(&self.object)
    }

    /// Being deleted, finished, or kept only for a rollback: there is nothing to put right.
    pub fn is_history(&self, catalog: Catalog<'_>) -> bool {
        !self.metadata("deletionTimestamp").is_empty() || catalog.facts(&self.kind).is_finished(&self.object)
    }

    /// Whether a client ever sent this field. What admission and the scheduler add has no manager.
    fn is_managed(&self, field: &Pointer) -> bool {
        Authorship::from_managed_fields(&self.object).has_written(&self.object, field) == Some(true)
    }

    /// The node of a pod whose author did not name it.
    pub fn assigned_node(&self) -> Option<&str> {
        let is_mirror = is_marked_as_mirror(&self.object);
        let is_assigned =
            self.is_pod() && self.is_stored() && !is_mirror && !self.is_managed(&Pointer::from_keys(NODE_NAME));
        self.object.at(NODE_NAME).as_str().filter(|node| is_assigned && !node.is_empty())
    }

    /// The creation of this object as it stands, without what came after admission.
    pub fn creation(&self, default_namespace: &str, policies: &PolicySet, context: &Context) -> anyhow::Result<Review> {
        let request =
            RequestBuilder { namespace: default_namespace.into(), ..RequestBuilder::by_creator_of(&self.object) };
        self.creation_by(request, policies, context)
    }

    pub fn creation_by(
        &self,
        request: RequestBuilder,
        policies: &PolicySet,
        context: &Context,
    ) -> anyhow::Result<Review> {
        let mut object = self.object.clone();
        if self.is_stored() {
            for field in SET_ON_STORING {
                object.remove_at(&["metadata", field]);
            }
            // Only a node is created with its status.
            if !self.kind.matches(&Kind::NODE) {
                object.remove_at(&["status"]);
            }
        }
        if self.assigned_node().is_some() {
            object.remove_at(NODE_NAME);
        }
        let request =
            RequestBuilder { is_stored: self.is_stored(), has_other_versions: self.has_other_versions, ..request };
        let mut review = request.review(&object, policies, context)?;
        if self.is_stored() {
            review.authorship = Authorship::from_managed_fields(&self.object);
            review.part = part_label(&self.object).filter(|_| self.is_pod()).cloned();
        }
        if let Some(kind) = &self.converted_from {
            review.request.set_at(&["requestKind"], kind.to_group_version_kind());
        }
        Ok(review)
    }

    /// What the policies would still change or refuse.
    pub fn judge(&self, policies: &PolicySet, review: &Review, context: &Context) -> Decision {
        let decision = policies.admit(review, context);
        let Some(node) = self.assigned_node() else { return decision };
        // A policy, and not the scheduler, may have named the node; and a bound pod has passed all its gates.
        let mut object = review.object.clone();
        if decision.object.str_at(NODE_NAME) == node {
            object.set_at(NODE_NAME, node.into());
        } else if !decision.object.at(GATES).is_unset() {
            object.set_at(GATES, decision.object.at(GATES).clone());
        } else {
            return decision;
        }
        policies.admit(&review.with_object(object), context)
    }

    /// All that an audit reports of it but its stale changes.
    pub fn findings(
        &self,
        policies: &PolicySet,
        Drift { review, missing, .. }: &Drift,
        judges_bindings: bool,
        context: &Context,
    ) -> anyhow::Result<Vec<Finding>> {
        let decision = self.judge(policies, review, context);
        let mut findings = decision.findings.clone();
        findings.extend(missing.iter().filter(|finding| !findings.contains(finding)).cloned().collect::<Vec<_>>());
        // Pods that are refused never exist, and a CronJob has none between runs, so the workload shows it.
        let is_reported = |finding: &&Finding| match finding.kind {
            FindingKind::Violation => true,
            FindingKind::Error | FindingKind::MissingContext => finding.is_denial(),
            FindingKind::Change | FindingKind::Warning | FindingKind::Forecast => false,
        };
        findings.extend(decision.findings_of_pod().filter(is_reported).map(Finding::as_finding_of_its_workload));
        for converted in &self.conversions {
            findings.extend(
                converted.judge(policies, &converted.creation(&review.namespace, policies, context)?, context).findings,
            );
        }
        if judges_bindings {
            findings.extend(binding_findings(self, policies, context)?);
        }
        Ok(findings)
    }
}

/// What the policies say about the scheduler's choice of node.
fn binding_findings(pod: &StoredObject, policies: &PolicySet, context: &Context) -> anyhow::Result<Vec<Finding>> {
    let Some(node) = pod.assigned_node() else { return Ok(Vec::new()) };
    let binding = serde_json::json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.metadata("name"), "namespace": pod.metadata("namespace")},
        "target": {"kind": "Node", "name": node},
    });
    let review = RequestBuilder { user: "system:kube-scheduler".into(), ..RequestBuilder::default() }.review(
        &binding.into(),
        policies,
        context,
    )?;
    let cluster = Arc::new(WithPod { pod: pod.object.clone(), rest: context.cluster.clone() });
    Ok(policies.admit(&review, &Context { cluster, ..context.clone() }).findings)
}

/// Spares a read for each Binding: its pod is at hand.
struct WithPod {
    pod: Json,
    rest: Arc<dyn ClusterView>,
}

impl ClusterView for WithPod {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<CachedObject>, Unavailable> {
        let own = ["namespace", "name"].map(|field| self.pod.str_at(&["metadata", field]));
        if kind.matches(&Kind::POD) && own == [namespace, name] {
            return Ok(Some(CachedObject::new(self.pod.clone())));
        }
        self.rest.get(kind, namespace, name)
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<CachedObject>, Unavailable> {
        self.rest.list(kind, namespace)
    }
}
