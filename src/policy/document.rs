//! `Policy` and `Exception` documents.

use std::sync::Arc;

use jiff::civil::Date;

use super::computed::Code;
use super::matcher::Match;
use super::params::ParamsSchema;
use super::rule::Rule;
use super::step::{Clause, PolicyContext, Step, is_only_for_rules};
use super::{FailurePolicy, Lookup, Mode, Origin, format};
use crate::catalog::{Catalog, Kind};
use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::form::{DOCUMENT, Form, METADATA};
use crate::glob::Glob;
use crate::json::{Json, Text};
use crate::reader::{Fields, Reader};
use crate::rego::Library;
use crate::review::Operation;
use crate::scheduling::{Selector, syntax};
use crate::yaml::{Node, Value};

/// A document's name, and where it stands.
pub struct Heading {
    pub origin: Origin,
    pub file: Arc<SourceFile>,
    pub span: Span,
}

impl Heading {
    pub fn name(&self) -> &str {
        &self.origin.policy
    }

    pub fn error(&self, span: &Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(&self.file, span.clone(), message)
    }
}

pub struct Policy {
    pub heading: Heading,
    pub matches: Match,
    pub exclusions: Vec<(Match, Span)>,
    pub steps: Vec<Step>,
    pub rules: Vec<Rule>,
    pub mode: Mode,
    pub allows_on_error: bool,
    pub failure_policy: FailurePolicy,
    pub priority: i64,
    pub params: Json,
    pub(super) params_schema: Option<ParamsSchema>,
    /// Another policy whose `params` lie under these. Resolved when the source is linked.
    pub params_from: Option<(Text, Span)>,
    /// What `cluster.get` and `cluster.list` may read: the declared kinds, then the implied ones.
    pub lookups: Arc<[Lookup]>,
    pub narrows_daemon_sets: bool,
    pub verifies: bool,
    /// Whether it also refuses a workload whose pods it would refuse.
    pub denies_workloads: bool,
}

pub struct Exception {
    pub heading: Heading,
    pub policies: Vec<(Glob, Span)>,
    pub matches: Match,
    pub reason: Text,
    /// The last day on which it holds, in UTC.
    pub expires: Option<(Date, Span)>,
}

impl Exception {
    pub fn names(&self, policy: &str) -> bool {
        self.policies.iter().any(|(glob, _)| glob.matches(policy))
    }

    pub fn has_expired(&self, now: jiff::Timestamp) -> bool {
        self.expires.as_ref().is_some_and(|(last_day, _)| jiff::tz::Offset::UTC.to_datetime(now).date() > *last_day)
    }
}

impl Policy {
    /// Whether what its steps write can depend on the object's other values.
    pub fn reads_the_object(&self) -> bool {
        self.expressions().next().is_some()
            || self.steps.iter().any(|step| matches!(step.verb.fixed(), Some(super::Verb::JsonPatch(_))))
    }

    /// Whether an expression or a path of its own can reach any field.
    pub fn names_fields(&self) -> bool {
        self.expressions().next().is_some() || self.steps.iter().any(|step| step.target == super::Target::AnyField)
    }

    /// Not for a subresource's own kind, nor for a Binding that is matched only for the sake of the rules.
    pub fn has_steps_for(&self, kind: &Kind) -> bool {
        let kinds = &self.matches.kinds;
        kinds.iter().any(|own| own.matches(kind)) && !is_only_for_rules(kind, kinds)
    }

    pub fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.steps.iter().map(|step| &step.clause).chain(self.rules.iter().map(|rule| &rule.clause))
    }

    pub fn all_matches(&self) -> impl Iterator<Item = &Match> {
        std::iter::once(&self.matches).chain(self.exclusions.iter().map(|(exclusion, _)| exclusion))
    }

    /// The expressions that decide what the steps do.
    pub fn step_expressions(&self) -> impl Iterator<Item = &Code> {
        self.steps.iter().flat_map(|step| step.clause.when.iter().chain(step.verb.expressions()))
    }

    /// Policies run by falling priority, and then by name.
    pub fn order(&self) -> impl Ord {
        (std::cmp::Reverse(self.priority), self.heading.name())
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Code> {
        let of_matches = self.all_matches().filter_map(|conditions| conditions.when.as_ref());
        let of_steps = self.steps.iter().flat_map(|step| step.clause.expressions().chain(step.verb.expressions()));
        of_matches.chain(of_steps).chain(self.rules.iter().flat_map(Rule::expressions))
    }
}

impl Reader<'_> {
    /// A nameless document gets a stand-in for its name, so that the rest of it is checked too.
    pub(super) fn heading<'n>(&mut self, node: &'n Node, form: &Form) -> Option<(Heading, Fields<'n>)> {
        let fields = self.form(node, &DOCUMENT)?;
        let metadata = fields.get("metadata");
        let metadata = metadata.and_then(|node| self.form(node, &METADATA));
        let name_node = metadata.and_then(|metadata| metadata.get("name"));
        let name = name_node.and_then(|name| self.checked_text(name, "name", syntax::subdomain)).unwrap_or_default();
        let span = name_node.unwrap_or(node).span.clone();
        let heading = Heading {
            origin: Origin::new(&name.as_str().into(), self.file, span.start),
            file: self.file.clone(),
            span,
        };
        let spec = fields.get("spec")?;
        Some((heading, self.form(spec, form)?))
    }

    pub fn policy(&mut self, node: &Node, library: &Library, catalog: Catalog<'_>) -> Option<Policy> {
        let (heading, spec) = self.heading(node, &format::POLICY)?;
        let matches = spec.get("match").and_then(|node| self.policy_match(node, library, catalog)).unwrap_or_default();
        let context = PolicyContext { name: &heading.origin.policy, kinds: &matches.kinds, library, catalog };
        let steps = spec
            .get("mutate")
            .map(|list| self.list(list, |reader, step| reader.step(step, &context)))
            .unwrap_or_default();
        let rules = spec
            .get("validate")
            .map(|list| self.list(list, |reader, rule| reader.rule(rule, &context)))
            .unwrap_or_default();
        let exclusion = |reader: &mut Self, node: &Node| Some((reader.exclusion(node, library)?, node.span.clone()));
        let mode = spec.get("mode").and_then(|node| self.choice(node, "mode", format::MODES)).unwrap_or(Mode::Enforce);
        let failure_policy =
            spec.get("failurePolicy").and_then(|node| self.choice(node, "`failurePolicy`", format::FAILURE_POLICIES));
        let on_error = spec.get("onError").and_then(|node| self.choice(node, "`onError`", format::ON_ERROR));
        let workloads = spec.get("workloads").and_then(|node| self.choice(node, "`workloads`", format::WORKLOADS));
        let mut lookups = spec.get("lookups").map(|list| self.list(list, Self::lookup)).unwrap_or_default();
        let clauses = steps.iter().map(|step| &step.clause).chain(rules.iter().map(|rule| &rule.clause));
        lookups.extend(clauses.flat_map(|clause| &clause.implied_lookups).cloned().map(Lookup::of_all));
        let policy = Policy {
            exclusions: spec.get("exclude").map(|list| self.list(list, exclusion)).unwrap_or_default(),
            allows_on_error: on_error.unwrap_or(false),
            failure_policy: failure_policy.unwrap_or(if mode == Mode::Enforce {
                FailurePolicy::Fail
            } else {
                FailurePolicy::Ignore
            }),
            priority: spec.get("priority").and_then(|node| self.integer(node)).unwrap_or(0),
            params: spec.get("params").map_or_else(Json::empty_object, |node| self.params(node)),
            params_schema: spec
                .get("paramsSchema")
                .and_then(|node| self.params_schema(node, spec.span_of("paramsSchema"), spec.get("params"))),
            params_from: spec.get("paramsFrom").and_then(|node| Some((self.text(node)?, node.span.clone()))),
            lookups: lookups.into(),
            narrows_daemon_sets: spec.get("narrowDaemonSets").and_then(|node| self.boolean(node)).unwrap_or(false),
            verifies: spec.get("verify").and_then(|node| self.boolean(node)).unwrap_or(false),
            denies_workloads: workloads.unwrap_or(false),
            heading,
            matches,
            steps,
            rules,
            mode,
        };
        self.check_whole(&policy, &spec);
        Some(policy)
    }

    pub fn exception(&mut self, node: &Node, library: &Library) -> Option<Exception> {
        let (heading, spec) = self.heading(node, &format::EXCEPTION)?;
        let policy = |reader: &mut Self, node: &Node| Some((reader.glob(node)?, node.span.clone()));
        let policies = spec.get("policies").map(|list| self.filled_list(list, policy));
        let matches = spec.get("match").and_then(|node| self.exclusion(node, library));
        let is_given =
            |text: &str| if text.trim().is_empty() { Err("say why the exception is needed") } else { Ok(()) };
        let reason = spec.get("reason").and_then(|node| self.checked_text(node, "reason", is_given));
        let is_date = |text: &str| match text.parse::<Date>() {
            Ok(_) if text.len() == "2030-12-31".len() => Ok(()),
            _ => Err("write year, month and day, as in 2030-12-31"),
        };
        let expires = spec
            .get("expires")
            .and_then(|node| Some((self.checked_text(node, "date", is_date)?.parse().ok()?, node.span.clone())));
        Some(Exception { heading, policies: policies?, matches: matches?, reason: reason?, expires })
    }

    fn lookup(&mut self, node: &Node) -> Option<Lookup> {
        if !matches!(node.value, Value::Map(_)) {
            return self.kind(node).map(Lookup::of_all);
        }
        let fields = self.form(node, &format::LOOKUP)?;
        let selector = fields.get("selector").map_or(Some(Selector::default()), |selector| self.selector(selector));
        let kind = fields.get("kind").and_then(|kind| self.kind(kind));
        Some(Lookup { selector: selector?, ..Lookup::of_all(kind?) })
    }

    /// The checks that span several fields.
    fn check_whole(&mut self, policy: &Policy, spec: &Fields<'_>) {
        let has_entries =
            |key| spec.get(key).is_some_and(|list| !matches!(&list.value, Value::List(items) if items.is_empty()));
        if !has_entries("mutate") && !has_entries("validate") && !spec.has_unknown {
            self.error_with_help(
                &policy.heading.span,
                "this policy does nothing",
                "add a step under `mutate` or a rule under `validate`",
            );
        }
        let operations = &policy.matches.operations;
        let only_reads = |operation: &Operation| matches!(operation, Operation::Delete | Operation::Connect);
        if !policy.steps.is_empty() && !operations.is_empty() && operations.iter().all(only_reads) {
            self.error_with_help(
                &spec.span_of("mutate"),
                "these steps can never run",
                "steps run on CREATE and UPDATE",
            );
        }
        if policy.denies_workloads && !policy.matches.may_hold_for_new_pods() {
            let help = "it judges a workload by its pods, so match `kinds: [Pod]`, for CREATE";
            self.error_with_help(&spec.span_of("workloads"), "`workloads: deny` needs a policy for new pods", help);
        }
        let asks_who = !policy.matches.users.is_empty() || !policy.matches.groups.is_empty();
        for step in policy.steps.iter().filter(|step| asks_who && step.target == super::Target::Split) {
            let help = "usher itself writes the parts, as another user; select the pods by `owners`";
            self.error_with_help(&step.clause.span, "`split` cannot be in a policy with `users` or `groups`", help);
        }
        for code in policy.step_expressions() {
            if let Some(builtin) = code.expression.unrepeatable_builtin() {
                let message = format!("a step cannot use `{builtin}`, whose result changes from call to call");
                self.error_with_help(&code.span, message, "a dry run and a second review must give the same patch");
            }
        }
        for code in policy.expressions() {
            self.check_cluster_reads(code, &policy.lookups);
        }
        if let Some(reason) = policy.verifies.then(|| why_unverifiable(policy)).flatten() {
            let help = "the two phases could disagree and refuse a good object; write a rule under `validate` instead";
            self.error_with_help(&spec.span_of("verify"), format!("`verify` cannot be used here: {reason}"), help);
        }
    }

    fn check_cluster_reads(&mut self, code: &Code, lookups: &[Lookup]) {
        for name in code.expression.cluster_kinds() {
            match Kind::parse(name) {
                Err(help) => self.error_with_help(&code.span, format!("unknown kind `{name}`"), help),
                Ok(kind)
                    if kind.matches(&Kind::NAMESPACE) || lookups.iter().any(|lookup| lookup.kind.matches(&kind)) => {}
                Ok(_) => {
                    let message = format!("this reads {name} from the cluster, which the policy does not declare");
                    self.error_with_help(&code.span, message, format!("add `lookups: [{name}]` to `spec`"));
                }
            }
        }
    }
}

fn why_unverifiable(policy: &Policy) -> Option<&'static str> {
    let of_matches = policy.all_matches().filter_map(|conditions| conditions.when.as_ref());
    let expressions: Vec<_> = policy.step_expressions().chain(of_matches).map(|code| &code.expression).collect();
    // The first phase sees only the prefix of a generated name, and what is added to that has no dash.
    let is_prefix = |glob: &Glob| glob.as_str().strip_suffix("-*").is_some_and(|start| !start.contains(['*', '?']));
    let has_steady_names = policy.matches.names.iter().all(|glob| is_prefix(glob) || glob.literal().is_some())
        && policy.exclusions.iter().flat_map(|(exclusion, _)| &exclusion.names).all(is_prefix);
    let name_paths: [&[&str]; 3] =
        [&["object", "metadata", "name"], &["request", "name"], &["request", "object", "metadata", "name"]];
    if policy.steps.is_empty() {
        Some("the policy has no steps")
    } else if expressions.iter().any(|expression| name_paths.iter().any(|path| expression.may_read(path))) {
        Some("the steps depend on the object's name")
    } else if !has_steady_names {
        Some("a generated name may fit `names` in only one phase, unless they are prefixes such as `web-*`")
    } else if expressions.iter().any(|expression| expression.reads_cluster())
        || policy.steps.iter().any(|step| !step.clause.implied_lookups.is_empty())
    {
        Some("the steps depend on lookups")
    } else {
        None
    }
}
