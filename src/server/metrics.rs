//! Prometheus metrics. No label holds anything that a request chooses.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::Shared;
use super::error::RequestError;
use crate::audit::Category;
use crate::cluster::RegistrationState;
use crate::driver::{AuditStatus, SplitStatus, Status};
use crate::engine::{Decision, Finding, FindingKind, Phase};
use crate::lock::locked;
use crate::policy::Mode;
use crate::review::Operation;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const DURATION_BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 10.0];

/// The counters per policy, with their help.
const CHANGES: (&str, &str) = ("policy_changes", "Reviews that the policy changed, or would have");
const DENIALS: (&str, &str) = ("policy_denials", "Reviews that broke a rule of the policy");
const ERRORS: (&str, &str) = ("policy_errors", "Reviews for which the policy could not be evaluated");

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone, PartialEq, Eq, Hash)]
struct PolicySeries {
    name: &'static str,
    policy: Arc<str>,
    mode: &'static str,
}

#[derive(Default)]
struct PolicyCount {
    reviews: u64,
    /// The last review counted: one counts once, however many of the policy's steps acted.
    last: u64,
}

#[derive(Default)]
struct PolicyCounts {
    series: HashMap<PolicySeries, PolicyCount>,
    review: u64,
}

pub struct Metrics {
    reviews: Family<Labels<3>, Counter>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
    failures: Family<Labels<1>, Counter>,
    policies: Mutex<PolicyCounts>,
    pub handshake_failures: Counter,
    dropped_log_lines: Counter,
}

impl Metrics {
    pub fn new(dropped_log_lines: Counter) -> Self {
        let failures = Family::<Labels<1>, Counter>::default();
        // A counter that first appears at 1 shows no increase.
        for reason in RequestError::REASONS {
            failures.get_or_create_owned(&[("reason", reason)]);
        }
        Self {
            reviews: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(DURATION_BUCKETS)),
            failures,
            policies: Mutex::default(),
            handshake_failures: Counter::default(),
            dropped_log_lines,
        }
    }

    pub fn count_failure(&self, failure: &RequestError) {
        self.failures.get_or_create(&[("reason", failure.reason())]).inc();
    }

    pub fn count_review(&self, phase: Phase, operation: Operation, result: &'static str, took: Duration) {
        let labels = [("phase", phase.name()), ("operation", operation.name()), ("result", result)];
        self.reviews.get_or_create(&labels).inc();
        self.durations.get_or_create(&[("phase", phase.name())]).observe(took.as_secs_f64());
    }

    pub fn count_findings(&self, decision: &Decision) {
        if decision.findings.is_empty() {
            return;
        }
        let counts = &mut *locked(&self.policies);
        counts.review += 1;
        for series in decision.findings.iter().filter_map(series_of) {
            let count = counts.series.entry(series).or_default();
            count.reviews += u64::from(count.last != counts.review);
            count.last = counts.review;
        }
    }

    fn register_reviews(&self, registry: &mut Registry) {
        registry.register("reviews", "Reviews decided", self.reviews.clone());
        registry.register("review_duration_seconds", "Time from headers to answer", self.durations.clone());
        registry.register("request_failures", "Calls that got no decision", self.failures.clone());
        registry.register("tls_handshake_failures", "TLS handshakes that failed", self.handshake_failures.clone());
        registry.register("log_lines_dropped", "Log lines lost to a slow reader", self.dropped_log_lines.clone());
    }

    /// Series of policies that are gone end here, so that renaming policies cannot pile them up.
    fn register_policies(&self, registry: &mut Registry, active: &[Arc<str>]) {
        let names: HashSet<&Arc<str>> = active.iter().collect();
        let mut counts = locked(&self.policies);
        counts.series.retain(|series, _| names.contains(&series.policy));
        let counted: Vec<_> = counts.series.iter().map(|(series, count)| (series.clone(), count.reviews)).collect();
        drop(counts);
        let labels = |policy: &str, mode: &str| [("policy", policy.to_owned()), ("mode", mode.to_owned())];
        for (name, help) in [CHANGES, DENIALS, ERRORS] {
            let family = Family::<_, Counter>::default();
            for policy in active.iter().filter(|_| name == ERRORS.0) {
                family.get_or_create_owned(&labels(policy, Mode::Enforce.name()));
            }
            for (series, reviews) in counted.iter().filter(|(series, _)| series.name == name) {
                family.get_or_create(&labels(&series.policy, series.mode)).inc_by(*reviews);
            }
            registry.register(name, help, family);
        }
    }
}

fn series_of(finding: &Finding) -> Option<PolicySeries> {
    let (name, _) = match finding.kind {
        FindingKind::Change => CHANGES,
        FindingKind::Violation => DENIALS,
        FindingKind::Error | FindingKind::MissingContext => ERRORS,
        FindingKind::Warning | FindingKind::Forecast => return None,
    };
    Some(PolicySeries { name, policy: finding.origin.policy.clone(), mode: finding.mode.name() })
}

/// The text of `/metrics`.
pub fn render(shared: &Shared) -> Result<String, std::fmt::Error> {
    let (status, certificate) = (shared.driver.status(), shared.certificates.current());
    let mut registry = Registry::with_prefix("usher");
    shared.metrics.register_reviews(&mut registry);
    shared.metrics.register_policies(&mut registry, &status.policies);
    register_driver(&mut registry, &status);
    register_split(&mut registry, &status.split);
    if let Some(audit) = &status.audit {
        register_audit(&mut registry, audit);
    }
    let mut gauge = |name: &str, help: &str, value: i64| registry.register(name, help, ConstGauge::new(value));
    gauge("ready", "Whether /readyz succeeds", shared.why_unready().is_none().into());
    gauge("connections", "Open connections to the webhook", number(shared.connections.count()));
    gauge("bytes_in_flight", "Bytes reserved for review bodies", number(shared.bytes.reserved()));
    gauge("policies", "Policies in the active revision", number(status.policies.len()));
    gauge("source_failing", "Whether the policy source fails to load", status.last_error.is_some().into());
    gauge("certificate_failing", "Whether renewal or reload fails", certificate.error.is_some().into());
    if let Some(state) = status.standby() {
        gauge("standby_armed", "Whether the API server would stand in for usher", state.is_ok().into());
    }
    if let Some(expires) = certificate.expires {
        gauge("certificate_expiry_timestamp_seconds", "Earliest expiry in the chain and its CA", expires.as_second());
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map(|()| text)
}

fn register_driver(registry: &mut Registry, status: &Status) {
    let failures: Counter = Counter::default();
    failures.inc_by(status.reload_failures);
    registry.register("reload_failures", "Times that the policy source failed to load", failures);
    let mut gauges = |name: &str, help: &str, label: &'static str, values: Vec<(String, i64)>| {
        let family = Family::<_, Gauge>::default();
        for (label_value, value) in values {
            family.get_or_create(&[(label, label_value)]).set(value);
        }
        registry.register(name, help, family);
    };
    gauges("build_info", "The version of usher", "version", vec![(env!("CARGO_PKG_VERSION").into(), 1)]);
    let revision = status.revision.iter().map(|revision| (revision.to_string(), 1));
    gauges("revision_info", "The active revision of the policies", "revision", revision.collect());
    let objects = status.caches.iter().map(|cache| (cache.kind.to_string(), number(cache.objects)));
    gauges("cache_objects", "Cached objects", "kind", objects.collect());
    let ages = status.caches.iter().map(|cache| (cache.kind.to_string(), number(cache.age.as_secs())));
    gauges("cache_age_seconds", "Time out of touch with the API server", "kind", ages.collect());
    let states = status.registration.iter().flat_map(|registration| {
        RegistrationState::ALL.map(|state| (state.name().to_owned(), (state == registration.state).into()))
    });
    gauges("registration_state", "1 for the state that registration is in", "state", states.collect());
}

fn register_split(registry: &mut Registry, status: &SplitStatus) {
    let pods = Family::<_, Counter>::default();
    for (result, count) in [("assigned", status.assigned), ("released", status.released), ("refused", status.refused)] {
        pods.get_or_create(&[("result", result)]).inc_by(count);
    }
    registry.register("split_pods", "Pods whose gate this replica has lifted", pods);
    let mut gauge = |name: &str, help: &str, value: i64| registry.register(name, help, ConstGauge::new(value));
    gauge("split_waiting_pods", "Pods that wait for their part", number(status.waiting));
    gauge("split_longest_wait_seconds", "The age of the oldest of them", number(status.longest_wait.as_secs()));
    gauge("split_failing", "Whether pods cannot be watched or patched", status.error.is_some().into());
}

fn register_audit(registry: &mut Registry, audit: &AuditStatus) {
    let findings = Family::<_, Gauge>::default();
    let set = |policy: &str, category: Category, mode: Mode, objects: usize| {
        let labels = [("policy", policy), ("type", category.name()), ("mode", mode.name())];
        findings.get_or_create(&labels.map(|(name, value)| (name, value.to_owned()))).set(number(objects));
    };
    // A clean cluster shows as zero, and not as no data.
    audit.policies.iter().for_each(|policy| set(policy, Category::Violation, Mode::Enforce, 0));
    audit.findings.iter().for_each(|((policy, category, mode), objects)| set(policy, *category, *mode, *objects));
    registry.register("audit_findings", "Objects in which the last audit found this", findings);
    let mut gauge = |name: &str, help: &str, value: i64| registry.register(name, help, ConstGauge::new(value));
    gauge("audit_failing", "Whether the last audit is incomplete", audit.error.is_some().into());
    gauge("audit_timestamp_seconds", "When the last audit ended", audit.finished.as_second());
}

fn number(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
