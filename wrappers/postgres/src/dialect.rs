//! PostgreSQL's SQL. Its answers define what is right, so whatever can be spelled is exact: each operation gets
//! operands of the types that the query gave it, and the source resolves it as one with all the tables would.

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{
    Call, Dialect, Fidelity, Form, Frame, FrameBound, JoinKind, KeySet, Operation, RemoteQuery, Select, SortKey,
    Source, Term, postgres_literal, quote_identifier,
};
use postgres_types::Type as Known;

/// Functions whose names are keywords, with a syntax of their own unless they are quoted.
const KEYWORDS: &[&str] = &[
    "bit",
    "char",
    "extract",
    "interval",
    "normalize",
    "numeric",
    "overlaps",
    "overlay",
    "position",
    "substring",
    "time",
    "timestamp",
    "varchar",
];
/// The built-in types whose cast to text is not their text form.
const ODD_CASTS: [Known; 3] = [Known::CHAR, Known::CIDR, Known::INET];

pub struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn write(&self, query: &RemoteQuery) -> Option<String> {
        let keys = query.keys.iter().enumerate().map(|(index, keys)| key_filter(keys, index + 1));
        select(&query.select, output, keys.collect::<Option<_>>()?)
    }

    fn fidelity(&self, filter: &Term) -> Option<Fidelity> {
        term(filter).map(|_| Fidelity::Exact)
    }
}

fn joined<T>(items: &[T], separator: &str, write: impl Fn(&T) -> Option<String>) -> Option<String> {
    Some(items.iter().map(write).collect::<Option<Vec<_>>>()?.join(separator))
}

/// The keyword and its text, or nothing without any.
fn clause(keyword: &str, text: String) -> String {
    if text.is_empty() { text } else { format!(" {keyword} {text}") }
}

fn select(select: &Select, output: fn(&Term) -> Option<String>, keys: Vec<String>) -> Option<String> {
    let outputs = if select.outputs.is_empty() { "NULL".to_owned() } else { joined(&select.outputs, ", ", output)? };
    let filters: Option<Vec<_>> = select.filters.iter().map(term).chain(keys.into_iter().map(Some)).collect();
    let groups = match select.groups.as_deref() {
        // Where an aggregate says the same, `()` would only keep the source from working in parallel.
        Some([]) if select.outputs.iter().flat_map(Term::calls).all(|call| call.over.is_some()) => "()".to_owned(),
        None => String::new(),
        Some(groups) => joined(groups, ", ", positionless)?,
    };
    let count = |count: usize| count.min(i64::MAX as usize).to_string();
    let clauses = [
        clause("FROM", select.from.as_ref().map_or(Some(String::new()), source)?),
        clause("WHERE", filters?.join(" AND ")),
        clause("GROUP BY", groups),
        clause("HAVING", joined(&select.having, " AND ", term)?),
        order_by(&select.order)?,
        clause("LIMIT", select.limit.map(count).unwrap_or_default()),
        clause("OFFSET", Some(select.offset).filter(|offset| *offset > 0).map(count).unwrap_or_default()),
    ];
    Some(format!("SELECT {outputs}{}", clauses.concat()))
}

fn subquery(query: &Select) -> Option<String> {
    Some(format!("({})", select(query, term, Vec::new())?))
}

/// A value of a type that the gateway does not decode is sent as text.
fn output(output: &Term) -> Option<String> {
    let sql = term(output)?;
    Some(match Known::from_oid(output.ty.oid()) {
        _ if !output.ty.travels_as_text() => sql,
        // Its output function changes the elements, and would do so again in the gateway.
        Some(Known::XML_ARRAY) => format!("CAST(CAST({sql} AS text[]) AS text)"),
        Some(known) if !ODD_CASTS.contains(&known) => format!("CAST({sql} AS text)"),
        // concat calls the type's output function, whatever casts its makers gave it.
        _ => format!("CASE WHEN num_nonnulls({sql}) = 1 THEN concat({sql}) END"),
    })
}

fn source(from: &Source) -> Option<String> {
    Some(match from {
        Source::Table(alias, table) => format!("{} t{alias}", PostgresDialect.table(table)),
        Source::Derived { alias, lateral, branches } => {
            let all = joined(branches, " UNION ALL ", subquery)?;
            let all = if branches.len() > 1 { format!("({all})") } else { all };
            let names: Vec<_> = (1..=branches[0].outputs.len().max(1)).map(|number| format!("c{number}")).collect();
            format!("{}{all} t{alias} ({})", if *lateral { "LATERAL " } else { "" }, names.join(", "))
        }
        Source::Join { kind, sides, on } => {
            let (left, right) = (source(&sides[0])?, source(&sides[1])?);
            let right = if matches!(sides[1], Source::Join { .. }) { format!("({right})") } else { right };
            let on = if on.is_empty() { "true".to_owned() } else { joined(on, " AND ", term)? };
            let kind = match kind {
                JoinKind::Inner => "JOIN",
                JoinKind::Left => "LEFT JOIN",
                JoinKind::Full => "FULL JOIN",
            };
            format!("{left} {kind} {right} ON {on}")
        }
    })
}

/// An array of the key's own type, which the source can hash or look up in an index.
fn key_filter(keys: &KeySet, number: usize) -> Option<String> {
    let (ty, utc) = (keys.term.ty, Zone::utc());
    let element = |value: &Value| {
        let text = ty.to_text(value, &utc).ok()?;
        Some(if ty.is_integer() { text } else { format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")) })
    };
    let array = match &keys.values[..] {
        [] => format!("${number}"),
        values => postgres_literal(&format!("{{{}}}", joined(values, ",", element)?)),
    };
    Some(format!("{} = ANY ({array}::{}[])", term(&keys.term)?, type_name(ty.unbounded())?))
}

fn order_by(keys: &[SortKey<Term>]) -> Option<String> {
    let key = |key: &SortKey<Term>| {
        let direction = match (key.descending, key.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC",
            (true, false) => " DESC NULLS LAST",
        };
        Some(positionless(&key.term)? + direction)
    };
    Some(clause("ORDER BY", joined(keys, ", ", key)?))
}

/// In GROUP BY and ORDER BY a bare constant would be a position.
fn positionless(key: &Term) -> Option<String> {
    match key.form {
        Form::Constant(_) => Some(format!("CAST({} AS {})", term(key)?, type_name(key.ty.unbounded())?)),
        _ => term(key),
    }
}

/// It binds tighter than any operator.
fn term(term: &Term) -> Option<String> {
    Some(match &term.form {
        Form::Stored(alias, column) => format!("t{alias}.{}", quote_identifier(&column.name)),
        Form::Derived(alias, position) => format!("t{alias}.c{}", position + 1),
        Form::Constant(value) => constant(term.ty, value)?,
        Form::Literal(text) => text.as_deref().map_or("NULL".to_owned(), postgres_literal),
        Form::Operation(kind, operands) => operation(kind, operands)?,
        Form::Call(function) => call(function)?,
        Form::Exists(query) => format!("EXISTS {}", subquery(query)?),
        Form::Scalar(query) => subquery(query)?,
    })
}

/// It goes bare only where that gives it its own type.
fn constant(ty: Type, value: &Value) -> Option<String> {
    let text = ty.to_text(value, &Zone::utc()).ok()?;
    Some(match (value, ty) {
        (Value::Null, _) => format!("NULL::{}", type_name(ty.unbounded())?),
        (Value::Bool(truth), _) => truth.to_string(),
        (Value::Int(0..), Type::Int4) => text,
        (_, Type::Numeric(_)) if text.contains('.') && !text.starts_with('-') => text,
        _ => format!("{}::{}", postgres_literal(&text), type_name(ty.unbounded())?),
    })
}

/// The types of a source's users have no name here.
pub fn type_name(ty: Type) -> Option<String> {
    match ty {
        Type::Opaque(_) => ty.internal_name().map(|name| quote_identifier(&name)),
        _ => (!ty.travels_as_text()).then(|| ty.to_string()),
    }
}

fn operation(operation: &Operation, operands: &[Term]) -> Option<String> {
    let operand = |operand: &Term| match (operation, &operand.form) {
        // Bare, it would be read as the rows to search.
        (Operation::Quantified(_) | Operation::In, Form::Scalar(_)) => Some(format!("coalesce({})", term(operand)?)),
        _ => term(operand),
    };
    let operands: Vec<_> = operands.iter().map(operand).collect::<Option<_>>()?;
    Some(match (operation, &operands[..]) {
        (Operation::Function(name), all) if KEYWORDS.contains(&name.as_str()) => {
            format!("\"{name}\"({})", all.join(", "))
        }
        (Operation::Function(name), all) => format!("{name}({})", all.join(", ")),
        (Operation::Operator(symbol), [only]) => format!("({symbol} {only})"),
        (Operation::Operator(symbol), [left, right]) => format!("({left} {symbol} {right})"),
        (Operation::Quantified(test), [value, array]) => format!("({value} {test} ({array}))"),
        (Operation::Cast(ty), [only]) => format!("CAST({only} AS {})", type_name(*ty)?),
        (Operation::CastTo(name), [only]) => format!("CAST({only} AS {name})"),
        (Operation::Collate(name), [only]) => format!("({only} COLLATE {})", quote_identifier(name)),
        (Operation::And, all) => format!("({})", all.join(" AND ")),
        (Operation::Or, all) => format!("({})", all.join(" OR ")),
        (Operation::Not, [only]) => format!("(NOT {only})"),
        (Operation::IsNull, [only]) => format!("({only} IS NULL)"),
        (Operation::IsNotNull, [only]) => format!("({only} IS NOT NULL)"),
        (Operation::Is(truth), [only]) => format!("({only} IS {truth})"),
        (Operation::IsNotDistinct, [left, right]) => format!("({left} IS NOT DISTINCT FROM {right})"),
        (Operation::In, [value, list @ ..]) => format!("({value} IN ({}))", list.join(", ")),
        (Operation::Case, [branches @ .., otherwise]) => {
            let branch = |[condition, result]: &[String; 2]| Some(format!("WHEN {condition} THEN {result}"));
            format!("CASE {} ELSE {otherwise} END", joined(branches.as_chunks().0, " ", branch)?)
        }
        (Operation::Array, all) => format!("ARRAY[{}]", all.join(", ")),
        (Operation::Subscript, [value, indexes @ ..]) => format!("({value})[{}]", indexes.join("][")),
        (Operation::Slice, [value, bounds @ ..]) => {
            let range = |range: &[String; 2]| Some(range.join(":"));
            format!("({value})[{}]", joined(bounds.as_chunks().0, "][", range)?)
        }
        // COPY sends it in binary form unless it is made text.
        (Operation::BinaryForm, [only]) => only.clone(),
        _ => return None,
    })
}

fn call(call: &Call<Term>) -> Option<String> {
    let operands = match &call.operands[..] {
        [] if call.name == "count" => "*".to_owned(),
        operands => joined(operands, ", ", term)?,
    };
    let (name, distinct, order) = (&call.name, if call.distinct { "DISTINCT " } else { "" }, order_by(&call.order)?);
    let mut sql = match call.within_group {
        true => format!("{name}({operands}) WITHIN GROUP ({})", order.trim_start()),
        false => format!("{name}({distinct}{operands}{order})"),
    };
    if let Some(filter) = &call.filter {
        sql += &format!(" FILTER (WHERE {})", term(filter)?);
    }
    if let Some(over) = &call.over {
        let partition = clause("PARTITION BY", joined(&over.partition, ", ", positionless)?);
        sql += &format!(" OVER ({})", [partition, order_by(&over.order)?, frame(&over.frame)?].concat().trim_start());
    }
    Some(sql)
}

fn frame(frame: &Frame) -> Option<String> {
    let offset = |offset: &Option<(Type, Value)>| match offset {
        Some((ty, value)) => constant(*ty, value),
        None => Some("UNBOUNDED".to_owned()),
    };
    let bound = |bound: &FrameBound| match bound {
        FrameBound::Preceding(by) => Some(offset(by)? + " PRECEDING"),
        FrameBound::CurrentRow => Some("CURRENT ROW".to_owned()),
        FrameBound::Following(by) => Some(offset(by)? + " FOLLOWING"),
    };
    if *frame == Frame::default() {
        return Some(String::new());
    }
    let units = format!("{:?}", frame.units).to_ascii_uppercase();
    Some(format!(" {units} BETWEEN {} AND {}", bound(&frame.start)?, bound(&frame.end)?))
}
