//! The server option EXTENSIONS, which adds those extensions' functions, operators and types to the allow-list.
//!
//! `IN`, `LIKE` and `USING` find their operators by the search path, so the extensions' schemas have to be on it. That
//! also shows whatever else those schemas hold, so a statement that could reach any of it is declined.

use std::collections::{BTreeSet, HashSet};

use fedgate_api::{Error, Format, Parameter, RelayRequest, Result, Reuse, SqlState};
use fedgate_catalog::Server;
use serde::Deserialize;

use super::Declined;
use super::rewrite::Checked;
use crate::context::Context;
use crate::sources::EXTENSIONS;

/// Those that SQL's keywords stand for.
const IMPLIED_OPERATORS: &[&str] = &["=", "<>", "<", "<=", ">", ">=", "~~", "~~*", "!~~", "!~~*", "~", "!~"];

const CONTENTS: &str = "
WITH wanted (name) AS (SELECT btrim(name) FROM unnest(string_to_array($1, ',')) name WHERE btrim(name) <> ''),
named AS (SELECT e.oid, extnamespace, nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace
          WHERE extname IN (TABLE wanted)),
objects AS (
    SELECT o.*, nspname, EXISTS (SELECT FROM pg_depend JOIN named ON refobjid = named.oid
                                 WHERE (classid, objid, deptype) = (o.tableoid, o.oid, 'e')) AS own
    FROM (SELECT tableoid, oid, pronamespace, proname, 'function' FROM pg_proc
          UNION ALL SELECT tableoid, oid, oprnamespace, oprname, 'operator' FROM pg_operator
          UNION ALL SELECT tableoid, oid, typnamespace, typname, 'type' FROM pg_type
         ) o (tableoid, oid, namespace, name, kind)
    JOIN (SELECT DISTINCT extnamespace, nspname FROM named) n ON extnamespace = namespace)
SELECT json_build_object(
    'missing', ARRAY(TABLE wanted EXCEPT SELECT extname FROM pg_extension),
    'schemas', ARRAY(SELECT nspname FROM named WHERE nspname <> 'pg_catalog'),
    'functions', ARRAY(SELECT unnest(ARRAY[name, nspname || '.' || name]::text[]) FROM objects
                       WHERE own AND kind = 'function'),
    'types', ARRAY(SELECT quote_ident(nspname) || '.' || quote_ident(name) FROM objects WHERE own AND kind = 'type'),
    'type_oids', ARRAY(SELECT oid::int8 FROM objects WHERE own AND kind = 'type'),
    'others', ARRAY(SELECT unnest(ARRAY[name, nspname || '.' || name]::text[]) FROM objects
                    WHERE NOT own AND kind <> 'type' AND nspname <> 'pg_catalog'))";

#[derive(Default, Deserialize)]
pub struct Extensions {
    missing: Vec<String>,
    pub schemas: BTreeSet<String>,
    /// With and without their schema, as are the `others`.
    pub functions: HashSet<String>,
    /// As a column's type is spelled.
    pub types: Vec<String>,
    pub type_oids: Vec<u32>,
    /// The functions and operators in those schemas that belong to none of the extensions.
    others: HashSet<String>,
}

impl Extensions {
    /// It asks the source each time, since its users can add to those schemas.
    pub async fn read(server: &Server, context: &Context) -> Result<Self> {
        let Some(names) = server.options.get(EXTENSIONS.name).filter(|_| context.pushes_down(server)) else {
            return Ok(Self::default());
        };
        let request = RelayRequest {
            sql: CONTENTS.to_owned(),
            parameters: vec![Parameter { oid: 0, format: Format::Text, value: Some(names.to_owned().into()) }],
            result_formats: Vec::new(),
            time_zone: "UTC".to_owned(),
            schemas: Vec::new(),
            reuse: Reuse::Nothing,
        };
        let garbled = || format!("server \"{}\" did not describe its extensions", server.name);
        let extensions = super::only_value::<Self>(&context.lease(server.id).await?, request)
            .await?
            .ok_or_else(|| Error::new(SqlState::SOURCE_ERROR, garbled()))?;
        let Some(name) = extensions.missing.first() else { return Ok(extensions) };
        let message = format!("extension \"{name}\" is not installed on server \"{}\"", server.name);
        Err(Error::new(SqlState::UNDEFINED_OBJECT, message)
            .with_hint("Install it at the source, or correct the server's option EXTENSIONS."))
    }

    /// For a function or an operator that the statement may call.
    pub(super) fn check(&self, name: &str) -> Checked {
        if !self.others.contains(name) {
            return Ok(());
        }
        Err(Declined(format!("the schema of the server's EXTENSIONS also holds a {name} that is none of theirs")))
    }

    pub(super) fn check_implied(&self) -> Checked {
        IMPLIED_OPERATORS.iter().try_for_each(|operator| self.check(operator))
    }
}
