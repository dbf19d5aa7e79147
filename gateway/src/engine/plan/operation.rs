//! Builds the engine's own form of an operation. The binder does so to learn its type, and `run` to compute it.

use datafusion::logical_expr::{Expr, Operator, binary_expr, ident, lit};
use fedgate_api::types::{Alias, Type};
use fedgate_api::{Collation, Operation, Result};

use super::{Form, Planner, Term};
use crate::engine::ops::cast::Coercion;
use crate::engine::ops::compare::{choose, compare, equality_keys, null_tested};
use crate::engine::ops::function::Function;
use crate::engine::ops::{self, Derivation, Typed, no_variant};
use crate::engine::refusal;

impl Planner<'_> {
    /// The term as an operand of which only the type, the collation and a constant value count.
    pub fn stand_in(&self, term: &Term) -> Typed {
        let typed = match &term.form {
            Form::Literal(text) => Typed::literal(text.clone()),
            Form::Constant(constant) => Typed::new(lit(constant.clone()), term.ty),
            _ => Typed::new(ident("operand"), term.ty),
        };
        Typed { collation: self.fallback(term.ty, term.collation.clone()), ..typed }
    }

    /// The error is 0A000 if the engine cannot compute it exactly.
    pub fn build(&self, operation: &Operation, operands: Vec<Typed>) -> Result<Typed> {
        let zone = &self.context.settings.zone;
        let condition = |operand: &Typed| operand.clone().coerce(Type::Bool, zone).map(|typed| typed.expr);
        let tested = |operand: &Typed| operand.clone().settle(Type::Text, zone).map(null_tested);
        let named = |name: &str, kind: &str| {
            let found = ops::apply(name, &operands, zone)?;
            found.ok_or_else(|| no_variant(&format!("{kind}{name}"), &operands.iter().collect::<Vec<_>>()))
        };
        Ok(match (operation, &operands[..]) {
            (_, [left, right]) if let Some(comparison) = operation.comparison() => {
                compare(left.clone(), comparison, right.clone(), zone)?
            }
            (Operation::Function(name), _) => match self.system_function(name, &operands)? {
                Some(value) => value,
                None => named(name, "function ")?,
            },
            (Operation::Operator(name) | Operation::Quantified(name), _) => named(name, "operator ")?,
            (Operation::Cast(ty), [only]) => only.clone().cast(*ty, Coercion::Explicit, zone)?,
            (Operation::CastTo(name), [only]) if let Some(alias) = Alias::from_name(name) => {
                self.to_alias(alias, only)?
            }
            (Operation::CastTo(name), _) => named(&format!("::{name}"), "the cast ")?,
            (Operation::Collate(name), [only]) if only.ty.is_string() => {
                let collation = Derivation::Explicit(if name == "default" {
                    self.collation.clone()
                } else {
                    named_collation(name)?
                });
                Typed { collation, ..only.clone().settle(Type::Text, zone)? }
            }
            (Operation::And | Operation::Or, parts) => {
                let operator = if *operation == Operation::And { Operator::And } else { Operator::Or };
                Typed::boolean(balanced(parts.iter().map(condition).collect::<Result<_>>()?, operator))
            }
            (Operation::Not, [only]) => Typed::boolean(!condition(only)?),
            (Operation::IsNull, [only]) => Typed::boolean(tested(only)?.is_null()),
            (Operation::IsNotNull, [only]) => Typed::boolean(tested(only)?.is_not_null()),
            (Operation::Is(true), [only]) => Typed::boolean(condition(only)?.is_true()),
            (Operation::Is(false), [only]) => Typed::boolean(condition(only)?.is_false()),
            (Operation::IsNotDistinct, _) => {
                let mut keys = equality_keys(operands, zone)?;
                Typed::boolean(binary_expr(keys.remove(0), Operator::IsNotDistinctFrom, keys.remove(0)))
            }
            (Operation::In, [_, list @ ..]) => {
                // DataFusion takes the list for constant if it gives scalars on no rows, as CASE and outer columns do.
                let (varying, mut operands) = (list.iter().position(|item| item.expr.as_literal().is_none()), operands);
                if let Some(item) = varying.map(|place| &mut operands[place + 1]) {
                    let same = Function::new("per_row", item.ty, |a| Ok(a[0].clone().into_owned()));
                    *item = item.with_expr(same.with_kernel(|a| Some(a[0].clone())).call([item.clone()]).expr);
                }
                let mut keys = equality_keys(operands, zone)?;
                Typed::boolean(keys.remove(0).in_list(keys, false))
            }
            (Operation::Case, [branches @ .., otherwise]) => {
                let branch = |[test, result]: &[Typed; 2]| Ok((condition(test)?, result.clone()));
                let branches = branches.as_chunks().0.iter().map(branch).collect::<Result<_>>()?;
                choose("CASE", branches, otherwise.clone(), zone)?
            }
            (Operation::Array, _) => named("array", "")?,
            (Operation::Subscript, _) => named("[]", "the subscript ")?,
            (Operation::Slice, _) => named("[:]", "the slice ")?,
            // No source could supply it. That matters only for a value that is not NULL.
            (Operation::BinaryForm, [only]) => {
                let error = refusal(format_args!("the binary form of {}", only.ty));
                Function::new("binary", Type::Bytea, move |_| Err(error.clone())).call([only.clone()])
            }
            _ => return Err(no_variant(&format!("{operation:?}"), &operands.iter().collect::<Vec<_>>())),
        })
    }
}

/// Generated SQL has very long chains, and DataFusion recurses along them.
fn balanced(mut parts: Vec<Expr>, operator: Operator) -> Expr {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let second_half = parts.split_off(parts.len() / 2);
    binary_expr(balanced(parts, operator), operator, balanced(second_half, operator))
}

fn named_collation(name: &str) -> Result<Collation> {
    match (name, name.strip_suffix("-x-icu")) {
        ("C" | "POSIX" | "ucs_basic", _) => Ok(Collation::Bytes),
        (_, Some(locale)) => Ok(Collation::Icu(locale.to_owned())),
        _ if name.contains('.') => Ok(Collation::Libc(name.to_owned())),
        _ if name.len() == "en_US".len() && name.contains('_') => Ok(Collation::Libc(format!("{name}.utf8"))),
        _ => Err(refusal(format_args!("the collation \"{name}\""))),
    }
}
