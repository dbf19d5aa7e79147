//! Cuts runs of operator characters into operators as PostgreSQL does. sqlparser's tokenizer would take `a>-1` for one
//! operator and `a @@@ b` for two.

use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

const STANDARD: &str = "+-*/<>=";
const OTHERS: &str = "~!@#%^&|`?";

/// The token's text, if it is an operator and cannot start a comment.
pub fn symbol(token: &Token) -> Option<String> {
    if matches!(token, Token::Word(_) | Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_)) {
        return None;
    }
    let text = token.to_string();
    let plain = text.chars().all(|character| STANDARD.contains(character) || OTHERS.contains(character));
    (plain && !opens_comment(&text)).then_some(text)
}

/// Whether a source would read a part of this operator as the start of a comment.
pub fn opens_comment(symbol: &str) -> bool {
    symbol.contains("--") || symbol.contains("/*")
}

/// It also drops spaces and comments.
pub fn recut(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut cut, mut tokens) = (Vec::with_capacity(tokens.len()), tokens.into_iter().peekable());
    while let Some(first) = tokens.next() {
        let Some(mut run) = symbol(&first.token) else {
            cut.extend((!matches!(first.token, Token::Whitespace(_))).then_some(first));
            continue;
        };
        let mut span = first.span;
        while let Some(more) = tokens.peek().and_then(|next| symbol(&next.token)) {
            run += &more;
            span.end = tokens.next().map_or(span.end, |last| last.span.end);
        }
        // Signs at the end belong to the operand, unless the operator has a character that standard SQL's do not.
        let standard = run.chars().all(|character| STANDARD.contains(character));
        let (head, signs) = run.split_at(if standard { run.trim_end_matches(['+', '-']).len() } else { run.len() });
        let signs = signs.chars().map(|sign| if sign == '+' { Token::Plus } else { Token::Minus });
        let operators = (!head.is_empty()).then(|| operator(head)).into_iter().chain(signs);
        cut.extend(operators.map(|token| TokenWithSpan { token, span }));
    }
    cut
}

fn operator(symbol: &str) -> Token {
    let known = Tokenizer::new(&PostgreSqlDialect {}, &format!("{symbol} ")).tokenize().unwrap_or_default();
    let known = known.into_iter().next().filter(|token| !matches!(token, Token::DoubleEq | Token::Spaceship));
    known.filter(|token| token.to_string() == symbol).unwrap_or_else(|| Token::CustomBinaryOperator(symbol.to_owned()))
}
