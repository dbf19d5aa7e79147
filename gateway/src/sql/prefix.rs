//! The operands that sqlparser reads differently from PostgreSQL, or not at all.

use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::{
    CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, UnaryOperator, Value,
};
use super::fold;
use super::forms::{Parsed, XML_FUNCTIONS, eat, form, plain_call, words, xml_function};
use super::keywords::{is, is_name, starts_query};
use super::tokens::string_value;

/// Returns `None`, having taken nothing, for what is left to sqlparser.
pub fn operand(parser: &mut Parser) -> Parsed<Option<Expr>> {
    let [first, second, third, fourth] = parser.peek_tokens_ref().map(|token| &token.token);
    let typed = string_value(if *second == Token::Period { fourth } else { second }).is_some();
    let expr = match first {
        Token::LParen if query_in_parentheses(parser, parser.index()) => {
            parser.advance_token();
            let query = parser.parse_query()?;
            parser.expect_token(&Token::RParen).map(|_| Expr::Subquery(query))?
        }
        Token::LBracket if !in_array(parser) => return parser.expected_ref("an expression", parser.peek_token_ref()),
        // A sign binds tighter than `^`, and any other operator looser than `+`.
        Token::Minus => unary(parser, UnaryOperator::Minus, Precedence::AtTz)?,
        Token::Plus => unary(parser, UnaryOperator::Plus, Precedence::AtTz)?,
        Token::Tilde => unary(parser, UnaryOperator::BitwiseNot, Precedence::PgOther)?,
        Token::AtSign => unary(parser, UnaryOperator::PGAbs, Precedence::PgOther)?,
        Token::PGSquareRoot => unary(parser, UnaryOperator::PGSquareRoot, Precedence::PgOther)?,
        Token::PGCubeRoot => unary(parser, UnaryOperator::PGCubeRoot, Precedence::PgOther)?,
        _ if is(first, "VARIADIC") => {
            parser.advance_token();
            form("VARIADIC", vec![words("VARIADIC"), parser.parse_expr()?])
        }
        _ if is(first, "COLLATION") && is(second, "FOR") && *third == Token::LParen => {
            eat(parser, &["COLLATION FOR"]);
            parser.parse_function(vec![Ident::new("pg_collation_for")].into())?
        }
        _ if !is_name(first) => return Ok(None),
        Token::Word(_) if *second == Token::LParen => return call(parser),
        _ if typed => return parser.maybe_parse(typed_constant),
        // sqlparser would read a column called `interval`, `date` or `trim` as the start of something else.
        _ if !is(second, "PRECISION VARYING WITH WITHOUT") => Expr::Identifier(parser.parse_identifier()?),
        _ => return Ok(None),
    };
    Ok(Some(expr))
}

/// Whether the parentheses that open at `index` hold a query, which may itself start with one in parentheses.
pub fn query_in_parentheses(parser: &Parser, index: usize) -> bool {
    let token = |index: usize| &parser.token_at(index).token;
    let opened = (index..).take_while(|index| *token(*index) == Token::LParen).count();
    let first = token(index + opened);
    if opened == 0 || !starts_query(first) || (is(first, "VALUES") && *token(index + opened + 1) != Token::LParen) {
        return false;
    }
    let (mut at, mut depth, mut lowest) = (index + opened, opened, opened);
    while lowest > 1 {
        match token(at) {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            Token::EOF => return false,
            _ => {}
        }
        at += 1;
        if depth < lowest {
            lowest = depth;
            if *token(at) != Token::RParen && !is(token(at), "UNION INTERSECT EXCEPT ORDER LIMIT OFFSET FETCH") {
                return false;
            }
        }
    }
    true
}

/// Only an array's inner dimensions may leave out the word ARRAY.
fn in_array(parser: &Parser) -> bool {
    let before = |back| &parser.token_at(parser.index().saturating_sub(back)).token;
    parser.index() > 1 && matches!((before(2), before(1)), (_, Token::LBracket) | (Token::RBracket, Token::Comma))
}

fn unary(parser: &mut Parser, op: UnaryOperator, precedence: Precedence) -> Parsed {
    parser.advance_token();
    Ok(Expr::UnaryOp { op, expr: Box::new(parser.parse_subexpr(PostgreSqlDialect {}.prec_value(precedence))?) })
}

fn cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, array: false, format: None }
}

/// `inet '::1'`, of a type that sqlparser does not know.
fn typed_constant(parser: &mut Parser) -> Parsed {
    match parser.parse_data_type()? {
        custom @ DataType::Custom(..) => Ok(cast(Expr::Value(parser.parse_value()?), custom)),
        _ => parser.expected_ref("another type", parser.peek_token_ref()),
    }
}

fn call(parser: &mut Parser) -> Parsed<Option<Expr>> {
    let first = &parser.peek_token_ref().token;
    if !is(first, "interval make_interval substring trim") && !is(first, XML_FUNCTIONS) {
        return Ok(None);
    }
    let name = parser.parse_identifier()?;
    let expr = match fold(&name).as_str() {
        "make_interval" => by_position(parser.parse_function(vec![name].into())?),
        "interval" => {
            let data_type = DataType::Interval { fields: None, precision: parser.parse_optional_precision()? };
            cast(Expr::value(Value::SingleQuotedString(parser.parse_literal_string()?)), data_type)
        }
        other => {
            parser.advance_token();
            match other {
                "substring" => substring(parser)?,
                "trim" => trim(parser)?,
                _ => xml_function(other, parser)?,
            }
        }
    };
    Ok(Some(expr))
}

fn substring(parser: &mut Parser) -> Parsed {
    let text = parser.parse_expr()?;
    let after = |parser: &mut Parser, word| eat(parser, &[word]).map(|_| parser.parse_expr()).transpose();
    let mut rest = Vec::new();
    if parser.consume_token(&Token::Comma) {
        rest = parser.parse_comma_separated(Parser::parse_expr)?;
    } else if let Some(pattern) = after(parser, "SIMILAR")? {
        rest.extend([pattern].into_iter().chain(after(parser, "ESCAPE")?));
    } else {
        let (early, from, late) = (after(parser, "FOR")?, after(parser, "FROM")?, after(parser, "FOR")?);
        parser.expect_token(&Token::RParen)?;
        let (substring_from, substring_for) = (from.map(Box::new), early.or(late).map(Box::new));
        return Ok(Expr::Substring {
            expr: Box::new(text),
            substring_from,
            substring_for,
            special: false,
            shorthand: false,
        });
    }
    parser.expect_token(&Token::RParen)?;
    Ok(plain_call(Ident::new("substring"), [text].into_iter().chain(rest)))
}

fn trim(parser: &mut Parser) -> Parsed {
    let function = match eat(parser, &["LEADING", "TRAILING", "BOTH"]) {
        Some("LEADING") => "ltrim",
        Some("TRAILING") => "rtrim",
        _ => "btrim",
    };
    eat(parser, &["FROM"]);
    let mut arguments = parser.parse_comma_separated(Parser::parse_expr)?;
    if eat(parser, &["FROM"]).is_some() {
        arguments.insert(0, parser.parse_expr()?);
    }
    parser.expect_token(&Token::RParen)?;
    Ok(plain_call(Ident::new(function), arguments))
}

/// `make_interval(days => 1)` with all its arguments in their order. A faulty call is left as it is.
fn by_position(call: Expr) -> Expr {
    const NAMES: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];
    let Expr::Function(Function { name, args: FunctionArguments::List(list), filter: None, over: None, .. }) = &call
    else {
        return call;
    };
    let (mut values, mut named) = ([None; NAMES.len()], false);
    for (index, argument) in list.args.iter().enumerate() {
        let (place, value) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if !named => (Some(index), value),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                named = true;
                (NAMES.iter().position(|known| *known == fold(name)), value)
            }
            _ => return call,
        };
        if place.and_then(|place| values.get_mut(place)).is_none_or(|slot| slot.replace(value).is_some()) {
            return call;
        }
    }
    let zero = Expr::value(Value::Number("0".to_owned(), false));
    plain_call(Ident::new(name.to_string()), values.map(|value| value.unwrap_or(&zero).clone()))
}
