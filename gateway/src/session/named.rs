//! The prepared statements, portals or cursors of one connection, by name and within limits.

use std::collections::HashMap;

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
    unnamed: Option<T>,
    items: HashMap<String, T>,
    bytes: usize,
    listed: Listed,
}

impl<T: Kept> Named<T> {
    pub fn new(listed: Listed) -> Self {
        Self { unnamed: None, items: HashMap::new(), bytes: 0, listed }
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        if name.is_empty() { self.unnamed.as_ref() } else { self.items.get(name) }
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut T> {
        if name.is_empty() { self.unnamed.as_mut() } else { self.items.get_mut(name) }
    }

    pub fn names(&self, wanted: impl Fn(&T) -> bool) -> Vec<String> {
        let all =
            self.items.iter().map(|(name, item)| (&**name, item)).chain(self.unnamed.iter().map(|item| ("", item)));
        all.filter(|(_, item)| wanted(item)).map(|(name, _)| name.to_owned()).collect()
    }

    pub fn insert(&mut self, name: String, item: T) -> Result<()> {
        if name.is_empty() {
            self.unnamed = Some(item);
            return Ok(());
        }
        self.remove(&name);
        let bytes = name.len() + item.bytes();
        let excess = if self.items.len() >= T::MOST {
            format!("more than {} {}", T::MOST, T::PLURAL)
        } else if self.bytes + bytes > MAX_BYTES {
            format!("more than {} MiB in its {}", MAX_BYTES >> 20, T::PLURAL)
        } else {
            self.bytes += bytes;
            self.listed.lock().extend(item.entry().map(|entry| (name.clone(), entry)));
            self.items.insert(name, item);
            return Ok(());
        };
        Err(Error::new(SqlState::LIMIT_EXCEEDED, format!("a connection cannot have {excess}"))
            .with_hint("Close those that are no longer needed."))
    }

    pub fn remove(&mut self, name: &str) -> Option<T> {
        if name.is_empty() {
            return self.unnamed.take();
        }
        self.listed.lock().remove(name);
        self.items.remove(name).inspect(|item| self.bytes -= name.len() + item.bytes())
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        self.unnamed.take_if(|item| !keep(item));
        for (name, item) in self.items.extract_if(|_, item| !keep(item)) {
            self.listed.lock().remove(&name);
            self.bytes -= name.len() + item.bytes();
        }
    }

    pub fn clear(&mut self) {
        self.retain(|_| false);
    }
}

pub fn parameter_bytes(parameters: &[Parameter]) -> usize {
    parameters.iter().map(|parameter| size_of::<Parameter>() + parameter.value.as_ref().map_or(0, |v| v.len())).sum()
}
