//! Window functions: the ranks, `lag` and `lead`, and the aggregates.

use datafusion::common::ScalarValue;
use datafusion::functions_window::{lead_lag, rank, row_number};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, cast, lit,
};
use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Result, SqlState};

use super::query::sort_key;
use super::{Binder, refuse_if};
use crate::engine::ops::keys::Purpose;
use crate::engine::ops::{Typed, aggregate, no_variant};
use crate::engine::refusal;
use crate::sql::ast::{self, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType};
use crate::sql::fold;

impl<'a> Binder<'a> {
    pub(super) fn window_call(
        &mut self,
        name: &str,
        arguments: &[&'a ast::Expr],
        filter: Option<&'a ast::Expr>,
        window: &'a WindowType,
    ) -> Result<Typed> {
        let mut windows = self.level().windows.take().ok_or_else(|| {
            Error::new(SqlState::WINDOWING_ERROR, "window functions are not allowed here")
                .with_hint("Compute it in a subquery, and use its column.")
        })?;
        let spec = self.window_spec(window)?;
        let partition_by = spec.partition_by.iter().map(|expr| Ok(self.expr(expr)?.key(Purpose::Equality)?.expr));
        let partition_by: Vec<_> = partition_by.collect::<Result<_>>()?;
        let order_by = spec.order_by.iter().map(|item| sort_key(&self.expr(&item.expr)?, item));
        let mut order_by: Vec<_> = order_by.collect::<Result<_>>()?;
        let frame = self.frame(spec)?;
        if order_by.is_empty() && frame.units != WindowFrameUnits::Rows {
            // All rows are peers then, but DataFusion needs something to find them equal by.
            order_by.push(lit(1).sort(true, false));
        }
        let operands: Vec<_> = arguments.iter().map(|argument| self.expr(argument)).collect::<Result<_>>()?;
        let (filter, zone) = (filter.map(|filter| self.condition(filter)).transpose()?, self.zone);
        let mut compute = |function: WindowFunctionDefinition, arguments| {
            let mut call = WindowFunction::new(function, arguments);
            let parts = &mut call.params;
            (parts.partition_by, parts.order_by) = (partition_by.clone(), order_by.clone());
            parts.window_frame = frame.clone();
            self.computed_once(&mut windows, name, Expr::from(call))
        };
        let position = |column| Typed::new(cast(column, Type::Int8.arrow()), Type::Int8);
        let value = match (name, &operands[..]) {
            ("row_number", []) => position(compute(row_number::row_number_udwf().into(), Vec::new())),
            ("rank", []) => position(compute(rank::rank_udwf().into(), Vec::new())),
            ("dense_rank", []) => position(compute(rank::dense_rank_udwf().into(), Vec::new())),
            ("lag" | "lead", [value, offset @ ..])
                if offset.len() <= 1
                    && offset
                        .iter()
                        .all(|offset| offset.ty.is_integer() && matches!(offset.value(), Some(Value::Int(_)))) =>
            {
                let function = if name == "lag" { lead_lag::lag_udwf() } else { lead_lag::lead_udwf() };
                value.with_expr(compute(function.into(), operands.iter().map(|operand| operand.expr.clone()).collect()))
            }
            _ if aggregate::NAMES.contains(&name) => {
                let call = aggregate::Call {
                    name,
                    operands: operands.clone(),
                    distinct: false,
                    order: Vec::new(),
                    within_group: false,
                    filter,
                    moving: !frame.start_bound.is_unbounded(),
                };
                aggregate::build(call, zone, &mut |function, arguments, _| compute(function.into(), arguments))?
            }
            _ => return Err(no_variant(&format!("window function {name}"), &operands.iter().collect::<Vec<_>>())),
        };
        self.level().windows = Some(windows);
        Ok(value)
    }

    fn window_spec(&mut self, window: &'a WindowType) -> Result<&'a WindowSpec> {
        let spec = match window {
            WindowType::WindowSpec(spec) => spec,
            WindowType::NamedWindow(name) => {
                match self.level().named_windows.iter().find(|window| fold(&window.0) == fold(name)) {
                    Some(NamedWindowDefinition(_, NamedWindowExpr::WindowSpec(spec))) => spec,
                    _ => {
                        return Err(Error::new(
                            SqlState::UNDEFINED_OBJECT,
                            format!("window \"{}\" does not exist", fold(name)),
                        ));
                    }
                }
            }
        };
        refuse_if(spec.window_name.is_some(), "a window that builds on another")?;
        Ok(spec)
    }

    /// Without offsets a RANGE frame is a GROUPS frame, and DataFusion has only the latter for every type of key.
    fn frame(&mut self, spec: &'a WindowSpec) -> Result<WindowFrame> {
        let Some(frame) = &spec.window_frame else {
            let start = WindowFrameBound::Preceding(ScalarValue::UInt64(None));
            return Ok(WindowFrame::new_bounds(WindowFrameUnits::Groups, start, WindowFrameBound::CurrentRow));
        };
        let units =
            if frame.units == ast::WindowFrameUnits::Rows { WindowFrameUnits::Rows } else { WindowFrameUnits::Groups };
        let mut offset = |expr: &'a Option<Box<ast::Expr>>| match expr {
            None => Ok(ScalarValue::UInt64(None)),
            Some(expr) => match (self.standalone(expr)?.coerce(Type::Int8, self.zone)?.value(), frame.units) {
                (Some(Value::Int(rows @ 0..)), ast::WindowFrameUnits::Rows) => {
                    Ok(ScalarValue::UInt64(Some(rows as u64)))
                }
                _ => Err(refusal("a frame offset other than a constant number of ROWS")),
            },
        };
        let mut bound = |bound: Option<&'a ast::WindowFrameBound>| match bound {
            None | Some(ast::WindowFrameBound::CurrentRow) => Ok(WindowFrameBound::CurrentRow),
            Some(ast::WindowFrameBound::Preceding(expr)) => offset(expr).map(WindowFrameBound::Preceding),
            Some(ast::WindowFrameBound::Following(expr)) => offset(expr).map(WindowFrameBound::Following),
        };
        Ok(WindowFrame::new_bounds(units, bound(Some(&frame.start_bound))?, bound(frame.end_bound.as_ref())?))
    }
}
