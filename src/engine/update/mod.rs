//! Decides an update, part by part, by whether its author has changed that part. docs/updates.md has the table.
//!
//! The author's version of an object is the object without usher's additions. Each part either keeps what is stored,
//! and is closed to the steps, or is opened to them in its author's version.

mod immutable;
mod other_fields;
mod standing;
mod steps;
mod subresources;
mod templates;
mod versions;
mod warnings;

use self::standing::Standing;
use self::versions::Versions;
use super::Finding;
use super::receipts::{Receipts, Recorded};
use super::run::Run;
use super::writable::Writable;
use crate::json::{Json, Pointer};
use crate::policy::Mode;

/// What the steps have made of a request.
pub struct Changed {
    /// Without receipts.
    pub object: Json,
    pub findings: Vec<Finding>,
    /// All that the receipts have to say now. `None` if they stay as they were sent.
    pub recorded: Option<Vec<Recorded>>,
}

/// An update while its parts are decided.
struct Update<'a> {
    run: &'a Run<'a>,
    versions: Versions<'a>,
    standing: Standing<'a>,
    /// The sent object, with what the parts so far keep of the stored one.
    object: Json,
    writable: Writable,
    /// The open fields that the API server lets only grow. Nothing is taken off them.
    growing: Vec<Pointer>,
}

impl Run<'_> {
    pub fn change_update(&self, receipts: &Receipts, mode: Mode) -> Changed {
        if !self.review.subresource.is_empty() {
            let mutated = self.mutate(&self.review.object, &self.writable_in_subresource(), mode);
            return Changed { object: mutated.object.clone(), findings: mutated.into_findings(), recorded: None };
        }
        Update::decided(self, receipts).run_steps(mode)
    }

    /// What the steps would find in the stored object, in the fields that this update lets them write.
    pub fn findings_in_stored(&self, receipts: &Receipts, mode: Mode) -> Vec<Finding> {
        let writable = match self.review.subresource.is_empty() {
            true => Update::decided(self, receipts).writable,
            false => self.writable_in_subresource(),
        };
        let unchanged = self.review.with_object(self.review.old_object.clone());
        self.untraced(&unchanged).mutate(&unchanged.object, &writable, mode).into_findings()
    }
}

impl<'a> Update<'a> {
    fn decided(run: &'a Run<'a>, receipts: &'a Receipts) -> Self {
        let (versions, object) = (Versions::new(run, receipts), run.review.object.clone());
        let standing = Standing::new(run, &versions);
        let mut update = Self { run, versions, standing, object, writable: Writable::none(), growing: Vec::new() };
        let immutable = run.facts.immutable_parts(&run.review.old_object);
        update.open_free_fields(&immutable);
        update.decide_templates(&immutable);
        update.decide_immutable_parts(&immutable);
        update.decide_other_fields();
        if !run.review.old_object.at(&["metadata", "deletionTimestamp"]).is_null() {
            update.writable = Writable::none();
        }
        update
    }
}
