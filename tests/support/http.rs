//! A blocking HTTP client that keeps its connections.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use ureq::tls::{ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, TlsConfigBuilder};

use super::DEADLINE;

#[derive(Clone)]
pub struct Http {
    agent: ureq::Agent,
    headers: Vec<(&'static str, String)>,
}

impl Http {
    /// Accepts any server certificate.
    pub fn trusting_all() -> Self {
        Self::with_tls(TlsConfig::builder().disable_verification(true))
    }

    /// Accepts only what these PEM certificates have signed.
    pub fn trusting(ca: &str) -> Self {
        Self::with_tls(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&certificates(ca))))
    }

    /// Presents this PEM pair, and accepts any server certificate.
    pub fn presenting(certificate: &str, key: &str) -> Self {
        let pair =
            ClientCert::new_with_certs(&certificates(certificate), PrivateKey::from_pem(key.as_bytes()).unwrap());
        Self::with_tls(TlsConfig::builder().disable_verification(true).client_cert(Some(pair)))
    }

    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider in the build")]
    fn with_tls(tls: TlsConfigBuilder) -> Self {
        let tls = tls.unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .http_status_as_error(false)
            .max_idle_connections_per_host(10)
            .timeout_global(Some(DEADLINE));
        Self { agent: config.build().new_agent(), headers: Vec::new() }
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn get(&self, url: &str) -> Result<Reply, ureq::Error> {
        self.send("GET", url, "application/json", b"")
    }

    pub fn post(&self, url: &str, body: impl AsRef<[u8]>) -> Result<Reply, ureq::Error> {
        self.send("POST", url, "application/json", body.as_ref())
    }

    /// Any status is a reply. An error means that none came.
    pub fn send(&self, method: &str, url: &str, content_type: &str, body: &[u8]) -> Result<Reply, ureq::Error> {
        let mut request = ureq::http::Request::builder().method(method).uri(url).header("content-type", content_type);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let response = match method {
            "GET" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(body)?),
        };
        let (head, body) = response?.into_parts();
        let body = body.into_with_config().limit(u64::MAX).lossy_utf8(true).read_to_string()?;
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    }
}

fn certificates(pem: &str) -> Vec<ureq::tls::Certificate<'static>> {
    let certificate = |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
    ureq::tls::parse_pem(pem.as_bytes()).filter_map(certificate).collect()
}

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("expected JSON ({error}), got {self}"))
    }

    /// Requires a 2xx status, and gives the JSON body.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.is_success(), "expected success, got {self}");
        self.json()
    }

    /// Requires a failure, and this reason for it. A Kubernetes `Status` is searched in its decoded message.
    #[track_caller]
    pub fn fails_with(&self, reason: &str) {
        let status = serde_json::from_str::<Value>(&self.body).unwrap_or_default();
        let message = status["message"].as_str().unwrap_or(&self.body);
        assert!(!self.is_success() && message.contains(reason), "expected a failure with {reason:?}, got {self}");
    }

    /// The API server's `Warning` headers, as sent.
    pub fn warnings(&self) -> Vec<String> {
        self.headers.get_all("warning").iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into()).collect()
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {}: {}", self.status, self.body)
    }
}
