//! The two listeners: routes, limits, logs and metrics.

mod activity;
mod admin;
mod body;
mod budget;
mod error;
mod listener;
pub mod log;
mod metrics;
mod scanner;
mod sizes;
mod webhook;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use activity::Connections;
use anyhow::Context;
use budget::Budget;
use listener::Listener;
use metrics::Metrics;
use scanner::Scanner;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;

use crate::driver::{Driver, STACK_BYTES};
use crate::tls::Certificates;

/// Together they fit the common limit of 1,024 open files.
const MOST_CONNECTIONS: usize = 800;
const MOST_ADMIN_CONNECTIONS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Lifecycle {
    Serving,
    /// Unready, and still accepting while the Service's endpoints catch up.
    Leaving,
    /// Finishing the requests in flight.
    Closing,
}

/// What the routes of both listeners work with.
struct Shared {
    driver: Arc<Driver>,
    certificates: Arc<Certificates>,
    metrics: Metrics,
    bytes: Budget,
    values: Budget,
    scanner: Scanner,
    connections: Arc<Connections>,
    life: watch::Sender<Lifecycle>,
}

impl Shared {
    fn why_unready(&self) -> Option<String> {
        let because = |what: &str, why: Option<&str>| format!("{what}: {}", why.unwrap_or("still starting"));
        if *self.life.borrow() != Lifecycle::Serving {
            return Some("shutting down".into());
        }
        if !self.driver.is_ready() {
            return Some(because("no revision of the policies is active", self.driver.status().last_error.as_deref()));
        }
        let certificate = self.certificates.current();
        match certificate.expires {
            None => Some(because("no certificate", certificate.error.as_deref())),
            Some(time) if time <= jiff::Timestamp::now() => {
                Some(format!("the certificate or its CA expired at {time}"))
            }
            Some(_) if self.certificates.awaits_trust() => {
                let error = self.driver.status().registration.and_then(|registration| registration.error);
                Some(because("the API server does not trust the certificate yet", error.as_deref()))
            }
            Some(_) => None,
        }
    }
}

/// Opens a listening socket. Needs a Tokio runtime.
pub fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        // The default backlog of 128 is less than the API server opens in one burst.
        socket.listen(1_024)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

pub struct Settings {
    pub webhook: TcpListener,
    pub admin: TcpListener,
    pub idle_timeout: Duration,
}

pub struct Server(Arc<Shared>);

impl Server {
    /// Serves the webhook on one thread, and the admin routes on another, which no review can occupy.
    pub fn start(
        settings: Settings,
        driver: Arc<Driver>,
        certificates: Arc<Certificates>,
        log: &log::Log,
    ) -> anyhow::Result<Self> {
        let shared = Arc::new(Shared {
            driver,
            certificates,
            metrics: Metrics::new(log.dropped_lines()),
            bytes: Budget::new(sizes::BYTES),
            values: Budget::new(sizes::VALUES),
            scanner: Scanner::start()?,
            connections: Arc::default(),
            life: watch::Sender::new(Lifecycle::Serving),
        });
        let webhook = Listener {
            router: webhook::routes(shared.clone()),
            connections: shared.connections.clone(),
            most_connections: MOST_CONNECTIONS,
            idle_timeout: settings.idle_timeout,
            tls: Some(shared.clone()),
            last_complaint: Default::default(),
        };
        // One thread answers far more quick reviews than an API server can send, and waking a second one costs a
        // sixth of each. All that takes long goes to other threads.
        serve_on_a_thread("webhook", webhook, settings.webhook, shared.life.subscribe())?;

        let admin = Listener {
            router: admin::routes(shared.clone()),
            connections: Arc::default(),
            most_connections: MOST_ADMIN_CONNECTIONS,
            idle_timeout: settings.idle_timeout,
            tls: None,
            last_complaint: Default::default(),
        };
        // It answers until the process ends.
        let forever = Box::leak(Box::new(watch::Sender::new(Lifecycle::Serving)));
        serve_on_a_thread("admin", admin, settings.admin, forever.subscribe())?;
        Ok(Self(shared))
    }

    /// Turns unready, goes on for `delay`, then stops accepting and finishes the requests in flight.
    pub async fn shut_down(&self, delay: Duration) {
        self.0.life.send_replace(Lifecycle::Leaving);
        tokio::time::sleep(delay).await;
        self.0.life.send_replace(Lifecycle::Closing);
        self.0.life.closed().await;
    }
}

fn serve_on_a_thread(
    name: &str,
    listener: Listener,
    socket: TcpListener,
    life: watch::Receiver<Lifecycle>,
) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let socket = {
        let _inside = runtime.enter();
        TcpListener::from_std(socket.into_std()?)?
    };
    runtime.spawn(listener.serve(socket, life));
    // Connections outlast the socket.
    let run = move || runtime.block_on(std::future::pending::<()>());
    std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(run)?;
    Ok(())
}
