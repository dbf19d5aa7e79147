//! sqlparser's PostgreSQL dialect, corrected where it reads a query differently from PostgreSQL.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::compute::checkpoint;

/// How often, on average, the parser may start an operand for each token.
const TRIES_PER_TOKEN: usize = 32;

#[derive(Debug, Default)]
pub struct GatewayDialect {
    operands_left: Cell<usize>,
}

impl GatewayDialect {
    /// For parsing that many tokens. The default is for the tokenizer only.
    pub fn for_tokens(count: usize) -> Self {
        Self { operands_left: Cell::new(count * TRIES_PER_TOKEN) }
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

    /// sqlparser would read `a IS DISTINCT FROM b AND c` as `a IS DISTINCT FROM (b AND c)`, and takes no COLLATE
    /// after a cast.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        if parser.parse_keyword(Keyword::COLLATE) {
            return Some(
                parser
                    .parse_object_name(false)
                    .map(|collation| Expr::Collate { expr: Box::new(left.clone()), collation }),
            );
        }
        let node = if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::NOT, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        Some(parser.parse_subexpr(precedence).map(|right| node(Box::new(left.clone()), Box::new(right))))
    }

    /// sqlparser tries several readings of some forms, at every level of nesting, which can take exponential time.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        // It would also drop the precision of `INTERVAL (0) '1.6 s'`.
        if parser.peek_keyword(Keyword::INTERVAL) && parser.peek_nth_token_ref(1).token == Token::LParen {
            return Some(parser.expected("a string, with any precision given in a cast", parser.peek_nth_token(1)));
        }
        self.operands_left.set(self.operands_left.get().saturating_sub(1));
        (self.operands_left.get() == 0 || checkpoint().is_err()).then_some(Err(ParserError::RecursionLimitExceeded))
    }

    as_postgres! {
        is_delimited_identifier_start(character: char) -> bool;
        is_identifier_start(character: char) -> bool;
        is_identifier_part(character: char) -> bool;
        is_custom_operator_part(character: char) -> bool;
        is_reserved_for_identifier(keyword: Keyword) -> bool;
        get_next_precedence(parser: &Parser) -> Option<Result<u8, ParserError>>;
        prec_value(precedence: Precedence) -> u8;
        @flags allow_extract_custom allow_extract_single_quotes supports_array_typedef_with_brackets
            supports_bitwise_shift_operators supports_comma_separated_trim supports_empty_projections
            supports_filter_during_aggregation supports_geometric_types supports_group_by_expr supports_interval_options
            supports_nested_comments supports_notnull_operator
            supports_string_escape_constant supports_unicode_string_literal supports_xml_expressions
    }
}
