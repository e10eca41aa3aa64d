//! Kinds as people write them, and the slips that they make.

use super::kind::Kind;
use super::{built_in, embedded};
use crate::reader::Reader;
use crate::text::closest;
use crate::yaml::Node;

/// The built-in kinds, and then those with an embedded profile.
fn known_kinds() -> impl Iterator<Item = Kind> {
    let built_in = built_in::kinds().iter().map(|known| Kind::fixed(known.group, known.name));
    built_in.chain(embedded::operators_kinds().cloned())
}

impl Kind {
    /// Reads `Pod`, `k6.io/PrivateLoadZone` or `k6.io/v1alpha1/PrivateLoadZone`. The error says what to write.
    pub fn parse(text: &str) -> Result<Self, String> {
        let kind = Self::parse_exactly(text)
            .map_err(|help| if text.contains('/') { help } else { advice(text).unwrap_or(help) })?;
        if let Some(meant) = kind.meant() {
            return Err(format!("did you mean `{meant}`?"));
        }
        // Kubernetes owns the groups without a dot, so an unknown kind there is a slip.
        if !kind.group.contains('.') && !kind.is_built_in() {
            return Err(
                advice(&kind.name).unwrap_or_else(|| format!("Kubernetes has no such kind in `{}`", kind.group))
            );
        }
        Ok(kind)
    }

    /// The known kind that an unknown one is a slip for: in its capitals, or by standing in another built-in group.
    pub fn meant(&self) -> Option<Self> {
        if self.is_built_in() || embedded::profile(self).is_some() {
            return None;
        }
        let is_in_built_in_group = built_in::kinds().iter().any(|known| self.group == known.group);
        known_kinds().find(|known| {
            self.name.eq_ignore_ascii_case(&known.name) && (self.group == known.group || is_in_built_in_group)
        })
    }

    /// A known kind as kubectl spells it: `deployment`, `deployments`, `deploy`, or one of those and `.apps`.
    pub fn of_resource(resource: &str) -> Option<Self> {
        let resource = resource.to_ascii_lowercase();
        let (name, group) = resource.split_once('.').map_or((&*resource, None), |(name, group)| (name, Some(group)));
        known_kinds().filter(|kind| group.is_none_or(|group| kind.group == group)).find(|kind| {
            let short_names = built_in::kind(&kind.group, &kind.name).map(|known| known.short_names);
            kind.name.eq_ignore_ascii_case(name)
                || kind.conventional_resource() == name
                || short_names.unwrap_or_default().iter().any(|short| short.as_str() == Some(name))
        })
    }
}

fn advice(name: &str) -> Option<String> {
    if name.contains('*') {
        return Some("name each kind; only Gatekeeper's documents take wildcards".into());
    }
    let kinds: Vec<Kind> = known_kinds().collect();
    let meant = closest(name, kinds.iter().map(|kind| &*kind.name))?;
    kinds.iter().find(|kind| kind.name == meant).map(|kind| format!("did you mean `{kind}`?"))
}

impl Reader<'_> {
    pub fn kind(&mut self, node: &Node) -> Option<Kind> {
        let text = self.text(node)?;
        Kind::parse(&text).map_err(|help| self.error_with_help(&node.span, format!("unknown kind `{text}`"), help)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_may_be_spelt_as_for_kubectl() {
        let kinds = ["po", "Pods", "deploy", "deployment.apps", "sts", "deploy.batch", "dep"].map(Kind::of_resource);
        let names = kinds.map(|kind| kind.map(|kind| kind.name.to_string()).unwrap_or_default());
        assert_eq!(names, ["Pod", "Pod", "Deployment", "Deployment", "StatefulSet", "", ""]);
    }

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
