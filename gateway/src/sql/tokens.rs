//! A cursor over one statement's tokens, for the grammar. Its errors point at the token and show the statement's form.

use std::sync::Arc;

use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};
use fedgate_api::{Error, Result, SqlState, abridged};

use super::dialect::GatewayDialect;
use super::script::{depth, may_hold_password, name_needs_escaping, needs_escaping, too_deep};
use super::text::Cutter;
use super::{Mark, Name, Query, forms, keywords, names};

pub(super) const MAX_NESTING: usize = 100;
/// About what a token comes to in the parsed tree.
const BYTES_PER_TOKEN: usize = 256;
const MAX_PARAMETERS: usize = u16::MAX as usize;

#[derive(Clone)]
pub struct Tokens<'a> {
    /// At the statement's start.
    text: Cutter<'a>,
    rest: &'a [TokenWithSpan],
    end: Location,
    /// The text may hold a password, so no token of it is repeated in an error.
    secret: bool,
    /// The form of the statement being read, once that is known.
    pub form: Option<&'static str>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: Cutter<'a>, tokens: &'a [TokenWithSpan], secret: bool) -> Self {
        let end = tokens.last().map_or(Location::new(1, 1), |token| token.span.end);
        Self { text, rest: tokens, end, secret, form: None }
    }

    pub fn peek(&self) -> Option<&'a Token> {
        self.rest.first().map(|token| &token.token)
    }

    pub fn peek_nth(&self, ahead: usize) -> &'a Token {
        self.rest.get(ahead).map_or(&Token::EOF, |token| &token.token)
    }

    /// Of the next token.
    pub fn span(&self) -> Option<Span> {
        self.rest.first().map(|token| token.span)
    }

    pub fn advance(&mut self) -> Option<&'a Token> {
        self.rest.split_off_first().map(|token| &token.token)
    }

    /// Whether the next tokens are these words, which are separated by spaces.
    pub fn at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(index, expected)| {
            matches!(self.rest.get(index).map(|token| &token.token), Some(Token::Word(word))
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
        })
    }

    /// Whether a query comes next, in any number of parentheses.
    pub fn at_query(&self) -> bool {
        self.rest
            .iter()
            .find(|token| token.token != Token::LParen)
            .is_some_and(|first| keywords::starts_query(&first.token))
    }

    pub fn eat(&mut self, words: &str) -> bool {
        let found = self.at(words);
        if found {
            self.rest = &self.rest[words.split(' ').count()..];
        }
        found
    }

    pub fn eat_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.eat(words))
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        words.split(' ').try_for_each(|word| if self.eat(word) { Ok(()) } else { Err(self.unexpected(word)) })
    }

    pub fn eat_symbol(&mut self, symbol: &Token) -> bool {
        self.take(|token| (token == symbol).then_some(())).is_some()
    }

    pub fn expect_symbol(&mut self, symbol: &Token) -> Result<()> {
        if self.eat_symbol(symbol) { Ok(()) } else { Err(self.unexpected(&format!("\"{symbol}\""))) }
    }

    pub fn finish(&self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(self.unexpected("the end of the statement")) }
    }

    fn take<T>(&mut self, read: impl FnOnce(&Token) -> Option<T>) -> Option<T> {
        let value = read(self.peek()?)?;
        self.rest = &self.rest[1..];
        Some(value)
    }

    /// Consumes the next token if `read` accepts it.
    pub fn next<T>(&mut self, what: &str, read: impl FnOnce(&Token) -> Option<T>) -> Result<T> {
        self.take(read).ok_or_else(|| self.unexpected(what))
    }

    /// A name, in lower case unless it is quoted.
    pub fn identifier(&mut self) -> Result<String> {
        self.next("a name", |token| match token {
            Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_ascii_lowercase()),
            Token::Word(word) if !word.value.is_empty() => Some(word.value.clone()),
            _ => None,
        })
    }

    pub fn string(&mut self) -> Result<String> {
        self.next("a string in single quotes", |token| string_value(token).map(str::to_owned))
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        self.next(
            "a whole number",
            |token| if let Token::Number(digits, _) = token { digits.parse().ok() } else { None },
        )
    }

    pub fn name(&mut self) -> Result<Name> {
        self.separated(&Token::Period, Self::identifier).map(Name)
    }

    pub fn separated<T>(&mut self, separator: &Token, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_symbol(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `(item, ...)`.
    pub fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_symbol(&Token::LParen)?;
        let items = self.separated(&Token::Comma, item)?;
        self.expect_symbol(&Token::RParen)?;
        Ok(items)
    }

    /// The remaining tokens, separated by spaces.
    pub fn remainder(&mut self) -> String {
        std::mem::take(&mut self.rest).iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }

    /// The rest of the statement as it was written.
    pub fn remaining_text(&self) -> &'a str {
        self.rest.first().map_or("", |first| self.text.clone().cut(first.span.start, Some(self.end)))
    }

    /// The rest of the statement for the audit log. One that may hold a password loses its strings and comments.
    pub fn redacted(&self) -> Arc<str> {
        if !may_hold_password(self.rest) {
            return abridged(self.remaining_text()).into();
        }
        let shown = |token: &Token| match token {
            Token::Word(word) if word.quote_style.is_some() => fedgate_api::quote_identifier(&word.value),
            _ if string_value(token).is_some() => "'***'".to_owned(),
            _ => token.to_string(),
        };
        abridged(&self.rest.iter().map(|token| shown(&token.token)).collect::<Vec<_>>().join(" ")).into()
    }

    /// The tokens up to the next comma, closing parenthesis or one of the `words`, outside any brackets.
    pub fn phrase(&mut self, words: &str) -> String {
        let (mut depth, mut phrase) = (0_usize, String::new());
        while let Some(token) = self.peek() {
            match token {
                Token::Comma | Token::RParen if depth == 0 => break,
                _ if depth == 0 && keywords::is(token, words) => break,
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                _ => {}
            }
            let follows_word = phrase.ends_with(|last: char| last.is_alphanumeric() || last == ')');
            phrase.extend((follows_word && matches!(token, Token::Word(_))).then_some(' '));
            phrase.push_str(&token.to_string());
            self.advance();
        }
        phrase
    }

    /// `(expression, ...)` to the end of the statement, as a query for that row.
    pub fn row(&mut self) -> Result<Arc<Query>> {
        let all = [&[TokenWithSpan::wrap(Token::make_keyword("VALUES"))][..], std::mem::take(&mut self.rest)].concat();
        let mut tokens = Tokens::new(self.text.clone(), &all, self.secret);
        tokens.query().and_then(|row| tokens.finish().map(|()| row))
    }

    pub fn query(&mut self) -> Result<Arc<Query>> {
        Some(self.query_or_change()?).filter(|query| !query.writes()).ok_or_else(names::nested_write)
    }

    pub fn query_or_change(&mut self) -> Result<Arc<Query>> {
        let (depth, dialect) = (depth(self.rest)?, GatewayDialect::for_tokens(self.rest));
        let parser = Parser::new(&dialect).with_recursion_limit(MAX_NESTING);
        let mut parser = parser.with_tokens_with_locations(self.rest.to_vec());
        let mut tree = *parser.parse_query().map_err(|error| self.rejected(error))?;
        if !matches!(self.peek_nth(parser.index()), Token::EOF | Token::RParen) {
            self.readable(parser.index())?;
        }
        if self.rest.iter().any(|token| keywords::is(&token.token, "SETS")) {
            forms::flatten_grouping_sets(&mut tree, &dialect).map_err(|error| self.rejected(error))?;
        }
        let is_lock = |pair: &[TokenWithSpan]| {
            keywords::is(&pair[0].token, "FOR") && keywords::is(&pair[1].token, "UPDATE SHARE")
        };
        let locks = self.rest[..parser.index().min(self.rest.len())].windows(2).any(is_lock);
        let (mut bytes, mut parameters, mut escapes) = (0, 0, 0);
        let (mut after_string, mut relay_only) = (false, None);
        for _ in 0..parser.index().min(self.rest.len()) {
            let text = match &self.rest[0].token {
                Token::Placeholder(mark) => {
                    let number = mark.strip_prefix('$').and_then(|number| number.parse().ok());
                    let number = number.filter(|number| (1..=MAX_PARAMETERS).contains(number));
                    parameters = parameters.max(number.ok_or_else(|| self.unexpected("a parameter such as $1"))?);
                    None
                }
                // sqlparser would take the second string for the name of the first.
                token if after_string && string_value(token).is_some() => {
                    return Err(self.unexpected("an operator such as ||"));
                }
                Token::Word(word) => {
                    bytes += word.value.len();
                    escapes += usize::from(word.quote_style.is_some() && name_needs_escaping(&word.value));
                    relay_only = relay_only.or(Mark::read(&word.value, word.quote_style).map(|(mark, _)| mark.name()));
                    None
                }
                Token::HexStringLiteral(text) | Token::SingleQuotedByteStringLiteral(text) => Some(text.as_str()),
                Token::DoubleQuotedByteStringLiteral(text) => Some(text.as_str()),
                token => string_value(token),
            };
            bytes += BYTES_PER_TOKEN + text.map_or(0, str::len);
            escapes += usize::from(text.is_some_and(needs_escaping));
            after_string = string_value(&self.rest[0].token).is_some();
            self.rest = &self.rest[1..];
        }
        Ok(Arc::new(Query { tree, bytes, parameters, escapes, depth, locks, relay_only, memo: Default::default() }))
    }

    /// sqlparser has given up at `index`. That is no syntax error if PostgreSQL would have gone on.
    fn readable(&self, index: usize) -> Result<()> {
        let form = unreadable(&self.rest[..index], self.peek_nth(index));
        form.map_or(Ok(()), |form| Err(Error::unsupported(form).with_hint("Write it in another way.")))
    }

    /// sqlparser gives the place of an error only as the end of its message.
    fn rejected(&mut self, error: ParserError) -> Error {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return too_deep();
        };
        let place = message.rsplit_once(" at Line: ").and_then(|(_, place)| place.split_once(", Column: "));
        let place = place.and_then(|(line, column)| Some(Location::new(line.parse().ok()?, column.parse().ok()?)));
        let index = self.rest.iter().position(|token| Some(token.span.start) == place);
        let index = index.unwrap_or(self.rest.len());
        if let Err(error) = self.readable(index) {
            return error;
        }
        self.rest = &self.rest[index..];
        let expected = message.strip_prefix("Expected: ").and_then(|rest| rest.split_once(", found"));
        self.unexpected(expected.map_or("PostgreSQL's query syntax", |(expected, _)| expected))
    }

    pub fn unexpected(&self, expected: &str) -> Error {
        let message = match self.peek() {
            None => "syntax error at end of input".to_owned(),
            Some(_) if self.secret => "syntax error".to_owned(),
            Some(token) if string_value(token).is_some() => "syntax error at a string".to_owned(),
            Some(token) => format!("syntax error at or near \"{token}\""),
        };
        let hint = match self.form {
            Some(form) => format!("Expected {expected}. The form is: {form}"),
            None => format!("Expected {expected}."),
        };
        let place = self.rest.first().map_or(self.end, |token| token.span.start);
        Error::new(SqlState::SYNTAX_ERROR, message).with_hint(hint).with_position(self.text.position(place))
    }
}

/// The rare form, valid in PostgreSQL, at whose `next` token sqlparser has given up.
fn unreadable(read: &[TokenWithSpan], next: &Token) -> Option<&'static str> {
    use keywords::{is, is_name};
    let last = &read.last()?.token;
    let has = |words| read.iter().any(|token| is(&token.token, words));
    let in_rows_from = read.iter().any(|token| token.token == Mark::RowsFrom.token(""));
    Some(match next {
        _ if is(last, "UESCAPE") || (is(last, "U") && *next == Token::Ampersand) => "this kind of Unicode escape",
        Token::Word(_) | Token::LParen if is(last, "ESCAPE") => "an ESCAPE that is not a constant",
        Token::LParen if is(last, "FIRST NEXT") => "a computed count WITH TIES",
        Token::LBracket if is(last, "ARRAY") => "a type with ARRAY and a size",
        Token::Word(_) | Token::Eq | Token::DoubleColon
            if matches!(read, [.., dot, _] if dot.token == Token::Period) && *last == Token::Mul =>
        {
            "table.* as an operand, without parentheses"
        }
        _ if is(last, "NATIONAL") || (is(last, "NCHAR") && is(next, "VARYING")) => "a NATIONAL CHARACTER type",
        _ if is(next, "AS") && *last == Token::RParen && in_rows_from => "a column definition list within ROWS FROM",
        _ if is(next, "AS") && *last == Token::RParen && has("USING") => "an alias after USING",
        _ if has("CONFLICT") && !has("DO") => "an expression or a condition in the key of ON CONFLICT",
        Token::LBracket if has("SET") && !matches!(last, Token::Eq) => "assigning to an element of an array",
        Token::Mul if is_name(last) && !has("SET WHERE") && is(&read[0].token, "UPDATE DELETE") => "* after a target",
        _ if is(&read[0].token, "INSERT")
            && !has("SELECT")
            && read.windows(2).any(|pair| pair[0].token == Token::LParen && is(&pair[1].token, "VALUES WITH")) =>
        {
            "parentheses around the VALUES or the WITH of an INSERT"
        }
        _ if is(last, "FOR") && is(next, "NO KEY") => "FOR NO KEY UPDATE or FOR KEY SHARE",
        _ if is(next, "OF") && is(last, "CURRENT") => "WHERE CURRENT OF",
        _ if is(next, "ON") && has("CROSS NATURAL") => "this nesting of joins without parentheses",
        _ if read
            .windows(2)
            .any(|pair| is(&pair[0].token, "SELECT") && is(&pair[1].token, "WHERE UNION INTERSECT EXCEPT")) =>
        {
            "SELECT with neither columns nor FROM"
        }
        Token::RParen | Token::EOF if is(last, "SELECT") => "SELECT with neither columns nor FROM",
        _ => return None,
    })
}

pub fn string_value(token: &Token) -> Option<&str> {
    match token {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) | Token::UnicodeStringLiteral(text) => {
            Some(text)
        }
        Token::DollarQuotedString(quoted) => Some(&quoted.value),
        _ => None,
    }
}
