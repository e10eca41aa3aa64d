//! Lowered code, and running it.

use std::collections::{BTreeSet, HashSet};
use std::num::{NonZeroU32, NonZeroUsize};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use regorus::utils::limits::ExecutionTimerConfig;
use regorus::{Engine, PolicyLengthConfig, Value};

use super::builtins::{Builtin, remembered};
use super::cache::{self, Key};
use super::code::Problem;
use super::flow::Body;
use super::lookups::{self, Lookups};
use super::lower::{self, Lowered, Uses};
use super::reach::Reaches;
use super::regorus_error::{RegorusCause, RegorusError};
use super::session::{Allowance, thread_time};
use super::symbols::{Path, Symbols};
use super::{Cause, Cluster, Code, Error, Session, builtins, deep, limits, replaced, secret_data, tune, value};
use crate::json::Json;
use crate::message::{Audience, Message};

const ENTRY: &str = "data.l.solutions";
const STEPS_BETWEEN_CLOCK_READS: NonZeroU32 = NonZeroU32::MIN.saturating_add(31);

/// The lowered rules of all modules, which programs share.
#[derive(Default)]
pub(super) struct Rules {
    pub codes: Vec<Code>,
    /// Of each code that could be parsed.
    pub packages: Vec<Option<Path>>,
    pub symbols: Symbols,
    /// By the ids of the symbols.
    pub lowered: Vec<Lowered>,
}

pub struct Program {
    /// No other has it.
    id: u64,
    /// The rule `solutions`: an array of the query's values.
    query: String,
    pub flow: Vec<Body>,
    pub(super) rules: Arc<Rules>,
    /// Of the query and of all rules that it needs.
    pub uses: Uses,
    reaches: OnceLock<Arc<Reaches>>,
    /// Built when first needed: most policies never see a request that they match.
    tuned: OnceLock<Option<Engine>>,
    /// For a program that cannot be tuned, and for the true error of one that fails.
    plain: OnceLock<Result<Engine, Error>>,
    /// For a program whose calls go deeper than regorus follows.
    deep: OnceLock<Option<Deep>>,
}

struct Deep {
    engine: Engine,
    text: Arc<str>,
}

impl Program {
    pub fn new(query: Lowered, rules: &Arc<Rules>) -> Self {
        let Lowered { text, mut uses, flow } = query;
        let mut pending: Vec<usize> = uses.rules.iter().copied().collect();
        while let Some(id) = pending.pop() {
            if let Some(rule) = rules.lowered.get(id) {
                pending.extend(rule.uses.rules.difference(&uses.rules));
                uses.merge(&rule.uses);
            }
        }
        uses.builtins.extend(uses.may_read_secrets.then_some(secret_data::READABLE));
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            reaches: OnceLock::new(),
            query: text,
            flow,
            rules: rules.clone(),
            uses,
            tuned: OnceLock::new(),
            plain: OnceLock::new(),
            deep: OnceLock::new(),
        }
    }

    pub fn reaches(&self) -> &Arc<Reaches> {
        self.reaches.get_or_init(|| Arc::new(Reaches::of(&self.unguarded_text())))
    }

    /// Whether its result depends on nothing but its input.
    fn is_pure(&self) -> bool {
        !builtins::CLUSTER_READS.iter().chain(&builtins::UNREPEATABLE).any(|name| self.uses.builtins.contains(name))
    }

    /// The query's different values, in the order in which they were found.
    pub fn solutions(
        &self,
        input: &Json,
        cluster: Option<Arc<dyn Cluster>>,
        session: &Session,
    ) -> Result<Vec<Json>, Error> {
        let results = session.cache.as_ref().filter(|_| self.is_pure()).map(|cache| &cache.results);
        let remembered = results.and_then(|results| Some((results, Key::new(self.id, input, &self.reaches().input)?)));
        let Some((results, key)) = remembered else { return self.evaluate(input, cluster, session) };
        if let Some(solutions) = results.get(&key) {
            return session.count_remembered().map(|()| solutions);
        }
        // An error may be one of this moment, so it is not remembered.
        self.evaluate(input, cluster, session)
            .inspect(|solutions| results.insert(key, solutions, solutions.iter().map(cache::size).sum()))
    }

    fn evaluate(&self, input: &Json, cluster: Option<Arc<dyn Cluster>>, session: &Session) -> Result<Vec<Json>, Error> {
        // As in OPA, a test has no input until `with` gives it one.
        let input =
            if input.is_null() { Value::Undefined } else { session.converted.convert(input, self.reaches())? };
        let run = |engine: &Engine, deep_text: Option<&Arc<str>>| {
            let mut allowance = session.allowance();
            loop {
                match self.run(engine, deep_text, &input, cluster.clone(), session, allowance) {
                    // A command waits for as long as a busy machine takes.
                    Err(error) if error.cause == Cause::Overloaded && !session.has_deadline() => {
                        let started = thread_time();
                        session.forgive(started.saturating_sub(allowance.started));
                        allowance = Allowance { started, time: allowance.time.saturating_mul(4), ..allowance };
                    }
                    result => return result.map_err(|error| session.noted(error)),
                }
            }
        };
        match self.tuned.get_or_init(|| self.build_tuned()).as_ref().map(|engine| run(engine, None)) {
            // The tuned code can need more depth and more memory, but not more time.
            Some(Err(Error { cause: Cause::Policy | Cause::Depth | Cause::Size, .. })) | None => {}
            Some(result) => return result,
        }
        let engine = self.plain.get_or_init(|| self.build_plain()).as_ref().map_err(Error::clone)?;
        match run(engine, None) {
            Err(error) if error.cause == Cause::Depth => {
                let Deep { engine, text } = self.deep.get_or_init(|| self.build_deep()).as_ref().ok_or(error)?;
                run(engine, Some(text))
            }
            result => result,
        }
    }

    fn run(
        &self,
        engine: &Engine,
        deep_text: Option<&Arc<str>>,
        input: &Value,
        cluster: Option<Arc<dyn Cluster>>,
        session: &Session,
        allowance: Allowance,
    ) -> Result<Vec<Json>, Error> {
        let limit = allowance.time;
        if allowance.work.is_zero() {
            return Err(Error::out_of_time());
        }
        let mut engine = engine.clone();
        engine.set_input(input.clone());
        engine.set_execution_timer_config(ExecutionTimerConfig { limit, check_interval: STEPS_BETWEEN_CLOCK_READS });
        let for_calls = deep_text.map(|text| {
            let (text, rules) = (text.clone(), self.rules.clone());
            (engine.clone(), Rc::new(move |error: &anyhow::Error| explain(error, &text, &rules)))
        });
        let lookups =
            cluster.map(|cluster| Lookups { cluster, reaches: self.reaches().clone(), cache: session.cache.clone() });
        limits::run(session, allowance, || {
            remembered::share_with(session.cache.clone(), self.id);
            let mut evaluate = || catch_unwind(AssertUnwindSafe(|| engine.eval_rule(ENTRY.into())));
            let found = lookups::with(lookups, || match for_calls {
                Some((engine, explain)) => deep::with_engine(engine, explain, evaluate),
                None => evaluate(),
            });
            remembered::forget_all();
            let found = found.map_err(|_| Error::policy("the Rego interpreter failed"))?;
            let text = || deep_text.map_or_else(|| self.text(), ToString::to_string);
            let found = found.map_err(|error| explain(&error, &text(), &self.rules))?;
            Ok(limits::size(&found).map(|_| distinct(&found)).unwrap_or_default())
        })
    }

    fn unguarded_text(&self) -> String {
        let rules = self.uses.rules.iter().filter_map(|id| self.rules.lowered.get(*id));
        module(rules.map(|rule| rule.text.as_str()), &self.query)
    }

    fn text(&self) -> String {
        let text = self.unguarded_text();
        let text = replaced::with_stand_ins(&text).unwrap_or(text);
        self.uses.may_read_secrets.then(|| secret_data::guarded(&text)).flatten().unwrap_or(text)
    }

    fn build_tuned(&self) -> Option<Engine> {
        // An expression that uses no rule has nothing to gain.
        let text = (!self.uses.rules.is_empty()).then(|| tune::tuned(self.text()))??;
        let builtins = self.uses.builtins.iter().copied().chain(tune::BUILTINS).collect();
        prepare(text, &builtins, &[]).ok()
    }

    fn build_plain(&self) -> Result<Engine, Error> {
        prepare(self.text(), &self.uses.builtins, &[]).map_err(|error| explain(&error, &self.text(), &self.rules))
    }

    fn build_deep(&self) -> Option<Deep> {
        let text = deep::separated(&self.text())?;
        Some(Deep { engine: prepare(text.clone(), &self.uses.builtins, &deep::BUILTINS).ok()?, text: text.into() })
    }
}

/// `text` is the module that regorus was given.
fn explain(error: &anyhow::Error, text: &str, rules: &Rules) -> Error {
    let error = RegorusError::read(error, text);
    let (code, problem) = blame(&error, text);
    let (message, cause) = match error.cause {
        // Had the evaluation used up its work, that would outrank this.
        RegorusCause::Timer => return Error::overloaded(),
        RegorusCause::TooDeep => (Message::public(problem.message), Cause::Depth),
        RegorusCause::Conflict => (Message::public(problem.message), Cause::Policy),
        _ => (Message::value(problem.message, Audience::Requester).or_else(&"Rego failed".into()), Cause::Policy),
    };
    let place = code.and_then(|code| rules.codes.get(code)).map(|code| code.place(problem.span.start));
    let place = Message::public(place.map(|(file, line)| format!("{file}:{line}: ")).unwrap_or_default());
    Error { message: Message::new("{}{}", &[&place, &message]), cause }
}

fn distinct(found: &Value) -> Vec<Json> {
    let mut solutions: Vec<Json> = value::entries(found).into_iter().flatten().map(value::to_json).collect();
    if solutions.len() > 1 {
        let mut seen = HashSet::new();
        solutions.retain(|solution| seen.insert(solution.to_string()));
    }
    solutions
}

/// The package's name is short because regorus spells it out several times for each call.
pub fn module<'a>(rules: impl Iterator<Item = &'a str>, query: &'a str) -> String {
    ["package l\nready := true\n", query].into_iter().chain(rules).collect()
}

/// Has regorus parse and schedule a lowered module, so that clones of the engine need not.
pub fn prepare(text: String, builtins: &BTreeSet<&'static str>, others: &[Builtin]) -> anyhow::Result<Engine> {
    let mut engine = Engine::new();
    let unlimited = NonZeroUsize::MAX;
    let lengths = PolicyLengthConfig { max_col: NonZeroU32::MAX, max_file_bytes: unlimited, max_lines: unlimited };
    engine.set_policy_length_config(lengths);
    builtins.iter().try_for_each(|name| builtins::install(name, &mut engine))?;
    others.iter().try_for_each(|builtin| builtins::install_own(builtin, &mut engine))?;
    engine.add_policy(String::new(), text)?;
    engine.eval_rule("data.l.ready".into())?;
    Ok(engine)
}

/// An error in a lowered module, in terms of the source: the index of the code, and the problem there.
pub fn blame(error: &RegorusError, text: &str) -> (Option<usize>, Problem) {
    // regorus's own words would quote the names that lowering made up.
    let message = match error.cause {
        RegorusCause::Conflict => "a rule, a function or a key has several different values".into(),
        RegorusCause::TooDeep => "rules and functions call each other too deeply".into(),
        _ => lower::with_written_names(&error.message),
    };
    let (code, start) = lower::origin(text, error.offset).unzip();
    let start = start.unwrap_or_default();
    (code, Problem::new(start..start, message))
}

#[cfg(any(test, fuzzing))]
impl super::Expression {
    /// The tuned text with its result, and the plain result. Neither stands in for the other.
    pub fn both_ways(&self, input: &Json, limit: std::time::Duration) -> Option<(String, [Option<Vec<Json>>; 2])> {
        let (program, input) = (&self.0, value::from_json(input).ok()?);
        let engines = [program.build_tuned()?, program.build_plain().ok()?];
        let results = engines.map(|engine| {
            let session = Session::new(limit * 2);
            program.run(&engine, None, &input, None, &session, session.allowance()).ok()
        });
        Some((tune::tuned(program.text())?, results))
    }

    /// The same code, but given the whole of its input and of each looked-up object.
    #[cfg(test)]
    pub fn reaching_everything(&self) -> Self {
        let lowered = Lowered { text: self.0.query.clone(), uses: self.0.uses.clone(), flow: Vec::new() };
        Self(Arc::new(Program { reaches: Arc::new(Reaches::whole()).into(), ..Program::new(lowered, &self.0.rules) }))
    }

    /// The result as a review gets it.
    pub fn solutions(
        &self,
        input: &Json,
        cluster: Option<Arc<dyn Cluster>>,
        session: &Session,
    ) -> Result<Vec<Json>, Error> {
        self.0.solutions(input, cluster, session)
    }

    /// The result with each call in an engine of its own.
    #[cfg(test)]
    pub fn deep_way(&self, input: &Json) -> Result<Vec<Json>, Error> {
        let (Deep { engine, text }, session) = (self.0.build_deep().unwrap(), Session::new(super::WORK_LIMIT * 100));
        self.0.run(&engine, Some(&text), &value::from_json(input)?, None, &session, session.allowance())
    }
}
