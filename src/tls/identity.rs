//! A serving pair that has been checked, and the TLS configuration that presents it.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};

use super::chain::{self, Certificate};

#[derive(Clone)]
pub struct Identity {
    pub chain: Vec<Certificate>,
    /// What a client has to trust.
    pub bundle: Vec<Certificate>,
    /// The earliest expiry in the chain and its CA.
    pub expires: Timestamp,
    key: Arc<CertifiedKey>,
}

impl Identity {
    /// Reads PEM texts. Where `ca` is absent or did not sign the chain, the chain's last certificate stands for it.
    pub fn read(chain: &[u8], key: &[u8], ca: Option<&[u8]>) -> anyhow::Result<Self> {
        let chain = Certificate::read_all(chain).context("the certificate cannot be used")?;
        // The parser's own errors quote the text, which here is secret.
        let key = PrivateKeyDer::from_pem_slice(chain::without_mark(key))
            .map_err(|_| anyhow!("the key cannot be used: it holds no unencrypted PEM private key"))?;
        let links = chain.iter().map(|link| link.der.clone()).collect();
        let key = CertifiedKey::from_der(links, key, &provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => anyhow!("the key does not belong to the certificate"),
            error => anyhow!("the key must be RSA (2048 to 4096 bits), P-256, P-384 or Ed25519: {error}"),
        })?;
        // cert-manager leaves ca.crt empty where the issuer has no CA to name.
        let ca = ca.filter(|pem| !pem.trim_ascii().is_empty());
        let mut bundle =
            ca.map(Certificate::read_all).transpose().context("ca.crt cannot be used")?.unwrap_or_default();
        if chain::trusted_until(&chain, &bundle).is_none() {
            bundle.extend(chain.last().cloned());
        }
        let expires = chain::trusted_until(&chain, &bundle).context("the certificate has no CA")?;
        Ok(Self { chain, bundle, expires, key: Arc::new(key) })
    }

    /// With `client_cas`, only clients that present a certificate from one of them get through the handshake.
    pub fn server_config(&self, client_cas: Option<&[Certificate]>) -> anyhow::Result<Arc<ServerConfig>> {
        let provider = Arc::new(provider());
        let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let builder = match client_cas {
            None => builder.with_no_client_auth(),
            Some(cas) => {
                let mut roots = RootCertStore::empty();
                for ca in cas {
                    roots.add(ca.der.clone()).context("a client CA cannot be used")?;
                }
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?;
                builder.with_client_cert_verifier(verifier)
            }
        };
        let mut config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(self.key.clone())));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        // The API server keeps its connections and never resumes a session.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider in the build")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
