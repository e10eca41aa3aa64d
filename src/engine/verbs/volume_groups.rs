//! `volumeGroups`: which LVM volume groups. The catalog has the form in which each driver reads them.

use std::collections::BTreeSet;

use super::StepRun;
use crate::catalog::{GroupForm, GroupList, LVM_VOLUME_GROUP, REPLICATED_STORAGE_POOL, VolumeGroup};
use crate::engine::Error;
use crate::engine::editor::Assignment;
use crate::engine::matching::labels;
use crate::json::{Json, Pointer, Token};
use crate::message::{Audience, Message};
use crate::policy::{GroupSource, OnConflict, VolumeGroups};

/// These quote nothing but storage fields.
fn error(message: impl Into<String>) -> Error {
    Error::policy(Message::value(message, Audience::Anyone))
}

impl StepRun<'_, '_> {
    pub(super) fn volume_groups(&mut self, wanted: &VolumeGroups) -> Result<(), Error> {
        let object = &self.editor.object;
        let (has_own, outcome) = match self.run.facts.volume_group_form(object, wanted.format.as_deref()) {
            None | Some(GroupForm::LeaveAlone) => return Ok(()),
            Some(GroupForm::Unsupported(instead)) => {
                let driver = Json::from(object.str_at(&["provisioner"])).brief();
                return Err(error(format!("the driver {driver} takes no volume groups; {instead}")));
            }
            Some(GroupForm::List(list)) => {
                let has_own = self.editor.as_received(&list.field).is_some();
                (has_own, self.groups(wanted).and_then(|groups| self.write_list(list, &groups)))
            }
            Some(GroupForm::NameOrPattern(fields)) => {
                let has_own = in_any_case(fields, &self.editor.received).next().is_some();
                (has_own, self.groups(wanted).and_then(|groups| self.write_name_or_pattern(fields, &groups)))
            }
        };
        // A list that stays needs no other to be found.
        if has_own && self.by.step.on_conflict == OnConflict::Keep { Ok(()) } else { outcome }
    }

    fn groups(&self, wanted: &VolumeGroups) -> Result<BTreeSet<VolumeGroup>, Error> {
        let cluster = &self.run.context.cluster;
        let (groups, why_none): (Vec<VolumeGroup>, _) = match &wanted.source {
            GroupSource::Names(names) => {
                (names.iter().map(|name| VolumeGroup::named(name)).collect(), "the list of names is empty".into())
            }
            GroupSource::Selector(selector) => {
                let all = cluster.list(&LVM_VOLUME_GROUP, "")?;
                let selected = all.iter().map(|each| each.json()).filter(|each| selector.matches(labels(each)));
                (
                    selected.map(VolumeGroup::from_object).collect(),
                    format!("no LVMVolumeGroup matches {}", Json::from(selector.to_string()).brief()),
                )
            }
            GroupSource::Pool(name) => {
                let pool = cluster.get(&REPLICATED_STORAGE_POOL, "", name)?;
                let groups = pool.iter().flat_map(|pool| VolumeGroup::all_in_pool(pool.json())).collect();
                (
                    groups,
                    format!(
                        "ReplicatedStoragePool {name} {}",
                        if pool.is_some() { "has none" } else { "does not exist" }
                    ),
                )
            }
        };
        if groups.is_empty() {
            return Err(error(format!("no volume group found: {why_none}")));
        }
        let thin_pool = || wanted.thin_pool.as_deref().map(String::from);
        Ok(groups
            .into_iter()
            .map(|group| VolumeGroup { thin_pool: thin_pool().or(group.thin_pool), ..group })
            .collect())
    }

    fn write_list(&mut self, form: &GroupList, groups: &BTreeSet<VolumeGroup>) -> Result<(), Error> {
        let is_claimed = self.editor.claims.contains_key(&form.type_field);
        let typed = if is_claimed { &self.editor.object } else { &self.editor.received };
        let is_thin = match form.type_field.read(typed).as_str().unwrap_or_default() {
            "" => groups.iter().any(|group| group.thin_pool.is_some()),
            given => form.thin.word == given,
        };
        let entries = groups.iter().map(|group| match group.thin_pool.as_ref().or(group.sole_thin_pool.as_ref()) {
            _ if !is_thin => Ok((group.name.as_str(), None)),
            Some(pool) => Ok((group.name.as_str(), Some(pool.as_str()))),
            None => {
                Err(error(format!("volumes are thin, but no thin pool is known for {}; give `thinPool`", group.name)))
            }
        });
        let list = form.render(&entries.collect::<Result<Vec<_>, _>>()?);
        self.editor.assign(self.by, form.field.clone(), list.clone())?;
        if *form.field.read(&self.editor.object) != list {
            return Ok(());
        }
        // The driver refuses a list without these. Where the request has them, they decided the list's form.
        let word = if is_thin { &form.thin.word } else { &form.thick.word };
        for (field, value) in [(form.type_field.clone(), word.clone().into())].into_iter().chain(form.also.clone()) {
            let received = self.editor.as_received(&field).cloned();
            self.editor.write(self.by, Assignment { field, value, received, on_conflict: OnConflict::Keep })?;
        }
        Ok(())
    }

    /// The two fields are one value in two spellings, so a step claims both.
    fn write_name_or_pattern(&mut self, fields: &[Pointer; 2], groups: &BTreeSet<VolumeGroup>) -> Result<(), Error> {
        let names: Option<BTreeSet<&str>> = groups.iter().map(|group| group.name_on_host.as_deref()).collect();
        let names = names.ok_or_else(|| {
            error("the driver needs the groups' names on the host, which a pool lacks; use `selector`")
        })?;
        let [for_name, for_pattern] = fields;
        let (field, unused, value) = match names.first() {
            // The driver reads a name as a regular expression too, in which `+` would not match itself.
            Some(name) if names.len() == 1 && !name.contains('+') => (for_name, for_pattern, name.to_string()),
            _ => {
                let quoted: Vec<String> =
                    names.iter().map(|name| name.replace('.', "\\.").replace('+', "\\+")).collect();
                (for_pattern, for_name, format!("^({})$", quoted.join("|")))
            }
        };
        let own = in_any_case(fields, &self.editor.received).next();
        if let Some(own) = own.filter(|_| self.by.step.on_conflict != OnConflict::Overwrite) {
            let is_same_key = own.to_string().eq_ignore_ascii_case(&field.to_string());
            self.editor.assign(self.by, own, if is_same_key { value.into() } else { Json::NULL })?;
        } else {
            let others = in_any_case(fields, &self.editor.object).filter(|other| other != field);
            let others: Vec<Pointer> = others.chain([unused.clone()]).collect();
            self.editor.assign(self.by, field.clone(), value.as_str().into())?;
            if field.read(&self.editor.object).as_str() == Some(&value) {
                for field in others {
                    let on_conflict = self.by.step.on_conflict;
                    self.editor.write(self.by, Assignment { field, value: Json::NULL, received: None, on_conflict })?;
                }
                if groups.iter().any(|group| group.thin_pool.is_some()) {
                    self.editor
                        .warn(self.by, "the driver names its thin pool itself, so `thinPool` is not used".into());
                }
            }
        }
        fields.iter().for_each(|field| self.editor.claim_as_it_is(self.by, field.clone()));
        Ok(())
    }
}

/// The object's fields that are one of these in any case, in the driver's order of precedence.
fn in_any_case<'a>(fields: &'a [Pointer; 2], object: &'a Json) -> impl Iterator<Item = Pointer> + 'a {
    fields.iter().filter_map(Pointer::split_last).flat_map(move |(map, wanted)| {
        let is_it = move |key: &str| matches!(wanted, Token::Key(wanted) if key.eq_ignore_ascii_case(wanted));
        map.read(object).fields().iter().filter(move |(key, _)| is_it(key)).map(move |(key, _)| map.key(key.clone()))
    })
}
