//! Which slot each waiting pod gets. The cluster holds the slots, as deletion costs.

use std::collections::{BTreeSet, HashMap};

use crate::catalog::workloads::{DELETION_COST, controller_of, has_finished, index_of};
use crate::engine::{is_waiting, part_label};
use crate::json::Json;

pub fn uid(pod: &Json) -> &str {
    pod.str_at(&["metadata", "uid"])
}

pub fn cost_of(slot: usize) -> String {
    if slot == 0 { "0".into() } else { format!("-{slot}") }
}

/// Terminating and finished pods neither hold a slot nor need one.
pub fn is_alive(pod: &Json) -> bool {
    pod.at(&["metadata", "deletionTimestamp"]).is_null() && !has_finished(pod)
}

/// Anyone can write an owner's uid, so the namespace counts too.
fn owner(pod: &Json) -> Option<(&str, &str)> {
    Some((pod.str_at(&["metadata", "namespace"]), controller_of(pod)?.str_at(&["uid"])))
}

fn held_slot(pod: &Json) -> Option<usize> {
    part_label(pod).filter(|part| !part.is_empty() && is_alive(pod) && !is_waiting(pod))?;
    let cost: i64 = pod.str_at(&["metadata", "annotations", DELETION_COST]).parse().ok()?;
    cost.checked_neg()?.try_into().ok()
}

/// The slots of the pods that wait, by uid. A pod keeps its slot until the watch shows what has become of it.
#[derive(Default)]
pub struct Slots(HashMap<String, usize>);

impl Slots {
    /// Gives each of the waiting pods that has none its controller's lowest free slot, in their order.
    pub fn assign(&mut self, all: &[&Json], waiting: &[&Json]) {
        let mut promised = std::mem::take(&mut self.0);
        let mut taken: HashMap<_, BTreeSet<usize>> =
            waiting.iter().filter_map(|pod| Some((owner(pod)?, BTreeSet::new()))).collect();
        for pod in all {
            let slot = if is_waiting(pod) { promised.get(uid(pod)).copied() } else { held_slot(pod) };
            if let Some(slots) = owner(pod).and_then(|owner| taken.get_mut(&owner)) {
                slots.extend(slot.filter(|_| is_alive(pod)));
            }
        }
        let mut next = HashMap::new();
        for pod in waiting {
            let lowest_free = || {
                let owner = owner(pod)?;
                let (taken, next) = (taken.get(&owner)?, next.entry(owner).or_insert(0..));
                next.find(|slot| !taken.contains(slot))
            };
            let slot = promised.remove(uid(pod)).or_else(|| index_of(pod)).or_else(lowest_free);
            self.0.insert(uid(pod).into(), slot.unwrap_or(0));
        }
    }

    pub fn of(&self, pod: &Json) -> usize {
        self.0.get(uid(pod)).copied().unwrap_or(0)
    }
}

#[test]
fn a_pod_gets_the_lowest_slot_that_no_living_pod_of_its_controller_has_or_was_promised() {
    let pod = |name: &str, owner: &str, cost: Option<&str>, phase: &str| -> Json {
        let gates = Vec::from_iter(cost.is_none().then(|| serde_json::json!({"name": crate::policy::SPLIT_GATE})));
        let metadata = serde_json::json!({"uid": name, "ownerReferences": [{"uid": owner, "controller": true}],
            "labels": {crate::policy::PART_LABEL: cost.map_or("", |_| "a")}, "annotations": {DELETION_COST: cost}});
        serde_json::json!({"metadata": metadata, "spec": {"schedulingGates": gates}, "status": {"phase": phase}}).into()
    };
    let held = [("0", "Running"), ("-1", "Failed"), ("-2", ""), ("7", ""), ("x", "")]
        .map(|(cost, phase)| pod("", "a", Some(cost), phase));
    let [first, second, other, late] =
        [("1", "a"), ("2", "a"), ("3", "b"), ("0", "a")].map(|(name, owner)| pod(name, owner, None, ""));
    let mut slots = Slots::default();
    let mut assign = |waiting: &[&Json]| {
        slots.assign(&Vec::from_iter(held.iter().chain(waiting.iter().copied())), waiting);
        Vec::from_iter(waiting.iter().map(|pod| slots.of(pod)))
    };
    assert_eq!(assign(&[&first, &second, &other]), [1, 3, 0]);
    assert_eq!(assign(&[&late, &first, &second]), [4, 1, 3]);
    assert_eq!(assign(&[&second]), [3]);
    assert_eq!(assign(&[&first, &second]), [1, 3]);
}
