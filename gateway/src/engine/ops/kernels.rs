//! Arithmetic and casts on whole arrays of numbers, for [`super::function::Function::with_kernel`].

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, PrimitiveArray, Scalar};
use arrow::compute::kernels::numeric;
use arrow::compute::{cast as convert, try_binary};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int64Type};
use arrow::error::ArrowError;
use bigdecimal::num_traits::Float;
use fedgate_api::types::{DECIMAL_NAN, Type};

use super::arithmetic::Arithmetic;
use super::cast::digits;

pub fn integers(operator: Arithmetic, operands: &[ArrayRef], ty: Type) -> Option<ArrayRef> {
    let datum = |array: &ArrayRef| -> Option<Box<dyn Datum>> {
        let array = convert(array, &ty.arrow()).ok()?;
        Some(if array.len() == 1 { Box::new(Scalar::new(array)) } else { Box::new(array) })
    };
    let kernel = match operator {
        Arithmetic::Add => numeric::add,
        Arithmetic::Subtract => numeric::sub,
        Arithmetic::Multiply => numeric::mul,
        Arithmetic::Divide => numeric::div,
        Arithmetic::Remainder => numeric::rem,
    };
    kernel(&*datum(&operands[0])?, &*datum(&operands[1])?).ok()
}

pub fn floats(operator: Arithmetic, operands: &[ArrayRef]) -> Option<ArrayRef> {
    fn of<T: ArrowPrimitiveType<Native: Float>>(operator: Arithmetic, operands: &[ArrayRef]) -> Option<ArrayRef> {
        let (x, y, zero) =
            (operands[0].as_primitive_opt::<T>()?, operands[1].as_primitive_opt()?, T::Native::default());
        // Any other result may be an overflow, an underflow or a division by zero.
        let plain = |result: T::Native, may_be_zero: bool| {
            (result.is_finite() && (may_be_zero || result != zero)).then_some(result)
        };
        Some(Arc::new(match operator {
            Arithmetic::Add => pairwise(x, y, |x, y| plain(x + y, true)),
            Arithmetic::Subtract => pairwise(x, y, |x, y| plain(x - y, true)),
            Arithmetic::Multiply => pairwise(x, y, |x, y| plain(x * y, x == zero || y == zero)),
            Arithmetic::Divide => pairwise(x, y, |x, y| plain(x / y, x == zero)),
            Arithmetic::Remainder => None,
        }?))
    }
    of::<Float64Type>(operator, operands).or_else(|| of::<Float32Type>(operator, operands))
}

/// For integers and decimals of the `types`, whose every result the decimal `ty` holds.
pub fn decimals(operator: Arithmetic, operands: &[ArrayRef], types: [Type; 2], ty: Type) -> Option<ArrayRef> {
    let operand = |index: usize| {
        let own = digits(types[index])?.scale as u32;
        scaled_up(&operands[index], if operator == Arithmetic::Multiply { 0 } else { ty.decimal_scale()? - own })
    };
    let (x, y) = (&operand(0)?, &operand(1)?);
    let results = match operator {
        Arithmetic::Add => pairwise(x, y, i128::checked_add),
        Arithmetic::Subtract => pairwise(x, y, i128::checked_sub),
        Arithmetic::Multiply => pairwise(x, y, i128::checked_mul),
        Arithmetic::Remainder => pairwise(x, y, i128::checked_rem),
        Arithmetic::Divide => None,
    };
    Some(Arc::new(results?.with_data_type(ty.arrow())))
}

pub fn negated(array: &ArrayRef) -> Option<ArrayRef> {
    match array.data_type() {
        DataType::Decimal128(..) => numeric::neg(&scaled_up(array, 0)?).ok(),
        layout if layout.is_numeric() => numeric::neg(array).ok(),
        _ => None,
    }
}

/// The casts between numbers that round no digit away, and those to `double precision`.
pub fn cast(array: &ArrayRef, from: Type, to: Type) -> Option<ArrayRef> {
    if to == Type::Float8 && (from.is_integer() || from == Type::Float4) {
        return convert(array, &DataType::Float64).ok();
    }
    let scale = digits(from)?.scale as u32;
    if to == Type::Float8 {
        // One division rounds correctly if both of its operands are exact.
        let exact = |number: i128| (number.unsigned_abs() < 1 << f64::MANTISSA_DIGITS).then_some(number as i64 as f64);
        let unit = exact(10_i128.pow(scale))?;
        let decimals = array.as_primitive_opt::<Decimal128Type>()?;
        let floats = decimals.try_unary::<_, Float64Type, _>(|number| exact(number).map(|x| x / unit).ok_or(()));
        return Some(Arc::new(floats.ok()?));
    }
    let scaled = scaled_up(array, to.decimal_scale()?.checked_sub(scale)?)?;
    let limit = 10_u128.pow(digits(to)?.precision.into());
    let fits = scaled.values().iter().all(|number| number.unsigned_abs() < limit);
    fits.then(|| Arc::new(scaled.with_data_type(to.arrow())) as _)
}

/// The digits of integers or decimals, with `zeros` appended. `None` if one is NaN.
fn scaled_up(array: &ArrayRef, zeros: u32) -> Option<PrimitiveArray<Decimal128Type>> {
    let numbers = match array.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) if decimals.values().contains(&DECIMAL_NAN) => return None,
        Some(decimals) => decimals.clone(),
        None => convert(array, &DataType::Int64).ok()?.as_primitive::<Int64Type>().unary(i128::from),
    };
    let unit = 10_i128.checked_pow(zeros)?;
    if zeros == 0 { Some(numbers) } else { numbers.try_unary(|number| number.checked_mul(unit).ok_or(())).ok() }
}

fn pairwise<T: ArrowPrimitiveType>(
    x: &PrimitiveArray<T>,
    y: &PrimitiveArray<T>,
    operation: impl Fn(T::Native, T::Native) -> Option<T::Native>,
) -> Option<PrimitiveArray<T>> {
    let constant = |array: &PrimitiveArray<T>| array.iter().next().flatten().filter(|_| array.len() == 1);
    match (constant(x), constant(y)) {
        (_, Some(y)) => x.try_unary(|x| operation(x, y).ok_or(())).ok(),
        (Some(x), _) => y.try_unary(|y| operation(x, y).ok_or(())).ok(),
        _ => try_binary(x, y, |x, y| operation(x, y).ok_or_else(|| ArrowError::ComputeError(String::new()))).ok(),
    }
}
