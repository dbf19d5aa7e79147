//! The options of CREATE USER and ALTER USER.

use fedgate_api::types::{Type, Value, datetime};
use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::{Change, Existing, Membership, UserEdit};

use crate::context::Context;
use crate::password;
use crate::session::Settings;
use crate::sql::UserOption;

pub fn create(name: String, options: Vec<UserOption>, existing: Existing, context: &Context) -> Result<Vec<Change>> {
    let is_new = context.catalog.user(&name).is_err();
    let mut changes = vec![Change::CreateUser { name: name.clone(), edits: edits(&options, context)?, existing }];
    for option in options.into_iter().filter(|_| is_new) {
        let (roles, members, option) = match option {
            UserOption::InRoles(roles) => (roles, vec![name.clone()], false),
            UserOption::Members(members, option) => (
                vec![name.clone()],
                members.into_iter().map(|own| super::user(own, context)).collect::<Result<_>>()?,
                option,
            ),
            _ => continue,
        };
        changes.push(Change::Membership(Membership { roles, members, revokes: false, option }));
    }
    Ok(changes)
}

pub fn edits(options: &[UserOption], context: &Context) -> Result<Vec<UserEdit>> {
    if options.iter().filter(|option| matches!(option, UserOption::Password(_))).count() > 1 {
        return Err(Error::new(SqlState::SYNTAX_ERROR, "conflicting or redundant options"));
    }
    let edit = |option: &UserOption| {
        Ok(Some(match option {
            UserOption::Plain(edit) => edit.clone(),
            UserOption::Password(text) if text.is_empty() => {
                let message = "empty string is not a valid password, clearing password";
                context.notices.push(Error::new(SqlState::SUCCESS, message));
                UserEdit::Password(None)
            }
            UserOption::Password(text) => UserEdit::Password(Some(password::given(text)?)),
            UserOption::ValidUntil(text) => {
                UserEdit::ValidUntil(match Type::TimestampTz.parse(text, &context.settings.zone)? {
                    Value::Int(end) if end < 0 || datetime::is_finite(end, Type::TimestampTz) => Some(end),
                    _ => None,
                })
            }
            UserOption::Setting(name, items) => {
                let (mut trial, value) =
                    (Settings::new(context.user.clone()), items.as_ref().map(|own| Settings::joined(name, own)));
                value.iter().try_for_each(|value| trial.set(name, value))?;
                match trial.show(name) {
                    Ok((proper, shown)) => UserEdit::Setting(proper.to_owned(), value.map(|_| shown)),
                    Err(_) if name.contains('.') => UserEdit::Setting(name.to_ascii_lowercase(), None),
                    Err(error) => return Err(error),
                }
            }
            UserOption::InRoles(_) | UserOption::Members(..) => return Ok(None),
        }))
    };
    options.iter().filter_map(|option| edit(option).transpose()).collect()
}
