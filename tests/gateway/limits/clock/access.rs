//! Tokens, keys and certificates.

use super::super::providers::token_from;
use super::*;

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn an_upstream_token_lives_five_minutes_unless_told_a_day_at_most_and_is_replaced_early() {
    for (expires_in, replaced_after) in [(json!(200), 160), (Value::Null, 4 * MINUTE), (json!(u64::MAX), DAY - MINUTE)]
    {
        let provider = Mock::start(Era::Lax, &[]).await;
        provider.intercept(move |_| Some(json_response(200, json!({"access_token": "t", "expires_in": expires_in}))));
        let (_upstream, gateway) = start(Era::Strict, &token_from(&provider)).await;
        assert_grows_after(&gateway, replaced_after, async || {
            assert_serves(&gateway.stateless()).await;
            provider.state().seen.len()
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_caller_jwt_lasts_five_minutes_and_is_replaced_after_four() {
    let (upstream, gateway) = start(Era::Strict, &format!("auth.type = 'caller_jwt'{KEYS}")).await;
    assert_grows_after(&gateway, 4 * MINUTE, async || {
        assert_serves(&gateway.stateless().bearer("ada")).await;
        let call = upstream.calls().pop().unwrap();
        let claims: Value =
            jsonwebtoken::dangerous::insecure_decode_claims(&call.header("authorization")[7..]).unwrap();
        let [issued, expires] = ["iat", "exp"].map(|claim| claims[claim].as_i64().unwrap());
        assert_eq!(expires - issued, 5 * MINUTE);
        issued as usize
    })
    .await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_withdrawn_key_is_trusted_for_five_minutes_at_most() {
    let issuer = Issuer::start().await;
    let (_upstream, gateway) = start(Era::Strict, &issuer.table()).await;
    let client = gateway.stateless().bearer(&issuer.token(json!({})));
    assert_serves(&client).await;
    // The fetch at the start may follow the one that this token brought.
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    issuer.rotate();
    assert_grows_after(&gateway, 5 * MINUTE, async || client.call("up_echo", json!({})).await.status.into()).await;
    assert_has(client.call("up_echo", json!({})).await.message(), "no key of its issuer has signed it");
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_token_outlasts_the_memory_of_it_but_not_its_expiry() {
    let issuer = Issuer::start().await;
    let (_upstream, gateway) = start(Era::Strict, &issuer.table()).await;
    let expires = jsonwebtoken::get_current_timestamp() as i64 + 2 * HOUR;
    let client = gateway.stateless().bearer(&issuer.token(json!({"exp": expires})));
    assert_serves(&client).await;
    gateway.skip(2 * HOUR - MARGIN).await;
    assert_serves(&client).await;
    gateway.skip(MARGIN).await;
    assert_has(client.call("up_echo", json!({})).await.message(), "it has expired");
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn the_local_certificate_expires_and_a_reload_makes_another() {
    // Both are valid from the day before they are made.
    for (days_old, is_trusted) in [(818, true), (819, false)] {
        let gateway =
            Clock { seconds_ahead: -days_old * DAY - MINUTE, has_tls: true, ..Clock::default() }.start("").await;
        let connect = async || gateway.http().build().unwrap().get(&gateway.url).send().await;
        let outcome = connect().await;
        assert_eq!((outcome.is_ok(), format!("{outcome:?}").contains("Expired")), (is_trusted, !is_trusted));
        gateway.skip(days_old * DAY).await;
        gateway.reload("# changed").await;
        connect().await.unwrap();

        let (_, ca) = x509_parser::pem::parse_x509_pem(&std::fs::read(gateway.path("state/ca.pem")).unwrap()).unwrap();
        let validity = ca.parse_x509().unwrap().validity().clone();
        assert_eq!(validity.not_after.timestamp() - validity.not_before.timestamp(), 3650 * DAY);
    }
}
