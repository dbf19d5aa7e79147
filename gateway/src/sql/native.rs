//! Under SET PASSTHRU, finds where each statement ends and whether it is the gateway's or the source's.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Statement;
use super::keywords::is;

/// The number of tokens before the first statement's semicolon. One in parentheses, or in the body of a trigger or a
/// function, ends nothing.
pub fn length(tokens: &[TokenWithSpan]) -> usize {
    let creates = tokens.first().is_some_and(|first| is(&first.token, "CREATE"));
    let (mut parentheses, mut blocks, mut routine) = (0_usize, 0_usize, false);
    let ends = |TokenWithSpan { token, .. }: &TokenWithSpan| {
        match token {
            Token::LParen => parentheses += 1,
            Token::RParen => parentheses = parentheses.saturating_sub(1),
            _ if parentheses > 0 => {}
            _ if is(token, "TRIGGER FUNCTION PROCEDURE") => routine = creates,
            _ if (routine && is(token, "BEGIN")) || (blocks > 0 && is(token, "CASE")) => blocks += 1,
            _ if is(token, "END") => blocks = blocks.saturating_sub(1),
            _ => {}
        }
        *token == Token::SemiColon && parentheses + blocks == 0
    };
    tokens.iter().position(ends).unwrap_or(tokens.len())
}

/// The gateway keeps its transactions, so that it knows which server each has written.
pub fn is_the_gateways(tokens: &[TokenWithSpan]) -> bool {
    match tokens {
        [first, second, ..] if is(&first.token, "SET") => is(&second.token, "PASSTHRU TRANSACTION"),
        [first, second, ..] if is(&first.token, "PREPARE") => is(&second.token, "TRANSACTION"),
        [_, second, ..] if is(&second.token, "PREPARED") => false,
        [first, ..] => is(&first.token, "BEGIN START COMMIT END ROLLBACK ABORT SAVEPOINT RELEASE"),
        [] => false,
    }
}

/// `sql` is the text of the tokens.
pub fn statement(sql: &str, tokens: &[TokenWithSpan]) -> Statement {
    let number = |token: &TokenWithSpan| match &token.token {
        Token::Placeholder(mark) => mark.strip_prefix('$')?.parse::<u16>().ok(),
        _ => None,
    };
    Statement::Native { sql: sql.to_owned(), parameters: tokens.iter().filter_map(number).max().unwrap_or(0).into() }
}
