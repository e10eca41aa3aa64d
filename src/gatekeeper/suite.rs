//! gator's `Suite` files, for `usher test`. Only this file of the module reads from disk.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::expansion::Expansion;
use super::fields::{given, group_and_kind, required};
use super::template::{Template, Templates};
use super::{Constraint, Inventory, Request, Source};
use crate::catalog::Catalog;
use crate::diagnostic::{Diagnostic, Diagnostics, SourceFile};
use crate::engine::GivenObjects;
use crate::json::{Json, Text};
use crate::message::Audience;
use crate::reader::Reader;
use crate::rego::{Error, Session, TestOutcome, WORK_LIMIT, go_pattern};
use crate::review::Review;
use crate::text::counted;
use crate::yaml::{self, Node};

const LARGEST_FILE: u64 = 32 << 20;

struct Assertion {
    /// `None` for "at least one".
    count: Option<usize>,
    message: Option<Text>,
}

/// Runs the Suite `document` of the file at `path`, with one outcome per case.
pub fn run_suite(path: &Path, file: &Arc<SourceFile>, document: &Node) -> Result<Vec<TestOutcome>, Diagnostics> {
    let (mut problems, mut outcomes) = (Vec::new(), Vec::new());
    let reader = &mut Reader::new(file, &mut problems);
    let folder = Folder { real: path.parent().unwrap_or(path), shown: Path::new(&*file.path).parent().unwrap_or(path) };
    for test in required(reader, document, &["tests"]).and_then(|tests| reader.items(tests)).unwrap_or_default() {
        reader.fields(test, "a test", &["name", "template", "constraint", "expansion", "cases", "invalid", "skip"]);
        let mut record = |node: &Node, name: String, result: Option<Result<(), String>>| {
            let (line, skipped) = (file.position(node.span.start).0, result.is_none());
            outcomes.push(TestOutcome {
                name,
                file: file.path.clone(),
                line,
                failure: result.and_then(Result::err),
                skipped,
            });
        };
        let is_run = !is_set(document, "skip") && !is_set(test, "skip");
        let constraint = is_run.then(|| folder.constraint(reader, test)).flatten();
        if is_set(test, "invalid") {
            let is_refused = constraint.map(|constraint| constraint.is_err());
            record(
                test,
                test.str_of("name").into(),
                is_refused.map(|is| is.then_some(()).ok_or("the constraint is valid".into())),
            );
            continue;
        }
        let constraint =
            constraint.and_then(|constraint| constraint.map_err(|found| reader.problems.extend(found)).ok());
        let expansions = is_run.then(|| folder.expansions(reader, test)).flatten().unwrap_or_default();
        for case in given(test, "cases").and_then(|cases| reader.items(cases)).unwrap_or_default() {
            reader.fields(case, "a case", &["name", "object", "inventory", "assertions", "skip"]);
            let constraint = constraint.as_ref().filter(|_| !is_set(case, "skip"));
            let result = constraint.and_then(|constraint| folder.run(reader, constraint, &expansions, case));
            record(case, format!("{}/{}", test.str_of("name"), case.str_of("name")), result);
        }
    }
    if problems.iter().any(Diagnostic::is_error) { Err(Diagnostics(problems)) } else { Ok(outcomes) }
}

fn is_set(node: &Node, flag: &str) -> bool {
    node.get(flag).is_some_and(|value| value.to_json().as_bool() == Some(true))
}

/// Where a suite's paths start.
struct Folder<'a> {
    real: &'a Path,
    shown: &'a Path,
}

impl Folder<'_> {
    /// The file that the scalar `name` names, and its documents.
    fn read(&self, reader: &mut Reader<'_>, name: &Node) -> Option<(Arc<SourceFile>, Vec<Node>)> {
        let (relative, mut bytes) = (reader.text(name)?, Vec::new());
        let read = std::fs::File::open(self.real.join(&*relative))
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
            .and_then(
                |size| if size as u64 > LARGEST_FILE { Err(std::io::ErrorKind::FileTooLarge.into()) } else { Ok(()) },
            );
        read.map_err(|error| reader.error(&name.span, format!("cannot read `{relative}`: {error}"))).ok()?;
        let shown = self.shown.join(&*relative);
        let file =
            yaml::decode(&shown.to_string_lossy(), bytes).map_err(|problem| reader.problems.push(problem)).ok()?;
        let documents = yaml::parse(&file, reader.problems);
        Some((file, documents))
    }

    /// The one document in the file that a field names. `group` is that of Gatekeeper's which it must have, if any.
    fn document(
        &self,
        reader: &mut Reader<'_>,
        node: &Node,
        key: &str,
        group: Option<&str>,
    ) -> Option<(Arc<SourceFile>, Node)> {
        let name = required(reader, node, &[key])?;
        let (file, mut documents) = self.read(reader, name)?;
        documents.retain(|document| group.is_none_or(|group| group_and_kind(document).0 == group));
        if documents.len() != 1 {
            reader.error(&name.span, format!("this file must hold one {key}, not {}", documents.len()));
        }
        documents.pop().map(|document| (file, document))
    }

    /// A constraint's own problems are returned rather than reported, as a test may expect them.
    fn constraint(&self, reader: &mut Reader<'_>, test: &Node) -> Option<Result<Constraint, Vec<Diagnostic>>> {
        let (mut templates, mut problems) = (Templates::new(), Vec::new());
        let (file, template) = self.document(reader, test, "template", Some("templates"))?;
        Template::read_into(&mut Reader::new(&file, reader.problems), &template, &mut templates);
        let (file, constraint) = self.document(reader, test, "constraint", Some("constraints"))?;
        let constraint = Constraint::read(&mut Reader::new(&file, &mut problems), &constraint, &templates);
        Some(constraint.filter(|_| !problems.iter().any(Diagnostic::is_error)).ok_or(problems))
    }

    fn expansions(&self, reader: &mut Reader<'_>, test: &Node) -> Option<Vec<Expansion>> {
        let (file, documents) = self.read(reader, given(test, "expansion")?)?;
        let reader = &mut Reader::new(&file, reader.problems);
        let templates = documents.iter().filter(|document| group_and_kind(document).0 == "expansion");
        Some(templates.filter_map(|template| Expansion::read(reader, template)).collect())
    }

    fn run(
        &self,
        reader: &mut Reader<'_>,
        constraint: &Constraint,
        expansions: &[Expansion],
        case: &Node,
    ) -> Option<Result<(), String>> {
        let assertions = required(reader, case, &["assertions"])?;
        let assertions = reader.filled_list(assertions, Assertion::read);
        let object = self.document(reader, case, "object", None)?.1.to_json();
        let mut inventory = GivenObjects::default();
        let files = given(case, "inventory").map(|names| reader.list(names, |reader, name| self.read(reader, name)));
        for document in files.into_iter().flatten().flat_map(|(_, documents)| documents) {
            inventory.insert(document.to_json(), "", Catalog::embedded());
        }
        let found = with_expanded(constraint, expansions, &object, &Arc::new(inventory), &[]);
        Some(found.and_then(|messages| assertions.iter().try_for_each(|assertion| assertion.check(&messages))))
    }
}

/// The violations of an object, and of all that it expands to. `makers` are the templates that have led to it.
fn with_expanded(
    constraint: &Constraint,
    expansions: &[Expansion],
    object: &Json,
    cluster: &Arc<GivenObjects>,
    makers: &[&Text],
) -> Result<Vec<String>, String> {
    let source = if makers.is_empty() { Source::Original } else { Source::Generated };
    let lead = makers.last().map(|name| format!("[Implied by {name}] ")).unwrap_or_default();
    let mut messages =
        Vec::from_iter(violations(constraint, object, source, cluster)?.iter().map(|text| lead.clone() + text));
    for expansion in expansions.iter().filter(|expansion| !makers.contains(&&expansion.name)) {
        if let Some(made) = expansion.expand(object)? {
            let makers = [makers, &[&expansion.name]].concat();
            messages.extend(with_expanded(constraint, expansions, &made, cluster, &makers)?);
        }
    }
    Ok(messages)
}

/// As in gator, the object is judged as it is written: by no operation, and with no defaults.
fn violations(
    constraint: &Constraint,
    object: &Json,
    source: Source,
    cluster: &Arc<GivenObjects>,
) -> Result<Vec<String>, String> {
    let request = match object.str_at(&["kind"]) {
        "AdmissionReview" => object.field("request").clone(),
        _ => Json::object([("operation", "".into()), ("object", object.clone())]),
    };
    let review = Review::from_request(request).map_err(|error| error.to_string())?;
    let request = Request::new(&review, source, &**cluster);
    let said = |error: Error| error.message.shown_to(Audience::Requester).into_owned();
    let mismatch = constraint.policy.matcher.mismatch(&request, &[&review.object, &review.old_object]);
    if !constraint.is_for_suites || mismatch.map_err(said)?.is_some() {
        return Ok(Vec::new());
    }
    let inventory = || Inventory::new(cluster.clone(), Arc::default(), Arc::default());
    let found = constraint.template.violations(&request, &constraint.parameters, inventory, &Session::new(WORK_LIMIT));
    found.map_err(said)
}

impl Assertion {
    fn read(reader: &mut Reader<'_>, node: &Node) -> Option<Self> {
        reader.fields(node, "an assertion", &["violations", "message"])?;
        let count = match given(node, "violations").map(|count| (count, count.to_json())) {
            None => None,
            Some((_, count)) if count == true.into() || count == "yes".into() => None,
            Some((_, count)) if count == false.into() || count == "no".into() => Some(0),
            Some((written, count)) => {
                let count = count.as_i64().and_then(|count| usize::try_from(count).ok());
                if count.is_none() {
                    reader.error(&written.span, "expected `yes`, `no` or a count");
                }
                Some(count?)
            }
        };
        let check = |text: &str| go_pattern(text).map(drop).ok_or("write it in Go's syntax");
        let message =
            given(node, "message").and_then(|message| reader.checked_text(message, "regular expression", check));
        Some(Self { count, message })
    }

    fn check(&self, messages: &[String]) -> Result<(), String> {
        let pattern = self.message.as_deref().and_then(go_pattern);
        let found =
            messages.iter().filter(|message| pattern.as_ref().is_none_or(|pattern| pattern.is_match(message))).count();
        if self.count.map_or(found > 0, |count| found == count) {
            return Ok(());
        }
        let expected = self.count.map_or("a violation".into(), |count| counted(count, "violation", "violations"));
        let matching = self.message.as_ref().map(|message| format!(" matching `{message}`")).unwrap_or_default();
        let listed = if messages.is_empty() { String::new() } else { format!(": {}", messages.join("; ")) };
        Err(format!("expected {expected}{matching}, found {found}{listed}"))
    }
}
