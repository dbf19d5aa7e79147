//! The grammar of every statement that does not change the catalog.

use datafusion::sql::sqlparser::tokenizer::Token;
use fedgate_api::{Error, LoadMode, Result};

use super::tokens::{Tokens, string_value};
use super::{Load, LoadSource, Statement, ddl};

/// PostgreSQL's other statements. They are refused as unsupported, not as bad syntax.
const OTHER_STATEMENTS: &[&str] = &[
    "ALTER",
    "ANALYZE",
    "CALL",
    "CHECKPOINT",
    "CLUSTER",
    "COMMENT",
    "COPY",
    "CREATE",
    "DELETE",
    "DISCARD",
    "DO",
    "DROP",
    "EXECUTE",
    "GRANT",
    "INSERT",
    "LISTEN",
    "LOCK",
    "MERGE",
    "MOVE",
    "NOTIFY",
    "PREPARE",
    "REASSIGN",
    "REFRESH",
    "REINDEX",
    "RELEASE",
    "REVOKE",
    "SAVEPOINT",
    "TRUNCATE",
    "UNLISTEN",
    "UPDATE",
    "VACUUM",
];

pub type Rule<T> = (&'static str, &'static str, fn(&mut Tokens) -> Result<T>);

/// Each rule is a statement's first words, its form, and the reader of the rest.
const RULES: &[Rule<Statement>] = &[
    ("EXPLAIN", "EXPLAIN [ANALYZE] [VERBOSE] query", explain),
    ("DECLARE", "DECLARE name CURSOR [WITH HOLD] FOR query", declare),
    ("FETCH", "FETCH [NEXT | count | ALL] [FROM] cursor", fetch),
    ("CLOSE", "CLOSE {cursor | ALL}", |tokens| all_or(tokens, Tokens::identifier).map(Statement::Close)),
    ("DEALLOCATE", "DEALLOCATE {name | ALL}", deallocate),
    ("LOAD", "LOAD FROM {cursor | (query)} OF CURSOR {REPLACE | INSERT} INTO nickname [(column, ...)]", load),
    ("LIST", "LIST APPLICATIONS", |tokens| tokens.expect("APPLICATIONS").map(|()| Statement::ListApplications)),
    ("FORCE", "FORCE APPLICATION {ALL | (handle, ...)}", force),
    ("SET", "SET [LOCAL] name {TO | =} {value, ... | DEFAULT}", set),
    ("RESET", "RESET {name | ALL}", |tokens| all_or(tokens, setting).map(Statement::Reset)),
    ("SHOW", "SHOW name", |tokens| setting(tokens).map(Statement::Show)),
    ("BEGIN", "BEGIN [ISOLATION LEVEL READ COMMITTED] [READ ONLY]", begin),
    ("START", "START TRANSACTION [ISOLATION LEVEL READ COMMITTED] [READ ONLY]", begin),
    ("COMMIT", "COMMIT", |tokens| end(tokens, Statement::Commit)),
    ("END", "END", |tokens| end(tokens, Statement::Commit)),
    ("ROLLBACK", "ROLLBACK", |tokens| end(tokens, Statement::Rollback)),
    ("ABORT", "ABORT", |tokens| end(tokens, Statement::Rollback)),
];

pub fn statement(tokens: &mut Tokens) -> Result<Statement> {
    let statement = if let Some(statement) = apply(RULES, tokens) {
        statement?
    } else if let Some(definition) = apply(ddl::RULES, tokens) {
        Statement::Define(definition?)
    } else if let Some(verb) = OTHER_STATEMENTS.iter().find(|verb| tokens.at(verb)) {
        return Err(match *verb {
            "CREATE" | "ALTER" | "DROP" => Error::unsupported(format!("{verb} of this kind of object"))
                .with_hint(format!("{verb} takes SERVER, USER MAPPING, SCHEMA, NICKNAME or VIEW.")),
            "COPY" | "DELETE" | "INSERT" | "MERGE" | "TRUNCATE" | "UPDATE" => {
                Error::unsupported(verb).with_hint("Read with SELECT, and write with LOAD FROM ... OF CURSOR.")
            }
            _ => Error::unsupported(verb),
        });
    } else if tokens.at_query() || tokens.peek() == Some(&Token::LParen) {
        Statement::Query(tokens.query()?)
    } else {
        return Err(tokens.unexpected("a statement, such as SELECT, CREATE NICKNAME or LOAD"));
    };
    tokens.finish().map(|()| statement)
}

fn apply<T>(rules: &[Rule<T>], tokens: &mut Tokens) -> Option<Result<T>> {
    let (_, form, read) = rules.iter().find(|(words, ..)| tokens.eat(words))?;
    tokens.form = Some(form);
    Some(read(tokens))
}

fn all_or<'a, T>(tokens: &mut Tokens<'a>, read: impl FnOnce(&mut Tokens<'a>) -> Result<T>) -> Result<Option<T>> {
    if tokens.eat("ALL") { Ok(None) } else { read(tokens).map(Some) }
}

/// Every plan shows its remote SQL and none shows costs, so VERBOSE and COSTS OFF are always in effect.
fn explain(tokens: &mut Tokens) -> Result<Statement> {
    const ALWAYS: &[&str] = &["VERBOSE ON", "VERBOSE TRUE", "VERBOSE", "COSTS OFF", "COSTS FALSE", "FORMAT TEXT"];
    let mut analyze = tokens.eat_any(&["ANALYZE", "ANALYSE"]);
    if !tokens.eat("VERBOSE") && !analyze && !tokens.at_query() && tokens.peek() == Some(&Token::LParen) {
        tokens.list(|tokens| {
            if tokens.eat_any(&["ANALYZE", "ANALYSE"]) {
                analyze = tokens.eat_any(&["ON", "TRUE"]) || !tokens.eat_any(&["OFF", "FALSE"]);
            } else if !tokens.eat_any(ALWAYS) {
                return Err(Error::unsupported("this option of EXPLAIN").with_hint("Use EXPLAIN [ANALYZE] query."));
            }
            Ok(())
        })?;
    }
    Ok(Statement::Explain { query: tokens.query()?, analyze })
}

fn declare(tokens: &mut Tokens) -> Result<Statement> {
    let cursor = tokens.identifier()?;
    if tokens.eat_any(&["SCROLL", "BINARY"]) {
        return Err(Error::unsupported("a SCROLL or BINARY cursor").with_hint("Cursors read forward, once."));
    }
    while tokens.eat_any(&["NO SCROLL", "INSENSITIVE", "ASENSITIVE"]) {}
    tokens.expect("CURSOR")?;
    let hold = !tokens.eat("WITHOUT HOLD") && tokens.eat("WITH HOLD");
    tokens.expect("FOR")?;
    Ok(Statement::Declare { cursor, hold, query: tokens.query()? })
}

fn fetch(tokens: &mut Tokens) -> Result<Statement> {
    let backward = || Error::unsupported("this direction of FETCH").with_hint("Cursors read forward, once.");
    if tokens.eat_any(&["PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE", "BACKWARD"]) {
        return Err(backward());
    }
    tokens.eat_any(&["NEXT", "FORWARD"]);
    let count = match tokens.peek() {
        Some(Token::Number(..)) => Some(Some(tokens.number()?).filter(|count| *count > 0).ok_or_else(backward)?),
        _ => (!tokens.eat("ALL")).then_some(1),
    };
    tokens.eat_any(&["FROM", "IN"]);
    Ok(Statement::Fetch { cursor: tokens.identifier()?, count })
}

fn deallocate(tokens: &mut Tokens) -> Result<Statement> {
    tokens.eat("PREPARE");
    all_or(tokens, Tokens::identifier).map(Statement::Deallocate)
}

fn load(tokens: &mut Tokens) -> Result<Statement> {
    tokens.expect("FROM")?;
    let source = if tokens.eat_symbol(&Token::LParen) {
        let query = tokens.query()?;
        tokens.expect_symbol(&Token::RParen)?;
        LoadSource::Query(query)
    } else {
        LoadSource::Cursor(tokens.identifier()?)
    };
    tokens.expect("OF CURSOR")?;
    let mode = match () {
        () if tokens.eat("REPLACE") => LoadMode::Replace,
        () if tokens.eat("INSERT") => LoadMode::Insert,
        () => return Err(tokens.unexpected("REPLACE or INSERT")),
    };
    tokens.expect("INTO")?;
    let target = tokens.name()?;
    let columns = tokens.peek().is_some().then(|| tokens.list(Tokens::identifier)).transpose()?;
    Ok(Statement::Load(Load { source, mode, target, columns }))
}

fn force(tokens: &mut Tokens) -> Result<Statement> {
    tokens.expect("APPLICATION")?;
    all_or(tokens, |tokens| tokens.list(Tokens::number)).map(Statement::Force)
}

fn setting(tokens: &mut Tokens) -> Result<String> {
    let spelled = [("TIME ZONE", "timezone"), ("TRANSACTION ISOLATION LEVEL", "transaction_isolation")];
    match spelled.iter().find(|(words, _)| tokens.eat(words)) {
        Some((_, name)) => Ok(name.to_string()),
        None => Ok(tokens.name()?.0.join(".")),
    }
}

fn set(tokens: &mut Tokens) -> Result<Statement> {
    let for_session = tokens.eat("SESSION CHARACTERISTICS AS TRANSACTION");
    if for_session || tokens.eat("TRANSACTION") {
        let (name, value) = match transaction_modes(tokens)? {
            Some(read_only) if for_session => ("default_transaction_read_only", read_only.to_string()),
            Some(read_only) => ("transaction_read_only", read_only.to_string()),
            None => ("default_transaction_isolation", "read committed".to_owned()),
        };
        return Ok(Statement::Set { name: name.to_owned(), value: Some(vec![value]), local: !for_session });
    }
    if let Some(words) = ["PASSTHRU", "ROLE", "SESSION AUTHORIZATION"].iter().find(|words| tokens.at(words)) {
        return Err(Error::unsupported(format!("SET {words}")));
    }
    let local = !tokens.eat("SESSION") && tokens.eat("LOCAL");
    if tokens.eat("SERVER OPTION") {
        return set_server_option(local, tokens);
    }
    let (name, spelled_out) = match () {
        () if tokens.eat("TIME ZONE") => ("timezone".to_owned(), true),
        () if tokens.eat("SCHEMA") => ("search_path".to_owned(), true),
        () if tokens.eat("NAMES") => ("client_encoding".to_owned(), true),
        () => (setting(tokens)?, false),
    };
    if !spelled_out && !tokens.eat_symbol(&Token::Eq) {
        tokens.expect("TO")?;
    }
    let default = tokens.eat("DEFAULT") || (spelled_out && tokens.eat("LOCAL"));
    let value = (!default).then(|| tokens.separated(&Token::Comma, setting_value)).transpose()?;
    Ok(Statement::Set { name, value, local })
}

fn set_server_option(local: bool, tokens: &mut Tokens) -> Result<Statement> {
    tokens.form = Some("SET [LOCAL] SERVER OPTION option TO {'value' | DEFAULT} FOR SERVER server");
    let name = ddl::option_name(tokens)?;
    tokens.expect("TO")?;
    let value = (!tokens.eat("DEFAULT")).then(|| tokens.string()).transpose()?;
    tokens.expect("FOR SERVER")?;
    Ok(Statement::SetServerOption { name, value, server: tokens.identifier()?, local })
}

fn setting_value(tokens: &mut Tokens) -> Result<String> {
    let sign = if !tokens.eat_symbol(&Token::Plus) && tokens.eat_symbol(&Token::Minus) { "-" } else { "" };
    match tokens.peek() {
        Some(Token::Word(_)) if sign.is_empty() => tokens.identifier(),
        _ => tokens.next("a value", |token| match token {
            Token::Number(digits, _) => Some(format!("{sign}{digits}")),
            _ => string_value(token).filter(|_| sign.is_empty()).map(str::to_owned),
        }),
    }
}

fn begin(tokens: &mut Tokens) -> Result<Statement> {
    tokens.eat_any(&["WORK", "TRANSACTION"]);
    Ok(Statement::Begin { read_only: transaction_modes(tokens)? })
}

/// Returns whether READ ONLY or READ WRITE was among them.
fn transaction_modes(tokens: &mut Tokens) -> Result<Option<bool>> {
    let mut read_only = None;
    while tokens.peek().is_some() {
        if tokens.eat("READ ONLY") {
            read_only = Some(true);
        } else if tokens.eat("READ WRITE") {
            read_only = Some(false);
        } else if tokens.eat_any(&["ISOLATION LEVEL REPEATABLE READ", "ISOLATION LEVEL SERIALIZABLE"]) {
            return Err(Error::unsupported("an isolation level above READ COMMITTED").with_hint(
                "Each statement reads one snapshot of each server. Read what must agree in one statement.",
            ));
        } else if !tokens.eat_any(&["ISOLATION LEVEL READ UNCOMMITTED", "NOT DEFERRABLE"]) {
            tokens.expect("ISOLATION LEVEL READ COMMITTED")?;
        }
        tokens.eat_symbol(&Token::Comma);
    }
    Ok(read_only)
}

fn end(tokens: &mut Tokens, statement: Statement) -> Result<Statement> {
    tokens.eat_any(&["WORK", "TRANSACTION"]);
    if tokens.eat_any(&["TO", "AND CHAIN", "PREPARED"]) {
        return Err(Error::unsupported("a savepoint, a chained transaction or a prepared transaction"));
    }
    Ok(statement)
}
