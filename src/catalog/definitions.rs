//! One layer of the catalog: the CRDs and profiles of a policy source, or what a cluster says of its kinds.

use std::collections::{HashMap, HashSet};

use super::custom::{Compactor, CustomKind};
use super::kind::Kind;
use super::profile::Profile;
use super::schema::Schema;
use super::types::{self, TypeSchemas};
use super::{built_in, embedded};
use crate::field_path::{Path, Segment};
use crate::json::{Json, Text};
use crate::reader::Reader;
use crate::yaml::Node;

/// Its kinds have no version.
#[derive(Clone, Default)]
pub struct Definitions {
    pub(super) custom_kinds: HashMap<Kind, CustomKind>,
    pub(super) profiles: HashMap<Kind, Profile>,
    /// The built-in types that differ from the embedded ones.
    pub(super) types: TypeSchemas,
    /// If given, the cluster is known to have no further fields only in these kinds.
    pub(super) confirmed: Option<HashSet<Kind>>,
}

impl Definitions {
    /// For a server, whose cluster may have fields that usher has not heard of, until it has asked.
    pub fn unconfirmed() -> Self {
        Self { confirmed: Some(HashSet::new()), ..Self::default() }
    }

    /// The error says what is wrong with the CRD.
    pub fn add_crd(&mut self, crd: &Json) -> Result<(), String> {
        CustomKind::from_crd(crd).map(|(kind, custom)| self.add_custom_kind(&kind, custom))
    }

    /// Adds the CRDs among some objects, and returns what is wrong with those that it cannot use.
    pub fn add_crds<'a>(&mut self, objects: impl IntoIterator<Item = &'a Json>) -> Vec<String> {
        let crds =
            objects.into_iter().filter(|object| Kind::from_object(object).matches(&Kind::CUSTOM_RESOURCE_DEFINITION));
        let add = |crd: &Json| {
            self.add_crd(crd)
                .err()
                .map(|reason| format!("the CRD {} cannot be used: {reason}", crd.at(&["metadata", "name"]).brief()))
        };
        crds.filter_map(add).collect()
    }

    pub fn add_custom_kind(&mut self, kind: &Kind, custom: CustomKind) {
        self.custom_kinds.insert(kind.unversioned(), custom);
        self.confirm(kind);
    }

    /// Notes that the cluster has been asked for this kind's fields.
    pub fn confirm(&mut self, kind: &Kind) {
        if let Some(confirmed) = &mut self.confirmed {
            confirmed.insert(kind.unversioned());
        }
    }

    pub fn has_custom_kind(&self, kind: &Kind) -> bool {
        self.custom_kinds.contains_key(&kind.unversioned())
    }

    /// Adds all that the other has from a cluster.
    pub fn extend(&mut self, other: &Definitions) {
        self.custom_kinds.extend(other.custom_kinds.clone());
        self.types.extend(other.types.clone());
        other.confirmed.iter().flatten().for_each(|kind| self.confirm(kind));
    }

    /// Takes the fields and the enums from the `components.schemas` of a cluster's document for a built-in group.
    pub fn add_built_in_types(&mut self, schemas: &Json) {
        for (name, schema) in schemas.fields() {
            let name = types::short_name(name);
            let Ok(mut schema) = (Compactor { nodes: 0, may_refer: true }).compact(schema, 0) else { continue };
            let Some(embedded) = types::named(name).map(|known| &known.schema) else {
                // Every document has the same few types for lists and requests, and no kind reaches them.
                if !name.ends_with("List") && !name.starts_with("meta.") {
                    self.types.insert(name.into(), schema);
                }
                continue;
            };
            let merged = |(key, own): &(Text, Json)| {
                let mut known = embedded.field("properties").get(key).unwrap_or(own).clone();
                if let Some(words) = own.get("enum") {
                    known.set_at(&["enum"], words.clone());
                }
                (key.clone(), known)
            };
            let properties = Json::object(schema.field("properties").fields().iter().map(merged));
            if !properties.is_unset() && properties != *embedded.field("properties") {
                schema = embedded.clone();
                schema.set_at(&["properties"], properties);
                self.types.insert(name.into(), schema);
            }
        }
    }

    /// Reads a CustomResourceDefinition of a policy source.
    pub fn read_crd(&mut self, reader: &mut Reader<'_>, document: &Node) {
        let span = &document.get("kind").unwrap_or(document).span;
        match CustomKind::from_crd(&document.to_json()) {
            Ok((kind, _)) if self.has_custom_kind(&kind) => reader.error(span, format!("another CRD defines {kind}")),
            Ok((kind, custom)) => self.add_custom_kind(&kind, custom),
            Err(reason) => reader.error(span, format!("this CRD cannot be used: {reason}")),
        }
    }

    /// Reads a KindProfile of a policy source. It replaces the embedded one of a custom kind, and adds to a built-in's.
    pub fn read_profile(&mut self, reader: &mut Reader<'_>, document: &Node) {
        let Some((kinds, profile)) = reader.profile(document, false) else { return };
        let span = &document.get("kind").unwrap_or(document).span;
        for kind in kinds {
            for path in profile.new_fields.iter().filter(|path| self.add_new_field(&kind, path).is_none()) {
                let message = format!("`{path}` cannot be added to {kind}");
                reader.error_with_help(
                    span,
                    message,
                    "all but its last field must exist in a built-in kind; for another kind, update its CRD",
                );
            }
            if kind.is_built_in() {
                let embedded = embedded::profile(&kind).cloned().unwrap_or_default();
                self.profiles.entry(kind).or_insert(embedded).volume_groups.splice(..0, profile.volume_groups.clone());
            } else if self.profiles.insert(kind.clone(), profile.clone()).is_some() {
                reader.error(span, format!("another KindProfile describes {kind}"));
            }
        }
    }

    /// The field joins its type, so a pod's new field is a pod template's too.
    fn add_new_field(&mut self, kind: &Kind, path: &Path) -> Option<()> {
        let (Segment::Key(name), parents) = path.0.split_last()? else { return None };
        let root = built_in::kind(&kind.group, &kind.name)?.versions.fields().last()?.1.as_str()?;
        let start = Schema::any().with_types([Some(&self.types), None]).named(root);
        let parent = parents.iter().try_fold(start, |schema, segment| schema.follow(segment))?;
        let type_name = Text::from(if parents.is_empty() { root } else { parent.type_name() });
        let mut schema = Some(parent.body.clone()).filter(|_| !type_name.is_empty())?;
        if parent.field(name).is_none() {
            schema.set_at(&["properties", name], Json::NULL);
            self.types.insert(type_name, schema);
        }
        Some(())
    }
}
