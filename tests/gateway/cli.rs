use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

#[tokio::test]
async fn the_demo_prints_a_curl_line_whose_request_works() {
    let folder = TempDir::new().unwrap();
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_portico"));
    command.args(["demo", "--any-port"]).env("HOME", folder.path()).env_remove("XDG_STATE_HOME");
    let mut demo = command.envs(memory::ON_DEMAND).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    memory::cap(rustix::process::Pid::from_raw(demo.id().unwrap() as i32).unwrap());
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    let curl = loop {
        match lines.next_line().await.unwrap().unwrap() {
            line if line.contains("curl ") => break line,
            _ => {}
        }
    };
    // Every other piece is quoted: the CA, each header, and the body.
    let pieces: Vec<_> = curl.split('\'').collect();
    let (url, quoted) =
        (pieces[2].split_whitespace().next().unwrap(), pieces.iter().skip(1).step_by(2).collect::<Vec<_>>());
    let [ca, headers @ .., body] = &quoted[..] else { panic!("{curl}") };
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let http = || {
        reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([reqwest::Certificate::from_pem(&std::fs::read(ca).unwrap()).unwrap()])
    };
    let client = headers
        .iter()
        .filter_map(|header| header.split_once(": "))
        .fold(Client::new(http().build().unwrap(), url), |client, (name, value)| client.with(name, value));
    assert_eq!(client.post(body).await.text(), "5");

    let client = sdk::Client::over(http(), url, "2025-06-18").await;
    assert_eq!(client.tools().await, ["countdown", "math_add", "math_divide", "now", "text_reverse", "text_words"]);
    assert_eq!(client.call("text_words", json!({"text": "one two"})).await, "2");
}

#[tokio::test]
async fn init_writes_a_valid_file_and_never_overwrites_one() {
    let folder = TempDir::new().unwrap();
    let run = async |arguments: &[&str]| portico(folder.path(), arguments, "").await;
    assert_has(&run(&["check"]).await.stderr, "`portico init` writes one");
    assert_eq!([run(&["init"]).await.code, run(&["check"]).await.code, run(&["init"]).await.code], [0, 0, 1]);
    assert_has(&run(&["completions", "bash"]).await.stdout, "--connect");
    let schema: Value = serde_json::from_str(&run(&["schema"]).await.stdout).unwrap();
    assert_eq!(
        schema["properties"]["upstreams"]["additionalProperties"]["properties"]["unlisted"]["enum"],
        json!(["refuse", "forward"])
    );
}

#[tokio::test]
async fn check_warns_of_a_rule_for_a_key_that_does_not_exist() {
    let folder = folder_with(&format!("{KEYS}[[policy]]\nwho = ['key:ada', 'key:typo']\ndeny = ['*']"));
    let output = portico(folder.path(), &["check"], "").await;
    assert_eq!((output.code, &*output.stderr), (0, "warning: `who` names `key:typo`, but there is no such key\n"));
}

#[tokio::test]
async fn check_connect_shows_each_upstream_or_how_to_mend_it() {
    let (new, old, locked) = (
        Mock::start(Era::Strict, &["a", "b"]).await,
        Mock::start(Era::Session, &["a"]).await,
        Mock::start(Era::Lax, &[]).await,
    );
    locked.intercept(|_| Some(json_response(401, "")));
    let folder = folder_with(
        &(new.table("new")
            + &old.table("old")
            + &locked.table("locked")
            + "[upstreams.typo]\ncommand = ['no-such-program']"),
    );
    let output = portico(folder.path(), &["check", "--connect"], "").await;
    let words = output.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "new up stateless (2026-07-28, http) splice 2 ",
        "old up session (2025-11-25, http) checked 1 ",
        "Give it a token",
        "Install the program",
    ] {
        assert_has(&words, expected);
    }
    assert_eq!((output.code, &*output.stderr), (1, "portico: 2 of 4 upstreams failed\n"));
    assert!(old.state().sessions.is_empty());

    let report: Value =
        serde_json::from_str(&portico(folder.path(), &["check", "--connect", "--json"], "").await.stdout).unwrap();
    assert!(report["upstreams"][1]["latency_ms"].is_f64() && report["upstreams"][0]["remedy"].is_string());
}

#[tokio::test]
async fn tools_lists_what_a_caller_sees_and_explains_what_is_missing() {
    let (one, two) =
        (Mock::start(Era::Strict, &["ok", "wipe", "hidden", "same"]).await, Mock::start(Era::Strict, &["same"]).await);
    one.state().tools[0]["description"] = "Clears \u{1b}[2J nothing\nSecond line".into();
    one.state().tools.push(json!({"name": "broken"}));
    let policy = "[[policy]]\nwho = ['group:dev']\nallow = ['*']\n[[policy]]\nwho = ['*']\ndeny = ['wipe']";
    let tables =
        one.table("one") + "prefix = ''\nexclude = ['hidden']" + &two.table("two") + "prefix = ''" + KEYS + policy;
    let folder = folder_with(&tables);
    let tools = async |arguments: &[&str]| portico(folder.path(), &[&["tools"], arguments].concat(), "").await;
    assert_eq!(tools(&["--as", "key:ada"]).await.stdout, "TOOL  DESCRIPTION\nok    Clears \\u001b[2J nothing\n");
    assert_eq!(serde_json::from_str::<Vec<Value>>(&tools(&["--json"]).await.stdout).unwrap().len(), 2);

    std::fs::write(folder.path().join("gateway.toml"), tables + "\n[upstreams.gone]\ncommand = ['no-such-program']")
        .unwrap();
    for (caller, name, code, reason) in [
        ("key:ada", "ok", 0, "is available"),
        ("key:bob", "ok", 1, "no policy rule allows it"),
        ("key:ada", "wipe", 1, "policy rule 2 denies it"),
        ("key:ada", "hidden", 1, "`exclude` leaves it out"),
        ("key:ada", "same", 1, "`two` offers it too"),
        ("key:ada", "broken", 1, "inputSchema"),
        ("key:ada", "gone_x", 1, "cannot start"),
        ("key:ada", "one_OK", 1, "`ok` (`ok` on upstream `one`) is available"),
    ] {
        let output = tools(&["--as", caller, "--why", name]).await;
        assert_has(&output.stdout, reason);
        assert_eq!(output.code, code, "{name}");
    }
    assert_eq!([tools(&[]).await.code, tools(&["--as", "ada"]).await.code], [1, 2]);
}

#[tokio::test]
async fn call_prints_the_result_shows_progress_and_types_arguments_by_the_schema() {
    let upstream = Mock::start(Era::Session, &["chatter", "fail"]).await;
    upstream
        .state()
        .tools
        .push(json!({"name": "mirror", "inputSchema": {"type": "object", "properties": {"zip": {"type": "string"}}}}));
    let folder = folder_with(&upstream.table("up"));
    let call = async |arguments: &[&str]| portico(folder.path(), &[&["call"], arguments].concat(), "").await;
    let output = call(&["up_chatter"]).await;
    assert_eq!((output.code, &*output.stdout, &*output.stderr), (0, "done\n", "progress 1\nerror: error\n"));
    for arguments in [&["zip=1234", "count=3", "name=a b"][..], &[r#"{"zip":"1234","count":3,"name":"a b"}"#]] {
        let output = call(&[&["up_mirror", "--json"], arguments].concat()).await;
        assert_eq!(
            serde_json::from_str::<Value>(&output.stdout).unwrap(),
            json!({"zip": "1234", "count": 3, "name": "a b", "resultType": "complete"})
        );
    }
    assert_eq!(
        [call(&["up_fail"]).await.code, call(&["up_nothing"]).await.code, call(&["up_fail", "oops"]).await.code],
        [1, 1, 2]
    );
}
