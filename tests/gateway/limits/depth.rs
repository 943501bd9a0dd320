//! Values nested far deeper than a parser that recurses could follow.

use super::*;

fn nested(depth: usize) -> String {
    r#"{"a":["#.repeat(depth / 2) + &"]}".repeat(depth / 2)
}

/// `value` as text, with a deep one in place of each `"@"`.
fn deepened(value: Value) -> String {
    value.to_string().replace(r#""@""#, &nested(40_000))
}

/// Answers calls with a deep result. The mock cannot parse a deep call, whose id is therefore found as text.
fn answer_deeply(seen: &Seen) -> Option<Answer> {
    let text = str::from_utf8(&seen.raw).unwrap();
    let id: u64 = text.split_once(r#""id":"#)?.1.split(',').next()?.parse().ok()?;
    let reply = json!({"jsonrpc": "2.0", "id": id, "result": {"content": [], "structuredContent": "@", "_meta": "@"}});
    text.contains(r#""name":"deep""#).then(|| json_response(200, deepened(reply)))
}

#[tokio::test]
async fn deep_arguments_and_results_pass_unchanged_in_every_lane_and_era() {
    for era in [Era::Strict, Era::Session] {
        let upstream = Mock::start(era, &["deep"]).await;
        upstream.intercept(answer_deeply);
        let gateway = Gateway::start(&all_lanes(&upstream)).await;
        for (_, prefix) in LANES {
            let name = format!("{prefix}deep");
            let params = json!({"name": name, "arguments": "@", "_meta": {"own": "@"}});
            let (call, stateless) = (request("tools/call", params.clone()), gateway.stateless());
            for (client, body) in [
                (stateless.mirroring("tools/call", Some(&name)), stateless_body("tools/call", params, &json!({}))),
                (stateless.initialize("2024-11-05").await, call),
            ] {
                upstream.state().seen.clear();
                assert_eq!(client.post(deepened(body)).await.raw.matches(&nested(40_000)).count(), 2);
                let sent: String =
                    upstream.state().seen.iter().map(|seen| String::from_utf8_lossy(&seen.raw)).collect();
                assert_eq!(sent.matches(&nested(40_000)).count(), 2);
            }
        }
        let output = portico(gateway.folder.path(), &["call", "deep", "--json"], "").await;
        assert!(output.code == 0 && output.stdout.contains(&nested(40_000)), "{}", output.stderr);
    }
}

#[tokio::test]
async fn a_deep_schema_is_listed_and_found_unless_it_has_to_be_read() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    upstream.intercept(|seen| {
        let with =
            |name, properties| json!({"name": name, "inputSchema": {"type": "object", "properties": properties}});
        let header = json!({"type": "string", "x-mcp-header": "B"});
        let tools = [tool("echo"), with("deep", json!({"a": "@"})), with("mirroring", json!({"a": "@", "b": header}))];
        let reply = json!({"jsonrpc": "2.0", "id": seen.json["id"], "result": {"tools": tools}});
        (seen.method() == "tools/list").then(|| json_response(200, deepened(reply)))
    });
    let gateway = Gateway::start(&(upstream.table("up") + "[views.all]\nsearch = true")).await;
    for client in gateway.clients().await {
        let list = client.request("tools/list", json!({})).await.raw;
        assert!(list.contains(&nested(40_000)) && !list.contains("up_mirroring"));
        assert_has(client.at("/all").call("search_tools", json!({"query": "deep"})).await.text(), "up_deep");
        assert_eq!(client.call("up_deep", json!({})).await.text(), "deep");
    }
    assert_has(&gateway.log(), "its inputSchema is nested too deeply");
    assert!(gateway.get_admin("/api/catalog").await.text().await.unwrap().contains("up_deep"));

    let run = async |arguments: &[&str]| portico(gateway.folder.path(), arguments, "").await;
    let listed = run(&["tools", "--json"]).await;
    assert!(listed.code == 0 && listed.stdout.contains("up_deep"), "{}", listed.stderr);
    assert_eq!(run(&["call", "up_deep", "a=1"]).await.stdout, "deep\n");
    assert_has(&run(&["pin"]).await.stdout, "skipped  up: deep is nested too deeply");
    gateway.reload(&(upstream.table("up") + "[catalog]\npins = true")).await;
    assert_eq!(gateway.stateless().tools().await, ["up_echo"]);
}

#[tokio::test]
async fn a_tool_of_any_depth_leaves_a_pin_file_that_can_be_read() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let at_depth = |depth| {
        let mut tool = tool(&format!("t{depth}"));
        tool["a"] = (1..depth).fold(json!(0), |inner, _| json!([inner]));
        tool
    };
    upstream.state().tools.extend((123..129).map(at_depth));
    let gateway = Gateway::start(&upstream.table("up")).await;
    portico(gateway.folder.path(), &["pin"], "").await;
    gateway.reload(&(upstream.table("up") + "[catalog]\npins = true")).await;
    assert_eq!(gateway.metric("portico_config_valid", &[]).await, 1.0);
    assert_eq!(gateway.stateless().tools().await, ["up_echo", "up_t123", "up_t124"]);
    eventually("the causes", async || gateway.log().matches("too deeply to be pinned").count() == 4).await;
}

#[tokio::test]
async fn deep_capabilities_outlast_the_sealing_of_a_session() {
    let (_upstream, gateway) = start(Era::Strict, "").await;
    let greeting =
        request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {"experimental": "@"}}));
    let reply = gateway.stateless().post(greeting.to_string().replace(r#""@""#, &nested(400))).await;
    let client = gateway.stateless().with("mcp-session-id", reply.header("mcp-session-id"));
    client.request("ping", json!({})).await.result();
}

#[tokio::test]
async fn a_deep_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let list = "[".repeat(100_000) + &"]".repeat(100_000);
    for (arguments, text) in [
        (&["check"][..], format!("a = {list}")),
        (&["check"], format!("{}a = 1", "a.".repeat(100_000))),
        (&["import", "gateway.toml"], format!(r#"{{"mcpServers": {list}}}"#)),
    ] {
        std::fs::write(folder.path().join("gateway.toml"), text).unwrap();
        let output = portico(folder.path(), arguments, "").await;
        assert_eq!(output.code, 2);
        assert_has(&output.stderr, "gateway.toml");
    }
}
