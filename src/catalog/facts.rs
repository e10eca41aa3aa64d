//! The questions that the catalog answers about one kind.

use std::sync::LazyLock;

use super::built_in::{self, BuiltInKind};
use super::condition::Condition;
use super::custom::{CustomKind, Version};
use super::definitions::Definitions;
use super::embedded;
use super::kind::Kind;
use super::place::{Place, PodField};
use super::profile::Profile;
use super::schema::Schema;
use super::volume_groups::GroupForm;
use crate::field_path::{OptionalPath, Path};
use crate::json::{Json, Pointer, Text};
use crate::text::closest;

#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    source: &'a Definitions,
    cluster: &'a Definitions,
}

impl<'a> Catalog<'a> {
    /// Only what usher carries.
    pub fn embedded() -> Self {
        static NONE: LazyLock<Definitions> = LazyLock::new(Definitions::default);
        Self { source: &NONE, cluster: &NONE }
    }

    pub fn new(source: &'a Definitions) -> Self {
        Self { source, ..Self::embedded() }
    }

    pub fn with_cluster(self, cluster: &'a Definitions) -> Self {
        Self { cluster, ..self }
    }

    pub fn facts(self, kind: &Kind) -> KindFacts<'a> {
        static NO_PROFILE: LazyLock<Profile> = LazyLock::new(Profile::default);
        let (name, built_in) = (kind.unversioned(), built_in::kind(&kind.group, &kind.name));
        let custom = [self.cluster, self.source].into_iter().find_map(|layer| layer.custom_kinds.get(&name));
        let profile = self.source.profiles.get(&name).or_else(|| embedded::profile(kind)).unwrap_or(&NO_PROFILE);
        KindFacts { kind: kind.clone(), built_in, custom, profile, catalog: self }
    }

    /// One of Kubernetes' types, such as `core.v1.PodSpec`.
    pub fn type_named(self, name: &str) -> Schema<'a> {
        self.root(Json::null()).named(name)
    }

    /// The built-in kinds in which a change outlasts its policy: in an immutable part, or in a template.
    pub fn kinds_that_keep_changes() -> impl Iterator<Item = &'static Kind> {
        let keeps = |profile: &Profile| !profile.immutable.is_empty() || !profile.pods.is_empty();
        embedded::of_kubernetes().iter().filter(move |(_, profile)| keeps(profile)).flat_map(|(kinds, _)| kinds)
    }

    pub fn kind_of_resource(self, group: &str, plural: &str) -> Option<Kind> {
        self.known_kinds().find(|known| known.group == group && self.facts(known).plural() == plural)
    }

    fn known_kinds(self) -> impl Iterator<Item = Kind> {
        let defined = [self.cluster, self.source]
            .into_iter()
            .flat_map(|layer| layer.custom_kinds.keys().chain(layer.profiles.keys()));
        let built_in = built_in::kinds().iter().map(|known| Kind::fixed(known.group, known.name));
        defined.cloned().chain(embedded::operators_kinds().cloned()).chain(built_in)
    }

    /// The known kind of the same group whose name is one slip away from this one's.
    pub fn neighbour_like(self, kind: &Kind) -> Option<Kind> {
        let distance = |known: &Kind| strsim::damerau_levenshtein(&known.name, &kind.name);
        let neighbours = self.known_kinds().filter(|known| known.group == kind.group);
        neighbours.min_by_key(distance).filter(|known| distance(known) == 1)
    }

    /// The known kind of the same name in a group that this one's may be a slip for.
    pub fn kind_like(self, kind: &Kind) -> Option<Kind> {
        let namesakes: Vec<Kind> = self.known_kinds().filter(|known| known.name == kind.name).collect();
        let group = closest(&kind.group, namesakes.iter().map(|known| &*known.group))?;
        let is_slip = kind.group != group && strsim::damerau_levenshtein(group, &kind.group) <= 2;
        namesakes.iter().find(|known| is_slip && known.group == group).cloned()
    }

    fn root(self, schema: &'a Json) -> Schema<'a> {
        Schema::new(schema, false)
            .with_types([self.cluster, self.source].map(|layer| Some(&layer.types).filter(|types| !types.is_empty())))
    }
}

#[derive(Clone)]
pub struct KindFacts<'a> {
    pub kind: Kind,
    built_in: Option<&'static BuiltInKind>,
    custom: Option<&'a CustomKind>,
    profile: &'a Profile,
    catalog: Catalog<'a>,
}

impl<'a> KindFacts<'a> {
    pub fn is_built_in(&self) -> bool {
        self.built_in.is_some()
    }

    /// `None` if it is not known.
    pub fn is_namespaced(&self) -> Option<bool> {
        let defined = self.built_in.map(|kind| kind.is_namespaced).or(self.custom.map(|kind| kind.is_namespaced));
        defined.or(self.profile.is_namespaced)
    }

    /// By convention, unless a CRD or a cluster has said otherwise.
    pub fn plural(&self) -> String {
        self.custom.map_or_else(|| self.kind.conventional_resource(), |kind| kind.plural.to_string())
    }

    /// Empty if they are not known.
    pub fn served_versions(&self) -> Vec<&'a Text> {
        let built_in = self.built_in.iter().flat_map(|kind| kind.versions.fields()).map(|(name, _)| name);
        built_in.chain(self.custom.iter().flat_map(|kind| &kind.versions).map(|version| &version.name)).collect()
    }

    /// Whether converting between its versions changes only `apiVersion`.
    pub fn converts_by_renaming(&self) -> bool {
        self.custom.is_some_and(|kind| kind.converts_by_renaming)
    }

    fn custom_versions(&self) -> impl Iterator<Item = &'a Version> {
        let all = self.custom.into_iter().flat_map(|kind| &kind.versions);
        all.filter(|version| self.kind.version.is_empty() || version.name == self.kind.version)
    }

    /// One for each version that the kind can stand for. A single [`Schema::any`] if none is known.
    pub fn schemas(&self) -> Vec<Schema<'a>> {
        let versions = self.built_in.iter().flat_map(|kind| kind.versions.fields());
        let versions = versions.filter(|(version, _)| self.kind.version.is_empty() || *version == self.kind.version);
        let built_in = versions.filter_map(|(_, name)| name.as_str()).map(|name| self.catalog.type_named(name));
        let schemas: Vec<_> =
            built_in.chain(self.custom_versions().map(|version| self.catalog.root(&version.schema))).collect();
        if schemas.is_empty() { vec![Schema::any()] } else { schemas }
    }

    /// Of an object of exactly this kind and version.
    pub fn schema(&self) -> Schema<'a> {
        if let [only] = self.schemas()[..] { only } else { Schema::any() }
    }

    /// Of what a request for the subresource carries. `None` if the kind is known to have no such subresource.
    pub fn subresource_schemas(&self, name: &str) -> Option<Vec<Schema<'a>>> {
        match (self.built_in, name) {
            (_, "") | (None, "status") => Some(self.schemas()),
            (None, "scale") => Some(vec![self.catalog.type_named("autoscaling.v1.Scale")]),
            (None, _) | (_, "*") => Some(vec![Schema::any()]),
            (Some(kind), _) => {
                let type_name = kind.subresources.get(name)?;
                let is_own = kind.versions.fields().iter().any(|(_, own)| own == type_name);
                Some(if is_own {
                    self.schemas()
                } else {
                    vec![self.catalog.type_named(type_name.as_str().unwrap_or_default())]
                })
            }
        }
    }

    pub fn subresources(&self) -> impl Iterator<Item = &'static str> {
        self.built_in.into_iter().flat_map(|kind| kind.subresources.fields()).map(|(name, _)| &**name)
    }

    /// Whether the API server is known to drop the fields that the schema lacks.
    pub fn schema_is_complete(&self) -> bool {
        self.catalog.cluster.confirmed.as_ref().is_none_or(|kinds| kinds.contains(&self.kind.unversioned()))
    }

    /// Whether the kind describes pods with this field.
    pub fn has_pods_with(&self, field: PodField) -> bool {
        self.profile.pods.iter().any(|layout| layout.has(field))
    }

    /// Whether the policy source has its profile. An embedded one also covers versions that the cluster does not run.
    pub fn has_own_profile(&self) -> bool {
        self.catalog.source.profiles.contains_key(&self.kind.unversioned())
    }

    pub fn has_pods(&self) -> bool {
        !self.profile.pods.is_empty()
    }

    /// The paths of its pod specs.
    pub fn pod_spec_paths(&self) -> Vec<Path> {
        self.profile.pods.iter().map(|layout| layout.spec_path()).collect()
    }

    /// The paths of those that have `containers`.
    pub fn paths_with_containers(&self) -> Vec<Path> {
        self.profile
            .pods
            .iter()
            .filter(|layout| layout.has(PodField::Containers))
            .map(|layout| layout.spec_path())
            .collect()
    }

    pub fn places(&self, object: &Json) -> Vec<Place<'a>> {
        let schema = self.schema_for_places();
        let mut places = Vec::with_capacity(self.profile.pods.len());
        for layout in &self.profile.pods {
            places.extend(layout.roots(object).map(|root| Place { root, layout: Some(layout), schema }));
        }
        places
    }

    /// The place at a path that a step names.
    pub fn place_at(&self, root: Pointer) -> Place<'a> {
        let layout = self.profile.pods.iter().find(|layout| layout.spec_path().leads_to(&root));
        Place { root, layout, schema: self.schema_for_places() }
    }

    /// A built-in kind's places are as its profile says, which spares most reviews the schema.
    fn schema_for_places(&self) -> Schema<'a> {
        if self.is_built_in() { Schema::any() } else { self.schema() }
    }

    /// The kind's one pod template, if it has exactly one that is not the object itself.
    pub fn pod_template(&self) -> Option<Pointer> {
        let [only] = &self.profile.pods[..] else { return None };
        let template = only.path.path.fixed_start();
        (only.is_template && !only.path.path.0.is_empty() && only.path.path.leads_to(&template)).then_some(template)
    }

    /// The paths of its pod templates, apart from the object itself.
    fn template_layouts(&self) -> impl Iterator<Item = &'a OptionalPath> {
        let templates = self.profile.pods.iter().filter(|layout| layout.is_template).map(|layout| &layout.path);
        templates.filter(|template| !template.path.0.is_empty())
    }

    pub fn template_paths(&self) -> Vec<&'a Path> {
        self.template_layouts().map(|template| &template.path).collect()
    }

    pub fn templates(&self, object: &Json) -> Vec<Pointer> {
        self.template_layouts().flat_map(|template| template.locate(object, &Pointer::default())).collect()
    }

    pub fn has_immutable_parts(&self) -> bool {
        !self.profile.immutable.is_empty() || self.custom_versions().any(|version| !version.immutable.is_empty())
    }

    /// The parts that the API server, the CRD or the operator keeps from changing.
    pub fn immutable_parts(&self, stored: &Json) -> Vec<Pointer> {
        let mut parts = locate(&self.profile.immutable, stored, stored);
        parts.extend(self.custom_versions().flat_map(|version| &version.immutable).map(Path::fixed_start));
        parts
    }

    /// The fields that an update may change freely, within the immutable parts or outside them.
    pub fn changeable_parts(&self, stored: &Json, update: &Json) -> Vec<Pointer> {
        locate(&self.profile.changeable, stored, update)
    }

    /// The fields within the immutable parts that an update may add to.
    pub fn growing_parts(&self, stored: &Json, update: &Json) -> Vec<Pointer> {
        locate(&self.profile.growing, stored, update)
    }

    /// Whether it is done, or kept only for a rollback.
    pub fn is_finished(&self, object: &Json) -> bool {
        self.profile.finished.iter().any(|condition| condition.holds(object))
    }

    pub fn takes_volume_groups(&self) -> bool {
        !self.profile.volume_groups.is_empty()
    }

    /// A kind that knows no such `format` takes its usual form.
    pub fn volume_group_form(&self, object: &Json, format: Option<&str>) -> Option<&'a GroupForm> {
        let find = |format| {
            self.profile.volume_groups.iter().find(|rule| rule.format.as_deref() == format && rule.when.holds(object))
        };
        find(format).or_else(|| find(None)).map(|rule| &rule.form)
    }

    /// The fields that any form of its volume groups is written to.
    pub fn volume_group_fields(&self) -> Vec<Pointer> {
        let fields = self.profile.volume_groups.iter().flat_map(|rule| match &rule.form {
            GroupForm::List(list) => std::slice::from_ref(&list.field),
            GroupForm::NameOrPattern(fields) => fields,
            GroupForm::Unsupported(_) | GroupForm::LeaveAlone => &[],
        });
        fields.cloned().collect()
    }
}

/// The conditions are about the stored object.
fn locate(parts: &[(Condition, OptionalPath)], stored: &Json, object: &Json) -> Vec<Pointer> {
    let parts = parts.iter().filter(|(condition, _)| condition.holds(stored));
    parts.flat_map(|(_, path)| path.locate(object, &Pointer::default())).collect()
}
