//! Fitting operands to a function's signature, and reading a pattern or a unit once for all rows.

use std::sync::Arc;

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Result, SqlState};
use parking_lot::Mutex;

use super::Typed;

/// The operands as the first of the types in `takes`, or `None` if one does not convert implicitly.
pub fn fitted(operands: &[Typed], takes: &[Type], zone: &Zone) -> Result<Option<Vec<Typed>>> {
    if operands.len() > takes.len() {
        return Ok(None);
    }
    match operands.iter().zip(takes).map(|(operand, ty)| operand.clone().coerce(*ty, zone)).collect() {
        Ok(operands) => Ok(Some(operands)),
        Err(error) if error.state == SqlState::DATATYPE_MISMATCH => Ok(None),
        Err(error) => Err(error),
    }
}

type Reader<T> = Box<dyn Fn(&[Value]) -> Result<T> + Send + Sync>;

/// What is worked out from some of a call's arguments: once if they are constants, and else whenever they change.
pub struct Prepared<T> {
    positions: Vec<usize>,
    read: Reader<T>,
    constant: Option<T>,
    latest: Mutex<Option<(Vec<Value<'static>>, Arc<T>)>>,
}

impl<T> Prepared<T> {
    /// `read` gets the arguments at those of the `positions` that the call has. Its refusal of constants comes at once,
    /// so that a source can take the call. Its other errors wait for a row.
    pub fn new(
        arguments: &[Typed],
        positions: &[usize],
        read: impl Fn(&[Value]) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        let positions: Vec<_> = positions.iter().copied().filter(|position| *position < arguments.len()).collect();
        let known = |position: &usize| arguments[*position].value().filter(|value| *value != Value::Null);
        let constant = match positions.iter().map(known).collect::<Option<Vec<_>>>().map(|values| read(&values)) {
            Some(Err(error)) if error.state == SqlState::NOT_SUPPORTED => return Err(error),
            outcome => outcome.and_then(Result::ok),
        };
        Ok(Self { positions, read: Box::new(read), constant, latest: Mutex::default() })
    }

    pub fn constant(&self) -> Option<&T> {
        self.constant.as_ref()
    }

    pub fn with<R>(&self, arguments: &[Value], work: impl FnOnce(&T) -> Result<R>) -> Result<R> {
        if let Some(constant) = &self.constant {
            return work(constant);
        }
        let values = self.positions.iter().map(|position| &arguments[*position]);
        let known =
            self.latest.lock().as_ref().filter(|(key, _)| key.iter().eq(values.clone())).map(|pair| pair.1.clone());
        if let Some(known) = known {
            return work(&known);
        }
        let key: Vec<_> = values.cloned().map(Value::into_owned).collect();
        let fresh = Arc::new((self.read)(&key)?);
        *self.latest.lock() = Some((key, fresh.clone()));
        work(&fresh)
    }
}
