//! Runs all steps, again and again, until the object stops changing.

use std::collections::BTreeMap;

use super::Error;
use super::claims::{Claim, StepWriter};
use super::editor::{Change, Editor};
use super::error::Cause;
use super::expression_input::ExpressionInput;
use super::run::{Requests, Run};
use super::verbs::StepRun;
use super::writable::Writable;
use super::{Event, Finding, FindingKind, Phase, Report};
use crate::catalog::Kind;
use crate::json::{Json, Pointer};
use crate::message::Message;
use crate::policy::{Mode, Origin, Policy, Step, Target};
use crate::review::string_data;

const MAX_PASSES: usize = 8;

pub struct Mutated<'a> {
    pub object: Json,
    pub changes: Vec<Change>,
    /// The findings that are no changes.
    pub notes: Vec<Finding>,
    /// Those of the last pass.
    pub claims: BTreeMap<Pointer, Claim<'a>>,
}

impl Mutated<'_> {
    pub fn into_findings(self) -> Vec<Finding> {
        self.changes.into_iter().map(|change| change.finding).chain(self.notes).collect()
    }
}

/// A policy that could not be evaluated, by its position.
type Failed = (usize, Finding);

impl<'a> Run<'a> {
    /// The object after the enforcing policies' steps, and those of the policies in `mode` among them.
    pub fn mutate(&self, received: &Json, writable: &Writable, mode: Mode) -> Mutated<'a> {
        // A policy that fails changes nothing, so the others start again without it. So they do without a label that
        // has to stay as it is.
        let (mut failed, mut kept_labels) = (BTreeMap::<usize, Finding>::new(), BTreeMap::new());
        // So they do without a list entry that a path has created, and that has not become valid.
        let mut invalid_entries = Vec::new();
        loop {
            let mut writable = writable.clone();
            kept_labels.keys().cloned().for_each(|label| writable.close(label));
            let mut attempt = Attempt {
                run: self,
                mode,
                editor: Editor::new(received, self.facts.clone(), writable, invalid_entries.clone(), self.session),
                left_out: &failed,
            };
            let newly_failed = attempt.run_until_unchanged();
            if !newly_failed.is_empty() {
                failed.extend(newly_failed);
                continue;
            }
            let mut editor = attempt.editor;
            let newly_invalid = editor.invalid_created_entries();
            if !newly_invalid.is_empty() {
                invalid_entries.extend(newly_invalid);
                continue;
            }
            if self.is_undone_by_the_api_server(received, &editor.object) {
                (editor.object, editor.changes) = (received.clone(), Vec::new());
            }
            let changes: Vec<Change> = editor.changes.into_iter().flatten().collect();
            let kept_before = kept_labels.len();
            // The commonest change can affect neither a pod's owner nor the node that it names.
            let checked = if changes.iter().all(Change::is_of_tolerations) { &[] } else { &changes[..] };
            kept_labels.extend(self.labels_to_keep(received, &editor.object, checked));
            if kept_labels.len() > kept_before {
                continue;
            }
            let warnings = self.placement_warnings(received, &editor.object, checked);
            let notes = editor.notes.into_iter().chain(kept_labels.into_values().flatten());
            let notes = notes.chain(warnings).chain(failed.into_values()).collect();
            return Mutated { object: editor.object, changes, notes, claims: editor.claims };
        }
    }
}

struct Attempt<'a, 'r> {
    run: &'r Run<'a>,
    mode: Mode,
    editor: Editor<'a>,
    left_out: &'r BTreeMap<usize, Finding>,
}

impl<'a> Attempt<'a, '_> {
    /// Returns the policies that failed. An error counts only once the object has settled, since a later policy
    /// may yet add what an earlier one misses.
    fn run_until_unchanged(&mut self) -> Vec<Failed> {
        let (received, mut earlier_notes) = (self.editor.received.clone(), Vec::new());
        let (mut changing_passes, mut earlier_changes) = (0, 0);
        loop {
            let (before, changes_before) = (self.editor.object.clone(), self.editor.changes.len());
            let (failed, must_stop) = self.pass();
            if !must_stop && self.editor.object != before {
                changing_passes += 1;
                if changing_passes > MAX_PASSES {
                    return self.unsettled(received, changes_before);
                }
                continue;
            }
            // Changes that add up to nothing, as when one step overwrites an entry and others redo their part, are none.
            let is_as_received = changing_passes > 1 && self.editor.object == self.editor.received;
            self.editor.forget_pass(if is_as_received { earlier_changes } else { changes_before });
            earlier_changes = self.editor.changes.len();
            earlier_notes.append(&mut self.editor.notes);
            if !failed.is_empty() || self.run.is_hypothetical || !self.editor.start_second_review() {
                self.editor.notes = earlier_notes;
                return failed;
            }
        }
    }

    /// Returns the policies that failed, and whether one ran into a limit, so that no further pass can help.
    fn pass(&mut self) -> (Vec<Failed>, bool) {
        self.editor.start_pass();
        let run = self.run;
        let mut failed = Vec::new();
        // From the back, so that the next one is quick to take.
        let mut candidates = run.candidate_positions(&self.editor.object, Phase::Mutate);
        candidates.reverse();
        while let Some(position) = candidates.pop() {
            let Some(policy) = run.set.policies.get(position) else { continue };
            let mode = run.mode_of(policy);
            let is_left_out = self.left_out.contains_key(&position)
                || run.only_policy.is_some_and(|only| only != position)
                || run.only_step.is_some_and(|only| only.policy != policy.heading.origin.policy);
            if (mode != Mode::Enforce && mode != self.mode) || is_left_out {
                continue;
            }
            let outcome = self.run_policy(position, policy);
            // The policies still to come in this pass are looked up by the labels that they will see.
            for later in run.set.mutating.filed_under(&std::mem::take(&mut self.editor.written_labels), run.review) {
                if let (true, Err(place)) = (later > position, candidates.binary_search_by(|other| later.cmp(other))) {
                    candidates.insert(place, later);
                }
            }
            if let Err((origin, error)) = outcome {
                let is_final = error.cause == Cause::Limit;
                let error = (position, run.error(policy, origin, error));
                if is_final {
                    return (vec![error], true);
                }
                failed.push(error);
            }
        }
        self.run_extension();
        let invalid = self.editor.invalid_writes().into_iter();
        failed.extend(invalid.map(|(by, error)| (by.rank.0, run.error(by.policy, by.origin(), error))));
        (failed, false)
    }

    fn run_policy(&mut self, position: usize, policy: &'a Policy) -> Result<(), (&'a Origin, Error)> {
        let run = self.run;
        match run.matches(policy, &self.editor.object, Phase::Mutate) {
            Ok(true) if policy.has_steps_for(&run.review.kind) => {}
            Err(error) if policy.steps.iter().any(|step| self.may_write(step)) => {
                return Err((&policy.heading.origin, error));
            }
            _ => return Ok(()),
        }
        for (index, step) in policy.steps.iter().enumerate() {
            let origin = &step.clause.origin;
            if run.only_step.is_some_and(|only| only != origin || step.target != Target::Split) {
                continue;
            } else if !self.may_write(step) {
                run.trace(origin, || Event::Skipped("an update does not change this part of a stored object".into()));
            } else if step.target.narrows_the_node() && !policy.narrows_daemon_sets && run.is_daemon_set_pod() {
                run.trace(origin, || {
                    Event::Skipped("a DaemonSet's pod stays on its node (see `narrowDaemonSets`)".into())
                });
            } else if let Err(error) =
                self.run_step(StepWriter { policy, step, rank: (position, index), mode: run.mode_of(policy) })
                && run.requests == Requests::This
            {
                return Err((origin, error));
            }
        }
        Ok(())
    }

    fn run_step(&mut self, by: StepWriter<'a>) -> Result<(), Error> {
        let (run, clause) = (self.run, &by.step.clause);
        // Expressions see the object as the step found it. Were it the one being written, each write would copy it.
        let mut object = self.editor.object.clone();
        let mut bases = run.bases(by.step, &object).into_iter().peekable();
        while let Some((base, item)) = bases.next() {
            if !self.is_creation() && !run.may_write(by.step, &base, &object, &self.editor.writable) {
                continue;
            }
            let view = ExpressionInput { run, policy: Some(by.policy), object: &object, item: item.as_ref() };
            let explained = |view: ExpressionInput<'_>, error: Error| match view.message(clause) {
                Some(message) => Error { message: Message::new("{}: {}", &[&message, &error.message]), ..error },
                None => error,
            };
            // The author's words are for an expression that fails, and say more than that it is undefined.
            let reworded = |error: Error| match view.message(clause) {
                Some(message) if error.cause == Cause::Policy => {
                    Error { message: message.or_else(&error.message), ..error }
                }
                _ => explained(view, error),
            };
            if !view.should_run(clause).map_err(reworded)? {
                continue;
            }
            let invalid = |message| explained(view, Error::policy(message));
            let verb = by.step.verb.resolve(|code| view.value(code).map_err(reworded), invalid)?;
            // Once nothing will read it, letting go of it spares the write a copy of each map on its way.
            if bases.peek().is_none() && clause.message.as_ref().is_none_or(|message| message.fixed().is_some()) {
                object = Json::NULL;
            }
            let view = ExpressionInput { run, policy: Some(by.policy), object: &object, item: item.as_ref() };
            let notes_before = self.editor.notes.len();
            let outcome = StepRun { run, by, base, editor: &mut self.editor }.apply(&verb);
            for note in
                self.editor.notes.iter_mut().skip(notes_before).filter(|note| note.kind == FindingKind::Violation)
            {
                note.message =
                    view.message(clause).map_or_else(|| note.message.clone(), |own| own.or_else(&note.message));
            }
            outcome.map_err(|error| explained(view, error))?;
        }
        Ok(())
    }

    fn run_extension(&mut self) {
        let run = self.run;
        let (Some(extension), None) = (&run.set.extension, run.only_step) else { return };
        let (mut before, is_secret) = (self.editor.object.clone(), run.review.kind.matches(&Kind::SECRET));
        let shown = if is_secret { string_data::spelled_out(&before) } else { before.clone() };
        let mut results = Vec::new();
        let findings = run.report(|report: &mut Report<'_>| results = extension.mutate(run.review, &shown, report));
        let as_sent = |object: &Json| if is_secret { string_data::merged(object, &shown) } else { object.clone() };
        if let Some((_, last)) = results.last() {
            self.editor.replace_object(as_sent(last));
        }
        if before != self.editor.object {
            for (finding, after) in results {
                // A mutator does not say where it wrote.
                let (field, after) = (Pointer::default(), as_sent(&after));
                let before = std::mem::replace(&mut before, after.clone());
                self.editor.changes.push(Some(Change { field, finding, before, after, is_amendment: false }));
            }
        }
        if self.editor.writable.allows_within(&Pointer::default()) {
            self.editor.notes.extend(findings);
        }
    }

    /// Fails the policies whose steps still changed something in the last pass.
    fn unsettled(&mut self, received: Json, changes_before: usize) -> Vec<Failed> {
        let run = self.run;
        let mut still_changing: Vec<_> = self
            .editor
            .changes
            .iter()
            .skip(changes_before)
            .flatten()
            .map(|change| change.finding.origin.clone())
            .collect();
        still_changing.sort();
        still_changing.dedup();
        let names = still_changing.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let message = Message::new(
            "the object has not settled after {} passes; these steps keep changing it: {}",
            &[&MAX_PASSES, &Message::public(names)],
        );
        let failed: Vec<Failed> = (run.set.policies.iter().enumerate())
            .filter_map(|(position, policy)| {
                let origin = still_changing.iter().find(|origin| origin.policy == policy.heading.origin.policy)?;
                Some((position, run.error(policy, origin, Error::policy(message.clone()))))
            })
            .collect();
        if failed.is_empty() {
            // Only the extension's mutators are still changing, and they cannot be left out one by one.
            self.editor.object = received;
            self.editor.changes.clear();
            let error =
                |origin| Finding { kind: FindingKind::Error, mode: Mode::Enforce, origin, message: message.clone() };
            self.editor.notes.extend(still_changing.into_iter().map(error));
        }
        failed
    }

    fn is_creation(&self) -> bool {
        self.run.review.old_object.is_null()
    }

    /// A step that could write nothing in this update is not evaluated, so it cannot fail.
    fn may_write(&self, step: &Step) -> bool {
        let (run, Editor { object, writable, .. }) = (self.run, &self.editor);
        self.is_creation()
            || run.bases(step, object).iter().any(|(base, _)| run.may_write(step, base, object, writable))
    }
}
