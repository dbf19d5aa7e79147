//! The statements that write a source. Each works in a branch of the client's transaction, and none commits.
//!
//! An INSERT, UPDATE or DELETE is relayed where a query of its tables would be. Every other write is a query whose rows
//! are fed to the target's wrapper.

mod change;
mod copy;
mod evaluated;
mod feed;
mod lines;
mod load;
mod results;

use fedgate_api::{Column, Error, Result, SqlState, TruncateRequest};
use fedgate_catalog::{Nickname, Privilege};

pub use change::{ChangePlan, RelayedChange};
pub use copy::{CopyIn, copy};
pub use load::{create_table, load};
pub use results::Results;

use crate::context::Context;
use crate::readers::Using;
use crate::sql::Name;

/// Each name comes with whether it has ONLY.
pub async fn truncate(names: &[(Name, bool)], restart_identity: bool, context: &Context) -> Result<()> {
    let (mut tables, mut lease) = (Vec::new(), None);
    for (name, only) in names {
        let nickname = context.target(name, &[Privilege::Truncate], None).await?;
        // It would wait for the locks of this client's own cursors.
        context.readers.park(Using::Server(nickname.server), context).await?;
        lease = Some(context.writing(nickname.server).await?);
        tables.push((nickname.table.name.clone(), *only));
    }
    let lease = lease.ok_or_else(|| Error::internal("TRUNCATE names no table"))?;
    lease.truncate(TruncateRequest { tables, restart_identity }).await
}

fn column<'a>(target: &'a Nickname, name: &str) -> Result<&'a Column> {
    target.table.columns.iter().find(|column| column.name == name).ok_or_else(|| missing_column(target, name))
}

pub fn missing_column(target: &Nickname, name: &str) -> Error {
    let message = format!("column \"{name}\" of nickname \"{}\" does not exist", target.name);
    Error::new(SqlState::UNDEFINED_COLUMN, message)
        .with_hint("Check the name. If the remote table has changed, run ALTER NICKNAME ... REFRESH.")
}

fn listed_columns(target: &Nickname, names: &[String]) -> Result<Vec<Column>> {
    let once = |(index, name): (usize, &String)| match names[..index].contains(name) {
        true => Err(Error::new(SqlState::DUPLICATE_COLUMN, format!("column \"{name}\" specified more than once"))),
        false => column(target, name).cloned(),
    };
    names.iter().enumerate().map(once).collect()
}

/// Those that LOAD and COPY fill: the listed ones, or else all that are not generated.
fn loaded_columns(target: &Nickname, names: Option<&[String]>) -> Result<Vec<Column>> {
    match names {
        Some(names) => listed_columns(target, names),
        None => Ok(target.table.columns.iter().filter(|column| !column.generated).cloned().collect()),
    }
}
