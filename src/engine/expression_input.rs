//! What a policy's expressions can read: `input`, and the kinds that it has declared under `lookups`.

use std::borrow::Cow;
use std::sync::Arc;

use super::disclosure::authors_words;
use super::run::Run;
use super::{ClusterView, Error, Event};
use crate::cached_object::CachedObject;
use crate::catalog::Kind;
use crate::json::{Json, Pointer, Text};
use crate::message::{Audience, Message};
use crate::policy::{Clause, Code, Computed, Lookup, Policy};
use crate::rego;
use crate::review::string_data::{STRING_DATA, with_keys};

/// What one policy's expressions see at one moment.
#[derive(Clone, Copy)]
pub struct ExpressionInput<'a> {
    pub run: &'a Run<'a>,
    /// `None` for an exception that is asked about a policy in another format.
    pub policy: Option<&'a Policy>,
    pub object: &'a Json,
    pub item: Option<&'a Pointer>,
}

impl ExpressionInput<'_> {
    /// All of the expression's solutions, merged.
    pub fn evaluate(&self, code: &Code) -> Result<Option<Json>, Error> {
        Ok(code.expression.evaluate(&self.input(code)?, self.cluster(code), self.run.session)?)
    }

    pub fn holds(&self, code: &Code) -> Result<bool, Error> {
        Ok(self.evaluate(code)?.is_some_and(|value| value.as_bool() != Some(false)))
    }

    pub fn resolve<'c, T: Clone>(&self, value: &'c Computed<T>) -> Result<Cow<'c, T>, Error> {
        value.resolve(|code| self.value(code), Error::policy)
    }

    pub fn value(&self, code: &Code) -> Result<Json, Error> {
        let value = code.expression.value(&self.input(code)?, self.cluster(code), self.run.session)?;
        value.ok_or_else(|| Error::policy(Message::new("{} is undefined", &[code])))
    }

    /// Whether the clause's `when` lets it run; traced either way.
    pub fn should_run(&self, clause: &Clause) -> Result<bool, Error> {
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

    fn input(&self, code: &Code) -> Result<Json, Error> {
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
        Some(Arc::new(DeclaredLookups { view: self.run.context.cluster.clone(), lookups: policy.lookups.clone() }))
    }
}

/// The cluster, as far as one policy has declared it. What other policies have cached makes no difference.
struct DeclaredLookups {
    view: Arc<dyn ClusterView>,
    lookups: Arc<[Lookup]>,
}

impl DeclaredLookups {
    /// The kind in the version that the policy has declared, which is the one that is cached for it.
    fn kind(&self, name: &str) -> Result<Kind, rego::Error> {
        let kind = Kind::parse(name).map_err(|help| {
            let details = Message::value(format!(" `{name}` ({help})"), Audience::Requester).or_else(&"".into());
            rego::Error::policy(Message::new("unknown kind{}", &[&details]))
        })?;
        let declared = || self.lookups.iter().map(|lookup| &lookup.kind);
        match declared().find(|each| **each == kind).or_else(|| declared().find(|each| each.matches(&kind))) {
            Some(declared) => Ok(declared.clone()),
            None if kind.matches(&Kind::NAMESPACE) => Ok(kind),
            None => Err(rego::Error::policy(Message::new("{} is not among the policy's `lookups`", &[&kind]))),
        }
    }

    fn shows(&self, kind: &Kind, object: &CachedObject) -> bool {
        let mut selectors =
            self.lookups.iter().filter(|lookup| lookup.kind.matches(kind)).map(|lookup| &lookup.selector).peekable();
        selectors.peek().is_none()
            || selectors
                .any(|selector| selector.is_empty() || selector.matches(object.json().at(&["metadata", "labels"])))
    }
}

impl rego::Cluster for DeclaredLookups {
    fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<CachedObject>, rego::Error> {
        let kind = self.kind(kind)?;
        Ok(self.view.get(&kind, namespace, name)?.filter(|object| self.shows(&kind, object)))
    }

    fn list(&self, kind: &str, namespace: &str) -> Result<Vec<CachedObject>, rego::Error> {
        let kind = self.kind(kind)?;
        let mut objects = self.view.list(&kind, namespace)?;
        objects.retain(|object| self.shows(&kind, object));
        Ok(objects)
    }
}
