//! Respells the tokens that sqlparser would misread, into ones that mean the same to PostgreSQL.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// They start a clause in other databases. To PostgreSQL they are plain names.
const FOREIGN_KEYWORDS: &[Keyword] = &[
    Keyword::ANTI,
    Keyword::ASOF,
    Keyword::CLUSTER,
    Keyword::CONNECT,
    Keyword::DISTRIBUTE,
    Keyword::GLOBAL,
    Keyword::MINUS,
    Keyword::PIVOT,
    Keyword::PREWHERE,
    Keyword::QUALIFY,
    Keyword::SAMPLE,
    Keyword::SEMI,
    Keyword::SETTINGS,
    Keyword::SORT,
    Keyword::START,
    Keyword::TOP,
    Keyword::UNPIVOT,
    Keyword::VIEW,
];

/// It also drops spaces and comments.
pub fn normalize(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut normal: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for TokenWithSpan { mut token, span } in tokens {
        let after = |back: usize| normal.len().checked_sub(back).map(|index| &normal[index].token);
        let after_word = |back, keywords: &[Keyword]| matches!(after(back), Some(Token::Word(word)) if keywords.contains(&word.keyword));
        let mut inserted = None;
        match &mut token {
            Token::Whitespace(_) => continue,
            Token::Word(word) if FOREIGN_KEYWORDS.contains(&word.keyword) => word.keyword = Keyword::NoKeyword,
            // `x ISNULL` would be read as x under another name.
            Token::Word(word)
                if word.quote_style.is_none()
                    && word.value.eq_ignore_ascii_case("isnull")
                    && after(1) != Some(&Token::Period)
                    && !after_word(1, &[Keyword::AS]) =>
            {
                (inserted, token) = (Some(Token::make_keyword("IS")), Token::make_keyword("NULL"));
            }
            // `trim(BOTH FROM x)` trims spaces.
            Token::Word(word)
                if word.keyword == Keyword::FROM
                    && after_word(1, &[Keyword::BOTH, Keyword::LEADING, Keyword::TRAILING])
                    && after_word(3, &[Keyword::TRIM]) =>
            {
                inserted = Some(Token::SingleQuotedString(" ".to_owned()));
            }
            _ => {}
        }
        normal.extend(inserted.into_iter().chain([token]).map(|token| TokenWithSpan { token, span }));
    }
    normal
}
