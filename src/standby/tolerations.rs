//! `tolerations` in CEL, as `scheduling::Toleration` has them. There each is a map of five strings.

use super::cel::{self, Variables};
use super::steps::{Row, Steps, define_winners};
use super::trial::ENTRIES;
use crate::json::Json;
use crate::policy::Verb;
use crate::scheduling::Toleration;
use crate::scheduling::toleration::{DEFAULT_SECONDS, LONGEST_DEFAULT_SECONDS, NOT_READY, UNREACHABLE};

/// Of comparing two.
pub const COMPARISON_COST: usize = 25;

/// The engine reviews its own result again, and new seconds of one default can make the other look like one too.
const ROUNDS: usize = 3;

pub fn fields(toleration: &Json) -> Vec<(&'static str, String)> {
    let Toleration { key, operator, value, effect, seconds } = Toleration::from_json(toleration);
    let texts = [("key", key), ("operator", operator), ("value", value), ("effect", effect)].into_iter();
    let seconds = seconds.map(|seconds| seconds.to_string()).unwrap_or_default();
    texts.map(|(name, text)| (name, text.to_owned())).chain([("seconds", seconds)]).collect()
}

pub fn records<'a>(tolerations: impl IntoIterator<Item = &'a Json>) -> String {
    let record = |toleration| cel::record(fields(toleration).iter().map(|(name, text)| (*name, text.as_str())));
    format!("dyn({})", cel::list(tolerations.into_iter().map(record)))
}

pub fn covers(wide: &str, other: &str) -> String {
    format!(
        "({wide}.key == '' || {wide}.key == {other}.key) && ({wide}.effect == '' || {wide}.effect == {other}.effect) && \
         ({wide}.operator == 'Exists' || {wide}.operator == {other}.operator && {wide}.value == {other}.value)"
    )
}

pub fn permits(wide: &str, other: &str) -> String {
    format!(
        "{} && ({wide}.seconds == '' || {other}.seconds != '' && int({other}.seconds) <= int({wide}.seconds))",
        covers(wide, other)
    )
}

/// Whether it has the form of one of the API server's two defaults, with whatever seconds.
pub fn is_timed_default(entry: &str) -> String {
    format!(
        "{entry}.key in ['{NOT_READY}', '{UNREACHABLE}'] && {entry}.operator == 'Exists' && \
         {entry}.effect == 'NoExecute' && {entry}.seconds != ''"
    )
}

/// The changes and the conflicts. `None` if no step has tolerations.
pub fn define(variables: &mut Variables, steps: &Steps<'_>) -> Option<(String, String)> {
    let own = variables.define(
        "tolerations",
        "variables.pod.spec.?tolerations.orValue([]).map(t, {'key': t.?key.orValue(''), \
         'operator': t.?operator.orValue('Equal'), 'value': t.?value.orValue(''), 'effect': t.?effect.orValue(''), \
         'seconds': dyn(string(t.?tolerationSeconds.orValue('')))})",
    );
    let (mut rows, mut timed) = (Vec::new(), Vec::new());
    for (step, run) in steps.iter() {
        let Verb::Tolerations(all) = run.verb else { continue };
        for json in all {
            let (wanted, written) = (Toleration::from_json(json), [("written", json.str_at(&["operator"]).to_owned())]);
            rows.push(Row { step, wanted, fields: [fields(json), written.into()].concat() });
            let seconds = wanted.seconds.map_or("unset".into(), |seconds| seconds.to_string());
            let on_conflict = run.on_conflict(&format!("`tolerationSeconds` of {}", wanted.key), &seconds);
            timed.extend((wanted.effect == "NoExecute").then(|| Row {
                step,
                wanted,
                fields: [fields(json), on_conflict.into()].concat(),
            }));
        }
    }
    define_winners(variables, "tolerationsWanted", &rows, Toleration::covers);
    define_winners(variables, "secondsWanted", &timed, Toleration::is_same);
    let Outcome { added, retimed, conflicts } =
        define_outcome(variables, "tolerations", &own, ENTRIES, Size::of(steps));
    let seconds = |entry: &str| format!("{entry}.seconds == '' ? dyn(null) : dyn(int({entry}.seconds))");
    let new = format!(
        "{{'key': w.key, 'operator': w.written, 'value': w.value, 'effect': w.effect, 'tolerationSeconds': {}}}",
        seconds("w")
    );
    // The pod's own entries are not written again: CEL would turn very large seconds into a string.
    let changes = format!(
        "({own}.size() == 0 ? [{}] : []) + {added}.map(w, {}) + {retimed}.transformList(i, t, t.seconds != {own}[i].seconds, {})",
        cel::write("'/spec/tolerations'", "[]"),
        cel::write("'/spec/tolerations/-'", &new),
        cel::write("'/spec/tolerations/' + string(i) + '/tolerationSeconds'", &seconds("t")),
    );
    let changes = variables.define_costly("tolerationsChanges", (rows.len() + ENTRIES) * 150, changes);
    (!rows.is_empty()).then_some((changes, conflicts))
}

/// How many tolerations the steps want, and how many of those have seconds to settle.
#[derive(Clone, Copy)]
pub struct Size {
    pub all: usize,
    timed: usize,
}

impl Size {
    pub fn of(steps: &Steps<'_>) -> Self {
        let all = steps.iter().flat_map(|(_, run)| if let Verb::Tolerations(all) = run.verb { &all[..] } else { &[] });
        all.fold(Self { all: 0, timed: 0 }, |size, json| Self {
            all: size.all + 1,
            timed: size.timed + usize::from(json.str_at(&["effect"]) == "NoExecute"),
        })
    }
}

/// What the steps make of a list.
pub struct Outcome {
    pub added: String,
    /// The list's own entries, with the seconds that they end with.
    pub retimed: String,
    pub conflicts: String,
}

/// `own` has at most `entries`.
pub fn define_outcome(variables: &mut Variables, name: &str, own: &str, entries: usize, size: Size) -> Outcome {
    let added = format!("variables.tolerationsWanted.filter(w, !{own}.exists(t, {}))", covers("t", "w"));
    let added = variables.define_costly(format!("{name}Added"), size.all * entries * COMPARISON_COST, added);
    if size.timed == 0 {
        return Outcome { added, retimed: own.into(), conflicts: "dyn([])".into() };
    }
    // For each entry, the step's row that has a say in its seconds, if any. Of equal entries, only the first has one.
    let same = |other: &str| {
        ["key", "operator", "value", "effect"].map(|field| format!("{other}.{field} == t.{field}")).join(" && ")
    };
    let claims = variables.define_costly(
        format!("{name}Claims"),
        (size.timed + entries / 2) * entries * COMPARISON_COST,
        format!(
            "{own}.transformList(i, t, variables.secondsWanted.filter(w, {} && !{own}.exists(j, u, j < i && {})))",
            same("w"),
            same("u")
        ),
    );
    let (mut retimed, mut conflicts) = (own.to_owned(), String::new());
    for round in 0..ROUNDS {
        let are_defaults = variables.define(format!("{name}AreDefaults{round}"), are_defaults(&retimed));
        if round == 0 {
            conflicts = variables.define(
                format!("{name}Conflicts"),
                format!(
                    "{claims}.transformList(i, c, c.size() > 0 && c[0].refusal != '' && c[0].seconds != {own}[i].seconds && \
                     !{are_defaults}[i], c[0].refusal)"
                ),
            );
        }
        retimed = variables.define(
            format!("{name}Retimed{round}"),
            format!(
                "{retimed}.transformList(i, t, {claims}[i].size() > 0 && \
                 ({claims}[i][0].overwrites == 'true' || {are_defaults}[i]) ? {claims}[i][0] : t)"
            ),
        );
    }
    Outcome { added, retimed, conflicts }
}

/// [`Toleration::is_default`] for each entry. `n` is the neighbour's position, and `k` the other default's key.
fn are_defaults(list: &str) -> String {
    let (is_surely_own, neighbour) =
        (|index: &str| format!("({index} == 0 && variables.hasOwnTolerations)"), format!("{list}[n]"));
    format!(
        "{list}.transformList(i, t, {} && (t.seconds == '{DEFAULT_SECONDS}' || variables.hasNoOwnTolerations || \
         !{} && int(t.seconds) <= {LONGEST_DEFAULT_SECONDS} && [t.key == '{NOT_READY}' ? i + 1 : i - 1].all(n, \
         [t.key == '{NOT_READY}' ? '{UNREACHABLE}' : '{NOT_READY}'].all(k, \
         n >= 0 && n < {list}.size() && {neighbour}.key == k && {} && !{} ? {neighbour}.seconds != '{DEFAULT_SECONDS}' \
         : [{list}.transformList(j, u, j < i && (u.key == '' || u.key == k) && u.effect in ['', 'NoExecute'], u.seconds)]\
         .all(s, s.size() > 0 && s[0] != t.seconds && s[0] != '{DEFAULT_SECONDS}')))))",
        is_timed_default("t"),
        is_surely_own("i"),
        is_timed_default(&neighbour),
        is_surely_own("n"),
    )
}
