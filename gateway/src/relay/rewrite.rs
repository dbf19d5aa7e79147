//! Checks a query against the allow-list and writes it with remote names.
//!
//! What is sent is printed from the tree that was checked, never cut from the client's text, so the source cannot read
//! anything that the check did not see. Each kind of node is refused unless it is named here.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::tokenizer::Location;
use fedgate_api::{Dialect, postgres_literal, quote_identifier};

use super::clauses::{self, verbatim};
use super::from::FromItems;
use super::grouping::add_dependent_columns;
use super::{Declined, allowed, change, session, types};
use crate::context::{Context, Resolved};
use crate::sql::ast::{
    AccessExpr, BinaryOperator, CastKind, DataType, Expr, Ident, ObjectName, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TableFactor, Value, ValueWithSpan, VisitMut, VisitorMut,
    visit_expressions,
};
use crate::sql::{Mark, TableReference, fold, form_pieces, function_name, needs_escaping, opens_comment};

/// In `a.b[1].c`, each of which may become a subquery.
const MAX_STEPS: usize = 100;
/// PostgreSQL lacks these.
const DB2_FORMS: [&str; 3] = ["xmlcast", "xmlquery", "XMLEXISTS with variables"];

/// With whether any of it stands for a value of the session.
pub fn remote_sql(resolved: &Resolved, dialect: &dyn Dialect, context: &Context) -> Result<(String, bool), Declined> {
    let mut tree = resolved.query.tree.clone();
    let mut rewriter = Rewriter {
        resolved,
        context,
        from: FromItems::new(resolved, dialect, context),
        escaped: HashSet::new(),
        shown_types: HashSet::new(),
    };
    if let SetExpr::Select(select) = &*tree.body {
        for item in &select.projection {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                rewriter.show_type(expr);
            }
        }
    }
    if let ControlFlow::Break(declined) = tree.visit(&mut rewriter) {
        return Err(declined);
    }
    require(rewriter.escaped.len() == resolved.query.escapes, || "a name with two quotes in a row".to_owned())?;
    let reads_session = rewriter.from.reads_session;
    rewriter.from.finish().map(|()| (clauses::print(&tree), reads_session))
}

struct Rewriter<'a> {
    resolved: &'a Resolved,
    context: &'a Context,
    from: FromItems<'a>,
    /// The strings with awkward characters that were quoted here.
    escaped: HashSet<Location>,
    /// The calls whose result is only shown. See [`Rewriter::show_type`].
    shown_types: HashSet<TableReference>,
}

pub type Checked = Result<(), Declined>;

pub fn require(condition: bool, what: impl FnOnce() -> String) -> Checked {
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
                SetExpr::Select(select) => flow(add_dependent_columns(select, order_by, self.resolved))?,
                SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) => {
                    flow(change::write_target(body, self.resolved, &mut self.from))?;
                }
                SetExpr::SetOperation { left, right, .. } => {
                    pending.extend([(&mut **left, None), (&mut **right, None)])
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Declined> {
        clauses::query(query);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Declined> {
        self.from.names.enter();
        for item in &mut select.projection {
            match item {
                SelectItem::UnnamedExpr(expr) if let Some(name) = session::column_name(expr, self.context) => {
                    *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                    self.from.names.drop_schema(&mut table.0, 1, |part| part.as_ident());
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Declined> {
        self.from.names.leave();
        clauses::select(select);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Declined> {
        flow(self.from.check(factor))
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Declined> {
        flow(self.from.write(factor))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Declined> {
        match session::constant(expr, self.context) {
            // As a name, its text is not taken for a client's constant.
            Some((_, sql)) => (*expr, self.from.reads_session) = (Expr::Identifier(Ident::new(sql)), true),
            None => flow(self.expression(expr))?,
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Declined> {
        clauses::expression(expr);
        flow(self.fields(expr))
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<Declined> {
        flow(self.value(value))
    }
}

impl Rewriter<'_> {
    /// The result of `pg_typeof` may go to the client or become text. Used otherwise, it would make a constant next to
    /// it a lookup in the source's catalog.
    fn show_type(&mut self, expr: &Expr) {
        if let Expr::Function(call) = expr
            && function_name(&call.name).is_ok_and(|name| name == "pg_typeof")
        {
            self.shown_types.insert(TableReference::of(&call.name));
        }
    }

    /// `(x).f` calls the function f if x has no such field. So a field is read from a subquery that lists x's fields,
    /// unless no function has its name.
    fn fields(&mut self, expr: &mut Expr) -> Checked {
        let Expr::CompoundFieldAccess { root, access_chain } = expr else { return Ok(()) };
        let mut sql = root.to_string();
        for (index, step) in access_chain.iter().enumerate() {
            sql = match step {
                AccessExpr::Subscript(_) => format!("{sql}{step}"),
                AccessExpr::Dot(Expr::Identifier(field)) if Mark::AllFields.of(field).is_some() => format!("{sql}.*"),
                AccessExpr::Dot(Expr::Identifier(field)) => {
                    let name = fold(field);
                    let field = quote_identifier(&name);
                    if let (0, Expr::Identifier(table)) = (index, &**root) {
                        self.from.qualified(fold(table), name);
                        format!("{sql}.{field}")
                    } else if allowed::field(&name) {
                        self.resolved.extensions.check(&name)?;
                        format!("{sql}.{field}")
                    } else {
                        self.from.qualified(String::new(), name);
                        format!("(SELECT s.{field} FROM (SELECT ({sql}).*) s)")
                    }
                }
                AccessExpr::Dot(_) => return require(false, || "this field selection".to_owned()),
            };
        }
        *expr = verbatim(sql);
        Ok(())
    }

    fn expression(&mut self, expr: &mut Expr) -> Checked {
        match expr {
            Expr::Identifier(word) => {
                require(word.quote_style.is_some() || allowed::bare_word(&word.value), || word.value.clone())
            }
            Expr::CompoundIdentifier(parts) => {
                self.from.names.drop_schema(parts, 2, |part| Some(part));
                if let [alias, name] = &parts[..] {
                    self.from.qualified(fold(alias), fold(name));
                }
                Ok(())
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                require(access_chain.len() <= MAX_STEPS, || "so long a chain of fields and subscripts".to_owned())?;
                let mut schema = None;
                while let (Expr::Identifier(first), [AccessExpr::Dot(table), AccessExpr::Dot(_), ..]) =
                    (&**root, &access_chain[..])
                {
                    (schema, **root) = (Some(first.clone()), table.clone());
                    access_chain.remove(0);
                }
                if let (Some(schema), Expr::Identifier(table)) = (&schema, &**root) {
                    self.from.names.schema_dropped(Some(schema), Some(table));
                }
                let listed = |step: &AccessExpr| {
                    matches!(step, AccessExpr::Dot(Expr::Identifier(field))
                        if !allowed::field(&fold(field)) && Mark::AllFields.of(field).is_none())
                };
                let moves = access_chain.iter().skip(matches!(**root, Expr::Identifier(_)).into()).any(listed);
                // A built-in type has no fields, so the name could only be a function's.
                let scalar = matches!(&**root, Expr::Nested(inner) if matches!(&**inner, Expr::Cast { data_type, .. }
                    if !matches!(data_type, DataType::Custom(..) | DataType::Array(_))));
                require(!moves || (!scalar && is_movable(expr)), || "this field selection".to_owned())
            }
            Expr::Function(call) if self.shown_types.contains(&TableReference::of(&call.name)) => {
                self.resolved.extensions.check("pg_typeof")
            }
            Expr::Function(call) => function(&call.name, self.resolved).map(drop),
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, .. } => {
                if matches!(data_type, DataType::Text | DataType::Varchar(_)) {
                    self.show_type(expr);
                }
                types::check(data_type, self.resolved)
            }
            Expr::TypedString(typed) => types::check(&mut typed.data_type, self.resolved),
            Expr::Prefixed { prefix, .. } if DB2_FORMS.contains(&&*prefix.value) => {
                require(false, || prefix.value.clone())
            }
            Expr::Prefixed { .. } => require(form_pieces(expr).is_some(), || "this kind of constant".to_owned()),
            Expr::BinaryOp { op, .. } | Expr::AnyOp { compare_op: op, .. } | Expr::AllOp { compare_op: op, .. } => {
                operator(op).and_then(|()| self.resolved.extensions.check(&op.to_string()))
            }
            Expr::UnaryOp { op, expr: operand } => {
                self.resolved.extensions.check(&op.to_string())?;
                // `- -1` would be printed as the start of a comment.
                if operand.to_string().starts_with(|first: char| "+-*/<>=~!@#%^&|?".contains(first)) {
                    **operand = Expr::Nested(operand.clone());
                }
                Ok(())
            }
            Expr::Collate { collation, .. } => {
                require(function_name(collation).is_ok_and(|name| allowed::collation(&name)), || {
                    format!("collation {collation}")
                })
            }
            Expr::Ceil { .. } => self.resolved.extensions.check("ceil"),
            Expr::Floor { .. } => self.resolved.extensions.check("floor"),
            Expr::Substring { .. } => {
                ["substr", "substring"].iter().try_for_each(|name| self.resolved.extensions.check(name))
            }
            Expr::Value(_)
            | Expr::Nested(_)
            | Expr::QualifiedWildcard(..)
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
            | Expr::Position { .. }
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
    fn value(&mut self, ValueWithSpan { value, span }: &mut ValueWithSpan) -> Checked {
        let text = match value {
            Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) | Value::UnicodeStringLiteral(text) => {
                text
            }
            Value::DollarQuotedString(quoted) => &quoted.value,
            Value::Number(..) | Value::Boolean(_) | Value::Null => return Ok(()),
            Value::SingleQuotedByteStringLiteral(_) | Value::HexStringLiteral(_) => return Ok(()),
            Value::Placeholder(mark) if mark.starts_with('$') => return Ok(()),
            _ => return require(false, || "this kind of constant".to_owned()),
        };
        self.escaped.extend(needs_escaping(text).then_some(span.start));
        *value = Value::Placeholder(postgres_literal(text));
        Ok(())
    }
}

/// Whether it is sure to mean the same in a subquery, as an aggregate or a function that returns a set would not.
fn is_movable(expr: &Expr) -> bool {
    const PLAIN: &[&str] = &["coalesce", "row", "json_populate_record", "jsonb_populate_record"];
    let fixed = |expr: &Expr| match expr {
        Expr::Function(call) if !function_name(&call.name).is_ok_and(|name| PLAIN.contains(&name.as_str())) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    visit_expressions(expr, fixed).is_continue()
}

pub fn function(name: &ObjectName, resolved: &Resolved) -> Result<String, Declined> {
    let folded = function_name(name).unwrap_or_default();
    resolved.extensions.check(&folded)?;
    let known = allowed::function(&folded) || resolved.extensions.functions.contains(&folded);
    require(known, || format!("function {name}")).map(|()| folded.rsplit('.').next().unwrap_or_default().to_owned())
}

/// With the source's search path pinned, an unqualified operator is a built-in one or an extension's.
fn operator(operator: &BinaryOperator) -> Checked {
    let plain = match operator {
        BinaryOperator::Custom(symbol) => !opens_comment(symbol),
        BinaryOperator::PGCustomBinaryOperator(_) => false,
        _ => true,
    };
    require(plain, || format!("operator {operator}"))
}
