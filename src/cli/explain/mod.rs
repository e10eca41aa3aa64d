//! `usher explain`: why each policy did or did not act.

mod nodes;
mod render;

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};

use super::inputs::warn_of_unread_kinds;
use super::manifest_reader::ManifestReader;
use super::requests::{RequestArgs, outcome_of};
use super::{Outcome, output};
use crate::catalog::Kind;
use crate::cluster::Live;
use crate::engine::{Context, Decision};
use crate::message::Audience;
use crate::stored::StoredObject;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  usher explain pod.yaml --resources nodes.yaml\n  usher explain --live -n shop pod/checkout-0"
)]
pub struct Args {
    /// Manifests (files, folders, `-`), or with --live a stored object such as pod/NAME
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    request: RequestArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let policies = args.request.source.load(&args.request.cluster.kube)?.policies;
    let live = args.request.cluster.connect()?;
    let namespace = args.request.default_namespace(live.as_deref());
    let (references, files): (Vec<_>, Vec<_>) = args.files.iter().cloned().partition(|path| reference(path).is_some());
    let reader = ManifestReader::new(Audience::Requester);
    let manifests = reader.read(&files)?;
    let context = Context { counts_room: true, ..args.request.context(&policies, live.clone(), &manifests)? };

    let mut reviews = args.request.reviews(&manifests, live.as_deref(), &policies, &context)?;
    let mut given = BTreeMap::new();
    for (kind, name) in references.iter().filter_map(|path| reference(path)) {
        let live = live.as_deref().with_context(|| format!("to explain the stored {kind} {name}, add --live"))?;
        let is_namespaced = policies.catalog(&context).facts(&kind).is_namespaced() == Some(true);
        let stored = fetch(live, &kind, if is_namespaced { namespace } else { "" }, name)?;
        let creation = args.request.creation_of(&stored, live, &policies, &context)?;
        given.insert(reviews.len(), policies.given(&creation, &context));
        reviews.push(policies.authors_version(&creation, &context));
    }

    let context = Context { explain: true, ..context };
    let decisions: Vec<Decision> = reviews.iter().map(|review| policies.admit(review, &context)).collect();
    let mut out = BufWriter::new(output::stdout());
    let explainer = render::Explainer::new(&policies, &context);
    for (position, (review, decision)) in reviews.iter().zip(&decisions).enumerate() {
        if let Some(given) = given.get(&position) {
            render::write_given(&mut out, review, given)?;
        }
        explainer.write(&mut out, &review.title(), review, decision)?;
        if let Some(pod) = &decision.pod {
            explainer.write(&mut out, &format!("The pods of {}", review.title()), &pod.review, &pod.decision)?;
        }
    }
    out.flush()?;
    warn_of_unread_kinds(live.as_deref());
    reader.finish(outcome_of(decisions.iter())?)
}

/// Reads `pod/NAME` and its like, unless there is such a file.
fn reference(path: &Path) -> Option<(Kind, &str)> {
    let (resource, name) = path.to_str().filter(|_| !path.exists())?.split_once('/')?;
    let is_file_name = [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)) || name.contains('/');
    Kind::of_resource(resource).filter(|_| !is_file_name).map(|kind| (kind, name))
}

fn fetch(live: &Live, kind: &Kind, namespace: &str, name: &str) -> anyhow::Result<StoredObject> {
    // Only a list keeps `managedFields`, which tell a node that the author named from the scheduler's choice.
    let mut found = None;
    live.for_each(kind, namespace, |object| {
        if object.str_at(&["metadata", "name"]) == name {
            found = Some(StoredObject::new(object));
        }
        Ok(())
    })?;
    let place = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
    found.ok_or_else(|| anyhow!("there is no {kind} {name}{place}"))
}
