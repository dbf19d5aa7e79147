//! The state of one query while it is written.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::tables::Ty;

/// The most rows that any step may handle, by a rough estimate. A query past it is thrown away.
const MOST_ROWS: f64 = 25_000.0;

pub struct Query {
    pub sql: String,
    /// Whether its ORDER BY leaves ties only between equal rows.
    pub ordered: bool,
    /// Whether it may return either of two equal values that are written differently, such as 1.0 and 1.00.
    pub chooses: bool,
    /// Whether it has an operation that fails for some rows, which a plan may or may not reach.
    pub may_fail: bool,
}

#[derive(Clone)]
pub struct Column {
    pub sql: String,
    pub ty: Ty,
    /// How many values it has, about.
    pub spread: f64,
    /// Whether a subquery may use it.
    pub inherited: bool,
}

impl Column {
    pub fn named(sql: String, ty: Ty) -> Self {
        Self { sql, ty, spread: 2.0, inherited: true }
    }

    /// An aggregate, a window function or a grouped expression.
    pub fn computed(sql: String, ty: Ty) -> Self {
        Self { inherited: false, ..Self::named(sql, ty) }
    }
}

/// What an expression can see.
#[derive(Clone)]
pub struct Scope {
    pub columns: Vec<Column>,
    pub outer: Vec<Column>,
    /// How often the expression is evaluated.
    pub rows: f64,
    /// How many more levels of subqueries it may have.
    pub depth: u32,
}

impl Scope {
    /// That of a subquery, before its FROM.
    pub fn inside(&self) -> Self {
        let outer = self.outer.iter().chain(&self.columns).filter(|column| column.inherited).cloned().collect();
        Self { columns: Vec::new(), outer, rows: self.rows, depth: self.depth.saturating_sub(1) }
    }

    pub fn with(&self, columns: &[Column], rows: f64) -> Self {
        Self { columns: columns.to_vec(), rows: self.rows * rows.max(1.0), ..self.clone() }
    }

    /// Without outer columns or subqueries.
    pub fn local(&self) -> Self {
        Self { outer: Vec::new(), depth: 0, ..self.clone() }
    }
}

/// A query, or the name of one. Its columns are `c0`, `c1` and so on.
#[derive(Clone)]
pub struct Rows {
    pub sql: String,
    pub types: Vec<Ty>,
    pub count: f64,
}

pub struct Writer<'a> {
    pub random: &'a mut StdRng,
    /// The few types that this query uses, so that its values meet each other.
    pub palette: Vec<Ty>,
    /// The WITH queries in scope.
    pub named: Vec<Rows>,
    /// How many more optional parts the query may get.
    fuel: u32,
    names: u32,
    most_rows: f64,
    chooses: bool,
    pub may_fail: bool,
}

pub fn query(random: &mut StdRng) -> Query {
    use Ty::*;
    loop {
        let common = [Wide, Numeric, Numeric, Float, Text, Text, Char, Icu, Libc, Date, Timestamp];
        let mut palette = vec![Int, Int, Int, Bool];
        palette.extend((0..3).map(|_| *common.choose(random).unwrap()));
        palette.extend([Enum, Array, Array, Json, Json].get(random.random_range(0..25)));
        let fuel = *[3, 5, 8, 12, 16, 24].choose(random).unwrap();
        let mut writer =
            Writer { random, palette, named: vec![], fuel, names: 0, most_rows: 0.0, chooses: false, may_fail: false };
        let (types, ordered) = (writer.types(), writer.chance(0.3));
        let scope = Scope { columns: Vec::new(), outer: Vec::new(), rows: 1.0, depth: 3 };
        let sql = writer.query(&types, &scope, ordered).sql;
        if writer.most_rows <= MOST_ROWS {
            return Query { sql, ordered, chooses: writer.chooses, may_fail: writer.may_fail };
        }
    }
}

impl Writer<'_> {
    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    /// Whether to add an optional part.
    pub fn afford(&mut self, probability: f64) -> bool {
        let affords = self.fuel > 0 && self.chance(probability);
        self.fuel -= u32::from(affords);
        affords
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(self.random).unwrap().clone()
    }

    pub fn ty(&mut self) -> Ty {
        *self.palette.choose(self.random).unwrap()
    }

    /// Those of a query's columns. One is an integer, to join on.
    pub fn types(&mut self) -> Vec<Ty> {
        let more = self.pick(&[0, 1, 1, 2, 3]);
        [Ty::Int].into_iter().chain((0..more).map(|_| self.ty())).collect()
    }

    pub fn column(&mut self, columns: &[Column], ty: Ty) -> Option<Column> {
        let fitting: Vec<_> = columns.iter().filter(|column| column.ty == ty).collect();
        fitting.choose(self.random).map(|column| (*column).clone())
    }

    pub fn name(&mut self, prefix: char) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn handles(&mut self, rows: f64) {
        self.most_rows = self.most_rows.max(rows);
    }

    /// Notes that one of several equal values of the type stands for them all.
    pub fn chooses(&mut self, ty: Ty) {
        self.chooses |= matches!(ty, Ty::Numeric | Ty::Float);
    }

    pub fn direction(&mut self) -> &'static str {
        self.pick(&["", "", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }
}
