//! Respells the tokens that sqlparser would misread or reject, into ones that mean the same to PostgreSQL.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Word};
use fedgate_api::{Result, postgres_literal, quote_identifier};

use super::ast::Ident;
use super::keywords::{is, is_foreign, is_name, starts_query};
use super::operators;
use super::text::Cutter;
use super::tokens::{MAX_NESTING, Tokens, string_value};

const OVERRIDING: [(&str, &str); 2] = [("OVERRIDING SYSTEM VALUE", "SYSTEM"), ("OVERRIDING USER VALUE", "USER")];
const WINDOW_CLAUSES: &str = "PARTITION ORDER ROWS RANGE GROUPS";

/// A clause for which the syntax tree has no place. It travels there as a name that nobody can type, and only the relay
/// reads it.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    /// The first part of a table's name.
    Only,
    /// The name of the function in FROM whose arguments are the calls.
    RowsFrom,
    /// The name of the window on which a window builds. Its text is the clause, a semicolon, and that name if any.
    Exclude,
    /// The `from` of a WITH query. Its text is the clauses.
    Search,
    /// The first item of GROUP BY.
    GroupDistinct,
    /// The field in `(value).*`.
    AllFields,
    /// The last column of an INSERT. Its text is SYSTEM or USER.
    Overriding,
    /// A piece of a [form](super::forms::form) that is no expression. The engine reads those of the XML functions.
    Words,
}

impl Mark {
    const NAMES: [(Self, &str); 8] = [
        (Self::Only, "ONLY"),
        (Self::RowsFrom, "ROWS FROM"),
        (Self::Exclude, "a frame's EXCLUDE"),
        (Self::Search, "SEARCH or CYCLE"),
        (Self::GroupDistinct, "GROUP BY DISTINCT"),
        (Self::AllFields, "(value).*"),
        (Self::Overriding, "OVERRIDING"),
        (Self::Words, "words"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// The mark that a word is, and its text.
    pub fn read(word: &str, quote: Option<char>) -> Option<(Self, &str)> {
        let (name, text) = word.split_once(": ").filter(|_| quote.is_none())?;
        Self::NAMES.iter().find(|known| known.1 == name).map(|known| (known.0, text))
    }

    pub fn starts(self, name: &super::ast::ObjectName) -> bool {
        name.0.first().and_then(|part| self.of(part.as_ident()?)).is_some()
    }

    /// Its text, if the name is this mark.
    pub fn of(self, name: &Ident) -> Option<&str> {
        Self::read(&name.value, name.quote_style).filter(|(mark, _)| *mark == self).map(|(_, text)| text)
    }

    pub(super) fn token(self, text: &str) -> Token {
        Token::make_word(&format!("{}: {text}", self.name()), None)
    }
}

/// It also drops spaces and comments.
pub fn normalize(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let tokens = operators::recut(tokens);
    let mut speller = Speller {
        input: Tokens::new(Cutter::new(""), &tokens, false),
        output: Vec::with_capacity(tokens.len()),
        span: Span::empty(),
        outer: Vec::new(),
        level: Level::default(),
        defining: false,
    };
    while let Some(span) = speller.input.span() {
        speller.span = span;
        // Some changes move all that is in their parentheses. What is nested deeper will be refused anyway.
        if speller.outer.len() > MAX_NESTING || !speller.clause() {
            speller.token();
        }
    }
    speller.output
}

struct Speller<'a> {
    input: Tokens<'a>,
    output: Vec<TokenWithSpan>,
    /// Of the input that is being respelled.
    span: Span,
    outer: Vec<Level>,
    level: Level,
    /// Whether the statement is a CREATE.
    defining: bool,
}

/// The inside of one pair of parentheses. Positions are in the output.
#[derive(Default)]
struct Level {
    start: usize,
    /// The start of the last pair that has closed in it.
    closed: usize,
    fetch: Option<usize>,
    /// Whether it has come to a FROM, and no further.
    tables: bool,
    grouping_sets: bool,
    /// Whether it is the list of GROUPING SETS, ROLLUP or CUBE.
    grouping: bool,
    /// A parenthesis was put before its current item.
    enclosing: bool,
    /// Its parentheses are left out.
    dropped: bool,
}

impl Speller<'_> {
    /// Respells the words that come next, if they are one of the clauses that need it.
    fn clause(&mut self) -> bool {
        let (before, next) = (self.before(1), self.input.peek_nth(1));
        if !matches!(self.input.peek(), Some(Token::Word(_))) || *before == Token::Period {
            return false;
        }
        let opens = |ahead| *self.input.peek_nth(ahead) == Token::LParen;
        let (opens_1, opens_2, opens_3) = (opens(1), opens(2), opens(3));
        let begins = matches!(before, Token::EOF | Token::SemiColon);
        let (labels, after_group) = (is(before, "AS"), *before == Token::RParen);
        let starts_table = match before {
            Token::Comma => self.level.tables,
            Token::LParen => self.outer.last().is_some_and(|outer| outer.tables),
            _ => is(before, "FROM JOIN LATERAL UPDATE USING"),
        };
        let tables = self.input.at("FROM") && !is(before, "DISTINCT")
            || self.level.tables && !["SELECT", "WHERE", "GROUP", "ORDER"].iter().any(|word| self.input.at(word));
        let starts_body = begins
            || matches!(before, Token::LParen | Token::RParen)
            || is(before, "UNION INTERSECT EXCEPT ALL DISTINCT FOR EXPLAIN ANALYZE ANALYSE VERBOSE")
            || (labels && self.defining)
            || [2, 4, 6].into_iter().any(|back| is(self.before(back), "INTO") && is(self.before(back + 1), "INSERT"));
        self.level.tables = tables;
        if begins {
            self.defining = self.input.at("CREATE");
        }
        let input = &mut self.input;
        if starts_body && (is_name(next) || is(next, "ONLY")) && input.eat("TABLE") {
            self.push([Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")]);
        } else if labels {
            return false;
        } else if input.eat("ISNULL") {
            self.push(["IS", "NULL"].map(Token::make_keyword));
        } else if !opens_1 && *next != Token::LBracket && input.eat("ARRAY") {
            self.push([Token::LBracket, Token::RBracket]);
        } else if starts_table && is_name(next) && input.eat("ONLY") {
            self.push([Mark::Only.token(""), Token::Period]);
        } else if starts_table && opens_2 && input.eat("ROWS FROM") {
            self.push([Mark::RowsFrom.token("")]);
        } else if matches!(next, Token::Lt | Token::Gt) && input.eat("USING") {
            input.advance();
            self.push([Token::make_keyword(if *next == Token::Lt { "ASC" } else { "DESC" })]);
        } else if let Some(whose) = OVERRIDING.iter().find_map(|(words, whose)| input.eat(words).then_some(whose)) {
            self.output.truncate(self.output.len() - usize::from(after_group));
            self.push([
                if after_group { Token::Comma } else { Token::LParen },
                Mark::Overriding.token(whose),
                Token::RParen,
            ]);
        } else if input.eat("FOR READ ONLY") {
            // Every query is.
        } else if input.eat("GROUP BY ALL") {
            self.push(["GROUP", "BY"].map(Token::make_keyword));
        } else if input.eat("GROUP BY DISTINCT") {
            self.push([Token::make_keyword("GROUP"), Token::make_keyword("BY"), Mark::GroupDistinct.token("")]);
            self.push([Token::Comma]);
        } else if self.level.grouping_sets && opens_2 && input.eat("GROUPING SETS") {
            input.advance();
            self.open(Level { grouping_sets: true, grouping: true, dropped: true, ..Level::default() });
        } else if let Some(fetch) = self.level.fetch.filter(|_| input.eat_any(&["ROWS ONLY", "ROW ONLY"])) {
            self.fetch_first(fetch);
        } else if after_group && (input.at("SEARCH") || input.at("CYCLE")) {
            let mut ahead = input.clone();
            let Ok(clauses) = search_and_cycle(&mut ahead) else { return false };
            self.input = ahead;
            self.push([Token::make_keyword("FROM"), Mark::Search.token(&clauses)]);
        } else {
            return self.exclusion() || self.quantified_like(opens_2, opens_3) || self.column_definitions(opens_1);
        }
        true
    }

    fn token(&mut self) {
        let Some(token) = self.input.advance() else { return };
        if matches!(token, Token::Comma | Token::RParen) && std::mem::take(&mut self.level.enclosing) {
            self.push([Token::RParen]);
        }
        match token {
            Token::Word(word) if is_foreign(word) || self.can_only_name(token) => {
                self.push([Token::Word(Word { keyword: Keyword::NoKeyword, ..word.clone() })]);
            }
            Token::Word(_) => {
                if is(token, "FIRST NEXT") && is(self.before(1), "FETCH") {
                    self.level.fetch = Some(self.output.len() - 1);
                }
                self.push([token.clone()]);
            }
            Token::LParen => {
                let grouping_sets = is(self.before(1), "SETS") && is(self.before(2), "GROUPING");
                let grouping = grouping_sets || is(self.before(1), "ROLLUP CUBE");
                self.push([Token::LParen]);
                self.open(Level { grouping_sets, grouping, ..Level::default() });
            }
            Token::RParen => {
                let inner = std::mem::replace(&mut self.level, self.outer.pop().unwrap_or_default());
                self.level.closed = inner.start;
                self.push((!inner.dropped).then_some(Token::RParen));
                self.enclose_grouping_item();
            }
            Token::SemiColon => {
                (self.level, self.outer) = Default::default();
                self.push([Token::SemiColon]);
            }
            Token::Mul
                if *self.before(1) == Token::Period && matches!(self.before(2), Token::RParen | Token::RBracket) =>
            {
                self.push([Mark::AllFields.token("")]);
            }
            Token::SingleQuotedString(text) => self.string(text.clone()),
            Token::NationalStringLiteral(text) => {
                self.push([Token::make_word("bpchar", None), Token::SingleQuotedString(text.clone())]);
            }
            _ => self.push([token.clone()]),
        }
    }

    /// Whether a word that was just read is a name here, whatever else it can be.
    fn can_only_name(&self, word: &Token) -> bool {
        let base_window = *self.before(1) == Token::LParen && is(self.before(2), "OVER") && !is(word, WINDOW_CLAUSES);
        let no_list = is(word, "ROLLUP CUBE") && self.input.peek() != Some(&Token::LParen);
        *self.before(1) == Token::Period || base_window || no_list
    }

    /// In `ROLLUP ((a + b) / 2)`, sqlparser would take the inner parentheses for the whole item.
    fn enclose_grouping_item(&mut self) {
        let Some(open) = self.level.closed.checked_sub(1).filter(|_| self.level.grouping && !self.level.enclosing)
        else {
            return;
        };
        let starts_item = open == self.level.start || self.output[open - 1].token == Token::Comma;
        if starts_item
            && self.outer.len() <= MAX_NESTING
            && !matches!(self.input.peek(), Some(Token::Comma | Token::RParen))
        {
            self.output.insert(open, TokenWithSpan::new(Token::LParen, self.span));
            self.level.enclosing = true;
        }
    }

    /// A string goes on in one that starts on a later line.
    fn string(&mut self, mut text: String) {
        let mut line = self.span.end.line;
        while let (Some(Token::SingleQuotedString(more)), Some(span)) = (self.input.peek(), self.input.span())
            && span.start.line > line
        {
            text += more;
            line = span.end.line;
            self.input.advance();
        }
        // sqlparser takes a frame's offset that starts with a string for an interval.
        let ends_offset = |ahead| is(self.input.peek_nth(ahead), "PRECEDING FOLLOWING");
        if is(self.before(1), "ROWS RANGE GROUPS BETWEEN AND") && (ends_offset(0) || ends_offset(2)) {
            self.push([Token::LParen, Token::SingleQuotedString(text), Token::RParen]);
        } else {
            self.push([Token::SingleQuotedString(text)]);
        }
    }

    /// `FETCH FIRST` takes only a constant in sqlparser, and no OFFSET after it. LIMIT takes both.
    fn fetch_first(&mut self, fetch: usize) {
        let count = self.output.split_off(fetch + 2);
        self.output.truncate(fetch);
        self.push([Token::make_keyword("LIMIT")]);
        self.push(count.is_empty().then(|| Token::Number("1".to_owned(), false)));
        self.output.extend(count);
        (self.level.fetch, self.level.closed) = (None, 0);
    }

    fn exclusion(&mut self) -> bool {
        const CLAUSES: [&str; 3] = ["EXCLUDE CURRENT ROW", "EXCLUDE GROUP", "EXCLUDE TIES"];
        if !is(self.before(1), "PRECEDING FOLLOWING ROW") || self.outer.is_empty() || self.level.dropped {
            return false;
        }
        let ends = |clause: &str| *self.input.peek_nth(clause.split(' ').count()) == Token::RParen;
        let Some(clause) = CLAUSES.into_iter().find(|clause| self.input.at(clause) && ends(clause)) else {
            return self.input.eat("EXCLUDE NO OTHERS");
        };
        self.input.eat(clause);
        let start = self.level.start;
        let first = Some(&self.output[start..]).filter(|rest| !is(&rest[0].token, WINDOW_CLAUSES));
        let base = first.and_then(|rest| quoted_name(&mut Tokens::new(Cutter::new(""), rest, false)).ok());
        let mark = Mark::Exclude.token(&format!("{clause};{}", base.as_deref().unwrap_or("")));
        self.output.splice(start..start + usize::from(base.is_some()), [TokenWithSpan::new(mark, self.span)]);
        self.level.fetch = None;
        true
    }

    /// `LIKE ANY (...)` is `~~ ANY (...)`.
    fn quantified_like(&mut self, opens_2: bool, opens_3: bool) -> bool {
        let spellings = [
            ("LIKE", Token::DoubleTilde, opens_2, 1),
            ("ILIKE", Token::DoubleTildeAsterisk, opens_2, 1),
            ("NOT LIKE", Token::ExclamationMarkDoubleTilde, opens_3, 2),
            ("NOT ILIKE", Token::ExclamationMarkDoubleTildeAsterisk, opens_3, 2),
        ];
        let found = spellings.into_iter().find(|(words, _, opens, length)| {
            *opens && is(self.input.peek_nth(*length), "ANY ALL SOME") && self.input.eat(words)
        });
        found.map(|(_, operator, ..)| self.push([operator])).is_some()
    }

    /// `f(...) AS (column type, ...)` gets the alias `f`.
    fn column_definitions(&mut self, opens: bool) -> bool {
        let (first, second) = (self.input.peek_nth(2), self.input.peek_nth(3));
        let defines = opens && is_name(first) && !starts_query(first) && matches!(second, Token::Word(_));
        let function = self.level.closed.checked_sub(2).filter(|_| defines && *self.before(1) == Token::RParen);
        let function = function.filter(|_| self.input.eat("AS")).map(|index| self.output[index].token.clone());
        function.map(|function| self.push([Token::make_keyword("AS"), function])).is_some()
    }

    fn before(&self, back: usize) -> &Token {
        self.output.len().checked_sub(back).map_or(&Token::EOF, |index| &self.output[index].token)
    }

    fn push(&mut self, tokens: impl IntoIterator<Item = Token>) {
        self.output.extend(tokens.into_iter().map(|token| TokenWithSpan { token, span: self.span }));
    }

    fn open(&mut self, level: Level) {
        self.outer.push(std::mem::replace(&mut self.level, Level { start: self.output.len(), ..level }));
    }
}

fn quoted_name(tokens: &mut Tokens) -> Result<String> {
    tokens.identifier().map(|name| quote_identifier(&name))
}

/// The text is sent as it is, so it holds nothing but keywords, quoted names and plain constants.
fn search_and_cycle(tokens: &mut Tokens) -> Result<String> {
    let columns = |tokens: &mut Tokens| -> Result<String> {
        let columns = tokens.separated(&Token::Comma, quoted_name)?.join(", ");
        tokens.expect("SET")?;
        Ok(format!("{columns} SET {}", quoted_name(tokens)?))
    };
    let constant = |tokens: &mut Tokens| {
        tokens.next("a constant", |token| match token {
            Token::Number(digits, false) => Some(digits.clone()),
            _ if is(token, "TRUE FALSE NULL") => Some(token.to_string()),
            _ => string_value(token).map(postgres_literal),
        })
    };
    let mut text = String::new();
    if let Some(search) = ["SEARCH DEPTH FIRST BY", "SEARCH BREADTH FIRST BY"].iter().find(|words| tokens.eat(words)) {
        text = format!("{search} {} ", columns(tokens)?);
    }
    if text.is_empty() || tokens.at("CYCLE") {
        tokens.expect("CYCLE")?;
        text += &format!("CYCLE {}", columns(tokens)?);
        if tokens.eat("TO") {
            text += &format!(" TO {}", constant(tokens)?);
            tokens.expect("DEFAULT")?;
            text += &format!(" DEFAULT {}", constant(tokens)?);
        }
        tokens.expect("USING")?;
        text += &format!(" USING {}", quoted_name(tokens)?);
    }
    Ok(text)
}
