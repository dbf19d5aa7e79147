//! Finds the column that a name refers to, and names the columns that have no alias.

use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Operation, Result, SqlState};

use super::xml::XmlForm;
use super::{Binder, Field};
use crate::engine::plan::Term;
use crate::engine::refusal;
use crate::sql::{Name, ast, fold};

impl Binder<'_, '_> {
    pub(super) fn column(&mut self, table: &[String], name: &str) -> Result<Term> {
        let mut table_seen = false;
        for level in self.levels.iter_mut().rev().filter(|level| !level.hidden) {
            let reachable =
                |field: &&Field| if table.is_empty() { !field.merged } else { field.table.ends_with(table) };
            table_seen = !table.is_empty() && level.fields.iter().any(|field| reachable(&field));
            let mut found = level.fields.iter().filter(reachable).filter(|field| field.name == name);
            match (found.next(), found.next()) {
                (Some(_), Some(_)) => {
                    let message = format!("column reference \"{name}\" is ambiguous");
                    return Err(
                        Error::new(SqlState::AMBIGUOUS_COLUMN, message).with_hint("Put its table's alias before it.")
                    );
                }
                (Some(field), None) => {
                    level.references += 1;
                    return Ok(field.value.clone());
                }
                (None, _)
                    if name == "tableoid"
                        && let Some(own) = level.fields.iter().filter(reachable).find(|f| f.table_oid.is_some()) =>
                {
                    level.references += 1;
                    let oid = Term::constant(&Value::Text(own.table_oid.unwrap_or(0).to_string().into()), Type::OID)?;
                    let presence = own.optional.then(|| Term::test(Operation::IsNotNull, [own.value.clone()]));
                    return Ok(oid.only_if(presence));
                }
                (None, _) if table_seen => break,
                (None, _) => {}
            }
        }
        let mut fields = self.levels.iter().rev().flat_map(|level| &level.fields);
        match table {
            [] if let Some(field) = fields.find(|field| field.table.last().is_some_and(|last| last == name)) => {
                let Field { scalar, table, name, .. } = field.clone();
                if scalar { self.column(&table, &name) } else { Err(refusal("a whole-row reference")) }
            }
            [_, ..] if !table_seen => Err(missing_table(table)),
            _ => Err(Error::new(SqlState::UNDEFINED_COLUMN, format!("column \"{name}\" does not exist"))
                .with_hint("Check the name. If the remote table has changed, run ALTER NICKNAME ... REFRESH.")),
        }
    }

    /// The name that PostgreSQL gives a column without an alias, and whether that name outranks the type of a cast.
    pub(super) fn column_name(&self, expr: &ast::Expr) -> (String, bool) {
        let strong = |name: &str| (name.to_owned(), true);
        let weak = |name: String, inner: Option<&ast::Expr>| {
            inner.map(|inner| self.column_name(inner)).filter(|inner| inner.1).unwrap_or((name, false))
        };
        match expr {
            ast::Expr::Identifier(name) => strong(&fold(name)),
            ast::Expr::CompoundIdentifier(parts) => strong(&parts.last().map(fold).unwrap_or_default()),
            ast::Expr::CompoundFieldAccess { root, access_chain } => {
                let mut fields = access_chain.iter().rev().filter_map(|step| match step {
                    ast::AccessExpr::Dot(field) => Some(field),
                    ast::AccessExpr::Subscript(_) => None,
                });
                self.column_name(fields.next().unwrap_or(root))
            }
            ast::Expr::Function(call) => {
                strong(&Name::of(&call.name).ok().and_then(|mut name| name.0.pop()).unwrap_or_default())
            }
            ast::Expr::Nested(inner) | ast::Expr::Collate { expr: inner, .. } => self.column_name(inner),
            ast::Expr::Cast { expr, data_type, .. } => weak(type_name(data_type), Some(expr)),
            ast::Expr::TypedString(typed) => weak(type_name(&typed.data_type), None),
            ast::Expr::Interval(_) => weak("interval".to_owned(), None),
            ast::Expr::Case { else_result, .. } => weak("case".to_owned(), else_result.as_deref()),
            ast::Expr::Exists { negated: false, .. } => strong("exists"),
            ast::Expr::Array(_) => strong("array"),
            ast::Expr::Tuple(_) => strong("row"),
            ast::Expr::Subquery(query) if let Some(name) = self.subquery_names.get(&std::ptr::from_ref(&**query)) => {
                strong(name)
            }
            _ if let Some(name) = XmlForm::of(expr).and_then(|form| form.function()) => strong(name),
            _ => super::call::keyword_function(expr).map_or_else(|| weak("?column?".to_owned(), None), strong),
        }
    }
}

/// Its name in `pg_type`, or that of its elements.
fn type_name(data_type: &ast::DataType) -> String {
    let spelling = data_type.to_string().to_ascii_lowercase();
    let element = spelling.trim_start_matches("pg_catalog.").split('[').next().unwrap_or_default();
    let plain = element.split([' ', '(']).next().unwrap_or_default();
    match Type::from_name(element).and_then(Type::internal_name) {
        Some(name) => name,
        None if element.ends_with("with time zone") => format!("{plain}tz"),
        None if element.starts_with("bit varying") => "varbit".to_owned(),
        None => plain.trim_matches('"').to_owned(),
    }
}

pub fn missing_table(table: &[String]) -> Error {
    Error::new(SqlState::UNDEFINED_TABLE, format!("missing FROM-clause entry for table \"{}\"", table.join(".")))
}
