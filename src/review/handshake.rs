//! How the API server's standby policy learns whether usher has answered.
//!
//! Its first pass marks a new pod as `asked`, which also brings about a second pass. usher turns the mark into
//! `answered`. The second pass takes the mark off, and runs the compiled steps if it is still `asked`. The mark is both a
//! label and an annotation, so that a webhook which drops unknown keys of one map changes nothing.

use super::{Operation, Review};
use crate::catalog::Kind;
use crate::json::{Json, Pointer};

pub const KEY: &str = "usher.dev/review";
pub const ASKED: &str = "asked";
pub const ANSWERED: &str = "answered";

const MARKS: [[&str; 3]; 2] = [["metadata", "labels", KEY], ["metadata", "annotations", KEY]];

impl Review {
    /// The review as policies are to see it. `None` if it is not of a new pod with a mark.
    pub fn without_marks(&self) -> Option<Self> {
        let is_new_pod = self.operation == Operation::Create && self.kind.matches(&Kind::POD);
        (is_new_pod && MARKS.iter().any(|mark| !self.object.at(mark).is_null())).then(|| {
            let mut pod = self.object.clone();
            for mark in MARKS.iter().map(|keys| Pointer::fixed(keys)) {
                if mark.remove(&mut pod).is_some() {
                    mark.remove_empty_parents(&mut pod, |parent| parent.tokens().len() < 2);
                }
            }
            self.with_object(pod)
        })
    }

    /// The decided pod with its marks answered. A client that sent a mark has put the passes out of step, so that none
    /// follows this call to take the answer off.
    pub fn answered(&self, mut pod: Json) -> Json {
        let is_the_clients =
            |keys: &[&str; 3]| self.authorship.has_written(&self.object, &Pointer::from_keys(keys)) == Some(true);
        if !MARKS.iter().any(is_the_clients) {
            MARKS.iter().for_each(|mark| _ = pod.set_at(mark, ANSWERED.into()));
        }
        pod
    }
}
