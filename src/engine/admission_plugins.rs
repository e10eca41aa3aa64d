//! Telling what Kubernetes' own admission plugins have put on an object from what its author asks for. An allow-list is
//! only about the latter, and a step's default beats the former.

use super::run::Run;
use crate::catalog::plugins::TOLERATIONS;
use crate::catalog::{Kind, PodField, plugins, pod_spec};
use crate::json::{Json, PatchOperation, Pointer, Text, diff};
use crate::review::{Authorship, Operation};
use crate::scheduling::Toleration;

const NODE_SELECTOR: &[&str] = &["spec", "nodeSelector"];

impl Run<'_> {
    /// The values at or under this field of a new object that a plugin has filled in.
    pub fn filled_by_plugins(&self, object: &Json, field: &Pointer) -> Vec<Pointer> {
        let (kind, authorship) = (&self.review.kind, &self.review.authorship);
        let is_written = |part: &Pointer| authorship.has_written(object, part);
        let is_unwritten =
            |part: &Pointer| field.contains(part) && part.get(object).is_some() && is_written(part) == Some(false);
        if self.review.operation != Operation::Create {
            return Vec::new();
        }
        // An earlier webhook's choice has no manager either, so the class has to be the default one, as far as is known.
        let is_default_class = |rule: &&plugins::DefaultClass| {
            let class = || self.context.cluster.get(&rule.class, "", object.str_at(rule.field));
            rule.kind.matches(kind)
                && is_unwritten(&Pointer::fixed(rule.field))
                && class().map_or(true, |class| class.is_some_and(|class| rule.is_default(class.json())))
        };
        let mut parts = Vec::from_iter(
            plugins::DEFAULT_CLASSES.iter().filter(is_default_class).map(|rule| Pointer::fixed(rule.field)),
        );
        if kind.matches(&Kind::POD) {
            let account = Pointer::fixed(plugins::ACCOUNT_NAME);
            parts.extend(
                (is_unwritten(&account) && object.str_at(plugins::ACCOUNT_NAME) == plugins::DEFAULT_ACCOUNT)
                    .then_some(account),
            );
            let amounts = plugins::amounts_under_a_limit_range(object, field).into_iter();
            let amounts =
                amounts.filter(|(container, amount)| is_unwritten(amount) && is_written(container) == Some(true));
            parts.extend(amounts.map(|(_, amount)| amount));
        }
        parts
    }

    /// A new pod without what plugins have derived from values that the steps have since changed. The API server runs
    /// its plugins again after a change, but they only add.
    pub fn without_outdated_plugin_values(&self, mut pod: Json) -> Json {
        let received = &self.review.object;
        if !self.set.names_fields()
            || !self.review.kind.matches(&Kind::POD)
            || self.review.operation != Operation::Create
        {
            return pod;
        }
        let [priority, ..] = &plugins::DEFAULT_CLASSES;
        let [has_new_class, has_new_account, has_new_automount] =
            [priority.field, plugins::ACCOUNT_NAME, plugins::AUTOMOUNT].map(|keys| pod.at(keys) != received.at(keys));
        let is_unwritten = |field: &Pointer| self.review.authorship.has_written(received, field) == Some(false);
        for keys in plugins::FROM_THE_PRIORITY_CLASS.into_iter().filter(|_| has_new_class) {
            if pod.at(keys) == received.at(keys) {
                pod.remove_at(keys);
            }
        }
        let is_unmounted = has_new_automount && pod.at(plugins::AUTOMOUNT).as_bool() == Some(false);
        if (has_new_account || is_unmounted)
            && plugins::token_volume(received).is_some_and(|volume| is_unwritten(&volume))
        {
            plugins::remove_token(&mut pod);
        }
        let secrets = Pointer::fixed(plugins::PULL_SECRETS);
        if has_new_account && secrets.get(received).is_some() && is_unwritten(&secrets) {
            let account = self.context.cluster.existing(
                &plugins::SERVICE_ACCOUNT,
                &self.review.namespace,
                received.str_at(plugins::ACCOUNT_NAME),
            );
            let account = account.unwrap_or_default();
            let is_other = |secret: &&Json| !account.field("imagePullSecrets").items().contains(secret);
            let others: Json = secrets.read(&pod).items().iter().filter(is_other).cloned().collect();
            secrets.put(&mut pod, Some(others).filter(|others| !others.is_unset()));
        }
        pod
    }

    /// Whether all that the steps have done is to take away what the API server fills in again.
    pub fn is_undone_by_the_api_server(&self, received: &Json, changed: &Json) -> bool {
        let (kind, is_new) = (&self.review.kind, self.review.operation == Operation::Create);
        let filled = |object: &Json| {
            let mut object = self.facts.schema().as_stored(object);
            if is_new && kind.matches(&Kind::POD) {
                plugins::add_default_tolerations(&mut object);
                plugins::mount_token(&mut object);
            }
            object
        };
        let has_lost_something =
            || diff(received, changed).iter().any(|change| !matches!(change, PatchOperation::Add(..)));
        self.set.names_fields() && has_lost_something() && filled(changed) == *received
    }

    /// Whether all entries of this list of a new pod are those that plugins give every pod. Their content says so, since
    /// a client can write `managedFields`.
    pub fn has_only_entries_of_plugins(&self, pod: &Json, list: &Pointer) -> bool {
        let are_defaults = *list == Pointer::fixed(TOLERATIONS)
            && (0..list.read(pod).items().len()).all(|index| self.is_default_toleration(pod, index));
        self.review.kind.matches(&Kind::POD) && (are_defaults || plugins::holds_only_the_token(pod, list))
    }

    /// The object without the mounts of the volumes that steps have removed, for which the API server would refuse it.
    pub fn without_dangling_mounts(&self, received: &Json, mut object: Json) -> Json {
        if self.set.names_fields() && self.facts.has_pods() {
            for place in self.facts.places(received).into_iter().filter(|place| place.has(PodField::Containers)) {
                pod_spec::remove_dangling_mounts(received, &mut object, &place.root);
            }
        }
        object
    }

    /// Whether this entry of the pod's tolerations is one of the API server's two defaults.
    pub fn is_default_toleration(&self, pod: &Json, index: usize) -> bool {
        let is_pod = self.review.kind.matches(&Kind::POD);
        is_pod
            && Toleration::is_default(
                pod.at(TOLERATIONS).items(),
                index,
                self.review.authorship.has_written(pod, &Pointer::fixed(TOLERATIONS)),
            )
    }

    /// Drops the pod's tolerations that a plugin adds. The cluster is read only while some are left.
    pub fn drop_tolerations_of_plugins(&self, pod: &Json, allowed: &[Json], suspects: &mut Vec<Json>) {
        if let Some(added) = self.unwritten(pod, TOLERATIONS) {
            suspects.retain(|entry| !added.items().contains(entry));
        }
        // The defaults follow the client's own entries. Where the allow-list gives their seconds, those hold.
        let own = usize::from(self.review.authorship.has_written(pod, &Pointer::fixed(TOLERATIONS)) == Some(true));
        let is_default = |entry: &&Json| {
            let entry = Toleration::from_json(entry);
            entry.resembles_a_default() && !allowed.iter().any(|each| Toleration::from_json(each).covers(&entry))
        };
        let sources: [&dyn Fn() -> Vec<Json>; 4] = [
            &|| pod.at(TOLERATIONS).items().iter().skip(own).filter(is_default).cloned().collect(),
            &|| plugins::tolerations_for_resources(pod),
            &|| self.runtime_class(pod).at(&["scheduling", "tolerations"]).items().to_vec(),
            &|| {
                Json::parse(self.namespace_annotation(plugins::NAMESPACE_TOLERATIONS))
                    .unwrap_or_default()
                    .items()
                    .iter()
                    .map(as_go_reads)
                    .collect()
            },
        ];
        for source in sources {
            let added = if suspects.is_empty() { return } else { source() };
            suspects.retain(|entry| {
                !added.iter().any(|each| Toleration::from_json(each).permits(&Toleration::from_json(entry)))
            });
        }
    }

    /// The same for the entries of its node selector.
    pub fn drop_selectors_of_plugins(&self, pod: &Json, suspects: &mut Vec<(Text, Json)>) {
        let of_namespace = || {
            let annotation = self.namespace_annotation(plugins::NAMESPACE_SELECTOR);
            let pairs = annotation.split(',').filter_map(|pair| pair.split_once('='));
            Json::object(pairs.map(|(key, value)| (key.trim(), value.trim().into())))
        };
        let sources: [&dyn Fn() -> Json; 3] = [
            &|| self.unwritten(pod, NODE_SELECTOR).unwrap_or_default(),
            &|| self.runtime_class(pod).at(&["scheduling", "nodeSelector"]).clone(),
            &of_namespace,
        ];
        for source in sources {
            let added = if suspects.is_empty() { return } else { source() };
            suspects.retain(|(key, value)| added.get(key) != Some(value));
        }
    }

    /// The field, if no client has written any of it. That also covers what a plugin's configuration file adds.
    fn unwritten(&self, pod: &Json, keys: &[&str]) -> Option<Json> {
        let stored = &self.review.old_object;
        let (authorship, object) = match self.review.operation {
            Operation::Create => (self.review.authorship.clone(), pod),
            _ => (Authorship::from_managed_fields(stored), stored),
        };
        (authorship.has_written(object, &Pointer::from_keys(keys)) == Some(false)).then(|| object.at(keys).clone())
    }

    /// Null if it cannot be read: the entry that it might have excused is then refused as the author's.
    fn runtime_class(&self, pod: &Json) -> Json {
        let name = Some(pod.str_at(&["spec", "runtimeClassName"])).filter(|name| !name.is_empty());
        name.and_then(|name| self.context.cluster.existing(&Kind::RUNTIME_CLASS, "", name).ok()).unwrap_or_default()
    }

    fn namespace_annotation(&self, key: &str) -> String {
        let namespace = self.namespace().ok().flatten();
        namespace.map(|namespace| namespace.str_at(&["metadata", "annotations", key]).into()).unwrap_or_default()
    }
}

/// Go matches the names of JSON fields in any case.
fn as_go_reads(toleration: &Json) -> Json {
    let field = |name: &'static str| {
        let (_, value) = toleration.fields().iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some((name, value.clone()))
    };
    Json::object(["key", "operator", "value", "effect", "tolerationSeconds"].into_iter().filter_map(field))
}
