use std::io::BufRead;

use futures_util::future::join_all;

use crate::support::*;

fn records(gateway: &Gateway, file: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(gateway.path(file)).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[tokio::test]
async fn every_request_is_recorded_without_its_content_and_rotation_is_followed() {
    let upstream = Mock::start(Era::Strict, &["echo", "wipe"]).await;
    let rest = "[audit]\nfile = 'audit'\n[[policy]]\nwho = ['*']\nallow = ['up_echo']";
    let mut gateway = Gateway::start(&(upstream.table("up") + KEYS + rest)).await;
    let [stateless, session] = clients_of(&gateway, "ada").await;
    eventually("the handshake's records", async || records(&gateway, "audit").len() == 2).await;
    std::fs::rename(gateway.path("audit"), gateway.path("audit.1")).unwrap();

    let traced = stateless
        .with("user-agent", "agent/1")
        .with("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    let reply = traced.call("up_echo", json!({"private": "argument"})).await;
    session.call("up_wipe", json!({})).await.refusal();
    session.call("a\"\n{forged}", json!({})).await.refusal();
    stateless.bearer("eve").call("up_echo", json!({})).await.refusal();
    gateway.stop(rustix::process::Signal::TERM).await;

    let all = records(&gateway, "audit");
    let summary: Vec<_> = all
        .iter()
        .map(|record| json!(["caller", "client", "upstream", "tool", "decision", "outcome"].map(|key| &record[key])))
        .collect();
    let expected = json!([
        ["key:ada", "agent/1", "up", "up_echo", "allow", "ok"],
        ["key:ada", "tester", "up", "up_wipe", "deny", "denied"],
        ["key:ada", "tester", null, "a\"\n{forged}", "refuse", "unknown"],
        [null, null, null, null, "deny", "unauthenticated"],
    ]);
    assert_eq!(json!(summary), expected);
    assert_eq!(
        (&all[0]["trace_id"], &all[0]["response_bytes"]),
        (&json!("0af7651916cd43dd8448eb211c80319c"), &json!(reply.raw.len()))
    );
    assert_eq!(all[0]["request_bytes"], upstream.calls()[0].raw.len());
    assert!(humantime::parse_rfc3339(all[0]["time"].as_str().unwrap()).is_ok() && all[0]["duration_us"].is_u64());
    assert!(!json!(all).to_string().contains("argument"));
}

#[tokio::test]
async fn a_sink_that_cannot_keep_up_refuses_requests_and_accounts_for_every_record() {
    let folder = tempfile::tempdir().unwrap();
    let (pipe, stalled) = stalled_pipe(&folder);
    let gateway = Gateway::start(&format!("[audit]\nfile = '{}'", pipe.display())).await;

    // Control characters take six bytes each in JSON, which fills the backlog sooner.
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "\u{1}".repeat(512)}});
    let (client, batch, mut expected) = (gateway.stateless(), json!(vec![call; 100]).to_string(), 0);
    while client.post(&batch).await.status == 200 {
        expected += 100;
        assert!(expected < 20_000, "the backlog has no limit");
    }
    let refusals = join_all((0..4).map(|_| client.post(&batch))).await;
    assert_has(refusals[0].message(), "audit log cannot keep up");
    assert_eq!(gateway.metric("portico_audit_dropped_total", &[]).await, 5.0);

    let drain = move || {
        let mut lines = std::io::BufReader::new(stalled).lines().map(Result::unwrap);
        (lines.by_ref().take(expected).filter(|line| line.contains("tools/call")).count(), lines)
    };
    let (written, _still_open) = tokio::task::spawn_blocking(drain).await.unwrap();
    assert!(written >= expected - 1);
    eventually("requests to be served again", async || client.greet("2025-11-25").await.status == 200).await;
    eventually("the log to say so", async || gateway.log().contains("audit records were dropped")).await;
}
