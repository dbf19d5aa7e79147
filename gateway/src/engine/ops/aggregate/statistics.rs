//! Sums and spreads: exact of integers and numerics, and rounded at each step as PostgreSQL's are of floats.

use bigdecimal::{BigDecimal, Signed};
use fedgate_api::Result;
use fedgate_api::types::{Numeric, SmallNumeric, Type, Value};

use super::fold::Fold;
use super::saved::Row;
use crate::engine::ops::arithmetic::{Arithmetic, divided, float};
use crate::engine::ops::function::Arguments;
use crate::engine::ops::numbers::powers::root;

const SPECIALS: [Numeric; 3] = [Numeric::NaN, Numeric::Infinity, Numeric::NegativeInfinity];

/// A variance, or its root.
#[derive(Clone, Copy)]
pub struct Spread {
    sample: bool,
    root: bool,
}

impl Spread {
    pub fn named(name: &str) -> Option<Self> {
        let known = matches!(name, "stddev" | "stddev_pop" | "stddev_samp" | "variance" | "var_pop" | "var_samp");
        known.then(|| Self { sample: !name.ends_with("pop"), root: name.starts_with("stddev") })
    }
}

/// A sum that takes a big number only for what 128 bits do not hold.
#[derive(Clone, Default)]
struct Total {
    small: SmallNumeric,
    big: BigDecimal,
}

impl Total {
    fn add(&mut self, number: SmallNumeric) {
        match Arithmetic::Add.small(self.small, number) {
            Some(sum) => self.small = sum,
            None => self.big += BigDecimal::from(std::mem::replace(&mut self.small, number)),
        }
    }

    fn at(&self, scale: i64) -> BigDecimal {
        (&self.big + BigDecimal::from(self.small)).with_scale(scale)
    }
}

/// The spread of integers or numerics, or else their sum.
#[derive(Clone)]
pub struct Exact {
    ty: Type,
    spread: Option<Spread>,
    count: i64,
    /// How many of the values are each of [`SPECIALS`].
    specials: [i64; 3],
    /// The greatest scale among the values, and how many have it.
    scale: (i64, i64),
    sum: Total,
    squares: Total,
}

impl Exact {
    pub fn new(ty: Type, spread: Option<Spread>) -> Self {
        Self { ty, spread, count: 0, specials: [0; 3], scale: (0, 0), sum: Total::default(), squares: Total::default() }
    }

    /// Adds a value once, or -1 times.
    fn change(&mut self, value: &Value, times: i64) -> Result<()> {
        if *value == Value::Null {
            return Ok(());
        }
        self.count += times;
        if let Some(number) = SmallNumeric::from_value(value, self.ty) {
            let signed = SmallNumeric { digits: number.digits * i128::from(times), ..number };
            self.sum.add(signed);
            match self.spread.map(|_| Arithmetic::Multiply.small(number, signed)) {
                Some(Some(square)) => self.squares.add(square),
                Some(None) => self.squares.big += BigDecimal::from(number) * BigDecimal::from(signed),
                None => {}
            }
            self.count_scale(number.scale.into(), times);
            return Ok(());
        }
        match Numeric::from_value(value, self.ty)? {
            Numeric::Finite(number) => {
                if self.spread.is_some() {
                    self.squares.big += number.square() * times;
                }
                self.count_scale(number.fractional_digit_count(), times);
                self.sum.big += number * times;
            }
            special => self.specials[SPECIALS.iter().take_while(|other| **other != special).count()] += times,
        }
        Ok(())
    }

    fn count_scale(&mut self, scale: i64, times: i64) {
        if scale > self.scale.0 {
            self.scale = (scale, times);
        } else if scale == self.scale.0 {
            self.scale.1 += times;
        }
    }

    fn spread(&self, spread: Spread) -> BigDecimal {
        let (count, scale) = (BigDecimal::from(self.count), self.scale.0);
        let excess = (&count * self.squares.at(2 * scale) - self.sum.at(scale).square()).with_scale(2 * scale);
        if !excess.is_positive() {
            return 0.into();
        }
        let variance = divided(&excess, &(count * (self.count - i64::from(spread.sample))));
        if spread.root { root(&variance, variance.fractional_digit_count()) } else { variance }
    }
}

impl Fold for Exact {
    fn add(&mut self, row: &[Value]) -> Result<()> {
        self.change(&row[0], 1)
    }

    fn remove(&mut self, row: &[Value]) -> Result<bool> {
        self.change(&row[0], -1).map(|()| self.scale.0 == 0 || self.scale.1 > 0)
    }

    fn result(&mut self) -> Result<Value<'static>> {
        let result = match (self.spread, self.specials) {
            _ if self.count <= self.spread.is_some_and(|spread| spread.sample).into() => return Ok(Value::Null),
            (Some(spread), [0, 0, 0]) => Numeric::finite(self.spread(spread))?,
            (None, [0, 0, 0]) => Numeric::finite(self.sum.at(self.scale.0))?,
            (None, [0, _, 0]) => Numeric::Infinity,
            (None, [0, 0, _]) => Numeric::NegativeInfinity,
            _ => Numeric::NaN,
        };
        result.to_value(Type::NUMERIC)
    }

    fn save(self) -> Row {
        let counts = [self.count, self.scale.0, self.scale.1].into_iter().chain(self.specials).map(Value::Int);
        let totals = [self.sum.at(self.scale.0), self.squares.at(2 * self.scale.0)];
        counts.chain(totals.map(|total| Value::Text(total.to_plain_string().into()))).collect()
    }

    fn merge(&mut self, saved: &[Value]) -> Result<()> {
        self.count += saved.int(0)?;
        self.count_scale(saved.int(1)?, saved.int(2)?);
        for (index, count) in self.specials.iter_mut().enumerate() {
            *count += saved.int(3 + index)?;
        }
        for (index, total) in [(6, &mut self.sum), (7, &mut self.squares)] {
            total.big += saved.text(index)?.parse::<BigDecimal>().map_err(fedgate_api::Error::internal)?;
        }
        Ok(())
    }

    fn heap_size(&self) -> usize {
        [&self.sum, &self.squares].map(|total| total.big.as_bigint_and_scale().0.bits() as usize / 8).iter().sum()
    }
}

/// Of floats `y` and `x`, or of `y` alone: their sums, and the sums of products of their distances from their means.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    n: f64,
    y: f64,
    x: f64,
    yy: f64,
    xx: f64,
    xy: f64,
}

/// Of one row or more.
pub type Formula = fn(Sums) -> Option<f64>;

/// The aggregates of two floats, but for `regr_count`.
pub fn regression(name: &str) -> Option<Formula> {
    Some(match name {
        "corr" => |s| (s.xx != 0.0 && s.yy != 0.0).then(|| s.xy / (s.xx * s.yy).sqrt()),
        "covar_pop" => |s| Some(s.xy / s.n),
        "covar_samp" => |s| (s.n > 1.0).then(|| s.xy / (s.n - 1.0)),
        "regr_avgx" => |s| Some(s.x / s.n),
        "regr_avgy" => |s| Some(s.y / s.n),
        "regr_intercept" => |s| (s.xx != 0.0).then(|| (s.y - s.x * s.xy / s.xx) / s.n),
        "regr_r2" => |s| (s.xx != 0.0).then(|| if s.yy == 0.0 { 1.0 } else { s.xy * s.xy / (s.xx * s.yy) }),
        "regr_slope" => |s| (s.xx != 0.0).then(|| s.xy / s.xx),
        "regr_sxx" => |s| Some(s.xx),
        "regr_sxy" => |s| Some(s.xy),
        "regr_syy" => |s| Some(s.yy),
        _ => return None,
    })
}

#[derive(Clone, Copy)]
pub enum Statistic {
    Spread(Spread),
    Regression(Formula),
    Pairs,
}

#[derive(Clone)]
pub struct Floats {
    statistic: Statistic,
    sums: Sums,
}

impl Floats {
    pub fn new(statistic: Statistic) -> Self {
        Self { statistic, sums: Sums::default() }
    }

    /// `gain` is what two variables' sum of products gains from the gap between the means of the old and the `new`.
    fn absorb(&mut self, new: Sums, gain: impl Fn(f64, f64) -> f64) -> Result<()> {
        let old = self.sums;
        let (n, y, x) = (old.n + new.n, old.y + new.y, old.x + new.x);
        let (y_gap, x_gap) = (new.y * n - y * new.n, new.x * n - x * new.n);
        let (y_finite, x_finite) = (old.y.is_finite() && new.y.is_finite(), old.x.is_finite() && new.x.is_finite());
        let checked = |sum: f64, finite: bool| float(sum, Type::Float8, finite, false).map(|_| sum);
        let products = |before: f64, gaps: (f64, f64), finite: bool| match () {
            () if !finite => Ok(f64::NAN),
            () if old.n == 0.0 => Ok(before),
            () => checked(before + gain(gaps.0, gaps.1), true),
        };
        self.sums = Sums {
            n,
            y: checked(y, y_finite)?,
            x: checked(x, x_finite)?,
            yy: products(old.yy + new.yy, (y_gap, y_gap), y_finite)?,
            xx: products(old.xx + new.xx, (x_gap, x_gap), x_finite)?,
            xy: products(old.xy + new.xy, (x_gap, y_gap), x_finite && y_finite)?,
        };
        Ok(())
    }
}

impl Fold for Floats {
    fn add(&mut self, row: &[Value]) -> Result<()> {
        let (one, divisor) = (Sums { n: 1.0, ..Sums::default() }, self.sums.n * (self.sums.n + 1.0));
        match (self.statistic, row) {
            (Statistic::Spread(_), &[Value::Float(y), ..]) => self.absorb(Sums { y, ..one }, |a, b| a * b / divisor),
            (_, &[Value::Float(y), Value::Float(x), ..]) => {
                self.absorb(Sums { y, x, ..one }, |a, b| a * b * divisor.recip())
            }
            _ => Ok(()),
        }
    }

    fn result(&mut self) -> Result<Value<'static>> {
        let result = match self.statistic {
            Statistic::Pairs => return Ok(Value::Int(self.sums.n as i64)),
            Statistic::Regression(formula) => formula(self.sums).filter(|_| self.sums.n > 0.0),
            Statistic::Spread(Spread { sample, root }) => {
                let freedom = self.sums.n - f64::from(u8::from(sample));
                (freedom > 0.0)
                    .then(|| self.sums.yy / freedom)
                    .map(|variance| if root { variance.sqrt() } else { variance })
            }
        };
        Ok(result.map_or(Value::Null, Value::Float))
    }

    fn save(self) -> Row {
        let Sums { n, y, x, yy, xx, xy } = self.sums;
        [n, y, x, yy, xx, xy].map(Value::Float).into()
    }

    fn merge(&mut self, saved: &[Value]) -> Result<()> {
        let [n, y, x, yy, xx, xy] = std::array::from_fn(|index| saved.float(index));
        let new = Sums { n: n?, y: y?, x: x?, yy: yy?, xx: xx?, xy: xy? };
        let divisor = self.sums.n * new.n * (self.sums.n + new.n);
        if new.n == 0.0 { Ok(()) } else { self.absorb(new, |a, b| a * b / divisor) }
    }

    fn heap_size(&self) -> usize {
        0
    }
}
