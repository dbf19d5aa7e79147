//! Checks a query against the allow-list and writes it with remote names.
//!
//! What is sent is printed from the tree that was checked, never cut from the client's text, so the source cannot read
//! anything that the check did not see. Each kind of node is refused unless it is named here.

use std::collections::HashMap;
use std::ops::ControlFlow;

use fedgate_api::{Dialect, TableName, postgres_literal, quote_identifier};
use fedgate_catalog::{Id, Nickname};

use super::grouping::add_dependent_columns;
use super::{Declined, allowed};
use crate::context::Resolved;
use crate::sql::ast::{
    AccessExpr, ArrayElemTypeDef, BinaryOperator, CastKind, DataType, Expr, Ident, ObjectName, Query, SetExpr,
    TableAlias, TableFactor, Value, ValueWithSpan, VisitMut, VisitorMut,
};
use crate::sql::{TableReference, fold, function_name, needs_escaping};

pub fn remote_sql(resolved: &Resolved, dialect: &dyn Dialect) -> Result<String, Declined> {
    let mut tree = resolved.query.tree.clone();
    let mut rewriter = Rewriter {
        resolved,
        dialect,
        escapes: 0,
        exposed: HashMap::new(),
        function_columns: Vec::new(),
        qualified: Vec::new(),
    };
    if let ControlFlow::Break(declined) = tree.visit(&mut rewriter) {
        return Err(declined);
    }
    rewriter.finish()?;
    Ok(tree.to_string())
}

struct Rewriter<'a> {
    resolved: &'a Resolved,
    dialect: &'a dyn Dialect,
    /// How many strings with awkward characters were quoted here.
    escapes: usize,
    /// The nicknames that go by their own name.
    exposed: HashMap<String, (Id, TableName)>,
    /// The alias of each function in FROM, with the names that are known to be its columns.
    function_columns: Vec<(String, Vec<String>)>,
    /// Each `alias.name`.
    qualified: Vec<(String, String)>,
}

type Checked = Result<(), Declined>;

fn require(condition: bool, what: impl FnOnce() -> String) -> Checked {
    if condition { Ok(()) } else { Err(Declined(format!("{} is not on the relay's allow-list", what()))) }
}

fn flow(checked: Checked) -> ControlFlow<Declined> {
    checked.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Rewriter<'_> {
    type Break = Declined;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Declined> {
        let mut pending = vec![(&mut *query.body, query.order_by.as_ref())];
        while let Some((body, order_by)) = pending.pop() {
            match body {
                SetExpr::Select(select) => add_dependent_columns(select, order_by, self.resolved),
                SetExpr::SetOperation { left, right, .. } => {
                    pending.extend([(&mut **left, None), (&mut **right, None)])
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Declined> {
        flow(self.table(factor))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Declined> {
        flow(self.expression(expr))
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<Declined> {
        flow(self.value(&mut value.value))
    }
}

impl Rewriter<'_> {
    fn table(&mut self, factor: &mut TableFactor) -> Checked {
        match factor {
            TableFactor::Table { name, args: None, alias, sample, .. } => {
                require(sample.is_none(), || "TABLESAMPLE".to_owned())?;
                if let Some(nickname) = self.resolved.tables.get(&TableReference::of(name)) {
                    let identity = (nickname.id, nickname.table.name.clone());
                    if alias.is_none()
                        && *self.exposed.entry(nickname.name.clone()).or_insert(identity.clone()) != identity
                    {
                        return Err(Declined(format!("two nicknames are called {} and have no alias", nickname.name)));
                    }
                    *name = ObjectName::from(vec![Ident::new(self.subquery(nickname))]);
                    let own_name = Ident::new(quote_identifier(&nickname.name));
                    alias.get_or_insert(TableAlias { explicit: true, name: own_name, columns: Vec::new(), at: None });
                }
                Ok(())
            }
            TableFactor::Table { name, alias, .. } | TableFactor::Function { name, alias, .. } => {
                let name = function(name)?;
                self.function_in_from(name, alias.as_ref())
            }
            TableFactor::UNNEST { alias, .. } => self.function_in_from("unnest".to_owned(), alias.as_ref()),
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => Ok(()),
            _ => require(false, || "this kind of FROM item".to_owned()),
        }
    }

    /// A subquery, not the table's name, so that the statement sees the nickname's columns and no others.
    fn subquery(&self, nickname: &Nickname) -> String {
        let columns: Vec<_> = nickname.table.columns.iter().map(|column| quote_identifier(&column.name)).collect();
        format!("(SELECT {} FROM {})", columns.join(", "), self.dialect.table(&nickname.table.name))
    }

    fn function_in_from(&mut self, function: String, alias: Option<&TableAlias>) -> Checked {
        let columns = alias.map_or(&[][..], |alias| &alias.columns);
        require(columns.iter().all(|column| column.data_type.is_none()), || "a column definition list".to_owned())?;
        let name = alias.map_or(function, |alias| fold(&alias.name));
        let mut known: Vec<_> = columns.iter().map(|column| fold(&column.name)).collect();
        if known.is_empty() {
            known.push(name.clone());
        }
        known.extend(["key", "value", "ordinality"].map(str::to_owned));
        self.function_columns.push((name, known));
        Ok(())
    }

    fn expression(&mut self, expr: &mut Expr) -> Checked {
        match expr {
            Expr::Identifier(word) => {
                require(word.quote_style.is_some() || allowed::bare_word(&word.value), || word.value.clone())
            }
            Expr::CompoundIdentifier(parts) => {
                // The table's schema goes, since its subquery has only an alias.
                parts.drain(..parts.len().saturating_sub(2));
                if let [alias, name] = &parts[..] {
                    self.qualified.push((fold(alias), fold(name)));
                }
                Ok(())
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                // `(x).f` calls any function f on x, so only `table.column[...]` may have a dot.
                let subscripts = match (&**root, &access_chain[..]) {
                    (Expr::Identifier(alias), [AccessExpr::Dot(Expr::Identifier(name)), rest @ ..]) => {
                        self.qualified.push((fold(alias), fold(name)));
                        rest
                    }
                    (_, all) => all,
                };
                require(subscripts.iter().all(|step| matches!(step, AccessExpr::Subscript(_))), || {
                    "field selection".to_owned()
                })
            }
            Expr::Function(call) => function(&call.name).map(drop),
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, data_type, .. } => type_name(data_type),
            Expr::TypedString(typed) => type_name(&typed.data_type),
            Expr::BinaryOp { op, .. } | Expr::AnyOp { compare_op: op, .. } | Expr::AllOp { compare_op: op, .. } => {
                operator(op)
            }
            Expr::UnaryOp { expr: operand, .. } => {
                // `- -1` would be printed as the start of a comment.
                if operand.to_string().starts_with(|first: char| "+-*/<>=~!@#%^&|?".contains(first)) {
                    **operand = Expr::Nested(operand.clone());
                }
                Ok(())
            }
            Expr::Collate { collation, .. } => require(collation.0.len() == 1, || format!("collation {collation}")),
            Expr::Value(_)
            | Expr::Nested(_)
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::IsTrue(_)
            | Expr::IsNotTrue(_)
            | Expr::IsFalse(_)
            | Expr::IsNotFalse(_)
            | Expr::IsUnknown(_)
            | Expr::IsNotUnknown(_)
            | Expr::IsDistinctFrom(..)
            | Expr::IsNotDistinctFrom(..)
            | Expr::IsNormalized { .. }
            | Expr::InList { .. }
            | Expr::InSubquery { .. }
            | Expr::Between { .. }
            | Expr::Like { .. }
            | Expr::ILike { .. }
            | Expr::SimilarTo { .. }
            | Expr::AtTimeZone { .. }
            | Expr::Extract { .. }
            | Expr::Ceil { .. }
            | Expr::Floor { .. }
            | Expr::Position { .. }
            | Expr::Substring { .. }
            | Expr::Trim { .. }
            | Expr::Overlay { .. }
            | Expr::Case { .. }
            | Expr::Exists { .. }
            | Expr::Subquery(_)
            | Expr::GroupingSets(_)
            | Expr::Cube(_)
            | Expr::Rollup(_)
            | Expr::Tuple(_)
            | Expr::Array(_)
            | Expr::Interval(_) => Ok(()),
            _ => require(false, || "this kind of expression".to_owned()),
        }
    }

    /// sqlparser prints some quotes and backslashes unescaped, so strings are quoted here and printed as they are.
    fn value(&mut self, value: &mut Value) -> Checked {
        let text = match value {
            Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) | Value::UnicodeStringLiteral(text) => {
                text
            }
            Value::DollarQuotedString(quoted) => &quoted.value,
            Value::Number(..) | Value::Boolean(_) | Value::Null | Value::SingleQuotedByteStringLiteral(_) => {
                return Ok(());
            }
            Value::Placeholder(mark) if mark.starts_with('$') => return Ok(()),
            _ => return require(false, || "this kind of constant".to_owned()),
        };
        self.escapes += usize::from(needs_escaping(text));
        *value = Value::Placeholder(postgres_literal(text));
        Ok(())
    }

    fn finish(self) -> Checked {
        require(self.escapes == self.resolved.query.escapes, || "a name with a quote or a backslash in it".to_owned())?;
        // Where `alias` is a function's scalar result, `alias.f` calls any function f on it.
        for (alias, name) in &self.qualified {
            let mut functions = self.function_columns.iter().filter(|(function, _)| function == alias);
            require(functions.all(|(_, columns)| columns.contains(name)), || format!("the reference {alias}.{name}"))?;
        }
        Ok(())
    }
}

fn function(name: &ObjectName) -> Result<String, Declined> {
    let folded = function_name(name).unwrap_or_default();
    require(allowed::function(&folded), || format!("function {name}")).map(|()| folded)
}

/// With the source's search path pinned, an unqualified operator is a built-in one.
fn operator(operator: &BinaryOperator) -> Checked {
    let plain = match operator {
        BinaryOperator::Custom(symbol) => !symbol.contains("--") && !symbol.contains("/*"),
        BinaryOperator::PGCustomBinaryOperator(_) => false,
        _ => true,
    };
    require(plain, || format!("operator {operator}"))
}

fn type_name(data_type: &DataType) -> Checked {
    let allowed = match data_type {
        DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => return type_name(element),
        DataType::Custom(name, modifiers) => {
            allowed::type_name(&function_name(name).unwrap_or_default())
                && modifiers.iter().all(|modifier| modifier.parse::<u32>().is_ok())
        }
        built_in => {
            allowed::type_name(built_in.to_string().to_ascii_lowercase().split([' ', '(']).next().unwrap_or(""))
        }
    };
    require(allowed, || format!("type {data_type}"))
}
