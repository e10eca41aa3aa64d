//! Keys, tokens and kubeconfigs of a control plane.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::support::Scratch;

/// Users that have a static token, with their group.
const USERS: [(&str, &str); 3] = [
    ("admin", "system:masters"),
    ("system:kube-scheduler", "system:authenticated"),
    ("system:kube-controller-manager", "system:authenticated"),
];

/// A certificate for loopback, as a server or a client, from a CA of its own. All are PEM.
pub struct Pair {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Pair {
    pub fn issue() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test cluster");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let names = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()]).unwrap();
        let certificate = names.signed_by(&key, &authority).unwrap();
        Self { ca: authority.pem(), certificate: certificate.pem(), key: key.serialize_pem() }
    }
}

pub struct Credentials {
    pub ca: String,
    secret: u128,
}

impl Credentials {
    /// Writes `ca.crt`, `apiserver.{crt,key}`, `accounts.{pub,key}` and `tokens.csv`.
    pub fn create(dir: &Scratch) -> Self {
        let Pair { ca, certificate, key } = Pair::issue();
        dir.write("ca.crt", &ca);
        dir.write("apiserver.crt", certificate);
        dir.write("apiserver.key", key);

        let accounts = KeyPair::generate().unwrap();
        dir.write("accounts.pub", accounts.public_key_pem());
        dir.write("accounts.key", accounts.serialize_pem());

        let credentials = Self { ca, secret: fastrand::u128(..) };
        let lines = USERS.map(|(user, group)| format!("{},{user},{user},{group}\n", credentials.token(user)));
        dir.write("tokens.csv", lines.concat());
        credentials
    }

    pub fn token(&self, user: &str) -> String {
        format!("{:x}-{}", self.secret, user.replace(':', "-"))
    }
}

pub fn kubeconfig(dir: &Scratch, url: &str, token: &str) -> String {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": dir.join("ca.crt")}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    })
    .to_string()
}
