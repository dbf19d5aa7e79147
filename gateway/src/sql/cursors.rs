//! The grammar of cursors and prepared statements.

use std::sync::Arc;

use datafusion::sql::sqlparser::tokenizer::Token;
use fedgate_api::{Error, Result, SqlState};

use super::grammar::{Rule, all_or};
use super::tokens::Tokens;
use super::{Query, Statement};

pub struct Declaration {
    pub cursor: String,
    pub binary: bool,
    pub scroll: bool,
    pub hold: bool,
    pub query: Arc<Query>,
}

/// Where a FETCH or a MOVE takes a cursor. A negative number counts backward, or from the end.
#[derive(Clone, Copy)]
pub enum Motion {
    /// Over that many rows, giving each.
    Over(i64),
    /// To one row.
    Absolute(i64),
    Relative(i64),
}

pub const RULES: &[Rule<Statement>] = &[
    ("DECLARE", "DECLARE name [BINARY] [SCROLL] CURSOR [WITH HOLD] FOR query", declare),
    ("FETCH", "FETCH [NEXT | count | ALL | BACKWARD count | ABSOLUTE n | RELATIVE n] [FROM] cursor", |t| {
        fetch(false, t)
    }),
    ("MOVE", "MOVE [NEXT | count | ALL | BACKWARD count | ABSOLUTE n | RELATIVE n] [IN] cursor", |t| fetch(true, t)),
    ("CLOSE", "CLOSE {cursor | ALL}", |tokens| all_or(tokens, Tokens::identifier).map(Statement::Close)),
    ("PREPARE", "PREPARE name [(type, ...)] AS statement", prepare),
    ("EXECUTE", "EXECUTE name [(value, ...)]", |tokens| {
        let name = tokens.identifier()?;
        let arguments = (tokens.peek() == Some(&Token::LParen)).then(|| tokens.row()).transpose()?;
        Ok(Statement::Execute { name, arguments })
    }),
    ("DEALLOCATE", "DEALLOCATE {name | ALL}", |tokens| {
        tokens.eat("PREPARE");
        all_or(tokens, Tokens::identifier).map(Statement::Deallocate)
    }),
];

fn declare(tokens: &mut Tokens) -> Result<Statement> {
    const OPTIONS: [&str; 5] = ["BINARY", "SCROLL", "NO SCROLL", "INSENSITIVE", "ASENSITIVE"];
    let cursor = tokens.identifier()?;
    let given: Vec<_> = std::iter::from_fn(|| OPTIONS.into_iter().find(|words| tokens.eat(words))).collect();
    let (binary, scroll) = (given.contains(&"BINARY"), given.contains(&"SCROLL"));
    if scroll && given.contains(&"NO SCROLL") {
        return Err(Error::new(SqlState::INVALID_CURSOR_DEFINITION, "cannot specify both SCROLL and NO SCROLL"));
    }
    tokens.expect("CURSOR")?;
    let hold = !tokens.eat("WITHOUT HOLD") && tokens.eat("WITH HOLD");
    tokens.expect("FOR")?;
    Ok(Statement::Declare(Declaration { cursor, binary, scroll, hold, query: tokens.query()? }))
}

fn fetch(moves: bool, tokens: &mut Tokens) -> Result<Statement> {
    let signed = |tokens: &mut Tokens| {
        let sign = if !tokens.eat_symbol(&Token::Plus) && tokens.eat_symbol(&Token::Minus) { -1 } else { 1 };
        tokens.number::<i64>().map(|number| sign * number)
    };
    let count = |tokens: &mut Tokens| match tokens.peek() {
        Some(Token::Number(..) | Token::Minus | Token::Plus) => signed(tokens),
        _ => Ok(if tokens.eat("ALL") { i64::MAX } else { 1 }),
    };
    let motion = match () {
        // The cursor may have one of the directions' names.
        () if *tokens.peek_nth(1) == Token::EOF => Motion::Over(1),
        () if tokens.eat("NEXT") => Motion::Over(1),
        () if tokens.eat("PRIOR") => Motion::Over(-1),
        () if tokens.eat("FIRST") => Motion::Absolute(1),
        () if tokens.eat("LAST") => Motion::Absolute(-1),
        () if tokens.eat("ABSOLUTE") => Motion::Absolute(signed(tokens)?),
        () if tokens.eat("RELATIVE") => Motion::Relative(signed(tokens)?),
        () if tokens.eat("BACKWARD") => Motion::Over(-count(tokens)?),
        () => {
            tokens.eat("FORWARD");
            Motion::Over(count(tokens)?)
        }
    };
    tokens.eat_any(&["FROM", "IN"]);
    Ok(Statement::Fetch { cursor: tokens.identifier()?, motion, moves })
}

fn prepare(tokens: &mut Tokens) -> Result<Statement> {
    if tokens.at("TRANSACTION") && !matches!(tokens.peek_nth(1), Token::Word(_) | Token::LParen) {
        return Err(Error::unsupported("a prepared transaction"));
    }
    let name = tokens.identifier()?;
    let types =
        if tokens.peek() == Some(&Token::LParen) { tokens.list(|tokens| Ok(tokens.phrase("")))? } else { Vec::new() };
    tokens.expect("AS")?;
    Ok(Statement::Prepare { name, types, query: tokens.query_or_change()? })
}
