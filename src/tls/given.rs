//! Follows certificate files that somebody else renews. They are read again and compared by content, which also
//! sees the symbolic link swaps of a mounted Secret.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::Offer;
use super::chain::{self, Certificate};
use super::identity::Identity;
use super::renewal::{CA_BUNDLE, later};
use super::store;
use super::trust::Trust;

pub const INTERVAL: Duration = Duration::from_secs(1);
const SETTLING: Duration = Duration::from_secs(2);
/// Other replicas get their files minutes apart, and serve the old pair until then.
const OLD_CA_STAYS: Duration = Duration::from_secs(3600);

pub struct Given {
    certificate: PathBuf,
    key: PathBuf,
    serving: Option<Identity>,
    /// The CAs of earlier pairs, each with the time until which it stays in the bundle.
    retired: Vec<(Certificate, Timestamp)>,
}

impl Given {
    pub fn new(certificate: PathBuf, key: PathBuf) -> Self {
        Self { certificate, key, serving: None, retired: Vec::new() }
    }

    fn read(&self, now: Timestamp) -> anyhow::Result<Identity> {
        let (chain, key) = (store::read(&self.certificate)?, store::read(&self.key)?);
        let ca = store::read_if_present(&self.certificate.with_file_name(CA_BUNDLE))?;
        let identity = Identity::read(&chain, &key, ca.as_deref())?;
        ensure!(identity.expires > now, "the certificate or its CA expired at {}", identity.expires);
        Ok(identity)
    }

    pub(super) async fn refresh(&mut self, trust: Option<&mut Trust>) -> anyhow::Result<Offer> {
        let now = Timestamp::now();
        let files = || format!("cannot serve {} with {}", self.certificate.display(), self.key.display());
        let read = self.read(now).with_context(files)?;
        let old = self.serving.as_ref().unwrap_or(&read);

        let has_new_ca = chain::trusted_until(&read.chain, &old.bundle).is_none();
        let is_new = read.chain != old.chain;
        let (must_wait, problem) = match trust.filter(|_| is_new && old.expires > later(now, INTERVAL * 2)) {
            Some(trust) => {
                let settling = if has_new_ca { SETTLING } else { Duration::ZERO };
                (!trust.covers(&read.chain, settling).await, trust.problem())
            }
            None => (false, None),
        };

        self.retired.retain(|(ca, until)| *until > now && !old.bundle.contains(ca));
        let dropped = old.bundle.iter().filter(|ca| !read.bundle.contains(ca));
        self.retired.extend(dropped.map(|ca| (ca.clone(), ca.expires.min(later(now, OLD_CA_STAYS)))));
        let mut bundle = read.bundle.clone();
        bundle.extend(self.retired.iter().map(|(ca, _)| ca.clone()).filter(|ca| !read.bundle.contains(ca)));

        let mut identity = if must_wait { old.clone() } else { read };
        self.serving = Some(identity.clone());
        identity.bundle = bundle;
        Ok(Offer { identity, problem })
    }
}
