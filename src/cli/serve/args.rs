//! The flags of `usher serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use crate::cli::inputs::EnvironmentArgs;
use crate::cli::values::{BaseUrl, Service, base_url, duration, host, lifetime, service};
use crate::cluster::parse_name;
use crate::server::log;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  usher serve --policies policies
  usher serve --kubeconfig ~/.kube/config --register --register-url https://127.0.0.1:8443")]
pub struct Args {
    /// Where the webhook listens, with TLS; port 0 picks a free one
    #[arg(long, value_name = "ADDR", env = "USHER_LISTEN", default_value = "127.0.0.1:8443", value_parser = address)]
    pub listen: SocketAddr,
    /// Where /healthz, /readyz, /metrics and /status are served, in plain HTTP
    #[arg(long, value_name = "ADDR", env = "USHER_ADMIN_LISTEN", default_value = "127.0.0.1:8080", value_parser = address)]
    pub admin_listen: SocketAddr,
    /// Close connections that are idle for this long; keep it above the API server's 90s
    #[arg(long, value_name = "TIME", env = "USHER_IDLE_TIMEOUT", default_value = "120s", value_parser = interval)]
    pub idle_timeout: Duration,
    /// After SIGTERM, go on accepting for this long while unready [default: 3s with a namespace, else 0s]
    #[arg(long, value_name = "TIME", env = "USHER_SHUTDOWN_DELAY", value_parser = duration)]
    pub shutdown_delay: Option<Duration>,
    /// After SIGTERM, exit within this long, the delay included
    #[arg(long, value_name = "TIME", env = "USHER_SHUTDOWN_TIMEOUT", default_value = "9s", value_parser = duration)]
    pub shutdown_timeout: Duration,
    /// How to write the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", env = "USHER_LOG_FORMAT", default_value = "auto")]
    pub log_format: log::Format,
    /// The least severe events to log; a review is `info`
    #[arg(long, value_name = "LEVEL", env = "USHER_LOG_LEVEL", default_value = "info", ignore_case = true)]
    pub log_level: log::Level,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub cluster: MembershipArgs,
    #[command(flatten)]
    pub tls: TlsArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Policies")]
pub struct SourceArgs {
    /// A policy file or folder; may be repeated [default: policies, unless --git is given]
    #[arg(short, long, value_name = "PATH", env = "USHER_POLICIES")]
    pub policies: Vec<PathBuf>,
    #[command(flatten)]
    pub environment: EnvironmentArgs,
    /// A Git repository of policies
    #[arg(long, value_name = "URL", env = "USHER_GIT", hide_env_values = true)]
    pub git: Option<String>,
    /// A branch, tag or commit [default: the repository's default branch]
    #[arg(long, value_name = "REF", env = "USHER_GIT_REF", requires = "git")]
    pub git_ref: Option<String>,
    /// The folder of the policies in the repository [default: policies if it has that, else its root]
    #[arg(long, value_name = "DIR", env = "USHER_GIT_PATH", requires = "git")]
    pub git_path: Option<String>,
    /// How often to ask the repository for news
    #[arg(long, value_name = "TIME", env = "USHER_GIT_INTERVAL", default_value = "30s", value_parser = interval)]
    pub git_interval: Duration,
    /// A file with the token or password for the repository
    #[arg(long, value_name = "FILE", env = "USHER_GIT_TOKEN_FILE", requires = "git")]
    pub git_token_file: Option<PathBuf>,
    /// The user name that goes with the token [default: x-access-token]
    #[arg(long, value_name = "NAME", env = "USHER_GIT_USERNAME", requires = "git")]
    pub git_username: Option<String>,
    /// The CAs to trust for the repository, as PEM
    #[arg(long, value_name = "FILE", env = "USHER_GIT_CA_FILE", requires = "git")]
    pub git_ca_file: Option<PathBuf>,
    /// Keep the last good revision here, to serve it after a restart
    #[arg(long, value_name = "DIR", env = "USHER_STATE_DIR")]
    pub state_dir: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct MembershipArgs {
    /// Read cluster data from this cluster [default: in a pod, its own; else none]
    #[arg(long, value_name = "FILE", env = "USHER_KUBECONFIG")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", env = "USHER_CONTEXT", requires = "kubeconfig")]
    pub context: Option<String>,
    /// Manifests that stand for the cluster's namespaces, nodes and other objects; may be repeated
    #[arg(long, value_name = "PATH", env = "USHER_RESOURCES", conflicts_with_all = ["kubeconfig", "register"])]
    pub resources: Vec<PathBuf>,
    /// usher's own namespace, for its Service, Secret, ConfigMap and Lease [default: in a pod, the pod's]
    #[arg(long, value_name = "NAME", env = "USHER_NAMESPACE", value_parser = parse_name)]
    pub namespace: Option<String>,
    /// The Service through which the API server reaches usher
    #[arg(long, value_name = "NAME[:PORT]", env = "USHER_SERVICE", default_value = "usher:443", value_parser = service)]
    pub service: Service,
    /// Keep the webhook configurations named `usher` in step with the policies
    #[arg(long, env = "USHER_REGISTER")]
    pub register: bool,
    /// Register this base URL instead of the Service; {port} stands for the port bound
    #[arg(long, value_name = "URL", env = "USHER_REGISTER_URL", requires = "register", value_parser = base_url)]
    pub register_url: Option<BaseUrl>,
    /// Never register for this namespace; may be repeated
    #[arg(long, value_name = "NAME", env = "USHER_EXCLUDE_NAMESPACE", value_delimiter = ',', value_parser = parse_name)]
    pub exclude_namespace: Vec<String>,
    /// Audit the cluster this often, in the replica that registers, and export the counts [default: never]
    #[arg(long, value_name = "TIME", env = "USHER_AUDIT_INTERVAL", requires = "register", value_parser = interval)]
    pub audit_interval: Option<Duration>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Certificates")]
pub struct TlsArgs {
    /// The serving certificate and its chain, as PEM [default: usher makes and renews one]
    #[arg(long, value_name = "FILE", env = "USHER_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its key, as PEM
    #[arg(long, value_name = "FILE", env = "USHER_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Admit only clients with a certificate from these CAs
    #[arg(long, value_name = "FILE", env = "USHER_CLIENT_CA")]
    pub client_ca: Option<PathBuf>,
    /// Let policies read looked-up Secrets without --client-ca, because only the API server can reach the port
    #[arg(long, env = "USHER_TRUST_CALLERS")]
    pub trust_callers: bool,

    /// Where usher keeps the certificates that it makes, if it has no namespace for a Secret
    #[arg(long, value_name = "DIR", env = "USHER_CERT_DIR", default_value = "certs")]
    pub cert_dir: PathBuf,
    /// Another host name or address for them; may be repeated
    #[arg(long, value_name = "HOST", env = "USHER_CERT_NAME", value_delimiter = ',', value_parser = host)]
    pub cert_name: Vec<String>,
    /// How long a serving certificate that usher makes is valid
    #[arg(long, value_name = "TIME", env = "USHER_CERT_LIFETIME", default_value = "90d", value_parser = lifetime)]
    pub cert_lifetime: Duration,
    /// How long a CA that usher makes is valid
    #[arg(long, value_name = "TIME", env = "USHER_CA_LIFETIME", default_value = "3650d", value_parser = lifetime)]
    pub ca_lifetime: Duration,
}

/// `:8443` is every address, as in Go programs' flags.
fn address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    let addresses = text.to_socket_addrs().map_err(|error| format!("expected HOST:PORT ({error})"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("the host has no address".into())
}

fn interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|time| !time.is_zero()).ok_or("expected more than zero".into())
}
