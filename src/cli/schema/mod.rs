//! `usher schema`: the JSON Schema that gives editors completion and hover text, or the CRDs that the policies need.

use std::io::Write;

use anyhow::Context;
use serde_json::{Value, json};

use super::inputs::{KubeconfigArgs, PolicyArgs};
use super::{Outcome, output};
use crate::catalog::{self, KIND_PROFILE};
use crate::form::{API_VERSION, Form};
use crate::policy::format::{EXCEPTION, NODE_TEMPLATE, POLICY, SETTINGS};
use crate::{suite, yaml};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  usher schema > usher.schema.json\n  usher schema --crds --live > policies/crds.yaml"
)]
pub struct Args {
    /// Print the CRDs of the custom kinds that the policies name, to keep beside them
    #[arg(long, env = "USHER_CRDS", requires = "live")]
    crds: bool,
    /// Read them from the current kubectl context; nothing is written
    #[arg(long, env = "USHER_LIVE")]
    live: bool,
    #[command(flatten)]
    policies: PolicyArgs,
    #[command(flatten)]
    kube: KubeconfigArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let text = if args.crds { crds(&args)? } else { format!("{:#}\n", document()) };
    output::stdout().write_all(text.as_bytes())?;
    Ok(Outcome::Fine)
}

fn crds(args: &Args) -> anyhow::Result<String> {
    let kinds = args.policies.load(&args.kube)?.policies.named_kinds();
    let live = args.kube.connect()?;
    let mut documents = Vec::new();
    for kind in kinds.iter().filter(|kind| !kind.is_built_in()) {
        match live.crd(kind).with_context(|| format!("cannot read the CRD of {kind}"))? {
            Some(crd) => documents.push(yaml::to_string(&catalog::essential_crd(&crd).map_err(anyhow::Error::msg)?)),
            None => output::warn(&format!("the cluster has no CRD for {kind}")),
        }
    }
    Ok(format!("# Written by `usher schema --crds --live`.\n{}", documents.join("---\n")))
}

/// Documents of other groups, such as Gatekeeper's, pass unchecked.
pub fn document() -> Value {
    let kinds = [
        ("Policy", &POLICY),
        ("Exception", &EXCEPTION),
        ("Settings", &SETTINGS),
        ("NodeTemplate", &NODE_TEMPLATE),
        ("KindProfile", &KIND_PROFILE),
        (suite::KIND, &suite::SUITE),
    ];
    let branch = |(kind, spec): &(&str, &Form)| {
        let is_it = json!({"properties": {"apiVersion": {"const": API_VERSION}, "kind": {"const": kind}}, "required": ["kind"]});
        json!({"if": is_it, "then": spec.document_schema()})
    };
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "usher policy files",
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string", "examples": [API_VERSION]},
            "kind": {"type": "string", "examples": kinds.iter().map(|(kind, _)| kind).collect::<Vec<_>>()},
        },
        "allOf": kinds.iter().map(branch).collect::<Vec<_>>(),
    })
}
