//! What an identity provider may send.

use super::*;

pub fn token_from(provider: &Mock) -> String {
    format!("auth = {{ type = 'client_credentials', token_url = '{}', client_id = 'a' }}\n", provider.url)
}

#[tokio::test]
async fn a_providers_reply_is_limited_and_a_token_is_replaced_when_its_life_ends() {
    let provider = Mock::start(Era::Lax, &[]).await;
    let issue = |token: &'static str, life: u64, size| {
        let reply = padded(json!({"access_token": token, "expires_in": life, "more": "@"}), size);
        provider.intercept(move |_| Some(json_response(200, &reply)));
    };
    issue("brief", 1, MIB);
    let (upstream, gateway) = start(Era::Strict, &token_from(&provider)).await;
    let client = gateway.stateless();
    assert_serves(&client).await;
    issue("large", 1, MIB + 1);
    let gets = async |text| eventually(text, async || client.call("up_echo", json!({})).await.raw.contains(text)).await;
    gets("the reply is larger than 1048576 bytes").await;
    issue("endless", u64::MAX, KIB);
    gets(r#""text":"echo""#).await;
    assert_eq!(upstream.calls().pop().unwrap().header("authorization"), "Bearer endless");
}

#[tokio::test]
async fn a_token_may_be_a_minute_early_and_gets_503_while_its_keys_cannot_be_had() {
    let issuer = Issuer::start().await;
    let (_upstream, gateway) = start(Era::Strict, &issuer.table()).await;
    let early = |seconds| {
        gateway.stateless().bearer(&issuer.token(json!({"nbf": jsonwebtoken::get_current_timestamp() + seconds})))
    };
    let known = early(60);
    assert_serves(&known).await;
    assert_eq!(early(90).call("up_echo", json!({})).await.status, 401);

    issuer.rotate();
    issuer.server.intercept(|_| Some(json_response(200, filler(MIB + 1))));
    assert_eq!(early(0).call("up_echo", json!({})).await.status, 503);
    eventually("the cause", async || gateway.log().contains("the reply is larger than 1048576 bytes")).await;
    assert_serves(&known).await;
}

#[tokio::test]
async fn unknown_keys_bring_one_fetch_a_second() {
    let issuer = Issuer::start().await;
    let gateway = Gateway::start(&issuer.table()).await;
    let began = std::time::Instant::now();
    for kid in ["a", "b", "c"] {
        let client = gateway.stateless().bearer(&issuer.token_with(json!({"kid": kid}), json!({})));
        assert_eq!(client.request("tools/list", json!({})).await.status, 401);
    }
    assert!(began.elapsed().as_secs() >= 2);
}
