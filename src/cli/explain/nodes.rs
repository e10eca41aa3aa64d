//! The nodes that a pod fits, before and after the policies.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::catalog::Kind;
use crate::cli::output::{DIM, write_table};
use crate::engine::ClusterView;
use crate::json::Json;
use crate::message::Audience;
use crate::scheduling::fit::{Demands, Misfit};
use crate::text::{counted, printable};

/// Past this many nodes with the same outcome, the rest are only counted.
const ROWS_PER_OUTCOME: usize = 20;

pub fn write(out: &mut impl Write, cluster: &dyn ClusterView, before: &Json, after: &Json) -> io::Result<()> {
    let nodes = match cluster.list(&Kind::NODE, "") {
        Ok(nodes) => nodes,
        Err(reason) => {
            return writeln!(
                out,
                "  {DIM}Which nodes fit is not known: {}{DIM:#}",
                printable(&reason.0.shown_to(Audience::Requester))
            );
        }
    };
    let (before, after) = (Demands::from_pod_spec(before.field("spec")), Demands::from_pod_spec(after.field("spec")));
    let mut by_outcome: BTreeMap<(Option<Misfit<'_>>, Option<Misfit<'_>>), Vec<&str>> = BTreeMap::new();
    for node in nodes.iter().map(|node| node.node()) {
        by_outcome.entry((after.misfit(node), before.misfit(node))).or_default().push(&node.name);
    }
    let mut rows = vec![["NODE", "BEFORE", "AFTER", "WHY NOT"].map(String::from).to_vec()];
    let (mut fitting_before, mut fitting_after) = (0, 0);
    for ((after, before), names) in &by_outcome {
        let fits = |misfit: &Option<Misfit<'_>>| if misfit.is_none() { "fits" } else { "no" }.to_owned();
        let reason = after
            .map(|now| format!("{now:#}"))
            .or(before.map(|then| format!("(before: {then:#})")))
            .unwrap_or_default();
        let rest =
            names.len().checked_sub(ROWS_PER_OUTCOME).filter(|rest| *rest > 0).map(|rest| format!("({rest} more)"));
        let shown = names.iter().take(ROWS_PER_OUTCOME).map(|name| name.to_string()).chain(rest);
        rows.extend(shown.map(|name| vec![name, fits(before), fits(after), reason.clone()]));
        fitting_before += if before.is_none() { names.len() } else { 0 };
        fitting_after += if after.is_none() { names.len() } else { 0 };
    }
    if !nodes.is_empty() {
        write_table(out, &rows, "  ")?;
    }
    write!(
        out,
        "  Of {}, {fitting_before} fit before and {fitting_after} after.",
        counted(nodes.len(), "node", "nodes")
    )?;
    match after.why_no_node_fits(nodes.iter().map(|node| node.node())) {
        Some(summary) => writeln!(out, " {}", printable(&summary)),
        None => writeln!(out),
    }
}
