//! Which columns a statement reads of each table that it mentions, for the sake of privileges.
//!
//! It works on names alone, before either path has bound them, and errs on one side: a name that could be a table's
//! column counts as read.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::ptr::from_ref;

use super::ast::{
    AccessExpr, ConflictTarget, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, JoinConstraint,
    ObjectName, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableFactor, TableFunctionArgs,
    TableWithJoins, Visit, Visitor,
};
use super::names::constraint;
use super::{Change, Kind, TableReference, factors, fold, may_be_same};

#[derive(Default)]
pub struct Usage {
    pub read: BTreeSet<String>,
    /// Whether FOR UPDATE or FOR SHARE covers it.
    pub locked: bool,
}

/// `columns` has those of each mention that is of interest.
pub fn usage(query: &Query, columns: &HashMap<TableReference, Vec<String>>) -> HashMap<TableReference, Usage> {
    let mut finder = Finder { columns, found: HashMap::new(), scopes: Vec::new(), field_root: None };
    let _ = query.visit(&mut finder);
    finder.found
}

struct Finder<'a> {
    columns: &'a HashMap<TableReference, Vec<String>>,
    found: HashMap<TableReference, Usage>,
    /// One for each query and each SELECT around the place, innermost last.
    scopes: Vec<Scope>,
    /// The `t` of a `t.column[1]` that has been counted.
    field_root: Option<*const Expr>,
}

#[derive(Default)]
struct Scope {
    /// Each table with the names that may qualify its columns.
    tables: Vec<(TableReference, Vec<String>)>,
    /// Whether it has one table and nothing else, so that it is sure to be seen from all its expressions.
    is_plain: bool,
    /// The queries within it that do not see it, and whether the place is in one.
    blind: Vec<*const Query>,
    is_hidden: bool,
}

impl Finder<'_> {
    fn enter(&mut self, from: &[TableWithJoins], mut scope: Scope) {
        let mut merged = Vec::new();
        from.iter().for_each(|item| self.add(item, &[], &mut scope, &mut merged));
        for (table, _) in &scope.tables {
            merged.iter().for_each(|name| _ = self.read(*table, name.as_deref()));
        }
        self.scopes.push(scope);
    }

    /// `merged` gets the columns of USING, and `None` where a join matches or renames columns without naming them.
    fn add(&mut self, item: &TableWithJoins, outer: &[String], scope: &mut Scope, merged: &mut Vec<Option<String>>) {
        for factor in factors(item) {
            let (TableFactor::Table { alias, args: None, .. } | TableFactor::NestedJoin { alias, .. }) = factor else {
                continue;
            };
            let renamed = alias.as_ref().map_or(0, |alias| alias.columns.len());
            let mut names: Vec<_> = outer.iter().cloned().chain(alias.iter().map(|alias| fold(&alias.name))).collect();
            match factor {
                TableFactor::NestedJoin { table_with_joins, .. } => {
                    merged.extend((renamed > 0).then_some(None));
                    self.add(table_with_joins, &names, scope, merged);
                }
                TableFactor::Table { name, .. } => {
                    let leading = self.columns.get(&TableReference::of(name)).into_iter().flatten().take(renamed);
                    self.found.entry(TableReference::of(name)).or_default().read.extend(leading.cloned());
                    names.extend(last(name).filter(|_| alias.is_none()));
                    scope.tables.push((TableReference::of(name), names));
                }
                _ => {}
            }
        }
        for constraint in item.joins.iter().filter_map(constraint) {
            match constraint {
                JoinConstraint::Using(names) => merged.extend(names.iter().map(last)),
                JoinConstraint::Natural => merged.push(None),
                _ => {}
            }
        }
    }

    /// A `column` of `None` is all. Returns whether the table is known to have it.
    fn read(&mut self, table: TableReference, column: Option<&str>) -> bool {
        let own = self.columns.get(&table).into_iter().flatten();
        let named: Vec<_> = own.filter(|own| column.is_none_or(|column| may_be_same(column, own))).cloned().collect();
        let has = named.iter().any(|own| column.is_none_or(|column| column == own));
        self.found.entry(table).or_default().read.extend(named);
        has
    }

    /// `table.column`, `table.*` or a bare name. A `qualifier` that has a schema passes over aliases of the same name.
    fn name(&mut self, qualifier: &[String], column: Option<&str>) {
        let (scopes, table) = (std::mem::take(&mut self.scopes), qualifier.last().map(String::as_str));
        for scope in scopes.iter().rev().filter(|scope| !scope.is_hidden) {
            let mut is_bound = false;
            for (mention, names) in &scope.tables {
                let is_called =
                    |name: Option<&str>| name.is_some_and(|name| names.iter().any(|own| may_be_same(own, name)));
                if table.is_some() && !is_called(table) {
                    continue;
                }
                let has = self.read(*mention, column);
                // A table's name stands for its row, and `table.f` calls the function f on that.
                if !has && (is_called(table) || is_called(column)) {
                    self.read(*mention, None);
                }
                is_bound |= has && (qualifier.is_empty() || qualifier == names);
            }
            if is_bound && scope.is_plain {
                break;
            }
        }
        self.scopes = scopes;
    }

    fn items(&mut self, items: &[SelectItem]) {
        for item in items {
            match item {
                SelectItem::Wildcard(_) => {
                    let tables: Vec<_> = self.scopes.last().iter().flat_map(|own| &own.tables).map(|t| t.0).collect();
                    tables.into_iter().for_each(|table| _ = self.read(table, None));
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => self.row(table),
                _ => {}
            }
        }
    }

    fn arguments(&mut self, arguments: &[FunctionArg]) {
        for FunctionArg::Unnamed(value)
        | FunctionArg::Named { arg: value, .. }
        | FunctionArg::ExprNamed { arg: value, .. } in arguments
        {
            if let FunctionArgExpr::QualifiedWildcard(table) = value {
                self.row(table);
            }
        }
    }

    fn row(&mut self, table: &ObjectName) {
        self.name(&Vec::from_iter(table.0.iter().filter_map(|part| part.as_ident().map(fold))), None);
    }

    /// `only` is the name after OF.
    fn lock(&mut self, body: &SetExpr, only: Option<&String>) {
        match body {
            SetExpr::Select(select) => select.from.iter().for_each(|item| self.lock_item(item, only)),
            SetExpr::Query(inner) => self.lock(&inner.body, only),
            _ => {}
        }
    }

    fn lock_item(&mut self, item: &TableWithJoins, only: Option<&String>) {
        let is_meant = |name: Option<String>| only.is_none() || name.as_ref() == only;
        for factor in factors(item) {
            match factor {
                TableFactor::Table { name, alias, .. } => {
                    let own = alias.as_ref().map(|alias| fold(&alias.name)).or_else(|| last(name));
                    self.found.entry(TableReference::of(name)).or_default().locked |= is_meant(own);
                }
                TableFactor::Derived { subquery, alias, .. } if is_meant(alias.as_ref().map(|a| fold(&a.name))) => {
                    self.lock(&subquery.body, None);
                }
                TableFactor::NestedJoin { table_with_joins, .. } => self.lock_item(table_with_joins, only),
                _ => {}
            }
        }
    }

    fn enter_change(&mut self, change: &Change, mut scope: Scope) {
        let target = TableReference::of(change.table);
        scope.tables.push((target, vec![change.alias.clone(), "excluded".to_owned()]));
        if let Kind::Insert { source, conflict, .. } = change.kind {
            scope.blind.extend(source.map(from_ref));
            match conflict.and_then(|conflict| conflict.conflict_target.as_ref()) {
                Some(ConflictTarget::Columns(key)) => {
                    key.iter().for_each(|name| _ = self.read(target, Some(&fold(name))))
                }
                Some(ConflictTarget::OnConstraint(_)) => _ = self.read(target, None),
                None => {}
            }
        }
        self.enter(change.others, scope);
        self.items(change.returning.unwrap_or_default());
    }
}

impl Visitor for Finder<'_> {
    type Break = ();

    /// A query's own scope is for the clauses that follow its body, such as ORDER BY.
    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.scopes.iter_mut().for_each(|scope| scope.is_hidden |= scope.blind.contains(&from_ref(query)));
        let blind = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| from_ref(&*cte.query)).collect();
        let (scope, mut body) = (Scope { blind, ..Scope::default() }, &*query.body);
        while let SetExpr::Query(inner) = body {
            body = &inner.body;
        }
        match (body, Change::of(body)) {
            (SetExpr::Select(select), _) => self.enter(&select.from, scope),
            (_, Ok(change)) => self.enter_change(&change, scope),
            _ => self.scopes.push(scope),
        }
        query.locks.iter().for_each(|lock| self.lock(body, lock.of.as_ref().and_then(last).as_ref()));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.scopes.pop();
        self.scopes.iter_mut().for_each(|scope| scope.is_hidden &= !scope.blind.contains(&from_ref(query)));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let is_plain = matches!(&select.from[..], [TableWithJoins { relation, joins }] if joins.is_empty()
            && matches!(relation, TableFactor::Table { alias, sample: None, .. } if alias.iter().all(|a| a.columns.is_empty())));
        self.enter(&select.from, Scope { is_plain, ..Scope::default() });
        self.items(&select.projection);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _select: &Select) -> ControlFlow<()> {
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { args: Some(TableFunctionArgs { args, .. }), .. }
        | TableFactor::Function { args, .. } = factor
        {
            self.arguments(args);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let mut qualified = |qualifier: &[Ident], column: &Ident| {
            self.name(&Vec::from_iter(qualifier.iter().map(fold)), Some(&fold(column)));
        };
        match expr {
            Expr::CompoundIdentifier(parts) if let [qualifier @ .., column] = &parts[..] => {
                qualified(qualifier, column)
            }
            Expr::CompoundFieldAccess { root, access_chain }
                if let (Expr::Identifier(table), [AccessExpr::Dot(Expr::Identifier(column)), ..]) =
                    (&**root, &access_chain[..]) =>
            {
                qualified(std::slice::from_ref(table), column);
                self.field_root = Some(from_ref(root));
            }
            Expr::Identifier(name) if self.field_root != Some(from_ref(expr)) => self.name(&[], Some(&fold(name))),
            Expr::QualifiedWildcard(table, _) => self.row(table),
            Expr::Function(call) if let FunctionArguments::List(list) = &call.args => self.arguments(&list.args),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn last(name: &ObjectName) -> Option<String> {
    name.0.last()?.as_ident().map(fold)
}
