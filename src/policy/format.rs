//! The fields and words of `Policy`, `Exception` and `NodeTemplate` documents.

use super::{FailurePolicy, Mode, OnConflict};
use crate::form::Shape::{self, Any, Boolean, Code, Computable, Either, Integer, List, Map, Text, Words};
use crate::form::{Field, Form, TEXT_MAP, TEXTS, one_of, optional, required, words};
use crate::review::Operation;
use crate::scheduling::Operator;

pub const MODES: &[(&str, Mode)] = &[("enforce", Mode::Enforce), ("warn", Mode::Warn), ("shadow", Mode::Shadow)];
pub const FAILURE_POLICIES: &[(&str, FailurePolicy)] =
    &[("Fail", FailurePolicy::Fail), ("Ignore", FailurePolicy::Ignore), ("Standby", FailurePolicy::Standby)];
/// With whether the request is allowed.
pub const ON_ERROR: &[(&str, bool)] = &[("deny", false), ("allow", true)];
/// With whether the workload is refused.
pub const WORKLOADS: &[(&str, bool)] = &[("warn", false), ("deny", true)];
/// With whether Kubernetes' own default counts as no value.
pub const ON_CONFLICT: &[(&str, (OnConflict, bool))] = &[
    ("keep", (OnConflict::Keep, false)),
    ("overwrite", (OnConflict::Overwrite, false)),
    ("overwriteDefault", (OnConflict::Keep, true)),
    ("deny", (OnConflict::Deny, false)),
];
pub const TOLERATION_OPERATORS: &[(&str, ())] = &[("Equal", ()), ("Exists", ()), ("Gt", ()), ("Lt", ()), ("", ())];
pub const EFFECTS: &[(&str, ())] = &[("NoSchedule", ()), ("PreferNoSchedule", ()), ("NoExecute", ()), ("", ())];
pub const TAINT_EFFECTS: &[(&str, ())] = EFFECTS.split_at(3).0;
pub const GROUP_FORMATS: &[(&str, ())] = &[("common-scheduler", ())];
/// With whether the entry goes before the others.
pub const POSITIONS: &[(&str, bool)] = &[("first", true), ("last", false)];
/// With the field that each needs besides `path`.
pub const PATCH_OPERATIONS: &[(&str, Option<&str>)] = &[
    ("add", Some("value")),
    ("remove", None),
    ("replace", Some("value")),
    ("move", Some("from")),
    ("copy", Some("from")),
    ("test", Some("value")),
];
pub const SCHEMA_TYPES: &[(&str, ())] =
    &[("object", ()), ("array", ()), ("string", ()), ("integer", ()), ("number", ()), ("boolean", ())];
pub const FIELD_OPERATORS: &[Operator] = &[Operator::In, Operator::NotIn];
/// The value of `at` that stands for every place where the kind describes pods.
pub const AT_POD: &str = "pod";

pub const OPERATION: Shape = Words(|| Operation::ALL.map(Operation::name).into());

const fn requirement(operators: fn() -> Vec<&'static str>) -> [Field; 3] {
    [
        required("key", Text, "The label's key."),
        required("operator", Words(operators), "How the label is compared."),
        optional("values", TEXTS, "The values to compare with."),
    ]
}

fn names(operators: &[Operator]) -> Vec<&'static str> {
    operators.iter().map(|operator| operator.name()).collect()
}

pub const REQUIREMENT: Form = Form { what: "a requirement", fields: &requirement(|| names(Operator::FOR_LABELS)) };
const NODE_REQUIREMENTS: Shape =
    List(&Shape::Form(&Form { fields: &requirement(|| names(Operator::FOR_NODES)), ..REQUIREMENT }));
const FIELD_REQUIREMENTS: Shape =
    List(&Shape::Form(&Form { fields: &requirement(|| names(FIELD_OPERATORS)), ..REQUIREMENT }));

pub const SELECTOR: Form = Form {
    what: "a selector",
    fields: &[
        optional("matchLabels", TEXT_MAP, "Labels that must all be present."),
        optional("matchExpressions", List(&Shape::Form(&REQUIREMENT)), "Requirements that must all hold."),
    ],
};

pub const TOLERATION: Form = Form {
    what: "a toleration",
    fields: &[
        optional("key", Text, "The taint's key. Empty, with `Exists`, for every taint."),
        optional("operator", Words(|| words(TOLERATION_OPERATORS)), "`Equal` by default."),
        optional("value", Text, "The taint's value."),
        optional("effect", Words(|| words(EFFECTS)), "Empty for every effect."),
        optional(
            "tolerationSeconds",
            Integer,
            "How long the pod stays after a NoExecute taint appears. For ever if absent.",
        ),
    ],
};
const TOLERATIONS: Shape = Computable(&List(&Shape::Form(&TOLERATION)));

pub const OWNER: Form = Form {
    what: "an owner",
    fields: &[required("kind", Text, "`Kind`, `group/Kind` or `group/*`."), optional("name", Text, "A glob.")],
};

const KINDS: &str = "`Pod` for built-in kinds; `group/Kind` or `group/version/Kind` for any.";

const fn conditions(kinds: Field) -> [Field; 11] {
    [
        kinds,
        optional("operations", List(&OPERATION), "CREATE and UPDATE by default."),
        optional("subresources", TEXTS, "Such as `status`. \"\" is the resource itself, and `*` every subresource."),
        optional("namespaces", TEXTS, "Globs for the namespace's name."),
        optional("names", TEXTS, "Globs for the object's name, or its generateName."),
        optional("namespaceSelector", Shape::Form(&SELECTOR), "A selector for the namespace's labels."),
        optional("objectSelector", Shape::Form(&SELECTOR), "A selector for the object's labels."),
        optional("owners", List(&Shape::Form(&OWNER)), "The object has one of these in its ownerReferences."),
        optional("users", TEXTS, "Globs for the requesting user."),
        optional("groups", TEXTS, "Globs for the requesting user's groups."),
        optional("when", Code, "A Rego condition."),
    ]
}

pub const MATCH: Form = Form { what: "a match", fields: &conditions(required("kinds", TEXTS, KINDS)) };
pub const EXCLUSION: Form = Form { what: "a match", fields: &conditions(optional("kinds", TEXTS, KINDS)) };

pub const PREFERENCE: Form = Form {
    what: "a preference",
    fields: &[
        optional("matchExpressions", NODE_REQUIREMENTS, "Requirements on the node's labels."),
        optional("matchFields", FIELD_REQUIREMENTS, "Requirements on `metadata.name`."),
    ],
};

pub const PREFERRED_TERM: Form = Form {
    what: "a preferred term",
    fields: &[
        required("weight", Integer, "From 1 to 100."),
        required("preference", Shape::Form(&PREFERENCE), "The nodes to prefer."),
    ],
};

pub const NODE_AFFINITY: Form = Form {
    what: "`nodeAffinity`",
    fields: &[
        optional("required", NODE_REQUIREMENTS, "Requirements that go into every term."),
        optional("preferred", List(&Shape::Form(&PREFERRED_TERM)), "Preferences to add."),
    ],
};

pub const SPREAD: Form = Form {
    what: "`spread`",
    fields: &[
        required("over", TEXTS, "`zone`, `region`, `node`, or any label of nodes."),
        optional("maxSkew", Integer, "By how many pods two of them may differ. 1 by default."),
        optional("required", Boolean, "Leaves a pod Pending rather than pass the skew. False by default."),
    ],
};

pub const PART: Form = Form {
    what: "a part",
    fields: &[
        required("name", Text, "The value of its pods' label `usher.dev/part`."),
        optional("share", Integer, "The percentage of each workload's pods, rounded up. The last part takes the rest."),
        optional("atLeast", Integer, "The fewest pods of each workload."),
        optional("tolerations", List(&Shape::Form(&TOLERATION)), "Added to its pods."),
        optional("nodeSelector", TEXT_MAP, "Added to its pods."),
        optional("nodeAffinity", Shape::Form(&NODE_AFFINITY), "Narrows its pods' node affinity."),
    ],
};

pub const VOLUME_GROUPS: Form = Form {
    what: "`volumeGroups`",
    fields: &[
        one_of("names", TEXTS, "The volume groups."),
        one_of("selector", Shape::Form(&SELECTOR), "Picks LVMVolumeGroup objects by their labels."),
        one_of("pool", Text, "A ReplicatedStoragePool whose groups to take."),
        optional("thinPool", Text, "The thin pool in each group."),
        optional("format", Words(|| words(GROUP_FORMATS)), "Writes the keys of Deckhouse's common scheduler."),
    ],
};

const PATH: Field =
    required("path", Text, "Such as `spec.a.b`, `metadata.labels.\"a.b/c\"` or `spec.containers[name=app].x`.");

pub const SET: Form = Form { what: "`set`", fields: &[PATH, required("value", Any, "The value.")] };

pub const ADD: Form = Form {
    what: "`add`",
    fields: &[
        PATH,
        required("value", Any, "The entry."),
        optional("key", Text, "The field by which entries are told apart, if the kind's schema names none."),
        optional("position", Words(|| words(POSITIONS)), "Where a new entry goes. `last` by default."),
    ],
};

pub const PATCH_OPERATION: Form = Form {
    what: "a patch operation",
    fields: &[
        required("op", Words(|| words(PATCH_OPERATIONS)), "The operation."),
        required("path", Text, "A JSON pointer."),
        optional("value", Any, "For `add`, `replace` and `test`."),
        optional("from", Text, "For `move` and `copy`."),
    ],
};

const WHEN: Field = optional("when", Code, "A Rego condition under which it runs.");
const FOR_EACH: Field =
    optional("forEach", Text, "`containers`, or the path to a list. It runs for each entry, as `input.item`.");

pub const STEP: Form = Form {
    what: "a step",
    fields: &[
        one_of("tolerations", TOLERATIONS, "Appends each one that no existing toleration covers."),
        one_of("nodeSelector", Computable(&TEXT_MAP), "Adds keys to the node selector."),
        one_of("nodeAffinity", Computable(&Shape::Form(&NODE_AFFINITY)), "Narrows the node affinity; never widens it."),
        one_of("pinTo", Computable(&TEXTS), "Restricts the pod to these nodes, through the scheduler."),
        one_of("nodeName", Computable(&Text), "Sets `spec.nodeName`, which bypasses the scheduler. Prefer `pinTo`."),
        one_of("spread", Computable(&Shape::Form(&SPREAD)), "Spreads each workload's pods over zones or nodes."),
        one_of("split", Computable(&List(&Shape::Form(&PART))), "Divides each workload's pods among pools, exactly."),
        one_of("storageParameters", Computable(&TEXT_MAP), "Adds StorageClass parameters."),
        one_of("volumeGroups", Computable(&Shape::Form(&VOLUME_GROUPS)), "Writes LVM volume groups for the driver."),
        one_of("labels", Computable(&TEXT_MAP), "Adds labels."),
        one_of("annotations", Computable(&TEXT_MAP), "Adds annotations."),
        one_of("set", Computable(&Shape::Form(&SET)), "Sets any field, and creates its parents."),
        one_of("remove", Computable(&Text), "Removes what is at this path. Under `forEach`, `.` is the entry."),
        one_of("add", Computable(&Shape::Form(&ADD)), "Adds an entry to a list, unless it is there."),
        one_of(
            "jsonPatch",
            Computable(&List(&Shape::Form(&PATCH_OPERATION))),
            "RFC 6902, for what nothing else can say.",
        ),
        WHEN,
        optional("onConflict", Words(|| words(ON_CONFLICT)), "Where the request has another value. `keep` by default."),
        optional("message", Computable(&Text), "Shown if the step fails."),
        optional(
            "at",
            Either(&[Words(|| vec![AT_POD]), TEXTS]),
            "`pod` for the kind's pod specs, or their paths. End a path in `?` for \"only if it exists\".",
        ),
        FOR_EACH,
    ],
};

pub const ALLOWED_NODES: Form = Form {
    what: "`allowedNodes`",
    fields: &[
        optional("names", TEXTS, "Globs for the node's name."),
        optional("selector", Shape::Form(&SELECTOR), "Nodes that it selects are allowed too."),
    ],
};

pub const RULE: Form = Form {
    what: "a rule",
    fields: &[
        one_of("require", Code, "A Rego condition that must hold."),
        one_of("deny", Code, "Rego that gives `true` or messages for a violation."),
        one_of("warn", Code, "Like `deny`, but only warns."),
        one_of(
            "allowedTolerations",
            TOLERATIONS,
            "The only tolerations allowed, besides injected ones and Kubernetes' own.",
        ),
        one_of(
            "allowedNodeSelector",
            Computable(&Map(&TEXTS)),
            "The only selector values allowed, besides injected ones.",
        ),
        one_of(
            "allowedNodes",
            Computable(&Shape::Form(&ALLOWED_NODES)),
            "The only nodes that a pod or a Binding may name.",
        ),
        one_of(
            "schedulable",
            Computable(&Boolean),
            "Some node, or a pool that makes nodes, must fit the name, selector, affinity and taints.",
        ),
        WHEN,
        optional("message", Computable(&Text), "Shown for a violation."),
        FOR_EACH,
    ],
};

pub const LOOKUP: Form = Form {
    what: "a lookup",
    fields: &[
        required("kind", Text, "The kind to read."),
        optional("selector", Shape::Form(&SELECTOR), "Only objects with these labels."),
    ],
};

pub const PARAMS_SCHEMA: Form = Form {
    what: "a schema",
    fields: &[
        optional("$ref", Text, "One of Kubernetes' types, such as `core.v1.Toleration`."),
        optional("type", Words(|| words(SCHEMA_TYPES)), "The value's type."),
        optional("description", Text, "What the value means."),
        optional("properties", Map(&Any), "The schemas of a map's fields. Any other field is an error."),
        optional("additionalProperties", Any, "The schema of the values of a map with free keys."),
        optional("required", TEXTS, "The fields that a map must have."),
        optional("items", Any, "The schema of a list's entries."),
        optional("enum", List(&Any), "The only values allowed."),
        optional("pattern", Text, "A regular expression that a string must match."),
        optional("minimum", Any, "The least number."),
        optional("maximum", Any, "The greatest number."),
        optional("minLength", Integer, "The fewest characters."),
        optional("maxLength", Integer, "The most characters."),
        optional("minItems", Integer, "The fewest entries."),
        optional("maxItems", Integer, "The most entries."),
        optional("minProperties", Integer, "The fewest fields."),
        optional("maxProperties", Integer, "The most fields."),
        optional("anyOf", List(&Any), "Schemas of which at least one must fit."),
        optional("oneOf", List(&Any), "Schemas of which exactly one must fit."),
        optional("allOf", List(&Any), "Schemas that must all fit."),
        optional("not", Any, "A schema that must not fit."),
        optional("nullable", Boolean, "Allows null."),
        optional("exclusiveMinimum", Boolean, "Excludes `minimum` itself."),
        optional("exclusiveMaximum", Boolean, "Excludes `maximum` itself."),
        optional("x-kubernetes-int-or-string", Boolean, "Allows a whole number or a string."),
        optional("x-kubernetes-preserve-unknown-fields", Boolean, "Allows fields that `properties` does not name."),
    ],
};

pub const POLICY: Form = Form {
    what: "`spec`",
    fields: &[
        required("match", Shape::Form(&MATCH), "Which requests. All conditions must hold; within a list, any entry."),
        optional("exclude", List(&Shape::Form(&EXCLUSION)), "Matches of which any one takes the request out."),
        optional("mutate", List(&Shape::Form(&STEP)), "Steps, each with one verb."),
        optional("validate", List(&Shape::Form(&RULE)), "Rules. They see the object after all mutation."),
        optional(
            "mode",
            Words(|| words(MODES)),
            "`warn` only tells the client what would happen, and `shadow` only the logs.",
        ),
        optional("onError", Words(|| words(ON_ERROR)), "When this policy cannot be evaluated. `deny` by default."),
        optional(
            "failurePolicy",
            Words(|| words(FAILURE_POLICIES)),
            "When usher cannot be reached. `Fail` under `enforce`. With `Standby`, the API server does it for new pods.",
        ),
        optional(
            "workloads",
            Words(|| words(WORKLOADS)),
            "For a workload whose pods this policy would refuse. `warn` by default.",
        ),
        optional("priority", Integer, "Higher runs first and wins. Ties run in name order."),
        optional("params", Any, "Free data for expressions, as `input.params`."),
        optional("paramsSchema", Shape::Form(&PARAMS_SCHEMA), "What `params` must look like, after all Settings."),
        optional("paramsFrom", Text, "A policy whose `params` lie under this one's."),
        optional(
            "lookups",
            List(&Either(&[Text, Shape::Form(&LOOKUP)])),
            "The kinds that expressions read from the cluster.",
        ),
        optional("narrowDaemonSets", Boolean, "Verbs that narrow the node also apply to DaemonSet pods."),
        optional("verify", Boolean, "Refuses a new object that a step would still patch after all webhooks."),
    ],
};

pub const EXCEPTION: Form = Form {
    what: "`spec`",
    fields: &[
        required("policies", TEXTS, "The policies to skip: names or globs."),
        required("match", Shape::Form(&EXCLUSION), "The requests that skip them."),
        required("reason", Text, "Why."),
        optional("expires", Text, "The last day on which it holds, in UTC, as in 2030-12-31."),
    ],
};

pub const TAINT: Form = Form {
    what: "a taint",
    fields: &[
        required("key", Text, "The taint's key."),
        optional("value", Text, "Its value."),
        required("effect", Words(|| words(TAINT_EFFECTS)), "What it does to pods that do not tolerate it."),
    ],
};

pub const NODE_TEMPLATE: Form = Form {
    what: "`spec`",
    fields: &[
        optional("labels", TEXT_MAP, "The labels of the nodes that an autoscaler can make."),
        optional("taints", List(&Shape::Form(&TAINT)), "Their taints."),
    ],
};

/// Without `when`: Rego stays in the policy's file, where its errors can be shown.
pub const MATCH_SETTINGS: Form =
    Form { what: "the settings of a match", fields: EXCLUSION.fields.split_at(EXCLUSION.fields.len() - 1).0 };

pub const POLICY_SETTINGS: Form = Form {
    what: "a policy's settings",
    fields: &[
        optional("params", Map(&Any), "Merged into the policy's: maps merge, null removes, and all else replaces."),
        optional("mode", Words(|| words(MODES)), "Replaces the policy's."),
        optional("failurePolicy", Words(|| words(FAILURE_POLICIES)), "Replaces the policy's."),
        optional("onError", Words(|| words(ON_ERROR)), "Replaces the policy's."),
        optional("workloads", Words(|| words(WORKLOADS)), "Replaces the policy's."),
        optional("enabled", Boolean, "`false` leaves the policy out."),
        optional("match", Map(&Any), "Conditions that replace the policy's of the same names. Null removes one."),
    ],
};

pub const SETTINGS: Form = Form {
    what: "`spec`",
    fields: &[
        optional("environment", Text, "They hold only under this `--environment`. Without it, everywhere."),
        required("policies", Map(&Shape::Form(&POLICY_SETTINGS)), "The settings, by the policy's name."),
    ],
};
