//! Functions of `double precision`. The digits are the C library's, as PostgreSQL's are.

use std::f64::consts::PI;

use fedgate_api::Result;
use fedgate_api::types::{Type, Value};

use super::{check_logarithm, check_power, check_root, out_of_domain};
use crate::engine::ops::arithmetic::{Arithmetic, float};

const RADIANS_PER_DEGREE: f64 = PI / 180.0;

/// Takes any argument.
type Total = fn(f64) -> f64;
type Unary = Box<dyn Fn(f64) -> Result<Value<'static>> + Send + Sync>;

/// The standard library computes these by formulas of its own, which differ in the last digit.
#[allow(unsafe_code)]
mod c {
    unsafe extern "C" {
        // Under its usual name, the linker finds the standard library's.
        #[cfg_attr(target_env = "gnu", link_name = "cbrtf64")]
        pub safe fn cbrt(x: f64) -> f64;
        pub safe fn asinh(x: f64) -> f64;
        pub safe fn acosh(x: f64) -> f64;
        pub safe fn atanh(x: f64) -> f64;
    }
}

pub fn unary(name: &str) -> Option<Unary> {
    let logarithm = |of: Total| -> Unary { Box::new(move |x| check_logarithm(x).map(|()| Value::Float(of(x)))) };
    let by_degree =
        |operator: Arithmetic| -> Unary { Box::new(move |x| operator.floats(x, RADIANS_PER_DEGREE, Type::Float8)) };
    let total: Total = match name {
        "sqrt" | "|/" => return Some(Box::new(|x| check_root(x).map(|()| Value::Float(x.sqrt())))),
        "exp" => return Some(Box::new(|x| float(x.exp(), Type::Float8, x.is_finite(), x.is_finite()))),
        "ln" => return Some(logarithm(f64::ln)),
        "log" | "log10" => return Some(logarithm(f64::log10)),
        "degrees" => return Some(by_degree(Arithmetic::Divide)),
        "radians" => return Some(by_degree(Arithmetic::Multiply)),
        "round" => f64::round_ties_even,
        "trunc" => f64::trunc,
        "ceil" | "ceiling" => f64::ceil,
        "floor" => f64::floor,
        "sign" => |x| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)),
        "cbrt" | "||/" => |x| c::cbrt(x),
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tan" => f64::tan,
        "cot" => |x| x.tan().recip(),
        "asin" => f64::asin,
        "acos" => f64::acos,
        "atan" => f64::atan,
        "sinh" => f64::sinh,
        "cosh" => f64::cosh,
        "tanh" => f64::tanh,
        "asinh" => |x| c::asinh(x),
        "acosh" => |x| c::acosh(x),
        "atanh" => |x| c::atanh(x),
        "sind" => |x| sine_and_cosine(x).0,
        "cosd" => |x| sine_and_cosine(x).1,
        "tand" => |x| tangent(x, |(sine, cosine)| sine / cosine),
        "cotd" => |x| tangent(x, |(sine, cosine)| cosine / sine),
        "asind" => |x| arcs(x.abs()).0.copysign(x),
        "acosd" => |x| if x < 0.0 { 90.0 + arcs(-x).0 } else { arcs(x).1 },
        "atand" => |x| in_degrees(x.atan()),
        _ => return None,
    };
    Some(Box::new(move |x| match total(x) {
        result if result.is_nan() && !x.is_nan() => Err(out_of_domain()),
        result => Ok(Value::Float(result)),
    }))
}

pub fn binary(name: &str) -> Option<fn(f64, f64) -> Result<Value<'static>>> {
    Some(match name {
        "power" | "pow" | "^" => |x, y| {
            check_power(x, y)?;
            let finite = x.is_finite() && y.is_finite();
            float(x.powf(y), Type::Float8, finite, finite && x != 0.0)
        },
        "atan2" => |y, x| Ok(Value::Float(y.atan2(x))),
        "atan2d" => |y, x| Ok(Value::Float(in_degrees(y.atan2(x)))),
        _ => return None,
    })
}

// The functions in degrees are scaled so that they are exact at 30, 45, 60 and 90.

fn sine_and_cosine(degrees: f64) -> (f64, f64) {
    let versine = |degrees: f64| 1.0 - (degrees * RADIANS_PER_DEGREE).cos();
    let low_sine = |degrees: f64| (degrees * RADIANS_PER_DEGREE).sin() / (30.0 * RADIANS_PER_DEGREE).sin() / 2.0;
    let low_cosine = |degrees: f64| 1.0 - versine(degrees) / versine(60.0) / 2.0;
    let mirrored = |angle: f64, axis: f64| if angle > axis { (2.0 * axis - angle, -1.0) } else { (angle, 1.0) };
    let turn = degrees % 360.0;
    let (angle, sine_sign) = if turn < 0.0 { (-turn, -1.0) } else { (turn, 1.0) };
    let (angle, half_sign) = mirrored(angle, 180.0);
    let (angle, cosine_sign) = mirrored(angle, 90.0);
    let sine = if angle <= 30.0 { low_sine(angle) } else { low_cosine(90.0 - angle) };
    let cosine = if angle <= 60.0 { low_cosine(angle) } else { low_sine(90.0 - angle) };
    (sine * sine_sign * half_sign, cosine * cosine_sign)
}

fn tangent(degrees: f64, ratio: fn((f64, f64)) -> f64) -> f64 {
    // Adding zero turns -0 into 0.
    ratio(sine_and_cosine(degrees)) / ratio(sine_and_cosine(45.0)) + 0.0
}

/// The arc sine and the arc cosine of a number that is not negative.
fn arcs(x: f64) -> (f64, f64) {
    let (of_sine, of_cosine) = (x.asin() / 0.5_f64.asin() * 30.0, x.acos() / 0.5_f64.acos() * 60.0);
    if x <= 0.5 { (of_sine, 90.0 - of_sine) } else { (90.0 - of_cosine, of_cosine) }
}

fn in_degrees(radians: f64) -> f64 {
    radians / 1_f64.atan() * 45.0
}
