//! Function calls: plain, aggregate, and those that tell of the session.

use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, ident};
use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Result, SqlState};

use super::{Binder, refuse_if};
use crate::engine::ops::cast::Coercion;
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::{Typed, aggregate, no_variant};
use crate::engine::refusal;
use crate::gateway::{DATABASE, SERVER_VERSION};
use crate::sql::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, TrimWhereField};
use crate::sql::{fold, function_name};
use crate::system::Stop;

impl<'a> Binder<'a> {
    pub(super) fn call(&mut self, call: &'a ast::Function) -> Result<Typed> {
        let name = function_name(&call.name)?;
        let is_aggregate = aggregate::NAMES.contains(&name.as_str());
        let foreign = call.null_treatment.is_some() || call.parameters != FunctionArguments::None;
        refuse_if(foreign, &format!("this form of {name}"))?;
        let (arguments, distinct, order_by) = match &call.args {
            FunctionArguments::None => (Vec::new(), false, &[][..]),
            FunctionArguments::Subquery(_) => return Err(refusal(format_args!("{name} of a subquery"))),
            FunctionArguments::List(list) => {
                let star =
                    name == "count" && matches!(list.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
                let order_by = match &list.clauses[..] {
                    [] => &[][..],
                    [FunctionArgumentClause::OrderBy(items)] => items,
                    _ => return Err(refusal(format_args!("this form of {name}"))),
                };
                let distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
                (if star { Vec::new() } else { positional(&list.args)? }, distinct, order_by)
            }
        };
        if !is_aggregate && (distinct || !order_by.is_empty() || call.filter.is_some()) {
            return Err(refusal(format_args!("the aggregate {name}")));
        }
        if let Some(window) = &call.over {
            refuse_if(distinct || !order_by.is_empty(), "DISTINCT or ORDER BY in a window function's arguments")?;
            return self.window_call(&name, &arguments, call.filter.as_deref(), window);
        }
        if is_aggregate {
            return self.aggregate_call(
                &name,
                &arguments,
                distinct,
                if call.within_group.is_empty() { (order_by, false) } else { (&call.within_group, true) },
                call.filter.as_deref(),
            );
        }
        let operands: Vec<_> = arguments.iter().map(|argument| self.repeatable(argument)).collect::<Result<_>>()?;
        self.apply(&name, &operands)
    }

    /// The functions that SQL spells with keywords.
    pub(super) fn special_call(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        use ast::Expr as E;
        const PLAIN: ast::CeilFloorKind = ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime);
        let (name, operands) = match expr {
            E::Extract { field, expr, .. } => {
                let unit =
                    if let ast::DateTimeField::Custom(unit) = field { unit.value.clone() } else { field.to_string() };
                ("extract", vec![Typed::text(&unit), self.expr(expr)?])
            }
            E::Ceil { expr, field } if *field == PLAIN => ("ceil", vec![self.expr(expr)?]),
            E::Floor { expr, field } if *field == PLAIN => ("floor", vec![self.expr(expr)?]),
            E::AtTimeZone { timestamp, time_zone } => ("timezone", vec![self.expr(time_zone)?, self.expr(timestamp)?]),
            E::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                let all = [expr, overlay_what, overlay_from].into_iter().chain(overlay_for);
                ("overlay", all.map(|part| self.expr(part)).collect::<Result<_>>()?)
            }
            E::Array(array) => ("array", array.elem.iter().map(|part| self.expr(part)).collect::<Result<_>>()?),
            E::AnyOp { left, compare_op, right, .. } | E::AllOp { left, compare_op, right } => {
                let operands = [self.expr(left)?, self.expr(right)?];
                return self.apply(
                    &format!("{compare_op} {}", if matches!(expr, E::AnyOp { .. }) { "ANY" } else { "ALL" }),
                    &operands,
                );
            }
            E::CompoundFieldAccess { root, access_chain } => {
                let (mut operands, mut name) = (vec![self.expr(root)?], "[]");
                for step in access_chain {
                    match step {
                        ast::AccessExpr::Subscript(ast::Subscript::Index { index }) => operands.push(self.expr(index)?),
                        ast::AccessExpr::Subscript(ast::Subscript::Slice { lower_bound, upper_bound, .. }) => {
                            name = "[:]";
                            for (bound, default) in [(lower_bound, i32::MIN), (upper_bound, i32::MAX)] {
                                operands.push(
                                    bound
                                        .as_ref()
                                        .map_or(Typed::constant(&Value::Int(default.into()), Type::Int4), |bound| {
                                            self.expr(bound)
                                        })?,
                                );
                            }
                        }
                        _ => return Err(refusal("field selection")),
                    }
                }
                (name, operands)
            }
            E::Position { expr, r#in } => ("strpos", vec![self.expr(r#in)?, self.expr(expr)?]),
            E::Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let start = substring_from
                    .as_deref()
                    .map_or(Typed::constant(&Value::Int(1), Type::Int4), |start| self.expr(start))?;
                let mut operands = vec![self.expr(expr)?, start];
                operands.extend(substring_for.as_deref().map(|length| self.expr(length)).transpose()?);
                (if *shorthand { "substr" } else { "substring" }, operands)
            }
            E::Trim { trim_where, trim_what, expr, trim_characters } => {
                let arguments =
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten());
                (trim_function(*trim_where), arguments.map(|argument| self.expr(argument)).collect::<Result<_>>()?)
            }
            _ => {
                return Err(refusal(format_args!(
                    "the expression {}",
                    expr.to_string().chars().take(60).collect::<String>()
                )));
            }
        };
        self.apply(name, &operands)
    }

    /// A function that is written without parentheses and that sqlparser takes for a column.
    pub(super) fn bare_word(&self, word: &ast::Ident) -> Result<Option<Typed>> {
        let is_function =
            word.quote_style.is_none() && matches!(fold(word).as_str(), "current_role" | "current_schema");
        is_function.then(|| self.apply(&fold(word), &[])).transpose()
    }

    pub(super) fn apply(&self, name: &str, operands: &[Typed]) -> Result<Typed> {
        if let Some(value) = crate::engine::ops::apply(name, operands, self.zone)? {
            return Ok(value);
        }
        self.session_function(name, operands)
    }

    fn session_function(&self, name: &str, operands: &[Typed]) -> Result<Typed> {
        let (context, zone) = (self.context, self.zone);
        let named = |name: Option<&str>| {
            Typed::constant(&name.map_or(Value::Null, |name| Value::Text(name.into())), Type::Name)
        };
        let now = |ty| Typed::constant(&Value::Int(context.now), Type::TimestampTz)?.cast(ty, Coercion::Explicit, zone);
        match (name, operands) {
            ("current_user" | "current_role" | "session_user" | "user", []) => named(Some(&context.user.name)),
            ("current_database" | "current_catalog", []) => named(Some(DATABASE)),
            ("current_schema", []) => named(context.search_path().next()),
            ("version", []) => Ok(Typed::text(&format!("PostgreSQL {SERVER_VERSION}"))),
            ("now" | "current_timestamp" | "transaction_timestamp", []) => now(Type::TimestampTz),
            ("localtimestamp", []) => now(Type::Timestamp),
            ("current_date", []) => now(Type::Date),
            ("pg_backend_pid", []) => Typed::constant(&Value::Int(context.handle.into()), Type::Int4),
            ("current_setting", [setting]) => {
                let settings = context.settings.clone();
                let function = Function::new(name, Type::Text, move |a| text_value(settings.show(a.text(0)?)?.1));
                Ok(function.call([setting.clone().coerce(Type::Text, zone)?]))
            }
            ("pg_cancel_backend" | "pg_terminate_backend", [handle]) => {
                let (gateway, stop) = (
                    context.gateway.clone(),
                    if name == "pg_cancel_backend" { Stop::Statement } else { Stop::Connection },
                );
                let function = Function::new(name, Type::Bool, move |a| {
                    Ok(Value::Bool(gateway.applications.stop(a.int(0)? as i32, stop)))
                });
                Ok(function.volatile().call([handle.clone().coerce(Type::Int4, zone)?]))
            }
            _ => Err(no_variant(&format!("function {name}"), &operands.iter().collect::<Vec<_>>())),
        }
    }

    fn aggregate_call(
        &mut self,
        name: &str,
        arguments: &[&'a ast::Expr],
        distinct: bool,
        (order_by, within_group): (&'a [ast::OrderByExpr], bool),
        filter: Option<&'a ast::Expr>,
    ) -> Result<Typed> {
        // Taken out while the arguments are bound, since neither kind of call may be nested in them.
        let windows = self.level().windows.take();
        let mut aggregates = self.level().aggregates.take().ok_or_else(|| {
            Error::new(SqlState::GROUPING_ERROR, "aggregate functions are not allowed here")
                .with_hint("They may stand in the select list, HAVING and ORDER BY, but not inside each other.")
        })?;
        let operands: Vec<_> = arguments.iter().map(|argument| self.expr(argument)).collect::<Result<_>>()?;
        let filter = filter.map(|filter| self.condition(filter)).transpose()?;
        let mut order = Vec::new();
        for item in order_by {
            let descending = item.options.asc == Some(false);
            let options =
                arrow::compute::SortOptions { descending, nulls_first: item.options.nulls_first.unwrap_or(descending) };
            order.push((self.expr(&item.expr)?, options));
        }
        refuse_if(
            operands.iter().any(|operand| operand.expr.contains_outer()),
            "an aggregate of an outer query's column",
        )?;
        let call = aggregate::Call { name, operands, distinct, order, within_group, filter, moving: false };
        let value = aggregate::build(call, self.zone, &mut |function, arguments, distinct| {
            let call = AggregateFunction::new_udf(function, arguments, distinct, None, Vec::new(), None);
            self.computed_once(&mut aggregates, name, Expr::AggregateFunction(call))
        })?;
        (self.level().aggregates, self.level().windows) = (Some(aggregates), windows);
        Ok(value)
    }

    /// Adds a call to the list of those to compute first, unless it is there, and gives its column.
    pub(super) fn computed_once(&mut self, list: &mut Vec<Expr>, name: &str, call: Expr) -> Expr {
        let known = list.iter().find_map(|listed| match listed {
            Expr::Alias(alias) if *alias.expr == call => Some(alias.name.clone()),
            _ => None,
        });
        ident(known.unwrap_or_else(|| {
            let name = self.unique(name);
            list.push(call.alias(&name));
            name
        }))
    }
}

pub fn positional(arguments: &[FunctionArg]) -> Result<Vec<&ast::Expr>> {
    let plain = |argument| match argument {
        &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref expr)) => Ok(expr),
        _ => Err(refusal(format_args!("the argument {argument}"))),
    };
    arguments.iter().map(plain).collect()
}

pub fn trim_function(side: Option<TrimWhereField>) -> &'static str {
    match side {
        Some(TrimWhereField::Leading) => "ltrim",
        Some(TrimWhereField::Trailing) => "rtrim",
        Some(TrimWhereField::Both) | None => "btrim",
    }
}
