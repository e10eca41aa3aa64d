//! What Kubernetes' own admission plugins put on a pod. An allow-list is about what the pod's author asks for.

use super::run::Run;
use crate::json::{Json, Text};
use crate::kind::Kind;
use crate::review::{Authorship, Operation};
use crate::scheduling::{Toleration, existence};

const TOLERATIONS: &[&str] = &["spec", "tolerations"];
const NODE_SELECTOR: &[&str] = &["spec", "nodeSelector"];
const NAMESPACE_TOLERATIONS: [&str; 3] =
    ["metadata", "annotations", "scheduler.alpha.kubernetes.io/defaultTolerations"];
const NAMESPACE_SELECTOR: [&str; 3] = ["metadata", "annotations", "scheduler.alpha.kubernetes.io/node-selector"];

impl Run<'_> {
    /// Whether this entry of the pod's tolerations is one of the API server's two defaults.
    pub fn is_default_toleration(&self, pod: &Json, index: usize) -> bool {
        let is_pod = self.review.kind.matches(&Kind::POD);
        is_pod
            && Toleration::is_default(
                pod.at(TOLERATIONS).items(),
                index,
                self.review.authorship.has_written(TOLERATIONS),
            )
    }

    /// Drops the pod's tolerations that a plugin adds. The cluster is read only while some are left.
    pub fn drop_tolerations_of_plugins(&self, pod: &Json, allowed: &[Json], suspects: &mut Vec<Json>) {
        if let Some(added) = self.unwritten(pod, TOLERATIONS) {
            suspects.retain(|entry| !added.items().contains(entry));
        }
        // The defaults follow the client's own entries. Where the allow-list gives their seconds, those hold.
        let own = usize::from(self.review.authorship.has_written(TOLERATIONS) == Some(true));
        let is_default = |entry: &&Json| {
            let entry = Toleration::from_json(entry);
            entry.resembles_a_default() && !allowed.iter().any(|each| Toleration::from_json(each).covers(&entry))
        };
        let sources: [&dyn Fn() -> Vec<Json>; 4] = [
            &|| pod.at(TOLERATIONS).items().iter().skip(own).filter(is_default).cloned().collect(),
            &|| for_resources(pod),
            &|| self.runtime_class(pod).at(&["scheduling", "tolerations"]).items().to_vec(),
            &|| {
                Json::parse(self.namespace_annotation(&NAMESPACE_TOLERATIONS))
                    .unwrap_or_default()
                    .items()
                    .iter()
                    .map(as_go_reads)
                    .collect()
            },
        ];
        for source in sources {
            let added = if suspects.is_empty() { return } else { source() };
            suspects.retain(|entry| {
                !added.iter().any(|each| Toleration::from_json(each).permits(&Toleration::from_json(entry)))
            });
        }
    }

    /// The same for the entries of its node selector.
    pub fn drop_selectors_of_plugins(&self, pod: &Json, suspects: &mut Vec<(Text, Json)>) {
        let of_namespace = || {
            let annotation = self.namespace_annotation(&NAMESPACE_SELECTOR);
            let pairs = annotation.split(',').filter_map(|pair| pair.split_once('='));
            Json::object(pairs.map(|(key, value)| (key.trim(), value.trim().into())))
        };
        let sources: [&dyn Fn() -> Json; 3] = [
            &|| self.unwritten(pod, NODE_SELECTOR).unwrap_or_default(),
            &|| self.runtime_class(pod).at(&["scheduling", "nodeSelector"]).clone(),
            &of_namespace,
        ];
        for source in sources {
            let added = if suspects.is_empty() { return } else { source() };
            suspects.retain(|(key, value)| added.get(key) != Some(value));
        }
    }

    /// The field, if no client has written any of it. That also covers what a plugin's configuration file adds.
    fn unwritten(&self, pod: &Json, keys: &[&str]) -> Option<Json> {
        let stored = &self.review.old_object;
        let (authorship, object) = match self.review.operation {
            Operation::Create => (self.review.authorship.clone(), pod),
            _ => (Authorship::from_managed_fields(stored), stored),
        };
        (authorship.has_written(keys) == Some(false)).then(|| object.at(keys).clone())
    }

    /// Null if it cannot be read: the entry that it might have excused is then refused as the author's.
    fn runtime_class(&self, pod: &Json) -> Json {
        let name = Some(pod.str_at(&["spec", "runtimeClassName"])).filter(|name| !name.is_empty());
        name.and_then(|name| self.context.cluster.existing(&Kind::RUNTIME_CLASS, "", name).ok()).unwrap_or_default()
    }

    fn namespace_annotation(&self, keys: &[&str]) -> String {
        self.namespace().ok().flatten().map(|namespace| namespace.str_at(keys).into()).unwrap_or_default()
    }
}

/// What ExtendedResourceToleration and PodTolerationRestriction add for the resources that the pod asks for.
fn for_resources(pod: &Json) -> Vec<Json> {
    let containers = ["initContainers", "containers"].into_iter().flat_map(|list| pod.at(&["spec", list]).items());
    let holders = containers.chain([pod.field("spec")]);
    let amounts = holders.flat_map(|holder| ["requests", "limits"].map(|key| holder.at(&["resources", key])));
    // Asking for none of a resource would be a way to tolerate any taint.
    let is_some = |amount: &Json| amount.to_string().contains(|digit| matches!(digit, '1'..='9'));
    let names = amounts.flat_map(Json::fields).filter(|(_, amount)| is_some(amount)).map(|(name, _)| name.as_str());
    let keys = names.filter_map(|name| match name {
        "cpu" | "memory" => Some("node.kubernetes.io/memory-pressure"),
        _ => (name.contains('/') && !name.contains("kubernetes.io/")).then_some(name),
    });
    keys.map(|key| existence(key, "NoSchedule")).collect()
}

/// Go matches the names of JSON fields in any case.
fn as_go_reads(toleration: &Json) -> Json {
    let field = |name: &'static str| {
        let (_, value) = toleration.fields().iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some((name, value.clone()))
    };
    Json::object(["key", "operator", "value", "effect", "tolerationSeconds"].into_iter().filter_map(field))
}
