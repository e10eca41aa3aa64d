//! `volumeGroups`: which LVM volume groups, and the form in which each driver reads them.

use std::collections::BTreeSet;

use super::StepRun;
use crate::engine::Error;
use crate::engine::editor::Assignment;
use crate::engine::matching::labels;
use crate::json::{Json, Pointer};
use crate::kind::Kind;
use crate::message::{Audience, Message};
use crate::policy::{GroupSource, LVM_VOLUME_GROUP, OnConflict, REPLICATED_STORAGE_POOL, VolumeGroups};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    OpenEbs,
    DeckhouseLocal,
    CommonScheduler,
    LocalStorageClass,
    ReplicatedStoragePool,
    ReplicatedStorageClass,
}

type Keys = &'static [&'static str];

impl Form {
    fn of_kind(kind: &Kind) -> Option<Self> {
        match kind.name.as_str() {
            "LocalStorageClass" => Some(Self::LocalStorageClass),
            "ReplicatedStoragePool" => Some(Self::ReplicatedStoragePool),
            "ReplicatedStorageClass" => Some(Self::ReplicatedStorageClass),
            _ => None,
        }
    }

    fn of_provisioner(provisioner: &str) -> Result<Self, Error> {
        let instead = match provisioner {
            "local.csi.openebs.io" => return Ok(Self::OpenEbs),
            "local.csi.storage.deckhouse.io" => return Ok(Self::DeckhouseLocal),
            "topolvm.io" | "topolvm.cybozu.com" => format!("set `{provisioner}/device-class` with `storageParameters`"),
            "linstor.csi.linbit.com" => format!("set `{provisioner}/storagePool` with `storageParameters`"),
            "replicated.csi.storage.deckhouse.io" => {
                format!(
                    "its `{provisioner}/storagePool` names a pool: put the groups there, or use `format: common-scheduler`"
                )
            }
            _ => "set the driver's own parameter with `storageParameters`".into(),
        };
        Err(error(format!("the driver {} takes no volume groups; {instead}", Json::from(provisioner).brief())))
    }

    fn list(self) -> Keys {
        match self {
            Self::OpenEbs => &["parameters", "volgroup"],
            Self::DeckhouseLocal => &["parameters", "local.csi.storage.deckhouse.io/lvm-volume-groups"],
            Self::CommonScheduler => &["parameters", "csi.storage.deckhouse.io/lvm-volume-groups"],
            Self::LocalStorageClass => &["spec", "lvm", "lvmVolumeGroups"],
            Self::ReplicatedStoragePool => &["spec", "lvmVolumeGroups"],
            Self::ReplicatedStorageClass => &["spec", "storage", "lvmVolumeGroups"],
        }
    }

    /// The field that says whether volumes are thick or thin, and its words for the two.
    fn lvm_type(self) -> Option<(Keys, [&'static str; 2])> {
        match self {
            Self::OpenEbs => None,
            Self::DeckhouseLocal => {
                Some((&["parameters", "local.csi.storage.deckhouse.io/lvm-type"], ["Thick", "Thin"]))
            }
            Self::CommonScheduler => Some((&["parameters", "csi.storage.deckhouse.io/lvm-type"], ["Thick", "Thin"])),
            Self::LocalStorageClass => Some((&["spec", "lvm", "type"], ["Thick", "Thin"])),
            Self::ReplicatedStoragePool => Some((&["spec", "type"], ["LVM", "LVMThin"])),
            Self::ReplicatedStorageClass => Some((&["spec", "storage", "type"], ["LVM", "LVMThin"])),
        }
    }
}

/// These quote nothing but storage fields.
fn error(message: impl Into<String>) -> Error {
    Error::policy(Message::value(message, Audience::Anyone))
}

/// Where an object of this kind has its volume groups.
pub fn list_in(kind: &Kind) -> Pointer {
    Pointer::fixed(Form::of_kind(kind).map_or(&["parameters"], Form::list))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    /// Deckhouse's drivers name the LVMVolumeGroup object, OpenEBS the group on the host.
    name: String,
    name_on_host: String,
    thin_pool: Option<String>,
    /// The group's only thin pool, for a thin class when the step names none.
    sole_thin_pool: Option<String>,
}

impl StepRun<'_, '_> {
    pub(super) fn volume_groups(&mut self, wanted: &VolumeGroups) -> Result<(), Error> {
        let form = match Form::of_kind(&self.run.review.kind) {
            Some(form) => form,
            None if wanted.is_for_common_scheduler => Form::CommonScheduler,
            None => Form::of_provisioner(self.editor.object.str_at(&["provisioner"]))?,
        };
        if form == Form::ReplicatedStorageClass && !self.editor.object.str_at(&["spec", "storagePool"]).is_empty() {
            // The class takes its groups from the pool, and may not have both.
            return Ok(());
        }
        let has_own = self.own_list(form).is_some();
        match self.groups(wanted, form).and_then(|groups| self.write_groups(form, groups)) {
            // A list that stays needs no other to be found.
            Err(_) if has_own && self.by.step.on_conflict == OnConflict::Keep => Ok(()),
            outcome => outcome,
        }
    }

    /// The field in which the request has its own volume groups. OpenEBS reads two, in any case.
    fn own_list(&self, form: Form) -> Option<Pointer> {
        if form != Form::OpenEbs {
            return Some(Pointer::fixed(form.list())).filter(|list| self.editor.as_received(list).is_some());
        }
        open_ebs_keys(&self.editor.received).next()
    }

    fn groups(&self, wanted: &VolumeGroups, form: Form) -> Result<BTreeSet<Group>, Error> {
        let cluster = &self.run.context.cluster;
        let group = |name: &str, thin_pool: Option<&str>| Group {
            name: name.into(),
            name_on_host: name.into(),
            thin_pool: wanted.thin_pool.as_deref().or(thin_pool).filter(|pool| !pool.is_empty()).map(String::from),
            sole_thin_pool: None,
        };
        let (groups, source): (BTreeSet<Group>, _) = match &wanted.source {
            GroupSource::Names(names) => {
                (names.iter().map(|name| group(name, None)).collect(), "the list of names is empty".into())
            }
            GroupSource::Selector(selector) => {
                let all = cluster.list(&LVM_VOLUME_GROUP, "")?;
                let selected =
                    all.iter().map(|each| each.json()).filter(|each| selector.matches(labels(each))).map(|each| {
                        Group {
                            name_on_host: each.str_at(&["spec", "actualVGNameOnTheNode"]).into(),
                            sole_thin_pool: if let [pool] = each.at(&["spec", "thinPools"]).items() {
                                Some(pool.str_at(&["name"]).into())
                            } else {
                                None
                            },
                            ..group(each.str_at(&["metadata", "name"]), None)
                        }
                    });
                (selected.collect(), format!("no LVMVolumeGroup matches {}", Json::from(selector.to_string()).brief()))
            }
            GroupSource::Pool(_) if form == Form::OpenEbs => {
                return Err(error("OpenEBS needs the groups' names on the host, which a pool lacks; use `selector`"));
            }
            GroupSource::Pool(name) => {
                let pool = cluster.get(&REPLICATED_STORAGE_POOL, "", name)?;
                let entries = pool.iter().flat_map(|pool| pool.json().at(&["spec", "lvmVolumeGroups"]).items());
                let groups =
                    entries.map(|entry| group(entry.str_at(&["name"]), entry.field("thinPoolName").as_str())).collect();
                (
                    groups,
                    format!(
                        "ReplicatedStoragePool {name} {}",
                        if pool.is_some() { "has none" } else { "does not exist" }
                    ),
                )
            }
        };
        if groups.is_empty() { Err(error(format!("no volume group found: {source}"))) } else { Ok(groups) }
    }

    fn write_groups(&mut self, form: Form, groups: BTreeSet<Group>) -> Result<(), Error> {
        let Some((type_field, [thick, thin])) = form.lvm_type() else { return self.write_open_ebs(&groups) };
        let is_claimed = self.editor.claims.contains_key(&Pointer::fixed(type_field));
        let typed = if is_claimed { &self.editor.object } else { &self.editor.received };
        let is_thin = match typed.str_at(type_field) {
            "" => groups.iter().any(|group| group.thin_pool.is_some()),
            given => given == thin,
        };
        let entries = groups.iter().map(|group| match group.thin_pool.as_ref().or(group.sole_thin_pool.as_ref()) {
            _ if !is_thin => Ok((group.name.as_str(), None)),
            Some(pool) => Ok((group.name.as_str(), Some(pool.as_str()))),
            None => {
                Err(error(format!("volumes are thin, but no thin pool is known for {}; give `thinPool`", group.name)))
            }
        });
        let list = render(form, &entries.collect::<Result<Vec<_>, _>>()?);
        self.editor.assign(self.by, Pointer::fixed(form.list()), list.clone())?;
        if *self.editor.object.at(form.list()) != list {
            return Ok(());
        }
        // The driver refuses a list without these. Where the request has them, they decided the list's form.
        let volume_type = (form == Form::DeckhouseLocal)
            .then_some((&["parameters", "local.csi.storage.deckhouse.io/type"] as Keys, "lvm"));
        for (keys, value) in [(type_field, if is_thin { thin } else { thick })].into_iter().chain(volume_type) {
            let field = Pointer::fixed(keys);
            let received = self.editor.as_received(&field).cloned();
            self.editor
                .write(self.by, Assignment { field, value: value.into(), received, on_conflict: OnConflict::Keep })?;
        }
        Ok(())
    }

    /// `volgroup` and `vgpattern` are one value in two spellings, so a step claims both.
    fn write_open_ebs(&mut self, groups: &BTreeSet<Group>) -> Result<(), Error> {
        let names: BTreeSet<&str> = groups.iter().map(|group| group.name_on_host.as_str()).collect();
        let (key, value) = match names.first() {
            // The driver reads `volgroup` as a regular expression too, in which `+` would not match itself.
            Some(name) if names.len() == 1 && !name.contains('+') => ("volgroup", name.to_string()),
            _ => (
                "vgpattern",
                format!(
                    "^({})$",
                    names.iter().map(|name| name.replace('.', "\\.").replace('+', "\\+")).collect::<Vec<_>>().join("|")
                ),
            ),
        };
        let field = Pointer::fixed(&["parameters", key]);
        let own = self.own_list(Form::OpenEbs);
        if let Some(own) = own.filter(|_| self.by.step.on_conflict != OnConflict::Overwrite) {
            let is_same_key = own.to_string().eq_ignore_ascii_case(&field.to_string());
            self.editor.assign(self.by, own, if is_same_key { value.into() } else { Json::NULL })?;
        } else {
            let mut others: Vec<Pointer> = open_ebs_keys(&self.editor.object).filter(|other| *other != field).collect();
            others.push(Pointer::fixed(&["parameters", if key == "volgroup" { "vgpattern" } else { "volgroup" }]));
            self.editor.assign(self.by, field.clone(), value.as_str().into())?;
            if field.read(&self.editor.object).as_str() == Some(&value) {
                for field in others {
                    self.editor.write(
                        self.by,
                        Assignment { field, value: Json::NULL, received: None, on_conflict: self.by.step.on_conflict },
                    )?;
                }
                if groups.iter().any(|group| group.thin_pool.is_some()) {
                    self.editor.warn(
                        self.by,
                        "OpenEBS names its thin pool itself, so `thinPool` is not used; see its `thinProvision`".into(),
                    );
                }
            }
        }
        for key in ["volgroup", "vgpattern"] {
            self.editor.claim_as_it_is(self.by, Pointer::fixed(&["parameters", key]));
        }
        Ok(())
    }
}

/// In the driver's order of precedence.
fn open_ebs_keys(class: &Json) -> impl Iterator<Item = Pointer> {
    ["volgroup", "vgpattern"].into_iter().flat_map(move |wanted| {
        let keys = class.field("parameters").fields().iter().map(|(key, _)| key);
        keys.filter(move |key| key.eq_ignore_ascii_case(wanted))
            .map(|key| Pointer::fixed(&["parameters"]).key(key.clone()))
    })
}

/// Takes each group's name and thin pool.
fn render(form: Form, groups: &[(&str, Option<&str>)]) -> Json {
    let entry = |&(name, pool): &(&str, Option<&str>)| {
        let pool = match form {
            // Go's field names, as the scheduler's own encoder writes them.
            Form::CommonScheduler => {
                return Json::object([
                    ("Name", name.into()),
                    ("Thin", Json::object([("PoolName", pool.unwrap_or_default().into())])),
                ]);
            }
            Form::ReplicatedStoragePool | Form::ReplicatedStorageClass => {
                pool.map(|pool| ("thinPoolName", pool.into()))
            }
            _ => pool.map(|pool| ("thin", Json::object([("poolName", pool.into())]))),
        };
        Json::object([("name", name.into())].into_iter().chain(pool))
    };
    let list: Json = groups.iter().map(entry).collect();
    match form {
        Form::CommonScheduler => list.to_string().into(),
        Form::DeckhouseLocal => crate::yaml::to_string(&list).into(),
        _ => list,
    }
}
