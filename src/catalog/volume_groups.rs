//! How a storage driver or a kind takes LVM volume groups, and the Deckhouse objects from which they can be read.

use super::condition::Condition;
use super::kind::Kind;
use crate::json::{Json, Pointer, Text, View};

pub const DECKHOUSE: &str = "storage.deckhouse.io";
pub const LVM_VOLUME_GROUP: Kind = Kind::fixed(DECKHOUSE, "LVMVolumeGroup");
pub const REPLICATED_STORAGE_POOL: Kind = Kind::fixed(DECKHOUSE, "ReplicatedStoragePool");

/// One entry of a profile's `volumeGroups`.
#[derive(Clone)]
pub struct GroupRule {
    pub when: Condition,
    /// It is only for steps that ask for this `format`.
    pub format: Option<Text>,
    pub form: GroupForm,
}

#[derive(Clone)]
pub enum GroupForm {
    List(GroupList),
    /// The name on the host of one group, or a regular expression for several. The driver reads both keys in any case.
    NameOrPattern([Pointer; 2]),
    /// The driver takes no volume groups. This says what to do instead.
    Unsupported(Text),
    LeaveAlone,
}

#[derive(Clone, Copy)]
pub enum Encoding {
    Json,
    Yaml,
}

#[derive(Clone)]
pub struct GroupList {
    pub field: Pointer,
    /// If given, the list is written as text.
    pub encoding: Option<Encoding>,
    /// The field that says whether volumes are thick or thin.
    pub type_field: Pointer,
    pub thick: VolumeType,
    pub thin: VolumeType,
    /// Fields without which the driver refuses the list.
    pub also: Vec<(Pointer, Json)>,
}

#[derive(Clone)]
pub struct VolumeType {
    pub word: Text,
    /// With `$name` and `$thinPool` for the group's.
    pub entry: Json,
}

impl GroupList {
    /// Takes each group's name and thin pool.
    pub fn render(&self, groups: &[(&str, Option<&str>)]) -> Json {
        let entry = |&(name, pool): &(&str, Option<&str>)| {
            filled(if pool.is_some() { &self.thin.entry } else { &self.thick.entry }, name, pool.unwrap_or_default())
        };
        let list: Json = groups.iter().map(entry).collect();
        match self.encoding {
            Some(Encoding::Json) => list.to_string().into(),
            Some(Encoding::Yaml) => crate::yaml::to_string(&list).into(),
            None => list,
        }
    }
}

fn filled(entry: &Json, name: &str, pool: &str) -> Json {
    match entry.view() {
        View::String(text) if text == "$name" => name.into(),
        View::String(text) if text == "$thinPool" => pool.into(),
        View::Object(fields) => {
            Json::object(fields.iter().map(|(key, field)| (key.clone(), filled(field, name, pool))))
        }
        _ => entry.clone(),
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct VolumeGroup {
    /// Deckhouse's drivers name the LVMVolumeGroup object, and others the group on the host.
    pub name: String,
    /// `None` if it is not known.
    pub name_on_host: Option<String>,
    pub thin_pool: Option<String>,
    /// The group's only thin pool, for a thin class when the step names none.
    pub sole_thin_pool: Option<String>,
}

impl VolumeGroup {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), name_on_host: Some(name.into()), thin_pool: None, sole_thin_pool: None }
    }

    /// From an [`LVM_VOLUME_GROUP`].
    pub fn from_object(group: &Json) -> Self {
        let sole = if let [pool] = group.at(&["spec", "thinPools"]).items() { Some(pool) } else { None };
        Self {
            name_on_host: Some(group.str_at(&["spec", "actualVGNameOnTheNode"]).into()),
            sole_thin_pool: sole.map(|pool| pool.str_at(&["name"]).into()),
            ..Self::named(group.str_at(&["metadata", "name"]))
        }
    }

    /// Those of a [`REPLICATED_STORAGE_POOL`].
    pub fn all_in_pool(pool: &Json) -> impl Iterator<Item = Self> {
        pool.at(&["spec", "lvmVolumeGroups"]).items().iter().map(|entry| Self {
            name_on_host: None,
            thin_pool: entry.field("thinPoolName").as_str().filter(|pool| !pool.is_empty()).map(String::from),
            ..Self::named(entry.str_at(&["name"]))
        })
    }
}
