//! Kinds of objects, and what is known about them without asking a cluster.

use std::fmt;

use crate::json::{Json, Text};
use crate::text::closest;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    /// Empty for the core group.
    pub group: Text,
    /// Empty for "any version".
    pub version: Text,
    pub name: Text,
}

/// A row of the table of kinds.
#[derive(Clone, Copy)]
pub struct Known {
    pub group: &'static str,
    pub name: &'static str,
    pub is_namespaced: bool,
}

impl Kind {
    pub const NAMESPACE: Self = Self::fixed("", "Namespace");
    pub const NODE: Self = Self::fixed("", "Node");
    pub const POD: Self = Self::fixed("", "Pod");
    pub const SECRET: Self = Self::fixed("", "Secret");
    pub const RUNTIME_CLASS: Self = Self::fixed("node.k8s.io", "RuntimeClass");
    pub const BINDING: Self = Self::fixed("", "Binding");
    pub const STORAGE_CLASS: Self = Self::fixed("storage.k8s.io", "StorageClass");

    pub const fn fixed(group: &'static str, name: &'static str) -> Self {
        Self { group: Text::from_static(group), version: Text::from_static(""), name: Text::from_static(name) }
    }

    /// Reads `Pod`, `k6.io/PrivateLoadZone` or `k6.io/v1alpha1/PrivateLoadZone`. The error says what to write.
    pub fn parse(text: &str) -> Result<Self, String> {
        let parts: Vec<&str> = text.split('/').collect();
        let (group, version, name) = match parts[..] {
            [name] => return Self::parse_bare(name),
            ["v1", name] => ("", "v1", name),
            [group, name] => (group, "", name),
            [group, version, name] => (group, version, name),
            _ => return Err("write `Kind`, `group/Kind` or `group/version/Kind`".into()),
        };
        let is_lower = |part: &str| part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
        let is_name = name.starts_with(|c: char| c.is_ascii_uppercase()) && name.chars().all(char::is_alphanumeric);
        if !is_name || !is_lower(group) || !is_lower(version) {
            return Err("write a lower-case group and a capitalised kind, as in `k6.io/TestRun`".into());
        }
        let kind =
            Self { group: if group == "core" { "" } else { group }.into(), version: version.into(), name: name.into() };
        if let Some(meant) = kind.meant() {
            return Err(format!("did you mean `{meant}`?"));
        }
        // Kubernetes owns the groups without a dot, so an unknown kind there is a slip.
        if !kind.group.contains('.') && kind.known().is_none() {
            return Err(Self::parse_bare(name).map_or_else(|hint| hint, |known| format!("did you mean `{known}`?")));
        }
        Ok(kind)
    }

    fn parse_bare(name: &str) -> Result<Self, String> {
        if let Some(known) = rows(BUILT_IN).find(|known| known.name == name) {
            return Ok(Self::fixed(known.group, known.name));
        }
        let all = || rows(BUILT_IN).chain(rows(CUSTOM));
        let meant =
            closest(name, all().map(|known| known.name)).and_then(|name| all().find(|known| known.name == name));
        Err(match meant {
            Some(known) => format!("did you mean `{}`?", Self::fixed(known.group, known.name)),
            None if name.contains('*') => "name each kind; only Gatekeeper's documents take wildcards".into(),
            None => format!("a kind that is not built in needs its group, as in `example.com/{name}`"),
        })
    }

    /// The known kind that an unknown one is a slip for: in its capitals, or by standing in another built-in group.
    pub fn meant(&self) -> Option<Self> {
        let is_in_built_in_group = || BUILT_IN.iter().any(|(group, ..)| self.group == *group);
        let is_meant = |known: &Known| {
            self.name.eq_ignore_ascii_case(known.name) && (self.group == known.group || is_in_built_in_group())
        };
        let meant = self.known().is_none().then(|| rows(BUILT_IN).chain(rows(CUSTOM)).find(is_meant))??;
        Some(Self::fixed(meant.group, meant.name))
    }

    /// A known kind as kubectl spells it: `pod` or `pods`.
    pub fn of_resource(resource: &str) -> Option<Self> {
        let mut kinds = rows(BUILT_IN).chain(rows(CUSTOM)).map(|known| Self::fixed(known.group, known.name));
        kinds.find(|kind| kind.name.eq_ignore_ascii_case(resource) || kind.conventional_resource() == resource)
    }

    /// The kind that an object declares in `apiVersion` and `kind`.
    pub fn from_object(object: &Json) -> Self {
        let api_version = object.str_at(&["apiVersion"]);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { group: group.into(), version: version.into(), name: object.str_at(&["kind"]).into() }
    }

    pub fn is(&self, group: &str, name: &str) -> bool {
        self.name == name && self.group == group
    }

    /// The same group and name, and the same version if both state one.
    pub fn matches(&self, other: &Kind) -> bool {
        self.is(&other.group, &other.name)
            && (self.version.is_empty() || other.version.is_empty() || self.version == other.version)
    }

    pub fn unversioned(&self) -> Self {
        Self { version: Text::new(), ..self.clone() }
    }

    /// Whether a policy that names this needs the API server to convert what was sent as something else: another
    /// version, or an Event of the other group.
    pub fn needs_conversion(&self) -> bool {
        let has_one_version = ["", "apps", "batch"].contains(&self.group.as_str()) && self.version == "v1";
        (!self.version.is_empty() && !has_one_version) || (self.name == "Event" && self.is_built_in())
    }

    pub fn is_built_in(&self) -> bool {
        rows(BUILT_IN).any(|known| self.is(known.group, known.name))
    }

    pub fn known(&self) -> Option<Known> {
        rows(BUILT_IN).chain(rows(CUSTOM)).find(|known| self.is(known.group, known.name))
    }

    /// The resource's name by Kubernetes' convention. A CRD may choose another; only discovery can tell.
    pub fn conventional_resource(&self) -> String {
        let name = self.name.to_lowercase();
        match name.strip_suffix('y') {
            _ if name == "endpoints" => name,
            Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
            _ if ["s", "x", "z", "ch", "sh"].iter().any(|ending| name.ends_with(ending)) => name + "es",
            _ => name + "s",
        }
    }
}

/// The form that [`Kind::parse`] reads.
impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if rows(BUILT_IN).find(|known| self.name == known.name).is_some_and(|known| self.group == known.group) {
            return formatter.write_str(&self.name);
        }
        for part in [&self.group, &self.version].into_iter().filter(|part| !part.is_empty()) {
            write!(formatter, "{part}/")?;
        }
        formatter.write_str(&self.name)
    }
}

/// Group, namespaced kinds, cluster-scoped kinds.
type Group = (&'static str, &'static [&'static str], &'static [&'static str]);

fn rows(groups: &'static [Group]) -> impl Iterator<Item = Known> {
    groups.iter().flat_map(|&(group, namespaced, cluster_scoped)| {
        let names = namespaced.iter().map(|name| (name, true)).chain(cluster_scoped.iter().map(|name| (name, false)));
        names.map(move |(name, is_namespaced)| Known { group, name, is_namespaced })
    })
}

#[rustfmt::skip]
const BUILT_IN: &[Group] = &[
    ("", &[
        "Pod", "Binding", "ConfigMap", "Endpoints", "Event", "LimitRange", "PersistentVolumeClaim", "PodTemplate",
        "ReplicationController", "ResourceQuota", "Secret", "Service", "ServiceAccount",
    ], &["Namespace", "Node", "PersistentVolume"]),
    ("apps", &["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"], &[]),
    ("batch", &["CronJob", "Job"], &[]),
    ("storage.k8s.io", &["CSIStorageCapacity"], &[
        "CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass",
    ]),
    ("admissionregistration.k8s.io", &[], &[
        "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
        "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
    ]),
    ("apiextensions.k8s.io", &[], &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &[], &["APIService"]),
    ("autoscaling", &["HorizontalPodAutoscaler"], &[]),
    ("certificates.k8s.io", &[], &["CertificateSigningRequest"]),
    ("coordination.k8s.io", &["Lease"], &[]),
    ("discovery.k8s.io", &["EndpointSlice"], &[]),
    ("events.k8s.io", &["Event"], &[]),
    ("flowcontrol.apiserver.k8s.io", &[], &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["Ingress", "NetworkPolicy"], &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io", &[], &["RuntimeClass"]),
    ("policy", &["Eviction", "PodDisruptionBudget"], &[]),
    ("rbac.authorization.k8s.io", &["Role", "RoleBinding"], &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["ResourceClaim", "ResourceClaimTemplate"], &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &[], &["PriorityClass"]),
];

pub const DECKHOUSE: &str = "storage.deckhouse.io";

/// The custom kinds that verbs know how to write to.
#[rustfmt::skip]
const CUSTOM: &[Group] = &[
    ("argoproj.io", &["Workflow"], &[]),
    ("k6.io", &["PrivateLoadZone", "TestRun"], &[]),
    (DECKHOUSE, &[], &[
        "LVMVolumeGroup", "LocalStorageClass", "ReplicatedStorageClass", "ReplicatedStoragePool",
    ]),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_names_the_same_kind() {
        for text in ["Deployment", "apps/Deployment", "apps/v1/Deployment"] {
            assert!(Kind::parse(text).unwrap().is("apps", "Deployment"), "{text}");
        }
        assert!(Kind::parse("v1/Pod").unwrap().matches(&Kind::POD));
    }

    #[test]
    fn slips_get_a_suggestion() {
        assert_eq!(Kind::parse("pods").unwrap_err(), "did you mean `Pod`?");
        assert_eq!(Kind::parse("batch/Deployment").unwrap_err(), "did you mean `Deployment`?");
        assert_eq!(Kind::parse("storage.k8s.io/Storageclass").unwrap_err(), "did you mean `StorageClass`?");
        assert_eq!(Kind::parse("k6.io/Testrun").unwrap_err(), "did you mean `k6.io/TestRun`?");
        assert!(Kind::parse("serving.knative.dev/Service").is_ok());
        assert_eq!(Kind::parse("PrivateLoadZone").unwrap_err(), "did you mean `k6.io/PrivateLoadZone`?");
    }

    #[test]
    fn resources_follow_the_convention() {
        let resources = ["StorageClass", "NetworkPolicy", "Endpoints", "example.com/Gateway"]
            .map(|text| Kind::parse(text).unwrap().conventional_resource());
        assert_eq!(resources, ["storageclasses", "networkpolicies", "endpoints", "gateways"]);
    }
}
