//! XML, held as the text that was given. That is what a cast to `text` shows, and not quite what a client is sent.

mod reader;

use std::fmt;

use xmlparser::{Stream, XmlCharExt};

pub use self::reader::XmlEvent;
use super::{Array, Element, Type, Value};
use crate::{Error, Result, SqlState};

/// How the names start of the encodings that every PostgreSQL is sure to know. Its text is UTF-8 whatever they say.
const ENCODINGS: &str =
    "utf-8 utf8 utf-16 iso-8859- iso-2022-jp latin1 ascii us-ascii windows-125 shift_jis euc- gb big5";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum XmlShape {
    /// One element, with only comments and the like around it.
    Document,
    /// A document, or whatever an element can hold.
    Content,
}

/// A value, with its declaration taken apart.
#[derive(Clone, Copy, Default)]
pub struct Xml<'a> {
    pub version: Option<&'a str>,
    pub encoding: Option<&'a str>,
    pub standalone: Option<bool>,
    pub body: &'a str,
}

impl<'a> Xml<'a> {
    /// A faulty declaration stays in the body, where reading finds it.
    pub fn of(text: &'a str) -> Self {
        Self::declared(text).unwrap_or(Self { body: text, ..Self::default() })
    }

    /// The tokenizer's own reading is stricter than PostgreSQL's.
    fn declared(text: &'a str) -> Option<Self> {
        let mut rest = text.strip_prefix("<?xml")?;
        let mut field = |name: &str| {
            let mut stream = Stream::from(rest);
            stream.consume_spaces().ok()?;
            (stream.consume_name().ok()?.as_str() == name).then_some(())?;
            let quote = stream.consume_eq().and_then(|()| stream.consume_quote()).ok()?;
            let (value, after) = stream.slice_tail().as_str().split_once(char::from(quote))?;
            rest = after;
            Some(value)
        };
        let (version, encoding) = (Some(field("version")?), field("encoding"));
        let standalone = match field("standalone") {
            Some(answer @ ("yes" | "no")) => Some(answer == "yes"),
            Some(_) => return None,
            None => None,
        };
        let body = rest.trim_ascii_start().strip_prefix("?>")?;
        text[..text.len() - body.len()].is_ascii().then_some(Self { version, encoding, standalone, body })
    }

    /// Fails unless it is well-formed.
    pub fn check(&self, shape: XmlShape) -> Result<()> {
        if shape == XmlShape::Document || self.has_doctype() {
            let is_known = |name: &&str| ENCODINGS.split(' ').any(|known| name.to_ascii_lowercase().starts_with(known));
            let minor = self.version.map_or(Some(""), |version| version.strip_prefix("1."));
            if minor.is_none_or(|minor| !minor.bytes().all(|byte| byte.is_ascii_digit())) {
                return Err(shape.malformed("its version is not 1.x"));
            } else if self.body.starts_with('\u{feff}') {
                return Err(shape.malformed("it starts with a byte order mark"));
            } else if let Some(name) = self.encoding.filter(|name| !is_known(name)) {
                return Err(Error::unsupported(format_args!("an XML document in the encoding \"{name}\""))
                    .with_hint("Declare it as UTF-8."));
            }
        }
        self.read(shape, |_| Ok(()))
    }

    /// Whether [`fmt::Display`] writes a declaration. It drops one that says nothing.
    fn says_something(&self) -> bool {
        self.standalone.is_some() || self.version.is_some_and(|version| version != "1.0")
    }

    /// As PostgreSQL's output function writes it.
    pub fn shown(self) -> String {
        let body = self.body.strip_prefix('\n').filter(|_| !self.says_something()).unwrap_or(self.body);
        Self { body, ..self }.to_string()
    }

    /// The start of the text that is a name without a colon.
    pub fn leading_name(text: &str) -> &str {
        let fits = |(at, letter): &(usize, char)| {
            *letter != ':' && if *at == 0 { letter.is_xml_name_start() } else { letter.is_xml_name() }
        };
        &text[..text.char_indices().find(|letter| !fits(letter)).map_or(text.len(), |(end, _)| end)]
    }

    /// The binary form is in the encoding that it declares.
    pub(super) fn from_binary(bytes: &'a [u8]) -> Result<Value<'a>> {
        let text = Type::utf8(bytes)?;
        let xml = Self::of(text);
        if !text.is_ascii() && xml.encoding.is_some_and(|name| !name.eq_ignore_ascii_case("utf-8")) {
            return Err(Error::unsupported("binary XML in another encoding than UTF-8").with_hint("Send it as text."));
        }
        xml.check(XmlShape::Content).map(|()| Value::Text(text.into()))
    }
}

impl fmt::Display for Xml<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.says_something() {
            write!(f, "<?xml version=\"{}\"", self.version.unwrap_or("1.0"))?;
            f.write_str(match self.standalone {
                Some(true) => " standalone=\"yes\"?>",
                Some(false) => " standalone=\"no\"?>",
                None => "?>",
            })?;
        }
        f.write_str(self.body)
    }
}

impl XmlShape {
    pub fn malformed(self, cause: impl fmt::Display) -> Error {
        let (state, what) = match self {
            Self::Document => (SqlState::INVALID_XML_DOCUMENT, "document"),
            Self::Content => (SqlState::INVALID_XML_CONTENT, "content"),
        };
        Error::new(state, format!("invalid XML {what}: {cause}"))
    }
}

impl Type {
    /// The value whose text form PostgreSQL's output function would give. Only XML has another than the one held.
    pub fn shown(self, value: Value<'_>) -> Result<Value<'_>> {
        Ok(match (self, &value) {
            (Self::XML, Value::Text(text)) if text.starts_with("<?xml") || text.starts_with('\n') => {
                Value::Text(Xml::of(text).shown().into())
            }
            (Self::XML_ARRAY, Value::Text(text)) => {
                let shown = |element: &Element| Ok(element.as_deref().map(|text| Xml::of(text).shown().into()));
                Array::parse(text)?.map(shown)?.to_value()
            }
            _ => value,
        })
    }
}
