//! Follows certificate files that somebody else renews. They are read again and compared by content, which also
//! sees the symbolic link swaps of a mounted Secret.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::Candidate;
use super::chain;
use super::identity::Identity;
use super::renewal::{CA_BUNDLE, later};
use super::store;
use super::trust::{SETTLING, Trust};

pub const INTERVAL: Duration = Duration::from_secs(1);

pub struct Given {
    certificate: PathBuf,
    key: PathBuf,
    serving: Option<Identity>,
}

impl Given {
    pub fn new(certificate: PathBuf, key: PathBuf) -> Self {
        Self { certificate, key, serving: None }
    }

    fn read(&self, now: Timestamp) -> anyhow::Result<Identity> {
        let (chain, key) = (store::read(&self.certificate)?, store::read(&self.key)?);
        let ca = store::read_if_present(&self.certificate.with_file_name(CA_BUNDLE))?;
        let identity = Identity::read(&chain, &key, ca.as_deref())?;
        ensure!(identity.expires > now, "the certificate or its CA expired at {}", identity.expires);
        Ok(identity)
    }

    pub(super) async fn refresh(&mut self, trust: Option<&mut Trust>) -> anyhow::Result<Candidate> {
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

        let mut identity = if must_wait { old.clone() } else { read.clone() };
        self.serving = Some(identity.clone());
        // A pair that waits needs its CA registered.
        let next: Vec<_> = read.bundle.into_iter().filter(|ca| !identity.bundle.contains(ca)).collect();
        identity.bundle.extend(next);
        Ok(Candidate { identity, problem })
    }
}
