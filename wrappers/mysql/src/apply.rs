//! MySQL as the target of a queue. Inserts go many to a statement, and other rows a statement each, many to a round
//! trip.

use async_trait::async_trait;
use fedgate_api::types::{Type, Zone};
use fedgate_api::{
    Apply, CLAIM_PATIENCE, Column, Edit, EditKind, Error, Reference, Result, Row, Shape, SqlState, TableName,
};

use crate::dialect::shown;
use crate::read::Reading;
use crate::replace::lock_name;
use crate::rows::MOST_STATEMENTS;
use crate::session::Session;
use crate::text;
use crate::types::{Declared, declaration, stored};
use crate::wire::Answer;
use crate::write::{STATEMENT_BYTES, require_room};

const REFERENCES: &str = "
SELECT k.TABLE_SCHEMA, k.TABLE_NAME, k.CONSTRAINT_NAME, k.REFERENCED_TABLE_SCHEMA, k.REFERENCED_TABLE_NAME,
    LOWER(k.REFERENCED_COLUMN_NAME), CONCAT(r.DELETE_RULE, r.UPDATE_RULE) REGEXP 'CASCADE|SET'
FROM information_schema.KEY_COLUMN_USAGE k JOIN information_schema.REFERENTIAL_CONSTRAINTS r
    ON (r.CONSTRAINT_SCHEMA, r.TABLE_NAME, r.CONSTRAINT_NAME) = (k.TABLE_SCHEMA, k.TABLE_NAME, k.CONSTRAINT_NAME)
WHERE k.REFERENCED_TABLE_NAME IS NOT NULL ORDER BY 1, 2, 3";

#[async_trait]
impl Apply for Session {
    async fn claim(&mut self, name: &str) -> Result<()> {
        let claim = TableName::new("", name);
        let lock = lock_name(&claim);
        self.transaction.locked.push((claim, None));
        let take = format!("SELECT GET_LOCK({lock}, {}), IS_USED_LOCK({lock})", CLAIM_PATIENCE.as_secs());
        while let Some([_, holder]) = self.wire.rows(&take).await?.pop().filter(|[taken, _]| taken != "1") {
            if let Ok(holder) = holder.parse::<u64>() {
                self.wire.attempt(&format!("KILL {holder}")).await?;
            }
        }
        Ok(())
    }

    async fn edit(&mut self, edits: &[Edit]) -> Result<Vec<u64>> {
        self.require_transaction().await?;
        self.wire.pin().await?;
        let (mut counts, utc) = (Vec::new(), Zone::utc());
        for Edit { shape, rows } in edits {
            let (table, rows) = (text::table(&shape.table), rows.iter().map(|row| constants(shape, row, &utc)));
            let rows: Vec<_> = rows.collect::<Result<_>>()?;
            counts.push(match shape.kind {
                EditKind::Clear => self.delete_checked(&shape.table).await?,
                EditKind::Insert => {
                    let start =
                        format!("INSERT INTO {table} ({}) VALUES ", text::names(shape.fields().map(|own| &own.name)));
                    self.wire.monitor.running(&format!("{start}..."));
                    self.insert(&start, rows, 0).await?
                }
                EditKind::Call => self.call(&shape.table, &rows).await?,
                _ => {
                    let verb = if shape.kind == EditKind::Update { "UPDATE" } else { "DELETE FROM" };
                    let start = format!("{verb} {table}");
                    self.wire.monitor.running(&format!("{start} ..."));
                    let answers = self.run_each(rows.iter().map(|row| statement(&start, shape, row)).collect()).await?;
                    answers.iter().map(|answer| answer.affected).sum()
                }
            });
        }
        Ok(counts)
    }

    async fn fetch(&mut self, fetches: &[Edit]) -> Result<Vec<Vec<Option<Row>>>> {
        self.require_transaction().await?;
        self.wire.pin().await?;
        let (mut found, utc) = (Vec::new(), Zone::utc());
        let reading = Reading::new(&self.wire.server, self.dialect.nulls_zero_dates);
        for Edit { shape, rows } in fetches {
            let list = Vec::from_iter(shape.columns.iter().map(|own| shown(&text::name(&own.name), own))).join(", ");
            let start = format!("SELECT {list} FROM {}", text::table(&shape.table));
            self.wire.monitor.running(&format!("{start} ..."));
            let query = |row| Ok(statement(&start, shape, &constants(shape, row, &utc)?) + " FOR UPDATE");
            let answers = self.run_each(rows.iter().map(query).collect::<Result<_>>()?).await?;
            let stored = |row| Ok(Row::of_options(&reading.texts(&shape.table, &shape.columns, row)?));
            found
                .push(answers.iter().map(|answer| answer.rows.first().map(stored).transpose()).collect::<Result<_>>()?);
        }
        Ok(found)
    }

    async fn add_column(&mut self, table: &TableName, name: &str, ty: Type) -> Result<()> {
        let sql = format!("ALTER TABLE {} ADD COLUMN {} {}", text::table(table), text::name(name), declaration(ty));
        self.wire.all(&[&sql, "START TRANSACTION"]).await.map(drop)
    }

    async fn references(&mut self) -> Result<Vec<Reference>> {
        self.wire.pin().await?;
        let rows: Vec<[String; 7]> = self.wire.rows(REFERENCES).await?;
        let reference = |parts: &[[String; 7]]| Reference {
            child: TableName::new(&parts[0][0], &parts[0][1]),
            parent: TableName::new(&parts[0][3], &parts[0][4]),
            columns: parts.iter().map(|part| part[5].clone()).collect(),
            acts: parts[0][6] == "1",
        };
        Ok(rows.chunk_by(|a, b| a[..3] == b[..3]).map(reference).collect())
    }

    async fn unique_keys(&mut self, table: &TableName) -> Result<u64> {
        let own = text::is_about(table, ["TABLE_SCHEMA", "TABLE_NAME"]);
        let sql =
            format!("SELECT DISTINCT INDEX_NAME FROM information_schema.STATISTICS WHERE {own} AND NON_UNIQUE = 0");
        self.wire.pin().await?;
        Ok(self.wire.rows::<1>(&sql).await?.len() as u64)
    }

    async fn has_procedure(&mut self, name: &TableName, arguments: usize) -> Result<bool> {
        let [schema, name] = [&name.schema, &name.name].map(|part| text::literal(part));
        let sql = format!(
            "SELECT PARAMETER_MODE FROM information_schema.PARAMETERS
             WHERE SPECIFIC_SCHEMA = {schema} AND SPECIFIC_NAME = {name} AND ROUTINE_TYPE = 'PROCEDURE'"
        );
        self.wire.pin().await?;
        Ok(self.wire.rows(&sql).await? == vec![["IN"]; arguments])
    }
}

impl Session {
    /// Nothing keeps a procedure from committing. But that takes the savepoint away, and so ends the calls.
    async fn call(&mut self, procedure: &TableName, rows: &[Vec<String>]) -> Result<u64> {
        let name = text::table(procedure);
        self.wire.monitor.running(&format!("CALL {name}(...)"));
        let guarded = |row: &Vec<String>| {
            [
                "SAVEPOINT handing".to_owned(),
                format!("CALL {name}({})", row.join(", ")),
                "RELEASE SAVEPOINT handing".to_owned(),
            ]
        };
        match self.run_each(rows.iter().flat_map(guarded).collect()).await {
            Err(error) if error.message.contains("SAVEPOINT handing") => Err(Error::new(
                SqlState::INVALID_TERMINATION,
                format!("the procedure {procedure} has ended the transaction"),
            )
            .with_detail("What came before it in that transaction may be committed, and will be applied again.")
            .with_hint("Take COMMIT, START TRANSACTION and DDL out of it, and check what it has written.")),
            outcome => outcome.map(|_| rows.len() as u64),
        }
    }

    async fn run_each(&mut self, statements: Vec<String>) -> Result<Vec<Answer>> {
        statements.iter().try_for_each(|sql| require_room(sql, self.longest_statement))?;
        let (longest, mut answers) = (statements.iter().map(String::len).max().unwrap_or(1), Vec::new());
        let together = (STATEMENT_BYTES.min(self.longest_statement / 2) / longest).clamp(1, MOST_STATEMENTS);
        for group in statements.chunks(together) {
            answers.extend(self.wire.all(group).await?);
        }
        Ok(answers)
    }
}

fn constants(shape: &Shape, row: &Row, utc: &Zone) -> Result<Vec<String>> {
    let constant = |(field, column): (fedgate_api::Field, &Column)| {
        stored(field.value(column, utc)?, column)
            .map_err(|error| error.about(format_args!("column \"{}\"", column.name)))
    };
    row.fields().zip(shape.fields()).map(constant).collect()
}

fn statement(start: &str, shape: &Shape, row: &[String]) -> String {
    let (key, values) = row.split_at(shape.key.len());
    let set = shape.columns.iter().zip(values).map(|(column, value)| format!("{} = {value}", text::name(&column.name)));
    let set = if values.is_empty() { String::new() } else { format!(" SET {}", Vec::from_iter(set).join(", ")) };
    let same = Vec::from_iter(shape.key.iter().zip(key).map(|(column, value)| is_exactly(column, value)));
    let limit = if shape.kind == EditKind::DeleteAlike { " LIMIT 1" } else { "" };
    format!("{start}{set} WHERE {}{limit}", same.join(" AND "))
}

/// A collation may ignore case and spaces, but only a test under it can use an index.
fn is_exactly(column: &Column, value: &str) -> String {
    let (name, declared) = (text::name(&column.name), Declared(&column.declared));
    let bytes = |sql: &str| match declared.name() {
        "char" => format!("CAST(RTRIM(CONVERT({sql} USING utf8mb4)) AS BINARY)"),
        _ => format!("CAST(CONVERT({sql} USING utf8mb4) AS BINARY)"),
    };
    match declared.name() {
        _ if value == "NULL" => format!("{name} IS NULL"),
        "float" => format!("{name} = CAST({value} AS FLOAT)"),
        "json" => format!("{name} = CAST({value} AS JSON)"),
        _ if declared.ty().is_string() => format!("{name} = {value} AND {} = {}", bytes(&name), bytes(value)),
        _ => format!("{name} = {value}"),
    }
}
