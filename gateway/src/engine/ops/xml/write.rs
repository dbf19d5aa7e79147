//! Writes nodes out. For XPath that is byte for byte as PostgreSQL 15 does.

use std::collections::HashSet;
use std::fmt::Write;

use fedgate_api::Result;
use fedgate_api::types::within_limit;

use super::path::{Item, Language};
use super::tree::{Axis, BUILT_IN, Id, Kind, Tree};
use crate::compute::checkpoint;
use crate::engine::refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escaping {
    /// Of text that stands alone. It differs from the next only in how it spells a carriage return.
    Value,
    Text,
    Attribute,
    AsciiAttribute,
}

impl Escaping {
    pub fn of(self, text: &str) -> Result<String> {
        let mut out = String::with_capacity(text.len());
        self.write(text, &mut out).map(|()| out)
    }

    pub fn write(self, text: &str, out: &mut String) -> Result<()> {
        let in_quotes = matches!(self, Self::Attribute | Self::AsciiAttribute);
        for letter in text.chars() {
            let _ = match letter {
                '&' => out.write_str("&amp;"),
                '<' => out.write_str("&lt;"),
                '>' => out.write_str("&gt;"),
                '\r' => out.write_str(if self == Self::Value { "&#x0d;" } else { "&#13;" }),
                '"' if in_quotes => out.write_str("&quot;"),
                '\n' | '\t' if in_quotes => write!(out, "&#{};", u32::from(letter)),
                '\u{80}'.. if self == Self::AsciiAttribute => write!(out, "&#x{:X};", u32::from(letter)),
                _ => out.write_char(letter),
            };
            within_limit(out.len())?;
        }
        Ok(())
    }
}

pub fn attribute(name: &str, value: &str, escaping: Escaping, out: &mut String) -> Result<()> {
    out.extend([" ", name, "=\""]);
    escaping.write(value, out).map(|()| out.push('"'))
}

pub fn declaration(prefix: &str, uri: &str, out: &mut String) -> Result<()> {
    attribute(&format!("xmlns{}{prefix}", if prefix.is_empty() { "" } else { ":" }), uri, Escaping::Attribute, out)
}

/// With a space between plain values.
pub fn sequence(tree: &Tree, items: &[Item], under_default: bool, out: &mut String) -> Result<()> {
    let is_plain = |item: &Item| item.node().is_none_or(|id| tree.kind(id) == Kind::Attribute);
    for (place, own) in items.iter().enumerate() {
        if place > 0 && is_plain(own) && is_plain(&items[place - 1]) {
            out.push(' ');
        }
        checkpoint().and_then(|()| item(tree, own, under_default, out))?;
    }
    Ok(())
}

/// `under_default` is whether it goes where a default namespace is in force. An attribute is written as its value.
pub fn item(tree: &Tree, item: &Item, under_default: bool, out: &mut String) -> Result<()> {
    let is_xpath = tree.language == Language::XPath;
    match item.node().map(|id| (id, tree.kind(id))) {
        None | Some((_, Kind::Text | Kind::Attribute)) => Escaping::Value.write(&item.text(tree), out),
        Some((id, Kind::Document)) if is_xpath => {
            if (id..tree.end(id)).any(|id| tree.kind(id) == Kind::Doctype) {
                return Err(refusal("the root of a document with a DOCTYPE as the result of xpath"));
            }
            out.push_str("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
            let mut children = tree.along(id, Axis::Child);
            children
                .try_for_each(|child| subtree(tree, child, Escaping::Attribute, false, out).map(|()| out.push('\n')))
        }
        Some((id, Kind::Document)) => tree
            .along(id, Axis::Child)
            .try_for_each(|child| subtree(tree, child, Escaping::Attribute, under_default, out)),
        Some((id, _)) => {
            subtree(tree, id, if is_xpath { Escaping::AsciiAttribute } else { Escaping::Attribute }, under_default, out)
        }
    }
}

fn subtree(tree: &Tree, top: Id, in_attributes: Escaping, under_default: bool, out: &mut String) -> Result<()> {
    let mut open = Vec::new();
    for id in top..tree.end(top) {
        let (name, value) = (tree.name(id), tree.value(id));
        match tree.kind(id) {
            Kind::Element => {
                out.extend(["<", name]);
                let own = tree.declarations(id).map(|own| (tree.name(own), tree.value(own)));
                let inherited = if id == top { inherited(tree, top, under_default) } else { Vec::new() };
                own.chain(inherited).try_for_each(|(prefix, uri)| declaration(prefix, uri, out))?;
                tree.along(id, Axis::Attribute)
                    .try_for_each(|own| attribute(tree.name(own), tree.value(own), in_attributes, out))?;
                let is_empty = tree.along(id, Axis::Child).next().is_none();
                out.push_str(if is_empty { "/>" } else { ">" });
                open.extend((!is_empty).then_some(id));
            }
            Kind::Text => Escaping::Text.write(value, out)?,
            Kind::Cdata => out.extend(["<![CDATA[", &value.replace("]]>", "]]]]><![CDATA[>"), "]]>"]),
            Kind::Comment => out.extend(["<!--", value, "-->"]),
            Kind::Instruction => out.extend(["<?", name, value, "?>"]),
            Kind::Document | Kind::Namespace | Kind::Attribute | Kind::Doctype => {}
        }
        while let Some(element) = open.pop_if(|element| tree.end(*element) == id + 1) {
            out.extend(["</", tree.name(element), ">"]);
        }
    }
    checkpoint().and_then(|()| within_limit(out.len()))
}

/// The prefixes that a subtree uses and that are declared outside it, with their URIs.
fn inherited(tree: &Tree, top: Id, under_default: bool) -> Vec<(&str, &str)> {
    let outside = |id: Id| match tree.binding(id) {
        Some(BUILT_IN) => None,
        Some(binding) if binding > top => None,
        Some(binding) if !tree.value(binding).is_empty() => Some((tree.name(binding), tree.value(binding))),
        _ => (under_default && tree.kind(id) == Kind::Element).then_some(("", "")),
    };
    let mut seen = HashSet::new();
    (top..tree.end(top)).filter_map(outside).filter(|(prefix, _)| seen.insert(*prefix)).collect()
}
