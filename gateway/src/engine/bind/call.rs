//! Function calls: plain, aggregate and set-returning.

use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Operation, Result, SqlState};

use super::expr::literal;
use super::{Binder, Field, refuse_if};
use crate::engine::ops::{aggregate, sets};
use crate::engine::plan::{Call, SortKey, Step, Term, WINDOW_FUNCTIONS};
use crate::engine::refusal;
use crate::relay::allowed;
use crate::sql::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, TrimWhereField};
use crate::sql::function_name;

/// A call's parts as the query wrote them.
pub struct Written<'a> {
    pub name: String,
    pub arguments: Vec<&'a ast::Expr>,
    distinct: bool,
    order: &'a [ast::OrderByExpr],
    call: &'a ast::Function,
}

impl<'a> Binder<'_, 'a> {
    pub(super) fn call(&mut self, call: &'a ast::Function) -> Result<Term> {
        let name = function_name(&call.name)?;
        refuse_if(
            call.null_treatment.is_some() || call.parameters != FunctionArguments::None,
            &format!("this form of {name}"),
        )?;
        let (arguments, distinct, order) = match &call.args {
            FunctionArguments::None => (Vec::new(), false, &[][..]),
            FunctionArguments::Subquery(query) if name == "array" => return self.array_subquery(query),
            FunctionArguments::Subquery(_) => return Err(refusal(format_args!("{name} of a subquery"))),
            FunctionArguments::List(list) => {
                let star =
                    name == "count" && matches!(list.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
                let order = match &list.clauses[..] {
                    [] => &call.within_group,
                    [FunctionArgumentClause::OrderBy(items)] if call.within_group.is_empty() => items,
                    _ => return Err(refusal(format_args!("this form of {name}"))),
                };
                let distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
                (if star { Vec::new() } else { positional(&list.args)? }, distinct, &order[..])
            }
        };
        let modified = distinct || !order.is_empty() || call.filter.is_some();
        let written = Written { name, arguments, distinct, order, call };
        let Written { name, arguments, .. } = &written;
        match (&**name, &call.over) {
            (_, Some(window)) => {
                refuse_if(distinct || !order.is_empty(), "DISTINCT or ORDER BY in a window function's arguments")?;
                self.window_call(&written, window)
            }
            _ if aggregate::NAMES.contains(&&**name) || allowed::aggregate(name) || !call.within_group.is_empty() => {
                self.aggregate_call(&written)
            }
            _ if modified => Err(refusal(format_args!("the aggregate {name}"))),
            _ if WINDOW_FUNCTIONS.contains(&&**name) => {
                Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("window function {name} requires an OVER clause")))
            }
            ("grouping", _) => self.grouping(arguments),
            ("coalesce", _) => {
                let operands =
                    self.in_turn(arguments.clone(), Self::expr, |term| Term::test(Operation::IsNull, [term]))?;
                self.operation(Operation::Function(written.name), operands)
            }
            _ => {
                let mut operands = self.exprs(arguments.clone())?;
                match (&**name, operands.len()) {
                    // Midnight is the gateway's, not that of whichever source computes it.
                    ("age", 1) => {
                        operands.insert(0, self.operation(Operation::Function("current_date".into()), Vec::new())?)
                    }
                    ("current_timestamp" | "localtimestamp" | "localtime", 1) => {
                        let now = self.operation(Operation::Function(name.clone()), Vec::new())?;
                        let rounded = format!("{}({})", now.ty.internal_name().unwrap_or_default(), arguments[0]);
                        return self.named_cast(now, &rounded);
                    }
                    _ => {}
                }
                match self.set_function(name, &mut operands, false)? {
                    Some((step, fields)) => self.in_select_list(step, fields),
                    None => self.operation(Operation::Function(written.name), operands),
                }
            }
        }
    }

    /// The functions that SQL spells with keywords.
    pub(super) fn keyword_call(&mut self, expr: &'a ast::Expr) -> Result<Term> {
        use ast::Expr as E;
        let Some(name) = keyword_function(expr) else {
            return Err(refusal(format_args!(
                "the expression {}",
                expr.to_string().chars().take(60).collect::<String>()
            )));
        };
        let operands = match expr {
            E::Extract { field: ast::DateTimeField::Custom(unit), expr, .. } => {
                vec![literal(&unit.value), self.expr(expr)?]
            }
            E::Extract { field, expr, .. } => vec![literal(&field.to_string().to_ascii_lowercase()), self.expr(expr)?],
            E::Ceil { expr, .. } | E::Floor { expr, .. } => vec![self.expr(expr)?],
            E::Position { expr, r#in } => self.exprs([&**r#in, expr])?,
            E::AtTimeZone { timestamp, time_zone } => self.exprs([&**time_zone, timestamp])?,
            E::Substring { expr, substring_from, substring_for, .. } => {
                let mut operands =
                    self.exprs([expr].into_iter().chain(substring_from).chain(substring_for).map(|part| &**part))?;
                if substring_from.is_none() {
                    operands.insert(1, Term::constant(&Value::Int(1), Type::Int4)?);
                }
                operands
            }
            E::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                self.exprs([expr, overlay_what, overlay_from].into_iter().chain(overlay_for).map(|part| &**part))?
            }
            E::Trim { trim_what, expr, trim_characters, .. } => {
                self.exprs([&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()))?
            }
            _ => Vec::new(),
        };
        let is_text = name == "position" && operands[0].ty.is_string();
        self.operation(Operation::Function(if is_text { "strpos" } else { name }.to_owned()), operands)
    }

    /// For a function that returns a set: the step that makes its rows, and their fields.
    pub(super) fn set_function(
        &mut self,
        name: &str,
        operands: &mut [Term],
        ordinality: bool,
    ) -> Result<Option<(Step, Vec<Field>)>> {
        let stand_ins: Vec<_> = operands.iter().map(|operand| self.stand_in(operand)).collect();
        let Some(function) = sets::function(name, &stand_ins, &self.planner.context.settings.zone)? else {
            return Ok(None);
        };
        operands.iter_mut().try_for_each(|operand| self.close_parameter(operand))?;
        let (mut results, mut fields) = (Vec::new(), Vec::new());
        for (own_name, ty) in function.columns {
            let like = Term {
                collation: self.planner.fallback(ty, self.derived(ty, operands)),
                ..Term::new(Term::null().form, ty)
            };
            let id = self.planner.column_for(own_name.unwrap_or(name), &like);
            results.push(id);
            fields.push(Field::new(own_name.unwrap_or_default(), self.planner.reference(id)));
        }
        let ordinality = ordinality.then(|| self.planner.column("ordinality", Type::Int8));
        fields.extend(ordinality.map(|id| Field::new("ordinality", self.planner.reference(id))));
        Ok(Some((Step::Expand { function: name.to_owned(), operands: operands.to_vec(), results, ordinality }, fields)))
    }

    fn in_select_list(&mut self, step: Step, mut fields: Vec<Field>) -> Result<Term> {
        let level = self.level();
        refuse_if(!level.allows_sets || !level.guards.is_empty(), "a set-returning function in this place")?;
        refuse_if(fields.len() > 1, "a function that returns rows of several columns in the select list")?;
        for (other, _) in &level.pending {
            // PostgreSQL reads several side by side, unless one is the other's operand.
            if let (Step::Expand { function, operands, results, .. }, Step::Expand { function: own, .. }) =
                (other, &step)
            {
                let nested = step.terms().iter().any(|operand| operand.columns().any(|id| id == results[0]));
                if function == own && step.terms().into_iter().eq(operands) {
                    return Ok(Term { form: crate::engine::plan::Form::Column(results[0]), ..fields.remove(0).value });
                }
                refuse_if(!nested, "a second set-returning function in the select list")?;
            }
        }
        level.pending.push((step, None));
        Ok(fields.remove(0).value)
    }

    fn aggregate_call(&mut self, written: &Written<'a>) -> Result<Term> {
        // None of these may be nested in the operands, which are computed before the rows are grouped.
        let level = self.level();
        let mut aggregates = level.aggregates.take().ok_or_else(|| {
            Error::new(SqlState::GROUPING_ERROR, "aggregate functions are not allowed here")
                .with_hint("They may stand in the select list, HAVING and ORDER BY, but not inside each other.")
        })?;
        std::mem::swap(&mut level.pending, &mut aggregates.pending);
        let (guards, windows, sets) = (
            std::mem::take(&mut level.guards),
            std::mem::take(&mut level.allows_windows),
            std::mem::take(&mut level.allows_sets),
        );
        let references = |binder: &mut Self| {
            (binder.level().references, binder.levels.iter().map(|level| level.references).sum::<usize>())
        };
        let before = references(self);
        let mut call = self.call_parts(written)?;
        let after = references(self);
        refuse_if(after.0 == before.0 && after.1 > before.1, "an aggregate of an outer query's column")?;
        let result = self.call_result(&mut call)?;
        let known = aggregates.calls.iter().find(|(_, known)| *known == call).map(|(id, _)| *id);
        let id = known.unwrap_or_else(|| {
            aggregates.calls.push((self.planner.column_for(&call.name, &result), call));
            aggregates.calls[aggregates.calls.len() - 1].0
        });
        let level = self.level();
        std::mem::swap(&mut level.pending, &mut aggregates.pending);
        (level.aggregates, level.guards, level.allows_windows, level.allows_sets) =
            (Some(aggregates), guards, windows, sets);
        Ok(self.planner.reference(id))
    }

    /// All but the window.
    pub(super) fn call_parts(&mut self, written: &Written<'a>) -> Result<Call> {
        let filter = written.call.filter.as_deref().map(|filter| self.condition(filter)).transpose()?;
        let before = self.level().guards.len();
        self.level().guards.extend(filter.clone());
        let (operands, order) = (self.exprs(written.arguments.clone())?, self.sort_keys(written.order)?);
        self.level().guards.truncate(before);
        let (distinct, within_group) = (written.distinct, !written.call.within_group.is_empty());
        Ok(Call { distinct, order, within_group, filter, ..Call::new(&written.name, operands) })
    }

    pub(super) fn sort_keys(&mut self, items: &'a [ast::OrderByExpr]) -> Result<Vec<SortKey>> {
        items.iter().map(|item| Ok(sort_key(self.settled(&item.expr)?, item))).collect()
    }
}

pub fn sort_key(term: Term, item: &ast::OrderByExpr) -> SortKey {
    let descending = item.options.asc == Some(false);
    SortKey { term, descending, nulls_first: item.options.nulls_first.unwrap_or(descending) }
}

pub fn positional(arguments: &[FunctionArg]) -> Result<Vec<&ast::Expr>> {
    let plain = |argument| match argument {
        &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref expr)) => Ok(expr),
        _ => Err(refusal(format_args!("the argument {argument}"))),
    };
    arguments.iter().map(plain).collect()
}

/// The function that a form with keywords stands for.
pub fn keyword_function(expr: &ast::Expr) -> Option<&'static str> {
    use ast::Expr as E;
    const PLAIN: ast::CeilFloorKind = ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime);
    Some(match expr {
        E::Extract { .. } => "extract",
        E::Ceil { field, .. } if *field == PLAIN => "ceil",
        E::Floor { field, .. } if *field == PLAIN => "floor",
        E::Position { .. } => "position",
        E::AtTimeZone { .. } => "timezone",
        E::Substring { shorthand: true, .. } => "substr",
        E::Substring { .. } => "substring",
        E::Overlay { .. } => "overlay",
        E::Trim { trim_where: Some(TrimWhereField::Leading), .. } => "ltrim",
        E::Trim { trim_where: Some(TrimWhereField::Trailing), .. } => "rtrim",
        E::Trim { .. } => "btrim",
        _ => return None,
    })
}
