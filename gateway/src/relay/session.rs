//! What a query asks of its session and its transaction. Those are the gateway's, so it sends the answers as constants.

use fedgate_api::postgres_literal;
use fedgate_catalog::DATABASE;

use crate::context::Context;
use crate::gateway::SERVER_VERSION;
use crate::sql::ast::{
    AccessExpr, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName, Value, ValueWithSpan,
};
use crate::sql::{fold, function_name};

/// Such an expression's name, and its value as SQL.
pub fn constant(expr: &Expr, context: &Context) -> Option<(String, String)> {
    match expr {
        // sqlparser takes these two for columns.
        Expr::Identifier(word) if word.quote_style.is_none() => match fold(word).as_str() {
            name @ ("current_role" | "current_schema") => call(&vec![name.into()].into(), &[], context),
            _ => None,
        },
        Expr::Function(function) if function.over.is_none() && function.filter.is_none() => match &function.args {
            FunctionArguments::None => call(&function.name, &[], context),
            FunctionArguments::List(list) => call(&function.name, &list.args, context),
            FunctionArguments::Subquery(_) => None,
        },
        _ => None,
    }
}

pub fn call(function: &ObjectName, arguments: &[FunctionArg], context: &Context) -> Option<(String, String)> {
    let argument = match arguments {
        [] => None,
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(ValueWithSpan { value, .. })))] => Some(value),
        _ => return None,
    };
    let name = function_name(function).ok()?;
    let text = |value: &str, ty| format!("CAST({} AS {ty})", postgres_literal(value));
    let now = |ty| {
        let precision = match argument {
            None => String::new(),
            Some(Value::Number(digits, _)) => format!("({})", digits.parse::<u8>().ok()?),
            Some(_) => return None,
        };
        let began = jiff::Timestamp::from_microsecond(context.now).ok()?;
        Some(format!("CAST({} AS {ty}{precision})", text(&began.to_string(), "timestamptz")))
    };
    let sql = match (name.as_str(), argument) {
        ("now" | "transaction_timestamp", None) | ("current_timestamp", _) => now("timestamptz")?,
        ("localtimestamp", _) => now("timestamp")?,
        ("current_time", _) => now("timetz")?,
        ("localtime", _) => now("time")?,
        ("current_date", None) => now("date")?,
        ("current_user" | "current_role" | "user", None) => text(&context.user.name, "name"),
        ("session_user", None) => text(&context.settings.session_user.name, "name"),
        ("current_database" | "current_catalog", None) => text(DATABASE, "name"),
        ("current_schema", None) => {
            context.search_path().next().map_or_else(|| "CAST(NULL AS name)".to_owned(), |schema| text(schema, "name"))
        }
        ("version", None) => text(&format!("PostgreSQL {SERVER_VERSION}"), "text"),
        ("pg_backend_pid", None) => text(&context.handle.to_string(), "int4"),
        ("current_setting", Some(Value::SingleQuotedString(setting))) if !crate::sql::needs_escaping(setting) => {
            text(&context.settings.show(setting).ok()?.1, "text")
        }
        _ => return None,
    };
    Some((name, sql))
}

/// The name that a result column would have got from an expression which [`constant`] replaces.
pub fn column_name(expr: &Expr, context: &Context) -> Option<String> {
    match expr {
        Expr::Nested(inner)
        | Expr::Cast { expr: inner, .. }
        | Expr::Collate { expr: inner, .. }
        | Expr::Case { else_result: Some(inner), .. } => column_name(inner, context),
        Expr::CompoundFieldAccess { root, access_chain } => column_name(root, context)
            .filter(|_| access_chain.iter().all(|step| matches!(step, AccessExpr::Subscript(_)))),
        _ => constant(expr, context).map(|(name, _)| name),
    }
}
