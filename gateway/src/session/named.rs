//! The prepared statements, portals or cursors of one connection, by name and within limits.

use std::collections::HashMap;

use fedgate_api::{Error, Parameter, Result, SqlState};

/// For all of one kind.
const MAX_BYTES: usize = 256 << 20;

pub trait Kept {
    const PLURAL: &str;
    const MOST: usize;

    fn bytes(&self) -> usize;
}

/// The one without a name is not counted: it is replaced by the next, and a message's own limit bounds it.
pub struct Named<T> {
    items: HashMap<String, T>,
    bytes: usize,
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self { items: HashMap::new(), bytes: 0 }
    }
}

impl<T: Kept> Named<T> {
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
            self.items.insert(name, item);
            return Ok(());
        };
        Err(Error::new(SqlState::LIMIT_EXCEEDED, format!("a connection cannot have {excess}"))
            .with_hint("Close those that are no longer needed."))
    }

    pub fn remove(&mut self, name: &str) -> Option<T> {
        self.items.remove(name).inspect(|item| self.bytes -= counted(name, item))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        let removed = self.items.extract_if(|_, item| !keep(item));
        self.bytes -= removed.map(|(name, item)| counted(&name, &item)).sum::<usize>();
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
