//! Function calls: plain, aggregate and set-returning.

use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Operation, Result, SqlState};

use super::constants::literal;
use super::{Binder, Level, refuse_if};
use crate::engine::ops::aggregate;
use crate::engine::plan::{Call, SortKey, Step, Term, WINDOW_FUNCTIONS};
use crate::engine::refusal;
use crate::relay::allowed;
use crate::sql::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, TrimWhereField};
use crate::sql::{form_pieces, function_name};

/// A call's parts as the query wrote them.
pub struct Written<'a> {
    pub name: String,
    pub arguments: Vec<&'a ast::Expr>,
    distinct: bool,
    order: &'a [ast::OrderByExpr],
    /// Whether it is json_agg of a table's whole rows.
    of_rows: bool,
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
                let star = name == "count"
                    && (matches!(list.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)])
                        || counted_table(call).is_some_and(|table| self.whole_row(table).is_some()));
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
        let of_rows = name == "json_agg"
            && matches!(arguments[..], [ast::Expr::Identifier(table)] if self.whole_row(table).is_some());
        let written = Written { name, arguments, distinct, order, of_rows, call };
        let Written { name, arguments, .. } = &written;
        refuse_if(of_rows && (distinct || call.over.is_some()), "this form of json_agg of whole rows")?;
        match (&**name, &call.over) {
            _ if of_rows => self.aggregate_call(&written).and_then(|lines| self.bracketed(lines)),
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
            // Its second argument is a keyword.
            ("normalize", _) if arguments.len() > 1 => Err(refusal("normalize to a named form")),
            ("grouping", _) => self.grouping(arguments),
            ("coalesce", _) => {
                let operands =
                    self.in_turn(arguments.clone(), Self::expr, |term| Term::test(Operation::IsNull, [term]))?;
                self.operation(Operation::Function(written.name), operands)
            }
            _ => {
                let mut operands = self.operands(name, false, arguments)?;
                match (&**name, operands.len()) {
                    // Midnight is the gateway's, not that of whichever source computes it.
                    ("age", 1) => {
                        operands.insert(0, self.operation(Operation::Function("current_date".into()), Vec::new())?)
                    }
                    ("row_to_json", 1) if operands[0].ty == Type::JSON => return Ok(operands.remove(0)),
                    ("current_timestamp" | "localtimestamp" | "localtime", 1) => {
                        let now = self.operation(Operation::Function(name.clone()), Vec::new())?;
                        let rounded = format!("{}({})", now.ty.internal_name().unwrap_or_default(), arguments[0]);
                        return self.named_cast(now, &rounded);
                    }
                    _ => {}
                }
                match self.set_call(name, &mut operands)? {
                    Some((call, _)) => self.in_select_list(call),
                    None => self.operation(Operation::Function(written.name), operands),
                }
            }
        }
    }

    /// The functions that SQL spells with keywords.
    pub(super) fn keyword_call(&mut self, expr: &'a ast::Expr) -> Result<Term> {
        use ast::Expr as E;
        if let (E::Prefixed { prefix, .. }, Some(_)) = (expr, form_pieces(expr)) {
            return Err(refusal(prefix));
        }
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
        let is_text = name == "position" && operands.iter().all(|operand| operand.ty.is_string());
        self.operation(Operation::Function(if is_text { "strpos" } else { name }.to_owned()), operands)
    }

    /// An aggregate belongs to the innermost query whose columns it reads.
    fn aggregate_call(&mut self, written: &Written<'a>) -> Result<Term> {
        // Its operands are computed before the rows are grouped, and may hold no other aggregate, window or set.
        let (before, level): (Vec<_>, _) = (self.levels.iter().map(|level| level.references).collect(), self.level());
        let operands_level = Level {
            fields: std::mem::take(&mut level.fields),
            known: level.known.clone(),
            references: level.references,
            ..Level::default()
        };
        let around = std::mem::replace(level, operands_level);
        let call = self.call_parts(written);
        let Level { fields, references, pending, .. } = std::mem::replace(self.level(), around);
        (self.level().fields, self.level().references) = (fields, references);
        let mut call = call?;
        let result = self.call_result(&mut call)?;
        let owner = self.levels.iter().zip(before).rposition(|(level, before)| level.references > before);
        let owner = owner.unwrap_or(self.levels.len() - 1);
        let step = Step::Aggregate(Vec::new(), vec![(0, call.clone())]);
        let reads =
            |(id, _): &(usize, Call)| step.terms().into_iter().flat_map(Term::columns).any(|column| column == *id);
        let aggregates =
            self.levels[owner].aggregates.as_mut().filter(|known| !known.calls.iter().any(reads)).ok_or_else(|| {
                Error::new(SqlState::GROUPING_ERROR, "aggregate functions are not allowed here")
                    .with_hint("They may stand in the select list, HAVING and ORDER BY, but not inside each other.")
            })?;
        aggregates.pending.extend(pending);
        let volatile = step.terms().into_iter().any(Term::is_volatile);
        let known = aggregates.calls.iter().find(|(_, known)| *known == call && !volatile).map(|(id, _)| *id);
        let id = known.unwrap_or_else(|| self.planner.column_for(&call.name, &result));
        aggregates.calls.extend(known.is_none().then_some((id, call)));
        Ok(self.planner.reference(id))
    }

    /// All but the window.
    pub(super) fn call_parts(&mut self, written: &Written<'a>) -> Result<Call> {
        let mut filters =
            Vec::from_iter(written.call.filter.as_deref().map(|filter| self.condition(filter)).transpose()?);
        if let Some(fields) =
            counted_table(written.call).filter(|_| written.arguments.is_empty()).and_then(|table| self.whole_row(table))
        {
            filters.extend(Self::presence(&fields)?);
        }
        let filter = (!filters.is_empty()).then(|| Term::connected(Operation::And, filters));
        let before = self.level().guards.len();
        self.level().guards.extend(filter.clone());
        let (operands, order) =
            (self.operands(&written.name, written.distinct, &written.arguments)?, self.sort_keys(written.order)?);
        self.level().guards.truncate(before);
        let (distinct, within_group) = (written.distinct, !written.call.within_group.is_empty());
        let call = Call { distinct, order, within_group, filter, ..Call::new(&written.name, operands) };
        if written.of_rows { self.as_lines(call) } else { Ok(call) }
    }

    pub(super) fn sort_keys(&mut self, items: &'a [ast::OrderByExpr]) -> Result<Vec<SortKey>> {
        items.iter().map(|item| Ok(sort_key(self.settled(&item.expr)?, item))).collect()
    }
}

/// The `t` of `count(t)` or `count(t.*)`, if that is a table.
fn counted_table(call: &ast::Function) -> Option<&ast::Ident> {
    let FunctionArguments::List(ast::FunctionArgumentList { args, duplicate_treatment: None, .. }) = &call.args else {
        return None;
    };
    match &args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(table)))] => Some(table),
        [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table))] => table.0.last()?.as_ident(),
        _ => None,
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
