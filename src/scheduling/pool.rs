//! Nodes that do not exist yet. Instance types and limits are not in the cluster, so the answers are "no" and "maybe".

use std::fmt;

use super::fit::{Demands, repelling};
use super::{HOSTNAME_LABEL, Operator, REGION_LABEL, Requirement, Selector, ZONE_LABEL};
use crate::json::{Json, Text};

const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// The labels that a new node gets from its cloud or its kubelet, whatever its pool says.
const WELL_KNOWN: [&str; 6] = [
    ZONE_LABEL,
    REGION_LABEL,
    INSTANCE_TYPE,
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "node.kubernetes.io/windows-build",
];
/// Each of Karpenter's providers adds its own, in code.
const PROVIDERS_DOMAINS: [&str; 6] = [
    "eks.amazonaws.com",
    "karpenter.azure.com",
    "karpenter.k8s.aws",
    "kubernetes.azure.com",
    "topology.ebs.csi.aws.com",
    "topology.k8s.aws",
];
const ALIASES: [(&str, &str); 5] = [
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("failure-domain.beta.kubernetes.io/region", REGION_LABEL),
    ("failure-domain.beta.kubernetes.io/zone", ZONE_LABEL),
];

/// A Karpenter NodePool, or a NodeTemplate.
#[derive(Clone)]
pub struct Pool {
    pub name: Text,
    pub is_karpenters: bool,
    /// What the labels of each of its nodes meet.
    offered: Vec<Requirement>,
    taints: Vec<[Text; 3]>,
    /// The API group of its node class, which names its provider's labels.
    provider: Text,
}

/// Why a pool makes no node for a pod.
pub enum Refusal {
    NamesItsNode,
    Taint,
    NotOffered(Selector),
}

/// Like the scheduler, it does not show tenants the taints.
impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NamesItsNode => formatter.write_str("makes no node for a pod that names its nodes"),
            Self::Taint => formatter.write_str("has an untolerated taint"),
            Self::NotOffered(selector) if selector.is_empty() => formatter.write_str("matches no term of its affinity"),
            Self::NotOffered(selector) => write!(formatter, "does not offer {selector}"),
        }
    }
}

impl Pool {
    pub fn from_template(name: Text, labels: &[(Text, Text)], taints: &[Json]) -> Self {
        let offered = Selector::from_labels(labels).0;
        Self { name, is_karpenters: false, offered, taints: repelling(taints), provider: Text::new() }
    }

    /// `None` for one that makes no node for a pending pod: it is static, not ready, or being deleted.
    pub fn from_node_pool(pool: &Json) -> Option<Self> {
        let (metadata, template) = (pool.field("metadata"), pool.at(&["spec", "template"]));
        let conditions = pool.at(&["status", "conditions"]).items();
        let is_unready = |each: &Json| each.str_at(&["type"]) == "Ready" && each.str_at(&["status"]) != "True";
        let is_static = !pool.at(&["spec", "replicas"]).is_null();
        if is_static || conditions.iter().any(is_unready) || !metadata.field("deletionTimestamp").is_null() {
            return None;
        }
        let (name, class) = (metadata.field("name").as_text()?.clone(), template.at(&["spec", "nodeClassRef"]));
        let provider = Text::from(class.str_at(&["group"]));
        let own_labels = [
            ("karpenter.sh/nodepool".into(), name.clone()),
            ("karpenter.sh/registered".into(), "true".into()),
            ("karpenter.sh/initialized".into(), "true".into()),
            (format!("{provider}/{}", class.str_at(&["kind"]).to_lowercase()).into(), class.str_at(&["name"]).into()),
        ];
        let mut offered = Selector::from_labels(&own_labels).0;
        offered.extend(Selector::from_json(template.at(&["metadata", "labels"])).unwrap_or_default().0);
        offered.extend(template.at(&["spec", "requirements"]).items().iter().filter_map(pool_requirement));
        let values = ["spot", "on-demand", "reserved"].map(Text::from_static).into();
        offered.push(Requirement { key: CAPACITY_TYPE.into(), operator: Operator::In, values });
        let taints = repelling(template.at(&["spec", "taints"]).items());
        Some(Self { name, is_karpenters: true, offered, taints, provider })
    }

    /// `None` if it may make a node for the pod.
    pub fn refusal(&self, demands: &Demands<'_>) -> Option<Refusal> {
        let selector = Selector::from_json(demands.node_selector).unwrap_or_default().0;
        let terms = || demands.terms.iter().flatten();
        let is_hostname = |requirement: &Requirement| requirement.key == HOSTNAME_LABEL;
        if !demands.node_name.is_empty()
            || selector.iter().any(is_hostname)
            || (self.is_karpenters && terms().any(|term| !term.fields.is_empty()))
        {
            return Some(Refusal::NamesItsNode);
        }
        if self.taints.iter().any(|[key, value, effect]| !demands.tolerates(key, value, effect)) {
            return Some(Refusal::Taint);
        }
        let selector = [&selector[..], &demands.topology.0].concat();
        if demands.terms.is_none() {
            return self.not_offered(&selector).map(Refusal::NotOffered);
        }
        let mut first = None;
        for term in terms() {
            let is_by_name = term.named_node().is_some()
                || term.labels.iter().any(|each| is_hostname(each) && each.operator == Operator::In);
            let refusal = match is_by_name {
                true => Refusal::NamesItsNode,
                false => Refusal::NotOffered(self.not_offered(&[&selector[..], &term.labels].concat())?),
            };
            first.get_or_insert(refusal);
        }
        first.or(Some(Refusal::NotOffered(Selector::default())))
    }

    /// Whether its nodes may have labels that the selector selects.
    pub fn offers(&self, selector: &Selector) -> bool {
        self.not_offered(&selector.0).is_none()
    }

    /// What is wanted of the first label for which no value, nor its absence, suits both sides.
    fn not_offered(&self, wanted: &[Requirement]) -> Option<Selector> {
        wanted.iter().find_map(|first| {
            let key = usual_name(&first.key);
            let [own, wanted] = [&self.offered[..], wanted]
                .map(|all| Vec::from_iter(all.iter().filter(|each| usual_name(&each.key) == key)));
            let both = || own.iter().chain(&wanted);
            let listed = both().flat_map(|each| &each.values);
            let near = |value: &Text| {
                value.parse::<i64>().into_iter().flat_map(|n| [n.saturating_sub(1), n.saturating_add(1)])
            };
            // No label value has a space, so that one stands for every value that is not listed.
            let values = listed
                .clone()
                .map(Text::to_string)
                .chain(listed.flat_map(near).map(|n| n.to_string()))
                .chain([" ".into()]);
            let can_have_it = !own.is_empty() || self.gets_from_its_cloud(key);
            let is_met = both().all(|each| each.accepts(None))
                || (can_have_it && { values }.any(|value| both().all(|each| each.accepts(Some(&value)))));
            (!is_met).then(|| Selector(wanted.into_iter().cloned().collect()))
        })
    }

    fn gets_from_its_cloud(&self, key: &str) -> bool {
        let is_providers = |(domain, _)| self.provider == domain || PROVIDERS_DOMAINS.contains(&domain);
        key == HOSTNAME_LABEL
            || WELL_KNOWN.contains(&key)
            || (self.is_karpenters && key.split_once('/').is_some_and(is_providers))
    }
}

fn usual_name(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, usual)| usual)
}

/// A pool has two operators more than a pod.
fn pool_requirement(written: &Json) -> Option<Requirement> {
    let (operator, step) = match written.str_at(&["operator"]) {
        "Gte" => (Operator::Gt, -1),
        "Lte" => (Operator::Lt, 1),
        _ => return Requirement::from_json(written),
    };
    let bound = written.field("values").items().first()?.as_str()?.parse::<i64>().ok()?.saturating_add(step);
    Some(Requirement { key: written.field("key").as_text()?.clone(), operator, values: vec![bound.to_string().into()] })
}

/// The pools that may make a node for the pod, or else a sentence on why none can. It is empty if there is no pool.
pub fn pools_for<'p>(demands: &Demands<'_>, pools: &'p [Pool]) -> Result<Vec<&'p Pool>, String> {
    const MOST_NAMED: usize = 5;
    let (mut able, mut refusals) = (Vec::new(), Vec::new());
    for pool in pools {
        match pool.refusal(demands) {
            Some(refusal) => refusals.push((pool, refusal)),
            None => able.push(pool),
        }
    }
    if !able.is_empty() {
        return Ok(able);
    }
    let named = refusals.iter().take(MOST_NAMED).map(|(pool, refusal)| format!("{} {refusal}", pool.name));
    let rest = pools.len().checked_sub(MOST_NAMED + 1).map(|rest| format!("and {} more", rest + 1));
    let reasons = named.chain(rest).collect::<Vec<_>>().join("; ");
    Err(if pools.is_empty() { reasons } else { format!(" No pool can make one: {reasons}.") })
}

pub fn may_make_one(pools: &[Text]) -> String {
    format!("A pool may make one: {}.", pools.iter().map(Text::as_str).collect::<Vec<_>>().join(", "))
}
