//! The words of a statement that the source has run or shows, and phrases in them.

use crate::text::{self, Token};

/// The actions of a foreign key, whose changes the log lacks.
pub const ACTIONS: &str = "ON DELETE CASCADE, ON DELETE SET, ON UPDATE CASCADE, ON UPDATE SET";

/// The source runs what is in a comment that starts with `!`, and logs one that it has passed over without that.
pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let is_word = |token: &Token| !matches!(token, Token::Comment(_)) && token.text().as_bytes()[0] > b' ';
    text::tokens(sql).flat_map(|token| [token].into_iter().chain(text::tokens(code_in(token)))).filter(is_word)
}

fn code_in(token: Token<'_>) -> &str {
    let code = ["/*!", "/*M!"].iter().find_map(|start| token.text().strip_prefix(start)?.strip_suffix("*/"));
    code.unwrap_or_default().trim_start_matches(|own: char| own.is_ascii_digit())
}

/// How many tokens the first of the phrases has with which these start.
pub fn phrase(tokens: &[Token], phrases: &str) -> Option<usize> {
    phrases.split(", ").find_map(|phrase| {
        let is = |(place, word)| tokens.get(place).is_some_and(|own: &Token| own.text().eq_ignore_ascii_case(word));
        phrase.split(' ').enumerate().all(is).then(|| phrase.split(' ').count())
    })
}

pub fn has(tokens: &[Token], phrases: &str) -> bool {
    (0..tokens.len()).any(|place| phrase(&tokens[place..], phrases).is_some())
}
