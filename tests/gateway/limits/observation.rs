//! The audit log, traces, metrics and the admin address.

use super::*;

#[tokio::test]
async fn names_are_cut_in_records_and_spans_and_a_failed_export_is_counted() {
    let receiver = Mock::start(Era::Lax, &[]).await;
    receiver.intercept(|_| Some(json_response(500, "")));
    let rest = format!("[audit]\nfile = 'audit'\n[traces]\nendpoint = '{}'", receiver.url);
    let (_upstream, gateway) = start(Era::Strict, &rest).await;
    for length in [512, 513] {
        gateway.stateless().with("user-agent", &filler(length)).call(&filler(length), json!({})).await.refusal();
    }
    gateway.await_metric("portico_spans_dropped_total", &[], 2.0).await;
    let whole = format!("\"{}\"", filler(512));
    let spans: String = receiver.state().seen.iter().map(|seen| seen.json.to_string()).collect();
    assert_eq!(spans.matches(&whole).count(), 2);
    let audit = || std::fs::read_to_string(gateway.path("audit")).unwrap();
    eventually("a client and a tool in both records", async || audit().matches(&whole).count() == 4).await;
}

#[tokio::test]
async fn labels_recent_calls_and_catalog_pages_stop_at_their_limits() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    upstream.state().tools = (0..5002).map(|number| tool(&format!("t{number}"))).collect();
    // A refused call is counted under its tool too, and is quicker.
    let gateway = Gateway::start(&(upstream.table("up") + "[[limits]]\nrate = '1/h'")).await;
    let client = gateway.stateless().initialize("2025-03-26").await;
    let calls: Vec<_> =
        (0..5002).map(|number| request("tools/call", json!({"name": format!("up_t{number}")}))).collect();
    for batch in calls.chunks(100) {
        assert_eq!(client.post(json!(batch)).await.status, 200);
    }
    assert_eq!(gateway.metrics().await.matches(r#"tool="up_t"#).count(), 5000);
    assert_eq!(gateway.metric("portico_requests_total", &[("upstream", "up"), ("tool", "")]).await, 2.0);

    for (path, list, length) in
        [("status", "recent", 100), ("catalog?limit=199", "items", 199), ("catalog?limit=201", "items", 200)]
    {
        let page: Value = gateway.get_admin(&format!("/api/{path}")).await.json().await.unwrap();
        assert_eq!(page[list].as_array().unwrap().len(), length);
    }
}

#[tokio::test]
async fn the_oldest_admin_connection_makes_room() {
    let gateway = Gateway::start("").await;
    let mut sockets = Vec::new();
    for _ in 0..257 {
        sockets.push(send(gateway.admin.trim_start_matches("http://"), "GET /healthz HTTP/1.1\r\n").await);
    }
    // Had the first been closed for its slow headers, so would the second.
    assert_eq!(until_closed(sockets.remove(0)).await, "");
    sockets[0].write_all(b"\r\n").await.unwrap();
    assert_has(&until_closed(sockets.remove(0)).await, "200 OK");
}

#[tokio::test]
async fn a_stalled_audit_log_that_may_drop_holds_up_neither_requests_nor_the_exit() {
    let folder = tempfile::tempdir().unwrap();
    let (pipe, _stalled) = stalled_pipe(&folder);
    let (_upstream, mut gateway) =
        start(Era::Strict, &format!("[audit]\nfile = '{}'\non_full = 'drop'", pipe.display())).await;
    // Control characters take six bytes each in JSON, which fills the backlog sooner.
    let batch = json!(vec![request("tools/call", json!({"name": "\u{1}".repeat(512)})); 100]).to_string();
    eventually("a record to be dropped", async || {
        assert_eq!(gateway.stateless().post(&batch).await.status, 200);
        gateway.metric("portico_audit_dropped_total", &[]).await > 0.0
    })
    .await;
    assert_serves(&gateway.stateless()).await;
    assert_eq!(gateway.stop(rustix::process::Signal::TERM).await, Some(0));
    eventually("the log to say so", async || gateway.log().contains("could not be written before exit")).await;
}
