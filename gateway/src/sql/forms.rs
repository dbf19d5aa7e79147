//! Builds the nodes that sqlparser does not, and reads the XML functions, whose arguments have keywords among them.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use fedgate_api::quote_identifier;

use super::ast::{
    DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, Query,
    visit_expressions_mut,
};
use super::dialect::GatewayDialect;
use super::keywords::is;
use super::{Mark, fold, function_name};

pub type Parsed<T = Expr> = Result<T, ParserError>;

pub fn plain_call(name: Ident, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: vec![name].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// The arguments of a call that has nothing but positional ones.
pub fn arguments<'a>(expr: &'a Expr, function: &str) -> Option<Vec<&'a Expr>> {
    let Expr::Function(Function { name, args: FunctionArguments::List(list), filter: None, over: None, .. }) = expr
    else {
        return None;
    };
    let plain = |argument: &'a FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
        _ => None,
    };
    function_name(name).is_ok_and(|name| name == function).then(|| list.args.iter().map(plain).collect())?
}

/// An expression for which sqlparser has no node. The relay writes its pieces, expressions and [`words`], in a row.
pub fn form(name: &str, pieces: Vec<Expr>) -> Expr {
    Expr::Prefixed { prefix: Ident::new(name), value: Box::new(Expr::Tuple(pieces)) }
}

pub fn form_pieces(expr: &Expr) -> Option<&[Expr]> {
    match expr {
        Expr::Prefixed { value, .. } if let Expr::Tuple(pieces) = &**value => Some(pieces),
        _ => None,
    }
}

pub fn words(text: impl Into<String>) -> Expr {
    Expr::Identifier(Ident::new(format!("{}: {}", Mark::Words.name(), text.into())))
}

pub fn nested(expr: Expr) -> Expr {
    Expr::Nested(Box::new(expr))
}

/// Takes the first of the phrases that comes next.
pub fn eat<'a>(parser: &mut Parser, phrases: &[&'a str]) -> Option<&'a str> {
    let comes =
        |phrase: &&str| phrase.split(' ').zip(0..).all(|(word, at)| is(&parser.peek_nth_token_ref(at).token, word));
    let phrase = phrases.iter().copied().find(comes)?;
    phrase.split(' ').for_each(|_| parser.advance_token());
    Some(phrase)
}

fn expect(parser: &mut Parser, phrases: &[&str]) -> Parsed {
    eat(parser, phrases)
        .map_or_else(|| parser.expected_ref(&phrases.join(" or "), parser.peek_token_ref()), |phrase| Ok(words(phrase)))
}

fn label(parser: &mut Parser) -> Parsed {
    Ok(words(quote_identifier(&fold(&parser.parse_identifier()?))))
}

pub const XML_FUNCTIONS: &str =
    "xmlattributes xmlcast xmlelement xmlexists xmlforest xmlparse xmlpi xmlquery xmlroot xmlserialize";

/// From after the opening parenthesis.
pub fn xml_function(mut name: &str, parser: &mut Parser) -> Parsed {
    let mut pieces = vec![words(format!("{name}("))];
    match name {
        "xmlelement" | "xmlpi" => {
            pieces.extend([expect(parser, &["NAME"])?, label(parser)?]);
            while parser.consume_token(&Token::Comma) {
                pieces.extend([words(","), parser.parse_expr()?]);
            }
        }
        "xmlparse" => {
            pieces.extend([expect(parser, &["DOCUMENT", "CONTENT"])?, parser.parse_expr()?]);
            pieces.extend(eat(parser, &["PRESERVE WHITESPACE", "STRIP WHITESPACE"]).map(words));
        }
        "xmlserialize" => {
            pieces.extend([expect(parser, &["DOCUMENT", "CONTENT"])?, parser.parse_expr()?, expect(parser, &["AS"])?]);
            use DataType::{Char, Character, CharacterVarying, Text, Varchar};
            match parser.parse_data_type()? {
                ty @ (Text | Varchar(_) | CharacterVarying(_) | Char(_) | Character(_)) => {
                    pieces.push(words(ty.to_string()))
                }
                _ => return parser.expected_ref("text, varchar or char", parser.get_current_token()),
            }
        }
        "xmlcast" => {
            pieces.extend([parser.parse_expr()?, expect(parser, &["AS"])?]);
            pieces.push(words(parser.parse_data_type()?.to_string()));
        }
        "xmlexists" | "xmlquery" => {
            pieces.push(parser.parse_expr()?);
            if name == "xmlexists" || is(&parser.peek_token_ref().token, "PASSING") {
                pieces.push(expect(parser, &["PASSING BY REF", "PASSING BY VALUE", "PASSING"])?);
                labelled(parser, &["BY REF", "BY VALUE"], &mut pieces)?;
            }
            if name == "xmlquery" {
                eat(parser, &["RETURNING SEQUENCE BY REF", "RETURNING SEQUENCE"]);
                eat(parser, &["EMPTY ON EMPTY"]);
            } else if pieces.len() > 4 {
                name = "XMLEXISTS with variables";
            }
        }
        "xmlroot" => {
            pieces.extend([parser.parse_expr()?, words(",")]);
            parser.expect_token(&Token::Comma)?;
            pieces.push(expect(parser, &["VERSION"])?);
            pieces.push(eat(parser, &["NO VALUE"]).map_or_else(|| parser.parse_expr(), |phrase| Ok(words(phrase)))?);
            if parser.consume_token(&Token::Comma) {
                pieces
                    .extend([words(","), expect(parser, &["STANDALONE YES", "STANDALONE NO VALUE", "STANDALONE NO"])?]);
            }
        }
        _ => labelled(parser, &[], &mut pieces)?,
    }
    parser.expect_token(&Token::RParen)?;
    pieces.push(words(")"));
    Ok(form(name, pieces))
}

/// Values that may have a name after AS, and then one of the `idle` phrases.
fn labelled(parser: &mut Parser, idle: &[&str], pieces: &mut Vec<Expr>) -> Parsed<()> {
    loop {
        pieces.push(parser.parse_expr()?);
        if eat(parser, &["AS"]).is_some() {
            pieces.extend([words("AS"), label(parser)?]);
        }
        eat(parser, idle);
        if !parser.consume_token(&Token::Comma) {
            return Ok(());
        }
        pieces.push(words(","));
    }
}

/// Within GROUPING SETS, sqlparser takes ROLLUP and CUBE for functions. They become the sets that they stand for.
pub fn flatten_grouping_sets(query: &mut Query, dialect: &GatewayDialect) -> Parsed<()> {
    let flow = visit_expressions_mut(query, |expr| {
        let Expr::GroupingSets(sets) = expr else { return ControlFlow::Continue(()) };
        for set in std::mem::take(sets) {
            let items = |function| set.first().filter(|_| set.len() == 1).and_then(|only| arguments(only, function));
            let (rollup, cube) = (items("rollup"), items("cube"));
            let Some(items) = rollup.as_ref().or(cube.as_ref()) else {
                sets.push(set);
                continue;
            };
            let count = if cube.is_some() { 2_usize.saturating_pow(items.len() as u32) } else { items.len() + 1 };
            if let Err(error) = dialect.copy(&set[0], count) {
                return ControlFlow::Break(error);
            }
            sets.extend((0..count).rev().map(|choice| {
                let chosen = |index: &usize| if cube.is_some() { choice >> index & 1 == 1 } else { *index < choice };
                let parts = |index: usize| match items[index] {
                    Expr::Tuple(parts) => parts.clone(),
                    other => vec![other.clone()],
                };
                (0..items.len()).filter(chosen).flat_map(parts).collect()
            }));
        }
        ControlFlow::Continue(())
    });
    flow.break_value().map_or(Ok(()), Err)
}
