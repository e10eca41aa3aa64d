//! `usher manifests`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};

use super::inputs::{KubeconfigArgs, PolicyArgs};
use super::values::{BaseUrl, Service, base_url, service};
use super::{Outcome, output};
use crate::audit::audited_kinds;
use crate::catalog::Kind;
use crate::cluster::{self, Endpoint, Live, NAME, Plan, Registration, Resources, StandbyObjects};
use crate::engine::Phase;
use crate::json::{Json, Text};
use crate::yaml;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  usher manifests --only rbac | kubectl apply -f -")]
pub struct Args {
    #[command(flatten)]
    policies: PolicyArgs,
    /// Print one part alone
    #[arg(long, value_name = "PART", env = "USHER_ONLY")]
    only: Option<Part>,
    /// usher's own namespace
    #[arg(short, long, value_name = "NAME", env = "USHER_NAMESPACE", default_value = NAME, value_parser = cluster::parse_name)]
    namespace: String,
    /// The Service in that namespace through which the API server calls usher
    #[arg(long, value_name = "NAME[:PORT]", env = "USHER_SERVICE", default_value = "usher:443", value_parser = service)]
    service: Service,
    /// The ServiceAccount in that namespace that usher runs as
    #[arg(long, value_name = "NAME", env = "USHER_SERVICE_ACCOUNT", default_value = NAME)]
    service_account: String,
    /// Have the API server call this base URL instead of the Service; {port} stands for the Service's port
    #[arg(long, value_name = "URL", env = "USHER_REGISTER_URL", value_parser = base_url)]
    register_url: Option<BaseUrl>,
    /// The PEM certificates by which the API server trusts usher [default: left to `serve --register`]
    #[arg(long, value_name = "FILE", env = "USHER_CA_BUNDLE")]
    ca_bundle: Option<PathBuf>,
    /// A namespace whose requests never reach usher; may be repeated
    #[arg(long, value_name = "NAME", env = "USHER_EXCLUDE_NAMESPACE", value_delimiter = ',', value_parser = cluster::parse_name)]
    exclude_namespace: Vec<String>,
    /// Add the rights that `serve --audit-interval` needs
    #[arg(long, env = "USHER_AUDIT")]
    audit: bool,
    /// Ask the current kubectl context for the resource names of custom kinds, and for API versions; nothing is written
    #[arg(long, env = "USHER_LIVE")]
    live: bool,
    #[command(flatten)]
    kube: KubeconfigArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// The mutating and the validating webhook configuration
    Webhooks,
    /// Roles and their bindings
    Rbac,
    /// What lookups, `split`, `Standby` and --audit need, as values for the Helm chart
    Values,
    /// The admission policies by which the API server stands in for usher
    Standby,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let policies = args.policies.load(&args.kube)?.policies;
    let (scopes, lookups) = (policies.scopes(), policies.lookups());
    let live = args.live.then(|| args.kube.connect()).transpose()?;
    let audited = if args.audit { audited_kinds(&policies) } else { BTreeSet::new() };
    let kinds = scopes.iter().map(|scope| &scope.kind).chain(lookups.iter().map(|lookup| &lookup.kind)).chain(&audited);
    let resources = match &live {
        Some(live) => live.discover(kinds.collect::<BTreeSet<&Kind>>()),
        None => Resources::from_catalog(kinds, policies.source_catalog()),
    };
    let standby = StandbyObjects::new(&policies, &args.registration(), &args.namespace);
    let mut rules = cluster::lookup_rules(&lookups, &resources);
    let audit_rules = cluster::list_rules(&audited, &resources);
    let mut documents = match args.only {
        Some(Part::Values) => {
            let values =
                [("lookups", rules.into())].into_iter().chain(policies.splits().then(|| ("split", true.into())));
            let values = values.chain(args.audit.then(|| ("audit", audit_rules.into())));
            let switch = standby.is_some().then(|| ("standby", true.into()));
            vec![Json::object([("rbac", Json::object(values))].into_iter().chain(switch))]
        }
        Some(Part::Rbac) | None => {
            rules.extend(audit_rules.into_iter().chain(policies.splits().then(cluster::split_rule)));
            cluster::rbac(rules, standby.is_some(), &args.namespace, &args.service_account)
        }
        Some(Part::Standby) => {
            let standby = standby.context("no enforcing policy has `failurePolicy: Standby`")?;
            standby.manifests(&mutating_policy_version(live.as_deref())?)
        }
        Some(Part::Webhooks) => Vec::new(),
    };
    if args.only.is_none_or(|part| part == Part::Webhooks) {
        let plan = Plan::new(
            &scopes,
            &BTreeSet::new(),
            &resources,
            &args.registration(),
            &BTreeSet::new(),
            policies.source_catalog(),
        );
        let ca_bundle = args.read_ca_bundle()?;
        if let Some(warning) = plan.warning() {
            output::warn(warning);
        }
        documents.extend([Phase::Mutate, Phase::Validate].map(|phase| plan.configuration(phase, &ca_bundle)));
    }
    let documents: Vec<String> = documents.iter().map(yaml::to_string).collect();
    output::stdout().write_all(documents.join("---\n").as_bytes())?;
    Ok(Outcome::Fine)
}

/// Without a cluster to ask, the oldest.
fn mutating_policy_version(live: Option<&Live>) -> anyhow::Result<Text> {
    let [newest, oldest] = cluster::mutating_policy_kinds();
    let Some(live) = live else { return Ok(oldest.version) };
    for kind in [newest, oldest] {
        if live.is_installed(&kind)? {
            return Ok(kind.version);
        }
    }
    bail!("the cluster does not serve MutatingAdmissionPolicy")
}

impl Args {
    fn registration(&self) -> Registration {
        let endpoint = match &self.register_url {
            Some(url) => Endpoint::Url(url.with_port(self.service.port)),
            None => Endpoint::Service {
                namespace: self.namespace.clone(),
                name: self.service.name.clone(),
                port: self.service.port,
            },
        };
        let excluded_namespaces = self.exclude_namespace.iter().chain([&self.namespace]).cloned().collect();
        Registration { endpoint, excluded_namespaces }
    }

    fn read_ca_bundle(&self) -> anyhow::Result<Vec<u8>> {
        let Some(path) = &self.ca_bundle else { return Ok(Vec::new()) };
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(text.contains("-----BEGIN CERTIFICATE-----"), "{} holds no PEM certificate", path.display());
        // Anyone who may read the configuration would get the key.
        ensure!(
            !text.contains("PRIVATE KEY-----"),
            "{} holds a private key: give the certificate alone",
            path.display()
        );
        Ok(text.into_bytes())
    }
}
