//! What an upstream may list, and what is searched of it.

use super::*;

#[tokio::test]
async fn long_names_and_uris_are_withheld_and_long_instructions_and_lifetimes_cut() {
    let upstream = Mock::start(Era::Strict, &[&filler(512), &filler(513)]).await;
    let uri = |length: usize| format!("a://{}", filler(length - 4));
    upstream.state().prompts = [512, 513].map(|length| json!({"name": filler(length)})).into();
    upstream.state().resources = [8 * KIB, 8 * KIB + 1].map(|length| json!({"name": "n", "uri": uri(length)})).into();
    upstream.state().greeting["instructions"] = filler(32 * KIB + 1).into();
    upstream.state().hints = (u64::MAX, "public");
    let gateway = Gateway::start(&(upstream.table("up") + "prefix = ''")).await;
    let client = gateway.stateless();
    for (list, key, kept) in
        [("tools", "name", filler(512)), ("prompts", "name", filler(512)), ("resources", "uri", uri(8 * KIB))]
    {
        let reply = client.request(&format!("{list}/list"), json!({})).await;
        assert_eq!(reply.names(list, key), [kept]);
        assert_eq!(reply.result()["ttlMs"].as_u64().unwrap().div_ceil(3_600_000), 24);
    }
    assert_eq!(gateway.log().matches("too long").count(), 3);
    assert_eq!(client.request("server/discover", json!({})).await.result()["instructions"], filler(32 * KIB));
}

/// Every page is empty but the last.
fn serve_pages(upstream: &Mock, pages: usize, last: Value) {
    upstream.intercept(move |seen| {
        let page = seen.json["params"]["cursor"].as_str().map_or(1, |cursor| cursor.parse().unwrap());
        let list = || {
            if page < pages {
                json!({"tools": [], "nextCursor": (page + 1).to_string()})
            } else {
                json!({"tools": last})
            }
        };
        (seen.method() == "tools/list").then(|| answer(seen, list()))
    });
}

#[tokio::test]
async fn a_list_with_too_many_items_or_pages_leaves_the_last_good_one() {
    for (items, pages) in [(200_001, 1), (0, 10_001)] {
        let (upstream, gateway) = start(Era::Strict, "").await;
        let before = gateway.stateless().tools().await;
        serve_pages(&upstream, pages, json!(vec![0; items]));
        upstream.add_tool("new");
        eventually("the read to fail", async || gateway.log().contains("more than 200000 items, 10000 pages")).await;
        assert_eq!(gateway.stateless().tools().await, before);
    }
}

#[tokio::test]
async fn a_list_with_the_most_items_and_pages_is_read() {
    let (upstream, gateway) = start(Era::Strict, "").await;
    // What is no definition counts as an item, and is quicker to read than one.
    serve_pages(&upstream, 10_000, [vec![json!(0); 199_999], vec![tool("last")]].concat().into());
    upstream.add_tool("new");
    eventually("the list", async || gateway.stateless().tools().await == ["up_last"]).await;
}

#[tokio::test]
async fn a_list_that_changes_during_every_read_is_still_used() {
    let (upstream, gateway) = start(Era::Strict, "").await;
    let listeners = upstream.streams(|seen| seen.method() == "subscriptions/listen");
    upstream.intercept(move |seen| {
        let ((tap, response), id) = ((seen.method() == "tools/list").then(events)?, seen.json["id"].clone());
        listeners[0].send(json!({"method": "notifications/tools/list_changed"}));
        tokio::spawn(async move {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            tap.send(json!({"id": id, "result": {"tools": [tool("restless")]}}));
        });
        Some(response)
    });
    upstream.add_tool("new");
    eventually("the list", async || gateway.stateless().tools().await == ["up_restless"]).await;
}

#[tokio::test]
async fn only_so_many_withheld_items_are_logged_at_once() {
    let (broken, twin) = (Mock::start(Era::Strict, &[]).await, Mock::start(Era::Strict, &[]).await);
    broken.state().tools = (0..101).map(|number| json!({"name": format!("t{number}")})).collect();
    twin.state().tools = (0..11).map(|number| tool(&format!("t{number}"))).collect();
    let twins = twin.table("one") + "prefix = ''" + &twin.table("two") + "prefix = ''";
    let mut gateway = Gateway::start(&(broken.table("broken") + &twins)).await;
    assert!(gateway.stateless().tools().await.is_empty());
    assert_eq!(gateway.metric("portico_catalog_withheld", &[]).await, 101.0 + 22.0);
    gateway.stop(rustix::process::Signal::TERM).await;
    eventually("the end of the log", async || gateway.log().contains("draining")).await;
    let (invalid, clashes): (Vec<_>, Vec<_>) =
        logged(&gateway, "withheld").into_iter().partition(|line| line["upstream"] == "broken");
    assert_eq!((invalid.len(), clashes.len()), (100, 20));
}

#[tokio::test]
async fn a_search_reads_only_so_much_of_a_query_and_a_tool() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    let words: Vec<_> =
        (b'a'..=b'z').flat_map(|letter| ["zork", "quux"].map(|stem| format!("{stem}{}o", letter as char))).collect();
    let ending_at = |length: usize, word: &str| ".".repeat(length - word.len()) + word;
    let described =
        |name: &str, text: String| json!({"name": name, "description": text, "inputSchema": {"type": "object"}});
    let sized = |name: &str, size| {
        let schema = padded(json!({"type": "object", "default": "@", "properties": {"walrus": {}}}), size);
        json!({"name": name, "inputSchema": schema.parse::<Value>().unwrap()})
    };
    upstream.state().tools = vec![
        described("wordy", words.join(" ")),
        described("near", ending_at(4 * KIB, "zebra")),
        described("far", ending_at(4 * KIB + 5, "zebra")),
        json!({"name": "titled", "title": ending_at(4 * KIB, "okapi"), "inputSchema": {"type": "object"}}),
        json!({"name": "overtitled", "title": ending_at(4 * KIB + 5, "okapi"), "inputSchema": {"type": "object"}}),
        sized("small", 256 * KIB),
        sized("large", 256 * KIB + 1),
    ];
    upstream.state().tools.extend((0..26).map(|number| described(&format!("t{number}"), "common".into())));
    let gateway = Gateway::start(&(upstream.table("up") + "[views.all]\nsearch = true")).await;
    let search = async |query: &str| {
        let reply = gateway.stateless().at("/all").call("search_tools", json!({"query": query, "limit": 1000})).await;
        let found: Value = reply.text().parse().unwrap();
        let mut names: Vec<String> =
            found["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect();
        names.sort();
        names
    };
    assert_eq!(search("common").await.len(), 25);
    for (query, found) in [
        ("zebra".into(), &["up_near"][..]),
        ("okapi".into(), &["up_titled"]),
        ("walrus".into(), &["up_small"]),
        ("large".into(), &["up_large"]),
        (ending_at(KIB, "zebra"), &["up_near"]),
        (ending_at(KIB + 5, "zebra"), &[]),
        (words[..31].join(" ") + " zebra", &["up_near", "up_wordy"]),
        (words[..32].join(" ") + " zebra", &["up_wordy"]),
    ] {
        assert_eq!(search(&query).await, found, "{query}");
    }
}

#[tokio::test]
async fn a_name_that_is_too_long_ends_in_eight_digits_of_its_hash() {
    let upstream = Mock::start(Era::Strict, &[&filler(100)]).await;
    let gateway = Gateway::start(&(upstream.table("up") + "[catalog]\nmax_name_length = 20")).await;
    assert_eq!(gateway.stateless().tools().await, ["up_xxxxxxxx_09ecb6eb"]);
}
