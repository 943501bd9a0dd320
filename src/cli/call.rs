//! `portico call`

use std::path::Path;

use bytestring::ByteString;

use super::Error;
use super::output::{printable, say};
use super::seat::{Seat, with_gateway};
use crate::call::{Call, Failure, Kind, Origin, Sink};
use crate::config::Config;
use crate::observe::{Era, Record};
use crate::protocol::meta::ResultType;
use crate::protocol::{Json, ListKind, Message, Method, Object, Request, meta, method};
use crate::route::Scope;

#[derive(clap::Args)]
pub struct Options {
    /// The tool, as `portico tools` lists it
    name: String,
    /// One JSON object, or key=value pairs
    arguments: Vec<String>,
    #[command(flatten)]
    seat: Seat,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(path: &Path, options: Options) -> Result<(), Error> {
    with_gateway(Config::load(path)?.for_one_command(), false, async |gateway| {
        let (scope, origin) = options.seat.take(&gateway.front.router())?;
        let schema = input_schema(&scope, &options.name, &origin).await;
        let params =
            Object::new().with("name", &*options.name).with("arguments", arguments(&options.arguments, &schema)?);
        let mut request = Request::own(Method::CallTool, params, Json::EMPTY_OBJECT);
        request.meta.set(meta::PROGRESS_TOKEN, Json::ZERO);
        request.meta.set(meta::LOG_LEVEL, "info");
        let ((sink, messages), mut record) = (Sink::channel(), Record::new(Era::Stateless, None));
        let work = scope.dispatch(Call::new(origin, request, sink), &mut record);
        let result = messages
            .forward(&Sink::default(), work, show_progress)
            .await
            .map_err(|failure| explained(&failure, &options.name))?;
        if ResultType::of(&result) != ResultType::Complete {
            return Err(Error::Failed("the tool asks for more input, which needs an MCP client".into()));
        }
        say!("{}", if options.json { Json::from(result.clone()).text().into() } else { for_people(&result) });
        if result.is_true("isError") { Err(Error::No) } else { Ok(()) }
    })
    .await
}

fn explained(failure: &Failure, name: &str) -> Error {
    let is_missing = matches!(failure.kind, Kind::Unknown | Kind::Denied);
    Error::Failed(if is_missing {
        format!("{failure}; `portico tools --why {name}` says why")
    } else {
        failure.to_string()
    })
}

/// Waits for the upstreams that the tool could need, however slowly they start.
async fn input_schema(scope: &Scope, name: &str, origin: &Origin) -> Json {
    let is_builtin = scope.builtin(name).is_some();
    let sources = if is_builtin { &scope.router.catalog.sources } else { scope.candidates(name, origin) };
    futures_util::future::join_all(sources.iter().map(|source| source.refetch(ListKind::Tools, origin))).await;
    let found = scope.find(ListKind::Tools, name, origin, std::time::Instant::now());
    found.and_then(|(_, tool)| tool.definition.at(&["inputSchema"])).unwrap_or(Json::EMPTY_OBJECT)
}

/// A value is JSON if it can be and the schema does not ask for a string, so `zip=01234` and `count=3` both work.
fn arguments(words: &[String], schema: &Json) -> Result<Json, Error> {
    if let [object] = words
        && object.trim_start().starts_with('{')
    {
        return Json::parse(&object.as_str().into())
            .map_err(|error| Error::Usage(format!("the arguments are not valid JSON: {error}")));
    }
    let member = |word: &String| {
        let (key, text) = word
            .split_once('=')
            .ok_or_else(|| Error::Usage(format!("`{word}` is neither key=value nor a JSON object")))?;
        let property = schema.at(&["properties", key]);
        let types = property.and_then(|property| property.at(&["type"]).or_else(|| property.at(&["anyOf"])));
        let is_text = types.is_some_and(|types| types.text().contains("\"string\""));
        Ok((ByteString::from(key), Json::parse(&text.into()).ok().filter(|_| !is_text).unwrap_or_else(|| text.into())))
    };
    words.iter().map(member).collect::<Result<Object, _>>().map(Json::from)
}

fn show_progress(message: Message) -> Option<Message> {
    let Message::Notification(told) = message else { return None };
    let text = |key| told.params.get(key).map(|value| value.string().map_or(value.text().into(), String::from));
    let line = match &*told.method {
        method::PROGRESS => {
            let total = text("total").map(|total| format!("/{total}")).unwrap_or_default();
            format!("progress {}{total} {}", text("progress")?, text("message").unwrap_or_default())
        }
        method::LOG => format!("{}: {}", text("level")?, text("data")?),
        _ => return None,
    };
    eprintln!("{}", printable(line.trim_end()));
    None
}

fn for_people(result: &Object) -> String {
    let describe = |block: &Json| {
        let text = |path: &[&str]| block.at(path)?.decode::<String>();
        text(&["text"]).or_else(|| text(&["resource", "text"])).unwrap_or_else(|| {
            let detail = text(&["uri"]).or_else(|| text(&["resource", "uri"])).or_else(|| text(&["mimeType"]));
            format!("[{} {}]", text(&["type"]).unwrap_or_default(), detail.unwrap_or_default())
        })
    };
    let blocks: Vec<_> = result.array("content").iter().flatten().map(describe).collect();
    match result.get("structuredContent") {
        Some(structured) if blocks.is_empty() => structured.text().into(),
        _ => blocks.join("\n"),
    }
}
