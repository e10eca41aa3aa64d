//! Which values usher may quote to whom.
//!
//! Anyone may read what stands in a policy file, labels, and placement and storage fields. Every other value is for the
//! requester alone. Where a Secret was at hand, the decision withholds both kinds from all: see [`Message`].

use super::claims::StepWriter;
use crate::catalog::{Kind, KindFacts, PodField};
use crate::json::{Json, Pointer, Token, View};
use crate::message::{Audience, Message};
use crate::policy::{Policy, Target};

const PLACEMENT_FIELDS: [&str; 9] = [
    "affinity",
    "nodeName",
    "nodeSelector",
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "schedulingGates",
    "tolerations",
    "topologySpreadConstraints",
];

impl StepWriter<'_> {
    /// A value that the object came with.
    pub fn quote_received(&self, kind: &KindFacts<'_>, field: &Pointer, value: &Json) -> Message {
        if value.is_null() || self.is_public(kind, field) {
            return Message::public(brief(value));
        }
        Message::value(brief(value), Audience::Requester)
    }

    /// A value that this step writes or takes out.
    pub fn quote(&self, kind: &KindFacts<'_>, field: &Pointer, value: &Json) -> Message {
        if (self.has_free_form_target() || may_hold_a_credential(field)) && self.has_written(value) {
            Message::public(brief(value))
        } else if self.is_public(kind, field) {
            self.quote_placement(brief(value))
        } else {
            Message::value(brief(value), Audience::Requester)
        }
    }

    /// Text with this step's labels, placement or storage values.
    pub fn quote_placement(&self, text: String) -> Message {
        let is_written_out = self.step.target != Target::AnyField && self.step.verb.fixed().is_some();
        if is_written_out { Message::public(text) } else { Message::value(text, Audience::Anyone) }
    }

    fn is_public(&self, kind: &KindFacts<'_>, field: &Pointer) -> bool {
        (!self.has_free_form_target() || is_public_field(kind, field)) && !may_hold_a_credential(field)
    }

    fn has_free_form_target(&self) -> bool {
        matches!(self.step.target, Target::Metadata | Target::AnyField)
    }

    fn has_written(&self, value: &Json) -> bool {
        consists_of(value, &|text| self.step.has_literal(text) || contains(&self.policy.params, text))
    }
}

/// Whether the value stands in the policy's steps and `params`.
pub fn stands_in(policy: &Policy, value: &Json) -> bool {
    consists_of(value, &|text| policy.steps.iter().any(|step| step.has_literal(text)) || contains(&policy.params, text))
}

/// Whether every key and scalar of the value is known.
fn consists_of(value: &Json, is_known: &dyn Fn(&str) -> bool) -> bool {
    match value.view() {
        View::Null => true,
        View::String(text) => is_known(text),
        View::Bool(_) | View::Number(_) => is_known(&value.to_string()),
        View::Array(items) => items.iter().all(|item| consists_of(item, is_known)),
        View::Object(fields) => fields.iter().all(|(key, field)| is_known(key) && consists_of(field, is_known)),
        View::Opaque(_) => false,
    }
}

/// What a policy's author has to say, which can quote anything that the policy can read.
pub fn authors_words(text: String, policy: &Policy, kind: &Kind) -> Message {
    let mut readable = policy.lookups.iter().map(|lookup| &lookup.kind).chain([kind]);
    if readable.any(|kind| kind.matches(&Kind::SECRET)) { Message::for_requester(text) } else { Message::public(text) }
}

/// Some storage drivers take a password among a class's parameters, such as `restuserkey`.
pub fn may_hold_a_credential(field: &Pointer) -> bool {
    match field.tokens() {
        [Token::Key(map)] => map == "parameters",
        [Token::Key(map), Token::Key(key)] if map == "parameters" => {
            ["credential", "key", "pass", "secret", "token"].iter().any(|word| key.to_ascii_lowercase().contains(word))
        }
        _ => false,
    }
}

pub fn is_public_field(kind: &KindFacts<'_>, field: &Pointer) -> bool {
    if let [Token::Key(spec), Token::Key(key), ..] = field.tokens()
        && spec == "spec"
        && kind.kind.matches(&Kind::POD)
    {
        return PLACEMENT_FIELDS.contains(&&**key);
    }
    let keys: Vec<&str> =
        field.tokens().iter().map(|token| if let Token::Key(key) = token { key.as_str() } else { "" }).collect();
    let is_placement = || {
        let roots =
            (1..field.tokens().len()).map(|length| Pointer::from_iter(field.tokens().iter().take(length).cloned()));
        let paths = kind.pod_spec_paths();
        roots.filter(|root| paths.iter().any(|path| path.leads_to(root))).map(|root| kind.place_at(root)).any(|place| {
            let key = keys.get(place.root.tokens().len());
            key.is_some_and(|key| PLACEMENT_FIELDS.contains(key))
                || [PodField::Tolerations, PodField::NodeAffinity]
                    .into_iter()
                    .filter_map(|own| place.field(own, Json::null()))
                    .any(|own| own.contains(field))
        })
    };
    match keys[..] {
        [.., "metadata", "labels"] | [.., "metadata", "labels", _] | [.., "spec", "storageClassName"] => true,
        ["parameters", ..] => kind.kind.group == Kind::STORAGE_CLASS.group,
        _ => is_placement(),
    }
}

fn contains(params: &Json, wanted: &str) -> bool {
    match params.view() {
        View::String(text) => text == wanted,
        View::Array(items) => items.iter().any(|item| contains(item, wanted)),
        View::Object(fields) => fields.iter().any(|(key, field)| key == wanted || contains(field, wanted)),
        _ => params.to_string() == wanted,
    }
}

fn brief(value: &Json) -> String {
    if value.is_null() { "unset".into() } else { value.brief() }
}
