//! `match` and `exclude`: which requests a policy is about.

use super::computed::Code;
use super::format;
use crate::catalog::{Catalog, Kind};
use crate::diagnostic::Span;
use crate::form::Form;
use crate::glob::Glob;
use crate::json::{Json, Text};
use crate::reader::Reader;
use crate::rego::Library;
use crate::review::Operation;
use crate::scheduling::Selector;
use crate::yaml::Node;

/// An empty list or selector is no condition.
#[derive(Default)]
pub struct Match {
    pub kinds: Vec<Kind>,
    pub operations: Vec<Operation>,
    /// The empty name is the resource itself.
    pub subresources: Vec<Text>,
    pub namespaces: Vec<Glob>,
    pub names: Vec<Glob>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub owners: Vec<Owner>,
    pub users: Vec<Glob>,
    pub groups: Vec<Glob>,
    pub when: Option<Code>,
    /// Where it stands in its file.
    pub span: Span,
}

#[derive(PartialEq)]
pub struct Owner {
    /// `None` for any.
    pub group: Option<Text>,
    /// `None` for any.
    pub kind: Option<Text>,
    pub name: Option<Glob>,
}

impl Match {
    pub fn may_hold_for_new_pods(&self) -> bool {
        (self.kinds.is_empty() || self.kinds.iter().any(|kind| kind.matches(&Kind::POD)))
            && (self.operations.is_empty() || self.operations.contains(&Operation::Create))
            && (self.subresources.is_empty() || self.subresources.iter().any(|name| name.is_empty()))
    }
}

impl Owner {
    pub fn has_kind(&self, kind: &Kind) -> bool {
        self.group.as_ref().is_none_or(|group| *group == kind.group)
            && self.kind.as_ref().is_none_or(|name| *name == kind.name)
    }

    pub fn matches(&self, reference: &Json) -> bool {
        self.has_kind(&Kind::from_object(reference))
            && self.name.as_ref().is_none_or(|name| name.matches(reference.str_at(&["name"])))
    }

    pub fn may_overlap(&self, other: &Owner) -> bool {
        let agree = |left: &Option<Text>, right: &Option<Text>| left.is_none() || right.is_none() || left == right;
        agree(&self.group, &other.group)
            && agree(&self.kind, &other.kind)
            && self.name.as_ref().zip(other.name.as_ref()).is_none_or(|(left, right)| left.may_overlap(right))
    }
}

impl Reader<'_> {
    /// A policy's own `match`: it needs kinds, and has defaults that keep it narrow.
    pub fn policy_match(&mut self, node: &Node, library: &Library, catalog: Catalog<'_>) -> Option<Match> {
        let mut conditions = self.conditions(node, library, &format::MATCH)?;
        if conditions.operations.is_empty() {
            conditions.operations = vec![Operation::Create, Operation::Update];
        }
        let is_cluster_scoped =
            |kind: &Kind| catalog.facts(kind).is_namespaced() == Some(false) && !kind.matches(&Kind::NAMESPACE);
        if let Some(kind) = conditions.kinds.iter().find(|kind| is_cluster_scoped(kind))
            && let Some(condition) = node.get("namespaces").or(node.get("namespaceSelector"))
        {
            let message = format!("a {kind} is in no namespace, so none will match");
            self.warning(&condition.span, message, "select it with `objectSelector` or `names`");
        }
        if conditions.operations.contains(&Operation::Connect) && conditions.subresources.is_empty() {
            let help = "name it, as in `subresources: [exec, attach]`";
            self.warning(&node.span, "CONNECT is always for a subresource, so none will match", help);
        }
        Some(conditions)
    }

    /// A match that takes requests out of a policy.
    pub fn exclusion(&mut self, node: &Node, library: &Library) -> Option<Match> {
        let (entries, known_problems) = (self.entries(node)?, self.problems.len());
        let conditions = self.conditions(node, library, &format::EXCLUSION)?;
        let has_only_selectors = entries.iter().all(|(key, _)| key.text.ends_with("Selector"));
        let selects_all = conditions.object_selector.is_empty() && conditions.namespace_selector.is_empty();
        if has_only_selectors && selects_all && self.problems.len() == known_problems {
            self.error_with_help(
                &node.span,
                "a match without conditions would take out every request",
                "add a condition",
            );
        }
        Some(conditions)
    }

    pub(super) fn conditions(&mut self, node: &Node, library: &Library, form: &Form) -> Option<Match> {
        let fields = self.form(node, form)?;
        let operations = Operation::ALL.map(|operation| (operation.name(), operation));
        let mut conditions = Match { span: node.span.clone(), ..Match::default() };
        for (key, value) in fields.entries {
            match key.text.as_str() {
                "kinds" => conditions.kinds = self.filled_list(value, Self::kind),
                "operations" => {
                    conditions.operations =
                        self.filled_list(value, |reader, item| reader.choice(item, "operation", &operations));
                }
                "subresources" => conditions.subresources = self.filled_list(value, Self::subresource),
                "namespaces" => conditions.namespaces = self.filled_list(value, Self::namespace_glob),
                "names" => conditions.names = self.filled_list(value, Self::glob),
                "namespaceSelector" => conditions.namespace_selector = self.selector(value).unwrap_or_default(),
                "objectSelector" => conditions.object_selector = self.selector(value).unwrap_or_default(),
                "owners" => conditions.owners = self.filled_list(value, Self::owner),
                "users" => conditions.users = self.filled_list(value, Self::glob),
                "groups" => conditions.groups = self.filled_list(value, Self::glob),
                "when" => conditions.when = self.code(value, library),
                _ => {}
            }
        }
        Some(conditions)
    }

    pub fn glob(&mut self, node: &Node) -> Option<Glob> {
        self.text(node).map(Glob::new)
    }

    fn namespace_glob(&mut self, node: &Node) -> Option<Glob> {
        let check = |text: &str| {
            if !text.is_empty() && Glob::new(text).is_for_namespaces() {
                Ok(())
            } else {
                Err("only lower-case letters, digits, `-`, and the wildcards `*` and `?` are allowed")
            }
        };
        self.checked_text(node, "namespace", check).map(Glob::new)
    }

    fn subresource(&mut self, node: &Node) -> Option<Text> {
        let check = |text: &str| {
            let is_valid = text == "*" || text.bytes().all(|byte| byte.is_ascii_lowercase());
            if is_valid { Ok(()) } else { Err("write the lower-case name alone, as in `status` or `exec`") }
        };
        self.checked_text(node, "subresource", check)
    }

    fn owner(&mut self, node: &Node) -> Option<Owner> {
        let fields = self.form(node, &format::OWNER)?;
        let name = fields.get("name").and_then(|name| self.glob(name));
        let kind = fields.get("kind")?;
        let text = self.text(kind)?;
        let (group, kind) = match text.split_once('/') {
            None if text.starts_with(char::is_uppercase) => (None, Some(text.clone())),
            Some(("core" | "v1", "*")) => (Some(Text::new()), None),
            Some((group, "*")) => (Some(group.into()), None),
            _ => self.kind(kind).map(|kind| (Some(kind.group), Some(kind.name)))?,
        };
        Some(Owner { group, kind, name })
    }
}
