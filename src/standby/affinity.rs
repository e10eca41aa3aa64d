//! `nodeAffinity` and `pinTo` in CEL, as `scheduling::affinity` has them.

use super::cel::{self, Variables, text};
use super::steps::{Row, Steps, define_winners, define_winners_among_steps};
use super::trial::{REQUIREMENTS, TERMS};
use crate::json::Text;
use crate::policy::Verb;
use crate::scheduling::affinity::{MAX_TERMS, NAME_FIELD, PREFERRED, REQUIRED};
use crate::scheduling::{Operator, Requirement};

/// The changes and the conflicts. `None` if no step has affinity.
pub fn define(variables: &mut Variables, steps: &Steps<'_>) -> Option<(String, String)> {
    let affinity = variables.define("affinity", "variables.pod.spec.?affinity.orValue({})");
    let own = variables.define("nodeAffinity", format!("{affinity}.?nodeAffinity.orValue({{}})"));
    let parts = [define_required(variables, steps), define_preferred(variables, steps)];
    let (changes, conflicts): (Vec<_>, Vec<_>) = parts.into_iter().flatten().unzip();
    let parents = [cel::write("'/spec/affinity'", &affinity), cel::write("'/spec/affinity/nodeAffinity'", &own)];
    let within = variables.define("nodeAffinityChanges", cel::concatenation(&changes));
    let all = variables
        .define("affinityChanges", format!("{within}.size() == 0 ? {within} : {} + {within}", cel::list(parents)));
    (!changes.is_empty()).then(|| (all, cel::concatenation(&conflicts)))
}

/// No label value and no node's name has a comma.
fn joined(values: &[Text]) -> String {
    Vec::from_iter(values.iter().map(Text::as_str)).join(",")
}

fn define_required(variables: &mut Variables, steps: &Steps<'_>) -> Option<(String, String)> {
    let (mut rows, mut value_count) = (Vec::new(), 0);
    for (step, run) in steps.iter() {
        let Verb::NodeAffinity(affinity) = run.verb else { continue };
        for wanted in &affinity.required {
            let fields = [
                ("key", wanted.key.to_string()),
                ("operator", wanted.operator.name().into()),
                ("values", joined(&wanted.values)),
            ];
            rows.push(Row { step, wanted, fields: fields.into() });
            value_count += wanted.values.len();
        }
    }
    let wanted = define_winners_among_steps(
        variables,
        "requirementsWanted",
        &Vec::from_iter(&rows),
        |one: &&Requirement, other| one.is_equivalent(other),
    );
    let wanted = variables.define_costly(
        "requirements",
        rows.len() * 100 + value_count * 10,
        format!(
            "{wanted}.map(w, {{'key': w.key, 'operator': w.operator, \
             'values': w.operator in ['Exists', 'DoesNotExist'] ? dyn([]) : dyn(w.values.split(','))}})"
        ),
    );
    // A term that is empty or malformed matches no node, and is left as it is.
    let operators = cel::texts(Operator::FOR_NODES.iter().map(|operator| operator.name()));
    let own = variables.define(
        "terms",
        format!(
            "[variables.nodeAffinity.?{REQUIRED}.?nodeSelectorTerms.orValue([])].map(all, all == null || all.size() == 0 \
             ? dyn([{{'labels': dyn([]), 'fields': dyn([]), 'isValid': dyn(true)}}]) \
             : dyn(all.map(t, [t.?matchExpressions.orValue([]), t.?matchFields.orValue([])]).map(t, {{'labels': t[0], \
             'fields': t[1], 'isValid': dyn((t[0] + t[1]).size() > 0 && (t[0] + t[1]).all(r, r.operator in {operators}))}})))[0]"
        ),
    );
    let narrowed = variables.define_costly(
        "narrowedTerms",
        TERMS * (100 + rows.len() * (REQUIREMENTS + 1) * 25 + value_count * REQUIREMENTS * 4),
        format!(
            "{own}.map(t, !t.isValid ? t.labels : t.labels + {wanted}.filter(w, !t.labels.exists(r, r.key == w.key && \
             r.operator == w.operator && sets.equivalent(r.?values.orValue([]), w.values))))"
        ),
    );
    let Pins { copies, conflicts, count } = define_pins(variables, steps, &own);
    let name = format!("{{'key': dyn('{NAME_FIELD}'), 'operator': dyn('In'), 'values': dyn([c[1]])}}");
    let terms = format!(
        "{copies}.map(c, {{'matchExpressions': {narrowed}[int(c[0])], \
         'matchFields': {own}[int(c[0])].fields + (c[1] == '' ? dyn([]) : dyn([{name}]))}})"
    );
    let write = cel::write(
        &cel::path(&["spec", "affinity", "nodeAffinity", REQUIRED]),
        &format!("{{'nodeSelectorTerms': {terms}}}"),
    );
    let changes = format!("{wanted}.size() == 0 && variables.pins.size() == 0 ? [] : [{write}]");
    let changes = variables.define_costly("requiredChanges", TERMS * (count + 1) * 200, changes);
    (!rows.is_empty() || count > 0).then_some((changes, conflicts))
}

struct Pins {
    /// For each new term, the position of the term that it copies, and the node that it adds or `''`.
    copies: String,
    conflicts: String,
    /// The most nodes in one pin.
    count: usize,
}

fn define_pins(variables: &mut Variables, steps: &Steps<'_>, terms: &str) -> Pins {
    let (mut table, mut count, mut total) = (Vec::new(), 0, 0);
    for (step, run) in steps.iter() {
        let Verb::PinTo(nodes) = run.verb else { continue };
        table.push(cel::record([("step", &*step.to_string()), ("policy", run.policy), ("nodes", &joined(nodes))]));
        (count, total) = (count.max(nodes.len()), total + nodes.len());
    }
    let pins = variables.define("pins", format!("dyn({}).filter(p, variables.runs[int(p.step)])", cel::list(&table)));
    let lists = variables.define("pinnedLists", format!("{pins}.map(p, p.nodes.split(','))"));
    // In a trial all pins apply, and may have no node in common.
    let nodes = variables.define_costly(
        "pinnedNodes",
        count * (30 + total + table.len() * 10),
        format!("{lists}[0].filter(n, true in [{lists}.all(l, n in l), variables.isTrial == true])"),
    );
    let accepted = |nodes: &str| {
        format!("{nodes}.filter(n, t.fields.all(f, (n in f.?values.orValue([])) == (f.operator == 'In')))")
    };
    let is_named = "t.fields.exists(f, f.operator == 'In')";
    // Kubernetes 1.34 has no `flatten` for new expressions, so the lists are joined as text.
    let copies = variables.define_costly(
        "copies",
        TERMS * (count + 1) * 250,
        format!(
            "{terms}.transformList(i, t, {pins}.size() == 0 || !t.isValid ? string(i) + ' ' \
             : {is_named} ? ({0}.size() > 0 ? string(i) + ' ' : '') : {0}.map(n, string(i) + ' ' + string(n)).join(','))\
             .join(',').split(',').filter(c, c != '').map(c, c.split(' '))",
            accepted(&nodes)
        ),
    );
    let reasons = [
        (
            format!("has(variables.pod.spec.nodeName) && !(variables.pod.spec.nodeName in {nodes})"),
            "`nodeName` is another node".into(),
        ),
        (
            format!("{terms}.map(t, t.isValid ? {}.size() : 1).sum() > {MAX_TERMS}", accepted(&format!("{lists}[0]"))),
            format!("the node affinity would have more than {MAX_TERMS} terms"),
        ),
        (format!("!{copies}.exists(c, {terms}[int(c[0])].isValid)"), "no node is left".into()),
    ];
    let reasons = reasons.map(|(holds, reason): (String, String)| format!("{holds} ? [{}] : ", text(&reason))).concat();
    let conflicts = variables.define_costly(
        "pinConflicts",
        TERMS * (count + 1) * 100,
        format!("({pins}.size() == 0 ? [] : {reasons}[]).map(r, {pins}.map(p, string(p.policy)).join(', ') + ': cannot pin: ' + r)"),
    );
    Pins { copies, conflicts, count }
}

fn define_preferred(variables: &mut Variables, steps: &Steps<'_>) -> Option<(String, String)> {
    let (mut rows, mut preferences) = (Vec::new(), Vec::new());
    for (step, run) in steps.iter() {
        let Verb::NodeAffinity(affinity) = run.verb else { continue };
        for term in &affinity.preferred {
            let (wanted, weight) = (term.field("preference"), term.field("weight").to_string());
            let on_conflict =
                run.on_conflict(&format!("the weight of the node preference {}", wanted.brief()), &weight);
            let fields = [("preference", preferences.len().to_string()), ("weight", weight)];
            rows.push(Row { step, wanted, fields: [fields, on_conflict].concat() });
            preferences.push(format!("dyn({})", cel::literal(wanted)));
        }
    }
    let wanted = define_winners(variables, "preferredWanted", &rows, PartialEq::eq);
    let preferences =
        variables.define_costly("preferences", preferences.iter().map(String::len).sum(), cel::list(&preferences));
    let own = variables.define("preferred", format!("variables.nodeAffinity.?{PREFERRED}.orValue([])"));
    let positions = variables.define_costly(
        "preferredPositions",
        rows.len() * (TERMS + 1) * 50,
        format!("{wanted}.map(w, {own}.transformList(i, t, t.preference == {preferences}[int(w.preference)], i))"),
    );
    let list = cel::path(&["spec", "affinity", "nodeAffinity", PREFERRED]);
    let new = format!("{{'weight': dyn(int(w.weight)), 'preference': {preferences}[int(w.preference)]}}");
    let changes = format!(
        "{wanted}.size() == 0 ? [] : [{}] + {wanted}.transformList(i, w, {positions}[i].size() == 0 || w.overwrites == 'true', \
         {positions}[i].size() == 0 ? {} : {})",
        cel::write(&list, &own),
        cel::write(&format!("{list} + '/-'"), &new),
        cel::write(&format!("{list} + '/' + string({positions}[i][0]) + '/weight'"), "int(w.weight)"),
    );
    let conflicts = format!(
        "{wanted}.transformList(i, w, w.refusal != '' && {positions}[i].size() > 0 && \
         {own}[{positions}[i][0]].weight != int(w.weight), w.refusal)"
    );
    let mut define = |name, expression| variables.define_costly(name, rows.len() * 200, expression);
    Some((define("preferredChanges", changes), define("preferredConflicts", conflicts))).filter(|_| !rows.is_empty())
}
