//! Tells when the API server can be expected to trust a new CA.

use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::Api;

use super::chain::{self, Certificate};

const CONFIGURATION: &str = "usher";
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
        let accepts = |pem: &Vec<u8>| {
            Certificate::read_all(pem).is_ok_and(|bundle| chain::trusted_until(chain, &bundle).is_some())
        };
        let bundles = tokio::time::timeout(PATIENCE, self.bundles()).await;
        let is_covered = matches!(bundles, Ok(Ok(bundles)) if bundles.iter().all(accepts));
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

    /// What to report while the chain last asked about is still waiting.
    pub fn problem(&self) -> Option<&'static str> {
        let is_stuck = |wait: &Wait| wait.covered_since.is_none() && wait.began.elapsed() > USUAL_WAIT;
        self.wait.as_ref().is_some_and(is_stuck).then_some(
            "a new CA cannot be used, because it is not found in the `caBundle` of the webhook configurations",
        )
    }

    async fn bundles(&self) -> kube::Result<Vec<Vec<u8>>> {
        let mutating = Api::<MutatingWebhookConfiguration>::all(self.client.clone()).get_opt(CONFIGURATION).await?;
        let validating = Api::<ValidatingWebhookConfiguration>::all(self.client.clone()).get_opt(CONFIGURATION).await?;
        let mutating = mutating.and_then(|all| all.webhooks).into_iter().flatten().map(|hook| hook.client_config);
        let validating = validating.and_then(|all| all.webhooks).into_iter().flatten().map(|hook| hook.client_config);
        Ok(mutating.chain(validating).map(|config| config.ca_bundle.unwrap_or_default().0).collect())
    }
}
