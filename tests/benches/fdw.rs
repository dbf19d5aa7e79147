//! postgres_fdw, in a database of its own.

use crate::rig::{PASSWORD, Source};

/// Each source comes with a schema and the tables to import into it. They are analysed unless they are `slow_views`.
pub async fn hub(imports: &[(&Source, &str, &str)], slow_views: bool) -> Source {
    let hub = Source::new("").await;
    hub.admin.run("CREATE EXTENSION postgres_fdw").await;
    for (number, (Source { name, port, .. }, schema, tables)) in imports.iter().enumerate() {
        let owner = &hub.name;
        let sql = format!(
            "CREATE SERVER s{number} FOREIGN DATA WRAPPER postgres_fdw
                 OPTIONS (host '127.0.0.1', port '{port}', dbname '{name}', fetch_size '10000', batch_size '1000');
             CREATE USER MAPPING FOR PUBLIC SERVER s{number} OPTIONS (user '{name}', password '{PASSWORD}');
             GRANT USAGE ON FOREIGN SERVER s{number} TO {owner};
             SET ROLE {owner}; CREATE SCHEMA IF NOT EXISTS {schema};
             IMPORT FOREIGN SCHEMA public LIMIT TO ({tables}) FROM SERVER s{number} INTO {schema}; RESET ROLE"
        );
        hub.admin.run(&sql).await;
        for table in tables.split(", ").filter(|_| !slow_views) {
            hub.admin.batch_execute(&format!("ANALYZE {schema}.{table}")).await.unwrap();
        }
    }
    hub
}
