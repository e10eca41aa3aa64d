//! What an object is reported under: its controller, or else itself.

use serde::Serialize;

use crate::catalog::{Kind, workloads};
use crate::engine::ClusterView;
use crate::review::Review;
use crate::stored::StoredObject;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Workload {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub group: String,
}

impl Workload {
    pub fn containing(subject: &StoredObject, review: &Review) -> Self {
        Self::of(subject, &review.namespace, review.name())
    }

    pub fn of(subject: &StoredObject, namespace: &str, name: &str) -> Self {
        let owner = subject.controller().map(|owner| (Kind::from_object(owner), owner.str_at(&["name"])));
        let (Kind { group, name: kind, .. }, name) = owner.unwrap_or((subject.kind.clone(), name));
        let (kind, name) = workloads::deployment_behind(&kind, name, &subject.object).unwrap_or((&kind, name));
        Self { namespace: namespace.into(), kind: kind.into(), name: name.into(), group: group.to_string() }
    }

    /// A pod's reference names only its Job, so a CronJob is found by reading that. If it cannot be read, the Job stays.
    pub fn or_its_cron_job(self, cluster: &dyn ClusterView) -> Self {
        let is_job = Kind::JOB.is(&self.group, &self.kind);
        let job = is_job.then(|| cluster.get(&Kind::JOB, &self.namespace, &self.name).ok().flatten()).flatten();
        match job {
            Some(job) => Self::of(&StoredObject::new(job.json().clone()), &self.namespace, &self.name),
            None => self,
        }
    }

    pub fn title(&self) -> String {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}
