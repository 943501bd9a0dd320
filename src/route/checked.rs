//! The `checked` lane: requests whose envelope has been read.

use std::time::Duration;

use bytestring::ByteString;

use super::Scope;
use crate::call::{Call, Failure, Reply};
use crate::catalog::{Item, Source};
use crate::observe::Record;
use crate::protocol::envelope::refuse_ambiguous;
use crate::protocol::{Json, ListKind, Method, Object, capabilities, code, headers, meta};

pub fn required(params: &Object, key: &str) -> Result<ByteString, Failure> {
    params.string(key).ok_or_else(|| Failure::invalid(format!("`{key}` is missing or not a string")))
}

impl Scope {
    /// Serves any stateless request but `subscriptions/listen`.
    pub async fn dispatch(&self, call: Call, record: &mut Record) -> Reply {
        match &call.request.method {
            Method::CallTool => {
                let name = required(&call.request.params, "name")?;
                match self.builtin(&name) {
                    Some(builtin) => Box::pin(self.call_builtin(builtin, call, record)).await,
                    None => self.call_tool(&name, call, record).await,
                }
            }
            _ => Box::pin(self.dispatch_other(call, record)).await,
        }
    }

    async fn dispatch_other(&self, call: Call, record: &mut Record) -> Reply {
        match &call.request.method {
            Method::Discover => Ok(self.discover(&call.origin).await),
            Method::GetPrompt => self.get_prompt(call, record).await,
            Method::ReadResource => self.read_resource(call, record).await,
            Method::Complete => self.complete(call, record).await,
            Method::GetTask | Method::UpdateTask | Method::CancelTask => self.task(call, record).await,
            other => match ListKind::listed_by(other) {
                Some(kind) => self.list(kind, &call, record).await,
                None => Err(Failure::unknown_method(other.as_str())),
            },
        }
    }

    async fn send(
        &self,
        source: &Source,
        tool: Option<&Item>,
        (call, pin): (&Call, Option<&str>),
        record: &mut Record,
    ) -> Reply {
        let _permit = self.admit(source, tool, record)?;
        record.wait();
        let served = source.upstream.call(call, pin).await;
        record.resume();
        let mut served = served?;
        if !served.result.has("resultType") {
            served.result.set("resultType", meta::COMPLETE);
        }
        if let Err(refusal) = self.check_questions(&served.result, source) {
            Box::pin(source.upstream.abandon(call.clone(), &served.result)).await;
            return Err(refusal);
        }
        Ok(self.seal_task(served.result, source, &served.endpoint, tool))
    }

    pub(super) async fn call_tool(&self, name: &str, mut call: Call, record: &mut Record) -> Reply {
        let knows_headers = call.origin.mirrors_params;
        let mut may_refetch = !knows_headers;
        loop {
            let (source, tool) = self.resolve(ListKind::Tools, name, &call.origin, record).await?;
            let arguments = call.request.params.get("arguments");
            if knows_headers {
                tool.mirrors.check(arguments, &call.origin.headers).map_err(Failure::mismatch)?;
                headers::copy(&call.origin.headers, &mut call.mirrored, headers::is_param);
            } else {
                tool.mirrors.derive(arguments, &mut call.mirrored).map_err(Failure::invalid)?;
            }
            call.request.params.set("name", tool.own_json.clone());
            match self.send(source, Some(&tool), (&call, None), record).await {
                // The headers came from a schema that has since changed, and the call was refused unrun.
                Err(failure) if failure.is_header_mismatch() && may_refetch => {
                    Box::pin(source.refetch(ListKind::Tools, &call.origin)).await;
                    (may_refetch, call.mirrored) = (false, Default::default());
                }
                Err(failure) => {
                    Box::pin(source.recheck_after(&failure, &call.origin)).await;
                    return Err(failure);
                }
                reply => return reply,
            }
        }
    }

    async fn get_prompt(&self, mut call: Call, record: &mut Record) -> Reply {
        let name = required(&call.request.params, "name")?;
        let (source, prompt) = self.resolve(ListKind::Prompts, &name, &call.origin, record).await?;
        call.request.params.set("name", prompt.own_json.clone());
        self.send(source, None, (&call, None), record).await
    }

    async fn read_resource(&self, call: Call, record: &mut Record) -> Reply {
        let source = self.resolve_uri(&required(&call.request.params, "uri")?, &call.origin).await?;
        let mut result = self.send(source, None, (&call, None), record).await?;
        if meta::ResultType::of(&result) == meta::ResultType::Complete {
            if !result.has("cacheScope") || !self.router.access.is_open() || source.is_per_caller() {
                result.set("cacheScope", meta::PRIVATE);
            }
            result.set("ttlMs", result.get("ttlMs").cloned().unwrap_or(Json::ZERO));
        }
        Ok(result)
    }

    async fn complete(&self, mut call: Call, record: &mut Record) -> Reply {
        let mut reference = call.request.params.object("ref").ok_or_else(|| Failure::invalid("`ref` is missing"))?;
        refuse_ambiguous(&reference, &["type", "name", "uri"]).map_err(Failure::invalid)?;
        let source = match &*required(&reference, "type")? {
            "ref/prompt" => {
                let name = required(&reference, "name")?;
                let (source, prompt) = self.resolve(ListKind::Prompts, &name, &call.origin, record).await?;
                reference.set("name", prompt.own_json.clone());
                reference.remove("uri");
                source
            }
            "ref/resource" => {
                reference.remove("name");
                self.resolve_uri(&required(&reference, "uri")?, &call.origin).await?
            }
            _ => return Err(Failure::invalid("`ref.type` must be ref/prompt or ref/resource")),
        };
        call.request.params.set("ref", reference);
        match self.send(source, None, (&call, None), record).await {
            // Another upstream's completions are why the client believes that there are any.
            Err(failure) if failure.code() == code::METHOD_NOT_FOUND => {
                Ok(meta::complete().with("completion", Json::literal(r#"{"values":[]}"#)))
            }
            reply => reply,
        }
    }

    async fn task(&self, mut call: Call, record: &mut Record) -> Reply {
        let may_offer =
            |source: &std::sync::Arc<Source>| source.upstream.profile().is_none_or(|profile| profile.offers_tasks);
        if !self.router.catalog.sources.iter().any(may_offer) {
            return Err(Failure::unknown_method(call.request.method.as_str()));
        }
        if !capabilities::has_extension(&call.request.capabilities(), capabilities::TASKS) {
            return Err(Failure::missing_capability(capabilities::NEEDS_TASKS));
        }
        let token = required(&call.request.params, "taskId")?;
        let (source, task) = self.open_task(&token)?;
        call.request.params.set("taskId", task.id);
        let mut result = self.send(source, None, (&call, Some(&task.endpoint)), record).await?;
        if result.has("taskId") {
            result.set("taskId", &*token);
        }
        Ok(result)
    }

    /// How long the upstream that `record` went to lets a call run, and a client think.
    pub fn patience(&self, record: &Record) -> (Duration, Duration) {
        let source = record.series.and_then(|series| self.router.catalog.source(&series.upstream));
        let timeouts = source.map(|source| source.upstream.settings().timeouts).unwrap_or_default();
        (timeouts.call.0, timeouts.answer.0)
    }
}
