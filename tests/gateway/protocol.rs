//! Prompts, resources, completion, instructions and extensions.

use crate::support::*;

fn resource(uri: &str) -> Value {
    json!({"uri": uri, "name": uri})
}

async fn owner_of(client: &Client, uri: &str) -> String {
    let reply = client.request("resources/read", json!({"uri": uri})).await;
    format!("http://{}/mcp", reply.result()["contents"][0]["text"].as_str().unwrap())
}

#[tokio::test]
async fn prompts_and_their_completions_are_routed_like_tools() {
    let (new, old) = (Mock::start(Era::Strict, &[]).await, Mock::start(Era::Session, &[]).await);
    (new.state().prompts, old.state().prompts) = (vec![json!({"name": "plan"})], vec![json!({"name": "review"})]);
    let gateway = Gateway::start(&(new.table("new") + &old.table("old"))).await;
    for client in gateway.clients().await {
        assert_eq!(
            client.request("prompts/list", json!({})).await.names("prompts", "name"),
            ["new_plan", "old_review"]
        );
        for (name, own) in [("new_plan", "plan"), ("old_review", "review")] {
            assert_eq!(
                client.request("prompts/get", json!({"name": name})).await.result()["messages"][0]["content"]["text"],
                own
            );
            let completed =
                client.request("completion/complete", json!({"ref": {"type": "ref/prompt", "name": name}})).await;
            assert_eq!(
                completed.result()["completion"]["values"][0],
                json!({"type": "ref/prompt", "name": own}).to_string()
            );
        }
    }
}

#[tokio::test]
async fn a_resource_goes_to_its_one_owner_and_a_contested_one_to_nobody() {
    let (one, two) = (Mock::start(Era::Strict, &[]).await, Mock::start(Era::Session, &[]).await);
    one.state().resources = ["file:///one", "file:///both", "file:///claimed", "notes://1"].map(resource).into();
    two.state().resources = ["file:///two", "file:///both"].map(resource).into();
    two.state().templates = vec![json!({"uriTemplate": "file:///logs/{day}", "name": "logs"})];
    two.state().tools = vec![
        json!({"name": "app", "inputSchema": {"type": "object"}, "_meta": {"ui": {"resourceUri": "ui://app/view"}}}),
    ];
    let gateway = Gateway::start(&(one.table("one") + &two.table("two") + "resources = ['file:///claim*']")).await;
    for client in gateway.clients().await {
        assert_eq!(
            client.request("resources/list", json!({})).await.names("resources", "uri"),
            ["file:///one", "file:///two", "notes://1"]
        );
        assert_eq!(
            client.request("resources/templates/list", json!({})).await.names("resourceTemplates", "name"),
            ["logs"]
        );
        for (uri, owner) in [
            ("file:///one", &one),
            ("notes://2", &one),
            ("file:///logs/monday", &two),
            ("file:///claimed", &two),
            ("ui://app/view", &two),
        ] {
            assert_eq!(owner_of(&client, uri).await, owner.url, "{uri}");
        }
        for contested in ["file:///both", "file:///unlisted"] {
            assert_has(
                client.request("resources/read", json!({"uri": contested})).await.message(),
                "`one` and `two` could each own",
            );
        }
        let not_found = if client.is_session() { -32002 } else { -32602 };
        for missing in ["other://x", "notes://missing", "file:///logs/missing"] {
            assert_eq!(
                client.request("resources/read", json!({"uri": missing})).await.refusal(),
                (200, not_found),
                "{missing}"
            );
        }
        client
            .request("completion/complete", json!({"ref": {"type": "ref/resource", "uri": "file:///logs/{day}"}}))
            .await
            .result();
    }
    assert_eq!((one.seen("resources/read").len(), two.seen("completion/complete").len()), (6, 2));
}

#[tokio::test]
async fn only_what_can_be_served_is_advertised() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let apps = json!({"mimeTypes": ["text/html;profile=mcp-app"]});
    let capabilities = json!({"tools": {}, "experimental": {"x": {}}, "extensions": {"com.example/other": {}, "io.modelcontextprotocol/ui": apps}});
    upstream.state().greeting = json!({"capabilities": capabilities, "instructions": "Call echo first."});
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.stateless();
    for greeting in [client.request("server/discover", json!({})).await, client.greet("2025-11-25").await] {
        assert_eq!(
            greeting.result()["capabilities"],
            json!({"tools": {"listChanged": true}, "extensions": {"io.modelcontextprotocol/ui": apps}})
        );
        assert_has(greeting.result()["instructions"].as_str().unwrap(), "start with `up_`.\n\nCall echo first.");
    }
    for unserved in ["prompts/list", "ping", "logging/setLevel", "tasks/get", "made/up"] {
        assert_eq!(client.request(unserved, json!({})).await.refusal(), (404, -32601), "{unserved}");
    }
    assert_eq!(gateway.session().await.request("made/up", json!({})).await.refusal(), (200, -32601));
}

#[tokio::test]
async fn task_ids_are_sealed_in_every_lane_and_route_back() {
    let upstream = Mock::start(Era::Strict, &["task", "streamed"]).await;
    let tasks = json!({"io.modelcontextprotocol/tasks": {}});
    upstream.state().greeting["capabilities"]["extensions"] = tasks.clone();
    upstream.intercept(|seen| {
        let (tap, response) = seen.calls("streamed").then(events)?;
        tap.send(json!({"id": seen.json["id"], "result": {"taskId": "own-task-id", "resultType": "task"}}));
        Some(response)
    });
    let gateway = Gateway::start(&all_lanes(&upstream)).await;
    let client = gateway.stateless().declaring(json!({"extensions": tasks}));
    for name in LANES.iter().flat_map(|(_, prefix)| [format!("{prefix}task"), format!("{prefix}streamed")]) {
        let created = client.call(&name, json!({})).await;
        let id = &created.result()["taskId"];
        assert!(!created.raw.contains("own-task-id"), "{name}");
        assert_eq!(client.request("tasks/get", json!({"taskId": id})).await.result()["taskId"], *id);
        for method in ["tasks/update", "tasks/cancel"] {
            client.request(method, json!({"taskId": id})).await.result();
            assert_eq!(upstream.seen(method).pop().unwrap().header("mcp-name"), "own-task-id");
        }
    }
    assert_eq!(client.request("tasks/get", json!({"taskId": "own-task-id"})).await.refusal(), (200, -32602));
}
