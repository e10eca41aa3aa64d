//! The certificates that usher makes itself, and the next step that keeps them valid. No I/O and no clock.
//!
//! A serving pair is renewed with a third of its life left, which clients do not notice. A CA changes in two steps:
//! the next one joins `ca.crt` with a third of the old one's life left, and starts to sign once clients trust it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use time::OffsetDateTime;

use super::chain::{self, Certificate};
use super::identity::Identity;
use crate::text::hex;

pub const CA_BUNDLE: &str = "ca.crt";
const CA_KEY: &str = "ca.key";
const NEXT_CA_KEY: &str = "next-ca.key";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
/// In the order of writing: a CA's certificate is stored before its key is, and both before what they sign.
pub const FILE_NAMES: [&str; 5] = [CA_BUNDLE, CA_KEY, NEXT_CA_KEY, KEY, CERTIFICATE];

const CA_NAME_PREFIX: &str = "usher CA ";
/// Certificates start this long ago, for clients whose clock is behind.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Wanted {
    /// Host names and addresses.
    pub names: BTreeSet<String>,
    pub lifetime: Duration,
    pub ca_lifetime: Duration,
}

/// The contents of the folder or the Secret.
#[derive(Clone, Default, PartialEq)]
pub struct Files(pub BTreeMap<&'static str, Vec<u8>>);

struct Authority {
    certificate: Certificate,
    key: KeyPair,
}

impl Files {
    fn get(&self, name: &str) -> &[u8] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    fn certificates(&self, name: &str) -> Vec<Certificate> {
        Certificate::read_all(self.get(name)).unwrap_or_default()
    }

    fn authority(&self, key_name: &str, bundle: &[Certificate]) -> Option<Authority> {
        let key = KeyPair::from_pem(str::from_utf8(self.get(key_name)).ok()?).ok()?;
        let certificate = bundle.iter().find(|ca| ca.has_public_key(key.public_key_raw()))?.clone();
        Some(Authority { certificate, key })
    }

    pub fn identity(&self) -> anyhow::Result<Identity> {
        Identity::read(self.get(CERTIFICATE), self.get(KEY), Some(self.get(CA_BUNDLE)))
    }

    /// Whether somebody else put certificates here. They are served as they are, and never replaced.
    pub fn are_foreign(&self) -> bool {
        let mut all = [CERTIFICATE, CA_BUNDLE].into_iter().flat_map(|name| self.certificates(name));
        // usher writes its CA first, so a key without one is not its own, whatever the form of the certificate.
        let has_lone_key = match self.get(CA_KEY).is_empty() {
            true => !self.get(KEY).is_empty() && self.get(CA_BUNDLE).is_empty(),
            false => self.certificates(CA_BUNDLE).is_empty(),
        };
        all.any(|certificate| !certificate.issuer_name().starts_with(CA_NAME_PREFIX))
            || has_lone_key && self.certificates(CERTIFICATE).is_empty()
    }

    /// The CA that waits for clients to trust it.
    pub fn next_ca(&self) -> Option<Certificate> {
        self.authority(NEXT_CA_KEY, &self.certificates(CA_BUNDLE)).map(|next| next.certificate)
    }

    /// The files as they should be at `now`: the same, unless something is missing, damaged or due.
    pub fn renewed(&self, wanted: &Wanted, now: Timestamp, next_is_trusted: bool) -> anyhow::Result<Self> {
        let ends_within = |certificate: &Certificate, time: Duration| certificate.expires <= later(now, time);
        let mut bundle = self.certificates(CA_BUNDLE);
        bundle.retain(|ca| ca.expires > now);
        let (ca, next) = (self.authority(CA_KEY, &bundle), self.authority(NEXT_CA_KEY, &bundle));
        let mut add_authority = || Authority::new(wanted, now).inspect(|new| bundle.push(new.certificate.clone()));
        let (ca, next) = match (ca, next) {
            (None, None) => (add_authority()?, None),
            (None, Some(next)) => (next, None),
            (Some(ca), None) if ends_within(&ca.certificate, wanted.ca_lifetime / 3) => (ca, Some(add_authority()?)),
            (Some(_), Some(next)) if next_is_trusted => (next, None),
            (Some(ca), Some(next)) if ends_within(&ca.certificate, last_call(wanted)) => (next, None),
            (Some(ca), next) => (ca, next),
        };

        let mut files = self.clone();
        files.0.insert(CA_BUNDLE, chain::to_pem(&bundle));
        files.0.insert(CA_KEY, ca.key.serialize_pem().into_bytes());
        files.0.remove(NEXT_CA_KEY);
        files.0.extend(next.map(|next| (NEXT_CA_KEY, next.key.serialize_pem().into_bytes())));

        // Names are only ever added, so that replicas with different flags do not undo each other's work.
        let serving = files.identity().ok().and_then(|identity| identity.chain.into_iter().next());
        let present: BTreeSet<String> = serving.iter().flat_map(Certificate::names).collect();
        let is_good = serving.is_some_and(|serving| {
            let is_due = ends_within(&serving, wanted.lifetime / 3) && serving.expires < ca.certificate.expires;
            !is_due && ca.certificate.vouches_for(&serving) && present.is_superset(&wanted.names)
        });
        if !is_good {
            let names = present.union(&wanted.names).cloned().collect();
            let (certificate, key) = ca.issue(names, now, wanted.lifetime)?;
            files.0.extend([(CERTIFICATE, certificate.into_bytes()), (KEY, key.into_bytes())]);
        }
        Ok(files)
    }
}

/// With this little left of a CA, the next one signs whether clients are known to trust it or not.
fn last_call(wanted: &Wanted) -> Duration {
    (wanted.ca_lifetime / 10).min(Duration::from_secs(24 * 3600))
}

pub fn later(now: Timestamp, time: Duration) -> Timestamp {
    now.checked_add(time).unwrap_or(Timestamp::MAX)
}

impl Authority {
    fn new(wanted: &Wanted, now: Timestamp) -> anyhow::Result<Self> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        // Two CAs in one bundle need different names.
        let tag = hex(key.public_key_raw().iter().rev().take(4));
        let mut params = params(&format!("{CA_NAME_PREFIX}{tag}"), Vec::new(), now, later(now, wanted.ca_lifetime))?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Ok(Self { certificate: Certificate::from_der(params.self_signed(&key)?.der().clone())?, key })
    }

    /// A serving certificate and its key, as PEM.
    fn issue(&self, names: Vec<String>, now: Timestamp, lifetime: Duration) -> anyhow::Result<(String, String)> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut params = params("usher", names, now, later(now, lifetime).min(self.certificate.expires))?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_der(&self.certificate.der, &self.key)?;
        Ok((params.signed_by(&key, &issuer)?.pem(), key.serialize_pem()))
    }
}

fn params(title: &str, names: Vec<String>, now: Timestamp, end: Timestamp) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(names).context("a name cannot stand in a certificate")?;
    params.distinguished_name.push(DnType::CommonName, title);
    params.not_before = OffsetDateTime::from_unix_timestamp(now.as_second())? - CLOCK_SKEW;
    params.not_after = OffsetDateTime::from_unix_timestamp(end.as_second())?;
    Ok(params)
}
