//! The fields of a `TestSuite` document.

use crate::form::Shape::{self, Any, Boolean, Either, List, Map, Text, Words};
use crate::form::{Field, Form, TEXTS, optional, required, words};
use crate::policy::format::OPERATION;

/// With whether the object has to stay as it is.
pub const VERDICTS: &[(&str, bool)] = &[("allowed", false), ("unchanged", true)];

const MAP_OR_FILE: Shape = Either(&[Map(&Any), Text]);
const EXCERPTS: Shape = Either(&[Text, TEXTS]);
const NOW: Field =
    optional("now", Text, "The time at which exceptions are judged, as in 2030-01-31. The clock's by default.");
const ENFORCE: Field = optional("enforce", Boolean, "Treat every policy as if its mode were `enforce`.");

pub const EXPECTATION: Form = Form {
    what: "`expect`",
    fields: &[
        optional("changes", Map(&Any), "All that the policies change, as a merge patch: a list is written whole."),
        optional("result", MAP_OR_FILE, "The whole resulting object, or a file that holds it."),
        optional("denied", EXCERPTS, "A part of each denial's `policy: message`."),
        optional("warnings", EXCERPTS, "A part of each warning's `policy: message`."),
        optional(
            "pod",
            Either(&[Words(|| words(VERDICTS)), Map(&Any)]),
            "For a workload's pod, written like `expect`.",
        ),
    ],
};

pub const CASE: Form = Form {
    what: "a case",
    fields: &[
        required("name", Text, "Unique in the suite."),
        optional(
            "object",
            MAP_OR_FILE,
            "The object, merged into `base`; or a file with one manifest or AdmissionReview.",
        ),
        optional("oldObject", MAP_OR_FILE, "The stored object, written like `object`."),
        optional("operation", OPERATION, "By default UPDATE if there is an old object, else CREATE."),
        optional("user", Text, "Who makes the request."),
        optional("groups", TEXTS, "The user's groups."),
        optional(
            "cluster",
            List(&MAP_OR_FILE),
            "Objects, files and folders that join the suite's cluster, or replace its own.",
        ),
        NOW,
        ENFORCE,
        required(
            "expect",
            Either(&[Words(|| words(VERDICTS)), Shape::Form(&EXPECTATION)]),
            "What should come of the request. Denials and warnings that are not listed fail the case.",
        ),
    ],
};

pub const SUITE: Form = Form {
    what: "`spec`",
    fields: &[
        optional(
            "params",
            Map(&Map(&Any)),
            "By policy name, settings that replace the same top-level keys of its `params`.",
        ),
        optional("onlyPolicies", crate::form::TEXTS, "The usher policies to try, by name. All others are left out."),
        optional("ignoreSettings", crate::form::TEXTS, "The policies for which no Settings hold here: names or globs."),
        optional(
            "base",
            MAP_OR_FILE,
            "What each case's `object` and `oldObject` are merged into; or a file that holds it.",
        ),
        optional("cluster", List(&MAP_OR_FILE), "The whole cluster: objects, and paths relative to the suite."),
        NOW,
        ENFORCE,
        required("cases", List(&Shape::Form(&CASE)), "The requests to try."),
    ],
};
