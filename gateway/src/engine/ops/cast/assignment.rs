//! Converts the rows of a write to the types of its target's columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use fedgate_api::types::{Type, Zone};
use fedgate_api::{Column, Error, Result};

use super::conversion::conversion;
use super::{Coercion, is_relabelling};
use crate::engine::ops::function::Function;

pub struct Assignment {
    schema: Arc<Schema>,
    conversions: Vec<Option<Function>>,
    /// Of the batches so far.
    rows: usize,
}

impl Assignment {
    /// PostgreSQL's assignment casts apply. If it `reads_text`, that is also read as the target's type, as a quoted
    /// constant is.
    pub fn new(types: &[Type], columns: &[Column], reads_text: bool, zone: &Zone) -> Result<Self> {
        let convert = |from: Type, to: Type| match (from, to) {
            _ if from == to || is_relabelling(from, to) => Ok(None),
            (Type::Alias(_), _) => conversion(from, to, Coercion::Assignment, zone).map(Some),
            // The target reads the text itself.
            (_, Type::Enum | Type::Opaque(_)) | (Type::Enum | Type::Opaque(_), Type::Text)
                if from.arrow() == to.arrow() =>
            {
                Ok(None)
            }
            _ if reads_text && from.is_string() && !to.is_string() && !to.travels_as_text() => {
                conversion(from, to, Coercion::Explicit, zone).map(Some)
            }
            (_, Type::Enum | Type::Opaque(_)) => conversion(from, Type::Text, Coercion::Assignment, zone).map(Some),
            _ => conversion(from, to, Coercion::Assignment, zone).map(Some),
        };
        let conversions = types.iter().zip(columns).map(|(from, column)| {
            convert(*from, column.ty).map_err(|error| error.about(format_args!("column \"{}\"", column.name)))
        });
        let fields: Vec<_> = columns.iter().map(|column| Field::new(&column.name, column.ty.arrow(), true)).collect();
        Ok(Self { schema: Arc::new(Schema::new(fields)), conversions: conversions.collect::<Result<_>>()?, rows: 0 })
    }

    pub fn apply(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let arrays = batch.columns().iter().zip(&self.conversions).zip(self.schema.fields());
        let arrays = arrays.map(|((array, conversion), field)| match conversion {
            None => Ok(array.clone()),
            Some(function) => self.convert(function, array, field.name()),
        });
        let (arrays, options) =
            (arrays.collect::<Result<_>>()?, RecordBatchOptions::new().with_row_count(Some(batch.num_rows())));
        self.rows += batch.num_rows();
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(Error::internal)
    }

    fn convert(&self, function: &Function, array: &ArrayRef, column: &str) -> Result<ArrayRef> {
        function.evaluate(std::slice::from_ref(array), array.len()).map_err(|error| {
            let fails = |row: &usize| function.evaluate(&[array.slice(*row, 1)], 1).is_err();
            match (0..array.len()).find(fails) {
                Some(row) => error.in_row(self.rows + row + 1, Some(column)),
                None => error,
            }
        })
    }
}
