//! Files to policies.

use std::sync::Arc;

use super::{Snapshot, is_rego};
use crate::diagnostic::{self, Diagnostic, Diagnostics};
use crate::engine::PolicySet;
use crate::json::Json;
use crate::policy::Documents;
use crate::rego::Library;
use crate::{gatekeeper, standby, yaml};

pub struct Compiled {
    pub policies: Arc<PolicySet>,
    pub warnings: Vec<Diagnostic>,
}

/// Compiles a snapshot whole, or reports all that is wrong with it.
pub fn compile(snapshot: &Snapshot) -> Result<Compiled, Diagnostics> {
    compile_with_params(snapshot, &[])
}

/// Like [`compile`], with the keys of each map in place of those in the named policy's `params`.
pub fn compile_with_params(snapshot: &Snapshot, overrides: &[(String, Json)]) -> Result<Compiled, Diagnostics> {
    let mut problems = Vec::new();
    let (rego, others): (Vec<_>, Vec<_>) = snapshot.files.iter().cloned().partition(|file| is_rego(file));
    let library = Library::compile(&rego, &mut problems);

    let (mut documents, mut of_gatekeeper) = (Documents::default(), Vec::new());
    let mut of_usher = Vec::new();
    for file in &others {
        for node in yaml::parse(file, &mut problems) {
            if gatekeeper::owns(node.str_of("apiVersion")) {
                of_gatekeeper.push((file.clone(), node));
            } else if !documents.read_definition(file, &node, &mut problems) {
                of_usher.push((file, node));
            }
        }
    }
    for (file, node) in of_usher {
        documents.read(file, &node, &library, &mut problems);
    }
    let extension = gatekeeper::load(&of_gatekeeper, &mut problems);
    let other_policies: Vec<_> = extension.iter().flat_map(|extension| extension.origins()).collect();
    for (policy, params) in overrides {
        documents.override_params(policy, params);
    }
    documents.link(&other_policies.iter().map(|origin| &*origin.policy).collect::<Vec<_>>(), &mut problems);

    if documents.policies.is_empty() && other_policies.is_empty() && !problems.iter().any(Diagnostic::is_error) {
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
