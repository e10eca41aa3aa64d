//! Tells when the API server can be expected to trust a new CA.

use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::Api;

use super::chain::{self, Certificate};

const CONFIGURATION: &str = "usher";
const PATIENCE: Duration = Duration::from_secs(5);

/// Reads the registered `caBundle`s back. Another replica may be the one that writes them, or they may be paused,
/// so having handed a bundle over proves nothing.
pub struct Trust {
    client: kube::Client,
    seen: Option<(Vec<Certificate>, Instant)>,
}

impl Trust {
    pub fn new(client: kube::Client) -> Self {
        Self { client, seen: None }
    }

    /// Whether every registered webhook has accepted this chain for `settling`, in which each API server learns of it.
    pub async fn covers(&mut self, chain: &[Certificate], settling: Duration) -> bool {
        let accepts = |pem: &Vec<u8>| {
            Certificate::read_all(pem).is_ok_and(|bundle| chain::trusted_until(chain, &bundle).is_some())
        };
        let bundles = tokio::time::timeout(PATIENCE, self.bundles()).await;
        let is_covered = matches!(bundles, Ok(Ok(bundles)) if bundles.iter().all(accepts));
        self.seen.take_if(|(seen, _)| !is_covered || seen != chain);
        is_covered && self.seen.get_or_insert_with(|| (chain.to_vec(), Instant::now())).1.elapsed() >= settling
    }

    async fn bundles(&self) -> kube::Result<Vec<Vec<u8>>> {
        let mutating = Api::<MutatingWebhookConfiguration>::all(self.client.clone()).get_opt(CONFIGURATION).await?;
        let validating = Api::<ValidatingWebhookConfiguration>::all(self.client.clone()).get_opt(CONFIGURATION).await?;
        let mutating = mutating.and_then(|all| all.webhooks).into_iter().flatten().map(|hook| hook.client_config);
        let validating = validating.and_then(|all| all.webhooks).into_iter().flatten().map(|hook| hook.client_config);
        Ok(mutating.chain(validating).map(|config| config.ca_bundle.unwrap_or_default().0).collect())
    }
}
