//! An audit's findings by workload, as a table or as the commands that mend them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use crate::audit::{Category, Row};
use crate::catalog::workloads::WORKLOADS;
use crate::cli::inputs::KubeconfigArgs;
use crate::cli::output;
use crate::cli::workload::Workload;
use crate::engine::{ClusterView, ITS_PODS};
use crate::policy::{Mode, Origin};
use crate::text::{counted, printable};

/// Columns are aligned within this many rows.
const TABLE_ROWS: usize = 500;
const HEADING: [&str; 5] = ["NAMESPACE", "OBJECT", "FINDING", "POLICY", "MESSAGE"];
/// The kinds of `apps` that `kubectl rollout restart` takes.
const RESTARTABLE: [&str; 3] = ["DaemonSet", "Deployment", "StatefulSet"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    category: Category,
    mode: Mode,
    origin: Origin,
    message: Box<str>,
    is_uncertain: bool,
}

/// Each line has the number of the workload's pods with that finding, unless it is the workload's own.
#[derive(Default)]
pub struct Groups(BTreeMap<Workload, BTreeMap<Line, usize>>);

impl Groups {
    pub fn add(&mut self, workload: Workload, is_its_pod: bool, rows: &[Row]) {
        let lines = BTreeSet::from_iter(rows.iter().map(|row| Line {
            category: row.category,
            mode: row.finding.mode,
            origin: row.finding.origin.clone(),
            message: row.message().into(),
            is_uncertain: row.is_uncertain,
        }));
        let known = self.0.entry(workload).or_default();
        for line in lines {
            *known.entry(line).or_default() += usize::from(is_its_pod);
        }
    }

    pub fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        let lines =
            self.0.iter().flat_map(|(workload, lines)| without_repeats(lines).map(move |line| (workload, line)));
        let mut rows = lines.map(|(Workload { namespace, kind, name, .. }, (line, pods))| {
            let pods = if *pods == 0 { String::new() } else { format!(" ({})", counted(*pods, "pod", "pods")) };
            vec![
                if namespace.is_empty() { "-".into() } else { namespace.clone() },
                format!("{kind}/{name}{pods}"),
                line.finding(),
                line.origin.to_string(),
                line.message.to_string(),
            ]
        });
        while let Some(first) = rows.next() {
            let page = [HEADING.map(String::from).into(), first].into_iter().chain(rows.by_ref().take(TABLE_ROWS - 1));
            output::write_table(out, &Vec::from_iter(page), "")?;
            writeln!(out)?;
        }
        Ok(())
    }

    /// A shell script for the cluster that `kube` names.
    pub fn write_commands(
        &self,
        out: &mut impl Write,
        kube: &KubeconfigArgs,
        cluster: &dyn ClusterView,
    ) -> io::Result<()> {
        let kubeconfig = kube.kubeconfig.iter().map(|path| ("kubeconfig", path.to_string_lossy()));
        let flags = kubeconfig.chain(kube.context.iter().map(|name| ("context", name.into())));
        let flags = String::from_iter(flags.map(|(flag, value)| format!(" --{flag}={}", output::shell_quoted(&value))));
        writeln!(out, "#!/bin/sh\nset -e")?;
        for (workload, lines) in &self.0 {
            writeln!(out, "\n# {}", printable(&workload.title()))?;
            for (line, _) in without_repeats(lines) {
                writeln!(out, "#   {}: {}: {}", line.finding(), line.origin, printable(&line.message))?;
            }
            if let Some(reason) = why_no_restart(workload, lines).or_else(|| why_no_rollout(workload, cluster)) {
                writeln!(out, "# Not restarted: {reason}.")?;
                continue;
            }
            let target = format!("{}/{}", workload.kind.to_lowercase(), workload.name);
            let [namespace, target] = [&workload.namespace, &target].map(|word| output::shell_quoted(word));
            writeln!(out, "kubectl{flags} --namespace={namespace} rollout restart {target}")?;
        }
        Ok(())
    }
}

/// A workload's finding about its pods says nothing new where those pods exist, and have it themselves.
fn without_repeats(lines: &BTreeMap<Line, usize>) -> impl Iterator<Item = (&Line, &usize)> {
    lines.iter().filter(|(line, _)| {
        let of_its_pods =
            line.message.strip_prefix(ITS_PODS).map(|message| Line { message: message.into(), ..(*line).clone() });
        of_its_pods.is_none_or(|repeated| !lines.contains_key(&repeated))
    })
}

fn why_no_restart(workload: &Workload, lines: &BTreeMap<Line, usize>) -> Option<&'static str> {
    let enforced = lines.keys().filter(|line| line.mode == Mode::Enforce);
    if enforced.clone().any(|line| matches!(line.category, Category::Violation | Category::Error)) {
        Some("mend its manifest or the policy first, or its new pods may be refused")
    } else if enforced.clone().next().is_none() {
        Some("these policies do not enforce yet")
    } else if enforced.clone().all(|line| line.is_uncertain) {
        Some("the result depends on who creates it")
    } else if workload.group != "apps" || !RESTARTABLE.contains(&&*workload.kind) {
        Some("this kind has no rollout, so apply it again, or recreate it or its pods")
    } else {
        None
    }
}

/// kubectl refuses to restart a paused Deployment, which would end the script.
fn why_no_rollout(workload: &Workload, cluster: &dyn ClusterView) -> Option<&'static str> {
    let kind = WORKLOADS.into_iter().find(|kind| kind.is(&workload.group, &workload.kind))?;
    let stored = cluster.get(&kind, &workload.namespace, &workload.name).ok()??;
    let (spec, strategy) = (stored.json().field("spec"), stored.json().at(&["spec", "updateStrategy"]));
    if spec.field("paused").as_bool() == Some(true) {
        Some("it is paused, so resume it first")
    } else if strategy.str_at(&["type"]) == "OnDelete" {
        Some("its update strategy is OnDelete, so delete its pods")
    } else if strategy.at(&["rollingUpdate", "partition"]).as_i64().is_some_and(|partition| partition > 0) {
        Some("a partition holds its rollout, so finish that first")
    } else {
        None
    }
}

impl Line {
    fn finding(&self) -> String {
        let mode = if self.mode == Mode::Enforce { String::new() } else { format!(" ({})", self.mode.name()) };
        format!("{}{mode}", self.category.name())
    }
}
