//! Client programs, as `tests/run` has found them.

use tokio::process::Command;

use super::{Gateway, PASSWORD, patiently};

pub fn psql(gateway: &Gateway) -> Command {
    let mut command = Command::new(std::env::var("PG_BIN").unwrap() + "/psql");
    command.args([&gateway.url(), "-X", "-v", "ON_ERROR_STOP=1"]);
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
