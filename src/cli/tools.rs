//! `portico tools`

use std::path::Path;

use serde_json::json;

use super::Error;
use super::output::{self, say};
use super::seat::{Seat, hear_all, with_gateway};
use crate::config::Config;
use crate::protocol::{Json, ListKind};

const DESCRIPTION_WIDTH: usize = 80;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    seat: Seat,
    /// Explain why this tool is or is not available; exits with 1 if it is not
    #[arg(long, value_name = "NAME")]
    why: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(path: &Path, options: Options) -> Result<(), Error> {
    with_gateway(Config::load(path)?.for_one_command(), false, async |gateway| {
        let router = gateway.front.router();
        let (scope, origin) = options.seat.take(&router)?;
        hear_all(&router, &origin).await;
        if let Some(name) = &options.why {
            let (is_available, reasons) = scope.explain(name, &origin);
            if options.json {
                output::json(&json!({"available": is_available, "reasons": reasons}));
            } else {
                say!("{}", reasons.join("\n"));
            }
            return if is_available { Ok(()) } else { Err(Error::No) };
        }

        let listed = scope.with_builtins(scope.merged(ListKind::Tools, &origin).await.0);
        if options.json {
            output::json(&listed.items().map(|tool| &tool.definition).collect::<Vec<_>>());
        } else {
            output::table(
                ["TOOL", "DESCRIPTION"],
                listed.items().map(|tool| [tool.name.to_string(), summary(&tool.definition)]),
            );
        }
        let missing: Vec<_> = router
            .catalog
            .sources
            .iter()
            .filter_map(|source| Some(source.absence(ListKind::Tools, &origin)?.to_string()))
            .collect();
        if missing.is_empty() {
            Ok(())
        } else {
            Err(Error::Failed(format!("the list is not whole:\n{}", missing.join("\n"))))
        }
    })
    .await
}

fn summary(definition: &Json) -> String {
    let description = definition.at(&["description"]).and_then(|text| text.string()).unwrap_or_default();
    let line = description.trim().lines().next().unwrap_or_default();
    match line.char_indices().nth(DESCRIPTION_WIDTH) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.into(),
    }
}
