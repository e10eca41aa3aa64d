//! The server's log: one line per tracing event, on standard error.

mod format;
mod sink;

use std::cell::RefCell;
use std::io::IsTerminal;
use std::sync::Arc;

use format::Style;
use sink::Sink;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber, span};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// Text on a terminal, JSON otherwise
    Auto,
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

/// Writes out the last lines when it is dropped.
pub struct Log(Arc<Sink>);

impl Log {
    /// Takes over this process's tracing events and panic messages.
    pub fn start(format: Format, level: Level) -> anyhow::Result<Self> {
        let stderr = std::io::stderr();
        let style = match format {
            Format::Json => Style::Json,
            Format::Auto if !stderr.is_terminal() => Style::Json,
            _ if anstream::AutoStream::choice(&stderr) == anstream::ColorChoice::Never => Style::Text,
            _ => Style::Coloured,
        };
        let level = match level {
            Level::Error => LevelFilter::ERROR,
            Level::Warn => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
        };
        let sink = Sink::start(stderr)?;
        tracing::subscriber::set_global_default(Lines { sink: sink.clone(), style, level })?;
        // A panic's own message can quote an object.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(at = panic.location().map(tracing::field::display), "crashed; this is a bug in usher");
        }));
        Ok(Self(sink))
    }

    /// Counts the lines that were lost because standard error did not take them fast enough.
    pub fn dropped_lines(&self) -> prometheus_client::metrics::counter::Counter {
        self.0.dropped.clone()
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.0.flush();
    }
}

/// The target of the events that say where usher listens, which every level shows.
pub const ALWAYS: &str = "usher::start";

/// A subscriber without spans, which cost more than all the rest of a line.
struct Lines {
    sink: Arc<Sink>,
    style: Style,
    level: LevelFilter,
}

impl Subscriber for Lines {
    /// Libraries stay silent: some log whole objects, and what matters comes back to usher as an error.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let is_wanted = *metadata.level() <= self.level || metadata.target() == ALWAYS;
        is_wanted && metadata.is_event() && metadata.target().starts_with("usher")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level.max(LevelFilter::INFO))
    }

    fn event(&self, event: &Event<'_>) {
        thread_local!(static LINE: RefCell<String> = const { RefCell::new(String::new()) });
        let mut line = LINE.take();
        line.clear();
        format::write_line(&mut line, event, jiff::Timestamp::now(), self.style);
        self.sink.push(line.as_bytes(), *event.metadata().level() <= tracing::Level::WARN);
        LINE.set(line);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
