//! The operations that the engine knows, each with PostgreSQL's result type, value and errors. This is the allow-list:
//! what is not here is refused.

pub mod aggregate;
pub mod arithmetic;
pub mod cast;
mod collation;
pub mod compare;
pub mod dates;
mod format;
pub mod function;
mod kernels;
pub mod keys;
mod letters;
pub mod numbers;
mod operands;
pub mod sets;
pub mod strings;
pub mod structured;
pub mod xml;

use std::sync::{Arc, OnceLock};

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use fedgate_api::types::{ColumnBuilder, ColumnReader, Type, Value, Zone};
use fedgate_api::{Collation, Error, Parameter, Result, SqlState};

use super::Planned;

/// A function or an operator, by the name under which PostgreSQL has it. `None` if the engine has no such variant.
///
/// What SQL spells otherwise comes as `array` for `ARRAY[...]`, `[]` for subscripts, `[:]` for a slice, `= ANY` and the
/// like over an array, and `::` before the name of a type that [`Type::from_name`] does not read.
pub fn apply(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    if name == sets::RECORD {
        return Ok(Some(sets::record(operands, zone)));
    }
    let operands = &*cast::without_vectors(operands, zone)?;
    let families =
        [structured::function, compare::function, numbers::function, strings::function, dates::function, xml::function];
    families.iter().find_map(|family| family(name, operands, zone).transpose()).transpose()
}

/// An expression and what PostgreSQL knows of it. Its Arrow type is always `ty.arrow()`.
#[derive(Clone)]
pub struct Typed {
    pub expr: Expr,
    pub ty: Type,
    pub collation: Derivation,
    /// Set while the type is still open. Until a cast settles it, the expression stands as text.
    pub untyped: Option<Untyped>,
}

#[derive(Clone)]
pub enum Untyped {
    /// A quoted constant, or NULL.
    Literal(Option<String>),
    /// With the type that its first use gave it.
    Parameter(Arc<(Parameter, OnceLock<Type>)>),
}

/// Where the collation of a string comes from. Later variants win over earlier ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Derivation {
    #[default]
    None,
    /// The statement's, for text that comes from no column.
    Fallback(Collation),
    /// A column's that is also its database's.
    Database(Collation),
    Column(Collation),
    Conflict,
    Explicit(Collation),
}

impl Typed {
    pub fn new(expr: Expr, ty: Type) -> Self {
        Self { expr, ty, collation: Derivation::None, untyped: None }
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, Type::Bool)
    }

    pub fn constant(value: &Value, ty: Type) -> Result<Self> {
        let mut column = ColumnBuilder::new(ty);
        column.push(value)?;
        Ok(Self::new(lit(ScalarValue::try_from_array(&column.finish(), 0).planned()?), ty))
    }

    pub fn text(text: &str) -> Self {
        Self::new(lit(text), Type::Text)
    }

    pub fn literal(text: Option<String>) -> Self {
        Self { untyped: Some(Untyped::Literal(text.clone())), ..Self::new(lit(ScalarValue::Utf8(text)), Type::Text) }
    }

    /// Another expression for the same value, such as the column that it was computed into.
    pub fn with_expr(&self, expr: Expr) -> Self {
        Self { expr, ty: self.ty, collation: self.collation.clone(), untyped: None }
    }

    pub fn value(&self) -> Option<Value<'static>> {
        constant_value(&self.expr)
    }
}

pub fn constant_value(expr: &Expr) -> Option<Value<'static>> {
    let array = expr.as_literal()?.to_array().ok()?;
    Some(ColumnReader::new(&array).ok()?.get(0).into_owned())
}

impl Derivation {
    pub fn of<'a>(operands: impl IntoIterator<Item = &'a Typed>) -> Self {
        operands.into_iter().fold(Self::None, |so_far, operand| match (so_far, &operand.collation) {
            (so_far, next) if so_far == *next || *next == Self::None => so_far,
            (Self::None | Self::Fallback(_), next) => next.clone(),
            (so_far, Self::Fallback(_)) => so_far,
            (Self::Explicit(_), Self::Explicit(_)) => Self::Conflict,
            (explicit @ Self::Explicit(_), _) => explicit,
            (_, explicit @ Self::Explicit(_)) => explicit.clone(),
            (Self::Database(_), own @ Self::Column(_)) => own.clone(),
            (own @ Self::Column(_), Self::Database(_)) => own,
            // Equality is refused under such a collation, and must stay so.
            (Self::Column(Collation::SourceOnly), _) | (_, Self::Column(Collation::SourceOnly)) => {
                Self::Column(Collation::SourceOnly)
            }
            _ => Self::Conflict,
        })
    }

    /// That of a function's result. An enum's labels pass only to an enum, and only a database's to or from `jsonb`.
    pub fn of_result(ty: Type, operands: &[Typed]) -> Self {
        let passes = |operand: &&Typed| match operand.collation {
            _ if (operand.ty == Type::Enum) != (ty == Type::Enum) => false,
            Self::Database(_) => true,
            _ => !ty.holds_jsonb() && !operand.ty.holds_jsonb(),
        };
        if ty.is_collatable() { Self::of(operands.iter().filter(passes)) } else { Self::None }
    }

    /// Fails if these are an enum's labels, and `label` is not among them.
    pub fn check_label(&self, label: &str) -> Result<()> {
        match self.settled() {
            Ok(Collation::Labels(labels)) if !labels.iter().any(|known| known == label) => {
                let message = format!("invalid input value for enum: \"{label}\"");
                Err(Error::new(SqlState::INVALID_TEXT, message).with_hint(keys::REFRESH))
            }
            _ => Ok(()),
        }
    }

    /// The collation by which to sort or to change case.
    pub fn settled(&self) -> Result<Collation> {
        match self {
            Self::None => Ok(Collation::Bytes),
            Self::Fallback(collation)
            | Self::Database(collation)
            | Self::Column(collation)
            | Self::Explicit(collation) => Ok(collation.clone()),
            Self::Conflict => {
                Err(Error::new(SqlState::INDETERMINATE_COLLATION, "the strings have different collations")
                    .with_hint("Choose one with a COLLATE clause, such as COLLATE \"C\"."))
            }
        }
    }
}

/// For operands that no variant of an operator or function takes here. PostgreSQL may have one, so it is a refusal.
pub fn no_variant(name: &str, operands: &[&Typed]) -> Error {
    let types: Vec<_> = operands.iter().map(|operand| operand.ty.unbounded().to_string()).collect();
    super::refusal(format_args!("{name} of ({})", types.join(", ")))
}
