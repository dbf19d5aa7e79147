//! Client programs, as `tests/run` has found them.

use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::{Gateway, PASSWORD, PATIENCE, patiently};

/// One of PostgreSQL's.
pub fn program(name: &str) -> Command {
    Command::new(format!("{}/{name}", std::env::var("PG_BIN").expect("run the tests with tests/run")))
}

pub fn psql(gateway: &Gateway) -> Command {
    psql_at(&gateway.url())
}

pub fn psql_at(url: &str) -> Command {
    let mut command = program("psql");
    command.args([url, "-X", "-v", "ON_ERROR_STOP=1"]);
    command
}

/// Runs a Java source file, with the gateway's JDBC URL as its argument.
pub fn java(file: &str, gateway: &Gateway) -> Command {
    let url = format!("jdbc:postgresql://127.0.0.1:{}/fedgate?user=admin&password={PASSWORD}", gateway.port);
    let mut command = Command::new("java");
    command.args(["-cp", &std::env::var("PGJDBC_JAR").expect("run the tests with tests/run"), file, &url]);
    command
}

/// What a program that must succeed prints.
pub async fn output(command: &mut Command) -> String {
    let output = patiently(command.kill_on_drop(true).output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What a program that must fail, and not crash, prints as its reason.
pub async fn refusal(command: &mut Command) -> String {
    let output = patiently(command.kill_on_drop(true).output()).await.unwrap();
    assert!(matches!(output.status.code(), Some(1..=3)), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// psql on a terminal, at which keys are typed as a user would.
pub struct Terminal {
    script: Child,
    /// What has been shown since the last text that was waited for.
    unread: Vec<u8>,
}

impl Terminal {
    pub async fn psql(url: &str) -> Self {
        let psql = format!("exec \"$PG_BIN/psql\" -X -P pager=off -v VERBOSITY=verbose '{url}'");
        let mut script = Command::new("script");
        script.args(["-qec", &psql, "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        script.envs([("SHELL", "/bin/sh"), ("TERM", "dumb"), ("PSQL_HISTORY", "/dev/null")]);
        let mut terminal = Self { script: script.kill_on_drop(true).spawn().unwrap(), unread: Vec::new() };
        terminal.press("", "fedgate=# ").await;
        terminal
    }

    /// Waits until the keys have made it show that text.
    pub async fn press(&mut self, keys: &str, text: &str) {
        self.script.stdin.as_mut().unwrap().write_all(keys.as_bytes()).await.unwrap();
        loop {
            if let Some(place) = self.unread.windows(text.len().max(1)).position(|own| own.starts_with(text.as_bytes()))
            {
                return drop(self.unread.drain(..place + text.len()));
            }
            let reading = self.script.stdout.as_mut().unwrap().read_buf(&mut self.unread);
            let read = tokio::time::timeout(PATIENCE, reading).await;
            assert!(matches!(read, Ok(Ok(1..))), "no {text:?} in {:?}", String::from_utf8_lossy(&self.unread));
        }
    }
}
