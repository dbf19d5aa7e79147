//! The grammar of queues and subscriptions.

use std::sync::Arc;

use fedgate_api::Result;
use fedgate_catalog::{Existing, OptionEdit, ReplicationChange};

use super::ddl::{alter, described, drop_all, existing, new_options, option_edits, option_name};
use super::grammar::{Rule, all_or};
use super::tokens::Tokens;
use super::{Definition, Name, Object, Query, Statement};

/// A statement that changes a queue or a subscription, as it is written.
#[derive(Clone)]
pub enum Replicate {
    CreateQueue {
        name: String,
        source: String,
        target: String,
        options: Vec<OptionEdit>,
        described: Option<String>,
        existing: Existing,
    },
    CreateSubscription(NewSubscription),
    /// One that needs nothing looked up, with its command tag.
    Plain(&'static str, ReplicationChange),
}

#[derive(Clone)]
pub struct NewSubscription {
    pub name: String,
    pub queue: String,
    pub target: Name,
    pub options: Vec<OptionEdit>,
    pub described: Option<String>,
    pub query: Arc<Query>,
    /// Its text.
    pub sql: String,
    pub existing: Existing,
}

/// A statement that waits for replication, or steps in.
pub enum Oversight {
    Wait(String),
    Verify(String),
    /// This and the following come with their text for the audit log.
    Switch(String, Vec<OptionEdit>, Arc<str>),
    Skip(String, Arc<str>),
    /// The exceptions up to an id.
    Clear(i64, Arc<str>),
}

pub const STATEMENTS: &[Rule<Statement>] = &[
    ("WAIT", "WAIT FOR QUEUE name", |tokens| {
        tokens.expect("FOR QUEUE")?;
        Ok(Statement::Oversee(Oversight::Wait(tokens.identifier()?)))
    }),
    ("VERIFY", "VERIFY SUBSCRIPTION name", |tokens| {
        tokens.expect("SUBSCRIPTION")?;
        Ok(Statement::Oversee(Oversight::Verify(tokens.identifier()?)))
    }),
    ("SKIP", "SKIP TRANSACTION FOR QUEUE name", |tokens| {
        let text = format!("SKIP {}", tokens.redacted()).into();
        tokens.expect("TRANSACTION FOR QUEUE")?;
        Ok(Statement::Oversee(Oversight::Skip(tokens.identifier()?, text)))
    }),
    ("CLEAR", "CLEAR EXCEPTIONS [THROUGH id]", |tokens| {
        let text = format!("CLEAR {}", tokens.redacted()).into();
        tokens.expect("EXCEPTIONS")?;
        Ok(Statement::Oversee(Oversight::Clear(if tokens.eat("THROUGH") { tokens.number()? } else { i64::MAX }, text)))
    }),
    ("SWITCH", "SWITCH SERVER name TO (HOST '...', PORT '...')", |tokens| {
        let text = tokens.redacted();
        tokens.expect("SERVER")?;
        let server = tokens.identifier()?;
        tokens.expect("TO")?;
        let options = tokens.list(|tokens| Ok(OptionEdit::Set(option_name(tokens)?, tokens.string()?)))?;
        Ok(Statement::Oversee(Oversight::Switch(server, options, format!("SWITCH {text}").into())))
    }),
];

pub const DEFINITIONS: &[Rule<Definition>] = &[
    (
        "CREATE QUEUE",
        "CREATE QUEUE [IF NOT EXISTS] name FROM SERVER source TO SERVER target [OPTIONS (option 'value', ...)]",
        create_queue,
    ),
    (
        "CREATE SUBSCRIPTION",
        "CREATE SUBSCRIPTION [IF NOT EXISTS] name ON QUEUE queue INTO target [OPTIONS (option 'value', ...)] AS query",
        create_subscription,
    ),
    (
        "ALTER QUEUE",
        "ALTER QUEUE name {OPTIONS ([ADD | SET | DROP] option ['value'], ...) | RENAME TO name | OWNER TO role}",
        alter_queue,
    ),
    (
        "ALTER SUBSCRIPTION",
        "ALTER SUBSCRIPTION name {OPTIONS ([ADD | SET | DROP] option ['value'], ...) | RENAME TO name}",
        alter_subscription,
    ),
    ("DROP QUEUE", "DROP QUEUE [IF EXISTS] name, ... [CASCADE]", |tokens| {
        drop_all(tokens, |tokens| tokens.identifier().map(Object::Queue))
    }),
    ("DROP SUBSCRIPTION", "DROP SUBSCRIPTION [IF EXISTS] name, ...", |tokens| {
        drop_all(tokens, |tokens| tokens.identifier().map(Object::Subscription))
    }),
    ("STOP", "STOP QUEUE {name | ALL}", |tokens| {
        tokens.expect("QUEUE")?;
        plain("STOP QUEUE", ReplicationChange::Run { name: all_or(tokens, Tokens::identifier)?, stops: true })
    }),
    ("START QUEUE", "START QUEUE {name | ALL}", |tokens| {
        plain("START QUEUE", ReplicationChange::Run { name: all_or(tokens, Tokens::identifier)?, stops: false })
    }),
    ("REFRESH SUBSCRIPTION", "REFRESH SUBSCRIPTION name", |tokens| {
        plain("REFRESH SUBSCRIPTION", ReplicationChange::Refresh(tokens.identifier()?))
    }),
];

fn options(tokens: &mut Tokens) -> Result<Vec<OptionEdit>> {
    if tokens.at("OPTIONS") { new_options(tokens) } else { Ok(Vec::new()) }
}

fn plain(tag: &'static str, change: ReplicationChange) -> Result<Definition> {
    Ok(Definition::Replicate(Replicate::Plain(tag, change)))
}

fn create_queue(tokens: &mut Tokens) -> Result<Definition> {
    let (existing, name) = (existing(tokens), tokens.identifier()?);
    let mut server = |words| tokens.expect(words).and_then(|()| tokens.identifier());
    let (source, target) = (server("FROM SERVER")?, server("TO SERVER")?);
    let (options, described) = (options(tokens)?, described(tokens)?);
    Ok(Definition::Replicate(Replicate::CreateQueue { name, source, target, options, described, existing }))
}

fn create_subscription(tokens: &mut Tokens) -> Result<Definition> {
    let (existing, name) = (existing(tokens), tokens.identifier()?);
    tokens.expect("ON QUEUE")?;
    let queue = tokens.identifier()?;
    tokens.expect("INTO")?;
    let target = tokens.name()?;
    let (options, described) = (options(tokens)?, described(tokens)?);
    tokens.expect("AS")?;
    let (sql, query) = (tokens.remaining_text().to_owned(), tokens.query()?);
    let new = NewSubscription { name, queue, target, options, described, query, sql, existing };
    Ok(Definition::Replicate(Replicate::CreateSubscription(new)))
}

fn alter_queue(tokens: &mut Tokens) -> Result<Definition> {
    match tokens.identifier()? {
        name if !tokens.at("OPTIONS") => alter(Object::Queue(name), tokens),
        name => plain("ALTER QUEUE", ReplicationChange::AlterQueue { name, options: option_edits(tokens)? }),
    }
}

fn alter_subscription(tokens: &mut Tokens) -> Result<Definition> {
    match tokens.identifier()? {
        name if tokens.eat("RENAME TO") => {
            Ok(Definition::Rename { object: Object::Subscription(name), to: tokens.identifier()? })
        }
        name => {
            plain("ALTER SUBSCRIPTION", ReplicationChange::AlterSubscription { name, options: option_edits(tokens)? })
        }
    }
}

impl Oversight {
    /// Its text, if it changes something. No rollback takes that back.
    pub fn deed(&self) -> Option<&Arc<str>> {
        if let Self::Switch(.., text) | Self::Skip(_, text) | Self::Clear(_, text) = self { Some(text) } else { None }
    }
}

impl Replicate {
    pub fn tag(&self) -> &'static str {
        match self {
            Self::CreateQueue { .. } => "CREATE QUEUE",
            Self::CreateSubscription(_) => "CREATE SUBSCRIPTION",
            Self::Plain(tag, _) => tag,
        }
    }
}
