//! Where the pods of changed workloads can go, and whether they all have room there.

use std::collections::{BTreeMap, BTreeSet};

use super::difference::{Difference, Effect};
use crate::cached_object::CachedObject;
use crate::catalog::Kind;
use crate::cli::pod_groups::PodGroup;
use crate::cli::workload::Workload;
use crate::engine::{Context, PolicySet};
use crate::json::{Json, Text};
use crate::message::Audience;
use crate::room::{Amounts, Room};
use crate::scheduling::fit::Demands;
use crate::scheduling::pool::{may_make_one, pools_for};
use crate::stored::StoredObject;
use crate::text::counted;

/// The nodes that some pods fit by labels and taints.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    Nodes(Vec<Text>),
    /// There are none, and these pools may make one.
    Pools(Vec<Text>),
    Nowhere,
}

/// Pods that are placed alike.
#[derive(Clone, PartialEq)]
struct Placed {
    destination: Destination,
    /// The pools that may make a node for them.
    pools: Vec<Text>,
    requests: Amounts,
    count: usize,
}

/// What one workload's pods ask for, under each revision.
#[derive(Default)]
struct Move {
    sides: [Vec<Placed>; 2],
    /// The pods that this is about, if they were compared one by one. Empty for all of the workload's.
    pods: BTreeSet<String>,
}

#[derive(Default)]
pub struct Moves {
    nodes: Option<Vec<CachedObject>>,
    by_workload: BTreeMap<Workload, Move>,
    /// Why a change in placement could not be tried on nodes.
    pub fit_not_checked: Option<String>,
    /// How many pods go from where to where.
    pub flows: BTreeMap<[Destination; 2], usize>,
    /// What the first pods to go there select it by.
    pub selectors: BTreeMap<Destination, String>,
    /// As it is now, and once all have moved. `None` if the pods are not known.
    pub rooms: Option<[Room; 2]>,
}

impl Moves {
    /// Notes the object's pods under each revision, and says which of them gain or lose their nodes.
    pub fn add(
        &mut self,
        workload: Workload,
        subject: &StoredObject,
        groups: [Vec<PodGroup>; 2],
        revisions: [&PolicySet; 2],
        context: &Context,
    ) -> Vec<Difference> {
        let asks = |group: &PodGroup| {
            let placement = ["nodeName", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints"]
                .map(|field| group.spec.field(field).clone());
            (placement, Amounts::requested_by(&group.spec), group.count)
        };
        let ([old, new], [older, newer]) = (&groups, revisions);
        if old.iter().map(asks).eq(new.iter().map(asks)) {
            return Vec::new();
        }
        let nodes = self.nodes(context);
        if self.fit_not_checked.is_some() {
            return Vec::new();
        }
        let [before, after] = [(old, older), (new, newer)].map(|(groups, policies)| {
            let pools = policies.pools(&*context.cluster);
            let locate = |group: &PodGroup| {
                let demands = Demands::from_pod_spec(&group.spec);
                let fitting = nodes.iter().map(CachedObject::node).filter(|node| demands.misfit(node).is_none());
                let fitting = Vec::from_iter(fitting.map(|node| node.name.clone()));
                let (pools, of_pools) = match pools_for(&demands, &pools) {
                    Ok(pools) => (Vec::from_iter(pools.iter().map(|pool| pool.name.clone())), String::new()),
                    Err(reason) => (Vec::new(), reason),
                };
                let destination = match (fitting.is_empty(), pools.is_empty()) {
                    (false, _) => Destination::Nodes(fitting),
                    (true, false) => Destination::Pools(pools.clone()),
                    (true, true) => Destination::Nowhere,
                };
                self.selectors.entry(destination.clone()).or_insert_with(|| demands.to_string());
                let lead = group.part.as_ref().map(|part| format!("part {}: ", part.name)).unwrap_or_default();
                let of_nodes = demands.why_no_node_fits(nodes.iter().map(CachedObject::node)).unwrap_or_default();
                let count = group.count.unwrap_or(usize::from(subject.is_pod() && group.part.is_none()));
                (
                    Placed { destination, pools, requests: Amounts::requested_by(&group.spec), count },
                    format!("{lead}{of_nodes}{of_pools}"),
                )
            };
            Vec::from_iter(groups.iter().filter(|group| group.count != Some(0) || group.part.is_none()).map(locate))
        });
        let counterpart = |position| before.get(position).filter(|_| before.len() == after.len()).or(before.first());
        let differences =
            after.iter().enumerate().filter_map(|(position, now)| fit(counterpart(position)?, now)).collect();

        // A StatefulSet's pods are compared besides the StatefulSet itself, and say more.
        let entry = self.by_workload.entry(workload).or_default();
        if subject.is_pod() && entry.pods.is_empty() {
            entry.sides = Default::default();
        }
        if subject.is_pod() || entry.pods.is_empty() {
            entry.pods.extend(subject.is_pod().then(|| subject.metadata("name").to_owned()));
            for (side, located) in entry.sides.iter_mut().zip([before, after]) {
                side.extend(located.into_iter().map(|(placed, _)| placed));
            }
        }
        differences
    }

    fn nodes(&mut self, context: &Context) -> Vec<CachedObject> {
        let read = || {
            let nodes = context.cluster.list(&Kind::NODE, "");
            self.fit_not_checked = match &nodes {
                Ok(nodes) => nodes.is_empty().then(|| "there are no nodes".into()),
                Err(error) => Some(error.0.shown_to(Audience::Anyone).into()),
            };
            nodes.unwrap_or_default()
        };
        self.nodes.get_or_insert_with(read).clone()
    }

    /// Takes the pods of all that move off their nodes, and places them under each revision. Returns the workloads
    /// of which fewer pods have room under the new one.
    pub fn find_room(&mut self, context: &Context) -> Vec<(Workload, Difference)> {
        for moved in self.by_workload.values() {
            moved.flows().into_iter().for_each(|(ends, pods)| *self.flows.entry(ends).or_default() += pods);
        }
        let nodes = self.nodes.as_deref().filter(|_| !self.by_workload.is_empty());
        let Some((nodes, Ok(pods))) = nodes.map(|nodes| (nodes, context.cluster.list(&Kind::POD, ""))) else {
            return Vec::new();
        };
        let now = Room::new(nodes, pods.iter().map(CachedObject::json));
        let mut vacated = now.clone();
        pods.iter().map(CachedObject::json).filter(|pod| self.is_moved(pod)).for_each(|pod| vacated.count(pod, -1));
        let ([mut before, mut after], mut found) = ([vacated.clone(), vacated], Vec::new());
        for (workload, Move { sides: [old, new], .. }) in &self.by_workload {
            let (earlier, mut lacking) = (old.iter().map(|placed| placed.place(&mut before)).sum(), Vec::new());
            for placed in new {
                lacking.extend(Some(placed.place(&mut after)).filter(|pods| *pods > 0).map(|pods| (placed, pods)));
            }
            if lacking.iter().map(|(_, pods)| pods).sum::<usize>() > earlier {
                found.extend(
                    lacking.iter().map(|(placed, pods)| (workload.clone(), placed.lack_of_room(*pods, &after))),
                );
            }
        }
        self.rooms = Some([now, after]);
        found
    }

    fn is_moved(&self, pod: &Json) -> bool {
        let pod = StoredObject::new(pod.clone());
        let moved = self.by_workload.get(&Workload::of(&pod, pod.metadata("namespace"), pod.metadata("name")));
        let is_placed_anew = |moved: &Move| moved.sides.iter().flatten().any(|placed| placed.count > 0);
        moved.is_some_and(|moved| {
            is_placed_anew(moved) && (moved.pods.is_empty() || moved.pods.contains(pod.metadata("name")))
        })
    }
}

/// Each side comes with why no node takes it.
fn fit((before, then): &(Placed, String), (after, now): &(Placed, String)) -> Option<Difference> {
    let (effect, is_gone, message) = match (&before.destination, &after.destination) {
        (Destination::Nowhere, Destination::Nowhere) => return None,
        (_, Destination::Nowhere) => (Effect::Unschedulable, false, now.clone()),
        (Destination::Nowhere, Destination::Nodes(_)) => (Effect::Schedulable, true, then.clone()),
        (earlier, Destination::Pools(pools)) if *earlier != after.destination => {
            (Effect::NewNode, false, format!("{now} {}", may_make_one(pools)))
        }
        _ => return None,
    };
    Some(Difference { effect, is_gone, origin: None, message })
}

impl Placed {
    /// How many find no room on nodes that fit.
    fn place(&self, room: &mut Room) -> usize {
        if let Destination::Nodes(nodes) = &self.destination {
            room.place(nodes, &self.requests, self.count)
        } else {
            0
        }
    }

    fn lack_of_room(&self, pods: usize, room: &Room) -> Difference {
        let nodes = if let Destination::Nodes(nodes) = &self.destination { &nodes[..] } else { &[] };
        let reasons: BTreeSet<String> = nodes.iter().flat_map(|node| room.shortages(node, &self.requests)).collect();
        let message = format!(
            "no room for {pods} of {} on the {} that it fits: {}.",
            counted(self.count, "pod", "pods"),
            counted(nodes.len(), "node", "nodes"),
            Vec::from_iter(reasons).join(", ")
        );
        let (effect, message) = match &self.pools[..] {
            [] => (Effect::NoRoom, message),
            pools => (Effect::NewNode, format!("{message} {}", may_make_one(pools))),
        };
        Difference { effect, is_gone: false, origin: None, message }
    }
}

impl Move {
    /// As many pods as can stay where they are do so.
    fn flows(&self) -> Vec<([Destination; 2], usize)> {
        let mut surplus = BTreeMap::<&Destination, i128>::new();
        for (side, sign) in self.sides.iter().zip([1, -1]) {
            side.iter()
                .for_each(|placed| *surplus.entry(&placed.destination).or_default() += sign * placed.count as i128);
        }
        let (sources, mut sinks): (Vec<_>, Vec<_>) = surplus.into_iter().partition(|(_, pods)| *pods > 0);
        let mut flows = Vec::new();
        for (from, mut leaving) in sources {
            for (to, wanted) in &mut sinks {
                let pods = leaving.min(-*wanted);
                (leaving, *wanted) = (leaving - pods, *wanted + pods);
                flows.extend(
                    usize::try_from(pods)
                        .ok()
                        .filter(|pods| *pods > 0)
                        .map(|pods| ([from.clone(), (*to).clone()], pods)),
                );
            }
        }
        flows
    }
}
