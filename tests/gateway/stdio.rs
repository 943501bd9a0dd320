//! stdio on both sides: `portico stdio` is the child process of another gateway.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

/// Prints a banner, leaves a grandchild behind, and notes its environment and both process ids.
const SERVER: &str = r#"echo "Starting up"; echo "using $TOKEN" >&2; env > environment
sleep 600 >/dev/null 2>&1 & echo $$ $! >> pids
exec "$0" stdio --config inner.toml"#;

async fn start(upstream: &Mock, settings: &str) -> Gateway {
    let child = format!(
        "[upstreams.io]\ncommand = ['sh', '-c', '''{SERVER}''', '{}']\nenv = {{ TOKEN = 'childs-own-secret', {} }}\n{settings}",
        env!("CARGO_BIN_EXE_portico"),
        memory::ON_DEMAND.map(|(name, value)| format!("{name} = '{value}'")).join(", ")
    );
    Gateway::start_with("tls = false", &child, &[("inner.toml", &(upstream.table("inner") + "prefix = ''"))]).await
}

fn pids(gateway: &Gateway) -> Vec<i32> {
    std::fs::read_to_string(gateway.path("pids")).unwrap().split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

fn is_running(pid: &i32) -> bool {
    let is_zombie = std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    test_kill_process(Pid::from_raw(*pid).unwrap()).is_ok() && !is_zombie
}

#[tokio::test]
async fn a_child_of_either_era_serves_clients_of_either_era() {
    for (settings, processes) in [("", 1.0), ("protocol = '2025-11-25'", 3.0)] {
        let upstream = Mock::start(Era::Strict, &["ask", "chatter", "hang"]).await;
        upstream.state().tools.push(json!({"name": "sql", "inputSchema": {"type": "object", "properties": {"a": {"type": "string", "x-mcp-header": "A"}}}}));
        let gateway = start(&upstream, settings).await;
        for (index, client) in gateway.clients().await.into_iter().enumerate() {
            let (reply, _) = client.converse("io_ask", json!({"method": "roots/list"}), json!({"roots": []})).await;
            assert_eq!(reply.text(), r#"{"roots":[]}"#);
            let (reply, _) = client.converse("io_chatter", json!({}), Value::Null).await;
            assert_eq!(reply.messages[0]["params"]["progressToken"], "p");
            client.with("mcp-param-a", "b").call("io_sql", json!({"a": "b"})).await.result();
            assert_eq!(upstream.calls().pop().unwrap().header("mcp-param-a"), "b");

            let hanging = client.begin("tools/call", json!({"name": "io_hang", "_meta": {"progressToken": 1}})).await;
            client.notify("notifications/cancelled", json!({"requestId": 7})).await;
            drop(hanging);
            eventually("the cancellation", async || upstream.streams(Seen::is_call).is_empty()).await;

            let mut stream = client.listen(&[]).await;
            upstream.add_tool(&format!("new{index}"));
            assert_eq!(stream.next().await.unwrap()["method"], "notifications/tools/list_changed");
        }
        assert_eq!(gateway.metric("portico_child_processes", &[]).await, processes);
    }
}

#[tokio::test]
async fn a_child_gets_no_secret_of_the_gateways_and_its_stderr_is_logged() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = start(&upstream, "").await;
    let environment = std::fs::read_to_string(gateway.path("environment")).unwrap();
    assert!(
        environment.contains("TOKEN=childs-own-secret")
            && environment.contains("PATH=")
            && !environment.contains("GATEWAY_SECRET")
    );
    assert_has(&gateway.log(), r#""line":"using <secret>""#);
}

#[tokio::test]
async fn a_child_that_dies_takes_its_group_along_and_is_restarted() {
    let upstream = Mock::start(Era::Strict, &["echo", "hang"]).await;
    let gateway = start(&upstream, "").await;
    let (client, first) = (gateway.stateless(), pids(&gateway));
    let hanging = client.begin("tools/call", json!({"name": "io_hang", "_meta": {"progressToken": 1}})).await;
    kill_process(Pid::from_raw(first[0]).unwrap(), Signal::KILL).unwrap();
    assert_has(hanging.finish().await.message(), "Upstream `io` exited");
    eventually("the group to end", async || !first.iter().any(is_running)).await;
    assert_eq!(client.call("io_echo", json!({})).await.text(), "echo");
    assert_eq!(upstream.calls().len(), 2);
}

#[tokio::test]
async fn children_end_with_the_gateway_however_that_ends() {
    for signal in [Signal::TERM, Signal::KILL] {
        let upstream = Mock::start(Era::Strict, &["echo"]).await;
        let mut gateway = start(&upstream, "").await;
        assert!(pids(&gateway).iter().all(is_running));
        gateway.stop(signal).await;
        eventually("the group to end", async || !pids(&gateway).iter().any(is_running)).await;
    }
}

#[tokio::test]
async fn a_child_that_keeps_exiting_is_started_less_and_less_often() {
    let gateway = Gateway::start("[upstreams.io]\ncommand = ['sh', '-c', 'echo $$ >> pids; exit 3']").await;
    for _ in 0..100 {
        assert_has(gateway.stateless().call("io_x", json!({})).await.message(), "Upstream `io`");
    }
    assert!(pids(&gateway).len() < 20);
}

#[tokio::test]
async fn piped_requests_are_all_answered_before_exit_under_the_callers_policy() {
    let upstream = Mock::start(Era::Strict, &["echo", "wipe"]).await;
    let config = upstream.table("up")
        + "[[auth.keys]]\nname = 'ci'\nkey = 'k'\n[[policy]]\nwho = ['key:ci']\nallow = ['up_echo']";
    let folder = folder_with(&config);
    let call = |name| stateless_body("tools/call", json!({"name": name}), &json!({}));
    let input = format!("{}\r\n\nnonsense\n{}", call("up_echo"), call("up_wipe"));
    let output = portico(folder.path(), &["stdio", "--as", "key:ci"], &input).await;
    let mut codes: Vec<_> = output
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["error"]["code"].as_i64())
        .collect();
    codes.sort();
    assert_eq!((output.code, codes), (0, vec![None, Some(-32700), Some(-32602)]));
}

#[tokio::test]
async fn a_reply_behind_a_stray_print_is_read_and_an_unreadable_one_fails_its_call() {
    // It ignores what it does not know, `server/discover` included.
    let script = &shell_server(
        r#"*batch*) echo "[$start"'{"content":[{"text":"batched"}]}}]' ;;
        *nan*) echo "$start"'{"content":[],"n":NaN}}' ;;
        *tools/call*) echo "working...$start"'{"content":[{"text":"done"}]}}' ;;"#,
    );
    let gateway =
        Gateway::start_with("tls = false", "[upstreams.io]\ncommand = ['sh', 'server']", &[("server", script)]).await;
    assert_eq!(gateway.stateless().call("io_echo", json!({})).await.text(), "done");
    assert_eq!(gateway.stateless().call("io_echo", json!({"batch": 1})).await.text(), "batched");
    assert_has(gateway.stateless().call("io_echo", json!({"nan": 1})).await.message(), "sent an invalid message");
}

#[tokio::test]
async fn a_question_that_is_open_when_input_ends_does_not_keep_the_process() {
    let upstream = Mock::start(Era::Strict, &["ask"]).await;
    let folder = folder_with(&upstream.table("up"));
    let greeting = json!({"protocolVersion": "2025-11-25", "capabilities": {"roots": {}}});
    let call = json!({"name": "up_ask", "arguments": {"method": "roots/list"}});
    let input = [("initialize", greeting), ("tools/call", call)].map(|(method, params)| {
        json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).to_string()
    });
    let output = tokio::time::timeout(PATIENCE, portico(folder.path(), &["stdio"], &input.join("\n"))).await.unwrap();
    assert_has(output.stdout.lines().last().unwrap(), r#""id":"tools/call","error""#);
}

/// `portico stdio` on a view, with its input left open.
struct Piped {
    child: tokio::process::Child,
    lines: tokio::io::Lines<BufReader<tokio::process::ChildStdout>>,
}

impl Piped {
    fn start(folder: &std::path::Path, view: &str) -> Self {
        let mut command = tokio::process::Command::from(command(folder));
        command.args(["stdio", "--view", view]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        memory::cap(Pid::from_raw(child.id().unwrap() as i32).unwrap());
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn next(&mut self) -> String {
        tokio::time::timeout(PATIENCE, self.lines.next_line()).await.unwrap().unwrap().unwrap()
    }
}

#[tokio::test]
async fn a_client_on_stdio_is_told_when_its_subscription_is_dropped() {
    let (upstream, folder) = (Mock::start(Era::Strict, &["echo"]).await, tempfile::tempdir().unwrap());
    let config = folder.path().join("gateway.toml");
    std::fs::write(&config, upstream.table("up") + "[views.mine]").unwrap();
    let mut client = Piped::start(folder.path(), "mine");
    client
        .send(stateless_body("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}), &json!({})))
        .await;
    assert_has(&client.next().await, "acknowledged");
    std::fs::write(&config, upstream.table("up")).unwrap();
    loop {
        let line = client.next().await;
        if !line.contains("list_changed") {
            break assert_has(&line, r#""notifications/cancelled","params":{"requestId":7}"#);
        }
    }
}

#[tokio::test]
async fn a_sessions_stream_on_stdio_is_opened_again_after_it_fell_behind() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let folder = folder_with(&(upstream.table("up") + "[views.mine]"));
    let mut client = Piped::start(folder.path(), "mine");
    client.send(json!({"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}})).await;
    client.send(json!({"method": "notifications/initialized"})).await;
    client.send(json!({"id": 2, "method": "resources/subscribe", "params": {"uri": "a://b"}})).await;
    while !client.next().await.contains(r#""id":2,"result""#) {}
    let update =
        |text: &str| upstream.announce("notifications/resources/updated", json!({"uri": "a://b", "text": text}));
    let feeds =
        || upstream.seen("subscriptions/listen").iter().filter(|seen| seen.json.to_string().contains("a://b")).count();

    // Each burst is more than may wait. Once the stream has been closed for that, only a new one subscribes again.
    eventually("a second subscription", async || {
        (0..3000).for_each(|_| update("burst"));
        tokio::time::sleep(Duration::from_secs(1)).await;
        while tokio::time::timeout(Duration::from_millis(500), client.next()).await.is_ok() {}
        feeds() > 1
    })
    .await;
    eventually("a later update", async || {
        update("afterwards");
        let line = tokio::time::timeout(Duration::from_secs(1), client.next()).await;
        line.is_ok_and(|line| line.contains("afterwards"))
    })
    .await;
}

#[tokio::test]
async fn a_client_on_stdio_that_reads_nothing_is_made_to_wait_and_loses_no_answer() {
    const REQUESTS: usize = 10_000;
    let folder = folder_with("[caps]\nrequests = 10\n[views.mine]");
    let mut client = Piped::start(folder.path(), "mine");
    client.send(json!({"id": "started", "method": "ping"})).await;
    client.next().await;
    let (mut input, (progress, mut sent)) = (client.child.stdin.take().unwrap(), tokio::sync::watch::channel(0));
    tokio::spawn(async move {
        for id in 0..REQUESTS {
            let ping = json!({"jsonrpc": "2.0", "id": id, "method": "ping", "params": {"a": "x".repeat(500)}});
            input.write_all(format!("{ping}\n").as_bytes()).await.unwrap();
            progress.send_replace(id + 1);
        }
    });
    while tokio::time::timeout(Duration::from_secs(1), sent.changed()).await.is_ok_and(|open| open.is_ok()) {}
    assert!(*sent.borrow() < REQUESTS);
    let mut answered = std::collections::BTreeSet::new();
    for _ in 0..REQUESTS {
        assert!(answered.insert(client.next().await.parse::<Value>().unwrap()["id"].as_u64().unwrap()));
    }
}

#[tokio::test]
async fn the_first_list_on_stdio_waits_for_replicas_that_are_being_looked_up() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let table = |number| upstream.table(&format!("u{number}")).replace("127.0.0.1", "localhost") + "replicas = 'dns'";
    let folder = folder_with(&(0..20).map(table).collect::<String>());
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let output = portico(folder.path(), &["stdio"], &format!("{list}\n")).await;
    assert_eq!(output.stdout.matches("_echo").count(), 20);
}
