//! sqlparser's PostgreSQL dialect, corrected where it reads a query differently from PostgreSQL.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{infix, keywords, prefix};
use crate::compute::checkpoint;

/// How often, on average, the parser may start an operand for each token.
const TRIES_PER_TOKEN: usize = 32;
/// In bytes of text.
const MAX_COPIED: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct GatewayDialect {
    operands_left: Cell<usize>,
    copied: Cell<usize>,
    has_natural_join: bool,
    parses: bool,
}

impl GatewayDialect {
    /// For parsing these tokens. The default is for the tokenizer only.
    pub fn for_tokens(tokens: &[TokenWithSpan]) -> Self {
        let has_natural_join = tokens.iter().any(|token| keywords::is(&token.token, "NATURAL"));
        Self {
            operands_left: Cell::new((tokens.len() + 1) * TRIES_PER_TOKEN),
            copied: Cell::new(0),
            has_natural_join,
            parses: true,
        }
    }

    /// Accounts for copies of an expression, which nesting can make exponential.
    pub fn copy(&self, expr: &Expr, times: usize) -> Result<(), ParserError> {
        self.copied.set(self.copied.get().saturating_add(expr.to_string().len().saturating_mul(times)));
        if self.copied.get() > MAX_COPIED { Err(ParserError::RecursionLimitExceeded) } else { Ok(()) }
    }

    /// sqlparser tries several readings of some forms, at every level of nesting, which can take exponential time.
    fn start_operand(&self) -> Result<(), ParserError> {
        self.operands_left.set(self.operands_left.get().saturating_sub(1));
        if self.operands_left.get() == 0 || checkpoint().is_err() {
            Err(ParserError::RecursionLimitExceeded)
        } else {
            Ok(())
        }
    }
}

macro_rules! as_postgres {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $result:ty;)* @flags $($flag:ident)*) => {
        $(fn $name(&self, $($argument: $ty),*) -> $result { PostgreSqlDialect {}.$name($($argument),*) })*
        $(fn $flag(&self) -> bool { PostgreSqlDialect {}.$flag() })*
    };
}

impl Dialect for GatewayDialect {
    fn dialect(&self) -> TypeId {
        TypeId::of::<PostgreSqlDialect>()
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.start_operand().and_then(|()| prefix::operand(parser)).transpose()
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        infix::operation(self, parser, left, precedence).transpose()
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        infix::precedence(parser).map(Ok).or_else(|| PostgreSqlDialect {}.get_next_precedence(parser))
    }

    /// In this and the next, the parser has just taken the word.
    fn is_column_alias(&self, _keyword: &Keyword, parser: &mut Parser) -> bool {
        matches!(&parser.get_current_token().token, Token::Word(word) if !keywords::needs_as(word))
    }

    fn is_table_alias(&self, _keyword: &Keyword, parser: &mut Parser) -> bool {
        let (word, [next, after]) =
            (&parser.get_current_token().token, parser.peek_tokens_ref().map(|next| &next.token));
        let assigns = *next == Token::LParen || matches!(after, Token::Eq | Token::Period | Token::LBracket);
        keywords::is_name(word) && !(keywords::is(word, "SET") && assigns)
    }

    /// Otherwise it reads `a JOIN b JOIN c ON ... ON ...`, but would also nest the join that follows a natural one.
    fn supports_left_associative_joins_without_parens(&self) -> bool {
        self.has_natural_join
    }

    /// The tokenizer misreads some of their operators. `operators.rs` puts those together instead.
    fn supports_geometric_types(&self) -> bool {
        self.parses
    }

    fn supports_named_fn_args_with_assignment_operator(&self) -> bool {
        true
    }

    /// For [`super::Mark::Search`].
    fn supports_from_first_insert(&self) -> bool {
        true
    }

    as_postgres! {
        is_delimited_identifier_start(character: char) -> bool;
        is_identifier_start(character: char) -> bool;
        is_identifier_part(character: char) -> bool;
        is_reserved_for_identifier(keyword: Keyword) -> bool;
        prec_value(precedence: Precedence) -> u8;
        @flags allow_extract_custom allow_extract_single_quotes supports_array_typedef_with_brackets
            supports_bitwise_shift_operators supports_comma_separated_trim supports_empty_projections
            supports_filter_during_aggregation supports_group_by_expr supports_insert_table_alias
            supports_interval_options supports_nested_comments supports_notnull_operator
            supports_string_escape_constant supports_unicode_string_literal supports_xml_expressions
    }
}
