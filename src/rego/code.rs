//! Rego text, and the way from a place in it to a place in the file that holds it.

use std::sync::Arc;

use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::json::Text;

/// A `.rego` file, or Rego in a YAML scalar.
#[derive(Clone)]
pub struct Code {
    file: Arc<SourceFile>,
    span: Span,
    /// The scalar's content, which lacks the quotes and indentation of the file.
    scalar: Option<Text>,
}

/// What is wrong at a range of a [`Code`]'s text.
#[derive(Debug)]
pub(super) struct Problem {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
}

impl Problem {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: None }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn suggesting(self, meant: Option<&str>) -> Self {
        Self { help: meant.map(|name| format!("did you mean `{name}`?")).or(self.help), ..self }
    }
}

impl Code {
    pub(super) fn whole(file: &Arc<SourceFile>) -> Self {
        Self { file: file.clone(), span: 0..file.text.len(), scalar: None }
    }

    /// `span` is the YAML scalar that holds `text`, with any quotes.
    pub fn in_yaml(text: &str, file: &Arc<SourceFile>, span: Span) -> Self {
        Self { file: file.clone(), span, scalar: Some(text.into()) }
    }

    pub(super) fn text(&self) -> &str {
        self.scalar.as_deref().unwrap_or(&self.file.text)
    }

    /// An error at this range of its text.
    pub fn error(&self, span: Span, message: String) -> Diagnostic {
        self.diagnostic(Problem::new(span, message))
    }

    /// Tells it from all other code of a policy source.
    pub fn identity(&self) -> (Arc<str>, usize) {
        (self.file.path.clone(), self.span.start)
    }

    pub(super) fn diagnostic(&self, problem: Problem) -> Diagnostic {
        let start = self.offset_in_file(problem.span.start);
        let mut diagnostic = Diagnostic::error(&self.file, start..start + problem.span.len().max(1), problem.message);
        diagnostic.help = problem.help;
        diagnostic
    }

    /// The file's path, and the line in it.
    pub(super) fn place(&self, offset: usize) -> (&Arc<str>, usize) {
        (&self.file.path, self.file.position(self.offset_in_file(offset)).0)
    }

    /// Whatever a scalar's style, its visible characters stand in the file in the same order.
    fn offset_in_file(&self, offset: usize) -> usize {
        let Some(text) = &self.scalar else { return offset };
        let raw = self.file.text.get(self.span.clone()).unwrap_or_default();
        let header = if raw.starts_with(['|', '>']) { raw.find('\n').unwrap_or(0) } else { 0 };
        let quote = usize::from(raw.starts_with(['"', '\'']));
        let mut written = raw.char_indices().skip_while(|(position, _)| *position < header + quote);
        let mut found = 0;
        for (position, wanted) in text.char_indices().filter(|(_, each)| !each.is_whitespace()) {
            let Some((at, _)) = written.find(|(_, each)| *each == wanted) else { break };
            found = at;
            if position >= offset {
                break;
            }
        }
        self.span.start + found
    }
}
