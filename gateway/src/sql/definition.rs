//! The statements that change the catalog, as they are written.

use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{TableName, TableSelection};
use fedgate_catalog::{Existing, OptionEdit, Privilege, Revocation, UserEdit};

use super::{Name, Query, Replicate};

/// Where it has one, `described` is what `fedgate dump` recorded, so that no source need be asked.
#[derive(Clone)]
pub enum Definition {
    CreateExtension(String),
    CreateUser {
        name: String,
        options: Vec<UserOption>,
        existing: Existing,
    },
    CreateWrapper {
        name: String,
        library: String,
        options: Vec<OptionEdit>,
        existing: Existing,
    },
    CreateServer {
        name: String,
        wrapper: String,
        options: Vec<OptionEdit>,
        existing: Existing,
    },
    CreateMapping {
        user: Role,
        server: String,
        options: Vec<OptionEdit>,
        existing: Existing,
    },
    CreateSchema {
        name: Option<String>,
        owner: Option<Role>,
        existing: Existing,
    },
    CreateNickname {
        name: Name,
        server: String,
        table: TableName,
        described: Option<String>,
        existing: Existing,
    },
    CreateForeignTable {
        /// Whether it is written as `CREATE NICKNAME ... FOR SERVER`.
        is_nickname: bool,
        name: Name,
        columns: Vec<ForeignColumn>,
        server: String,
        options: Vec<OptionEdit>,
        existing: Existing,
    },
    CreateView {
        name: Name,
        columns: Vec<String>,
        described: Option<String>,
        sql: String,
        query: Arc<Query>,
        existing: Existing,
    },
    Import {
        remote_schema: String,
        selection: TableSelection,
        server: String,
        schema: String,
    },
    AlterUser {
        user: Role,
        options: Vec<UserOption>,
    },
    AlterServer {
        name: String,
        options: Vec<OptionEdit>,
    },
    AlterMapping {
        user: Role,
        server: String,
        options: Vec<OptionEdit>,
    },
    RefreshNickname(Name),
    Replicate(Replicate),
    RetypeColumn {
        name: Name,
        column: String,
        ty: Type,
    },
    Rename {
        object: Object,
        to: String,
    },
    Move {
        relation: Object,
        schema: String,
    },
    SetOwner {
        object: Object,
        owner: Role,
    },
    Comment {
        object: Object,
        column: Option<String>,
        text: String,
    },
    /// The fields are those of [`fedgate_catalog::Granting`].
    Grant {
        privileges: Vec<(Option<Privilege>, Vec<String>)>,
        target: GrantTarget,
        grantees: Vec<Role>,
        grantor: Option<Role>,
        option: bool,
        revocation: Option<Revocation>,
    },
    Membership {
        roles: Vec<String>,
        members: Vec<Role>,
        option: bool,
        revokes: bool,
    },
    Reassign {
        users: Vec<Role>,
        to: Role,
    },
    DropOwned {
        users: Vec<Role>,
        cascade: bool,
    },
    Drop {
        objects: Vec<Object>,
        if_exists: bool,
        cascade: bool,
    },
}

#[derive(Clone)]
pub enum Object {
    Database(String),
    User(String),
    Wrapper(String),
    Server(String),
    Mapping(Role, String),
    Schema(String),
    Queue(String),
    Subscription(String),
    Nickname(Name),
    /// A nickname by PostgreSQL's word for it.
    ForeignTable(Name),
    View(Name),
    /// Either of them.
    Table(Name),
}

#[derive(Clone)]
pub enum GrantTarget {
    Objects(Vec<Object>),
    /// All nicknames and views that these schemas have now.
    TablesIn(Vec<String>),
}

#[derive(Clone)]
pub enum Role {
    Public,
    Current,
    Session,
    Named(String),
}

#[derive(Clone)]
pub enum UserOption {
    Plain(UserEdit),
    /// In clear, or as a verifier.
    Password(String),
    ValidUntil(String),
    /// A value of `None` is RESET.
    Setting(String, Option<Vec<String>>),
    InRoles(Vec<String>),
    /// With whether they get ADMIN OPTION.
    Members(Vec<Role>, bool),
}

#[derive(Clone)]
pub struct ForeignColumn {
    pub name: String,
    /// As it is spelled.
    pub ty: String,
    pub not_null: bool,
    pub options: Vec<OptionEdit>,
}

impl Definition {
    /// Its command tag.
    pub fn tag(&self) -> String {
        let grant = |revokes| if revokes { "REVOKE" } else { "GRANT" };
        let (verb, noun) = match self {
            Self::CreateExtension(_) => ("CREATE", "EXTENSION"),
            Self::CreateUser { .. } => ("CREATE", "ROLE"),
            Self::CreateWrapper { .. } => ("CREATE", "WRAPPER"),
            Self::CreateServer { .. } => ("CREATE", "SERVER"),
            Self::CreateMapping { .. } => ("CREATE", "USER MAPPING"),
            Self::CreateSchema { .. } => ("CREATE", "SCHEMA"),
            Self::CreateNickname { .. } | Self::CreateForeignTable { is_nickname: true, .. } => ("CREATE", "NICKNAME"),
            Self::CreateForeignTable { .. } => ("CREATE", "FOREIGN TABLE"),
            Self::CreateView { .. } => ("CREATE", "VIEW"),
            Self::Import { .. } => ("IMPORT", "FOREIGN SCHEMA"),
            Self::AlterUser { .. } => ("ALTER", "ROLE"),
            Self::AlterServer { .. } => ("ALTER", "SERVER"),
            Self::AlterMapping { .. } => ("ALTER", "USER MAPPING"),
            Self::RefreshNickname(_) | Self::RetypeColumn { .. } => ("ALTER", "NICKNAME"),
            Self::Rename { object, .. } | Self::Move { relation: object, .. } | Self::SetOwner { object, .. } => {
                ("ALTER", object.noun())
            }
            Self::Replicate(replicate) => return replicate.tag().to_owned(),
            Self::Comment { .. } => return "COMMENT".to_owned(),
            Self::Grant { revocation, .. } => return grant(revocation.is_some()).to_owned(),
            Self::Membership { revokes, .. } => (grant(*revokes), "ROLE"),
            Self::Reassign { .. } => ("REASSIGN", "OWNED"),
            Self::DropOwned { .. } => ("DROP", "OWNED"),
            Self::Drop { objects, .. } => ("DROP", objects.first().map_or("", Object::noun)),
        };
        format!("{verb} {noun}")
    }
}

impl Object {
    fn noun(&self) -> &'static str {
        match self {
            Self::Database(_) => "DATABASE",
            Self::User(_) => "ROLE",
            Self::Wrapper(_) => "WRAPPER",
            Self::Server(_) => "SERVER",
            Self::Mapping(..) => "USER MAPPING",
            Self::Schema(_) => "SCHEMA",
            Self::Queue(_) => "QUEUE",
            Self::Subscription(_) => "SUBSCRIPTION",
            Self::Nickname(_) => "NICKNAME",
            Self::ForeignTable(_) => "FOREIGN TABLE",
            Self::View(_) => "VIEW",
            Self::Table(_) => "TABLE",
        }
    }
}
