//! The options of a server or a user mapping, and the declarations that they are checked against.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, SqlState};

#[derive(Clone, Debug)]
pub enum OptionKind {
    Text,
    /// A file. It is stored as an absolute path, so that it means the same after a restart in another directory.
    Path,
    /// That word, or else a path.
    PathOr(&'static str),
    Integer(RangeInclusive<u32>),
    Choice(&'static [&'static str]),
}

#[derive(Clone, Debug)]
pub struct OptionSpec {
    /// In upper case.
    pub name: &'static str,
    pub kind: OptionKind,
    pub required: bool,
}

impl OptionSpec {
    pub const fn required(name: &'static str, kind: OptionKind) -> Self {
        Self { name, kind, required: true }
    }

    pub const fn optional(name: &'static str, kind: OptionKind) -> Self {
        Self { name, kind, required: false }
    }

    fn normalize(&self, value: &str) -> Result<String> {
        let (normal, valid) = match &self.kind {
            OptionKind::Text => (Some(value.to_owned()), "any text".to_owned()),
            OptionKind::PathOr(word) if value == *word => return Ok(value.to_owned()),
            OptionKind::Path | OptionKind::PathOr(_) => {
                let path = std::path::absolute(value).ok().and_then(|path| path.to_str().map(str::to_owned));
                (path, "the path of a file".to_owned())
            }
            OptionKind::Integer(range) => {
                let number = value.trim().parse().ok().filter(|number| range.contains(number));
                (number.map(|n| n.to_string()), format!("whole numbers from {} to {}", range.start(), range.end()))
            }
            OptionKind::Choice(choices) => {
                let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(value));
                (choice.map(|choice| choice.to_string()), format!("'{}'", choices.join("', '")))
            }
        };
        normal.ok_or_else(|| {
            Error::new(SqlState::INVALID_OPTION_VALUE, format!("invalid value '{value}' for option {}", self.name))
                .with_hint(format!("Valid values: {valid}."))
        })
    }
}

/// Values by upper-case name.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options(BTreeMap<String, String>);

/// Shows names only, since a value may be a secret.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Options {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The value of an option that [`Options::validate`] has passed as an integer.
    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).filter(|value| !value.is_empty()).ok_or_else(|| {
            Error::new(SqlState::INVALID_OPTION_VALUE, format!("option {name} is required"))
                .with_hint(format!("Add {name} '...' to OPTIONS."))
        })
    }

    pub fn insert(&mut self, name: &str, value: String) -> Option<String> {
        self.0.insert(name.to_owned(), value)
    }

    pub fn remove(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Checks names and values, and rewrites each value in its normal form.
    pub fn validate(&mut self, specs: &[OptionSpec]) -> Result<()> {
        for (name, value) in &mut self.0 {
            let Some(spec) = specs.iter().find(|spec| spec.name == name) else {
                let valid: Vec<_> = specs.iter().map(|spec| spec.name).collect();
                return Err(Error::new(SqlState::INVALID_OPTION_NAME, format!("unknown option {name}"))
                    .with_hint(format!("Valid options: {}.", valid.join(", "))));
            };
            *value = spec.normalize(value)?;
        }
        specs.iter().filter(|spec| spec.required).try_for_each(|spec| self.require(spec.name).map(drop))
    }
}
