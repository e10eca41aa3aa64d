//! Which taints a toleration covers.

use std::sync::LazyLock;

use super::syntax::decimal_integer;
use crate::json::Json;

pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const DEFAULT_SECONDS: i64 = 300;
/// Longer ones in a list that a client has written are taken for its own.
pub const LONGEST_DEFAULT_SECONDS: i64 = 900;

/// A view of one entry of `tolerations`. Absent fields are empty, as they are for the scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Toleration<'a> {
    pub key: &'a str,
    /// `Equal` where the entry leaves it out.
    pub operator: &'a str,
    pub value: &'a str,
    pub effect: &'a str,
    pub seconds: Option<i64>,
}

impl<'a> Toleration<'a> {
    pub fn from_json(json: &'a Json) -> Self {
        let operator = json.str_at(&["operator"]);
        Self {
            key: json.str_at(&["key"]),
            operator: if operator.is_empty() { "Equal" } else { operator },
            value: json.str_at(&["value"]),
            effect: json.str_at(&["effect"]),
            seconds: json.field("tolerationSeconds").as_i64(),
        }
    }

    /// The two that the API server gives a pod.
    pub fn defaults() -> &'static [Json] {
        static DEFAULTS: LazyLock<[Json; 2]> = LazyLock::new(|| {
            [NOT_READY, UNREACHABLE].map(|key| {
                let mut toleration = existence(key, "NoExecute");
                toleration.set_at(&["tolerationSeconds"], DEFAULT_SECONDS.into());
                toleration
            })
        });
        &*DEFAULTS
    }

    /// Those that the DaemonSet controller gives its pods. The last is for pods on the host's network.
    pub fn of_daemon_sets(host_network: bool) -> impl Iterator<Item = Json> {
        let conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
        let conditions = conditions.into_iter().chain(host_network.then_some("network-unavailable"));
        let lasting = [NOT_READY, UNREACHABLE].map(|key| existence(key, "NoExecute"));
        lasting.into_iter().chain(conditions.map(|name| existence(&format!("node.kubernetes.io/{name}"), "NoSchedule")))
    }

    /// Whether a cluster that has its own seconds for the two defaults can have added this.
    pub fn resembles_a_default(&self) -> bool {
        [NOT_READY, UNREACHABLE].contains(&self.key)
            && (self.operator, self.effect) == ("Exists", "NoExecute")
            && self.seconds.is_some_and(|seconds| seconds <= LONGEST_DEFAULT_SECONDS)
    }

    /// Whether this entry of a pod's list is one of the two defaults. A cluster can give them other seconds than 300,
    /// and no review says so. But the API server appends them in order, after the entries of the pod's author.
    /// `has_own` says whether there are any such, if that is known.
    pub fn is_default(list: &[Json], index: usize, has_own: Option<bool>) -> bool {
        let seconds_at = |index: usize, key: &str| {
            let entry = Toleration::from_json(list.get(index)?);
            entry.seconds.filter(|_| (entry.key, entry.operator, entry.effect) == (key, "Exists", "NoExecute"))
        };
        let mut choices =
            [(NOT_READY, UNREACHABLE, index + 1), (UNREACHABLE, NOT_READY, index.wrapping_sub(1))].into_iter();
        let Some((seconds, (_, other_key, neighbour))) =
            choices.find_map(|each| Some((seconds_at(index, each.0)?, each)))
        else {
            return false;
        };
        let is_surely_own = |index| index == 0 && has_own == Some(true);
        if seconds == DEFAULT_SECONDS || has_own == Some(false) {
            return true;
        }
        if is_surely_own(index) || seconds > LONGEST_DEFAULT_SECONDS {
            return false;
        }
        match seconds_at(neighbour, other_key).filter(|_| !is_surely_own(neighbour)) {
            // If the other has the usual seconds, so has the cluster.
            Some(others) => others != DEFAULT_SECONDS,
            // The API server adds only one where the author has dealt with the other, and then in the author's way.
            None => {
                let is_other = |entry: &Toleration<'_>| entry.reaches(other_key, "NoExecute");
                let other = list.iter().take(index).map(Toleration::from_json).find(is_other);
                other.is_some_and(|other| ![seconds, DEFAULT_SECONDS].map(Some).contains(&other.seconds))
            }
        }
    }

    /// All but its seconds.
    pub fn identity(&self) -> [&'a str; 4] {
        [self.key, self.operator, self.value, self.effect]
    }

    pub fn is_same(&self, other: &Toleration<'_>) -> bool {
        self.identity() == other.identity()
    }

    pub fn tolerates(&self, key: &str, value: &str, effect: &str) -> bool {
        let order = || Some(decimal_integer(value)?.cmp(&decimal_integer(self.value)?));
        self.reaches(key, effect)
            && match self.operator {
                "Exists" => true,
                "Equal" => self.value == value,
                "Gt" => order().is_some_and(|order| order.is_gt()),
                "Lt" => order().is_some_and(|order| order.is_lt()),
                _ => false,
            }
    }

    /// Whether it tolerates every taint that `other` does. Seconds play no part.
    pub fn covers(&self, other: &Toleration<'_>) -> bool {
        self.reaches(other.key, other.effect)
            && (self.operator == "Exists" || (self.operator, self.value) == (other.operator, other.value))
    }

    /// Whether it covers `other` for at least as long, as an entry of an allow-list must.
    pub fn permits(&self, other: &Toleration<'_>) -> bool {
        self.covers(other) && self.seconds.is_none_or(|limit| other.seconds.is_some_and(|seconds| seconds <= limit))
    }

    fn reaches(&self, key: &str, effect: &str) -> bool {
        (self.key.is_empty() || self.key == key) && (self.effect.is_empty() || self.effect == effect)
    }
}

/// The toleration of every taint with this key and effect.
pub fn existence(key: &str, effect: &str) -> Json {
    Json::object([("key", key.into()), ("operator", "Exists".into()), ("effect", effect.into())])
}
