//! XQuery's element constructors. One is written out and read into the tree, which checks it as any other XML.

use fedgate_api::Result;
use fedgate_api::types::{Xml, XmlShape, within_limit};

use super::evaluate::{Evaluation, Focus};
use super::syntax::Reader;
use super::{Expr, Item, Language, Namespaces};
use crate::compute::checkpoint;
use crate::engine::ops::xml::names::declared_prefix;
use crate::engine::ops::xml::tree::Kind;
use crate::engine::ops::xml::write::{self, Escaping};

/// What is copied as it stands, by how it starts and ends.
const VERBATIM: [(&str, &str); 3] = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")];

pub struct Element {
    name: String,
    /// Those that it declares, and those that its names need.
    namespaces: Namespaces,
    attributes: Vec<(String, Vec<Part>)>,
    content: Vec<Part>,
}

enum Part {
    Markup(String),
    Computed(Expr),
    Element(Element),
}

impl Reader<'_> {
    /// From after the `<`.
    pub fn element(&mut self) -> Result<Element> {
        let (name, outer, mut attributes) = (self.full_name()?, self.namespaces.len(), Vec::new());
        while !self.ahead().starts_with(['/', '>']) {
            let name = self.full_name()?;
            self.expect("=")?;
            match declared_prefix(name) {
                Some(prefix) => self.string().map(|uri| self.namespaces.push((prefix.to_owned(), uri.into())))?,
                None => attributes.push((name.to_owned(), self.attribute_value()?)),
            }
        }
        let mut namespaces = self.namespaces[outer..].to_vec();
        let prefixes = attributes.iter().filter_map(|(name, _)| Some(name.split_once(':')?.0));
        for prefix in prefixes.chain([name.split_once(':').map_or("", |(prefix, _)| prefix)]) {
            namespaces.push((prefix.to_owned(), self.uri(prefix)?));
        }
        let content = if self.take("/>") { Vec::new() } else { self.content(name)? };
        self.namespaces.truncate(outer);
        Ok(Element { name: name.to_owned(), namespaces, attributes, content })
    }

    /// Up to one of the `ends` or a single brace.
    fn characters(&mut self, ends: &[char]) -> Result<String> {
        let mut text = String::new();
        loop {
            let piece;
            let end = self.rest.find(|letter| ends.contains(&letter) || matches!(letter, '{' | '}'));
            (piece, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
            text.push_str(piece);
            match ["{{", "}}"].into_iter().find(|doubled| self.take(doubled)) {
                Some(doubled) => text.push_str(&doubled[1..]),
                None if Xml::unescaped(&text).is_some() => return Ok(text),
                None => return Err(self.language.faulty("an & starts no valid reference")),
            }
        }
    }

    fn attribute_value(&mut self) -> Result<Vec<Part>> {
        let (quote, mut parts) = (if self.ahead().starts_with('\'') { "'" } else { "\"" }, Vec::new());
        self.expect(quote)?;
        loop {
            let ends = [if quote == "'" { '\'' } else { '"' }, '<'];
            parts.push(Part::Markup(self.characters(&ends)?.replace('"', "&quot;")));
            if self.take("{") {
                parts.push(Part::Computed(self.enclosed("}")?));
            } else if self.take(&quote.repeat(2)) {
                parts.push(Part::Markup(Escaping::Attribute.of(quote)?));
            } else {
                return self.expect(quote).map(|()| parts);
            }
        }
    }

    /// From the `>` of the start tag on. White space alone between tags and braces is layout.
    fn content(&mut self, name: &str) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        self.expect(">")?;
        loop {
            let text = self.characters(&['<'])?.replace('>', "&gt;");
            parts.extend((!text.trim_ascii().is_empty()).then_some(Part::Markup(text)));
            if let Some((_, end)) = VERBATIM.iter().find(|(start, _)| self.rest.starts_with(start)) {
                let length = self.rest.find(end).ok_or_else(|| self.unexpected(end))? + end.len();
                parts.push(Part::Markup(self.rest[..length].to_owned()));
                self.rest = &self.rest[length..];
            } else if self.take("{") {
                parts.push(Part::Computed(self.enclosed("}")?));
            } else if !self.rest.starts_with("</") && self.take("<") {
                parts.push(Part::Element(self.deeper(Self::element)?));
            } else if self.take(&format!("</{name}")) && self.eat(">") {
                return Ok(parts);
            } else {
                return Err(self.language.faulty(format_args!("</{name}> is expected at \"{:.20}\"", self.rest)));
            }
        }
    }
}

impl Evaluation<'_> {
    pub fn construct(&mut self, element: &Element, focus: &Focus) -> Result<Item> {
        let mut text = String::new();
        self.write(element, focus, &mut Vec::new(), &mut text)?;
        Ok(Item::Node(self.tree.add(&text, XmlShape::Content)? + 1))
    }

    fn write(&mut self, element: &Element, focus: &Focus, scope: &mut Namespaces, out: &mut String) -> Result<()> {
        let (outer, mut in_tag) = (scope.len(), true);
        out.extend(["<", &element.name]);
        element.namespaces.iter().try_for_each(|(prefix, uri)| declare(prefix, uri, scope, out))?;
        for (name, parts) in &element.attributes {
            out.extend([" ", name, "=\""]);
            for part in parts {
                match part {
                    Part::Computed(expr) => {
                        let items = self.of(expr, focus)?;
                        Escaping::Attribute.write(&self.joined(&items, " ")?, out)?;
                    }
                    Part::Markup(text) => out.push_str(text),
                    Part::Element(_) => {}
                }
            }
            out.push('"');
        }
        for part in &element.content {
            let items = if let Part::Computed(expr) = part { self.of(expr, focus)? } else { Vec::new() };
            let (tree, mut items) = (&*self.tree, &items[..]);
            let attribute = |item: &Item| item.node().filter(|id| tree.kind(*id) == Kind::Attribute);
            while let Some(id) = items.first().and_then(attribute).filter(|_| in_tag) {
                tree.binding(id).map_or(Ok(()), |binding| declare(tree.name(binding), tree.uri(id), scope, out))?;
                write::attribute(tree.name(id), tree.value(id), Escaping::Attribute, out)?;
                items = &items[1..];
            }
            if items.iter().any(|item| attribute(item).is_some()) {
                return Err(Language::XQuery
                    .mismatch(format_args!("an attribute follows other content of <{}>", element.name))
                    .with_hint("For its value, use string() or data()."));
            }
            if !(matches!(part, Part::Computed(_)) && items.is_empty()) && std::mem::take(&mut in_tag) {
                out.push('>');
            }
            match part {
                Part::Markup(text) => out.push_str(text),
                Part::Computed(_) => write::sequence(tree, items, !in_force("", scope).is_empty(), out)?,
                Part::Element(inner) => self.write(inner, focus, scope, out)?,
            }
        }
        out.extend(if in_tag { ["/>", "", ""] } else { ["</", &element.name, ">"] });
        scope.truncate(outer);
        within_limit(out.len())
    }
}

fn in_force<'a>(prefix: &str, scope: &'a Namespaces) -> &'a str {
    scope.iter().rfind(|(known, _)| known == prefix).map_or("", |(_, uri)| uri)
}

fn declare(prefix: &str, uri: &str, scope: &mut Namespaces, out: &mut String) -> Result<()> {
    checkpoint()?;
    if in_force(prefix, scope) == uri {
        return Ok(());
    }
    scope.push((prefix.to_owned(), uri.into()));
    write::declaration(prefix, uri, out)
}
