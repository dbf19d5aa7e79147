//! Writes what the syntax tree has no place for, once the parts in it have been checked.

use crate::sql::ast::{Expr, GroupByExpr, Ident, NamedWindowExpr, Query, Select, Value, WindowSpec, WindowType};
use crate::sql::{Mark, form_pieces};

/// No statement can hold it. It cancels the FROM that sqlparser writes before it, or the parenthesis after it.
pub const UNSAY: char = '\0';

/// An expression that is printed as this text.
pub fn verbatim(sql: String) -> Expr {
    Expr::value(Value::Placeholder(sql))
}

pub fn expression(expr: &mut Expr) {
    if let Some(pieces) = form_pieces(expr) {
        let written = |piece: &Expr| match piece {
            Expr::Identifier(name) if let Some(words) = Mark::Words.of(name) => words.to_owned(),
            _ => piece.to_string(),
        };
        *expr = verbatim(pieces.iter().map(written).collect::<Vec<_>>().join(" "));
    } else if let Expr::Function(call) = expr
        && let Some(WindowType::WindowSpec(spec)) = &mut call.over
    {
        window(spec);
    }
}

fn window(spec: &mut WindowSpec) {
    let Some(name) = spec.window_name.clone() else { return };
    let Some((clause, base)) = Mark::Exclude.of(&name).and_then(|text| text.split_once(';')) else { return };
    spec.window_name = None;
    let window_name = Some(Ident::new(format!("{base} {spec} {clause}")));
    *spec = WindowSpec { window_name, partition_by: Vec::new(), order_by: Vec::new(), window_frame: None };
}

pub fn select(select: &mut Select) {
    for definition in &mut select.named_window {
        if let NamedWindowExpr::WindowSpec(spec) = &mut definition.1 {
            window(spec);
        }
    }
    if let GroupByExpr::Expressions(groups, _) = &mut select.group_by
        && let [Expr::Identifier(mark), first, ..] = &groups[..]
        && Mark::GroupDistinct.of(mark).is_some()
    {
        let first = verbatim(format!("DISTINCT {first}"));
        groups.splice(..2, [first]);
    }
}

pub fn query(query: &mut Query) {
    for word in query.with.iter_mut().flat_map(|with| &mut with.cte_tables).flat_map(|cte| &mut cte.from) {
        *word = Ident::new(format!("{UNSAY}{}", Mark::Search.of(word).unwrap_or_default()));
    }
}

pub fn print(query: &Query) -> String {
    query.to_string().replace(&format!("FROM {UNSAY}"), "").replace(&format!("{UNSAY})"), "")
}
