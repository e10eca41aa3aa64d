//! Constraints.

use std::sync::Arc;

use super::fields::{at, given, group_and_kind, required};
use super::template::{Template, Templates};
use super::{Policy, schema};
use crate::json::Json;
use crate::policy::Mode;
use crate::reader::Reader;
use crate::text::closest;
use crate::yaml::Node;

pub const ACTIONS: [(&str, Mode); 3] = [("deny", Mode::Enforce), ("warn", Mode::Warn), ("dryrun", Mode::Shadow)];
const WEBHOOK: &str = "validation.gatekeeper.sh";
const GATOR: &str = "gator.gatekeeper.sh";
const POINTS: [&str; 5] = [WEBHOOK, GATOR, "audit.gatekeeper.sh", "vap.k8s.io", "*"];

pub struct Constraint {
    pub policy: Policy,
    pub template: Arc<Template>,
    pub parameters: Json,
    /// False if its scoped actions leave out gator.
    pub is_for_suites: bool,
    /// False if they leave out the webhook.
    pub is_for_admission: bool,
}

impl Constraint {
    pub fn read(reader: &mut Reader<'_>, document: &Node, templates: &Templates) -> Option<Self> {
        if let Some(spec) = given(document, "spec") {
            let fields = ["match", "parameters", "enforcementAction", "scopedEnforcementActions"];
            reader.fields(spec, "a constraint's `spec`", &fields);
        }
        let actions = actions(reader, document);
        let at_point =
            |wanted| actions.iter().filter(move |(point, _)| [wanted, "*"].contains(point)).map(|(_, mode)| *mode);
        // What is only for audits must still be found by them, and must not be told to clients.
        let policy = Policy::read(reader, document, at_point(WEBHOOK).min().unwrap_or(Mode::Shadow));
        let (_, kind) = group_and_kind(document);
        let Some(template) = templates.get(kind) else {
            let help = closest(kind, templates.keys().map(|known| &**known))
                .map_or("put its ConstraintTemplate among the policies".into(), |meant| {
                    format!("did you mean `{meant}`?")
                });
            let span = &document.get("kind").unwrap_or(document).span;
            reader.error_with_help(span, format!("no template defines the kind `{kind}`"), help);
            return None;
        };
        let template = template.clone()?;
        let parameters = schema::parameters(reader, at(document, &["spec", "parameters"]), &template);
        let [is_for_suites, is_for_admission] = [GATOR, WEBHOOK].map(|point| at_point(point).next().is_some());
        Some(Self { policy: policy?, template, parameters, is_for_suites, is_for_admission })
    }
}

/// Pairs of an enforcement point and what happens there.
fn actions(reader: &mut Reader<'_>, document: &Node) -> Vec<(&'static str, Mode)> {
    let choices: Vec<_> = ACTIONS.iter().map(|&(name, mode)| (name, Some(mode))).chain([("scoped", None)]).collect();
    let action = at(document, &["spec", "enforcementAction"]).and_then(|name| reader.choice(name, "action", &choices));
    if let Some(mode) = action.unwrap_or(Some(Mode::Enforce)) {
        return vec![("*", mode)];
    }
    let read = |reader: &mut Reader<'_>, entry: &Node| {
        reader.fields(entry, "a scoped action", &["action", "enforcementPoints"])?;
        let mode = required(reader, entry, &["action"]).and_then(|name| reader.choice(name, "action", &ACTIONS))?;
        let (points, choices) = (required(reader, entry, &["enforcementPoints"])?, POINTS.map(|point| (point, point)));
        Some(reader.filled_list(points, |reader, point| {
            let name = required(reader, point, &["name"])?;
            Some((reader.choice(name, "enforcement point", &choices)?, mode))
        }))
    };
    let entries = required(reader, document, &["spec", "scopedEnforcementActions"]);
    entries.map(|entries| reader.filled_list(entries, read).concat()).unwrap_or_default()
}
