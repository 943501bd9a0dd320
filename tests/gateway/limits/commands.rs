//! The configuration file, and what the commands print.

use super::*;

#[tokio::test]
async fn names_and_secrets_in_the_file_are_limited_in_length() {
    let folder = tempfile::tempdir().unwrap();
    for (config, allowed, refused, cause) in [
        ("[upstreams.@]\ncommand = ['true']", 40, 41, "1 to 40 letters"),
        ("[views.@]", 40, 41, "1 to 40 letters"),
        ("[upstreams.a]\ncommand = ['true']\nprefix = '@'", 64 - 12, 64 - 11, "catalog.max_name_length"),
        ("[fleet]\nsecrets = ['@']", 16, 15, "at least 16 characters"),
    ] {
        for (length, code, said) in [(allowed, 0, ""), (refused, 2, cause)] {
            std::fs::write(folder.path().join("gateway.toml"), config.replace('@', &filler(length))).unwrap();
            let output = portico(folder.path(), &["check"], "").await;
            assert_eq!(output.code, code, "{config}: {}", output.stderr);
            assert_has(&output.stderr, said);
        }
    }
}

#[tokio::test]
async fn an_imported_name_is_cut() {
    let folder = tempfile::tempdir().unwrap();
    for length in [36, 37] {
        let servers = json!({"mcpServers": {filler(length): {"command": "true"}}});
        std::fs::write(folder.path().join("mcp.json"), servers.to_string()).unwrap();
        let output = portico(folder.path(), &["import", "mcp.json"], "").await;
        assert_has(&output.stdout, &format!("[upstreams.{}]", filler(36)));
        assert_eq!(output.stderr.contains("is now called"), length > 36);
    }
}

#[tokio::test]
async fn a_listed_description_and_a_pins_difference_are_cut() {
    let upstream = Mock::start(Era::Strict, &["a", "b"]).await;
    let folder = folder_with(&upstream.table("up"));
    assert_eq!(portico(folder.path(), &["pin"], "").await.code, 0);
    upstream.state().tools[0]["description"] = "a".repeat(80).into();
    upstream.state().tools[1]["description"] = "b".repeat(81).into();
    let listed = portico(folder.path(), &["tools"], "").await.stdout;
    assert_has(&listed, &format!(" {}\n", "a".repeat(80)));
    assert_has(&listed, &format!(" {}…\n", "b".repeat(80)));

    (0..20).for_each(|number| upstream.state().tools[0][format!("k{number:02}")] = filler(398 + number).into());
    let changes = portico(folder.path(), &["pin", "--check"], "").await.stdout;
    assert_has(&changes, &format!("+ /k00: \"{}\"\n", filler(398)));
    assert_has(&changes, &format!("+ /k18: \"{}…\nand 1 more\n", filler(399)));
}
