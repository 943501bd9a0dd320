//! Child processes: pinned to a core, measured through /proc, and ended on drop.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Result, machine};

/// Short, since start-up, reloads and commands are timed by polling.
const POLL: Duration = Duration::from_millis(5);
const START_WITHIN: Duration = Duration::from_secs(60);
/// The unit of times in /proc, whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Process {
    child: Child,
    log: PathBuf,
}

/// Both wrappers `exec`, so the child's id is the program's. The kernel ends it even if the benchmark is killed.
pub fn pinned(cores: impl ToString, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "taskset", "-c", &cores.to_string()]).arg(program);
    command
}

pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let mut ports = [0; N];
    // Held until all are chosen, so that they differ.
    let mut listeners = Vec::new();
    for port in &mut ports {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        *port = listener.local_addr()?.port();
        listeners.push(listener);
    }
    Ok(ports)
}

impl Process {
    pub fn spawn(command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        Ok(Self { child: command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?, log })
    }

    pub fn spawn_piped(command: &mut Command, log: PathBuf) -> Result<(Self, ChildStdin, ChildStdout)> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log)?).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("the process has no pipes")?;
        Ok((Self { child, log }, input, output))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn hang_up(&self) -> Result {
        Ok(kill_process(Pid::from_child(&self.child), Signal::HUP)?)
    }

    pub fn wait_until_ready(&mut self, is_ready: impl Fn(&Self) -> bool) -> Result {
        let start = Instant::now();
        while !is_ready(self) {
            if let Some(status) = self.child.try_wait()? {
                return Err(self.explain(format!("ended before it was ready, with {status}")).into());
            }
            self.pause(start, START_WITHIN)?;
        }
        Ok(())
    }

    /// Waits for a successful exit and returns the output.
    pub fn finish(mut self, limit: Duration) -> Result<String> {
        let start = Instant::now();
        loop {
            match self.child.try_wait()? {
                Some(status) if status.success() => return Ok(self.output()),
                Some(status) => return Err(self.explain(format!("ended with {status}")).into()),
                None => self.pause(start, limit)?,
            }
        }
    }

    fn pause(&self, start: Instant, limit: Duration) -> Result {
        if start.elapsed() > limit {
            return Err(self.explain(format!("gave up waiting after {limit:?}")).into());
        }
        std::thread::sleep(POLL);
        Ok(())
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    /// Adds the end of the process's log to a cause.
    pub fn explain(&self, cause: String) -> String {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        let name = self.log.file_stem().unwrap_or_default().display();
        let tail: String = lines[lines.len().saturating_sub(10)..].iter().map(|line| format!("\n  | {line}")).collect();
        format!("{name}: {cause}{tail}")
    }

    /// Waits for a process that prints its ports and nothing else.
    pub fn printed_ports<const N: usize>(&mut self) -> Result<[u16; N]> {
        let ports = |process: &Self| {
            let ports = process
                .output()
                .strip_suffix('\n')?
                .split(' ')
                .map(|port| port.parse().ok())
                .collect::<Option<Vec<_>>>();
            <[u16; N]>::try_from(ports?).ok()
        };
        self.wait_until_ready(|process| ports(process).is_some())?;
        Ok(ports(self).ok_or("the process named no port")?)
    }

    /// User and system time of all threads, ended ones included, but not of child processes.
    pub fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(format!("/proc/{}/stat", self.id()).into())
    }

    /// The threads that have each done a tenth of the work or more.
    pub fn busy_threads(&self) -> Result<usize> {
        let (total, threads) = (self.cpu_seconds()?, fs::read_dir(format!("/proc/{}/task", self.id()))?);
        let times = threads.filter_map(|thread| cpu_seconds(thread.ok()?.path().join("stat")).ok());
        Ok(times.filter(|seconds| *seconds >= total / 10.0).count())
    }

    pub fn peak_bytes(&self) -> Result<f64> {
        self.memory("VmHWM")
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        self.memory("VmRSS")
    }

    fn memory(&self, key: &str) -> Result<f64> {
        Ok(machine::kibibytes(&format!("{}/status", self.id()), key)? * 1024.0)
    }
}

fn cpu_seconds(stat: PathBuf) -> Result<f64> {
    let stat = fs::read_to_string(stat)?;
    let (_, after_name) = stat.rsplit_once(") ").ok_or("/proc/PID/stat has no name")?;
    let ticks = after_name.split(' ').skip(11).take(2).map(|field| Ok(field.parse::<f64>()?));
    Ok(ticks.sum::<Result<f64>>()? / TICKS_PER_SECOND)
}

impl Drop for Process {
    fn drop(&mut self) {
        // A build that is being profiled writes its counts when it exits by itself.
        if std::env::var_os("LLVM_PROFILE_FILE").is_some() && self.child.try_wait().is_ok_and(|exit| exit.is_none()) {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            for _ in (0..500).take_while(|_| self.child.try_wait().is_ok_and(|exit| exit.is_none())) {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        }
        // Portico's stdio children follow when their input closes.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
