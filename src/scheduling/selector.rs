//! Label selectors, and the requirements that they share with node affinity.

use std::fmt;

use crate::json::{Json, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    /// Node affinity only.
    Gt,
    /// Node affinity only.
    Lt,
}

impl Operator {
    pub const FOR_LABELS: &[Self] = &[Self::In, Self::NotIn, Self::Exists, Self::DoesNotExist];
    pub const FOR_NODES: &[Self] = &[Self::In, Self::NotIn, Self::Exists, Self::DoesNotExist, Self::Gt, Self::Lt];

    pub fn name(self) -> &'static str {
        match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::FOR_NODES.iter().copied().find(|operator| operator.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Requirement {
    pub key: Text,
    pub operator: Operator,
    pub values: Vec<Text>,
}

impl Requirement {
    /// Reads `{key, operator, values}`; `None` if it is not one.
    pub fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            key: json.field("key").as_text()?.clone(),
            operator: Operator::parse(json.field("operator").as_str()?)?,
            values: json.field("values").items().iter().map(|value| value.as_text().cloned()).collect::<Option<_>>()?,
        })
    }

    pub fn to_json(&self) -> Json {
        let values =
            (!self.values.is_empty()).then(|| ("values", self.values.iter().cloned().map(Json::from).collect()));
        Json::object(
            [("key", self.key.clone().into()), ("operator", self.operator.name().into())].into_iter().chain(values),
        )
    }

    /// Whether it holds where the key has this value, or none.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }

    pub fn matches(&self, labels: &Json) -> bool {
        // The API server reads a null label as an empty one.
        self.accepts(labels.get(&self.key).map(|value| value.as_str().unwrap_or_default()))
    }

    /// The same requirement, whatever the order of the values.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        let within = |left: &Self, right: &Self| left.values.iter().all(|value| right.values.contains(value));
        self.key == other.key && self.operator == other.operator && within(self, other) && within(other, self)
    }
}

/// The form of kubectl's `--selector`.
impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.iter().map(Text::as_str).collect::<Vec<_>>().join(","));
        match self.operator {
            Operator::In if self.values.len() == 1 => write!(formatter, "{key}={values}"),
            Operator::In => write!(formatter, "{key} in ({values})"),
            Operator::NotIn => write!(formatter, "{key} notin ({values})"),
            Operator::Exists => write!(formatter, "{key}"),
            Operator::DoesNotExist => write!(formatter, "!{key}"),
            Operator::Gt => write!(formatter, "{key}>{values}"),
            Operator::Lt => write!(formatter, "{key}<{values}"),
        }
    }
}

/// All of its requirements must hold, so the empty selector matches everything. `matchLabels` are `In` requirements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    /// Reads a LabelSelector, or the plain map that a ReplicationController has. `None` for anything else.
    pub fn from_json(json: &Json) -> Option<Self> {
        let is_plain = json.fields().iter().all(|(_, value)| value.as_str().is_some());
        let labels = if is_plain { json } else { json.field("matchLabels") };
        let of_labels = labels.fields().iter().map(|(key, value)| {
            Some(Requirement { key: key.clone(), operator: Operator::In, values: vec![value.as_text()?.clone()] })
        });
        let of_expressions = json.field("matchExpressions").items().iter().map(Requirement::from_json);
        of_labels.chain(of_expressions).collect::<Option<_>>().filter(|_| json.is_object()).map(Self)
    }

    pub fn from_labels(labels: &[(Text, Text)]) -> Self {
        let has = |(key, value): &(Text, Text)| Requirement {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.clone()],
        };
        Self(labels.iter().map(has).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Json) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    /// Whether some set of labels satisfies both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let all = || self.0.iter().chain(&other.0);
        all().all(|one| {
            let on_key = || all().filter(|each| each.key == one.key);
            let listed = on_key().flat_map(|each| &each.values).map(|value| Some(value.as_str()));
            // No label value has a space, so that one stands for every value that is not listed.
            listed.chain([None, Some(" ")]).any(|value| on_key().all(|each| each.accepts(value)))
        })
    }
}

/// The form of kubectl's `--selector` and of a list request's `labelSelector`.
impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}
