//! The server's log: one line per tracing event, on standard error.

mod format;
mod sink;

use std::io::IsTerminal;
use std::sync::Arc;

use format::Style;
use sink::{Sink, Writers};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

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
        // Libraries stay silent: some log whole objects, and what matters comes back to usher as an error.
        let targets = Targets::new().with_target("usher", level).with_target(ALWAYS, LevelFilter::INFO);
        let lines = tracing_subscriber::fmt::layer().event_format(style).with_writer(Writers(sink.clone()));
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(targets))?;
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
