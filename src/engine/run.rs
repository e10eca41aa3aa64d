//! One review in progress: what matching, steps and rules all need.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use super::disclosure::authors_words;
use super::{ClusterView, Context, Event, Finding, FindingKind, PolicySet, Trace, Unavailable};
use crate::json::{Json, Pointer, Text};
use crate::kind::Kind;
use crate::message::{Audience, Message};
use crate::policy::{Clause, Code, Computed, ForEach, Lookup, Mode, Origin, Policy, places};
use crate::rego::{self, Cause, Document, Session};
use crate::review::Review;
use crate::review::string_data::{STRING_DATA, with_keys};

/// Why a policy could not be evaluated.
pub type Failure = rego::Error;

impl From<Unavailable> for Failure {
    fn from(Unavailable(message): Unavailable) -> Self {
        Self { message, cause: Cause::Cluster }
    }
}

/// The requests that a run speaks for.
#[derive(Clone, Copy, PartialEq)]
pub enum About {
    ThisRequest,
    /// Whatever this user might do with the object: operations do not count.
    AnyOperation,
    /// What the policies might once have done to the object: nor do users and exceptions.
    AnyRequest,
}

pub struct Run<'a> {
    pub set: &'a PolicySet,
    pub review: &'a Review,
    pub context: &'a Context,
    pub session: &'a Session,
    pub about: About,
    /// The position of the one policy whose steps run, if not all do.
    pub only_policy: Option<usize>,
    /// Whether it asks what the steps would make of an object that lacks an entry. It asks no such question itself.
    pub is_hypothetical: bool,
    /// `None` if nobody wants them.
    traces: Option<&'a RefCell<Vec<Trace>>>,
    namespace: OnceCell<Result<Option<Json>, Failure>>,
    parent_kind: OnceCell<Result<Option<Kind>, Failure>>,
    parent: OnceCell<Result<Json, Failure>>,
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
            about: About::ThisRequest,
            only_policy: None,
            is_hypothetical: false,
            traces,
            namespace: OnceCell::new(),
            parent_kind: OnceCell::new(),
            parent: OnceCell::new(),
        }
    }

    /// A run that only answers a question for this one, and leaves no traces.
    pub fn aside<'b>(&'b self, review: &'b Review) -> Run<'b> {
        Run::new(self.set, review, self.context, self.session, None)
    }

    pub fn about<'b>(&'b self, about: About, review: &'b Review) -> Run<'b> {
        Run { about, ..self.aside(review) }
    }

    /// Works for the policies that do not enforce.
    pub fn rehearse(&self, work: impl FnOnce(&Run<'_>) -> Vec<Finding>) -> Vec<Finding> {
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

    pub fn error(&self, policy: &Policy, origin: &Origin, failure: Failure) -> Finding {
        let kind = FindingKind::of_error(failure.cause);
        let mode = self.mode_of(policy).max(if policy.allows_on_error { Mode::Warn } else { Mode::Enforce });
        Finding { kind, mode, origin: origin.clone(), message: failure.message }
    }

    /// The request's Namespace, which for a Namespace is the object itself. `None` for other cluster-scoped objects.
    pub fn namespace(&self) -> Result<Option<&Json>, Failure> {
        let read = || {
            let name = &self.review.namespace;
            if name.is_empty() {
                return Ok(self.review.kind.matches(&Kind::NAMESPACE).then(|| self.review.subject().clone()));
            }
            Ok(Some(self.context.cluster.existing(&Kind::NAMESPACE, "", name)?))
        };
        self.namespace.get_or_init(read).as_ref().map(Option::as_ref).map_err(Failure::clone)
    }

    /// The kind of the object whose subresource the request is for, if a policy can be about it.
    pub fn parent_kind(&self) -> Result<Option<&Kind>, Failure> {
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
                if self.context.cluster.plural(kind)?.is_some_and(|own| own == plural) {
                    return Ok(Some(kind.clone()));
                }
            }
            Ok(None)
        };
        self.parent_kind.get_or_init(find).as_ref().map(Option::as_ref).map_err(Failure::clone)
    }

    /// The object whose labels and owners count: for a Scale, a Binding and their like, the one that they are about.
    pub fn selected<'b>(&'b self, object: &'b Json) -> Result<&'b Json, Failure> {
        if !self.review.lacks_its_parent() {
            return Ok(object);
        }
        let read = || match self.parent_kind()? {
            Some(kind) => Ok(self.context.cluster.existing(kind, &self.review.namespace, self.review.name())?),
            None => Ok(Json::NULL),
        };
        self.parent.get_or_init(read).as_ref().map_err(Failure::clone)
    }

    /// The entries that a step or rule runs for; the whole object once if it has no `forEach`.
    pub fn items(&self, clause: &Clause, object: &Json, container_lists: &[&'static str]) -> Vec<Option<Pointer>> {
        let lists = match &clause.for_each {
            None => return vec![None],
            Some(ForEach::List(path)) => path.locate(object, &Pointer::default()),
            Some(ForEach::Containers) => {
                let spec = places::pod_spec_of(&self.review.kind);
                spec.iter().flat_map(|spec| container_lists.iter().map(|list| spec.then(&[list]))).collect()
            }
        };
        lists
            .iter()
            .flat_map(|list| (0..list.read(object).items().len()).map(|index| Some(list.index(index))))
            .collect()
    }
}

/// What one policy's expressions see at one moment.
#[derive(Clone, Copy)]
pub struct Viewpoint<'a> {
    pub run: &'a Run<'a>,
    /// `None` for an exception that is asked about a policy in another format.
    pub policy: Option<&'a Policy>,
    pub object: &'a Json,
    pub item: Option<&'a Pointer>,
}

impl Viewpoint<'_> {
    /// All of the expression's solutions, merged.
    pub fn evaluate(&self, code: &Code) -> Result<Option<Json>, Failure> {
        code.expression.evaluate(&self.input(code)?, self.cluster(code), self.run.session)
    }

    pub fn holds(&self, code: &Code) -> Result<bool, Failure> {
        Ok(self.evaluate(code)?.is_some_and(|value| value.as_bool() != Some(false)))
    }

    pub fn resolve<'c, T: Clone>(&self, value: &'c Computed<T>) -> Result<Cow<'c, T>, Failure> {
        value.resolve(|code| code.expression.value(&self.input(code)?, self.cluster(code), self.run.session))
    }

    /// Whether the clause's `when` lets it run; traced either way.
    pub fn enters(&self, clause: &Clause) -> Result<bool, Failure> {
        if let Some(when) = &clause.when
            && !self.holds(when)?
        {
            self.run.trace(&clause.origin, || Event::Skipped(format!("when: {} does not hold", when.brief())));
            return Ok(false);
        }
        self.run.trace(&clause.origin, || Event::Reached);
        Ok(true)
    }

    /// The author's own words. If they cannot be computed, the caller's default must do: the verdict stands.
    pub fn message(&self, clause: &Clause) -> Option<Message> {
        Some(self.authors_words(self.resolve(clause.message.as_ref()?).ok()?.to_string()))
    }

    pub fn authors_words(&self, text: String) -> Message {
        match self.policy {
            Some(policy) => authors_words(text, policy, &self.run.review.kind),
            None => Message::for_requester(text),
        }
    }

    fn input(&self, code: &Code) -> Result<Json, Failure> {
        let review = self.run.review;
        let namespace = if code.expression.may_read(&["namespace"]) { self.run.namespace()? } else { None };
        let spelled = |root, secret| with_keys(secret, code.expression.fields_under(&[root, STRING_DATA]));
        let of_secret = review
            .kind
            .matches(&Kind::SECRET)
            .then(|| (spelled("object", self.object), spelled("oldObject", &review.old_object)));
        let (object, old_object) =
            of_secret.as_ref().map_or((self.object, &review.old_object), |(new, old)| (new, old));
        let fields = [
            ("object", Some(object)),
            ("oldObject", Some(old_object)),
            ("request", Some(&review.request)),
            ("params", self.policy.map(|policy| &policy.params)),
            ("namespace", namespace),
            ("item", self.item.map(|item| item.read(self.object))),
        ];
        Ok(Json::object(fields.into_iter().filter_map(|(key, value)| Some((Text::from_static(key), value?.clone())))))
    }

    fn cluster(&self, code: &Code) -> Option<Arc<dyn rego::Cluster>> {
        let policy = self.policy.filter(|_| code.expression.reads_cluster())?;
        Some(Arc::new(Declared { view: self.run.context.cluster.clone(), lookups: policy.lookups.clone() }))
    }
}

/// The cluster, as far as one policy has declared it. What other policies have cached makes no difference.
struct Declared {
    view: Arc<dyn ClusterView>,
    lookups: Arc<[Lookup]>,
}

impl Declared {
    /// The kind in the version that the policy has declared, which is the one that is cached for it.
    fn kind(&self, name: &str) -> Result<Kind, Failure> {
        let kind = Kind::parse(name).map_err(|help| {
            let details = Message::value(format!(" `{name}` ({help})"), Audience::Requester).or_else(&"".into());
            Failure::policy(Message::new("unknown kind{}", &[&details]))
        })?;
        let declared = || self.lookups.iter().map(|lookup| &lookup.kind);
        match declared().find(|each| **each == kind).or_else(|| declared().find(|each| each.matches(&kind))) {
            Some(declared) => Ok(declared.clone()),
            None if kind.matches(&Kind::NAMESPACE) => Ok(kind),
            None => Err(Failure::policy(Message::new("{} is not among the policy's `lookups`", &[&kind]))),
        }
    }

    fn shows(&self, kind: &Kind, object: &Document) -> bool {
        let mut selectors =
            self.lookups.iter().filter(|lookup| lookup.kind.matches(kind)).map(|lookup| &lookup.selector).peekable();
        selectors.peek().is_none()
            || selectors
                .any(|selector| selector.is_empty() || selector.matches(object.json().at(&["metadata", "labels"])))
    }
}

impl rego::Cluster for Declared {
    fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Document>, Failure> {
        let kind = self.kind(kind)?;
        Ok(self.view.get(&kind, namespace, name)?.filter(|object| self.shows(&kind, object)))
    }

    fn list(&self, kind: &str, namespace: &str) -> Result<Vec<Document>, Failure> {
        let kind = self.kind(kind)?;
        let mut objects = self.view.list(&kind, namespace)?;
        objects.retain(|object| self.shows(&kind, object));
        Ok(objects)
    }
}
