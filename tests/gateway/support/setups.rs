//! Configurations that several tests start from.

use std::fs::File;
use std::path::PathBuf;

use tempfile::TempDir;

use super::{Client, Gateway, Mock};

/// `ada` is in the group `dev`. The key of each is its name.
pub const KEYS: &str = "\n[[auth.keys]]\nname = 'ada'\nkey = 'ada'\ngroups = ['dev']\n\
    [[auth.keys]]\nname = 'bob'\nsha256 = '81B637D8FCD2C6DA6359E6963113A1170DE795E4B725B84D1E0B4CFD9EC58CE9'\n";

/// A client of each era with this token.
pub async fn clients_of(gateway: &Gateway, token: &str) -> [Client; 2] {
    let client = gateway.stateless().bearer(token);
    [client.clone(), client.initialize("2025-11-25").await]
}

/// One upstream under three names, one for each lane. Its tool `echo` is `echo`, `s_echo` and `c_echo`.
pub fn all_lanes(upstream: &Mock) -> String {
    upstream.table("d") + "prefix = ''" + &upstream.table("s") + &upstream.table("c") + "check_bodies = true\n"
}

pub const LANES: [(&str, &str); 3] = [("direct", ""), ("splice", "s_"), ("checked", "c_")];

pub fn folder_with(config: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("gateway.toml"), config).unwrap();
    folder
}

/// A pipe that takes a little and then blocks, until the file is read.
pub fn stalled_pipe(folder: &TempDir) -> (PathBuf, File) {
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let held = File::options().read(true).write(true).open(&pipe).unwrap();
    (pipe, held)
}

/// A session-era server in `sh`, with the one tool `echo`. `cases` match the lines that call it.
pub fn shell_server(cases: &str) -> String {
    const SERVER: &str = r#"while read -r line; do
    id=${line#*'"id":'}; start="{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":"
    case $line in
        *'"initialize"'*) echo "$start"'{"protocolVersion":"2024-11-05","capabilities":{"tools":{}}}}' ;;
        *'"ping"'*) echo "$start{}}" ;;
        *tools/list*) echo "$start"'{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}}' ;;
        CASES
    esac
done
"#;
    SERVER.replace("CASES", cases)
}
