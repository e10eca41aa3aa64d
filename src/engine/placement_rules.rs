//! The rules about placement: allow-lists, and whether any node fits.

use std::collections::HashSet;

use super::Error;
use super::Phase;
use super::matching::labels;
use super::run::{Requests, Run};
use super::writable::Writable;
use crate::catalog::workloads::is_owned_by_a_daemon_set;
use crate::catalog::{Kind, Place, PodField};
use crate::glob::Glob;
use crate::json::{Json, Text};
use crate::policy::{Mode, PlacementRule};
use crate::review::Operation;
use crate::scheduling::fit::Demands;
use crate::scheduling::pool::pools_for;
use crate::scheduling::{Selector, Toleration};

pub struct PlacementCheck<'a> {
    pub run: &'a Run<'a>,
    pub mode: Mode,
    pub object: &'a Json,
}

impl PlacementCheck<'_> {
    pub fn violations(&self, rule: &PlacementRule) -> Result<Vec<String>, Error> {
        let review = self.run.review;
        // A stored pod has its node from the scheduler, and cannot be moved.
        let is_placed = review.kind.matches(&Kind::POD) && review.operation != Operation::Create;
        let places = if self.object.is_null() { Vec::new() } else { self.run.facts.places(self.object) };
        let mut violations = Vec::new();
        if let (PlacementRule::Nodes { names, selector }, true) = (rule, review.kind.matches(&Kind::BINDING)) {
            violations.extend(self.forbidden_node(
                self.object.str_at(&["target", "name"]),
                names,
                selector.as_ref(),
            )?);
        }
        let inherited = || places.first().map(|first| first.placement(self.object, Json::null())).unwrap_or_default();
        for place in &places {
            match rule {
                PlacementRule::Tolerations(allowed) => violations.extend(self.forbidden_tolerations(place, allowed)),
                PlacementRule::NodeSelector(allowed) => violations.extend(self.forbidden_selectors(place, allowed)),
                PlacementRule::Nodes { .. } | PlacementRule::Schedulable(_) if is_placed => {}
                PlacementRule::Nodes { names, selector } => {
                    violations.extend(self.forbidden_node(
                        place.placement(self.object, Json::null()).str_at(&["nodeName"]),
                        names,
                        selector.as_ref(),
                    )?);
                }
                PlacementRule::Schedulable(true) => {
                    violations.extend(self.why_unschedulable(&place.placement(self.object, &inherited()))?)
                }
                PlacementRule::Schedulable(false) => {}
            }
        }
        Ok(violations)
    }

    /// An entry that the policies put back after it was taken out is theirs. An `old` one, which the stored object
    /// has, may have been injected for anybody; a `new` one has to be for this user.
    fn not_injected<T>(
        &self,
        stripped: Json,
        mut old: Vec<T>,
        mut new: Vec<T>,
        drop_injected: impl Fn(&Json, &mut Vec<T>),
    ) -> Vec<T> {
        let creation = self.run.review.as_creation_of(stripped);
        let reinject = |requests, only_policy, suspects: &mut Vec<T>| {
            if !suspects.is_empty() {
                let mut run = self.run.for_requests(requests, &creation);
                run.only_policy = only_policy;
                drop_injected(&run.mutate(&creation.object, &Writable::all(), self.mode).object, suspects);
            }
        };
        let is_creation = self.run.review.operation == Operation::Create;
        reinject(if is_creation { Requests::This } else { Requests::AnyOfThisUser }, None, &mut new);
        reinject(Requests::Any, None, &mut old);
        if !old.is_empty() {
            // Among all of them, a policy for other users may have won the field.
            for (position, _) in self.run.untraced(&creation).candidates(&creation.object, Phase::Mutate) {
                reinject(Requests::Any, Some(position), &mut old);
            }
        }
        old.into_iter().chain(new).collect()
    }

    fn forbidden_tolerations(&self, place: &Place<'_>, allowed: &[Json]) -> Vec<String> {
        let Some(list) = place.field(PodField::Tolerations, self.object) else { return Vec::new() };
        let stored = &self.run.review.old_object;
        let is_in = |permitted: &[Json], entry: &Json| {
            permitted.iter().any(|each| Toleration::from_json(each).permits(&Toleration::from_json(entry)))
        };
        let is_from_controller = self.run.is_daemon_set_pod();
        let of_daemon_set: Vec<Json> = if is_from_controller || is_owned_by_a_daemon_set(stored) {
            let of_controller = Toleration::of_daemon_sets(true);
            of_controller.filter(|entry| is_from_controller || is_in(list.read(stored).items(), entry)).collect()
        } else {
            Vec::new()
        };
        let is_allowed = |entry: &Json| {
            [allowed, Toleration::defaults(), &of_daemon_set].iter().any(|permitted| is_in(permitted, entry))
        };
        let (kept, mut suspects): (Vec<Json>, Vec<Json>) =
            list.read(self.object).items().iter().cloned().partition(is_allowed);
        if !suspects.is_empty() && self.run.review.kind.matches(&Kind::POD) {
            self.run.drop_tolerations_of_plugins(self.object, allowed, &mut suspects);
        }
        if suspects.is_empty() {
            return Vec::new();
        }
        let mut stripped = self.object.clone();
        // A list that inherits when it is empty gets nothing injected, so a stand-in keeps it from being empty.
        let stand_in = Toleration::defaults().iter().take(usize::from(place.inherits())).cloned();
        list.put(&mut stripped, Some(kept.into_iter().chain(stand_in).collect()));
        let stored: HashSet<_> = list.read(stored).items().iter().map(Toleration::from_json).collect();
        let (old, new) = suspects.into_iter().partition(|entry| stored.contains(&Toleration::from_json(entry)));
        let forbidden = self.not_injected(stripped, old, new, |reinjected, suspects| {
            let injected: Vec<Json> =
                list.read(reinjected).items().iter().filter(|entry| !is_allowed(entry)).cloned().collect();
            suspects.retain(|entry| !is_in(&injected, entry));
        });
        forbidden.iter().map(|entry| format!("toleration {} is not allowed", entry.brief())).collect()
    }

    fn forbidden_selectors(&self, place: &Place<'_>, allowed: &[(Text, Vec<Text>)]) -> Vec<String> {
        let Some(map) = place.field(PodField::NodeSelector, self.object) else { return Vec::new() };
        let is_allowed = |(key, value): &(Text, Json)| {
            allowed.iter().any(|(allowed_key, values)| {
                allowed_key == key && value.as_text().is_some_and(|value| values.contains(value))
            })
        };
        let (kept, mut suspects): (Vec<_>, Vec<_>) =
            map.read(self.object).fields().iter().cloned().partition(is_allowed);
        if !suspects.is_empty() && self.run.review.kind.matches(&Kind::POD) {
            self.run.drop_selectors_of_plugins(self.object, &mut suspects);
        }
        if suspects.is_empty() {
            return Vec::new();
        }
        let mut stripped = self.object.clone();
        let stand_in = place.inherits().then(|| (Text::new(), Json::from("")));
        map.put(&mut stripped, Some(Json::object(kept.into_iter().chain(stand_in))));
        let is_in = |object: &Json, (key, value): &(Text, Json)| map.read(object).get(key) == Some(value);
        let (old, new) = suspects.into_iter().partition(|entry| is_in(&self.run.review.old_object, entry));
        let forbidden = self.not_injected(stripped, old, new, |reinjected, suspects| {
            suspects.retain(|entry| !is_in(reinjected, entry))
        });
        let describe = |entry| format!("node selector {} is not allowed", Json::object([entry]).brief());
        forbidden.into_iter().map(describe).collect()
    }

    fn forbidden_node(&self, name: &str, names: &[Glob], selector: Option<&Selector>) -> Result<Option<String>, Error> {
        if name.is_empty() || names.iter().any(|glob| glob.matches(name)) {
            return Ok(None);
        }
        let Some(selector) = selector else { return Ok(Some(format!("node {name} is not allowed"))) };
        Ok(match self.run.context.cluster.get(&Kind::NODE, "", name)? {
            Some(node) if selector.matches(labels(node.json())) => None,
            Some(_) => Some(format!("node {name} is not allowed: it does not match {selector}")),
            None => Some(format!("node {name} is not allowed: it does not exist")),
        })
    }

    fn why_unschedulable(&self, spec: &Json) -> Result<Option<String>, Error> {
        let (demands, cluster) = (Demands::from_pod_spec(spec), &self.run.context.cluster);
        let name = spec.str_at(&["nodeName"]);
        if name.is_empty() {
            let of_nodes = cluster
                .list(&Kind::NODE, "")
                .map(|nodes| demands.why_no_node_fits(nodes.iter().map(|node| node.node())));
            if matches!(of_nodes, Ok(None)) {
                return Ok(None);
            }
            let Err(of_pools) = pools_for(&demands, &self.run.set.pools(&**cluster)) else { return Ok(None) };
            return Ok(of_nodes?.map(|of_nodes| of_nodes + &of_pools));
        }
        // Read singly, so that a node which has only just joined is found.
        Ok(match cluster.get(&Kind::NODE, "", name)? {
            Some(node) => demands.misfit(node.node()).map(|misfit| format!("node {name} does not fit: {misfit}")),
            None => Some(format!("node {name} does not exist")),
        })
    }
}
