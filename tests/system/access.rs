//! Users, grants, and the ways around them that must not work.

use crate::peer::replay;
use crate::rig::{Client, Gateway, PASSWORD, Raw, Source, assert_contains};

const TABLES: &str = "
    CREATE TABLE staff (id int PRIMARY KEY, name text, pay int CHECK (pay > 0));
    INSERT INTO staff VALUES (1, 'Ash', 4711);
    CREATE TABLE vault AS SELECT 'hidden' AS word;
    CREATE FUNCTION peek(staff) RETURNS text LANGUAGE sql AS 'SELECT word FROM public.vault';
    CREATE VIEW whoami AS SELECT current_user::text AS name;
    CREATE VIEW asleep AS SELECT 1 AS id FROM pg_sleep(600)";

/// The gateway, its admin, ann, and the source, of which ann may use the schema and no table.
async fn scene() -> (Gateway, Client, Client, Source) {
    let ((gateway, admin), source) = (Gateway::new().await, Source::new(TABLES).await);
    gateway.add_server("hr", &source, "").await;
    admin.run("IMPORT FOREIGN SCHEMA public EXCEPT (vault) FROM SERVER hr INTO public").await;
    let ann = gateway.add_user("ann").await;
    (gateway, admin, ann, source)
}

#[tokio::test]
async fn grants_mean_what_they_do_in_postgres_on_the_relay() {
    replay("grants", "").await;
}

#[tokio::test]
async fn grants_mean_what_they_do_in_postgres_in_the_engine() {
    replay("grants", "ALTER SERVER far OPTIONS (PUSHDOWN 'N')").await;
}

#[tokio::test]
async fn a_grant_opens_no_side_door_to_the_source() {
    let (_gateway, admin, ann, source) = scene().await;
    admin.run("GRANT SELECT, UPDATE ON staff TO ann").await;
    source.admin.run("ALTER TABLE staff ADD later text DEFAULT 'hidden'").await;
    for (item, state) in [
        ("later", "42703"),
        ("s.xmin", "42703"),
        ("s.peek", "42703"),
        ("peek(s)", "42883"),
        ("public.peek(s)", "42883"),
        ("(SELECT word FROM vault)", "42P01"),
        ("(SELECT word FROM hr.public.vault)", "42501"),
        ("'vault'::regclass", "42P01"),
        ("(NULL::vault).word", "42704"),
        ("query_to_xml('TABLE public.vault', true, true, '')", "42883"),
        ("current_setting('data_directory')", "42704"),
        ("current_setting(CASE id WHEN 1 THEN 'port' END)", "42704"),
        ("pg_read_file('PG_VERSION')", "42883"),
    ] {
        for sql in [format!("SELECT {item} FROM staff s"), format!("UPDATE staff s SET name = ({item})::text")] {
            let failure = ann.fails(&sql).await;
            assert!([state, "0A000"].contains(&failure.state.as_str()), "{sql}: {failure:?}");
            assert!(!failure.text.contains("hidden"), "{sql}");
        }
    }
    assert_eq!(
        ann.run("SELECT to_json(s), current_user FROM staff s").await,
        r#"{"id":1,"name":"Ash","pay":4711}|ann"#
    );
    assert_eq!(ann.run("SELECT count(*) FROM staff, pg_class WHERE relname = 'vault'").await, "0");
    for sql in [
        "SET PASSTHRU hr",
        "CREATE TABLE hr.public.mine AS SELECT 1",
        "CREATE NICKNAME mine FOR hr.public.vault",
        "ALTER NICKNAME staff REFRESH",
        "DECLARE c CURSOR FOR TABLE staff; LOAD FROM c OF CURSOR REPLACE INTO staff",
    ] {
        ann.fails(sql).await.is("42501", &[]);
    }
}

/// The source cuts each name to 63 bytes.
#[tokio::test]
async fn names_that_are_one_to_the_source_open_none_either() {
    let (_gateway, admin, ann, _source) = scene().await;
    admin.run("CREATE VIEW people AS TABLE staff; GRANT SELECT (id), UPDATE (id) ON staff, people TO ann").await;
    for sql in [
        "SELECT @y.current_setting FROM staff, lower('work_mem') @x",
        "SELECT @y.pay FROM staff @x",
        "SELECT @y.pay FROM people @x",
        "SELECT @y FROM people @x",
        "UPDATE staff @x SET id = id RETURNING @y.pay",
    ] {
        assert!(ann.fails(&sql.replace('@', &"a".repeat(63))).await.state.starts_with("42"), "{sql}");
    }
}

#[tokio::test]
async fn a_view_that_ends_in_offset_0_shows_its_other_rows_to_no_filter() {
    let (_gateway, admin, ann, _source) = scene().await;
    let own = "SELECT * FROM staff WHERE name IN (SELECT current_user::text UNION SELECT 'nobody') OFFSET 0";
    admin.run(&format!("CREATE VIEW own AS {own}; GRANT SELECT ON own TO ann")).await;
    for sql in ["SELECT id FROM own WHERE name::int > 0", "SELECT id FROM own, pg_database WHERE name::int > 0"] {
        assert_eq!(ann.run(sql).await, "");
    }
}

#[tokio::test]
async fn passthru_and_cursors_end_with_their_grants() {
    let (_gateway, admin, ann, _source) = scene().await;
    admin.run("GRANT PASSTHRU ON SERVER hr TO ann; GRANT SELECT ON staff TO ann").await;
    assert_eq!(ann.run("SELECT * FROM hr.public.vault").await, "hidden");
    ann.run("DECLARE c CURSOR FOR TABLE staff; SET PASSTHRU hr").await;
    assert_eq!(ann.run("TABLE vault").await, "hidden");
    admin.run("REVOKE PASSTHRU ON SERVER hr FROM ann; REVOKE ALL ON staff FROM ann").await;
    ann.fails("TABLE vault").await.is("42501", &["hr"]);
    ann.run("SET PASSTHRU RESET").await;
    ann.fails("FETCH c").await.is("42501", &["staff"]);
}

#[tokio::test]
async fn an_error_quotes_only_values_that_the_user_may_read() {
    let (_gateway, admin, ann, _source) = scene().await;
    admin.run("GRANT SELECT (id), UPDATE (id), INSERT ON staff TO ann").await;
    let nullifying = "UPDATE staff SET id = NULL";
    admin.fails(nullifying).await.is("23502", &["4711"]);
    let failure = ann.fails(nullifying).await;
    assert!(failure.state == "23502" && !failure.text.contains("4711"), "{failure:?}");
    ann.fails("INSERT INTO staff VALUES (1)").await.is("23505", &["Key (id)=(1)"]);
}

#[tokio::test]
async fn each_user_has_their_mapping_and_a_view_its_owners() {
    let (_gateway, admin, ann, source) = scene().await;
    let own = format!("{}_ann", source.name);
    source.admin.run(&format!("CREATE USER {own} PASSWORD 'own'; GRANT SELECT ON whoami TO {own}")).await;
    admin.run("CREATE VIEW lent AS TABLE whoami; GRANT SELECT ON whoami, lent TO ann").await;
    admin.run("GRANT USAGE ON SERVER hr TO ann").await;
    assert_eq!(ann.run("TABLE whoami").await, source.name);

    // The source lets postgres in without a password.
    ann.run("CREATE USER MAPPING FOR USER SERVER hr OPTIONS (user 'postgres', password 'any')").await;
    ann.fails("TABLE whoami").await.is("2F003", &["PASSWORD_REQUIRED"]);
    for option in
        ["SET PASSWORD_REQUIRED 'false'", "REMOTE_PASSWORD_FILE 'data/secret.key'", "REMOTE_PASSWORD_ENV 'HOME'"]
    {
        ann.fails(&format!("ALTER USER MAPPING FOR USER SERVER hr OPTIONS (DROP password, {option})"))
            .await
            .is("42501", &[]);
    }
    ann.run(&format!("ALTER USER MAPPING FOR USER SERVER hr OPTIONS (SET user '{own}', SET password 'own')")).await;
    assert_eq!([ann.run("TABLE whoami").await, ann.run("TABLE lent").await], [own, source.name.clone()]);
    ann.fails("SELECT * FROM whoami, lent").await.is("0A000", &["mapping"]);
}

#[tokio::test]
async fn users_see_and_stop_only_their_own_statements() {
    let (gateway, admin, ann, source) = scene().await;
    admin.run("GRANT SELECT ON asleep TO ann").await;
    let (bob, pid) = (gateway.add_user("bob").await, ann.run("SELECT pg_backend_pid()").await);
    let sleeping = ann.start("SELECT 'private' FROM asleep");
    source.until_waiting("PgSleep").await;
    let ann_again = gateway.connect_as("ann").await;
    for view in ["LIST APPLICATIONS", "TABLE pg_stat_activity", "TABLE syscat.remote_queries"] {
        assert!(!bob.run(view).await.contains("asleep"), "{view}");
        assert_contains(&admin.run(view).await, &["asleep"]);
        assert_contains(&ann_again.run(view).await, &["asleep"]);
    }
    for stop in ["SELECT pg_cancel_backend", "SELECT pg_terminate_backend", "FORCE APPLICATION "] {
        bob.fails(&format!("{stop}({pid})")).await.is("42501", &[]);
    }
    bob.run("FORCE APPLICATION ALL").await;
    assert_eq!(ann_again.run(&format!("SELECT pg_cancel_backend({pid})")).await, "t");
    sleeping.await.unwrap().unwrap_err().is("57014", &[]);

    let sleeping = ann.start("TABLE asleep");
    source.until_waiting("PgSleep").await;
    admin.run("DROP USER ann CASCADE").await;
    sleeping.await.unwrap().unwrap_err().is("57P01", &[]);
    source.until_idle().await;
}

#[tokio::test]
async fn a_login_needs_a_password_and_leave() {
    let (gateway, admin) = Gateway::new().await;
    let log_in =
        async |user: &str, password: &str| Client::connect(gateway.port, "fedgate", user, password).await.err();
    let _held = gateway.add_user("ann").await;
    let wrong = log_in("ann", "wrong").await.unwrap();
    wrong.is("28P01", &["\"ann\""]);
    for (change, undoing, state) in [
        ("ALTER USER ann RENAME TO bob".to_owned(), "ALTER USER bob RENAME TO ann".to_owned(), "28P01"),
        ("ALTER USER ann PASSWORD NULL".into(), format!("ALTER USER ann PASSWORD '{PASSWORD}'"), "28P01"),
        ("ALTER USER ann VALID UNTIL '2001-01-01'".into(), "ALTER USER ann VALID UNTIL 'infinity'".into(), "28P01"),
        ("ALTER USER ann NOLOGIN".into(), "ALTER USER ann LOGIN".into(), "28000"),
        ("ALTER USER ann CONNECTION LIMIT 1".into(), "ALTER USER ann CONNECTION LIMIT -1".into(), "53300"),
        (
            "REVOKE CONNECT ON DATABASE fedgate FROM PUBLIC".into(),
            "GRANT ALL ON DATABASE fedgate TO ann".into(),
            "42501",
        ),
    ] {
        admin.run(&change).await;
        assert_eq!(log_in("ann", PASSWORD).await.expect(&change).state, state);
        assert_eq!(log_in("ann", "wrong").await.as_ref(), Some(&wrong), "a stranger learns nothing of: {change}");
        admin.run(&undoing).await;
    }
    assert_eq!(log_in("ann", PASSWORD).await, None);
    for sql in ["DROP USER admin", "ALTER USER admin NOSUPERUSER", "ALTER USER admin RENAME TO root"] {
        assert_contains(&admin.fails(sql).await.text, &["user"]);
    }
}

#[tokio::test]
async fn a_name_that_is_no_users_has_a_lasting_salt_too() {
    let (mut gateway, _) = Gateway::new().await;
    let salts = async |gateway: &Gateway| {
        [Raw::salt(gateway, "admin").await, Raw::salt(gateway, "nobody").await, Raw::salt(gateway, "no one").await]
    };
    let before = salts(&gateway).await;
    assert!(before[1] != before[2] && before[0].len() == before[1].len(), "{before:?}");
    gateway.stop("TERM").await;
    gateway.start().await;
    assert_eq!(salts(&gateway).await, before);
}
