//! JSON merge patches.

use super::Json;

/// RFC 7386: maps merge, null removes, and all else replaces.
pub fn merged(target: &Json, patch: &Json) -> Json {
    if !patch.is_object() {
        return patch.clone();
    }
    let mut result = if target.is_object() { target.clone() } else { Json::empty_object() };
    for (key, value) in patch.fields() {
        if value.is_null() {
            result.remove_at(&[key]);
        } else {
            result.set_at(&[key], merged(target.field(key), value));
        }
    }
    result
}

/// The merge patch that makes `wanted` of `target`.
pub fn merge_patch(target: &Json, wanted: &Json) -> Json {
    if !(target.is_object() && wanted.is_object()) {
        return wanted.clone();
    }
    let changed = wanted.fields().iter().filter(|(key, value)| target.get(key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), merge_patch(target.field(key), value)));
    let removed = target.fields().iter().filter(|(key, _)| wanted.get(key).is_none());
    Json::object(changed.chain(removed.map(|(key, _)| (key.clone(), Json::NULL))))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn merging_agrees_with_another_implementation() {
        fn random(rng: &mut fastrand::Rng, depth: u8) -> Value {
            match rng.u8(0..if depth == 0 { 3 } else { 8 }) {
                0 => Value::Null,
                1 => json!(rng.u8(0..3)),
                2 => json!([null, {"a": null}]),
                _ => (0..rng.u8(0..4)).map(|_| (rng.char('a'..='c').to_string(), random(rng, depth - 1))).collect(),
            }
        }
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let (mut target, patch) = (random(&mut rng, 3), random(&mut rng, 3));
            let ours = merged(&target.clone().into(), &patch.clone().into());
            json_patch::merge(&mut target, &patch);
            assert!(ours == Json::from(target.clone()), "{patch} gave {ours}, not {target}");
            // No merge patch can give a null in a map, so this takes them out.
            let (other, wanted) = (Json::from(random(&mut rng, 3)), merged(&Json::NULL, &patch.into()));
            assert!(merged(&other, &merge_patch(&other, &wanted)) == wanted, "{other} to {wanted}");
        }
    }
}
