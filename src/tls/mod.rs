//! Certificates: made and renewed by usher, or given as files and reloaded.

mod chain;
mod given;
mod identity;
mod made;
mod renewal;
mod store;
#[cfg(test)]
mod tests;
mod trust;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use chain::Certificate;
pub use given::Given;
use identity::Identity;
use jiff::Timestamp;
pub use made::SelfSigned;
use renewal::Files;
pub use renewal::Wanted;
use rustls::ServerConfig;
pub use store::Store;
use tokio::sync::watch;
use trust::Trust;

pub enum Source {
    Given(Box<Given>),
    SelfSigned(Box<SelfSigned>),
}

pub struct Settings {
    pub source: Source,
    pub client_ca: Option<PathBuf>,
    /// The cluster in which usher registers, if it does. A new CA is used only once that cluster trusts it.
    pub registered_in: Option<kube::Client>,
}

/// What a source would have the server present.
struct Candidate {
    identity: Identity,
    problem: Option<&'static str>,
}

/// What the server presents at one moment.
#[derive(Clone, Default)]
pub struct Current {
    pub config: Option<Arc<ServerConfig>>,
    /// The earliest expiry in the chain and its CA.
    pub expires: Option<Timestamp>,
    /// Why the last renewal or reload failed.
    pub error: Option<String>,
    chain: Vec<Certificate>,
}

pub struct Certificates {
    current: ArcSwap<Current>,
    bundle: watch::Sender<Vec<u8>>,
    awaits_trust: AtomicBool,
}

impl Certificates {
    /// Keeps the certificates valid from now on. Local files that cannot be used are an error; the Secret is waited
    /// for in the background.
    pub async fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        let awaits_trust = settings.registered_in.is_some().into();
        let certificates =
            Arc::new(Self { current: ArcSwap::default(), bundle: watch::Sender::default(), awaits_trust });
        let mut keeper = CertificateWriter {
            source: settings.source,
            trust: settings.registered_in.clone().map(Trust::new),
            client_cas: settings.client_ca.as_deref().map(read_client_cas).transpose()?,
            client_ca: settings.client_ca,
            identity: None,
            published: certificates.clone(),
        };
        if !matches!(&keeper.source, Source::SelfSigned(made) if made.is_shared()) {
            keeper.refresh().await?;
        }
        tokio::spawn(keeper.run());
        if let Some(client) = settings.registered_in {
            tokio::spawn(certificates.clone().await_trust(Trust::new(client)));
        }
        Ok(certificates)
    }

    async fn await_trust(self: Arc<Self>, trust: Trust) {
        if self.bundle().await.is_ok() {
            trust.admit(|| self.current().chain.clone()).await;
            self.awaits_trust.store(false, Ordering::Relaxed);
        }
    }

    /// Whether the API server has yet to trust this replica for the first time. Later drift does not count, as it
    /// would turn all replicas unready at once.
    pub fn awaits_trust(&self) -> bool {
        self.awaits_trust.load(Ordering::Relaxed)
    }

    pub fn current(&self) -> Arc<Current> {
        self.current.load_full()
    }

    /// The CAs that clients should trust, as PEM, the one in use first. Waits for the first certificate.
    pub async fn bundle(&self) -> anyhow::Result<watch::Receiver<Vec<u8>>> {
        let mut bundle = self.bundle.subscribe();
        bundle.wait_for(|pem| !pem.is_empty()).await?;
        Ok(bundle)
    }
}

/// Writes a new CA and serving pair. Certificates that are there already are an error, unless `replace`.
pub fn write_new(folder: &Path, wanted: &Wanted, replace: bool) -> anyhow::Result<()> {
    let new = |stored: &Files| {
        ensure!(replace || stored.0.is_empty(), "it has some already; `--force` replaces them");
        Files::default().renewed(wanted, Timestamp::now(), false)
    };
    store::update_folder(folder, new).map(drop)
}

fn read_client_cas(path: &Path) -> anyhow::Result<Vec<Certificate>> {
    Certificate::read_all(&store::read(path)?).with_context(|| format!("cannot use the client CA {}", path.display()))
}

/// The one writer of [`Certificates`].
struct CertificateWriter {
    source: Source,
    trust: Option<Trust>,
    client_ca: Option<PathBuf>,
    client_cas: Option<Vec<Certificate>>,
    identity: Option<Identity>,
    published: Arc<Certificates>,
}

impl CertificateWriter {
    async fn run(mut self) {
        const RETRY: Duration = Duration::from_secs(1);
        loop {
            let error = self.refresh().await.err().map(|error| format!("{error:#}"));
            let current = self.published.current();
            if error != current.error {
                if let Some(error) = &error {
                    tracing::warn!(error, "certificates cannot be renewed or reloaded");
                }
                self.published.current.store(Arc::new(Current { error: error.clone(), ..Current::clone(&current) }));
            }
            let interval = match &self.source {
                Source::Given(_) => given::INTERVAL,
                Source::SelfSigned(made) => made.interval(),
            };
            tokio::time::sleep(if error.is_some() { interval.min(RETRY) } else { interval }).await;
        }
    }

    /// A fault in the serving pair does not hold back a change of the client CA, nor the other way round.
    async fn refresh(&mut self) -> anyhow::Result<()> {
        let (offered, problem) = match self.offer().await {
            Ok(Candidate { identity, problem }) => (Some(identity), problem.map(anyhow::Error::msg)),
            Err(error) => (self.identity.clone(), Some(error)),
        };
        let (client_cas, problem) = match self.client_ca.as_deref().map(read_client_cas).transpose() {
            Ok(cas) => (cas, problem),
            Err(error) => (self.client_cas.clone(), problem.or(Some(error))),
        };
        if let Some(identity) = offered {
            self.publish(identity, client_cas)?;
        }
        problem.map_or(Ok(()), Err)
    }

    async fn offer(&mut self) -> anyhow::Result<Candidate> {
        const PATIENCE: Duration = Duration::from_secs(15);
        let offer = async {
            match &mut self.source {
                Source::Given(given) => given.refresh(self.trust.as_mut()).await,
                Source::SelfSigned(made) => made.refresh(self.trust.as_mut()).await,
            }
        };
        tokio::time::timeout(PATIENCE, offer).await.context("the API server does not answer")?
    }

    fn publish(&mut self, mut identity: Identity, client_cas: Option<Vec<Certificate>>) -> anyhow::Result<()> {
        let is_same =
            self.identity.as_ref().is_some_and(|old| old.chain == identity.chain && old.expires == identity.expires);
        if !is_same || client_cas != self.client_cas {
            let config = Some(identity.server_config(client_cas.as_deref())?);
            let current =
                Current { config, expires: Some(identity.expires), error: None, chain: identity.chain.clone() };
            self.published.current.store(Arc::new(current));
            let names = identity.chain.first().map(Certificate::names).unwrap_or_default().join(",");
            tracing::info!(names, expires = %identity.expires, "certificate in use");
        }
        identity.bundle.sort_by_cached_key(|ca| Reverse(chain::trusted_until(&identity.chain, slice::from_ref(ca))));
        let pem = chain::to_pem(&identity.bundle);
        if *self.published.bundle.borrow() != pem {
            self.published.bundle.send_replace(pem);
        }
        (self.identity, self.client_cas) = (Some(identity), client_cas);
        Ok(())
    }
}
