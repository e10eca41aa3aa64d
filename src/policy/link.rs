//! A source's documents as a whole: sorting them by kind, and the references between them.

use std::collections::HashMap;
use std::sync::Arc;

use super::check::load_errors;
use super::document::{Exception, Heading, Policy};
use crate::catalog::{Catalog, Definitions};
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::form::API_VERSION;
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
}

#[derive(Clone, Copy)]
enum DocumentKind {
    Policy,
    Exception,
    NodeTemplate,
    KindProfile,
    TestSuite,
}

impl Documents {
    /// Reads the document if it is a CRD or a KindProfile, and says whether it was.
    pub fn read_definition(&mut self, file: &Arc<SourceFile>, node: &Node, problems: &mut Vec<Diagnostic>) -> bool {
        let mut reader = Reader::new(file, problems);
        match (node.str_of("apiVersion"), node.str_of("kind")) {
            (API_VERSION, "KindProfile") => self.definitions.read_profile(&mut reader, node),
            (_, "CustomResourceDefinition") => self.definitions.read_crd(&mut reader, node),
            _ => return false,
        }
        true
    }

    /// Reads any other document of a policy source.
    pub fn read(&mut self, file: &Arc<SourceFile>, node: &Node, library: &Library, problems: &mut Vec<Diagnostic>) {
        let mut reader = Reader::new(file, problems);
        match kind_of(&mut reader, node) {
            Some(DocumentKind::Policy) => {
                let catalog = Catalog::new(&self.definitions);
                let policy = reader.policy(node, library, catalog);
                problems.extend(policy.iter().flat_map(|policy| load_errors(policy, catalog)));
                self.policies.extend(policy);
            }
            Some(DocumentKind::Exception) => {
                let exception = reader.exception(node, library);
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
            Some(DocumentKind::NodeTemplate) => self.node_templates.extend(reader.node_template(node)),
            Some(DocumentKind::KindProfile | DocumentKind::TestSuite) | None => {}
        }
    }

    pub fn override_params(&mut self, name: &str, params: &Json) {
        for policy in self.policies.iter_mut().filter(|policy| policy.heading.name() == name) {
            policy.params = overlaid(&policy.params, params);
        }
    }

    /// Checks and resolves names. `other_policies` are those in other formats, which exceptions may name too.
    pub fn link(&mut self, other_policies: &[&str], problems: &mut Vec<Diagnostic>) {
        report_duplicates("policy", self.policies.iter().map(|policy| &policy.heading), problems);
        report_duplicates("exception", self.exceptions.iter().map(|exception| &exception.heading), problems);
        report_duplicates("node template", self.node_templates.iter().map(|(heading, _)| heading), problems);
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
        let by_name: HashMap<&str, &Policy> =
            self.policies.iter().map(|policy| (policy.heading.name(), policy)).collect();
        let inherited = self.policies.iter().map(|policy| {
            let (name, span) = policy.params_from.as_ref()?;
            let problem = match by_name.get(name.as_str()) {
                None => with_suggestion(policy.heading.error(span, format!("no policy is named `{name}`")), name),
                Some(_) if name == policy.heading.name() => policy.heading.error(span, "this is the policy's own name"),
                Some(Policy { params_from: Some((further, _)), .. }) => policy
                    .heading
                    .error(span, format!("`{name}` has `paramsFrom` itself"))
                    .with_help(format!("name `{further}` here")),
                Some(base) if base.params.is_object() && policy.params.is_object() => {
                    return Some(overlaid(&base.params, &policy.params));
                }
                Some(_) => policy.heading.error(span, "`paramsFrom` needs the `params` of both policies to be maps"),
            };
            problems.push(problem);
            None
        });
        let inherited: Vec<Option<Json>> = inherited.collect();
        for (policy, params) in self.policies.iter_mut().zip(inherited) {
            policy.params = params.unwrap_or_else(|| policy.params.clone());
        }
    }
}

pub fn resembles_api_version(written: &str) -> bool {
    written.contains("usher") || closest(written, [API_VERSION]).is_some()
}

fn kind_of(reader: &mut Reader<'_>, node: &Node) -> Option<DocumentKind> {
    const KINDS: &[(&str, DocumentKind)] = &[
        ("Policy", DocumentKind::Policy),
        ("Exception", DocumentKind::Exception),
        ("NodeTemplate", DocumentKind::NodeTemplate),
        ("KindProfile", DocumentKind::KindProfile),
        ("TestSuite", DocumentKind::TestSuite),
    ];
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

fn overlaid(base: &Json, own: &Json) -> Json {
    let inherited = base.fields().iter().filter(|(key, _)| own.get(key).is_none());
    Json::object(inherited.chain(own.fields()).cloned())
}
