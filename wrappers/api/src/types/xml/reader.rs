//! Reads XML in one pass without recursion, and checks what the tokenizer leaves unchecked.
//!
//! Nothing that a document names is ever opened, and no entity that it declares is ever expanded. So reading takes time
//! and memory in proportion to the text.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use xmlparser::{ElementEnd, EntityDefinition, Reference, Stream, StreamError, Token, Tokenizer};

use super::{Xml, XmlShape};
use crate::{Error, Result};

/// Of elements in content, as in PostgreSQL. A document may have one level more.
const MAX_DEPTH: usize = 256;

/// Line ends are normalised, and references to characters resolved.
pub enum XmlEvent<'a, 'r> {
    /// With the attributes, among them those that declare namespaces.
    Start(&'a str, &'r [(&'a str, Cow<'a, str>)]),
    End,
    Text(&'r str),
    Cdata(&'r str),
    Comment(&'r str),
    /// The target, and what follows it if there is a space.
    Instruction(&'a str, Option<&'r str>),
    Doctype,
    /// The text that comes next lacks what this entity stands for.
    Entity(&'a str),
}

enum Entity {
    Text,
    /// Whether its use is well-formed would show only if it were expanded.
    Markup,
    External,
}

struct Reader<'a, V> {
    shape: XmlShape,
    visit: V,
    entities: HashMap<&'a str, Entity>,
    /// Whether entities may be declared in a file, which is not read.
    has_external_dtd: bool,
}

impl<'a> Xml<'a> {
    /// Content that has one is read as a document.
    pub(super) fn has_doctype(&self) -> bool {
        let is_aside = |token: &Token| matches!(token, Token::Comment { .. } | Token::ProcessingInstruction { .. });
        let first = Tokenizer::from(self.body).map_while(|token| token.ok()).find(|token| !is_aside(token));
        matches!(first, Some(Token::DtdStart { .. } | Token::EmptyDtd { .. }))
    }

    pub fn read(&self, shape: XmlShape, visit: impl FnMut(XmlEvent<'a, '_>) -> Result<()>) -> Result<()> {
        let mut reader = Reader { shape, visit, entities: HashMap::new(), has_external_dtd: false };
        reader.read(self.body, shape == XmlShape::Document || self.has_doctype())
    }

    /// Text without its references, or `None` if one is not to a character.
    pub fn unescaped(text: &'a str) -> Option<Cow<'a, str>> {
        resolved(text, false, |_| Err(Error::stopped())).ok().flatten()
    }
}

impl<'a, V: FnMut(XmlEvent<'a, '_>) -> Result<()>> Reader<'a, V> {
    fn read(&mut self, body: &'a str, is_document: bool) -> Result<()> {
        let tokens = if is_document { Tokenizer::from(body) } else { Tokenizer::from_fragment(body, 0..body.len()) };
        let (mut open, mut attributes, mut has_element, mut read) = (Vec::new(), Vec::new(), false, 0);
        for token in tokens {
            let token = token.map_err(|error| self.unreadable(error, &body[read..]))?;
            read = token.span().end();
            match token {
                Token::ElementStart { span, .. } => {
                    if open.len() == MAX_DEPTH + usize::from(is_document) {
                        return Err(self.shape.malformed(format_args!("it is nested over {MAX_DEPTH} levels deep")));
                    }
                    open.push(&span.as_str()[1..]);
                    has_element = true;
                }
                Token::Attribute { span, local, value, .. } => {
                    attributes.push((&body[span.start()..local.end()], self.text(value.as_str(), true)?));
                }
                Token::ElementEnd { end: ElementEnd::Close(_, local), span } => {
                    let name = &body[span.start() + "</".len()..local.end()];
                    if open.pop() != Some(name) {
                        return Err(self.shape.malformed(format_args!("the end tag </{name}> has no matching start")));
                    }
                    (self.visit)(XmlEvent::End)?;
                }
                Token::ElementEnd { end, .. } => {
                    let mut seen = HashSet::new();
                    if let Some((name, _)) = attributes.iter().find(|(name, _)| !seen.insert(*name)) {
                        return Err(self.shape.malformed(format_args!("an element has the attribute {name} twice")));
                    }
                    (self.visit)(XmlEvent::Start(open.last().unwrap_or(&""), &attributes))?;
                    attributes.clear();
                    if end == ElementEnd::Empty {
                        open.pop();
                        (self.visit)(XmlEvent::End)?;
                    }
                }
                other => self.leaf(other)?,
            }
        }
        match open.last() {
            Some(name) => Err(self.shape.malformed(format_args!("the element <{name}> is not closed"))),
            None if is_document && !has_element => Err(self.shape.malformed("it has no element")),
            None => Ok(()),
        }
    }

    fn leaf(&mut self, token: Token<'a>) -> Result<()> {
        match token {
            Token::Text { text } => {
                let text = self.text(text.as_str(), false)?;
                (self.visit)(XmlEvent::Text(&text))
            }
            Token::Cdata { text, .. } => (self.visit)(XmlEvent::Cdata(&lines(text.as_str()))),
            Token::Comment { text, .. } => (self.visit)(XmlEvent::Comment(&lines(text.as_str()))),
            Token::ProcessingInstruction { target, content, span } if !target.eq_ignore_ascii_case("xml") => {
                let has_more = target.end() + "?>".len() < span.end();
                if content.is_some_and(|content| content.start() == target.end()) {
                    return Err(self.shape.malformed(format_args!("a space must follow <?{target}")));
                }
                let content = has_more.then(|| lines(content.map_or("", |content| content.as_str())));
                (self.visit)(XmlEvent::Instruction(target.as_str(), content.as_deref()))
            }
            Token::DtdStart { external_id, .. } | Token::EmptyDtd { external_id, .. } => {
                self.has_external_dtd = external_id.is_some();
                (self.visit)(XmlEvent::Doctype)
            }
            Token::EntityDeclaration { name, definition, span } => {
                let is_text = |value| Xml::unescaped(value).is_some_and(|value| !value.contains(['<', '&', '%', ']']));
                let entity = match definition {
                    EntityDefinition::EntityValue(value) if is_text(value.as_str()) => Entity::Text,
                    EntityDefinition::EntityValue(_) => Entity::Markup,
                    EntityDefinition::ExternalId(_) => Entity::External,
                };
                if !span.as_str()[..name.start() - span.start()].contains('%') {
                    self.entities.entry(name.as_str()).or_insert(entity);
                }
                Ok(())
            }
            Token::DtdEnd { .. } => Ok(()),
            _ => Err(self.shape.malformed("its XML declaration is faulty, or not at its start")),
        }
    }

    fn text(&mut self, text: &'a str, in_attribute: bool) -> Result<Cow<'a, str>> {
        let entity = |name| match self.entities.get(name) {
            Some(Entity::Markup) => {
                Err(Error::unsupported(format_args!("the XML entity &{name};, which is more than plain text,"))
                    .with_hint("The gateway expands no entities. Write out what it stands for."))
            }
            Some(Entity::External) if in_attribute => {
                Err(self.shape.malformed(format_args!("an attribute has the external entity &{name};")))
            }
            None if !self.has_external_dtd => {
                Err(self.shape.malformed(format_args!("the entity &{name}; is not defined")))
            }
            _ => (self.visit)(XmlEvent::Entity(name)),
        };
        resolved(text, in_attribute, entity)?.ok_or_else(|| {
            self.shape.malformed("an & starts no valid reference").with_hint("Write a plain one as &amp;.")
        })
    }

    /// PostgreSQL takes two things that the tokenizer does not. `rest` is from the last token on.
    fn unreadable(&self, error: xmlparser::Error, rest: &str) -> Error {
        use xmlparser::Error::{InvalidAttribute, InvalidElement, UnknownToken};
        let next = rest.trim_ascii_start();
        match error {
            InvalidElement(StreamError::InvalidName, _) | InvalidAttribute(StreamError::InvalidName, _)
                if let Ok(name) = Stream::from(next.strip_prefix('<').unwrap_or(next)).consume_name() =>
            {
                Error::unsupported(format_args!("the XML name {name}")).with_hint("Use a colon only after a prefix.")
            }
            UnknownToken(_) if has_parameter_entity(next) => Error::unsupported("a parameter entity in XML")
                .with_hint("The gateway expands no entities. Remove it from the DOCTYPE."),
            _ => self.shape.malformed(error),
        }
    }
}

/// Whether a reference to a parameter entity is among the declarations that the text starts with.
fn has_parameter_entity(text: &str) -> bool {
    text.split_once("]>").is_some_and(|(subset, _)| subset.split('>').any(|part| part.trim_start().starts_with('%')))
}

fn lines(text: &str) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() }
}

/// `None` if a reference is faulty. Those to entities are reported and left out.
fn resolved<'a>(
    text: &'a str,
    in_attribute: bool,
    mut entity: impl FnMut(&'a str) -> Result<()>,
) -> Result<Option<Cow<'a, str>>> {
    let plain = |text| match lines(text) {
        text if in_attribute && text.contains(['\n', '\t']) => text.replace(['\n', '\t'], " ").into(),
        text => text,
    };
    let (mut done, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('&') {
        done.push_str(&plain(&rest[..at]));
        let mut stream = Stream::from(&rest[at..]);
        match (stream.consume_reference(), stream.slice_back(0).as_str().trim_start_matches(['&', '#', 'x', '0'])) {
            // The tokenizer gives this for a number that is no character.
            (Ok(Reference::Char('\u{fffd}')), code) if code != "65533;" && !code.eq_ignore_ascii_case("fffd;") => {
                return Ok(None);
            }
            (Ok(Reference::Char(letter)), _) => done.push(letter),
            (Ok(Reference::Entity(name)), _) => entity(name)?,
            (Err(_), _) => return Ok(None),
        }
        rest = stream.slice_tail().as_str();
    }
    Ok(Some(if done.is_empty() { plain(rest) } else { (done + &plain(rest)).into() }))
}
