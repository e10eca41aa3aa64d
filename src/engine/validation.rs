//! Runs the rules.

use std::cell::OnceCell;

use super::Error;
use super::expression_input::ExpressionInput;
use super::placement_rules::PlacementCheck;
use super::run::Run;
use super::writable::Writable;
use super::{Finding, FindingKind, Phase};
use crate::catalog::pod_spec::CONTAINER_LISTS;
use crate::json::{Json, View};
use crate::message::{Audience, Message};
use crate::policy::{Code, Mode, Policy, Rule, Test};
use crate::review::Operation;

impl Run<'_> {
    /// What the rules of the policies in this mode say about the object.
    pub fn validate(&self, object: &Json, mode: Mode) -> Vec<Finding> {
        let mut findings = Vec::new();
        let pending_changes = OnceCell::new();
        for (_, policy) in self.candidates(object, Phase::Validate).filter(|(_, policy)| self.mode_of(policy) == mode) {
            match self.matches(policy, object, Phase::Validate) {
                Ok(true) => {}
                Ok(false) => continue,
                Err(error) => {
                    findings.push(self.error(policy, &policy.heading.origin, error));
                    continue;
                }
            }
            for rule in &policy.rules {
                if let Err(error) = self.run_rule(policy, rule, object, &mut findings) {
                    findings.push(self.error(policy, &rule.clause.origin, error));
                }
            }
            if policy.verifies && self.review.operation == Operation::Create && !self.is_left_alone() {
                let pending = pending_changes
                    .get_or_init(|| self.untraced(self.review).mutate(object, &Writable::all(), mode).into_findings());
                findings.extend(
                    pending
                        .iter()
                        .filter(|finding| finding.origin.policy == policy.heading.origin.policy)
                        .filter_map(undone),
                );
            }
        }
        findings
    }

    fn run_rule(&self, policy: &Policy, rule: &Rule, object: &Json, findings: &mut Vec<Finding>) -> Result<(), Error> {
        let clause = &rule.clause;
        let subject = if object.is_null() { &self.review.old_object } else { object };
        let entries = clause.for_each.as_ref().map(|for_each| self.entries(for_each, None, subject, &CONTAINER_LISTS));
        for item in entries.map_or(vec![None], |entries| entries.into_iter().map(Some).collect()) {
            let view = ExpressionInput { run: self, policy: Some(policy), object, item: item.as_ref() };
            if !view.should_run(clause)? {
                continue;
            }
            let described = |template, code: &Code| {
                let place = item.as_ref().map(|item| Message::new(" for {}", &[item])).unwrap_or_default();
                Message::new(template, &[code, &place])
            };
            let own_or = |default: Message| view.message(clause).map(|own| own.or_else(&default)).unwrap_or(default);
            let with_details = |details: Vec<Message>| match details.first().and_then(|_| view.message(clause)) {
                Some(own) => details.iter().map(|detail| Message::new("{}: {}", &[&own, detail])).collect(),
                None => details,
            };
            let messages: Vec<Message> = match &rule.test {
                Test::Require(code) if view.holds(code)? => Vec::new(),
                Test::Require(code) => vec![own_or(described("{} does not hold{}", code))],
                Test::Deny(code) | Test::Warn(code) => match view.evaluate(code)? {
                    Some(value) if value.as_bool() == Some(true) => vec![own_or(described("{} holds{}", code))],
                    Some(value) => {
                        let texts = messages_in(&value).ok_or_else(|| wrong_result(code, &value))?;
                        let own = |text| view.authors_words(text).or_else(&described("{} holds{}", code));
                        with_details(texts.into_iter().map(own).collect())
                    }
                    None => Vec::new(),
                },
                Test::Placement(rule) => {
                    let violations = PlacementCheck { run: self, mode: self.mode_of(policy), object }
                        .violations(&*view.resolve(rule)?)?;
                    let quoted = |text| {
                        if rule.fixed().is_some() {
                            Message::public(text)
                        } else {
                            Message::value(text, Audience::Anyone)
                        }
                    };
                    with_details(violations.into_iter().map(quoted).collect())
                }
            };
            let kind = if matches!(rule.test, Test::Warn(_)) { FindingKind::Warning } else { FindingKind::Violation };
            findings.extend(messages.into_iter().map(|message| self.finding(kind, policy, &clause.origin, message)));
        }
        Ok(())
    }
}

/// `None` for a value that is neither `false` nor made of strings.
fn messages_in(value: &Json) -> Option<Vec<String>> {
    let messages: Vec<&str> = match value.view() {
        View::Bool(false) | View::Object([]) => Vec::new(),
        View::String(message) => vec![message],
        View::Array(messages) => messages.iter().map(Json::as_str).collect::<Option<_>>()?,
        _ => return None,
    };
    Some(messages.into_iter().filter(|message| !message.is_empty()).map(String::from).collect())
}

fn wrong_result(code: &Code, value: &Json) -> Error {
    let value = Message::value(value.brief(), Audience::Requester).or_else(&value.type_name().into());
    Error::policy(Message::new("{} gives {}, not a boolean, a string or a set of strings", &[code, &value]))
}

/// What `verify` makes of something that a step would still do.
fn undone(finding: &Finding) -> Option<Finding> {
    match finding.kind {
        FindingKind::Change => {
            let message = Message::new("a later webhook has undone this change: {}", &[&finding.message]);
            Some(Finding { kind: FindingKind::Violation, message, ..finding.clone() })
        }
        FindingKind::Warning | FindingKind::Forecast => None,
        FindingKind::Violation | FindingKind::Error | FindingKind::MissingContext => Some(finding.clone()),
    }
}
