//! Accepts connections and serves HTTP/1.1 on them, with timeouts and a graceful end.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{HeaderValue, header};
use futures_util::{FutureExt, TryFutureExt};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::activity::{Activity, Connections, Stage, TableEntry, Watched};
use super::{Lifecycle, Shared};
use crate::lock::locked;

/// For a TLS handshake, and for a request's headers.
const SLOW: Duration = Duration::from_secs(10);
/// For headers, and the most that a connection reads ahead.
const READ_BUFFER: usize = 32 << 10;
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// At the end, a connection this fresh may have a request on its way, which is still answered.
const LAST_CHANCE: Duration = Duration::from_millis(250);
/// How long the rest of a refused upload is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

pub struct Listener {
    pub router: Router,
    pub connections: Arc<Connections>,
    pub most_connections: usize,
    pub idle_timeout: Duration,
    /// The source of certificates; none for plain HTTP.
    pub tls: Option<Arc<Shared>>,
    pub last_complaint: Mutex<Option<Instant>>,
}

impl Listener {
    /// Accepts until `life` is closing. Each connection holds a copy of `life` for as long as it may answer.
    pub async fn serve(self, socket: TcpListener, mut life: watch::Receiver<Lifecycle>) {
        let (listener, for_connections) = (Arc::new(self), life.clone());
        let mut closing = pin!(life.wait_for(|life| *life == Lifecycle::Closing).map(drop));
        loop {
            // Connections that the system has already accepted come first: closing the socket would reset them.
            let accepted = tokio::select! {
                biased;
                accepted = socket.accept() => accepted,
                () = &mut closing => return,
            };
            match accepted {
                Ok((stream, peer)) => {
                    if listener.connections.count() >= listener.most_connections {
                        listener.connections.evict_one();
                    }
                    let entry = listener.connections.add();
                    tokio::spawn(listener.clone().connection(stream, peer, entry, for_connections.clone()));
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                // Most likely the process is out of file descriptors.
                Err(error) => {
                    if listener.may_complain() {
                        tracing::warn!(%error, "cannot accept a connection");
                    }
                    listener.connections.evict_one();
                    sleep(Duration::from_millis(5)).await;
                }
            }
        }
    }

    async fn connection(
        self: Arc<Self>,
        mut stream: TcpStream,
        peer: SocketAddr,
        entry: TableEntry,
        life: watch::Receiver<Lifecycle>,
    ) {
        // It fails only if the peer is gone, which the first read reports.
        let _ = stream.set_nodelay(true);
        let serve = async {
            match &self.tls {
                None => self.http(&mut stream, &entry.activity, life).await,
                Some(shared) => {
                    let Some(config) = shared.certificates.current().config.clone() else { return };
                    match timeout(SLOW.min(self.idle_timeout), TlsAcceptor::from(config).accept(&mut stream)).await {
                        Ok(Ok(tls)) => self.http(tls, &entry.activity, life).await,
                        Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => {
                            shared.metrics.handshake_failures.inc();
                            if self.may_complain() {
                                tracing::warn!(%peer, %error, "TLS handshake failed");
                            }
                            drop(life);
                        }
                        // A TCP probe or a port scan.
                        _ => return,
                    }
                }
            }
            // Closing a socket with unread data resets it, and the client would lose the answer that says why.
            let _ = timeout(LINGER, discard(&stream)).await;
        };
        tokio::select! {
            biased;
            () = serve => {}
            () = entry.activity.evicted.notified() => {}
        }
    }

    async fn http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        activity: &Activity,
        mut life: watch::Receiver<Lifecycle>,
    ) {
        activity.enter(Stage::Idle);
        let (router, seen_by_answers) = (TowerToHyperService::new(self.router.clone()), life.clone());
        let service = service_fn(|request| {
            activity.enter(Stage::Answering);
            router.call(request).map_ok(|mut response| {
                activity.enter(Stage::Idle);
                // The one way to end a kept connection that cannot cross a request coming the other way.
                if *seen_by_answers.borrow() != Lifecycle::Serving {
                    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let mut builder = http1::Builder::new();
        builder.max_buf_size(READ_BUFFER).header_read_timeout(None);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(Watched { stream, activity }), service));
        // An error here is the client's doing, and the handler has reported any request that it cost.
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            () = self.overdue(activity, &mut life) => {}
        }
        if activity.get().0 != Stage::Receiving {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(SLOW, connection).await;
        }
    }

    /// Ends when the connection has been idle or slow for too long.
    async fn overdue(&self, activity: &Activity, life: &mut watch::Receiver<Lifecycle>) {
        loop {
            let is_closing = *life.borrow_and_update() == Lifecycle::Closing;
            let (stage, since) = activity.get();
            let limit = match stage {
                Stage::Idle if is_closing => LAST_CHANCE,
                Stage::Idle => self.idle_timeout,
                Stage::Receiving => SLOW.min(self.idle_timeout),
                Stage::Answering => Duration::MAX,
            };
            if since.elapsed() >= limit {
                return;
            }
            let _ = timeout(if is_closing { LAST_CHANCE } else { CHECK_INTERVAL }, changed(life)).await;
        }
    }

    /// At most once in ten seconds, since anyone can cause these.
    fn may_complain(&self) -> bool {
        let mut last = locked(&self.last_complaint);
        let is_time = last.is_none_or(|last| last.elapsed() > Duration::from_secs(10));
        if is_time {
            *last = Some(Instant::now());
        }
        is_time
    }
}

async fn changed(life: &mut watch::Receiver<Lifecycle>) {
    if life.changed().await.is_err() {
        std::future::pending().await
    }
}

async fn discard(stream: &TcpStream) {
    let mut scrap = vec![0; READ_BUFFER];
    while stream.readable().await.is_ok() {
        match stream.try_read(&mut scrap) {
            Ok(1..) => tokio::task::coop::consume_budget().await,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => return,
        }
    }
}
