//! Files to policies.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Snapshot, is_rego};
use crate::diagnostic::{self, Diagnostic, Diagnostics};
use crate::engine::PolicySet;
use crate::form::API_VERSION;
use crate::glob::Glob;
use crate::json::Json;
use crate::policy::{Documents, settings};
use crate::rego::Library;
use crate::{gatekeeper, standby, yaml};

pub struct Compiled {
    pub policies: Arc<PolicySet>,
    pub warnings: Vec<Diagnostic>,
}

/// What a test suite changes in the policies.
#[derive(Default)]
pub struct Overrides {
    /// By policy, keys that take the place of those in its `params`.
    pub params: Vec<(String, Json)>,
    /// The policies for which no Settings hold.
    pub ignored_settings: Vec<Glob>,
    /// If there are any, all other policies are left out, Gatekeeper's too.
    pub only_policies: Vec<String>,
}

/// Compiles a snapshot whole, or reports all that is wrong with it.
pub fn compile(snapshot: &Snapshot) -> Result<Compiled, Diagnostics> {
    compile_with(snapshot, &Overrides::default())
}

/// Its documents of one of usher's kinds, as they are written.
pub fn documents_of_kind<'a>(snapshot: &'a Snapshot, kind: &'a str) -> impl Iterator<Item = yaml::Node> + 'a {
    let files = snapshot.files.iter().filter(move |file| !is_rego(file) && file.text.contains(kind));
    let documents = files.flat_map(|file| yaml::parse(file, &mut Vec::new()));
    documents.filter(move |document| (document.str_of("apiVersion"), document.str_of("kind")) == (API_VERSION, kind))
}

/// Those that its Settings name.
pub fn environments(snapshot: &Snapshot) -> BTreeSet<String> {
    let name = |document: yaml::Node| Some(document.get("spec")?.get("environment")?.text()?.to_string());
    documents_of_kind(snapshot, settings::KIND).filter_map(name).collect()
}

/// Of usher's own, also those that are not enabled.
pub fn policy_names(snapshot: &Snapshot) -> BTreeSet<String> {
    let name = |policy: yaml::Node| Some(policy.get("metadata")?.str_of("name").into());
    documents_of_kind(snapshot, "Policy").filter_map(name).collect()
}

/// A slip in the name would otherwise enforce in staging what was meant to warn there.
fn unknown_environment(snapshot: &Snapshot) -> Option<Diagnostic> {
    let (wanted, known) = (snapshot.environment.as_ref()?, environments(snapshot));
    let help = match Vec::from_iter(known.iter().map(String::as_str)).join(", ") {
        names if names.is_empty() => "write a Settings document with that `environment`".into(),
        names => format!("the Settings name these: {names}"),
    };
    let problem = Diagnostic::about_path("the policy source", format!("there is no environment `{wanted}`"));
    (!known.contains(wanted)).then(|| problem.with_help(help))
}

pub fn compile_with(snapshot: &Snapshot, overrides: &Overrides) -> Result<Compiled, Diagnostics> {
    let mut problems = Vec::from_iter(unknown_environment(snapshot));
    let (rego, others): (Vec<_>, Vec<_>) = snapshot.files.iter().cloned().partition(|file| is_rego(file));
    let library = Library::compile(&rego, &mut problems);

    let (mut documents, mut of_gatekeeper) = (Documents::default(), Vec::new());
    documents.settings.environment = snapshot.environment.as_deref().map(Into::into);
    documents.settings.ignored = overrides.ignored_settings.clone();
    let mut of_usher = Vec::new();
    for file in &others {
        for node in yaml::parse(file, &mut problems) {
            if gatekeeper::owns(node.str_of("apiVersion")) {
                of_gatekeeper.push((file.clone(), node));
            } else if !documents.read_early(file, &node, &library, &mut problems) {
                of_usher.push((file, node));
            }
        }
    }
    for (file, node) in of_usher {
        documents.read(file, node, &library, &mut problems);
    }
    let mut extension = gatekeeper::load(&of_gatekeeper, &mut problems);
    let other_policies: Vec<_> = extension.iter().flat_map(|extension| extension.origins()).collect();
    let is_empty = documents.policies.is_empty() && other_policies.is_empty();
    let other_names = Vec::from_iter(other_policies.iter().map(|origin| &*origin.policy));
    documents.link(&other_names, &overrides.params, &mut problems);
    if !overrides.only_policies.is_empty() {
        documents.policies.retain(|policy| overrides.only_policies.iter().any(|name| name == policy.heading.name()));
        extension = None;
    }

    if is_empty && !problems.iter().any(Diagnostic::is_error) {
        let path = snapshot.files.first().map_or("the policy source", |file| &file.path);
        problems.push(Diagnostic::about_path(path, "no policy was found").with_help("`usher init` writes a first one"));
    }
    let policies = (!problems.iter().any(Diagnostic::is_error)).then(|| PolicySet::new(documents, extension));
    problems.extend(policies.iter().flat_map(standby::load_errors));
    diagnostic::sort(&mut problems);
    match policies.filter(|_| !problems.iter().any(Diagnostic::is_error)) {
        Some(policies) => Ok(Compiled { policies: Arc::new(policies), warnings: problems }),
        None => Err(Diagnostics(problems)),
    }
}
