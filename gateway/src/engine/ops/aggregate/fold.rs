//! Wraps a computation over rows of [`Value`]s as a DataFusion aggregate, for groupings and for windows.

use std::collections::VecDeque;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, AsArray, BooleanArray, LargeBinaryArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result as Outcome, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use fedgate_api::types::{ColumnBuilder, ColumnReader, Type, Value};
use fedgate_api::{Error, Result, SqlState};

use super::saved::{self, Row, heap_size, owned};
use crate::compute::checkpoint;
use crate::engine::to_datafusion;

/// A window holds a result for each row, outside the memory limit. Those longer than this count toward the next.
const LONG_RESULT: usize = 1 << 10;
const MAX_WINDOW_BYTES: usize = 512 << 20;

/// The state of an aggregate. Each group starts as a clone of one that has seen no row.
pub trait Fold: Clone + Send + Sync + 'static {
    fn add(&mut self, row: &[Value]) -> Result<()>;

    /// Takes back the oldest row. If it gives false, the state is dropped and made again from the other rows.
    fn remove(&mut self, _row: &[Value]) -> Result<bool> {
        Ok(false)
    }

    fn result(&mut self) -> Result<Value<'static>>;

    fn save(self) -> Row;

    /// Takes in the saved state of later rows.
    fn merge(&mut self, saved: &[Value]) -> Result<()>;

    fn heap_size(&self) -> usize;
}

/// Within one statement, the same shape must mean the same fold: DataFusion merges equal expressions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub name: String,
    pub arguments: Vec<Type>,
    pub result: Type,
    /// Whether the last argument is the FILTER, which the fold does not see.
    pub filtered: bool,
}

impl Shape {
    pub fn aggregate(self, empty: impl Fold) -> Arc<AggregateUDF> {
        let signature = Signature::exact(self.arguments.iter().map(|ty| ty.arrow()).collect(), Volatility::Immutable);
        Arc::new(AggregateUDF::new_from_impl(Folding { shape: self, empty, signature }))
    }

    fn each_row(&self, arrays: &[ArrayRef], mut visit: impl FnMut(usize, &[Value]) -> Result<()>) -> Outcome<()> {
        let mut walk = || {
            let readers: Vec<_> = arrays.iter().map(|array| ColumnReader::new(array)).collect::<Result<_>>()?;
            let mut row = Vec::with_capacity(readers.len());
            for index in 0..arrays[0].len() {
                row.clear();
                row.extend(readers.iter().map(|reader| reader.get(index)));
                if !self.filtered || row.pop() == Some(Value::Bool(true)) {
                    visit(index, &row)?;
                }
            }
            checkpoint()
        };
        walk().map_err(to_datafusion)
    }

    fn column(&self, mut results: impl Iterator<Item = Result<Value<'static>>>) -> Outcome<ArrayRef> {
        let mut column = ColumnBuilder::new(self.result);
        results.try_for_each(|result| checkpoint().and_then(|()| column.push(&result?))).map_err(to_datafusion)?;
        Ok(column.finish())
    }
}

#[derive(Clone)]
struct Folding<F> {
    shape: Shape,
    empty: F,
    signature: Signature,
}

impl<F: Fold> Folding<F> {
    fn single(&self, frame: Option<VecDeque<Row>>) -> Single<F> {
        let group = Group::new(&self.empty);
        Single { folding: self.clone(), group, frame, stale: false, result: None, long_bytes: 0 }
    }

    fn groups(&self) -> Groups<F> {
        Groups { folding: self.clone(), groups: Vec::new(), heap_size: 0 }
    }
}

impl<F: Fold> AggregateUDFImpl for Folding<F> {
    fn name(&self) -> &str {
        &self.shape.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _arguments: &[DataType]) -> Outcome<DataType> {
        Ok(self.shape.result.arrow())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Outcome<Vec<FieldRef>> {
        Ok(vec![Field::new(format!("{}[state]", call.name), DataType::LargeBinary, true).into()])
    }

    fn default_value(&self, _layout: &DataType) -> Outcome<ScalarValue> {
        self.single(None).evaluate()
    }

    fn accumulator(&self, _call: AccumulatorArgs) -> Outcome<Box<dyn Accumulator>> {
        Ok(Box::new(self.single(None)))
    }

    fn create_sliding_accumulator(&self, _call: AccumulatorArgs) -> Outcome<Box<dyn Accumulator>> {
        Ok(Box::new(self.single(Some(VecDeque::new()))))
    }

    fn groups_accumulator_supported(&self, _call: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _call: AccumulatorArgs) -> Outcome<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.groups()))
    }
}

impl<F> PartialEq for Folding<F> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
    }
}

impl<F> Eq for Folding<F> {}

impl<F> Hash for Folding<F> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.shape.hash(state);
    }
}

impl<F> fmt::Debug for Folding<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shape.name)
    }
}

#[derive(Clone)]
struct Group<F> {
    fold: F,
    /// Saved states come back from spill files in any order. Each starts with its serial number, and waits here.
    parts: Vec<Vec<u8>>,
}

impl<F: Fold> Group<F> {
    fn new(empty: &F) -> Self {
        Self { fold: empty.clone(), parts: Vec::new() }
    }

    fn merged(&mut self) -> Result<&mut F> {
        self.parts.sort_unstable();
        for part in self.parts.drain(..) {
            self.fold.merge(&saved::read(&part[size_of::<u64>()..])?)?;
        }
        Ok(&mut self.fold)
    }

    fn save(mut self) -> Outcome<Vec<u8>> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        self.merged().map_err(to_datafusion)?;
        let mut bytes = SERIAL.fetch_add(1, Ordering::Relaxed).to_be_bytes().to_vec();
        saved::write(&self.fold.save(), &mut bytes);
        Ok(bytes)
    }

    fn heap_size(&self) -> usize {
        self.fold.heap_size() + self.parts.iter().map(|part| size_of_val(part) + part.len()).sum::<usize>()
    }
}

/// For a window, or an aggregate without GROUP BY.
struct Single<F> {
    folding: Folding<F>,
    group: Group<F>,
    /// The rows of a frame whose start moves.
    frame: Option<VecDeque<Row>>,
    /// Whether the state must be made again from the frame.
    stale: bool,
    /// Peers in a window's order ask for the same one.
    result: Option<ScalarValue>,
    long_bytes: usize,
}

impl<F: Fold> Single<F> {
    fn compute(&mut self) -> Result<Value<'static>> {
        if std::mem::take(&mut self.stale) {
            self.group = Group::new(&self.folding.empty);
            self.frame.iter().flatten().try_for_each(|row| self.group.fold.add(row))?;
        }
        self.group.merged()?.result()
    }
}

impl<F: Fold> Accumulator for Single<F> {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> Outcome<()> {
        self.folding.shape.each_row(arrays, |_, row| {
            self.result = None;
            match &mut self.frame {
                Some(frame) => {
                    frame.push_back(owned(row));
                    // Rows enter before others leave, so an overflow may be one that no frame has.
                    self.stale = self.stale || self.group.fold.add(row).is_err();
                    Ok(())
                }
                None => self.group.fold.add(row),
            }
        })
    }

    fn retract_batch(&mut self, arrays: &[ArrayRef]) -> Outcome<()> {
        self.folding.shape.each_row(arrays, |_, row| {
            self.frame.as_mut().and_then(VecDeque::pop_front);
            (self.result, self.stale) = (None, self.stale || !self.group.fold.remove(row)?);
            Ok(())
        })
    }

    fn supports_retract_batch(&self) -> bool {
        self.frame.is_some()
    }

    fn evaluate(&mut self) -> Outcome<ScalarValue> {
        if self.long_bytes > MAX_WINDOW_BYTES {
            let (name, megabytes) = (&self.folding.shape.name, MAX_WINDOW_BYTES >> 20);
            let message = format!("the results of {name} over one window partition exceed {megabytes} MB");
            return Err(to_datafusion(Error::new(SqlState::LIMIT_EXCEEDED, message)));
        }
        let result = match self.result.take() {
            Some(result) => result,
            None => {
                let value = self.compute();
                ScalarValue::try_from_array(&self.folding.shape.column([value].into_iter())?, 0)?
            }
        };
        self.long_bytes += Some(result.size()).filter(|bytes| *bytes > LONG_RESULT).unwrap_or(0);
        Ok(self.result.insert(result).clone())
    }

    fn state(&mut self) -> Outcome<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(Some(self.group.clone().save()?))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Outcome<()> {
        self.result = None;
        self.group.parts.extend(states[0].as_binary::<i64>().iter().flatten().map(<[u8]>::to_vec));
        Ok(())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self.group.heap_size()
            + self.frame.iter().flatten().map(|row| heap_size(row)).sum::<usize>()
    }
}

impl<F> fmt::Debug for Single<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folding.fmt(f)
    }
}

struct Groups<F> {
    folding: Folding<F>,
    groups: Vec<Group<F>>,
    heap_size: usize,
}

impl<F: Fold> Groups<F> {
    fn take(&mut self, which: EmitTo) -> std::vec::IntoIter<Group<F>> {
        let taken = which.take_needed(&mut self.groups);
        self.heap_size -= taken.iter().map(Group::heap_size).sum::<usize>();
        taken.into_iter()
    }
}

impl<F: Fold> GroupsAccumulator for Groups<F> {
    fn update_batch(
        &mut self,
        arrays: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Outcome<()> {
        self.groups.resize_with(count, || Group::new(&self.folding.empty));
        self.folding.shape.each_row(arrays, |index, row| {
            if filter.is_none_or(|filter| filter.slice(index, 1).has_true()) {
                let fold = &mut self.groups[groups[index]].fold;
                let before = fold.heap_size();
                fold.add(row)?;
                self.heap_size = self.heap_size + fold.heap_size() - before;
            }
            Ok(())
        })
    }

    fn evaluate(&mut self, which: EmitTo) -> Outcome<ArrayRef> {
        let taken = self.take(which);
        self.folding.shape.column(taken.map(|mut group| group.merged()?.result()))
    }

    fn state(&mut self, which: EmitTo) -> Outcome<Vec<ArrayRef>> {
        let states = self.take(which).map(|group| group.save().map(Some));
        Ok(vec![Arc::new(states.collect::<Outcome<LargeBinaryArray>>()?)])
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Outcome<()> {
        self.groups.resize_with(count, || Group::new(&self.folding.empty));
        for (state, group) in states[0].as_binary::<i64>().iter().zip(groups) {
            self.heap_size += state.map_or(0, |state| size_of::<Vec<u8>>() + state.len());
            self.groups[*group].parts.extend(state.map(<[u8]>::to_vec));
        }
        Ok(())
    }

    fn convert_to_state(&self, arrays: &[ArrayRef], filter: Option<&BooleanArray>) -> Outcome<Vec<ArrayRef>> {
        let (mut apart, each) = (self.folding.groups(), Vec::from_iter(0..arrays[0].len()));
        apart.update_batch(arrays, &each, filter, each.len())?;
        apart.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Group<F>>() + self.heap_size
    }
}
