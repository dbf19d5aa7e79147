//! Wraps a Rust closure over [`Value`]s as a DataFusion function.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use fedgate_api::types::{ColumnBuilder, ColumnReader, Interval, Type, Value};
use fedgate_api::{Error, Result, failpoint};

use super::{Derivation, Typed};
use crate::compute::checkpoint;
use crate::engine::to_datafusion;

pub type Body = Arc<dyn Fn(&[Value]) -> Result<Value<'static>> + Send + Sync>;
type Kernel = Box<dyn Fn(&[ArrayRef]) -> Option<ArrayRef> + Send + Sync>;

pub struct Function {
    /// Within one statement, the same name and types must mean the same body: DataFusion merges equal expressions.
    name: String,
    result: Type,
    body: Body,
    kernel: Option<Kernel>,
    /// Whether a NULL argument gives NULL without a call.
    strict: bool,
    volatility: Volatility,
}

impl Function {
    pub fn new(
        name: impl Into<String>,
        result: Type,
        body: impl Fn(&[Value]) -> Result<Value<'static>> + Send + Sync + 'static,
    ) -> Self {
        let (name, body) = (name.into(), Arc::new(body));
        Self { name, result, body, kernel: None, strict: true, volatility: Volatility::Immutable }
    }

    /// A quicker way to the same results, on the arrays that [`Self::evaluate`] takes. Where it gives `None`, as it
    /// must for a row that fails, the body computes the whole batch.
    pub fn with_kernel(self, kernel: impl Fn(&[ArrayRef]) -> Option<ArrayRef> + Send + Sync + 'static) -> Self {
        Self { kernel: Some(Box::new(kernel)), ..self }
    }

    pub fn taking_nulls(self) -> Self {
        Self { strict: false, ..self }
    }

    /// It has an effect, so it runs once for each row and never while planning.
    pub fn volatile(self) -> Self {
        Self { volatility: Volatility::Volatile, ..self }
    }

    /// A call with constant arguments becomes a constant, unless it fails: it may be in a branch that is never taken.
    pub fn call(self, arguments: impl Into<Vec<Typed>>) -> Typed {
        let (arguments, ty) = (arguments.into(), self.result);
        let collation = Derivation::of_result(ty, &arguments);
        let constants = arguments.iter().map(Typed::value).collect::<Option<Vec<_>>>();
        let constants = constants.filter(|_| self.volatility == Volatility::Immutable);
        if let Some(Ok(constant)) = constants.map(|values| Typed::constant(&self.apply(&values)?, ty)) {
            return Typed { collation, ..constant };
        }
        let signature =
            Signature::exact(arguments.iter().map(|argument| argument.ty.arrow()).collect(), self.volatility);
        let types = arguments.iter().map(|argument| argument.ty).collect();
        let udf = ScalarUDF::new_from_impl(Call { function: self, types, signature });
        let expr = udf.call(arguments.into_iter().map(|argument| argument.expr).collect());
        Typed { expr, ty, collation, untyped: None }
    }

    pub fn apply(&self, arguments: &[Value]) -> Result<Value<'static>> {
        if self.strict && arguments.iter().any(|argument| matches!(argument, Value::Null)) {
            return Ok(Value::Null);
        }
        (self.body)(arguments)
    }

    /// An array of length one stands for that value in every row.
    pub fn evaluate(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if let Some(results) = self.kernel.as_ref().and_then(|kernel| kernel(arguments))
            && results.len() == rows
        {
            return checkpoint().map(|()| results);
        }
        let readers: Vec<_> = arguments.iter().map(|array| ColumnReader::new(array)).collect::<Result<_>>()?;
        let (mut results, mut values) = (ColumnBuilder::new(self.result), Vec::with_capacity(arguments.len()));
        for row in 0..rows {
            checkpoint()?;
            values.clear();
            values.extend(readers.iter().zip(arguments).map(|(reader, array)| reader.get(row.min(array.len() - 1))));
            results.push(&self.apply(&values)?)?;
        }
        Ok(results.finish())
    }
}

/// A [`Function`] with the types of its arguments.
struct Call {
    function: Function,
    types: Vec<Type>,
    signature: Signature,
}

impl Call {
    fn identity(&self) -> (&str, Type, &[Type]) {
        (&self.function.name, self.function.result, &self.types)
    }
}

impl ScalarUDFImpl for Call {
    fn name(&self) -> &str {
        &self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _arguments: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.function.result.arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        failpoint("engine");
        let arrays: Vec<_> = call.args.into_iter().map(|argument| argument.into_array(1)).collect::<Result<_, _>>()?;
        self.function.evaluate(&arrays, call.number_rows).map(ColumnarValue::Array).map_err(to_datafusion)
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.function.name)
    }
}

/// Typed access to arguments. The binder has cast them, so a mismatch is our own fault.
pub trait Arguments {
    fn int(&self, index: usize) -> Result<i64>;
    fn float(&self, index: usize) -> Result<f64>;
    fn text(&self, index: usize) -> Result<&str>;
    fn interval(&self, index: usize) -> Result<Interval>;
}

macro_rules! accessors {
    ($($name:ident -> $ty:ty: $pattern:pat => $value:expr;)*) => {
        impl Arguments for [Value<'_>] {
            $(fn $name(&self, index: usize) -> Result<$ty> {
                match self.get(index) {
                    Some($pattern) => Ok($value),
                    _ => Err(Error::internal(concat!("an argument is not ", stringify!($name)))),
                }
            })*
        }
    };
}

accessors! {
    int -> i64: Value::Int(number) => *number;
    float -> f64: Value::Float(number) => *number;
    text -> &str: Value::Text(text) => text;
    interval -> Interval: Value::Interval(interval) => *interval;
}

pub fn text_value(text: impl Into<String>) -> Result<Value<'static>> {
    Ok(Value::Text(text.into().into()))
}
