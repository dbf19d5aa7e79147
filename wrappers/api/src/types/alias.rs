//! PostgreSQL's OID alias types, such as `regclass`.
//!
//! A value is held as its OID in ten digits, followed by its name. So it compares and sorts as an OID, and is shown
//! without a catalog at hand.

use serde::{Deserialize, Serialize};

use super::Value;
use crate::{Error, Result};

const DIGITS: usize = 10;

/// Each with the OID of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Alias {
    Proc = 24,
    Procedure = 2202,
    Class = 2205,
    Type = 2206,
    Namespace = 4089,
    Role = 4096,
}

impl Alias {
    pub fn from_name(name: &str) -> Option<Self> {
        let all = [Self::Proc, Self::Procedure, Self::Class, Self::Type, Self::Namespace, Self::Role];
        all.into_iter().find(|alias| super::Type::Alias(*alias).internal_name().as_deref() == Some(name))
    }

    pub fn value(oid: u32, name: &str) -> Value<'static> {
        Value::Text(format!("{oid:0DIGITS$}{name}").into())
    }

    /// The reverse of [`Self::value`].
    pub fn parts(held: &str) -> Result<(u32, &str)> {
        let parts = held.split_at_checked(DIGITS).and_then(|(oid, name)| Some((oid.parse().ok()?, name)));
        parts.ok_or_else(|| Error::internal("an OID alias has lost its OID"))
    }
}
