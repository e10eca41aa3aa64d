//! Where a repository is. No error here repeats the URL, which may hold a password.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use gix::url::Scheme;

use crate::proxy::is_loopback;

pub enum Address {
    Local(PathBuf),
    Http(HttpUrl),
}

pub struct HttpUrl {
    /// Scheme, host and port.
    pub origin: String,
    pub path: String,
    pub username: Option<String>,
    pub password: Option<String>,
}

impl Address {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let url = gix::Url::try_from(text).map_err(|_| anyhow!("--git is neither a URL nor a path"))?;
        match url.scheme {
            Scheme::File => Ok(Self::Local(url.path.to_string().into())),
            Scheme::Https => HttpUrl::new(text, &url).map(Self::Http),
            Scheme::Http if url.host().is_some_and(is_loopback) => HttpUrl::new(text, &url).map(Self::Http),
            Scheme::Http => {
                bail!("--git needs https://: over plain HTTP, anyone on the way could rewrite the policies")
            }
            _ => bail!("--git takes an https:// or file:// URL or a path; for SSH, use HTTPS with --git-token-file"),
        }
    }
}

impl HttpUrl {
    fn new(text: &str, url: &gix::Url) -> anyhow::Result<Self> {
        let (scheme, rest) = text.split_once("://").context("--git is not a URL")?;
        let (authority, path) = rest.split_at_checked(rest.find('/').unwrap_or(rest.len())).unwrap_or_default();
        ensure!(
            !path.contains('@') && !rest.contains(['?', '#']),
            "the --git URL cannot have `?`, `#` or, in its path, `@`; use --git-token-file, --git-ref and --git-path"
        );
        Ok(Self {
            origin: format!("{scheme}://{}", authority.rsplit('@').next().unwrap_or_default()).to_lowercase(),
            path: path.trim_end_matches('/').into(),
            username: url.user().map(Into::into),
            password: url.password().map(Into::into),
        })
    }
}

/// Without credentials.
impl fmt::Display for HttpUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.origin, self.path)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(formatter),
            Self::Http(url) => url.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_taken_out_of_the_url() {
        let Ok(Address::Http(url)) = Address::parse("https://bot:s3%2Fcret@git.example:8443/a/b.git/") else {
            panic!()
        };
        assert_eq!(url.to_string(), "https://git.example:8443/a/b.git");
        assert_eq!((url.username.as_deref(), url.password.as_deref()), (Some("bot"), Some("s3/cret")));
    }

    #[test]
    fn no_refusal_repeats_a_password() {
        for (url, reason) in [
            ("http://bot:s3cret@git.example/a", "needs https://"),
            ("ssh://bot:s3cret@git.example/a", "for SSH"),
            ("git@git.example:s3cret.git", "for SSH"),
            ("https://bot:12/s3cret@git.example/a", "--git-token-file"),
            ("https://git.example/a?token=s3cret", "--git-token-file"),
            ("https://bot:s3cret@git.example:port/a", "neither a URL nor a path"),
        ] {
            let error = format!("{:#}", Address::parse(url).err().unwrap());
            assert!(error.contains(reason) && !error.contains("s3cret"), "{url}: {error}");
        }
    }
}
