//! PgBouncer in transaction mode, before one source. Its database `session` is the same in session mode.

use super::postgres::Supervised;
use super::{Client, PASSWORD, Source, until};

pub struct PgBouncer(Supervised);

impl PgBouncer {
    /// It keeps up to `size` connections to the source.
    pub async fn start(source: &Source, size: usize) -> Self {
        let Source { name, port, .. } = source;
        let script = format!(
            r#"echo '"{name}" "{PASSWORD}"' >users
            printf '%s\n' >config '[databases]' '{name} = host=127.0.0.1 port={port}' \
                'session = host=127.0.0.1 port={port} dbname={name} pool_mode=session' '[pgbouncer]' \
                'listen_addr = 127.0.0.1' "listen_port = $1" 'unix_socket_dir =' 'auth_type = scram-sha-256' \
                'auth_file = users' 'pool_mode = transaction' 'default_pool_size = {size}'
            pgbouncer config 2>log &
            read -r _ || kill -KILL $!"#
        );
        let pooler = Supervised::start(&script);
        until("started: PgBouncer", async || Client::connect(pooler.port, name, name, PASSWORD).await.is_ok()).await;
        Self(pooler)
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }
}
