//! `usher schema`: the JSON Schema that gives editors completion and hover text.

use std::io::Write;

use serde_json::{Value, json};

use super::inputs::UnusedPolicyArgs;
use super::{Outcome, output};
use crate::{policy, suite};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  usher schema > usher.schema.json")]
pub struct Args {
    #[command(flatten)]
    _policies: UnusedPolicyArgs,
}

pub fn run(_: Args) -> anyhow::Result<Outcome> {
    writeln!(output::stdout(), "{:#}", document())?;
    Ok(Outcome::Fine)
}

/// Documents of other groups, such as Gatekeeper's, pass unchecked.
pub fn document() -> Value {
    let suite = serde_json::from_str(suite::SCHEMA).unwrap_or(Value::Bool(true));
    let kinds =
        [("Policy", policy::schema::policy()), ("Exception", policy::schema::exception()), ("TestSuite", suite)];
    let branch = |(kind, schema): &(&str, Value)| {
        let is_it = json!({"properties": {"apiVersion": {"const": policy::API_VERSION}, "kind": {"const": kind}}, "required": ["kind"]});
        json!({"if": is_it, "then": schema})
    };
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "usher policy files",
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string", "examples": [policy::API_VERSION]},
            "kind": {"type": "string", "examples": kinds.iter().map(|(kind, _)| kind).collect::<Vec<_>>()},
        },
        "allOf": kinds.iter().map(branch).collect::<Vec<_>>(),
    })
}
