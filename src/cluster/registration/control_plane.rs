//! The conditions by which a webhook lets the control plane's own writes pass.

use super::target::Target;
use crate::catalog::requests::{ANYONE, Exemption, PLACED_FOR_GOOD, Resources, Writers};
use crate::json::Json;

impl Exemption {
    /// If not, the API server is spared the condition.
    pub fn may_apply_to(self, target: &Target) -> bool {
        self.rows().flat_map(|(_, resources)| resources).any(|resources| resources.may_include(target))
    }

    /// CEL that holds for the exempt requests.
    pub fn expression(self) -> String {
        let row = |(writers, resources): (Writers, &[Resources])| {
            let resources = any(resources.iter().map(|resources| resources.expression()));
            match writers {
                ANYONE => resources,
                _ => format!("{resources} && {USER}.matches({})", Json::from(format!("^({writers})$"))),
            }
        };
        any(self.rows().map(row))
    }
}

const USER: &str = "(has(request.userInfo.username) ? request.userInfo.username : '')";

impl Resources {
    fn may_include(self, target: &Target) -> bool {
        let is_within =
            |(group, plural): &(&str, &str)| target.group == *group && ["*", &target.plural].contains(plural);
        match self {
            Self::Named(group, "*") => target.only_kind.is_none() && ["*", group].contains(&target.group.as_str()),
            Self::Named(group, plural) => target.may_be(group, plural),
            Self::Subresource(name) => ["*", name].contains(&target.subresource.as_str()),
            Self::ClusterScoped => target.scope != "Namespaced" && !PLACED_FOR_GOOD.iter().any(is_within),
        }
    }

    fn expression(self) -> String {
        match self {
            Self::Named(group, "*") => format!("request.resource.group == '{group}'"),
            Self::Named(group, plural) => {
                format!("request.resource.resource == '{plural}' && request.resource.group == '{group}'")
            }
            Self::Subresource(name) => format!("has(request.subResource) && request.subResource == '{name}'"),
            Self::ClusterScoped => {
                let others = PLACED_FOR_GOOD.map(|(group, plural)| Self::Named(group, plural).expression());
                format!("!has(request.namespace) && !{}", any(others))
            }
        }
    }
}

fn any(alternatives: impl IntoIterator<Item = String>) -> String {
    format!("({})", Vec::from_iter(alternatives).join(" || "))
}
