//! The grammar of the statements that define wrappers, servers, user mappings, schemas, nicknames and views.

use datafusion::sql::sqlparser::tokenizer::Token;
use fedgate_api::types::Type;
use fedgate_api::{Error, Result, SqlState, TableName, TableSelection};
use fedgate_catalog::{Existing, OptionEdit};

use super::access::role;
use super::grammar::Rule;
use super::tokens::Tokens;
use super::{Definition, ForeignColumn, Object, Role};

const CREATE_NICKNAME: &str = "CREATE [OR REPLACE] NICKNAME [IF NOT EXISTS] [schema.]name \
                               {FOR server.schema.table | \
                               [(column type, ...)] FOR SERVER server OPTIONS (option 'value', ...)}";
const CREATE_VIEW: &str = "CREATE [OR REPLACE] VIEW [IF NOT EXISTS] [schema.]name [(column, ...)] AS query";

const CREATE_FOREIGN_TABLE: &str = "CREATE FOREIGN TABLE [IF NOT EXISTS] [schema.]name (column type, ...) SERVER server \
                                    [OPTIONS (schema_name '...', table_name '...')]";

pub const RULES: &[Rule<Definition>] = &[
    ("CREATE EXTENSION", "CREATE EXTENSION [IF NOT EXISTS] postgres_fdw", |tokens| {
        tokens.eat("IF NOT EXISTS");
        let name = tokens.identifier()?;
        tokens.eat("WITH");
        // It has no function or type to put there.
        tokens.eat("SCHEMA").then(|| tokens.identifier()).transpose().map(|_| Definition::CreateExtension(name))
    }),
    (
        "CREATE WRAPPER",
        "CREATE WRAPPER [IF NOT EXISTS] name LIBRARY 'file' [OPTIONS (option 'value', ...)]",
        |tokens| {
            let (existing, name) = (existing(tokens), tokens.identifier()?);
            tokens.expect("LIBRARY")?;
            Ok(Definition::CreateWrapper { name, library: tokens.string()?, options: new_options(tokens)?, existing })
        },
    ),
    (
        "CREATE SERVER",
        "CREATE SERVER [IF NOT EXISTS] name [FOREIGN DATA] WRAPPER wrapper OPTIONS (option 'value', ...)",
        create_server,
    ),
    (
        "CREATE USER MAPPING",
        "CREATE USER MAPPING [IF NOT EXISTS] FOR {name | USER | PUBLIC} SERVER server OPTIONS (option 'value', ...)",
        create_mapping,
    ),
    ("CREATE SCHEMA", "CREATE SCHEMA [IF NOT EXISTS] name [AUTHORIZATION owner]", create_schema),
    ("CREATE NICKNAME", CREATE_NICKNAME, |tokens| create_nickname(existing(tokens), tokens)),
    ("CREATE OR REPLACE NICKNAME", CREATE_NICKNAME, |tokens| create_nickname(Existing::Replace, tokens)),
    ("CREATE FOREIGN TABLE", CREATE_FOREIGN_TABLE, |tokens| {
        let (existing, name, columns) = (existing(tokens), tokens.name()?, foreign_columns(tokens)?);
        tokens.expect("SERVER")?;
        let (server, options) = (tokens.identifier()?, new_options(tokens)?);
        Ok(Definition::CreateForeignTable { is_nickname: false, name, columns, server, options, existing })
    }),
    ("CREATE VIEW", CREATE_VIEW, |tokens| create_view(existing(tokens), tokens)),
    ("CREATE OR REPLACE VIEW", CREATE_VIEW, |tokens| create_view(Existing::Replace, tokens)),
    (
        "IMPORT",
        "IMPORT FOREIGN SCHEMA schema [{LIMIT TO | EXCEPT} (table, ...)] FROM SERVER server INTO schema",
        import,
    ),
    (
        "ALTER SERVER",
        "ALTER SERVER name {OPTIONS ([ADD | SET | DROP] option ['value'], ...) | RENAME TO name | OWNER TO role}",
        alter_server,
    ),
    (
        "ALTER USER MAPPING",
        "ALTER USER MAPPING FOR {name | USER | PUBLIC} SERVER server OPTIONS ([ADD | SET | DROP] option ['value'], ...)",
        alter_mapping,
    ),
    ("ALTER SCHEMA", "ALTER SCHEMA name {RENAME TO name | OWNER TO role}", |tokens| {
        alter(Object::Schema(tokens.identifier()?), tokens)
    }),
    ("ALTER DATABASE", "ALTER DATABASE fedgate OWNER TO role", |tokens| {
        alter(Object::Database(tokens.identifier()?), tokens)
    }),
    (
        "ALTER NICKNAME",
        "ALTER NICKNAME name {REFRESH | RENAME TO name | OWNER TO role | SET SCHEMA schema | \
         ALTER COLUMN column LOCAL TYPE type}",
        alter_nickname,
    ),
    ("ALTER VIEW", "ALTER VIEW name {RENAME TO name | OWNER TO role | SET SCHEMA schema}", |tokens| {
        alter(Object::View(tokens.name()?), tokens)
    }),
    (
        "ALTER FOREIGN TABLE",
        "ALTER FOREIGN TABLE name {RENAME TO name | OWNER TO role | SET SCHEMA schema}",
        |tokens| alter(Object::ForeignTable(tokens.name()?), tokens),
    ),
    ("ALTER TABLE", "ALTER TABLE name {RENAME TO name | OWNER TO role | SET SCHEMA schema}", |tokens| {
        alter(Object::Table(tokens.name()?), tokens)
    }),
    (
        "COMMENT",
        "COMMENT ON {NICKNAME | VIEW | COLUMN | SCHEMA | SERVER | ROLE | DATABASE} name IS {'text' | NULL}",
        comment,
    ),
    ("DROP FOREIGN TABLE", "DROP FOREIGN TABLE [IF EXISTS] name, ... [CASCADE]", |tokens| {
        drop_all(tokens, |tokens| tokens.name().map(Object::ForeignTable))
    }),
    ("DROP WRAPPER", "DROP WRAPPER [IF EXISTS] name, ... [CASCADE]", |tokens| {
        drop_all(tokens, |tokens| tokens.identifier().map(Object::Wrapper))
    }),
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

pub fn existing(tokens: &mut Tokens) -> Existing {
    if tokens.eat("IF NOT EXISTS") { Existing::Keep } else { Existing::Fail }
}

fn create_server(tokens: &mut Tokens) -> Result<Definition> {
    let (existing, name) = (existing(tokens), tokens.identifier()?);
    tokens.eat("FOREIGN DATA");
    tokens.expect("WRAPPER")?;
    let wrapper = tokens.identifier()?;
    Ok(Definition::CreateServer { name, wrapper, options: new_options(tokens)?, existing })
}

fn create_mapping(tokens: &mut Tokens) -> Result<Definition> {
    let (existing, (user, server)) = (existing(tokens), mapping(tokens)?);
    Ok(Definition::CreateMapping { user, server, options: new_options(tokens)?, existing })
}

fn create_schema(tokens: &mut Tokens) -> Result<Definition> {
    let (existing, name) = (existing(tokens), (!tokens.at("AUTHORIZATION")).then(|| tokens.identifier()).transpose()?);
    let owner = tokens.eat("AUTHORIZATION").then(|| role(tokens)).transpose()?;
    Ok(Definition::CreateSchema { name, owner, existing })
}

fn create_nickname(existing: Existing, tokens: &mut Tokens) -> Result<Definition> {
    let name = tokens.name()?;
    let columns = if tokens.peek() == Some(&Token::LParen) { foreign_columns(tokens)? } else { Vec::new() };
    tokens.expect("FOR")?;
    // A server may itself be called `server`.
    if !columns.is_empty() || (tokens.at("SERVER") && *tokens.peek_nth(1) != Token::Period) {
        tokens.expect("SERVER")?;
        let (server, options) = (tokens.identifier()?, new_options(tokens)?);
        return Ok(Definition::CreateForeignTable { is_nickname: true, name, columns, server, options, existing });
    }
    let server = tokens.identifier()?;
    let mut part = || tokens.expect_symbol(&Token::Period).and_then(|()| tokens.identifier());
    let table = TableName::new(part()?, part()?);
    Ok(Definition::CreateNickname { name, server, table, described: described(tokens)?, existing })
}

pub fn described(tokens: &mut Tokens) -> Result<Option<String>> {
    tokens.eat("DESCRIBED BY").then(|| tokens.string()).transpose()
}

fn foreign_columns(tokens: &mut Tokens) -> Result<Vec<ForeignColumn>> {
    const AFTER_TYPE: &str = "OPTIONS NOT NULL COLLATE CONSTRAINT CHECK DEFAULT GENERATED PRIMARY UNIQUE REFERENCES";
    tokens.list(|tokens| {
        let (name, ty) = (tokens.identifier()?, tokens.phrase(AFTER_TYPE));
        if ty.is_empty() {
            return Err(tokens.unexpected("a type"));
        }
        let options = if tokens.at("OPTIONS") { new_options(tokens)? } else { Vec::new() };
        let not_null = !tokens.eat("NULL") && tokens.eat("NOT NULL");
        match AFTER_TYPE.split(' ').find(|word| tokens.at(word)) {
            Some(word) => Err(Error::unsupported(format!("{word} for a column of a foreign table"))
                .with_hint("Leave it out. Defaults, collations and keys are the remote table's own.")),
            None => Ok(ForeignColumn { name, ty, not_null, options }),
        }
    })
}

fn create_view(existing: Existing, tokens: &mut Tokens) -> Result<Definition> {
    let name = tokens.name()?;
    let columns = if tokens.peek() == Some(&Token::LParen) { tokens.list(Tokens::identifier)? } else { Vec::new() };
    let refuse_options = |tokens: &Tokens| match tokens.at("WITH") {
        true => Err(Error::unsupported("an option of a view")
            .with_hint("Leave it out. For the effect of security_barrier, end the query with OFFSET 0.")),
        false => Ok(()),
    };
    refuse_options(tokens)?;
    let described = described(tokens)?;
    tokens.expect("AS")?;
    let (sql, query) = (tokens.remaining_text().to_owned(), tokens.query()?);
    refuse_options(tokens)?;
    Ok(Definition::CreateView { name, columns, described, sql, query, existing })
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
    let schema = tokens.identifier()?;
    if tokens.at("OPTIONS") {
        return Err(Error::unsupported("an option of IMPORT FOREIGN SCHEMA")
            .with_hint("Leave it out. Collations and NOT NULL are imported, and the source applies its defaults."));
    }
    Ok(Definition::Import { remote_schema, selection, server, schema })
}

fn alter_server(tokens: &mut Tokens) -> Result<Definition> {
    let name = tokens.identifier()?;
    if tokens.at("RENAME") || tokens.at("OWNER") {
        return alter(Object::Server(name), tokens);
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
        return alter(Object::Nickname(name), tokens);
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

pub fn alter(object: Object, tokens: &mut Tokens) -> Result<Definition> {
    let is_relation = !matches!(object, Object::Database(_) | Object::Server(_) | Object::Schema(_) | Object::Queue(_));
    if tokens.eat("OWNER TO") {
        return Ok(Definition::SetOwner { object, owner: role(tokens)? });
    } else if is_relation && tokens.eat("SET SCHEMA") {
        return Ok(Definition::Move { relation: object, schema: tokens.identifier()? });
    } else if is_relation && ["ADD", "ALTER", "DROP", "OPTIONS", "RENAME COLUMN"].iter().any(|words| tokens.at(words)) {
        return Err(Error::unsupported("changing the columns or options of a table")
            .with_hint("Drop it and create it anew. To change a remote table, SET PASSTHRU."));
    }
    tokens.expect("RENAME TO")?;
    Ok(Definition::Rename { object, to: tokens.identifier()? })
}

/// An object after the keywords for its kind.
pub fn object_reader(tokens: &mut Tokens) -> Option<fn(&mut Tokens) -> Result<Object>> {
    type Reader = fn(&mut Tokens) -> Result<Object>;
    const KINDS: &[(&[&str], Reader)] = &[
        (&["DATABASE"], |tokens| tokens.identifier().map(Object::Database)),
        (&["ROLE"], |tokens| tokens.identifier().map(Object::User)),
        (&["SERVER", "FOREIGN SERVER"], |tokens| tokens.identifier().map(Object::Server)),
        (&["SCHEMA"], |tokens| tokens.identifier().map(Object::Schema)),
        (&["NICKNAME", "FOREIGN TABLE"], |tokens| tokens.name().map(Object::Nickname)),
        (&["VIEW"], |tokens| tokens.name().map(Object::View)),
        (&["TABLE"], |tokens| tokens.name().map(Object::Table)),
    ];
    // A table may itself be called `server` or `role`.
    let is_named = matches!(tokens.peek_nth(1), next @ Token::Word(_) if !super::keywords::is(next, "TO FROM"));
    KINDS.iter().find(|(words, _)| is_named && tokens.eat_any(words)).map(|(_, read)| *read)
}

fn comment(tokens: &mut Tokens) -> Result<Definition> {
    tokens.expect("ON")?;
    let (object, column) = if tokens.eat("COLUMN") {
        let mut name = tokens.name()?;
        let column = name.0.pop().filter(|_| !name.0.is_empty()).ok_or_else(|| tokens.unexpected("table.column"))?;
        (Object::Table(name), Some(column))
    } else {
        (object_reader(tokens).ok_or_else(|| tokens.unexpected("a kind of object"))?(tokens)?, None)
    };
    tokens.expect("IS")?;
    Ok(Definition::Comment { object, column, text: if tokens.eat("NULL") { String::new() } else { tokens.string()? } })
}

pub fn drop_all(tokens: &mut Tokens, object: fn(&mut Tokens) -> Result<Object>) -> Result<Definition> {
    let if_exists = tokens.eat("IF EXISTS");
    let objects = tokens.separated(&Token::Comma, object)?;
    Ok(Definition::Drop { objects, if_exists, cascade: cascade(tokens) })
}

pub fn cascade(tokens: &mut Tokens) -> bool {
    !tokens.eat("RESTRICT") && tokens.eat("CASCADE")
}

fn mapping(tokens: &mut Tokens) -> Result<(Role, String)> {
    tokens.expect("FOR")?;
    let user = if tokens.eat("USER") { Role::Current } else { role(tokens)? };
    tokens.expect("SERVER")?;
    Ok((user, tokens.identifier()?))
}

pub fn new_options(tokens: &mut Tokens) -> Result<Vec<OptionEdit>> {
    if tokens.peek().is_none() {
        return Ok(Vec::new());
    }
    tokens.expect("OPTIONS")?;
    tokens.list(add_option)
}

pub fn option_edits(tokens: &mut Tokens) -> Result<Vec<OptionEdit>> {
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
