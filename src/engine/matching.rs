//! Whether a policy applies to a request, and if not, why.

use super::Error;
use super::expression_input::ExpressionInput;
use super::run::{Requests, Run};
use super::{Event, NAMESPACE_NAME_LABEL, Phase};
use crate::catalog::Kind;
use crate::catalog::requests::UPDATING_POD_SUBRESOURCES;
use crate::glob::Glob;
use crate::json::{Json, Text};
use crate::policy::{Exception, Match, Policy};
use crate::review::Review;
use crate::scheduling::Selector;

#[derive(Clone, Copy)]
enum Condition {
    Kinds,
    Subresources,
    Operations,
    Namespaces,
    Names,
    Users,
    Groups,
    ObjectSelector,
    Owners,
    NamespaceSelector,
    When,
}

/// Cheapest first.
const CONDITIONS: [Condition; 11] = {
    use Condition::*;
    [Kinds, Subresources, Operations, Namespaces, Names, Users, Groups, ObjectSelector, Owners, NamespaceSelector, When]
};

/// Whether the request may be for this kind, or for a subresource of it. Only the cluster knows a custom kind's plural.
pub fn may_be_about(kind: &Kind, review: &Review) -> bool {
    let may_be_parent = || {
        let (group, plural) = review.resource();
        kind.group == group && (!kind.is_built_in() || kind.conventional_resource() == plural)
    };
    kind.matches(&review.kind) || (!review.subresource.is_empty() && review.lacks_its_parent() && may_be_parent())
}

/// A selector on the name label alone can be decided without reading the Namespace.
pub fn needs_namespace(selector: &Selector) -> bool {
    selector.0.iter().any(|requirement| requirement.key != NAMESPACE_NAME_LABEL)
}

impl Run<'_> {
    /// Whether the policy applies to the object as it now is. A condition that cannot be evaluated is an error
    /// only if the answer depends on it.
    pub fn matches(&self, policy: &Policy, object: &Json, phase: Phase) -> Result<bool, Error> {
        let view = ExpressionInput { run: self, policy: Some(policy), object, item: None };
        let skip = |reason: &dyn Fn() -> String| {
            self.trace(&policy.heading.origin, || Event::Skipped(reason()));
            Ok(false)
        };
        let own = Conditions { view, given: &policy.matches, phase: Some(phase) };
        let mut undecided = match own.first_failed() {
            Ok(Some(condition)) => return skip(&|| own.describe(condition)),
            outcome => outcome.err(),
        };
        for (given, span) in &policy.exclusions {
            match (Conditions { view, given, phase: None }).first_failed() {
                Ok(None) => {
                    return skip(&|| {
                        format!("exclude: the entry on line {} holds", policy.heading.file.position(span.start).0)
                    });
                }
                outcome => undecided = undecided.or(outcome.err()),
            }
        }
        match self.exception(policy.heading.name(), view) {
            Ok(Some(exception)) => return skip(&|| describe_exception(exception)),
            outcome => undecided = undecided.or(outcome.err()),
        }
        self.trace(&policy.heading.origin, || Event::Reached);
        undecided.map_or(Ok(true), Err)
    }

    /// Whether the policy's own conditions hold, apart from its `when`.
    pub fn may_match(&self, policy: &Policy, object: &Json, phase: Phase) -> bool {
        let view = ExpressionInput { run: self, policy: Some(policy), object, item: None };
        let fails_only_when = matches!(
            (Conditions { view, given: &policy.matches, phase: Some(phase) }).first_failed(),
            Ok(Some(Condition::When))
        );
        fails_only_when || self.matches(policy, object, phase).unwrap_or(true)
    }

    /// The kind as the client sent it, if this review is of a conversion that only some policies asked for. The others
    /// get a call of their own, with the object as it was sent.
    pub fn also_reviewed_as(&self) -> Option<Kind> {
        let is_asked_for = self.set.converted_kinds.iter().any(|kind| kind.matches(&self.review.kind));
        is_asked_for.then(|| self.review.converted_from()).flatten()
    }

    /// Why a policy in another format is skipped, if it is. An exception that cannot be evaluated excuses nothing.
    pub fn exception_for(&self, policy: &str) -> Option<String> {
        let view = ExpressionInput { run: self, policy: None, object: &self.review.object, item: None };
        self.exception(policy, view).ok()?.map(describe_exception)
    }

    fn exception(&self, policy: &str, view: ExpressionInput<'_>) -> Result<Option<&Exception>, Error> {
        let mut undecided = None;
        for exception in self.set.exceptions.iter().filter(|_| self.requests != Requests::Any) {
            if exception.names(policy) && !exception.has_expired(self.context.now) {
                match (Conditions { view, given: &exception.matches, phase: None }).first_failed() {
                    Ok(None) => return Ok(Some(exception)),
                    outcome => undecided = undecided.or(outcome.err()),
                }
            }
        }
        undecided.map_or(Ok(None), Err)
    }
}

fn describe_exception(exception: &Exception) -> String {
    format!("exception {}: {}", exception.heading.origin, exception.reason)
}

struct Conditions<'a> {
    view: ExpressionInput<'a>,
    given: &'a Match,
    /// `None` for a match that takes requests out.
    phase: Option<Phase>,
}

impl Conditions<'_> {
    fn first_failed(&self) -> Result<Option<Condition>, Error> {
        let mut undecided = None;
        for condition in CONDITIONS {
            match self.holds(condition) {
                Ok(false) => return Ok(Some(condition)),
                outcome => undecided = undecided.or(outcome.err()),
            }
        }
        undecided.map_or(Ok(None), Err)
    }

    fn holds(&self, condition: Condition) -> Result<bool, Error> {
        let (given, run) = (self.given, self.view.run);
        let review = run.review;
        let any = |globs: &[Glob], name: &str| globs.iter().any(|glob| glob.matches(name));
        Ok(match condition {
            Condition::Operations if run.requests != Requests::This => {
                self.phase.is_some() || given.operations.is_empty()
            }
            Condition::Users if run.requests == Requests::Any => self.phase.is_some() || given.users.is_empty(),
            Condition::Groups if run.requests == Requests::Any => self.phase.is_some() || given.groups.is_empty(),
            Condition::Kinds => given.kinds.is_empty() || self.kind_holds()?,
            Condition::Subresources => self.subresource_holds(),
            Condition::Operations => given.operations.is_empty() || given.operations.contains(&review.operation),
            Condition::Namespaces => {
                given.namespaces.is_empty()
                    || (!review.namespace_name().is_empty() && any(&given.namespaces, review.namespace_name()))
            }
            Condition::Names => given.names.is_empty() || any(&given.names, review.name()),
            Condition::Users => given.users.is_empty() || any(&given.users, review.user()),
            Condition::Groups => given.groups.is_empty() || review.groups().any(|group| any(&given.groups, group)),
            Condition::ObjectSelector => given.object_selector.is_empty() || self.selects(&given.object_selector)?,
            Condition::Owners => {
                given.owners.is_empty()
                    || self.owners()?.iter().any(|owner| given.owners.iter().any(|wanted| wanted.matches(owner)))
            }
            Condition::NamespaceSelector => given.namespace_selector.is_empty() || self.namespace_is_selected()?,
            Condition::When => given.when.as_ref().map_or(Ok(true), |when| self.view.holds(when))?,
        })
    }

    fn kind_holds(&self) -> Result<bool, Error> {
        let (kinds, run) = (&self.given.kinds, self.view.run);
        if kinds.iter().any(|kind| kind.matches(&run.review.kind)) {
            let is_judged_as_sent = |sent: Kind| kinds.iter().any(|kind| kind.matches(&sent));
            return Ok(self.phase.is_none() || !run.also_reviewed_as().is_some_and(is_judged_as_sent));
        }
        if !kinds.iter().any(|kind| may_be_about(kind, run.review)) {
            return Ok(false);
        }
        Ok(run.parent_kind()?.is_some_and(|parent| kinds.iter().any(|kind| kind.is(&parent.group, &parent.name))))
    }

    fn subresource_holds(&self) -> bool {
        let (named, review) = (&self.given.subresources, self.view.run.review);
        let subresource = &review.subresource;
        let counts_as_resource = || {
            subresource.is_empty()
                || (review.kind.matches(&Kind::BINDING)
                    && self.given.kinds.iter().any(|kind| kind.matches(&Kind::BINDING)))
                || (UPDATING_POD_SUBRESOURCES.contains(&subresource.as_str()) && review.kind.matches(&Kind::POD))
        };
        if named.is_empty() {
            return self.phase.is_none() || counts_as_resource();
        }
        named.iter().any(|name| {
            if name.is_empty() {
                counts_as_resource()
            } else {
                name == subresource || (name == "*" && !subresource.is_empty())
            }
        })
    }

    fn current(&self) -> Result<&Json, Error> {
        let object = if self.view.object.is_null() { self.view.run.review.subject() } else { self.view.object };
        self.view.run.selected(object)
    }

    fn owners(&self) -> Result<&[Json], Error> {
        Ok(self.current()?.at(&["metadata", "ownerReferences"]).items())
    }

    /// The stored object, if its labels count too. They do for rules, so that one update cannot both drop a label and
    /// escape its policy. For an exclusion, they would let that very update through.
    fn stored(&self) -> &Json {
        let review = self.view.run.review;
        let counts = self.phase == Some(Phase::Validate) && !review.lacks_its_parent();
        if counts { &review.old_object } else { Json::null() }
    }

    fn selects(&self, selector: &Selector) -> Result<bool, Error> {
        let old = self.stored();
        Ok(selector.matches(labels(self.current()?)) || (!old.is_null() && selector.matches(labels(old))))
    }

    fn namespace_is_selected(&self) -> Result<bool, Error> {
        let (selector, run) = (&self.given.namespace_selector, self.view.run);
        let name = run.review.namespace_name();
        let (by_name, by_others): (Vec<_>, Vec<_>) =
            selector.0.iter().partition(|requirement| requirement.key == NAMESPACE_NAME_LABEL);
        if name.is_empty() || !by_name.iter().all(|requirement| requirement.accepts(Some(name))) {
            return Ok(false);
        }
        let holds_for = |namespace: &Json| by_others.iter().all(|requirement| requirement.matches(labels(namespace)));
        if run.review.kind.matches(&Kind::NAMESPACE) {
            return Ok([self.current()?, self.stored()].into_iter().any(|each| !each.is_null() && holds_for(each)));
        }
        Ok(by_others.is_empty() || run.namespace()?.is_some_and(holds_for))
    }

    fn describe(&self, condition: Condition) -> String {
        fn list<T: ToString>(entries: impl IntoIterator<Item = T>) -> String {
            format!("[{}]", entries.into_iter().map(|entry| entry.to_string()).collect::<Vec<_>>().join(", "))
        }
        let (given, run) = (self.given, self.view.run);
        let review = run.review;
        let not_in = |field: &str, seen: &str, wanted: String| {
            format!("{field}: {} is not in {wanted}", Json::from(seen).brief())
        };
        let unselected = |field: &str, selector: &Selector, whose: &str, object: Option<&Json>| {
            let seen = object.map(labels).unwrap_or(Json::null()).fields();
            let wanted = |(key, _): &&(Text, Json)| selector.0.iter().any(|requirement| requirement.key == *key);
            let relevant = Json::object(seen.iter().filter(wanted).cloned());
            let seen = if relevant.is_unset() { "no such label".into() } else { relevant.brief() };
            format!("{field}: wants {selector}, and {whose} has {seen}")
        };
        match condition {
            Condition::Kinds => not_in("kinds", &review.kind.unversioned().to_string(), list(&given.kinds)),
            Condition::Subresources if given.subresources.is_empty() => {
                format!("subresources: the policy does not name {}", Json::from(review.subresource.clone()).brief())
            }
            Condition::Subresources => not_in("subresources", &review.subresource, list(&given.subresources)),
            Condition::Operations => {
                not_in("operations", review.operation.name(), list(given.operations.iter().map(|each| each.name())))
            }
            Condition::Namespaces => not_in("namespaces", review.namespace_name(), list(&given.namespaces)),
            Condition::Names => not_in("names", review.name(), list(&given.names)),
            Condition::Users => not_in("users", review.user(), list(&given.users)),
            Condition::Groups => format!("groups: none of {} is in {}", list(review.groups()), list(&given.groups)),
            Condition::ObjectSelector => {
                unselected("objectSelector", &given.object_selector, "the object", self.current().ok())
            }
            Condition::Owners => {
                let owner =
                    |owner: &Json| format!("{} {}", Kind::from_object(owner).unversioned(), owner.str_at(&["name"]));
                format!(
                    "owners: none fits, and the object's are {}",
                    list(self.owners().unwrap_or_default().iter().map(owner))
                )
            }
            Condition::NamespaceSelector if review.namespace_name().is_empty() => {
                "namespaceSelector: the object is in no namespace".into()
            }
            Condition::NamespaceSelector => {
                let whose = format!("namespace {}", review.namespace_name());
                let mut namespace = run.namespace().ok().flatten().cloned().unwrap_or_default();
                namespace.set_at(&["metadata", "labels", NAMESPACE_NAME_LABEL], review.namespace_name().into());
                unselected("namespaceSelector", &given.namespace_selector, &whose, Some(&namespace))
            }
            Condition::When => {
                let value = given.when.as_ref().map(|when| (when.brief(), self.view.evaluate(when).ok().flatten()));
                let (code, value) = value.unwrap_or_default();
                format!("when: {code} is {}", value.map_or("undefined".into(), |value| value.brief()))
            }
        }
    }
}

pub fn labels(object: &Json) -> &Json {
    object.at(&["metadata", "labels"])
}
