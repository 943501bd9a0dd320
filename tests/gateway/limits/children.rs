//! What a stdio server may write, and how it is ended.

use rustix::process::{Pid, test_kill_process};

use super::*;

/// Its tool answers with a line of `size` bytes, or on `leave` exits and leaves its output open.
const CASES: &str = r#"*'"leave"'*) sleep 60 & exit ;;
    *'"size"'*) size=${line#*'"size":'}; printf "%${size%%\}*}s\n" "$start"'{"content":[]}}' ;;
    *tools/call*) echo "$start"'{"content":[{"text":"echo"}]}}' ;;"#;

/// `script`, with a server in place of the word `SERVE`.
pub fn server_with(script: &str) -> String {
    script.replace("SERVE", &format!("echo $$ >> pids\n{}", shell_server(CASES)))
}

pub async fn start_child(script: &str, rest: &str) -> Gateway {
    let table = format!("[upstreams.up]\ncommand = ['sh', 'server']\nprotocol = '2025-11-25'\n{rest}");
    Gateway::start_with("tls = false", &table, &[("server", &server_with(script))]).await
}

pub fn newest_child(gateway: &Gateway) -> Pid {
    let pids = std::fs::read_to_string(gateway.path("pids")).unwrap();
    Pid::from_raw(pids.lines().last().unwrap().parse().unwrap()).unwrap()
}

#[tokio::test]
async fn a_child_whose_message_is_too_large_is_ended_and_another_takes_over() {
    let gateway = start_child("SERVE", "[caps]\nresponse_bytes = '64KiB'").await;
    let client = gateway.stateless();
    client.call("up_echo", json!({"size": 64 * KIB})).await.result();
    let child = newest_child(&gateway);
    assert_has(client.call("up_echo", json!({"size": 64 * KIB + 1})).await.message(), "caps.response_bytes");
    assert!(test_kill_process(child).is_err());
    assert_serves(&client).await;
}

#[tokio::test]
async fn a_call_fails_when_its_child_exits_even_if_the_output_stays_open() {
    let gateway = start_child("SERVE", "").await;
    assert_has(gateway.stateless().call("up_echo", json!({"leave": true})).await.message(), "Upstream `up` exited");
    assert_serves(&gateway.stateless()).await;
}

#[tokio::test]
async fn a_long_line_on_stderr_is_logged_in_pieces() {
    let gateway = start_child(&format!("echo {} >&2\nSERVE", filler(16 * KIB + 1)), "").await;
    let pieces =
        || logged(&gateway, "stderr").iter().map(|line| line["line"].as_str().unwrap().len()).collect::<Vec<_>>();
    eventually("the pieces", async || pieces() == [8 * KIB, 8 * KIB, 1]).await;
    assert_serves(&gateway.stateless()).await;
}

#[tokio::test]
async fn a_secret_is_masked_across_pieces_and_lines() {
    let env = r#"env = { USER = "own-name", URL = "own-name:é-word", KEY = "first half\nsecond half" }"#;
    // The piece ends within the shorter secret, within a letter, and just after the longer one.
    for length in [5, 10, 16].map(|taken| 8 * KIB - taken) {
        let gateway = start_child(&format!("echo \"{}$URL $KEY\" >&2\nSERVE", filler(length)), env).await;
        let log = || logged(&gateway, "stderr").iter().map(|line| line["line"].as_str().unwrap()).collect::<String>();
        eventually("both lines", async || log() == filler(length) + "<secret> <secret><secret>").await;
    }
}

#[tokio::test]
async fn of_calls_that_time_out_while_a_child_reads_nothing_only_a_few_are_kept_for_it() {
    let server = shell_server(
        r#"*'"stall"'*) echo > stalled; until test -e go; do sleep 0.1; done ;;
        *'"last"'*) echo "$start"'{"content":[]}}' ;;
        *tools/call*) echo >> calls ;;"#,
    );
    let table = "[upstreams.up]\ncommand = ['sh', 'server']\nprotocol = '2025-11-25'\ntimeouts.call = '3s'";
    let gateway = Gateway::start_with("tls = false", table, &[("server", &server)]).await;
    let client = gateway.stateless();
    client.call("up_echo", json!({"stall": true})).await.refusal();
    assert!(gateway.path("stalled").exists());
    let calls = (0..400).map(|_| client.call("up_echo", json!({"text": filler(4 * KIB)})));
    futures_util::future::join_all(calls).await.iter().for_each(|reply| assert_has(reply.message(), "timeouts.call"));
    std::fs::write(gateway.path("go"), "").unwrap();
    eventually("it to catch up", async || client.call("up_echo", json!({"last": true})).await.raw.contains("content"))
        .await;
    // Beside the 64, some were in the pipe or on their way into it.
    assert!((64..200).contains(&std::fs::read(gateway.path("calls")).unwrap().len()));
}
