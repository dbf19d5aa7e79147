//! A gateway process in a directory of its own.

use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Client, PASSWORD, Source, patiently, postgres, until};

pub struct Gateway {
    process: Option<Child>,
    pub dir: TempDir,
    pub port: u16,
    settings: Vec<(String, String)>,
}

impl Gateway {
    /// A directory in which no gateway has started yet.
    pub fn unstarted() -> Self {
        Self { process: None, dir: tempfile::tempdir().unwrap(), port: 0, settings: Vec::new() }
    }

    /// A running gateway and its admin's connection.
    pub async fn new() -> (Self, Client) {
        Self::with(&[]).await
    }

    /// The same, with these `FEDGATE_*` variables.
    pub async fn with(settings: &[(&str, &str)]) -> (Self, Client) {
        let mut gateway = Self::unstarted();
        gateway.settings =
            settings.iter().map(|(name, value)| (format!("FEDGATE_{name}"), value.to_string())).collect();
        let client = gateway.start().await;
        (gateway, client)
    }

    /// The binary, set to take a free port.
    pub fn command(&self, subcommand: &str) -> Command {
        self.command_of(env!("CARGO_BIN_EXE_fedgate").as_ref(), subcommand)
    }

    /// The same for another build of the gateway.
    pub fn command_of(&self, program: &Path, subcommand: &str) -> Command {
        let mut command = Command::new(program);
        command.arg(subcommand).current_dir(self.dir.path()).kill_on_drop(true).stdin(Stdio::null());
        command.env_clear().env("LOCPATH", postgres::locales()).envs(self.settings.clone());
        // Where the drivers of a user without rights find the libraries that they need.
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.envs([
            ("FEDGATE_LISTEN", "127.0.0.1:0"),
            ("FEDGATE_DATA_DIR", "data"),
            ("FEDGATE_ADMIN_PASSWORD", PASSWORD),
        ]);
        command
    }

    pub async fn start(&mut self) -> Client {
        self.serve(&mut self.command("serve")).await;
        self.connect().await
    }

    /// Starts a `serve` command that has other flags or variables than usual.
    pub async fn serve(&mut self, command: &mut Command) {
        self.launch(command, "listening on 127.0.0.1:").await;
    }

    /// Starts the command, and waits until its output has `mark` and a port.
    pub async fn launch(&mut self, command: &mut Command, mark: &str) {
        let log = std::fs::File::create(self.path("log")).unwrap();
        let mut process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let port = || self.announced(mark);
        until("listening", async || {
            assert!(process.try_wait().unwrap().is_none(), "the gateway ended:\n{}", self.log());
            port().is_some()
        })
        .await;
        (self.port, self.process) = (port().unwrap(), Some(process));
    }

    /// Sends a signal and waits for the end.
    pub async fn stop(&mut self, signal: &str) -> ExitStatus {
        let mut process = self.process.take().unwrap();
        let kill = format!("kill -{signal} {}", process.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
        patiently(process.wait()).await.unwrap()
    }

    /// The port that follows `mark` in its output.
    pub fn announced(&self, mark: &str) -> Option<u16> {
        self.log().split_once(mark)?.1.split_once(|c: char| !c.is_ascii_digit())?.0.parse().ok()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id().unwrap()
    }

    /// Ends it, and puts a new one in its place that has restored its dump.
    pub async fn move_by_dump(&mut self) -> Client {
        let dump = super::output(self.command("dump").arg("--with-passwords")).await;
        *self = Self::unstarted();
        std::fs::write(self.path("dump.sql"), &dump).unwrap();
        self.serve(self.command("serve").args(["--init", "dump.sql"])).await;
        assert_eq!(super::output(self.command("dump").arg("--with-passwords")).await, dump);
        self.connect().await
    }

    pub async fn connect(&self) -> Client {
        self.connect_as("admin").await
    }

    pub async fn connect_as(&self, user: &str) -> Client {
        Client::connect(self.port, "fedgate", user, PASSWORD).await.unwrap()
    }

    /// Creates a user, and connects as them.
    pub async fn add_user(&self, name: &str) -> Client {
        self.connect().await.run(&format!("CREATE USER {name} PASSWORD '{PASSWORD}'")).await;
        self.connect_as(name).await
    }

    pub fn url(&self) -> String {
        format!("postgresql://admin:{PASSWORD}@127.0.0.1:{}/fedgate", self.port)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap()
    }

    /// The most memory that it has had at once, but for its program file.
    pub fn peak_megabytes(&self) -> u64 {
        self.kilobytes("VmHWM:").saturating_sub(self.kilobytes("RssFile:")) / 1024
    }

    /// A figure of its memory, by the name that Linux has for it.
    pub fn kilobytes(&self, name: &str) -> u64 {
        self.process_file("status").split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Waits until it has used a tenth of a second of processor time.
    pub async fn until_computing(&self) {
        let before = self.processor_ticks();
        until("computing", async || self.processor_ticks() >= before + 10).await;
    }

    /// Waits until none of its threads is running or ready to, several times in a row.
    pub async fn until_resting(&self) {
        let (threads, mut rested) = (format!("/proc/{}/task", self.pid()), 0);
        until("resting", async || {
            let mut states = std::fs::read_dir(&threads).unwrap().flatten().map(|thread| thread.path().join("stat"));
            let runs = states.any(|state| std::fs::read_to_string(state).is_ok_and(|state| state.contains(") R ")));
            rested = if runs { 0 } else { rested + 1 };
            rested == 4
        })
        .await;
    }

    /// In hundredths of a second.
    fn processor_ticks(&self) -> u64 {
        self.process_file("stat").split_whitespace().nth(13).unwrap().parse().unwrap()
    }

    fn process_file(&self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.pid())).unwrap()
    }

    /// Defines a server for the source. `options` is empty or starts with a comma.
    pub async fn add_server(&self, name: &str, source: &Source, options: &str) {
        self.connect().await.run(&source.definition(name, options)).await;
    }

    /// Defines a server, and imports its tables into a schema of the same name.
    pub async fn attach(&self, name: &str, source: &Source, options: &str) {
        self.add_server(name, source, options).await;
        self.connect()
            .await
            .run(&format!("CREATE SCHEMA {name}; IMPORT FOREIGN SCHEMA public FROM SERVER {name} INTO {name}"))
            .await;
    }

    /// The same for a new SQLite file. Returns a direct connection to it.
    pub async fn attach_sqlite(&self, name: &str, script: &str, options: &str) -> rusqlite::Connection {
        let file = rusqlite::Connection::open(self.path(&format!("{name}.db"))).unwrap();
        file.execute_batch(script).unwrap();
        let sql = format!(
            "CREATE SERVER {name} WRAPPER sqlite OPTIONS (PATH '{name}.db'{options});
             CREATE SCHEMA {name}; IMPORT FOREIGN SCHEMA main FROM SERVER {name} INTO {name}"
        );
        self.connect().await.run(&sql).await;
        file
    }
}
