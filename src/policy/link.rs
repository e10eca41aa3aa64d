//! A source's documents as a whole: sorting them by kind, and the references between them.

use std::collections::HashMap;
use std::sync::Arc;

use super::check::load_errors;
use super::document::{Exception, Heading, Policy};
use super::params;
use super::settings::{self, Settings};
use crate::catalog::{Catalog, Definitions};
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::form::{API_VERSION, words};
use crate::json::Json;
use crate::reader::Reader;
use crate::rego::Library;
use crate::scheduling::pool::Pool;
use crate::text::closest;
use crate::yaml::Node;

#[derive(Default)]
pub struct Documents {
    pub policies: Vec<Policy>,
    pub exceptions: Vec<Exception>,
    pub node_templates: Vec<(Heading, Pool)>,
    /// The source's CRDs and profiles. They have to be read before its policies.
    pub definitions: Definitions,
    /// These too.
    pub settings: Settings,
}

#[derive(Clone, Copy)]
enum DocumentKind {
    Policy,
    Exception,
    NodeTemplate,
    /// Read earlier, or elsewhere.
    Other,
}

const KINDS: &[(&str, DocumentKind)] = &[
    ("Policy", DocumentKind::Policy),
    ("Exception", DocumentKind::Exception),
    ("NodeTemplate", DocumentKind::NodeTemplate),
    (settings::KIND, DocumentKind::Other),
    ("KindProfile", DocumentKind::Other),
    ("TestSuite", DocumentKind::Other),
];

/// Of usher's own documents.
pub fn document_kinds() -> Vec<&'static str> {
    words(KINDS)
}

impl Documents {
    /// Reads the document if policies depend on it, as on a CRD, a KindProfile or Settings, and says whether it did.
    pub fn read_early(
        &mut self,
        file: &Arc<SourceFile>,
        node: &Node,
        library: &Library,
        problems: &mut Vec<Diagnostic>,
    ) -> bool {
        let mut reader = Reader::new(file, problems);
        match (node.str_of("apiVersion"), node.str_of("kind")) {
            (API_VERSION, "KindProfile") => self.definitions.read_profile(&mut reader, node),
            (API_VERSION, settings::KIND) => self.settings.read(&mut reader, node, library),
            (_, "CustomResourceDefinition") => self.definitions.read_crd(&mut reader, node),
            _ => return false,
        }
        true
    }

    /// Reads any other document of a policy source.
    pub fn read(&mut self, file: &Arc<SourceFile>, node: Node, library: &Library, problems: &mut Vec<Diagnostic>) {
        let mut reader = Reader::new(file, problems);
        match kind_of(&mut reader, &node) {
            Some(DocumentKind::Policy) => {
                let catalog = Catalog::new(&self.definitions);
                let policy = reader.policy(&self.settings.applied_to(node), library, catalog);
                problems.extend(policy.iter().flat_map(|policy| load_errors(policy, catalog)));
                self.policies.extend(policy);
            }
            Some(DocumentKind::Exception) => {
                let exception = reader.exception(&node, library);
                if let Some(code) = exception.as_ref().and_then(|exception| exception.matches.when.as_ref())
                    && code.expression.reads_cluster()
                {
                    reader.error_with_help(
                        &code.span,
                        "an exception cannot read the cluster",
                        "use `exclude` in the policy",
                    );
                }
                self.exceptions.extend(exception);
            }
            Some(DocumentKind::NodeTemplate) => self.node_templates.extend(reader.node_template(&node)),
            Some(DocumentKind::Other) | None => {}
        }
    }

    /// Checks and resolves names. `other_policies` are those in other formats, which exceptions may name too.
    /// `params` replace top-level keys of the named policies'.
    pub fn link(&mut self, other_policies: &[&str], params: &[(String, Json)], problems: &mut Vec<Diagnostic>) {
        report_duplicates("policy", self.policies.iter().map(|policy| &policy.heading), problems);
        report_duplicates("exception", self.exceptions.iter().map(|exception| &exception.heading), problems);
        report_duplicates("node template", self.node_templates.iter().map(|(heading, _)| heading), problems);
        report_duplicates("settings", self.settings.headings.iter(), problems);
        self.settings.check(&Vec::from_iter(self.policies.iter().map(|policy| policy.heading.name())), problems);
        let names = || self.policies.iter().map(|policy| policy.heading.name()).chain(other_policies.iter().copied());
        let with_suggestion = |problem: Diagnostic, word: &str| match closest(word, names()) {
            Some(meant) => problem.with_help(format!("did you mean `{meant}`?")),
            None => problem,
        };
        for exception in &self.exceptions {
            for (glob, span) in exception.policies.iter().filter(|(glob, _)| !names().any(|name| glob.matches(name))) {
                let problem = exception.heading.error(span, format!("no policy is named `{glob}`")).into_warning();
                problems.push(with_suggestion(problem, glob.as_str()));
            }
        }
        params::resolve(&mut self.policies, &self.settings, params, problems);
        self.policies.retain(|policy| self.settings.is_enabled(policy.heading.name()));
    }
}

pub fn resembles_api_version(written: &str) -> bool {
    written.contains("usher") || closest(written, [API_VERSION]).is_some()
}

fn kind_of(reader: &mut Reader<'_>, node: &Node) -> Option<DocumentKind> {
    let start = format!("a policy starts with `apiVersion: {API_VERSION}` and `kind: Policy`");
    let elsewhere = format!("{start}; move other files out of the policy folder, or into a `tests` folder");
    let (Some(api_version), Some(kind)) = (node.get("apiVersion"), node.get("kind")) else {
        let missing: Vec<_> = ["apiVersion", "kind"].into_iter().filter(|key| node.get(key).is_none()).collect();
        let is_foreign = !resembles_api_version(node.str_of("apiVersion")) && node.get("kind").is_none();
        let help = if is_foreign { &elsewhere } else { &start };
        reader.error_with_help(&node.span, format!("this document has no `{}`", missing.join("` and `")), help);
        return None;
    };
    let (version, name) = (reader.text(api_version)?, reader.text(kind)?);
    if version == API_VERSION {
        return reader.choice(kind, "kind", KINDS);
    }
    if resembles_api_version(&version) {
        reader.error_with_help(
            &api_version.span,
            format!("unknown apiVersion `{version}`"),
            format!("did you mean `{API_VERSION}`?"),
        );
    } else {
        reader.error_with_help(
            &kind.span,
            format!("a {name} of {version} is not a document that usher knows"),
            elsewhere,
        );
    }
    None
}

fn report_duplicates<'a>(what: &str, headings: impl Iterator<Item = &'a Heading>, problems: &mut Vec<Diagnostic>) {
    let mut first_uses = HashMap::new();
    for heading in headings.filter(|heading| !heading.name().is_empty()) {
        let first = *first_uses.entry(heading.name()).or_insert(heading);
        if !std::ptr::eq(first, heading) {
            let problem = heading.error(&heading.span, format!("duplicate {what} name `{}`", heading.name()));
            problems.push(
                problem
                    .with_help(format!("it is first used at {}:{}; rename one", first.origin.file, first.origin.line)),
            );
        }
    }
}
