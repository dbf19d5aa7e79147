//! What a statement in the log means for the tables. It changes their rows unless it is known not to.

use fedgate_api::{Gap, TableName};
use mysql_async::binlog::StatusVarKey;
use mysql_async::binlog::events::{QueryEvent, StatusVarVal};

use super::charsets::Charsets;
use super::event::{Placed, inflate, kind};
use super::words::{ACTIONS, has, phrase, tokens};
use crate::text::{self, Token};

/// Of an event's header: the statement uses a temporary table, which may have another's name.
const USES_TEMPORARY: u16 = 4;
/// What has more is not read, since each takes many times its bytes.
const MOST_TOKENS: usize = 1 << 20;
/// How the statements start that leave all rows alone, but for those that [`Statement::about_tables`] knows.
const HARMLESS: &str = "ALTER, ANALYZE TABLE, ANALYZE TABLES, CREATE, DROP, FLUSH, GRANT, INSTALL, OPTIMIZE, RELEASE, \
    RENAME, REPAIR, REVOKE, SET DEFAULT ROLE, SET PASSWORD, UNINSTALL";
/// The same for the clauses of ALTER TABLE. It is the survey that finds a new column.
const HARMLESS_CLAUSES: &str = "ADD, ALGORITHM, ALTER, ANALYZE, AUTO_INCREMENT, COALESCE, COMMENT, DISABLE, \
    DROP CHECK, DROP CONSTRAINT, DROP FOREIGN, DROP INDEX, DROP KEY, ENABLE, ENGINE, FORCE, LOCK, OPTIMIZE, PARTITION, \
    REBUILD, REMOVE, RENAME INDEX, RENAME KEY, ROW_FORMAT";

#[derive(Debug, PartialEq)]
pub enum Meaning {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    XaStart,
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
    Nothing,
    /// It leaves the rows as they are.
    Redefine(TableName),
    Truncate(TableName),
    Reload(Vec<TableName>, Gap),
    DropDatabase(String),
    Unknown,
}

/// What is left of one, without spaces and comments.
#[derive(Clone)]
pub struct Statement<'a> {
    tokens: &'a [Token<'a>],
    /// The session's.
    database: &'a str,
}

impl Statement<'_> {
    pub fn read(Placed { event, kind, .. }: &Placed, charsets: &Charsets) -> Option<Meaning> {
        let query = event.read_event::<QueryEvent>().ok()?;
        let bytes = if *kind == kind::QUERY { query.query_raw().to_vec() } else { inflate(query.query_raw())? };
        let charset = query.status_vars().get_status_var(StatusVarKey::Charset).and_then(|own| match own.get_value() {
            Ok(StatusVarVal::Charset { charset_client, .. }) => charsets.get(charset_client.into()),
            _ => None,
        });
        let exact = if bytes.is_ascii() {
            Some(String::from_utf8_lossy(&bytes))
        } else {
            charset.and_then(|own| own.decode(&bytes))
        };
        let is_exact = exact.is_some();
        let sql = exact.unwrap_or_else(|| String::from_utf8_lossy(&bytes));
        let is_usual = query.error_code() == 0 && event.header().flags_raw() & USES_TEMPORARY == 0;
        Some(match meaning(&sql, &query.schema(), is_exact) {
            Meaning::Truncate(table) if !is_usual => Meaning::Reload(vec![table], Gap::Statement),
            meaning => meaning,
        })
    }

    fn eat(&mut self, phrases: &str) -> bool {
        phrase(self.tokens, phrases).map(|count| self.tokens = &self.tokens[count..]).is_some()
    }

    fn name(&mut self) -> Option<String> {
        let name = match self.tokens.first()? {
            Token::Word(word) => (*word).to_owned(),
            Token::Name(quoted) => text::unquoted(quoted),
            Token::Text(quoted) if quoted.starts_with('"') && !quoted.contains('\\') => text::unquoted(quoted),
            _ => return None,
        };
        self.tokens = &self.tokens[1..];
        Some(name)
    }

    fn table(&mut self) -> Option<TableName> {
        let first = self.name()?;
        Some(if self.eat(".") { TableName::new(first, self.name()?) } else { TableName::new(self.database, first) })
    }

    /// All that may be tables, right after one of the phrases.
    fn tables_after(&self, phrases: &str) -> Vec<TableName> {
        let after = |place| {
            let mut rest = Self { tokens: &self.tokens[place..], ..*self };
            rest.eat(phrases).then(|| rest.table())?
        };
        (0..self.tokens.len()).filter_map(after).collect()
    }

    /// The source writes these itself, each in one way.
    fn about_transactions(&mut self) -> Option<Meaning> {
        let rest = |own: &Self| String::from_iter(own.tokens.iter().map(|token| token.text())).to_ascii_lowercase();
        Some(match () {
            () if self.eat("ROLLBACK TO") => Meaning::RollbackTo(self.name()?.to_ascii_lowercase()),
            () if self.eat("SAVEPOINT") => Meaning::Savepoint(self.name()?.to_ascii_lowercase()),
            () if self.eat("XA START") => Meaning::XaStart,
            () if self.eat("XA END") => Meaning::XaEnd(rest(self)),
            () if self.eat("XA COMMIT") => Meaning::XaCommit(rest(self)),
            () if self.eat("XA ROLLBACK") => Meaning::XaRollback(rest(self)),
            () if self.tokens.len() != 1 => return None,
            () if self.eat("BEGIN") => Meaning::Begin,
            () if self.eat("COMMIT") => Meaning::Commit,
            () => self.eat("ROLLBACK").then_some(Meaning::Rollback)?,
        })
    }

    /// `None` if it is about none, and then `Some(None)` if their names cannot be told.
    fn about_tables(&mut self) -> Option<Option<Meaning>> {
        let ignores = phrase(self.tokens, "ALTER IGNORE, ALTER ONLINE IGNORE").is_some();
        Some(if self.eat("TRUNCATE TABLE, TRUNCATE") {
            self.table().map(|table| match self.tokens {
                [] | [Token::Other(";")] => Meaning::Truncate(table),
                _ => Meaning::Reload(vec![table], Gap::Replaced),
            })
        } else if self.eat("ALTER TABLE, ALTER ONLINE TABLE, ALTER IGNORE TABLE, ALTER ONLINE IGNORE TABLE") {
            self.eat("IF EXISTS");
            self.table().map(|table| match !ignores && self.keeps_rows() {
                true => Meaning::Redefine(table),
                false => Meaning::Reload(
                    [vec![table], self.tables_after("RENAME TO, RENAME AS, RENAME, TABLE")].concat(),
                    Gap::Altered,
                ),
            })
        } else if self.eat("DROP DATABASE, DROP SCHEMA, CREATE OR REPLACE DATABASE, CREATE OR REPLACE SCHEMA") {
            self.eat("IF EXISTS");
            self.name().map(Meaning::DropDatabase)
        } else if phrase(self.tokens, "CREATE TABLE, CREATE TEMPORARY, CREATE OR REPLACE TABLE").is_some()
            && has(self.tokens, "SELECT")
        {
            None
        } else if self.eat("CREATE OR REPLACE TABLE, CREATE OR REPLACE SEQUENCE") {
            self.table().map(|table| Meaning::Reload(vec![table], Gap::Replaced))
        } else if self.eat("DROP TABLE, DROP TABLES, RENAME TABLE, RENAME TABLES") {
            self.eat("IF EXISTS");
            let others = |own: &Self| [own.tables_after("TO"), own.tables_after(",")].concat();
            self.table().map(|table| Meaning::Reload([vec![table], others(self)].concat(), Gap::Replaced))
        } else {
            return None;
        })
    }

    /// For the clauses of an ALTER TABLE. A backslash may or may not end a text, and a new primary key turns NULL into
    /// zero.
    fn keeps_rows(&self) -> bool {
        let mut depth = 0;
        let mut clauses = self.tokens.split(|token| {
            depth += i32::from(token.text() == "(") - i32::from(token.text() == ")");
            depth == 0 && token.text() == ","
        });
        let is_plain = |place: usize| {
            let rest = &self.tokens[place..];
            let keeps_engine =
                phrase(rest, "ENGINE").is_none() || phrase(rest, "ENGINE = InnoDB, ENGINE InnoDB").is_some();
            keeps_engine && !rest[0].text().contains('\\')
        };
        clauses.all(|clause| phrase(clause, HARMLESS_CLAUSES).is_some())
            && (0..self.tokens.len()).all(is_plain)
            && !has(self.tokens, ACTIONS)
            && !has(self.tokens, "PRIMARY, SYSTEM VERSIONING")
    }
}

/// Unless its text `is_exact`, the names in it are not to be trusted.
fn meaning(sql: &str, database: &str, is_exact: bool) -> Meaning {
    let tokens = Vec::from_iter(tokens(sql).take(MOST_TOKENS));
    // In some character sets, this space parts words.
    if tokens.len() == MOST_TOKENS || tokens.contains(&Token::Other("\u{a0}")) {
        return Meaning::Unknown;
    }
    let mut statement = Statement { tokens: &tokens, database };
    if let Some(meaning) = statement.clone().about_transactions() {
        return meaning;
    } else if statement.eat("SET STATEMENT") {
        let start = (0..statement.tokens.len()).find(|place| phrase(&statement.tokens[*place..], "FOR").is_some());
        statement.tokens = start.map_or(&tokens, |start| &statement.tokens[start + 1..]);
    }
    // To the source, any such character is part of a name.
    let splits_name = tokens.iter().any(|token| matches!(token, Token::Other(own) if !own.is_ascii()));
    match statement.clone().about_tables() {
        Some(meaning) => meaning.filter(|_| is_exact && !splits_name).unwrap_or(Meaning::Unknown),
        None if statement.tokens.is_empty() || statement.eat(HARMLESS) => Meaning::Nothing,
        None => Meaning::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_to_keep_the_rows_is_no_gap() {
        let shown = |sql| match meaning(sql, "d", true) {
            Meaning::Reload(tables, _) => Vec::from_iter(tables.iter().map(ToString::to_string)).join(" "),
            Meaning::Truncate(table) => format!("empties {table}"),
            Meaning::Redefine(table) => format!("keeps {table}"),
            other => format!("{other:?}"),
        };
        for (sql, expected) in [
            ("/* a */ truncate `e` . \"t\" -- b", "empties e.t"),
            ("SET STATEMENT lock_wait_timeout=1 FOR TRUNCATE TABLE t", "empties d.t"),
            ("TRUNCATE t€", "Unknown"),
            ("ALTER --\tit's\n TABLE --\n t DROP c", "d.t"),
            ("/*!40000 ALTER TABLE t DISABLE KEYS */", "keeps d.t"),
            ("ALTER TABLE t ADD c decimal(9,2) COMMENT 'on delete cascade', DROP INDEX i, ENGINE=InnoDB", "keeps d.t"),
            ("ALTER TABLE t COMMENT 'x' ENGINE=BLACKHOLE", "d.t"),
            ("ALTER TABLE t COMMENT 'x\\', DROP c, COMMENT '\\'", "d.t"),
            ("ALTER TABLE t ADD FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL", "d.t"),
            ("ALTER IGNORE TABLE t ADD UNIQUE (c)", "d.t"),
            ("ALTER TABLE t ALGORITHM=INPLACE, DROP PARTITION p", "d.t"),
            ("ALTER TABLE e.t EXCHANGE PARTITION p WITH TABLE u", "e.t d.u"),
            ("ALTER TABLE u RENAME t", "d.u d.t"),
            ("RENAME TABLE t TO old, e.new TO t", "d.t d.old d.t e.new"),
            ("DROP TABLE IF EXISTS `a`,`b` /* generated by server */", "d.a d.b"),
            ("DROP /*!40005 TEMPORARY */ TABLE t", "Nothing"),
            ("CREATE TABLE IF NOT EXISTS t (id int)", "Nothing"),
            ("CREATE OR REPLACE TABLE t (id int)", "d.t"),
            ("CREATE TABLE u SELECT f()", "Unknown"),
            ("DROP SCHEMA IF EXISTS e", "DropDatabase(\"e\")"),
            ("ANALYZE DELETE FROM t", "Unknown"),
            ("SELECT f()", "Unknown"),
            ("DROP\u{a0}DATABASE d", "Unknown"),
            (&format!("CREATE VIEW v AS SELECT 1{}", "+1".repeat(MOST_TOKENS / 2)), "Unknown"),
        ] {
            assert_eq!(shown(sql), expected, "{sql}");
        }
    }
}
