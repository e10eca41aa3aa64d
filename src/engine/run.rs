//! One review in progress: what matching, steps and rules all need.

use std::cell::{OnceCell, RefCell};

use super::{Context, Error, Event, Finding, FindingKind, PolicySet, Trace};
use crate::catalog::workloads::is_from_the_daemon_set_controller;
use crate::catalog::{Kind, KindFacts, PodField, Schema};
use crate::json::{Json, Pointer};
use crate::message::Message;
use crate::policy::{ForEach, Mode, Origin, Policy};
use crate::rego::Session;
use crate::review::Review;

/// The requests for which a run decides whether a policy matches.
#[derive(Clone, Copy, PartialEq)]
pub enum Requests {
    This,
    /// Any request of this user for the object, so a policy's `operations` are ignored.
    AnyOfThisUser,
    /// Any request that could have stored the object, so `operations`, `users`, `groups` and Exceptions are ignored.
    Any,
}

pub struct Run<'a> {
    pub set: &'a PolicySet,
    pub review: &'a Review,
    pub context: &'a Context,
    pub session: &'a Session,
    /// Of the review's kind.
    pub facts: KindFacts<'a>,
    pub requests: Requests,
    /// The position of the one policy whose steps run, if not all do.
    pub only_policy: Option<usize>,
    /// The one step that runs, if not all do. No mutator runs then.
    pub only_step: Option<&'a Origin>,
    /// Whether it asks what the steps would make of an object that lacks an entry. It asks no such question itself.
    pub is_hypothetical: bool,
    /// `None` if nobody wants them.
    traces: Option<&'a RefCell<Vec<Trace>>>,
    namespace: OnceCell<Result<Option<Json>, Error>>,
    parent_kind: OnceCell<Result<Option<Kind>, Error>>,
    parent: OnceCell<Result<Json, Error>>,
}

impl<'a> Run<'a> {
    pub fn new(
        set: &'a PolicySet,
        review: &'a Review,
        context: &'a Context,
        session: &'a Session,
        traces: Option<&'a RefCell<Vec<Trace>>>,
    ) -> Self {
        Self {
            set,
            review,
            context,
            session,
            facts: set.catalog(context).facts(&review.kind),
            requests: Requests::This,
            only_policy: None,
            only_step: None,
            is_hypothetical: false,
            traces,
            namespace: OnceCell::new(),
            parent_kind: OnceCell::new(),
            parent: OnceCell::new(),
        }
    }

    /// A run that only answers a question for this one, and leaves no traces.
    pub fn untraced<'b>(&'b self, review: &'b Review) -> Run<'b> {
        Run::new(self.set, review, self.context, self.session, None)
    }

    pub fn for_requests<'b>(&'b self, requests: Requests, review: &'b Review) -> Run<'b> {
        Run { requests, ..self.untraced(review) }
    }

    /// Runs the policies in `warn` and `shadow` mode, which have a smaller share of the time.
    pub fn run_unenforced(&self, work: impl FnOnce(&Run<'_>) -> Vec<Finding>) -> Vec<Finding> {
        let session = self.session.for_unenforced();
        work(&Run::new(self.set, self.review, self.context, &session, self.traces))
    }

    pub fn is_traced(&self) -> bool {
        self.traces.is_some()
    }

    pub fn trace(&self, origin: &Origin, event: impl FnOnce() -> Event) {
        if let Some(traces) = self.traces {
            traces.borrow_mut().push(Trace { origin: origin.clone(), event: event() });
        }
    }

    pub fn mode_of(&self, policy: &Policy) -> Mode {
        if self.context.enforce { Mode::Enforce } else { policy.mode }
    }

    pub fn finding(&self, kind: FindingKind, policy: &Policy, origin: &Origin, message: Message) -> Finding {
        Finding { kind, mode: self.mode_of(policy), origin: origin.clone(), message }
    }

    pub fn error(&self, policy: &Policy, origin: &Origin, error: Error) -> Finding {
        let kind = FindingKind::of_error(error.cause);
        let mode = self.mode_of(policy).max(if policy.allows_on_error { Mode::Warn } else { Mode::Enforce });
        Finding { kind, mode, origin: origin.clone(), message: error.message }
    }

    /// The request's Namespace, which for a Namespace is the object itself. `None` for other cluster-scoped objects.
    pub fn namespace(&self) -> Result<Option<&Json>, Error> {
        let read = || {
            let name = &self.review.namespace;
            if name.is_empty() {
                return Ok(self.review.kind.matches(&Kind::NAMESPACE).then(|| self.review.subject().clone()));
            }
            Ok(Some(self.context.cluster.existing(&Kind::NAMESPACE, "", name)?))
        };
        self.namespace.get_or_init(read).as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    /// The kind of the object whose subresource the request is for, if a policy can be about it.
    pub fn parent_kind(&self) -> Result<Option<&Kind>, Error> {
        let find = || {
            let (group, plural) = self.review.resource();
            if self.review.kind.matches(&Kind::BINDING) {
                return Ok(Some(Kind::POD));
            }
            let named = || self.set.subresource_parents.iter().filter(|kind| kind.group == group);
            let by_convention = named().find(|kind| kind.conventional_resource() == plural).cloned();
            if let Some(kind) = by_convention.or_else(|| Kind::of_resource(plural).filter(|kind| kind.group == group)) {
                return Ok(Some(kind));
            }
            for kind in named().filter(|kind| !kind.is_built_in()) {
                let is_defined = self.set.catalog(self.context).facts(kind).plural() == plural;
                if is_defined || self.context.cluster.plural(kind)?.is_some_and(|own| own == plural) {
                    return Ok(Some(kind.clone()));
                }
            }
            Ok(None)
        };
        self.parent_kind.get_or_init(find).as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    /// The object whose labels and owners count: for a Scale, a Binding and their like, the one that they are about.
    pub fn selected<'b>(&'b self, object: &'b Json) -> Result<&'b Json, Error> {
        if !self.review.lacks_its_parent() {
            return Ok(object);
        }
        let read = || match self.parent_kind()? {
            Some(kind) => Ok(self.context.cluster.existing(kind, &self.review.namespace, self.review.name())?),
            None => Ok(Json::NULL),
        };
        self.parent.get_or_init(read).as_ref().map_err(Error::clone)
    }

    /// The part of the object with the API server's defaults.
    pub fn stored_form(&self, part: &Pointer, object: &Json) -> Json {
        self.facts.schema().at(part).unwrap_or(Schema::any()).as_stored(part.read(object))
    }

    /// Whether the field is in the tolerations, the node selector or the node affinity of a place of the review's object.
    pub fn is_placement(&self, field: &Pointer) -> bool {
        let object = &self.review.object;
        self.facts.places(object).iter().any(|place| {
            let fields = [PodField::Tolerations, PodField::NodeSelector, PodField::NodeAffinity].into_iter();
            fields.filter_map(|own| place.field(own, object)).any(|own| own.contains(field))
        })
    }

    pub fn is_daemon_set_pod(&self) -> bool {
        self.review.kind.matches(&Kind::POD)
            && is_from_the_daemon_set_controller(self.review.subject(), self.review.user())
    }

    /// The entries of a step's or rule's `forEach`, which starts at these places or else at the object's root.
    pub fn entries(
        &self,
        for_each: &ForEach,
        starts: Option<&[Pointer]>,
        object: &Json,
        container_lists: &[&'static str],
    ) -> Vec<Pointer> {
        let lists: Vec<Pointer> = match (for_each, starts) {
            (ForEach::List(path, _), None) => path.locate(object, &Pointer::default()),
            (ForEach::List(path, _), Some(starts)) => {
                starts.iter().flat_map(|start| path.locate(object, start)).collect()
            }
            (ForEach::Containers, _) => {
                let places = self.facts.places(object).into_iter().filter(|place| place.has(PodField::Containers));
                let specs = starts.map_or_else(|| places.map(|place| place.root).collect(), <[_]>::to_vec);
                specs.iter().flat_map(|spec| container_lists.iter().map(|list| spec.then(&[list]))).collect()
            }
        };
        lists.iter().flat_map(|list| (0..list.read(object).items().len()).map(|index| list.index(index))).collect()
    }
}
