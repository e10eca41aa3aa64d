//! Certificates that usher makes, certificates that it is given, and client certificates.

use std::os::unix::fs::PermissionsExt;

use super::pki::{Ca, DAY, MOUNTED, Pair, mount, seconds_from_now};
use super::wire::Wire;
use super::*;
use crate::support::{Http, eventually, eventually_ok, tool};

fn expiry(server: &Server) -> i64 {
    server.metric("usher_certificate_expiry_timestamp_seconds", &[]) as i64
}

#[test]
fn servers_that_start_at_once_make_one_ca_and_a_restart_reuses_it() {
    let dir = folder(&[]);
    let servers = [(); 3].map(|()| Server::spawn(serve(&dir, &[]))).map(Server::attach);
    let (ca, chain) = (dir.read("certs/ca.crt"), Wire::to(&servers[0], &dir).chain());
    assert_eq!(ca.matches("BEGIN").count(), 1);
    assert!(servers.iter().all(|server| Wire::to(server, &dir).chain() == chain));
    drop(servers);

    let restarted = Server::start(serve(&dir, &[]));
    assert_eq!(Wire::trusting(&restarted, &ca, "127.0.0.1").unwrap().chain(), chain);
    assert!(Wire::trusting(&restarted, &ca, "usher.test").is_err_and(|e| e.to_string().contains("not valid for name")));
    let renamed = Server::start(serve(&dir, &["--cert-name", "Usher.test"]));
    Wire::trusting(&renamed, &ca, "usher.test").unwrap();

    for key in ["certs/ca.key", "certs/tls.key"] {
        assert_eq!(dir.join(key).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(dir.read("certs/.gitignore"), "*\n");
}

#[test]
fn short_lived_certificates_and_their_ca_are_renewed_while_it_runs() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &["--cert-lifetime", "5s", "--ca-lifetime", "10s"]));
    let first_ca = dir.read("certs/ca.crt");
    eventually("the first CA to leave the bundle", || !dir.read("certs/ca.crt").contains(&first_ca));
    eventually_ok("a certificate of a later CA", || Wire::trusting(&server, &dir.read("certs/ca.crt"), "localhost"));
    assert!(!server.is_trusted_by(&first_ca));
}

#[test]
fn certificates_of_others_in_the_folder_are_served_and_never_replaced() {
    let (dir, ca) = (folder(&[]), Ca::root(seconds_from_now(DAY)));
    let pair = ca.issue(seconds_from_now(DAY));
    dir.write("certs/tls.crt", &pair.certificate);
    Server::spawn(serve(&dir, &[])).wait().exits(2).says("the folder certs").says("no unencrypted PEM private key");
    dir.write("certs/tls.key", &pair.key);
    assert!(Server::start(serve(&dir, &[])).is_trusted_by(&ca.pem()));
    assert_eq!((dir.read("certs/tls.crt"), dir.read("certs/tls.key")), (pair.certificate, pair.key));
}

#[test]
fn usher_certs_makes_a_pair_for_the_service_and_replaces_none_unasked() {
    let dir = folder(&[]);
    let certs = || dir.usher(&["certs", "--out", "tls", "--namespace", "policy", "--name", "10.1.2.3"]);
    certs().ok().says("usher.policy.svc");
    let ca = dir.read("tls/ca.crt");
    tool("openssl", &["verify", "-x509_strict", "-CAfile", "tls/ca.crt", "tls/tls.crt"]).cwd(dir.path()).ok();
    let server = Server::start(serve(&dir, &MOUNTED));
    for name in ["usher.policy.svc", "10.1.2.3", "localhost"] {
        Wire::trusting(&server, &ca, name).unwrap();
    }

    certs().run().exits(2).says("--force");
    assert_eq!(dir.read("tls/ca.crt"), ca);
    certs().arg("--force").ok();
    assert!(!dir.read("tls/ca.crt").contains(&ca));
    dir.usher(&["certs", "--name", "https://usher"]).run().exits(2).says("expected a host name");
}

#[test]
fn a_swapped_secret_is_served_without_a_failed_request_and_a_bad_one_is_not() {
    let dir = folder(&[]);
    let soon = seconds_from_now(3600);
    let (old, new) = (Ca::root(soon), Ca::root(seconds_from_now(9 * DAY)));
    mount(&dir, &old.issue(seconds_from_now(DAY)), &old);
    let server = Server::start(serve(&dir, &MOUNTED));
    assert_eq!(expiry(&server), soon, "the CA ends before the certificate");
    let mut kept = Wire::trusting(&server, &old.pem(), "localhost").unwrap();

    let later = seconds_from_now(2 * DAY);
    let mismatched = Pair { key: new.issue(later).key, ..new.issue(later) };
    for (pair, reason) in [(mismatched, "does not belong"), (new.issue(seconds_from_now(-5)), "expired at")] {
        mount(&dir, &pair, &new);
        server.wait_for_log(reason);
        eventually("the report", || server.status()["certificate"]["error"].to_string().contains(reason));
        assert_eq!(server.metric("usher_certificate_failing", &[]), 1.0);
        assert!(server.is_ready() && server.is_trusted_by(&old.pem()));
    }

    mount(&dir, &new.issue(later), &new);
    eventually("the new pair", || {
        for wire in [&mut kept, &mut Wire::trusting(&server, &(old.pem() + &new.pem()), "localhost").unwrap()] {
            wire.post("/mutate", &review("batch").to_string());
            wire.reply().ok();
        }
        server.is_trusted_by(&new.pem())
    });
    assert_eq!((expiry(&server), server.metric("usher_certificate_failing", &[])), (later, 0.0));
}

#[test]
fn a_chain_is_sent_whole_however_the_files_were_saved() {
    let (dir, soon) = (folder(&[]), seconds_from_now(3600));
    let root = Ca::root(seconds_from_now(9 * DAY));
    let intermediate = root.intermediate(soon);
    let pair = intermediate.issue(seconds_from_now(DAY));
    let as_on_windows = |pem: String| format!("\u{feff}{}", pem.trim_end().replace('\n', "\r\n"));
    dir.write("both.pem", as_on_windows(format!("{}subject=ca\n{}{}", pair.certificate, intermediate.pem(), pair.key)));
    let server = Server::start(serve(&dir, &["--tls-cert", "both.pem", "--tls-key", "both.pem"]));
    assert_eq!(Wire::trusting(&server, &root.pem(), "localhost").unwrap().chain().len(), 2);
    assert_eq!(expiry(&server), soon);
}

#[test]
fn rsa_and_ec_keys_are_read_in_their_usual_forms_and_reloaded_in_place() {
    let dir = folder(&[]);
    let openssl = |words: &str| tool("openssl", &words.split(' ').collect::<Vec<_>>()).cwd(dir.path()).ok();
    let sign = || {
        let extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
        openssl(&format!("req -x509 -key tls.key -out tls.crt -days 1 -subj /CN=usher {extensions}"))
    };
    openssl("genpkey -algorithm RSA -out tls.key");
    sign();
    let server = Server::start(serve(&dir, &["--tls-cert", "tls.crt", "--tls-key", "tls.key"]));
    // The first keeps its key, as many renewals do.
    let changes = [
        "version",
        "genrsa -traditional -out tls.key 2048",
        "ecparam -name prime256v1 -genkey -out tls.key",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out tls.key",
    ];
    for change in changes {
        let before = Wire::trusting(&server, &dir.read("tls.crt"), "localhost").unwrap().chain();
        openssl(change);
        sign();
        eventually(change, || {
            Wire::trusting(&server, &dir.read("tls.crt"), "localhost").is_ok_and(|wire| wire.chain() != before)
        });
    }
}

#[test]
fn a_client_ca_admits_only_its_clients_and_is_reloaded() {
    let (dir, end) = (folder(&[]), seconds_from_now(DAY));
    let (first, second) = (Ca::root(end), Ca::root(end));
    dir.write("clients.crt", first.pem());
    let server = Server::start(serve(&dir, &["--client-ca", "clients.crt"]));
    let post = |http: Http| http.post(&format!("{}/mutate", server.webhook), review("batch").to_string());
    let post_as = |ca: &Ca| {
        let pair = ca.issue(end);
        post(Http::presenting(&pair.certificate, &pair.key))
    };
    post_as(&first).unwrap().ok();
    assert!(post(Http::trusting_all()).unwrap_err().to_string().contains("CertificateRequired"));
    assert!(post_as(&second).unwrap_err().to_string().contains("alert"));
    server.wait_for_log("TLS handshake failed");
    eventually("the count", || server.metric("usher_tls_handshake_failures_total", &[]) == 2.0);

    dir.write("clients.crt", second.pem());
    eventually_ok("the new client CA", || post_as(&second)).ok();
    assert!(post_as(&first).unwrap_err().to_string().contains("alert"));
}
