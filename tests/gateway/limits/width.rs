//! Arrays of very many tiny items, which would take sixteen times their size if they were split.

use super::*;

/// A gateway that has no room to split the `"@"` in `outcome`, which is from now on the answer to `method`.
async fn answering(era: Era, method: &'static str, mut outcome: Value) -> (Mock, Gateway) {
    let (upstream, gateway) = start(era, "").await;
    memory::leave(gateway.pid(), 24);
    outcome["jsonrpc"] = "2.0".into();
    upstream.intercept(move |seen| {
        let mut reply = (seen.method() == method && !seen.calls("echo")).then(|| outcome.clone())?;
        reply["id"] = seen.json["id"].clone();
        Some(json_response(200, reply.to_string().replace(r#""@""#, &format!("[{}0]", "0,".repeat(600_000)))))
    });
    (upstream, gateway)
}

#[tokio::test]
async fn a_wide_list_or_definition_is_refused_without_being_split() {
    for (tools, cause) in [
        (json!("@"), "more than 200000 items"),
        (json!([tool("echo"), {"name": "wide", "arguments": "@"}]), "one of its `arguments` has no `name`"),
    ] {
        let (upstream, gateway) = answering(Era::Strict, "tools/list", json!({"result": {"tools": tools}})).await;
        upstream.add_tool("new");
        eventually(cause, async || gateway.log().contains(cause)).await;
        assert_serves(&gateway.stateless()).await;
    }
}

#[tokio::test]
async fn a_wide_result_or_error_is_translated_without_being_split() {
    let error = json!({"code": -32042, "message": "Sign in", "data": {"elicitations": "@"}});
    for (outcome, ending) in [
        (json!({"result": {"content": "@", "structuredContent": 1}}), "0,0]}}"),
        (json!({"error": error}), r#""message":"Sign in"}}"#),
    ] {
        let (_upstream, gateway) = answering(Era::Session, "tools/call", outcome).await;
        let client = gateway.stateless().initialize("2025-03-26").await;
        let body = client.begin("tools/call", json!({"name": "up_odd"})).await.response.text().await.unwrap();
        assert!(body.trim_end().ends_with(ending), "{body:.200}");
        assert_serves(&client).await;
    }
}
