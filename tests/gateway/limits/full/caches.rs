//! What is only kept to save work. Past its limit, answers stay right and memory stops growing.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::*;

/// The rule for `g0` allows `up_t0`, and so on.
fn rules(count: usize, more: impl Fn(usize) -> String) -> String {
    (0..count).map(|rule| format!("[[policy]]\nwho = ['group:g{rule}']\n{}\n", more(rule))).collect()
}

/// A caller who is in the groups that the bits of `number` name.
fn in_groups(number: usize) -> String {
    let groups: String = (0..usize::BITS).filter(|bit| number >> bit & 1 == 1).map(|bit| format!("g{bit},")).collect();
    format!("user: u\r\ngroups: {groups}\r\n")
}

#[tokio::test]
#[ignore = "slow; CI runs it"]
async fn verified_tokens_of_three_times_the_limit_are_all_accepted() {
    let key = Ed25519KeyPair::generate().unwrap();
    let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": URL_SAFE_NO_PAD.encode(key.public_key())}]});
    let issuer = "[[auth.issuers]]\nissuer = 'https://a.example'\naudience = 'b'\njwks_file = 'keys'";
    let gateway = Gateway::start_with("tls = false", issuer, &[("keys", &keys.to_string())]).await;
    // With its groups, each takes some 24 KB.
    let groups = json!((0..200).map(|number| format!("{number:036}")).collect::<Vec<_>>()).to_string();
    let ping = |number| {
        let claims =
            format!(r#"{{"iss":"https://a.example","aud":"b","exp":9e9,"sub":"u{number}","groups":{groups}}}"#);
        let signed = [r#"{"alg":"EdDSA"}"#, &claims].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
        let signature = URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes()));
        post(&format!("authorization: Bearer {signed}.{signature}\r\n"), "ping", json!({}))
    };
    let responses = pipeline(&gateway, (0..8000).chain([0]).map(ping)).await;
    assert_eq!(responses.matches(r#""result":{}"#).count(), 8001);
}

#[tokio::test]
#[ignore = "slow; CI runs it"]
async fn eight_thousand_combinations_of_rules_are_all_judged_rightly() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    upstream.state().tools = described(13, 0);
    let rules =
        rules(13, |rule| format!("allow = ['up_t{rule}', 'a{rule}_*']\ndeny = ['UP_T{}', '*_d{rule}_*']", rule + 1));
    let gateway = Gateway::start(&(upstream.table("up") + PROXY + &rules)).await;
    let responses =
        pipeline(&gateway, (0..1 << 13).map(|number| post(&in_groups(number), "tools/list", json!({})))).await;
    let lists: Vec<_> = responses.split("HTTP/1.1 200").skip(1).collect();
    assert_eq!(lists.len(), 1 << 13);
    for (groups, list) in lists.into_iter().enumerate() {
        let listed: usize = (0..13).map(|tool| usize::from(list.contains(&format!("up_t{tool}\""))) << tool).sum();
        assert_eq!(listed, groups & !(groups << 1));
    }
}

#[tokio::test]
#[ignore = "slow; CI runs it"]
async fn callers_past_two_thousand_get_their_own_lists_too() {
    let (upstream, gateway) = start(Era::Strict, &format!("forward_headers = ['team']{PROXY}")).await;
    upstream.intercept(|seen| {
        let list = json!({"tools": [tool(&format!("of-{}", seen.header("team")))], "ttlMs": 3_600_000});
        (seen.method() == "tools/list").then(|| answer(seen, list))
    });
    // The first callers are regulars, whom a cache might prefer to any newcomer.
    let teams: Vec<_> = (0..2000).chain(0..2000).chain(2000..2500).chain(0..100).collect();
    let list = |team| post(&format!("user: u{team}\r\nteam: {team}\r\n"), "tools/list", json!({}));
    let responses = pipeline(&gateway, teams.iter().map(list)).await;
    let listed: Vec<usize> =
        responses.split("up_of-").skip(1).map(|rest| rest.split('"').next().unwrap().parse().unwrap()).collect();
    assert!(listed == teams, "{} of {} lists", listed.len(), teams.len());
    assert_eq!(upstream.seen("tools/list").len(), 2500 + 100);
}

#[tokio::test]
#[ignore = "slow; CI runs it"]
async fn callers_who_are_sent_the_same_list_share_one_copy() {
    let (upstream, gateway) = start(Era::Strict, &format!("auth.type = 'caller_jwt'{PROXY}")).await;
    upstream.state().tools = described(100, 1500);
    // Copies of their own would take twice the cap.
    let responses =
        pipeline(&gateway, (0..400).map(|user| post(&format!("user: {user}\r\n"), "tools/list", json!({})))).await;
    assert_eq!((responses.matches("up_t99").count(), upstream.seen("tools/list").len()), (400, 400));
}

#[tokio::test]
#[ignore = "slow; CI runs it"]
async fn merged_lists_of_three_times_the_limit_are_all_served() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    (upstream.state().tools, upstream.state().hints.0) = (described(4, MIB), 3_600_000);
    let gateway = Gateway::start(&(upstream.table("up") + PROXY + &rules(8, |_| "allow = ['*']".into()))).await;
    allow(&gateway, 512);
    for groups in (1..192).chain([1]) {
        let response = pipeline(&gateway, [post(&in_groups(groups), "tools/list", json!({}))]).await;
        assert!(response.len() > 4 * MIB);
    }
}
