//! Expressions, from templates. In one, `$` and a type's letter is an operand of that type, `$?` one of a type chosen
//! for the whole template, `$1` the first operand again, and `$=` a comparison operator.
//!
//! Nothing may show which of two equal values it was given: a numeric is rounded before it is divided or made text.

use super::tables::{FIELDS, Ty};
use super::writer::{Column, Scope, Writer};

/// Templates between `;`, by the type that they give.
type Templates = [(Ty, &'static str)];

const OF_ANY_TYPE: &str = "coalesce($?, $?); coalesce($?, $?, $?); nullif($?, $?); greatest($?, $?); least($?, $?);
    CASE WHEN $B THEN $? ELSE $? END; CASE WHEN $B THEN $? END; CASE $I WHEN 1 THEN $? WHEN $I THEN $? ELSE $? END";

const COMPARISONS: &str = "$? $= $?; $? $= $?; $? $= $?; $? $= $?; $? IS NULL; $? IS NOT NULL; $? IS DISTINCT FROM $?;
    $? IS NOT DISTINCT FROM $?; $? BETWEEN $? AND $?; $? IN ($?, $?, $?); $? NOT IN ($?, $?); ($?, $I) $= ($?, $I)";

const OPERATIONS: &Templates = &[
    (
        Ty::Bool,
        r#"$B AND $B; $B OR $B; $B OR $B; $B OR $B; NOT $B; NOT $B; $B IS NOT TRUE; $B IS NOT FALSE; $B IS UNKNOWN;
        $I $= 2; $I IN (1, 2, 7); $I $= $W; $W $= $N; $I $= $N; $I $= $F; $N $= $F; $N $= 1.0; $I $= 1.5; $F $= 0.1;
        $W $= 2147483648; $T $= 'ab'; $T IN ('it''s', 'a\b', ''); $T LIKE 'a%'; $T NOT LIKE '%\\%'; $T ILIKE '_B%';
        $C $= 'ab '; $C $= $T; $C LIKE '%b'; $U $= 'ab'; $L $= 'B'; $U = $T; $U $= $U COLLATE "C"; $U ILIKE 'ä%';
        $T COLLATE "de-x-icu" $= $T; $D $= '2020-02-29'; $D $= $S; $S $= '2000-01-01'; $E $= 'lent';
        $I = ANY ($A::int[]); $I <> ALL ($A::int[]); $A @> $A; $J ? 'a'; $J @> $J"#,
    ),
    (
        Ty::Int,
        "$I + $I; $I - $I; $I + 1; - $I; $I * 2; $I % 10 * ($I % 10); $I / 2; $I % 3; abs($I); $I / nullif($I, 0);
        CASE WHEN $I <> 0 THEN 12 / $1 END; $B::int; ($W % 5)::int; length($T); length($C); strpos($T, 'b');
        cardinality($A); ($A)[1]",
    ),
    (Ty::Wide, "$I::int8; $I + 3000000000; $W / 2; $W % 7; coalesce($W, $I)"),
    (
        Ty::Numeric,
        "$N + $N; $N - $I; $N * $N; $N * 1.5; - $N; abs($N); round($N); round($N, 1); trunc($N, 1); floor($N);
        round($N, 2) / 3; round($N, 2) / nullif($I, 0); $W::numeric; $I * 0.5; coalesce($N, $I); extract(year FROM $D);
        extract(dow FROM $S)",
    ),
    (Ty::Float, "$F + $F; $F - $I; $F * 2; - $F; abs($F); round($F); ceil($F); $I::float8; $N::float8"),
    (
        Ty::Text,
        r"$T || $T; $T || $I; upper($T); lower($T); left($T, 1); substr($T, 2); btrim($T); replace($T, '\', '''');
        concat($T, $I); $I::text; $W::text; $B::text; $C::text; $D::text; round($N, 2)::text; $E::text; $A::text;
        $J ->> 'a'; jsonb_typeof($J)",
    ),
    (Ty::Char, "$T::char(4)"),
    (Ty::Icu, "upper($U); lower($U); $U || 'b'; left($U, 1)"),
    (Ty::Libc, "upper($L); lower($L); $L || $L; rtrim($L)"),
    (Ty::Date, "$D + $I % 40; $D - 1; $S::date"),
    (Ty::Timestamp, "$D::timestamp; $S + interval '1 month'; $D + interval '36 hours'; date_trunc('month', $S)"),
    (Ty::Array, "ARRAY[$I::int, $I]; $A || $A; array_append($A, $I::int)"),
    (Ty::Json, "$J -> 'a'; $J -> 0; to_jsonb($I)"),
];

const FAILING: &Templates = &[
    (Ty::Int, "12 / $I; $T::int % 10; $W::int % 10; ($D - $D) % 10"),
    (Ty::Wide, "$W + $I; - $W; $N::int8"),
    (Ty::Numeric, "1 / round($N, 2); $N::numeric(3,1)"),
];

/// Their results do not depend on the order of the rows.
const AGGREGATES: &Templates = &[
    (Ty::Bool, "bool_and($B); bool_or($B)"),
    (Ty::Wide, "count(*); count(*); count($?); sum($I)"),
    (Ty::Numeric, "sum($N); sum($W::int8); avg($I); avg($W); avg(round($N, 2))"),
    (Ty::Float, "sum($I::float8)"),
];

/// The same, but not for windows.
const SORTING_AGGREGATES: &Templates = &[
    (Ty::Wide, "count(DISTINCT $?); sum(DISTINCT $I)"),
    (Ty::Text, "string_agg(left($T, 2), ',' ORDER BY left($1, 2) DESC); string_agg(DISTINCT $T, '')"),
    (Ty::Array, "array_agg($I::int ORDER BY $1); array_agg(DISTINCT $I::int)"),
];

fn of_type(templates: &'static Templates, ty: Ty) -> impl Iterator<Item = &'static str> {
    templates.iter().filter(move |(gives, _)| *gives == ty).flat_map(|(_, list)| list.split(';'))
}

impl Writer<'_> {
    pub fn expression(&mut self, ty: Ty, scope: &Scope) -> String {
        if ty == Ty::Bool && self.afford(0.7) {
            self.condition(scope)
        } else if scope.depth > 0 && self.afford(0.1) {
            self.scalar_subquery(ty, scope)
        } else if self.afford(0.22) {
            self.operation(ty, scope)
        } else {
            self.leaf(ty, scope)
        }
    }

    pub fn condition(&mut self, scope: &Scope) -> String {
        if scope.depth > 0 && self.afford(0.45) {
            return self.tested_subquery(scope);
        }
        let template = if self.chance(0.5) { None } else { self.template(of_type(OPERATIONS, Ty::Bool)) };
        let (template, common) = (template.or_else(|| self.template(COMPARISONS.split(';'))).unwrap(), self.ty());
        self.fill(template, common, scope)
    }

    pub fn operation(&mut self, ty: Ty, scope: &Scope) -> String {
        let mut template = if self.chance(0.02) { self.template(of_type(FAILING, ty)) } else { None };
        self.may_fail |= template.is_some();
        if template.is_none() && self.chance(0.6) {
            template = self.template(of_type(OPERATIONS, ty));
        }
        let template = template.or_else(|| self.template(OF_ANY_TYPE.split(';'))).unwrap();
        self.fill(template, ty, scope)
    }

    pub fn leaf(&mut self, ty: Ty, scope: &Scope) -> String {
        let columns = if !scope.outer.is_empty() && self.chance(0.15) { &scope.outer } else { &scope.columns };
        match self.column(columns, ty) {
            Some(column) if ty == Ty::Enum || self.chance(0.88) => column.sql,
            _ => self.constant(ty),
        }
    }

    pub fn constant(&mut self, ty: Ty) -> String {
        let field = self.pick(&FIELDS.iter().filter(|field| field.ty == ty).collect::<Vec<_>>());
        match (ty, field.value(self.random, false)) {
            // The gateway has no name for a source's own type.
            (Ty::Enum, _) => "(SELECT e FROM r WHERE id = 1)".to_owned(),
            (Ty::Int | Ty::Bool, value) if value.starts_with('-') => format!("({value})"),
            (Ty::Int | Ty::Bool, value) if value != "NULL" => value,
            (_, value) => format!("{value}::{}", field.types[0]),
        }
    }

    /// A call with its FILTER and `over`, if the type has aggregates.
    pub fn aggregate(&mut self, ty: Ty, scope: &Scope, over: &str) -> Option<Column> {
        // One of outer columns alone would belong to the outer query.
        let scope = scope.local();
        let counts = ty == Ty::Int && self.chance(0.6);
        let gives = if counts { Ty::Wide } else { ty };
        let extremes = ["min($!)", "max($!)"].into_iter().filter(|_| !counts && !matches!(ty, Ty::Bool | Ty::Json));
        let sorting = of_type(SORTING_AGGREGATES, gives).filter(|_| over.is_empty() && scope.rows < 1000.0);
        let template = self.template(of_type(AGGREGATES, gives).chain(sorting).chain(extremes))?;
        let common = if template.contains("$!") { ty } else { self.ty() };
        if template.contains("$!") {
            self.chooses(ty);
        }
        let mut call = self.fill(&template.replace("$!", "$?"), common, &scope);
        // FILTER cannot hold an aggregate.
        if scope.columns.iter().all(|column| column.inherited) && self.afford(0.12) {
            call += &format!(" FILTER (WHERE {})", self.condition(&scope));
        }
        Some(Column::computed(if counts { format!("({call}{over} % 100)::int") } else { call + over }, ty))
    }

    /// One whose operands are all of the query's types.
    fn template(&mut self, templates: impl Iterator<Item = &'static str>) -> Option<&'static str> {
        let known = |letter: u8| !letter.is_ascii_uppercase() || self.palette.iter().any(|ty| *ty as u8 == letter);
        let usable: Vec<_> =
            templates.filter(|template| template.split('$').skip(1).all(|part| known(part.as_bytes()[0]))).collect();
        (!usable.is_empty()).then(|| self.pick(&usable).trim())
    }

    fn fill(&mut self, template: &str, common: Ty, scope: &Scope) -> String {
        let mut parts = template.split('$');
        let (mut sql, mut first) = (parts.next().unwrap().to_owned(), None::<String>);
        for part in parts {
            let operand = match part.as_bytes()[0] {
                b'=' => self.comparison().to_owned(),
                b'1' => first.clone().unwrap(),
                letter => {
                    let ty = self.palette.iter().copied().find(|ty| *ty as u8 == letter);
                    self.expression(ty.unwrap_or(common), scope)
                }
            };
            sql += &operand;
            sql += &part[1..];
            first.get_or_insert(operand);
        }
        let is_call = template.starts_with(|first: char| first.is_ascii_lowercase()) && template.ends_with(')');
        if is_call && !template.contains(") /") { sql } else { format!("({sql})") }
    }

    pub fn comparison(&mut self) -> &'static str {
        self.pick(&["=", "=", "<>", "<>", "<", "<=", ">", ">="])
    }

    fn scalar_subquery(&mut self, ty: Ty, scope: &Scope) -> String {
        let inside = scope.inside();
        if self.chance(0.55) {
            return format!("({})", self.total(ty, &inside));
        }
        let single = self.chance(0.95);
        self.may_fail |= !single;
        let select = self.select(&[ty], &inside).sql;
        format!("({select}{})", if single { format!("{} LIMIT 1", self.order_by(&[ty])) } else { String::new() })
    }

    fn tested_subquery(&mut self, scope: &Scope) -> String {
        let (mut types, not) = (vec![self.ty()], self.pick(&["", "", "NOT "]));
        if self.chance(0.4) {
            return format!("({not}EXISTS ({}))", self.query(&types, &scope.inside(), false).sql);
        }
        let mut left = self.expression(types[0], scope);
        let test = if self.chance(0.35) {
            format!("{} {}", self.comparison(), self.pick(&["ANY", "ALL"]))
        } else {
            if self.chance(0.15) {
                types.push(Ty::Int);
                left = format!("({left}, {})", self.leaf(Ty::Int, scope));
            }
            format!("{not}IN")
        };
        format!("({left} {test} ({}))", self.query(&types, &scope.inside(), false).sql)
    }
}
