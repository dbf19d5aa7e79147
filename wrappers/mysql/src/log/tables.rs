//! Which of the followed tables an event is about. Where the source ignores case, one name may mean several.

use std::collections::HashMap;

use fedgate_api::{Followed, Gap, LogEvent, SourceTable, TableName};

use super::charsets::Charsets;
use super::map::Map;
use super::shape::Shape;

/// A table gets a new number whenever the source opens it anew.
const KEPT_MAPS: usize = 10_000;

pub struct Tables {
    followed: Followed,
    /// As they were when the transaction began.
    all: Vec<SourceTable>,
    /// By the number in the log, each with its event.
    maps: HashMap<u64, (Vec<u8>, Vec<Shape>)>,
    ignores_case: bool,
}

impl Tables {
    pub fn new(mut followed: Followed, ignores_case: bool) -> Self {
        followed.mark_changed();
        Self { followed, all: Vec::new(), maps: HashMap::new(), ignores_case }
    }

    /// Between transactions.
    pub fn renew(&mut self) {
        if self.followed.has_changed().unwrap_or(false) || self.maps.len() > KEPT_MAPS {
            self.all = self.followed.borrow_and_update().clone();
            self.maps.clear();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn map(&mut self, data: &[u8], charsets: &Charsets) -> Option<()> {
        let map = Map::read(data)?;
        if self.maps.get(&map.number).is_none_or(|(known, _)| known != data) {
            let meant = self.meant(|own| self.is_same(own, &map.table));
            let shapes = meant.map(|table| Shape::new(&map, table, charsets)).collect();
            self.maps.insert(map.number, (data.to_vec(), shapes));
        }
        Some(())
    }

    /// `None` if no map has had the number.
    pub fn shapes(&self, number: u64) -> Option<&[Shape]> {
        Some(&self.maps.get(&number)?.1)
    }

    pub fn named(&self, names: &[TableName]) -> Vec<u32> {
        self.parts(|own| names.iter().any(|name| self.is_same(name, own)))
    }

    pub fn within(&self, database: &str) -> Vec<u32> {
        self.parts(|own| self.is_same(&TableName::new(database, &own.name), own))
    }

    /// In all.
    pub fn gap(&self, gap: Gap) -> LogEvent {
        LogEvent::Gap(self.parts(|_| true), gap)
    }

    fn parts(&self, is_meant: impl Fn(&TableName) -> bool) -> Vec<u32> {
        self.meant(is_meant).map(|table| table.id).collect()
    }

    fn meant(&self, is_meant: impl Fn(&TableName) -> bool) -> impl Iterator<Item = &SourceTable> {
        self.all.iter().filter(move |table| table.parts.iter().any(|part| is_meant(&part.name)))
    }

    fn is_same(&self, a: &TableName, b: &TableName) -> bool {
        let folded = |own: &TableName| [own.schema.to_lowercase(), own.name.to_lowercase()];
        a == b || (self.ignores_case && folded(a) == folded(b))
    }
}
