//! The commands that work on a data directory and run no gateway.

use std::io::Write;
use std::path::Path;

use fedgate_api::{Error, Result};
use fedgate_catalog::{ADMIN, Catalog, Change, Draft, Keyring, UserEdit};

use crate::audit::{Actor, Audit};
use crate::{dump, password};

pub fn dump(data_dir: &Path, with_passwords: bool) -> Result<()> {
    let (catalog, keyring) = (Catalog::peek(data_dir)?, with_passwords.then(|| Keyring::read(data_dir)).transpose()?);
    let mut out = std::io::stdout().lock();
    let writing = out.write_all(dump::script(&catalog, keyring.as_ref())?.as_bytes()).and_then(|()| out.flush());
    writing.map_err(|cause| Error::io("write the dump", cause))
}

/// It also lifts whatever else would keep `admin` from logging in.
pub fn reset_password(data_dir: &Path, audit_log: &Path) -> Result<()> {
    // Opening would make a catalog where there is none.
    Catalog::peek(data_dir)?;
    let (catalog, audit, given) = (Catalog::open(data_dir)?, Audit::open(audit_log)?, password::from_environment()?);
    let (password, mut draft) = (given.clone().unwrap_or_else(password::generate), Draft::new(catalog.snapshot()));
    let verifier = UserEdit::Password(Some(password::verifier(&password)));
    let edits = vec![verifier, UserEdit::Login(true), UserEdit::ValidUntil(None)];
    draft.apply(Change::AlterUser { name: ADMIN.to_owned(), edits }, catalog.snapshot().user(ADMIN)?.id)?;
    let outcome = catalog.commit(draft);
    audit.ddl(Actor::new(ADMIN, None), &"fedgate reset-password".into()).end(outcome.as_ref().err());
    outcome?;
    match given {
        Some(_) => println!("The password of {ADMIN} is now that in {}.", password::VARIABLE),
        None => println!("The password of {ADMIN} is {password}\nIt is not shown again."),
    }
    Ok(())
}
