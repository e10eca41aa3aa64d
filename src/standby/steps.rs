//! The steps in CEL. What they want is data, in tables; one expression for each verb acts on the rows of those that run.

use std::collections::{BTreeMap, BTreeSet};

use super::cel::{self, Variables, text};
use super::trial::ENTRIES;
use super::{affinity, matching, tolerations};
use crate::catalog::workloads::{NODES_LABELS_PREFIX, PER_POD_LABELS, REVISION_LABELS, TEMPLATE_HASH};
use crate::json::{Pointer, Text};
use crate::policy::{Entries, Exception, OnConflict, PART_LABEL, Policy, Verb};

/// One step that may run.
pub struct Run<'a> {
    pub policy: &'a str,
    pub verb: &'a Verb,
    pub on_conflict: OnConflict,
    message: Option<&'a Text>,
    /// The variable with the labels that it sees.
    labels: String,
}

/// In the order in which they run. `variables.runs` says for each whether it does.
pub struct Steps<'a>(Vec<Run<'a>>);

/// Something that a step wants.
pub struct Row<T> {
    pub step: usize,
    pub wanted: T,
    pub fields: Vec<(&'static str, String)>,
}

impl Run<'_> {
    /// What a row needs for the case that the pod has another value.
    pub fn on_conflict(&self, field: &str, wanted: &str) -> [(&'static str, String); 2] {
        let reason = self.message.map_or_else(|| format!("{field} must be {wanted}"), Text::to_string);
        let refusal = (self.on_conflict == OnConflict::Deny).then(|| format!("{}: {reason}", self.policy));
        let overwrites = self.on_conflict == OnConflict::Overwrite;
        [
            ("overwrites", overwrites.to_string()),
            ("refusal", crate::text::printable(&refusal.unwrap_or_default()).into()),
        ]
    }
}

impl<'a> Steps<'a> {
    pub fn define(variables: &mut Variables, policies: &[&'a Policy], exceptions: &[Exception]) -> Self {
        let (mut all, mut conditions, mut labels) = (Vec::new(), Vec::new(), cel::name("labels"));
        let (mut spreads, mut label_count) = (Vec::new(), ENTRIES);
        for (number, policy) in policies.iter().enumerate().filter(|(_, policy)| !policy.steps.is_empty()) {
            let matches = matching::define_match(variables, format!("matches{number}"), policy, exceptions, &labels);
            for (step, verb) in policy.steps.iter().filter_map(|step| Some((step, step.verb.fixed()?))) {
                let message = step.clause.message.as_ref().and_then(|message| message.fixed());
                let run = |labels| Run {
                    policy: policy.heading.name(),
                    verb,
                    on_conflict: step.on_conflict,
                    message,
                    labels,
                };
                let spares_daemon_sets = step.target.narrows_the_node() && !policy.narrows_daemon_sets;
                let and_more = if spares_daemon_sets { " && !variables.isDaemonSetPod" } else { "" };
                conditions.push(format!("{matches} == true{and_more}"));
                all.push(run(labels.clone()));
                match verb {
                    Verb::Spread(_) => spreads.push((run(String::new()), matches.clone())),
                    Verb::Labels(entries) => {
                        let added = cel::list(entries.iter().map(|(key, value)| cel::texts([&**key, value])));
                        label_count += entries.len();
                        labels = variables.define_costly(
                            format!("labels{}", all.len()),
                            label_count * 100,
                            format!(
                                "!{matches} ? {labels} : dyn({labels}.transformList(k, v, [k, v]) + \
                                 dyn({added}).filter(p, !(p[0] in {labels}))).transformMapEntry(i, p, {{p[0]: p[1]}})"
                            ),
                        );
                    }
                    _ => {}
                }
            }
        }
        // A pod that had no labels to spread by may have some in the engine's next pass.
        for (run, matches) in spreads.into_iter().filter(|_| label_count > ENTRIES) {
            all.push(Run { labels: labels.clone(), ..run });
            conditions.push(format!("{matches} == true"));
        }
        let peers = Self::define_peers(variables, &all);
        for (condition, peers) in conditions.iter_mut().zip(&peers) {
            condition.extend(peers.iter().map(|peers| format!(" && {peers}.size() > 0")));
        }
        variables.define("peers", cel::list(peers.into_iter().map(|peers| peers.unwrap_or(cel::name("labels")))));
        variables.define("runs", cel::list(conditions));
        Self(all)
    }

    /// For each `spread`, the labels of the pods among which it spreads: none if it leaves this pod alone.
    fn define_peers(variables: &mut Variables, all: &[Run<'_>]) -> Vec<Option<String>> {
        let controllers = variables.define("controllers", "variables.owners.filter(o, o.controller == 'true')");
        let is_of = |kind: &str| format!("{controllers}[0].group == 'apps' && {controllers}[0].kind == '{kind}'");
        let (per_pod, of_revision) =
            (cel::texts(PER_POD_LABELS.into_iter().chain([PART_LABEL])), cel::texts(REVISION_LABELS));
        let mut define = |(number, Run { verb, labels, .. }): (usize, &Run<'_>)| {
            let Verb::Spread(_) = verb else { return None };
            let shared = variables.define(
                format!("sharedLabels{number}"),
                format!(
                    "{labels}.transformMap(k, v, !(k in {per_pod}) && !k.startsWith('{NODES_LABELS_PREFIX}') && \
                     (v == '' || v != variables.pod.metadata.?name.orValue('')), v)"
                ),
            );
            let peers = format!(
                "{controllers}.size() == 0 || variables.isOwnedByADaemonSet || has(variables.pod.spec.nodeName) ? dyn({{}}) \
                 : {} && '{TEMPLATE_HASH}' in {labels} ? dyn({shared}.transformMap(k, v, k == '{TEMPLATE_HASH}', v)) \
                 : {} && ({shared}.exists(k, !(k in {of_revision})) || '{PART_LABEL}' in {labels}) \
                 ? dyn({shared}.transformMap(k, v, !(k in {of_revision}), v)) : {shared}",
                is_of("ReplicaSet"),
                is_of("StatefulSet"),
            );
            Some(variables.define(format!("peers{number}"), peers))
        };
        all.iter().enumerate().map(&mut define).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Run<'a>)> {
        self.0.iter().enumerate()
    }

    /// `changes` are the entries of the patch, and `conflicts` the reasons to refuse the pod instead.
    pub fn define_changes(&self, variables: &mut Variables) {
        let parts = [
            self.keys(variables, &["metadata", "labels"], "variables.labels", |verb| {
                if let Verb::Labels(entries) = verb { Some(entries) } else { None }
            }),
            self.keys(variables, &["metadata", "annotations"], "variables.annotations", |verb| {
                if let Verb::Annotations(entries) = verb { Some(entries) } else { None }
            }),
            self.node_selector(variables),
            tolerations::define(variables, self),
            affinity::define(variables, self),
            self.spread(variables),
        ];
        let (changes, conflicts): (Vec<_>, Vec<_>) = parts.into_iter().flatten().unzip();
        for (name, lists) in [("changes", changes), ("conflicts", conflicts)] {
            variables.define(name, format!("variables.isMirrorPod ? dyn([]) : {}", cel::concatenation(&lists)));
        }
    }

    fn node_selector(&self, variables: &mut Variables) -> Option<(String, String)> {
        let map = ["spec", "nodeSelector"];
        let own = variables.define("nodeSelector", "variables.pod.spec.?nodeSelector.orValue({})");
        let outcome = self.keys(variables, &map, &own, |verb| match verb {
            Verb::NodeSelector(entries) => Some(entries),
            _ => None,
        });
        let wanted = "variables.nodeSelectorWanted";
        variables.define("nodeSelectorInjected", format!("{wanted}.transformMapEntry(i, w, {{w.key: w.value}})"));
        // The API server compares the selector with the class's before the second pass, and so would miss this.
        let of_class = format!(
            "{wanted}.filter(w, has(variables.pod.spec.runtimeClassName) && w.overwrites == 'true' && \
             {own}[?w.key].orValue(w.value) != w.value).map(w, \
             'only usher can overwrite the node selector ' + string(w.key) + ' of a pod with a RuntimeClass')"
        );
        let (changes, conflicts) = outcome?;
        Some((
            format!("dyn([{}] + {changes})", cel::write(&cel::path(&map), &own)),
            format!("({conflicts} + {of_class})"),
        ))
    }

    /// The changes to a map of strings, and the conflicts. `None` if no step writes to it.
    fn keys(
        &self,
        variables: &mut Variables,
        map: &[&str; 2],
        own: &str,
        entries_of: fn(&Verb) -> Option<&Entries>,
    ) -> Option<(String, String)> {
        let mut rows = Vec::new();
        for (step, run) in self.iter() {
            for (key, value) in entries_of(run.verb).into_iter().flatten() {
                let field = Pointer::from_keys(map).key(key.clone());
                let own = [("key", key.to_string()), ("value", value.to_string()), ("path", field.to_rfc6901())];
                let fields = own.into_iter().chain(run.on_conflict(&field.to_string(), value)).collect();
                rows.push(Row { step, wanted: key, fields });
            }
        }
        let [_, name] = map;
        let wanted = define_winners(variables, &format!("{name}Wanted"), &rows, PartialEq::eq);
        let changes =
            format!("{wanted}.filter(w, !(w.key in {own}) || w.overwrites == 'true').map(w, [w.path, w.value])");
        let conflicts = format!(
            "{wanted}.filter(w, w.refusal != '' && {own}[?w.key].orValue(w.value) != w.value).map(w, w.refusal)"
        );
        let mut define =
            |what, expression| variables.define_costly(format!("{name}{what}"), rows.len() * 100, expression);
        Some((define("Changes", changes), define("Conflicts", conflicts))).filter(|_| !rows.is_empty())
    }

    fn spread(&self, variables: &mut Variables) -> Option<(String, String)> {
        let mut rows = Vec::new();
        for (step, run) in self.iter() {
            let Verb::Spread(spread) = run.verb else { continue };
            rows.extend(spread.keys.iter().map(|key| {
                let fields = [("key", key.to_string()), ("maxSkew", spread.max_skew.to_string())];
                Row {
                    step,
                    wanted: key,
                    fields: [&fields[..], &[("when", spread.when_unsatisfiable().into())]].concat(),
                }
            }));
        }
        let wanted = define_winners(variables, "spreadWanted", &rows, PartialEq::eq);
        let (own, path) =
            ("variables.pod.spec.?topologySpreadConstraints.orValue([])", "/spec/topologySpreadConstraints");
        let constraint = "{'topologyKey': w.key, 'maxSkew': dyn(int(w.maxSkew)), 'whenUnsatisfiable': w.when, \
            'labelSelector': dyn({'matchLabels': variables.peers[int(w.step)]}), 'nodeTaintsPolicy': dyn('Honor')}";
        let changes = format!(
            "[{}] + {wanted}.filter(w, !{own}.exists(c, c.topologyKey == w.key)).map(w, {})",
            cel::write(&text(path), own),
            cel::write(&text(&format!("{path}/-")), constraint)
        );
        let changes = variables.define_costly("spreadChanges", rows.len() * ENTRIES * 20, changes);
        (!rows.is_empty()).then(|| (changes, "dyn([])".into()))
    }
}

/// The rows of the steps that run, without those that an earlier one of them makes needless or has claimed.
pub fn define_winners<T>(
    variables: &mut Variables,
    name: &str,
    rows: &[Row<T>],
    beats: impl Fn(&T, &T) -> bool,
) -> String {
    let is_first = |(position, row): &(usize, &Row<T>)| {
        let mut earlier = rows.iter().take(*position).rev().take_while(|other| other.step == row.step);
        !earlier.any(|other| beats(&other.wanted, &row.wanted))
    };
    define_winners_among_steps(
        variables,
        name,
        &Vec::from_iter(rows.iter().enumerate().filter(is_first).map(|(_, row)| row)),
        &beats,
    )
}

/// The same where one step may want a thing twice. Rivals are worked out here, so that the cost stays linear there.
pub fn define_winners_among_steps<T>(
    variables: &mut Variables,
    name: &str,
    rows: &[&Row<T>],
    beats: impl Fn(&T, &T) -> bool,
) -> String {
    let (mut numbers, mut rivalries, mut table) = (BTreeMap::new(), Vec::new(), Vec::new());
    for row in rows {
        let rivals: BTreeSet<usize> =
            rows.iter().filter(|other| beats(&other.wanted, &row.wanted)).map(|other| other.step).collect();
        let number = numbers.entry(rivals).or_insert_with_key(|rivals| {
            rivalries.push(cel::list(rivals));
            rivalries.len() - 1
        });
        let (step, number) = (row.step.to_string(), number.to_string());
        let fields = row.fields.iter().map(|(key, value)| (*key, value.as_str()));
        table.push(cel::record([("step", step.as_str()), ("rivals", &number)].into_iter().chain(fields)));
    }
    let cost = numbers.keys().map(|rivals| 30 + rivals.len() * 20).sum();
    let running = format!("dyn({}).map(r, r.filter(s, variables.runs[s]))", cel::list(rivalries));
    let running = variables.define_costly(format!("{name}Rivals"), cost, running);
    let winners =
        format!("dyn({}).filter(w, {running}[int(w.rivals)][?0].orValue(-1) == int(w.step))", cel::list(table));
    variables.define(name, winners)
}
