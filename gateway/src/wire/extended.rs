//! The messages of the extended query protocol.

use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{Error, Format, Parameter, Result, Scope, Signature, SqlState};
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete, PortalSuspended,
    TARGET_TYPE_BYTE_PORTAL as PORTAL, TARGET_TYPE_BYTE_STATEMENT as STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use super::codec::{Incoming, violation};
use super::protocol::Protocol;
use crate::plan::expand_formats;
use crate::session::{Outcome, Portal, Prepared, missing_statement};
use crate::sql::{self, Script, Statement};

/// A client may give this type to leave a parameter's type open.
const UNKNOWN_OID: u32 = 705;

impl Protocol<'_> {
    pub async fn extended(&mut self, message: Frontend) -> Result<()> {
        match message {
            Frontend::Parse(parse) => self.parse(parse).await,
            Frontend::Bind(bind) => self.bind(bind),
            Frontend::Describe(Describe { target_type: STATEMENT, name, .. }) => {
                let prepared = self.prepared(name)?;
                let signature = self.signature(&prepared).await?;
                self.writer.send(ParameterDescription::new(signature.parameters.clone()))?;
                self.describe_result(signature, &[])
            }
            Frontend::Describe(Describe { target_type: PORTAL, name, .. }) => self.describe_portal(name).await,
            Frontend::Execute(execute) => self.execute(execute, false).await,
            Frontend::Close(Close { target_type: STATEMENT, name, .. }) => {
                self.session.prepared.remove(&name.unwrap_or_default());
                self.writer.send(CloseComplete::new())
            }
            Frontend::Close(Close { target_type: PORTAL, name, .. }) => {
                self.session.portals.remove(&name.unwrap_or_default());
                self.writer.send(CloseComplete::new())
            }
            Frontend::Flush(_) => self.writer.flush().await,
            // What is left of a COPY that has failed.
            Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => Ok(()),
            _ => Err(violation("it has no place in a query")),
        }
    }

    async fn parse(&mut self, parse: Parse) -> Result<()> {
        let name = parse.name.unwrap_or_default();
        if name.is_empty() {
            self.session.prepared.remove(&name);
        }
        self.session.require_unprepared(&name)?;
        let Script { mut statements, shown, text, .. } = self.session.parse_prepared(parse.query).await?;
        let statement = statements.pop();
        if !statements.is_empty() {
            return Err(Error::new(
                SqlState::SYNTAX_ERROR,
                "cannot insert multiple commands into a prepared statement",
            ));
        }
        // The unnamed statement is used at once, and holds no name that a corrected one could want.
        if let Some(statement) = statement.as_ref().filter(|_| !name.is_empty()) {
            self.session.check_names(statement).map_err(|error| sql::locate(error, &text))?;
        }
        let used = statement.as_ref().map_or(0, Statement::parameters);
        let mut parameter_types: Vec<_> =
            parse.type_oids.iter().map(|oid| if *oid == UNKNOWN_OID { 0 } else { *oid }).collect();
        parameter_types.resize(used.max(parameter_types.len()), 0);
        self.session.prepared.insert(
            name,
            Arc::new(Prepared {
                statement,
                shown,
                text,
                is_from_sql: false,
                parameter_types,
                told: Default::default(),
            }),
        )?;
        self.writer.send(ParseComplete::new())
    }

    fn bind(&mut self, bind: Bind) -> Result<()> {
        let (prepared, name) = (self.prepared(bind.statement_name)?, bind.portal_name.unwrap_or_default());
        if !name.is_empty() && self.session.portals.get(&name).is_some() {
            return Err(Error::new(SqlState::DUPLICATE_CURSOR, format!("portal \"{name}\" already exists")));
        }
        let (given, needed) = (bind.parameters.len(), prepared.parameter_types.len());
        if given != needed {
            return Err(violation(format_args!("it binds {given} parameters, but the statement has {needed}")));
        }
        let values = bind.parameters.into_iter().zip(expand_formats(&formats(&bind.parameter_format_codes)?, given)?);
        let parameters = values.enumerate().map(|(index, (value, format))| {
            // Binary values are in the types that the client was told, even if the statement would now infer others.
            let (told, own) = (prepared.told.lock().parameters.get(index).copied(), prepared.parameter_types[index]);
            match told.filter(|_| format == Format::Binary) {
                // Text also stands for a source's own types, whose binary forms the client does not know.
                Some(oid) if oid == Type::Text.oid() => Parameter { oid: own, format: Format::Text, value },
                told => Parameter { oid: told.unwrap_or(own), format, value },
            }
        });
        let (parameters, formats) = (parameters.collect(), formats(&bind.result_column_format_codes)?);
        let scope = self.session.application.scope.owned_child();
        let era = self.session.era;
        self.session.portals.insert(name, Portal { prepared, parameters, formats, scope, era, outcome: None })?;
        self.writer.send(BindComplete::new())
    }

    async fn describe_portal(&mut self, name: Option<String>) -> Result<()> {
        // Clients mostly execute a portal right after describing it. Its columns then come with its rows, in one round
        // trip to the source. Another message is sure to come: a client that wants an answer must send Flush or Sync.
        match self.next().await? {
            Incoming::Message(Frontend::Execute(execute)) if execute.name == name => {
                return self.execute(execute, true).await;
            }
            other => self.peeked = Some(other),
        }
        self.run_batch().await?;
        let name = name.unwrap_or_default();
        let Some(portal) = self.session.portals.get(&name) else {
            // To PostgreSQL's clients a declared cursor is a portal too.
            let scope = self.session.application.scope.owned_child();
            let _running = self.session.running(&scope, &name.as_str().into());
            let columns = Box::pin(self.session.cursor_columns(&name, &scope)).await?;
            return self.writer.describe_rows(&columns, &[]);
        };
        if let Some(Outcome::Rows(rows)) = &portal.outcome {
            return self.writer.describe_rows(&rows.columns, &portal.formats);
        }
        let (prepared, formats) = (portal.prepared.clone(), portal.formats.clone());
        let signature = self.signature(&prepared).await?;
        self.describe_result(signature, &formats)
    }

    async fn execute(&mut self, execute: Execute, describe: bool) -> Result<()> {
        let name = execute.name.unwrap_or_default();
        let mut portal = self.session.portals.remove(&name).ok_or_else(|| missing_portal(&name))?;
        let most = u64::try_from(execute.max_rows).ok().filter(|most| *most > 0).unwrap_or(u64::MAX);
        // A batch's answers are written whole, and its portals do not last.
        let is_whole = most == u64::MAX || portal.prepared.statement.as_ref().is_some_and(Statement::only_counts);
        if name.is_empty() && is_whole && portal.outcome.is_none() && self.postpone(&mut portal, describe).await? {
            return Ok(());
        }
        self.run_batch().await?;
        let Portal { prepared, parameters, formats, scope, outcome, .. } = &mut portal;
        let Some(statement) = &prepared.statement else {
            describe.then(|| self.writer.send(NoData::new())).transpose()?;
            return self.writer.send(EmptyQueryResponse::new());
        };
        let _running = self.session.running(scope, &prepared.shown);
        let _timed = outcome.is_none().then(|| self.session.metrics().statements.start_timer());
        let answering = async {
            let outcome = match outcome {
                Some(outcome) => outcome,
                None => outcome.insert(self.start(statement, parameters, formats, scope).await?),
            };
            self.answer(outcome, prepared, formats, describe, most, scope).await
        };
        answering.await.map_err(|error| sql::locate(error, &prepared.text))?;
        self.session.portals.insert(name, portal)
    }

    /// Answers an Execute, and with `describe` the Describe before it.
    pub async fn answer(
        &mut self,
        outcome: &mut Outcome,
        prepared: &Prepared,
        formats: &[Format],
        describe: bool,
        most: u64,
        scope: &Scope,
    ) -> Result<()> {
        match &*outcome {
            Outcome::Rows(rows) if describe => {
                prepared.told.lock().columns = Some(rows.columns.clone());
                self.writer.describe_rows(&rows.columns, formats)?;
            }
            Outcome::Rows(rows) => prepared.check_columns(&rows.columns)?,
            _ if describe => self.writer.send(NoData::new())?,
            _ => {}
        }
        match self.deliver(outcome, most, scope).await? {
            Some(tag) => self.writer.send(CommandComplete::new(tag)),
            None => self.writer.send(PortalSuspended::new()),
        }
    }

    fn prepared(&self, name: Option<String>) -> Result<Arc<Prepared>> {
        let name = name.unwrap_or_default();
        self.session.prepared.get(&name).cloned().ok_or_else(|| missing_statement(&name))
    }

    async fn signature(&mut self, prepared: &Prepared) -> Result<Signature> {
        let scope = self.session.application.scope.owned_child();
        let _running = self.session.running(&scope, &prepared.shown);
        let signature = self.session.describe_prepared(prepared, &scope).await;
        let signature = signature.map_err(|error| sql::locate(error, &prepared.text))?;
        *prepared.told.lock() = signature.clone();
        Ok(signature)
    }

    fn describe_result(&mut self, signature: Signature, formats: &[Format]) -> Result<()> {
        match signature.columns {
            Some(columns) => self.writer.describe_rows(&columns, formats),
            None => self.writer.send(NoData::new()),
        }
    }
}

fn formats(codes: &[i16]) -> Result<Vec<Format>> {
    let format = |code: &i16| match code {
        0 => Ok(Format::Text),
        1 => Ok(Format::Binary),
        _ => Err(violation(format_args!("there is no format {code}"))),
    };
    codes.iter().map(format).collect()
}

fn missing_portal(name: &str) -> Error {
    Error::new(SqlState::UNDEFINED_CURSOR, format!("portal \"{name}\" does not exist"))
}
