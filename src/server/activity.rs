//! What each connection is doing, and since when: the basis of timeouts and of the bound on their number.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

use crate::lock::locked;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Idle,
    /// In the TLS handshake, or reading a request's headers.
    Receiving,
    /// The handler has the request, and keeps its own deadline.
    Answering,
}

pub struct Activity {
    stage: Mutex<(Stage, Instant)>,
    pub evicted: Notify,
}

impl Activity {
    pub fn get(&self) -> (Stage, Instant) {
        *locked(&self.stage)
    }

    pub fn enter(&self, stage: Stage) {
        *locked(&self.stage) = (stage, Instant::now());
    }
}

/// The open connections of one listener.
#[derive(Default)]
pub struct Connections(Mutex<Table>);

#[derive(Default)]
struct Table {
    open: HashMap<u64, Arc<Activity>>,
    last_id: u64,
}

/// A connection's place in the table, which it leaves when this is dropped.
pub struct TableEntry {
    pub activity: Arc<Activity>,
    id: u64,
    connections: Arc<Connections>,
}

impl Connections {
    pub fn count(&self) -> usize {
        locked(&self.0).open.len()
    }

    pub fn add(self: &Arc<Self>) -> TableEntry {
        let activity = Arc::new(Activity { stage: (Stage::Receiving, Instant::now()).into(), evicted: Notify::new() });
        let table = &mut *locked(&self.0);
        table.last_id += 1;
        table.open.insert(table.last_id, activity.clone());
        TableEntry { activity, id: table.last_id, connections: self.clone() }
    }

    /// Closes the connection that has been quiet for longest. Refusing new ones instead would let anyone who can
    /// open sockets lock the API server out.
    pub fn evict_one(&self) {
        let mut table = locked(&self.0);
        let quietest = table.open.iter().min_by_key(|(_, activity)| activity.get().1).map(|(id, _)| *id);
        if let Some(activity) = quietest.and_then(|id| table.open.remove(&id)) {
            activity.evicted.notify_one();
        }
    }
}

impl Drop for TableEntry {
    fn drop(&mut self) {
        locked(&self.connections.0).open.remove(&self.id);
    }
}

/// A stream that notes when the first byte of a request arrives. hyper has one timer for idle and slow alike.
pub struct Watched<'a, S> {
    pub stream: S,
    pub activity: &'a Activity,
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<'_, S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if result.is_ready() && self.activity.get().0 == Stage::Idle {
            self.activity.enter(Stage::Receiving);
        }
        result
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<'_, S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
