//! The functions of XPath 1.0, and the common ones that XQuery adds.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use fedgate_api::types::within_limit;
use fedgate_api::{Error, Result};

use super::evaluate::{Evaluation, Focus};
use super::{Expr, Item, Language};
use crate::engine::ops::xml::tree::{Axis, Id};

/// Names, with how many arguments they take.
type Signatures = [(&'static str, RangeInclusive<usize>)];

const XPATH: &Signatures = &[
    ("false last position true", 0..=0),
    ("local-name name namespace-uri normalize-space number string string-length", 0..=1),
    ("boolean ceiling count floor lang not round sum", 1..=1),
    ("contains starts-with substring-after substring-before", 2..=2),
    ("substring", 2..=3),
    ("translate", 3..=3),
    ("concat", 2..=usize::MAX),
];
const XQUERY: &Signatures = &[
    ("abs avg data distinct-values empty exists lower-case max min upper-case", 1..=1),
    ("ends-with string-join", 2..=2),
];

pub fn signature(name: &str, language: Language) -> Option<(&'static str, &'static RangeInclusive<usize>)> {
    let mut all = XPATH.iter().chain(XQUERY.iter().filter(|_| language == Language::XQuery));
    all.find_map(|(names, counts)| Some((names.split(' ').find(|known| *known == name)?, counts)))
}

impl Evaluation<'_> {
    pub fn call(&mut self, name: &str, arguments: &[Expr], focus: &Focus) -> Result<Vec<Item>> {
        let item = match (name, focus.place) {
            ("true" | "false", _) => Item::Truth(name == "true"),
            ("position", Some((position, _))) | ("last", Some((_, position))) => Item::Number(position as f64),
            ("position" | "last", None) => return Err(Language::XPath.faulty(format!("{name}() is in no predicate"))),
            ("concat", _) => {
                let parts = self.gathered(arguments.iter(), |own, part| {
                    let items = own.of(part, focus)?;
                    Ok(Vec::from_iter(own.one(&items)?.cloned()))
                })?;
                Item::Text(self.joined(&parts, "")?.into())
            }
            _ => {
                // Without an argument, the others are of the context item.
                let arguments = if arguments.is_empty() { &[Expr::Context] } else { arguments };
                let values: Vec<_> =
                    arguments.iter().map(|argument| self.of(argument, focus)).collect::<Result<_>>()?;
                return self.of_sequences(name, &values, focus);
            }
        };
        Ok(vec![item])
    }

    fn of_sequences(&self, name: &str, values: &[Vec<Item>], focus: &Focus) -> Result<Vec<Item>> {
        let (items, tree) = (&values[0][..], &*self.tree);
        let numbers = || items.iter().map(|item| self.number(item)).collect::<Result<Vec<_>>>();
        let sum = || numbers().map(|numbers| numbers.iter().fold(0.0, |sum, number| sum + number));
        let rounded = |round: fn(f64) -> f64| match self.one(items)? {
            Some(item) => Ok::<_, Error>(Item::Number(round(self.number(item)?))),
            None => Ok(Item::Number(f64::NAN)),
        };
        if !self.is_query() && matches!(name, "count" | "sum") {
            self.nodes(items)?;
        }
        Ok(vec![match name {
            "abs" | "avg" | "ceiling" | "floor" | "max" | "min" | "round" if self.is_query() && items.is_empty() => {
                return Ok(Vec::new());
            }
            "data" | "distinct-values" => {
                let mut seen = HashSet::new();
                let pairs = items.iter().zip(self.texts(items)?);
                let pairs = pairs.filter(|(_, text)| name == "data" || seen.insert(text.clone()));
                let plain = pairs.map(|(item, text)| item.node().map_or(item.clone(), |_| Item::Text(text.into())));
                return Ok(plain.collect());
            }
            "boolean" | "not" => Item::Truth(self.truth(items) == (name == "boolean")),
            "empty" | "exists" => Item::Truth(items.is_empty() == (name == "empty")),
            "count" => Item::Number(items.len() as f64),
            "sum" => Item::Number(sum()?),
            "avg" => Item::Number(sum()? / items.len() as f64),
            "max" => Item::Number(numbers()?.into_iter().fold(f64::NAN, f64::max)),
            "min" => Item::Number(numbers()?.into_iter().fold(f64::NAN, f64::min)),
            "number" => Item::Number(self.one(items)?.and_then(|item| item.number(tree)).unwrap_or(f64::NAN)),
            "abs" => rounded(f64::abs)?,
            "ceiling" => rounded(f64::ceil)?,
            "floor" => rounded(f64::floor)?,
            "round" => rounded(round)?,
            "string-join" => Item::Text(self.joined(items, &self.string(&values[1])?)?.into()),
            "name" | "local-name" | "namespace-uri" => {
                let part = |id| match name {
                    "name" => tree.name(id),
                    "local-name" => tree.local_name(id),
                    _ => tree.uri(id),
                };
                Item::Text(self.one(items).and_then(|_| self.nodes(items))?.first().copied().map_or("", part).into())
            }
            "lang" => Item::Truth(self.is_in_language(self.nodes(&[self.context(focus)?])?[0], &self.string(items)?)),
            _ => self.of_strings(name, values)?,
        }])
    }

    fn string(&self, items: &[Item]) -> Result<String> {
        Ok(self.one(items)?.map(|item| item.text(self.tree).into_owned()).unwrap_or_default())
    }

    fn of_strings(&self, name: &str, values: &[Vec<Item>]) -> Result<Item> {
        let (text, other) = (self.string(&values[0])?, |place: usize| self.string(&values[place]));
        let text = match name {
            "string-length" => return Ok(Item::Number(text.chars().count() as f64)),
            "contains" => return Ok(Item::Truth(text.contains(&other(1)?))),
            "starts-with" => return Ok(Item::Truth(text.starts_with(&other(1)?))),
            "ends-with" => return Ok(Item::Truth(text.ends_with(&other(1)?))),
            "lower-case" => text.to_lowercase(),
            "upper-case" => text.to_uppercase(),
            "normalize-space" => text.split_ascii_whitespace().collect::<Vec<_>>().join(" "),
            "substring-before" => text.split_once(&other(1)?).unwrap_or_default().0.to_owned(),
            "substring-after" => text.split_once(&other(1)?).unwrap_or_default().1.to_owned(),
            "substring" => {
                let bound = |items| self.one(items)?.map_or(Ok(f64::NAN), |item| self.number(item).map(round));
                let start = bound(&values[1])?;
                let end =
                    values.get(2).map_or(Ok(f64::INFINITY), |length| bound(length).map(|length| start + length))?;
                let within = text.chars().zip(1..).filter(|(_, place)| (start..end).contains(&f64::from(*place)));
                within.map(|(letter, _)| letter).collect()
            }
            "translate" => {
                let (from, to, mut changes) = (other(1)?, other(2)?, HashMap::new());
                for (old, new) in from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None))) {
                    changes.entry(old).or_insert(new);
                }
                text.chars().filter_map(|letter| changes.get(&letter).copied().unwrap_or(Some(letter))).collect()
            }
            _ => text,
        };
        within_limit(text.len()).map(|()| Item::Text(text.into()))
    }

    fn is_in_language(&self, id: Id, wanted: &str) -> bool {
        let tree = &*self.tree;
        let mut attributes = tree.along(id, Axis::AncestorOrSelf).flat_map(|id| tree.along(id, Axis::Attribute));
        attributes.find(|id| tree.name(*id) == "xml:lang").is_some_and(|id| {
            format!("{}-", tree.value(id)).to_ascii_lowercase().starts_with(&format!("{wanted}-").to_ascii_lowercase())
        })
    }
}

/// Halves go up, and what rounds to zero keeps its sign.
fn round(number: f64) -> f64 {
    (number.floor() + f64::from(number - number.floor() >= 0.5)).copysign(number)
}
