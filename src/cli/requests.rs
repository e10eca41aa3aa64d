//! The requests that `eval` and `explain` decide, made from files and flags.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, bail};

use super::Outcome;
use super::inputs::{ClockArgs, ClusterArgs, ExclusionArgs, PolicyArgs};
use super::manifest_reader::ManifestReader;
use crate::catalog::Kind;
use crate::cluster::Live;
use crate::engine::{Context, Decision, FindingKind, PolicySet, RequestBuilder};
use crate::json::Json;
use crate::manifest::Manifest;
use crate::message::Audience;
use crate::review::{Operation, Review};
use crate::stored::StoredObject;

#[derive(clap::Args)]
pub struct RequestArgs {
    #[command(flatten)]
    pub source: PolicyArgs,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// The namespace of objects that name none [default: the context's with --live, else `default`]
    #[arg(short, long, value_name = "NAME", env = "USHER_DEFAULT_NAMESPACE")]
    namespace: Option<String>,
    /// CREATE, UPDATE, DELETE or CONNECT [default: UPDATE for an object in --old, else CREATE]
    #[arg(long, value_name = "NAME", env = "USHER_OPERATION", value_parser = parse_operation)]
    operation: Option<Operation>,
    /// The stored objects that the manifests update
    #[arg(long, value_name = "FILE", env = "USHER_OLD")]
    old: Option<PathBuf>,
    /// The user who makes the requests
    #[arg(long = "as", value_name = "USER", env = "USHER_AS")]
    user: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long = "as-group", value_name = "GROUP", env = "USHER_AS_GROUP")]
    groups: Vec<String>,
    /// Treat every policy as if its mode were `enforce`
    #[arg(long, env = "USHER_ENFORCE")]
    enforce: bool,
    #[command(flatten)]
    exclusions: ExclusionArgs,
    #[command(flatten)]
    clock: ClockArgs,
}

fn parse_operation(text: &str) -> Result<Operation, &'static str> {
    Operation::parse(&text.to_uppercase()).ok_or("write CREATE, UPDATE, DELETE or CONNECT")
}

impl RequestArgs {
    pub fn default_namespace<'a>(&'a self, live: Option<&'a Live>) -> &'a str {
        self.namespace.as_deref().or(live.map(Live::default_namespace)).unwrap_or("default")
    }

    pub fn context(
        &self,
        policies: &PolicySet,
        live: Option<Arc<Live>>,
        manifests: &[Manifest],
    ) -> anyhow::Result<Context> {
        let resources = ManifestReader::new(Audience::Requester).read_whole(&self.cluster.resources)?;
        let (namespace, all) =
            (self.default_namespace(live.as_deref()), Vec::from_iter(resources.iter().chain(manifests)));
        Ok(Context {
            enforce: self.enforce,
            ..self.cluster.context(live.clone(), &[policies], &all, namespace, self.clock.now())
        })
    }

    /// By the user of the flags if they name one, and else by whoever must have made it.
    pub fn creation_of(
        &self,
        stored: &StoredObject,
        live: &Live,
        policies: &PolicySet,
        context: &Context,
    ) -> anyhow::Result<Review> {
        if self.operation.is_some_and(|operation| operation != Operation::Create) {
            bail!("a stored object is explained as if it were created now; for another --operation, give its manifest");
        }
        let has_user = self.user.is_some() || !self.groups.is_empty();
        let by = if has_user { self.by_user() } else { RequestBuilder::by_creator_of(&stored.object) };
        let request = RequestBuilder {
            namespace: self.default_namespace(Some(live)).into(),
            excluded_namespaces: self.exclusions.namespaces(Some(live)),
            ..by
        };
        stored.creation_by(request, policies, context)
    }

    fn by_user(&self) -> RequestBuilder {
        RequestBuilder {
            user: self.user.as_deref().unwrap_or_default().into(),
            groups: self.groups.iter().map(|group| group.as_str().into()).collect(),
            ..RequestBuilder::default()
        }
    }

    /// One review for each manifest.
    pub fn reviews(
        &self,
        manifests: &[Manifest],
        live: Option<&Live>,
        policies: &PolicySet,
        context: &Context,
    ) -> anyhow::Result<Vec<Review>> {
        let (default_namespace, excluded) = (self.default_namespace(live), self.exclusions.namespaces(live));
        let stored = ManifestReader::new(Audience::Requester).read_whole(self.old.as_slice())?;
        let identity = |object: &Json| {
            let namespace = object.at(&["metadata", "namespace"]).as_str().unwrap_or(default_namespace);
            (
                Kind::from_object(object).unversioned(),
                namespace.to_owned(),
                object.str_at(&["metadata", "name"]).to_owned(),
            )
        };
        let by_identity: std::collections::HashMap<_, _> =
            stored.iter().map(|old| (identity(&old.object), &old.object)).collect();
        let stored_form = |manifest: &Manifest| match (manifests, &stored[..]) {
            ([_], [only])
                if Kind::from_object(&only.object).matches(&Kind::from_object(&manifest.object).unversioned()) =>
            {
                Some(&only.object)
            }
            (_, []) => None,
            _ => by_identity.get(&identity(&manifest.object)).copied(),
        };
        if let Some(old) =
            self.old.as_ref().filter(|_| manifests.iter().all(|manifest| stored_form(manifest).is_none()))
        {
            bail!("no object in {} has the kind, namespace and name of a manifest", old.display());
        }
        let review = |manifest: &Manifest| {
            // An update to itself would be excused every violation.
            if self.operation == Some(Operation::Update)
                && stored_form(manifest).is_none()
                && manifest.object.get("request").is_none()
            {
                bail!("{}:{}: an UPDATE needs the stored object; give it with --old", manifest.path, manifest.line);
            }
            let request = RequestBuilder {
                namespace: default_namespace.into(),
                operation: self.operation,
                old_object: stored_form(manifest).cloned(),
                excluded_namespaces: excluded.clone(),
                ..self.by_user()
            };
            request
                .review(&manifest.object, policies, context)
                .with_context(|| format!("{}:{}", manifest.path, manifest.line))
        };
        manifests.iter().map(review).collect()
    }
}

/// A refusal for want of cluster data says nothing about the object, so it is an error and not a finding.
pub fn outcome_of<'a>(decisions: impl Iterator<Item = &'a Decision>) -> anyhow::Result<Outcome> {
    let mut outcome = Outcome::Fine;
    for denial in decisions.flat_map(Decision::findings_with_pod).filter(|finding| finding.is_denial()) {
        if denial.kind == FindingKind::MissingContext {
            bail!("cluster data is missing for {}", denial.line(Audience::Requester));
        }
        outcome = Outcome::Findings;
    }
    Ok(outcome)
}
