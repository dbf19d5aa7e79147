//! Window functions and their frames.

use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Frame, FrameBound, FrameUnits, Over, Result, SqlState};

use super::call::Written;
use super::{Binder, refuse_if};
use crate::engine::ops::cast::{Coercion, is_number};
use crate::engine::plan::{Call, Step, Term};
use crate::engine::refusal;
use crate::sql::ast::{self, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType};
use crate::sql::fold;

impl<'a> Binder<'_, 'a> {
    pub(super) fn window_call(&mut self, written: &Written<'a>, window: &'a WindowType) -> Result<Term> {
        if !std::mem::take(&mut self.level().allows_windows) {
            return Err(Error::new(SqlState::WINDOWING_ERROR, "window functions are not allowed here")
                .with_hint("Compute it in a subquery, and use its column."));
        }
        let (guards, sets) = (std::mem::take(&mut self.level().guards), std::mem::take(&mut self.level().allows_sets));
        let over = match window {
            WindowType::WindowSpec(spec) => self.over(spec, usize::MAX)?,
            WindowType::NamedWindow(name) => self.named_window(name, usize::MAX)?,
        };
        let mut call = Call { over: Some(over), ..self.call_parts(written)? };
        let result = self.call_result(&mut call)?;
        let level = self.level();
        (level.allows_windows, level.guards, level.allows_sets) = (true, guards, sets);
        Ok(self.add_window(call, &result))
    }

    /// Calls that order their rows alike share a step. All come before any set-returning function makes more rows.
    fn add_window(&mut self, call: Call, result: &Term) -> Term {
        let new = self.planner.column_for(&call.name, result);
        let pending = &mut self.level().pending;
        let end = pending.iter().position(|(step, _)| matches!(step, Step::Expand(..))).unwrap_or(pending.len());
        let alike = |other: &Call| {
            other.over.iter().zip(&call.over).all(|(a, b)| (&a.partition, &a.order) == (&b.partition, &b.order))
        };
        let windows = pending[..end]
            .iter_mut()
            .rev()
            .map_while(|(step, _)| if let Step::Window(calls) = step { Some(calls) } else { None });
        let id = match windows.into_iter().find(|calls| alike(&calls[0].1)) {
            Some(calls) => calls.iter().find(|(_, known)| *known == call).map(|(id, _)| *id).unwrap_or_else(|| {
                calls.push((new, call));
                new
            }),
            None => {
                pending.insert(end, (Step::Window(vec![(new, call)]), None));
                new
            }
        };
        self.planner.reference(id)
    }

    /// Only the first `visible` definitions count, since one may build on earlier ones alone.
    fn named_window(&mut self, name: &ast::Ident, visible: usize) -> Result<Over<Term>> {
        let mut definitions = self.level().named_windows.iter().enumerate().take(visible);
        match definitions.find(|(_, window)| fold(&window.0) == fold(name)) {
            Some((index, NamedWindowDefinition(_, NamedWindowExpr::WindowSpec(spec)))) => {
                self.deeper(|binder| binder.over(spec, index))
            }
            _ => Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("window \"{}\" does not exist", fold(name)))),
        }
    }

    fn over(&mut self, spec: &'a WindowSpec, visible: usize) -> Result<Over<Term>> {
        let mut partition: Vec<_> = spec.partition_by.iter().map(|expr| self.settled(expr)).collect::<Result<_>>()?;
        let mut order = self.sort_keys(&spec.order_by)?;
        if let Some(name) = &spec.window_name {
            let base = self.named_window(name, visible)?;
            if !partition.is_empty() || (!order.is_empty() && !base.order.is_empty()) || base.frame != Frame::default()
            {
                return Err(Error::new(
                    SqlState::WINDOWING_ERROR,
                    format!("cannot override a clause of window \"{}\"", fold(name)),
                ));
            }
            (partition, order) = (base.partition, [base.order, order].concat());
        }
        let Some(frame) = &spec.window_frame else { return Ok(Over { partition, order, frame: Frame::default() }) };
        let units = match frame.units {
            ast::WindowFrameUnits::Rows => FrameUnits::Rows,
            ast::WindowFrameUnits::Range => FrameUnits::Range,
            ast::WindowFrameUnits::Groups => FrameUnits::Groups,
        };
        let key = if let [only] = &order[..] { Some(only.term.ty) } else { None };
        let mut bound = |bound: Option<&'a ast::WindowFrameBound>| match bound {
            None | Some(ast::WindowFrameBound::CurrentRow) => Ok(FrameBound::CurrentRow),
            Some(ast::WindowFrameBound::Preceding(by)) => self.frame_offset(by, units, key).map(FrameBound::Preceding),
            Some(ast::WindowFrameBound::Following(by)) => self.frame_offset(by, units, key).map(FrameBound::Following),
        };
        let (start, end) = (bound(Some(&frame.start_bound))?, bound(frame.end_bound.as_ref())?);
        let place = |bound: &FrameBound| match bound {
            FrameBound::Preceding(by) => i8::from(by.is_some()),
            FrameBound::CurrentRow => 2,
            FrameBound::Following(by) => 3 + i8::from(by.is_none()),
        };
        if place(&start) > place(&end).min(3) || place(&end) == 0 || (units == FrameUnits::Groups && order.is_empty()) {
            return Err(Error::new(SqlState::WINDOWING_ERROR, "the window's frame is not valid")
                .with_hint("It cannot end before it starts, and GROUPS needs an ORDER BY."));
        }
        Ok(Over { partition, order, frame: Frame { units, start, end } })
    }

    /// `key` is the type of the only ORDER BY column.
    fn frame_offset(
        &mut self,
        offset: &'a Option<Box<ast::Expr>>,
        units: FrameUnits,
        key: Option<Type>,
    ) -> Result<Option<(Type, Value<'static>)>> {
        let Some(offset) = offset else { return Ok(None) };
        let offset = match (self.expr(offset)?, units, key) {
            (offset, FrameUnits::Range, Some(key)) => {
                let offset = self.settle(offset, if is_number(key) { key } else { Type::Interval })?;
                let fits =
                    if key.is_integer() { offset.ty.is_integer() } else { is_number(key) == is_number(offset.ty) };
                refuse_if(!fits, "a RANGE offset of this type").map(|()| offset)?
            }
            (_, FrameUnits::Range, None) => {
                return Err(Error::new(
                    SqlState::WINDOWING_ERROR,
                    "RANGE with an offset requires exactly one ORDER BY column",
                ));
            }
            (offset, ..) => self.cast(offset, Type::Int8, Coercion::Assignment)?,
        };
        let value = offset.value().filter(|value| *value != Value::Null);
        match value.ok_or_else(|| refusal("a frame offset that is NULL or not a constant"))? {
            Value::Int(..0) | Value::Decimal(..0) => Err(negative_offset()),
            Value::Interval(interval) if interval.span() < 0 => Err(negative_offset()),
            Value::Float(number) if number < 0.0 || number.is_nan() => Err(negative_offset()),
            Value::Text(text) if text.starts_with(['-', 'N']) => Err(negative_offset()),
            Value::Text(text) if text.starts_with('I') => Err(refusal("an infinite frame offset")),
            Value::Float(f64::INFINITY) => Err(refusal("an infinite frame offset")),
            value => Ok(Some((offset.ty, value))),
        }
    }
}

fn negative_offset() -> Error {
    Error::new(SqlState::INVALID_FRAME_OFFSET, "frame offset must not be negative")
}
