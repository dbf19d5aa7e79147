//! One Trino node that is both coordinator and worker, and a client for its HTTP protocol.

use std::os::unix::fs::symlink;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::rig::postgres::lasting_port;
use crate::rig::{PASSWORD, Source, until};

pub struct Trino {
    port: u16,
    _server: Child,
    _dir: TempDir,
}

impl Trino {
    /// Each source is a catalog of its name. Other names are those of views in memory.
    pub async fn start(sources: &[(&str, &Source)]) -> Self {
        let home = std::env::var("TRINO_HOME").expect("run the benchmark with tests/bench");
        let (dir, port) = (tempfile::tempdir().unwrap(), lasting_port());
        let path = |name: &str| dir.path().join(name);
        let write = |name: &str, lines: &str| {
            std::fs::write(path(name), lines.split_whitespace().collect::<Vec<_>>().join("\n")).unwrap();
        };
        for folder in ["etc/catalog", "plugins"] {
            std::fs::create_dir_all(path(folder)).unwrap();
        }
        for plugin in ["memory", "postgresql"] {
            symlink(format!("{home}/plugin/{plugin}"), path("plugins").join(plugin)).unwrap();
        }
        let (plugins, log) = (path("plugins"), std::fs::File::create(path("log")).unwrap());
        write("etc/node.properties", "node.environment=bench node.bind-ip=127.0.0.1 node.internal-address=127.0.0.1");
        write(
            "etc/config.properties",
            &format!(
                "http-server.http.port={port} discovery.uri=http://127.0.0.1:{port} plugin.dir={}",
                plugins.display()
            ),
        );
        write("etc/jvm.config", "-server -Xmx8G -XX:+UseG1GC");
        write("etc/catalog/memory.properties", "connector.name=memory");
        for (catalog, Source { name, port, .. }) in sources {
            let properties = format!(
                "connector.name=postgresql connection-url=jdbc:postgresql://127.0.0.1:{port}/{name}
                 connection-user={name} connection-password={PASSWORD}"
            );
            write(&format!("etc/catalog/{catalog}.properties"), &properties);
        }
        let mut command = Command::new("python3");
        command.args([&format!("{home}/bin/launcher.py"), "run", "--etc-dir"]).arg(path("etc"));
        command.arg("--data-dir").arg(path("data")).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut server = command.kill_on_drop(true).spawn().unwrap();
        until("started: Trino", async || {
            let log = std::fs::read_to_string(path("log")).unwrap();
            assert!(server.try_wait().unwrap().is_none(), "{log}");
            log.contains("SERVER STARTED")
        })
        .await;
        Self { port, _server: server, _dir: dir }
    }

    /// The rows, one a line, with `|` between values. `None` if it takes over that many seconds.
    pub fn run(&self, sql: &str, seconds: u64) -> Option<String> {
        let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
        let request =
            agent.post(format!("http://127.0.0.1:{}/v1/statement", self.port)).header("X-Trino-User", "bench");
        let request = request.header("X-Trino-Catalog", "memory").header("X-Trino-Schema", "default");
        let mut response =
            request.header("X-Trino-Session", format!("query_max_run_time={seconds}s")).send(sql).unwrap();
        let mut rows = Vec::new();
        loop {
            let page: Value =
                serde_json::from_reader(std::io::BufReader::new(response.body_mut().as_reader())).unwrap();
            if page["error"]["errorName"] == "EXCEEDED_TIME_LIMIT" {
                return None;
            }
            assert!(page["error"].is_null(), "{sql}\n{}", page["error"]["message"]);
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            for row in page["data"].as_array().into_iter().flatten().filter_map(Value::as_array) {
                rows.push(row.iter().map(text).collect::<Vec<_>>().join("|"));
            }
            let Some(next) = page["nextUri"].as_str() else { return Some(rows.join("\n")) };
            response = agent.get(next).header("X-Trino-User", "bench").call().unwrap();
        }
    }
}
