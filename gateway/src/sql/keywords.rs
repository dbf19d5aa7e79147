//! What PostgreSQL's grammar lets each keyword be.

use std::collections::HashSet;
use std::sync::LazyLock;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Word};

/// These cannot name a column, and need quotes to be a table's alias.
pub const RESERVED: &str = "
    all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate collation
    column concurrently constraint create cross current_catalog current_date current_role current_schema current_time
    current_timestamp current_user default deferrable desc distinct do else end except false fetch for foreign freeze
    from full grant group having ilike in initially inner intersect into is isnull join lateral leading left like limit
    localtime localtimestamp natural not notnull null offset on only or order outer overlaps placing primary references
    returning right select session_user similar some symmetric table tablesample then to trailing true union unique user
    using variadic verbose when where window with";

/// These can name a result column only after AS.
const LABELS_AFTER_AS: &str = "
    array as char character create day except fetch filter for from grant group having hour intersect into isnull limit
    minute month notnull offset on order over overlaps precision returning second to union varying where window with
    within without year";

/// They mean something in other databases' queries. To PostgreSQL they are plain names.
const FOREIGN: &str = "
    anti apply asof cluster connect convert distribute div format global ignore json_table match match_condition
    match_recognize member minus openjson pivot prewhere qualify regexp respect rlike safe_cast sample semi settings sort
    start straight_join struct top try_cast unpivot value view xor";

macro_rules! word_list {
    ($($name:ident: $list:ident,)*) => {
        $(pub fn $name(word: &Word) -> bool {
            static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| $list.split_whitespace().collect());
            word.quote_style.is_none() && WORDS.contains(word.value.to_ascii_lowercase().as_str())
        })*
    };
}

word_list! {
    is_reserved: RESERVED,
    needs_as: LABELS_AFTER_AS,
    is_foreign: FOREIGN,
}

/// Whether the token is one of these words, which are separated by spaces.
pub fn is(token: &Token, words: &str) -> bool {
    matches!(token, Token::Word(word)
        if word.quote_style.is_none() && words.split(' ').any(|one| word.value.eq_ignore_ascii_case(one)))
}

pub fn is_name(token: &Token) -> bool {
    matches!(token, Token::Word(word) if !is_reserved(word))
}

pub fn starts_query(token: &Token) -> bool {
    matches!(token, Token::Word(Word { keyword: Keyword::SELECT | Keyword::WITH | Keyword::VALUES, .. }))
}

/// These are not reserved, but cannot name a function or a type.
const QUOTED: &str = "
    between bigint bit boolean char character coalesce dec decimal exists extract float greatest grouping inout int
    integer interval least national nchar none normalize nullif numeric out overlay position precision real row setof
    smallint substring time timestamp treat trim values varchar xmlattributes xmlconcat xmlelement xmlexists xmlforest
    xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable";

/// A name as PostgreSQL prints it.
pub fn quote_ident(name: &str) -> String {
    let is_keyword = RESERVED.split_whitespace().chain(QUOTED.split_whitespace()).any(|keyword| keyword == name);
    if is_keyword { fedgate_api::quote_identifier(name) } else { fedgate_api::quote_if_needed(name) }
}
