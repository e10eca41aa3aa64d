//! Updates through a subresource. They keep what they do not carry, so nothing is put back, and they write no receipt.

use crate::catalog::Kind;
use crate::catalog::pod_spec::{CONTAINER_LISTS, NOT_FOR_DEBUG_CONTAINERS};
use crate::engine::run::Run;
use crate::engine::writable::Writable;
use crate::json::Pointer;

impl Run<'_> {
    pub(super) fn writable_in_subresource(&self) -> Writable {
        let (sent, stored) = (&self.review.object, &self.review.old_object);
        if !stored.at(&["metadata", "deletionTimestamp"]).is_null() {
            return Writable::none();
        } else if self.review.kind.matches(&Kind::POD) {
            return self.writable_in_a_pods_subresource();
        }
        let mut writable = Writable::all();
        let unchanged =
            self.facts.templates(sent).into_iter().filter(|template| template.get(sent) == template.get(stored));
        let closed = unchanged.chain(self.facts.immutable_parts(stored)).chain([Pointer::fixed(&["metadata", "name"])]);
        closed.for_each(|part| writable.close(part));
        writable
    }

    /// A new debug container, and the amounts that a resize changes.
    fn writable_in_a_pods_subresource(&self) -> Writable {
        let (sent, stored, mut writable) = (&self.review.object, &self.review.old_object, Writable::none());
        for list in CONTAINER_LISTS.map(|list| Pointer::fixed(&["spec", list])) {
            let earlier = list.read(stored).items();
            for (index, container) in list.read(sent).items().iter().enumerate() {
                let Some(earlier) = earlier.iter().find(|earlier| earlier.get("name") == container.get("name")) else {
                    writable.open(list.index(index));
                    NOT_FOR_DEBUG_CONTAINERS.iter().for_each(|key| writable.close(list.index(index).then(&[key])));
                    continue;
                };
                for amounts in [["resources", "limits"], ["resources", "requests"]] {
                    let keys = super::other_fields::changed_keys(earlier.at(&amounts), container.at(&amounts));
                    keys.into_iter().for_each(|key| writable.open(list.index(index).then(&amounts).key(key)));
                }
            }
        }
        writable
    }
}
