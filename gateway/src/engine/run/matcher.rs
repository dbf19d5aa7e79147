//! Sets up DataFusion's operator for a join: a hash join if there are equalities to hash, or else a nested loop.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use fedgate_api::{Comparison, Operation, Result};
use futures::{StreamExt, stream};

use super::feed::Feed;
use super::terms::{Computed, cheapest_first};
use super::{Batches, Compiler, Rows, short_circuit};
use crate::compute::checkpoint;
use crate::engine::ops::compare::equality_keys;
use crate::engine::plan::{Columns, Form, Join, JoinKind, Node, Term, sides};
use crate::engine::to_datafusion;

pub struct Matcher {
    /// With their keys as columns.
    pub inputs: [Rows; 2],
    pub schema: SchemaRef,
    /// With the first input on the left.
    kind: JoinType,
    keys: [Vec<Computed>; 2],
    nulls: NullEquality,
    /// The other conditions, and the columns that they read.
    filter: Option<(Computed, SchemaRef)>,
}

impl Compiler<'_, '_> {
    pub(super) fn matcher(&self, node: &Node, join: &Join, [first, second]: [Rows; 2]) -> Result<Matcher> {
        let (left, right) = (&node.inputs[0], &node.inputs[1]);
        let hashed = join.on.iter().any(|condition| sides(condition, left, right).is_some());
        let (mut keys, mut others) = ([Vec::new(), Vec::new()], Vec::new());
        for condition in &join.on {
            let equality = match &condition.form {
                Form::Operation { operation: Operation::IsNotDistinct, operands, .. } if !hashed => {
                    &Term::test(Comparison::Equal, operands.clone())
                }
                _ => condition,
            };
            match sides(equality, left, right) {
                Some([a, b]) => {
                    let pair =
                        equality_keys(vec![self.typed(a)?, self.typed(b)?], &self.planner.context.settings.zone)?;
                    keys.iter_mut().zip(pair).for_each(|(keys, key)| keys.push((key, SortOptions::default())));
                }
                None => others.push(condition),
            }
        }
        let keyed = |input: Rows, keys| {
            // DataFusion's joins lose count of rows that have no columns.
            let filler = input.schema.fields().is_empty().then(|| ("filler".to_owned(), lit(true)));
            let (input, order) = self.keyed(self.extended(input, Vec::from_iter(filler))?, keys)?;
            Result::<_>::Ok((input, order.into_iter().map(|key| key.expr).collect()))
        };
        let [first_keys, second_keys] = keys;
        let ((first, first_keys), (second, second_keys)) = (keyed(first, first_keys)?, keyed(second, second_keys)?);
        let kind = match join.kind {
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left => JoinType::Left,
            JoinKind::Full => JoinType::Full,
            JoinKind::Semi => JoinType::LeftSemi,
            JoinKind::Anti => JoinType::LeftAnti,
            JoinKind::Mark(_) => JoinType::LeftMark,
        };
        Ok(Matcher {
            inputs: [first, second],
            schema: self.schema(&node.columns),
            kind,
            keys: [first_keys, second_keys],
            nulls: if hashed { NullEquality::NullEqualsNothing } else { NullEquality::NullEqualsNull },
            filter: self.join_filter(others, &(&left.columns | &right.columns))?,
        })
    }

    fn join_filter(&self, conditions: Vec<&Term>, columns: &Columns) -> Result<Option<(Computed, SchemaRef)>> {
        if conditions.is_empty() {
            return Ok(None);
        }
        let all =
            Term::connected(Operation::And, cheapest_first(conditions.into_iter()).into_iter().cloned().collect());
        let schema = self.schema(&all.columns().filter(|id| columns.contains(id)).collect::<Columns>());
        // A nested loop tests every pair of two batches without a pause, so its condition is a checkpoint.
        let watched = |arguments: &[ColumnarValue]| checkpoint().map(|()| arguments[0].clone()).map_err(to_datafusion);
        let function = create_udf(
            "until_cancelled",
            vec![DataType::Boolean],
            DataType::Boolean,
            Volatility::Immutable,
            Arc::new(watched),
        );
        Ok(Some((self.physical(function.call(vec![short_circuit::lazy(self.typed(&all)?.expr)]), &schema)?, schema)))
    }
}

impl Matcher {
    /// As DataFusion sees it, which holds its left input.
    pub fn kind(&self, held: usize) -> JoinType {
        if held == 0 { self.kind } else { self.kind.swap() }
    }

    pub fn operator(
        &self,
        side: usize,
        held: RecordBatch,
        streamed: Batches,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let (kind, left, right) = (self.kind(side), &self.inputs[side].schema, &self.inputs[1 - side].schema);
        let filter = self.filter.as_ref().map(|(condition, schema)| {
            let place = |name: &str| match left.index_of(name) {
                Ok(index) => Ok(ColumnIndex { index, side: JoinSide::Left }),
                Err(_) => right.index_of(name).map(|index| ColumnIndex { index, side: JoinSide::Right }),
            };
            let places = schema.fields().iter().map(|field| place(field.name())).collect::<Result<_, _>>();
            places.map(|places| JoinFilter::new(condition.clone(), places, schema.clone()))
        });
        let (joined, _) = build_join_schema(left, right, &kind);
        let wanted =
            self.schema.fields().iter().map(|field| joined.index_of(field.name()).or_else(|_| joined.index_of("mark")));
        let (wanted, filter) = (Some(wanted.collect::<Result<_, _>>()?), filter.transpose()?);
        let left = Feed::plan(left.clone(), Vec::new(), stream::iter([Ok(held)]).boxed());
        let right = Feed::plan(right.clone(), Vec::new(), streamed);
        let on: Vec<_> = self.keys[side].iter().cloned().zip(self.keys[1 - side].iter().cloned()).collect();
        Ok(match on.is_empty() {
            true => Arc::new(NestedLoopJoinExec::try_new(left, right, filter, &kind, wanted)?),
            false => Arc::new(HashJoinExec::try_new(
                left,
                right,
                on,
                filter,
                &kind,
                wanted,
                PartitionMode::CollectLeft,
                self.nulls,
                false,
            )?),
        })
    }
}
