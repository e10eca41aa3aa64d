//! ExpansionTemplates: the workloads that constraints judge by their pods.

use super::constraint::ACTIONS;
use super::fields::{at, given, kind, required};
use super::matcher::{kinds_applied_to, may_exist};
use crate::catalog::workloads::{INDIRECT_OWNERS, WORKLOADS};
use crate::catalog::{Catalog, Kind};
use crate::json::{Json, Pointer, Text};
use crate::policy::Mode;
use crate::reader::Reader;
use crate::yaml::Node;

pub struct Expansion {
    pub name: Text,
    apply_to: Vec<Kind>,
    template_source: Pointer,
    generated: Kind,
    /// Replaces the constraints' own.
    action: Option<Mode>,
}

impl Expansion {
    pub fn read(reader: &mut Reader<'_>, document: &Node) -> Option<Self> {
        let spec = required(reader, document, &["spec"])?;
        let fields = ["applyTo", "templateSource", "generatedGVK", "enforcementAction"];
        reader.fields(spec, "an ExpansionTemplate's `spec`", &fields)?;
        let apply_to = required(reader, spec, &["applyTo"]).map(|list| reader.filled_list(list, read_kinds).concat());
        let source = required(reader, spec, &["templateSource"]).and_then(|path| reader.text(path));
        let generated = required(reader, spec, &["generatedGVK"]).and_then(|node| kind(reader, node, "`generatedGVK`"));
        let action = given(spec, "enforcementAction").filter(|action| action.to_json() != "".into());
        Some(Self {
            action: action.and_then(|name| reader.choice(name, "action", &ACTIONS)),
            name: required(reader, document, &["metadata", "name"]).and_then(|name| reader.text(name))?,
            apply_to: apply_to?,
            template_source: Pointer::from_keys(&Vec::from_iter(source?.split('.'))),
            generated: generated?,
        })
    }

    /// Also checks that it leads from built-in workloads to their pods, as usher previews nothing else in admission.
    pub fn read_for_workloads(reader: &mut Reader<'_>, document: &Node) -> Option<Self> {
        let expansion = Self::read(reader, document)?;
        let Self { apply_to, template_source, generated, .. } = &expansion;
        let span_of = |key| &at(document, &["spec", key]).unwrap_or(document).span;
        // `groups: [apps, batch]` with `kinds: [Deployment, Job]` also lists pairs that nobody means.
        let is_meant = |kind: &&Kind| may_exist(kind) || !WORKLOADS.iter().any(|workload| workload.name == kind.name);
        for kind in apply_to.iter().filter(is_meant) {
            let template_of = |kind: &Kind| Catalog::embedded().facts(kind).pod_template();
            let is_its_own = |(owner, made): &(Kind, Kind)| owner.matches(kind) && made.matches(generated);
            let path_to_pods = if generated.matches(&Kind::POD) {
                Some(template_source.clone())
            } else {
                let within = INDIRECT_OWNERS.iter().any(is_its_own).then(|| template_of(generated)).flatten();
                within.map(|within| template_source.join(&within))
            };
            if !WORKLOADS.iter().any(|workload| workload.is(&kind.group, &kind.name)) {
                let help = "take it out; its pods are still judged when they are made";
                reader.error_with_help(span_of("applyTo"), format!("{kind} is not a built-in workload"), help);
            } else if path_to_pods.is_none() {
                reader.error(span_of("generatedGVK"), format!("a {kind} makes no {generated}"));
            } else if path_to_pods != template_of(kind) {
                let message = format!("this is not where a {kind} describes its {generated}");
                reader.error(span_of("templateSource"), message);
            }
        }
        Some(expansion)
    }

    /// What gator makes of an object, if this applies to it.
    pub fn expand(&self, parent: &Json) -> Result<Option<Json>, String> {
        let (kind, name) = (Kind::from_object(parent), parent.str_at(&["metadata", "name"]));
        if !self.apply_to.contains(&kind) {
            return Ok(None);
        }
        let template = self.template_source.get(parent).filter(|template| template.is_object());
        let mut object = template.ok_or_else(|| format!("the {kind} has no `{}`", self.template_source))?.clone();
        let owner = [("apiVersion", kind.api_version().into()), ("kind", kind.name.into()), ("name", name.into())];
        object.set_at(&["apiVersion"], self.generated.api_version().into());
        object.set_at(&["kind"], self.generated.name.clone().into());
        object.set_at(&["metadata", "name"], format!("{name}-{}", self.generated.name).to_lowercase().into());
        object.set_at(&["metadata", "ownerReferences"], vec![Json::object(owner)].into());
        if let Some(namespace) = parent.field("metadata").get("namespace") {
            object.set_at(&["metadata", "namespace"], namespace.clone());
        }
        Ok(Some(object))
    }
}

fn read_kinds(reader: &mut Reader<'_>, entry: &Node) -> Option<Vec<Kind>> {
    reader.fields(entry, "an entry of `applyTo`", &["groups", "versions", "kinds"])?;
    kinds_applied_to(reader, entry)
}

/// The ExpansionTemplates of one policy source.
#[derive(Default)]
pub struct Expansions(pub Vec<Expansion>);

impl Expansions {
    pub fn cover(&self, workload: &Kind) -> bool {
        self.mode(workload, Mode::Enforce).is_some()
    }

    pub fn cover_any(&self) -> bool {
        WORKLOADS.iter().any(|workload| self.cover(workload))
    }

    /// The mode in which a constraint with this mode of its own judges the workload; `None` if it does not.
    pub fn mode(&self, workload: &Kind, own: Mode) -> Option<Mode> {
        let applying = self.0.iter().filter(|each| each.apply_to.iter().any(|kind| kind.matches(workload)));
        let mode_by = |each: &Expansion| match &each.generated {
            generated if generated.matches(&Kind::POD) => Some(each.action.unwrap_or(own)),
            job if INDIRECT_OWNERS.iter().any(|(owner, made)| owner.matches(workload) && made.matches(job)) => {
                self.mode(job, own)
            }
            _ => None,
        };
        applying.filter_map(mode_by).min()
    }
}
