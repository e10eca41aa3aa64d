//! Which taints a toleration covers.

use std::sync::LazyLock;

use crate::json::Json;

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
const DEFAULT_SECONDS: i64 = 300;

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
    pub fn of(json: &'a Json) -> Self {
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

    pub fn is_default(&self) -> bool {
        [NOT_READY, UNREACHABLE].contains(&self.key)
            && (self.operator, self.effect, self.seconds) == ("Exists", "NoExecute", Some(DEFAULT_SECONDS))
    }

    /// All but its seconds.
    pub fn identity(&self) -> [&'a str; 4] {
        [self.key, self.operator, self.value, self.effect]
    }

    pub fn is_same(&self, other: &Toleration<'_>) -> bool {
        self.identity() == other.identity()
    }

    pub fn tolerates(&self, key: &str, value: &str, effect: &str) -> bool {
        let order = || Some(value.parse::<i64>().ok()?.cmp(&self.value.parse().ok()?));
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

fn existence(key: &str, effect: &str) -> Json {
    Json::object([("key", key.into()), ("operator", "Exists".into()), ("effect", effect.into())])
}
