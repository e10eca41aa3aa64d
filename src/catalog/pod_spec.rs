//! How the parts of a pod spec refer to each other.

use std::collections::HashSet;

use crate::json::{Json, Pointer, Text};

/// In the order in which they start. The last can only be added to a running pod.
pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// The API server refuses a debug container with one of these, or with a mount of a volume that the pod lacks.
pub const NOT_FOR_DEBUG_CONTAINERS: [&str; 11] = [
    "lifecycle",
    "livenessProbe",
    "ports",
    "readinessProbe",
    "resizePolicy",
    "resources",
    "restartPolicy",
    "restartPolicyRules",
    "startupProbe",
    "volumeDevices",
    "volumeMounts",
];

/// An update may only lift a gate or shorten a deadline, and no step undoes that.
pub const WRITTEN_ON_CREATION_ONLY: [&str; 2] = ["activeDeadlineSeconds", "schedulingGates"];

/// The names of the fields that the API server or a job queue changes in a Job's template. The digests in stored
/// receipts leave these out, so neither this list nor the next can change within one version of their format.
pub const CHANGED_IN_A_TEMPLATE: &[&str] = &["affinity", "metadata", "nodeSelector", "schedulingGates", "tolerations"];

/// Those that admission plugins, the scheduler and updates change in a pod besides.
pub const CHANGED_IN_A_POD: &[&str] = &[
    "activeDeadlineSeconds",
    "ephemeralContainers",
    "image",
    "imagePullSecrets",
    "nodeName",
    "overhead",
    "preemptionPolicy",
    "priority",
    "resources",
    "volumeMounts",
    "volumes",
];

/// Whether a container of the pod spec uses the volume of this name, and there is none.
pub fn has_dangling_mount(spec: &Json, name: &str) -> bool {
    let has_it = |list: &Json| list.items().iter().any(|entry| entry.str_at(&["name"]) == name);
    let mut containers = CONTAINER_LISTS.iter().flat_map(|list| spec.field(list).items());
    !has_it(spec.field("volumes"))
        && containers.any(|each| has_it(each.field("volumeMounts")) || has_it(each.field("volumeDevices")))
}

/// Takes out of `after` the mounts and devices of those volumes that only `before` has, in the pod spec at `spec`.
pub fn remove_dangling_mounts(before: &Json, after: &mut Json, spec: &Pointer) {
    let names = |object: &Json| -> HashSet<Text> {
        spec.read(object)
            .field("volumes")
            .items()
            .iter()
            .filter_map(|volume| volume.field("name").as_text().cloned())
            .collect()
    };
    if spec.read(before).field("volumes") == spec.read(after).field("volumes") {
        return;
    }
    let gone = &names(before) - &names(after);
    for containers in CONTAINER_LISTS.map(|list| spec.key(list)).iter().filter(|_| !gone.is_empty()) {
        for index in 0..containers.read(after).items().len() {
            for list in ["volumeMounts", "volumeDevices"].map(|key| containers.index(index).key(key)) {
                let all = list.read(after).items();
                let rest: Json = all.iter().filter(|mount| !gone.contains(mount.str_at(&["name"]))).cloned().collect();
                if rest.items().len() < all.len() {
                    list.put(after, Some(rest).filter(|rest| !rest.is_unset()));
                }
            }
        }
    }
}
