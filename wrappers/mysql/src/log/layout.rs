//! Decides whether the log has all of a table's changes, and by which key its rows are known.
//!
//! A table is one part, whatever its partitions, and is known by its name alone: the log tells when another takes that.

use fedgate_api::{Bound, Error, Part, Result, SourceColumn, SourceTable, SqlState, TableName, Wanted};

use super::words::{ACTIONS, has, tokens};
use super::{Keeper, charsets, settings, values};
use crate::describe::{self, Key};
use crate::text;
use crate::types::Declared;

#[derive(Clone)]
pub struct Layout {
    /// The statement that would create it. The rest is read again only when this changes.
    definition: String,
    columns: Vec<SourceColumn>,
    key: Vec<String>,
    is_partitioned: bool,
}

impl Keeper {
    pub(super) async fn look(&mut self, wanted: &[Wanted]) -> Result<Vec<Result<SourceTable>>> {
        let mut ids = Vec::from_iter(wanted.iter().flat_map(|own| &own.known).map(|known| known.id));
        let (mut before, mut tables) = (std::mem::take(&mut self.layouts), Vec::new());
        for Wanted { table, exactly, known } in wanted {
            let found = match self.layout(table, before.remove(&text::table(table))).await {
                Err(error) if self.wire.is_lost() => return Err(error),
                Err(error) if error.state.is_passing() => known.clone().ok_or(error),
                Err(error) => Err(self.refusal(table, error)),
                Ok(layout) if layout.is_partitioned && *exactly => {
                    let error = Error::unsupported("DETACH_ACTION 'KEEP' for a partitioned table of MySQL");
                    Err(self.refusal(table, error.with_hint("Use DETACH_ACTION 'DELETE'.")))
                }
                Ok(layout) => {
                    let part = known.as_ref().and_then(|known| known.parts.first().cloned());
                    let part = part.unwrap_or_else(|| new_part(table, &mut ids));
                    self.layouts.insert(text::table(table), layout.clone());
                    let (id, Layout { columns, key, .. }) = (part.id, layout);
                    Ok(SourceTable { id, columns, key, has_old_rows: true, is_partitioned: false, parts: vec![part] })
                }
            };
            tables.push(found);
        }
        Ok(tables)
    }

    async fn layout(&mut self, table: &TableName, before: Option<Layout>) -> Result<Layout> {
        let (wire, name) = (&mut self.wire, text::table(table));
        let [_, definition] = match wire.rows(&format!("SHOW CREATE TABLE {name}")).await {
            Err(error) if matches!(error.state, SqlState::UNDEFINED_TABLE | SqlState::UNDEFINED_SCHEMA) => {
                return Err(missing());
            }
            rows => rows?.pop().ok_or_else(missing)?,
        };
        let definition = without_counter(definition);
        if let Some(layout) = before.filter(|own| own.definition == definition) {
            return Ok(layout);
        }
        let standing = describe::standing(wire, table).await?.ok_or_else(missing)?;
        let words = Vec::from_iter(tokens(&definition));
        let unfit = |state, cause: &str, mend: &str| Err(Error::new(state, cause).with_hint(mend));
        if standing.is_view {
            let mend = "Subscribe to the tables behind it, or use LOAD.";
            return unfit(SqlState::WRONG_OBJECT_TYPE, "it is not a table", mend);
        } else if standing.engine != "InnoDB" {
            let cause = format!("its engine {} has no snapshot that the log can go on from", standing.engine);
            return unfit(
                SqlState::WRONG_STATE,
                &cause,
                &format!("At the source, run ALTER TABLE {name} ENGINE = InnoDB."),
            );
        } else if has(&words, ACTIONS) {
            let mend = "Make its foreign keys RESTRICT or NO ACTION, or use LOAD.";
            return unfit(SqlState::NOT_SUPPORTED, "the log lacks what its foreign keys cascade or set", mend);
        } else if has(&words, "WITH SYSTEM VERSIONING") {
            return unfit(SqlState::NOT_SUPPORTED, "the log mixes its rows with their history", "Use LOAD.");
        } else if !settings::is_mariadb(wire).await? {
            super::snapshot::check_locking(wire, &table.schema).await?;
        }
        let mut columns = Vec::new();
        for own in describe::table(wire, table, None).await?.columns {
            let charset = own.declared_collation.as_deref().and_then(|own| own.split('_').next()).unwrap_or_default();
            let (name, declared) = (own.name, own.declared);
            if values::code_of(Declared(&declared)).is_none() {
                let cause = format!("column \"{name}\" is {declared}, which cannot be read from the log");
                return unfit(SqlState::NOT_SUPPORTED, &cause, "At the source, give it a plain type, or use LOAD.");
            } else if charsets::UNREADABLE.contains(&charset) {
                let cause = format!("column \"{name}\" is in {charset}, which cannot be read from the log");
                return unfit(SqlState::NOT_SUPPORTED, &cause, "At the source, convert it to utf8mb4, or use LOAD.");
            }
            // The default that it had when it was added may have been changed since.
            columns.push(SourceColumn {
                name,
                number: 0,
                ty: own.ty,
                declared,
                generated: own.generated,
                backfilled: true,
            });
        }
        let is_stored = |name: &String| columns.iter().any(|own| own.name == *name && !own.generated);
        let is_usable = |key: &Key| !key.has_nulls && key.columns.iter().all(is_stored);
        let keys = describe::keys(&wire.execute(&describe::show_indexes(table)).await?);
        let key = keys.into_iter().find(is_usable).map(|key| key.columns).unwrap_or_default();
        Ok(Layout { is_partitioned: has(&words, "PARTITION BY"), definition, columns, key })
    }

    fn refusal(&self, table: &TableName, error: Error) -> Error {
        error.about(format_args!("cannot replicate {table} on server \"{}\"", self.wire.server))
    }
}

/// For a table that the stream has not followed up to now.
fn new_part(name: &TableName, taken: &mut Vec<u32>) -> Part {
    let mut id = crc32fast::hash(text::table(name).as_bytes());
    while taken.contains(&id) {
        id = id.wrapping_add(1);
    }
    taken.push(id);
    let (name, attachment, membership) = (name.clone(), String::new(), Some(rand::random()));
    Part { id, name, attachment, membership, is_guarded: true, file: 0, definition: 0, bound: Bound::Local }
}

fn without_counter(definition: String) -> String {
    let Some((start, rest)) = definition.split_once("ENGINE=InnoDB AUTO_INCREMENT=") else { return definition };
    format!("{start}ENGINE=InnoDB{}", rest.trim_start_matches(|own: char| own.is_ascii_digit()))
}

fn missing() -> Error {
    Error::new(SqlState::UNDEFINED_TABLE, "it does not exist").with_hint("Restore the table, or drop the subscription.")
}
