//! One review as Gatekeeper's policies see it. What they share is worked out once.

use std::cell::OnceCell;

use crate::catalog::Kind;
use crate::engine::ClusterView;
use crate::json::Json;
use crate::rego::Error;
use crate::review::{Operation, Review};

/// Whether an object is real, or made by an ExpansionTemplate. The preview of an expanded workload's pod is both, as it
/// also foretells what becomes of the real pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Source {
    #[default]
    All,
    Original,
    Generated,
}

impl Source {
    pub fn overlaps(self, other: Self) -> bool {
        self == other || self == Self::All || other == Self::All
    }
}

pub struct Request<'a> {
    pub review: &'a Review,
    pub source: Source,
    cluster: &'a dyn ClusterView,
    namespace: OnceCell<Result<Json, Error>>,
    input: OnceCell<Json>,
}

impl<'a> Request<'a> {
    pub fn new(review: &'a Review, source: Source, cluster: &'a dyn ClusterView) -> Self {
        Self { review, source, cluster, namespace: OnceCell::new(), input: OnceCell::new() }
    }

    pub fn is_for_namespace(&self) -> bool {
        self.review.kind.matches(&Kind::NAMESPACE)
    }

    /// The object's Namespace; null for cluster scope.
    pub fn namespace(&self) -> Result<Json, Error> {
        let name = &self.review.namespace;
        let read = || Ok(self.cluster.existing(&Kind::NAMESPACE, "", name)?);
        if name.is_empty() { Ok(Json::NULL) } else { self.namespace.get_or_init(read).clone() }
    }

    /// `Pod`, or `Pod (status)`.
    pub fn target(&self) -> String {
        match &*self.review.subresource {
            "" => self.review.kind.to_string(),
            subresource => format!("{} ({subresource})", self.review.kind),
        }
    }

    /// `input.review`.
    pub fn input(&self, with_namespace: bool) -> Result<Json, Error> {
        let mut input = self.input.get_or_init(|| self.completed()).clone();
        if with_namespace {
            let namespace = self.namespace()?;
            if !namespace.is_null() {
                input.set_at(&["_unstable", "namespace"], namespace.clone());
            }
            input.set_at(&["namespaceObject"], namespace);
        }
        Ok(input)
    }

    fn completed(&self) -> Json {
        let review = self.review;
        let mut input = review.request.clone();
        if review.operation == Operation::Delete {
            input.set_at(&["object"], review.old_object.clone());
        }
        if self.is_for_namespace() {
            input.remove_at(&["namespace"]);
        }
        if input.str_at(&["kind", "kind"]).is_empty() {
            input.set_at(&["kind"], review.kind.to_group_version_kind());
        }
        let name = review.subject().at(&["metadata", "name"]).clone();
        let namespace = if review.namespace.is_empty() { Json::NULL } else { review.namespace.clone().into() };
        let derived = [("name", name), ("namespace", namespace)].into_iter().filter(|(_, value)| !value.is_null());
        let constant = [
            ("operation", review.operation.name().into()),
            ("oldObject", Json::NULL),
            ("userInfo", Json::empty_object()),
        ];
        for (key, value) in derived.chain(constant) {
            if input.get(key).is_none() {
                input.set_at(&[key], value);
            }
        }
        input
    }
}
