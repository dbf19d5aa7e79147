//! Queues and subscriptions, as they are defined. How far they have got is kept in their targets.

use std::collections::BTreeSet;

use fedgate_api::{OptionKind, OptionSpec, Options, Table, TableName};
use serde::{Deserialize, Serialize};

use crate::Id;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub id: Id,
    pub name: String,
    pub source: Id,
    pub target: Id,
    pub options: Options,
    /// Tells its rows in the position table from those of every other gateway's queues.
    pub token: String,
    /// By STOP QUEUE.
    pub is_stopped: bool,
    /// Counts the statements after which what has failed is tried again.
    pub starts: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub id: Id,
    pub name: String,
    pub queue: Id,
    /// The one that its SELECT reads.
    pub nickname: Id,
    /// `None` for a three-part name.
    pub target_nickname: Option<Id>,
    pub tables: Tables,
    pub options: Options,
    /// Counts REFRESH SUBSCRIPTION.
    pub refreshes: u32,
    /// Whether it comes from a dump, and so has missed changes.
    pub is_restored: bool,
    /// It follows from all subscriptions, and changes with them.
    #[serde(default)]
    pub peering: Peering,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peering {
    /// Whether its target has rows of its own, or from other peers, that a refresh must not take for stale ones.
    pub is_peer: bool,
    /// The tokens of the queues whose writes to its source table it does not pass on, since its target has them.
    pub muted: BTreeSet<String>,
    /// How often one of those has ceased to be muted. What it had passed over by then may never have arrived.
    #[serde(default)]
    pub detours_lost: u32,
}

/// What a subscription's names stood for when it was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tables {
    pub source: TableName,
    pub target: TableName,
    /// Each of the source's with the target's that it fills. `None` is all, by their own names.
    pub columns: Option<Vec<(String, String)>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub computation: Option<Computation>,
}

/// The filter and the expressions of a subscription's SELECT.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Computation {
    /// All of it, as it was written.
    pub sql: String,
    /// The columns that they read, as the nickname had them, and the source's names for those.
    pub table: Table,
    pub sources: Vec<String>,
    /// Where each expression stands among the selected columns.
    pub places: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TargetType {
    Table,
    History,
    Procedure,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ConflictAction<'a> {
    Stop,
    Force,
    Ignore,
    Latest,
    /// This and the next have a column's name, in SQL.
    Min(&'a str),
    Max(&'a str),
    Condition(&'a str),
}

impl Queue {
    pub const POSITION_SCHEMA: &str = "POSITION_SCHEMA";
    pub(crate) const OPTIONS: &[OptionSpec] = &[
        OptionSpec::optional("ERROR_ACTION", OptionKind::Choice(&["Q", "S"])),
        OptionSpec::optional("APPLY_AGENTS", OptionKind::Integer(1..=16)),
        OptionSpec::optional(Self::POSITION_SCHEMA, OptionKind::Text),
    ];

    pub fn agents(&self) -> usize {
        self.options.number("APPLY_AGENTS").unwrap_or(1)
    }

    pub fn error_action(&self) -> &str {
        self.options.get("ERROR_ACTION").unwrap_or("Q")
    }
}

impl Subscription {
    pub(crate) const OPTIONS: &[OptionSpec] = &[
        OptionSpec::optional("LOAD_TYPE", OptionKind::Choice(&["AUTO", "CURSOR", "NONE"])),
        OptionSpec::optional("CAPTURE_LOAD", OptionKind::Choice(&["R", "W"])),
        OptionSpec::optional("DETACH_ACTION", OptionKind::Choice(&["DELETE", "KEEP"])),
        OptionSpec::optional("OWNS", OptionKind::Text),
        OptionSpec::optional("CONFLICT_ACTION", OptionKind::Text),
        OptionSpec::optional("TARGET_TYPE", OptionKind::Choice(&["TABLE", "HISTORY", "PROCEDURE"])),
    ];

    pub fn load_type(&self) -> &str {
        self.options.get("LOAD_TYPE").unwrap_or("AUTO")
    }

    /// Whether it starts with a refresh.
    pub fn loads(&self) -> bool {
        self.load_type() != "NONE"
    }

    /// Whether it may be refreshed later without being asked to. Of two peers, only the operator knows which is right.
    pub fn refreshes_itself(&self) -> bool {
        self.loads() && (!self.peering.is_peer || self.is_versioned())
    }

    /// Whether its loads add to the target's rows, and do not replace them.
    pub fn merges(&self) -> bool {
        self.is_versioned() || (self.peering.is_peer && self.refreshes == 0)
    }

    pub fn is_versioned(&self) -> bool {
        self.conflict_action() == ConflictAction::Latest
    }

    pub fn conflict_action(&self) -> ConflictAction<'_> {
        let text = self.options.get("CONFLICT_ACTION").unwrap_or("STOP").trim();
        let call = text.strip_suffix(')').and_then(|call| call.split_once('('));
        match (&*call.map_or(text, |(name, _)| name.trim_end()).to_ascii_uppercase(), call) {
            ("STOP", None) => ConflictAction::Stop,
            ("FORCE", None) => ConflictAction::Force,
            ("IGNORE", None) => ConflictAction::Ignore,
            ("LATEST", None) => ConflictAction::Latest,
            ("MIN", Some((_, column))) => ConflictAction::Min(column.trim()),
            ("MAX", Some((_, column))) => ConflictAction::Max(column.trim()),
            _ => ConflictAction::Condition(text),
        }
    }

    pub fn target_type(&self) -> TargetType {
        match self.options.get("TARGET_TYPE") {
            Some("HISTORY") => TargetType::History,
            Some("PROCEDURE") => TargetType::Procedure,
            _ => TargetType::Table,
        }
    }

    pub fn follows_reloads(&self) -> bool {
        self.options.get("CAPTURE_LOAD") != Some("W")
    }

    pub fn keeps_detached(&self) -> bool {
        self.options.get("DETACH_ACTION") == Some("KEEP")
    }

    pub fn owns(&self) -> Option<&str> {
        self.options.get("OWNS")
    }
}
