//! The cap on memory that the binary runs under. Only Linux can set it on another process.

use rustix::process::{Pid, Resource};

/// From the start, and counting the 16 MiB or so of an idle gateway. Each child inherits one of its own.
const CAP: u64 = 128 << 20;

/// Without these, a gigabyte is taken at the start, which the cap could not touch, and a stack for each core.
pub const ON_DEMAND: [(&str, &str); 2] = [("MIMALLOC_ARENA_EAGER_COMMIT", "0"), ("TOKIO_WORKER_THREADS", "2")];

#[cfg(target_os = "linux")]
pub fn limit(pid: Pid, resource: Resource, most: u64) {
    let limit = rustix::process::Rlimit { current: Some(most), ..rustix::process::getrlimit(resource) };
    rustix::process::prlimit(Some(pid), resource, limit).unwrap();
}

#[cfg(not(target_os = "linux"))]
fn limit(_: Pid, _: Resource, _: u64) {}

pub fn cap(pid: Pid) {
    limit(pid, Resource::Core, 0);
    limit(pid, Resource::Data, CAP);
}

/// Moves the cap to `megabytes` more than the process has now.
#[cfg(target_os = "linux")]
pub fn leave(pid: Pid, megabytes: u64) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmData")).unwrap();
    let kilobytes: u64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
    limit(pid, Resource::Data, (kilobytes << 10) + (megabytes << 20));
}
