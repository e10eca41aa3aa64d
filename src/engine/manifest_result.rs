//! A manifest with the policies' changes, and without what the API server would add to it.

use super::{Context, PolicySet};
use crate::catalog::plugins::{self, TOLERATIONS};
use crate::catalog::{Kind, Schema};
use crate::json::{Json, View};
use crate::review::{Review, string_data};
use crate::scheduling::Toleration;

impl PolicySet {
    /// The review's object as its author wrote it, and the same with the changes that led to `result`. A default
    /// shows only where a policy has changed it.
    pub fn as_written(&self, review: &Review, result: &Json, context: &Context) -> [Json; 2] {
        let Some(built) = &review.built else { return [review.object.clone(), result.clone()] };
        if *result == review.object {
            return [built.manifest.clone(), built.manifest.clone()];
        }
        let schema = self.catalog(context).facts(&review.kind).schema();
        let [mut received, mut result] = [review.object.clone(), result.clone()];
        // The token's volume has only a stand-in for its name, so no manifest may refer to it.
        if review.kind.matches(&Kind::POD) && plugins::token_volume(&built.defaulted).is_none() {
            [&mut received, &mut result].into_iter().for_each(plugins::remove_token);
        }
        let mut without_plugins =
            Merge { drops_appended: true }.value(schema, "", &built.defaulted, &received, &result);
        if review.kind.matches(&Kind::POD) && would_lose_a_default_toleration(&without_plugins, &result) {
            without_plugins.set_at(TOLERATIONS, result.at(TOLERATIONS).clone());
        }
        let is_secret = review.kind.matches(&Kind::SECRET);
        let manifest =
            if is_secret { string_data::merged(&built.manifest, Json::null()) } else { built.manifest.clone() };
        let changed = Merge { drops_appended: false }.value(schema, "", &manifest, &built.defaulted, &without_plugins);
        match changed == manifest {
            true => [built.manifest.clone(), built.manifest.clone()],
            false if is_secret => [built.manifest.clone(), string_data::spelled_as(&built.manifest, &changed)],
            false => [built.manifest.clone(), changed],
        }
    }
}

/// The API server adds none to a pod that has a wider toleration, as a step may have given it.
fn would_lose_a_default_toleration(manifest: &Json, result: &Json) -> bool {
    let mut refilled = manifest.clone();
    plugins::add_default_tolerations(&mut refilled);
    let has = |pod: &Json, default: &Json| pod.at(TOLERATIONS).items().contains(default);
    Toleration::defaults().iter().any(|default| has(result, default) && !has(&refilled, default))
}

#[derive(Clone, Copy)]
struct Merge {
    /// Whether the entries that were appended to a list would be appended to any list there, as a plugin's are. A
    /// default list is there only if the author has written none.
    drops_appended: bool,
}

impl Merge {
    /// `written` with the differences between `filled`, which was made from it, and `result`.
    fn value(self, schema: Schema<'_>, name: &str, written: &Json, filled: &Json, result: &Json) -> Json {
        match (filled.view(), result.view()) {
            _ if filled == result => written.clone(),
            (View::Object(_), View::Object(fields)) => {
                let new = fields.iter().filter(|(key, _)| written.get(key).is_none());
                let merged = written.fields().iter().chain(new).filter_map(|(key, _)| {
                    let [own, before, after] = [written, filled, result].map(|object| object.get(key));
                    let value = match (before, after) {
                        _ if before == after => own?.clone(),
                        (_, None) => return None,
                        (None, Some(after)) => after.clone(),
                        (Some(before), Some(after)) => {
                            let schema = schema.field(key).unwrap_or(Schema::any());
                            let value = self.value(schema, key, written.field(key), before, after);
                            Some(value).filter(|value| own.is_some() || !value.is_unset() || after.is_unset())?
                        }
                    };
                    Some((key.clone(), value))
                });
                Json::object(merged)
            }
            (View::Array(before), View::Array(after)) => self.list(schema, name, written.items(), before, after),
            _ => result.clone(),
        }
    }

    fn list(self, schema: Schema<'_>, name: &str, written: &[Json], before: &[Json], after: &[Json]) -> Json {
        /// Keeps the work linear in the length of the list.
        const FARTHEST_MOVE: usize = 256;
        let mut unpaired: Vec<Option<&Json>> = before.iter().map(Some).collect();
        let merged = after.iter().enumerate().filter_map(|(position, entry)| {
            let near = || (position.saturating_sub(FARTHEST_MOVE)..before.len()).take(2 * FARTHEST_MOVE);
            let find = |is_it: &dyn Fn(&Json) -> bool| {
                near().find(|index| unpaired.get(*index).copied().flatten().is_some_and(is_it))
            };
            let is_in_place = before.len() == after.len() && !schema.is_same_entry(name, entry, entry);
            let index = find(&|old| old == entry).or_else(|| find(&|old| schema.is_same_entry(name, old, entry)));
            let paired = index
                .or(is_in_place.then_some(position))
                .and_then(|index| Some((index, unpaired.get_mut(index)?.take()?)));
            match paired.map(|(index, old)| (written.get(index), old)) {
                Some((Some(own), old)) => Some(self.value(schema.entry(), "", own, old, entry)),
                Some((None, old)) if self.drops_appended && old == entry => None,
                _ => Some(entry.clone()),
            }
        });
        merged.collect()
    }
}
