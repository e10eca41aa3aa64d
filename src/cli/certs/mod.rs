//! `usher certs`, and the parsers of the flag values that it shares with `usher serve` and `usher manifests`.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::http::Uri;
use jiff::{Span, SpanRelativeTo};
use rustls::pki_types::DnsName;

use super::{Outcome, output};
use crate::cluster::parse_name;
use crate::text::printable;
use crate::tls::{self, Wanted};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  usher certs --namespace usher --name usher.example.org")]
pub struct Args {
    /// The folder for ca.crt, ca.key, tls.crt and tls.key
    #[arg(short, long, value_name = "DIR", env = "USHER_CERT_DIR", default_value = "certs")]
    out: PathBuf,
    /// A host name or address besides localhost; may be repeated
    #[arg(long, value_name = "HOST", env = "USHER_CERT_NAME", value_delimiter = ',', value_parser = host)]
    name: Vec<String>,
    /// Add the names of the Service in this namespace
    #[arg(short, long, value_name = "NAME", env = "USHER_NAMESPACE", value_parser = parse_name)]
    namespace: Option<String>,
    /// The Service's name
    #[arg(long, value_name = "NAME", env = "USHER_SERVICE", default_value = "usher", value_parser = service)]
    service: Service,
    /// How long the serving certificate is valid
    #[arg(long, value_name = "TIME", env = "USHER_CERT_LIFETIME", default_value = "365d", value_parser = lifetime)]
    cert_lifetime: Duration,
    /// How long the CA is valid
    #[arg(long, value_name = "TIME", env = "USHER_CA_LIFETIME", default_value = "3650d", value_parser = lifetime)]
    ca_lifetime: Duration,
    /// Replace certificates that are in the folder
    #[arg(long, env = "USHER_FORCE")]
    force: bool,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let names = names(args.name, args.namespace.as_deref(), &args.service);
    let wanted = Wanted { names, lifetime: args.cert_lifetime, ca_lifetime: args.ca_lifetime };
    tls::write_new(&args.out, &wanted, args.force)?;
    let folder = args.out.to_string_lossy();
    let (folder, names) = (printable(&folder), Vec::from_iter(wanted.names).join(", "));
    let mut out = output::stdout();
    writeln!(out, "Wrote ca.crt, ca.key, tls.crt and tls.key to {folder}, for {names}")?;
    writeln!(out, "Next: usher serve --tls-cert {folder}/tls.crt --tls-key {folder}/tls.key")?;
    Ok(Outcome::Fine)
}

#[derive(Clone)]
pub struct Service {
    pub name: String,
    pub port: u16,
}

/// The given names, loopback's, and the Service's if there is a namespace.
pub fn names(given: Vec<String>, namespace: Option<&str>, service: &Service) -> BTreeSet<String> {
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
