//! AdmissionReviews, in and out.

mod authorship;
pub mod handshake;
mod response;
pub mod string_data;

use std::sync::Arc;

pub use authorship::Authorship;
use bytes::Bytes;
pub use response::{Refusal, Response};

use crate::catalog::Kind;
use crate::catalog::requests::carries_the_object;
use crate::json::{Json, Text};
use crate::scheduling::Selector;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    pub const ALL: [Self; 4] = [Self::Create, Self::Update, Self::Delete, Self::Connect];

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|operation| operation.name() == name)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    /// Nobody can be answered: the server sends a 4xx.
    #[error("not an AdmissionReview: {0}")]
    Malformed(String),
    /// The request can be answered, but only with a refusal.
    #[error("the AdmissionReview cannot be decided: {reason}")]
    Undecidable { uid: Text, reason: String },
}

/// One admission request. Fields that the request leaves out are derived from its object.
#[derive(Clone, Debug)]
pub struct Review {
    /// The AdmissionRequest as received.
    pub request: Json,
    pub uid: Text,
    pub kind: Kind,
    pub operation: Operation,
    /// Empty for the resource itself.
    pub subresource: Text,
    /// Empty for a cluster-scoped object, which a Namespace is too.
    pub namespace: Text,
    /// Null on DELETE.
    pub object: Json,
    /// Null on CREATE and CONNECT.
    pub old_object: Json,
    pub dry_run: bool,
    pub authorship: Authorship,
    /// The kind of the workload from which the pod was made up, if it was.
    pub workload: Option<Kind>,
    /// The selector of the object's controller, if the review was made up from that controller.
    pub owner_selector: Option<Selector>,
    /// How many pods that controller runs.
    pub replicas: Option<usize>,
    /// The index of its first.
    pub first_index: Option<usize>,
    /// The part of a `split` that the pod is known to be in. A client's word for that does not count.
    pub part: Option<Text>,
    /// `None` for a request that an API server has sent.
    pub built: Option<Arc<Built>>,
}

/// What a request was built from, where usher stands in for the API server.
#[derive(Debug)]
pub struct Built {
    pub manifest: Json,
    /// With the defaults of its types, and nothing from admission plugins.
    pub defaulted: Json,
    pub runs_plugins: bool,
    /// Whether it also has to be decided in the other versions that policies name.
    pub needs_conversions: bool,
    /// Why the API server would not call usher at all, if it would not.
    pub why_not_sent: Option<String>,
}

impl Review {
    /// Reads the body of a webhook call.
    pub fn parse(body: Bytes) -> Result<Self, ReviewError> {
        // Review, request, object, and its metadata and spec: every decision looks that far.
        const LEVELS_ALWAYS_READ: u16 = 4;
        let document =
            Json::parse_levels(body, LEVELS_ALWAYS_READ).map_err(|error| ReviewError::Malformed(error.to_string()))?;
        if document.str_at(&["request", "uid"]).is_empty() {
            return Err(ReviewError::Malformed("it has no `request.uid`".into()));
        }
        Self::from_request(document.field("request").clone())
    }

    /// Reads the `request` of an AdmissionReview.
    pub fn from_request(request: Json) -> Result<Self, ReviewError> {
        let text = |value: &Json| value.as_text().cloned().unwrap_or_default();
        let uid = text(request.field("uid"));
        let undecidable = |reason: String| ReviewError::Undecidable { uid: uid.clone(), reason };
        let (object, old_object) = (request.field("object").clone(), request.field("oldObject").clone());
        let operation = match request.str_at(&["operation"]) {
            "" if old_object.is_null() => Operation::Create,
            "" if object.is_null() => Operation::Delete,
            "" => Operation::Update,
            name => Operation::parse(name).ok_or_else(|| undecidable(format!("{name:?} is not an operation")))?,
        };
        let subject = if object.is_null() { &old_object } else { &object };
        if !subject.is_object() && matches!(operation, Operation::Create | Operation::Update) {
            return Err(undecidable(format!("`request.object` is {}, not an object", object.type_name())));
        }
        let kind = match request.get("kind").filter(|kind| !kind.str_at(&["kind"]).is_empty()) {
            Some(kind) => {
                let [group, version, name] = ["group", "version", "kind"].map(|key| text(kind.field(key)));
                Kind { group, version, name }
            }
            None => Kind::from_object(subject),
        };
        let namespace = match text(request.field("namespace")) {
            _ if kind.matches(&Kind::NAMESPACE) => Text::new(),
            namespace if namespace.is_empty() => text(subject.at(&["metadata", "namespace"])),
            namespace => namespace,
        };
        let subresource = text(request.field("subResource"));
        let dry_run = request.field("dryRun").as_bool() == Some(true);
        let (authorship, owner_selector) = (Authorship::from_managed_fields(&object), None);
        Ok(Self {
            request,
            uid,
            kind,
            operation,
            subresource,
            namespace,
            object,
            old_object,
            dry_run,
            authorship,
            workload: None,
            owner_selector,
            replicas: None,
            first_index: None,
            part: None,
            built: None,
        })
    }

    /// The kind that the client sent, if the API server has converted the object from that.
    pub fn converted_from(&self) -> Option<Kind> {
        let [group, version, name] = ["group", "version", "kind"].map(|key| self.request.str_at(&["requestKind", key]));
        let is_converted = !name.is_empty() && (self.kind.group != group || self.kind.version != version);
        is_converted.then(|| Kind { group: group.into(), version: version.into(), name: name.into() })
    }

    /// The group and the plural name of the resource.
    pub fn resource(&self) -> (&str, &str) {
        let resource = self.request.field("resource");
        (resource.str_at(&["group"]), resource.str_at(&["resource"]))
    }

    /// Whether it is about an object that it does not carry, as a Binding, a Scale, an eviction or an `exec` is.
    pub fn lacks_its_parent(&self) -> bool {
        let is_other_kind = || {
            let (_, plural) = self.resource();
            !plural.is_empty() && plural != self.kind.conventional_resource()
        };
        self.kind.matches(&Kind::BINDING) || (!carries_the_object(&self.subresource) && is_other_kind())
    }

    /// The object that the request is about: the stored one on DELETE.
    pub fn subject(&self) -> &Json {
        if self.object.is_null() { &self.old_object } else { &self.object }
    }

    /// The object's name, or its `generateName` while it has none.
    pub fn name(&self) -> &str {
        let metadata = self.subject().field("metadata");
        let names = [metadata.field("name"), self.request.field("name"), metadata.field("generateName")];
        names.into_iter().filter_map(Json::as_str).find(|name| !name.is_empty()).unwrap_or_default()
    }

    /// The name that `namespaces` is matched against; empty for a cluster-scoped object other than a Namespace.
    pub fn namespace_name(&self) -> &str {
        if self.kind.matches(&Kind::NAMESPACE) { self.name() } else { &self.namespace }
    }

    pub fn user(&self) -> &str {
        self.request.str_at(&["userInfo", "username"])
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.request.at(&["userInfo", "groups"]).items().iter().filter_map(Json::as_str)
    }

    /// The review that the next phase would get if the object were changed to this.
    pub fn with_object(&self, object: Json) -> Self {
        let mut request = self.request.clone();
        request.set_at(&["object"], object.clone());
        Self { request, object, ..self.clone() }
    }

    pub fn with_objects(&self, object: Json, old_object: Json) -> Self {
        let mut review = self.with_object(object);
        if !old_object.is_null() {
            review.request.set_at(&["oldObject"], old_object.clone());
        }
        Self { old_object, ..review }
    }

    /// The review of updating the stored object to this one, by the same user.
    pub fn as_update(&self, object: Json, stored: Json) -> Self {
        let mut review = self.with_objects(object, stored);
        review.request.set_at(&["operation"], Operation::Update.name().into());
        Self { operation: Operation::Update, ..review }
    }

    /// The review of creating this object, by the same user.
    pub fn as_creation_of(&self, object: Json) -> Self {
        let mut review = self.with_object(object);
        review.request.set_at(&["operation"], Operation::Create.name().into());
        review.request.set_at(&["oldObject"], Json::NULL);
        Self { operation: Operation::Create, old_object: Json::NULL, ..review }
    }

    /// `Pod shop/web`, for people.
    pub fn title(&self) -> String {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{separator}{}", self.kind.name, self.namespace, self.name())
    }
}
