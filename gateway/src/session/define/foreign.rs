//! CREATE FOREIGN TABLE: a nickname whose columns the user lists.

use fedgate_api::types::Type;
use fedgate_api::{Column, Error, OptionKind, OptionSpec, Options, Result, SqlState, TableName};
use fedgate_catalog::{ListedColumn, Nickname, OptionEdit, Server};

use crate::context::Context;
use crate::sources;
use crate::sql::ForeignColumn;
use crate::system::type_oid;

/// `own` are its schema and name, which are also those at the source unless its options say otherwise.
pub async fn table(
    server: &Server,
    own: [&str; 2],
    columns: &[ForeignColumn],
    options: &[OptionEdit],
    context: &Context,
) -> Result<Nickname> {
    let [schema, name] = named(options, ["SCHEMA_NAME", "TABLE_NAME"], own)?;
    let table = context.describe_table(server, &TableName { schema, name }).await?;
    let (mut nickname, converts) =
        (Nickname::unnamed(server.id, table.clone()), sources::wrapper(&server.wrapper)?.converts_types());
    for ForeignColumn { name, ty: spelling, not_null, options } in columns {
        let [remote_name] = named(options, ["COLUMN_NAME"], [name])?;
        if nickname.listed.iter().any(|other| other.name == *name || other.remote_name == remote_name) {
            return Err(Error::new(SqlState::DUPLICATE_COLUMN, format!("column \"{name}\" specified more than once")));
        }
        let remote = table.columns.iter().find(|column| column.name == remote_name);
        let mut ty = remote.map(|remote| other_type(spelling, remote, converts)).transpose()?.flatten();
        nickname.local_types.extend(ty.take_if(|_| converts).map(|ty| (remote_name.clone(), ty)));
        nickname.listed.push(ListedColumn { name: name.clone(), remote_name, ty, not_null: *not_null });
    }
    nickname.set_table(table).map(|()| nickname)
}

/// The values of the options, or else their defaults.
fn named<const N: usize>(given: &[OptionEdit], names: [&'static str; N], defaults: [&str; N]) -> Result<[String; N]> {
    let mut options = Options::default();
    for edit in given {
        if let OptionEdit::Add(name, value) = edit
            && options.insert(name, value.clone()).is_some()
        {
            return Err(Error::new(SqlState::DUPLICATE_OBJECT, format!("option {name} is given more than once")));
        }
    }
    options.validate(&names.map(|name| OptionSpec::optional(name, OptionKind::Text)))?;
    Ok(std::array::from_fn(|index| options.get(names[index]).unwrap_or(defaults[index]).to_owned()))
}

/// `None` if the spelling is of the type that the remote column has.
fn other_type(spelling: &str, remote: &Column, converts: bool) -> Result<Option<Type>> {
    let digits =
        |spelling: &str| spelling.split_once('(').map(|(_, rest)| rest.replace(|c: char| !c.is_ascii_digit(), ""));
    let own_name = |spelling: &str| spelling.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let is_same = own_name(spelling) == own_name(&remote.declared)
        || (type_oid(spelling) == Some(remote.ty.oid()) && digits(spelling) == digits(&remote.declared));
    // A cast would cut a longer string without a word.
    let may_cut = |ty| match (ty, remote.ty) {
        (Type::Varchar(Some(own)) | Type::Char(Some(own)), Type::Varchar(Some(other)) | Type::Char(Some(other))) => {
            own < other
        }
        (own, _) => matches!(own, Type::Varchar(Some(_)) | Type::Char(Some(_)) | Type::Name),
    };
    match Type::from_name(spelling) {
        Some(ty) if ty == remote.ty => Ok(None),
        Some(ty) if if converts { !ty.travels_as_text() } else { !may_cut(ty) } => Ok(Some(ty)),
        None if is_same => Ok(None),
        _ => {
            let message = format!(
                "column \"{}\" is {} at the source, and cannot be read as {spelling}",
                remote.name, remote.declared
            );
            Err(Error::new(SqlState::DATATYPE_MISMATCH, message).with_hint("Give it the source's type, or text."))
        }
    }
}
