//! The grammar of COPY.

use datafusion::sql::sqlparser::tokenizer::Token;
use fedgate_api::{CopyFormat, CopyHeader, CopyOptions, Error, Result, SqlState};

use super::grammar::{Rule, setting_value};
use super::tokens::Tokens;
use super::writes::columns;
use super::{Copy, CopyOut, CopySource, Statement};

pub const RULES: &[Rule<Statement>] = &[(
    "COPY",
    "COPY {nickname [(column, ...)] {FROM STDIN | TO STDOUT} | (query) TO STDOUT} [(option value, ...)]",
    copy,
)];

fn copy(tokens: &mut Tokens) -> Result<Statement> {
    let source = if tokens.eat_symbol(&Token::LParen) {
        let query = tokens.query_or_change()?;
        tokens.expect_symbol(&Token::RParen).map(|()| CopySource::Query(query))?
    } else {
        CopySource::Table(tokens.name()?, columns(tokens)?)
    };
    let reads = matches!(source, CopySource::Table(..)) && tokens.eat("FROM");
    if !reads {
        tokens.expect("TO")?;
    }
    if !tokens.eat_any(&["STDIN", "STDOUT"]) {
        return Err(Error::unsupported("COPY with a file or a program of the gateway's machine")
            .with_hint("COPY takes FROM STDIN and TO STDOUT, which psql's \\copy uses."));
    }
    tokens.eat("WITH");
    let mut given = Given::default();
    if tokens.peek() == Some(&Token::LParen) {
        tokens.list(|tokens| given.option(tokens))?;
    }
    while tokens.peek().is_some() && !tokens.at("WHERE") {
        given.old_option(tokens)?;
    }
    if tokens.at("WHERE") {
        return Err(Error::unsupported("COPY ... WHERE").with_hint("Filter the rows before they are sent."));
    }
    let (force_quote, options) = (given.force_quote.clone(), given.settled()?);
    let for_reading = !(options.force_null.is_empty() && options.force_not_null.is_empty())
        || options.header == CopyHeader::Match
        || options.encoding.is_some();
    match source {
        CopySource::Table(target, columns) if reads && force_quote.is_none() => {
            Ok(Statement::Copy(Copy { target, columns, options }))
        }
        source if !reads && !for_reading => Ok(Statement::CopyOut(CopyOut { source, options, force_quote })),
        _ => Err(Error::unsupported("such an option in this direction of COPY").with_hint(
            "FORCE_QUOTE is for COPY TO. FORCE_NULL, FORCE_NOT_NULL, HEADER MATCH and encodings are for COPY FROM.",
        )),
    }
}

/// The options of COPY as they were written.
#[derive(Default)]
struct Given {
    format: Option<CopyFormat>,
    delimiter: Option<String>,
    null: Option<String>,
    header: Option<CopyHeader>,
    quote: Option<String>,
    escape: Option<String>,
    force_null: Option<Vec<String>>,
    force_not_null: Option<Vec<String>>,
    force_quote: Option<Vec<String>>,
    encoding: Option<String>,
}

fn once<T>(option: &mut Option<T>, value: T) -> Result<()> {
    match option.replace(value) {
        Some(_) => Err(Error::new(SqlState::SYNTAX_ERROR, "conflicting or redundant options")),
        None => Ok(()),
    }
}

fn invalid(message: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}

impl Given {
    fn text_option(&mut self, name: &str) -> Option<&mut Option<String>> {
        Some(match name {
            "delimiter" => &mut self.delimiter,
            "null" => &mut self.null,
            "quote" => &mut self.quote,
            "escape" => &mut self.escape,
            "encoding" => &mut self.encoding,
            _ => return None,
        })
    }

    fn option(&mut self, tokens: &mut Tokens) -> Result<()> {
        let name = tokens.identifier()?;
        let word = |tokens: &mut Tokens| match tokens.peek() {
            Some(Token::Comma | Token::RParen) => Ok("on".to_owned()),
            _ => setting_value(tokens).map(|value| value.to_ascii_lowercase()),
        };
        match name.as_str() {
            "format" => match word(tokens)?.as_str() {
                "text" => once(&mut self.format, CopyFormat::Text),
                "csv" => once(&mut self.format, CopyFormat::Csv),
                "binary" => once(&mut self.format, CopyFormat::Binary),
                _ => Err(invalid("COPY format not recognized").with_hint("Valid values: text, csv, binary.")),
            },
            "header" => match word(tokens)?.as_str() {
                "on" | "true" | "1" => once(&mut self.header, CopyHeader::Skip),
                "off" | "false" | "0" => once(&mut self.header, CopyHeader::None),
                "match" => once(&mut self.header, CopyHeader::Match),
                _ => Err(invalid("header requires a Boolean value or \"match\"")),
            },
            "force_null" => once(&mut self.force_null, tokens.list(Tokens::identifier)?),
            "force_not_null" => once(&mut self.force_not_null, tokens.list(Tokens::identifier)?),
            "force_quote" if tokens.eat_symbol(&Token::Mul) => once(&mut self.force_quote, Vec::new()),
            "force_quote" => once(&mut self.force_quote, tokens.list(Tokens::identifier)?),
            _ => match self.text_option(&name) {
                Some(option) => once(option, setting_value(tokens)?),
                None => Err(Error::unsupported(format!("the option {name} of COPY")).with_hint(
                    "Valid options: FORMAT, DELIMITER, NULL, HEADER, QUOTE, ESCAPE, \
                     FORCE_QUOTE, FORCE_NULL, FORCE_NOT_NULL, ENCODING.",
                )),
            },
        }
    }

    /// The form without parentheses.
    fn old_option(&mut self, tokens: &mut Tokens) -> Result<()> {
        let names = |tokens: &mut Tokens| tokens.separated(&Token::Comma, Tokens::identifier);
        match () {
            () if tokens.eat("CSV") => once(&mut self.format, CopyFormat::Csv),
            () if tokens.eat("BINARY") => once(&mut self.format, CopyFormat::Binary),
            () if tokens.eat("HEADER") => once(&mut self.header, CopyHeader::Skip),
            () if tokens.eat("FORCE NULL") => once(&mut self.force_null, names(tokens)?),
            () if tokens.eat("FORCE NOT NULL") => once(&mut self.force_not_null, names(tokens)?),
            () if tokens.eat("FORCE QUOTE") => {
                once(&mut self.force_quote, if tokens.eat_symbol(&Token::Mul) { Vec::new() } else { names(tokens)? })
            }
            () => {
                let unknown = tokens.unexpected("an option of COPY");
                let option = self.text_option(&tokens.identifier()?).ok_or(unknown)?;
                tokens.eat("AS");
                once(option, tokens.string()?)
            }
        }
    }

    fn settled(self) -> Result<CopyOptions> {
        let format = self.format.unwrap_or(CopyFormat::Text);
        let (csv, header) = (format == CopyFormat::Csv, self.header.unwrap_or(CopyHeader::None));
        let forces = [&self.force_null, &self.force_not_null, &self.force_quote].iter().any(|list| list.is_some());
        let for_csv = self.quote.is_some() || self.escape.is_some() || forces;
        let for_lines = self.delimiter.is_some() || self.null.is_some() || header != CopyHeader::None;
        if (for_csv && !csv) || (for_lines && format == CopyFormat::Binary) {
            return Err(Error::unsupported("such an option in this format of COPY").with_hint("Add FORMAT csv."));
        }
        let byte = |given: Option<String>, name: &str, default: u8| match given.as_deref().map(str::as_bytes) {
            None => Ok(default),
            Some([byte]) if !b"\r\n".contains(byte) => Ok(*byte),
            Some(_) => Err(invalid(&format!("COPY {name} must be a single one-byte character, and no line break"))),
        };
        let delimiter = byte(self.delimiter, "delimiter", if csv { b',' } else { b'\t' })?;
        let (quote, null) =
            (byte(self.quote, "quote", b'"')?, self.null.unwrap_or(if csv { "" } else { "\\N" }.into()));
        let has_a_meaning = match csv {
            true => delimiter == quote,
            false => matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9'),
        };
        if has_a_meaning || null.contains(char::from(delimiter)) {
            return Err(invalid("this COPY delimiter cannot be told from the data").with_hint("Choose another."));
        }
        let is_utf8 = |name: &String| ["utf8", "utf-8", "unicode"].contains(&&*name.to_ascii_lowercase());
        Ok(CopyOptions {
            format,
            delimiter,
            null,
            header,
            quote,
            escape: byte(self.escape, "escape", quote)?,
            force_null: self.force_null.unwrap_or_default(),
            force_not_null: self.force_not_null.unwrap_or_default(),
            encoding: self.encoding.filter(|name| !is_utf8(name)),
        })
    }
}
