//! What all runs share: a scratch folder, keys and the upstream.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::{env, process};

use crate::client::Client;
use crate::machine::Machine;
use crate::process::{Process, pinned};
use crate::{Result, credentials};

pub struct Rig {
    pub machine: Machine,
    pub client: Client,
    pub token: String,
    pub upstream_port: u16,
    pub upstream_tls_port: u16,
    pub upstream: Process,
    pub identity: String,
    folder: Scratch,
}

struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl Rig {
    pub fn start() -> Result<Self> {
        let machine = Machine::inspect()?;
        machine.join_load()?;
        let path = env::temp_dir().join(format!("portico-bench-{}", process::id()));
        DirBuilder::new().mode(0o700).create(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        let folder = Scratch(path);
        let identity = credentials::certificate(&folder.0)?;
        let client = Client::trusting(&identity, 0)?;
        let token = credentials::token(&folder.0)?;

        let mut command = pinned(machine.load_core, env::current_exe()?);
        let mut upstream =
            Process::spawn(command.arg("--http-upstream").arg(&folder.0), folder.0.join("upstream.log"))?;
        let [upstream_port, upstream_tls_port] = upstream.printed_ports()?;
        Ok(Self { machine, client, token, upstream_port, upstream_tls_port, upstream, identity, folder })
    }

    /// A client that keeps its connection.
    pub fn lasting_client(&self) -> Result<Client> {
        Client::trusting(&self.identity, 1)
    }

    pub fn upstream_url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.upstream_port)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.0.join(name)
    }

    pub fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        fs::write(self.path(name), content)?;
        Ok(self.path(name))
    }
}
