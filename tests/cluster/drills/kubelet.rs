//! What a kubelet does with the Deployment's pod: its own arguments, variables, volumes and account, as a local process.

use std::fs;
use std::os::unix::fs::symlink;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::install::NAMESPACE;
use crate::harness::Cluster;
use crate::support::{Cmd, Scratch, Server, eventually};

pub struct Replica {
    pub server: Server,
    spec: Value,
    root: Scratch,
}

impl Replica {
    /// Starts them at the same moment, each with an empty disk, and waits until their probes pass.
    pub fn start(cluster: &Cluster, count: usize) -> Vec<Self> {
        let deployment = cluster.api.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/usher")).ok();
        let spec = &deployment["spec"]["template"]["spec"];
        let roots: Vec<_> = (0..count).map(|_| Scratch::new()).collect();
        let commands: Vec<_> = roots.iter().map(|root| command(cluster, spec, root)).collect();
        let processes: Vec<_> = commands.into_iter().map(Server::spawn).collect();
        let attach = |(process, root)| Self { server: Server::attach(process), spec: spec.clone(), root };
        let replicas: Vec<_> = processes.into_iter().zip(roots).map(attach).collect();
        for replica in &replicas {
            assert!(replica.probe("livenessProbe"));
            eventually("the readiness probe", || replica.probe("readinessProbe"));
        }
        replicas
    }

    pub fn probe(&self, probe: &str) -> bool {
        let request = &self.spec["containers"][0][probe]["httpGet"];
        assert_eq!(request["port"], "admin");
        self.server.process.assert_running();
        self.server.get(request["path"].as_str().unwrap()).is_success()
    }

    pub fn sync_volumes(&self, cluster: &Cluster) {
        mount_volumes(cluster, &self.spec, &self.root);
    }

    pub fn is_leader(&self) -> bool {
        self.server.status()["registration"]["state"] == "registered"
    }
}

fn command(cluster: &Cluster, spec: &Value, root: &Scratch) -> Cmd {
    let container = &spec["containers"][0];
    let mount_paths = mount_volumes(cluster, spec, root);
    assert!(mount_paths.iter().any(|path| path == "/tmp"), "the root is read-only, so /tmp must be a volume");
    let account = cluster.kubeconfig_of_account(NAMESPACE, spec["serviceAccountName"].as_str().unwrap());
    let mut command = root.usher(&[]).env("TMPDIR", root.join("tmp")).env("USHER_KUBECONFIG", account);

    let mut args: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
    let mut replace = |from: &str, to: &str| {
        let users = args.iter_mut().filter(|arg| arg.contains(from));
        users.map(|arg| *arg = arg.replace(from, to)).count()
    };
    for variable in container["env"].as_array().unwrap() {
        let is_namespace = variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace";
        let value = if is_namespace { NAMESPACE } else { variable["value"].as_str().unwrap() };
        let name = variable["name"].as_str().unwrap();
        replace(&format!("$({name})"), value);
        command = command.env(name, value);
    }
    // Pods have an address and a disk each. Here they share the host's.
    for port in container["ports"].as_array().unwrap() {
        let flag = if port["name"] == "admin" { "--admin-listen" } else { "--listen" };
        let listeners = replace(&format!("{flag}=0.0.0.0:{}", port["containerPort"]), &format!("{flag}=127.0.0.1:0"));
        assert_eq!(listeners, 1, "nothing listens on {port}");
    }
    for path in mount_paths.iter().filter(|path| *path != "/tmp") {
        replace(&format!("={path}"), &format!("=.{path}"));
    }
    command.args(args)
}

/// Gives the mount paths.
fn mount_volumes(cluster: &Cluster, spec: &Value, root: &Scratch) -> Vec<String> {
    let mount = |mount: &Value| {
        let volume = spec["volumes"].as_array().unwrap().iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        let path = mount["mountPath"].as_str().unwrap();
        let folder = root.join(path.trim_start_matches('/'));
        // As the kubelet does it: a new hidden folder, and one link that moves to it.
        let version = format!("..{}", fastrand::u64(..));
        fs::create_dir_all(folder.join(&version)).unwrap();
        let files = files_of(cluster, volume);
        for (name, content) in &files {
            fs::write(folder.join(&version).join(name), content).unwrap();
        }
        symlink(version, folder.join("..data_tmp")).unwrap();
        fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
        for (name, _) in files.iter().filter(|(name, _)| !folder.join(name).is_symlink()) {
            symlink(format!("..data/{name}"), folder.join(name)).unwrap();
        }
        path.to_owned()
    };
    spec["containers"][0]["volumeMounts"].as_array().unwrap().iter().map(mount).collect()
}

fn files_of(cluster: &Cluster, volume: &Value) -> Vec<(String, Vec<u8>)> {
    let (resource, name) = match (volume["configMap"]["name"].as_str(), volume["secret"]["secretName"].as_str()) {
        (Some(name), _) => ("configmaps", name),
        (_, Some(name)) => ("secrets", name),
        _ => return Vec::new(),
    };
    let reply = cluster.api.get(&format!("/api/v1/namespaces/{NAMESPACE}/{resource}/{name}"));
    if reply.status == 404 && volume["configMap"]["optional"] == true {
        return Vec::new();
    }
    let decode = |text: &str| if resource == "secrets" { BASE64_STANDARD.decode(text).unwrap() } else { text.into() };
    let data = reply.ok()["data"].take();
    data.as_object().unwrap().iter().map(|(name, text)| (name.clone(), decode(text.as_str().unwrap()))).collect()
}
