//! The review that the API server would send for a manifest.

use super::{Authorship, Operation, Review, ReviewError, controller_of, is_marked_as_mirror, string_data};
use crate::json::{Json, Text};
use crate::kind::Kind;
use crate::scheduling::Toleration;

const TOLERATIONS: &[&str] = &["spec", "tolerations"];

/// The parts of a request that a manifest does not hold.
#[derive(Clone, Default)]
pub struct Synthetic {
    /// For an object that names none; `default` if this is empty too.
    pub namespace: Text,
    /// By default UPDATE if there is an old object, else CREATE.
    pub operation: Option<Operation>,
    pub old_object: Option<Json>,
    pub user: Text,
    pub groups: Vec<Text>,
}

impl Synthetic {
    /// The request by which a stored object was probably created. Only the DaemonSet controller and the nodes can be
    /// told from the object, and only they make a difference to the engine.
    pub fn by_creator_of(object: &Json) -> Self {
        let user = match controller_of(object).map(|owner| owner.str_at(&["kind"])) {
            _ if is_marked_as_mirror(object) => {
                format!("system:node:{}", object.str_at(&["spec", "nodeName"]))
            }
            Some("DaemonSet") => "system:serviceaccount:kube-system:daemon-set-controller".into(),
            Some("ReplicationController") => "system:serviceaccount:kube-system:replication-controller".into(),
            Some(kind @ ("ReplicaSet" | "StatefulSet" | "Job" | "CronJob" | "Deployment")) => {
                format!("system:serviceaccount:kube-system:{}-controller", kind.to_lowercase())
            }
            _ => String::new(),
        };
        Self { user: user.into(), ..Self::default() }
    }

    /// The review of a manifest, or the one that an AdmissionReview document holds.
    pub fn review(&self, manifest: &Json) -> Result<Review, ReviewError> {
        let kind = Kind::from_object(manifest);
        if kind.name == "AdmissionReview" && manifest.get("request").is_some() {
            return Review::from_request(manifest.field("request").clone());
        }
        let namespace = self.namespace_of(&kind, manifest);
        let as_sent = |manifest: &Json| with_defaults(manifest, &kind, &namespace);
        let old = self.old_object.as_ref();
        let operation = self.operation.unwrap_or(if old.is_some() { Operation::Update } else { Operation::Create });
        let (object, old_object) = match operation {
            Operation::Create | Operation::Connect => (as_sent(manifest), Json::NULL),
            Operation::Update => (as_sent(manifest), as_sent(old.unwrap_or(manifest))),
            Operation::Delete => (Json::NULL, as_sent(old.unwrap_or(manifest))),
        };
        let in_group = |key, name: Json| {
            Json::object([("group", kind.group.clone().into()), ("version", kind.version.clone().into()), (key, name)])
        };
        let (kind_field, resource) =
            (in_group("kind", kind.name.clone().into()), in_group("resource", kind.conventional_resource().into()));
        let names = [("name", manifest.str_at(&["metadata", "name"])), ("namespace", &*namespace)];
        let names = names.into_iter().filter(|(_, name)| !name.is_empty()).map(|(key, name)| (key, name.into()));
        let fields = [
            ("uid", "00000000-0000-0000-0000-000000000000".into()),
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
        Ok(Review { authorship: Authorship::Manifest(manifest.clone()), ..review })
    }

    /// A kind that usher does not know counts as namespaced.
    fn namespace_of(&self, kind: &Kind, manifest: &Json) -> String {
        let choices = [manifest.str_at(&["metadata", "namespace"]), &self.namespace, "default"];
        let is_namespaced = kind.known().is_none_or(|known| known.is_namespaced);
        choices.into_iter().find(|name| is_namespaced && !name.is_empty()).unwrap_or_default().into()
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

/// What the API server adds before webhooks run, as far as placement and a Secret's data depend on it.
fn with_defaults(manifest: &Json, kind: &Kind, namespace: &str) -> Json {
    let mut object =
        if kind.matches(&Kind::SECRET) { string_data::merged(manifest, Json::null()) } else { manifest.clone() };
    if !namespace.is_empty() {
        object.set_at(&["metadata", "namespace"], namespace.into());
    }
    let missing = missing_tolerations(manifest);
    if kind.matches(&Kind::POD)
        && !missing.is_empty()
        && (manifest.at(TOLERATIONS).is_array() || manifest.at(TOLERATIONS).is_null())
    {
        object.set_at(TOLERATIONS, manifest.at(TOLERATIONS).items().iter().chain(missing).cloned().collect());
    }
    object
}

/// The API server's test for these looks at key and effect only.
fn missing_tolerations(pod: &Json) -> Vec<&'static Json> {
    let is_missing = |default: &&Json| {
        let key = Toleration::from_json(default).key;
        let mut present = pod.at(TOLERATIONS).items().iter().map(Toleration::from_json);
        !present.any(|own| ["", key].contains(&own.key) && ["", "NoExecute"].contains(&own.effect))
    };
    Toleration::defaults().iter().filter(is_missing).collect()
}

/// The result of a manifest's review without what [`Synthetic::review`] added, so that it differs from the manifest
/// by the policies' changes alone. A default that a policy has changed stays.
pub fn without_defaults(result: &Json, manifest: &Json) -> Json {
    let is_secret = Kind::from_object(manifest).matches(&Kind::SECRET);
    let mut object = if is_secret { string_data::spelled_as(manifest, result) } else { result.clone() };
    match manifest.field("metadata").get("namespace") {
        Some(namespace) => drop(object.set_at(&["metadata", "namespace"], namespace.clone())),
        None => drop(object.remove_at(&["metadata", "namespace"])),
    }
    if manifest.get("metadata").is_none() && object.field("metadata").is_unset() {
        object.remove_at(&["metadata"]);
    }
    let added = missing_tolerations(manifest);
    if Kind::from_object(manifest).matches(&Kind::POD)
        && result.at(TOLERATIONS).items().iter().any(|each| added.contains(&each))
    {
        let rest: Json = result.at(TOLERATIONS).items().iter().filter(|each| !added.contains(each)).cloned().collect();
        match manifest.field("spec").get("tolerations") {
            None if rest.is_unset() => drop(object.remove_at(TOLERATIONS)),
            Some(own) if own.is_unset() && rest.is_unset() => drop(object.set_at(TOLERATIONS, own.clone())),
            _ => drop(object.set_at(TOLERATIONS, rest)),
        }
    }
    object
}
