//! Queries: WITH, set operations, grouping, windows and ordering.

use super::tables::Ty;
use super::writer::{Column, Rows, Scope, Writer};

/// Frames that treat peers alike, so that any order will do.
const PEER_FRAMES: [&str; 7] = [
    "",
    "",
    "",
    " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    " RANGE BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
    " GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    " GROUPS BETWEEN 2 PRECEDING AND 1 PRECEDING",
];
const OFFSET_FRAMES: [&str; 2] = [" RANGE 1 PRECEDING", " RANGE BETWEEN 1 FOLLOWING AND 3 FOLLOWING"];
const ROW_FRAMES: [&str; 5] = [
    " ROWS UNBOUNDED PRECEDING",
    " ROWS 2 PRECEDING",
    " ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    " ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING",
    " ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
];

fn list(columns: &[Column]) -> String {
    columns.iter().map(|column| column.sql.as_str()).collect::<Vec<_>>().join(", ")
}

impl Writer<'_> {
    pub fn query(&mut self, types: &[Ty], scope: &Scope, ordered: bool) -> Rows {
        let (before, mut with) = (self.named.len(), Vec::new());
        let recursive = scope.depth > 0 && self.afford(if scope.outer.is_empty() { 0.05 } else { 0.01 });
        if recursive {
            with.push(self.recursive());
        }
        while scope.depth > 0 && self.afford(if scope.outer.is_empty() { 0.12 } else { 0.03 }) {
            let (name, types) = (self.name('w'), self.types());
            let rows = self.query(&types, &scope.inside(), false);
            with.push(format!(
                "{name} AS {}({})",
                self.pick(&["", "", "MATERIALIZED ", "NOT MATERIALIZED "]),
                rows.sql
            ));
            self.named.push(Rows { sql: name, ..rows });
        }
        let mut rows = self.select(types, scope);
        let mut combined = false;
        while self.afford(0.12) {
            let operator = self.pick(&["UNION", "UNION", "INTERSECT", "EXCEPT"]);
            let (all, nested) = (self.pick(&["", " ALL"]), self.chance(0.2));
            let right = if nested { self.query(types, scope, false) } else { self.select(types, scope) };
            let operand = if nested { format!("({})", right.sql) } else { right.sql };
            rows.sql += &format!(" {operator}{all} {operand}");
            rows.count += right.count;
            combined = true;
            types.iter().for_each(|ty| self.chooses(*ty));
        }
        let first_only = !combined && !rows.sql.starts_with("SELECT DISTINCT") && self.afford(0.05);
        if first_only {
            rows.sql = rows.sql.replacen("SELECT", "SELECT DISTINCT ON (c0)", 1);
        }
        let limited = self.afford(if ordered { 0.4 } else { 0.1 });
        if ordered || limited || first_only {
            rows.sql += &self.order_by_from(types, if first_only { 0 } else { types.len() - 1 });
        }
        if limited {
            let limits =
                [" LIMIT 1", " LIMIT 3", " LIMIT 5", " LIMIT 4 OFFSET 2", " OFFSET 1", " FETCH FIRST 2 ROWS ONLY"];
            let limit = if self.chance(0.03) { " LIMIT 0" } else { self.pick(&limits) };
            rows.sql += limit;
            rows.count = if limit == " OFFSET 1" { rows.count } else { rows.count.min(5.0) };
        }
        self.named.truncate(before);
        if !with.is_empty() {
            rows.sql = format!("WITH {}{} {}", if recursive { "RECURSIVE " } else { "" }, with.join(", "), rows.sql);
        }
        rows
    }

    /// A walk of two steps along a table's rows.
    fn recursive(&mut self) -> String {
        let (name, all) = (self.name('w'), self.pick(&["", " ALL"]));
        let [start, edges] = [0; 2].map(|_| self.pick(&["r", "s", "t", "p", "q"]));
        let (kind, next) = (self.pick(&["JOIN", "JOIN", "LEFT JOIN"]), self.pick(&["e.m", "e.id", "e.m + w.c1"]));
        self.named.push(Rows { sql: name.clone(), types: vec![Ty::Int; 2], count: 30.0 });
        format!(
            "{name} (c0, c1) AS (SELECT m, 0 FROM {start} UNION{all} \
             SELECT {next}, w.c1 + 1 FROM {name} w {kind} {edges} e ON e.k = w.c0 WHERE w.c1 < 2)"
        )
    }

    /// By every column, so that only equal rows tie.
    pub fn order_by(&mut self, types: &[Ty]) -> String {
        self.order_by_from(types, 0)
    }

    fn order_by_from(&mut self, types: &[Ty], first: usize) -> String {
        let keys = (0..types.len()).map(|index| (first + index) % types.len()).map(|index| {
            self.chooses(types[index]);
            let key = if self.chance(0.5) { format!("c{index}") } else { (index + 1).to_string() };
            key + self.direction()
        });
        format!(" ORDER BY {}", keys.collect::<Vec<_>>().join(", "))
    }

    pub fn select(&mut self, types: &[Ty], outer: &Scope) -> Rows {
        let (mut clauses, mut scope) = self.from(outer);
        if self.afford(0.27) {
            clauses += &self.group(types, &mut scope, outer.rows);
        }
        let windows = if self.afford(0.13) { self.windows(types, &mut scope) } else { Vec::new() };
        let items = types.iter().enumerate().map(|(index, ty)| {
            let item = match windows.get(index) {
                Some(Some(window)) => window.sql.clone(),
                _ => self.expression(*ty, &scope),
            };
            format!("{item} AS c{index}")
        });
        let items = items.collect::<Vec<_>>().join(", ");
        let distinct = if self.afford(0.1) { "DISTINCT " } else { "" };
        if !distinct.is_empty() {
            types.iter().for_each(|ty| self.chooses(*ty));
        }
        Rows {
            sql: format!("SELECT {distinct}{items}{clauses}"),
            types: types.to_vec(),
            count: scope.rows / outer.rows,
        }
    }

    /// A query of one value.
    pub fn total(&mut self, ty: Ty, outer: &Scope) -> String {
        let (clauses, scope) = self.from(outer);
        let Some(aggregate) = self.aggregate(ty, &scope, "") else {
            return format!("SELECT {} AS c0{clauses}{} LIMIT 1", self.leaf(ty, &scope), self.order_by(&[ty]));
        };
        let item = match self.pick(&[0, 0, 0, 1]) {
            0 => aggregate.sql,
            _ => format!("coalesce({}, {})", aggregate.sql, self.leaf(ty, &outer.with(&[], 1.0))),
        };
        format!("SELECT {item}{clauses}{}", self.pick(&["", "", "", "", "", " HAVING count(*) <> 1"]))
    }

    /// GROUP BY and HAVING. The scope is left with the keys and some aggregates.
    fn group(&mut self, types: &[Ty], scope: &mut Scope, outer_rows: f64) -> String {
        let (sets, mut keys) = (self.chance(0.35), Vec::<Column>::new());
        for _ in 0..self.pick(&[0, 1, 1, 1, 2, 2, 3]) {
            let ty = self.pick(types);
            let Some(mut key) = self.column(&scope.columns, ty) else { continue };
            // PostgreSQL may not recognise a condition within a longer one, or an expression of a grouping set.
            if !sets && ty != Ty::Bool && ty != Ty::Enum && self.afford(0.3) {
                key = Column::computed(self.operation(ty, &scope.local()), ty);
            }
            self.chooses(ty);
            // A negated constant would be a position.
            let fits = !key.sql.contains("SELECT") && !key.sql.starts_with("(- ");
            if fits && keys.iter().all(|other| other.sql != key.sql) {
                keys.push(key);
            }
        }
        let mut columns = keys.clone();
        columns.extend(types.iter().chain(&[Ty::Int]).filter_map(|ty| self.aggregate(*ty, scope, "")));
        let all = list(&keys);
        let mut clauses = match keys.split_first() {
            None => " GROUP BY ()".to_owned(),
            Some((first, rest)) if sets => {
                columns.push(Column::computed(format!("GROUPING({all})"), Ty::Int));
                let (first, rest) = (&first.sql, list(rest));
                let forms = [
                    format!("ROLLUP ({all})"),
                    format!("CUBE ({all})"),
                    format!("GROUPING SETS (({first}), ({rest}))"),
                    format!("GROUPING SETS (({all}), ({first}), ())"),
                    format!("{first}, ROLLUP ({all})"),
                ];
                format!(" GROUP BY {}", self.pick(&forms))
            }
            Some(_) => format!(" GROUP BY {all}"),
        };
        let groups = keys.iter().map(|key| if key.inherited { key.spread * 2.0 } else { 1000.0 }).product::<f64>();
        scope.rows = scope.rows.min(groups * outer_rows) * if sets { 2.0 } else { 1.0 };
        scope.columns = columns;
        if self.afford(0.35) {
            clauses += &format!(" HAVING {}", self.condition(scope));
        }
        // Without keys or aggregates in sight, only the clause makes it one group.
        let aggregated = keys.is_empty() && clauses.contains("HAVING");
        if aggregated { clauses.replacen(" GROUP BY ()", "", 1) } else { clauses }
    }

    /// Window functions for some of the types. The scope is left with a few columns. One function may tell peers apart;
    /// it orders by all those columns, so that its peers look alike.
    fn windows(&mut self, types: &[Ty], scope: &mut Scope) -> Vec<Option<Column>> {
        let kept: Vec<_> = types.iter().chain(&[Ty::Int]).filter_map(|ty| self.column(&scope.columns, *ty)).collect();
        kept.iter().for_each(|column| self.chooses(column.ty));
        *scope = Scope { columns: kept, ..scope.clone() };
        self.handles(scope.rows * 20.0);
        let (positional, beside) = (self.pick(&[0, types.len() - 1, types.len()]), types.len() > 1);
        let mut window = |(index, ty): (usize, &Ty)| {
            let wanted = index == positional || !beside || self.chance(0.6);
            wanted.then(|| self.window(*ty, scope, index == positional)).flatten()
        };
        types.iter().enumerate().map(&mut window).collect()
    }

    fn window(&mut self, ty: Ty, scope: &Scope, positional: bool) -> Option<Column> {
        let (partition, key) = (self.pick(&scope.columns), self.pick(&scope.columns));
        let partition = if self.chance(0.5) { format!("PARTITION BY {} ", partition.sql) } else { String::new() };
        let mut order = format!("ORDER BY {}{}", key.sql, self.direction());
        if positional {
            order += &format!(", {}", list(&scope.columns));
        }
        let frame = match key.ty {
            _ if positional => self.pick(&ROW_FRAMES),
            Ty::Int | Ty::Numeric if self.chance(0.25) => self.pick(&OFFSET_FRAMES),
            _ => self.pick(&PEER_FRAMES),
        };
        let calls: &[&str] = match (ty, positional) {
            (Ty::Int | Ty::Wide, true) if self.chance(0.5) => &["row_number()", "row_number()", "ntile(3)"],
            (_, true) => {
                &["lag(#)", "lead(#, 2)", "lag(#, 1, #)", "first_value(#)", "last_value(#)", "nth_value(#, 2)"]
            }
            (Ty::Int | Ty::Wide, false) => &["rank()", "dense_rank()"],
            (Ty::Float, false) => &["percent_rank()", "cume_dist()"],
            _ => &[],
        };
        if calls.is_empty() || self.chance(0.45) {
            let whole = !positional && self.chance(0.25);
            let over = if whole { partition.trim_end().to_owned() } else { format!("{partition}{order}{frame}") };
            return self.aggregate(ty, scope, &format!(" OVER ({over})"));
        }
        let call = self.pick(calls);
        let cast = if ty == Ty::Int && !call.contains('#') { "::int" } else { "" };
        let call =
            call.split('#').map(str::to_owned).reduce(|call, rest| call + &self.leaf(ty, &scope.local()) + &rest)?;
        Some(Column::computed(format!("{call} OVER ({partition}{order}{frame}){cast}"), ty))
    }
}
