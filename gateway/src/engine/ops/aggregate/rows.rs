//! The fold that keeps its rows: for ORDER BY and DISTINCT in a call, and for results that need all rows at once.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::compute::SortOptions;
use fedgate_api::types::{Array, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::fold::Fold;
use super::saved::{Row, bytes, heap_size, owned};
use crate::engine::ops::Typed;
use crate::engine::ops::arithmetic::Arithmetic;
use crate::engine::ops::function::Arguments;

/// With DISTINCT, twins are dropped whenever the number of rows has doubled, but not below this.
const FEW_ROWS: usize = 32;

type Finish = Box<dyn Fn(&[Vec<Value>]) -> Result<Value<'static>> + Send + Sync>;

pub struct Arrangement {
    /// The values in a row.
    pub width: usize,
    /// The places in a row of the keys to sort by.
    pub keys: Vec<(usize, SortOptions)>,
    /// Whether to keep only the first of the rows whose keys are equal.
    pub distinct: bool,
}

#[derive(Clone)]
pub struct Rows {
    shared: Arc<(Arrangement, Finish)>,
    rows: Vec<Row>,
    /// How many rows are in their order.
    arranged: usize,
    row_bytes: usize,
}

impl Rows {
    pub fn new(
        arrangement: Arrangement,
        finish: impl Fn(&[Vec<Value>]) -> Result<Value<'static>> + Send + Sync + 'static,
    ) -> Self {
        Self { shared: Arc::new((arrangement, Box::new(finish))), rows: Vec::new(), arranged: 0, row_bytes: 0 }
    }

    fn arrange(&mut self) {
        let Arrangement { keys, distinct, .. } = &self.shared.0;
        let order = |a: &Row, b: &Row| {
            let mut each = keys.iter().map(|(place, options)| compare(&a[*place], &b[*place], *options));
            each.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
        };
        self.rows.sort_by(order);
        if *distinct {
            self.rows.dedup_by(|a, b| order(a, b).is_eq());
            self.row_bytes = self.rows.iter().map(|row| heap_size(row)).sum();
        }
        self.arranged = self.rows.len();
    }
}

impl Fold for Rows {
    fn add(&mut self, row: &[Value]) -> Result<()> {
        self.rows.push(owned(row));
        self.row_bytes += heap_size(row);
        if self.shared.0.distinct && self.rows.len() >= FEW_ROWS.max(2 * self.arranged) {
            self.arrange();
        }
        Ok(())
    }

    fn result(&mut self) -> Result<Value<'static>> {
        self.arrange();
        self.shared.1(&self.rows)
    }

    fn save(self) -> Row {
        self.rows.into_iter().flatten().collect()
    }

    fn merge(&mut self, saved: &[Value]) -> Result<()> {
        saved.chunks(self.shared.0.width).try_for_each(|row| self.add(row))
    }

    fn heap_size(&self) -> usize {
        self.rows.capacity() * size_of::<Row>() + self.row_bytes
    }
}

fn compare(a: &Value, b: &Value, options: SortOptions) -> Ordering {
    let ordering = match (a, b) {
        (Value::Null, _) | (_, Value::Null) => {
            let nulls_last = (*a == Value::Null).cmp(&(*b == Value::Null));
            return if options.nulls_first { nulls_last.reverse() } else { nulls_last };
        }
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Decimal(a), Value::Decimal(b)) => a.cmp(b),
        _ => bytes(a).cmp(&bytes(b)),
    };
    if options.descending { ordering.reverse() } else { ordering }
}

/// Of sorted rows that hold a value and then its key. Among the most frequent, the first wins.
pub fn mode(rows: &[Vec<Value>]) -> Result<Value<'static>> {
    let runs = rows.chunk_by(|a, b| a.last() == b.last()).filter(|run| run[0][0] != Value::Null);
    Ok(runs.rev().max_by_key(|run| run.len()).map_or(Value::Null, |run| run[0][0].clone().into_owned()))
}

pub struct Percentile {
    pub ty: Type,
    pub continuous: bool,
    pub zone: Zone,
}

impl Percentile {
    /// Of sorted rows that hold a value and then a fraction, or an array of fractions.
    pub fn of(&self, rows: &[Vec<Value>]) -> Result<Value<'static>> {
        let values: Vec<_> = rows.iter().map(|row| &row[0]).filter(|value| **value != Value::Null).collect();
        match rows.first().map_or(&Value::Null, |row| &row[1]) {
            Value::Text(fractions) if !values.is_empty() => {
                let picked = Array::parse(fractions)?.map(|fraction| {
                    self.ty
                        .to_element(&self.at(&Type::Float8.from_element(fraction, &self.zone)?, &values)?, &self.zone)
                });
                Ok(picked?.to_value())
            }
            fraction => self.at(fraction, &values),
        }
    }

    fn at(&self, fraction: &Value, values: &[&Value]) -> Result<Value<'static>> {
        let Value::Float(fraction) = *fraction else { return Ok(Value::Null) };
        if !(0.0..=1.0).contains(&fraction) {
            let message = format!("percentile value {fraction} is not between 0 and 1");
            return Err(Error::new(SqlState::OUT_OF_RANGE, message));
        }
        let place = match values.len() as f64 {
            0.0 => return Ok(Value::Null),
            count if self.continuous => fraction * (count - 1.0),
            count => (fraction * count).ceil().max(1.0) - 1.0,
        };
        match ([place.floor(), place.ceil()].map(|place| values[place as usize].clone()), place.fract()) {
            ([exact, _], 0.0) => Ok(exact.into_owned()),
            (around, part) if self.ty == Type::Float8 => {
                Ok(Value::Float(around.float(0)? + part * (around.float(1)? - around.float(0)?)))
            }
            ([low, high], part) => {
                let (low, high) = (Typed::constant(&low, self.ty)?, Typed::constant(&high, self.ty)?);
                let gap = Arithmetic::Subtract.apply(high, low.clone(), &self.zone)?;
                let step =
                    Arithmetic::Multiply.apply(gap, Typed::constant(&Value::Float(part), Type::Float8)?, &self.zone)?;
                Arithmetic::Add.apply(low, step, &self.zone)?.value().ok_or_else(|| self.ty.out_of_range())
            }
        }
    }
}
