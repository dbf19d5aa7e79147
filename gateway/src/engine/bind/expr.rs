//! Expressions: operators and conditions.

use fedgate_api::types::{Type, Value};
use fedgate_api::{Comparison, Operation, Result};

use super::Binder;
use super::constants::number;
use super::rows::{only_argument, row, same_width};
use super::xml::XmlForm;
use crate::compute::checkpoint;
use crate::engine::plan::{Step, Term};
use crate::engine::{refusal, too_deep};
use crate::sql::ast::{self, AccessExpr, BinaryOperator, CastKind, Spanned, Subscript, UnaryOperator};
use crate::sql::{self, fold, function_name};

/// Everything after the binder recurses along an expression.
const MAX_DEPTH: usize = 128;

impl<'a> Binder<'_, 'a> {
    pub(super) fn condition(&mut self, expr: &'a ast::Expr) -> Result<Term> {
        let term = self.expr(expr)?;
        self.coerce(term, Type::Bool)
    }

    /// An expression that stands alone, and so is text if nothing says otherwise.
    pub(super) fn settled(&mut self, expr: &'a ast::Expr) -> Result<Term> {
        let term = self.expr(expr)?;
        self.settle(term, Type::Text)
    }

    pub(super) fn exprs(&mut self, exprs: impl IntoIterator<Item = &'a ast::Expr>) -> Result<Vec<Term>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn expr(&mut self, expr: &'a ast::Expr) -> Result<Term> {
        let is_same =
            |known: &ast::Expr| if let ast::Expr::Value(_) = expr { std::ptr::eq(known, expr) } else { known == expr };
        let known = self.level().known.iter().find(|(known, _)| is_same(known)).map(|(_, term)| term.clone());
        let before = self.term_bytes;
        let term = known.map_or_else(|| self.deeper(|binder| binder.node(expr)), Ok);
        let term = term.map_err(|error| sql::at(error, || expr.span().start))?;
        // Only at the leaves, where terms are made or copied.
        if self.term_bytes == before {
            self.count_term(&term)?;
        }
        Ok(term)
    }

    pub(super) fn deeper<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        checkpoint()?;
        self.depth += 1;
        let outcome = bind(self);
        self.depth -= 1;
        outcome
    }

    /// Binds each item on the understanding that it is computed only where `goes_on` holds for all before it.
    pub(super) fn in_turn(
        &mut self,
        items: impl IntoIterator<Item = &'a ast::Expr>,
        bind: fn(&mut Self, &'a ast::Expr) -> Result<Term>,
        goes_on: impl Fn(Term) -> Term,
    ) -> Result<Vec<Term>> {
        let (before, mut terms) = (self.level().guards.len(), Vec::new());
        for item in items {
            terms.push(bind(self, item)?);
            self.level().guards.extend(terms.last().filter(|term| !term.is_open()).cloned().map(&goes_on));
        }
        self.level().guards.truncate(before);
        Ok(terms)
    }

    /// Where the expression being bound is computed, if that is not everywhere.
    pub(super) fn guard(&mut self) -> Result<Option<Term>> {
        let guards: Vec<_> = self.level().guards.iter().filter(|guard| !guard.is_volatile()).cloned().collect();
        guards.iter().try_for_each(|guard| self.count_term(guard))?;
        Ok((!guards.is_empty()).then(|| Term::connected(Operation::And, guards)))
    }

    /// Binds an operand that the plan will hold more than once. A large or volatile one becomes a column.
    pub(super) fn repeatable(&mut self, expr: &'a ast::Expr) -> Result<Term> {
        let term = self.expr(expr)?;
        if term.is_repeatable() {
            return Ok(term);
        }
        let (id, guard) = (self.planner.column_for("operand", &term), self.guard()?);
        self.level().pending.push((Step::Compute(vec![(id, term.only_if(guard))]), None));
        Ok(self.planner.reference(id))
    }

    fn node(&mut self, expr: &'a ast::Expr) -> Result<Term> {
        use ast::Expr as E;
        let unless = |negated: &bool, condition: Term| if *negated { condition.negated() } else { condition };
        Ok(match expr {
            // Functions without parentheses, which sqlparser takes for columns.
            E::Identifier(word)
                if word.quote_style.is_none() && matches!(&*fold(word), "current_role" | "current_schema") =>
            {
                self.operation(Operation::Function(fold(word)), Vec::new())?
            }
            E::Identifier(name) => self.column(&[], &fold(name))?,
            E::CompoundIdentifier(parts) => {
                let mut table: Vec<_> = parts.iter().map(fold).collect();
                let name = table.pop().unwrap_or_default();
                self.column(&table, &name)?
            }
            E::CompoundFieldAccess { root, access_chain } => self.subscripted(root, access_chain)?,
            E::Nested(inner) => self.expr(inner)?,
            E::Value(value) => self.constant(&value.value)?,
            // Unlike in a cast, `char` without a length has no limit here.
            E::TypedString(typed) => match (self.constant(&typed.value.value)?, &typed.data_type) {
                (text, ast::DataType::Char(None) | ast::DataType::Character(None)) => {
                    self.coerce(text, Type::Char(None))?
                }
                (text, data_type) => self.named_cast(text, &data_type.to_string())?,
            },
            E::Interval(interval) => {
                let (text, spelling) = (self.expr(&interval.value)?, interval.to_string());
                let fields = spelling.rsplit_once('\'').filter(|_| text.is_open()).map(|(_, fields)| fields);
                let fields = fields.ok_or_else(|| refusal(format_args!("the constant {interval}")))?;
                self.named_cast(text, &format!("interval{fields}"))?
            }
            E::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, format: None, array: false } => {
                let term = self.cast_operand(expr, data_type)?;
                self.named_cast(term, &data_type.to_string())?
            }
            E::Collate { expr, collation } => self.applied(Operation::Collate(function_name(collation)?), [&**expr])?,
            E::UnaryOp { op: UnaryOperator::Not, expr } => self.condition(expr)?.negated(),
            // The sign is part of the constant, which makes -2147483648 an integer.
            E::UnaryOp { op: UnaryOperator::Minus, expr }
                if let E::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, false), .. }) = &**expr =>
            {
                number(&format!("-{digits}"))?
            }
            E::UnaryOp { op, expr } => self.applied(Operation::Operator(symbol(op)?), [&**expr])?,
            E::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let is_or = *op == BinaryOperator::Or;
                let parts = self.in_turn(chain(expr, op), Self::condition, |part| part.is(is_or).negated())?;
                Term::connected(if is_or { Operation::Or } else { Operation::And }, parts)
            }
            E::BinaryOp { left, op, right } if row(left).is_some() => {
                let fields = self.row_or_value(left)?;
                self.compare_row(fields, &symbol(op)?, right)?
            }
            E::BinaryOp { left, op, right } => self.applied(Operation::Operator(symbol(op)?), [&**left, right])?,
            E::IsNull(operand) | E::IsNotNull(operand) => {
                let test = if let E::IsNull(_) = expr { Operation::IsNull } else { Operation::IsNotNull };
                let fields = match &**operand {
                    E::Identifier(table) if let Some(fields) = self.whole_row(table) => {
                        fields.into_iter().map(|field| field.value).collect()
                    }
                    _ => self.exprs(row(operand).unwrap_or_else(|| vec![operand]))?,
                };
                let tests = fields.into_iter().map(|field| self.operation(test.clone(), vec![field]));
                Term::connected(Operation::And, tests.collect::<Result<_>>()?)
            }
            E::IsTrue(operand) => self.condition(operand)?.is(true),
            E::IsNotTrue(operand) => self.condition(operand)?.is(true).negated(),
            E::IsFalse(operand) => self.condition(operand)?.is(false),
            E::IsNotFalse(operand) => self.condition(operand)?.is(false).negated(),
            E::IsUnknown(operand) => Term::test(Operation::IsNull, [self.condition(operand)?]),
            E::IsNotUnknown(operand) => Term::test(Operation::IsNotNull, [self.condition(operand)?]),
            E::IsDistinctFrom(left, right) | E::IsNotDistinctFrom(left, right) => {
                let (left, right) = row(left).zip(row(right)).unwrap_or_else(|| (vec![left], vec![right]));
                same_width(left.len(), right.len())?;
                let tests = left.into_iter().zip(right).map(|(a, b)| self.applied(Operation::IsNotDistinct, [a, b]));
                unless(
                    &matches!(expr, E::IsDistinctFrom(..)),
                    Term::connected(Operation::And, tests.collect::<Result<_>>()?),
                )
            }
            E::Between { expr, negated, low, high } => {
                let (value, mut bounds) = (self.row_or_value(expr)?, Vec::new());
                for (symbol, bound) in [(">=", low), ("<=", high)] {
                    let bound = self.exprs(row(bound).unwrap_or_else(|| vec![bound]))?;
                    bounds.push(self.compare(value.clone(), symbol, bound)?);
                }
                unless(negated, Term::connected(Operation::And, bounds))
            }
            E::InList { expr, list, negated } if row(expr).is_some() => {
                let fields = self.row_or_value(expr)?;
                let tests = list.iter().map(|item| self.compare_row(fields.clone(), "=", item));
                unless(negated, Term::connected(Operation::Or, tests.collect::<Result<_>>()?))
            }
            E::InList { expr, list, negated } => {
                unless(negated, self.applied(Operation::In, [&**expr].into_iter().chain(list))?)
            }
            E::Like { negated, any, expr: text, pattern, escape_char }
            | E::ILike { negated, any, expr: text, pattern, escape_char } => {
                let symbol = if let E::Like { .. } = expr { "~~" } else { "~~*" };
                // sqlparser takes ALL for a function here.
                let all = only_argument(pattern, "all");
                match (*any || all.is_some(), escape_char) {
                    (false, None) => {
                        unless(negated, self.applied(Operation::Operator(symbol.to_owned()), [&**text, pattern])?)
                    }
                    (false, _) => unless(negated, self.matching(text, symbol, "like_escape", pattern, escape_char)?),
                    _ => self.quantified(
                        text,
                        &format!("{}{symbol}", if *negated { "!" } else { "" }),
                        *any,
                        all.unwrap_or(pattern),
                    )?,
                }
            }
            E::SimilarTo { negated, expr, pattern, escape_char } => {
                unless(negated, self.matching(expr, "~", "similar_to_escape", pattern, escape_char)?)
            }
            E::AnyOp { left, compare_op, right, .. } => self.quantified(left, &symbol(compare_op)?, true, right)?,
            E::AllOp { left, compare_op, right } => self.quantified(left, &symbol(compare_op)?, false, right)?,
            E::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            E::Array(array) => self.applied(Operation::Array, &array.elem)?,
            E::Tuple(fields) => self.applied(Operation::Function("row".to_owned()), fields)?,
            E::Subquery(query) => self.scalar_subquery(query)?,
            E::Exists { subquery, negated } => unless(negated, self.exists(subquery)?),
            E::InSubquery { expr, subquery, negated } => unless(negated, self.any_of(expr, "=", true, subquery)?),
            E::Function(call) => self.call(call)?,
            _ if let Some(form) = XmlForm::of(expr) => self.xml(form)?,
            _ => self.keyword_call(expr)?,
        })
    }

    pub(super) fn applied(
        &mut self,
        operation: Operation,
        operands: impl IntoIterator<Item = &'a ast::Expr>,
    ) -> Result<Term> {
        let operands = self.exprs(operands)?;
        self.operation(operation, operands)
    }

    fn case(
        &mut self,
        operand: Option<&'a ast::Expr>,
        branches: &'a [ast::CaseWhen],
        otherwise: Option<&'a ast::Expr>,
    ) -> Result<Term> {
        let operand = operand.map(|operand| self.repeatable(operand)).transpose()?;
        let operand = operand.map(|operand| self.settle(operand, Type::Text)).transpose()?;
        let (before, mut parts) = (self.level().guards.len(), Vec::new());
        for branch in branches {
            let condition = match (&operand, self.expr(&branch.condition)?) {
                (Some(operand), value) => self.operation(Comparison::Equal.into(), vec![operand.clone(), value])?,
                (None, condition) => self.coerce(condition, Type::Bool)?,
            };
            self.level().guards.push(condition.clone());
            parts.extend([condition.clone(), self.expr(&branch.result)?]);
            self.level().guards.pop();
            self.level().guards.push(condition.is(true).negated());
        }
        parts.push(otherwise.map_or(Ok(Term::null()), |result| self.expr(result))?);
        self.level().guards.truncate(before);
        self.operation(Operation::Case, parts)
    }

    /// `prepare` is the function that makes of the pattern one for the operator.
    fn matching(
        &mut self,
        text: &'a ast::Expr,
        symbol: &str,
        prepare: &str,
        pattern: &'a ast::Expr,
        escape: &Option<ast::ValueWithSpan>,
    ) -> Result<Term> {
        let (text, mut operands) = (self.expr(text)?, vec![self.expr(pattern)?]);
        operands.extend(escape.as_ref().map(|escape| self.constant(&escape.value)).transpose()?);
        let pattern = self.operation(Operation::Function(prepare.to_owned()), operands)?;
        self.operation(Operation::Operator(symbol.to_owned()), vec![text, pattern])
    }

    fn quantified(&mut self, value: &'a ast::Expr, symbol: &str, any: bool, set: &'a ast::Expr) -> Result<Term> {
        match set {
            ast::Expr::Subquery(query) => self.any_of(value, symbol, any, query),
            ast::Expr::Nested(inner) if let ast::Expr::Subquery(_) = **inner => {
                self.quantified(value, symbol, any, inner)
            }
            _ => self
                .applied(Operation::Quantified(format!("{symbol} {}", if any { "ANY" } else { "ALL" })), [value, set]),
        }
    }

    fn subscripted(&mut self, root: &'a ast::Expr, chain: &'a [AccessExpr]) -> Result<Term> {
        let names = chain.iter().map_while(|step| match step {
            AccessExpr::Dot(ast::Expr::Identifier(name)) => Some(fold(name)),
            _ => None,
        });
        let (value, subscripts) = match root {
            ast::Expr::Identifier(first) => {
                let mut table: Vec<_> = [fold(first)].into_iter().chain(names).collect();
                let name = table.pop().unwrap_or_default();
                (self.column(&table, &name)?, &chain[table.len()..])
            }
            _ => match (self.expr(root)?, chain) {
                (record, [AccessExpr::Dot(ast::Expr::Identifier(name)), rest @ ..]) => {
                    (self.field(&record, &fold(name))?, rest)
                }
                other => other,
            },
        };
        if subscripts.is_empty() {
            return Ok(value);
        }
        let slices = subscripts.iter().any(|step| matches!(step, AccessExpr::Subscript(Subscript::Slice { .. })));
        let mut operands = vec![value];
        for step in subscripts {
            let bounds = match step {
                AccessExpr::Subscript(Subscript::Index { index }) if !slices => vec![(Some(index), 0)],
                AccessExpr::Subscript(Subscript::Index { index }) => vec![(None, 1), (Some(index), 0)],
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
                    vec![(lower_bound.as_ref(), i32::MIN), (upper_bound.as_ref(), i32::MAX)]
                }
                _ => return Err(refusal("field selection")),
            };
            for (bound, default) in bounds {
                operands.push(
                    bound.map_or(Term::constant(&Value::Int(default.into()), Type::Int4), |bound| self.expr(bound))?,
                );
            }
        }
        self.operation(if slices { Operation::Slice } else { Operation::Subscript }, operands)
    }
}

/// The operands of a chain of one operator, which generated SQL makes too long to recurse along.
pub fn chain<'e>(expr: &'e ast::Expr, operator: &BinaryOperator) -> Vec<&'e ast::Expr> {
    let (mut parts, mut pending) = (Vec::new(), vec![expr]);
    while let Some(expr) = pending.pop() {
        match expr {
            ast::Expr::BinaryOp { left, op, right } if op == operator => pending.extend([&**right, &**left]),
            _ => parts.push(expr),
        }
    }
    parts
}

pub fn symbol(operator: &impl ToString) -> Result<String> {
    let symbol = operator.to_string();
    let plain = symbol.bytes().all(|byte| b"+-*/<>=~!@#%^&|?".contains(&byte));
    if plain { Ok(symbol) } else { Err(refusal(format_args!("the operator {symbol}"))) }
}
