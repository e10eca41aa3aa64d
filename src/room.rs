//! What is free on nodes, counted as the scheduler counts it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::cached_object::CachedObject;
use crate::catalog::quantity::{Quantity, total_request};
use crate::catalog::workloads::has_finished;
use crate::json::{Json, Text};

const PODS: &str = "pods";
const CPU: &str = "cpu";
const MEMORY: &str = "memory";

/// Amounts by resource: thousandths of a core, and whole units of any other. None is zero.
#[derive(Clone, Default, PartialEq)]
pub struct Amounts(BTreeMap<Text, i128>);

impl Amounts {
    /// What a pod with this spec takes of its node, its place among the node's pods included.
    pub fn requested_by(spec: &Json) -> Self {
        let containers = ["containers", "initContainers"].into_iter().flat_map(|list| spec.field(list).items());
        let (of_pod, overhead) = (spec.at(&["resources", "requests"]), spec.field("overhead"));
        let lists = containers.map(|container| container.at(&["resources", "requests"])).chain([of_pod, overhead]);
        let names: BTreeSet<&Text> = lists.flat_map(|list| list.fields().iter().map(|(name, _)| name)).collect();
        let nanos = names.into_iter().map(|name| {
            let own = Quantity::from_json(of_pod.field(name)).or_else(|| total_request(spec, name));
            let parts = own.into_iter().chain(Quantity::from_json(overhead.field(name)));
            (name.clone(), parts.map(|part| part.nanos).fold(0, i128::saturating_add))
        });
        Self::from_nanos(nanos.chain([(Text::from_static(PODS), 1)]))
    }

    fn from_nanos(amounts: impl Iterator<Item = (Text, i128)>) -> Self {
        let rounded_up = |(name, nanos): (Text, i128)| {
            let unit = if name == CPU { 1_000_000 } else { 1_000_000_000 };
            // The scheduler has 64 bits, and with no more no sum here can overflow.
            (name, ((nanos - 1) / unit + 1).min(i64::MAX.into()))
        };
        Self(amounts.filter(|(_, nanos)| *nanos > 0).map(rounded_up).collect())
    }

    fn of(&self, name: &str) -> i128 {
        self.0.get(name).copied().unwrap_or(0)
    }
}

#[derive(Clone)]
struct NodeRoom {
    allocatable: Amounts,
    requested: Amounts,
}

/// By the node's name. A node that does not say what it has is missing, and counts as having room.
#[derive(Clone)]
pub struct Room(HashMap<Text, NodeRoom>);

/// The node of a pod that takes room there.
pub fn occupied_node(pod: &Json) -> Option<&Text> {
    pod.at(&["spec", "nodeName"]).as_text().filter(|_| !has_finished(pod))
}

impl Room {
    pub fn new<'a>(nodes: &[CachedObject], pods: impl IntoIterator<Item = &'a Json>) -> Self {
        let of_node = |node: &CachedObject| {
            let amounts = node.json().at(&["status", "allocatable"]).fields().iter();
            let allocatable = Amounts::from_nanos(
                amounts.filter_map(|(name, amount)| Some((name.clone(), Quantity::from_json(amount)?.nanos))),
            );
            (!allocatable.0.is_empty())
                .then(|| (node.node().name.clone(), NodeRoom { allocatable, requested: Amounts::default() }))
        };
        let mut room = Self(nodes.iter().filter_map(of_node).collect());
        pods.into_iter().for_each(|pod| room.count(pod, 1));
        room
    }

    /// Counts a bound pod once more, or with -1 takes it away.
    pub fn count(&mut self, pod: &Json, times: i128) {
        if let Some(node) = occupied_node(pod) {
            self.add(node, &Amounts::requested_by(pod.field("spec")), times);
        }
    }

    fn add(&mut self, node: &str, requests: &Amounts, times: i128) {
        if let Some(node) = self.0.get_mut(node) {
            for (name, amount) in &requests.0 {
                *node.requested.0.entry(name.clone()).or_default() += amount * times;
            }
        }
    }

    /// For each resource, how many such pods the node has enough of it for.
    fn capacities<'a>(
        &'a self,
        node: &str,
        requests: &'a Amounts,
    ) -> impl Iterator<Item = (&'a Text, usize)> + use<'a> {
        self.0.get(node).into_iter().flat_map(|node| {
            requests.0.iter().map(|(name, amount)| {
                let free = (node.allocatable.of(name) - node.requested.of(name)).max(0);
                (name, usize::try_from(free / amount).unwrap_or(usize::MAX))
            })
        })
    }

    /// What the node lacks for such a pod, in the scheduler's words.
    pub fn shortages(&self, node: &str, requests: &Amounts) -> Vec<String> {
        let lacking = self.capacities(node, requests).filter(|(_, pods)| *pods == 0);
        lacking
            .map(|(name, _)| if name == PODS { "Too many pods".into() } else { format!("Insufficient {name}") })
            .collect()
    }

    /// Deals so many like pods out to the nodes, as evenly as their room allows. Returns how many found none.
    pub fn place(&mut self, nodes: &[Text], requests: &Amounts, pods: usize) -> usize {
        let capacity = |node: &Text| self.capacities(node, requests).map(|(_, pods)| pods).min().unwrap_or(usize::MAX);
        let mut open: Vec<(usize, &Text)> = nodes.iter().map(|node| (capacity(node), node)).collect();
        open.sort();
        let mut left = pods;
        for (position, (capacity, node)) in open.iter().enumerate() {
            let share = (left / (open.len() - position)).min(*capacity);
            self.add(node, requests, share as i128);
            left -= share;
        }
        left
    }

    /// Of these nodes together, the percentages of CPU and of memory that are requested.
    pub fn fullness(&self, nodes: &[Text]) -> Option<[i128; 2]> {
        let percent = |name| {
            let rooms = || nodes.iter().filter_map(|node| self.0.get(node));
            let all: i128 = rooms().map(|room| room.allocatable.of(name)).sum();
            (rooms().map(|room| room.requested.of(name)).sum::<i128>() * 100 + all / 2).checked_div(all)
        };
        Some([percent(CPU)?, percent(MEMORY)?])
    }
}
