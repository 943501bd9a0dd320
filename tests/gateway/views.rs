use crate::support::*;

fn found(reply: &Reply) -> Vec<Value> {
    serde_json::from_str::<Value>(reply.text()).unwrap()["tools"].as_array().unwrap().clone()
}

#[tokio::test]
async fn a_view_serves_a_subset_with_the_same_policy_on_top() {
    let (git, docs) =
        (Mock::start(Era::Strict, &["get.a", "get_b", "push"]).await, Mock::start(Era::Strict, &["read"]).await);
    docs.state().resources = vec![json!({"uri": "d://1", "name": "n"})];
    let rest = "[views.readers]\ninclude = ['git_get_*']\n[views.git]\nupstreams = ['git']\nkeep_names = true\n\
                [[policy]]\nwho = ['*']\nallow = ['git_*', 'docs_*']\ndeny = ['git_get_b']";
    let gateway = Gateway::start(&(git.table("git") + &docs.table("docs") + KEYS + rest)).await;
    for client in clients_of(&gateway, "ada").await {
        let (readers, own) = (client.at("/readers"), client.at("/git"));
        assert_eq!(
            (readers.tools().await, own.tools().await),
            (vec!["git_get_a".into()], vec!["get.a".into(), "push".into()])
        );
        assert_eq!(readers.call("git_get_a", json!({})).await.text(), "get.a");
        assert_eq!(own.call("get.a", json!({})).await.text(), "get.a");
        for (view, outside) in [
            (&readers, "git_push"),
            (&readers, "git_get_b"),
            (&own, "get_b"),
            (&own, "get_a"),
            (&own, "git_push"),
            (&own, "docs_read"),
        ] {
            assert_eq!(view.call(outside, json!({})).await.refusal(), (200, -32602), "{outside}");
        }
        assert_has(own.request("resources/read", json!({"uri": "d://1"})).await.message(), "Unknown resource");
        assert_eq!(client.at("/nothing").request("tools/list", json!({})).await.status, 404);
    }
    assert_eq!((git.calls().len(), gateway.metric("portico_requests_total", &[("lane", "direct")]).await), (4, 1.0));
}

#[tokio::test]
async fn search_finds_what_the_caller_may_use_and_calls_get_the_real_tools_treatment() {
    let upstream = Mock::start(Era::Session, &["ask", "echo"]).await;
    let described = |name, description| json!({"name": name, "description": description, "inputSchema": {"type": "object", "required": ["title"]}});
    upstream
        .state()
        .tools
        .extend([described("create_issue", "Opens a ticket."), described("delete_issue", "Removes a ticket.")]);
    let rest = "[views.all]\nsearch = true\nfavourites = ['up_echo']\n[audit]\nfile = 'audit'\n\
                [[policy]]\nwho = ['*']\nallow = ['up_*']\ndeny = ['*delete*']\n[[limits]]\ntools = ['up_create_issue']\nrate = '2/h'";
    let gateway = Gateway::start(&(upstream.table("up") + KEYS + rest)).await;
    let create = json!({"name": "up_create_issue", "arguments": r#"{"title":"x"}"#});
    for client in clients_of(&gateway, "ada").await.map(|client| client.at("/all")) {
        assert_eq!(client.tools().await, ["call_tool", "search_tools", "up_echo"]);
        let matches = found(&client.call("search_tools", json!({"query": "remove a ticket"})).await);
        assert_eq!(matches, [described("up_create_issue", "Opens a ticket.")]);

        assert_eq!(client.call("call_tool", create.clone()).await.text(), "create_issue");
        assert_eq!(
            upstream.calls().pop().unwrap().json["params"],
            json!({"name": "create_issue", "arguments": {"title": "x"}})
        );
        assert_eq!(
            client.call("call_tool", json!({"name": "up_delete_issue"})).await.message(),
            "Unknown tool: up_delete_issue"
        );
        let asking = json!({"name": "up_ask", "arguments": {"method": "roots/list"}});
        assert_eq!(client.converse("call_tool", asking, json!({"roots": []})).await.0.text(), r#"{"roots":[]}"#);
    }
    let client = gateway.stateless().bearer("ada");
    assert_eq!(client.at("/all").call("call_tool", create).await.status, 429);
    assert_eq!(client.call("search_tools", json!({"query": "ticket"})).await.refusal(), (200, -32602));
    let audit = || std::fs::read_to_string(gateway.path("audit")).unwrap();
    eventually("the audit record", async || audit().contains(r#""tool":"up_delete_issue","decision":"deny""#)).await;
}

#[tokio::test]
async fn the_status_tools_are_for_those_whom_a_rule_names() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(
        &(upstream.table("up")
            + KEYS
            + "[[policy]]\nwho = ['group:dev']\nstatus = true\n[[policy]]\nwho = ['key:bob']\nallow = ['*']"),
    )
    .await;
    for ada in clients_of(&gateway, "ada").await {
        assert_eq!(ada.tools().await, ["portico_explain", "portico_status"]);
        assert_has(ada.call("portico_status", json!({})).await.text(), r#""name":"up","state":"up""#);
        assert_has(ada.call("portico_explain", json!({"name": "up_echo"})).await.text(), "no policy rule allows it");
    }
    let bob = gateway.stateless().bearer("bob");
    assert_eq!(
        (bob.tools().await, bob.call("portico_status", json!({})).await.refusal()),
        (vec!["up_echo".into()], (200, -32602))
    );
}

#[tokio::test]
async fn the_status_tools_wait_for_lists_that_have_not_been_read() {
    let per_caller = Mock::start(Era::Strict, &["echo"]).await;
    per_caller.state().prompts = vec![json!({"name": "greet"})];
    let policy = format!("{KEYS}[[policy]]\nwho = ['key:ada']\nallow = ['*']\nstatus = true");
    let gateway = Gateway::start(&(per_caller.table("up") + "auth.type = 'caller_jwt'" + &policy)).await;
    let ada = gateway.stateless().bearer("ada");
    assert_has(ada.call("portico_status", json!({})).await.text(), r#""tools":1,"prompts":1"#);

    // It starts more slowly than a client would be kept waiting.
    let server = format!("sleep 6\n{}", shell_server(r#"*'"id":'*) echo "$start{}}" ;;"#));
    let folder = folder_with(&format!("[upstreams.up]\ncommand = ['sh', 'server']{policy}"));
    std::fs::write(folder.path().join("server"), server).unwrap();
    let output = portico(folder.path(), &["call", "--as", "key:ada", "portico_explain", "name=up_echo"], "").await;
    assert_has(&output.stdout, r#""available":true"#);
}
