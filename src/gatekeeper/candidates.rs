//! Narrows constraints or mutators to those that can match a request.

use std::cell::OnceCell;

use super::matcher::{Match, covers};
use super::request::Request;
use crate::engine::{Index, Indexed, KnownLabels};
use crate::json::Json;
use crate::scheduling::Selector;

#[derive(Default)]
pub struct Candidates {
    count: usize,
    in_a_namespace: Index,
    /// Gatekeeper's conditions on namespaces let every cluster-scoped object through.
    in_no_namespace: Index,
}

impl Candidates {
    pub fn new<'a>(matches: impl ExactSizeIterator<Item = &'a Match> + Clone) -> Self {
        let (indexed, any) = (matches.clone().map(Match::indexed), Selector::default());
        let anywhere = indexed.clone().map(|own| Indexed { namespaces: &[], namespace_selector: &any, ..own });
        Self {
            count: matches.len(),
            in_a_namespace: Index::new(indexed.enumerate()),
            in_no_namespace: Index::new(anywhere.enumerate()),
        }
    }

    /// Positions, in order: all of them for an explanation. `object` is `None` if its labels may still change.
    pub fn of(&self, request: &Request<'_>, object: Option<&Json>, is_explained: bool) -> Vec<usize> {
        if is_explained {
            return (0..self.count).collect();
        }
        let (review, namespace) = (request.review, OnceCell::new());
        let index = if review.namespace_name().is_empty() { &self.in_no_namespace } else { &self.in_a_namespace };
        let known = KnownLabels { object, namespace: &|| namespace.get_or_init(|| request.namespace().ok()).as_ref() };
        index.candidates_among(|kind| covers(kind, &review.kind), review, &known)
    }
}
