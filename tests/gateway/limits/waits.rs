//! Peers that never go on. Each would be waited for beyond the tests' patience, but for its limit.

use rustix::process::{Signal, test_kill_process};

use super::children::{newest_child, start_child};
use super::providers::token_from;
use super::*;

/// Side by side, because they do little but wait.
#[tokio::test]
async fn nothing_is_waited_for_without_end() {
    let waits: [std::pin::Pin<Box<dyn Future<Output = ()>>>; _] = [
        Box::pin(a_refused_body_and_admin_headers()),
        Box::pin(the_id_of_a_failed_call()),
        Box::pin(a_task_that_asks_for_a_long_pause()),
        Box::pin(a_task_that_never_ends()),
        Box::pin(a_file_that_was_missing()),
        Box::pin(an_audit_log_that_could_not_be_written()),
        Box::pin(a_list_and_its_subscription()),
        Box::pin(what_follows_an_answer()),
        Box::pin(a_sessions_stream_and_its_end()),
        Box::pin(a_provider_and_a_trace_receiver()),
        Box::pin(a_child_that_will_not_end()),
        Box::pin(a_child_that_will_not_start()),
    ];
    futures_util::future::join_all(waits).await;
}

async fn a_refused_body_and_admin_headers() {
    let (_upstream, gateway) = start(Era::Strict, "").await;
    let refused =
        send(gateway.address(), "POST /nothing HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{").await;
    let admin = send(gateway.admin.trim_start_matches("http://"), "GET /healthz HTTP/1.1\r\n").await;
    assert_has(&until_closed(refused).await, "HTTP/1.1 404");
    assert_eq!(until_closed(admin).await, "");
    assert_serves(&gateway.stateless()).await;
}

async fn the_id_of_a_failed_call() {
    let (_upstream, gateway) = start(Era::Strict, "timeouts.call = '1s'").await;
    let request = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 99\r\n\
                   mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: up_echo\r\n\r\n{";
    let response = until_closed(send(gateway.address(), request).await).await;
    assert_has(&response, "HTTP/1.1 504");
    assert_has(&response, "timeouts.call");
}

async fn a_task_that_asks_for_a_long_pause() {
    let upstream = Mock::start(Era::Strict, &["mirror"]).await;
    upstream.state().greeting["capabilities"]["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
    let done = json!({"status": "completed", "result": {"content": [{"text": "done"}]}});
    upstream.intercept(move |seen| (seen.method() == "tasks/get").then(|| answer(seen, done.clone())));
    let gateway = Gateway::start(&upstream.table("up")).await;
    let (client, task) =
        (gateway.session().await, json!({"resultType": "task", "taskId": "t", "pollIntervalMs": u64::MAX}));
    // Comments keep its stream alive, so the client's own patience would not end.
    assert_eq!(tokio::time::timeout(PATIENCE, client.call("up_mirror", task)).await.unwrap().text(), "done");
}

async fn a_task_that_never_ends() {
    let upstream = Mock::start(Era::Strict, &["mirror"]).await;
    upstream.state().greeting["capabilities"]["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
    upstream.intercept(|seen| (seen.method() == "tasks/get").then(|| answer(seen, json!({"status": "working"}))));
    let gateway = Gateway::start(&(upstream.table("up") + "timeouts.call = '3s'")).await;
    let (client, task) = (gateway.session().await, json!({"resultType": "task", "taskId": "t"}));
    let reply = tokio::time::timeout(PATIENCE, client.call("up_mirror", task)).await.unwrap();
    assert_has(reply.message(), "The task did not end within 3s");
    eventually("its cancellation", async || upstream.seen("tasks/cancel").len() == 1).await;
}

async fn a_file_that_was_missing() {
    let gateway = Gateway::start("").await;
    gateway.reload("[[auth.keys]]\nname = 'a'\nkey = '${file:late}'").await;
    assert_eq!(gateway.metric("portico_config_valid", &[]).await, 0.0);
    std::fs::write(gateway.path("late"), "key").unwrap();
    gateway.await_metric("portico_config_valid", &[], 1.0).await;
}

async fn an_audit_log_that_could_not_be_written() {
    let (_upstream, gateway) = start(Era::Strict, "[audit]\nfile = 'state/audit'").await;
    std::fs::remove_dir_all(gateway.path("state")).unwrap();
    let began = std::time::Instant::now();
    assert_serves(&gateway.stateless()).await;
    eventually("three attempts", async || logged(&gateway, "cannot write the audit log").len() >= 3).await;
    assert!(began.elapsed().as_secs() >= 2);
    std::fs::create_dir(gateway.path("state")).unwrap();
    let has_record =
        async || std::fs::read_to_string(gateway.path("state/audit")).is_ok_and(|log| log.contains("up_echo"));
    eventually("the record", has_record).await;
}

async fn a_list_and_its_subscription() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    upstream.intercept(|seen| (seen.method() == "subscriptions/listen").then(silence));
    let catalog = "\n[catalog]\nmin_ttl = '0s'";
    let gateway = Gateway::start(&(upstream.table("up") + catalog)).await;
    assert_eq!(gateway.metric("portico_catalog_items", &[("kind", "tool")]).await, 1.0);

    upstream.intercept(|seen| (seen.method() == "tools/list").then(silence));
    assert_eq!(gateway.stateless().tools().await, ["up_echo"]);
    gateway.reload(&(upstream.table("up") + &upstream.table("new") + catalog)).await;
    assert_eq!(gateway.stateless().tools().await, ["up_echo"]);
}

async fn what_follows_an_answer() {
    let (upstream, gateway) = start(Era::Strict, "").await;
    for (index, client) in gateway.clients().await.into_iter().enumerate() {
        let stream = client.begin("tools/call", json!({"name": "up_hang"})).await;
        let tap = upstream.streams(Seen::is_call).remove(0);
        tap.send(json!({"id": upstream.calls()[index].json["id"], "result": {"content": []}}));
        stream.finish().await.result();
        eventually("the connection to be closed", async || tap.0.is_closed()).await;
    }
    assert_serves(&gateway.stateless()).await;
}

async fn a_sessions_stream_and_its_end() {
    let (upstream, mut gateway) = start(Era::Session, "").await;
    upstream.state().unanswered = vec![http::Method::GET, http::Method::DELETE];
    let client = gateway.session().await;
    assert_serves(&client).await;
    let waiting = || std::sync::Arc::strong_count(&upstream.state().waiting) - 1;
    eventually("the GET", async || waiting() == 1).await;
    client.send(http::Method::DELETE, "").await;
    eventually("the DELETE", async || upstream.state().seen.iter().any(|seen| seen.verb == "DELETE")).await;
    eventually("both to be given up", async || waiting() == 0).await;
    assert_eq!(gateway.stop(Signal::TERM).await, Some(0));
}

async fn a_provider_and_a_trace_receiver() {
    let silent = Mock::start(Era::Lax, &[]).await;
    silent.state().unanswered = vec![http::Method::GET, http::Method::POST];
    let issuer = Issuer::start().await;
    let keyless = async {
        let gateway = Gateway::start(&format!("{}jwks_url = '{}'", issuer.table(), silent.url)).await;
        let reply = gateway.stateless().bearer(&issuer.token(json!({}))).request("tools/list", json!({})).await;
        assert_eq!(reply.status, 503);
    };
    let tokenless = async {
        let (_upstream, gateway) = start(Era::Strict, &token_from(&silent)).await;
        eventually("the failure", async || gateway.log().contains("has no token: operation timed out")).await;
    };
    let untraced = async {
        let (_upstream, gateway) = start(Era::Strict, &format!("[traces]\nendpoint = '{}'", silent.url)).await;
        assert_serves(&gateway.stateless()).await;
        gateway.await_metric("portico_spans_dropped_total", &[], 1.0).await;
    };
    tokio::join!(keyless, tokenless, untraced);
}

async fn a_child_that_will_not_end() {
    let gateway = start_child("trap 'echo > asked' TERM\nSERVEfor _ in $(seq 60); do sleep 1; done", "").await;
    let child = newest_child(&gateway);
    gateway.reload("").await;
    eventually("the child to be killed", async || test_kill_process(child).is_err()).await;
    assert!(gateway.path("asked").exists());
}

async fn a_child_that_will_not_start() {
    let gateway = start_child("test -e broken && exit\nSERVE", "").await;
    std::fs::write(gateway.path("broken"), "").unwrap();
    eventually("a refusal", async || {
        let reply = gateway.stateless().call("up_echo", json!({})).await;
        reply.status == 503 && reply.message().contains("keeps exiting; its next start is in")
    })
    .await;
}
