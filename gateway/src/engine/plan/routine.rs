//! The operations that read the session or the gateway's catalog.

use std::sync::Arc;

use fedgate_api::types::{Alias, Type, Value};
use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::DATABASE;

use super::Planner;
use crate::engine::ops::cast::Coercion;
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::sets::{self, SetFunction, SetRows};
use crate::engine::ops::{Typed, Untyped};
use crate::engine::refusal;
use crate::gateway::SERVER_VERSION;
use crate::system::{self, Body, Stop};

impl Planner<'_> {
    /// `None` for a function that does neither.
    pub(super) fn system_function(&self, name: &str, operands: &[Typed]) -> Result<Option<Typed>> {
        if let Some(routine) = system::routine(name)
            && let Body::Value(ty, body) = routine.body
        {
            let ((takes, arguments), context) = (self.fitted(name, routine.takes, operands)?, self.context.clone());
            let function = Function::new(name, ty, move |a| {
                let lacks = |(value, letter): (&Value, char)| *value == Value::Null && letter.is_lowercase();
                if a.iter().zip(takes.chars()).any(lacks) { Ok(Value::Null) } else { Ok(body(a, &context)?.0) }
            });
            return Ok(Some(function.taking_nulls().call(arguments)));
        }
        let (context, zone) = (self.context, &self.context.settings.zone);
        let named = |name: Option<&str>| {
            Typed::constant(&name.map_or(Value::Null, |name| Value::Text(name.into())), Type::Name)
        };
        let now = |ty| Typed::constant(&Value::Int(context.now), Type::TimestampTz)?.cast(ty, Coercion::Explicit, zone);
        Ok(Some(match (name, operands) {
            ("current_user" | "current_role" | "user", []) => named(Some(&context.user.name))?,
            ("session_user", []) => named(Some(&context.settings.session_user.name))?,
            ("current_database" | "current_catalog", []) => named(Some(DATABASE))?,
            ("current_schema", []) => named(context.search_path().next())?,
            ("version", []) => Typed::text(&format!("PostgreSQL {SERVER_VERSION}")),
            ("now" | "current_timestamp" | "transaction_timestamp", []) => now(Type::TimestampTz)?,
            ("localtimestamp", []) => now(Type::Timestamp)?,
            ("localtime", []) => now(Type::Time)?,
            ("current_date", []) => now(Type::Date)?,
            ("pg_backend_pid", []) => Typed::constant(&Value::Int(context.handle.into()), Type::Int4)?,
            ("pg_typeof", [only]) => {
                let ty = if only.untyped.is_some() { "unknown".to_owned() } else { only.ty.oid().to_string() };
                let known =
                    system::alias_by_name(Alias::Type, &ty, context).ok().filter(|_| only.ty.internal_name().is_some());
                Typed::constant(
                    &known.ok_or_else(|| refusal("pg_typeof of a source's own type"))?,
                    Type::Alias(Alias::Type),
                )?
            }
            ("set_config", _) => {
                let context = context.clone();
                let function = Function::new(name, Type::Text, move |a| {
                    let (value, local) = (a.text(1).ok(), a[2] == Value::Bool(true));
                    text_value(context.shared.assign(a.text(0).unwrap_or_default(), value, local, &context)?)
                });
                function.taking_nulls().volatile().call(self.fitted(name, "ttb", operands)?.1)
            }
            ("pg_cancel_backend" | "pg_terminate_backend", [handle]) => {
                let context = context.clone();
                let stop = if name == "pg_cancel_backend" { Stop::Statement } else { Stop::Connection };
                let function = Function::new(name, Type::Bool, move |a| {
                    context.gateway.applications.stop(a.int(0)? as i32, stop, &context).map(Value::Bool)
                });
                function.volatile().call([handle.clone().coerce(Type::Int4, zone)?])
            }
            _ => return Ok(None),
        }))
    }

    /// `None` if the engine has no such function that returns a set.
    pub fn set_function(&self, name: &str, operands: &[Typed]) -> Result<Option<SetFunction>> {
        let Some((takes, &Body::Rows(columns, rows))) = system::routine(name).map(|own| (own.takes, &own.body)) else {
            return sets::function(name, operands, &self.context.settings.zone);
        };
        let ((_, arguments), context) = (self.fitted(name, takes, operands)?, self.context.clone());
        let body = move |a: &[Value]| {
            let rows = rows(a, &context)?.into_iter();
            Ok(Box::new(rows.map(|row| Ok(row.into_iter().map(|cell| cell.0).collect()))) as SetRows)
        };
        let columns = columns.iter().map(|(name, ty)| (Some(*name), *ty)).collect();
        Ok(Some(SetFunction { columns, arguments, body: Arc::new(body) }))
    }

    /// A cast to `regclass` or its kin. A constant that names nothing is an error at once.
    pub(super) fn to_alias(&self, alias: Alias, operand: &Typed) -> Result<Typed> {
        let (context, ty) = (self.context.clone(), Type::Alias(alias));
        if let Some(Untyped::Literal(Some(name))) = &operand.untyped {
            return Typed::constant(&system::alias_by_name(alias, name, &context)?, ty);
        }
        let function = Function::new(format!("to_{ty}"), ty, move |a| match &a[0] {
            Value::Text(name) => system::alias_by_name(alias, name, &context),
            _ => Ok(system::alias_by_oid(alias, a.int(0)? as u32, &context)),
        });
        Ok(function.call(self.fitted(&ty.to_string(), "n", std::slice::from_ref(operand))?.1))
    }

    /// The first of the variants that takes the operands, and those as it takes them.
    fn fitted(&self, name: &str, variants: &'static str, operands: &[Typed]) -> Result<(&'static str, Vec<Typed>)> {
        let zone = &self.context.settings.zone;
        let fit = |(operand, letter): (&Typed, char)| {
            let (operand, is_text) = (operand.clone(), operand.is_open_or_text());
            match letter.to_ascii_lowercase() {
                'b' => operand.coerce(Type::Bool, zone),
                'i' => operand.coerce(Type::Int4, zone),
                'a' => operand.coerce(Type::TEXT_ARRAY, zone),
                'l' => operand.coerce(Type::ACL_ITEM.array().unwrap_or(Type::TEXT_ARRAY), zone),
                't' => operand.coerce(Type::Text, zone),
                'n' if is_text => operand.coerce(Type::Text, zone),
                _ => operand.coerce(Type::OID, zone)?.cast(Type::Int8, Coercion::Explicit, zone),
            }
        };
        for takes in variants.split(' ').filter(|takes| takes.len() == operands.len()) {
            match operands.iter().zip(takes.chars()).map(fit).collect() {
                Err::<_, Error>(error) if error.state == SqlState::DATATYPE_MISMATCH => {}
                arguments => return arguments.map(|arguments| (takes, arguments)),
            }
        }
        let types: Vec<_> = operands.iter().map(|operand| operand.ty.unbounded().to_string()).collect();
        Err(Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {name}({}) does not exist", types.join(", ")))
            .with_hint("Check the arguments, or add casts."))
    }
}

impl Typed {
    fn is_open_or_text(&self) -> bool {
        match &self.untyped {
            Some(Untyped::Parameter(slot)) => slot.1.get().is_none_or(|ty| ty.is_string()),
            _ => self.ty.is_string(),
        }
    }
}
