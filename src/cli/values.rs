//! The values of flags that `serve`, `certs` and `manifests` share.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use axum::http::Uri;
use jiff::{Span, SpanRelativeTo};
use rustls::pki_types::DnsName;

use crate::cluster::parse_name;

#[derive(Clone)]
pub struct Service {
    pub name: String,
    pub port: u16,
}

/// The given names, loopback's, and the Service's if there is a namespace.
pub fn certificate_names(given: Vec<String>, namespace: Option<&str>, service: &Service) -> BTreeSet<String> {
    let of_service = namespace.map(|namespace| format!("{}.{namespace}.svc", service.name));
    let of_service = of_service.into_iter().flat_map(|name| [format!("{name}.cluster.local"), name]);
    given.into_iter().chain(of_service).chain(["localhost", "127.0.0.1", "::1"].map(String::from)).collect()
}

/// A name as a certificate spells it.
pub fn host(text: &str) -> Result<String, String> {
    match text.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => Ok(address.to_string()),
        Err(_) if DnsName::try_from(text.strip_prefix("*.").unwrap_or(text)).is_ok() => Ok(text.to_lowercase()),
        Err(_) => Err("expected a host name or an address, with no scheme or port".into()),
    }
}

pub fn service(text: &str) -> Result<Service, String> {
    let (name, port) = text.split_once(':').unwrap_or((text, "443"));
    let port = port.parse().ok().filter(|port| *port > 0).ok_or("expected NAME or NAME:PORT")?;
    Ok(Service { name: parse_name(name)?, port })
}

#[derive(Clone)]
pub struct BaseUrl {
    template: String,
    pub host: String,
}

impl BaseUrl {
    pub fn with_port(&self, port: u16) -> String {
        self.template.replace("{port}", &port.to_string())
    }
}

/// The API server takes only https, and no user, query or fragment.
pub fn base_url(text: &str) -> Result<BaseUrl, String> {
    let url = text.replace("{port}", "1").parse::<Uri>().ok();
    let url = url.filter(|url| url.scheme_str() == Some("https") && !text.contains(['@', '?', '#']));
    let name = url.as_ref().and_then(Uri::host).ok_or("expected https://HOST[:PORT][/PATH]")?;
    Ok(BaseUrl { template: text.trim_end_matches('/').to_owned(), host: host(name)? })
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let span = if text == "0" { Ok(Span::new()) } else { text.parse() };
    let time = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    time.and_then(Duration::try_from).map_err(|_| "expected a time such as 500ms, 30s, 5m, 12h or 90d".into())
}

pub fn lifetime(text: &str) -> Result<Duration, String> {
    const RANGE: std::ops::RangeInclusive<u64> = 5..=36_500 * 24 * 3600;
    Some(duration(text)?).filter(|time| RANGE.contains(&time.as_secs())).ok_or("expected between 5s and 36500d".into())
}
