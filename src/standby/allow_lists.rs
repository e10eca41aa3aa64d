//! `allowedTolerations` and `allowedNodeSelector` in CEL, as `engine::placement_rules` has them for a new pod.

use std::collections::{HashMap, HashSet};

use super::cel::{self, Variables, text};
use super::matching;
use super::steps::Steps;
use super::tolerations::{self, COMPARISON_COST, Outcome, Size, covers, is_timed_default, permits, records};
use super::trial::ENTRIES;
use crate::catalog::plugins::{MEMORY_PRESSURE, NAMESPACE_SELECTOR, NAMESPACE_TOLERATIONS};
use crate::json::{Json, Text};
use crate::policy::{Exception, PlacementRule, Policy, Test, Verb};
use crate::scheduling::Toleration;
use crate::scheduling::toleration::LONGEST_DEFAULT_SECONDS;

/// Defines `violations`.
pub fn define_violations(variables: &mut Variables, policies: &[&Policy], exceptions: &[Exception], steps: &Steps<'_>) {
    let selectors =
        steps.iter().filter_map(|(_, run)| if let Verb::NodeSelector(all) = run.verb { Some(all) } else { None });
    let (size, keys) = (Size::of(steps), HashSet::<&Text>::from_iter(selectors.flatten().map(|(key, _)| key)));
    define_what_plugins_add(variables);
    // Teams often have a policy each, with the same list.
    let (mut lists, mut known) = (Vec::new(), HashMap::new());
    for (number, policy) in policies.iter().enumerate().filter(|(_, policy)| !policy.rules.is_empty()) {
        let matches =
            matching::define_match(variables, format!("judges{number}"), policy, exceptions, "variables.labels");
        for rule in &policy.rules {
            let Test::Placement(test) = &rule.test else { continue };
            let name = format!("rule{}", lists.len());
            let details = match test.fixed() {
                Some(PlacementRule::Tolerations(allowed)) => known
                    .entry(records(allowed))
                    .or_insert_with(|| forbidden_tolerations(variables, &name, allowed, size))
                    .clone(),
                Some(PlacementRule::NodeSelector(allowed)) => {
                    forbidden_selectors(variables, &name, allowed, keys.len())
                }
                _ => continue,
            };
            let message = rule.clause.message.as_ref().and_then(|message| message.fixed());
            let lead =
                format!("{}: {}", policy.heading.name(), message.map(|own| format!("{own}: ")).unwrap_or_default());
            let lead = text(&crate::text::printable(&lead));
            lists.push(variables.define(name, format!("!{matches} ? [] : {details}.map(d, {lead} + string(d))")));
        }
    }
    // CEL cannot read what a RuntimeClass has added, so such pods are left to the webhook: see `NEEDS_THE_WEBHOOK`.
    variables.define(
        "violations",
        format!("has(variables.pod.spec.runtimeClassName) ? dyn([]) : {}", cel::concatenation(&lists)),
    );
}

fn define_what_plugins_add(variables: &mut Variables) {
    let of_daemon_sets = records(&Vec::from_iter(Toleration::of_daemon_sets(true)));
    variables.define(
        "usualTolerations",
        format!("{} + (variables.isDaemonSetPod ? {of_daemon_sets} : dyn([]))", records(Toleration::defaults())),
    );
    let holders = variables.define(
        "resources",
        "(variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([]) + dyn([variables.pod.spec]))\
         .map(c, c.?resources.orValue({}))",
    );
    variables.define(
        "taintsOfResources",
        format!(
            "({holders}.map(r, r.?requests.orValue({{}})) + {holders}.map(r, r.?limits.orValue({{}})))\
             .map(amounts, amounts.filter(n, quantity(string(amounts[n])).isGreaterThan(quantity('0')))\
             .map(n, n in ['cpu', 'memory'] ? '{MEMORY_PRESSURE}' : n.contains('/') && !n.contains('kubernetes.io/') ? string(n) : ''))"
        ),
    );
    // CEL has no JSON parser, but these are flat objects whose strings need no escapes. Go takes a field's name in any case.
    let field = |name: &str, value: &str, unset: &str| {
        format!(
            "['{unset}'] + o.findAll(r'(?i)\"{name}\"\\s*:\\s*{value}').map(f, f.substring(f.indexOf(':') + 1).trim().replace('\"', ''))"
        )
    };
    let texts = [("key", ""), ("operator", "Equal"), ("value", ""), ("effect", "")];
    let texts = texts.map(|(name, unset)| (name, field(name, "\"[^\"]+\"", unset))).into_iter();
    let fields = texts.chain([("seconds", field("tolerationSeconds", "-?[0-9]+", ""))]);
    let fields =
        Vec::from_iter(fields.map(|(name, found)| format!("'{name}': [{found}].map(all, all[all.size() - 1])[0]")));
    let annotation = |key: &str| format!("string(variables.annotationsOfNamespace[?'{key}'].orValue(''))");
    variables.define(
        "tolerationsOfNamespace",
        format!("{}.findAll('[{{][^{{}}]*[}}]').map(o, {{{}}})", annotation(NAMESPACE_TOLERATIONS), fields.join(", ")),
    );
    variables.define(
        "selectorOfNamespace",
        format!(
            "{}.split(',').map(p, p.split('=', 2).map(s, s.trim())).filter(p, p.size() == 2)",
            annotation(NAMESPACE_SELECTOR)
        ),
    );
}

fn forbidden_tolerations(variables: &mut Variables, name: &str, allowed: &[Json], size: Size) -> String {
    let (own, is_in) = ("variables.tolerations", |list: &str| format!("{list}.exists(a, {})", permits("a", "t")));
    // A rule sees the pod with all that the steps have added.
    let entries = ENTRIES + size.all;
    let scan = |others: usize| (others + 10) * entries * COMPARISON_COST;
    let listed = variables.define(format!("{name}Listed"), records(allowed));
    let are_allowed = format!("{own}.map(t, {} || {})", is_in(&listed), is_in("variables.usualTolerations"));
    let are_allowed = variables.define_costly(format!("{name}AreAllowed"), scan(allowed.len()), are_allowed);
    let kept = variables.define(format!("{name}Kept"), format!("{own}.transformList(i, t, {are_allowed}[i], t)"));
    let defaults = variables.define_costly(
        format!("{name}Defaults"),
        scan(allowed.len()),
        format!(
            "{own}.transformList(i, t, (i > 0 || !variables.hasOwnTolerations) && {} && \
             int(t.seconds) <= {LONGEST_DEFAULT_SECONDS} && !{listed}.exists(a, {}), t)",
            is_timed_default("t"),
            covers("a", "t")
        ),
    );
    // What the steps put back, once all else is taken out, is theirs.
    let Outcome { added, retimed, .. } = tolerations::define_outcome(variables, name, &kept, entries, size);
    let excuses = [
        "t.effect == 'NoSchedule' && t.key != '' && variables.taintsOfResources.exists(keys, t.key in keys)".into(),
        is_in(&format!("({defaults} + variables.tolerationsOfNamespace + {added} + {retimed})")),
    ];
    variables.define_costly(
        format!("{name}Forbidden"),
        scan(size.all + ENTRIES),
        format!(
            "variables.hasNoOwnTolerations ? [] : {own}.transformList(i, t, !{are_allowed}[i] && !{}, \
             'toleration ' + (t.key == '' ? 'of every taint' : string(t.key)) + ' is not allowed')",
            cel::any(excuses)
        ),
    )
}

fn forbidden_selectors(
    variables: &mut Variables,
    name: &str,
    allowed: &[(Text, Vec<Text>)],
    injected: usize,
) -> String {
    let pairs = allowed.iter().flat_map(|(key, values)| values.iter().map(move |value| format!("{key}={value}")));
    let pairs = Vec::from_iter(pairs);
    let listed = variables.define(format!("{name}Listed"), cel::texts(pairs.iter().map(String::as_str)));
    variables.define_costly(
        format!("{name}Forbidden"),
        (ENTRIES + injected) * (200 + pairs.len()),
        format!(
            "variables.hasNoOwnNodeSelector ? [] : variables.nodeSelector.transformList(k, v, \
             !(string(k) + '=' + string(v) in {listed}) && variables.nodeSelectorInjected[?k] != optional.of(v) && \
             ![variables.selectorOfNamespace.filter(p, p[0] == k)].all(all, all.size() > 0 && all[all.size() - 1][1] == v), \
             'node selector {{' + string(k) + ': ' + string(v) + '}} is not allowed')"
        ),
    )
}
