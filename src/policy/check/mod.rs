//! What the catalog shows cannot work as written. A cluster may be newer than usher and old files must load, so only
//! `usher check` fails for these, `load_errors` aside.

mod matches;
mod selectors;
mod steps;

pub use selectors::{pins_without_pools, unused_selectors};
pub use steps::load_errors;

use super::{Code, Exception, Heading, Match, Policy};
use crate::catalog::requests::carries_the_object;
use crate::catalog::{Catalog, Kind, KindFacts, Schema};
use crate::diagnostic::Diagnostic;
use crate::field_path::{ENTRY, Path};
use crate::typecheck::{self, Input, Subject, Usage};

pub fn check(policies: &[Policy], exceptions: &[Exception], catalog: Catalog<'_>) -> Vec<Diagnostic> {
    let (mut problems, mut usages) = (Vec::new(), Vec::new());
    for policy in policies {
        problems
            .extend(matches::problems(policy, catalog).into_iter().chain(steps::problems(policy, policies, catalog)));
        // The schemas take memory, so they are read only for a policy that needs them.
        if !policy.names_fields() {
            continue;
        }
        for target in targets(&policy.matches, catalog) {
            let has_steps = policy.has_steps_for(&target.facts.kind);
            let whens = policy.all_matches().filter_map(|given| given.when.as_ref()).map(|when| (when, None));
            let of_steps = policy.steps.iter().filter(|_| has_steps).flat_map(|step| {
                let item = step.clause.for_each.as_ref().map(|_| target.entries(&step.bases(&target.facts)));
                step.clause.expressions().chain(step.verb.expressions()).map(move |code| (code, item.clone()))
            });
            let of_rules = policy.rules.iter().flat_map(|rule| {
                let item = rule
                    .clause
                    .for_each
                    .as_ref()
                    .map(|_| target.entries(&with_ephemeral(rule.clause.entry_paths(&target.facts, None))));
                rule.expressions().map(move |code| (code, item.clone()))
            });
            let usage = |(code, item)| {
                target.usage(&policy.heading, code, Input::Policy { params: Some(&policy.params), item })
            };
            usages.extend(whens.chain(of_steps).chain(of_rules).map(usage));
        }
    }
    for (exception, when) in
        exceptions.iter().filter_map(|exception| Some((exception, exception.matches.when.as_ref()?)))
    {
        let named =
            policies.iter().filter(|policy| exception.names(policy.heading.name())).map(|policy| &policy.matches);
        let matches: Vec<&Match> =
            if exception.matches.kinds.is_empty() { named.collect() } else { vec![&exception.matches] };
        let input = Input::Policy { params: None, item: None };
        usages.extend(
            matches
                .iter()
                .flat_map(|given| targets(given, catalog))
                .map(|target| target.usage(&exception.heading, when, input.clone())),
        );
    }
    problems.extend(typecheck::check(&usages, catalog));
    problems
}

/// One version of one matched kind, or what a request for one of its subresources carries.
struct Target<'a> {
    facts: KindFacts<'a>,
    schema: Schema<'a>,
    is_the_kind_itself: bool,
}

fn targets<'a>(given: &Match, catalog: Catalog<'a>) -> Vec<Target<'a>> {
    let subresources = given.subresources.iter().map(|name| &**name).chain(given.subresources.is_empty().then_some(""));
    let of_kind = |kind: &Kind, subresource: &str| {
        let (facts, is_the_kind_itself) = (catalog.facts(kind), carries_the_object(subresource));
        let schemas = facts.subresource_schemas(subresource).unwrap_or_default().into_iter();
        schemas.map(move |schema| Target { facts: facts.clone(), schema, is_the_kind_itself })
    };
    subresources.flat_map(|subresource| given.kinds.iter().flat_map(move |kind| of_kind(kind, subresource))).collect()
}

impl<'a> Target<'a> {
    fn entries(&self, paths: &[Path]) -> Vec<Schema<'a>> {
        paths
            .iter()
            .filter_map(|path| path.0.iter().try_fold(self.schema, |schema, segment| schema.follow(segment)))
            .collect()
    }

    fn usage(&self, heading: &Heading, code: &'a Code, input: Input<'a>) -> Usage<'a> {
        let subject = if self.is_the_kind_itself {
            Subject::new(&self.facts.kind, self.schema)
        } else {
            Subject::unnamed(self.schema)
        };
        let query = crate::rego::Code::in_yaml(&code.text, &heading.file, code.span.clone());
        Usage { expression: &code.expression, query: Some(query), subject, input }
    }
}

/// A rule's `forEach: containers` also goes through ephemeral containers, which have a field of their own.
fn with_ephemeral(paths: Vec<Path>) -> Vec<Path> {
    let ephemeral = |path: &Path| match &path.0[..] {
        [spec @ .., _, _] if path.keys().ends_with(&["containers", ENTRY]) => {
            Some(Path(spec.to_vec()).key("ephemeralContainers").entries())
        }
        _ => None,
    };
    paths.iter().filter_map(ephemeral).chain(paths.clone()).collect()
}
