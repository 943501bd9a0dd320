use std::collections::HashMap;

use futures_util::future::join_all;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};

use crate::support::*;

fn oauth(issuer: &Issuer, kind: &str) -> String {
    format!(
        "auth = {{ type = '{kind}', token_url = '{}token', client_id = 'portico', client_secret = 'client-secret', scopes = ['a', 'b'] }}\n",
        issuer.name
    )
}

fn form(request: &Seen) -> HashMap<String, String> {
    url::form_urlencoded::parse(&request.raw).into_owned().collect()
}

#[tokio::test]
async fn one_client_credentials_token_serves_all_and_is_replaced_once_when_refused() {
    let (upstream, issuer) = (Mock::start(Era::Strict, &["echo"]).await, Issuer::start().await);
    let gateway = Gateway::start(&(upstream.table("up") + &oauth(&issuer, "client_credentials"))).await;
    let client = gateway.stateless();
    let all_succeed = async || {
        join_all((0..10).map(|_| client.call("up_echo", json!({}))))
            .await
            .iter()
            .for_each(|reply| assert_eq!(reply.text(), "echo"))
    };
    all_succeed().await;
    let requests = issuer.requests("/token");
    assert_eq!((requests.len(), requests[0].header("authorization")), (1, "Basic cG9ydGljbzpjbGllbnQtc2VjcmV0"));
    assert_eq!((&*form(&requests[0])["grant_type"], &*form(&requests[0])["scope"]), ("client_credentials", "a b"));

    upstream
        .intercept(|seen| (seen.header("authorization") == "Bearer issued-token-1").then(|| json_response(401, "")));
    all_succeed().await;
    assert_eq!(issuer.requests("/token").len(), 2);
}

#[tokio::test]
async fn each_callers_token_is_exchanged_once_and_reaches_the_upstream_only_exchanged() {
    for era in [Era::Strict, Era::Lax, Era::Session] {
        let (upstream, issuer) = (Mock::start(era, &["echo"]).await, Issuer::start().await);
        upstream.intercept(|seen| seen.header("authorization").is_empty().then(|| json_response(401, "")));
        let gateway = Gateway::start(
            &(upstream.table("up") + "prefix = ''\n" + &oauth(&issuer, "token_exchange") + &issuer.table() + KEYS),
        )
        .await;
        for (index, subject) in ["ada", "bob"].into_iter().enumerate() {
            let token = issuer.token(json!({"sub": subject}));
            for client in clients_of(&gateway, &token).await {
                client.call("echo", json!({})).await.result();
                assert_eq!(
                    upstream.calls().pop().unwrap().header("authorization"),
                    format!("Bearer issued-token-{}", index + 1)
                );
            }
            assert_eq!(form(&issuer.requests("/token")[index])["subject_token"], token);
        }
        assert_has(
            gateway.stateless().bearer("ada").call("echo", json!({})).await.message(),
            "no OAuth token to exchange",
        );
        assert_eq!((issuer.requests("/token").len(), upstream.calls().len()), (2, 4));
    }
}

#[tokio::test]
async fn a_caller_jwt_verifies_against_the_published_keys() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + "auth = { type = 'caller_jwt' }" + KEYS)).await;
    let keys =
        gateway.http().build().unwrap().get(gateway.url.replace("mcp", ".well-known/jwks.json")).send().await.unwrap();
    let keys: JwkSet = keys.json().await.unwrap();
    let mut rules = Validation::new(Algorithm::ES256);
    rules.set_audience(&[&upstream.url]);
    for (caller, groups) in [("ada", json!(["dev"])), ("bob", json!([]))] {
        gateway.stateless().bearer(caller).call("up_echo", json!({})).await.result();
        let token = upstream.calls().pop().unwrap().header("authorization").replace("Bearer ", "");
        let key = keys.find(&jsonwebtoken::decode_header(&token).unwrap().kid.unwrap()).unwrap();
        let claims =
            jsonwebtoken::decode::<Value>(&token, &DecodingKey::from_jwk(key).unwrap(), &rules).unwrap().claims;
        assert_eq!((&claims["sub"], &claims["groups"]), (&json!(format!("key:{caller}")), &groups));
    }
}

#[tokio::test]
async fn no_secret_appears_in_a_log_an_error_a_metric_or_the_admin_api() {
    let (upstream, issuer) = (Mock::start(Era::Strict, &[]).await, Issuer::start().await);
    upstream.intercept(|seen| {
        Some(json_response(if seen.path.contains("500") { 500 } else { 401 }, format!("{:?}", seen.headers)))
    });
    issuer.server.intercept(|seen| {
        Some(json_response(
            400,
            json!({"error": "invalid_client", "error_description": String::from_utf8_lossy(&seen.raw)}),
        ))
    });
    let tables = format!(
        "[log]\nlevel = 'debug'\n[audit]\nfile = 'audit'\n[[auth.keys]]\nname = 'ci'\nkey = 'key-secret'\n\
         [upstreams.a]\nurl = '{0}/path-secret?500=query-secret'\nheaders = {{ X-Key = 'header-secret' }}\n\
         [upstreams.b]\nurl = '{0}'\nheaders = {{ X-Key = 'header-secret' }}\n\
         [upstreams.c]\ncommand = ['no-such-program', 'argument-secret']\nenv = {{ A = 'env-secret' }}\n\
         [upstreams.d]\nurl = '{0}'\n{1}",
        upstream.url,
        oauth(&issuer, "client_credentials").replace(" }", ", secret_in_body = true }"),
    );
    let mut gateway = Gateway::start(&tables).await;
    let mut shown = gateway.stateless().bearer("wrong-secret").call("a_x", json!({})).await.raw;
    for name in ["a_x", "b_x", "c_x", "d_x"] {
        shown += gateway.stateless().bearer("key-secret").call(name, json!({"a": "call-secret"})).await.message();
    }
    shown += &(gateway.metrics().await + &gateway.get_admin("/api/status").await.text().await.unwrap());
    shown += &portico(gateway.folder.path(), &["check", "--connect", "--json"], "").await.stdout;
    gateway.stop(rustix::process::Signal::TERM).await;
    shown += &(gateway.log() + &std::fs::read_to_string(gateway.path("audit")).unwrap());
    assert_has(&shown, "invalid_client");
    assert!(!shown.contains("-secret"), "{shown}");
}

#[tokio::test]
async fn a_proxy_in_the_environment_gets_https_requests_to_providers_and_no_plain_ones() {
    let (upstream, issuer) = (Mock::start(Era::Strict, &["echo"]).await, Issuer::start().await);
    let proxy = Mock::start(Era::Lax, &[]).await;
    let address = proxy.url.replace("/mcp", "");
    let environment = [("HTTP_PROXY", &*address), ("HTTPS_PROXY", &address), ("NO_PROXY", ""), ("no_proxy", "")];
    let plain = oauth(&issuer, "client_credentials");
    let tables = upstream.table("up") + &plain + &upstream.table("secure") + &plain.replace("http:", "https:");
    let gateway = Gateway::start_in(&environment, "tls = false", &tables, &[]).await;
    assert_eq!(gateway.stateless().call("up_echo", json!({})).await.text(), "echo");
    let seen = proxy.state().seen.clone();
    assert!(!seen.is_empty() && seen.iter().all(|seen| seen.verb == "CONNECT"), "{seen:?}");
}
