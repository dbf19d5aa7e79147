//! The grammar of the statements that change the catalog.

use datafusion::sql::sqlparser::tokenizer::Token;
use fedgate_api::types::Type;
use fedgate_api::{Error, Result, SqlState, TableName, TableSelection};
use fedgate_catalog::{Existing, OptionEdit};

use super::grammar::Rule;
use super::tokens::Tokens;
use super::{Definition, MappingUser, Object};

const CREATE_NICKNAME: &str = "CREATE [OR REPLACE] NICKNAME [IF NOT EXISTS] [schema.]name FOR server.schema.table";
const CREATE_VIEW: &str = "CREATE [OR REPLACE] VIEW [IF NOT EXISTS] [schema.]name [(column, ...)] AS query";

pub const RULES: &[Rule<Definition>] = &[
    (
        "CREATE SERVER",
        "CREATE SERVER [IF NOT EXISTS] name WRAPPER wrapper OPTIONS (option 'value', ...)",
        create_server,
    ),
    (
        "CREATE USER MAPPING",
        "CREATE USER MAPPING [IF NOT EXISTS] FOR {name | USER | PUBLIC} SERVER server OPTIONS (option 'value', ...)",
        create_mapping,
    ),
    ("CREATE SCHEMA", "CREATE SCHEMA [IF NOT EXISTS] name", create_schema),
    ("CREATE NICKNAME", CREATE_NICKNAME, |tokens| create_nickname(existing(tokens), tokens)),
    ("CREATE OR REPLACE NICKNAME", CREATE_NICKNAME, |tokens| create_nickname(Existing::Replace, tokens)),
    ("CREATE VIEW", CREATE_VIEW, |tokens| create_view(existing(tokens), tokens)),
    ("CREATE OR REPLACE VIEW", CREATE_VIEW, |tokens| create_view(Existing::Replace, tokens)),
    (
        "IMPORT",
        "IMPORT FOREIGN SCHEMA schema [{LIMIT TO | EXCEPT} (table, ...)] FROM SERVER server INTO schema",
        import,
    ),
    (
        "ALTER SERVER",
        "ALTER SERVER name {OPTIONS ([ADD | SET | DROP] option ['value'], ...) | RENAME TO name}",
        alter_server,
    ),
    (
        "ALTER USER MAPPING",
        "ALTER USER MAPPING FOR {name | USER | PUBLIC} SERVER server OPTIONS ([ADD | SET | DROP] option ['value'], ...)",
        alter_mapping,
    ),
    ("ALTER SCHEMA", "ALTER SCHEMA name RENAME TO name", |tokens| rename(Object::Schema(tokens.identifier()?), tokens)),
    (
        "ALTER NICKNAME",
        "ALTER NICKNAME name {REFRESH | RENAME TO name | ALTER COLUMN column LOCAL TYPE type}",
        alter_nickname,
    ),
    ("ALTER VIEW", "ALTER VIEW name RENAME TO name", |tokens| rename(Object::View(tokens.name()?), tokens)),
    ("DROP SERVER", "DROP SERVER [IF EXISTS] name, ... [CASCADE]", |tokens| {
        drop_all(tokens, |tokens| tokens.identifier().map(Object::Server))
    }),
    ("DROP USER MAPPING", "DROP USER MAPPING [IF EXISTS] FOR {name | USER | PUBLIC} SERVER server", |tokens| {
        drop_all(tokens, |tokens| mapping(tokens).map(|(user, server)| Object::Mapping(user, server)))
    }),
    ("DROP SCHEMA", "DROP SCHEMA [IF EXISTS] name, ... [CASCADE]", |tokens| {
        drop_all(tokens, |tokens| tokens.identifier().map(Object::Schema))
    }),
    ("DROP NICKNAME", "DROP NICKNAME [IF EXISTS] name, ... [CASCADE]", |tokens| {
        drop_all(tokens, |tokens| tokens.name().map(Object::Nickname))
    }),
    ("DROP VIEW", "DROP VIEW [IF EXISTS] name, ... [CASCADE]", |tokens| {
        drop_all(tokens, |tokens| tokens.name().map(Object::View))
    }),
];

fn existing(tokens: &mut Tokens) -> Existing {
    if tokens.eat("IF NOT EXISTS") { Existing::Keep } else { Existing::Fail }
}

fn create_server(tokens: &mut Tokens) -> Result<Definition> {
    let (existing, name) = (existing(tokens), tokens.identifier()?);
    tokens.expect("WRAPPER")?;
    let wrapper = tokens.identifier()?;
    Ok(Definition::CreateServer { name, wrapper, options: new_options(tokens)?, existing })
}

fn create_mapping(tokens: &mut Tokens) -> Result<Definition> {
    let (existing, (user, server)) = (existing(tokens), mapping(tokens)?);
    Ok(Definition::CreateMapping { user, server, options: new_options(tokens)?, existing })
}

fn create_schema(tokens: &mut Tokens) -> Result<Definition> {
    Ok(Definition::CreateSchema { existing: existing(tokens), name: tokens.identifier()? })
}

fn create_nickname(existing: Existing, tokens: &mut Tokens) -> Result<Definition> {
    let name = tokens.name()?;
    tokens.expect("FOR")?;
    let server = tokens.identifier()?;
    let mut part = || tokens.expect_symbol(&Token::Period).and_then(|()| tokens.identifier());
    Ok(Definition::CreateNickname { name, server, table: TableName { schema: part()?, name: part()? }, existing })
}

fn create_view(existing: Existing, tokens: &mut Tokens) -> Result<Definition> {
    let name = tokens.name()?;
    let columns = if tokens.peek() == Some(&Token::LParen) { tokens.list(Tokens::identifier)? } else { Vec::new() };
    let refuse_options = |tokens: &Tokens| match tokens.at("WITH") {
        true => Err(Error::unsupported("an option of a view").with_hint("Views are only read. Leave the option out.")),
        false => Ok(()),
    };
    refuse_options(tokens)?;
    tokens.expect("AS")?;
    let (sql, query) = (tokens.remaining_text().to_owned(), tokens.query()?);
    refuse_options(tokens)?;
    Ok(Definition::CreateView { name, columns, sql, query, existing })
}

fn import(tokens: &mut Tokens) -> Result<Definition> {
    tokens.expect("FOREIGN SCHEMA")?;
    let remote_schema = tokens.identifier()?;
    let selection = match () {
        () if tokens.eat("LIMIT TO") => TableSelection::Only(tokens.list(Tokens::identifier)?),
        () if tokens.eat("EXCEPT") => TableSelection::Except(tokens.list(Tokens::identifier)?),
        () => TableSelection::Except(Vec::new()),
    };
    tokens.expect("FROM SERVER")?;
    let server = tokens.identifier()?;
    tokens.expect("INTO")?;
    Ok(Definition::Import { remote_schema, selection, server, schema: tokens.identifier()? })
}

fn alter_server(tokens: &mut Tokens) -> Result<Definition> {
    let name = tokens.identifier()?;
    if tokens.at("RENAME") {
        return rename(Object::Server(name), tokens);
    }
    Ok(Definition::AlterServer { name, options: option_edits(tokens)? })
}

fn alter_mapping(tokens: &mut Tokens) -> Result<Definition> {
    let (user, server) = mapping(tokens)?;
    Ok(Definition::AlterMapping { user, server, options: option_edits(tokens)? })
}

fn alter_nickname(tokens: &mut Tokens) -> Result<Definition> {
    let name = tokens.name()?;
    if tokens.eat("REFRESH") {
        return Ok(Definition::RefreshNickname(name));
    }
    if !tokens.eat_any(&["ALTER COLUMN", "ALTER"]) {
        return rename(Object::Nickname(name), tokens);
    }
    let column = tokens.identifier()?;
    tokens.expect("LOCAL TYPE")?;
    let spelling = tokens.remainder();
    let ty = Type::from_name(&spelling).filter(|ty| !ty.travels_as_text()).ok_or_else(|| {
        Error::new(SqlState::UNDEFINED_OBJECT, format!("type \"{spelling}\" cannot be a local type"))
            .with_hint("Use a type such as bigint, numeric(12,2), double precision, text, date or timestamp.")
    })?;
    Ok(Definition::RetypeColumn { name, column, ty })
}

fn rename(object: Object, tokens: &mut Tokens) -> Result<Definition> {
    tokens.expect("RENAME TO")?;
    Ok(Definition::Rename { object, to: tokens.identifier()? })
}

fn drop_all(tokens: &mut Tokens, object: fn(&mut Tokens) -> Result<Object>) -> Result<Definition> {
    let if_exists = tokens.eat("IF EXISTS");
    let objects = tokens.separated(&Token::Comma, object)?;
    Ok(Definition::Drop { objects, if_exists, cascade: !tokens.eat("RESTRICT") && tokens.eat("CASCADE") })
}

fn mapping(tokens: &mut Tokens) -> Result<(MappingUser, String)> {
    tokens.expect("FOR")?;
    let user = match () {
        () if tokens.eat("PUBLIC") => MappingUser::Public,
        () if tokens.eat_any(&["USER", "CURRENT_USER"]) => MappingUser::Current,
        () => MappingUser::Named(tokens.identifier()?),
    };
    tokens.expect("SERVER")?;
    Ok((user, tokens.identifier()?))
}

fn new_options(tokens: &mut Tokens) -> Result<Vec<OptionEdit>> {
    if tokens.peek().is_none() {
        return Ok(Vec::new());
    }
    tokens.expect("OPTIONS")?;
    tokens.list(add_option)
}

fn option_edits(tokens: &mut Tokens) -> Result<Vec<OptionEdit>> {
    tokens.expect("OPTIONS")?;
    tokens.list(|tokens| match () {
        () if tokens.eat("DROP") => option_name(tokens).map(OptionEdit::Drop),
        () if tokens.eat("SET") => Ok(OptionEdit::Set(option_name(tokens)?, tokens.string()?)),
        () => add_option(tokens),
    })
}

fn add_option(tokens: &mut Tokens) -> Result<OptionEdit> {
    tokens.eat("ADD");
    Ok(OptionEdit::Add(option_name(tokens)?, tokens.string()?))
}

pub fn option_name(tokens: &mut Tokens) -> Result<String> {
    tokens.identifier().map(|name| name.to_ascii_uppercase())
}
