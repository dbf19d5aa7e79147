//! Prepared statements and portals, whether the extended protocol or PREPARE has made them.

use std::sync::Arc;

use fedgate_api::types::{ColumnReader, Type, Value};
use fedgate_api::{Column, Error, Format, Parameter, Result, ResultColumn, Scope, ScopeGuard, Signature, SqlState};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::named::{Kept, parameter_bytes};
use super::shared::Entry;
use super::{Outcome, Session};
use crate::context::Context;
use crate::engine::Assignment;
use crate::plan::engine_plan;
use crate::sql::{self, Query, Statement};
use crate::system::type_oid;

/// Each run sees the current catalog and grants.
pub struct Prepared {
    /// `None` for empty text.
    pub statement: Option<Statement>,
    pub shown: Arc<str>,
    pub text: Arc<str>,
    /// Whether PREPARE made it.
    pub is_from_sql: bool,
    /// One for each parameter; zero where the client left the type open.
    pub parameter_types: Vec<u32>,
    /// What the client was last told, and so encodes and decodes by.
    pub told: Mutex<Signature>,
}

impl Prepared {
    /// Parameters that have only their types.
    pub fn blanks(&self) -> Vec<Parameter> {
        self.parameter_types.iter().map(|oid| Parameter { oid: *oid, format: Format::Text, value: None }).collect()
    }

    /// Fails if a change to the catalog or a source has made the client's idea of the columns wrong.
    pub fn check_columns(&self, columns: &[ResultColumn]) -> Result<()> {
        match &self.told.lock().columns {
            Some(told) if !told.iter().map(|column| column.oid).eq(columns.iter().map(|column| column.oid)) => {
                Err(Error::new(SqlState::NOT_SUPPORTED, "cached plan must not change result type")
                    .with_hint("Prepare the statement again."))
            }
            _ => Ok(()),
        }
    }
}

impl Kept for Arc<Prepared> {
    const PLURAL: &str = "prepared statements";
    const MOST: usize = 10_000;

    fn bytes(&self) -> usize {
        self.text.len()
            + self.statement.as_ref().and_then(Statement::query).map_or(0, |query| query.bytes)
            + size_of_val(&self.parameter_types[..])
    }

    fn entry(&self) -> Option<Entry> {
        let types = if self.is_from_sql { self.told.lock().parameters.clone() } else { self.parameter_types.clone() };
        let (text, since) = (self.text.clone(), jiff::Timestamp::now());
        Some(Entry { text, since, types, is_from_sql: self.is_from_sql, ..Entry::default() })
    }
}

pub struct Portal {
    pub prepared: Arc<Prepared>,
    pub parameters: Vec<Parameter>,
    pub formats: Vec<Format>,
    pub scope: ScopeGuard,
    /// The [`super::Session::era`] of its Bind.
    pub era: u64,
    /// Set once it has started.
    pub outcome: Option<Outcome>,
}

impl Kept for Portal {
    const PLURAL: &str = "portals";
    const MOST: usize = 1000;

    fn bytes(&self) -> usize {
        self.prepared.bytes() + parameter_bytes(&self.parameters)
    }
}

pub fn missing_statement(name: &str) -> Error {
    Error::new(SqlState::UNDEFINED_STATEMENT, format!("prepared statement \"{name}\" does not exist"))
}

impl Session {
    pub fn require_unprepared(&self, name: &str) -> Result<()> {
        let taken =
            || Error::new(SqlState::DUPLICATE_STATEMENT, format!("prepared statement \"{name}\" already exists"));
        self.prepared.get(name).map_or(Ok(()), |_| Err(taken()))
    }

    /// What Parse can find wrong without asking a source. The rest shows at Describe or Execute.
    pub fn check_names(&mut self, statement: &Statement) -> Result<()> {
        self.admit(statement, false)?;
        let Some(query) = statement.query() else { return Ok(()) };
        let context = self.context(&self.application.scope.clone());
        for (mention, name) in sql::table_references(&query.tree)? {
            if name.0.len() < 3 {
                context.own_relation(&name).map_err(|error| mention.blame(error))?;
            }
        }
        Ok(())
    }

    /// MOVE in a portal, which to PostgreSQL's clients is a cursor too. Returns the command tag.
    pub(super) async fn skip_rows(&mut self, name: &str, mut portal: Portal, most: u64) -> Result<String> {
        let Portal { prepared, parameters, formats, scope, outcome, .. } = &mut portal;
        if let (None, Some(query @ Statement::Query(_))) = (&outcome, &prepared.statement) {
            *outcome = Some(Box::pin(self.execute(query, parameters, formats, scope)).await?);
        }
        let Some(Outcome::Rows(rows)) = outcome else {
            return Err(Error::unsupported("MOVE in a portal that is no query"));
        };
        let mut count = 0;
        while count < most
            && let Some(chunk) = rows.next(most - count).await?
        {
            count += chunk.count;
        }
        self.portals.insert(name.to_owned(), portal).map(|()| format!("MOVE {count}"))
    }

    pub(super) async fn prepare(
        &mut self,
        name: &str,
        types: &[String],
        query: &Arc<Query>,
        scope: &Scope,
    ) -> Result<()> {
        self.require_unprepared(name)?;
        let oid = |spelling: &String| match type_oid(spelling) {
            _ if spelling.eq_ignore_ascii_case("unknown") => Ok(0),
            Some(oid) => Ok(oid),
            None => Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("type \"{spelling}\" does not exist"))),
        };
        let mut parameter_types: Vec<_> = types.iter().map(oid).collect::<Result<_>>()?;
        parameter_types.resize(query.parameters.max(types.len()), 0);
        let (statement, text) =
            (Some(Statement::of_query(query.clone())), self.application.statement().unwrap_or_default());
        let prepared = Prepared {
            statement,
            shown: text.clone(),
            text,
            is_from_sql: true,
            parameter_types,
            told: Mutex::default(),
        };
        *prepared.told.lock() = self.describe_prepared(&prepared, scope).await?;
        self.prepared.insert(name.to_owned(), Arc::new(prepared))
    }

    /// For EXECUTE, which runs only what PREPARE could have made.
    pub(super) fn executable(&self, name: &str) -> Result<Arc<Prepared>> {
        let prepared = self.prepared.get(name).cloned().ok_or_else(|| missing_statement(name))?;
        match prepared.statement {
            Some(Statement::Query(_) | Statement::Change(_)) => Ok(prepared),
            _ => Err(Error::unsupported("EXECUTE of a statement that is no query or write")),
        }
    }

    pub async fn describe_prepared(&mut self, prepared: &Prepared, scope: &Scope) -> Result<Signature> {
        let Some(statement) = &prepared.statement else { return Ok(Signature::default()) };
        let mut signature = Box::pin(self.describe(statement, &prepared.blanks(), scope)).await?;
        // An enum has no OID that a client could look up.
        signature.parameters.iter_mut().filter(|oid| **oid == Type::Enum.oid()).for_each(|oid| *oid = Type::Text.oid());
        Ok(signature)
    }

    /// `parameters` are those of the EXECUTE itself.
    pub(super) async fn execute_prepared(
        &mut self,
        name: &str,
        arguments: Option<&Arc<Query>>,
        parameters: &[Parameter],
        formats: &[Format],
        context: &Context,
    ) -> Result<Outcome> {
        let prepared = self.executable(name)?;
        let mut types = prepared.told.lock().parameters.clone();
        if types.len() != prepared.parameter_types.len() {
            types = self.describe_prepared(&prepared, &context.scope).await?.parameters;
        }
        let values = context.scope.run(values(arguments, &types, parameters, context)).await?;
        let bound = Vec::from_iter(
            prepared
                .blanks()
                .into_iter()
                .zip(values)
                .map(|(blank, value)| Parameter { value: value.map(Into::into), ..blank }),
        );
        let statement = prepared.statement.as_ref().ok_or_else(|| missing_statement(name))?;
        // A source's error has its place in the text of the PREPARE.
        let outcome =
            Box::pin(self.execute(statement, &bound, formats, &context.scope)).await.map_err(Error::without_place)?;
        if let Outcome::Rows(rows) = &outcome {
            prepared.check_columns(&rows.columns)?;
        }
        Ok(outcome)
    }
}

/// The text of each argument, after the assignment cast to its parameter's type.
async fn values(
    arguments: Option<&Arc<Query>>,
    types: &[u32],
    parameters: &[Parameter],
    context: &Context,
) -> Result<Vec<Option<String>>> {
    let miscounted = || {
        Error::new(SqlState::SYNTAX_ERROR, "wrong number of parameters for prepared statement")
            .with_hint(format!("Give it {}.", types.len()))
    };
    let Some(arguments) = arguments else { return if types.is_empty() { Ok(Vec::new()) } else { Err(miscounted()) } };
    let resolved = context.resolve(arguments).await?;
    if !resolved.tables.is_empty() {
        return Err(Error::unsupported("a subquery in a parameter of EXECUTE"));
    }
    let (plan, zone) = (engine_plan(&resolved, parameters, Vec::new(), context).await?, &context.settings.zone);
    let columns = Vec::from_iter(
        types.iter().zip(1..).map(|(oid, n)| Column::new(&format!("${n}"), Type::from_oid(*oid, -1), "")),
    );
    let mut assignment = Assignment::new(&plan.types(), &columns, true, zone)?;
    let batches: Vec<_> = plan.batches(&Default::default(), context).try_collect().await?;
    let row = match &batches[..] {
        [row] if (row.num_rows(), row.num_columns()) == (1, types.len()) => assignment.apply(row)?,
        _ => return Err(miscounted()),
    };
    let text = |(reader, column): (&ColumnReader, &Column)| {
        Some(reader.get(0))
            .filter(|value| *value != Value::Null)
            .map(|value| column.ty.to_text(&value, zone))
            .transpose()
    };
    ColumnReader::of_batch(&row)?.iter().zip(&columns).map(text).collect()
}
