//! Problems in files, each with its place and a likely fix.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::text::printable;

/// Laying a line out takes time for all of it, and minified JSON has all its problems on one.
const LONGEST_LINE_SHOWN: usize = 2_000;

/// A range of bytes in a [`SourceFile`].
pub type Span = Range<usize>;

/// A decoded text file: UTF-8, without a byte order mark, with `\n` line ends.
pub struct SourceFile {
    /// The path as users should see it.
    pub path: Arc<str>,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
}

impl SourceFile {
    pub fn new(path: &str, text: String) -> Arc<Self> {
        Arc::new(Self { path: path.into(), text, line_starts: OnceLock::new() })
    }

    /// The line and column of a byte offset, both from 1.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let starts = self.line_starts();
        let line = starts.partition_point(|&start| start <= offset);
        let start = starts.get(line - 1).copied().unwrap_or_default();
        (line, self.text.get(start..offset).map_or(0, |before| before.chars().count()) + 1)
    }

    /// The byte offset at which a line, counted from 1, starts.
    pub fn line_start(&self, line: usize) -> usize {
        self.line_starts().get(line.saturating_sub(1)).copied().unwrap_or(self.text.len())
    }

    fn line_starts(&self) -> &[usize] {
        let after_newlines = self.text.match_indices('\n').map(|(offset, _)| offset + 1);
        self.line_starts.get_or_init(|| std::iter::once(0).chain(after_newlines).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub help: Option<String>,
    pub path: Arc<str>,
    excerpt: Option<(Arc<SourceFile>, Span)>,
    shows_line: bool,
}

impl Diagnostic {
    pub fn error(file: &Arc<SourceFile>, span: Span, message: impl Into<String>) -> Self {
        Self { excerpt: Some((file.clone(), span)), ..Self::about_path(&file.path, message) }
    }

    /// An error about a file or folder as a whole.
    pub fn about_path(path: &str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            message: message.into(),
            help: None,
            path: path.into(),
            excerpt: None,
            shows_line: true,
        }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// For a file that may hold a Secret: it is rendered with its place, but not with the text there.
    pub fn without_source_line(self) -> Self {
        Self { shows_line: false, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Line and column, both from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.excerpt.as_ref().map(|(file, span)| file.position(span.start))
    }

    /// Several lines in a compiler's manner, with the source line and a caret. Always has colour codes: print it
    /// through `anstream`, which strips them where they are not wanted.
    pub fn render(&self) -> String {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let path = printable(&self.path);
        let mut group = Group::with_title(level.primary_title(printable(&self.message)));
        group = match &self.excerpt {
            None => group.element(Origin::path(path)),
            Some((file, span)) => {
                let (number, column) = file.position(span.start);
                let line_start = file.line_start(number);
                let line = file.text.get(line_start..).and_then(|rest| rest.lines().next()).unwrap_or_default();
                let within = |offset: usize| line.floor_char_boundary(offset.saturating_sub(line_start));
                let caret = AnnotationKind::Primary.span(within(span.start)..within(span.end.max(span.start)));
                if !self.shows_line || line.len() > LONGEST_LINE_SHOWN {
                    group.element(Origin::path(path).line(number).char_column(column))
                } else {
                    group.element(Snippet::source(line).line_start(number).path(path).annotation(caret))
                }
            }
        };
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(printable(help)));
        }
        Renderer::styled().render(&[group])
    }
}

/// One line: `path:line:column: message (help)`.
impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&printable(&self.path))?;
        if let Some((line, column)) = self.position() {
            write!(formatter, ":{line}:{column}")?;
        }
        write!(formatter, ": {}", printable(&self.message))?;
        self.help.as_ref().map_or(Ok(()), |help| write!(formatter, " ({})", printable(help)))
    }
}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Puts them in the order of their files and lines, without repeats.
pub fn sort(diagnostics: &mut Vec<Diagnostic>) {
    diagnostics.sort_by_cached_key(|each| (each.path.clone(), each.position(), each.message.clone()));
    diagnostics.dedup_by_key(|each| each.to_string());
}

/// All that is wrong with some files, as one error. The commands render it in full.
#[derive(Clone, Debug)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self.0.iter().filter(|diagnostic| diagnostic.is_error());
        formatter.write_str(&errors.map(Diagnostic::to_string).collect::<Vec<_>>().join("; "))
    }
}

impl std::error::Error for Diagnostics {}
