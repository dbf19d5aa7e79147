//! Reads a path's expressions. What a word or a `*` means depends on where it stands, so there are no tokens.

use std::sync::Arc;

use fedgate_api::types::Xml;
use fedgate_api::{Comparison, Error, Result, SqlState};

use super::functions::signature;
use super::items::leading_number;
use super::{Expr, Item, Language, Namespaces, Operator};
use crate::compute::checkpoint;
use crate::engine::ops::xml::names::XML_NAMESPACE;
use crate::engine::refusal;

/// Of parentheses, predicates, calls and constructors. Reading and evaluating recurse along them.
const MAX_DEPTH: usize = 100;
const MAX_BYTES: usize = 1 << 20;

/// By rank, the loosest first. A sign binds between the last two.
const OPERATORS: [&[(&str, Operator)]; 7] = {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    use Operator::{And, Calculate, Compare, Or, Union};
    [
        &[("or", Or)],
        &[("and", And)],
        &[("=", Compare(Equal)), ("!=", Compare(NotEqual))],
        &[("<=", Compare(LessOrEqual)), (">=", Compare(GreaterOrEqual)), ("<", Compare(Less)), (">", Compare(Greater))],
        &[("+", Calculate(|a, b| a + b)), ("-", Calculate(|a, b| a - b))],
        &[("*", Calculate(|a, b| a * b)), ("div", Calculate(|a, b| a / b)), ("mod", Calculate(|a, b| a % b))],
        &[("|", Union)],
    ]
};
const UNION: usize = OPERATORS.len() - 1;

/// A syntax error at or just after one of these is a part of XQuery that is lacking here.
const BEYOND: &str = "attribute cast castable comment copy declare document element eq every except for ge gt idiv if \
    instance intersect is le let lt ne ordered some text to transform treat typeswitch union unordered xquery";

pub struct Reader<'a> {
    pub rest: &'a str,
    text: &'a str,
    pub language: Language,
    pub namespaces: Namespaces,
    variables: &'a [String],
    depth: usize,
}

pub fn parse(text: &str, language: Language, namespaces: Namespaces, variables: &[String]) -> Result<Expr> {
    if text.len() > MAX_BYTES {
        return Err(Error::new(SqlState::LIMIT_EXCEEDED, format!("a path has over {MAX_BYTES} bytes")));
    }
    let mut reader = Reader { rest: text, text, language, namespaces, variables, depth: 0 };
    reader.prolog()?;
    let expr = reader.sequence()?;
    if reader.ahead().is_empty() { Ok(expr) } else { Err(reader.unexpected("an operator or the end")) }
}

impl<'a> Reader<'a> {
    pub fn is_query(&self) -> bool {
        self.language == Language::XQuery
    }

    /// Takes white space and comments.
    pub fn ahead(&mut self) -> &'a str {
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
            match self.rest.strip_prefix("(:").filter(|_| self.is_query()).and_then(|rest| rest.split_once(":)")) {
                Some((_, rest)) => self.rest = rest,
                None => return self.rest,
            }
        }
    }

    /// Takes the text if it comes at once.
    pub fn take(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// The same after any white space. To PostgreSQL, `1 div2` is a division.
    pub fn eat(&mut self, text: &str) -> bool {
        let word = Xml::leading_name(self.ahead());
        (!self.is_query() || word.is_empty() || word == text) && self.take(text)
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(text)) }
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        let (before, found) = (&self.text[..self.text.len() - self.rest.len()], self.rest);
        let words =
            [before.trim_end().rsplit(|letter: char| !letter.is_alphabetic()).next(), Some(Xml::leading_name(found))];
        match BEYOND.split_whitespace().find(|word| self.is_query() && words.contains(&Some(word))) {
            Some(word) => beyond(format_args!("\"{word}\"")),
            None if found.is_empty() => self.language.faulty(format_args!("{wanted} is missing at the end")),
            None => self.language.faulty(format_args!("{wanted} is expected at \"{found:.20}\"")),
        }
    }

    /// One without a colon.
    pub fn name(&mut self) -> Result<&'a str> {
        let name = Xml::leading_name(self.rest);
        if !name.is_empty() && self.take(name) { Ok(name) } else { Err(self.unexpected("a name")) }
    }

    /// With its prefix.
    pub fn full_name(&mut self) -> Result<&'a str> {
        let start = self.rest;
        self.name()?;
        if self.rest.strip_prefix(':').is_some_and(|rest| !Xml::leading_name(rest).is_empty()) && self.take(":") {
            self.name()?;
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    pub fn uri(&self, prefix: &str) -> Result<Arc<str>> {
        checkpoint()?;
        match self.namespaces.iter().rfind(|(known, _)| known == prefix) {
            _ if prefix == "xml" => Ok(XML_NAMESPACE.into()),
            Some((_, uri)) if !uri.is_empty() => Ok(uri.clone()),
            _ if prefix.is_empty() => Ok("".into()),
            _ => Err(self
                .language
                .error(SqlState::UNDEFINED_OBJECT, format_args!("the prefix {prefix} is not declared"))),
        }
    }

    pub fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth > MAX_DEPTH {
            return Err(Error::new(SqlState::TOO_COMPLEX, format!("a path is nested over {MAX_DEPTH} levels deep")));
        }
        checkpoint()?;
        self.depth += 1;
        let outcome = read(self);
        self.depth -= 1;
        outcome
    }

    fn prolog(&mut self) -> Result<()> {
        while let start = self.rest
            && self.is_query()
            && self.eat("declare")
        {
            let prefix = if self.eat("namespace") {
                self.ahead();
                self.name().and_then(|prefix| self.expect("=").map(|()| prefix))?
            } else if ["default", "element", "namespace"].iter().all(|word| self.eat(word)) {
                ""
            } else {
                self.rest = start;
                break;
            };
            let uri = self.string()?;
            self.namespaces.push((prefix.to_owned(), uri.into()));
            self.expect(";")?;
        }
        Ok(())
    }

    pub fn sequence(&mut self) -> Result<Expr> {
        let mut items = vec![self.single()?];
        while self.is_query() && self.eat(",") {
            items.push(self.single()?);
        }
        Ok(if items.len() == 1 { items.remove(0) } else { Expr::Sequence(items) })
    }

    fn single(&mut self) -> Result<Expr> {
        self.deeper(|reader| reader.chain(0))
    }

    fn chain(&mut self, rank: usize) -> Result<Expr> {
        let operand = |reader: &mut Self| if rank == UNION { reader.path() } else { reader.chain(rank + 1) };
        let signs = std::iter::from_fn(|| (rank == UNION && self.eat("-")).then_some(())).count();
        let (first, mut rest) = (operand(self)?, Vec::new());
        while let Some((_, operator)) = OPERATORS[rank].iter().find(|(symbol, _)| self.eat(symbol)) {
            rest.push((*operator, operand(self)?));
        }
        if signs > 0 {
            let sign = Item::Number(if signs % 2 == 0 { 1.0 } else { -1.0 });
            rest.push((Operator::Calculate(|a, b| a * b), Expr::Constant(sign)));
        }
        Ok(if rest.is_empty() { first } else { Expr::Chain(first.into(), rest) })
    }

    /// `None`, having taken nothing, at a step along an axis.
    pub fn primary(&mut self) -> Result<Option<Expr>> {
        let (start, is_query) = (self.ahead(), self.is_query());
        Ok(Some(match start.as_bytes() {
            [b'"' | b'\'', ..] => Expr::Constant(Item::Text(self.string()?.into())),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                let number;
                (number, self.rest) = leading_number(start, self.language);
                Expr::Constant(Item::Number(number))
            }
            _ if self.take("$") => self.variable()?,
            _ if self.take("(") => self.enclosed(")")?,
            _ if is_query && !start.starts_with("..") && self.take(".") => Expr::Context,
            _ if is_query && self.take("<") => Expr::Element(self.deeper(Self::element)?.into()),
            _ if Xml::leading_name(start).is_empty() => return Ok(None),
            _ => match self.full_name()? {
                name if super::steps::kind_test(name).is_none() && self.eat("(") => self.call(name)?,
                _ => {
                    self.rest = start;
                    return Ok(None);
                }
            },
        }))
    }

    /// From after the opening bracket.
    pub fn enclosed(&mut self, closing: &str) -> Result<Expr> {
        if self.is_query() && closing != "]" && self.eat(closing) {
            return Ok(Expr::Sequence(Vec::new()));
        }
        self.sequence().and_then(|expr| self.expect(closing).map(|()| expr))
    }

    /// In XQuery it may have references, and a doubled quote stands for one.
    pub fn string(&mut self) -> Result<String> {
        let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.eat(quote)) else {
            return Err(self.unexpected("a string"));
        };
        let mut pieces = Vec::new();
        while pieces.is_empty() || (self.is_query() && self.take(quote)) {
            let (piece, rest) =
                self.rest.split_once(quote).ok_or_else(|| self.language.faulty("a string has no end"))?;
            pieces.push(piece);
            self.rest = rest;
        }
        let text = pieces.join(quote);
        let text = if self.is_query() { Xml::unescaped(&text).map(String::from) } else { Some(text) };
        text.ok_or_else(|| self.language.faulty("an & starts no valid reference"))
    }

    /// Db2 folds an unquoted name to upper case, and so its queries spell it.
    fn variable(&mut self) -> Result<Expr> {
        let name = self.full_name()?;
        let place = |name: &str| self.variables.iter().position(|known| known == name);
        match place(name).or_else(|| place(&name.to_ascii_lowercase())) {
            Some(place) => Ok(Expr::Variable(place)),
            None => {
                let error = self.language.error(SqlState::UNDEFINED_OBJECT, format_args!("${name} is not defined"));
                self.deferred(error.with_hint(format!("XMLQUERY takes it with PASSING value AS \"{name}\".")))
                    .map(Expr::Fault)
            }
        }
    }

    fn call(&mut self, name: &str) -> Result<Expr> {
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.single()?);
        }
        let plain = name.strip_prefix("fn:").filter(|_| self.is_query()).unwrap_or(name);
        let cause = match signature(plain, self.language) {
            Some((name, counts)) if counts.contains(&arguments.len()) => return Ok(Expr::Call(name, arguments)),
            Some(_) => format!("{name}() cannot have {} arguments", arguments.len()),
            None if self.is_query() => return Err(beyond(format_args!("{name}()"))),
            None if name == "id" => return Err(refusal("XPath's id()")),
            None => format!("there is no function {name}()"),
        };
        self.deferred(self.language.error(SqlState::UNDEFINED_FUNCTION, cause)).map(Expr::Fault)
    }

    /// An error that XQuery has at once, and XPath when it gets there.
    pub fn deferred(&self, error: Error) -> Result<Error> {
        if self.is_query() { Err(error) } else { Ok(error) }
    }
}

fn beyond(what: std::fmt::Arguments) -> Error {
    Error::unsupported(format_args!("{what} in an XQuery")).with_hint("Use XPath and element constructors.")
}
