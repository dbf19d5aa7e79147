//! Empties a table, for a REPLACE or a TRUNCATE. MySQL's own TRUNCATE would commit, so the rows are deleted.

use fedgate_api::{Error, Isolation, Result, SqlState, TableName, TruncateRequest, WriteRequest};

use crate::error::NO_SUCH_TABLE;
use crate::session::Session;
use crate::text::{self, is_about, literal};
use crate::write::Target;

pub struct ForeignKey {
    child: TableName,
    parent: TableName,
    name: String,
    /// The child's columns, each with the one that it refers to.
    columns: Vec<[String; 2]>,
}

/// The columns of `information_schema` that name either end of one.
const CHILD: [&str; 2] = ["TABLE_SCHEMA", "TABLE_NAME"];
const PARENT: [&str; 2] = ["REFERENCED_TABLE_SCHEMA", "REFERENCED_TABLE_NAME"];

/// Of the lock by which REPLACEs take turns. Such a name may have 64 characters.
pub fn lock_name(table: &TableName) -> String {
    format!("CONCAT('fedgate ', SHA2({}, 224))", literal(&text::table(table)))
}

impl Session {
    /// Only LOCK TABLES could keep new rows out too, but it would also keep out readers.
    pub async fn lock_table(&mut self, table: &TableName) -> Result<()> {
        if self.transaction.isolation == Some(Isolation::RepeatableRead) {
            return Err(Error::replace_after_snapshot());
        }
        let target = self.written_target(table).await?;
        let place = self.transaction.locked.iter().position(|(own, _)| own == table);
        if place.is_none() {
            self.transaction.locked.push((table.clone(), None));
            if self.wire.watched(&format!("SELECT GET_LOCK({}, 31536000)", lock_name(table))).await?.texts() != [["1"]]
            {
                return Err(Error::stopped().about(format_args!("server \"{}\"", self.wire.server)));
            }
        }
        let sql = format!("SELECT COUNT(*) FROM {} FOR UPDATE", text::table(&target.name));
        let rows = self.wire.watched(&sql).await?.texts().pop().and_then(|[count]| count.parse().ok());
        let place = place.unwrap_or(self.transaction.locked.len() - 1);
        (self.transaction.locked[place].1, self.transaction.has_read) = (rows, false);
        Ok(())
    }

    /// Returns the number of the old rows, after the foreign keys that are left for [`Self::check_keys`].
    pub async fn clear(&mut self, request: &WriteRequest, target: &Target) -> Result<(Vec<ForeignKey>, u64)> {
        let mut keys = self.foreign_keys(&target.name, PARENT).await?;
        let deleted = self.delete_all(&target.name, &keys).await?;
        let counted = self.transaction.locked.iter().find(|(own, _)| *own == request.table).and_then(|(_, rows)| *rows);
        // A load that reads the same server may be from this very table, and would lose a row that came after it read.
        if self.transaction.has_read && counted.is_some_and(|rows| rows != deleted) {
            return Err(request.outdated(&self.wire.server));
        }
        // The source would refuse a row that comes before the one that it refers to.
        match keys.iter().any(|key| key.child == key.parent) {
            true => keys.extend(
                self.foreign_keys(&target.name, CHILD).await?.into_iter().filter(|key| key.child != key.parent),
            ),
            false => self.wire.pin().await?,
        }
        Ok((keys, deleted))
    }

    /// Deletes all rows as a client would, but for the order among them that a key to the table itself would demand.
    pub async fn delete_checked(&mut self, table: &TableName) -> Result<u64> {
        let keys = self.foreign_keys(table, PARENT).await?;
        if keys.is_empty() || keys.iter().any(|key| key.child != key.parent) {
            return Ok(self.wire.watched(&format!("DELETE FROM {}", text::table(table))).await?.affected);
        }
        let deleted = self.delete_all(table, &keys).await?;
        self.wire.pin().await.map(|()| deleted)
    }

    /// No foreign key refuses it or acts on it, nor on what follows until the settings are pinned again.
    async fn delete_all(&mut self, table: &TableName, known: &[ForeignKey]) -> Result<u64> {
        let sql = format!("DELETE FROM {}", text::table(table));
        self.wire.monitor.running(&sql);
        // A user who has rights on single tables is not shown the keys of others. A trial lets those at least refuse.
        let unnamed = text::table(&TableName::new(&table.schema, &self.working_name));
        if known.is_empty()
            && self
                .wire
                .attempt(&format!("SELECT 1 FROM {unnamed}"))
                .await?
                .refusal
                .is_some_and(|own| own.code != NO_SUCH_TABLE)
        {
            self.wire.all(&["SAVEPOINT trial", &sql, "ROLLBACK TO SAVEPOINT trial"]).await?;
        }
        self.wire.is_unpinned = true;
        Ok(self.wire.all(&["SET foreign_key_checks = 0", &sql]).await?[1].affected)
    }

    /// Those that have the table at that `end`.
    async fn foreign_keys(&mut self, table: &TableName, end: [&str; 2]) -> Result<Vec<ForeignKey>> {
        let sql = format!(
            "SELECT {}, CONSTRAINT_NAME, {}, COLUMN_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE \
             WHERE REFERENCED_TABLE_NAME IS NOT NULL AND {} ORDER BY 1, 2, 3",
            CHILD.join(", "),
            PARENT.join(", "),
            is_about(table, end)
        );
        let rows: Vec<[String; 7]> = self.wire.rows(&sql).await?;
        let key = |parts: &[[String; 7]]| ForeignKey {
            child: TableName::new(&parts[0][0], &parts[0][1]),
            name: parts[0][2].clone(),
            parent: TableName::new(&parts[0][3], &parts[0][4]),
            columns: parts.iter().map(|[.., own, other]| [text::name(own), text::name(other)]).collect(),
        };
        Ok(rows.chunk_by(|a, b| a[..3] == b[..3]).map(key).collect())
    }

    pub async fn check_keys(&mut self, replaced: &TableName, keys: &[ForeignKey]) -> Result<()> {
        self.wire.pin().await?;
        for ForeignKey { child, parent, name, columns } in keys {
            let known = Vec::from_iter(columns.iter().map(|[own, _]| format!("c.{own} IS NOT NULL"))).join(" AND ");
            let same = Vec::from_iter(columns.iter().map(|[own, key]| format!("p.{key} = c.{own}"))).join(" AND ");
            let absent =
                format!("NOT EXISTS (SELECT 1 FROM {} p WHERE {same} LOCK IN SHARE MODE)", text::table(parent));
            let sql =
                format!("SELECT 1 FROM {} c WHERE {known} AND {absent} LIMIT 1 LOCK IN SHARE MODE", text::table(child));
            if !self.wire.watched(&sql).await?.rows.is_empty() {
                let message =
                    format!("REPLACE of {replaced} violates foreign key constraint \"{name}\" on table {child}");
                return Err(Error::new(SqlState::FOREIGN_KEY_VIOLATION, message)
                    .with_detail(format!("Rows of {child} refer to keys that {parent} would not have."))
                    .with_hint("Load those keys too, or remove the rows that refer to them."));
            }
        }
        Ok(())
    }

    pub async fn empty(&mut self, request: &TruncateRequest) -> Result<()> {
        for (table, _) in &request.tables {
            let target = self.written_target(table).await?;
            if request.restart_identity && target.standing.counts {
                return Err(Error::unsupported(format!("RESTART IDENTITY on server \"{}\"", self.wire.server))
                    .with_hint("MySQL would commit. Leave it out, or run TRUNCATE under SET PASSTHRU."));
            }
            let keys = self.foreign_keys(&target.name, PARENT).await?;
            if let Some(key) = keys.iter().find(|key| request.tables.iter().all(|(own, _)| *own != key.child)) {
                return Err(table.is_referenced(&key.child.name));
            }
            self.delete_all(&target.name, &keys).await?;
        }
        self.wire.pin().await
    }
}
