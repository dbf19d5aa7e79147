//! Random queries over awkward values answer as PostgreSQL does, wherever the tables are.
//!
//! `GENERATED_SEED` decides the tables' rows and the queries, and `GENERATED_COUNT` how many there are.
//! `GENERATED_ONLY` runs one of them by its number, and shows its plans. `GENERATED_LAYOUT` picks one layout.
//! `GENERATED_PORTABLE=1` keeps to the tables that SQLite and MySQL hold.

mod expressions;
mod joins;
mod queries;
mod tables;
mod writer;

use futures::future::join_all;
use rand::SeedableRng;
use rand::rngs::StdRng;

use self::writer::Query;
use crate::oracle::{Placement, add_servers, answer, difference, place, setting};
use crate::rig::{Client, Failure, Gateway, Mysql, Source};

const PLACEMENTS: [Placement; 7] = [
    ("pushed", &[("one", "r, s, t, p, q, nil, big")]),
    ("unpushed", &[("plain", "r, s, t, p, q, nil, big")]),
    ("halves", &[("one", "r, t, p, nil"), ("two", "s, q, big")]),
    ("scattered", &[("one", "r, big"), ("two", "s, t"), ("three", "p, nil"), ("plain", "q")]),
    ("with_sqlite", &[("one", "r, s, nil"), ("two", "t, big"), ("lite", "p, q")]),
    ("with_mysql", &[("one", "r, s, nil"), ("two", "t, big"), ("my", "p, q")]),
    (OVERRATED, &[("one", "r, t, big"), ("two", "s, q"), ("three", "p, nil")]),
];
/// Its nicknames are made while the statistics claim large tables of few values, which get other plans.
const OVERRATED: &str = "overrated";
const OVERRATE: &str = "
    UPDATE pg_class SET reltuples = 5000 + 300000 * (ascii(relname) % 3) WHERE relname IN ('r', 's', 'p', 'nil', 'big');
    UPDATE pg_statistic SET stadistinct = 4 WHERE starelid >= 16384";
/// The share of the queries that may be refused in some layout.
const MOST_REFUSED: f64 = 0.001;
const MOST_SHOWN: usize = 15;

/// The answer, without what the query leaves open.
async fn settled(client: &Client, query: &Query) -> Result<String, Failure> {
    let answer = answer(client, &query.sql).await?;
    let plain = |value| match value {
        "-0" => "0",
        _ if str::contains(value, '.') && !value.contains('e') => value.trim_end_matches('0').trim_end_matches('.'),
        _ => value,
    };
    let line =
        |line| if query.chooses { str::split(line, '|').map(plain).collect::<Vec<_>>().join("|") } else { line.into() };
    let mut lines: Vec<String> = answer.split('\n').map(line).collect();
    if !query.ordered {
        lines[1..].sort();
    }
    Ok(lines.join("\n"))
}

/// A data error, or too many rows from a subquery.
fn depends_on_rows(outcome: &Result<String, Failure>) -> bool {
    outcome.as_ref().is_err_and(|failure| failure.state.starts_with("22") || failure.state == "21000")
}

fn is_refusal(outcome: &Result<String, Failure>) -> bool {
    outcome.as_ref().is_err_and(|failure| failure.state == "0A000")
}

/// Queries, each with what went wrong in which layouts.
#[derive(Default)]
struct Findings(Vec<(usize, String)>);

impl Findings {
    fn add(&mut self, number: usize, query: &Query, found: &[(&str, String)]) {
        let layouts = found.chunk_by(|a, b| a.1 == b.1).map(|alike| {
            format!("\n  in {}:\n{}", alike.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "), alike[0].1)
        });
        if !found.is_empty() {
            self.0.push((query.sql.len(), format!("#{number} {}{}", query.sql, layouts.collect::<String>())));
        }
    }

    fn shortest(&mut self) -> String {
        self.0.sort();
        self.0
            .iter()
            .take(setting("GENERATED_SHOWN").unwrap_or(MOST_SHOWN))
            .map(|(_, text)| format!("{text}\n"))
            .collect()
    }
}

#[tokio::test]
async fn random_queries_answer_as_postgres_does() {
    let (seed, only) = (setting("GENERATED_SEED").unwrap_or(1), setting::<usize>("GENERATED_ONLY"));
    let count = only.map_or(setting("GENERATED_COUNT").unwrap_or(150), |only| only + 1);
    let mut random = StdRng::seed_from_u64(seed);
    let (postgres, portable) = tables::scripts(&mut random);
    let (source, (gateway, _)) = (Source::new(&postgres).await, Gateway::new().await);
    // Compiling a query would take far longer than running it.
    source.admin.run(&format!("ALTER DATABASE {} SET jit = off; SET jit = off", source.name)).await;
    add_servers(&gateway, &source).await;
    gateway.attach_sqlite("lite", &format!("{portable} ANALYZE p"), "").await;
    let mysql = Mysql::new(&format!("CREATE DATABASE public; USE public; {}", tables::in_mysql(&portable))).await;
    mysql.admin.run(&format!("GRANT ALL ON public.* TO {}", mysql.name)).await;
    mysql.attach(&gateway, "my", "").await;
    let (layout, mut clients) = (setting::<String>("GENERATED_LAYOUT"), Vec::new());
    for placement in PLACEMENTS.into_iter().filter(|(name, _)| layout.as_ref().is_none_or(|only| only == name)) {
        if placement.0 == OVERRATED {
            source.admin.run(OVERRATE).await;
        }
        clients.push((placement.0, place(&gateway, placement).await));
    }
    source.admin.run("ANALYZE r, s, p, nil, big").await;
    assert!(!clients.is_empty(), "there is no layout {layout:?}");

    let (mut differing, mut refused, mut with_rows) = (Findings::default(), Findings::default(), 0);
    for (number, query) in (0..count).map(|number| (number, writer::query(&mut random))).skip(only.unwrap_or(0)) {
        let wanted = settled(&source.admin, &query).await;
        match &wanted {
            Ok(answer) => with_rows += usize::from(!answer.ends_with('\n')),
            // Such as a full join whose equality it has folded away.
            Err(_) if is_refusal(&wanted) => continue,
            Err(_) if query.may_fail && depends_on_rows(&wanted) => {}
            Err(failure) => {
                differing.add(number, &query, &[("PostgreSQL itself", format!("{failure:?}"))]);
                continue;
            }
        }
        let (mut differences, mut refusals) = (Vec::new(), Vec::new());
        let outcomes = join_all(clients.iter().map(|(_, client)| settled(client, &query))).await;
        for ((name, client), got) in clients.iter().zip(outcomes) {
            assert!(!client.is_closed(), "#{number} lost the connection in {name}: {}\n{}", query.sql, gateway.log());
            if only.is_some() {
                let plan = client.attempt(&format!("EXPLAIN {}", query.sql)).await;
                println!("{name}:\n{}", plan.unwrap_or_else(|failure| failure.text));
            }
            let excused = query.may_fail && (depends_on_rows(&got) || got.is_ok() && wanted.is_err());
            let found = if is_refusal(&got) { &mut refusals } else { &mut differences };
            found.extend(difference(&got, &wanted).filter(|_| !excused).map(|how| (*name, how)));
        }
        differing.add(number, &query, &differences);
        refused.add(number, &query, &refusals);
    }

    let (differ, refusals) = (differing.0.len(), refused.0.len());
    println!("Seed {seed}, {count} queries: {with_rows} have rows, {differ} differ, {refusals} are refused.");
    println!("The shortest that differ:\n{}\nThe shortest refused:\n{}", differing.shortest(), refused.shortest());
    assert_eq!(differ, 0, "queries differ");
    assert!(refusals as f64 <= MOST_REFUSED * (count - only.unwrap_or(0)) as f64, "too many queries are refused");
    assert!(only.is_some() || with_rows * 2 >= count, "too few queries have rows");
}
