//! Expressions as the query wrote them, with their names resolved and their types known.

use std::collections::BTreeSet;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use fedgate_api::types::{Type, Value};
use fedgate_api::{Comparison, Operation, Result};

use super::ColumnId;
use crate::engine::ops::keys::{Keys, Purpose};
use crate::engine::ops::{Derivation, Typed, constant_value};

/// Each call may give another value, or has an effect.
const VOLATILE: &[&str] = &[
    "clock_timestamp",
    "gen_random_uuid",
    "pg_cancel_backend",
    "pg_sleep",
    "pg_terminate_backend",
    "random",
    "set_config",
    "timeofday",
];
/// What is in the name of each function that can make a value of NULL.
const TAKES_NULL: &[&str] = &[
    "_build_",
    "_lax",
    "_to_",
    "array",
    "coalesce",
    "collation",
    "concat",
    "enum",
    "escape",
    "format",
    "greatest",
    "least",
    "null",
    "overlaps",
    "populate",
    "range",
    "record",
    "row",
    "set_config",
    "typeof",
    "xml",
];
const NEVER_FAILS: &[&str] = &["coalesce", "greatest", "least", "length", "lower", "nullif", "upper"];

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub form: Form,
    pub ty: Type,
    pub collation: Derivation,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Column(ColumnId),
    Constant(ScalarValue),
    /// A quoted constant or NULL, whose type the operation around it decides.
    Literal(Option<String>),
    /// One whose type is still open. The binder leaves none.
    Parameter(usize),
    Operation {
        operation: Operation,
        operands: Vec<Term>,
        /// Whether the engine can compute it. If not, its type is what a source said.
        local: bool,
    },
}

impl Term {
    pub fn new(form: Form, ty: Type) -> Self {
        Self { form, ty, collation: Derivation::None }
    }

    pub fn constant(value: &Value, ty: Type) -> Result<Self> {
        let constant = Typed::constant(value, ty)?.expr.as_literal().cloned();
        Ok(Self::new(Form::Constant(constant.ok_or_else(|| ty.mismatch())?), ty))
    }

    pub fn null() -> Self {
        Self::new(Form::Literal(None), Type::Text)
    }

    pub fn truth(truth: bool) -> Self {
        Self::new(Form::Constant(truth.into()), Type::Bool)
    }

    pub fn bigint(number: i64) -> Self {
        Self::new(Form::Constant(number.into()), Type::Int8)
    }

    /// For operands that the engine is known to take.
    pub fn known(operation: Operation, operands: Vec<Self>, ty: Type) -> Self {
        Self::new(Form::Operation { operation, operands, local: true }, ty)
    }

    pub fn test(operation: impl Into<Operation>, operands: impl Into<Vec<Self>>) -> Self {
        Self::known(operation.into(), operands.into(), Type::Bool)
    }

    /// AND or OR of any number of conditions.
    pub fn connected(operation: Operation, mut parts: Vec<Self>) -> Self {
        match parts.len() {
            0 => Self::truth(operation == Operation::And),
            1 => parts.remove(0),
            _ => Self::test(operation, parts),
        }
    }

    pub fn negated(self) -> Self {
        Self::test(Operation::Not, [self])
    }

    pub fn is(self, truth: bool) -> Self {
        Self::test(Operation::Is(truth), [self])
    }

    /// For a cast that the engine is known to have.
    pub fn cast(self, ty: Type) -> Self {
        Self::known(Operation::Cast(ty), vec![self], ty)
    }

    /// A count, with another in the place of NULL.
    pub fn or_count(self, otherwise: i64) -> Self {
        Self::known(Operation::Function("coalesce".to_owned()), vec![self, Self::bigint(otherwise)], Type::Int8)
    }

    /// The term where the condition holds, and elsewhere NULL without computing it.
    pub fn only_if(self, condition: Option<Self>) -> Self {
        let (Some(condition), collation, ty) = (condition, self.collation.clone(), self.ty) else { return self };
        Self { collation, ..Self::known(Operation::Case, vec![condition, self, Self::null()], ty) }
    }

    pub fn column(&self) -> Option<ColumnId> {
        if let Form::Column(id) = self.form { Some(id) } else { None }
    }

    pub fn value(&self) -> Option<Value<'static>> {
        if let Form::Constant(constant) = &self.form { constant_value(&lit(constant.clone())) } else { None }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.form, Form::Literal(_) | Form::Parameter(_))
    }

    pub fn operation(&self) -> Option<&Operation> {
        if let Form::Operation { operation, .. } = &self.form { Some(operation) } else { None }
    }

    pub fn operands(&self) -> &[Self] {
        if let Form::Operation { operands, .. } = &self.form { operands } else { &[] }
    }

    pub fn operands_mut(&mut self) -> &mut [Self] {
        if let Form::Operation { operands, .. } = &mut self.form { operands } else { &mut [] }
    }

    /// The sides of an equality that the engine can test.
    pub fn equality(&self) -> Option<[&Self; 2]> {
        match &self.form {
            Form::Operation { operation, operands, local: true }
                if operation.comparison() == Some(Comparison::Equal) =>
            {
                operands.as_array().map(|sides: &[Self; 2]| sides.each_ref())
            }
            _ => None,
        }
    }

    /// Itself and all its parts.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|term| pending.extend(term.operands())))
    }

    pub fn columns(&self) -> impl Iterator<Item = ColumnId> {
        self.parts().filter_map(Self::column)
    }

    pub fn reads_only(&self, columns: &BTreeSet<ColumnId>) -> bool {
        self.columns().all(|id| columns.contains(&id))
    }

    pub fn reads_any(&self, columns: &BTreeSet<ColumnId>) -> bool {
        self.columns().any(|id| columns.contains(&id))
    }

    /// The operands of a chain of AND, or of OR.
    pub fn split(self, by: &Operation) -> Vec<Self> {
        match self.form {
            Form::Operation { operation, operands, .. } if operation == *by => {
                operands.into_iter().flat_map(|part| part.split(by)).collect()
            }
            _ => vec![self],
        }
    }

    /// Replaces the outermost parts for which `replacement` has one. Each keeps its place's collation.
    pub fn replace(&mut self, replacement: &impl Fn(&Self) -> Option<Self>) {
        match replacement(self) {
            Some(new) => (self.form, self.ty) = (new.form, new.ty),
            None => self.operands_mut().iter_mut().for_each(|operand| operand.replace(replacement)),
        }
    }

    /// With each of those columns' definitions in its place.
    pub fn inlined(&self, definitions: &[(ColumnId, Self)]) -> Self {
        let mut term = self.clone();
        term.replace(&|part| {
            definitions.iter().find(|(id, _)| part.column() == Some(*id)).map(|found| found.1.clone())
        });
        term
    }

    /// Whether its values are identical if they are equal, as 1.0 and 1.00 are not.
    pub fn is_spelled_alike(&self) -> bool {
        matches!(Keys::new(self.ty, &self.collation, Purpose::Equality), Ok(None))
    }

    /// Whether it may be computed at more places than the query names it.
    pub fn is_repeatable(&self) -> bool {
        const MOST_PARTS: usize = 100;
        self.parts().nth(MOST_PARTS).is_none() && !self.is_volatile()
    }

    /// About what a copy takes.
    pub fn bytes(&self) -> usize {
        let held = |part: &Self| match &part.form {
            Form::Constant(constant) => constant.size(),
            Form::Literal(Some(text)) => text.len(),
            _ => 0,
        };
        self.parts().map(|part| size_of::<Self>() + held(part)).sum()
    }

    pub fn is_volatile(&self) -> bool {
        self.parts()
            .any(|part| matches!(part.operation(), Some(Operation::Function(name)) if VOLATILE.contains(&&**name)))
    }

    pub fn is_local(&self) -> bool {
        !self.parts().any(|part| matches!(part.form, Form::Operation { local: false, .. }))
    }

    /// Whether it may be computed for rows that the query would not compute it for: it neither fails nor is volatile.
    pub fn is_harmless(&self) -> bool {
        self.parts().all(|part| match part.operation() {
            Some(Operation::Function(name)) => NEVER_FAILS.contains(&&**name),
            Some(Operation::Operator(symbol)) if matches!(&**symbol, "+" | "-" | "*") => {
                matches!(part.ty, Type::Numeric(_))
            }
            Some(operation @ Operation::Operator(symbol)) => {
                operation.comparison().is_some() || (symbol.starts_with("~~") && part.operands()[1].is_open())
            }
            Some(Operation::Cast(ty)) => ty.is_string() || *ty == Type::NUMERIC && part.operands()[0].ty.is_integer(),
            Some(Operation::CastTo(_) | Operation::Array | Operation::Quantified(_)) => false,
            _ => true,
        })
    }

    /// Whether it is sure to be NULL where all of those columns are.
    pub fn is_null_without(&self, columns: &BTreeSet<ColumnId>) -> bool {
        let (operands, null) = (self.operands(), |operand: &Self| operand.is_null_without(columns));
        match self.operation() {
            None => self.column().is_some_and(|id| columns.contains(&id)),
            Some(Operation::Function(name)) => {
                !TAKES_NULL.iter().any(|mark| name.contains(mark)) && operands.iter().any(null)
            }
            Some(Operation::Operator(symbol)) => (symbol != "||" || self.ty.is_string()) && operands.iter().any(null),
            Some(Operation::And | Operation::Or) => operands.iter().all(null),
            Some(
                Operation::Cast(_)
                | Operation::CastTo(_)
                | Operation::Collate(_)
                | Operation::Not
                | Operation::In
                | Operation::Subscript
                | Operation::Slice
                | Operation::BinaryForm,
            ) => null(&operands[0]),
            _ => false,
        }
    }

    /// Whether, as a condition, it is sure not to hold where all of those columns are NULL.
    pub fn fails_without(&self, columns: &BTreeSet<ColumnId>) -> bool {
        match (self.operation(), self.operands()) {
            (Some(Operation::And), parts) => parts.iter().any(|part| part.fails_without(columns)),
            (Some(Operation::Or), parts) => parts.iter().all(|part| part.fails_without(columns)),
            (Some(Operation::IsNotNull | Operation::Is(_)), [only]) => only.is_null_without(columns),
            _ => self.is_null_without(columns),
        }
    }
}
