//! The review that the API server would send for a manifest. Every command, and the preview of a workload's pods,
//! builds its requests here.

use std::sync::Arc;

use super::{Context, PolicySet};
use crate::catalog::requests::{SYSTEM_NAMESPACES, why_never_sent};
use crate::catalog::{Kind, Schema, plugins, workloads};
use crate::json::{Json, Text};
use crate::review::{Authorship, Built, Operation, Review, ReviewError, string_data};

/// These stand for what the API server generates.
const UID: &str = "00000000-0000-0000-0000-000000000000";
const NAME_SUFFIX: &str = "00000";

/// The parts of a request that a manifest does not hold.
#[derive(Clone, Default)]
pub struct RequestBuilder {
    /// For an object that names none; `default` if this is empty too.
    pub namespace: Text,
    /// By default UPDATE if there is an old object, else CREATE.
    pub operation: Option<Operation>,
    pub old_object: Option<Json>,
    pub user: Text,
    pub groups: Vec<Text>,
    /// The namespaces that the registration leaves out, besides the system's.
    pub excluded_namespaces: Vec<String>,
    /// Whether the object comes from a cluster, and so has been through the API server already.
    pub is_stored: bool,
    /// Whether the caller fetches the other versions that policies name, so that nothing needs converting.
    pub has_other_versions: bool,
}

impl RequestBuilder {
    /// The request by which an object was probably created.
    pub fn by_creator_of(object: &Json) -> Self {
        Self { user: workloads::creator_of(object).into(), ..Self::default() }
    }

    /// The review of a manifest, or the one that an AdmissionReview document holds.
    pub fn review(&self, manifest: &Json, policies: &PolicySet, context: &Context) -> Result<Review, ReviewError> {
        let kind = Kind::from_object(manifest);
        if kind.name == "AdmissionReview" && manifest.get("request").is_some() {
            return Review::from_request(manifest.field("request").clone());
        }
        let (catalog, old) = (policies.catalog(context), self.old_object.as_ref());
        let facts = catalog.facts(&kind);
        // Of an unknown kind, only a stored object shows that it has no namespace.
        let own_namespace = manifest.str_at(&["metadata", "namespace"]);
        let is_namespaced = facts.is_namespaced().unwrap_or(!self.is_stored || !own_namespace.is_empty());
        let choices = [own_namespace, &self.namespace, "default"];
        let namespace = choices.into_iter().find(|name| is_namespaced && !name.is_empty()).unwrap_or_default();

        let operation = self.operation.unwrap_or(if old.is_some() { Operation::Update } else { Operation::Create });
        let old = old.unwrap_or(manifest);
        // An old object that is only a manifest has to be given what its creation added, and an apply keeps that.
        let runs_plugins =
            !self.is_stored && (operation == Operation::Create || old.at(&["metadata", "uid"]).is_null());
        let with_defaults = |manifest: &Json| {
            let mut object = if kind.matches(&Kind::SECRET) {
                string_data::merged(manifest, Json::null())
            } else {
                manifest.clone()
            };
            match namespace {
                "" => drop(object.remove_at(&["metadata", "namespace"])),
                _ => drop(object.set_at(&["metadata", "namespace"], namespace.into())),
            }
            if self.is_stored { object } else { policies.schema_for_defaults(&kind, context).as_stored(&object) }
        };
        let as_sent = |defaulted: &Json| policies.after_plugins(&kind, defaulted.clone(), runs_plugins, context);
        let defaulted = with_defaults(manifest);
        let (object, old_object) = match operation {
            Operation::Create | Operation::Connect => (as_sent(&defaulted), Json::NULL),
            Operation::Update => (as_sent(&defaulted), as_sent(&with_defaults(old))),
            Operation::Delete => (Json::NULL, as_sent(&with_defaults(old))),
        };
        let (kind_field, resource) = (kind.to_group_version_kind(), group_version_resource(&kind, &facts.plural()));
        let names = [("name", manifest.str_at(&["metadata", "name"])), ("namespace", namespace)];
        let names = names.into_iter().filter(|(_, name)| !name.is_empty()).map(|(key, name)| (key, name.into()));
        let fields = [
            ("uid", UID.into()),
            ("kind", kind_field.clone()),
            ("resource", resource.clone()),
            ("requestKind", kind_field),
            ("requestResource", resource),
            ("operation", operation.name().into()),
            ("userInfo", self.user_info()),
            ("object", object),
            ("oldObject", old_object),
            ("dryRun", false.into()),
        ];
        let review = Review::from_request(Json::object(fields.into_iter().chain(names)))?;
        let built = Built {
            manifest: manifest.clone(),
            defaulted: defaulted.clone(),
            runs_plugins,
            needs_conversions: !self.has_other_versions,
            why_not_sent: self.why_not_sent(&review),
        };
        Ok(Review { authorship: Authorship::Manifest(defaulted), built: Some(Arc::new(built)), ..review })
    }

    fn why_not_sent(&self, review: &Review) -> Option<String> {
        let name = review.namespace_name();
        if SYSTEM_NAMESPACES.contains(&name) || self.excluded_namespaces.iter().any(|excluded| excluded == name) {
            return Some(format!("usher is not registered for the namespace {name}"));
        }
        why_never_sent(&review.kind, &self.user, !review.namespace.is_empty()).map(String::from)
    }

    /// With the groups that the API server adds for such a user.
    fn user_info(&self) -> Json {
        let mut groups: Vec<Json> = self.groups.iter().cloned().map(Json::from).collect();
        if let Some((namespace, _)) =
            self.user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'))
        {
            groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}").into()]);
        }
        groups.push("system:authenticated".into());
        Json::object([("username", self.user.clone().into()), ("groups", groups.into())])
    }
}

fn group_version_resource(kind: &Kind, name: &str) -> Json {
    Json::object([
        ("group", kind.group.clone().into()),
        ("version", kind.version.clone().into()),
        ("resource", name.into()),
    ])
}

impl PolicySet {
    /// Without Rego and paths, policies see only a pod's placement, and filling in the rest would double the time.
    fn reads_only_placement_of(&self, kind: &Kind, context: &Context) -> bool {
        !self.names_fields() && !context.counts_room && kind.matches(&Kind::POD)
    }

    fn schema_for_defaults<'a>(&'a self, kind: &Kind, context: &'a Context) -> Schema<'a> {
        if self.reads_only_placement_of(kind, context) {
            Schema::any()
        } else {
            self.catalog(context).facts(kind).schema()
        }
    }

    /// A plugin whose objects cannot be listed adds nothing.
    fn after_plugins(&self, kind: &Kind, mut object: Json, runs_all: bool, context: &Context) -> Json {
        let list = |kind: &Kind, namespace: &str| {
            context
                .cluster
                .list(kind, namespace)
                .unwrap_or_default()
                .iter()
                .map(|object| object.json().clone())
                .collect()
        };
        match runs_all {
            true if self.reads_only_placement_of(kind, context) => {
                plugins::add_placement(&mut object, self.catalog(context), &list)
            }
            true => plugins::admit(kind, &mut object, self.catalog(context), &list),
            false if kind.matches(&Kind::POD) => plugins::add_default_tolerations(&mut object),
            false => {}
        }
        object
    }

    /// The review that follows a change: the API server fills in defaults and runs its plugins again.
    pub fn review_after_change(&self, review: &Review, object: &Json, context: &Context) -> Review {
        let Some(built) = &review.built else { return review.with_object(object.clone()) };
        let defaulted = self.schema_for_defaults(&review.kind, context).as_stored(object);
        let runs_plugins = built.runs_plugins && review.operation == Operation::Create;
        review.with_object(self.after_plugins(&review.kind, defaulted, runs_plugins, context))
    }

    /// The review that validating webhooks get, once mutation is over.
    pub(super) fn review_for_validation(&self, review: &Review, context: &Context) -> Option<Review> {
        review.built.as_ref().filter(|built| built.runs_plugins && review.operation == Operation::Create)?;
        let mut object = review.object.clone();
        if object.str_at(&["metadata", "name"]).is_empty() && !review.name().is_empty() {
            object.set_at(&["metadata", "name"], format!("{}{NAME_SUFFIX}", review.name()).into());
        }
        if self.reads_only_placement_of(&review.kind, context) {
            return Some(review.with_object(object));
        }
        object.set_at(&["metadata", "uid"], UID.into());
        object.set_at(&["metadata", "creationTimestamp"], format!("{:.0}", context.now).into());
        let facts = self.catalog(context).facts(&review.kind);
        // Only a node may bring its own status.
        if facts.subresources().any(|name| name == "status") && !review.kind.matches(&Kind::NODE) {
            let empty = facts.schema().field("status").map(|status| status.as_stored(&Json::empty_object()));
            object.set_at(&["status"], empty.unwrap_or_default());
        }
        facts.schema().prepare_for_create(&mut object);
        if review.kind.matches(&Kind::POD) {
            object.set_at(&["status", "qosClass"], plugins::quality_of_service(&review.object).into());
        }
        Some(review.with_object(object))
    }
}

/// The review of the same request in another version, as if that had the same fields.
pub fn renamed_to(review: &Review, kind: &Kind) -> Review {
    let renamed = |object: &Json| {
        let mut object = object.clone();
        if object.is_object() {
            object.set_at(&["apiVersion"], kind.api_version().into());
        }
        object
    };
    let mut converted = review.with_object(renamed(&review.object));
    (converted.kind, converted.old_object) = (kind.clone(), renamed(&review.old_object));
    converted.request.set_at(&["oldObject"], converted.old_object.clone());
    converted.request.set_at(&["kind"], kind.to_group_version_kind());
    converted.request.set_at(&["resource"], group_version_resource(kind, review.resource().1));
    converted
}
