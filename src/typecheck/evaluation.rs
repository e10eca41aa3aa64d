//! One run of one expression, on types instead of values.

use std::collections::{BTreeSet, HashMap};

use super::Usage;
use super::findings::{Check, Fault, Findings};
use super::input::Subject;
use super::types::{ANY, ARRAY, OBJECT, SET, STRING, Type, Types, describe};
use crate::catalog::Catalog;
use crate::json::{Json, Text};
use crate::rego::flow::{Body, Role, Site, Source, Term};
use crate::text::closest;

/// A function is followed anew for each call, which can multiply.
const MOST_TERMS: usize = 200_000;
const DEEPEST_RECURSION: usize = 400;

pub struct Evaluation<'a, 'u> {
    usage: &'u Usage<'a>,
    pub catalog: Catalog<'a>,
    findings: &'u mut Findings,
    input: Types<'a>,
    rules: HashMap<(usize, bool), Types<'a>>,
    terms_left: usize,
    depth: usize,
    /// Whether it only clears the places in rules that have several definitions.
    only_excuses: bool,
    is_in_alternative: bool,
    /// Whether the code in hand has another way out, as a function with a definition for each type has. Then only a
    /// name that looks misspelt is reported.
    pub has_fallback: bool,
}

/// One call of a function, or the run of a rule or query.
#[derive(Default)]
pub struct Frame<'a> {
    arguments: Vec<Types<'a>>,
    known: HashMap<usize, Types<'a>>,
}

/// What one alternative has under a key.
enum Lookup<'a> {
    Found(Types<'a>),
    /// It never has the key, which may be a slip: what lacks it, and advice.
    Missing(Text, Option<String>),
    /// It lacks the key, and that is nothing to report.
    Absent,
}

impl<'a, 'u> Evaluation<'a, 'u> {
    pub fn new(usage: &'u Usage<'a>, subject: &Subject<'a>, catalog: Catalog<'a>, findings: &'u mut Findings) -> Self {
        let input = usage.input.types(subject, catalog);
        Self {
            usage,
            catalog,
            findings,
            input,
            rules: HashMap::new(),
            terms_left: MOST_TERMS,
            depth: 0,
            only_excuses: false,
            is_in_alternative: false,
            has_fallback: false,
        }
    }

    pub fn run(mut self, only_excuses: bool) {
        self.only_excuses = only_excuses;
        for body in self.usage.expression.flow() {
            self.body(body, &mut Frame::default());
        }
    }

    /// `None` says that nothing is wrong there.
    pub fn note(&mut self, site: &Site, check: Check, fault: Option<Fault>) {
        if self.has_fallback && matches!(fault, Some(Fault::Other { .. })) {
            return;
        }
        let code = site.module.map_or(self.usage.query.as_ref(), |index| self.usage.expression.module(index));
        if let Some(code) = code.filter(|_| !self.only_excuses || (self.is_in_alternative && fault.is_none())) {
            self.findings.note(code, site, check, fault);
        }
    }

    /// What follows a statement that cannot hold is not reached. So code for one kind can guard itself against others.
    fn body(&mut self, body: &'a Body, frame: &mut Frame<'a>) -> Types<'a> {
        for statement in &body.statements {
            let types = match (statement.term.source(), statement.role) {
                // A test for a field is also how a switch that may be left out of `params` is read.
                (Source::Field(collection, key), Role::Condition | Role::Negation) => {
                    let (collection, key) = (self.term(collection, frame), self.term(key, frame));
                    self.field(&collection, &key, true)
                }
                _ => self.term(&statement.term, frame),
            };
            let fails = match statement.role {
                Role::Condition => types.is_undefined() || types.is_decided(false),
                Role::Negation => types.is_decided(true),
                Role::Binding => types.is_undefined(),
            };
            if fails {
                return Types::default();
            }
        }
        self.term(&body.value, frame)
    }

    pub fn term(&mut self, term: &'a Term, frame: &mut Frame<'a>) -> Types<'a> {
        if let Some(known) = frame.known.get(&term.identity()) {
            return known.clone();
        }
        if self.terms_left == 0 || self.depth > DEEPEST_RECURSION {
            self.findings.note_incomplete_run();
            return Types::any();
        }
        (self.terms_left, self.depth) = (self.terms_left - 1, self.depth + 1);
        let types = self.source(term.source(), frame);
        self.depth -= 1;
        frame.known.insert(term.identity(), types.clone());
        types
    }

    fn source(&mut self, source: &'a Source, frame: &mut Frame<'a>) -> Types<'a> {
        match source {
            Source::Unknown => Types::any(),
            Source::Input => self.input.clone(),
            Source::Argument(position) => frame.arguments.get(*position).cloned().unwrap_or_else(Types::any),
            Source::Literal(value, site) => Type::Literal(value, site).into(),
            Source::Array(entries) => Type::Tuple(entries.iter().map(|entry| self.term(entry, frame)).collect()).into(),
            Source::List(entry) => Type::List(self.term(entry, frame)).into(),
            Source::Set(entries) => {
                let entries: Vec<_> = entries.iter().map(|entry| self.term(entry, frame)).collect();
                Type::Set(Types::union(entries)).into()
            }
            Source::Object(fields) => {
                Type::Map(fields.iter().map(|(key, value)| (self.term(key, frame), self.term(value, frame))).collect())
                    .into()
            }
            Source::Field(collection, key) => {
                let (collection, key) = (self.term(collection, frame), self.term(key, frame));
                self.field(&collection, &key, false)
            }
            Source::Key(collection) => self.term(collection, frame).keys(),
            Source::Rule(id, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(|argument| self.term(argument, frame)).collect();
                if arguments.iter().any(Types::is_undefined) { Types::default() } else { self.rule(*id, arguments) }
            }
            Source::Builtin(name, arguments) => {
                let arguments: Vec<_> =
                    arguments.iter().map(|(argument, site)| (self.term(argument, frame), site)).collect();
                if arguments.iter().any(|(types, _)| types.is_undefined()) {
                    Types::default()
                } else {
                    self.builtin(name, &arguments)
                }
            }
            // A comprehension without solutions is still there, and empty.
            Source::Nested(body) => {
                Some(self.body(body, frame)).filter(|types| !types.is_undefined()).unwrap_or_else(|| empty(body))
            }
        }
    }

    fn rule(&mut self, id: usize, arguments: Vec<Types<'a>>) -> Types<'a> {
        let (definitions, key, is_function) =
            (self.usage.expression.flow_of_rule(id), (id, self.is_in_alternative), !arguments.is_empty());
        if let Some(known) = self.rules.get(&key) {
            return known.clone();
        }
        self.is_in_alternative |= definitions.len() > 1;
        let had_fallback = self.has_fallback;
        self.has_fallback = is_function && (had_fallback || definitions.len() > 1);
        let mut frame = Frame { arguments, known: HashMap::new() };
        let values: Vec<_> = definitions.iter().map(|body| self.body(body, &mut frame)).collect();
        (self.is_in_alternative, self.has_fallback) = (key.1, had_fallback);
        // A rule can be undefined for other reasons, so a test's result is no longer certain once it is the rule's.
        let mut types = Types::union(values)
            .map(|each| if let Type::Decided(true) = each { Types::basic(each.basics()) } else { each.clone().into() });
        if types.is_undefined() && !is_function {
            types = Types::union(
                definitions
                    .iter()
                    .filter(|body| matches!(body.value.source(), Source::Set(_) | Source::Object(_)))
                    .map(empty),
            );
        }
        self.rules.extend((!is_function).then(|| (key, types.clone())));
        types
    }

    /// `has_default` is for `object.get`, which is how a setting that may be left out is read.
    pub fn field(&mut self, collection: &Types<'a>, key: &Types<'a>, has_default: bool) -> Types<'a> {
        key.map(|key| match key {
            Type::Literal(name, site) if name.as_str().is_some() => {
                self.named_field(collection, name, site, has_default)
            }
            Type::Literal(position, _) => collection.map(|each| match (each, position.as_i64()) {
                (Type::Tuple(entries), Some(index)) => {
                    usize::try_from(index).ok().and_then(|index| entries.get(index)).cloned().unwrap_or_default()
                }
                _ => Types::from(each.clone()).values(),
            }),
            _ => collection.values(),
        })
    }

    fn named_field(&mut self, collection: &Types<'a>, key: &'a Json, site: &Site, has_default: bool) -> Types<'a> {
        let name = key.as_text().cloned().unwrap_or_default();
        let (mut found, mut owners, mut help) = (Vec::new(), BTreeSet::new(), None);
        for each in collection.alternatives() {
            match look_up(each, &name, has_default) {
                Lookup::Found(types) => found.push(types),
                Lookup::Missing(..) if self.has_fallback && !looks_misspelt(each, &name) => {}
                Lookup::Missing(owner, advice) => {
                    owners.insert(owner);
                    help = help.or(advice);
                }
                Lookup::Absent => {}
            }
        }
        if !found.is_empty() {
            self.note(site, Check::Field, None);
        } else if !owners.is_empty() {
            self.note(site, Check::Field, Some(Fault::NoField { name, owners, help }));
        }
        Types::union(found)
    }
}

/// The collection that a body would make, without entries.
fn empty<'a>(body: &Body) -> Types<'a> {
    match body.value.source() {
        Source::List(_) => Type::List(Types::default()).into(),
        Source::Set(_) => Type::Set(Types::default()).into(),
        Source::Object(_) => Type::Map([].into()).into(),
        _ => Types::any(),
    }
}

fn looks_misspelt(collection: &Type<'_>, name: &str) -> bool {
    match collection {
        Type::Object(schema, ..) | Type::Schema(schema, _) => schema.field_like(name).is_some(),
        _ => true,
    }
}

fn look_up<'a>(collection: &Type<'a>, name: &str, has_default: bool) -> Lookup<'a> {
    let suggestion = |meant: Option<&str>| meant.map(|meant| format!("did you mean `{meant}`?"));
    match collection {
        Type::Object(_, _, kind) if name == "kind" => Lookup::Found(Type::KindName(kind.clone()).into()),
        Type::Object(schema, owner, _) | Type::Schema(schema, owner) => match (schema.field(name), collection.basics())
        {
            (Some(field), OBJECT | ANY) => Lookup::Found(Type::Schema(field, owner.clone()).into()),
            (None, ANY) if schema.properties().is_empty() => Lookup::Found(Types::any()),
            (_, OBJECT | ANY) => Lookup::Missing(owner.clone(), schema.advice_for(name)),
            (_, ARRAY) => Lookup::Missing(
                owner.clone(),
                Some("this is a list: go through it with `some entry in …` or `[_]`".into()),
            ),
            (_, STRING) => Lookup::Missing(
                owner.clone(),
                Some("this is a string; write a key that has dots as `[\"a.b/c\"]`".into()),
            ),
            (_, basics) => Lookup::Missing(owner.clone(), Some(format!("this is {}", describe(basics)))),
        },
        Type::Setting(settings, is_whole) => {
            let meant = closest(name, settings.fields().iter().map(|(key, _)| &**key));
            match settings.get(name) {
                Some(value) => Lookup::Found(Type::Setting(value, false).into()),
                None if meant.is_some() || (*is_whole && !has_default) => {
                    let otherwise = || "add it there, or read it with `object.get` and a default".into();
                    Lookup::Missing("`params`".into(), Some(suggestion(meant).unwrap_or_else(otherwise)))
                }
                // Within a setting, a field may be one that no entry uses yet.
                None => Lookup::Found(Types::any()),
            }
        }
        Type::Record(owner, fields) => match fields.iter().find(|(key, _)| *key == name) {
            Some((_, types)) => Lookup::Found(types.clone()),
            None if name == "item" => {
                Lookup::Missing((*owner).into(), Some("`input.item` is undefined without `forEach`".into()))
            }
            None => Lookup::Missing((*owner).into(), suggestion(closest(name, fields.iter().map(|(key, _)| *key)))),
        },
        Type::Map(fields) => {
            let may_be_it = |key: &Type<'_>| !matches!(key, Type::Literal(key, _) if key.as_str() != Some(name));
            let values = fields.iter().filter(|(key, _)| key.alternatives().iter().any(may_be_it));
            Some(Types::union(values.map(|(_, value)| value.clone())))
                .filter(|types| !types.is_undefined())
                .map_or(Lookup::Absent, Lookup::Found)
        }
        Type::Set(entries) => Lookup::Found(entries.clone()),
        Type::Basic(basics) if basics & (OBJECT | SET) != 0 => Lookup::Found(Types::any()),
        _ => Lookup::Absent,
    }
}
