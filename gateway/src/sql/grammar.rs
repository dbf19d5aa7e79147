//! The grammar of the statements that change neither the catalog nor a source, and the choice among all.

use datafusion::sql::sqlparser::tokenizer::Token;
use fedgate_api::{Error, Isolation, Result};

use super::tokens::{Tokens, string_value};
use super::{Modes, Statement, access, copy, cursors, ddl, replication, writes};

/// PostgreSQL's other statements. They are refused as unsupported, not as bad syntax.
const OTHER_STATEMENTS: &[&str] = &[
    "ALTER",
    "ANALYZE",
    "CALL",
    "CHECKPOINT",
    "CLUSTER",
    "CREATE",
    "DO",
    "DROP",
    "LISTEN",
    "LOCK",
    "MERGE",
    "NOTIFY",
    "REFRESH",
    "REINDEX",
    "VACUUM",
];

const LEVELS: [&str; 4] = ["read committed", "read uncommitted", "repeatable read", "serializable"];

pub type Rule<T> = (&'static str, &'static str, fn(&mut Tokens) -> Result<T>);

/// Each rule is a statement's first words, its form, and the reader of the rest.
const RULES: &[Rule<Statement>] = &[
    ("EXPLAIN", "EXPLAIN [ANALYZE] [VERBOSE] query", explain),
    ("LIST", "LIST APPLICATIONS", |tokens| tokens.expect("APPLICATIONS").map(|()| Statement::ListApplications)),
    ("FORCE", "FORCE APPLICATION {ALL | (handle, ...)}", force),
    ("SET", "SET [LOCAL] name {TO | =} {value, ... | DEFAULT}", set),
    ("RESET", "RESET {name | ALL}", |tokens| all_or(tokens, setting).map(Statement::Reset)),
    ("SHOW", "SHOW {name | ALL}", |tokens| all_or(tokens, setting).map(Statement::Show)),
    ("DISCARD", "DISCARD {ALL | PLANS | SEQUENCES | TEMP}", discard),
    ("UNLISTEN", "UNLISTEN {channel | *}", |tokens| {
        (!tokens.eat_symbol(&Token::Mul))
            .then(|| tokens.identifier())
            .transpose()
            .map(|_| Statement::Vacuous("UNLISTEN"))
    }),
    ("BEGIN", "BEGIN [ISOLATION LEVEL {READ COMMITTED | REPEATABLE READ}] [READ ONLY]", begin),
    ("START TRANSACTION", "START TRANSACTION [ISOLATION LEVEL {READ COMMITTED | REPEATABLE READ}] [READ ONLY]", begin),
    ("SAVEPOINT", "SAVEPOINT name", |tokens| tokens.identifier().map(Statement::Savepoint)),
    ("RELEASE", "RELEASE [SAVEPOINT] name", |tokens| savepoint(tokens).map(Statement::Release)),
    ("COMMIT", "COMMIT", |tokens| end(tokens, Statement::Commit)),
    ("END", "END", |tokens| end(tokens, Statement::Commit)),
    ("ROLLBACK", "ROLLBACK [TO savepoint]", |tokens| end(tokens, Statement::Rollback)),
    ("ABORT", "ABORT", |tokens| end(tokens, Statement::Rollback)),
];

pub fn statement(tokens: &mut Tokens) -> Result<Statement> {
    let (start, rules) = (tokens.clone(), [RULES, cursors::RULES, copy::RULES, writes::RULES, replication::STATEMENTS]);
    let definitions = [ddl::RULES, access::RULES, replication::DEFINITIONS];
    let statement = if let Some(statement) = rules.into_iter().find_map(|rules| apply(rules, tokens)) {
        statement?
    } else if let Some(definition) = definitions.into_iter().find_map(|rules| apply(rules, tokens)) {
        Statement::Define(definition?, start.redacted())
    } else if tokens.at("ALTER DEFAULT PRIVILEGES") {
        return Err(Error::unsupported("ALTER DEFAULT PRIVILEGES")
            .with_hint("Run GRANT ... ON ALL TABLES IN SCHEMA ... after making the nicknames."));
    } else if let Some(verb) = OTHER_STATEMENTS.iter().find(|verb| tokens.at(verb)) {
        return Err(match *verb {
            "CREATE" | "ALTER" | "DROP" => {
                Error::unsupported(format!("{verb} of this kind of object")).with_hint(format!(
                    "{verb} takes SERVER, USER MAPPING, SCHEMA, NICKNAME, VIEW, QUEUE, SUBSCRIPTION or USER. \
                     For a source's objects, SET PASSTHRU."
                ))
            }
            "MERGE" => Error::unsupported(verb).with_hint("Use INSERT ... ON CONFLICT, or SET PASSTHRU."),
            _ => Error::unsupported(verb),
        });
    } else if tokens.at_query()
        || tokens.peek() == Some(&Token::LParen)
        || ["INSERT", "UPDATE", "DELETE"].iter().any(|verb| tokens.at(verb))
    {
        Statement::of_query(tokens.query_or_change()?)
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

pub fn all_or<'a, T>(tokens: &mut Tokens<'a>, read: impl FnOnce(&mut Tokens<'a>) -> Result<T>) -> Result<Option<T>> {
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
    if tokens.at("EXECUTE") {
        return Err(Error::unsupported("EXPLAIN EXECUTE").with_hint("Explain the statement itself."));
    }
    let query = tokens.query_or_change()?;
    if analyze && query.writes() {
        return Err(Error::unsupported("EXPLAIN ANALYZE of a statement that writes").with_hint("Leave ANALYZE out."));
    }
    Ok(Statement::Explain { query, analyze })
}

fn force(tokens: &mut Tokens) -> Result<Statement> {
    tokens.expect("APPLICATION")?;
    all_or(tokens, |tokens| tokens.list(Tokens::number)).map(Statement::Force)
}

fn discard(tokens: &mut Tokens) -> Result<Statement> {
    Ok(match () {
        () if tokens.eat("PLANS") => Statement::Vacuous("DISCARD PLANS"),
        () if tokens.eat("SEQUENCES") => Statement::Vacuous("DISCARD SEQUENCES"),
        () if tokens.eat_any(&["TEMP", "TEMPORARY"]) => Statement::Vacuous("DISCARD TEMP"),
        () => tokens.expect("ALL").map(|()| Statement::DiscardAll)?,
    })
}

pub fn setting(tokens: &mut Tokens) -> Result<String> {
    let spelled = [
        ("TIME ZONE", "timezone"),
        ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
        ("SESSION AUTHORIZATION", "session_authorization"),
    ];
    match spelled.iter().find(|(words, _)| tokens.eat(words)) {
        Some((_, name)) => Ok(name.to_string()),
        None => Ok(tokens.name()?.0.join(".")),
    }
}

fn set(tokens: &mut Tokens) -> Result<Statement> {
    let for_session = tokens.eat("SESSION CHARACTERISTICS AS TRANSACTION");
    if for_session || tokens.eat("TRANSACTION") {
        return Ok(Statement::SetModes { modes: transaction_modes(tokens)?, for_session });
    }
    if tokens.eat("PASSTHRU") {
        tokens.form = Some("SET PASSTHRU {server | RESET}");
        return Ok(Statement::SetPassthru((!tokens.eat("RESET")).then(|| tokens.identifier()).transpose()?));
    }
    if tokens.at("CONSTRAINTS") {
        return Err(
            Error::unsupported("SET CONSTRAINTS").with_hint("Run it under SET PASSTHRU, within the transaction.")
        );
    }
    let local = !tokens.at("SESSION AUTHORIZATION") && !tokens.eat("SESSION") && tokens.eat("LOCAL");
    if tokens.eat("SERVER OPTION") {
        return set_server_option(local, tokens);
    }
    assignment(tokens).map(|(name, value)| Statement::Set { name, value, local })
}

/// A setting and its values, or `None` for DEFAULT.
pub fn assignment(tokens: &mut Tokens) -> Result<(String, Option<Vec<String>>)> {
    const SPELLED: [(&str, &str); 5] = [
        ("TIME ZONE", "timezone"),
        ("SCHEMA", "search_path"),
        ("NAMES", "client_encoding"),
        ("ROLE", "role"),
        ("SESSION AUTHORIZATION", "session_authorization"),
    ];
    let spelled = SPELLED.iter().find(|(words, _)| tokens.eat(words)).map(|(_, name)| name.to_string());
    let (is_spelled, name) = (spelled.is_some(), spelled.map_or_else(|| setting(tokens), Ok)?);
    if !tokens.eat_symbol(&Token::Eq) && !tokens.eat("TO") && !is_spelled {
        return Err(tokens.unexpected("TO"));
    }
    let default = tokens.eat("DEFAULT") || (name == "timezone" && tokens.eat("LOCAL"));
    Ok((name, (!default).then(|| tokens.separated(&Token::Comma, setting_value)).transpose()?))
}

fn set_server_option(local: bool, tokens: &mut Tokens) -> Result<Statement> {
    tokens.form = Some("SET [LOCAL] SERVER OPTION option TO {'value' | DEFAULT} FOR SERVER server");
    let name = ddl::option_name(tokens)?;
    tokens.expect("TO")?;
    let value = (!tokens.eat("DEFAULT")).then(|| tokens.string()).transpose()?;
    tokens.expect("FOR SERVER")?;
    Ok(Statement::SetServerOption { name, value, server: tokens.identifier()?, local })
}

pub fn setting_value(tokens: &mut Tokens) -> Result<String> {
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
    transaction_modes(tokens).map(Statement::Begin)
}

fn transaction_modes(tokens: &mut Tokens) -> Result<Modes> {
    let mut modes = Modes::default();
    while tokens.peek().is_some() {
        if tokens.eat("READ ONLY") {
            modes.read_only = Some(true);
        } else if tokens.eat("READ WRITE") {
            modes.read_only = Some(false);
        } else if !tokens.eat("NOT DEFERRABLE") {
            tokens.expect("ISOLATION LEVEL")?;
            let level = LEVELS.iter().find(|level| tokens.eat(level));
            modes.isolation = isolation(level.ok_or_else(|| tokens.unexpected("READ COMMITTED or REPEATABLE READ"))?)?;
        }
        tokens.eat_symbol(&Token::Comma);
    }
    Ok(modes)
}

/// `None` unless it is one of [`LEVELS`].
pub fn isolation(level: &str) -> Result<Option<Isolation>> {
    match level {
        "read committed" | "read uncommitted" => Ok(Some(Isolation::ReadCommitted)),
        "repeatable read" => Ok(Some(Isolation::RepeatableRead)),
        "serializable" => Err(Error::unsupported("the isolation level SERIALIZABLE")
            .with_hint("No order can be promised across servers. REPEATABLE READ holds one snapshot of each.")),
        _ => Ok(None),
    }
}

fn savepoint(tokens: &mut Tokens) -> Result<String> {
    if tokens.peek_nth(1) != &Token::EOF {
        tokens.eat("SAVEPOINT");
    }
    tokens.identifier()
}

fn end(tokens: &mut Tokens, statement: Statement) -> Result<Statement> {
    tokens.eat_any(&["WORK", "TRANSACTION"]);
    if matches!(statement, Statement::Rollback) && tokens.eat("TO") {
        return savepoint(tokens).map(Statement::RollbackTo);
    }
    if !tokens.eat("AND NO CHAIN") && tokens.eat_any(&["AND CHAIN", "PREPARED"]) {
        return Err(Error::unsupported("a chained or a prepared transaction"));
    }
    Ok(statement)
}
