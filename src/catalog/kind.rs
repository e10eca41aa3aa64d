//! The name of a kind.

use std::fmt;

use super::built_in;
use crate::json::{Json, Text};
use crate::message::{Message, Part};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    /// Empty for the core group.
    pub group: Text,
    /// Empty for "any version".
    pub version: Text,
    pub name: Text,
}

impl Kind {
    pub const NAMESPACE: Self = Self::fixed("", "Namespace");
    pub const NODE_POOL: Self = Self::fixed("karpenter.sh", "NodePool");
    pub const NODE: Self = Self::fixed("", "Node");
    pub const POD: Self = Self::fixed("", "Pod");
    pub const JOB: Self = Self::fixed("batch", "Job");
    pub const SECRET: Self = Self::fixed("", "Secret");
    pub const RUNTIME_CLASS: Self = Self::fixed("node.k8s.io", "RuntimeClass");
    pub const CUSTOM_RESOURCE_DEFINITION: Self = Self::fixed("apiextensions.k8s.io", "CustomResourceDefinition");
    pub const EVICTION: Self = Self::fixed("policy", "Eviction");
    pub const BINDING: Self = Self::fixed("", "Binding");
    pub const STORAGE_CLASS: Self = Self::fixed("storage.k8s.io", "StorageClass");

    pub const fn fixed(group: &'static str, name: &'static str) -> Self {
        Self { group: Text::from_static(group), version: Text::from_static(""), name: Text::from_static(name) }
    }

    /// Like [`Kind::parse`], without looking for slips.
    pub(super) fn parse_exactly(text: &str) -> Result<Self, String> {
        let parts: Vec<&str> = text.split('/').collect();
        let (group, version, name) = match parts[..] {
            [name] => match built_in::kind_named(name) {
                Some(known) => (known.group, "", name),
                None => return Err(format!("a kind that is not built in needs its group, as in `example.com/{name}`")),
            },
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
        Ok(Self { group: if group == "core" { "" } else { group }.into(), version: version.into(), name: name.into() })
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

    pub fn is_wildcard(&self) -> bool {
        self.name == "*" || self.group == "*"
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
        built_in::kind(&self.group, &self.name).is_some()
    }

    pub fn is_built_in_group(group: &str) -> bool {
        built_in::kinds().iter().any(|known| known.group == group)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_string() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The form of an AdmissionRequest's `kind`.
    pub fn to_group_version_kind(&self) -> Json {
        let parts = [("group", &self.group), ("version", &self.version), ("kind", &self.name)];
        Json::object(parts.map(|(key, part)| (key, part.clone().into())))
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
        if built_in::kind_named(&self.name).is_some_and(|known| self.group == known.group) {
            return formatter.write_str(&self.name);
        }
        for part in [&self.group, &self.version].into_iter().filter(|part| !part.is_empty()) {
            write!(formatter, "{part}/")?;
        }
        formatter.write_str(&self.name)
    }
}

impl Part for Kind {
    fn append_to(&self, message: &mut Message) {
        Message::public(self.to_string()).append_to(message);
    }
}
