//! Kubeconfigs and proxies, with kubectl as the judge of what works.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Cluster, Pair};
use crate::support::*;

struct Client {
    cluster: Cluster,
    dir: Scratch,
    /// The admin's kubeconfig.
    original: Value,
}

impl Client {
    /// The API server also takes certificates from the CA in `clients.crt`.
    fn start() -> Self {
        let dir = Scratch::with(&[(
            "policies/a.yaml",
            &policy("a", "match: {kinds: [Namespace]}, validate: [{deny: 'true'}]"),
        )]);
        openssl(&dir, "req -x509 -newkey rsa:2048 -nodes -subj /CN=clients -keyout clients.key -out clients.crt");
        let cluster =
            Cluster::with().apiserver_flag(format!("--client-ca-file={}", dir.join("clients.crt").display())).start();
        let original = serde_json::from_str(&std::fs::read_to_string(&cluster.kubeconfig).unwrap()).unwrap();
        Self { cluster, dir, original }
    }

    fn token(&self) -> &str {
        self.original["users"][0]["user"]["token"].as_str().unwrap()
    }

    /// Writes `config`, with a merge patch to the cluster and perhaps another user.
    fn configure(&self, cluster: Value, user: Option<Value>) {
        let mut config = self.original.clone();
        json_patch::merge(&mut config["clusters"][0]["cluster"], &cluster);
        config["users"][0]["user"] = user.unwrap_or(config["users"][0]["user"].take());
        self.dir.write("config", config.to_string());
    }

    fn run(&self, command: Cmd, variables: &[(&str, &str)]) -> Output {
        let command = command.cwd(self.dir.path()).env("KUBECONFIG", "config");
        variables.iter().fold(command, |command, (name, value)| command.env(name, value)).run()
    }

    fn usher(&self, variables: &[(&str, &str)]) -> Output {
        self.run(usher(&["audit"]), variables)
    }

    fn kubectl(&self, variables: &[(&str, &str)]) -> Output {
        self.run(self.cluster.kubectl(&["get", "--raw", "/api/v1/namespaces"]), variables)
    }

    #[track_caller]
    fn both_connect(&self, variables: &[(&str, &str)]) {
        self.usher(variables).exits(1).says("Namespace/default");
        self.kubectl(variables).exits(0);
    }
}

fn openssl(dir: &Scratch, arguments: &str) {
    tool("openssl", &[]).args(arguments.split(' ')).cwd(dir.path()).ok();
}

#[test]
fn a_proxy_is_used_exactly_where_kubectl_uses_it() {
    let (client, proxy) = (Client::start(), Proxy::start());
    let server = client.original["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let by_name = json!({"server": server.replace("127.0.0.1", "api.corp.example"), "tls-server-name": "localhost"});
    let [http, socks, with_password] =
        ["http://", "socks5://", "http://ana:p%40ss@"].map(|start| format!("{start}{}", proxy.address));
    for (cluster, variables, is_proxied) in [
        (json!({}), [("HTTPS_PROXY", &*http), ("NO_PROXY", "*")], false),
        (json!({}), [("HTTPS_PROXY", &http), ("NO_PROXY", "")], false),
        (by_name.clone(), [("HTTPS_PROXY", &http), ("NO_PROXY", ",other.example, 10.0.0.0/8,")], true),
        (by_name.clone(), [("https_proxy", &proxy.address), ("NO_PROXY", "")], true),
        (by_name, [("HTTPS_PROXY", &with_password), ("NO_PROXY", "")], true),
        (json!({"proxy-url": http}), [("HTTPS_PROXY", ""), ("NO_PROXY", "*")], true),
        (json!({"proxy-url": socks}), [("HTTPS_PROXY", ""), ("NO_PROXY", "")], true),
    ] {
        client.configure(cluster.clone(), None);
        for (run, status) in [(Client::kubectl as fn(&Client, &[(&str, &str)]) -> Output, 0), (Client::usher, 1)] {
            run(&client, &variables).exits(status);
            let requests = proxy.take_requests().concat();
            assert_eq!(!requests.is_empty(), is_proxied, "{cluster} {variables:?}");
            assert_eq!(requests.contains(&BASE64_STANDARD.encode("ana:p@ss")), variables[0].1 == with_password);
        }
    }
}

#[test]
fn a_kubeconfig_that_works_for_kubectl_works_or_its_obstacle_is_named() {
    let client = Client::start();
    let dir = &client.dir;
    client.configure(json!({}), None);
    dir.write("first", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nclusters: null\n");
    client.both_connect(&[("KUBECONFIG", "missing:config")]);
    client.both_connect(&[("KUBECONFIG", "first::config")]);

    dir.write("token", format!("{}\r\n", client.token()));
    client.configure(json!({}), Some(json!({"tokenFile": "token"})));
    client.both_connect(&[]);

    client.configure(json!({}), Some(json!({"tokenFile": "missing", "token": client.token()})));
    client.both_connect(&[]);
    no_token_is_sent_in_clear_text(&client);

    let ca =
        std::fs::read(client.original["clusters"][0]["cluster"]["certificate-authority"].as_str().unwrap()).unwrap();
    let wrapped = ca.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect::<String>();
    client.configure(json!({"certificate-authority": "", "certificate-authority-data": wrapped}), None);
    client.both_connect(&[]);

    credential_plugins(&client);
    client_certificates(&client);
    an_expired_oidc_token(&client);

    dir.write("config", "users: [{name: a, user: {token: s3cret");
    let in_a_pod = [("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", "1")];
    let output = client.usher(&in_a_pod).exits(2).says("cannot use the kubeconfig config");
    assert!(!output.stderr.contains("s3cret"), "{output}");
}

fn no_token_is_sent_in_clear_text(client: &Client) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    client.configure(json!({"server": format!("http://{}", listener.local_addr().unwrap())}), None);
    let head = std::thread::spawn(move || {
        let lines = BufReader::new(listener.accept().unwrap().0).lines();
        lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect::<String>()
    });
    client.usher(&[]).exits(2).says("cannot reach the cluster");
    let head = head.join().unwrap();
    assert!(head.starts_with("GET /api") && !head.contains(client.token()), "{head}");
}

fn credential_plugins(client: &Client) {
    let api_version = "client.authentication.k8s.io/v1";
    let with_script = |script: &str| {
        let path = client.dir.write("made-up-login", format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        client.configure(
            json!({}),
            Some(json!({"exec": {"apiVersion": api_version, "command": path, "interactiveMode": "Never"}})),
        );
    };
    with_script(&format!(
        "echo '{}'",
        json!({"apiVersion": api_version, "kind": "ExecCredential", "status": {"token": client.token()}})
    ));
    client.both_connect(&[]);
    with_script("echo s3cret; echo log in again >&2; exit 3");
    let said = client.usher(&[]).exits(2).says("made-up-login failed (exit status: 3) log in again").stderr;
    assert!(said.matches("log in again").count() == 1 && !said.contains("s3cret"), "{said}");
}

fn client_certificates(client: &Client) {
    let dir = &client.dir;
    openssl(dir, "req -new -newkey rsa:2048 -nodes -subj /CN=ana/O=system:masters -keyout ana.key -out ana.csr");
    client.configure(json!({}), Some(json!({"client-certificate": "ana.crt", "client-key": "ana.key"})));
    dir.write("extensions", "extendedKeyUsage=clientAuth\n");
    openssl(
        dir,
        "x509 -req -in ana.csr -CA clients.crt -CAkey clients.key -set_serial 1 -extfile extensions -out ana.crt",
    );
    client.both_connect(&[]);

    // Without extensions OpenSSL 3.0 makes version 1, and later ones have to be told to.
    let can_choose = tool("openssl", &["req", "-help"]).run().stderr.contains("-x509v1");
    let command = if can_choose { "req -x509v1 -config /dev/null" } else { "x509 -req" };
    openssl(dir, &format!("{command} -in ana.csr -CA clients.crt -CAkey clients.key -set_serial 2 -out ana.crt"));
    client.kubectl(&[]).exits(0);
    client.usher(&[]).exits(2).says("a certificate is of X.509 version 1");
}

/// An identity provider on loopback answers the refresh with a token that the API server takes.
fn an_expired_oidc_token(client: &Client) {
    let api = &client.cluster.api;
    api.post("/api/v1/namespaces/default/serviceaccounts", &json!({"metadata": {"name": "ana"}})).ok();
    client
        .cluster
        .kubectl(&[
            "create",
            "clusterrolebinding",
            "ana",
            "--clusterrole=cluster-admin",
            "--serviceaccount=default:ana",
        ])
        .ok();
    let token =
        api.post("/api/v1/namespaces/default/serviceaccounts/ana/token", &json!({})).ok()["status"]["token"].take();

    let (pair, listener) = (Pair::issue(), TcpListener::bind("127.0.0.1:0").unwrap());
    let issuer = format!("https://{}", listener.local_addr().unwrap());
    let answer =
        json!({"token_endpoint": format!("{issuer}/token"), "id_token": token, "access_token": "a"}).to_string();
    let roots = client.dir.write("provider.crt", &pair.ca);
    std::thread::spawn(move || answer_with(&listener, &pair, &answer));

    let expired = format!("e30.{}.e30", BASE64_STANDARD.encode(r#"{"exp":1}"#));
    let config =
        json!({"idp-issuer-url": issuer, "client-id": "kubernetes", "id-token": expired, "refresh-token": "a"});
    client.configure(json!({}), Some(json!({"auth-provider": {"name": "oidc", "config": config}})));
    client.both_connect(&[("SSL_CERT_FILE", roots.to_str().unwrap())]);
}

fn answer_with(listener: &TcpListener, pair: &Pair, body: &str) {
    use rustls::pki_types::pem::PemObject;
    let chain = vec![PemObject::from_pem_slice(pair.certificate.as_bytes()).unwrap()];
    #[allow(deprecated, reason = "ring is the one provider in the build")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config =
        Arc::new(config.with_single_cert(chain, PemObject::from_pem_slice(pair.key.as_bytes()).unwrap()).unwrap());
    for socket in listener.incoming().flatten() {
        let mut stream =
            BufReader::new(rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket));
        let head: Vec<String> =
            (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        stream.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
        let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json";
        write!(stream.get_mut(), "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }
}
