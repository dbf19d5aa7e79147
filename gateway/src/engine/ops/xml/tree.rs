//! The nodes of all the documents that one evaluation of a path sees, in one list.
//!
//! They are in document order, with an element's namespaces and attributes right after it. So a subtree is a range, and
//! nothing here recurses.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::iter::{once, successors};

use fedgate_api::types::{Xml, XmlEvent, XmlShape, within_limit};
use fedgate_api::{Error, Result, SqlState};

use super::names::{XML_NAMESPACE, check_declaration, declared_prefix};
use super::path::Language;
use crate::compute::checkpoint;
use crate::engine::refusal;

/// Also of the items in a sequence.
pub const MAX_NODES: usize = 4_000_000;
/// The declaration of the prefix `xml`, which no document needs to make.
pub const BUILT_IN: Id = 0;

pub type Id = u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Document,
    Element,
    /// A declaration. Its name is the prefix.
    Namespace,
    Attribute,
    Text,
    Cdata,
    Comment,
    /// Its value starts with the space after its name.
    Instruction,
    Doctype,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Axis {
    Ancestor,
    AncestorOrSelf,
    Attribute,
    Child,
    Descendant,
    DescendantOrSelf,
    Following,
    FollowingSibling,
    Parent,
    Preceding,
    PrecedingSibling,
    Itself,
}

struct Node {
    kind: Kind,
    /// In the tree's text: where its name starts, where its value starts, and where that ends.
    bounds: [u32; 3],
    parent: Option<Id>,
    /// The first node after its subtree.
    end: Id,
    /// The declaration of its name's prefix.
    binding: Option<Id>,
}

pub struct Tree {
    pub language: Language,
    nodes: Vec<Node>,
    text: String,
}

/// The declarations in force for each prefix, the innermost last.
type Scope = HashMap<String, Vec<Id>>;

impl Tree {
    pub fn new(language: Language) -> Self {
        let text = format!("xml{XML_NAMESPACE}");
        let bounds = [0, "xml".len() as u32, text.len() as u32];
        let built_in = Node { kind: Kind::Namespace, bounds, parent: None, end: 1, binding: None };
        Self { language, nodes: vec![built_in], text }
    }

    /// Gives the new document's node.
    pub fn add(&mut self, text: &str, shape: XmlShape) -> Result<Id> {
        let root = self.push(Kind::Document, None, "", "")?;
        let (mut open, mut scope) = (root, Scope::from([("xml".to_owned(), vec![BUILT_IN])]));
        Xml::of(text).read(shape, |event| {
            let (kind, name, value) = match event {
                XmlEvent::Start(name, attributes) => {
                    open = self.push(Kind::Element, Some(open), name, "")?;
                    return self.start(open, attributes, &mut scope, shape);
                }
                XmlEvent::End => {
                    self.nodes[open as usize].end = self.nodes.len() as Id;
                    for declaration in self.declarations(open) {
                        scope.get_mut(self.name(declaration)).and_then(Vec::pop);
                    }
                    open = self.parent(open).unwrap_or(root);
                    return Ok(());
                }
                XmlEvent::Cdata(text) if self.language == Language::XPath => (Kind::Cdata, "", text.into()),
                XmlEvent::Text("") | XmlEvent::Cdata("") => return Ok(()),
                XmlEvent::Text(text) | XmlEvent::Cdata(text) => (Kind::Text, "", Cow::from(text)),
                XmlEvent::Comment(text) => (Kind::Comment, "", text.into()),
                XmlEvent::Instruction(target, _) if target.contains(':') => {
                    return Err(shape.malformed(format_args!("the target {target} has a colon")));
                }
                XmlEvent::Instruction(target, text) => {
                    (Kind::Instruction, target, text.map(|text| format!(" {text}")).unwrap_or_default().into())
                }
                // That could give elements attributes, and so namespaces.
                XmlEvent::Doctype if text.contains("<!ATTLIST") => {
                    return Err(refusal("a path in XML that declares attribute lists"));
                }
                XmlEvent::Doctype => (Kind::Doctype, "", "".into()),
                XmlEvent::Entity(name) => {
                    return Err(Error::unsupported(format_args!("a path in XML that has the entity &{name};"))
                        .with_hint("The gateway expands no entities. Write out what it stands for."));
                }
            };
            self.push(kind, Some(open), name, &value).map(drop)
        })?;
        self.nodes[root as usize].end = self.nodes.len() as Id;
        Ok(root)
    }

    /// Text that follows text of its kind becomes part of it.
    fn push(&mut self, kind: Kind, parent: Option<Id>, name: &str, value: &str) -> Result<Id> {
        let (id, start) = (self.nodes.len() as Id, self.text.len());
        within_limit(start + name.len() + value.len())?;
        within_count(self.nodes.len())?;
        self.text.extend([name, value]);
        let bounds = [start, start + name.len(), self.text.len()].map(|place| place as u32);
        match self.nodes.last_mut() {
            Some(last) if matches!(kind, Kind::Text | Kind::Cdata) && (last.kind, last.parent) == (kind, parent) => {
                last.bounds[2] = bounds[2]
            }
            _ => self.nodes.push(Node { kind, bounds, parent, end: id + 1, binding: None }),
        }
        Ok(self.nodes.len() as Id - 1)
    }

    fn start(
        &mut self,
        element: Id,
        attributes: &[(&str, Cow<str>)],
        scope: &mut Scope,
        shape: XmlShape,
    ) -> Result<()> {
        for (name, uri) in attributes {
            let Some(prefix) = declared_prefix(name).filter(|prefix| (*prefix, &**uri) != ("xml", XML_NAMESPACE))
            else {
                continue;
            };
            check_declaration(prefix, uri, self.language, shape)?;
            let declaration = self.push(Kind::Namespace, Some(element), prefix, uri)?;
            scope.entry(prefix.to_owned()).or_default().push(declaration);
        }
        let first = self.nodes.len() as Id;
        for (name, value) in attributes.iter().filter(|(name, _)| declared_prefix(name).is_none()) {
            self.push(Kind::Attribute, Some(element), name, value)?;
        }
        let attributes = first..self.nodes.len() as Id;
        for id in once(element).chain(attributes.clone()) {
            let binding = |prefix| scope.get(prefix).and_then(|declarations| declarations.last().copied());
            self.nodes[id as usize].binding = match self.name(id).split_once(':') {
                Some((prefix, _)) => Some(binding(prefix).filter(|_| !prefix.is_empty()).ok_or_else(|| {
                    shape.malformed(format_args!("the namespace prefix of {} is not declared", self.name(id)))
                })?),
                None => binding("").filter(|_| id == element),
            };
        }
        let mut seen = HashSet::new();
        let mut prefixed = attributes.filter(|id| self.binding(*id).is_some());
        match prefixed.find(|id| !seen.insert((self.uri(*id), self.local_name(*id)))) {
            Some(id) => Err(shape.malformed(format_args!("an element has the attribute {} twice", self.name(id)))),
            None => Ok(()),
        }
    }

    pub fn kind(&self, id: Id) -> Kind {
        self.nodes[id as usize].kind
    }

    pub fn parent(&self, id: Id) -> Option<Id> {
        self.nodes[id as usize].parent
    }

    pub fn end(&self, id: Id) -> Id {
        self.nodes[id as usize].end
    }

    pub fn binding(&self, id: Id) -> Option<Id> {
        self.nodes[id as usize].binding
    }

    pub fn root(&self, id: Id) -> Id {
        self.along(id, Axis::Ancestor).last().unwrap_or(id)
    }

    /// With its prefix.
    pub fn name(&self, id: Id) -> &str {
        let [start, end, _] = self.nodes[id as usize].bounds;
        &self.text[start as usize..end as usize]
    }

    pub fn local_name(&self, id: Id) -> &str {
        self.name(id).split_once(':').map_or(self.name(id), |(_, local)| local)
    }

    pub fn uri(&self, id: Id) -> &str {
        self.binding(id).map_or("", |declaration| self.value(declaration))
    }

    pub fn value(&self, id: Id) -> &str {
        let [_, start, end] = self.nodes[id as usize].bounds;
        &self.text[start as usize..end as usize]
    }

    pub fn string_value(&self, id: Id) -> Cow<'_, str> {
        match self.kind(id) {
            Kind::Document | Kind::Element => {
                let texts = (id..self.end(id)).filter(|id| matches!(self.kind(*id), Kind::Text | Kind::Cdata));
                texts.map(|id| self.value(id)).collect::<String>().into()
            }
            Kind::Instruction => self.value(id).trim_start_matches(' ').into(),
            _ => self.value(id).into(),
        }
    }

    pub fn declarations(&self, element: Id) -> impl Iterator<Item = Id> {
        (element + 1..self.end(element)).take_while(|id| self.kind(*id) == Kind::Namespace)
    }

    /// Nearest first.
    pub fn along(&self, id: Id, axis: Axis) -> Box<dyn Iterator<Item = Id> + '_> {
        let is_content = |id: &Id| !matches!(self.kind(*id), Kind::Namespace | Kind::Attribute | Kind::Doctype);
        let in_a_row = |from: Id, end: Id| {
            successors(Some(from).filter(|id| *id < end), move |id| Some(self.end(*id)).filter(|id| *id < end))
        };
        let (end, parent) = (self.end(id), self.parent(id));
        // What is around an attribute is, for PostgreSQL, what is around its element.
        let owner = parent.filter(|_| !is_content(&id)).unwrap_or(id);
        let among = parent.filter(|_| owner == id).map_or(id..id, |parent| parent + 1..self.end(parent));
        match axis {
            Axis::Itself => Box::new(once(id)),
            Axis::Parent => Box::new(parent.into_iter()),
            Axis::Ancestor => Box::new(successors(parent, |id| self.parent(*id))),
            Axis::AncestorOrSelf => Box::new(successors(Some(id), |id| self.parent(*id))),
            Axis::Attribute => Box::new(
                (id + 1..end).take_while(move |id| !is_content(id)).filter(|id| self.kind(*id) == Kind::Attribute),
            ),
            Axis::Child => Box::new(in_a_row(id + 1, end).filter(is_content)),
            Axis::Descendant => Box::new((id + 1..end).filter(is_content)),
            Axis::DescendantOrSelf => Box::new(once(id).chain((id + 1..end).filter(is_content))),
            Axis::FollowingSibling => Box::new(in_a_row(end, among.end).filter(is_content)),
            Axis::PrecedingSibling => {
                Box::new((among.start..id).rev().filter(move |other| self.parent(*other) == parent).filter(is_content))
            }
            Axis::Following => Box::new((self.end(owner)..self.end(self.root(id))).filter(is_content)),
            Axis::Preceding => {
                Box::new((self.root(id)..owner).rev().filter(move |other| self.end(*other) <= owner).filter(is_content))
            }
        }
    }
}

/// For each round of a loop that gathers nodes or items.
pub fn within_count(count: usize) -> Result<()> {
    if count > MAX_NODES {
        return Err(Error::new(SqlState::LIMIT_EXCEEDED, format!("a path meets over {MAX_NODES} XML nodes or items"))
            .with_hint("Split the document."));
    }
    checkpoint()
}
