//! Splits a client's text into statements, and refuses what is too large to parse safely.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use fedgate_api::{Error, Result, SqlState};

use super::dialect::GatewayDialect;
use super::text::{Cutter, position};
use super::tokens::Tokens;
use super::{Query, Statement, grammar, native, spelling};

/// `1 + 1 + ...` parses in a loop but makes a tree as deep as it is long, and everything after the parser recurses.
pub const MAX_DEPTH: usize = 5000;
const MAX_TOKENS: usize = 1_000_000;

/// Stands for a statement that others must not see.
pub const HIDDEN: &str = "(hidden: it may hold a password)";

pub struct Script {
    pub statements: Vec<Statement>,
    /// The line on which each starts.
    pub lines: Vec<usize>,
    pub text: Arc<str>,
    /// The text as others may see it.
    pub shown: Arc<str>,
}

impl Script {
    /// A client's request. `passthru` says whether it starts under SET PASSTHRU.
    pub fn parse(text: &str, passthru: bool) -> Result<Self> {
        Self::within(text, MAX_TOKENS, passthru)
    }

    /// The operator's own script, which may be of any length.
    pub fn parse_file(text: &str) -> Result<Self> {
        Self::within(text, usize::MAX, false)
    }

    fn within(text: &str, most_tokens: usize, mut passthru: bool) -> Result<Self> {
        let all = spelling::normalize(tokenize(text, most_tokens)?);
        let secret = may_hold_password(&all);
        let (mut statements, mut lines, mut rest, mut cutter) = (Vec::new(), Vec::new(), &all[..], Cutter::new(text));
        while !rest.is_empty() {
            let plain_length = || rest.iter().position(|token| token.token == Token::SemiColon).unwrap_or(rest.len());
            let (tokens, after) = rest.split_at(if passthru { native::length(rest) } else { plain_length() });
            rest = after.get(1..).unwrap_or_default();
            let Some(start) = tokens.first().map(|first| first.span.start) else { continue };
            cutter.advance(start);
            let statement = if passthru && !native::is_the_gateways(tokens) {
                native::statement(cutter.cut(start, after.first().map(|end| end.span.start)), tokens)
            } else {
                grammar::statement(&mut Tokens::new(cutter.clone(), tokens, secret)).map_err(|error| {
                    match error.position {
                        Some(_) => error,
                        None => error.with_position(position(text, start)),
                    }
                })?
            };
            if let Statement::SetPassthru(server) = &statement {
                passthru = server.is_some();
            }
            statements.push(statement);
            lines.push(start.line as usize);
        }
        // A source's dialect may also hold a password inside a string, as dblink's does.
        let is_secret =
            |statement: &Statement| matches!(statement, Statement::Native { sql, .. } if hints_at_password(sql));
        let text = Arc::<str>::from(text);
        let shown = if secret || statements.iter().any(is_secret) { HIDDEN.into() } else { text.clone() };
        Ok(Self { statements, lines, text, shown })
    }
}

impl Query {
    /// Parses a view's text. Texts that differ in `number` share no location, with each other or with a statement.
    pub fn parse(text: &str, number: usize) -> Result<Self> {
        let mut tokens = spelling::normalize(tokenize(text, usize::MAX)?);
        for token in &mut tokens {
            token.span.start.line += (number as u64) << 32;
        }
        Tokens::new(Cutter::new(text), &tokens, false).query().map(Arc::unwrap_or_clone)
    }
}

/// A token takes about 100 bytes, and each space is one, so they have to be counted as they come. Unwinding is the only
/// way out of sqlparser's loop.
pub(super) fn tokenize(text: &str, most: usize) -> Result<Vec<TokenWithSpan>> {
    let (dialect, mut tokens, mut count) = (GatewayDialect::default(), Vec::new(), 0);
    let counting = |token| {
        count += 1;
        if count > most {
            resume_unwind(Box::new(()));
        }
        token
    };
    let reading = || Tokenizer::new(&dialect, text).tokenize_with_location_into_buf_with_mapper(&mut tokens, counting);
    match catch_unwind(AssertUnwindSafe(reading)) {
        Ok(Ok(())) => Ok(tokens),
        Ok(Err(error)) if error.message.contains("encoded string") && has_code_escape(text) => {
            Err(Error::unsupported("an escape for a byte above 127 or for half a surrogate pair")
                .with_hint("Write the character itself, or \\U and its eight digits.")
                .with_position(position(text, error.location)))
        }
        Ok(Err(error)) => Err(Error::new(SqlState::SYNTAX_ERROR, format!("syntax error: {}", error.message))
            .with_hint("Check that every quote and comment is closed.")
            .with_position(position(text, error.location))),
        Err(_) if count > most => {
            Err(Error::new(SqlState::LIMIT_EXCEEDED, format!("the text has more than {most} tokens and spaces"))
                .with_hint("Send statements one by one, and put long lists of values in a table."))
        }
        Err(panic) => resume_unwind(panic),
    }
}

fn has_code_escape(text: &str) -> bool {
    text.split('\\').skip(1).any(|escape| escape.starts_with(['x', 'u', '2', '3']))
}

/// By its words, or by a URL with a login.
pub(super) fn may_hold_password(tokens: &[TokenWithSpan]) -> bool {
    tokens.iter().any(|token| match &token.token {
        Token::Word(word) => hints_at_password(&word.value),
        Token::SingleQuotedString(text) => text.split_once("://").is_some_and(|(_, rest)| rest.contains('@')),
        _ => false,
    })
}

pub fn hints_at_password(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    ["mapping", "passw", "pwd"].iter().any(|mark| text.contains(mark))
}

/// Whether a string has a character that sqlparser's printer escapes wrongly.
pub fn needs_escaping(text: &str) -> bool {
    text.contains(['\'', '"', '\\'])
}

/// In a name, it takes a quote for escaped if another or a backslash comes before it.
pub fn name_needs_escaping(name: &str) -> bool {
    name.contains("\"\"") || name.contains("\\\"")
}

/// Bounds the depth of the tree from above, by the operators in a row at each level of parentheses.
pub(super) fn depth(tokens: &[TokenWithSpan]) -> Result<usize> {
    #[derive(Default)]
    struct Level {
        /// Operators since the last comma.
        run: usize,
        /// Set operations and joins, whose chains pass over commas.
        chain: usize,
        /// The deepest group that has closed inside this one.
        inner: usize,
    }
    let (mut outer, mut level, mut deepest) = (Vec::new(), Level::default(), 0);
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket => outer.push(std::mem::take(&mut level)),
            Token::RParen | Token::RBracket => {
                let depth = level.run + level.chain + level.inner + 1;
                level = outer.pop().unwrap_or_default();
                level.inner = level.inner.max(depth);
                level.run += usize::from(token.token == Token::RBracket);
            }
            Token::Comma => level.run = 0,
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::JOIN => level.chain += 1,
                Keyword::NoKeyword => {}
                _ => level.run += 1,
            },
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) | Token::Period => {}
            _ => level.run += 1,
        }
        deepest = deepest.max(outer.len() + level.run + level.chain + level.inner);
        if deepest > MAX_DEPTH {
            return Err(too_deep());
        }
    }
    Ok(deepest)
}

pub(super) fn too_deep() -> Error {
    Error::new(SqlState::TOO_COMPLEX, "the statement is nested too deeply")
        .with_hint("Use fewer levels of parentheses, and IN (...) in place of a long chain of OR.")
}
