//! The folds whose state is one value.

use fedgate_api::Result;
use fedgate_api::types::{Type, Value};

use super::fold::Fold;
use super::saved::{Row, bytes, length};

/// From the result so far, and the next value.
pub type Step = fn(&[Value]) -> Result<Value<'static>>;

/// Combines the values that are not NULL, from the first on.
#[derive(Clone)]
pub struct Reduce {
    so_far: Value<'static>,
    step: Step,
}

impl Reduce {
    pub fn new(step: Step) -> Self {
        Self { so_far: Value::Null, step }
    }
}

impl Fold for Reduce {
    fn add(&mut self, row: &[Value]) -> Result<()> {
        self.so_far = match (&self.so_far, &row[0]) {
            (_, Value::Null) => return Ok(()),
            (Value::Null, first) => first.clone().into_owned(),
            (so_far, next) => (self.step)(&[so_far.clone(), next.clone()])?,
        };
        Ok(())
    }

    fn result(&mut self) -> Result<Value<'static>> {
        Ok(self.so_far.clone())
    }

    fn save(self) -> Row {
        vec![self.so_far]
    }

    fn merge(&mut self, saved: &[Value]) -> Result<()> {
        self.add(saved)
    }

    fn heap_size(&self) -> usize {
        length(&self.so_far)
    }
}

/// The first row's value, NULL or not.
#[derive(Clone, Default)]
pub struct First(Option<Value<'static>>);

impl Fold for First {
    fn add(&mut self, row: &[Value]) -> Result<()> {
        if self.0.is_none() {
            self.0 = row.first().cloned().map(Value::into_owned);
        }
        Ok(())
    }

    fn result(&mut self) -> Result<Value<'static>> {
        Ok(self.0.clone().unwrap_or(Value::Null))
    }

    fn save(self) -> Row {
        self.0.into_iter().collect()
    }

    fn merge(&mut self, saved: &[Value]) -> Result<()> {
        self.add(saved)
    }

    fn heap_size(&self) -> usize {
        self.0.as_ref().map_or(0, length)
    }
}

/// `string_agg`, of text or of bytes.
#[derive(Clone)]
pub struct Joined {
    ty: Type,
    /// Each value after its separator.
    joined: Vec<u8>,
    /// Where the first value starts.
    start: Option<usize>,
}

impl Joined {
    pub fn new(ty: Type) -> Self {
        Self { ty, joined: Vec::new(), start: None }
    }
}

impl Fold for Joined {
    fn add(&mut self, row: &[Value]) -> Result<()> {
        if let (Some(value), separator) = (bytes(&row[0]), bytes(&row[1]).unwrap_or_default()) {
            self.start.get_or_insert(separator.len());
            self.joined.extend_from_slice(separator);
            self.joined.extend_from_slice(value);
        }
        Ok(())
    }

    fn result(&mut self) -> Result<Value<'static>> {
        self.start.map_or(Ok(Value::Null), |start| self.ty.from_binary(&self.joined[start..]).map(Value::into_owned))
    }

    fn save(mut self) -> Row {
        let value = self.start.map_or(Value::Null, |start| Value::Bytes(self.joined.split_off(start).into()));
        vec![value, Value::Bytes(self.joined.into())]
    }

    fn merge(&mut self, saved: &[Value]) -> Result<()> {
        self.add(saved)
    }

    fn heap_size(&self) -> usize {
        self.joined.capacity()
    }
}
