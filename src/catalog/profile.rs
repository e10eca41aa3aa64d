//! `KindProfile` documents, which say of a kind what its schema cannot.

use super::condition::Condition;
use super::kind::Kind;
use super::place::{Layout, PodField, RelativePath};
use super::volume_groups::{Encoding, GroupForm, GroupList, GroupRule, VolumeType};
use crate::field_path::{OptionalPath, Path, Segment};
use crate::form::Shape::{self, Any, Boolean, Either, List, Map, Text, Words};
use crate::form::{DOCUMENT, Form, METADATA, TEXTS, one_of, optional, required, words};
use crate::json::Pointer;
use crate::reader::{Fields, Reader};
use crate::yaml::{Node, Value};

const SCOPES: &[(&str, bool)] = &[("Namespaced", true), ("Cluster", false)];
const ENCODINGS: &[(&str, Encoding)] = &[("json", Encoding::Json), ("yaml", Encoding::Yaml)];
const CONDITION: Shape = Map(&Any);
const PATHS: Shape = Either(&[Text, TEXTS]);

const DROPS_AFFINITY: Form = Form {
    what: "`dropsAffinity`",
    fields: &[
        required("when", CONDITION, "When the operator ignores it."),
        required("because", Text, "What the client is told."),
    ],
};

const PLACE: Form = Form {
    what: "a place",
    fields: &[
        one_of(
            "template",
            Text,
            "The path of a pod template, with `metadata` and `spec`. `?` at its end is \"only if it exists\".",
        ),
        one_of("spec", Text, "The path of a map with some of a pod spec's fields."),
        optional(
            "tolerations",
            PATHS,
            "Where the pod spec has its tolerations. Of several paths, the first that is set, or the last.",
        ),
        optional("nodeSelector", PATHS, "Where it has its node selector."),
        optional("nodeAffinity", PATHS, "Where it has its node affinity."),
        optional("nodeName", PATHS, "Where it has its node's name."),
        optional("metadata", PATHS, "The map with the pods' `labels` and `annotations`."),
        optional("lacks", List(&Words(|| words(PodField::NAMES))), "The fields of a pod that it does not have."),
        optional(
            "onlyIfSet",
            Boolean,
            "A field that is not set here is inherited from the first place, and left alone.",
        ),
        optional("startsAs", Map(&Any), "By path, the fields that a map needs when a step creates it."),
        optional("dropsAffinity", Shape::Form(&DROPS_AFFINITY), "When the operator does not pass the affinity on."),
    ],
};

const CONDITIONAL_PATHS: Form = Form {
    what: "paths with a condition",
    fields: &[
        required("when", CONDITION, "What the stored object has to have."),
        required("paths", TEXTS, "The fields."),
    ],
};
const PARTS: Shape = List(&Either(&[Text, Shape::Form(&CONDITIONAL_PATHS)]));

const VOLUME_TYPE: Form = Form {
    what: "a volume type",
    fields: &[
        required("type", Text, "Its word in `typeField`."),
        required("entry", Any, "One group, with `$name` and `$thinPool`."),
    ],
};

const GROUP_RULE: Form = Form {
    what: "a form of volume groups",
    fields: &[
        optional("when", CONDITION, "Which objects take this form, such as by their `provisioner`."),
        optional("format", Text, "It is only for steps with this `format`."),
        one_of("list", Text, "The path of a list of groups."),
        optional("encoding", Words(|| words(ENCODINGS)), "The list is written as text."),
        optional("typeField", Text, "With `list`, the path of the field that says thick or thin."),
        optional("thick", Shape::Form(&VOLUME_TYPE), "With `list`, for thick volumes."),
        optional("thin", Shape::Form(&VOLUME_TYPE), "With `list`, for thin volumes."),
        optional("also", Map(&Any), "By path, other fields that the list needs."),
        one_of("name", Text, "The path for one group's name on the host."),
        optional("pattern", Text, "With `name`, the path of a regular expression for several."),
        one_of("instead", Text, "The driver takes no groups. This says what to do instead."),
        one_of("leaveAlone", Boolean, "The step does nothing."),
    ],
};

pub const KIND_PROFILE: Form = Form {
    what: "`spec`",
    fields: &[
        required("kinds", TEXTS, "The kinds that it describes, as `group/Kind`."),
        optional("scope", Words(|| words(SCOPES)), "As in the CRD, for when that is not at hand."),
        optional("pods", List(&Shape::Form(&PLACE)), "Where the kind describes pods."),
        optional("immutable", PARTS, "What an update may not change."),
        optional("changeable", PARTS, "What an update may change freely, within those parts or outside them."),
        optional("mayOnlyGrow", PARTS, "What an update may add to within those parts."),
        optional("finished", List(&CONDITION), "Conditions under which `audit` and `plan` leave an object out."),
        optional(
            "volumeGroups",
            List(&Shape::Form(&GROUP_RULE)),
            "How it takes volume groups. The first form that fits is used.",
        ),
        optional("newFields", TEXTS, "For a built-in kind, fields of a newer Kubernetes than usher knows."),
    ],
};

/// All that a user's profile may say of a built-in kind.
const FOR_BUILT_IN_KINDS: [&str; 3] = ["kinds", "volumeGroups", "newFields"];

#[derive(Clone, Default)]
pub struct Profile {
    pub is_namespaced: Option<bool>,
    pub pods: Vec<Layout>,
    pub immutable: Vec<(Condition, OptionalPath)>,
    pub changeable: Vec<(Condition, OptionalPath)>,
    pub growing: Vec<(Condition, OptionalPath)>,
    pub finished: Vec<Condition>,
    pub volume_groups: Vec<GroupRule>,
    pub new_fields: Vec<Path>,
}

impl Reader<'_> {
    /// With its kinds, unversioned. Only an embedded profile may describe a built-in kind whole.
    pub(super) fn profile(&mut self, document: &Node, is_embedded: bool) -> Option<(Vec<Kind>, Profile)> {
        let document = self.form(document, &DOCUMENT)?;
        document.get("metadata").and_then(|metadata| self.form(metadata, &METADATA));
        let spec = self.form(document.get("spec")?, &KIND_PROFILE)?;
        let kinds = self.filled_list(spec.get("kinds")?, |reader, node| {
            let text = reader.text(node)?;
            let kind = Kind::parse_exactly(&text).map(|kind| kind.unversioned());
            kind.map_err(|help| reader.error_with_help(&node.span, format!("unknown kind `{text}`"), help)).ok()
        });
        if let Some(kind) = kinds.iter().find(|kind| kind.is_built_in() && !is_embedded) {
            for (key, _) in spec.entries.iter().filter(|(key, _)| !FOR_BUILT_IN_KINDS.contains(&&*key.text)) {
                let message = format!("a profile cannot change `{}` of {kind}, which is built in", key.text);
                self.error_with_help(&key.span, message, "it can only add `volumeGroups` and `newFields`");
            }
        }
        let profile = Profile {
            is_namespaced: spec.get("scope").and_then(|scope| self.choice(scope, "scope", SCOPES)),
            pods: self.list_in(&spec, "pods", Self::layout),
            immutable: self.list_in(&spec, "immutable", Self::parts).concat(),
            changeable: self.list_in(&spec, "changeable", Self::parts).concat(),
            growing: self.list_in(&spec, "mayOnlyGrow", Self::parts).concat(),
            finished: self.list_in(&spec, "finished", |reader, node| Some(reader.condition(node))),
            volume_groups: self.list_in(&spec, "volumeGroups", Self::group_rule),
            new_fields: self.list_in(&spec, "newFields", Self::path),
        };
        Some((kinds, profile))
    }

    fn list_in<T>(&mut self, fields: &Fields<'_>, key: &str, read: impl Fn(&mut Self, &Node) -> Option<T>) -> Vec<T> {
        fields.get(key).map(|list| self.list(list, read)).unwrap_or_default()
    }

    fn layout(&mut self, node: &Node) -> Option<Layout> {
        let fields = self.form(node, &PLACE)?;
        let lacking = self.list_in(&fields, "lacks", |reader, name| reader.choice(name, "field", PodField::NAMES));
        let mut moved = Vec::from_iter(lacking.into_iter().map(|field| (field, Vec::new())));
        for (node, field) in PodField::NAMES.iter().filter_map(|(name, field)| Some((fields.get(name)?, *field))) {
            let paths = match node.value {
                Value::List(_) => self.filled_list(node, Self::relative_path),
                _ => Vec::from_iter(self.relative_path(node)),
            };
            moved.push((field, paths));
        }
        let drops_affinity = fields.get("dropsAffinity").and_then(|node| {
            let fields = self.form(node, &DROPS_AFFINITY)?;
            Some((self.condition(fields.get("when")?), self.text(fields.get("because")?)?))
        });
        let starts_as = fields.get("startsAs").map(|maps| self.by_path(maps, |_, value| Some(value.to_json())));
        let only_if_set = fields.get("onlyIfSet").and_then(|flag| self.boolean(flag)).unwrap_or(false);
        let (key, path) = self.one_of(&fields, &PLACE)?;
        let (path, is_template) = (self.optional_path(path)?, key.text == "template");
        let is_fixed = !path.only_if_present && path.path.0.iter().all(|segment| matches!(segment, Segment::Key(_)));
        let fixed_root = is_fixed.then(|| path.path.fixed_start().then(if is_template { &["spec"] } else { &[] }));
        Some(Layout {
            path,
            is_template,
            fixed_root,
            moved,
            only_if_set,
            starts_as: starts_as.unwrap_or_default(),
            drops_affinity,
        })
    }

    fn relative_path(&mut self, node: &Node) -> Option<RelativePath> {
        let text = self.text(node)?;
        let rest = text.trim_start_matches("../");
        let path = self.path_in(node, rest)?;
        self.check_is_fixed(node, &path);
        Some(RelativePath { levels_up: (text.len() - rest.len()) / "../".len(), path })
    }

    fn fixed_path(&mut self, node: &Node) -> Option<Pointer> {
        self.path(node).inspect(|path| self.check_is_fixed(node, path)).map(|path| path.fixed_start())
    }

    fn check_is_fixed(&mut self, node: &Node, path: &Path) {
        if path.fixed_start().tokens().len() < path.0.len() {
            self.error(&node.span, "this path names one field, so it cannot have `*` or a list entry");
        }
    }

    fn parts(&mut self, node: &Node) -> Option<Vec<(Condition, OptionalPath)>> {
        if !matches!(node.value, Value::Map(_)) {
            return Some(vec![(Condition::default(), self.optional_path(node)?)]);
        }
        let fields = self.form(node, &CONDITIONAL_PATHS)?;
        let paths = self.list_in(&fields, "paths", Self::optional_path);
        let when = self.condition(fields.get("when")?);
        Some(paths.into_iter().map(|path| (when.clone(), path)).collect())
    }

    fn group_rule(&mut self, node: &Node) -> Option<GroupRule> {
        let fields = self.form(node, &GROUP_RULE)?;
        let when = fields.get("when").map(|when| self.condition(when)).unwrap_or_default();
        let format = fields.get("format").and_then(|format| self.text(format));
        let (key, value) = self.one_of(&fields, &GROUP_RULE)?;
        for (other, _) in fields.entries {
            let needed = match other.text.as_str() {
                "encoding" | "typeField" | "thick" | "thin" | "also" => "list",
                "pattern" => "name",
                _ => continue,
            };
            if key.text != needed {
                self.error(&other.span, format!("unknown field `{}` without `{needed}`", other.text));
            }
        }
        let form = match key.text.as_str() {
            "list" => GroupForm::List(self.group_list(&fields, value)?),
            "name" => {
                let (name, pattern) = (self.fixed_path(value)?, self.required(&fields, "pattern")?);
                GroupForm::NameOrPattern([name, self.fixed_path(pattern)?])
            }
            "instead" => GroupForm::Unsupported(self.text(value)?),
            _ => self.boolean(value)?.then_some(GroupForm::LeaveAlone)?,
        };
        Some(GroupRule { when, format, form })
    }

    fn group_list(&mut self, fields: &Fields<'_>, list: &Node) -> Option<GroupList> {
        let field = self.fixed_path(list);
        let encoding = fields.get("encoding").and_then(|name| self.choice(name, "encoding", ENCODINGS));
        let also =
            fields.get("also").map(|also| self.by_path(also, |_, value| Some(value.to_json()))).unwrap_or_default();
        let type_field = self.required(fields, "typeField").and_then(|path| self.fixed_path(path));
        let [thick, thin] = ["thick", "thin"].map(|key| {
            let own = self.required(fields, key).and_then(|node| self.form(node, &VOLUME_TYPE))?;
            Some(VolumeType { word: self.text(own.get("type")?)?, entry: own.get("entry")?.to_json() })
        });
        let also = also.into_iter().map(|(path, value)| (path.fixed_start(), value)).collect();
        Some(GroupList { field: field?, encoding, type_field: type_field?, thick: thick?, thin: thin?, also })
    }
}
