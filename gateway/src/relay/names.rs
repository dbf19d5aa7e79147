//! A nickname or a view reaches the source as a subquery, which has an alias and no schema. So `schema.table.column`
//! has to lose its schema, and that is safe only if nothing else goes by the name `table`.

use std::collections::{HashMap, HashSet};

use fedgate_catalog::Id;

use super::Declined;
use super::rewrite::Checked;
use crate::sql::ast::Ident;
use crate::sql::fold;

/// The names of the FROM items in one text: a statement's, or a view's.
#[derive(Default)]
pub struct Names {
    /// What goes by its own name.
    exposed: Exposed,
    /// The same for each SELECT that is being read.
    selects: Vec<Exposed>,
    /// The names that two of them have, or that anything else in a FROM has.
    taken: HashSet<String>,
    /// Each `schema.table` that has become `table`.
    dropped: HashSet<(String, String)>,
}

/// The schema and the id that each name stands for.
type Exposed = HashMap<String, (String, Id)>;

impl Names {
    /// A SELECT.
    pub fn enter(&mut self) {
        self.selects.push(Exposed::new());
    }

    pub fn leave(&mut self) {
        self.selects.pop();
    }

    /// For an item that has no alias.
    pub fn expose(&mut self, schema: &str, name: &str, id: Id) -> Checked {
        let identity = (schema.to_owned(), id);
        let clashes = |known: &mut Exposed| *known.entry(name.to_owned()).or_insert(identity.clone()) != identity;
        let anywhere = clashes(&mut self.exposed);
        if self.selects.last_mut().map_or(anywhere, clashes) {
            return Err(Declined(format!("two tables are called {name} and have no alias")));
        }
        self.taken.extend(anywhere.then(|| name.to_owned()));
        Ok(())
    }

    pub fn alias(&mut self, name: String) {
        self.taken.insert(name);
    }

    /// Keeps a name's last parts, of which the first is a table.
    pub fn drop_schema<T>(&mut self, parts: &mut Vec<T>, kept: usize, word: impl Fn(&T) -> Option<&Ident>) {
        let Some(schema) = parts.len().checked_sub(kept + 1) else { return };
        self.schema_dropped(word(&parts[schema]), word(&parts[schema + 1]));
        parts.drain(..=schema);
    }

    pub fn schema_dropped(&mut self, schema: Option<&Ident>, table: Option<&Ident>) {
        self.dropped.insert((schema.map(fold).unwrap_or_default(), table.map(fold).unwrap_or_default()));
    }

    pub fn finish(&self) -> Checked {
        for (schema, table) in &self.dropped {
            if self.taken.contains(table) || self.exposed.get(table).is_none_or(|(own, _)| own != schema) {
                let reason = format!("{schema}.{table} is not the only item of the statement that is called {table}");
                return Err(Declined(reason));
            }
        }
        Ok(())
    }
}
