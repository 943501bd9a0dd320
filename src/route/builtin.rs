//! The gateway's own tools: search and call for a view that asks for them, and status for callers whom a rule names.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::json;

use super::Scope;
use super::checked::required;
use crate::call::{Call, Failure, Reply};
use crate::catalog::{Item, Merged};
use crate::observe::{Record, Series};
use crate::protocol::{Json, ListKind, Method, Object, meta, shape};

const DEFAULT_MATCHES: usize = 5;
const MAX_MATCHES: usize = 25;

#[derive(Clone, Copy)]
pub enum Builtin {
    Search,
    Call,
    Status,
    Explain,
}

impl Builtin {
    fn name(self) -> &'static str {
        ["search_tools", "call_tool", "portico_status", "portico_explain"][self as usize]
    }

    fn item(self) -> Arc<Item> {
        let name = json!({"type": "string", "description": "The tool's exact name."});
        let (description, properties, required) = match self {
            Self::Search => (
                "Finds tools for a task among the many that are not listed, and returns their names and input schemas. Run one with call_tool.",
                json!({
                    "query": {"type": "string", "description": "Keywords for what to do and where, such as \"create github issue\"."},
                    "limit": {"type": "integer", "minimum": 1, "maximum": MAX_MATCHES, "default": DEFAULT_MATCHES},
                }),
                vec!["query"],
            ),
            Self::Call => (
                "Runs a tool that search_tools found.",
                json!({"name": name, "arguments": {"type": "object", "description": "As its input schema says.", "additionalProperties": true}}),
                vec!["name"],
            ),
            Self::Status => (
                "Tells the health, protocol, tool count and last error of each server behind this gateway.",
                json!({}),
                vec![],
            ),
            Self::Explain => {
                ("Tells why a tool is or is not available through this gateway.", json!({"name": name}), vec!["name"])
            }
        };
        let definition = json!({
            "name": self.name(),
            "description": description,
            "inputSchema": {"type": "object", "properties": properties, "required": required},
            "annotations": {"readOnlyHint": !matches!(self, Self::Call)},
        });
        Arc::new(Item::new("portico", self.name(), self.name(), Json::of(&definition), Default::default()))
    }
}

impl Scope {
    fn builtins(&self) -> impl Iterator<Item = Builtin> {
        let search = self.view.settings.search.then_some([Builtin::Search, Builtin::Call]);
        search
            .into_iter()
            .chain(self.identity.grant.sees_status.then_some([Builtin::Status, Builtin::Explain]))
            .flatten()
    }

    pub fn builtin(&self, name: &str) -> Option<Builtin> {
        self.builtins().find(|builtin| builtin.name() == name)
    }

    /// What is listed of `merged`.
    pub fn with_builtins(&self, merged: Arc<Merged>) -> Arc<Merged> {
        if merged.kind != ListKind::Tools || self.builtins().next().is_none() {
            return merged;
        }
        let list = || {
            let stays = |item: &&Arc<Item>| {
                self.builtin(&item.name).is_none()
                    && (!self.view.settings.search || self.view.favourites.is_match(&*item.name))
            };
            let items = merged.items().filter(stays).cloned().chain(self.builtins().map(Builtin::item));
            Arc::new(Merged::new(merged.kind, Vec::new(), Vec::new(), items.collect()))
        };
        merged.listed.get_or_init(list).clone()
    }

    pub(super) async fn call_builtin(&self, builtin: Builtin, mut call: Call, record: &mut Record) -> Reply {
        let arguments = call.request.params.object("arguments").unwrap_or_default();
        record.series = Some(Series::get("", Method::CallTool.label(), builtin.name()));
        if matches!(builtin, Builtin::Status | Builtin::Explain) {
            // Just after the start, and for a caller with lists of its own, nothing may have been read yet.
            record.wait();
            join_all(ListKind::ALL.map(|kind| self.router.catalog.gather(kind, &call.origin, |_| true))).await;
            record.resume();
        }
        let answer = match builtin {
            Builtin::Call => {
                let name = required(&arguments, "name")?;
                record.describe(&Method::CallTool, || Some(name.clone()));
                call.request.params.set("arguments", inner_arguments(&arguments)?);
                call.origin.mirrors_params = false;
                return self.call_tool(&name, call, record).await;
            }
            Builtin::Search => {
                let limit = arguments.decode("limit").unwrap_or(DEFAULT_MATCHES).clamp(1, MAX_MATCHES);
                let (merged, _) = self.merged(ListKind::Tools, &call.origin).await;
                let found = merged.search(&required(&arguments, "query")?, limit).await;
                Object::new().with("tools", Json::list(found.iter().map(|tool| &tool.definition)))
            }
            Builtin::Status => Object::new().with("upstreams", Json::of(&self.router.upstream_reports(&call.origin))),
            Builtin::Explain => {
                let (is_available, reasons) = self.explain(&required(&arguments, "name")?, &call.origin);
                Object::new().with("available", Json::of(&is_available)).with("reasons", Json::of(&reasons))
            }
        };
        Ok(meta::complete().with("content", Json::list([&shape::text_block(Json::from(answer).text())])))
    }
}

fn inner_arguments(outer: &Object) -> Result<Json, Failure> {
    let given = outer.get("arguments").cloned().unwrap_or(Json::EMPTY_OBJECT);
    // Models often write a free-form object as a string of JSON.
    let arguments = given.string().map_or(Some(given), |text| Json::parse(&text).ok());
    arguments.filter(Json::is_object).ok_or_else(|| Failure::invalid("`arguments` must be an object"))
}
