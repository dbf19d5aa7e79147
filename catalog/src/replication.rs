//! Queues and subscriptions, as they are defined. How far they have got is kept in their targets.

use fedgate_api::{OptionKind, OptionSpec, Options, TableName};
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
}

/// What a subscription's names stood for when it was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tables {
    pub source: TableName,
    pub target: TableName,
    /// Each of the source's with the target's that it fills. `None` is all, by their own names.
    pub columns: Option<Vec<(String, String)>>,
}

impl Queue {
    pub const POSITION_SCHEMA: &str = "POSITION_SCHEMA";
    pub(crate) const OPTIONS: &[OptionSpec] = &[
        OptionSpec::optional("ERROR_ACTION", OptionKind::Choice(&["Q", "S"])),
        OptionSpec::optional("APPLY_AGENTS", OptionKind::Integer(1..=1)),
        OptionSpec::optional(Self::POSITION_SCHEMA, OptionKind::Text),
    ];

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
        OptionSpec::optional("CONFLICT_ACTION", OptionKind::Choice(&["STOP"])),
    ];

    pub fn load_type(&self) -> &str {
        self.options.get("LOAD_TYPE").unwrap_or("AUTO")
    }

    /// Whether it may be refreshed without being asked to.
    pub fn loads(&self) -> bool {
        self.load_type() != "NONE"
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
