//! Reads certificates: who signed them, for which names, and until when.

use std::net::IpAddr;

use anyhow::{Context, ensure};
use base64::Engine;
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{GeneralName, X509Certificate, X509Error, parse_x509_certificate};

#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub expires: Timestamp,
}

impl Certificate {
    pub fn from_der(der: CertificateDer<'static>) -> anyhow::Result<Self> {
        let (_, fields) = parse_x509_certificate(&der).context("a certificate is not valid X.509")?;
        // RFC 5280 writes "never" as the last second of 9999, which is just past what a timestamp holds.
        let expires = Timestamp::from_second(fields.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);
        Ok(Self { der, expires })
    }

    /// The certificates of a PEM text, in order; at least one.
    pub fn read_all(pem: &[u8]) -> anyhow::Result<Vec<Self>> {
        let read = |der: Result<_, _>| Self::from_der(der.context("it is not valid PEM")?);
        let all: Vec<Self> = CertificateDer::pem_slice_iter(without_mark(pem)).map(read).collect::<Result<_, _>>()?;
        ensure!(!all.is_empty(), "it holds no PEM certificate");
        Ok(all)
    }

    fn fields(&self) -> Option<X509Certificate<'_>> {
        parse_x509_certificate(&self.der).ok().map(|(_, fields)| fields)
    }

    pub fn issuer_name(&self) -> String {
        let name = |fields: X509Certificate| Some(fields.issuer().iter_common_name().next()?.as_str().ok()?.to_owned());
        self.fields().and_then(name).unwrap_or_default()
    }

    pub fn has_public_key(&self, key: &[u8]) -> bool {
        self.fields().is_some_and(|fields| *fields.public_key().subject_public_key.data == *key)
    }

    /// The host names and addresses that it is valid for.
    pub fn names(&self) -> Vec<String> {
        let Some(fields) = self.fields() else { return Vec::new() };
        let names = fields.subject_alternative_name().ok().flatten();
        let text = |name: &GeneralName| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(bytes) => {
                let address = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                address.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(|ip| ip.to_string())
            }
            _ => None,
        };
        names.iter().flat_map(|names| &names.value.general_names).filter_map(text).collect()
    }

    /// Whether a client that trusts this certificate thereby trusts `other`.
    pub fn vouches_for(&self, other: &Self) -> bool {
        let (Some(own), Some(theirs)) = (self.fields(), other.fields()) else { return false };
        // Where the algorithm is one that ring lacks, the names have to do.
        let is_forged =
            || theirs.verify_signature(Some(own.public_key())) == Err(X509Error::SignatureVerificationError);
        self == other || (own.subject().as_raw() == theirs.issuer().as_raw() && !is_forged())
    }
}

/// Until when a client with this bundle accepts the chain; `None` if it does not know the chain's CA.
pub fn trusted_until(chain: &[Certificate], bundle: &[Certificate]) -> Option<Timestamp> {
    let anchors = bundle.iter().filter(|anchor| chain.iter().any(|link| anchor.vouches_for(link)));
    let anchor = anchors.map(|anchor| anchor.expires).max()?;
    Some(chain.iter().map(|link| link.expires).fold(anchor, Timestamp::min))
}

pub fn to_pem(certificates: &[Certificate]) -> Vec<u8> {
    const BYTES_PER_LINE: usize = 48;
    let mut pem = String::new();
    for certificate in certificates {
        pem.push_str("-----BEGIN CERTIFICATE-----\n");
        for line in certificate.der.chunks(BYTES_PER_LINE) {
            base64::engine::general_purpose::STANDARD.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem.push_str("-----END CERTIFICATE-----\n");
    }
    pem.into_bytes()
}

/// The text without the byte order mark that some editors put first.
pub fn without_mark(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}
