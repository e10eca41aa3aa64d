//! `usher plan`.

mod compare;
mod diagram;
mod difference;
mod moves;
mod render;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use compare::Plan;
use difference::Effect;
use render::Format;

use super::inputs::{ClockArgs, ClusterArgs, PolicyArgs, warn_of_unread_kinds};
use super::manifest_reader::ManifestReader;
use super::survey::SurveyArgs;
use super::{Outcome, output};
use crate::catalog::Kind;
use crate::catalog::workloads::{WORKLOADS, has_distinct_pods, is_revision_of_a_deployment, is_workload};
use crate::cluster::Live;
use crate::engine::{Context, PolicySet};
use crate::message::Audience;
use crate::source::{self, Snapshot};
use crate::stored::StoredObject;
use crate::survey::{Objects, Survey};
use crate::text::printable;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  usher plan --from HEAD manifests/\n  usher plan --from origin/main --live -o markdown"
)]
pub struct Args {
    /// Manifests: files, folders or `-` [default: the objects of --live or --resources]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The Git revision of the policies before the edit
    #[arg(long, value_name = "REV", env = "USHER_FROM", required_unless_present = "served", conflicts_with = "served")]
    from: Option<String>,
    /// The Git revision after the edit [default: the working tree]
    #[arg(long, value_name = "REV", env = "USHER_TO")]
    to: Option<String>,
    #[command(flatten)]
    policies: PolicyArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    survey: SurveyArgs,
    /// Treat every policy as if its mode were enforce
    #[arg(long, env = "USHER_ENFORCE")]
    enforce: bool,
    /// Also compare the annotation usher.dev/changes
    #[arg(long, env = "USHER_SHOW_RECEIPT")]
    show_receipt: bool,
    #[command(flatten)]
    clock: ClockArgs,
    /// Exit with status 1 if there are differences
    #[arg(long, env = "USHER_EXIT_CODE")]
    exit_code: bool,
    /// Exit with status 1 if the edit has one of these effects
    #[arg(long, value_enum, value_name = "EFFECT", env = "USHER_FAIL_ON", value_delimiter = ',')]
    fail_on: Vec<Effect>,
    /// The form of the plan
    #[arg(short, long, value_enum, value_name = "FORMAT", env = "USHER_OUTPUT", default_value = "text")]
    output: Format,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let paths = &args.policies.policies;
    let from = match &args.from {
        Some(revision) => source::git::read_revision(paths, revision).inspect_err(|_| blame(revision))?,
        None => args.policies.served.read(&args.cluster.kube)?,
    };
    let to = match &args.to {
        Some(revision) => source::git::read_revision(paths, revision).inspect_err(|_| blame(revision))?,
        None => source::read_folders(paths)?,
    };
    let served_environment = from.environment.clone();
    let environment = args.policies.environment.name().or(served_environment.as_deref());
    let compile_both = |environment: Option<&str>| -> anyhow::Result<[Arc<PolicySet>; 2]> {
        // The edit may be the one that brings the environment.
        let earlier = environment.filter(|name| source::environments(&from).contains(*name));
        let from = if args.policies.served.is_set() { from.clone() } else { from.clone().in_environment(earlier) };
        // The commit that brings the first policies has a plan too.
        let name = args.from.as_ref().unwrap_or(&from.revision);
        let before = if from.files.is_empty() { Arc::default() } else { compile(&from, Some(name))? };
        Ok([before, compile(&to.clone().in_environment(environment), args.to.as_deref())?])
    };
    let revisions = compile_both(environment)?;
    // A cluster has one environment, but manifests stand for every cluster.
    let is_for_all = environment.is_none() && !args.policies.served.is_set() && !args.cluster.live;
    let other_environments = if is_for_all { environments_to_plan(&from, &to) } else { BTreeSet::new() };

    let live = args.cluster.connect()?;
    let namespace =
        args.survey.namespace.as_deref().or(live.as_deref().map(Live::default_namespace)).unwrap_or("default");
    let reader = ManifestReader::new(Audience::Anyone);
    let manifests = reader.read(&args.files)?;
    let paths = &args.cluster.resources;
    let resources = if args.files.is_empty() { reader.read(paths)? } else { reader.read_whole(paths)? };
    let all = Vec::from_iter(resources.iter().chain(&manifests));
    let subjects = if args.files.is_empty() { &resources } else { &manifests };
    let objects = match &live {
        Some(live) if args.files.is_empty() => Objects::Live(live.clone()),
        _ if subjects.is_empty() => bail!("nothing to try the policies on: give manifests, or --live for the cluster"),
        _ => Objects::Given(subjects.iter().map(|manifest| manifest.object.clone()).collect()),
    };
    let (survey, _) = args.survey.survey(objects, &kinds(revisions.each_ref().map(|policies| &**policies)))?;
    let plan_with = |[before, after]: [Arc<PolicySet>; 2], environment: Option<&str>| {
        let context = args.cluster.context(live.clone(), &[&before, &after], &all, namespace, args.clock.now());
        let context =
            Context { enforce: args.enforce, shows_receipts: args.show_receipt, counts_room: true, ..context };
        let plan = Plan::new(from.revision.clone(), args.to.as_ref().map(|_| to.revision.clone()), environment);
        compare_all(plan, &survey, [&before, &after], namespace, &context)
    };
    let plan = plan_with(revisions, environment)?;
    let in_environment = |name: &String| {
        compile_both(Some(name)).and_then(|revisions| plan_with(revisions, Some(name))).inspect_err(|_| {
            output::note(&format!("In the environment {}:", printable(name)));
        })
    };
    let others = other_environments.iter().map(in_environment).collect::<anyhow::Result<Vec<_>>>()?;
    warn_of_unread_kinds(live.as_deref());
    render::write(&mut output::stdout(), &plan, &others, args.output)?;
    let fails = |plan: &Plan| {
        (args.exit_code && !plan.workloads.is_empty()) || args.fail_on.iter().any(|effect| plan.count(*effect) > 0)
    };
    reader.finish(if others.iter().chain([&plan]).any(fails) { Outcome::Findings } else { Outcome::Fine })
}

/// An edit that mends an environment, or retires one, has to be able to merge.
fn environments_to_plan(from: &Snapshot, to: &Snapshot) -> BTreeSet<String> {
    let mut names = source::environments(to);
    for name in source::environments(from) {
        let reason = if !names.contains(&name) {
            "the edit removes it, so a server in it would keep its last good revision"
        } else if source::compile(&from.clone().in_environment(Some(&name))).is_err() {
            "its policies did not load before the edit"
        } else {
            continue;
        };
        output::warn(&format!("the environment {name} is not planned: {reason}"));
        names.remove(&name);
    }
    names
}

fn compare_all(
    mut plan: Plan,
    survey: &Survey,
    revisions @ [_, after]: [&PolicySet; 2],
    namespace: &str,
    context: &Context,
) -> anyhow::Result<Plan> {
    let unlisted = survey.for_each(&kinds(revisions), after.catalog(context), |subject| {
        if survey.chooses_the_kinds() && has_uniform_owner(subject) {
            return Ok(());
        }
        [subject].into_iter().chain(&subject.conversions).try_for_each(|subject| {
            let creation = subject.creation(namespace, after, context)?;
            let reviews = revisions.map(|policies| {
                let rollout = subject.is_stored().then(|| policies.next_rollout(&creation, context)).flatten();
                rollout.unwrap_or_else(|| policies.authors_version(&creation, context))
            });
            plan.compare(subject, &reviews, revisions, context)
        })
    })?;
    if let Some((_, error)) = unlisted.into_iter().next() {
        return Err(error);
    }
    plan.finish(context);
    Ok(plan)
}

fn compile(snapshot: &Snapshot, revision: Option<&str>) -> anyhow::Result<Arc<PolicySet>> {
    Ok(source::compile(snapshot).inspect_err(|_| revision.into_iter().for_each(blame))?.policies)
}

/// The errors that follow name files, which may look different in the working tree.
fn blame(revision: &str) {
    output::note(&format!("The policies of revision {} cannot be loaded:", printable(revision)));
}

fn kinds(revisions: [&PolicySet; 2]) -> Vec<Kind> {
    let mut kinds: Vec<Kind> = revisions.into_iter().flat_map(PolicySet::judged_kinds).collect();
    kinds.retain(|kind| !kind.matches(&Kind::BINDING));
    if kinds.iter().any(|kind| kind.matches(&Kind::POD)) {
        kinds.extend(WORKLOADS);
    }
    kinds
}

/// A stored pod already has the old revision's changes, and its owner's template does not. Only a StatefulSet's
/// pods differ from each other, so that its template cannot stand for them.
fn has_uniform_owner(subject: &StoredObject) -> bool {
    let owner = subject.controller().map(Kind::from_object);
    owner.is_some_and(|owner| is_workload(&owner) && !has_distinct_pods(&owner))
        && (subject.is_pod() || is_revision_of_a_deployment(&subject.kind, &subject.object))
}
