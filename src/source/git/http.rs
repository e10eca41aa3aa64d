//! gix's HTTP transport, on the TLS stack that usher has anyway.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Cursor, Read, Write};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use gix_transport::client::blocking_io::http::{GetResponse, Http, PostBodyDataKind, PostResponse};
use ureq::http::{Request, Response, request};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Body, BodyReader, Proxy};
use url::Url;

use super::Settings;
use super::address::HttpUrl;
use crate::proxy::{self, Tool};

/// The limit on one answer, and so on the compressed size of a commit.
const MAX_DOWNLOAD_BYTES: u64 = 64 << 20;
const CONNECT_TIME: Duration = Duration::from_secs(10);
const SILENCE_TIME: Duration = Duration::from_secs(30);
const REQUEST_TIME: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 5;
const DEFAULT_USERNAME: &str = "x-access-token";

/// Lives for one fetch, so that the token and the CA are read afresh for each.
#[derive(Clone)]
pub struct Client(Rc<Shared>);

struct Shared {
    agent: Agent,
    token: Option<String>,
    authorization: Option<String>,
    moved_to: RefCell<Option<String>>,
    /// What went wrong first. gix would bury it under the names of its own steps.
    failure: RefCell<Option<anyhow::Error>>,
}

impl Client {
    pub fn new(url: &HttpUrl, settings: &Settings) -> anyhow::Result<Self> {
        let token = settings.token_file.as_deref().map(read_token).transpose()?.or(url.password.clone());
        let username = settings.username.as_deref().or(url.username.as_deref());
        let authorization = (token.is_some() || url.username.is_some()).then(|| {
            let pair = format!("{}:{}", username.unwrap_or(DEFAULT_USERNAME), token.as_deref().unwrap_or_default());
            format!("Basic {}", BASE64_STANDARD.encode(pair))
        });
        let agent = agent(url, settings.ca_file.as_deref())?;
        Ok(Self(Rc::new(Shared { agent, token, authorization, moved_to: None.into(), failure: None.into() })))
    }

    /// The cause of an error of gix's. A server's own words could repeat the token, so it is blotted out.
    pub fn cause(&self, error: impl std::error::Error) -> anyhow::Error {
        let message = format!("{:#}", self.0.failure.take().unwrap_or_else(|| super::explain(error)));
        let secrets = [&self.0.authorization, &self.0.token].into_iter().flatten().filter(|secret| !secret.is_empty());
        anyhow!(secrets.fold(message, |message, secret| message.replace(secret.trim_start_matches("Basic "), "***")))
    }

    pub fn fail(&self, error: anyhow::Error) -> io::Error {
        self.0.failure.borrow_mut().get_or_insert(error);
        io::Error::other("the request failed")
    }

    fn request(&self, method: &str, url: &str, headers: &[String]) -> request::Builder {
        let headers = headers.iter().filter_map(|line| line.split_once(": "));
        let headers = headers.chain(self.0.authorization.as_deref().map(|value| ("Authorization", value)));
        headers.fold(Request::builder().method(method).uri(url), |request, (name, value)| request.header(name, value))
    }

    /// Asks for the references, following a repository that has moved within its server.
    fn discover(&self, url: &str, base_url: &str, headers: &[String]) -> anyhow::Result<Response<Body>> {
        let suffix = url.strip_prefix(base_url).unwrap_or_default();
        let mut url = url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.0.agent.run(self.request("GET", &url, headers).body(())?).map_err(described)?;
            if !response.status().is_redirection() {
                return self.checked(response);
            }
            let location = response.headers().get("location").and_then(|value| value.to_str().ok()).unwrap_or_default();
            let asked = Url::parse(&url)?;
            let moved = asked.join(location).context("the server redirects to something that is no URL")?;
            ensure!(
                moved.origin() == asked.origin(),
                "the server redirects to another host, which is not followed; give the new address to --git"
            );
            let base = moved.as_str().strip_suffix(suffix);
            let base = base.context("the server redirects to a page that is no repository")?;
            self.0.moved_to.replace(Some(base.into()));
            url = moved.into();
        }
        bail!("the server redirects more than {MAX_REDIRECTS} times")
    }

    fn checked(&self, response: Response<Body>) -> anyhow::Result<Response<Body>> {
        let hint = match response.status().as_u16() {
            200 => return Ok(response),
            401 | 403 if self.0.authorization.is_none() => "; give a token with --git-token-file",
            401 | 403 => "; check that the token is current and may read the repository, and --git-username",
            404 => "; check the URL, and that the token may see the repository",
            _ => "",
        };
        bail!("the server answered {}{hint}", response.status())
    }
}

fn agent(url: &HttpUrl, ca_file: Option<&Path>) -> anyhow::Result<Agent> {
    let proxy = proxy::from_environment(Tool::Git, &url.origin.parse()?).map(|proxy| Proxy::new(&proxy));
    let proxy = proxy.transpose().map_err(|_| anyhow!("the proxy is no http://, https:// or socks:// URL"))?;
    let roots = ca_file.map(read_roots).transpose()?.unwrap_or(RootCerts::PlatformVerifier);
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider in the build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = Agent::config_builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots).build())
        .proxy(proxy)
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_TIME))
        .timeout_per_read(Some(SILENCE_TIME))
        .timeout_global(Some(REQUEST_TIME));
    Ok(config.build().new_agent())
}

fn read_token(path: &Path) -> anyhow::Result<String> {
    let name = || format!("the token file {}", path.display());
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", name()))?;
    // A diagnostic would quote the content.
    let file = crate::yaml::decode("", bytes).map_err(|_| anyhow!("{} is not text", name()))?;
    let token = file.text.trim();
    ensure!(!token.is_empty() && !token.contains('\n'), "{} must hold the token alone, on one line", name());
    Ok(token.into())
}

fn read_roots(path: &Path) -> anyhow::Result<RootCerts> {
    let pem = std::fs::read(path).with_context(|| format!("cannot read the CA file {}", path.display()))?;
    let certificate = |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
    let certificates: Vec<_> = ureq::tls::parse_pem(&pem).filter_map(certificate).collect();
    ensure!(!certificates.is_empty(), "the CA file {} has no PEM certificate", path.display());
    Ok(RootCerts::new_with_certs(&certificates))
}

fn described(error: ureq::Error) -> anyhow::Error {
    let message = error.to_string();
    match error {
        ureq::Error::BodyExceedsLimit(limit) => anyhow!("the commit is larger than the limit of {} MiB", limit >> 20),
        ureq::Error::Timeout(_) => anyhow!("the server did not answer in time"),
        _ if message.contains("UnknownIssuer") => anyhow!("{message}; give the server's CA with --git-ca-file"),
        _ if message.contains("CaUsedAsEndEntity") => {
            anyhow!("the server's own certificate is marked as a CA; issue it one with `CA:FALSE`")
        }
        _ => anyhow!(message.trim_start_matches("io: ").to_owned()),
    }
}

impl Http for Client {
    type Headers = Cursor<String>;
    type ResponseBody = Download;
    type PostBody = Upload;

    fn get(
        &mut self,
        url: &str,
        base_url: &str,
        headers: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> gix::Result<GetResponse<Self::Headers, Download>> {
        let response = self.discover(url, base_url, &owned(headers));
        let response = response.map_err(|error| gix::Error::from_error(self.fail(error)))?;
        let headers = content_type(response.body().mime_type().unwrap_or_default());
        Ok(GetResponse {
            headers,
            body: Download { client: self.clone(), pending: None, body: Some(reader(response)) },
        })
    }

    /// gix takes the response before it has written the request, so that is sent on the first read.
    fn post(
        &mut self,
        url: &str,
        _base_url: &str,
        headers: impl IntoIterator<Item = impl AsRef<str>>,
        _kind: PostBodyDataKind,
    ) -> gix::Result<PostResponse<Self::Headers, Download, Upload>> {
        let upload = Upload::default();
        let pending = Some((self.request("POST", url, &owned(headers)), upload.clone()));
        Ok(PostResponse {
            post_body: upload,
            // An answer of another type fails to parse.
            headers: content_type("application/x-git-upload-pack-result"),
            body: Download { client: self.clone(), pending, body: None },
        })
    }

    fn configure(&mut self, _config: &dyn std::any::Any) -> gix::Result {
        Ok(())
    }

    fn redirected_base_url(&self) -> Option<String> {
        self.0.moved_to.borrow().clone()
    }
}

fn owned(headers: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    headers.into_iter().map(|line| line.as_ref().into()).collect()
}

fn content_type(name: &str) -> Cursor<String> {
    Cursor::new(format!("Content-Type: {name}\n"))
}

fn reader(response: Response<Body>) -> BufReader<BodyReader<'static>> {
    BufReader::new(response.into_body().into_with_config().limit(MAX_DOWNLOAD_BYTES).reader())
}

#[derive(Clone, Default)]
pub struct Upload(Rc<RefCell<Vec<u8>>>);

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Download {
    client: Client,
    pending: Option<(request::Builder, Upload)>,
    body: Option<BufReader<BodyReader<'static>>>,
}

impl BufRead for Download {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let client = &self.client;
        if let Some((request, upload)) = self.pending.take() {
            let send = || client.checked(client.0.agent.run(request.body(upload.0.take())?).map_err(described)?);
            self.body = Some(reader(send().map_err(|error| client.fail(error))?));
        }
        let Some(body) = &mut self.body else { return Ok(&[]) };
        body.fill_buf().map_err(|error| client.fail(described(error.into())))
    }

    fn consume(&mut self, bytes: usize) {
        if let Some(body) = &mut self.body {
            body.consume(bytes);
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(buffer)?;
        self.consume(bytes);
        Ok(bytes)
    }
}
