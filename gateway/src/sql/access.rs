//! The grammar of users, roles and grants.

use datafusion::sql::sqlparser::tokenizer::Token;
use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::{Privilege, Revocation, UserEdit};

use super::ddl::{cascade, drop_all, existing, object_reader};
use super::grammar::{Rule, all_or, assignment, setting};
use super::keywords::is;
use super::tokens::Tokens;
use super::{Definition, GrantTarget, Object, Role, UserOption};

const CREATE: &str = "CREATE {USER | ROLE} [IF NOT EXISTS] name [PASSWORD 'password'] [SUPERUSER] [NOLOGIN] [NOINHERIT] \
                      [CONNECTION LIMIT n] [VALID UNTIL 'time'] [IN ROLE role, ...]";
const ALTER: &str =
    "ALTER {USER | ROLE} name {option ... | RENAME TO name | SET setting TO value | RESET {setting | ALL}}";
const DROP: &str = "DROP {USER | ROLE} [IF EXISTS] name, ... [CASCADE]";

pub const RULES: &[Rule<Definition>] = &[
    ("CREATE USER", CREATE, |tokens| create_user(true, tokens)),
    ("CREATE ROLE", CREATE, |tokens| create_user(false, tokens)),
    ("ALTER USER", ALTER, alter_user),
    ("ALTER ROLE", ALTER, alter_user),
    ("DROP USER", DROP, drop_users),
    ("DROP ROLE", DROP, drop_users),
    ("DROP OWNED", "DROP OWNED BY role, ... [CASCADE]", |tokens| {
        tokens.expect("BY")?;
        Ok(Definition::DropOwned { users: roles(tokens)?, cascade: cascade(tokens) })
    }),
    ("REASSIGN", "REASSIGN OWNED BY role, ... TO role", |tokens| {
        let users = tokens.expect("OWNED BY").and_then(|()| roles(tokens))?;
        Ok(Definition::Reassign { users, to: tokens.expect("TO").and_then(|()| role(tokens))? })
    }),
    (
        "GRANT",
        "GRANT {privilege [(column, ...)], ... ON [SCHEMA | SERVER | DATABASE | ALL TABLES IN SCHEMA] name, ... | \
         role, ...} TO {role | PUBLIC}, ... [WITH {GRANT | ADMIN} OPTION]",
        |tokens| grant(false, tokens),
    ),
    (
        "REVOKE",
        "REVOKE [{GRANT | ADMIN} OPTION FOR] {privilege [(column, ...)], ... ON [SCHEMA | SERVER | DATABASE | \
         ALL TABLES IN SCHEMA] name, ... | role, ...} FROM {role | PUBLIC}, ... [CASCADE]",
        |tokens| grant(true, tokens),
    ),
];

pub fn role(tokens: &mut Tokens) -> Result<Role> {
    Ok(match () {
        () if tokens.eat_any(&["CURRENT_USER", "CURRENT_ROLE"]) => Role::Current,
        () if tokens.eat("SESSION_USER") => Role::Session,
        () => Some(tokens.identifier()?).filter(|name| name != "public").map_or(Role::Public, Role::Named),
    })
}

fn roles(tokens: &mut Tokens) -> Result<Vec<Role>> {
    tokens.separated(&Token::Comma, role)
}

fn create_user(logs_in: bool, tokens: &mut Tokens) -> Result<Definition> {
    let (existing, Role::Named(name)) = (existing(tokens), role(tokens)?) else {
        return Err(Error::new(SqlState::RESERVED_NAME, "that role name is reserved").with_hint("Choose another."));
    };
    let options = [vec![UserOption::Plain(UserEdit::Login(logs_in))], user_options(true, tokens)?].concat();
    Ok(Definition::CreateUser { name, options, existing })
}

fn alter_user(tokens: &mut Tokens) -> Result<Definition> {
    if tokens.at("ALL") {
        return Err(Error::unsupported("ALTER ROLE ALL").with_hint("Name each user."));
    }
    let user = role(tokens)?;
    let options = match &user {
        Role::Named(name) if tokens.eat("RENAME TO") => {
            return Ok(Definition::Rename { object: Object::User(name.clone()), to: tokens.identifier()? });
        }
        _ if tokens.eat("SET") => vec![assignment(tokens).map(|(name, value)| UserOption::Setting(name, value))?],
        _ if tokens.eat("RESET") => {
            let all = UserOption::Plain(UserEdit::ResetSettings);
            vec![all_or(tokens, setting)?.map_or(all, |name| UserOption::Setting(name, None))]
        }
        _ => user_options(false, tokens)?,
    };
    Ok(Definition::AlterUser { user, options })
}

fn user_options(creates: bool, tokens: &mut Tokens) -> Result<Vec<UserOption>> {
    type Flag = (&'static str, fn(bool) -> UserEdit);
    const FLAGS: [Flag; 3] =
        [("SUPERUSER", UserEdit::Superuser), ("LOGIN", UserEdit::Login), ("INHERIT", UserEdit::Inherit)];
    const NEVER: [&str; 4] = ["CREATEDB", "CREATEROLE", "REPLICATION", "BYPASSRLS"];
    let mut options = Vec::new();
    tokens.eat("WITH");
    while tokens.peek().is_some() {
        let mut eat_flag = |(word, edit): &Flag| {
            let on = tokens.eat(word);
            (on || tokens.eat(&format!("NO{word}"))).then(|| UserOption::Plain(edit(on)))
        };
        options.push(match FLAGS.iter().find_map(&mut eat_flag) {
            Some(flag) => flag,
            None if NEVER.iter().any(|word| tokens.eat(&format!("NO{word}"))) => continue,
            None if let Some(word) = NEVER.iter().find(|word| tokens.at(word)) => {
                return Err(Error::unsupported(word).with_hint("Leave it out. Only superusers manage roles."));
            }
            None if tokens.eat("PASSWORD NULL") => UserOption::Plain(UserEdit::Password(None)),
            None if tokens.eat_any(&["PASSWORD", "ENCRYPTED PASSWORD"]) => UserOption::Password(tokens.string()?),
            None if tokens.eat("VALID UNTIL") => UserOption::ValidUntil(tokens.string()?),
            None if tokens.eat("CONNECTION LIMIT") => UserOption::Plain(UserEdit::ConnectionLimit(limit(tokens)?)),
            None if creates && tokens.eat("IN ROLE") => {
                UserOption::InRoles(tokens.separated(&Token::Comma, Tokens::identifier)?)
            }
            None if creates && tokens.eat("ROLE") => UserOption::Members(roles(tokens)?, false),
            None if creates && tokens.eat("ADMIN") => UserOption::Members(roles(tokens)?, true),
            None => return Err(tokens.unexpected("an option such as PASSWORD or NOLOGIN")),
        });
    }
    Ok(options)
}

fn limit(tokens: &mut Tokens) -> Result<Option<u32>> {
    match (tokens.eat_symbol(&Token::Minus), tokens.number::<i32>()?) {
        (false, limit) => Ok(Some(limit.unsigned_abs())),
        (true, 1) => Ok(None),
        (true, _) => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "invalid connection limit")
            .with_hint("Give a number of connections, or -1 for any.")),
    }
}

fn drop_users(tokens: &mut Tokens) -> Result<Definition> {
    drop_all(tokens, |tokens| tokens.identifier().map(Object::User))
}

fn grant(revokes: bool, tokens: &mut Tokens) -> Result<Definition> {
    let mut ahead = (0..).map(|index| tokens.peek_nth(index));
    let is_on = ahead.find(|token| **token == Token::EOF || is(token, "ON TO FROM")).is_some_and(|word| is(word, "ON"));
    let (kind, preposition) = (if is_on { "GRANT" } else { "ADMIN" }, if revokes { "FROM" } else { "TO" });
    let only_option = revokes && tokens.eat(&format!("{kind} OPTION FOR"));
    let grantees = |tokens: &mut Tokens| {
        let grantees = tokens.expect(preposition).and_then(|()| roles(tokens))?;
        Ok::<_, Error>((grantees, only_option || (!revokes && tokens.eat(&format!("WITH {kind} OPTION")))))
    };
    if !is_on {
        let (roles, (members, option)) = (tokens.separated(&Token::Comma, Tokens::identifier)?, grantees(tokens)?);
        // No membership depends on another.
        revokes.then(|| cascade(tokens));
        return Ok(Definition::Membership { roles, members, option, revokes });
    }
    let privileges = tokens.separated(&Token::Comma, privilege)?;
    tokens.expect("ON")?;
    let (target, (grantees, option)) = (target(tokens)?, grantees(tokens)?);
    let grantor = tokens.eat("GRANTED BY").then(|| role(tokens)).transpose()?;
    let revocation = revokes.then(|| if cascade(tokens) { Revocation::Cascade } else { Revocation::Restrict });
    Ok(Definition::Grant { privileges, target, grantees, grantor, option, revocation })
}

fn privilege(tokens: &mut Tokens) -> Result<(Option<Privilege>, Vec<String>)> {
    const ABSENT: [&str; 5] = ["REFERENCES", "TRIGGER", "TEMPORARY", "TEMP", "EXECUTE"];
    if let Some(word) = ABSENT.iter().find(|word| tokens.at(word)) {
        return Err(
            Error::unsupported(format!("the privilege {word}")).with_hint("Leave it out. Nothing here needs it.")
        );
    }
    let read = |token: &Token| if let Token::Word(word) = token { Privilege::from_keyword(&word.value) } else { None };
    let named = !tokens.eat_any(&["ALL PRIVILEGES", "ALL"]);
    let privilege = named.then(|| tokens.next("a privilege such as SELECT, USAGE or PASSTHRU", read)).transpose()?;
    Ok((privilege, if tokens.peek() == Some(&Token::LParen) { tokens.list(Tokens::identifier)? } else { Vec::new() }))
}

fn target(tokens: &mut Tokens) -> Result<GrantTarget> {
    const ABSENT: [&str; 5] =
        ["ALL SEQUENCES", "ALL FUNCTIONS", "ALL PROCEDURES", "ALL ROUTINES", "FOREIGN DATA WRAPPER"];
    if tokens.eat("ALL TABLES IN SCHEMA") {
        return tokens.separated(&Token::Comma, Tokens::identifier).map(GrantTarget::TablesIn);
    } else if let Some(words) = ABSENT.iter().find(|words| tokens.at(words)) {
        return Err(Error::unsupported(format!("a privilege on {words}"))
            .with_hint("Leave it out. There are no sequences or routines, and only superusers define servers."));
    }
    let read = object_reader(tokens).unwrap_or(|tokens| tokens.name().map(Object::Table));
    tokens.separated(&Token::Comma, read).map(GrantTarget::Objects)
}
