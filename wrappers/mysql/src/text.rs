//! Names and constants in MySQL's SQL, and the pieces of a statement that somebody else wrote.

use fedgate_api::TableName;

pub fn name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn table(table: &TableName) -> String {
    format!("{}.{}", name(&table.schema), name(&table.name))
}

pub fn names<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(|own| name(own))).join(", ")
}

/// It means the same under every `sql_mode`.
pub fn literal(text: &str) -> String {
    match text.contains(|letter: char| letter == '\\' || letter.is_control()) {
        true => format!("_utf8mb4 {}", bytes(text.as_bytes())),
        false => format!("'{}'", text.replace('\'', "''")),
    }
}

pub fn bytes(bytes: &[u8]) -> String {
    format!("X'{}'", hex::encode(bytes))
}

/// The condition that a row of `information_schema` is about the table. The first two tests spare the source a search,
/// and ignore case.
pub fn is_about(table: &TableName, [schema, name]: [&str; 2]) -> String {
    let (own_schema, own_name) = (literal(&table.schema), literal(&table.name));
    format!(
        "{schema} = {own_schema} AND {name} = {own_name} \
         AND (@@lower_case_table_names > 0 OR CAST(CONCAT({schema}, {name}) AS BINARY) = CONCAT({own_schema}, {own_name}))"
    )
}

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    /// With its quotes.
    Name(&'a str),
    Text(&'a str),
    Comment(&'a str),
    Word(&'a str),
    /// One character, which may be a space.
    Other(&'a str),
}

impl<'a> Token<'a> {
    pub fn text(self) -> &'a str {
        let (Self::Name(text) | Self::Text(text) | Self::Comment(text) | Self::Word(text) | Self::Other(text)) = self;
        text
    }
}

/// Together they are the whole text.
pub fn tokens(mut rest: &str) -> impl Iterator<Item = Token<'_>> {
    let is_letter = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '$');
    std::iter::from_fn(move || {
        let through = |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let has_dashes = || matches!(rest.as_bytes(), [b'-', b'-'] | [b'-', b'-', ..=b' ' | 0x7f, ..]);
        let token = match rest.chars().next()? {
            '`' => Token::Name(&rest[..quoted_length(rest)]),
            '\'' | '"' => Token::Text(&rest[..quoted_length(rest)]),
            _ if rest.starts_with("/*") => Token::Comment(&rest[..through(2, "*/")]),
            _ if rest.starts_with('#') || has_dashes() => Token::Comment(&rest[..through(1, "\n")]),
            first if is_letter(first) => Token::Word(&rest[..rest.find(|own| !is_letter(own)).unwrap_or(rest.len())]),
            first => Token::Other(&rest[..first.len_utf8()]),
        };
        rest = &rest[token.text().len()..];
        Some(token)
    })
}

fn quoted_length(text: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(byte) = bytes.get(at) {
        match (*byte == bytes[0], bytes.get(at + 1) == Some(&bytes[0])) {
            (true, false) => return at + 1,
            (true, true) => at += 2,
            _ => at += if *byte == b'\\' && bytes[0] != b'`' { 2 } else { 1 },
        }
    }
    text.len()
}

/// What a quoted name or text stands for.
pub fn unquoted(quoted: &str) -> String {
    let (mut letters, mut text) = (quoted.chars(), String::new());
    let (quote, _) = (letters.next(), letters.next_back());
    while let Some(letter) = letters.next() {
        text.extend(match letter {
            _ if Some(letter) == quote => letters.next(),
            '\\' if quote != Some('`') => letters.next().map(|next| match next {
                'n' => '\n',
                'r' => '\r',
                _ => next,
            }),
            _ => Some(letter),
        });
    }
    text
}
