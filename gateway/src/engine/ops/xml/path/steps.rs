//! Reads the steps of a path.

use fedgate_api::Result;
use fedgate_api::types::Xml;

use super::syntax::Reader;
use super::{Expr, Step, Test};
use crate::engine::ops::xml::tree::{Axis, Kind};
use crate::engine::refusal;

const AXES: [(&str, Axis); 12] = [
    ("ancestor", Axis::Ancestor),
    ("ancestor-or-self", Axis::AncestorOrSelf),
    ("attribute", Axis::Attribute),
    ("child", Axis::Child),
    ("descendant", Axis::Descendant),
    ("descendant-or-self", Axis::DescendantOrSelf),
    ("following", Axis::Following),
    ("following-sibling", Axis::FollowingSibling),
    ("parent", Axis::Parent),
    ("preceding", Axis::Preceding),
    ("preceding-sibling", Axis::PrecedingSibling),
    ("self", Axis::Itself),
];

/// For a name that is no function's, though parentheses follow it.
pub fn kind_test(name: &str) -> Option<Test> {
    let kind = match name {
        "node" => None,
        "text" => Some(Kind::Text),
        "comment" => Some(Kind::Comment),
        "processing-instruction" => Some(Kind::Instruction),
        _ => return None,
    };
    Some(Test { kind, ..Test::default() })
}

fn all_along(axis: Axis) -> Step {
    Step::Along(axis, Test::default(), Vec::new())
}

impl Reader<'_> {
    pub fn path(&mut self) -> Result<Expr> {
        let (start, mut steps) = match self.ahead().strip_prefix('/').map(str::trim_ascii_start) {
            Some(next) if !next.starts_with(['/', '.', '@', '*', '(']) && Xml::leading_name(next).is_empty() => {
                self.take("/");
                return Ok(Expr::Root);
            }
            Some(_) => (Expr::Root, Vec::new()),
            None => match self.primary()? {
                Some(start) => (start, self.filters()?),
                None => (Expr::Context, vec![self.step()?]),
            },
        };
        while self.eat("/") {
            steps.extend(self.take("/").then(|| all_along(Axis::DescendantOrSelf)));
            steps.push(match if self.is_query() { self.primary()? } else { None } {
                Some(each) => Step::Each(Expr::Steps(each.into(), self.filters()?)),
                None => self.step()?,
            });
        }
        Ok(if steps.is_empty() { start } else { Expr::Steps(start.into(), steps) })
    }

    fn predicates(&mut self) -> Result<Vec<Expr>> {
        std::iter::from_fn(|| self.eat("[").then(|| self.enclosed("]"))).collect()
    }

    fn filters(&mut self) -> Result<Vec<Step>> {
        Ok(self.predicates()?.into_iter().map(Step::Filter).collect())
    }

    fn step(&mut self) -> Result<Step> {
        if self.eat("..") {
            let predicates = if self.is_query() { self.predicates()? } else { Vec::new() };
            return Ok(Step::Along(Axis::Parent, Test::default(), predicates));
        } else if self.eat(".") {
            return Ok(all_along(Axis::Itself));
        }
        let axis = self.axis()?;
        let (prefix, mut test) = self.test(axis)?;
        let predicates = self.predicates()?;
        test.uri = match prefix.map(|prefix| self.uri(&prefix)).transpose() {
            Ok(uri) => uri.or(test.uri),
            Err(error) => return self.deferred(error).map(Step::Fault),
        };
        Ok(Step::Along(axis, test, predicates))
    }

    fn axis(&mut self) -> Result<Axis> {
        let name = Xml::leading_name(self.ahead());
        let Some(rest) = self.rest[name.len()..].trim_ascii_start().strip_prefix("::") else {
            return Ok(if self.take("@") { Axis::Attribute } else { Axis::Child });
        };
        self.rest = rest;
        match AXES.iter().find(|known| known.0 == name) {
            Some((_, axis)) => Ok(*axis),
            None if name == "namespace" => Err(refusal("XPath's namespace axis")),
            None => Err(self.language.faulty(format_args!("there is no axis {name}"))),
        }
    }

    /// With the prefix whose namespace it is to have.
    fn test(&mut self, axis: Axis) -> Result<(Option<String>, Test)> {
        let kind = Some(if axis == Axis::Attribute { Kind::Attribute } else { Kind::Element });
        let named = |name: Option<&str>| Test { kind, uri: None, name: name.map(str::to_owned) };
        if self.eat("*") {
            return Ok((None, named((self.is_query() && self.take(":")).then(|| self.name()).transpose()?)));
        }
        let first = self.name()?;
        if self.take(":") {
            return Ok((Some(first.to_owned()), named((!self.take("*")).then(|| self.name()).transpose()?)));
        }
        match kind_test(first).filter(|_| self.eat("(")) {
            Some(mut test) => {
                if test.kind == Some(Kind::Instruction) && !self.ahead().starts_with(')') {
                    test.name = Some(self.string()?);
                }
                self.expect(")").map(|()| (None, test))
            }
            None if axis == Axis::Attribute => Ok((None, Test { uri: Some("".into()), ..named(Some(first)) })),
            None => Ok((Some(String::new()), named(Some(first)))),
        }
    }
}
