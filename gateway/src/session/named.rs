//! The prepared statements, portals or cursors of one connection, by name and within limits.

use std::collections::BTreeMap;

use fedgate_api::{Error, Parameter, Result, SqlState};

use super::shared::{Entry, Listed};

/// For all of one kind.
const MAX_BYTES: usize = 256 << 20;

pub trait Kept {
    const PLURAL: &str;
    const MOST: usize;

    fn bytes(&self) -> usize;

    /// `None` for a kind that no system view lists.
    fn entry(&self) -> Option<Entry> {
        None
    }
}

/// The one without a name is not counted: it is replaced by the next, and a message's own limit bounds it.
pub struct Named<T> {
    items: BTreeMap<String, T>,
    bytes: usize,
    listed: Listed,
}

impl<T: Kept> Named<T> {
    pub fn new(listed: Listed) -> Self {
        Self { items: BTreeMap::new(), bytes: 0, listed }
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.items.get(name)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut T> {
        self.items.get_mut(name)
    }

    pub fn names(&self, wanted: impl Fn(&T) -> bool) -> Vec<String> {
        self.items.iter().filter(|(_, item)| wanted(item)).map(|(name, _)| name.clone()).collect()
    }

    pub fn insert(&mut self, name: String, item: T) -> Result<()> {
        self.remove(&name);
        let (count, bytes) = (self.items.len() - usize::from(self.items.contains_key("")), counted(&name, &item));
        let excess = if !name.is_empty() && count >= T::MOST {
            format!("more than {} {}", T::MOST, T::PLURAL)
        } else if self.bytes + bytes > MAX_BYTES {
            format!("more than {} MiB in its {}", MAX_BYTES >> 20, T::PLURAL)
        } else {
            self.bytes += bytes;
            let entry = (!name.is_empty()).then(|| item.entry()).flatten();
            self.listed.lock().extend(entry.map(|entry| (name.clone(), entry)));
            self.items.insert(name, item);
            return Ok(());
        };
        Err(Error::new(SqlState::LIMIT_EXCEEDED, format!("a connection cannot have {excess}"))
            .with_hint("Close those that are no longer needed."))
    }

    pub fn remove(&mut self, name: &str) -> Option<T> {
        let item = self.items.remove(name)?;
        self.listed.lock().remove(name);
        self.bytes -= counted(name, &item);
        Some(item)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        for (name, item) in self.items.extract_if(.., |_, item| !keep(item)) {
            self.listed.lock().remove(&name);
            self.bytes -= counted(&name, &item);
        }
    }

    pub fn clear(&mut self) {
        self.retain(|_| false);
    }
}

fn counted(name: &str, item: &impl Kept) -> usize {
    if name.is_empty() { 0 } else { name.len() + item.bytes() }
}

pub fn parameter_bytes(parameters: &[Parameter]) -> usize {
    parameters.iter().map(|parameter| size_of::<Parameter>() + parameter.value.as_ref().map_or(0, |v| v.len())).sum()
}
