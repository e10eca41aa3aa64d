//! What the kinds' schemas show of the policies, and with `--live` what the cluster's objects show.

use anyhow::Context as _;

use crate::catalog::Kind;
use crate::cli::inputs::ClusterArgs;
use crate::diagnostic::Diagnostic;
use crate::engine::{ClusterView, PolicySet};
use crate::manifest::Manifest;
use crate::policy::{pins_without_pools, unused_selectors};

pub fn problems(policies: &PolicySet, resources: &[Manifest], args: &ClusterArgs) -> anyhow::Result<Vec<Diagnostic>> {
    let live = args.connect()?;
    let context =
        args.context(live.clone(), &[policies], &Vec::from_iter(resources), "default", jiff::Timestamp::now());
    let mut problems = policies.check(&context.definitions);
    let pools = policies.pools(&*context.cluster);
    if pools.iter().any(|pool| pool.is_karpenters) {
        problems.extend(policies.own_policies().iter().flat_map(pins_without_pools));
    }
    let Some(live) = live else { return Ok(problems) };
    let (namespaces, nodes) = (live.list(&Kind::NAMESPACE, "")?, live.list(&Kind::NODE, "")?);
    for policy in policies.own_policies() {
        let (heading, span) = (&policy.heading, &policy.matches.span);
        for kind in policy.matches.kinds.iter().chain(policy.lookups.iter().map(|lookup| &lookup.kind)) {
            let is_served =
                *kind == Kind::EVICTION || live.is_installed(kind).with_context(|| format!("cannot ask for {kind}"))?;
            if !is_served {
                let problem = heading.error(span, format!("{kind} is not installed in the cluster"));
                problems.push(problem.with_help("`kubectl api-resources` lists the kinds that are"));
            }
        }
        problems.extend(unused_selectors(policy, &namespaces, &nodes, &pools));
    }
    Ok(problems)
}
