//! Certificates as somebody other than usher would issue them.

use std::time::{Duration, SystemTime};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::Scratch;

pub const DAY: i64 = 24 * 3600;

pub struct Ca(CertifiedIssuer<'static, KeyPair>);

pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub fn seconds_from_now(seconds: i64) -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO).as_secs() as i64 + seconds
}

fn params(title: &str, expires: i64) -> CertificateParams {
    let mut params = CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, title);
    params.not_after = time::OffsetDateTime::from_unix_timestamp(expires).unwrap();
    params
}

fn ca_params(title: &str, expires: i64) -> CertificateParams {
    let mut params = params(title, expires);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

impl Ca {
    /// All roots have one name, as a CA has before and after its key changes.
    pub fn root(expires: i64) -> Self {
        Self(CertifiedIssuer::self_signed(ca_params("root", expires), KeyPair::generate().unwrap()).unwrap())
    }

    pub fn intermediate(&self, expires: i64) -> Self {
        let params = ca_params("intermediate", expires);
        Self(CertifiedIssuer::signed_by(params, KeyPair::generate().unwrap(), &self.0).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, expires: i64) -> Pair {
        let key = KeyPair::generate().unwrap();
        Pair { certificate: params("leaf", expires).signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }
}

/// The flags for what [`mount`] writes.
pub const MOUNTED: [&str; 4] = ["--tls-cert", "tls/tls.crt", "--tls-key", "tls/tls.key"];

/// Fills or updates the folder `tls` as the kubelet does a Secret volume: by swapping one symbolic link.
pub fn mount(dir: &Scratch, pair: &Pair, ca: &Ca) {
    let version = format!("..{}", fastrand::u64(..));
    for (name, contents) in [("tls.crt", &pair.certificate), ("tls.key", &pair.key), ("ca.crt", &ca.pem())] {
        dir.write(format!("tls/{version}/{name}"), contents);
        let link = dir.join(format!("tls/{name}"));
        if !link.is_symlink() {
            std::os::unix::fs::symlink(format!("..data/{name}"), link).unwrap();
        }
    }
    std::os::unix::fs::symlink(version, dir.join("tls/..staged")).unwrap();
    std::fs::rename(dir.join("tls/..staged"), dir.join("tls/..data")).unwrap();
}
