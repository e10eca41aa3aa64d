//! Chooses the one replica that writes. Each renewal also says how that replica is doing.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use serde::{Deserialize, Serialize};

use super::NAME;
use super::api::{Api, ApiError, new_object};
use crate::json::Json;

const DURATION_SECONDS: u8 = 15;
const REPORT: [&str; 3] = ["metadata", "annotations", "usher.dev/status"];
/// The Lease is written every few seconds, and must stay small.
const MOST_PROBLEMS: usize = 10;
const LONGEST_PROBLEM: usize = 1_000;

/// What the holder serves, and what is wrong with it. Other versions of usher read it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub version: String,
    pub revision: String,
    pub environment: Option<String>,
    pub policies: usize,
    pub problems: Vec<String>,
}

impl Report {
    /// `None` if no holder has left one.
    pub fn in_lease(lease: &Json) -> Option<Self> {
        serde_json::from_str(lease.str_at(&REPORT)).ok()
    }

    fn into_annotation(mut self) -> Json {
        let left_out = self.problems.len().saturating_sub(MOST_PROBLEMS);
        self.problems.truncate(MOST_PROBLEMS);
        for problem in self.problems.iter_mut().filter(|problem| problem.len() > LONGEST_PROBLEM) {
            problem.replace_range(problem.floor_char_boundary(LONGEST_PROBLEM).., "…");
        }
        self.problems.extend((left_out > 0).then(|| format!("and {left_out} more, which the route /status shows")));
        serde_json::to_string(&self).unwrap_or_default().into()
    }
}

pub struct Lease {
    api: Api,
    namespace: String,
    identity: String,
    /// Another holder's last record, and when it was first seen. Only this clock counts, as others' may be off.
    seen: Option<(Json, Instant)>,
}

impl Lease {
    pub fn new(api: Api, namespace: String) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into());
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()));
        Self { api, namespace, identity, seen: None }
    }

    /// Takes or renews the Lease. False if another replica has it.
    pub async fn hold(&mut self, report: Report) -> Result<bool, ApiError> {
        let stored = self.api.get(&self.path(), NAME).await?;
        let mut lease = stored.unwrap_or_else(|| new_object("coordination.k8s.io/v1", "Lease", &self.namespace, NAME));
        let record = lease.field("spec").clone();
        let now = Json::from(format!("{:.6}", jiff::Timestamp::now()));
        let holder = record.str_at(&["holderIdentity"]);
        if holder != self.identity {
            if !holder.is_empty() && !self.has_lapsed(&record) {
                return Ok(false);
            }
            let transitions = record.field("leaseTransitions").as_i64().map_or(0, |count| count.saturating_add(1));
            lease.set_at(&["spec", "holderIdentity"], self.identity.as_str().into());
            lease.set_at(&["spec", "acquireTime"], now.clone());
            lease.set_at(&["spec", "leaseTransitions"], transitions.into());
        }
        lease.set_at(&["spec", "leaseDurationSeconds"], i64::from(DURATION_SECONDS).into());
        lease.set_at(&["spec", "renewTime"], now);
        lease.set_at(&REPORT, report.into_annotation());
        match self.api.save(&self.path(), &lease).await {
            Err(failure) if failure.is(StatusCode::CONFLICT) => Ok(false),
            saved => saved.map(|()| true),
        }
    }

    /// Lets another replica take over at once.
    pub async fn release(&self) -> Result<(), ApiError> {
        let mut lease = self.api.get(&self.path(), NAME).await?.unwrap_or_default();
        if lease.str_at(&["spec", "holderIdentity"]) != self.identity {
            return Ok(());
        }
        lease.remove_at(&["spec", "holderIdentity"]);
        self.api.save(&self.path(), &lease).await
    }

    fn has_lapsed(&mut self, record: &Json) -> bool {
        self.seen.take_if(|(seen, _)| seen != record);
        let (_, since) = self.seen.get_or_insert_with(|| (record.clone(), Instant::now()));
        since.elapsed() > Duration::from_secs(DURATION_SECONDS.into())
    }

    fn path(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.namespace)
    }
}
