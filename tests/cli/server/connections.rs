//! Slow and idle connections, and shutting down.

use std::io::Write;
use std::net::TcpStream;

use super::wire::{Wire, wait_until_closed};
use super::*;
use crate::support::{DEADLINE, eventually};

fn socket(port: u16) -> TcpStream {
    let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket
}

fn admin_port(server: &Server) -> u16 {
    server.admin.rsplit(':').next().unwrap().parse().unwrap()
}

#[test]
fn slow_connections_are_closed_while_an_idle_one_is_kept() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &["--idle-timeout", "1h"]));
    let body = review("batch").to_string();
    let mut idle = Wire::to(&server, &dir);
    idle.post("/mutate", &body);
    idle.reply().ok();

    let mut silent = socket(server.port());
    let mut half_headers = Wire::to(&server, &dir);
    half_headers.send("POST /mutate HTTP/1.1\r\nhost: loc").unwrap();
    let mut half_body = Wire::to(&server, &dir);
    half_body.announce("/mutate", 100);
    half_body.send("{").unwrap();
    let mut at_admin = socket(admin_port(&server));
    at_admin.write_all(b"GET /hea").unwrap();

    let reply = half_body.reply();
    assert_eq!(reply.status, 408);
    reply.fails_with("did not arrive in time");
    half_body.wait_until_closed();
    half_headers.wait_until_closed();
    wait_until_closed(&mut silent);
    wait_until_closed(&mut at_admin);
    idle.post("/mutate", &body);
    idle.reply().ok();
}

#[test]
fn an_idle_connection_is_closed_in_the_end() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &["--idle-timeout", "5s"]));
    let mut wire = Wire::to(&server, &dir);
    wire.post("/mutate", &review("batch").to_string());
    wire.reply().ok();
    wire.wait_until_closed();
}

#[test]
fn sockets_that_use_up_all_descriptors_do_not_lock_reviews_out() {
    let dir = folder(&[]);
    let server = Server::start(serve_under(&dir, "ulimit -n 64"));
    let mut idle: Vec<Wire> = (0..100).map(|_| Wire::to(&server, &dir)).collect();
    assert_changes_a_pod(&server);
    idle[0].wait_until_closed();
}

#[test]
fn past_the_most_connections_the_quietest_makes_room() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &["--idle-timeout", "1h"]));
    let mut idle: Vec<TcpStream> = (0..70).map(|_| socket(admin_port(&server))).collect();
    wait_until_closed(&mut idle[0]);
    assert!(server.is_ready());
}

#[test]
fn headers_without_end_are_refused() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &[]));
    let mut wire = Wire::to(&server, &dir);
    wire.send(format!("POST /mutate HTTP/1.1\r\nfiller: {}", "a".repeat(100_000))).unwrap();
    assert_eq!(wire.reply().status, 431);
}

#[test]
fn during_the_delay_it_is_unready_and_answers_but_keeps_no_connection() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &["--shutdown-delay", "1h", "--shutdown-timeout", "2h"]));
    let mut kept = Wire::to(&server, &dir);
    server.process.signal("TERM");
    eventually("unreadiness", || !server.is_ready());
    server.get("/readyz").fails_with("shutting down");
    assert_eq!(server.get("/healthz").status, 200);
    for wire in [&mut kept, &mut Wire::to(&server, &dir)] {
        wire.post("/mutate", &review("batch").to_string());
        let reply = wire.reply();
        assert_eq!(reply.ok()["response"]["patchType"], "JSONPatch");
        assert_eq!(reply.headers["connection"], "close");
        wire.wait_until_closed();
    }
    // Only Ctrl-C cuts the wait short.
    server.process.signal("TERM");
    server.mutate(&review("batch"));
    server.process.signal("INT");
    server.process.wait().exits(0).says("stopped without waiting");
}

/// Leaves a request in flight for certain: its first part is large enough to show in the metrics.
fn begin_upload(server: &Server, dir: &Scratch) -> (Wire, String) {
    let mut wire = Wire::to(server, dir);
    let (first, rest) = (" ".repeat(100_000), review("batch").to_string());
    wire.announce("/mutate?timeout=30s", first.len() + rest.len());
    wire.send(first).unwrap();
    eventually("the upload to begin", || server.metric("usher_bytes_in_flight", &[]) > 0.0);
    (wire, rest)
}

#[test]
fn a_request_in_flight_is_finished_and_idle_connections_are_closed() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &["--shutdown-timeout", "1h"]));
    let mut idle = Wire::to(&server, &dir);
    let (mut busy, rest) = begin_upload(&server, &dir);
    server.process.signal("TERM");
    idle.wait_until_closed();
    busy.send(rest).unwrap();
    assert_eq!(busy.reply().ok()["response"]["patchType"], "JSONPatch");
    server.process.wait().exits(0);
    assert_eq!(server.events().last().unwrap()["message"], "stopped");
}

#[test]
fn a_request_that_never_ends_does_not_keep_it_from_exiting() {
    let dir = folder(&[]);
    let server = Server::start(serve(&dir, &["--shutdown-timeout", "200ms"]));
    let _stuck = begin_upload(&server, &dir);
    server.stop().exits(0).says("stopped without waiting");
}
