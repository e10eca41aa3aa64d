//! What a step can do.

use super::computed::Read;
use super::format;
use super::split::Split;
use super::spread::Spread;
use super::values::{ANNOTATIONS, Entries, LABELS, NodeAffinity, PARAMETERS};
use crate::catalog::{self, PodField};
use crate::field_path::{ENTRY, Path, Segment, entry_key_value};
use crate::json::{Json, Text};
use crate::reader::Reader;
use crate::scheduling::Selector;
use crate::yaml::Node;

#[derive(Clone)]
pub enum Verb {
    Tolerations(Vec<Json>),
    NodeSelector(Entries),
    NodeAffinity(NodeAffinity),
    PinTo(Vec<Text>),
    NodeName(Text),
    Spread(Spread),
    Split(Split),
    StorageParameters(Entries),
    VolumeGroups(VolumeGroups),
    Labels(Entries),
    Annotations(Entries),
    Set { path: Path, value: Json },
    Remove(Path),
    Add { path: Path, value: Json, key: Option<Text>, goes_first: bool },
    JsonPatch(Vec<json_patch::PatchOperation>),
}

#[derive(Clone)]
pub struct VolumeGroups {
    pub source: GroupSource,
    pub thin_pool: Option<Text>,
    pub format: Option<Text>,
}

#[derive(Clone)]
pub enum GroupSource {
    Names(Vec<Text>),
    Selector(Selector),
    Pool(Text),
}

/// What a verb writes to, which is known even where its value is computed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Tolerations,
    NodeSelector,
    Affinity,
    NodeName,
    Spread,
    Split,
    Parameters,
    VolumeGroups,
    Metadata,
    AnyField,
}

impl Target {
    pub fn narrows_the_node(self) -> bool {
        matches!(self, Self::NodeSelector | Self::Affinity | Self::NodeName)
    }

    /// The field of each place that the verb writes to.
    pub fn pod_field(self) -> Option<PodField> {
        match self {
            Self::Tolerations => Some(PodField::Tolerations),
            Self::NodeSelector => Some(PodField::NodeSelector),
            Self::Affinity => Some(PodField::NodeAffinity),
            Self::NodeName => Some(PodField::NodeName),
            Self::Metadata => Some(PodField::Metadata),
            Self::Spread | Self::Split | Self::Parameters | Self::VolumeGroups | Self::AnyField => None,
        }
    }

    pub fn is_placement(self) -> bool {
        self == Self::Tolerations || self.narrows_the_node()
    }
}

pub const VERBS: &[(&str, Target, Read<Verb>)] = &[
    ("tolerations", Target::Tolerations, |reader, node| Some(Verb::Tolerations(reader.list(node, Reader::toleration)))),
    ("nodeSelector", Target::NodeSelector, |reader, node| reader.string_map(node, LABELS).map(Verb::NodeSelector)),
    ("nodeAffinity", Target::Affinity, |reader, node| reader.node_affinity(node).map(Verb::NodeAffinity)),
    ("pinTo", Target::Affinity, |reader, node| Some(Verb::PinTo(distinct(reader.list(node, Reader::node_name))))),
    ("nodeName", Target::NodeName, |reader, node| reader.node_name(node).map(Verb::NodeName)),
    ("spread", Target::Spread, |reader, node| reader.spread(node).map(Verb::Spread)),
    ("split", Target::Split, |reader, node| reader.split(node).map(Verb::Split)),
    ("storageParameters", Target::Parameters, |reader, node| {
        reader.string_map(node, PARAMETERS).map(Verb::StorageParameters)
    }),
    ("volumeGroups", Target::VolumeGroups, volume_groups),
    ("labels", Target::Metadata, |reader, node| reader.string_map(node, LABELS).map(Verb::Labels)),
    ("annotations", Target::Metadata, |reader, node| reader.string_map(node, ANNOTATIONS).map(Verb::Annotations)),
    ("set", Target::AnyField, set),
    ("remove", Target::AnyField, remove),
    ("add", Target::AnyField, add),
    ("jsonPatch", Target::AnyField, |reader, node| Some(Verb::JsonPatch(reader.list(node, patch_operation)))),
];

fn distinct(mut names: Vec<Text>) -> Vec<Text> {
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.to_string()));
    names
}

fn volume_groups(reader: &mut Reader<'_>, node: &Node) -> Option<Verb> {
    let lvm_name = |text: &str| {
        let is_valid =
            text.starts_with(|c| c != '-') && text.chars().all(|c| c.is_ascii_alphanumeric() || "+_.-".contains(c));
        if is_valid {
            Ok(())
        } else {
            Err("LVM allows letters, digits, `+`, `_`, `.` and `-`, and no `-` at the start")
        }
    };
    let fields = reader.form(node, &format::VOLUME_GROUPS)?;
    let thin_pool = fields.get("thinPool").and_then(|name| reader.checked_text(name, "thin pool name", lvm_name));
    let format = fields.get("format").and_then(|name| reader.word(name, "format", format::GROUP_FORMATS));
    let (key, value) = reader.one_of(&fields, &format::VOLUME_GROUPS)?;
    let source = match key.text.as_str() {
        "selector" => GroupSource::Selector(reader.selector(value)?),
        "pool" => GroupSource::Pool(reader.text(value)?),
        _ => GroupSource::Names(
            reader.list(value, |reader, name| reader.checked_text(name, "volume group name", lvm_name)),
        ),
    };
    Some(Verb::VolumeGroups(VolumeGroups { source, thin_pool, format }))
}

/// A JSON pointer as a path. A number is a position, except in the maps that are known to hold strings.
pub fn from_pointer(pointer: &str) -> Path {
    Path::from_rfc6901(pointer, |keys| catalog::string_map_at(keys).is_some())
}

fn writable_path(reader: &mut Reader<'_>, node: &Node) -> Option<Path> {
    let path = reader.path(node)?;
    if path.0.is_empty() {
        reader.error_with_help(&node.span, "`.` is only for `remove`", "name a field");
        return None;
    }
    is_writable(reader, node, &path).then_some(path)
}

fn is_writable(reader: &mut Reader<'_>, node: &Node, path: &Path) -> bool {
    match path.keys()[..] {
        ["apiVersion" | "metadata"] | ["metadata", "namespace" | "uid" | "resourceVersion"]
            if !reader.has_relative_paths =>
        {
            reader.error(&node.span, "the API server refuses an object in which a webhook has changed this field");
        }
        [.., "metadata", "labels" | "annotations", _, _] | [.., "metadata", "labels" | "annotations", _, _, _] => {
            let help = if node.text().is_some_and(|text| text.starts_with('/')) {
                "write a `/` in a key as `~1`"
            } else {
                r#"quote a key that has dots, as in `metadata.labels."example.com/team"`"#
            };
            reader.error_with_help(&node.span, "labels and annotations have no fields", help);
        }
        _ => return true,
    }
    false
}

fn set(reader: &mut Reader<'_>, node: &Node) -> Option<Verb> {
    let fields = reader.form(node, &format::SET)?;
    let path = fields.get("path").and_then(|path| writable_path(reader, path));
    let written = fields.get("value")?;
    let path = path?;
    let mut value = reader.field_value(written, &path.keys())?;
    if value.is_null() {
        reader.error_with_help(&written.span, "`set` has no value", "to take a field away, use `remove`");
    }
    // An entry without its key would not be found again, and be added on every pass.
    if let Some(Segment::Keyed { key, value: name }) = path.0.last()
        && !value.set_at(&[key], entry_key_value(key, name))
    {
        reader.error(&written.span, "the value of a list entry with a key must be a map");
    }
    Some(Verb::Set { path, value })
}

fn remove(reader: &mut Reader<'_>, node: &Node) -> Option<Verb> {
    let path = if node.text().is_some_and(|text| text == ".") { Path::default() } else { writable_path(reader, node)? };
    if let Some(Segment::Index(_)) = path.0.last() {
        let help = "name the entry, as in `[name=app]`";
        reader.error_with_help(&node.span, "removing by position would remove another entry on every review", help);
    }
    Some(Verb::Remove(path))
}

fn add(reader: &mut Reader<'_>, node: &Node) -> Option<Verb> {
    let fields = reader.form(node, &format::ADD)?;
    let goes_first =
        fields.get("position").and_then(|word| reader.choice(word, "position", format::POSITIONS)).unwrap_or(false);
    let key = fields.get("key").and_then(|key| reader.text(key));
    let path = fields.get("path").and_then(|path| writable_path(reader, path));
    let written = fields.get("value")?;
    let path = path?;
    let value = reader.field_value(written, &[&path.keys()[..], &[ENTRY]].concat())?;
    if let Some(key) = key.as_ref().filter(|key| written.get(key).is_none()) {
        reader.error(&written.span, format!("the value has no field `{key}`, which `key` names"));
    }
    Some(Verb::Add { path, value, key, goes_first })
}

fn patch_operation(reader: &mut Reader<'_>, node: &Node) -> Option<json_patch::PatchOperation> {
    let pointer = |text: &str| if text.starts_with('/') { Ok(()) } else { Err("it must start with `/`") };
    let fields = reader.form(node, &format::PATCH_OPERATION)?;
    let operation =
        fields.get("op").and_then(|name| reader.choice(name, "operation", format::PATCH_OPERATIONS).zip(name.text()));
    let path = fields.get("path").and_then(|path| reader.checked_text(path, "JSON pointer", pointer));
    let ((operand, name), path) = (operation?, path?);
    let written = if name == "move" { &["path", "from"][..] } else { &["path"] };
    for node in written.iter().filter(|_| name != "test").filter_map(|key| fields.get(key)) {
        let is_refused = node.text().is_some_and(|text| !is_writable(reader, node, &from_pointer(text)));
        if is_refused {
            return None;
        }
    }
    let mut json = serde_json::json!({"op": name.as_str(), "path": path.as_str()});
    if let Some(operand) = operand {
        let written = reader.required(&fields, operand)?;
        let value = match operand {
            "from" => reader.checked_text(written, "JSON pointer", pointer)?.into(),
            _ => reader.field_value(written, &from_pointer(&path).keys())?,
        };
        json.as_object_mut()?.insert(operand.into(), serde_json::to_value(value).ok()?);
    }
    serde_json::from_value(json)
        .map_err(|error| reader.error(&node.span, format!("invalid patch operation: {error}")))
        .ok()
}
