//! Tells when the API server can be expected to trust a new CA.

use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::Api;

use super::chain::{self, Certificate};
use crate::cluster::NAME;

/// The time in which each API server learns of a changed `caBundle`.
pub const SETTLING: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5);
/// A longer wait is reported as a fault.
const USUAL_WAIT: Duration = Duration::from_secs(300);

/// Reads the registered `caBundle`s back. Another replica may be the one that writes them, or they may be paused,
/// so having handed a bundle over proves nothing.
pub struct Trust {
    client: kube::Client,
    wait: Option<Wait>,
}

struct Wait {
    chain: Vec<Certificate>,
    began: Instant,
    covered_since: Option<Instant>,
}

impl Trust {
    pub fn new(client: kube::Client) -> Self {
        Self { client, wait: None }
    }

    /// Whether every registered webhook has accepted this chain for `settling`, in which each API server learns of it.
    pub async fn covers(&mut self, chain: &[Certificate], settling: Duration) -> bool {
        let bundles = tokio::time::timeout(PATIENCE, self.bundles()).await;
        let is_covered = matches!(bundles, Ok(Ok(bundles)) if all_accept(&bundles, chain));
        self.wait.take_if(|wait| wait.chain != chain);
        let wait = self.wait.get_or_insert_with(|| {
            if !is_covered {
                tracing::info!("a new CA waits for the API server to trust it");
            }
            Wait { chain: chain.to_vec(), began: Instant::now(), covered_since: None }
        });
        wait.covered_since = is_covered.then(|| wait.covered_since.unwrap_or_else(Instant::now));
        wait.covered_since.is_some_and(|since| since.elapsed() >= settling)
    }

    /// Returns once a replica that has just started can take calls with the chain that it serves.
    pub async fn admit(self, chain: impl Fn() -> Vec<Certificate>) {
        const INTERVAL: Duration = Duration::from_millis(500);
        let mut covered_since = None;
        loop {
            match tokio::time::timeout(PATIENCE, self.bundles()).await {
                Ok(Ok(bundles)) if bundles.is_empty() => return,
                Ok(Ok(bundles)) if all_accept(&bundles, &chain()) => {
                    if covered_since.get_or_insert_with(Instant::now).elapsed() >= SETTLING {
                        return;
                    }
                }
                // Waiting would not help, and the registration reports the missing right.
                Ok(Err(kube::Error::Api(status))) if status.is_forbidden() => return,
                _ => covered_since = None,
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// What to report while the chain last asked about is still waiting.
    pub fn problem(&self) -> Option<&'static str> {
        let is_stuck = |wait: &Wait| wait.covered_since.is_none() && wait.began.elapsed() > USUAL_WAIT;
        self.wait.as_ref().is_some_and(is_stuck).then_some(
            "a new CA cannot be used, because it is not found in the `caBundle` of the webhook configurations",
        )
    }

    async fn bundles(&self) -> kube::Result<Vec<Vec<u8>>> {
        let mutating = Api::<MutatingWebhookConfiguration>::all(self.client.clone()).get_opt(NAME).await?;
        let validating = Api::<ValidatingWebhookConfiguration>::all(self.client.clone()).get_opt(NAME).await?;
        let mutating = mutating.and_then(|all| all.webhooks).into_iter().flatten().map(|hook| hook.client_config);
        let validating = validating.and_then(|all| all.webhooks).into_iter().flatten().map(|hook| hook.client_config);
        Ok(mutating.chain(validating).map(|config| config.ca_bundle.unwrap_or_default().0).collect())
    }
}

fn all_accept(bundles: &[Vec<u8>], chain: &[Certificate]) -> bool {
    bundles.iter().all(|pem| Certificate::read_all(pem).is_ok_and(|cas| chain::trusted_until(chain, &cas).is_some()))
}
