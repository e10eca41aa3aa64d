//! How the API server's standby policy learns whether usher has answered.
//!
//! Its first pass marks a new pod as asked, which also brings about a second pass. usher turns the mark into an answer.
//! The second pass takes off whichever it finds, and runs the compiled steps unless that is the answer.
//!
//! The mark stands in `status.reason`, which no other webhook drops or copies, and which the API server clears before it
//! stores the pod. So the validating policy cannot see that, and the question is an annotation too.

use super::{Operation, Review};
use crate::catalog::Kind;
use crate::json::{Json, Pointer};

/// Of the annotation, and of the label that a refused pod gets besides.
pub const KEY: &str = "usher.dev/review";
pub const ASKED: &str = "usher.dev/asked";
pub const ANSWERED: &str = "usher.dev/answered";
pub const REASON: [&str; 2] = ["status", "reason"];

const IN_METADATA: [[&str; 3]; 2] = [["metadata", "labels", KEY], ["metadata", "annotations", KEY]];

impl Review {
    /// The review as policies are to see it. `None` if it is not of a new pod with a mark.
    pub fn without_marks(&self) -> Option<Self> {
        let is_marked = || {
            [ASKED, ANSWERED].contains(&self.object.str_at(&REASON))
                || IN_METADATA.iter().any(|mark| !self.object.at(mark).is_null())
        };
        (self.operation == Operation::Create && self.kind.matches(&Kind::POD) && is_marked()).then(|| {
            let mut pod = self.object.clone();
            pod.remove_at(&REASON);
            for mark in IN_METADATA.iter().map(|keys| Pointer::fixed(keys)) {
                if mark.remove(&mut pod).is_some() {
                    mark.remove_empty_parents(&mut pod, |parent| parent.tokens().len() < 2);
                }
            }
            self.with_object(pod)
        })
    }
}

pub fn answered(mut pod: Json) -> Json {
    pod.set_at(&REASON, ANSWERED.into());
    pod
}
