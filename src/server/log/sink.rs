//! Takes lines without blocking, and writes them in batches on a thread of its own.

use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

use crate::lock::locked;

const BATCH_TIME: Duration = Duration::from_millis(20);
/// Bytes that may wait. Past that, lines are dropped and counted; warnings and errors have twice the room.
const CAPACITY: usize = 1 << 20;
/// A reader that has stopped must not keep usher from exiting.
const FLUSH_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Sink {
    queue: Mutex<Queue>,
    changed: Condvar,
    pub dropped: Counter,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// Whether the writer is awake. It sleeps only with everything written.
    is_busy: bool,
}

impl Sink {
    pub fn start(output: impl Write + Send + 'static) -> std::io::Result<Arc<Self>> {
        let sink = Arc::new(Self::default());
        let writer = sink.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || writer.write_forever(output))?;
        Ok(sink)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        locked(&self.queue)
    }

    fn push(&self, line: &[u8], is_urgent: bool) {
        let mut queue = self.queue();
        if queue.lines.len() + line.len() > if is_urgent { 2 * CAPACITY } else { CAPACITY } {
            self.dropped.inc();
            return;
        }
        queue.lines.extend_from_slice(line);
        if !std::mem::replace(&mut queue.is_busy, true) {
            self.changed.notify_all();
        }
    }

    pub fn flush(&self) {
        drop(self.changed.wait_timeout_while(self.queue(), FLUSH_PATIENCE, |queue| queue.is_busy));
    }

    fn write_forever(&self, mut output: impl Write) {
        let mut batch = Vec::new();
        loop {
            let mut queue = self.queue();
            if queue.lines.is_empty() {
                queue.is_busy = false;
                self.changed.notify_all();
                queue = self.changed.wait_while(queue, |queue| !queue.is_busy).unwrap_or_else(PoisonError::into_inner);
            }
            std::mem::swap(&mut queue.lines, &mut batch);
            drop(queue);
            // If the output is closed there is nobody left to tell.
            let _ = output.write_all(&batch);
            batch.clear();
            std::thread::sleep(BATCH_TIME);
        }
    }
}

pub struct Writers(pub Arc<Sink>);

/// It is given each line in one piece.
pub struct LineWriter<'a> {
    sink: &'a Sink,
    is_urgent: bool,
}

impl<'a> MakeWriter<'a> for Writers {
    type Writer = LineWriter<'a>;

    fn make_writer(&'a self) -> LineWriter<'a> {
        LineWriter { sink: &self.0, is_urgent: false }
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> LineWriter<'a> {
        LineWriter { sink: &self.0, is_urgent: *event.level() <= Level::WARN }
    }
}

impl Write for LineWriter<'_> {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        self.sink.push(line, self.is_urgent);
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
