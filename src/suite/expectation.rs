//! What a case expects, and how a decision differs from that.

use std::path::Path;

use super::CaseFailure;
use super::fields::{EXPECTATION, VERDICTS};
use super::objects::{map, map_or_file};
use crate::engine::{Context, Decision, Finding, PolicySet};
use crate::json::merged;
use crate::json::{Json, Text};
use crate::message::Audience;
use crate::policy::Mode;
use crate::reader::Reader;
use crate::review::Review;
use crate::yaml::{Node, Value};

/// By default: allowed, with any changes and no warning.
#[derive(Default)]
pub(super) struct Expectation {
    object: Expected,
    denials: Vec<Text>,
    warnings: Vec<Text>,
    pod: Option<Box<Expectation>>,
}

#[derive(Default)]
enum Expected {
    #[default]
    Any,
    Unchanged,
    /// A merge patch.
    Changes(Json),
    Whole(Json),
}

impl Expectation {
    pub fn read(reader: &mut Reader<'_>, node: &Node, folder: &Path) -> Option<Self> {
        match &node.value {
            Value::Map(entries) if !entries.is_empty() => Self::read_fields(reader, node, folder),
            _ if node.text().is_some_and(|word| word == "denied") => {
                reader.error_with_help(&node.span, "a denial needs its message", "write `expect: {denied: TEXT}`");
                None
            }
            _ if node.text().is_some() => {
                let is_exact = reader.choice(node, "expectation", VERDICTS)?;
                Some(Self { object: if is_exact { Expected::Unchanged } else { Expected::Any }, ..Self::default() })
            }
            _ => {
                let help = format!(
                    "write `allowed`, `unchanged`, or a map with any of: {}",
                    EXPECTATION.names(|_| true).join(", ")
                );
                reader.error_with_help(&node.span, "this case expects nothing", help);
                None
            }
        }
    }

    fn read_fields(reader: &mut Reader<'_>, node: &Node, folder: &Path) -> Option<Self> {
        let fields = reader.form(node, &EXPECTATION)?;
        let mut verdicts = ["changes", "result", "denied"].into_iter().filter(|key| fields.get(key).is_some());
        if let (Some(first), Some(second)) = (verdicts.next(), verdicts.next()) {
            reader.error(&fields.span_of(second), format!("a case cannot expect both `{first}` and `{second}`"));
        }
        let changes = fields.get("changes").and_then(|changes| map(reader, changes));
        let changes =
            changes.map(|patch| if patch.is_unset() { Expected::Unchanged } else { Expected::Changes(patch) });
        let whole = fields.get("result").and_then(|result| map_or_file(reader, result, folder, &Json::NULL));
        let mut texts = |key: &str| match fields.get(key) {
            None => Vec::new(),
            Some(node) if !matches!(node.value, Value::List(_)) => excerpt(reader, node).into_iter().collect(),
            Some(list) if key == "denied" => reader.filled_list(list, excerpt),
            Some(list) => reader.list(list, excerpt),
        };
        Some(Self {
            object: changes.or(whole.map(Expected::Whole)).unwrap_or_default(),
            denials: texts("denied"),
            warnings: texts("warnings"),
            pod: fields.get("pod").and_then(|pod| Self::read(reader, pod, folder)).map(Box::new),
        })
    }

    pub fn check(
        &self,
        review: &Review,
        decision: &Decision,
        policies: &PolicySet,
        context: &Context,
    ) -> Vec<CaseFailure> {
        let [before, after] = &policies.as_written(review, &decision.object, context);
        let (denials, others): (Vec<_>, Vec<_>) = decision.findings.iter().partition(|finding| finding.is_denial());
        let warnings =
            others.into_iter().filter(|finding| finding.mode != Mode::Shadow && !finding.is_applied_change());
        let mut failures = compare("denial", &self.denials, &denials);
        failures.extend(compare("warning", &self.warnings, &warnings.collect::<Vec<_>>()));
        let expected = match &self.object {
            Expected::Any => after.clone(),
            Expected::Unchanged => before.clone(),
            Expected::Changes(patch) => merged(before, patch),
            Expected::Whole(object) => object.clone(),
        };
        // A default may be written out or left out, since the cluster stores the same either way.
        let schema = policies.catalog(context).facts(&review.kind).schema();
        if decision.is_allowed() && expected != *after && schema.as_stored(&expected) != schema.as_stored(after) {
            let message = "the result is not as expected (- expected, + actual)".into();
            failures.push(CaseFailure { message, diff: Some((in_order_of(after, &expected), after.clone())) });
        }
        failures.extend(self.check_pod(decision, policies, context));
        failures
    }

    fn check_pod(&self, decision: &Decision, policies: &PolicySet, context: &Context) -> Vec<CaseFailure> {
        let Some(pod) = &decision.pod else {
            let message = "`pod` is expected, but no policy looks at a pod made from this object";
            return self.pod.iter().map(|_| String::from(message).into()).collect();
        };
        // The workload's denials have been compared already.
        if self.pod.is_none() && pod.decision.findings.iter().any(|finding| decision.is_refused_for(finding)) {
            return Vec::new();
        }
        let failures =
            self.pod.as_deref().unwrap_or(&Self::default()).check(&pod.review, &pod.decision, policies, context);
        let of_pod = |failure: CaseFailure| CaseFailure {
            message: format!("its pod (`expect.pod`): {}", failure.message),
            ..failure
        };
        failures.into_iter().map(of_pod).collect()
    }
}

fn excerpt(reader: &mut Reader<'_>, node: &Node) -> Option<Text> {
    let text = reader.text(node)?;
    if text.trim().is_empty() || node.to_json().as_bool().is_some() {
        reader.error_with_help(&node.span, "expected a part of the message", "a wrong reason must not pass the test");
    }
    Some(text)
}

/// Every excerpt must be in a finding, and every finding must have an excerpt.
fn compare(what: &str, excerpts: &[Text], findings: &[&Finding]) -> Vec<CaseFailure> {
    // File and line change with every edit, so they are not what a suite should hold on to.
    let text_of = |finding: &&Finding| format!("{}: {}", finding.origin.policy, finding.effect(Audience::Requester));
    let texts: Vec<String> = findings.iter().map(text_of).collect();
    let missing = excerpts.iter().filter(|excerpt| !texts.iter().any(|text| text.contains(excerpt.as_str())));
    let missing = missing.map(|excerpt| format!("expected a {what} with: {excerpt}"));
    let is_expected = |text: &str| excerpts.iter().any(|excerpt| text.contains(excerpt.as_str()));
    let unexpected = findings.iter().zip(&texts).filter(|(_, text)| !is_expected(text));
    missing
        .chain(unexpected.map(|(finding, _)| format!("unexpected {what}: {}", finding.line(Audience::Requester))))
        .map(CaseFailure::from)
        .collect()
}

/// The value with its keys in the model's order, so that a diff shows real differences only.
fn in_order_of(model: &Json, value: &Json) -> Json {
    if value.is_array() {
        let models = model.items().iter().chain(std::iter::repeat(model.items().last().unwrap_or(model)));
        return value.items().iter().zip(models).map(|(item, model)| in_order_of(model, item)).collect();
    }
    if !value.is_object() {
        return value.clone();
    }
    let shared =
        model.fields().iter().filter_map(|(key, model)| Some((key.clone(), in_order_of(model, value.get(key)?))));
    Json::object(shared.chain(value.fields().iter().filter(|(key, _)| model.get(key).is_none()).cloned()))
}
