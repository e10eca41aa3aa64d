//! The flags by which `audit` and `plan` choose objects, and their progress bar.

use indicatif::{ProgressBar, ProgressStyle};

use super::inputs::ExclusionArgs;
use super::output;
use crate::catalog::Kind;
use crate::cluster::Live;
use crate::engine::ClusterView;
use crate::survey::{Objects, Progress, Survey};

#[derive(clap::Args)]
pub struct SurveyArgs {
    /// Look at this namespace only; also the namespace of manifests that name none
    #[arg(short, long, value_name = "NAME", env = "USHER_ONLY_NAMESPACE")]
    pub namespace: Option<String>,
    /// Look at this kind only, such as Pod or k6.io/TestRun; may be repeated [default: those that policies match]
    #[arg(long, value_name = "KIND", env = "USHER_KIND", value_delimiter = ',', value_parser = Kind::parse)]
    kind: Vec<Kind>,
    #[command(flatten)]
    exclusions: ExclusionArgs,
}

impl SurveyArgs {
    /// With its bar, which is drawn on standard error if that is a terminal. Notes what will be left out.
    pub fn survey(&self, objects: Objects, matched: &[Kind]) -> anyhow::Result<(Survey, ProgressBar)> {
        let live = if let Objects::Live(live) = &objects { Some(live.clone()) } else { None };
        let namespace = self.namespace.clone().unwrap_or_default();
        let style = ProgressStyle::with_template("{msg} [{bar:40}] {pos}/{len}")?.progress_chars("=> ");
        let bar = ProgressBar::no_length().with_style(style);
        let excluded_namespaces = self.exclusions.namespaces(live.as_deref());
        let is_absent = |live: &Live| matches!(live.get(&Kind::NAMESPACE, "", &namespace), Ok(None));
        if !namespace.is_empty() && live.as_deref().is_some_and(is_absent) {
            output::warn(&format!("the cluster has no namespace {namespace}"));
        }
        let (shown, only) = (bar.clone(), namespace.clone());
        let on_progress = Box::new(move |progress: Progress<'_>| match progress {
            _ if shown.is_hidden() => {}
            Progress::Listing(kind) => {
                shown.set_length(live.as_ref().and_then(|live| live.count(kind, &only)).unwrap_or(0));
                shown.set_message(kind.to_string());
                shown.reset();
            }
            Progress::Advanced => shown.inc(1),
            Progress::Listed => shown.finish_and_clear(),
        });
        let survey = Survey { objects, namespace, kinds: self.kind.clone(), excluded_namespaces, on_progress };
        if survey.excludes(&survey.namespace) {
            let name = &survey.namespace;
            output::note(&format!("note: admission leaves out the namespace {name}, so its objects are not judged"));
        }
        if survey.chooses_the_kinds() && matched.iter().any(Kind::is_wildcard) {
            output::note("note: a policy matches kinds by wildcard; name those to look at with --kind");
        }
        Ok((survey, bar))
    }
}
