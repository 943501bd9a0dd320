//! Runs the binary, under a hard cap on memory.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Client, Value, eventually, memory};

pub struct Gateway {
    pub folder: Arc<TempDir>,
    pub url: String,
    pub admin: String,
    child: Child,
    log: Arc<Mutex<String>>,
    listen: String,
}

type Environment<'a> = &'a [(&'a str, &'a str)];

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn command(folder: &Path) -> Command {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut command = Command::new(env!("CARGO_BIN_EXE_portico"));
    command
        .current_dir(folder)
        .env("XDG_STATE_HOME", folder)
        .env("HOME", folder)
        .envs(memory::ON_DEMAND)
        .env("GATEWAY_SECRET", "gateway-only-secret");
    command
}

pub async fn portico(folder: &Path, arguments: &[&str], input: &str) -> Output {
    let mut command = command(folder);
    command.args(arguments);
    run(command, input).await
}

/// Runs one command to its end.
pub async fn run(mut command: Command, input: &str) -> Output {
    let input = input.to_owned();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let run = move || {
        let mut child = command.spawn().unwrap();
        memory::cap(Pid::from_child(&child));
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    };
    let output = tokio::task::spawn_blocking(run).await.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Output { code: output.status.code().unwrap(), stdout, stderr }
}

impl Gateway {
    /// Serves plain HTTP. `tables` is the rest of the configuration.
    pub async fn start(tables: &str) -> Self {
        Self::start_with("tls = false", tables, &[]).await
    }

    /// `listen` holds the lines of `[listen]`, and `files` are written beside the configuration.
    pub async fn start_with(listen: &str, tables: &str, files: &[(&str, &str)]) -> Self {
        Self::start_in(&[], listen, tables, files).await
    }

    pub async fn start_in(environment: Environment<'_>, listen: &str, tables: &str, files: &[(&str, &str)]) -> Self {
        let folder = Arc::new(TempDir::new().unwrap());
        std::fs::create_dir(folder.path().join("state")).unwrap();
        files.iter().for_each(|(name, content)| std::fs::write(folder.path().join(name), content).unwrap());
        write_config(folder.path(), listen, tables);
        Self::run(folder, listen.into(), environment).await
    }

    async fn run(folder: Arc<TempDir>, listen: String, environment: Environment<'_>) -> Self {
        let mut child = command(folder.path())
            .envs(environment.iter().copied())
            .arg("serve")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        memory::cap(Pid::from_child(&child));
        let (stderr, log) = (child.stderr.take().unwrap(), Arc::<Mutex<String>>::default());
        let lines = log.clone();
        std::thread::spawn(move || {
            BufReader::new(stderr).lines().map_while(Result::ok).for_each(|line| *lines.lock() += &(line + "\n"))
        });
        let mut gateway = Self { folder, url: String::new(), admin: String::new(), child, log, listen };
        eventually("the gateway to be ready", async || {
            assert!(!gateway.log().contains("portico: "), "it did not start");
            gateway.log().contains(r#""message":"ready""#)
        })
        .await;
        let log = gateway.log();
        let listening: Value =
            serde_json::from_str(log.lines().find(|line| line.contains("listening")).unwrap()).unwrap();
        [gateway.url, gateway.admin] = ["url", "admin"].map(|key| listening[key].as_str().unwrap().into());
        gateway
    }

    /// Stops the gateway, and starts another on the same configuration and state.
    pub async fn restart(mut self) -> Self {
        assert_eq!(self.stop(Signal::TERM).await, Some(0));
        Self::run(self.folder.clone(), self.listen.clone(), &[]).await
    }

    pub async fn stop(&mut self, signal: Signal) -> Option<i32> {
        kill_process(self.pid(), signal).unwrap();
        eventually("the gateway to exit", async || self.has_exited()).await;
        self.child.wait().unwrap().code()
    }

    /// Returns once the new configuration has been taken up or refused.
    pub async fn reload(&self, tables: &str) {
        let before = self.metric("portico_reloads_total", &[]).await;
        write_config(self.folder.path(), &self.listen, tables);
        eventually("a reload", async || self.metric("portico_reloads_total", &[]).await > before).await;
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn address(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    pub fn log(&self) -> String {
        self.log.lock().clone()
    }

    /// Trusts the gateway's local CA, if it has one.
    pub fn http(&self) -> reqwest::ClientBuilder {
        let roots = std::fs::read(self.path("state/ca.pem")).map(|pem| reqwest::Certificate::from_pem(&pem).unwrap());
        reqwest::Client::builder().no_proxy().tls_certs_only(roots)
    }

    pub fn stateless(&self) -> Client {
        Client::new(self.http().build().unwrap(), &self.url)
    }

    pub async fn session(&self) -> Client {
        self.stateless().initialize("2025-11-25").await
    }

    /// One client of each era.
    pub async fn clients(&self) -> [Client; 2] {
        [self.stateless(), self.session().await]
    }

    pub async fn get_admin(&self, path: &str) -> reqwest::Response {
        self.http().build().unwrap().get(format!("{}{path}", self.admin)).send().await.unwrap()
    }

    pub async fn metrics(&self) -> String {
        self.get_admin("/metrics").await.text().await.unwrap()
    }

    /// The sum over the series that have all of `labels`.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let is_wanted = |line: &&str| {
            line.split(['{', ' ']).next() == Some(name)
                && labels.iter().all(|(key, value)| line.contains(&format!("{key}=\"{value}\"")))
        };
        self.metrics()
            .await
            .lines()
            .filter(is_wanted)
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    pub async fn await_metric(&self, name: &str, labels: &[(&str, &str)], expected: f64) {
        eventually(&format!("{name} {labels:?} to be {expected}"), async || {
            self.metric(name, labels).await == expected
        })
        .await;
    }
}

fn write_config(folder: &Path, listen: &str, tables: &str) {
    let text = format!(
        "state_dir = 'state'\n[listen]\naddress = '127.0.0.1:0'\n{listen}\n[admin]\naddress = '127.0.0.1:0'\n{tables}"
    );
    std::fs::write(folder.join("gateway.toml"), text).unwrap();
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- the gateway's log ---\n{}", self.log());
        } else {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}
