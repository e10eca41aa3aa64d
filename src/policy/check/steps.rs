//! Steps whose paths or values do not fit the kinds that they are for, and steps that can never act.

use std::sync::LazyLock;

use regex::Regex;

use crate::catalog::{
    AlwaysDefaulted, Catalog, Fault, Kind, KindFacts, Problem, Schema, ValueType, kubernetes_version,
};
use crate::diagnostic::{Diagnostic, Span};
use crate::field_path::{Path, Segment};
use crate::form::EXPRESSION_KEY;
use crate::json::{Json, Pointer, Token};
use crate::policy::{At, Clause, ForEach, OnConflict, Policy, Step, Target, Verb, from_pointer};
use crate::text::with_article;
use crate::yaml::{Node, Value};

/// What is wrong with a step for one kind.
struct Finding {
    span: Span,
    message: String,
    help: Option<String>,
    /// Whether it gives a pod or a StorageClass a value of the wrong type.
    breaks_pods: bool,
}

fn finding(span: &Span, message: String, help: impl Into<Option<String>>) -> Finding {
    Finding { span: span.clone(), message, help: help.into(), breaks_pods: false }
}

impl Finding {
    fn into_diagnostic(self, policy: &Policy) -> Diagnostic {
        self.help.into_iter().fold(policy.heading.error(&self.span, self.message), Diagnostic::with_help)
    }
}

/// No Kubernetes takes such a value, and serving the step would refuse every pod. So the last good revision stays.
pub fn load_errors(policy: &Policy, catalog: Catalog<'_>) -> Vec<Diagnostic> {
    let kinds = || {
        policy
            .matches
            .kinds
            .iter()
            .filter(|kind| kind.is_built_in() && policy.has_steps_for(kind))
            .map(|kind| catalog.facts(kind))
    };
    let of_step = |step| {
        kinds().find_map(|facts| {
            StepCheck { all: &[], policy, step, schema: facts.schema(), facts }
                .findings()
                .into_iter()
                .find(|found| found.breaks_pods)
        })
    };
    policy
        .steps
        .iter()
        .filter(|step| step.target == Target::AnyField)
        .filter_map(of_step)
        .map(|found| found.into_diagnostic(policy))
        .collect()
}

pub fn problems(policy: &Policy, all: &[Policy], catalog: Catalog<'_>) -> Vec<Diagnostic> {
    let kinds = Vec::from_iter(
        policy.matches.kinds.iter().filter(|kind| policy.has_steps_for(kind)).map(|kind| catalog.facts(kind)),
    );
    let mut problems = Vec::new();
    let mut report = |clause: &Clause, check: &dyn Fn(&KindFacts<'_>, Schema<'_>) -> Vec<Finding>| {
        // A field has to be in only one version of a kind.
        let of_kind = |facts: &KindFacts<'_>| {
            facts.schemas().into_iter().map(|schema| check(facts, schema)).min_by_key(Vec::len).unwrap_or_default()
        };
        let by_kind: Vec<Vec<Finding>> = kinds.iter().map(of_kind).collect();
        let is_for_all = by_kind.iter().all(|findings| !findings.is_empty());
        let has_guard = clause.when.is_some() || policy.matches.when.is_some();
        for found in
            by_kind.into_iter().find(|findings| !findings.is_empty() && (is_for_all || !has_guard)).unwrap_or_default()
        {
            let problem = found.into_diagnostic(policy);
            problems.push(if is_for_all { problem } else { problem.into_warning() });
        }
    };
    // The other verbs always fit a built-in kind.
    let may_not_fit = |step: &&Step| {
        step.target == Target::AnyField || step.at != At::Default || !kinds.iter().all(KindFacts::is_built_in)
    };
    for step in policy.steps.iter().filter(may_not_fit) {
        report(&step.clause, &|facts, schema| StepCheck { all, policy, step, facts: facts.clone(), schema }.findings());
    }
    for clause in policy.rules.iter().map(|rule| &rule.clause).filter(|clause| clause.for_each.is_some()) {
        report(clause, &|facts, schema| {
            Vec::from_iter(missing_list(clause, &clause.entry_paths(facts, None), facts, schema))
        });
    }
    for node in policy.steps.iter().filter_map(|step| step.written.as_ref().and_then(variable_in)) {
        let problem =
            policy.heading.error(&node.span, "usher has no `{{ }}` variables, so this text would be written as it is");
        problems.push(problem.with_help("compute the value, as in `{$rego: input.request.namespace}`"));
    }
    problems
}

/// Other tools read `{{ }}` in annotations, so only the starts of Kyverno's variables count.
fn variable_in(node: &Node) -> Option<&Node> {
    static VARIABLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"\{\{\s*(request\.(object|oldObject|namespace|name|operation|userInfo)\b|element\b|images\.|input\.|serviceAccountName\b)").ok()
    });
    match &node.value {
        Value::Scalar { text, .. } => (text.contains("{{") && VARIABLE.as_ref()?.is_match(text)).then_some(node),
        Value::List(items) => items.iter().find_map(variable_in),
        Value::Map(fields) => {
            fields.iter().filter(|(key, _)| key.text != EXPRESSION_KEY).find_map(|(_, field)| variable_in(field))
        }
    }
}

fn missing_list(clause: &Clause, paths: &[Path], facts: &KindFacts<'_>, schema: Schema<'_>) -> Option<Finding> {
    let Some(ForEach::List(_, span)) = &clause.for_each else { return None };
    paths
        .iter()
        .map(|path| resolve(facts, schema, path, span).err())
        .reduce(|first, next| first.filter(|_| next.is_some()))?
}

/// The schema at the end of the path.
fn resolve<'a>(facts: &KindFacts<'_>, root: Schema<'a>, path: &Path, span: &Span) -> Result<Schema<'a>, Finding> {
    let mut schema = root;
    for (position, segment) in path.0.iter().enumerate() {
        let (parent, found) = (Path(path.0.iter().take(position).cloned().collect()), schema.value_type());
        let mismatch = |help: &str| {
            finding(span, format!("`{parent}` is {}, so `{path}` leads nowhere", found.name()), help.to_owned())
        };
        schema = match (segment, schema.follow(segment)) {
            (Segment::Key(_) | Segment::EveryKey, _) if found == ValueType::List => {
                return Err(mismatch("name its entries with `[*]` or `[name=app]`"));
            }
            (Segment::Key(name), None) if found == ValueType::Map => {
                return Err(no_field(facts, schema, &parent, name, span));
            }
            // In a JSON pointer, a number can be a map's key too.
            (Segment::Index(_), None) if schema.other_fields().is_some() => Schema::any(),
            (_, None) if found == ValueType::Map => return Err(mismatch("name a key, or write `.*` for every key")),
            (_, None) => return Err(mismatch("end the path there")),
            (Segment::Keyed { key, value }, Some(entry)) => match entry.field(key).map(|field| field.value_type()) {
                None => return Err(no_field(facts, entry, &parent.entries(), key, span)),
                Some(own) if value == "*" || matches!(own, ValueType::Map | ValueType::List) => {
                    let help = "it compares a field with one value; for a condition, use `forEach` and `when`, with `remove: .` to take entries out";
                    return Err(finding(span, format!("`[{key}={value}]` selects no entry"), help.to_owned()));
                }
                Some(_) => entry,
            },
            (_, Some(next)) => next,
        };
    }
    Ok(schema)
}

fn no_field(facts: &KindFacts<'_>, schema: Schema<'_>, parent: &Path, name: &str, span: &Span) -> Finding {
    let place = if parent.0.is_empty() { String::new() } else { format!(" in `{parent}`") };
    let if_newer = || {
        format!(
            "usher knows Kubernetes {}: for a newer field use --live, or `newFields` in a KindProfile",
            kubernetes_version()
        )
    };
    let in_template = facts.pod_template().filter(|_| parent.to_string() == "spec" && name == "template");
    let help = in_template.map(|template| {
        format!("its pod template is `{template}`; `at: pod` starts a path at the pod spec of any kind")
    });
    let help = help.or_else(|| schema.advice_for(name)).or_else(|| facts.is_built_in().then(if_newer));
    finding(span, format!("{} has no field `{name}`{place}", with_article(&facts.kind.name)), help)
}

struct StepCheck<'a> {
    /// The policies of the source, whose steps can make room for this one.
    all: &'a [Policy],
    policy: &'a Policy,
    step: &'a Step,
    facts: KindFacts<'a>,
    schema: Schema<'a>,
}

/// One path of a verb, with the value that it writes there.
struct Write<'a> {
    path: Path,
    span: Span,
    /// With null for each part that is computed.
    value: Option<(Json, &'a Node)>,
}

impl StepCheck<'_> {
    fn findings(&self) -> Vec<Finding> {
        let Some(written) = self.step.written.as_ref().filter(|_| self.step.target == Target::AnyField) else {
            return self.missing_places();
        };
        let bases = self.step.bases(&self.facts);
        if let Some(missing) = missing_list(&self.step.clause, &bases, &self.facts, self.schema) {
            return vec![missing];
        }
        let of_write = |write: Write<'_>| {
            bases.iter().map(|base| self.check_write(&base.join(&write.path), &write)).min_by_key(Vec::len)
        };
        self.writes(written).into_iter().filter_map(of_write).flatten().collect()
    }

    /// For the verbs that write to a pod's fields in a custom kind.
    fn missing_places(&self) -> Vec<Finding> {
        let (span, name) = (&self.step.clause.span, with_article(&self.facts.kind.name));
        let paths = match (&self.step.at, self.step.target) {
            (At::Paths(paths), _) if self.step.clause.for_each.is_none() => {
                paths.iter().map(|at| at.path.clone()).collect()
            }
            (At::Paths(_), _) | (At::Default, Target::Metadata) => Vec::new(),
            (At::Default | At::Pods, _) if self.facts.is_built_in() => Vec::new(),
            (At::Default | At::Pods, _) => self.facts.pod_spec_paths(),
        };
        let check = |path: &Path| {
            let wanted = self.step.target.pod_field()?;
            let token = |segment: &Segment| match segment {
                Segment::Key(key) => Token::Key(key.clone()),
                Segment::EveryKey => Token::Key("*".into()),
                _ => Token::Index(0),
            };
            let place = self.facts.place_at(path.0.iter().map(token).collect());
            if let Err(missing) = resolve(&self.facts, self.schema, path, span) {
                return (self.facts.has_own_profile() || matches!(self.step.at, At::Paths(_))).then_some(missing);
            }
            let dropped = place.field(wanted, Json::null()).filter(|field| self.schema.at(field).is_none());
            let is_lacking = !place.has(wanted) && matches!(self.step.at, At::Paths(_));
            let help = "correct `at`, or say in a KindProfile where the kind has this field".to_owned();
            let detail = dropped
                .as_ref()
                .and_then(|field| field.below(&place.root))
                .map(|field| format!(": `{field}` is missing"));
            let message = format!("{name} has no field for this in `{path}`{}", detail.unwrap_or_default());
            (dropped.is_some() || is_lacking).then(|| finding(span, message, help))
        };
        paths.iter().filter_map(check).collect()
    }

    fn writes<'n>(&self, written: &'n Node) -> Vec<Write<'n>> {
        let write = |holder: &'n Node, path: &Node, parse: fn(&str) -> Option<Path>, value: Option<&Json>| {
            let value =
                holder.get("value").map(|node| (value.cloned().unwrap_or_else(|| without_expressions(node)), node));
            Some(Write { path: parse(path.text()?)?, span: path.span.clone(), value })
        };
        let dotted: fn(&str) -> _ = |text| Path::parse(text).ok();
        let pointer: fn(&str) -> _ = |text| text.starts_with('/').then(|| from_pointer(text));
        match (&written.value, self.step.verb.fixed()) {
            (Value::Scalar { .. }, _) => Vec::from_iter(write(written, written, dotted, None)),
            (Value::List(operations), fixed) => {
                let values = if let Some(Verb::JsonPatch(read)) = fixed {
                    Json::from(serde_json::json!(read))
                } else {
                    Json::NULL
                };
                let is_moved_on = |operation: &Node| {
                    operations
                        .iter()
                        .any(|other| other.str_of("op") == "move" && other.str_of("from") == operation.str_of("path"))
                };
                let of_operation = |(index, operation): (usize, &'n Node)| {
                    let value = values.items().get(index).and_then(|read| read.get("value"));
                    write(operation, operation.get("path")?, pointer, value)
                        .filter(|_| operation.str_of("op") != "test" && !is_moved_on(operation))
                };
                operations.iter().enumerate().filter_map(of_operation).collect()
            }
            (Value::Map(_), fixed) => {
                let value = if let Some(Verb::Set { value, .. } | Verb::Add { value, .. }) = fixed {
                    Some(value)
                } else {
                    None
                };
                let found = written.get("path").and_then(|path| write(written, path, dotted, value));
                Vec::from_iter(found.map(|write| {
                    if self.step.name == "add" { Write { path: write.path.entries(), ..write } } else { write }
                }))
            }
        }
    }

    fn check_write(&self, path: &Path, write: &Write<'_>) -> Vec<Finding> {
        let schema = match resolve(&self.facts, self.schema, path, &write.span) {
            Ok(schema) => schema,
            Err(missing) => return vec![missing],
        };
        let problems = write.value.iter().flat_map(|(value, node)| {
            let is_computed = move |problem: &Problem| problem.field.read(value).is_null();
            let problems = schema
                .problems(value)
                .into_iter()
                .filter(move |problem| matches!(problem.fault, Fault::UnknownField(_)) || !is_computed(problem));
            problems.filter_map(move |problem| self.value_finding(path, schema, problem, node))
        });
        problems.chain(self.why_it_never_acts(path, &write.span)).collect()
    }

    fn value_finding(
        &self,
        path: &Path,
        schema: Schema<'_>,
        Problem { field, fault }: Problem,
        node: &Node,
    ) -> Option<Finding> {
        let (key, value) = node.closest_to(&field);
        let is_written_out = self.step.verb.fixed().is_some();
        let (need, is_type) = match fault {
            Fault::UnknownField(_) => {
                let (holder, key) = (field.split_last()?.0, key?);
                let parent = path.join(&Path::parse(&holder.to_string()).unwrap_or_default());
                return Some(no_field(&self.facts, schema.at(&holder)?, &parent, &key.text, &key.span));
            }
            // Where a part is computed, the text of a scalar may yet be read as a string.
            Fault::WrongType(need) if is_written_out || !need.starts_with("a string") => (need, true),
            Fault::WrongValue(need) => (need, false),
            Fault::WrongType(_) | Fault::MissingField(_) => return None,
        };
        let help = match (&value.value, self.step.name) {
            (Value::List(_), "add") if field.tokens().is_empty() => "`add` takes one entry; write a step for each",
            (Value::Scalar { .. }, _) if need.starts_with("a string") => "put it in quotes",
            (Value::Scalar { json, .. }, _) if is_type && json.as_str().is_some() => "write it without quotes",
            _ => "see `kubectl explain` for what it takes",
        };
        let in_template = self.facts.pod_template().is_some_and(|template| template.contains(&path.fixed_start()));
        let is_of_pods =
            in_template || [Kind::POD, Kind::STORAGE_CLASS].iter().any(|kind| kind.matches(&self.facts.kind));
        let message = format!("this value does not fit the field: it has to be {need}");
        Some(Finding {
            breaks_pods: is_type && is_of_pods && is_written_out,
            ..finding(&value.span, message, help.to_owned())
        })
    }

    fn why_it_never_acts(&self, path: &Path, span: &Span) -> Option<Finding> {
        let kind = &self.facts.kind;
        let is_status =
            path.keys().first() == Some(&"status") && self.facts.subresources().any(|name| name == "status");
        if is_status && kind.matches(&Kind::POD) {
            let message = "this step never acts: usher does not change a pod's status";
            return Some(finding(
                span,
                message.into(),
                "a rule can judge it, under `subresources: [status]`".to_owned(),
            ));
        } else if is_status && self.policy.matches.subresources.is_empty() && !kind.matches(&Kind::NODE) {
            let help = "match `subresources: [status]`".to_owned();
            return Some(finding(
                span,
                "this step never acts: the API server ignores `status` in such a request".into(),
                help,
            ));
        }
        let depends_on = self.defeating_default(path)?.depends_on.and_then(|length| path.0.get(..length));
        let makes_room = |other: &StepCheck<'_>| {
            other.paths().iter().any(|own| {
                let is_near = path.0.starts_with(&own.0) || depends_on.is_some_and(|holder| own.0.starts_with(holder));
                is_near && other.defeating_default(own).is_none()
            })
        };
        let rivals =
            self.all.iter().filter(|policy| policy.matches.kinds.iter().any(|own| own.is(&kind.group, &kind.name)));
        let mut steps = rivals.flat_map(|policy| &policy.steps);
        if steps.any(|step| makes_room(&StepCheck { step, facts: self.facts.clone(), ..*self })) {
            return None;
        }
        let field = Pointer::from_keys(&[path.keys().last()?]);
        let message = format!(
            "this step never acts: the API server fills in `{field}` before usher sees it, and the step keeps that"
        );
        let help = "add `onConflict: overwriteDefault` to replace only Kubernetes' default, or `overwrite`".to_owned();
        Some(finding(span, message, help))
    }

    fn defeating_default(&self, path: &Path) -> Option<AlwaysDefaulted> {
        // An entry that the path creates has no defaults yet.
        let may_create = path.0.iter().any(|segment| matches!(segment, Segment::Keyed { .. }));
        let keeps =
            self.step.name == "set" && self.step.on_conflict == OnConflict::Keep && !self.step.overwrites_default;
        self.schema.always_defaults(&path.0).filter(|_| keeps && !may_create)
    }

    /// From the object's root. An added entry is left out, as it says nothing of the other entries.
    fn paths(&self) -> Vec<Path> {
        let is_general = self.step.target == Target::AnyField && self.step.name != "add";
        let writes = self.step.written.iter().filter(|_| is_general).flat_map(|written| self.writes(written));
        let bases = self.step.bases(&self.facts);
        writes.flat_map(|write| Vec::from_iter(bases.iter().map(|base| base.join(&write.path)))).collect()
    }
}

fn without_expressions(node: &Node) -> Json {
    match &node.value {
        _ if node.get(EXPRESSION_KEY).is_some() => Json::NULL,
        Value::Scalar { json, .. } => json.clone(),
        Value::List(items) => items.iter().map(without_expressions).collect(),
        Value::Map(fields) => {
            Json::object(fields.iter().map(|(key, field)| (key.text.clone(), without_expressions(field))))
        }
    }
}
