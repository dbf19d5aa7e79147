//! The rows of a system table, as a list of subjects and a way to compute each column.

use std::sync::Arc;

use arrow::array::ArrayRef;
use fedgate_api::Result;
use fedgate_api::types::{Array, ColumnBuilder, Value};

use super::views::Column;
use crate::compute::checkpoint;
use crate::context::Context;

type Reader = Arc<dyn Fn(usize) -> Cell + Send + Sync>;
pub(super) type Computed<T> = (&'static str, fn(&T, &Context) -> Cell);

#[derive(Clone, Default)]
pub struct Contents {
    pub rows: usize,
    readers: Vec<(&'static str, Reader)>,
}

/// `contents!(context, subjects, |subject| { column: value, ... })`. Several columns may share a value.
macro_rules! contents {
    ($context:ident, $subjects:expr, |$subject:pat_param| { $($($column:ident)|+: $value:expr,)* }) => {
        $crate::system::Contents::new($context, $subjects, &[$($((
            stringify!($column),
            #[allow(unused_variables)]
            |$subject, $context| $crate::system::contents::Cell::from($value),
        ),)+)*])
    };
}

impl Contents {
    pub(super) fn new<T: Send + Sync + 'static>(
        context: &Context,
        subjects: impl IntoIterator<Item = T>,
        columns: &[Computed<T>],
    ) -> Self {
        let shared = Arc::new((Vec::from_iter(subjects), context.clone()));
        let reader = |&(name, read): &Computed<T>| {
            let shared = shared.clone();
            (name, Arc::new(move |row: usize| read(&shared.0[row], &shared.1)) as Reader)
        };
        Self { rows: shared.0.len(), readers: columns.iter().map(reader).collect() }
    }

    /// With the columns of other contents that have as many rows.
    pub(super) fn beside(mut self, other: Self) -> Self {
        self.readers.extend(other.readers);
        self
    }

    pub(super) fn computed(&self) -> impl Iterator<Item = &str> {
        self.readers.iter().map(|(name, _)| *name)
    }

    pub fn array(&self, column: &Column) -> Result<ArrayRef> {
        let (reader, mut values) =
            (self.readers.iter().find(|own| own.0 == column.name), ColumnBuilder::new(column.ty));
        for row in 0..self.rows {
            checkpoint()?;
            match reader {
                Some((_, read)) => values.push(&read(row).0),
                None => values.push(&column.otherwise),
            }?;
        }
        Ok(values.finish())
    }
}

/// A value, from the Rust type that goes with its column's. A `u32` is an OID, and a `Duration` is in seconds.
pub struct Cell(pub Value<'static>);

macro_rules! cells {
    ($($($ty:ty),+: |$own:ident| $value:expr;)*) => {
        $($(impl From<$ty> for Cell {
            fn from($own: $ty) -> Self {
                Self($value)
            }
        })+)*
    };
}

cells! {
    Value<'static>: |value| value;
    bool: |truth| Value::Bool(truth);
    i16, i32, u16: |number| Value::Int(number.into());
    i64: |number| Value::Int(number);
    u64, usize: |number| Value::Int(number.try_into().unwrap_or(i64::MAX));
    f64: |number| Value::Float(number);
    u32, char, &str, &String, String, &Arc<str>: |text| Value::Text(text.to_string().into());
    Vec<String>: |items| Array::list(items.into_iter().map(|item| Some(item.into()))).to_value();
    jiff::Timestamp: |time| Value::Int(time.as_microsecond());
    std::time::Duration: |time| Value::Decimal(time.as_millis() as i128);
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(Value::Null), T::into)
    }
}
