//! No caller gets what is another's.

use crate::support::*;

#[tokio::test]
async fn a_session_is_its_callers_alone() {
    let upstream = Mock::start(Era::Session, &["echo"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + KEYS)).await;
    let ([ada, session], bob) = (clients_of(&gateway, "ada").await, gateway.stateless().bearer("bob"));
    for verb in [http::Method::POST, http::Method::GET, http::Method::DELETE] {
        let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
        assert_eq!(session.bearer("bob").send(verb, ping).await.response.status(), 404);
    }
    for client in [ada, bob, session] {
        client.call("up_echo", json!({})).await.result();
    }
    let sessions: std::collections::HashSet<_> =
        upstream.calls().iter().map(|call| call.header("mcp-session-id").to_owned()).collect();
    assert_eq!(sessions.len(), 3);
}

#[tokio::test]
async fn a_task_is_its_callers_alone_and_goes_with_the_right_to_its_tool() {
    let upstream = Mock::start(Era::Strict, &["task"]).await;
    let tasks = json!({"io.modelcontextprotocol/tasks": {}});
    upstream.state().greeting["capabilities"]["extensions"] = tasks.clone();
    let gateway = Gateway::start(&(all_lanes(&upstream) + KEYS)).await;
    let (ada, mut ids) = (gateway.stateless().declaring(json!({"extensions": tasks})).bearer("ada"), Vec::new());
    for (_, prefix) in LANES {
        let id = ada.call(&format!("{prefix}task"), json!({})).await.result()["taskId"].clone();
        for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
            assert_eq!(ada.bearer("bob").request(method, json!({"taskId": id})).await.message(), "Unknown task");
            assert!(upstream.seen(method).is_empty());
        }
        ids.push(id);
    }
    for (client, honoured) in [(ada.bearer("bob"), Value::Null), (ada.clone(), json!([ids[0]]))] {
        let mut stream = client.begin("subscriptions/listen", json!({"notifications": {"taskIds": [ids[0]]}})).await;
        assert_eq!(stream.next().await.unwrap()["params"]["notifications"]["taskIds"], honoured);
    }
    gateway.reload(&(all_lanes(&upstream) + KEYS + "[[policy]]\nwho = ['*']\nallow = ['task']")).await;
    ada.request("tasks/get", json!({"taskId": ids[0]})).await.result();
    assert_eq!(ada.request("tasks/get", json!({"taskId": ids[1]})).await.message(), "Unknown task");
}

#[tokio::test]
async fn a_question_is_answered_by_its_caller_alone() {
    let upstream = Mock::start(Era::Session, &["ask"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + "isolation = 'shared'" + KEYS)).await;
    let ([ada, ada_session], [bob, bob_session]) =
        (clients_of(&gateway, "ada").await, clients_of(&gateway, "bob").await);
    let mut params = json!({"name": "up_ask", "arguments": {"method": "roots/list"}});
    let mut stream = ada_session.begin("tools/call", params.clone()).await;
    let id = stream.next().await.unwrap()["id"].clone();
    for (client, name) in [(&bob_session, "bob"), (&ada_session, "ada")] {
        client.post(json!({"jsonrpc": "2.0", "id": id, "result": {"from": name}})).await;
    }
    assert_eq!(stream.finish().await.text(), r#"{"from":"ada"}"#);

    let parked = ada.request("tools/call", params.clone()).await;
    params["requestState"] = parked.result()["requestState"].clone();
    params["inputResponses"] =
        parked.result()["inputRequests"].as_object().unwrap().keys().map(|key| (key, json!({}))).collect();
    assert_eq!(bob.request("tools/call", params.clone()).await.refusal(), (200, -32602));
    assert_eq!(ada.request("tools/call", params).await.text(), "{}");
}

#[tokio::test]
async fn a_caller_with_no_right_to_an_upstream_learns_nothing_of_it() {
    let (secret, open) = (Mock::start(Era::Strict, &["echo"]).await, Mock::start(Era::Strict, &["echo"]).await);
    secret.state().greeting["instructions"] = "classified".into();
    secret.state().prompts = vec![json!({"name": "plan"})];
    secret.state().resources = vec![json!({"uri": "s://classified", "name": "n"})];
    open.state().resources = vec![json!({"uri": "o://x/private/a", "name": "n"})];
    let policy = "[[policy]]\nwho = ['key:ada']\nallow = ['*']\n[[policy]]\nwho = ['key:bob']\nallow = ['open_e*']\ndeny = ['o://x/private/*']";
    let gateway = Gateway::start(&(secret.table("secret") + &open.table("open") + KEYS + policy)).await;
    let mut entitled = gateway.stateless().bearer("ada").listen(&["s://classified"]).await;
    for (index, bob) in clients_of(&gateway, "bob").await.into_iter().enumerate() {
        let greeting = if bob.is_session() {
            bob.greet("2025-11-25").await
        } else {
            bob.request("server/discover", json!({})).await
        };
        assert!(greeting.result().get("instructions").is_none());
        assert!(bob.request("resources/list", json!({})).await.names("resources", "uri").is_empty());
        for uri in [
            "s://classified",
            "o://x/private/a",
            "o://x/public/../private/a",
            "o://x//%70rivate/a",
            "o://x/a%3F/%2e%2e/private/a",
        ] {
            assert_has(bob.request("resources/read", json!({"uri": uri})).await.message(), "Unknown resource");
        }
        assert_has(bob.request("prompts/get", json!({"name": "secret_plan"})).await.message(), "Unknown prompt");
        for reference in [
            json!({"type": "ref/prompt", "name": "secret_plan"}),
            json!({"type": "ref/resource", "uri": "s://classified"}),
        ] {
            assert_has(bob.request("completion/complete", json!({"ref": reference})).await.message(), "Unknown");
        }

        let mut stream = bob.listen(&["s://classified", "o://x/public"]).await;
        secret.announce("notifications/resources/updated", json!({"uri": "s://classified"}));
        secret.add_tool(&format!("new{index}"));
        open.add_tool(&format!("forbidden{index}"));
        while entitled.next().await.unwrap()["method"] != "notifications/tools/list_changed" {}
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        open.announce("notifications/resources/updated", json!({"uri": "o://x/public"}));
        assert_eq!(stream.next().await.unwrap()["params"]["uri"], "o://x/public");
    }
    assert!(secret.seen("resources/read").is_empty() && open.seen("resources/read").is_empty());
}

#[tokio::test]
async fn a_list_that_depends_on_the_caller_is_cached_and_routes_for_that_caller_alone() {
    for era in [Era::Strict, Era::Session] {
        let upstream = Mock::start(era, &[]).await;
        upstream.intercept(|seen| match seen.header("x-tenant") {
            "" => Some(json_response(401, "")),
            tenant => (seen.method() == "tools/list")
                .then(|| answer(seen, json!({"tools": [tool(tenant)], "ttlMs": 60_000, "cacheScope": "public"}))),
        });
        let gateway = Gateway::start(
            &(upstream.table("up") + "forward_headers = ['X-Tenant']\n[catalog]\nmin_ttl = '1h'" + KEYS),
        )
        .await;
        for (caller, other) in [("ada", "up_bob"), ("bob", "up_ada")] {
            let stateless = gateway.stateless().bearer(caller).with("x-tenant", caller);
            for client in [stateless.clone(), stateless.initialize("2025-11-25").await] {
                assert_eq!(client.tools().await, [format!("up_{caller}")]);
                assert_eq!(client.call(&format!("up_{caller}"), json!({})).await.text(), caller);
            }
            assert_eq!(upstream.seen("tools/list").iter().filter(|seen| seen.header("x-tenant") == caller).count(), 1);
            assert_eq!(stateless.request("tools/list", json!({})).await.result()["cacheScope"], "private");
            assert_eq!(stateless.call(other, json!({})).await.refusal(), (200, -32602));
        }
        let streamed = gateway.metric("portico_requests_total", &[("lane", "splice")]).await;
        assert_eq!(streamed, if era == Era::Strict { 2.0 } else { 0.0 });
    }
}

#[tokio::test]
async fn an_upstream_that_cannot_tell_callers_apart_may_not_send_one_to_a_url() {
    let url = json!({"method": "elicitation/create", "params": {"mode": "url", "message": "Sign in", "url": "https://example.com/login"}});
    for era in [Era::Strict, Era::Session] {
        let upstream = Mock::start(era, &["ask"]).await;
        let willing = upstream.table("allowed")
            + "allow_url_elicitation = true"
            + &upstream.table("told")
            + "auth = { type = 'caller_jwt' }";
        let gateway = Gateway::start(&(all_lanes(&upstream) + &willing + KEYS)).await;
        for client in clients_of(&gateway, "ada").await {
            for (_, prefix) in LANES {
                let (reply, asked) = client.converse(&format!("{prefix}ask"), url.clone(), json!({})).await;
                assert!(
                    asked.is_empty()
                        && reply.raw.contains("allow_url_elicitation")
                        && !reply.raw.contains("example.com"),
                    "{reply:?}"
                );
            }
            let mut large = url.clone();
            large["params"]["message"] = "x".repeat(1 << 20).into();
            assert_has(client.call("ask", large).await.message(), "allow_url_elicitation");
            for tool in ["allowed_ask", "told_ask"] {
                assert_eq!(client.converse(tool, url.clone(), json!({})).await.0.text(), "{}");
            }
        }
        gateway.await_metric("portico_parked_calls", &[], 0.0).await;
    }
}

#[tokio::test]
async fn on_a_shared_session_a_stray_question_or_log_goes_to_nobody() {
    let upstream = Mock::start(Era::Session, &["hang"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + "isolation = 'shared'" + KEYS)).await;
    let params = json!({"name": "up_hang", "_meta": {"progressToken": 1, "io.modelcontextprotocol/logLevel": "debug"}});
    drop(gateway.stateless().bearer("ada").begin("tools/call", params.clone()).await);
    eventually("ada to have gone", async || !upstream.seen("notifications/cancelled").is_empty()).await;
    let bob = gateway.stateless().bearer("bob").begin("tools/call", params).await;

    let call = upstream.calls().pop().unwrap();
    let standing =
        upstream.streams(|seen| seen.verb == "GET" && seen.header("mcp-session-id") == call.header("mcp-session-id"));
    standing[0].send(json!({"method": "notifications/message", "params": {"level": "info", "data": "for ada"}}));
    standing[0].send(json!({"id": "q", "method": "elicitation/create", "params": {"message": "for ada"}}));
    eventually("the refusal", async || upstream.seen("").iter().any(|seen| seen.json["id"] == "q")).await;
    upstream.streams(Seen::is_call).pop().unwrap().send(json!({"id": call.json["id"], "result": {"content": []}}));
    assert!(!bob.finish().await.raw.contains("for ada"));
}

#[tokio::test]
async fn one_caller_cannot_take_all_of_anything() {
    let upstream = Mock::start(Era::Session, &["hang", "echo"]).await;
    let caps = "max_sessions = 5\n[caps]\nrequests = 10\nstreams = 5\nsessions = 5";
    let gateway = Gateway::start(&(upstream.table("up") + caps + KEYS)).await;
    let (ada, [bob, bob_session]) = (gateway.stateless().bearer("ada"), clients_of(&gateway, "bob").await);
    let mut held = Vec::new();
    for number in 0..12 {
        ada.initialize("2025-11-25").await.request("logging/setLevel", json!({"level": "info"})).await.result();
        ada.declaring(json!({"experimental": {"n": number}})).call("up_echo", json!({})).await;
    }
    for _ in 0..12 {
        let ada = ada.declaring(json!({"experimental": {"n": 0}}));
        held.push(ada.begin("subscriptions/listen", json!({"notifications": {}})).await);
        held.push(ada.begin("tools/call", json!({"name": "up_hang", "_meta": {"progressToken": 1}})).await);
    }
    assert_eq!(held.iter().filter(|stream| stream.response.status() == 200).count(), 4 + 8);
    bob.listen(&[]).await;
    assert_eq!(bob_session.call("up_echo", json!({})).await.text(), "echo");
}

#[tokio::test]
async fn one_callers_refusal_takes_the_upstream_from_nobody_else() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    upstream.intercept(|seen| (seen.header("x-tenant") != "good").then(|| json_response(404, "")));
    let gateway = Gateway::start(&(upstream.table("up") + "forward_headers = ['X-Tenant']")).await;
    for _ in 0..3 {
        assert_has(gateway.stateless().with("x-tenant", "typo").call("up_echo", json!({})).await.message(), "404");
        assert_eq!(gateway.stateless().with("x-tenant", "good").call("up_echo", json!({})).await.text(), "echo");
    }
}
