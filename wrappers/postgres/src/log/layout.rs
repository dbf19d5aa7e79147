//! Decides whether a table can be followed in the log without harm to the source, and by which key.

use fedgate_api::types::Type;
use fedgate_api::{Bound, Error, Part, Result, SourceColumn, SourceTable, SqlState, TableName, Wanted};
use serde::Deserialize;

/// A wanted table, or one below it.
#[derive(Deserialize)]
pub struct Relation {
    /// That of the wanted table in its list.
    pub place: usize,
    id: u32,
    name: TableName,
    /// As SQL names it.
    shown: String,
    kind: char,
    is_partition: bool,
    is_logged: bool,
    is_owned: bool,
    has_policy: bool,
    /// REPLICA IDENTITY FULL.
    logs_all: bool,
    /// Whether that has a generated column, for which PostgreSQL 18 refuses the updates of a published table.
    hides_identity: bool,
    file: u32,
    attachment: String,
    definition: i64,
    backfilled: Vec<String>,
    /// The name, the number, the declared type, whether it is generated, and the base type with its modifier.
    columns: Vec<(String, i32, String, bool, u32, i32)>,
    /// Those that are checked at once and have no NULL, the primary key first.
    keys: Vec<Key>,
}

#[derive(Deserialize)]
struct Key {
    columns: Vec<String>,
    is_primary: bool,
    /// Whether it is the replica identity.
    is_logged: bool,
}

impl Relation {
    pub fn has_primary_key(&self) -> bool {
        self.keys.iter().any(|key| key.is_primary)
    }

    fn logs(&self, columns: &[String]) -> bool {
        self.logs_all
            || self.keys.iter().any(|key| key.is_logged && columns.iter().all(|own| key.columns.contains(own)))
    }

    /// Why it cannot be a part, and the mend.
    fn obstacle(&self, user: &str) -> Option<(SqlState, String, String)> {
        let (name, at_source) = (&self.shown, |sql: String| format!("At the source, run {sql}."));
        let (state, cause, mend) = if self.kind != 'r' {
            (
                SqlState::WRONG_OBJECT_TYPE,
                "is not a table",
                "Subscribe to the tables behind it, or use LOAD.".to_owned(),
            )
        } else if !self.is_logged {
            (SqlState::WRONG_STATE, "is unlogged", at_source(format!("ALTER TABLE {name} SET LOGGED")))
        } else if !self.logs(&[]) {
            let identity = if self.has_primary_key() { "DEFAULT" } else { "FULL" };
            let mend = at_source(format!("ALTER TABLE {name} REPLICA IDENTITY {identity}"));
            let other = if self.has_primary_key() { "" } else { " Or give it a primary key that is not deferrable." };
            (
                SqlState::WRONG_STATE,
                "has no replica identity, so its updates would fail if it were published",
                mend + other,
            )
        } else if self.hides_identity {
            let mend = format!("Give it a primary key, and run ALTER TABLE {name} REPLICA IDENTITY DEFAULT.");
            (SqlState::WRONG_STATE, "has a generated column in its replica identity, so its updates would fail", mend)
        } else if self.has_policy {
            let mend = at_source(format!("ALTER ROLE {user} BYPASSRLS"));
            (SqlState::INSUFFICIENT_PRIVILEGE, "has row security, which would hide rows from a refresh", mend)
        } else {
            return self.unowned(user);
        };
        Some((state, format!("{name} {cause}"), mend))
    }

    fn unowned(&self, user: &str) -> Option<(SqlState, String, String)> {
        let (name, state) = (&self.shown, SqlState::INSUFFICIENT_PRIVILEGE);
        let mend =
            format!("At the source, run ALTER TABLE {name} OWNER TO {user}, or grant its owner's role to {user}.");
        (!self.is_owned).then(|| (state, format!("only the owner of {name} can publish it"), mend))
    }
}

/// `tree` starts with the table itself. Its parts lack their bounds, and what the publication says of them.
pub fn table(wanted: &Wanted, tree: &[Relation], user: &str, server: &str) -> Result<SourceTable> {
    let refusal = |(state, cause, mend): (SqlState, String, String)| {
        Error::new(state, format!("cannot replicate {} on server \"{server}\": {cause}", wanted.table)).with_hint(mend)
    };
    let Some((root, below)) = tree.split_first() else {
        let mend = "Restore the table, or drop the subscription.";
        return Err(refusal((SqlState::UNDEFINED_TABLE, "it does not exist".to_owned(), mend.to_owned())));
    };
    if let Some(heir) = below.iter().find(|own| !own.is_partition) {
        let mend = "Subscribe to each table that has no heirs, or make them partitions.".to_owned();
        return Err(refusal((SqlState::NOT_SUPPORTED, format!("{} inherits from it", heir.shown), mend)));
    }
    let leaves = Vec::from_iter(tree.iter().filter(|own| own.kind != 'p'));
    if let Some(obstacle) = leaves.iter().find_map(|leaf| leaf.obstacle(user)).or_else(|| root.unowned(user)) {
        return Err(refusal(obstacle));
    }
    let is_stored = |name: &String| root.columns.iter().any(|(own, _, _, generated, ..)| own == name && !generated);
    let is_usable = |key: &&Key| key.columns.iter().all(is_stored) && leaves.iter().all(|leaf| leaf.logs(&key.columns));
    let key = root.keys.iter().find(is_usable).map(|key| key.columns.clone()).unwrap_or_default();
    if let Some(leaf) = leaves.iter().find(|leaf| key.is_empty() && !leaf.logs_all) {
        let cause = format!("the replica identity of {} is no stored key of the whole table", leaf.shown);
        let mend = format!("At the source, run ALTER TABLE {} REPLICA IDENTITY FULL.", leaf.shown);
        return Err(refusal((SqlState::WRONG_STATE, cause, mend)));
    }
    let column = |(name, number, declared, generated, oid, modifier): (String, _, _, _, _, _)| {
        let backfilled = leaves.iter().any(|leaf| leaf.backfilled.contains(&name));
        SourceColumn { name, number, ty: Type::from_oid(oid, modifier), declared, generated, backfilled }
    };
    let part = |leaf: &&Relation| Part {
        id: leaf.id,
        name: leaf.name.clone(),
        attachment: leaf.attachment.clone(),
        membership: None,
        is_guarded: true,
        file: leaf.file,
        definition: leaf.definition,
        bound: Bound::Local,
    };
    let (columns, parts) = (root.columns.iter().cloned().map(column).collect(), leaves.iter().map(part).collect());
    let has_old_rows = leaves.iter().all(|leaf| leaf.logs_all);
    Ok(SourceTable { id: root.id, columns, key, has_old_rows, is_partitioned: root.kind == 'p', parts })
}
