//! `usher serve`: wires the source, the cluster, the certificates and the listeners, and runs until a signal.

#[cfg(unix)]
mod allocator;
mod args;
mod signals;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
pub use args::Args;
use args::{MembershipArgs, SourceArgs};
use signals::{Signal, Signals};

use super::inputs::{add_crds, given_objects};
use super::manifest_reader::ManifestReader;
use super::{Outcome, values};
use crate::catalog::{Catalog, Definitions};
use crate::cluster::{self, Endpoint, Registration};
use crate::driver::{self, ClusterData, Driver};
use crate::message::Audience;
use crate::server::log::{ALWAYS, Log};
use crate::server::{self, Server};
use crate::source;
use crate::tls::{self, Certificates};

/// For watches, Git and the registration. Each thread costs memory.
const THREADS: usize = 2;
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
const DELAY_BEHIND_A_SERVICE: Duration = Duration::from_secs(3);

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    #[cfg(unix)]
    allocator::restart_with_options();
    let log = Log::start(args.log_format, args.log_level)?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(THREADS)
        .thread_stack_size(driver::STACK_BYTES)
        .enable_all()
        .build()?;
    let served = runtime.block_on(serve(args, &log));
    // An evaluation whose caller has gone may still be running.
    runtime.shutdown_background();
    served.map(|()| Outcome::Fine)
}

async fn serve(args: Args, log: &Log) -> anyhow::Result<()> {
    let cluster = Cluster::connect(&args.cluster)?;
    let (webhook, admin) = (server::bind(args.listen)?, server::bind(args.admin_listen)?);
    let (webhook_address, admin_address) = (reachable(webhook.local_addr()?), reachable(admin.local_addr()?));
    let registration = registration(&args.cluster, cluster.as_ref(), webhook_address.port())?;
    let driver = Driver::start(driver_settings(&args, cluster.as_ref())?);
    let certificates = Certificates::start(tls_settings(&args, cluster.as_ref())).await?;
    let mut signals = Signals::listen()?;
    let settings = server::Settings { webhook, admin, idle_timeout: args.idle_timeout };
    let server = Server::start(settings, driver.clone(), certificates.clone(), log)?;

    let has_namespace = cluster.is_some_and(|cluster| cluster.namespace.is_some());
    announce(&args, webhook_address, admin_address, has_namespace);
    let signal = tokio::select! {
        signal = signals.next() => signal,
        Err(error) = register(registration, &driver, &certificates) => return Err(error),
    };

    let usual_delay =
        if has_namespace && signal == Signal::Terminate { DELAY_BEHIND_A_SERVICE } else { Duration::ZERO };
    tracing::info!("shutting down");
    let shut_down =
        async { tokio::join!(server.shut_down(args.shutdown_delay.unwrap_or(usual_delay)), driver.resign()) };
    // Some supervisors send SIGTERM twice, to the process and to its group, and mean no hurry by it.
    let impatience = async { while signals.next().await != Signal::Interrupt {} };
    let is_clean = tokio::select! {
        ended = tokio::time::timeout(args.shutdown_timeout, shut_down) => ended.is_ok(),
        () = impatience => false,
    };
    if is_clean {
        tracing::info!("stopped")
    } else {
        tracing::warn!("stopped without waiting for all requests")
    }
    Ok(())
}

struct Cluster {
    client: kube::Client,
    /// usher's own, if it has one and may write there.
    namespace: Option<String>,
}

impl Cluster {
    /// Makes no request, so an API server that is down does not hold up the start.
    fn connect(args: &MembershipArgs) -> anyhow::Result<Option<Self>> {
        let is_in_pod = args.kubeconfig.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let pod_namespace = is_in_pod.then(|| std::fs::read_to_string(POD_NAMESPACE_FILE).ok()).flatten();
        if !args.resources.is_empty() || (args.kubeconfig.is_none() && pod_namespace.is_none()) {
            ensure!(!args.register, "`--register` needs a cluster: pass `--kubeconfig`, or run usher in a pod");
            return Ok(None);
        }
        let client = cluster::connect(args.kubeconfig.as_deref(), args.context.as_deref())?;
        let namespace = args.namespace.clone().or(pod_namespace.map(|name| name.trim().to_owned()));
        Ok(Some(Self { client, namespace: namespace.filter(|_| is_in_pod || args.register) }))
    }
}

fn registration(args: &MembershipArgs, cluster: Option<&Cluster>, port: u16) -> anyhow::Result<Option<Registration>> {
    let Some(cluster) = cluster.filter(|_| args.register) else { return Ok(None) };
    let endpoint = match &args.register_url {
        Some(url) => Endpoint::Url(url.with_port(port)),
        None => {
            let missing = "outside a cluster, `--register` needs `--register-url` (such as https://127.0.0.1:8443), \
                           or `--namespace` for a Service";
            let namespace = cluster.namespace.clone().context(missing)?;
            Endpoint::Service { namespace, name: args.service.name.clone(), port: args.service.port }
        }
    };
    Ok(Some(Registration { endpoint, excluded_namespaces: args.exclude_namespace.clone() }))
}

async fn register(wanted: Option<Registration>, driver: &Arc<Driver>, tls: &Certificates) -> anyhow::Result<()> {
    match wanted {
        Some(registration) => driver.register(registration, tls.bundle().await?),
        None => Ok(()),
    }
}

fn driver_settings(args: &Args, cluster: Option<&Cluster>) -> anyhow::Result<driver::Settings> {
    let cluster = match cluster {
        Some(Cluster { client, namespace }) => {
            ClusterData::Watched { client: client.clone(), namespace: namespace.clone() }
        }
        None => {
            let paths = &args.cluster.resources;
            let resources = ManifestReader::new(Audience::Anyone).read_whole(paths)?;
            let (mut given, mut definitions) = (given_objects(!paths.is_empty()), Definitions::unconfirmed());
            add_crds(&mut definitions, &Vec::from_iter(&resources));
            resources
                .iter()
                .for_each(|manifest| given.insert_manifest(&manifest.object, "default", Catalog::new(&definitions)));
            ClusterData::Given(given, definitions)
        }
    };
    let SourceArgs { policies, git: url, state_dir, .. } = &args.source;
    let folders = if policies.is_empty() && url.is_none() { vec!["policies".into()] } else { policies.clone() };
    let trusts_callers = args.tls.trust_callers || args.tls.client_ca.is_some();
    Ok(driver::Settings {
        folders,
        git: git(&args.source)?,
        environment: args.source.environment.name().map(Into::into),
        state_dir: state_dir.clone(),
        cluster,
        trusts_callers,
        registers: args.cluster.register,
        audit_interval: args.cluster.audit_interval,
    })
}

fn git(args: &SourceArgs) -> anyhow::Result<Option<driver::Git>> {
    let Some(url) = &args.git else { return Ok(None) };
    let mut remote = source::git::Remote::new(source::git::Settings {
        url: url.clone(),
        reference: args.git_ref.clone(),
        path: args.git_path.clone(),
        token_file: args.git_token_file.clone(),
        username: args.git_username.clone(),
        ca_file: args.git_ca_file.clone(),
    })?;
    Ok(Some(driver::Git { fetch: Box::new(move || remote.fetch()), interval: args.git_interval }))
}

fn tls_settings(args: &Args, cluster: Option<&Cluster>) -> tls::Settings {
    let source = match (&args.tls.tls_cert, &args.tls.tls_key) {
        (Some(certificate), Some(key)) => tls::Source::Given(tls::Given::new(certificate.clone(), key.clone()).into()),
        _ => {
            let namespace = cluster.and_then(|cluster| cluster.namespace.as_deref());
            let mut names = values::certificate_names(args.tls.cert_name.clone(), namespace, &args.cluster.service);
            names.extend(args.cluster.register_url.as_ref().map(|url| url.host.clone()));
            names.insert(reachable(args.listen).ip().to_string());
            let wanted = tls::Wanted { names, lifetime: args.tls.cert_lifetime, ca_lifetime: args.tls.ca_lifetime };
            let store = match cluster.zip(namespace) {
                Some((cluster, name)) => tls::Store::Secret { client: cluster.client.clone(), namespace: name.into() },
                None => tls::Store::Folder(args.tls.cert_dir.clone()),
            };
            tls::Source::SelfSigned(tls::SelfSigned::new(store, wanted).into())
        }
    };
    let registered_in = cluster.filter(|_| args.cluster.register).map(|cluster| cluster.client.clone());
    tls::Settings { source, client_ca: args.tls.client_ca.clone(), registered_in }
}

/// An address at which a client on this host reaches the listener.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

fn announce(args: &Args, webhook: SocketAddr, admin: SocketAddr, has_namespace: bool) {
    let (webhook, admin) = (format!("https://{webhook}"), format!("http://{admin}"));
    let everywhere = args.listen.ip().is_unspecified().then_some(true);
    tracing::info!(target: ALWAYS, webhook, admin, allAddresses = everywhere, version = env!("CARGO_PKG_VERSION"), "listening");
    tracing::info!("try: curl {admin}/status");
    if args.cluster.register {
        tracing::info!("try: kubectl apply --dry-run=server -f MANIFEST");
    } else if args.tls.tls_cert.is_none() && !has_namespace {
        let ca = args.tls.cert_dir.join("ca.crt");
        let review = r#"{"request":{"uid":"1","object":{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"}}}}"#;
        tracing::info!("try: curl --cacert {} {webhook}/mutate -d '{review}'", ca.display());
    }
}
