//! How long lists, sessions and children are kept.

use rustix::process::{Signal, kill_process, test_kill_process};

use super::super::children::{newest_child, server_with};
use super::*;

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_list_is_kept_for_a_day_and_a_callers_own_for_half_an_hour_unused() {
    for (rest, is_own) in [("", false), ("auth.type = 'caller_jwt'", true)] {
        let upstream = Mock::start(Era::Strict, &["echo"]).await;
        upstream.state().hints.0 = u64::MAX;
        let gateway = Clock::default().start(&(upstream.table("up") + UNHURRIED + rest + KEYS)).await;
        let reads = async || {
            assert_eq!(gateway.stateless().bearer("ada").tools().await, ["up_echo"]);
            upstream.seen("tools/list").len()
        };
        if is_own {
            let before = reads().await;
            for (unused, more) in [(30 * MINUTE - MARGIN, 0), (30 * MINUTE - MARGIN, 0), (30 * MINUTE, 1)] {
                gateway.skip(unused).await;
                assert_eq!(reads().await, before + more);
            }
        } else {
            assert_grows_after(&gateway, DAY, reads).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_caller_who_has_listened_for_an_hour_finds_the_changes_that_it_is_told_of() {
    let (upstream, gateway) = start(Era::Strict, &format!("auth.type = 'caller_jwt'{KEYS}")).await;
    upstream.state().hints.0 = u64::MAX;
    let client = gateway.stateless().bearer("ada");
    let mut stream = client.listen(&[]).await;
    stream.next().await;
    gateway.skip(HOUR).await;
    for name in ["x", "y"] {
        upstream.add_tool(name);
        assert_eq!(stream.next().await.unwrap()["method"], "notifications/tools/list_changed");
        assert_eq!(client.tools().await.pop().unwrap(), format!("up_{name}"));
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_merged_list_is_kept_for_ten_minutes_unused() {
    let twin = Mock::start(Era::Strict, &["same"]).await;
    let tables = ["one", "two"].map(|name| twin.table(name) + UNHURRIED + "prefix = ''").concat();
    let gateway = Clock::default().start(&tables).await;
    // Each merge from nothing logs the clash for both upstreams.
    for (unused, merges) in [(0, 1), (10 * MINUTE - MARGIN, 1), (10 * MINUTE, 2)] {
        gateway.skip(unused).await;
        assert!(gateway.stateless().tools().await.is_empty());
        linger().await;
        eventually("the log", async || logged(&gateway, "withheld").len() == 2 * merges).await;
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn the_probe_and_the_check_for_an_upgrade_come_every_five_minutes() {
    let is_probe: fn(&Seen) -> bool = |seen| seen.method() == "tools/call";
    for (era, fits) in [(Era::Strict, is_probe), (Era::Session, |seen| seen.method() == "server/discover")] {
        let (upstream, gateway) = start(era, "").await;
        assert_grows_after(&gateway, 5 * MINUTE, async || count(&upstream, fits)).await;
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn at_max_sessions_one_that_has_been_idle_for_two_minutes_makes_room() {
    let (upstream, gateway) = start(Era::Session, "max_sessions = 1").await;
    assert_serves(&gateway.session().await).await;
    let next = gateway.session().await;
    gateway.skip(2 * MINUTE - MARGIN).await;
    assert_at_cap(&next.call("up_echo", json!({})).await, "max_sessions");
    gateway.skip(MARGIN).await;
    assert_serves(&next).await;
    let first = upstream.calls()[0].header("mcp-session-id").to_owned();
    eventually("its end", async || !upstream.state().sessions.contains(&first)).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_servers_retry_is_an_hour_at_most() {
    let (upstream, gateway) = start(Era::Session, "").await;
    let is_standing = |seen: &Seen| seen.verb == "GET";
    eventually("the stream", async || !upstream.streams(is_standing).is_empty()).await;
    upstream.streams(is_standing)[0].raw(format!("retry: {}\n\n", u64::MAX));
    upstream.state().streams.clear();
    // The wait starts once the gateway has seen the stream end, which nothing shows.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_grows_after(&gateway, HOUR, async || count(&upstream, is_standing)).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn the_exit_waits_three_seconds_for_children_and_leaves_none_behind() {
    let script = server_with("trap '' TERM\nSERVEecho > lingers; for _ in $(seq 90); do sleep 1; done");
    let table = "[upstreams.up]\ncommand = ['sh', 'server']\nprotocol = '2025-11-25'";
    let mut gateway = Clock { is_slow: true, files: &[("server", &script)], ..Clock::default() }.start(table).await;
    let child = newest_child(&gateway);
    kill_process(gateway.pid(), Signal::TERM).unwrap();
    eventually("its input to close", async || gateway.path("lingers").exists()).await;
    linger().await;
    assert!(!gateway.has_exited());
    // The child's second grace, which starts with this skip, would outlast the test's patience.
    gateway.skip(3).await;
    eventually("the exit", async || gateway.has_exited()).await;
    eventually("the child to be gone", async || test_kill_process(child).is_err()).await;
}
