//! The reader takes each shape that the JSON Schema allows, and `$rego` exactly where that does.

use serde_json::{Value, json};

use super::compile;
use crate::catalog::KIND_PROFILE;
use crate::form::{Form, Presence, Shape};
use crate::policy::format::{EXCEPTION, POLICY};

/// Values for one shape, each with whether the JSON Schema allows it. The first is the simplest that it does.
fn samples(shape: Shape, is_computable: bool) -> Vec<(Value, bool)> {
    let within = |shape: &Shape, wrap: fn(Value) -> Value| {
        samples(*shape, is_computable).into_iter().map(|(value, is_allowed)| (wrap(value), is_allowed)).collect()
    };
    let mut found = match shape {
        Shape::Any => return vec![(json!({}), true)],
        Shape::Computable(shape) => return samples(*shape, true),
        Shape::Code => return samples(Shape::Text, true),
        Shape::Either(shapes) => {
            return shapes.iter().flat_map(|shape| samples(*shape, is_computable)).collect();
        }
        Shape::Text => vec![(json!("1"), true)],
        Shape::Integer => vec![(json!(1), true)],
        Shape::Boolean => vec![(json!(true), true)],
        Shape::Words(words) => words().into_iter().map(|word| (json!(word), true)).collect(),
        Shape::List(entry) => within(entry, |value| json!([value])),
        Shape::Map(value) => within(value, |value| json!({"a": value})),
        Shape::Form(form) => samples_of_form(form, is_computable),
    };
    found.push((json!({"$rego": "1"}), is_computable));
    found
}

fn samples_of_form(form: &Form, is_computable: bool) -> Vec<(Value, bool)> {
    let simplest = |field: &crate::form::Field| (field.name, samples(field.shape, is_computable).swap_remove(0).0);
    let with = |presence| form.fields.iter().filter(move |field| field.presence == presence).map(simplest);
    let (required, choice) = (Vec::from_iter(with(Presence::Required)), with(Presence::OneOf).next());
    let of_field = |field: &crate::form::Field| {
        let others = required.iter().cloned().chain(choice.clone().filter(|_| field.presence != Presence::OneOf));
        let map = |value| Value::from_iter(others.clone().chain([(field.name, value)]));
        Vec::from_iter(
            samples(field.shape, is_computable).into_iter().map(|(value, is_allowed)| (map(value), is_allowed)),
        )
    };
    form.fields.iter().flat_map(of_field).collect()
}

#[test]
fn the_reader_and_the_json_schema_agree_on_shapes() {
    let mut disagreements = Vec::new();
    for (kind, form) in [("Policy", &POLICY), ("Exception", &EXCEPTION), ("KindProfile", &KIND_PROFILE)] {
        for (spec, is_allowed) in samples_of_form(form, false) {
            let document = json!({"apiVersion": "usher.dev/v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
            let text = document.to_string().replace(r#""kinds":["1"]"#, r#""kinds":["example.com/A"]"#);
            let problems = compile(&[("a.json", &text)]).err().map(|problems| problems.0).unwrap_or_default();
            let is_of_shape = |message: &str| {
                (message.starts_with("expected") && message.contains(", found")) || message.starts_with("unknown field")
            };
            // The samples' fields need not go together.
            let is_of_shape = |message: &str| is_of_shape(message) && !(is_allowed && message.contains(" without "));
            let is_refused = match is_allowed {
                true => problems.iter().any(|problem| is_of_shape(&problem.message)),
                false => problems
                    .iter()
                    .any(|problem| is_of_shape(&problem.message) || problem.to_string().contains("$rego")),
            };
            if is_refused == is_allowed {
                disagreements
                    .push(format!("{kind} {spec}: {:?}", Vec::from_iter(problems.iter().map(ToString::to_string))));
            }
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
