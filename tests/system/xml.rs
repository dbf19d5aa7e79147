//! XML. PostgreSQL's functions are held to PostgreSQL's answers, and Db2's to stated ones.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use crate::answers::{Binary, cases};
use crate::oracle::{add_servers, compare, place, setting};
use crate::rig::{Client, Gateway, Mysql, Source, project_file};

impl ToSql for Binary {
    fn to_sql(&self, _: &Type, out: &mut bytes::BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Send + Sync>> {
        out.extend(self.0.iter().flatten());
        Ok(if self.0.is_some() { IsNull::No } else { IsNull::Yes })
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// The tables of `xml_tables.sql` on the servers of [`add_servers`], and a client that finds them on `one`.
async fn tables() -> (Gateway, Client, Source) {
    let (source, (gateway, _)) = (Source::new(&project_file("tests/cases/xml_tables.sql")).await, Gateway::new().await);
    add_servers(&gateway, &source).await;
    let client = place(&gateway, ("together", &[("one", "docs, orders")])).await;
    (gateway, client, source)
}

#[tokio::test]
async fn answers_as_postgres() {
    let (gateway, together, source) = tables().await;
    let plain = place(&gateway, ("unpushed", &[("plain", "docs, orders")])).await;
    let split = place(&gateway, ("split", &[("one", "docs"), ("two", "orders")])).await;
    for client in [&source.admin, &plain, &split, &together] {
        client.run("SET TimeZone = 'America/St_Johns'").await;
    }
    for client in [plain, split, together] {
        compare(&client, &source.admin, &cases("xml"), false).await;
    }
}

#[tokio::test]
async fn names_are_escaped_at_the_edges_of_each_range() {
    let ((_gateway, client), source) = (Gateway::new().await, Source::new("").await);
    let list = project_file("gateway/src/engine/ops/xml/name_characters.txt");
    let edges = list.split(['-', ' ', '\n']).filter_map(|code| u32::from_str_radix(code, 16).ok());
    let letters: Vec<_> = edges.flat_map(|code| code - 1..=code + 1).filter_map(char::from_u32).collect();
    let query = |letters: &[char]| {
        let items: Vec<_> = letters.iter().map(|letter| format!("1 AS \"{letter}{letter}\"")).collect();
        format!("SELECT xmlforest({})", items.join(", "))
    };
    compare(&client, &source.admin, &letters.chunks(20).map(query).collect::<Vec<_>>(), false).await;
}

fn pick(random: &mut StdRng, choices: &'static str) -> &'static str {
    choices.split(' ').collect::<Vec<_>>().choose(random).unwrap()
}

fn random_element(random: &mut StdRng, depth: u32) -> String {
    let (name, attribute) =
        (pick(random, "a a b c p:a"), pick(random, "x=\"1\" x=\"2.5\" y=\"é\" p:x=\"\" xmlns=\"u:p\""));
    let content = (0..random.random_range(0..5)).map(|_| match depth > 0 && random.random_bool(0.6) {
        true => random_element(random, depth - 1),
        false => pick(random, "1 2 0.1 é &lt; \n <!--1--> <?a?> <![CDATA[2]]>").to_owned(),
    });
    format!("<{name} {attribute}>{}</{name}>", content.collect::<String>())
}

fn random_path(random: &mut StdRng, depth: u32) -> String {
    let step = |random: &mut StdRng| {
        let axis = pick(
            random,
            "child child child descendant descendant-or-self parent ancestor ancestor-or-self following \
             following-sibling preceding preceding-sibling self attribute",
        );
        let step = format!("{axis}::{}", pick(random, "* * * node() node() a b x q:a q:* text() comment()"));
        match random.random_range(0..8) {
            0 => pick(random, ".. @* @x * a").to_owned(),
            1 => format!("{step}[{}]", pick(random, "1 2 last() position()>1")),
            2 | 3 if depth > 0 => format!("{step}[{}]", random_value(random, depth - 1)),
            _ => step,
        }
    };
    let steps: Vec<_> = (0..random.random_range(1..3)).map(|_| step(random)).collect();
    format!("{}{}", pick(random, "// // .// ./ /*/"), steps.join("/"))
}

fn random_value(random: &mut StdRng, depth: u32) -> String {
    let inner = |random: &mut StdRng| random_value(random, depth.saturating_sub(1));
    match random.random_range(if depth > 0 { 0..10 } else { 0..3 }) {
        0 => pick(random, "1 2 0.1 \"1\" \"é\" \"\" true() false()").to_owned(),
        1..4 => random_path(random, depth),
        4..6 => format!("({} {} {})", inner(random), pick(random, "= != < >= + * div mod and or"), inner(random)),
        6 => format!("({} | {})[{}]", random_path(random, 0), random_path(random, 0), pick(random, "1 2 last()")),
        7 => format!("{}({})", pick(random, "count sum name local-name"), random_path(random, depth - 1)),
        8 => format!("{}({})", pick(random, "string number not round string-length normalize-space"), inner(random)),
        _ => format!(
            "{}({}, {})",
            pick(random, "concat contains substring substring-after"),
            inner(random),
            inner(random)
        ),
    }
}

#[tokio::test]
async fn random_paths_answer_as_postgres() {
    let ((_gateway, client), source) = (Gateway::new().await, Source::new("").await);
    let mut random = StdRng::seed_from_u64(setting("GENERATED_SEED").unwrap_or(1));
    let query = |_| {
        let (path, element) = (random_value(&mut random, 2), random_element(&mut random, 3));
        format!("SELECT xpath('{path}', '<r xmlns:p=\"u:p\">{element}<b x=\"1\">2</b></r>', '{{{{q,u:p}}}}')")
    };
    let queries: Vec<_> = (0..setting("GENERATED_COUNT").unwrap_or(600)).map(query).collect();
    compare(&client, &source.admin, &queries, false).await;
}

#[tokio::test]
async fn damaged_documents_are_judged_as_postgres_judges_them() {
    const WHOLE: &str =
        "<?xml version=\"1.0\"?><!--c--><a xmlns:p=\"u\" b=\"&lt;1\"><?t d?><p:c>&#233;</p:c><![CDATA[x]]><d/></a>";
    let ((_gateway, client), source) = (Gateway::new().await, Source::new("").await);
    let mut random = StdRng::seed_from_u64(setting("GENERATED_SEED").unwrap_or(1));
    let queries = (0..setting("GENERATED_COUNT").unwrap_or(300)).flat_map(|_| {
        let (mut text, start) = (WHOLE.to_owned(), random.random_range(0..WHOLE.len()));
        let end = WHOLE.len().min(start + random.random_range(0..4));
        text.replace_range(
            start..end,
            &pick(&mut random, "  _ \r < > & \" / : - ? ] é 1 = <e> </a>").replace('_', " "),
        );
        [
            format!("SELECT xml_is_well_formed_content('{text}')"),
            format!("SELECT xml_is_well_formed_document('{text}')"),
            format!("SELECT xpath('/node()', '{text}')"),
        ]
    });
    compare(&client, &source.admin, &queries.collect::<Vec<_>>(), true).await;
}

#[tokio::test]
async fn a_namespace_is_a_uri() {
    let ((_gateway, client), source) = (Gateway::new().await, Source::new("").await);
    let mut random = StdRng::seed_from_u64(setting("GENERATED_SEED").unwrap_or(1));
    let query = |_| {
        let pieces = "http:// urn: a a b.c 80 / / // : @ ? # %20 % [::1] [ - ~ é | {";
        let uri: String = (0..random.random_range(1..6)).map(|_| pick(&mut random, pieces)).collect();
        format!("SELECT xpath('/*', '<p:a xmlns:p=\"{uri}\"/>')")
    };
    let queries: Vec<_> = (0..setting("GENERATED_COUNT").unwrap_or(300)).map(query).collect();
    compare(&client, &source.admin, &queries, false).await;
}

#[tokio::test]
async fn parameters_and_results_have_postgres_binary_form() {
    let ((_gateway, client), source) = (Gateway::new().await, Source::new("").await);
    let query = "SELECT xmlconcat($1), $1, xpath($2, $1), xmlelement(name a, $3::text)";
    for xml in ["<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<a>é<b/></a>", "<a>"] {
        let mut answers = Vec::new();
        for session in [&client, &source.admin] {
            let statement = session.prepare(query).await.unwrap();
            assert_eq!(statement.params(), [Type::XML, Type::TEXT, Type::TEXT]);
            let row = session.query_one(&statement, &[&Binary(Some(xml.into())), &"/a/node()", &"<"]).await;
            let row = row.map(|row| (0..row.len()).map(|place| row.get(place)).collect::<Vec<Binary>>());
            answers.push(row.map_err(|error| error.code().cloned()));
        }
        assert_eq!(answers[0], answers[1]);
    }
}

#[tokio::test]
async fn db2_wraps_elements_and_text_in_a_root() {
    let (_gateway, client, _source) = tables().await;
    let query =
        "SELECT XMLDOCUMENT(XMLQUERY('<root>{$a}</root>' PASSING doc AS \"a\")) FROM docs WHERE id < 4 ORDER BY id";
    let wrapped = "<root><a>aa</a></root>\n<root>あいうえお</root>\n<root/>";
    assert_eq!(client.run(query).await, wrapped);
    assert!(client.remote_sql(query).await.iter().all(|sql| !sql.to_lowercase().contains("xml")));
    let statement = client.prepare(query).await.unwrap();
    assert_eq!((statement.columns()[0].name(), statement.columns()[0].type_()), ("xmldocument", &Type::XML));
    client.run(&format!("CREATE VIEW wrapped AS {query}")).await;
    assert_eq!(client.run("SELECT * FROM wrapped").await, wrapped);
}

/// Each line is an expression over the first order, then its value or its SQLSTATE.
#[tokio::test]
async fn db2_functions_answer_as_stated() {
    let ((_gateway, client, _source), mut differences) = (tables().await, Vec::new());
    for line in project_file("tests/cases/xml_db2.txt").lines().filter(|line| !line.starts_with("--")) {
        let (expr, wanted) = line.split_once(" =>").unwrap();
        let got = client.attempt(&format!("SELECT {expr} FROM orders WHERE id = 1")).await;
        if got.as_ref().unwrap_or_else(|failure| &failure.state) != wanted.trim_start() {
            differences.push(format!("{line}\n  got: {got:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[tokio::test]
async fn xml_is_written_and_loaded() {
    let (gateway, client, source) = tables().await;
    let script = "CREATE TABLE notes (id integer, body text); INSERT INTO notes VALUES (1, '<b>é</b>'), (2, '<b>')";
    let _file = gateway.attach_sqlite("lite", script, "").await;
    for statement in [
        "DELETE FROM docs WHERE XMLEXISTS('$d[not(a = \"aa\")]' PASSING doc AS \"d\") OR doc IS NULL",
        "UPDATE docs SET doc = XMLQUERY('<r>{$d}</r>' PASSING BY REF doc AS \"d\" RETURNING SEQUENCE)",
        "INSERT INTO docs VALUES (2, XMLTEXT('<')), (3, '<?xml version=\"1.1\"?><c/>')",
        "INSERT INTO docs SELECT 4, xmlelement(name n, body::xml) FROM lite.notes WHERE id = 1",
        "LOAD FROM (SELECT 5, body FROM lite.notes WHERE id = 1) OF CURSOR INSERT INTO docs",
        "INSERT INTO lite.notes SELECT 3, XMLQUERY('//note' PASSING doc) FROM orders WHERE id = 2",
        "CREATE TABLE one.public.made AS SELECT XMLDOCUMENT(doc), xpath('//@n', doc) FROM orders WHERE id = 1",
    ] {
        client.run(statement).await;
    }
    assert_eq!(
        source.run("SELECT doc FROM docs ORDER BY id").await,
        "<r><a>aa</a></r>\n&lt;\n<?xml version=\"1.1\"?><c/>\n<n><b>é</b></n>\n<b>é</b>"
    );
    assert_eq!(client.run("SELECT body FROM lite.notes WHERE id = 3").await, "<note/>");
    assert_eq!(source.run("SELECT pg_typeof(xmldocument), pg_typeof(xpath), xpath FROM made").await, "xml|xml[]|{2,1}");
    client
        .fails("LOAD FROM (SELECT 6, body FROM lite.notes WHERE id = 2) OF CURSOR INSERT INTO docs")
        .await
        .is("2200N", &[]);
    client
        .fails("INSERT INTO docs SELECT 6, body::xml FROM lite.notes WHERE id = 2")
        .await
        .is("2200N", &["not closed"]);
}

#[tokio::test]
async fn text_in_mysql_is_cast_to_xml_and_back() {
    let script = "CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (1, '<a>あ</a>')";
    let ((gateway, client), mysql) = (Gateway::new().await, Mysql::new(script).await);
    mysql.attach(&gateway, "shop", "").await;
    client.run("UPDATE shop.t SET body = xmlelement(name r, body::xml) WHERE xpath_exists('/a', body::xml)").await;
    assert_eq!(client.run("SELECT body, xpath('//text()', body::xml) FROM shop.t").await, "<r><a>あ</a></r>|{あ}");
}

#[tokio::test]
async fn a_file_can_have_an_xml_column() {
    let (gateway, client) = Gateway::new().await;
    std::fs::create_dir(gateway.path("lake")).unwrap();
    std::fs::write(gateway.path("lake/good.csv"), "id,doc\n1,<a>aa</a>\n2,あいうえお\n").unwrap();
    std::fs::write(gateway.path("lake/bad.csv"), "id,doc\n1,<a>\n").unwrap();
    client.run("CREATE SERVER lake WRAPPER file OPTIONS (PATH 'lake')").await;
    for name in ["good", "bad"] {
        client
            .run(&format!("CREATE NICKNAME {name} (id int, doc xml) FOR SERVER lake OPTIONS (FILE_PATH '{name}.csv')"))
            .await;
    }
    assert_eq!(client.run("SELECT xmlelement(name r, doc) FROM good").await, "<r><a>aa</a></r>\n<r>あいうえお</r>");
    client.fails("SELECT doc FROM bad").await.is("2200N", &["bad.csv"]);
}

#[tokio::test]
async fn a_keyword_is_no_use_of_a_column() {
    let (source, (gateway, admin)) =
        (Source::new("CREATE TABLE t AS SELECT 1 id, 'x' AS name").await, Gateway::new().await);
    gateway.attach("one", &source, "").await;
    let reader = gateway.add_user("reader").await;
    admin.run("GRANT USAGE ON SCHEMA one TO reader; GRANT SELECT (id) ON one.t TO reader").await;
    assert_eq!(reader.run("SELECT xmlelement(name a, id) FROM one.t").await, "<a>1</a>");
    reader.fails("SELECT XMLQUERY('$n' PASSING name AS n) FROM one.t").await.is("42501", &[]);
}

#[tokio::test]
async fn entities_are_never_expanded() {
    let (gateway, client) = Gateway::new().await;
    std::fs::write(gateway.path("outside.txt"), "<unread").unwrap();
    let outside = format!("<!DOCTYPE a [<!ENTITY e SYSTEM \"{}\">]><a>&e;</a>", gateway.path("outside.txt").display());
    assert_eq!(client.run(&format!("SELECT '{outside}'::xml")).await, outside);
    let levels: String = (1..30).map(|n| format!("<!ENTITY e{n} \"&e{0};&e{0};\">", n - 1)).collect();
    let doubling = format!("<!DOCTYPE a [<!ENTITY e0 \"ha\">{levels}]><a>&e29;</a>");
    for (expr, mention) in [
        (format!("xpath('string(/)', '{outside}')"), "&e;"),
        (format!("XMLQUERY('string(/)' PASSING '{outside}')"), "&e;"),
        (format!("'{doubling}'::xml"), "&e29;"),
        ("xml_is_well_formed('<!DOCTYPE a [<!ENTITY % p SYSTEM \"outside.txt\"> %p;]><a/>')".to_owned(), "parameter"),
    ] {
        client.fails(&format!("SELECT {expr}")).await.is("0A000", &[mention, "expands no entities"]);
    }
}

#[tokio::test]
async fn what_is_too_deep_or_too_large_is_refused() {
    let (_gateway, client) = Gateway::new().await;
    let nested = |open: &str, close: &str| format!("{}1{}", open.repeat(5000), close.repeat(5000));
    for (expr, state, mention) in [
        ("(repeat('<a>', 1000000) || repeat('</a>', 1000000))::xml".to_owned(), "2200N", "256 levels"),
        (format!("xpath('{}', '<a/>')", nested("(", ")")), "54001", "100 levels"),
        (format!("xpath('{}', '<a/>')", nested("a[", "]")), "54001", "100 levels"),
        (format!("XMLQUERY('{}')", nested("<a>", "</a>")), "54001", "100 levels"),
        (format!("XMLQUERY('{}')", nested("<a b=\"{not(", ")}\"/>")), "54001", "100 levels"),
        ("xpath(repeat('1+', 1000000) || '1', '<a/>')".to_owned(), "54000", "bytes"),
        (
            "xpath('//* = 1 or //* = //*', (repeat('<a>', 250) || repeat('x', 2000000) || repeat('</a>', 250))::xml)"
                .to_owned(),
            "54000",
            "too large",
        ),
        ("XMLQUERY('count($d/a/($d/a))' PASSING repeat('<a/>', 2100)::xml AS d)".to_owned(), "54000", "4000000"),
        ("xpath('/a', concat('<a xmlns=\"', repeat('u', 2001), '\"/>')::xml)".to_owned(), "54000", "2000 bytes"),
        ("xpath('namespace::*', '<a/>')".to_owned(), "0A000", "namespace axis"),
        ("xpath('id(\"a\")', '<a/>')".to_owned(), "0A000", "id()"),
        ("xpath('/a', '<!DOCTYPE a [<!ATTLIST a b CDATA \"1\">]><a/>')".to_owned(), "0A000", "attribute lists"),
        ("'<a:b:c/>'::xml".to_owned(), "0A000", "a:b:c"),
    ] {
        client.fails(&format!("SELECT {expr}")).await.is(state, &[mention]);
    }
    assert_eq!(client.run("SELECT xpath(repeat('-', 50000) || repeat('1+', 50000) || '1', '<a/>')").await, "{50001}");
}

#[tokio::test]
async fn a_long_path_can_be_stopped() {
    let (gateway, client) = Gateway::new().await;
    let running =
        client.start("SELECT xpath('//*[//*[//*[//*[//*]]]]', xmlelement(name r, repeat('<a/>', 1000)::xml))");
    gateway.until_computing().await;
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    gateway.until_resting().await;
}
