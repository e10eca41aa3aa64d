//! `matchConditions`. They cost the API server time on each request, so they say only what selectors cannot.
//! A region holds nothing but valid label keys, values and patterns, and even those are quoted.

use std::collections::BTreeSet;

use super::region::{Key, NAMESPACE_NAME, Region, Values};
use crate::json::{Json, Text};

/// The API server refuses expressions of over 100,000 characters.
const LONGEST: usize = 90_000;

/// The labels of the new and of the old object, as an object selector sees them.
const LABEL_SETS: &str = "\
[object, oldObject].filter(o, o != null).map(o, has(o.metadata) && has(o.metadata.labels) ? o.metadata.labels : {})";

/// The name that policies match `namespaces` against. The request for a Namespace with `generateName` has none: the
/// object has only the prefix while it is mutated, and its name when it is validated.
const NAME_OF_NAMESPACE: &str = "\
has(request.namespace) ? request.namespace \
: request.resource.group != '' || request.resource.resource != 'namespaces' ? '' \
: has(object.metadata.name) ? string(object.metadata.name) \
: has(object.metadata.generateName) ? string(object.metadata.generateName) : ''";

pub fn is_kind(name: &str) -> String {
    format!("request.kind.kind == {}", Json::from(name))
}

/// The region's conditions on the namespace's name that a selector cannot hold. As with a selector, objects in no
/// namespace pass.
pub fn patterns(region: &Region) -> Option<String> {
    let condition = |(key, values): (&Key, &Values)| {
        let Key::Pattern(globs) = key else { return None };
        let regexes: Vec<String> =
            globs.iter().map(|glob| glob.as_str().replace('?', ".").replace('*', ".*")).collect();
        let (not, regex) = (if values.absent { "!" } else { "" }, Json::from(format!("^({})$", regexes.join("|"))));
        Some(format!("{not}n.matches({regex})"))
    };
    let conditions: Vec<String> = region.0.iter().filter_map(condition).collect();
    (!conditions.is_empty()).then(|| format!("[{NAME_OF_NAMESPACE}].all(n, n == '' || {})", conditions.join(" && ")))
}

/// A label that all objects of a region have, and the namespaces that they are in if those are listed.
pub struct RequiredLabel {
    label: Text,
    /// Empty for any.
    values: BTreeSet<Text>,
    /// Empty for any.
    namespaces: BTreeSet<Text>,
}

impl RequiredLabel {
    /// The mark, and what else the region asks for.
    pub fn split_from(region: &Region) -> Option<(Self, Region)> {
        let is_plain = |values: &Values| !values.absent && values.unlisted == values.listed.is_empty();
        let (label, values) = region.0.iter().find_map(|(key, values)| match key {
            Key::ObjectLabel(label) if is_plain(values) => Some((label.clone(), values.listed.clone())),
            _ => None,
        })?;
        let mut rest = region.clone();
        rest.0.remove(&Key::ObjectLabel(label.clone()));
        let is_listed = rest.0.get(&NAMESPACE_NAME).is_some_and(|names| !names.unlisted && !names.absent);
        let namespaces = is_listed.then(|| rest.0.remove(&NAMESPACE_NAME)).flatten().map(|names| names.listed);
        Some((Self { label, values, namespaces: namespaces.unwrap_or_default() }, rest))
    }

    /// `[namespace:]label[=value]`, in every combination.
    fn words(&self) -> impl Iterator<Item = String> {
        let affixes = |parts: &BTreeSet<Text>, affix: fn(&Text) -> String| -> Vec<String> {
            parts.iter().map(affix).chain(parts.is_empty().then(String::new)).collect()
        };
        let suffixes = affixes(&self.values, |value| format!("={value}"));
        affixes(&self.namespaces, |name| format!("{name}:")).into_iter().flat_map(move |prefix| {
            suffixes.clone().into_iter().map(move |suffix| format!("{prefix}{}{suffix}", self.label))
        })
    }
}

/// Holds for an object with one of the marks; `None` if that would be too long. It is one look-up in a table, as the
/// API server takes minutes to compile a thousand alternatives.
pub fn has_any(marks: &[RequiredLabel]) -> Option<String> {
    let words: BTreeSet<String> = marks.iter().flat_map(RequiredLabel::words).take(LONGEST).collect();
    let table = Json::object(words.into_iter().map(|word| (word, 0.into())));
    let for_some_word = |holds: String| {
        format!("{LABEL_SETS}.exists(l, l.exists(k, [string(k), string(k) + '=' + string(l[k])].exists(w, {holds})))")
    };
    let expression = if marks.iter().all(|mark| mark.namespaces.is_empty()) {
        for_some_word(format!("w in {table}"))
    } else {
        let is_marked = for_some_word(format!("['', request.namespace + ':'].exists(n, n + w in {table})"));
        // As with a namespace selector, cluster-scoped objects pass.
        format!("!has(request.namespace) || {is_marked}")
    };
    (expression.len() <= LONGEST).then_some(expression)
}
