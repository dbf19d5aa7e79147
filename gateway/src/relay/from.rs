//! The items of a relayed statement's FROM clauses.

use fedgate_api::{Dialect, quote_identifier};
use fedgate_catalog::{Id, Nickname};

use super::names::Names;
use super::rewrite::{Checked, function, require};
use super::{allowed, session, types};
use crate::context::{Context, Resolved};
use crate::sql::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableAlias, TableFactor, TableFunctionArgs, TableSampleKind,
    XmlTableColumnOption,
};
use crate::sql::{Mark, TableReference, fold, may_be_same};

pub struct FromItems<'a> {
    resolved: &'a Resolved,
    pub dialect: &'a dyn Dialect,
    context: &'a Context,
    pub names: Names,
    pub reads_session: bool,
    /// Those of the queries around the view that is being read.
    outside: Vec<Names>,
    /// The alias of each function, with the names that are known to be its columns.
    function_columns: Vec<(String, Vec<String>)>,
    /// Each `alias.name`.
    qualified: Vec<(String, String)>,
}

impl<'a> FromItems<'a> {
    pub fn new(resolved: &'a Resolved, dialect: &'a dyn Dialect, context: &'a Context) -> Self {
        Self {
            resolved,
            dialect,
            context,
            names: Names::default(),
            reads_session: false,
            outside: Vec::new(),
            function_columns: Vec::new(),
            qualified: Vec::new(),
        }
    }

    pub fn qualified(&mut self, alias: String, name: String) {
        self.qualified.push((alias, name));
    }

    /// For a nickname that has no alias.
    pub fn expose(&mut self, nickname: &Nickname) -> Checked {
        let schema = self.context.catalog.schema_name(nickname.schema).unwrap_or(&nickname.table.name.schema);
        self.names.expose(schema, &nickname.name, nickname.id)
    }

    pub fn check(&mut self, factor: &mut TableFactor) -> Checked {
        if let TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::NestedJoin { alias: Some(alias), .. }
        | TableFactor::XmlTable { alias: Some(alias), .. } = &*factor
        {
            let view = self.resolved.spliced(factor);
            match view.flatten() {
                // No nickname has a view's schema and name, or this id.
                Some(schema) => self.names.expose(schema, &fold(&alias.name), Id::MAX)?,
                None => self.names.alias(fold(&alias.name)),
            }
            self.outside.extend(view.map(|_| std::mem::take(&mut self.names)));
        }
        match factor {
            TableFactor::Table { args: None, .. } | TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => {
                Ok(())
            }
            TableFactor::Table { name, args: Some(TableFunctionArgs { args, .. }), alias, .. }
            | TableFactor::Function { name, args, alias, .. } => {
                let own_name = if Mark::RowsFrom.starts(name) {
                    *name = verbatim_name("ROWS FROM ".to_owned());
                    match args.first() {
                        Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Function(first)))) => {
                            function(&first.name, self.resolved)?
                        }
                        _ => return require(false, || "this form of ROWS FROM".to_owned()),
                    }
                } else if let Some((own_name, sql)) = session::call(name, args, self.context) {
                    (*name, *args) = (verbatim_name("coalesce".to_owned()), vec![argument(sql)]);
                    alias.get_or_insert_with(|| alias_for(&own_name));
                    self.reads_session = true;
                    own_name
                } else {
                    function(name, self.resolved)?
                };
                self.function(own_name, alias)
            }
            TableFactor::UNNEST { alias, .. } => {
                self.function(function(&verbatim_name("unnest".to_owned()), self.resolved)?, alias)
            }
            TableFactor::XmlTable { columns, .. } => {
                columns.iter_mut().try_for_each(|column| match &mut column.option {
                    XmlTableColumnOption::NamedInfo { r#type, .. } => types::check(r#type, self.resolved),
                    XmlTableColumnOption::ForOrdinality => Ok(()),
                })
            }
            _ => require(false, || "this kind of FROM item".to_owned()),
        }
    }

    fn function(&mut self, function: String, alias: &mut Option<TableAlias>) -> Checked {
        let returns_row = function.contains("_populate_record");
        let (mut name, mut known) = (function, Vec::new());
        if let Some(alias) = alias {
            name = fold(&alias.name);
            for column in &mut alias.columns {
                column.data_type.iter_mut().try_for_each(|data_type| types::check(data_type, self.resolved))?;
                known.push(fold(&column.name));
            }
        }
        self.names.alias(name.clone());
        if known.is_empty() {
            known.push(name.clone());
        }
        self.function_columns.extend((!returns_row).then_some((name, known)));
        Ok(())
    }

    /// After all that is inside the item.
    pub fn write(&mut self, factor: &mut TableFactor) -> Checked {
        match self.outside.pop_if(|_| self.resolved.spliced(factor).is_some()) {
            Some(outside) => std::mem::replace(&mut self.names, outside).finish(),
            None => self.write_nickname(factor),
        }
    }

    /// As a subquery, not by the table's name, so that the statement sees the nickname's columns and no others.
    fn write_nickname(&mut self, factor: &mut TableFactor) -> Checked {
        let TableFactor::Table { name, args: None, alias, sample, .. } = factor else { return Ok(()) };
        let only = if Mark::Only.starts(name) { "ONLY " } else { "" };
        let Some(nickname) = self.resolved.tables.get(&TableReference::of(name)) else {
            name.0.drain(..usize::from(!only.is_empty()));
            self.names.alias(name.0.last().and_then(|name| name.as_ident()).map(fold).unwrap_or_default());
            return Ok(());
        };
        if alias.is_none() {
            self.expose(nickname)?;
        }
        let sample = match sample.take() {
            Some(TableSampleKind::AfterTableAlias(sample) | TableSampleKind::BeforeTableAlias(sample)) => {
                require(sample.offset.is_none(), || "OFFSET right after TABLESAMPLE".to_owned())?;
                format!(" {sample}")
            }
            None => String::new(),
        };
        let columns: Vec<_> = nickname.table.columns.iter().map(|column| quote_identifier(&column.name)).collect();
        let table = self.dialect.table(&nickname.table.name);
        *name = verbatim_name(format!("(SELECT {} FROM {only}{table}{sample})", columns.join(", ")));
        alias.get_or_insert_with(|| alias_for(&nickname.name));
        Ok(())
    }

    /// `alias.f` calls the function f where there is no such column. Any function can take a function's scalar result.
    /// Of those that take a row, only some that start with `pg_` do more than compute on it.
    pub fn finish(self) -> Checked {
        self.names.finish()?;
        let columns = || self.resolved.tables.values().flat_map(|nickname| &nickname.table.columns);
        for (alias, name) in &self.qualified {
            self.resolved.extensions.check(name)?;
            let mut functions = self.function_columns.iter().filter(|(function, _)| may_be_same(function, alias));
            let of_function = allowed::field(name) || functions.all(|(_, columns)| columns.contains(name));
            let of_row =
                !name.starts_with("pg_") || (name != "pg_typeof" && columns().any(|column| column.name == *name));
            require(of_function && of_row, || format!("the reference {alias}.{name}"))?;
        }
        Ok(())
    }
}

pub fn verbatim_name(sql: String) -> ObjectName {
    vec![Ident::new(sql)].into()
}

fn argument(sql: String) -> FunctionArg {
    FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(Ident::new(sql))))
}

pub fn alias_for(name: &str) -> TableAlias {
    TableAlias { explicit: true, name: Ident::new(quote_identifier(name)), columns: Vec::new(), at: None }
}
