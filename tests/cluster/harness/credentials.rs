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

pub struct Credentials {
    pub ca: String,
    secret: u128,
}

impl Credentials {
    /// Writes `ca.crt`, `apiserver.{crt,key}`, `accounts.{pub,key}` and `tokens.csv`.
    pub fn create(dir: &Scratch) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test cluster");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        dir.write("ca.crt", authority.pem());

        let key = KeyPair::generate().unwrap();
        let serving = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()]).unwrap();
        dir.write("apiserver.crt", serving.signed_by(&key, &authority).unwrap().pem());
        dir.write("apiserver.key", key.serialize_pem());

        let accounts = KeyPair::generate().unwrap();
        dir.write("accounts.pub", accounts.public_key_pem());
        dir.write("accounts.key", accounts.serialize_pem());

        let credentials = Self { ca: authority.pem(), secret: fastrand::u128(..) };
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
