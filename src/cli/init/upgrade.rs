//! What must be written to bring a copy of a pack up to date, so that nothing that its owner wrote is lost.
//!
//! A copy has a list of the digests of its parts as they were written. A part that differs from it has been edited.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;
use include_dir::{Dir, DirEntry};

use super::parts::{Part, Parts, Role, documents, listing, parts, short_digest};
use crate::diagnostic::Diagnostics;
use crate::form::API_VERSION;
use crate::json::{Json, Pointer, merge_patch, merged};
use crate::policy::settings::KIND;
use crate::source::{self, Snapshot};
use crate::yaml::{self, Node};

const DIGESTS: &str = ".digests";
/// Of the packs of the first release, which wrote no list.
const FIRST_DIGESTS: &str = include_str!("first-digests.txt");

pub struct Upgrade {
    pub files: Vec<File>,
    /// The files with edits that no setting can say.
    pub edited: Vec<PathBuf>,
    /// The file of settings, if it stays as it is.
    pub kept: Option<PathBuf>,
}

pub struct File {
    pub path: PathBuf,
    pub before: Option<String>,
    pub text: String,
}

/// How a copy differs from the pack as it was written.
#[derive(Default)]
struct Edits {
    /// By policy: the edited settings, and the `params` that the pack's policies no longer have.
    settings: Json,
    has_edited_settings: bool,
    /// Settings documents that were added to a file of policies.
    documents: Vec<Json>,
    /// The files with any other edit.
    files: BTreeSet<PathBuf>,
}

/// `folder` is the one that holds the packs, and `present` has all that is in it.
pub fn plan(pack: &Dir<'_>, folder: &Path, present: &Snapshot) -> anyhow::Result<Upgrade> {
    let name = pack.path().to_string_lossy();
    let (settings_path, digests_path) = (pack.path().join(format!("{name}-settings.yaml")), pack.path().join(DIGESTS));
    let mut new_files = files_of(pack);
    let template = new_files.remove(&settings_path);
    let mut old_files = BTreeMap::new();
    for path in new_files.keys() {
        old_files.extend(read(&folder.join(path))?.map(|text| (path.clone(), text)));
    }
    let (old, new) = (parts(&old_files, folder)?, parts(&new_files, folder)?);
    let (digests, settings) = (read(&folder.join(&digests_path))?, read(&folder.join(&settings_path))?);
    let lines = digests.as_deref().unwrap_or(FIRST_DIGESTS).lines().filter_map(|line| line.split_once(' '));
    let (names, general) = (source::policy_names(present), general_settings(present));
    let edits = Edits::find(&old, &new, &lines.map(|(digest, name)| (name, digest)).collect(), &names, &general);
    let rest = without_those_in(&general, edits.settings);

    let mut pieces = Vec::new();
    match &settings {
        None if !edits.has_edited_settings => {
            if let Some(text) = &template {
                let whole = documents(&settings_path, text)?.first().map(Node::to_json).unwrap_or_default();
                let own = whole.at(&["spec", "policies"]);
                let rest = without_those_in(&general, own.clone()).unwrap_or_else(Json::empty_object);
                pieces.push(if rest == *own { text.clone() } else { document(&name, rest, Some(text)) });
            }
        }
        None => pieces.push(document(&name, rest.unwrap_or_else(Json::empty_object), template.as_deref())),
        Some(text) => {
            // Nothing is appended to a file that cannot be read.
            documents(&folder.join(&settings_path), text)?;
            pieces.push(format!("{}\n", text.trim_end()));
            pieces
                .extend(rest.map(|rest| document(&format!("{name}-{}", short_digest(&rest.to_string())), rest, None)));
        }
    }
    pieces.extend(edits.documents.iter().map(yaml::to_string));
    let is_kept = settings.is_some() && pieces.len() == 1;
    let file = |path: &Path, before: Option<String>, text: String| File { path: folder.join(path), before, text };
    // The settings go first, so that a failure midway loses none. Those that have moved are shown.
    let (text, mut files) = (pieces.join("---\n"), Vec::new());
    if !is_kept && !pieces.is_empty() {
        files.push(file(&settings_path, settings.or((Some(&text) != template.as_ref()).then(String::new)), text));
    }
    files.extend(new_files.into_iter().map(|(path, text)| file(&path, old_files.remove(&path), text)));
    files.push(file(&digests_path, digests, listing(&new)));
    files.retain(|file| file.before.as_ref() != Some(&file.text));
    let edited = edits.files.iter().map(|path| folder.join(path)).collect();
    Ok(Upgrade { files, edited, kept: is_kept.then(|| folder.join(settings_path)) })
}

impl Edits {
    fn find(
        old: &Parts,
        new: &Parts,
        written: &BTreeMap<&str, &str>,
        present: &BTreeSet<String>,
        general: &[Json],
    ) -> Self {
        let has = |parts: &Parts, policy: &str| {
            parts.values().any(|part| matches!(&part.role, Role::Policy(name) if name == policy))
        };
        let mut edits = Self { settings: Json::empty_object(), ..Self::default() };
        for (name, part) in old {
            let is_edited = written.get(&**name) != Some(&&*part.digest())
                && new.get(name).is_none_or(|new| new.value != part.value);
            match (&*path_of(part), &part.role) {
                (path @ [policy, key, ..], _)
                    if has(new, policy) && (is_edited || (*key == "params" && !new.contains_key(name))) =>
                {
                    let of_pack = new.get(name).map_or(Json::null(), |new| &new.value);
                    edits.carry(path, &part.value, of_pack, general);
                    edits.has_edited_settings |= is_edited;
                }
                (_, Role::Document) if part.value.str_at(&["kind"]) == KIND => edits.documents.push(part.value.clone()),
                (_, Role::Policy(policy)) if let Some(new) = new.get(name) => {
                    let mut params = Vec::new();
                    let mut upgraded = with_params_of(&new.value, &part.value, &mut params);
                    upgraded.set_at(&["spec", "paramsSchema"], new.value.at(&["spec", "paramsSchema"]).clone());
                    if is_edited && (params.is_empty() || upgraded != new.value) {
                        edits.files.insert(part.file.clone());
                    }
                    for (key, value) in params {
                        edits.settings.set_at(&[policy, "params", key], value);
                        edits.has_edited_settings |= is_edited;
                    }
                }
                _ if is_edited => drop(edits.files.insert(part.file.clone())),
                _ => {}
            }
        }
        // A policy that is missing may have been renamed or moved, and must not then be switched off.
        let is_foreign = |(name, part): (&String, &Part)| match part.role {
            Role::Policy(_) => !new.contains_key(name),
            Role::Document => part.value.str_at(&["kind"]) != KIND,
            Role::Setting(_) | Role::Text => false,
        };
        let may_be_deleted = !old.is_empty() && !old.iter().any(is_foreign);
        for (_, part) in new.iter().filter(|(name, _)| written.contains_key(&***name) && !old.contains_key(*name)) {
            let warns = |policy| edits.settings.at(&[policy, "mode"]).as_str().is_some_and(|mode| mode != "enforce");
            let (path, value) = match (&*path_of(part), &part.role) {
                (_, Role::Policy(policy)) if may_be_deleted && !present.contains(policy) => {
                    (vec![&**policy, "enabled"], false.into())
                }
                (path @ [policy, key, ..], _) if has(old, policy) => {
                    let unset = match *key {
                        "mode" => "enforce".into(),
                        "onError" => "deny".into(),
                        "workloads" => "warn".into(),
                        "failurePolicy" => if warns(policy) { "Ignore" } else { "Fail" }.into(),
                        _ => Json::NULL,
                    };
                    (path.to_vec(), unset)
                }
                _ => continue,
            };
            edits.carry(&path, &value, &part.value, general);
            edits.has_edited_settings = true;
        }
        edits
    }

    /// Sets what keeps the owner's value in force once the policy has the pack's. Null stands for none.
    fn carry(&mut self, path: &[&str], of_owner: &Json, of_pack: &Json, general: &[Json]) {
        if path.get(1) != Some(&"params") {
            self.settings.set_at(path, of_owner.clone());
            return;
        }
        // Settings merge into `params`, so what the owner removed has to be removed again.
        let in_force = |value: &Json| {
            let patches = general.iter().filter_map(|policies| Pointer::from_keys(path).get(policies));
            patches.fold(value.clone(), |value, patch| merged(&value, patch))
        };
        let (wanted, unpatched) = (in_force(of_owner), in_force(of_pack));
        if wanted != unpatched {
            self.settings.set_at(path, merge_patch(&unpatched, &wanted));
        }
    }
}

/// `old`, reading from `params` wherever `new` does. The values that were written there go to `params`.
fn with_params_of<'a>(new: &'a Json, old: &Json, params: &mut Vec<(&'a str, Json)>) -> Json {
    let is_name = |key: &&str| key.chars().all(char::is_alphanumeric);
    match new.str_at(&["$rego"]).strip_prefix("input.params.").filter(is_name) {
        Some(key) if old.get("$rego").is_none() => {
            params.push((key, old.clone()));
            new.clone()
        }
        _ if old.is_object() => Json::object(
            old.fields().iter().map(|(key, old)| (key.clone(), with_params_of(new.field(key), old, params))),
        ),
        _ if old.is_array() => {
            let counterparts = new.items().iter().chain(std::iter::repeat(Json::null()));
            old.items().iter().zip(counterparts).map(|(old, new)| with_params_of(new, old, params)).collect()
        }
        _ => old.clone(),
    }
}

/// Empty unless it is a setting.
fn path_of(part: &Part) -> Vec<&str> {
    if let Role::Setting(path) = &part.role { path.iter().map(String::as_str).collect() } else { Vec::new() }
}

impl File {
    /// Whether its difference would tell a reader nothing.
    pub fn is_list_of_digests(&self) -> bool {
        self.path.ends_with(DIGESTS)
    }
}

fn files_of(folder: &Dir<'_>) -> BTreeMap<PathBuf, String> {
    let of_entry = |entry: &DirEntry<'_>| match entry {
        DirEntry::Dir(inner) => files_of(inner),
        DirEntry::File(file) => [(file.path().into(), String::from_utf8_lossy(file.contents()).into())].into(),
    };
    folder.entries().iter().flat_map(of_entry).collect()
}

/// With Unix line endings, whichever Git or an editor has given it.
fn read(path: &Path) -> anyhow::Result<Option<String>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let file = yaml::decode(&path.to_string_lossy(), bytes).map_err(Diagnostics::from)?;
    Ok(Some(file.text.replace("\r\n", "\n")))
}

/// With the template's opening comment.
fn document(name: &str, policies: Json, template: Option<&str>) -> String {
    let mut document = Json::object([("apiVersion", API_VERSION.into()), ("kind", KIND.into())]);
    document.set_at(&["metadata", "name"], name.into());
    document.set_at(&["spec", "policies"], policies);
    let comment = template.unwrap_or_default().split_inclusive('\n').take_while(|line| line.starts_with('#'));
    String::from_iter(comment) + &yaml::to_string(&document)
}

/// The `policies` of each Settings document that holds everywhere.
fn general_settings(present: &Snapshot) -> Vec<Json> {
    let specs = source::documents_of_kind(present, KIND).map(|document| document.to_json().field("spec").clone());
    specs.filter(|spec| spec.field("environment").is_null()).map(|spec| spec.field("policies").clone()).collect()
}

/// What general Settings give already was in force, and stays so. `None` if nothing is left.
fn without_those_in(general: &[Json], carried: Json) -> Option<Json> {
    general.iter().try_fold(carried, |rest, policies| without(&rest, policies, &[])).filter(|rest| !rest.is_unset())
}

fn without(carried: &Json, present: &Json, path: &[&str]) -> Option<Json> {
    let merges = path.len() < 3 || path.get(1) == Some(&"params");
    if !(merges && carried.is_object() && present.is_object()) {
        return path.is_empty().then(|| carried.clone());
    }
    let rest = carried.fields().iter().filter_map(|(key, value)| match present.get(key) {
        Some(present) => Some((key.clone(), without(value, present, &[path, &[key]].concat())?)),
        None => Some((key.clone(), value.clone())),
    });
    Some(Json::object(rest)).filter(|rest| !rest.is_unset())
}

#[test]
fn the_first_digests_are_those_of_the_first_release() {
    let released = include_dir::include_dir!("$CARGO_MANIFEST_DIR/tests/data/released/policies");
    let expected = listing(&parts(&files_of(&released), Path::new("")).unwrap());
    assert!(FIRST_DIGESTS == expected, "first-digests.txt should be:\n{expected}");
}
