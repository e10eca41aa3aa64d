use std::os::unix::fs::symlink;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::host::{Host, TOKEN};
use super::policy;
use super::repository::Repository;
use crate::support::*;

fn stamp(value: &str) -> String {
    policy("stamp", &format!("mutate: [{{labels: {{stamp: {value}}}}}]"))
}

/// A host whose `main` stamps pods with `one`, and that commit.
fn hosted() -> (Host, Repository, String) {
    let (host, repository) = (Host::start(), Repository::new());
    let commit = repository.commit(&[("policies/stamp.yaml", &stamp("one")), ("ci.yaml", "not: a policy")]);
    host.push(&repository, "main");
    (host, repository, commit)
}

/// Waits for the commit, and checks what it does and that answers name it.
#[track_caller]
fn serves(server: &Server, commit: &str, value: &str) {
    server.wait_for_status("the commit", |status| status["revision"] == commit);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "shop"}, "spec": {}});
    let mut review = admission_review(&pod);
    review["request"]["dryRun"] = json!(true);
    let response = server.mutate(&review);
    assert_eq!(patched(&pod, &response)["metadata"]["labels"]["stamp"], value);
    assert_eq!(response["auditAnnotations"]["revision"], commit);
    assert!(response["warnings"][0].as_str().unwrap().contains(&format!("{commit:.12}")), "{response}");
}

#[track_caller]
fn reports(server: &Server, reason: &str) {
    server.wait_for_error(reason);
    let told = format!("{}{}{}", server.log(), server.status(), server.get("/metrics").body);
    let encoded = BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"));
    assert!(!told.contains(TOKEN) && !told.contains(&encoded), "{told}");
}

#[test]
fn the_last_good_commit_outlasts_every_fault_and_a_restart_during_it() {
    let (host, repository, first) = hosted();
    let start = || Server::start(host.serve().args(["--state-dir", "state"]));
    let mut server = start();
    serves(&server, &first, "one");
    let mut holds = |reason: &str, commit: &str, value: &str| {
        reports(&server, reason);
        serves(&server, commit, value);
        server.process.signal("KILL");
        server = start();
        reports(&server, reason);
        serves(&server, commit, value);
    };

    repository.commit(&[("policies/stamp.yaml", &stamp("two").replace("labels", "lables"))]);
    host.push(&repository, "main");
    holds("policies/stamp.yaml:7", &first, "one");

    // A force-push of unrelated history without any policy.
    repository.git(&["checkout", "--orphan", "other"]);
    repository.commit(&[("policies/stamp.yaml", "# emptied\n")]);
    host.push(&repository, "other:main");
    holds("no polic", &first, "one");

    host.state().is_down = true;
    let second = repository.commit(&[("policies/stamp.yaml", &stamp("two"))]);
    host.push(&repository, "other:main");
    holds(&format!("cannot fetch {}/repo.git", host.origin), &first, "one");

    host.state().cuts_packs = true;
    host.state().is_down = false;
    holds("incomplete", &first, "one");

    host.state().cuts_packs = false;
    serves(&server, &second, "two");
    eventually("the error to clear", || server.status()["lastError"].is_null());

    // A force-push that goes back in time is a rollback.
    host.push(&repository, &format!("{first}:refs/heads/main"));
    serves(&server, &first, "one");
}

#[test]
fn an_unchanged_tip_is_not_downloaded_again_and_a_new_token_is_picked_up() {
    let (host, repository, first) = hosted();
    let server = Server::start(host.serve());
    eventually("three polls", || host.state().connections > 6);
    assert_eq!(host.state().packs, 1);
    host.state().token = "rotated".into();
    reports(&server, "401 Unauthorized; check that the token is current");
    serves(&server, &first, "one");
    let second = repository.commit(&[("policies/stamp.yaml", &stamp("two"))]);
    host.push(&repository, "main");
    host.dir.write("token", "rotated");
    serves(&server, &second, "two");
}

#[test]
fn tags_branches_and_commits_are_followed_in_both_protocol_versions() {
    let (host, repository, first) = hosted();
    repository.git(&["tag", "--annotate", "--message=v1", "v1"]);
    // Similar files, so that the pack has deltas.
    let filler = (0..200).map(|line| format!("# line {line}\n")).collect::<String>();
    for name in ["a", "b", "c"] {
        repository
            .dir
            .write(format!("eu/{name}.yaml"), filler.clone() + &policy(name, "validate: [{require: 'true'}]"));
    }
    let second = repository.commit(&[("eu/stamp.yaml", &(filler + &stamp("two")))]);
    for reference in ["v1", "main", "v1:refs/tags/main"] {
        host.push(&repository, reference);
    }
    let local = format!("file://{}", host.dir.join("repo.git").display());
    for (is_old, url) in [(false, None), (true, None), (false, Some(&local))] {
        host.state().is_old = is_old;
        let start =
            |args: &[&str]| Server::listening(host.serve().args(url.iter().flat_map(|url| ["--git", url])).args(args));
        serves(&start(&["--git-ref", "v1"]), &first, "one");
        serves(&start(&["--git-ref", &first]), &first, "one");
        let server = start(&["--git-ref", "main", "--git-path", "./eu/"]);
        serves(&server, &second, "two");
        assert_eq!(server.status()["policies"], json!(["a", "b", "c", "stamp"]));
        reports(&start(&["--git-ref", "v2"]), "no branch or tag `v2`");
        reports(&start(&["--git-path", "us"]), "us: no such file or folder");
    }
}

#[test]
fn no_credential_goes_to_an_unknown_server_or_into_a_log() {
    let (host, _, first) = hosted();
    let other = Host::start();
    let server = Server::listening(host.serve().env("USHER_GIT_CA_FILE", other.dir.join("ca.crt")));
    reports(&server, "certificate");
    assert!(!server.is_ready());

    let moved = || Server::listening(host.serve().env("USHER_GIT", format!("{}/moved.git", host.origin)));
    host.state().moved_to = format!("{}/repo.git", other.origin);
    reports(&moved(), "redirects to another host");
    assert_eq!(other.state().connections, 0);
    host.state().moved_to = format!("{}/repo.git", host.origin);
    serves(&moved(), &first, "one");

    let url = host.origin.replace("//", &format!("//x-access-token:{TOKEN}@"));
    let inline = |name: &str| host.dir.usher(&["serve", "--git-ca-file", "ca.crt", "--git", &format!("{url}/{name}")]);
    serves(&Server::start(inline("repo.git")), &first, "one");
    reports(&Server::listening(inline("missing.git")), "404 Not Found");
}

#[test]
fn links_are_followed_inside_the_repository_only() {
    let (host, repository, _) = hosted();
    let outside = Scratch::with(&[("stamp.yaml", &stamp("outside"))]);
    let link = |target: &str, name: &str| {
        let _ = std::fs::remove_file(repository.dir.join(name));
        symlink(target, repository.dir.join(name)).unwrap();
        let commit = repository.commit(&[]);
        host.push(&repository, "main");
        commit
    };
    repository.dir.write("shared/stamp.yaml", stamp("shared"));
    link("../shared", "policies/again");
    let good = link("again/./stamp.yaml", "policies/stamp.yaml");
    let servers = [host.serve(), host.serve().arg("--git").arg(repository.dir.path())].map(Server::start);
    let absolute = outside.join("stamp.yaml").to_str().unwrap().to_owned();
    let holds = |reason: &str| {
        for server in &servers {
            reports(server, reason);
            serves(server, &good, "shared");
        }
    };
    for (target, reason) in [
        (absolute.as_str(), "policies/stamp.yaml: the symbolic link leads out of the repository"),
        ("stamp.yaml", "policies/stamp.yaml: a loop of symbolic links"),
        (&format!("again/../../..{absolute}"), "leads out of the repository"),
        ("gone.yaml", "policies/stamp.yaml: the symbolic link leads nowhere"),
        (".", "leads back to a folder that contains it"),
    ] {
        link(target, "policies/stamp.yaml");
        holds(reason);
    }
    repository.dir.write("large.yaml", "#".repeat((4 << 20) + 1));
    tool("git", &["config", "uploadpack.allowFilter", "true"]).cwd(host.dir.join("repo.git")).ok();
    link("../large.yaml", "policies/stamp.yaml");
    holds("policies/stamp.yaml: the file is larger than the limit of 4 MiB");
}

#[test]
fn a_saved_revision_gives_way_to_another_folder_of_the_same_commit() {
    let (host, repository) = (Host::start(), Repository::new());
    let commit = repository.commit(&[("staging/a.yaml", &stamp("staging")), ("prod/a.yaml", &stamp("prod"))]);
    host.push(&repository, "main");
    let start = |folder| Server::start(host.serve().args(["--state-dir", "state", "--git-path", folder]));
    serves(&start("staging"), &commit, "staging");

    host.state().is_down = true;
    let server = start("prod");
    serves(&server, &commit, "staging");
    host.state().is_down = false;
    server.wait_for_log("a revision is active");
    serves(&server, &commit, "prod");
}

#[test]
fn a_commit_that_reaches_a_local_repository_later_is_served() {
    let (origin, mirror) = (Repository::new(), Repository::new());
    let commit = origin.commit(&[("policies/stamp.yaml", &stamp("one"))]);
    mirror.commit(&[]);
    let server =
        Server::listening(mirror.dir.usher(&["serve", "--git", ".", "--git-ref", &commit, "--git-interval", "100ms"]));
    server.wait_for_error("could not be found");
    mirror.git(&["fetch", origin.dir.path().to_str().unwrap(), "main"]);
    serves(&server, &commit, "one");
}

/// Waits for the first fetch, and requires that it succeeded.
#[track_caller]
fn fetches(serve: Cmd, commit: &str) {
    let is_settled = |status: &serde_json::Value| status["revision"].is_string() || status["lastError"].is_string();
    let status = Server::listening(serve).wait_for_status("the first fetch", is_settled);
    assert_eq!(status["revision"], commit, "{status}");
}

#[test]
fn a_proxy_is_used_exactly_where_git_uses_it() {
    let ((host, _, commit), proxy) = (hosted(), Proxy::start());
    let by_name = host.origin.replace("127.0.0.1", "git.corp.example");
    for (origin, variable, scheme, exempt) in [
        (&by_name, "HTTPS_PROXY", "http://", "other.example, 10.0.0.0/8"),
        (&by_name, "https_proxy", "", ""),
        (&by_name, "ALL_PROXY", "socks5h://", ""),
        (&host.origin, "HTTPS_PROXY", "http://", ""),
        (&host.origin, "HTTP_PROXY", "http://", ""),
        (&host.origin, "HTTPS_PROXY", "http://", "127.0.0.0/8"),
        (&host.origin, "HTTPS_PROXY", "http://", "other.example, 127.0.0.1"),
        (&host.origin, "HTTPS_PROXY", "http://", "*"),
    ] {
        let proxied =
            |command: Cmd| command.env(variable, format!("{scheme}{}", proxy.address)).env("NO_PROXY", exempt);
        let header = format!(
            "http.extraHeader=Authorization: Basic {}",
            BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"))
        );
        let git = tool("git", &["-c", &header, "ls-remote", &format!("{origin}/repo.git")]);
        proxied(git.env("GIT_SSL_CAINFO", host.dir.join("ca.crt")).env("GIT_CONFIG_GLOBAL", "/dev/null"))
            .ok()
            .says(&commit);
        let is_direct = proxy.take_requests().is_empty();
        fetches(proxied(host.serve().env("USHER_GIT", format!("{origin}/repo.git"))), &commit);
        assert_eq!(proxy.take_requests().is_empty(), is_direct, "{origin} {variable} {exempt}");
    }
}

#[test]
fn a_relative_redirect_and_a_banned_filter_are_no_obstacle_and_the_servers_error_is_passed_on() {
    let (host, _, commit) = hosted();
    for location in ["../../repo.git".into(), "/repo.git".into(), host.origin.replace("https:", "") + "/repo.git"] {
        host.state().moved_to = location;
        fetches(host.serve().env("USHER_GIT", format!("{}/moved.git", host.origin)), &commit);
    }
    for setting in [["uploadpack.allowFilter", "true"], ["uploadpackfilter.blob:limit.allow", "false"]] {
        tool("git", &["config"]).args(setting).cwd(host.dir.join("repo.git")).ok();
    }
    for is_old in [true, false] {
        host.state().is_old = is_old;
        fetches(host.serve(), &commit);
    }
    host.state().pack_error = Some("the quota is used up".into());
    let status = Server::listening(host.serve()).wait_for_status("an error", |status| status["lastError"].is_string());
    assert!(status["lastError"].to_string().contains("the quota is used up"), "{status}");
}
