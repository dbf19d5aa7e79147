//! Row values. The engine has no type for them, so their uses are taken apart into those of their fields.

use fedgate_api::types::Type;
use fedgate_api::{Error, Operation, Result, SqlState};

use super::constants::literal;
use super::{Binder, Field, refuse_if};
use crate::engine::ops::cast::Coercion;
use crate::engine::ops::keys::Purpose;
use crate::engine::plan::{Call, Term};
use crate::engine::refusal;
use crate::sql::{ast, fold, function_name};

impl<'a> Binder<'_, 'a> {
    /// The fields of a row, or else the one value.
    pub(super) fn row_or_value(&mut self, expr: &'a ast::Expr) -> Result<Vec<Term>> {
        row(expr).unwrap_or_else(|| vec![expr]).into_iter().map(|field| self.repeatable(field)).collect()
    }

    pub(super) fn compare_row(&mut self, left: Vec<Term>, symbol: &str, right: &'a ast::Expr) -> Result<Term> {
        match (right, row(right)) {
            (ast::Expr::Subquery(query), _) => self.compare_with_subquery(left, symbol, query),
            (_, Some(_)) => self.row_or_value(right).and_then(|right| self.compare(left, symbol, right)),
            _ => Err(refusal("comparing a row with a value")),
        }
    }

    /// Rows are ordered by the first field in which they differ.
    pub(super) fn compare(&mut self, left: Vec<Term>, symbol: &str, right: Vec<Term>) -> Result<Term> {
        same_width(left.len(), right.len())?;
        let mut test = |symbol: &str, (a, b): &(Term, Term)| {
            self.operation(Operation::Operator(symbol.to_owned()), vec![a.clone(), b.clone()])
        };
        let pairs: Vec<_> = left.into_iter().zip(right).collect();
        match (symbol, &pairs[..]) {
            (_, [only]) => test(symbol, only),
            ("=" | "<>", _) => {
                let tests = pairs.iter().map(|pair| test(symbol, pair)).collect::<Result<_>>()?;
                Ok(Term::connected(if symbol == "=" { Operation::And } else { Operation::Or }, tests))
            }
            ("<" | "<=" | ">" | ">=", [earlier @ .., last]) => {
                let mut parts = Vec::new();
                for pair in earlier {
                    parts.extend([test("=", pair)?.is(true).negated(), test(&symbol[..1], pair)?]);
                }
                parts.push(test(symbol, last)?);
                Ok(Term::test(Operation::Case, parts))
            }
            _ => Err(refusal(format_args!("the operator {symbol} on rows"))),
        }
    }

    /// A function's operands. Where it makes JSON or counts, a row comes as something for which it gives the same.
    pub(super) fn operands(
        &mut self,
        function: &str,
        distinct: bool,
        arguments: &[&'a ast::Expr],
    ) -> Result<Vec<Term>> {
        let makes_json = matches!(function, "row_to_json" | "to_json" | "to_jsonb" | "jsonb_agg" | "json_agg")
            || function.starts_with("json") && function.contains("_build_");
        let operand = |argument: &&'a ast::Expr| match argument {
            ast::Expr::Identifier(name) if makes_json && let Some(fields) = self.whole_row(name) => self.object(fields),
            _ if function == "count"
                && distinct
                && let Some(fields) = row(argument) =>
            {
                self.spelled_out(fields)
            }
            _ => self.expr(argument),
        };
        arguments.iter().map(operand).collect()
    }

    /// For a name that is a table's and no column's.
    pub(super) fn whole_row(&mut self, name: &ast::Ident) -> Option<Vec<Field>> {
        let name = fold(name);
        let is_column = self.levels.iter().flat_map(|level| &level.fields).any(|field| field.name == name);
        let is_own = |field: &&Field| field.table.last() == Some(&name) && !field.scalar && !is_column;
        let level = self
            .levels
            .iter_mut()
            .rev()
            .find(|level| !level.hidden && level.fields.iter().any(|field| is_own(&field)))?;
        level.references += 1;
        Some(level.fields.iter().filter(is_own).cloned().collect())
    }

    /// A condition that holds unless an outer join has left the row out. `None` if none does.
    pub(super) fn presence(fields: &[Field]) -> Result<Option<Term>> {
        if !fields.iter().any(|field| field.optional) {
            return Ok(None);
        }
        let witness = fields.iter().find(|field| field.witness);
        let witness =
            witness.ok_or_else(|| refusal("the whole row of an outer-joined table without a NOT NULL column"))?;
        Ok(Some(Term::test(Operation::IsNotNull, [witness.value.clone()])))
    }

    /// An array of the fields' texts, which tells rows apart if equal values are spelled alike.
    fn spelled_out(&mut self, fields: Vec<&'a ast::Expr>) -> Result<Term> {
        let mut texts = Vec::new();
        for field in fields {
            let field = self.settled(field)?;
            let stand_in = self.stand_in(&field);
            let alike =
                matches!(field.ty, Type::Char(_)) || stand_in.clone().key(Purpose::Equality)?.expr == stand_in.expr;
            refuse_if(!alike, &format!("count(DISTINCT ...) of a row with a field of type {}", field.ty))?;
            let text = self.cast(field, Type::Text, Coercion::Explicit)?;
            texts.push(self.operation(Operation::Collate("C".into()), vec![text])?);
        }
        self.operation(Operation::Array, texts)
    }

    fn object(&mut self, fields: Vec<Field>) -> Result<Term> {
        let (presence, mut parts) = (Self::presence(&fields)?, Vec::new());
        for Field { name, value, .. } in fields {
            let name = self.settle(literal(&name), Type::Text)?;
            let [name, value] =
                [name, value].map(|term| self.operation(Operation::Function("to_json".into()), vec![term]));
            let value = vec![self.cast(value?, Type::Text, Coercion::Explicit)?, literal("null")];
            parts.extend([literal(if parts.is_empty() { "{" } else { "," }), name?, literal(":")]);
            parts.push(self.operation(Operation::Function("coalesce".into()), value)?);
        }
        // A function of PostgreSQL's takes at most 100 arguments.
        let mut text = literal("");
        parts.push(literal("}"));
        for chunk in parts.chunks(96) {
            text = self.operation(Operation::Function("concat".into()), [&[text], chunk].concat())?;
        }
        Ok(self.cast(text, Type::JSON, Coercion::Explicit)?.only_if(presence))
    }

    /// json_agg starts a line for each row value, which it does for no other JSON.
    pub(super) fn as_lines(&mut self, call: Call) -> Result<Call> {
        let text = self.cast(call.operands[0].clone(), Type::Text, Coercion::Explicit)?;
        let separator = Term::test(Operation::IsNull, [text.clone()]);
        let separator = self.operation(Operation::Case, vec![separator, literal(", "), literal(", \n ")])?;
        let text = self.operation(Operation::Function("coalesce".into()), vec![text, literal("null")])?;
        Ok(Call { name: "string_agg".into(), operands: vec![text, separator], ..call })
    }

    pub(super) fn bracketed(&mut self, lines: Term) -> Result<Term> {
        let opened = self.operation(Operation::Operator("||".into()), vec![literal("["), lines])?;
        let closed = self.operation(Operation::Operator("||".into()), vec![opened, literal("]")])?;
        self.cast(closed, Type::JSON, Coercion::Explicit)
    }
}

/// The fields of a row constructor.
pub fn row(expr: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    match expr {
        ast::Expr::Nested(inner) => row(inner),
        ast::Expr::Tuple(fields) => Some(fields.iter().collect()),
        _ => arguments(expr, "row").filter(|fields| !fields.is_empty()),
    }
}

pub fn only_argument<'e>(expr: &'e ast::Expr, function: &str) -> Option<&'e ast::Expr> {
    arguments(expr, function).filter(|arguments| arguments.len() == 1)?.pop()
}

/// Of a call of that function.
fn arguments<'e>(expr: &'e ast::Expr, function: &str) -> Option<Vec<&'e ast::Expr>> {
    let ast::Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. }) = expr else {
        return None;
    };
    super::call::positional(&list.args).ok().filter(|_| function_name(name).is_ok_and(|name| name == function))
}

pub fn same_width(left: usize, right: usize) -> Result<()> {
    if left == right {
        Ok(())
    } else {
        Err(Error::new(SqlState::SYNTAX_ERROR, "unequal number of entries in row expressions"))
    }
}
