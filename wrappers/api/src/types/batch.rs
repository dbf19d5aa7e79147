//! Values into Arrow arrays and out again.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{
    Array, ArrayBuilder, ArrayRef, AsArray, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder,
    Float32Builder, Float64Builder, Int16Builder, Int32Builder, Int64Builder, IntervalMonthDayNanoBuilder, RecordBatch,
    RecordBatchOptions, StringBuilder, Time64MicrosecondBuilder, TimestampMicrosecondBuilder,
};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, Schema, SchemaRef, Time64MicrosecondType, TimestampMicrosecondType,
};
use bytes::Buf;

use super::{Interval, Type, Value};
use crate::{Error, Result, SqlState};

/// Lists each Arrow layout once, with the conversions between its native values and [`Value`].
macro_rules! primitives {
    ($($name:ident: $layout:pat => $builder:ty, $arrow:ty, $variant:ident, |$v:ident| $store:expr, |$n:ident| $load:expr;)*) => {
        enum Builder {
            Bool(BooleanBuilder),
            Text(StringBuilder),
            Bytes(BinaryBuilder),
            $($name($builder),)*
        }

        impl Builder {
            fn new(layout: DataType) -> Self {
                match layout {
                    DataType::Boolean => Self::Bool(BooleanBuilder::with_capacity(0)),
                    DataType::Binary => Self::Bytes(BinaryBuilder::with_capacity(0, 0)),
                    $($layout => Self::$name(<$builder>::with_capacity(0).with_data_type(layout)),)*
                    _ => Self::Text(StringBuilder::with_capacity(0, 0)),
                }
            }

            /// `None` if the value does not fit the layout.
            fn push(&mut self, value: &Value) -> Option<()> {
                match (self, value) {
                    (Self::Bool(builder), Value::Bool(value)) => builder.append_value(*value),
                    (Self::Bool(builder), Value::Null) => builder.append_null(),
                    (Self::Text(builder), Value::Text(text)) => builder.append_value(text),
                    (Self::Text(builder), Value::Null) => builder.append_null(),
                    (Self::Bytes(builder), Value::Bytes(bytes)) => builder.append_value(bytes),
                    (Self::Bytes(builder), Value::Null) => builder.append_null(),
                    $((Self::$name(builder), &Value::$variant($v)) => builder.append_value($store),
                      (Self::$name(builder), Value::Null) => builder.append_null(),)*
                    _ => return None,
                }
                Some(())
            }

            fn as_dyn(&mut self) -> &mut dyn ArrayBuilder {
                match self {
                    Self::Bool(builder) => builder,
                    Self::Text(builder) => builder,
                    Self::Bytes(builder) => builder,
                    $(Self::$name(builder) => builder,)*
                }
            }
        }

        enum Values<'a> {
            Bool(&'a arrow::array::BooleanArray),
            Text(&'a arrow::array::StringArray),
            Bytes(&'a arrow::array::BinaryArray),
            $($name(&'a arrow::array::PrimitiveArray<$arrow>),)*
        }

        impl<'a> Values<'a> {
            fn new(array: &'a dyn Array) -> Option<Self> {
                Some(match array.data_type() {
                    DataType::Boolean => Self::Bool(array.as_boolean()),
                    DataType::Binary => Self::Bytes(array.as_binary()),
                    $($layout => Self::$name(array.as_primitive_opt()?),)*
                    _ => Self::Text(array.as_string_opt()?),
                })
            }

            fn get(&self, row: usize) -> Value<'a> {
                match *self {
                    Self::Bool(array) => Value::Bool(array.value(row)),
                    Self::Text(array) => Value::Text(array.value(row).into()),
                    Self::Bytes(array) => Value::Bytes(array.value(row).into()),
                    $(Self::$name(array) => {
                        let $n = array.value(row);
                        Value::$variant($load)
                    })*
                }
            }
        }
    };
}

primitives! {
    Int2: DataType::Int16 => Int16Builder, Int16Type, Int, |v| v.try_into().ok()?, |n| n.into();
    Int4: DataType::Int32 => Int32Builder, Int32Type, Int, |v| v.try_into().ok()?, |n| n.into();
    Int8: DataType::Int64 => Int64Builder, Int64Type, Int, |v| v, |n| n;
    Float4: DataType::Float32 => Float32Builder, Float32Type, Float, |v| v as f32, |n| n.into();
    Float8: DataType::Float64 => Float64Builder, Float64Type, Float, |v| v, |n| n;
    Decimal: DataType::Decimal128(..) => Decimal128Builder, Decimal128Type, Decimal, |v| v, |n| n;
    Date: DataType::Date32 => Date32Builder, Date32Type, Int, |v| v.try_into().ok()?, |n| n.into();
    Time: DataType::Time64(_) => Time64MicrosecondBuilder, Time64MicrosecondType, Int, |v| v, |n| n;
    Timestamp: DataType::Timestamp(..) => TimestampMicrosecondBuilder, TimestampMicrosecondType, Int, |v| v, |n| n;
    Interval: DataType::Interval(_) => IntervalMonthDayNanoBuilder, IntervalMonthDayNanoType, Interval,
        |v| IntervalMonthDayNano::new(v.months, v.days, v.micros.checked_mul(1000)?),
        |n| Interval { months: n.months, days: n.days, micros: n.nanoseconds / 1000 };
}

pub struct ColumnBuilder {
    ty: Type,
    builder: Builder,
    bytes: usize,
}

impl ColumnBuilder {
    pub fn new(ty: Type) -> Self {
        Self { ty, builder: Builder::new(ty.arrow()), bytes: 0 }
    }

    pub fn push(&mut self, value: &Value) -> Result<()> {
        self.bytes += match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => size_of::<i64>(),
        };
        // Arrow would panic where its 32-bit offsets end.
        if self.bytes > i32::MAX as usize {
            return Err(Error::new(
                SqlState::LIMIT_EXCEEDED,
                "the values of one column exceed 2 GB in one batch of rows",
            ));
        }
        self.builder.push(value).ok_or_else(|| self.ty.out_of_range())
    }

    /// A value as binary COPY has it.
    fn push_field(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.builder {
            Builder::Int4(builder) if let Ok(bytes) = bytes.try_into() => {
                builder.append_value(i32::from_be_bytes(bytes))
            }
            Builder::Int8(builder) if let Ok(bytes) = bytes.try_into() => {
                builder.append_value(i64::from_be_bytes(bytes))
            }
            _ => return self.push(&if self.ty.travels_as_text() { Type::Text } else { self.ty }.from_binary(bytes)?),
        }
        self.bytes += size_of::<i64>();
        Ok(())
    }

    /// Takes the values pushed so far.
    pub fn finish(&mut self) -> ArrayRef {
        self.bytes = 0;
        self.builder.as_dyn().finish()
    }
}

pub struct ColumnReader<'a> {
    array: &'a dyn Array,
    values: Values<'a>,
}

impl<'a> ColumnReader<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let values =
            Values::new(array).ok_or_else(|| Error::internal(format!("stray layout {}", array.data_type())))?;
        Ok(Self { array, values })
    }

    pub fn of_batch(batch: &'a RecordBatch) -> Result<Vec<Self>> {
        batch.columns().iter().map(|array| Self::new(array)).collect()
    }

    pub fn get(&self, row: usize) -> Value<'a> {
        if self.array.is_null(row) { Value::Null } else { self.values.get(row) }
    }
}

/// Collects rows into batches that are bounded in rows and in bytes.
pub struct BatchBuilder {
    schema: SchemaRef,
    columns: Vec<ColumnBuilder>,
    rows: usize,
}

impl BatchBuilder {
    pub const FULL_ROWS: usize = 8192;
    pub const FULL_BYTES: usize = 1 << 20;
    /// The rows of a slow source go on after this long without a full batch, as they may satisfy a LIMIT.
    pub const LULL: Duration = Duration::from_millis(20);

    /// One batch of all the rows.
    pub fn table(columns: &[(&str, Type)], rows: &[Vec<Value>]) -> Result<RecordBatch> {
        let mut batch = Self::new(columns.iter().copied());
        rows.iter().try_for_each(|row| batch.push_row(|index, _| Ok(row[index].clone())))?;
        batch.finish()
    }

    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Type)>) -> Self {
        let (fields, columns): (Vec<_>, _) =
            columns.into_iter().map(|(name, ty)| (Field::new(name, ty.arrow(), true), ColumnBuilder::new(ty))).unzip();
        Self { schema: Arc::new(Schema::new(fields)), columns, rows: 0 }
    }

    /// Adds a row, asking `value` for each column in turn. After an error it must be cleared.
    pub fn push_row<'a>(&mut self, mut value: impl FnMut(usize, Type) -> Result<Value<'a>>) -> Result<()> {
        for (index, column) in self.columns.iter_mut().enumerate() {
            column.push(&value(index, column.ty)?)?;
        }
        self.rows += 1;
        Ok(())
    }

    /// Adds a row as binary COPY and DataRow lay it out. Values are in binary form unless they travel as text.
    pub fn push_tuple(&mut self, tuple: &[u8]) -> Result<()> {
        let truncated = || Error::new(SqlState::PROTOCOL_VIOLATION, "the source sent a truncated row");
        let mut rest = tuple.get(2..).ok_or_else(truncated)?;
        for column in &mut self.columns {
            match usize::try_from(rest.try_get_i32().map_err(|_| truncated())?) {
                Ok(length) => column.push_field(rest.split_off(..length).ok_or_else(truncated)?)?,
                Err(_) => column.push(&Value::Null)?,
            }
        }
        self.rows += 1;
        Ok(())
    }

    /// Drops the rows added so far, and any part of one.
    pub fn clear(&mut self) {
        self.rows = 0;
        self.columns.iter_mut().for_each(|column| drop(column.finish()));
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn is_full(&self) -> bool {
        self.rows >= Self::FULL_ROWS
            || self.columns.iter().map(|column| column.bytes).sum::<usize>() >= Self::FULL_BYTES
    }

    /// Takes the rows added so far.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(std::mem::take(&mut self.rows)));
        let arrays = self.columns.iter_mut().map(ColumnBuilder::finish).collect();
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(Error::internal)
    }
}
