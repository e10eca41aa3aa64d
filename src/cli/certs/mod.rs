//! `usher certs`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use super::inputs::UnusedPolicyArgs;
use super::values::{Service, certificate_names, host, lifetime, service};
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
    #[command(flatten)]
    _policies: UnusedPolicyArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let names = certificate_names(args.name, args.namespace.as_deref(), &args.service);
    let wanted = Wanted { names, lifetime: args.cert_lifetime, ca_lifetime: args.ca_lifetime };
    tls::write_new(&args.out, &wanted, args.force)?;
    let folder = args.out.to_string_lossy();
    let (folder, names) = (printable(&folder), Vec::from_iter(wanted.names).join(", "));
    let mut out = output::stdout();
    writeln!(out, "Wrote ca.crt, ca.key, tls.crt and tls.key to {folder}, for {names}")?;
    writeln!(out, "Next: usher serve --tls-cert {folder}/tls.crt --tls-key {folder}/tls.key")?;
    Ok(Outcome::Fine)
}
