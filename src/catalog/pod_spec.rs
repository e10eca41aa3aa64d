//! How the parts of a pod spec refer to each other.

use std::collections::HashSet;

use crate::json::{Json, Pointer, Text};

/// In the order in which they start. The last can only be added to a running pod.
pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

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
