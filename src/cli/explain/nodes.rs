//! The nodes that a pod fits, before and after the policies.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use crate::cached_object::CachedObject;
use crate::catalog::Kind;
use crate::cli::output::{DIM, write_table};
use crate::engine::ClusterView;
use crate::json::Json;
use crate::message::Audience;
use crate::room::{Amounts, Room};
use crate::scheduling::fit::{Demands, Misfit, NodeFacts};
use crate::scheduling::pool::{Pool, may_make_one, pools_for};
use crate::text::{counted, printable};

/// Of the nodes with one outcome, the rest are only counted.
const NAMES_IN_A_ROW: usize = 3;

pub struct Nodes {
    /// Or why they are not known.
    all: Result<Vec<CachedObject>, String>,
    pools: Vec<Pool>,
    /// With the pods that take it. `None` if those are not known.
    room: Option<(Room, Vec<CachedObject>)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit<'a> {
    Fits,
    NoRoom(Vec<String>),
    No(Misfit<'a>),
}

impl Fit<'_> {
    fn word(&self) -> String {
        match self {
            Self::Fits => "fits",
            Self::NoRoom(_) => "no room",
            Self::No(_) => "no",
        }
        .into()
    }

    fn reason(&self) -> Option<String> {
        match self {
            Self::Fits => None,
            Self::NoRoom(shortages) => Some(shortages.join(", ")),
            Self::No(misfit) => Some(format!("{misfit:#}")),
        }
    }
}

impl Nodes {
    pub fn read(cluster: &dyn ClusterView, pools: Vec<Pool>) -> Self {
        let all = cluster.list(&Kind::NODE, "").map_err(|reason| reason.0.shown_to(Audience::Requester).into_owned());
        let pods = all.as_ref().ok().and_then(|nodes| Some((nodes, cluster.list(&Kind::POD, "").ok()?)));
        let room = pods.map(|(nodes, pods)| (Room::new(nodes, pods.iter().map(CachedObject::json)), pods));
        Self { all, pools, room }
    }

    /// `after` is the pod's spec with the changes, and `count` how many such pods there are to be.
    pub fn write(&self, out: &mut impl Write, pod: &Json, after: &Json, count: usize) -> io::Result<()> {
        let nodes = match &self.all {
            Ok(nodes) => Vec::from_iter(nodes.iter().map(CachedObject::node)),
            Err(reason) => return writeln!(out, "  {DIM}Which nodes fit is not known: {}{DIM:#}", printable(reason)),
        };
        let room = self.room_without(pod);
        let [before, after] =
            [pod.field("spec"), after].map(|spec| (Demands::from_pod_spec(spec), Amounts::requested_by(spec)));
        let mut by_outcome = BTreeMap::<_, Vec<&str>>::new();
        for &node in &nodes {
            let outcome = [&after, &before].map(|(demands, requests)| fit(demands, requests, node, room.as_ref()));
            by_outcome.entry(outcome).or_default().push(&node.name);
        }
        let mut rows = vec![["NODE", "BEFORE", "AFTER", "WHY NOT"].map(String::from).to_vec()];
        for ([after, before], names) in &by_outcome {
            let reason = after.reason().or_else(|| Some(format!("(before: {})", before.reason()?)));
            let (shown, rest) = names.split_at(names.len().min(NAMES_IN_A_ROW));
            let rest = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            rows.push(vec![shown.join(", ") + &rest, before.word(), after.word(), reason.unwrap_or_default()]);
        }
        if !nodes.is_empty() {
            write_table(out, &rows, "  ")?;
        }
        let fitting = |side: usize| -> usize {
            by_outcome
                .iter()
                .filter(|(outcome, _)| outcome.get(side) == Some(&Fit::Fits))
                .map(|(_, names)| names.len())
                .sum()
        };
        let mut summary = format!(
            "Of {}, {} fit before and {} after.",
            counted(nodes.len(), "node", "nodes"),
            fitting(1),
            fitting(0)
        );
        let open = by_outcome.iter().filter(|([after, _], _)| *after == Fit::Fits).flat_map(|(_, names)| names);
        let open = Vec::from_iter(open.map(|name| (*name).into()));
        let lacking = room.clone().map_or(0, |mut room| room.place(&open, &after.1, count));
        if lacking > 0 && !open.is_empty() {
            summary += &format!(" Beside the pods that run now, there is no room for {lacking} of these {count}.");
        }
        if fitting(0) == 0 {
            let shortages =
                by_outcome.keys().filter_map(|[after, _]| if let Fit::NoRoom(own) = after { Some(own) } else { None });
            let shortages = Vec::from_iter(BTreeSet::from_iter(shortages.flatten().map(String::as_str))).join(", ");
            let no_room = || format!("The nodes that it selects have no room: {shortages}.");
            summary += &format!(" {}", after.0.why_no_node_fits(nodes).unwrap_or_else(no_room));
            summary += &pools_for(&after.0, &self.pools).map_or_else(
                |reason| reason,
                |pools| format!(" {}", may_make_one(&Vec::from_iter(pools.iter().map(|pool| pool.name.clone())))),
            );
        }
        writeln!(out, "  {}", printable(&summary))
    }

    /// A stored pod is not in its own way.
    fn room_without(&self, pod: &Json) -> Option<Room> {
        let (room, pods) = self.room.as_ref()?;
        let identity = |pod: &Json| ["namespace", "name"].map(|field| pod.at(&["metadata", field]).clone());
        let mut room = room.clone();
        pods.iter()
            .map(CachedObject::json)
            .filter(|stored| identity(stored) == identity(pod))
            .for_each(|own| room.count(own, -1));
        Some(room)
    }
}

fn fit<'n>(demands: &Demands<'_>, requests: &Amounts, node: &'n NodeFacts, room: Option<&Room>) -> Fit<'n> {
    let shortages = || room.map(|room| room.shortages(&node.name, requests)).filter(|shortages| !shortages.is_empty());
    demands.misfit(node).map(Fit::No).or_else(|| shortages().map(Fit::NoRoom)).unwrap_or(Fit::Fits)
}
