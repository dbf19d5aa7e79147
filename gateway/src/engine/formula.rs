//! Formulas, for replication: a SELECT of one table, as a function from each of its rows to at most one.

use std::collections::BTreeSet;

use fedgate_api::types::{ColumnBuilder, ColumnReader, Type, Zone};
use fedgate_api::{Column, Error, Field, Result, Row, Table};
use fedgate_replication::{Formula, Output};

use super::bind::{self, Answers, Bound};
use super::plan::{ColumnId, Node, Planner, Step, Term};
use super::run::Compiled;
use crate::compute;
use crate::context::{Context, Resolved};

/// The query reads just the `table`, whose rows are given.
pub fn formula(resolved: &Resolved, table: &Table, context: &Context) -> Result<Formula> {
    let (mut planner, answers) =
        (Planner { collation: table.collation.clone(), ..Planner::new(resolved, context) }, Answers::new());
    let bound = bind::query(&mut planner, resolved, &[], &answers)?;
    let Bound { node, outputs, .. } = bound.map_err(|_| Error::internal("a formula has asked a source"))?;
    let (names, mut terms): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
    let mut conditions = Vec::new();
    let ids = flatten(&node, &mut conditions, &mut terms)?;
    let is_unsteady = |term: &Term| term.is_volatile() || term.parts().any(|part| matches!(part.ty, Type::Alias(_)));
    if conditions.iter().chain(&terms).any(is_unsteady) {
        return Err(Error::unsupported("a volatile expression"));
    }
    let reads = |terms: &[Term]| {
        let read = BTreeSet::from_iter(terms.iter().flat_map(Term::columns));
        Vec::from_iter((0..ids.len()).filter(|place| read.contains(&ids[*place])))
    };
    let used = reads(&[&conditions[..], &terms].concat());
    let compiled = Compiled::new(&planner, &Vec::from_iter(used.iter().map(|place| ids[*place])), &conditions, &terms)?;
    let output = |(name, term): (String, &Term)| Output { name, ty: term.ty, reads: reads(std::slice::from_ref(term)) };
    let outputs = Vec::from_iter(names.into_iter().zip(&terms).map(output));
    let inputs = Vec::from_iter(used.into_iter().map(|place| (place, table.columns[place].clone())));
    let (types, scope) = (Vec::from_iter(terms.iter().map(|term| term.ty)), context.scope.clone());
    let evaluate = move |rows: &[Row], omitted: &[usize]| {
        compute::within(&scope, || evaluate(&compiled, &inputs, &types, rows, omitted))
    };
    Ok(Formula { outputs, filter_reads: reads(&conditions), evaluate: Box::new(evaluate) })
}

/// Rewrites the terms, and gathers the conditions, so that they read only the table. Returns that one's columns.
fn flatten(node: &Node, conditions: &mut Vec<Term>, terms: &mut [Term]) -> Result<Vec<ColumnId>> {
    match &node.step {
        Step::Values(ids, _) => return Ok(ids.clone()),
        Step::Filter(own) => conditions.extend(own.iter().cloned()),
        Step::Compute(definitions) => {
            conditions.iter_mut().chain(&mut *terms).for_each(|term| *term = term.inlined(definitions))
        }
        _ => return Err(Error::unsupported("an aggregate, a window or a function that returns a set")),
    }
    flatten(&node.inputs[0], conditions, terms)
}

/// Each of the `inputs` comes with its place in the rows.
fn evaluate(
    compiled: &Compiled,
    inputs: &[(usize, Column)],
    types: &[Type],
    rows: &[Row],
    omitted: &[usize],
) -> Result<Vec<Option<Row>>> {
    let (mut builders, utc) =
        (Vec::from_iter(inputs.iter().map(|(_, column)| ColumnBuilder::new(column.ty))), Zone::utc());
    for row in rows {
        let fields = Vec::from_iter(row.fields());
        for ((place, column), builder) in inputs.iter().zip(&mut builders) {
            builder.push(&fields.get(*place).unwrap_or(&Field::Null).value(column, &utc)?)?;
        }
    }
    let wanted = Vec::from_iter((0..types.len()).filter(|place| !omitted.contains(place)));
    let (places, arrays) =
        compiled.run(builders.iter_mut().map(ColumnBuilder::finish).collect(), rows.len(), &wanted)?;
    let readers = arrays.iter().map(|array| ColumnReader::new(array)).collect::<Result<Vec<_>>>()?;
    let mut results = vec![None; rows.len()];
    for (row, place) in places.into_iter().enumerate() {
        let values = readers.iter().zip(&wanted).map(|(own, output)| Ok((own.get(row), types[*output])));
        results[place] = Some(Row::of_values(values, &utc)?);
    }
    Ok(results)
}
