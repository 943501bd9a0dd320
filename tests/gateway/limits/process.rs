//! What the gateway takes from the kernel: ports, a queue of connections, and open files.

use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

use super::*;

#[tokio::test]
async fn connections_wait_for_a_stopped_gateway_and_are_all_served() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let allowed: usize = std::fs::read_to_string("/proc/sys/net/core/somaxconn").unwrap().trim().parse().unwrap();
    let gateway = Gateway::start("").await;
    let connect = || send(gateway.address(), "GET /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n");
    kill_process(gateway.pid(), Signal::STOP).unwrap();
    let state = || std::fs::read_to_string(format!("/proc/{}/status", gateway.pid().as_raw_nonzero())).unwrap();
    eventually("it to stop", async || state().contains("(stopped)")).await;
    let mut sockets = Vec::new();
    // Linux takes one more than it is asked to.
    for _ in 0..=allowed.min(4096) {
        sockets.push(tokio::time::timeout(PATIENCE, connect()).await.expect("room in the queue"));
    }
    let mut surplus = Box::pin(connect());
    assert!(tokio::time::timeout(Duration::from_millis(300), &mut surplus).await.is_err());
    kill_process(gateway.pid(), Signal::CONT).unwrap();
    for socket in sockets.into_iter().chain([surplus.await]) {
        assert_has(&until_closed(socket).await, "HTTP/1.1 405");
    }
}

#[tokio::test]
async fn the_limit_on_open_files_is_raised() {
    let folder = folder_with("listen.address = '127.0.0.1:0'\nadmin.address = '127.0.0.1:0'");
    let mut command = tokio::process::Command::new("sh");
    command.args(["-c", r#"ulimit -Sn 100; exec "$0" serve"#, env!("CARGO_BIN_EXE_portico")]);
    command.current_dir(&folder).env("XDG_STATE_HOME", folder.path()).stderr(std::process::Stdio::null());
    let gateway = command.kill_on_drop(true).spawn().unwrap();
    let raised = getrlimit(Resource::Nofile).maximum.unwrap().min(1 << 20);
    let files = || {
        let limits = std::fs::read_to_string(format!("/proc/{}/limits", gateway.id().unwrap())).unwrap();
        limits.split("Max open files").nth(1).unwrap().split_whitespace().next().unwrap().parse()
    };
    eventually("it to start", async || folder.path().join("portico").exists()).await;
    assert_eq!(files(), Ok(raised));
}

#[tokio::test]
async fn a_port_that_is_taken_is_named_before_any_upstream_is_reached() {
    let (upstream, taken) = (Mock::start(Era::Strict, &[]).await, std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = format!("listen.address = '127.0.0.1:0'\nadmin.address = '{}'", taken.local_addr().unwrap());
    let folder = folder_with(&(ports + &upstream.table("up")));
    let output = portico(folder.path(), &["serve"], "").await;
    assert_has(&output.stderr, "admin.address: cannot listen on");
    assert_eq!((output.code, upstream.state().connections), (1, 0));
}
