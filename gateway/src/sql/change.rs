//! INSERT, UPDATE and DELETE. sqlparser reads them as the body of a query, so all that walks a query walks them too.

use std::collections::HashSet;
use std::ops::ControlFlow;

use fedgate_api::{Error, Result, SqlState};

use super::ast::{
    self, Assignment, AssignmentTarget, ConflictTarget, Delete, Expr, FromTable, FunctionArg, FunctionArgExpr,
    FunctionArguments, Insert, ObjectName, OnConflict, OnConflictAction, OnInsert, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TableFactor, TableObject, TableWithJoins, Update, UpdateTableFromKind,
    Visit, Visitor,
};
use super::{Mark, Name, fold};

/// One of the three, with none of the clauses that sqlparser knows from other databases.
#[derive(Clone)]
pub struct Change<'a> {
    pub kind: Kind<'a>,
    pub table: &'a ObjectName,
    /// What its expressions call the table.
    pub alias: String,
    /// Whether that is not just its own name.
    pub has_alias: bool,
    /// The tables after FROM or USING.
    pub others: &'a [TableWithJoins],
    pub filter: Option<&'a Expr>,
    pub returning: Option<&'a [SelectItem]>,
}

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    /// Without a `source`, it is DEFAULT VALUES.
    Insert {
        columns: &'a [ObjectName],
        source: Option<&'a Query>,
        conflict: Option<&'a OnConflict>,
    },
    Update {
        target: &'a TableWithJoins,
        set: &'a [Assignment],
    },
    Delete {
        target: &'a TableWithJoins,
    },
}

/// The columns of its table that a change's expressions may read.
#[derive(Default)]
pub struct Reach {
    alias: String,
    pub names: HashSet<String>,
    /// Whether it uses whole rows.
    pub all: bool,
}

/// The bodies that write: those of the WITH queries, then the statement's own.
pub fn changes(query: &Query) -> impl Iterator<Item = &SetExpr> {
    let named = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| &*cte.query.body);
    named
        .chain([&*query.body])
        .filter(|body| matches!(body, SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_)))
}

pub fn is_default(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

/// The columns before the `=`.
pub fn assigned(assignment: &Assignment) -> &[ObjectName] {
    match &assignment.target {
        AssignmentTarget::ColumnName(name) => std::slice::from_ref(name),
        AssignmentTarget::Tuple(names) => names,
    }
}

impl<'a> Change<'a> {
    /// For one of [`changes`].
    pub fn of(body: &'a SetExpr) -> Result<Self> {
        let change = match body {
            SetExpr::Insert(ast::Statement::Insert(insert)) => Self::insert(insert),
            SetExpr::Update(ast::Statement::Update(update)) => Self::update(update),
            SetExpr::Delete(ast::Statement::Delete(delete)) => Self::delete(delete),
            _ => None,
        };
        change.ok_or_else(|| {
            Error::new(SqlState::SYNTAX_ERROR, "syntax error: the statement has a clause that PostgreSQL does not have")
                .with_hint("Write it as for PostgreSQL, or use SET PASSTHRU for a source's own dialect.")
        })
    }

    fn insert(insert: &'a Insert) -> Option<Self> {
        let Insert {
            table: TableObject::TableName(table),
            or: None,
            into: true,
            overwrite: false,
            has_table_keyword: false,
            partitioned: None,
            output: None,
            ..
        } = insert
        else {
            return None;
        };
        let conflict = match &insert.on {
            Some(OnInsert::OnConflict(conflict)) => Some(conflict),
            Some(_) => return None,
            None => None,
        };
        let source = insert.source.as_deref();
        let alias = match &insert.table_alias {
            Some(alias) => alias.explicit.then(|| fold(&alias.alias))?,
            None => Name::of(table).ok()?.0.pop()?,
        };
        let (kind, returning) =
            (Kind::Insert { columns: &insert.columns, source, conflict }, insert.returning.as_deref());
        (source.is_some() || insert.columns.is_empty()).then_some(Self {
            kind,
            table,
            alias,
            has_alias: insert.table_alias.is_some(),
            others: &[],
            filter: None,
            returning,
        })
    }

    fn update(update: &'a Update) -> Option<Self> {
        let Update { or: None, output: None, limit: None, table: target, assignments: set, .. } = update else {
            return None;
        };
        let others = match &update.from {
            Some(UpdateTableFromKind::AfterSet(others)) => &others[..],
            Some(UpdateTableFromKind::BeforeSet(_)) => return None,
            None => &[],
        };
        let ((table, alias, has_alias), filter, returning) =
            (plain(target)?, update.selection.as_ref(), update.returning.as_deref());
        Some(Self { kind: Kind::Update { target, set }, table, alias, has_alias, others, filter, returning })
    }

    fn delete(delete: &'a Delete) -> Option<Self> {
        let Delete { from: FromTable::WithFromKeyword(from), output: None, limit: None, .. } = delete else {
            return None;
        };
        let ([target], [], []) = (&from[..], &delete.tables[..], &delete.order_by[..]) else { return None };
        let ((table, alias, has_alias), filter, returning) =
            (plain(target)?, delete.selection.as_ref(), delete.returning.as_deref());
        let others = delete.using.as_deref().unwrap_or_default();
        Some(Self { kind: Kind::Delete { target }, table, alias, has_alias, others, filter, returning })
    }

    /// What its command tag starts with.
    pub fn command(&self) -> &'static str {
        match self.kind {
            Kind::Insert { .. } => "INSERT 0",
            Kind::Update { .. } => "UPDATE",
            Kind::Delete { .. } => "DELETE",
        }
    }

    /// What follows SET, also in ON CONFLICT.
    pub fn assignments(&self) -> &'a [Assignment] {
        match self.kind {
            Kind::Update { set, .. } => set,
            Kind::Insert { conflict: Some(OnConflict { action: OnConflictAction::DoUpdate(update), .. }), .. } => {
                &update.assignments
            }
            _ => &[],
        }
    }

    /// The columns that it names outside its expressions.
    pub fn named_columns(&self) -> Vec<String> {
        let (listed, conflict) = match self.kind {
            Kind::Insert { columns, conflict, .. } => (columns, conflict),
            _ => (&[][..], None),
        };
        let key = match conflict.and_then(|conflict| conflict.conflict_target.as_ref()) {
            Some(ConflictTarget::Columns(key)) => &key[..],
            _ => &[],
        };
        let names = listed.iter().chain(self.assignments().iter().flat_map(assigned));
        let names = names.filter_map(|name| name.0.first()?.as_ident()).chain(key);
        names.filter(|name| Mark::Overriding.of(name).is_none()).map(fold).collect()
    }

    /// How many values each new row has, if the text shows that.
    pub fn width(&self) -> Option<usize> {
        let Kind::Insert { source: Some(source), .. } = self.kind else { return Some(0) };
        let mut body = &*source.body;
        loop {
            body = match body {
                SetExpr::Query(inner) => &inner.body,
                SetExpr::SetOperation { left, .. } => left,
                SetExpr::Values(values) => return values.rows.first().map(|row| row.content.len()),
                SetExpr::Select(select) => {
                    let single =
                        |item: &_| matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. });
                    return select.projection.iter().all(single).then_some(select.projection.len());
                }
                _ => return None,
            }
        }
    }

    /// Whether an item of RETURNING stands for the table's columns and no others.
    pub fn is_own_wildcard(&self, item: &SelectItem) -> bool {
        match item {
            SelectItem::Wildcard(_) => self.others.is_empty(),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                Name::of(table).is_ok_and(|name| name.0.last() == Some(&self.alias))
            }
            _ => false,
        }
    }

    /// It may have more than the change reads, and leaves out [`Self::is_own_wildcard`].
    pub fn reach(&self) -> Reach {
        let mut reach = Reach { alias: self.alias.clone(), ..Reach::default() };
        if let Kind::Insert { conflict: Some(conflict), .. } = self.kind {
            let _ = conflict.visit(&mut reach);
        }
        for expr in self.assignments().iter().map(|assignment| &assignment.value).chain(self.filter) {
            let _ = expr.visit(&mut reach);
        }
        for item in self.returning.unwrap_or_default().iter().filter(|item| !self.is_own_wildcard(item)) {
            reach.all |= matches!(item, SelectItem::Wildcard(_));
            reach.item(item);
            let _ = item.visit(&mut reach);
        }
        reach
    }
}

/// The name of what UPDATE or DELETE writes, what it goes by, and whether that is an alias.
fn plain(target: &TableWithJoins) -> Option<(&ObjectName, String, bool)> {
    let TableFactor::Table { name, alias, args: None, sample: None, with_hints, with_ordinality: false, .. } =
        &target.relation
    else {
        return None;
    };
    let has_alias = alias.is_some();
    let alias = match alias {
        Some(alias) => alias.columns.is_empty().then(|| fold(&alias.name))?,
        None => Name::of(name).ok()?.0.pop()?,
    };
    (target.joins.is_empty() && with_hints.is_empty()).then_some((name, alias, has_alias))
}

impl Reach {
    fn is_table(&self, name: &str) -> bool {
        name == self.alias || name == "excluded"
    }

    fn wildcard(&mut self, table: &ObjectName) {
        self.all |= Name::of(table).is_ok_and(|name| name.0.last().is_some_and(|name| self.is_table(name)));
    }

    fn item(&mut self, item: &SelectItem) {
        if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) = item {
            self.wildcard(table);
        }
    }

    fn arguments(&mut self, arguments: &[FunctionArg]) {
        for argument in arguments {
            let (FunctionArg::Unnamed(arg) | FunctionArg::Named { arg, .. } | FunctionArg::ExprNamed { arg, .. }) =
                argument;
            if let FunctionArgExpr::QualifiedWildcard(table) = arg {
                self.wildcard(table);
            }
        }
    }
}

impl Visitor for Reach {
    type Break = ();

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        select.projection.iter().for_each(|item| self.item(item));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { args: Some(ast::TableFunctionArgs { args, .. }), .. }
        | TableFactor::Function { args, .. } = factor
        {
            self.arguments(args);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        match expr {
            Expr::Identifier(name) if self.is_table(&fold(name)) => self.all = true,
            Expr::Identifier(name) if !is_default(expr) => self.names.extend([fold(name)]),
            Expr::CompoundIdentifier(parts)
                if let [.., table, name] = &parts[..]
                    && self.is_table(&fold(table)) =>
            {
                self.names.insert(fold(name));
            }
            Expr::QualifiedWildcard(table, _) => self.wildcard(table),
            Expr::Function(call) if let FunctionArguments::List(list) = &call.args => self.arguments(&list.args),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
