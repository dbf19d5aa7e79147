//! Finds places in a client's text: to cut a statement out of it, and to point at what an error is about.

use std::str::CharIndices;

use datafusion::sql::sqlparser::tokenizer::{Location, Token};
use fedgate_api::{Error, Place};

use super::LONG_TEXT;
use super::script::tokenize;

/// A longer text is not read again for the sake of an error.
const MOST_BYTES: usize = 4 * LONG_TEXT;

/// Cuts pieces out of a text, from first to last.
#[derive(Clone)]
pub struct Cutter<'a> {
    text: &'a str,
    characters: CharIndices<'a>,
    place: Location,
}

impl<'a> Cutter<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, characters: text.char_indices(), place: Location::new(1, 1) }
    }

    /// Without an `end`, all the rest.
    pub fn cut(&mut self, start: Location, end: Option<Location>) -> &'a str {
        let start = self.advance(start);
        &self.text[start..end.map_or(self.text.len(), |end| self.advance(end))]
    }

    /// Returns the offset of the place.
    pub fn advance(&mut self, wanted: Location) -> usize {
        while self.place < wanted {
            self.place = match self.characters.next() {
                Some((_, '\n')) => Location::new(self.place.line + 1, 1),
                Some(_) => Location::new(self.place.line, self.place.column + 1),
                None => break,
            };
        }
        self.characters.offset()
    }

    pub fn position(&self, place: Location) -> usize {
        position(self.text, place)
    }
}

/// The number of the character at a line and column, counted from 1.
pub fn position(text: &str, place: Location) -> usize {
    let before = text.split_inclusive('\n').take((place.line as usize).saturating_sub(1));
    before.map(|line| line.chars().count()).sum::<usize>() + place.column as usize
}

/// Marks an error in a statement's form or names with where that stands, unless it has a place already.
pub fn at(error: Error, place: impl FnOnce() -> Location) -> Error {
    let state = error.state.code();
    let is_in_text = (state.starts_with("42") && state != "42501") || matches!(state, "0A000" | "22P02" | "3F000");
    if !is_in_text || error.position.is_some() || matches!(error.place, Some(Place::Written(..))) {
        return error;
    }
    match place() {
        // The lines of a view's text come after those of any statement.
        Location { line: line @ 1..=0xffff_ffff, column } => error.with_place(Place::Written(line, column)),
        _ => error,
    }
}

/// Gives an error its position in the client's text, if it has a place there.
pub fn locate(error: Error, text: &str) -> Error {
    let place = match &error.place {
        Some(Place::Written(line, column)) => Some(Location::new(*line, *column)),
        Some(Place::Remote(position, Some(sent))) => counterpart(sent, *position, text),
        _ => None,
    };
    place.into_iter().fold(error, |error, place| error.with_position(position(text, place)))
}

/// The client's token that became the one at that position of what a source was sent. The rewriting keeps the client's
/// tokens and their order, and the names that it adds are quoted.
fn counterpart(sent: &str, wanted: usize, text: &str) -> Option<Location> {
    let tokens = |text: &str| (text.len() <= MOST_BYTES).then(|| tokenize(text, usize::MAX).ok()).flatten();
    let (offset, (remote, own)) = (sent.char_indices().nth(wanted.checked_sub(1)?)?.0, tokens(sent).zip(tokens(text))?);
    let mut cutter = Cutter::new(sent);
    let index = remote.iter().position(|token| cutter.advance(token.span.start) == offset)?;
    let is_alike = |token: &Token| match (token, &remote[index].token) {
        (Token::Word(a), Token::Word(b)) => a.quote_style == b.quote_style && a.value.eq_ignore_ascii_case(&b.value),
        (a, b) => a == b,
    };
    let [before, after] =
        [&remote[..index], &remote[index..]].map(|part| part.iter().filter(|t| is_alike(&t.token)).count());
    let alike: Vec<_> = own.iter().filter(|token| is_alike(&token.token)).collect();
    (alike.len() == before + after).then(|| alike[before].span.start)
}
