//! Shares `caBundle` among replicas whose CAs differ, as they do while the certificate's source changes. No I/O and
//! no clock.
//!
//! The leader's CAs come first. The others stay until the time in an annotation, which a replica puts off for as
//! long as it needs one of them. So all state is in the configurations, and outlives any replica.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use x509_parser::pem::parse_x509_pem;

use crate::json::Json;

const OLD_CA_STAYS: SignedDuration = SignedDuration::from_hours(1);
const UNTIL: [&str; 3] = ["metadata", "annotations", "usher.dev/other-cas-until"];
const CA_BUNDLE: [&str; 2] = ["clientConfig", "caBundle"];

/// What the leader writes to both configurations.
pub struct Bundle {
    pub pem: Vec<u8>,
    until: Option<Timestamp>,
}

impl Bundle {
    /// Draws on both configurations, as one of them may be about to get its first webhook.
    pub fn new(own: &[u8], stored: &[&Json], now: Timestamp) -> Self {
        let mut pem = own.to_vec();
        let until = stored.iter().filter_map(|stored| until(stored)).max();
        if until.is_some_and(|until| until <= now) {
            return Self { pem, until: None };
        }
        for webhook in stored.iter().flat_map(|stored| stored.field("webhooks").items()) {
            pem.extend(missing(&cas_of(webhook, now), &valid_cas(&pem, now)).bytes());
        }
        let until = until.or((pem != own).then(|| after(now, OLD_CA_STAYS)));
        Self { pem, until }
    }

    /// Says in the configuration how long the other CAs stay. Returns whether that changed it.
    pub fn annotate(&self, configuration: &mut Json) -> bool {
        let is_changed = until(configuration) != self.until;
        if is_changed {
            set_until(configuration, self.until);
        }
        is_changed
    }
}

/// Makes a configuration that this replica does not keep trust it, and go on doing so. Returns whether that changed
/// it. `own` starts with the CA in use, which is all that a paused configuration is given.
pub fn join(configuration: &mut Json, own: &[u8], is_paused: bool, now: Timestamp) -> bool {
    let mut own = valid_cas(own, now);
    if is_paused {
        own.truncate(1);
    }
    let mut webhooks = configuration.field("webhooks").items().to_vec();
    let (mut is_added, mut is_guest) = (false, false);
    for webhook in &mut webhooks {
        let stored = cas_of(webhook, now);
        is_guest |= own.first().is_some_and(|in_use| stored.first() != Some(in_use));
        let missing = missing(&own, &stored);
        if !missing.is_empty() {
            webhook.set_at(&CA_BUNDLE, BASE64_STANDARD.encode(stored.concat() + missing.as_str()).into());
            is_added = true;
        }
    }
    let is_due = until(configuration).is_none_or(|until| until < after(now, OLD_CA_STAYS / 2));
    let is_changed = is_added || (is_guest && is_due);
    if is_changed {
        configuration.set_at(&["webhooks"], webhooks.into());
        set_until(configuration, Some(after(now, OLD_CA_STAYS)));
    }
    is_changed
}

fn after(now: Timestamp, time: SignedDuration) -> Timestamp {
    now.checked_add(time).unwrap_or(Timestamp::MAX)
}

fn until(configuration: &Json) -> Option<Timestamp> {
    configuration.str_at(&UNTIL).parse().ok()
}

fn set_until(configuration: &mut Json, until: Option<Timestamp>) {
    if let Some(until) = until {
        configuration.set_at(&UNTIL, format!("{until:.0}").into());
    } else {
        configuration.remove_at(&UNTIL);
    }
}

fn cas_of(webhook: &Json, now: Timestamp) -> Vec<String> {
    valid_cas(&BASE64_STANDARD.decode(webhook.str_at(&CA_BUNDLE)).unwrap_or_default(), now)
}

/// Each as PEM, without what has expired or is no certificate.
fn valid_cas(pem: &[u8], now: Timestamp) -> Vec<String> {
    let valid = |text: &str| {
        let block = format!("{}\n", text.get(text.rfind("-----BEGIN CERTIFICATE-----")?..)?);
        let expires = parse_x509_pem(block.as_bytes()).ok()?.1.parse_x509().ok()?.validity().not_after.timestamp();
        (expires > now.as_second()).then_some(block)
    };
    String::from_utf8_lossy(pem).split_inclusive("-----END CERTIFICATE-----").filter_map(valid).collect()
}

fn missing(wanted: &[String], present: &[String]) -> String {
    wanted.iter().filter(|ca| !present.contains(ca)).map(String::as_str).collect()
}
