//! SET and RETURNING are evaluated as select lists, which would take calls that those clauses must not have.

use std::ops::ControlFlow;

use fedgate_api::{Error, Result, SqlState};

use crate::relay::allowed;
use crate::sql::ast::{Expr, Query, Visit, Visitor};
use crate::sql::function_name;

/// Fails unless the expressions make one row from one row.
pub fn check(expressions: &impl Visit, clause: &str) -> Result<()> {
    let ControlFlow::Break((state, kind)) = expressions.visit(&mut Calls { subqueries: 0 }) else { return Ok(()) };
    Err(Error::new(state, format!("{kind} functions are not allowed in {clause}")).with_hint("Use a subquery."))
}

struct Calls {
    subqueries: usize,
}

impl Visitor for Calls {
    type Break = (SqlState, &'static str);

    fn pre_visit_query(&mut self, _query: &Query) -> ControlFlow<Self::Break> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _query: &Query) -> ControlFlow<Self::Break> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        let (Expr::Function(call), 0) = (expr, self.subqueries) else { return ControlFlow::Continue(()) };
        match function_name(&call.name).unwrap_or_default() {
            _ if call.over.is_some() => ControlFlow::Break((SqlState::WINDOWING_ERROR, "window")),
            name if allowed::aggregate(&name) => ControlFlow::Break((SqlState::GROUPING_ERROR, "aggregate")),
            name if allowed::returns_set(&name) => ControlFlow::Break((SqlState::NOT_SUPPORTED, "set-returning")),
            _ => ControlFlow::Continue(()),
        }
    }
}
