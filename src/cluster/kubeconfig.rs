//! From a kubeconfig to a client. kube reads and merges the files; where it is stricter than kubectl, or chooses
//! another proxy, kubectl's reading is put in its place.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, anyhow, bail, ensure};
use hyper::Uri;
use hyper::header::{AUTHORIZATION, HeaderValue};
use kube::client::{Body, ClientBuilder};
use kube::config::{AuthInfo, ExecAuthCluster, Kubeconfig};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use tower::util::MapRequestLayer;

use super::api::cause_of;
use crate::lock::locked;
use crate::proxy::{self, Tool};

/// A client for this kubeconfig; without one, for kubectl's; and only if there is none, for the pod's own account.
pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Client> {
    let paths = kubeconfig.map_or_else(usual_paths, |path| vec![path.into()]);
    if paths.is_empty() {
        let own = context.is_none().then(kube::Config::incluster).and_then(Result::ok);
        let own = own.context("no cluster to connect to: there is no kubeconfig (give --kubeconfig)")?;
        return kube::Client::try_from(own)
            .map_err(|error| anyhow!("cannot use the pod's account: {}", cause_of(&error)));
    }
    let merged = paths.iter().try_fold(Kubeconfig::default(), |merged, path| Ok(merged.merge(read(path)?)?));
    merged.and_then(|merged| client(config(merged, context)?)).with_context(|| {
        let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        format!("cannot use the kubeconfig {}", names.join(", "))
    })
}

/// Those that exist of the files in `KUBECONFIG`, or else of the one in the home folder.
fn usual_paths() -> Vec<PathBuf> {
    let paths: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    paths.into_iter().filter(|path| !matches!(path.try_exists(), Ok(false))).collect()
}

fn read(path: &Path) -> anyhow::Result<Kubeconfig> {
    // The parser's later lines quote the file, which holds credentials.
    let first_line =
        |error: kube::config::KubeconfigError| anyhow!(error.to_string().lines().next().unwrap_or_default().to_owned());
    let mut file = serde_json::to_value(Kubeconfig::read_from(path).map_err(first_line)?)?;
    tidy(&mut file);
    for (list, key) in [("clusters", "cluster"), ("users", "user"), ("contexts", "context")] {
        let entries = file.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        entries.filter_map(|entry| entry.get_mut(key)).for_each(tidy);
    }
    Ok(serde_json::from_value(file)?)
}

/// To Go, an empty string is an absent one, and base64 may be wrapped.
fn tidy(section: &mut Value) {
    let Some(fields) = section.as_object_mut() else { return };
    fields.retain(|key, value| key == "cluster" || value.as_str() != Some(""));
    for (key, value) in fields {
        if let Value::String(text) = value
            && key.ends_with("-data")
        {
            text.retain(|character| !character.is_ascii_whitespace());
        }
    }
}

/// kube's own conversion refuses a `NO_PROXY` with a stray comma, and applies that list to `proxy-url` too.
fn config(file: Kubeconfig, context: Option<&str>) -> anyhow::Result<kube::Config> {
    let name = context.or(file.current_context.as_deref()).context("it has no current context; give --context")?;
    let context = file.contexts.into_iter().find(|entry| entry.name == name).and_then(|entry| entry.context);
    let context = context.with_context(|| format!("it has no context `{name}`"))?;
    let cluster = file.clusters.into_iter().find(|entry| entry.name == context.cluster).and_then(|entry| entry.cluster);
    let cluster = cluster.with_context(|| format!("it has no cluster `{}`", context.cluster))?;
    let user = file.auth_infos.into_iter().find(|entry| Some(&entry.name) == context.user.as_ref());
    let mut auth_info = user.and_then(|entry| entry.auth_info).unwrap_or_default();

    let server = cluster.server.as_deref().context("the cluster has no `server`")?;
    let loaded = ExecAuthCluster::try_from(&cluster).map_err(|error| anyhow!("{error}"))?;
    let has_tls = loaded.certificate_authority_data.is_some()
        || cluster.insecure_skip_tls_verify == Some(true)
        || auth_info.client_certificate.is_some()
        || auth_info.client_certificate_data.is_some();
    let scheme = if server.contains("://") {
        ""
    } else if has_tls {
        "https://"
    } else {
        "http://"
    };
    let url: Uri = [scheme, server].concat().parse().context("the cluster's `server` is no URL")?;
    if url.scheme_str() == Some("http") {
        // No credential travels in clear text.
        auth_info = AuthInfo {
            impersonate: auth_info.impersonate,
            impersonate_groups: auth_info.impersonate_groups,
            ..AuthInfo::default()
        };
    }
    let roots = loaded.certificate_authority_data.as_deref().map(certificates).transpose()?;
    if let Some(plugin) = auth_info.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some(loaded);
    }
    if let Some(oidc) = auth_info.auth_provider.as_mut().filter(|provider| provider.name == "oidc") {
        // A public client has none.
        oidc.config.entry("client-secret".into()).or_default();
    }
    let proxy = cluster.proxy_url.or_else(|| proxy::from_environment(Tool::Kubectl, &url));

    let mut config = kube::Config::new(url);
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    config.root_cert = roots;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name;
    config.proxy_url = proxy.as_deref().map(proxy_url).transpose()?;
    config.auth_info = auth_info;
    Ok(config)
}

fn certificates(pem: &[u8]) -> anyhow::Result<Vec<Vec<u8>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().map(|certificate| certificate.to_vec()).collect();
    ensure!(!found.is_empty(), "the cluster's certificate authority has no PEM certificate");
    Ok(found)
}

/// No error repeats the URL, which may hold a password.
fn proxy_url(text: &str) -> anyhow::Result<Uri> {
    match text.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")) => Ok(url),
        _ => bail!("the proxy is no http://, https:// or socks5:// URL"),
    }
}

fn client(mut config: kube::Config) -> anyhow::Result<kube::Client> {
    // kube would send the file's last newline as part of the token. Where the file cannot be used, `token` stands in.
    let token_file = config.auth_info.token_file.take();
    let first = match token_file.as_deref().map(bearer) {
        Some(Err(_)) if config.auth_info.token.is_some() => None,
        first => first.transpose()?,
    };
    if first.is_some() {
        (config.auth_info.token, config.auth_info.exec) = (None, None);
    }
    let last_good = Arc::new(Mutex::new(first));
    let authorize = move |mut request: hyper::Request<Body>| {
        if let (Some(token), Some(path)) = (&mut *locked(&last_good), &token_file) {
            *token = bearer(path).unwrap_or_else(|_| token.clone());
            request.headers_mut().insert(AUTHORIZATION, token.clone());
        }
        request
    };
    let builder = ClientBuilder::try_from(config).map_err(|error| anyhow!(cause_of(&error)))?;
    Ok(builder.with_layer(&MapRequestLayer::new(authorize)).build())
}

/// Read for each request, as the token may be rotated.
fn bearer(path: &str) -> anyhow::Result<HeaderValue> {
    let token = std::fs::read_to_string(path).with_context(|| format!("cannot read the token file {path}"))?;
    ensure!(!token.trim().is_empty(), "the token file {path} is empty");
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .with_context(|| format!("the token file {path} must hold the token alone, on one line"))?;
    header.set_sensitive(true);
    Ok(header)
}
