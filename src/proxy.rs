//! The proxy that the environment names for an address. kubectl and git read the same variables differently, and the
//! HTTP clients' own readings differ from both.

use std::net::IpAddr;

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// Whose reading to follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Kubectl,
    Git,
}

/// The proxy's URL, which may hold a password.
pub fn from_environment(tool: Tool, target: &Uri) -> Option<String> {
    choose(tool, target, |name| std::env::var(name).ok())
}

fn choose(tool: Tool, target: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name).filter(|value| !value.is_empty()));
    let proxy = first(match (tool, target.scheme_str() == Some("http")) {
        (Tool::Kubectl, false) => &["HTTPS_PROXY", "https_proxy"],
        (Tool::Kubectl, true) => &["HTTP_PROXY", "http_proxy"],
        (Tool::Git, false) => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        (Tool::Git, true) => &["http_proxy", "all_proxy", "ALL_PROXY"],
    })?;
    let exempt = first(if tool == Tool::Git { &["no_proxy", "NO_PROXY"] } else { &["NO_PROXY", "no_proxy"] });
    let is_direct = is_exempt(tool, target, &exempt.unwrap_or_default())
        || (tool == Tool::Kubectl && target.host().is_some_and(is_loopback));
    (!is_direct).then(|| if proxy.contains("://") { proxy } else { format!("http://{proxy}") })
}

/// The library matches domains, addresses and ranges, but knows no ports and takes `*` for a domain.
fn is_exempt(tool: Tool, target: &Uri, list: &str) -> bool {
    let port = format!(":{}", target.port_u16().unwrap_or(if target.scheme_str() == Some("http") { 80 } else { 443 }));
    let entries = list.split([',', ' ']).filter_map(|entry| match tool {
        Tool::Git => Some(entry),
        Tool::Kubectl => {
            let host = entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['[', ']']);
            let host = host.strip_prefix('*').filter(|rest| rest.starts_with('.')).unwrap_or(host);
            // With a leading dot, Go exempts only what lies below the domain.
            (host.strip_prefix('.') != target.host()).then_some(host)
        }
    });
    let entries: Vec<&str> = entries.collect();
    entries.contains(&"*") || Matcher::builder().all("proxy").no(entries.join(",")).build().intercept(target).is_none()
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_each_tool_reads_it() {
        for (list, url, direct_for_kubectl, direct_for_git) in [
            ("", "https://a.corp.example", false, false),
            ("*", "https://10.1.2.3", true, true),
            ("corp.example", "https://a.corp.example", true, true),
            ("corp.example", "https://acorp.example", false, false),
            (",other.example, CORP.example,", "https://a.corp.example:6443", true, true),
            (".corp.example", "https://corp.example", false, true),
            ("*.corp.example", "https://a.corp.example", true, false),
            ("a.corp.example:6443", "https://a.corp.example:6443", true, false),
            ("a.corp.example:6443", "https://a.corp.example", false, false),
            ("10.0.0.0/8", "https://10.1.2.3:6443", true, true),
            ("10.0.0.0/16", "https://10.1.2.3", false, false),
            ("fd00::/8", "https://[fd00::1]:6443", true, true),
            ("", "https://127.0.0.1:6443", true, false),
        ] {
            let variable = |name: &str| match name {
                "HTTPS_PROXY" => Some("proxy.example:3128".into()),
                "NO_PROXY" => Some(list.into()),
                _ => None,
            };
            for (tool, is_direct) in [(Tool::Kubectl, direct_for_kubectl), (Tool::Git, direct_for_git)] {
                let expected = (!is_direct).then(|| "http://proxy.example:3128".to_owned());
                assert_eq!(choose(tool, &url.parse().unwrap(), variable), expected, "{list} {url}");
            }
        }
    }

    #[test]
    fn a_proxy_for_plain_http_is_not_used_for_https() {
        let variable = |name: &str| name.eq_ignore_ascii_case("http_proxy").then(|| "proxy.example".into());
        for tool in [Tool::Kubectl, Tool::Git] {
            assert_eq!(choose(tool, &"https://a.example".parse().unwrap(), variable), None);
        }
    }
}
