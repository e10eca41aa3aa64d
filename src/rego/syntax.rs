//! Parsing, with regorus's parser. Where it reads a text otherwise than OPA does, a few characters are inserted first.

use std::num::{NonZeroU32, NonZeroUsize};

use regorus::unstable::{self as ast, Lexer, Parser, Source, Token, TokenKind};

use super::code::Problem;
use super::regorus_error::{RegorusCause, RegorusError};
use crate::diagnostic::Span;

/// The head that is given to a rule's second and later bodies, which regorus refuses or gives another value.
pub const SAME_HEAD: &str = "__same_head__";
const SAME_HEAD_V1: &str = "__same_head__ if ";

const KEYWORDS: [&str; 11] =
    ["as", "contains", "default", "else", "every", "if", "import", "in", "not", "some", "with"];
/// regorus computes every digit of `1e999999999`.
const LONGEST_EXPONENT: usize = 3;

pub struct Parsed {
    pub module: ast::Module,
    insertions: Insertions,
}

impl Parsed {
    /// The place of a node in the text as it was written.
    pub fn span(&self, span: &ast::Span) -> Span {
        self.insertions.original(span.start as usize)..self.insertions.original(span.end as usize)
    }
}

/// Reads a module as Rego v1, or else as v0.
pub fn module(text: &str) -> Result<Parsed, Problem> {
    let tokens = tokens(text)?;
    let as_v1 = match parse(text, repairs(&tokens, SAME_HEAD_V1), true) {
        Ok(parsed) => return Ok(parsed),
        Err(problem) => problem,
    };
    if needs_v1(&tokens) {
        return Err(as_v1);
    }
    parse(text, repairs(&tokens, SAME_HEAD), false)
        .map_err(|as_v0| if as_v0.span.start > as_v1.span.start { as_v0 } else { as_v1 })
}

/// Reads a query, as the body of a module's only rule, after a first statement `true`.
pub fn query(text: &str) -> Result<Parsed, Problem> {
    let tokens = tokens(text)?;
    let Some(first) = tokens.first() else { return Err(Problem::new(0..0, "the expression is empty")) };
    let mut insertions = vec![(0, "package query\nquery if { true;\n")];
    insertions.extend(repairs(&tokens, "").0);
    insertions.push((text.len(), "\n}"));
    parse(text, Insertions(insertions), true).map_err(|problem| {
        let opens_body = |pair: &[Token]| matches!(pair, [head, brace] if ends_operand(head) && symbol(brace) == "{");
        let has = |word| tokens.iter().any(|token| symbol(token) == word);
        if matches!(symbol(first), "package" | "import")
            || has("if")
            || !has("every") && tokens.windows(2).any(opens_body)
        {
            problem.with_help("write only a rule's body here, in Rego v1; whole rules go in a .rego file")
        } else {
            problem
        }
    })
}

/// Texts to insert, sorted by their offsets in the original.
struct Insertions(Vec<(usize, &'static str)>);

impl Insertions {
    fn apply(&self, text: &str) -> String {
        let (mut result, mut done) = (String::with_capacity(text.len() + 64), 0);
        for &(offset, insertion) in &self.0 {
            result.extend([text.get(done..offset).unwrap_or_default(), insertion]);
            done = offset;
        }
        result + text.get(done..).unwrap_or_default()
    }

    fn original(&self, mut offset: usize) -> usize {
        for &(at, insertion) in &self.0 {
            if offset <= at {
                break;
            }
            offset = offset.saturating_sub(insertion.len()).max(at);
        }
        offset
    }
}

fn source(text: String) -> anyhow::Result<Source> {
    Source::from_contents_with_limits(String::new(), text, NonZeroUsize::MAX, NonZeroUsize::MAX)
}

/// Reads a module that needs no repairs.
pub fn verbatim(text: &str, is_v1: bool) -> anyhow::Result<ast::Module> {
    let source = source(text.into())?;
    let mut parser = Parser::new(&source)?;
    parser.set_max_col(NonZeroU32::MAX);
    if is_v1 {
        parser.enable_rego_v1()?;
    }
    parser.parse()
}

fn parse(text: &str, insertions: Insertions, is_v1: bool) -> Result<Parsed, Problem> {
    let repaired = insertions.apply(text);
    match verbatim(&repaired, is_v1) {
        Ok(module) => Ok(Parsed { module, insertions }),
        Err(error) => {
            let RegorusError { cause, offset, message } = RegorusError::read(&error, &repaired);
            let start = insertions.original(offset);
            let problem = Problem::new(start..start, format!("invalid Rego: {message}"));
            Err(if cause == RegorusCause::MissingKeyword {
                problem.with_help("this file mixes Rego v0 and v1; `opa fmt --v0-v1` converts it")
            } else {
                problem
            })
        }
    }
}

/// All tokens, with their brackets checked: the parser backtracks, and would blame another place.
fn tokens(text: &str) -> Result<Vec<Token>, Problem> {
    let unreadable = |error: anyhow::Error| {
        let RegorusError { offset, message, .. } = RegorusError::read(&error, text);
        let problem = Problem::new(offset..offset, format!("invalid Rego: {message}"));
        match text.get(offset..).and_then(|rest| rest.chars().next()) {
            Some('\'') => problem.with_help("strings are written in double quotes"),
            Some('!') => problem.with_help("negation is written `not`"),
            Some('$') => problem.with_help("template strings are not supported: use `sprintf`"),
            _ => problem,
        }
    };
    if let Some(offset) = text.find('\0') {
        return Err(Problem::new(offset..offset, "invalid Rego: a NUL character"));
    }
    let source = source(text.into()).map_err(unreadable)?;
    let mut lexer = Lexer::new(&source);
    lexer.set_max_col(NonZeroU32::MAX);
    let (mut tokens, mut open) = (Vec::<Token>::new(), Vec::new());
    loop {
        let token = lexer.next_token().map_err(unreadable)?;
        let span = token.1.start as usize..token.1.end as usize;
        let is_doubled =
            tokens.last().is_some_and(|last| last.1.end == token.1.start && symbol(last) == symbol(&token));
        match symbol(&token) {
            _ if token.0 == TokenKind::Eof => break,
            "(" | "set(" => open.push((")", span)),
            "[" => open.push(("]", span)),
            "{" => open.push(("}", span)),
            closing @ (")" | "]" | "}") => match open.pop() {
                Some((expected, _)) if expected == closing => {}
                Some((expected, _)) => return Err(Problem::new(span, format!("invalid Rego: expecting `{expected}`"))),
                None => return Err(Problem::new(span, format!("invalid Rego: this `{closing}` closes nothing"))),
            },
            operator @ ("&" | "|") if is_doubled => {
                return Err(Problem::new(span.start - 1..span.end, format!("Rego has no `{operator}{operator}`"))
                    .with_help(
                        "for \"and\", join statements with `;`; for \"or\", write `true in [a, b]` or two rules",
                    ));
            }
            number if token.0 == TokenKind::Number && has_long_exponent(number) => {
                return Err(Problem::new(span, "this number is out of range"));
            }
            _ => {}
        }
        tokens.push(token);
    }
    match open.pop() {
        Some((expected, span)) => Err(Problem::new(span, format!("invalid Rego: this lacks its `{expected}`"))),
        None => Ok(tokens),
    }
}

pub fn has_long_exponent(number: &str) -> bool {
    number.split(['e', 'E']).skip(1).any(|exponent| {
        let digits = exponent.trim_start_matches(['+', '-', '0']);
        digits.bytes().take_while(u8::is_ascii_digit).count() > LONGEST_EXPONENT
    })
}

/// The text of a token that is not a string.
fn symbol(token: &Token) -> &str {
    if matches!(token.0, TokenKind::String | TokenKind::RawString) { "" } else { token.1.text() }
}

fn is_field(token: &Token) -> bool {
    token.1.source.contents().get(..token.1.start as usize).is_some_and(|before| before.ends_with('.'))
}

fn ends_operand(token: &Token) -> bool {
    match token.0 {
        TokenKind::Symbol => matches!(symbol(token), ")" | "]" | "}"),
        _ => !KEYWORDS.contains(&symbol(token)) || is_field(token),
    }
}

/// `same_head` is what goes before a chained body.
fn repairs(tokens: &[Token], same_head: &'static str) -> Insertions {
    let (mut insertions, mut depth, mut is_in_body) = (Vec::new(), 0_usize, false);
    for (index, token) in tokens.iter().enumerate() {
        let previous = index.checked_sub(1).and_then(|index| tokens.get(index));
        let follows_operand = previous.is_some_and(ends_operand);
        let start = token.1.start as usize;
        match symbol(token) {
            // A new statement, which regorus would take for a call.
            "(" if follows_operand && previous.is_some_and(|previous| previous.1.line < token.1.line) => {
                insertions.push((start, ";"));
            }
            "{" if depth == 0 => {
                let previous = previous.map(symbol);
                if is_in_body && previous == Some("}") {
                    insertions.push((start, same_head));
                }
                is_in_body = follows_operand || matches!(previous, Some("if" | "else"));
            }
            // In `a -2 * b` the sign is an operator.
            number if token.0 == TokenKind::Number && number.starts_with('-') && follows_operand => {
                insertions.push((start + 1, " "));
            }
            _ => {}
        }
        match symbol(token) {
            "(" | "set(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Insertions(insertions)
}

/// Whether a keyword of v1 is used without the import that v0 needs. Read as v0, `x if { false }` would be two rules.
fn needs_v1(tokens: &[Token]) -> bool {
    let is_imported = |keyword: &str| {
        tokens.windows(5).any(|run| {
            let words: Vec<&str> = run.iter().map(symbol).collect();
            matches!(words[..], ["future", ".", "keywords", dot, name]
                if dot != "." || name == keyword || (name, keyword) == ("every", "in"))
        })
    };
    let is_used = |keyword: &str| {
        tokens.windows(3).any(|run| match run {
            [before, word, after] if symbol(word) == keyword && !is_field(word) => match keyword {
                "every" => after.0 == TokenKind::Ident && after.1.line == word.1.line,
                _ => ends_operand(before) && before.1.line == word.1.line,
            },
            _ => false,
        })
    };
    ["if", "in", "every"].into_iter().any(|keyword| is_used(keyword) && !is_imported(keyword))
}

/// One step of a reference.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// `.name` or `["name"]`.
    Key(&'a str),
    Index(&'a ast::Expr),
}

/// Takes `root.a[b]` apart.
pub fn reference(mut expression: &ast::Expr) -> (&ast::Expr, Vec<Step<'_>>) {
    let mut steps = Vec::new();
    loop {
        let (inner, step) = match expression {
            ast::Expr::RefDot { refr, field, .. } => (refr, Step::Key(field.0.text())),
            ast::Expr::RefBrack { refr, index, .. } => (refr, string(index).map_or(Step::Index(index), Step::Key)),
            _ => break,
        };
        steps.push(step);
        expression = inner;
    }
    steps.reverse();
    (expression, steps)
}

/// The keys that a reference starts with.
pub fn leading_keys<'a>(steps: &[Step<'a>]) -> impl Iterator<Item = String> {
    steps.iter().map_while(|step| if let Step::Key(key) = step { Some((*key).to_owned()) } else { None })
}

/// A reference's root, and its keys up to the first that is computed.
pub fn static_path(expression: &ast::Expr) -> Vec<String> {
    let (root, steps) = reference(expression);
    std::iter::once(root.span().text().to_owned()).chain(leading_keys(&steps)).collect()
}

pub fn string(expression: &ast::Expr) -> Option<&str> {
    match expression {
        ast::Expr::String { value, .. } | ast::Expr::RawString { value, .. } => value.as_string().ok().map(|s| &**s),
        _ => None,
    }
}
