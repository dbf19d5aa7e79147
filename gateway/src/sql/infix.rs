//! The operators that sqlparser ranks or reads differently from PostgreSQL.

use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::{BinaryOperator, Expr, Ident, UnaryOperator};
use super::dialect::GatewayDialect;
use super::forms::{Parsed, arguments, eat, form, nested, plain_call, words};
use super::keywords::is;
use super::operators::symbol;
use super::prefix::query_in_parentheses;

/// `None` where sqlparser is right.
pub fn precedence(parser: &Parser) -> Option<u8> {
    let [first, second] = parser.peek_tokens_ref().map(|token| &token.token);
    let other = PostgreSqlDialect {}.prec_value(Precedence::PgOther);
    match first {
        Token::Tilde
        | Token::TildeAsterisk
        | Token::DoubleTilde
        | Token::DoubleTildeAsterisk
        | Token::ExclamationMarkTilde
        | Token::ExclamationMarkTildeAsterisk
        | Token::ExclamationMarkDoubleTilde
        | Token::ExclamationMarkDoubleTildeAsterisk => Some(other),
        Token::Word(word) => match word.keyword {
            Keyword::OPERATOR => Some(if *second == Token::LParen { other } else { 0 }),
            Keyword::SIMILAR if !is(second, "TO") => Some(0),
            Keyword::NOT if is(second, "NULL") => Some(0),
            Keyword::USING if symbol(second).is_some() => Some(1),
            _ => None,
        },
        _ => None,
    }
}

/// Returns `None`, having taken nothing, for what is left to sqlparser.
pub fn operation(dialect: &GatewayDialect, parser: &mut Parser, left: &Expr, precedence: u8) -> Parsed<Option<Expr>> {
    const PHRASES: &[&str] = &[
        "COLLATE",
        "IS DISTINCT FROM",
        "IS NOT DISTINCT FROM",
        "IS DOCUMENT",
        "IS NOT DOCUMENT",
        "BETWEEN SYMMETRIC",
        "NOT BETWEEN SYMMETRIC",
        "BETWEEN ASYMMETRIC",
        "NOT BETWEEN ASYMMETRIC",
        "OVERLAPS",
        "OPERATOR",
        "USING",
    ];
    let copy = || Box::new(left.clone());
    let Some(phrase) = eat(parser, PHRASES) else {
        let [first, second, third] = parser.peek_tokens_ref().map(|token| &token.token);
        if is(second, "ANY ALL SOME") && *third == Token::LParen && symbol(first).is_some() {
            return next_symbol(parser).and_then(|symbol| quantified(parser, copy(), &symbol)).map(Some);
        }
        return list_of_subqueries(parser, left);
    };
    let negated = phrase.starts_with("NOT");
    Ok(Some(match phrase {
        "COLLATE" => Expr::Collate { expr: copy(), collation: parser.parse_object_name(false)? },
        "IS DISTINCT FROM" => Expr::IsDistinctFrom(copy(), Box::new(parser.parse_subexpr(precedence)?)),
        "IS NOT DISTINCT FROM" => Expr::IsNotDistinctFrom(copy(), Box::new(parser.parse_subexpr(precedence)?)),
        "IS DOCUMENT" | "IS NOT DOCUMENT" => form(phrase, vec![*copy(), words(phrase)]),
        "USING" => form("ORDER BY ... USING", vec![*copy(), words(phrase), words(next_symbol(parser)?)]),
        "OVERLAPS" => {
            let right = parser.parse_subexpr(precedence)?;
            let ends = period(left).zip(period(&right)).map(|(first, second)| [first, second].concat());
            let Some(ends) = ends else {
                return parser.expected_ref("two values on each side", parser.peek_token_ref());
            };
            plain_call(Ident::new("overlaps"), ends.into_iter().cloned())
        }
        "OPERATOR" => {
            parser.expect_token(&Token::LParen)?;
            let schema = match parser.peek_nth_token_ref(1).token {
                Token::Period => Some(super::fold(&parser.parse_identifier()?)).inspect(|_| parser.advance_token()),
                _ => None,
            };
            let symbol = next_symbol(parser)?;
            parser.expect_token(&Token::RParen)?;
            let op = match schema {
                Some(schema) if schema != "pg_catalog" => BinaryOperator::PGCustomBinaryOperator(vec![schema, symbol]),
                _ if is(&parser.peek_token_ref().token, "ANY ALL SOME") => {
                    return quantified(parser, Box::new(nested(*copy())), &symbol).map(|test| Some(nested(test)));
                }
                _ => operator(&symbol),
            };
            let right = Box::new(nested(parser.parse_subexpr(precedence)?));
            nested(Expr::BinaryOp { left: Box::new(nested(*copy())), op, right })
        }
        _ if phrase.ends_with("ASYMMETRIC") => parser.parse_between(*copy(), negated)?,
        _ => {
            let one_way = parser.parse_between(*copy(), false)?;
            dialect.copy(&one_way, 1)?;
            let mut other_way = one_way.clone();
            if let Expr::Between { low, high, .. } = &mut other_way {
                std::mem::swap(low, high);
            }
            let either =
                nested(Expr::BinaryOp { left: one_way.into(), op: BinaryOperator::Or, right: other_way.into() });
            if negated { nested(Expr::UnaryOp { op: UnaryOperator::Not, expr: either.into() }) } else { either }
        }
    }))
}

fn period(row: &Expr) -> Option<Vec<&Expr>> {
    let ends = if let Expr::Tuple(ends) = row { Some(ends.iter().collect()) } else { arguments(row, "row") };
    ends.filter(|ends| ends.len() == 2)
}

/// `IN ((SELECT 1), 2)`, whose first item sqlparser would take for all there is.
fn list_of_subqueries(parser: &mut Parser, left: &Expr) -> Parsed<Option<Expr>> {
    let open = parser.index() + 1 + usize::from(parser.peek_keyword(Keyword::NOT));
    let token = |index| &parser.token_at(index).token;
    let starts_nested = is(token(open - 1), "IN") && [token(open), token(open + 1)] == [&Token::LParen; 2];
    if !starts_nested || query_in_parentheses(parser, open) {
        return Ok(None);
    }
    let negated = eat(parser, &["IN", "NOT IN"]) != Some("IN");
    parser.expect_token(&Token::LParen)?;
    let list = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Some(Expr::InList { expr: Box::new(left.clone()), list, negated }))
}

/// From ANY, ALL or SOME on.
fn quantified(parser: &mut Parser, left: Box<Expr>, symbol: &str) -> Parsed {
    let all = eat(parser, &["ANY", "ALL", "SOME"]) == Some("ALL");
    let is_query = query_in_parentheses(parser, parser.index());
    parser.expect_token(&Token::LParen)?;
    let right = Box::new(if is_query { Expr::Subquery(parser.parse_query()?) } else { parser.parse_expr()? });
    parser.expect_token(&Token::RParen)?;
    let compare_op = operator(symbol);
    Ok(if all {
        Expr::AllOp { left, compare_op, right }
    } else {
        Expr::AnyOp { left, compare_op, right, is_some: false }
    })
}

fn operator(symbol: &str) -> BinaryOperator {
    use BinaryOperator as B;
    let known = [B::Eq, B::NotEq, B::Lt, B::LtEq, B::Gt, B::GtEq, B::Plus, B::Minus, B::Multiply, B::Divide, B::Modulo];
    let patterns = [B::PGLikeMatch, B::PGILikeMatch, B::PGNotLikeMatch, B::PGNotILikeMatch, B::StringConcat];
    let regexes = [B::PGRegexMatch, B::PGRegexIMatch, B::PGRegexNotMatch, B::PGRegexNotIMatch];
    let mut all = known.into_iter().chain(patterns).chain(regexes);
    all.find(|known| known.to_string() == symbol).unwrap_or_else(|| B::Custom(symbol.to_owned()))
}

fn next_symbol(parser: &mut Parser) -> Parsed<String> {
    let token = parser.next_token();
    symbol(&token.token).map_or_else(|| parser.expected("an operator", token), Ok)
}
