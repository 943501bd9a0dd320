//! The cores, programs and hardware at hand.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, process};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Result;

/// Each program with its Debian package.
const PROGRAMS: [(&str, &str); 5] = [
    ("nginx", "nginx"),
    ("wrk", "wrk"),
    ("h2load", "nghttp2-client"),
    ("taskset", "util-linux"),
    ("setpriv", "util-linux"),
];

pub struct Machine {
    pub proxy_core: usize,
    pub load_core: usize,
    pub description: String,
}

impl Machine {
    pub fn inspect() -> Result<Self> {
        let missing = PROGRAMS.iter().filter(|(name, _)| program(name).is_err());
        let (names, mut packages): (Vec<_>, Vec<_>) = missing.copied().unzip();
        packages.dedup();
        if !names.is_empty() {
            let (names, packages) = (names.join(", "), packages.join(" "));
            return Err(format!("cannot find {names}. On Debian: apt-get install {packages}").into());
        }

        let cores = cores()?;
        let [load_core, ref others @ ..] = cores[..] else { return Err("no core is available".into()) };
        // Two threads of one core would slow each other down.
        let is_apart = |core: &&usize| siblings(**core) != siblings(load_core);
        let proxy_core = *others.iter().find(is_apart).or(others.first()).ok_or("the benchmark needs two cores")?;

        let cpu = proc_field("cpuinfo", "model name").unwrap_or(env::consts::ARCH.into());
        let memory = kibibytes("meminfo", "MemTotal")? / f64::from(1 << 20);
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
        let nginx = String::from_utf8(Command::new(program("nginx")?).arg("-v").output()?.stderr)?;
        let nginx = nginx.trim().trim_start_matches("nginx version: ");
        let description = format!("{cpu}, {} cores, {memory:.0} GiB, Linux {}, {nginx}", cores.len(), kernel.trim());
        Ok(Self { proxy_core, load_core, description })
    }

    /// Readies this process to be a load itself: on the load's core, with all the descriptors that it may have.
    pub fn join_load(&self) -> Result {
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
        let (core, id) = (self.load_core.to_string(), process::id().to_string());
        let output = Command::new("taskset").args(["-pc", &core, &id]).output()?;
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
    }
}

pub fn program(name: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    // Debian keeps nginx off an ordinary user's PATH.
    let folders = env::split_paths(&path).chain(["/usr/sbin".into()]);
    Ok(folders.map(|folder| folder.join(name)).find(|file| file.is_file()).ok_or(format!("cannot find {name}"))?)
}

pub fn kibibytes(file: &str, key: &str) -> Result<f64> {
    Ok(proc_field(file, key)?.trim_end_matches(" kB").parse()?)
}

fn proc_field(file: &str, key: &str) -> Result<String> {
    let text = fs::read_to_string(format!("/proc/{file}"))?;
    let field = text.lines().filter_map(|line| line.split_once(':')).find(|(name, _)| name.trim() == key);
    Ok(field.ok_or(format!("/proc/{file} has no {key}"))?.1.trim().into())
}

fn cores() -> Result<Vec<usize>> {
    let mut cores = Vec::new();
    for range in proc_field("self/status", "Cpus_allowed_list")?.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<usize>()?..=last.parse()?);
    }
    Ok(cores)
}

fn siblings(core: usize) -> Option<String> {
    fs::read_to_string(format!("/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")).ok()
}
