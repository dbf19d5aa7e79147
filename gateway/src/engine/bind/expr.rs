//! Expressions: names, constants and operators.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ExprSchema};
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use fedgate_api::types::{Numeric, Type, Value};
use fedgate_api::{Collation, Comparison, Error, Result, SqlState};

use super::{Binder, refuse_if};
use crate::compute::checkpoint;
use crate::engine::ops::cast::{Coercion, narrowed};
use crate::engine::ops::compare::{choose, compare, equality_keys, null_tested};
use crate::engine::ops::{Derivation, Typed, Untyped};
use crate::engine::short_circuit::count;
use crate::engine::{Planned, refusal};
use crate::sql::ast::{self, BinaryOperator, CastKind, UnaryOperator};
use crate::sql::{fold, function_name};

/// BETWEEN, COALESCE and the like repeat an operand, which nesting can make exponential.
const MAX_REPEATED_NODES: usize = 1000;
/// DataFusion's planning time grows with the cube of an expression's depth.
const MAX_DEPTH: usize = 128;

impl<'a> Binder<'a> {
    pub(super) fn condition(&mut self, expr: &'a ast::Expr) -> Result<Expr> {
        Ok(self.expr(expr)?.coerce(Type::Bool, self.zone)?.expr)
    }

    pub(super) fn expr(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        checkpoint()?;
        self.depth += 1;
        let value = self.node(expr);
        self.depth -= 1;
        value
    }

    /// Binds a chain of AND or of OR with `part`, as a balanced tree: generated SQL has very long ones.
    pub(super) fn chain(
        &mut self,
        expr: &'a ast::Expr,
        operator: &BinaryOperator,
        part: fn(&mut Self, &'a ast::Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        let (mut parts, mut pending) = (Vec::new(), vec![expr]);
        while let Some(expr) = pending.pop() {
            match expr {
                ast::Expr::BinaryOp { left, op, right } if op == operator => pending.extend([&**right, &**left]),
                _ => parts.push(part(self, expr)?),
            }
        }
        Ok(balanced(parts, if *operator == BinaryOperator::And { Operator::And } else { Operator::Or }))
    }

    fn node(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        use ast::Expr as E;
        let zone = self.zone;
        let unless = |negated: &bool, condition: Expr| Typed::boolean(if *negated { !condition } else { condition });
        Ok(match expr {
            E::Identifier(name) => match self.bare_word(name)? {
                Some(value) => value,
                None => self.column(&[], &fold(name))?,
            },
            E::CompoundIdentifier(parts) => {
                let mut table: Vec<_> = parts.iter().map(fold).collect();
                let name = table.pop().unwrap_or_default();
                self.column(&table, &name)?
            }
            E::Nested(inner) => self.expr(inner)?,
            E::Value(value) => self.constant(&value.value)?,
            E::TypedString(typed) => {
                // Unlike in a cast, `char` without a length has no limit here.
                let ty = if matches!(typed.data_type, ast::DataType::Char(None)) {
                    Type::Char(None)
                } else {
                    named_type(&typed.data_type)?
                };
                self.constant(&typed.value.value)?.cast(ty, Coercion::Explicit, zone)?
            }
            E::Interval(interval) => self.interval(interval)?,
            E::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, format: None, array: false } => {
                let value = self.expr(expr)?;
                match named_type(data_type) {
                    Ok(ty) => value.cast(ty, Coercion::Explicit, zone)?,
                    Err(_) => self.apply(&format!("::{}", data_type.to_string().to_ascii_lowercase()), &[value])?,
                }
            }
            E::Collate { expr, collation } => {
                let collation = Derivation::Explicit(named_collation(&function_name(collation)?)?);
                let text = self.expr(expr)?.settle(Type::Text, zone)?;
                refuse_if(!text.ty.is_string(), "COLLATE on anything but text")?;
                Typed { collation, ..text }
            }
            E::UnaryOp { op, expr } => self.unary(op, expr)?,
            E::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                Typed::boolean(self.chain(expr, op, Self::condition)?)
            }
            E::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            E::IsNull(operand) => Typed::boolean(null_tested(self.expr(operand)?.settle(Type::Text, zone)?).is_null()),
            E::IsNotNull(operand) => {
                Typed::boolean(null_tested(self.expr(operand)?.settle(Type::Text, zone)?).is_not_null())
            }
            E::IsTrue(operand) => Typed::boolean(self.condition(operand)?.is_true()),
            E::IsNotTrue(operand) => Typed::boolean(self.condition(operand)?.is_not_true()),
            E::IsFalse(operand) => Typed::boolean(self.condition(operand)?.is_false()),
            E::IsNotFalse(operand) => Typed::boolean(self.condition(operand)?.is_not_false()),
            E::IsUnknown(operand) => Typed::boolean(self.condition(operand)?.is_null()),
            E::IsNotUnknown(operand) => Typed::boolean(self.condition(operand)?.is_not_null()),
            E::IsDistinctFrom(left, right) | E::IsNotDistinctFrom(left, right) => {
                let operator = if matches!(expr, E::IsDistinctFrom(..)) {
                    Operator::IsDistinctFrom
                } else {
                    Operator::IsNotDistinctFrom
                };
                let mut keys = equality_keys(vec![self.expr(left)?, self.expr(right)?], zone)?;
                Typed::boolean(binary_expr(keys.remove(0), operator, keys.remove(0)))
            }
            E::Between { expr, negated, low, high } => {
                let value = self.repeatable(expr)?;
                let above = compare(value.clone(), Comparison::GreaterOrEqual, self.expr(low)?, zone)?;
                unless(negated, above.expr.and(compare(value, Comparison::LessOrEqual, self.expr(high)?, zone)?.expr))
            }
            E::InList { expr, list, negated } => {
                let operands = std::iter::once(&**expr).chain(list).map(|operand| self.expr(operand));
                let mut keys = equality_keys(operands.collect::<Result<_>>()?, zone)?;
                Typed::boolean(keys.remove(0).in_list(keys, *negated))
            }
            E::Like { negated, any: false, expr: text, pattern, escape_char }
            | E::ILike { negated, any: false, expr: text, pattern, escape_char }
            | E::SimilarTo { negated, expr: text, pattern, escape_char } => {
                let (text, mut parts) = (self.expr(text)?, vec![self.expr(pattern)?]);
                parts.extend(escape_char.as_ref().map(|escape| self.constant(&escape.value)).transpose()?);
                let similar = matches!(expr, E::SimilarTo { .. });
                let pattern = match () {
                    () if similar => self.apply("similar_to_escape", &parts)?,
                    () if parts.len() > 1 => self.apply("like_escape", &parts)?,
                    () => parts.remove(0),
                };
                let name = if similar {
                    "~"
                } else if matches!(expr, E::ILike { .. }) {
                    "~~*"
                } else {
                    "~~"
                };
                unless(negated, self.apply(name, &[text, pattern])?.expr)
            }
            E::Case { operand, conditions, else_result, .. } => {
                let operand = operand.as_deref().map(|operand| self.repeatable(operand)).transpose()?;
                let mut branches = Vec::new();
                for branch in conditions {
                    let condition = match &operand {
                        Some(operand) => {
                            compare(operand.clone(), Comparison::Equal, self.expr(&branch.condition)?, zone)?.expr
                        }
                        None => self.condition(&branch.condition)?,
                    };
                    branches.push((condition, self.expr(&branch.result)?));
                }
                let otherwise = else_result.as_deref().map_or(Ok(Typed::literal(None)), |result| self.expr(result))?;
                choose("CASE", branches, otherwise, zone)?
            }
            E::Subquery(query) => self.scalar_subquery(query)?,
            E::Exists { subquery, negated } => unless(negated, self.exists(subquery)?),
            E::InSubquery { expr, subquery, negated } => unless(negated, self.in_subquery(expr, subquery)?),
            E::Function(call) => self.call(call)?,
            _ => self.special_call(expr)?,
        })
    }

    /// Binds an operand that the plan will hold more than once.
    pub(super) fn repeatable(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        let value = self.expr(expr)?;
        if count(&value.expr, |_| true) > MAX_REPEATED_NODES { Err(too_deep()) } else { Ok(value) }
    }

    fn column(&mut self, table: &[String], name: &str) -> Result<Typed> {
        let mut table_seen = false;
        for (distance, level) in self.levels.iter().rev().enumerate() {
            let reachable =
                |field: &&super::Field| if table.is_empty() { !field.merged } else { field.table.ends_with(table) };
            table_seen = !table.is_empty() && level.fields.iter().any(|field| reachable(&field));
            let mut found = level.fields.iter().filter(reachable).filter(|field| field.name == name);
            match (found.next(), found.next(), distance) {
                (Some(_), Some(_), _) => {
                    return Err(Error::new(
                        SqlState::AMBIGUOUS_COLUMN,
                        format!("column reference \"{name}\" is ambiguous"),
                    )
                    .with_hint("Put its table's alias before it."));
                }
                (Some(field), None, 0) => return Ok(field.value.clone()),
                (Some(field), None, 1) => return outer_reference(&field.value, &level.schema),
                (Some(_), ..) => return Err(refusal("a reference to a query two or more levels out")),
                (None, ..) if table_seen => break,
                (None, ..) => {}
            }
        }
        let is_table =
            |level: &super::Level| level.fields.iter().any(|field| field.table.last().is_some_and(|last| last == name));
        match table {
            [] if self.levels.iter().any(is_table) => Err(refusal("a whole-row reference")),
            [_, ..] if !table_seen => Err(missing_table(table)),
            _ => Err(Error::new(SqlState::UNDEFINED_COLUMN, format!("column \"{name}\" does not exist"))
                .with_hint("Check the name. If the remote table has changed, run ALTER NICKNAME ... REFRESH.")),
        }
    }

    fn constant(&self, value: &ast::Value) -> Result<Typed> {
        use ast::Value as V;
        match value {
            V::Null => Ok(Typed::literal(None)),
            V::Boolean(truth) => Ok(Typed::boolean(lit(*truth))),
            V::Number(digits, false) => number(digits),
            V::SingleQuotedString(text) | V::EscapedStringLiteral(text) | V::UnicodeStringLiteral(text) => {
                Ok(Typed::literal(Some(Type::utf8(text.as_bytes())?.to_owned())))
            }
            V::DollarQuotedString(quoted) => Ok(Typed::literal(Some(quoted.value.clone()))),
            V::Placeholder(mark) => {
                let index = mark.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
                let slot = index.and_then(|index| self.parameters.get(index));
                let slot = slot.ok_or_else(|| {
                    Error::new(SqlState::UNDEFINED_PARAMETER, format!("there is no parameter {mark}"))
                })?;
                let open = Typed { untyped: Some(Untyped::Parameter(slot.clone())), ..Typed::literal(None) };
                slot.1.get().map_or(Ok(open.clone()), |ty| open.coerce(*ty, self.zone))
            }
            _ => Err(refusal(format_args!("the constant {value}"))),
        }
    }

    fn interval(&mut self, interval: &'a ast::Interval) -> Result<Typed> {
        let (text, value) = (interval.to_string().to_ascii_lowercase(), self.expr(&interval.value)?);
        match text.rsplit_once('\'') {
            Some((_, "")) => value.coerce(Type::Interval, self.zone),
            Some((_, fields)) => self.apply(&format!("::interval{fields}"), &[value]),
            None => Err(refusal(format_args!("the constant {interval}"))),
        }
    }

    fn unary(&mut self, operator: &UnaryOperator, operand: &'a ast::Expr) -> Result<Typed> {
        match (operator, operand) {
            (UnaryOperator::Not, _) => Ok(Typed::boolean(!self.condition(operand)?)),
            // The sign is part of the constant, which makes -2147483648 an integer.
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, false), .. }),
            ) => number(&format!("-{digits}")),
            _ => {
                let operand = self.expr(operand)?;
                self.apply(&operator.to_string(), &[operand])
            }
        }
    }

    fn binary(&mut self, left: &'a ast::Expr, operator: &BinaryOperator, right: &'a ast::Expr) -> Result<Typed> {
        use BinaryOperator as B;
        let (left, right, zone) = (self.expr(left)?, self.expr(right)?, self.zone);
        match operator {
            B::Eq => compare(left, Comparison::Equal, right, zone),
            B::NotEq => compare(left, Comparison::NotEqual, right, zone),
            B::Lt => compare(left, Comparison::Less, right, zone),
            B::LtEq => compare(left, Comparison::LessOrEqual, right, zone),
            B::Gt => compare(left, Comparison::Greater, right, zone),
            B::GtEq => compare(left, Comparison::GreaterOrEqual, right, zone),
            _ => self.apply(&operator.to_string(), &[left, right]),
        }
    }
}

fn balanced(mut parts: Vec<Expr>, operator: Operator) -> Expr {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let second_half = parts.split_off(parts.len() / 2);
    binary_expr(balanced(parts, operator), operator, balanced(second_half, operator))
}

fn too_deep() -> Error {
    Error::new(SqlState::TOO_COMPLEX, "an expression is nested too deeply")
        .with_hint("Compute its inner part in a subquery.")
}

/// The value as a subquery sees it.
pub fn outer_reference(value: &Typed, schema: &DFSchema) -> Result<Typed> {
    let outer = value.expr.clone().transform_up(|expr| {
        Ok(match expr {
            Expr::Column(column) => {
                Transformed::yes(Expr::OuterReferenceColumn(schema.field_from_column(&column)?.clone(), column))
            }
            other => Transformed::no(other),
        })
    });
    Ok(value.with_expr(outer.planned()?.data))
}

pub fn missing_table(table: &[String]) -> Error {
    Error::new(SqlState::UNDEFINED_TABLE, format!("missing FROM-clause entry for table \"{}\"", table.join(".")))
}

fn number(digits: &str) -> Result<Typed> {
    match digits.parse::<i64>() {
        Ok(number) => {
            Typed::constant(&Value::Int(number), if i32::try_from(number).is_ok() { Type::Int4 } else { Type::Int8 })
        }
        Err(_) => narrowed(Typed::constant(&Numeric::parse(digits)?.to_value(Type::NUMERIC)?, Type::NUMERIC)?),
    }
}

fn named_type(data_type: &ast::DataType) -> Result<Type> {
    let name = data_type.to_string();
    Type::from_name(name.strip_prefix("pg_catalog.").unwrap_or(&name))
        .ok_or_else(|| refusal(format_args!("a cast to {}", name.to_ascii_lowercase())))
}

fn named_collation(name: &str) -> Result<Collation> {
    match (name, name.strip_suffix("-x-icu")) {
        ("C" | "POSIX", _) => Ok(Collation::Bytes),
        (_, Some(locale)) => Ok(Collation::Icu(locale.to_owned())),
        _ if name.contains('.') => Ok(Collation::Libc(name.to_owned())),
        _ => Err(refusal(format_args!("the collation \"{name}\""))),
    }
}
