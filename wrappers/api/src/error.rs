//! The one error type. It has the fields of a PostgreSQL error report, so nothing is lost on the way to the client.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A five-character PostgreSQL error code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SqlState([u8; 5]);

macro_rules! states {
    ($($name:ident = $code:literal,)*) => {
        impl SqlState {
            $(pub const $name: Self = Self(*$code);)*
        }
    };
}

states! {
    SUCCESS = b"00000",
    WARNING = b"01000",
    NOT_REVOKED = b"01006",
    NOT_GRANTED = b"01007",
    CANNOT_CONNECT = b"08001",
    CONNECTION_FAILURE = b"08006",
    OUTCOME_UNKNOWN = b"08007",
    PROTOCOL_VIOLATION = b"08P01",
    NOT_SUPPORTED = b"0A000",
    INVALID_GRANT = b"0LP01",
    CARDINALITY_VIOLATION = b"21000",
    DATA_EXCEPTION = b"22000",
    STRING_TOO_LONG = b"22001",
    OUT_OF_RANGE = b"22003",
    NULL_NOT_ALLOWED = b"22004",
    INVALID_DATETIME = b"22007",
    DATETIME_OVERFLOW = b"22008",
    INVALID_ZONE_OFFSET = b"22009",
    INVALID_ESCAPE_USE = b"2200C",
    NOT_XML_DOCUMENT = b"2200L",
    INVALID_XML_DOCUMENT = b"2200M",
    INVALID_XML_CONTENT = b"2200N",
    INVALID_XML_COMMENT = b"2200S",
    INVALID_XML_INSTRUCTION = b"2200T",
    SUBSTRING_ERROR = b"22011",
    DIVISION_BY_ZERO = b"22012",
    INVALID_FRAME_OFFSET = b"22013",
    INVALID_NTILE = b"22014",
    INVALID_NTH_VALUE = b"22016",
    INTERVAL_OVERFLOW = b"22015",
    INVALID_REGEX = b"2201B",
    INVALID_LOGARITHM = b"2201E",
    INVALID_POWER = b"2201F",
    INVALID_BUCKETS = b"2201G",
    INVALID_LIMIT = b"2201W",
    INVALID_OFFSET = b"2201X",
    INVALID_CHARACTER = b"22021",
    INVALID_PARAMETER_VALUE = b"22023",
    INVALID_ESCAPE = b"22025",
    ARRAY_SUBSCRIPT = b"2202E",
    INVALID_TEXT = b"22P02",
    INVALID_BINARY = b"22P03",
    BAD_COPY_DATA = b"22P04",
    UNTRANSLATABLE_CHARACTER = b"22P05",
    INTEGRITY_VIOLATION = b"23000",
    NOT_NULL_VIOLATION = b"23502",
    FOREIGN_KEY_VIOLATION = b"23503",
    UNIQUE_VIOLATION = b"23505",
    CHECK_VIOLATION = b"23514",
    ACTIVE_TRANSACTION = b"25001",
    READ_ONLY_TRANSACTION = b"25006",
    NO_ACTIVE_TRANSACTION = b"25P01",
    IN_FAILED_TRANSACTION = b"25P02",
    IDLE_IN_TRANSACTION = b"25P03",
    UNDEFINED_STATEMENT = b"26000",
    INVALID_AUTHORIZATION = b"28000",
    INVALID_PASSWORD = b"28P01",
    DEPENDENT_OBJECTS = b"2BP01",
    INVALID_TERMINATION = b"2D000",
    PASSWORD_REQUIRED = b"2F003",
    UNDEFINED_CURSOR = b"34000",
    UNDEFINED_SAVEPOINT = b"3B001",
    UNDEFINED_DATABASE = b"3D000",
    UNDEFINED_SCHEMA = b"3F000",
    SERIALIZATION_FAILURE = b"40001",
    DEADLOCK = b"40P01",
    INSUFFICIENT_PRIVILEGE = b"42501",
    SYNTAX_ERROR = b"42601",
    INVALID_NAME = b"42602",
    DUPLICATE_COLUMN = b"42701",
    AMBIGUOUS_COLUMN = b"42702",
    UNDEFINED_COLUMN = b"42703",
    UNDEFINED_OBJECT = b"42704",
    DUPLICATE_OBJECT = b"42710",
    DUPLICATE_ALIAS = b"42712",
    GROUPING_ERROR = b"42803",
    DATATYPE_MISMATCH = b"42804",
    WRONG_OBJECT_TYPE = b"42809",
    CANNOT_COERCE = b"42846",
    UNDEFINED_FUNCTION = b"42883",
    RESERVED_NAME = b"42939",
    UNDEFINED_TABLE = b"42P01",
    UNDEFINED_PARAMETER = b"42P02",
    DUPLICATE_CURSOR = b"42P03",
    DUPLICATE_STATEMENT = b"42P05",
    DUPLICATE_SCHEMA = b"42P06",
    DUPLICATE_TABLE = b"42P07",
    INVALID_COLUMN_REFERENCE = b"42P10",
    INVALID_CURSOR_DEFINITION = b"42P11",
    INVALID_RECURSION = b"42P19",
    INVALID_TABLE_DEFINITION = b"42P16",
    INVALID_DEFINITION = b"42P17",
    WINDOWING_ERROR = b"42P20",
    INDETERMINATE_COLLATION = b"42P22",
    DISK_FULL = b"53100",
    OUT_OF_MEMORY = b"53200",
    TOO_MANY_CONNECTIONS = b"53300",
    LIMIT_EXCEEDED = b"54000",
    TOO_COMPLEX = b"54001",
    TOO_MANY_COLUMNS = b"54011",
    WRONG_STATE = b"55000",
    OBJECT_IN_USE = b"55006",
    FIXED_SETTING = b"55P02",
    LOCK_NOT_AVAILABLE = b"55P03",
    QUERY_CANCELED = b"57014",
    ADMIN_SHUTDOWN = b"57P01",
    CANNOT_CONNECT_NOW = b"57P03",
    IO_ERROR = b"58030",
    UNDEFINED_FILE = b"58P01",
    CONFIGURATION = b"F0000",
    NO_DATA_FOUND = b"P0002",
    SOURCE_ERROR = b"HV000",
    INVALID_OPTION_NAME = b"HV00D",
    INVALID_OPTION_VALUE = b"HV024",
    INTERNAL = b"XX000",
    DATA_CORRUPTED = b"XX001",
}

impl SqlState {
    /// Whether it finds fault with a statement's text, names or values, and not with the state of a server.
    pub fn is_about_the_statement(self) -> bool {
        matches!(&self.0[..2], b"0A" | b"22" | b"26" | b"42")
    }

    /// Whether the same work may succeed later with nothing mended: a connection, a lock or a resource was lacking.
    pub fn is_passing(self) -> bool {
        matches!(&self.0[..2], b"08" | b"40" | b"53" | b"57" | b"58")
            || matches!(self, Self::OBJECT_IN_USE | Self::LOCK_NOT_AVAILABLE | Self::READ_ONLY_TRANSACTION)
    }

    /// The code that a source reported, if it has the form of one.
    pub fn parse(code: &str) -> Option<Self> {
        code.as_bytes().try_into().ok().map(Self)
    }

    pub fn code(&self) -> &str {
        std::str::from_utf8(&self.0).expect("built from a str")
    }
}

impl fmt::Debug for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code())
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub state: SqlState,
    pub message: String,
    pub detail: Option<String>,
    /// How to mend it.
    pub hint: Option<String>,
    /// Where it happened, innermost first, one place a line.
    pub context: Option<String>,
    /// The character of the client's text that it is about, counted from 1.
    pub position: Option<usize>,
    /// What the position is worked out from, where the client's text is not at hand.
    pub place: Option<Place>,
    /// The schema, table, column, type and constraint that a source named, each with the protocol's letter for it.
    pub objects: Vec<(u8, String)>,
}

#[derive(Clone, Debug)]
pub enum Place {
    /// A line and a column of the client's text.
    Written(u64, u64),
    /// A character of the statement that a source was sent, and that statement once it is known.
    Remote(usize, Option<String>),
}

/// A boxed [`Report`], which keeps `Result` small on the paths that run once per value.
#[derive(Clone, Debug)]
pub struct Error(Box<Report>);

/// What is kept of an error that outlasts the process.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stored {
    state: String,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
}

impl Stored {
    fn of(error: &Error) -> Self {
        let Report { state, message, detail, hint, .. } = Report::clone(error);
        Self { state: state.code().to_owned(), message, detail, hint }
    }
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored::of(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { state, message, detail, hint } = Stored::deserialize(deserializer)?;
        let mut error = Self::new(SqlState::parse(&state).unwrap_or(SqlState::INTERNAL), message);
        (error.0.detail, error.0.hint) = (detail, hint);
        Ok(error)
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        Stored::of(self) == Stored::of(other)
    }
}

impl Error {
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        let message = message.into();
        let (detail, hint, context, position, place, objects) = Default::default();
        Self(Box::new(Report { state, message, detail, hint, context, position, place, objects }))
    }

    /// A refusal of something valid that the gateway cannot do exactly.
    pub fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(SqlState::NOT_SUPPORTED, format!("{what} is not supported"))
    }

    /// `what` goes on from "permission denied".
    pub fn denied(what: impl fmt::Display) -> Self {
        Self::new(SqlState::INSUFFICIENT_PRIVILEGE, format!("permission denied {what}"))
    }

    /// A fault of the gateway itself.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(SqlState::INTERNAL, format!("internal error: {cause}"))
    }

    /// A wrapper was sent a query that its dialect does not write.
    pub fn refused_query() -> Self {
        Self::internal("a refused query was pushed down")
    }

    /// How an operation ends that was told to stop. The client gets the reason for that instead.
    pub fn stopped() -> Self {
        Self::new(SqlState::QUERY_CANCELED, "the statement was stopped")
    }

    /// The log has the panic's message and place.
    pub fn panicked() -> Self {
        Self::internal("the statement met a bug in the gateway")
            .with_hint("Other statements are not affected. Report it, with the panic from the gateway's log.")
    }

    pub fn lost(server: &str, cause: impl fmt::Display) -> Self {
        Self::new(SqlState::CONNECTION_FAILURE, format!("lost the connection to server \"{server}\": {cause}"))
            .with_hint("Check that the source is running, then run the statement again.")
    }

    /// A commit was sent, and `cause` came before its answer.
    pub fn outcome_unknown(cause: &Self) -> Self {
        Self::new(SqlState::OUTCOME_UNKNOWN, format!("the outcome of the commit is unknown: {}", cause.message))
            .with_hint("The target has either all of the change or none. Look before you run it again.")
    }

    /// The connection was lost during a commit, and the server has since said that it did not happen.
    pub fn not_committed(server: &str) -> Self {
        let message = format!("lost the connection to server \"{server}\" during the commit, which did not happen");
        Self::new(SqlState::CONNECTION_FAILURE, message).with_hint("Nothing has changed. Run the transaction again.")
    }

    /// The source has ended the transaction by itself, and would commit each further statement.
    pub fn rolled_back(server: &str) -> Self {
        let message = format!("server \"{server}\" has rolled the whole transaction back");
        Self::new(SqlState::IN_FAILED_TRANSACTION, message).with_hint("ROLLBACK, and run it again.")
    }

    pub fn upserted_twice() -> Self {
        Self::new(SqlState::CARDINALITY_VIOLATION, "ON CONFLICT DO UPDATE command cannot affect row a second time")
            .with_hint("Give each key once.")
    }

    pub fn replace_after_snapshot() -> Self {
        Self::unsupported("REPLACE in a REPEATABLE READ transaction")
            .with_detail("It could not see what others have written since its snapshot.")
            .with_hint("Run it outside a transaction block, or under READ COMMITTED.")
    }

    /// The refusal of a read under CONCURRENT_ACCESS_RESOLUTION 'W'.
    pub fn cannot_wait(server: &str, reason: &str) -> Self {
        let message = format!("cannot wait for the outcome of open writers on server \"{server}\": {reason}");
        Self::new(SqlState::NOT_SUPPORTED, message).with_hint(format!(
            "To read what is committed now: SET SERVER OPTION CONCURRENT_ACCESS_RESOLUTION TO 'C' FOR SERVER {server}."
        ))
    }

    pub fn io(action: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(SqlState::IO_ERROR, format!("could not {action}: {cause}"))
    }

    pub fn newer_format(what: impl fmt::Display, format: u32, known: u32) -> Self {
        Self::new(SqlState::NOT_SUPPORTED, format!("{what} has format {format}; this fedgate knows up to {known}"))
            .with_hint("Run the newer fedgate that wrote it.")
    }

    pub fn temporary_file(cause: impl fmt::Display) -> Self {
        Self::io("use a temporary file", cause).with_hint("Check the free space in the gateway's data directory.")
    }

    /// Puts `subject` before the message.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    /// Says which of the rows that are being written it is about, counted from 1.
    pub fn in_row(self, row: impl fmt::Display, column: Option<&str>) -> Self {
        match column {
            Some(column) => self.about(format_args!("row {row}, column \"{column}\"")),
            None => self.about(format_args!("row {row}")),
        }
    }

    pub fn with_object(mut self, letter: u8, name: impl Into<String>) -> Self {
        self.0.objects.push((letter, name.into()));
        self
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds a line to the context.
    pub fn with_context(mut self, place: impl fmt::Display) -> Self {
        self.0.context = Some(match &self.0.context {
            Some(inner) => format!("{inner}\n{place}"),
            None => place.to_string(),
        });
        self
    }

    /// Adds the statement that a source was running to the context.
    pub fn in_remote_sql(self, server: &str, sql: &str) -> Self {
        self.with_context(format_args!("Remote SQL on server \"{server}\": {sql}"))
    }

    pub fn without_detail(mut self) -> Self {
        self.0.detail = None;
        self
    }

    pub fn without_place(mut self) -> Self {
        self.0.place = None;
        self
    }

    pub fn with_place(mut self, place: Place) -> Self {
        self.0.place = Some(place);
        self
    }

    pub fn with_position(mut self, position: usize) -> Self {
        self.0.position = Some(position);
        self
    }
}

impl Deref for Error {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (SQLSTATE {})", self.message, self.state.code())?;
        for (label, text) in [("DETAIL", &self.detail), ("HINT", &self.hint), ("CONTEXT", &self.context)] {
            if let Some(text) = text {
                write!(f, "\n{label}: {text}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Error {}
