//! The options of servers and user mappings.

use std::sync::Arc;

use fedgate_api::{Error, OptionSpec, Options, Result, SqlState};

use super::{Draft, Existing, Name};
use crate::objects::Object;
use crate::snapshot::Key;
use crate::{Id, Mapping, Privilege};

/// An option's name is in upper case.
#[derive(Clone)]
pub enum OptionEdit {
    Add(String, String),
    Set(String, String),
    Drop(String),
}

impl Draft {
    pub(super) fn server_options(
        &self,
        server: &str,
        options: Options,
        edits: Vec<OptionEdit>,
        specs: &[OptionSpec],
    ) -> Result<Options> {
        self.edited(&Key::Server(server.to_owned()), options, edits, |options| options.validate(specs))
    }

    pub(super) fn create_mapping(
        &mut self,
        id: Id,
        server: &str,
        user: Option<&str>,
        edits: Vec<OptionEdit>,
        existing: Existing,
    ) -> Result<()> {
        let (server, user) = self.mapping_ids(server, user)?;
        self.require_mapping_rights(server, user)?;
        let mapping = self.with_options(&Mapping { id, server, user, options: Options::default() }, edits)?;
        self.create(id, existing, |_| Object::Mapping(mapping.clone()))
    }

    pub(super) fn alter_mapping(&mut self, server: String, user: Option<String>, edits: Vec<OptionEdit>) -> Result<()> {
        let Object::Mapping(mapping) = self.owned(&Name::Mapping { server, user })? else { return Ok(()) };
        self.put(Object::Mapping(self.with_options(&mapping, edits)?))
    }

    pub(super) fn mapping_ids(&self, server: &str, user: Option<&str>) -> Result<(Id, Option<Id>)> {
        let user = user.map(|user| self.snapshot.user(user)).transpose()?;
        Ok((self.snapshot.server(server)?.id, user.map(|user| user.id)))
    }

    pub(super) fn require_mapping_rights(&self, server: Id, user: Option<Id>) -> Result<()> {
        match user == Some(self.author) {
            true => self.require(Privilege::Usage, server),
            false => self.require_superuser("to change the user mapping of another user"),
        }
    }

    /// Whoever is no superuser logs in at a source with a password of their own: not with the gateway's files or
    /// variables, and not on the trust that the source puts in the gateway's address.
    fn with_options(&self, mapping: &Mapping, edits: Vec<OptionEdit>) -> Result<Arc<Mapping>> {
        let key = Key::Mapping(mapping.server, mapping.user);
        let mut options = self.edited(&key, mapping.options.clone(), edits, Mapping::validate)?;
        if !self.snapshot.is_superuser(self.author) {
            let waived = options.insert(Mapping::PASSWORD_REQUIRED, "true".to_owned()).is_some_and(|was| was != "true");
            if waived || options.get(Mapping::PASSWORD).is_none() {
                return Err(Error::denied("for a user mapping that does without a password of its own")
                    .with_hint("Give REMOTE_PASSWORD, and leave PASSWORD_REQUIRED out. A superuser need not."));
            }
        }
        Ok(Arc::new(Mapping { options, ..mapping.clone() }))
    }

    /// SET also adds an option that was left at its default, since the user means the same by it.
    pub(super) fn edited(
        &self,
        owner: &Key,
        mut options: Options,
        edits: Vec<OptionEdit>,
        validate: impl Fn(&mut Options) -> Result<()>,
    ) -> Result<Options> {
        let apply = |edit| match edit {
            OptionEdit::Add(name, _) if options.get(&name).is_some() => {
                Err(Error::new(SqlState::DUPLICATE_OBJECT, format!("option {name} is already set"))
                    .with_hint(format!("Give it once, or change it with SET {name} '...'.")))
            }
            OptionEdit::Add(name, value) | OptionEdit::Set(name, value) => {
                options.insert(&name, value);
                Ok(())
            }
            OptionEdit::Drop(name) => options
                .remove(&name)
                .map(drop)
                .ok_or_else(|| Error::new(SqlState::UNDEFINED_OBJECT, format!("option {name} is not set"))),
        };
        let outcome = edits.into_iter().try_for_each(apply).and_then(|()| validate(&mut options));
        outcome.map(|()| options).map_err(|error| error.about(self.snapshot.label(owner)))
    }
}
