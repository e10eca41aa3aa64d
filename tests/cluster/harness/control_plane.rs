//! Starting and stopping etcd and the Kubernetes components.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Api;
use super::credentials::{Credentials, kubeconfig};
use crate::support::{Cmd, Http, Process, Scratch, eventually, reserve_port, tool};

/// Each takes up to 500 MB, and a core while it starts.
const CLUSTERS_AT_ONCE: usize = 2;

#[derive(Default)]
#[must_use]
pub struct Builder {
    scheduler: bool,
    controllers: bool,
    apiserver_flags: Vec<String>,
}

impl Builder {
    pub fn scheduler(self) -> Self {
        Self { scheduler: true, ..self }
    }

    pub fn controllers(self) -> Self {
        Self { controllers: true, ..self }
    }

    pub fn apiserver_flag(mut self, flag: impl Into<String>) -> Self {
        self.apiserver_flags.push(flag.into());
        self
    }

    pub fn start(self) -> Cluster {
        let turn = wait_for_turn();
        let dir = Scratch::new();
        let credentials = Credentials::create(&dir);
        let (etcd_url, port) = (format!("http://127.0.0.1:{}", reserve_port()), reserve_port());
        let url = format!("https://127.0.0.1:{port}");
        let admin = credentials.token("admin");

        let mut apiserver_flags = apiserver_flags(&etcd_url, port);
        if !self.controllers {
            // Only a controller makes the accounts that this plugin demands.
            apiserver_flags.push("--disable-admission-plugins=ServiceAccount".to_owned());
        }
        apiserver_flags.extend(self.apiserver_flags);

        let mut cluster = Cluster {
            kubeconfig: dir.write("kubeconfig", kubeconfig(&dir, &url, &admin)),
            api: Api { url, http: Http::trusting(&credentials.ca).bearer(&admin) },
            has_controllers: self.controllers,
            apiserver: None,
            apiserver_flags,
            components: vec![start_etcd(&dir, &etcd_url)],
            credentials,
            dir,
            _turn: turn,
        };
        cluster.start_apiserver();
        if self.scheduler {
            cluster.start_component("kube-scheduler", &[]);
        }
        if self.controllers {
            cluster.start_component("kube-controller-manager", &CONTROLLER_FLAGS);
            cluster.wait_for("/api/v1/namespaces/default/serviceaccounts/default");
        }
        cluster
    }
}

/// A test holds one at a time: it could wait for ever for a second.
pub struct Cluster {
    /// As the admin.
    pub api: Api,
    /// The admin's.
    pub kubeconfig: PathBuf,
    pub(super) has_controllers: bool,
    apiserver: Option<Process>,
    apiserver_flags: Vec<String>,
    components: Vec<Process>,
    credentials: Credentials,
    pub(super) dir: Scratch,
    _turn: File,
}

impl Cluster {
    /// etcd and the API server alone.
    pub fn start() -> Self {
        Self::with().start()
    }

    pub fn with() -> Builder {
        Builder::default()
    }

    /// kubectl as the admin. Add `--as` to act as another user.
    pub fn kubectl(&self, args: &[&str]) -> Cmd {
        self.client("kubectl", args).env("KUBECACHEDIR", self.dir.join("cache")).env("KUBERC", "off")
    }

    /// A tool that finds this cluster through `KUBECONFIG`.
    pub fn client(&self, name: &str, args: &[&str]) -> Cmd {
        tool(name, args).env("KUBECONFIG", &self.kubeconfig)
    }

    pub fn kubeconfig_with_token(&self, token: &str) -> PathBuf {
        self.dir.write(format!("kubeconfig-{}", fastrand::u64(..)), kubeconfig(&self.dir, &self.api.url, token))
    }

    /// Kills the API server. etcd keeps the objects.
    pub fn stop_apiserver(&mut self) {
        self.apiserver = None;
    }

    pub fn start_apiserver(&mut self) {
        self.apiserver = Some(tool("kube-apiserver", &[]).args(&self.apiserver_flags).cwd(self.dir.path()).spawn());
        self.wait_for("/readyz");
        self.wait_for("/api/v1/namespaces/default");
    }

    pub fn restart_apiserver(&mut self) {
        self.stop_apiserver();
        self.start_apiserver();
    }

    /// Waits until a GET of this path succeeds.
    #[track_caller]
    pub fn wait_for(&self, path: &str) {
        eventually(path, || {
            self.processes().for_each(Process::assert_running);
            self.api.has(path)
        });
    }

    /// Runs a component under the identity that it has in a real cluster.
    fn start_component(&mut self, name: &str, flags: &[&str]) {
        let kubeconfig = self.kubeconfig_with_token(&self.credentials.token(&format!("system:{name}")));
        let command = tool(name, &["--leader-elect=false", "--secure-port=0", "--kubeconfig"]).arg(kubeconfig);
        self.components.push(command.args(flags).cwd(self.dir.path()).spawn());
    }

    fn processes(&self) -> impl Iterator<Item = &Process> {
        self.components.iter().chain(&self.apiserver)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.processes().for_each(|process| process.print_log_tail(5));
        }
    }
}

/// File locks, so that the limit also holds where each test is a process of its own.
fn wait_for_turn() -> File {
    let folder = Path::new(env!("CARGO_BIN_EXE_usher")).parent().unwrap();
    loop {
        for slot in 0..CLUSTERS_AT_ONCE {
            let lock = File::create(folder.join(format!(".test-cluster-{slot}"))).unwrap();
            if lock.try_lock().is_ok() {
                return lock;
            }
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

fn start_etcd(dir: &Scratch, url: &str) -> Process {
    let peer = format!("http://127.0.0.1:{}", reserve_port());
    let flags = [
        format!("--listen-client-urls={url}"),
        format!("--advertise-client-urls={url}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
    ];
    let command =
        tool("etcd", &["--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=100"]);
    let etcd = command.args(flags).cwd(dir.path()).spawn();
    let http = Http::trusting_all();
    eventually("etcd", || {
        etcd.assert_running();
        http.get(&format!("{url}/health")).is_ok_and(|reply| reply.is_success())
    });
    etcd
}

fn apiserver_flags(etcd_url: &str, port: u16) -> Vec<String> {
    let fixed = [
        "--bind-address=127.0.0.1",
        // Otherwise it needs a default route. Loopback is no valid endpoint, so it must not be published as one.
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=apiserver.crt",
        "--tls-private-key-file=apiserver.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=Node,RBAC",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=accounts.pub",
        "--service-account-signing-key-file=accounts.key",
        "--allow-privileged=true",
        "--enable-priority-and-fairness=false",
    ];
    let chosen = [format!("--etcd-servers={etcd_url}"), format!("--secure-port={port}")];
    fixed.map(str::to_owned).into_iter().chain(chosen).collect()
}

const CONTROLLER_FLAGS: [&str; 6] = [
    // Nodes without a kubelet send no heartbeats, and would be tainted as unreachable.
    "--controllers=*,-node-lifecycle-controller",
    "--use-service-account-credentials",
    "--root-ca-file=ca.crt",
    "--service-account-private-key-file=accounts.key",
    "--flex-volume-plugin-dir=flexvolume",
    "--kube-api-qps=200",
];
