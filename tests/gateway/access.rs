use futures_util::future::join_all;

use crate::support::pki::Authority;
use crate::support::*;

fn allow(who: &str, tool: &str) -> String {
    format!("\n[[policy]]\nwho = ['{who}']\nallow = ['up_{tool}']\n")
}

#[tokio::test]
async fn keys_plain_and_hashed_let_in_and_nothing_else_does() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + KEYS)).await;
    let client = gateway.stateless();
    for known in [client.bearer("ada"), client.with("authorization", "bearer  bob")] {
        assert_eq!(known.call("up_echo", json!({})).await.text(), "echo");
    }
    for stranger in [client.clone(), client.bearer("eve"), client.bearer(""), client.with("authorization", "Basic ada")]
    {
        for reply in [stranger.call("up_echo", json!({})).await, stranger.greet("2025-11-25").await] {
            assert!(reply.status == 401 && reply.header("www-authenticate").starts_with("Bearer"));
        }
    }
    assert_eq!(upstream.calls().len(), 2);
}

#[tokio::test]
async fn tokens_of_differing_providers_are_read_and_bad_ones_refused() {
    let (upstream, one, two) =
        (Mock::start(Era::Strict, &["a", "b", "c", "d"]).await, Issuer::start().await, Issuer::start().await);
    let tables = upstream.table("up")
        + &one.table()
        + "groups_claim = 'realm_access.roles'"
        + &two.table().replace("realm/", "realm")
        + "groups_claim = 'https://example.com/groups'\nprefix = 'two/'"
        + &allow("sub:ada", "a")
        + &allow("scope:write", "b")
        + &allow("group:ops", "c")
        + &allow("group:two/ops", "d");
    let gateway = Gateway::start(&tables).await;
    let client = gateway.stateless();
    for (token, tool) in [
        (one.token(json!({"aud": ["other", Issuer::AUDIENCE]})), "up_a"),
        (one.token_with(json!({"kid": null}), json!({})), "up_a"),
        (one.token(json!({"sub": "x", "scope": "read write"})), "up_b"),
        (one.token(json!({"sub": null, "client_id": "x", "scp": ["write"]})), "up_b"),
        (one.token(json!({"sub": "x", "realm_access": {"roles": ["ops"]}})), "up_c"),
        (two.token(json!({"https://example.com/groups": "ops"})), "up_d"),
    ] {
        assert_eq!(client.bearer(&token).tools().await, [tool]);
    }
    let now = jsonwebtoken::get_current_timestamp();
    for (token, cause) in [
        (one.token(json!({"aud": "other"})), "another audience"),
        (one.token(json!({"aud": null})), "lacks"),
        (one.token(json!({"exp": null})), "lacks"),
        (one.token(json!({"iss": null})), "not a known key"),
        (one.token(json!({"iss": "https://other.example"})), "not trusted"),
        (one.token(json!({"exp": now - 2})), "expired"),
        (one.token(json!({"nbf": now + 300})), "not valid yet"),
        (two.token(json!({"iss": one.name})), "signature"),
        (one.token_with(json!({"kid": "for-encryption"}), json!({})), "no key"),
        (one.token_with(json!({"alg": "HS256"}), json!({})), "public-key"),
        (one.token_with(json!({"alg": "none"}), json!({})), "token was refused"),
    ] {
        let reply = client.bearer(&token).call("up_a", json!({})).await;
        assert_has(reply.message(), cause);
        assert_has(reply.header("www-authenticate"), r#"error="invalid_token""#);
    }
}

#[tokio::test]
async fn keys_are_refetched_on_rotation_and_a_cached_token_ends_with_its_key_or_its_time() {
    let issuer = Issuer::start().await;
    let gateway = Gateway::start(&issuer.table()).await;
    let status = async |token: &str| gateway.stateless().bearer(token).request("tools/list", json!({})).await.status;
    let old = issuer.token(json!({}));
    assert_eq!(status(&old).await, 200);

    issuer.rotate();
    let (new, before) = (issuer.token(json!({})), issuer.requests("/keys").len());
    assert_eq!(join_all((0..10).map(|_| status(&new))).await, [200; 10]);
    assert!(issuer.requests("/keys").len() <= before + 2);
    assert_eq!(status(&old).await, 401);

    let brief = issuer.token(json!({"exp": jsonwebtoken::get_current_timestamp() + 4}));
    let mut stream = gateway.stateless().bearer(&brief).listen(&[]).await;
    assert_eq!(stream.next().await, None);
    eventually("the token to expire", async || status(&brief).await == 401).await;
}

#[tokio::test]
async fn challenges_lead_to_the_metadata_and_name_a_wider_scope() {
    let (upstream, issuer) = (Mock::start(Era::Strict, &["read", "write", "never"]).await, Issuer::start().await);
    let tables = upstream.table("up")
        + &issuer.table()
        + "scopes = ['mcp']"
        + &allow("*", "read")
        + &allow("scope:write", "*")
        + "[[policy]]\nwho = ['*']\ndeny = ['up_never']";
    let gateway = Gateway::start(&tables).await;
    let root = gateway.url.replace("/mcp", "/.well-known/oauth-protected-resource");
    let challenge = gateway.stateless().call("up_read", json!({})).await;
    assert_has(challenge.header("www-authenticate"), &format!(r#"scope="mcp", resource_metadata="{root}/mcp""#));
    for url in [root.clone(), root + "/mcp"] {
        let metadata: Value = gateway.http().build().unwrap().get(url).send().await.unwrap().json().await.unwrap();
        assert_eq!(
            (&metadata["resource"], &metadata["authorization_servers"]),
            (&json!(gateway.url), &json!([issuer.name]))
        );
    }
    for client in clients_of(&gateway, &issuer.token(json!({"scope": "mcp"}))).await {
        let wider = client.call("up_write", json!({})).await;
        assert_eq!(wider.status, 403);
        assert_has(wider.header("www-authenticate"), r#"error="insufficient_scope", scope="mcp write""#);
        for hopeless in ["up_never", "up_nothing"] {
            assert_eq!(client.call(hopeless, json!({})).await.refusal(), (200, -32602));
        }
    }
    assert!(upstream.calls().is_empty());
}

#[tokio::test]
async fn a_client_certificate_names_the_caller() {
    let (upstream, authority) = (Mock::start(Era::Strict, &["a", "b", "c"]).await, Authority::new());
    let tables = upstream.table("up")
        + "[auth.client_certs]\nca = 'ca.pem'"
        + &allow("cert:agent.example", "a")
        + &allow("group:robots", "b");
    let gateway = Gateway::start_with("", &tables, &[("ca.pem", &authority.pem())]).await;
    let showing = |(cert, key): (String, String)| {
        gateway.http().identity(reqwest::Identity::from_pem((cert + &key).as_bytes()).unwrap()).build().unwrap()
    };
    assert_eq!(
        Client::new(showing(authority.issue("agent.example", "robots")), &gateway.url).tools().await,
        ["up_a", "up_b"]
    );
    assert_eq!(gateway.stateless().request("tools/list", json!({})).await.status, 401);
    assert!(showing(Authority::new().issue("agent.example", "robots")).post(&gateway.url).send().await.is_err());
}

#[tokio::test]
async fn an_identity_header_is_believed_only_from_the_named_proxy() {
    let upstream = Mock::start(Era::Strict, &["a", "b", "c"]).await;
    for (from, status) in [("127.0.0.0/8", 200), ("127.0.0.9", 401)] {
        let proxy = format!("[auth.proxy]\nfrom = ['{from}']\nuser_header = 'X-User'\ngroups_header = 'X-Groups'");
        let gateway =
            Gateway::start(&(upstream.table("up") + &proxy + &allow("user:ada", "a") + &allow("group:ops", "b"))).await;
        let mut client = gateway.stateless().with("x-user", "ada").with("x-groups", "dev, ops");
        let reply = client.request("tools/list", json!({})).await;
        assert!(reply.status == status && (status == 401 || reply.names("tools", "name") == ["up_a", "up_b"]));
        client.headers.append("x-user", "eve".parse().unwrap());
        assert_eq!(client.request("tools/list", json!({})).await.status, 401);
    }
}

#[tokio::test]
async fn a_denied_tool_never_runs_and_looks_like_one_that_does_not_exist() {
    for era in [Era::Strict, Era::Lax, Era::Session] {
        let upstream = Mock::start(era, &["echo", "Wipe"]).await;
        let alias = upstream.table("r") + "rename = { Wipe = 'tidy' }";
        let policy = "[[policy]]\nwho = ['group:dev']\nallow = ['*']\n[[policy]]\nwho = ['key:*']\ndeny = ['?_wipe']";
        let gateway = Gateway::start(&(all_lanes(&upstream) + &alias + KEYS + policy)).await;
        for client in clients_of(&gateway, "ada").await {
            assert_eq!(client.tools().await, ["c_echo", "echo", "r_echo", "s_echo"]);
            for denied in ["Wipe", "s_Wipe", "c_Wipe", "r_tidy"] {
                let (forbidden, absent) =
                    (client.call(denied, json!({})).await, client.call("s_nothing", json!({})).await);
                assert_eq!((forbidden.status, forbidden.raw.replace(denied, "s_nothing")), (absent.status, absent.raw));
            }
        }
        let batch = json!([{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "Wipe"}}]);
        assert_eq!(
            gateway.stateless().bearer("ada").initialize("2025-03-26").await.post(batch).await.last()[0]["error"]["code"],
            -32602
        );
        for client in clients_of(&gateway, "bob").await {
            assert!(client.tools().await.is_empty());
            for (_, prefix) in LANES {
                assert_eq!(client.call(&format!("{prefix}echo"), json!({})).await.refusal(), (200, -32602));
            }
        }
        assert!(upstream.calls().is_empty());
    }
}

#[tokio::test]
async fn rates_are_limited_for_each_caller_in_every_lane_and_say_when_to_retry() {
    let upstream = Mock::start(Era::Strict, &["echo", "free"]).await;
    let limit = "[[limits]]\ntools = ['*echo']\nper = ['caller', 'upstream']\nrate = '2/h'";
    let gateway = Gateway::start(&(all_lanes(&upstream) + KEYS + limit)).await;
    let [stateless, session] = clients_of(&gateway, "ada").await;
    for (_, prefix) in LANES {
        let name = format!("{prefix}echo");
        for client in [&stateless, &session] {
            client.call(&name, json!({})).await.result();
        }
        for client in [&stateless, &session] {
            let refused = client.call(&name, json!({})).await;
            assert_eq!((refused.refusal(), &refused.last()["id"]), ((429, 429), &json!(7)));
            assert!((1700..=1800).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
            assert!(refused.last()["error"]["data"]["retryAfterMs"].is_u64());
        }
        stateless.bearer("bob").call(&name, json!({})).await.result();
    }
    stateless.call("free", json!({})).await.result();
    stateless.request("server/discover", json!({})).await.result();
    assert_eq!(upstream.calls().len(), 10);

    gateway.reload(&(all_lanes(&upstream) + KEYS + limit + "\n[catalog]\npage_size = 9")).await;
    assert_eq!(stateless.call("echo", json!({})).await.status, 429);
}

#[tokio::test]
async fn a_running_call_holds_its_place_until_it_ends_and_a_refused_one_costs_nothing() {
    let upstream = Mock::start(Era::Strict, &["hang", "echo"]).await;
    let limits =
        "[[limits]]\nrate = '2/h'\nper = ['caller', 'upstream']\n[[limits]]\nwho = ['group:dev']\nconcurrent = 1";
    let gateway = Gateway::start(&(all_lanes(&upstream) + KEYS + limits)).await;
    let (ada, bob) = (gateway.stateless().bearer("ada"), gateway.stateless().bearer("bob"));
    for (_, prefix) in LANES {
        let (running, echo) =
            (ada.begin("tools/call", json!({"name": format!("{prefix}hang")})).await, format!("{prefix}echo"));
        assert_has(ada.call(&echo, json!({})).await.message(), "1 at once");
        bob.call(&echo, json!({})).await.result();
        drop(running);
        eventually("the place to be free", async || ada.call(&echo, json!({})).await.status == 200).await;
    }
}

#[tokio::test]
async fn a_client_that_resumes_tls_is_asked_for_the_certificate_that_a_reload_made_necessary() {
    let authority = Authority::new();
    let gateway = Gateway::start_with("", "", &[("ca.pem", &authority.pem())]).await;
    let (cert, key) = authority.issue("agent.example", "robots");
    let http = gateway.http().identity(reqwest::Identity::from_pem((cert + &key).as_bytes()).unwrap());
    let client = Client::new(http.http1_only().pool_max_idle_per_host(0).build().unwrap(), &gateway.url);
    client.tools().await;
    gateway.reload("[auth.client_certs]\nca = 'ca.pem'").await;
    assert_eq!(client.request("tools/list", json!({})).await.status, 200);
}

#[tokio::test]
async fn an_empty_alternative_in_a_glob_counts() {
    let upstream = Mock::start(Era::Strict, &["delete", "delete_all", "echo"]).await;
    let rule = "[[policy]]\nwho = ['*']\nallow = ['*']\ndeny = ['up_delete{,_all}']";
    assert_eq!(Gateway::start(&(upstream.table("up") + rule)).await.stateless().tools().await, ["up_echo"]);
}
