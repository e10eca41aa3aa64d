//! Goes through the objects that admission would see, in a cluster or among manifests.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::catalog::requests::{SYSTEM_NAMESPACES, is_pod_request};
use crate::catalog::{Catalog, Kind};
use crate::cli::inputs::ExclusionArgs;
use crate::cli::output;
use crate::cluster::Live;
use crate::manifest::Manifest;
use crate::stored::StoredObject;

#[derive(clap::Args)]
pub struct SurveyArgs {
    /// Look at this namespace only; also the namespace of manifests that name none
    #[arg(short, long, value_name = "NAME", env = "USHER_ONLY_NAMESPACE")]
    pub namespace: Option<String>,
    /// Look at this kind only, such as Pod or k6.io/TestRun; may be repeated [default: those that policies match]
    #[arg(long, value_name = "KIND", env = "USHER_KIND", value_delimiter = ',', value_parser = Kind::parse)]
    pub kind: Vec<Kind>,
    #[command(flatten)]
    exclusions: ExclusionArgs,
    #[arg(skip)]
    has_noted: Cell<bool>,
}

pub enum Objects {
    Live(Arc<Live>),
    Given(Vec<Manifest>),
}

impl SurveyArgs {
    /// Visits the objects that are neither excluded nor history. Of a cluster, it lists the `matched` kinds.
    pub fn for_each(
        &self,
        objects: &Objects,
        matched: Vec<Kind>,
        catalog: Catalog<'_>,
        mut visit: impl FnMut(&StoredObject, &ProgressBar) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let excluded = self.exclusions.namespaces(if let Objects::Live(live) = objects { Some(live) } else { None });
        let excluded: Vec<&str> = excluded.iter().map(String::as_str).chain(SYSTEM_NAMESPACES).collect();
        let only = self.namespace.as_deref().unwrap_or_default();
        if excluded.contains(&only) && !self.has_noted.replace(true) {
            output::note(&format!("note: admission leaves out the namespace {only}, so its objects are not judged"));
        }
        let mut consider = |subject: StoredObject, bar: &ProgressBar| {
            let namespace = subject.metadata(if subject.kind.matches(&Kind::NAMESPACE) { "name" } else { "namespace" });
            let is_elsewhere =
                !only.is_empty() && namespace != only && (!namespace.is_empty() || matches!(objects, Objects::Live(_)));
            let is_other_kind = !self.kind.is_empty() && !self.kind.iter().any(|kind| kind.matches(&subject.kind));
            let is_left_out =
                is_elsewhere || is_other_kind || excluded.contains(&namespace) || subject.is_history(catalog);
            if is_left_out { Ok(()) } else { visit(&subject, bar) }
        };
        match objects {
            Objects::Given(all) => all
                .iter()
                .try_for_each(|given| consider(StoredObject::new(given.object.clone()), &ProgressBar::hidden())),
            Objects::Live(live) => self.listed(matched.clone()).iter().try_for_each(|kind| {
                let bar = progress(kind, || live.count(kind, only))?;
                let is_version =
                    |other: &&Kind| other.unversioned() == *kind && other.needs_conversion() && *other != kind;
                let versions = Vec::from_iter(BTreeSet::from_iter(matched.iter().filter(is_version)));
                live.for_each(kind, only, |object| {
                    let mut subject = StoredObject::new(object);
                    subject.fetch_versions(&versions, &**live)?;
                    consider(subject, &bar).map(|()| bar.inc(1))
                })
            }),
        }
    }

    fn listed(&self, matched: Vec<Kind>) -> BTreeSet<Kind> {
        let kinds = if self.kind.is_empty() { matched } else { self.kind.clone() };
        let (wild, mut kinds): (BTreeSet<_>, BTreeSet<_>) =
            kinds.into_iter().partition(|kind| kind.name == "*" || kind.group == "*");
        if !wild.is_empty() {
            output::note("note: a policy matches kinds by wildcard; name those to look at with --kind");
        }
        // Bindings and evictions are requests, and never stored.
        if kinds.iter().any(|kind| kind.matches(&Kind::BINDING)) {
            kinds.insert(Kind::POD);
        }
        let all = kinds.clone();
        let is_doubled = |kind: &Kind| !kind.version.is_empty() && all.contains(&kind.unversioned());
        kinds.retain(|kind| !is_pod_request(kind) && !is_doubled(kind));
        kinds
    }
}

/// Drawn on standard error, if that is a terminal.
fn progress(kind: &Kind, count: impl FnOnce() -> Option<u64>) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} [{bar:40}] {pos}/{len}")?.progress_chars("=> ");
    let bar = ProgressBar::no_length().with_style(style).with_message(kind.to_string());
    if !bar.is_hidden()
        && let Some(count) = count()
    {
        bar.set_length(count);
    }
    Ok(bar.with_finish(ProgressFinish::AndClear))
}
