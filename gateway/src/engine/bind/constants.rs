//! Constants, parameters, and casts to a type by its name.

use fedgate_api::types::{Alias, Numeric, Type, Value};
use fedgate_api::{Error, Operation, Result, SqlState};

use super::Binder;
use crate::engine::ops::Typed;
use crate::engine::ops::cast::{Coercion, narrowed};
use crate::engine::plan::{Form, Term};
use crate::engine::refusal;
use crate::relay::allowed;
use crate::sql::ast;

impl<'a> Binder<'_, 'a> {
    /// The elements of `ARRAY[...]` take their type from a cast of it.
    pub(super) fn cast_operand(&mut self, expr: &'a ast::Expr, to: &ast::DataType) -> Result<Term> {
        let (ast::Expr::Array(array), Some(element)) = (expr, Type::element_name(&to.to_string()).map(str::to_owned))
        else {
            return self.expr(expr);
        };
        let cast = |item: &'a ast::Expr| match self.cast_operand(item, to)? {
            term if term.ty.element().is_some() => Ok(term),
            term => self.named_cast(term, &element),
        };
        let elements: Vec<_> = array.elem.iter().map(cast).collect::<Result<_>>()?;
        if elements.is_empty() {
            self.named_cast(literal("{}"), &to.to_string())
        } else {
            self.operation(Operation::Array, elements)
        }
    }

    pub(super) fn named_cast(&mut self, term: Term, spelling: &str) -> Result<Term> {
        // Within its schema, the name is no keyword.
        let spelling = spelling.to_ascii_lowercase().replace("pg_catalog.char", "\"char\"");
        let name = spelling.strip_prefix("pg_catalog.").unwrap_or(&spelling);
        // The spelling goes to a source as it is, and the parser drops the quotes around a modifier.
        let (before, rest) = name.split_once('(').unwrap_or((name, ")"));
        let only = |text: &str, others: &[u8]| text.bytes().all(|byte| byte.is_ascii_digit() || others.contains(&byte));
        let words = |text| only(text, b"abcdefghijklmnopqrstuvwxyz []");
        let plain =
            words(before) && rest.split_once(')').is_some_and(|(list, after)| only(list, b", ") && words(after));
        match Type::from_name(name) {
            Some(ty) => self.cast(term, ty, Coercion::Explicit),
            None if Alias::from_name(name).is_some() => self.operation(Operation::CastTo(name.to_owned()), vec![term]),
            None if plain && name.split([' ', '(', '[']).next().is_some_and(allowed::type_name) => {
                self.operation(Operation::CastTo(name.to_owned()), vec![term])
            }
            None => Err(refusal(format_args!("a cast to {name}"))),
        }
    }

    pub(super) fn constant(&mut self, value: &ast::Value) -> Result<Term> {
        use ast::Value as V;
        match value {
            V::Null => Ok(Term::null()),
            V::Boolean(truth) => Ok(Term::truth(*truth)),
            V::Number(digits, false) => number(digits),
            V::SingleQuotedString(text) | V::EscapedStringLiteral(text) | V::UnicodeStringLiteral(text) => {
                Type::utf8(text.as_bytes()).map(literal)
            }
            V::DollarQuotedString(quoted) => Ok(literal(&quoted.value)),
            V::Placeholder(mark) => {
                let index = mark.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
                let index = index.filter(|index| *index < self.parameters.len()).ok_or_else(|| {
                    Error::new(SqlState::UNDEFINED_PARAMETER, format!("there is no parameter {mark}"))
                })?;
                let mut open = Term::new(Form::Parameter(index), Type::Text);
                if self.parameters[index].1.get().is_some() {
                    self.close_parameter(&mut open)?;
                }
                Ok(open)
            }
            _ => Err(refusal(format_args!("the constant {value}"))),
        }
    }
}

pub fn literal(text: &str) -> Term {
    Term::new(Form::Literal(Some(text.to_owned())), Type::Text)
}

pub fn number(digits: &str) -> Result<Term> {
    let Ok(number) = digits.parse::<i64>() else {
        let typed = narrowed(Typed::constant(&Numeric::parse(digits)?.to_value(Type::NUMERIC)?, Type::NUMERIC)?)?;
        return Term::constant(&typed.value().ok_or_else(|| typed.ty.mismatch())?, typed.ty);
    };
    Term::constant(&Value::Int(number), if i32::try_from(number).is_ok() { Type::Int4 } else { Type::Int8 })
}
