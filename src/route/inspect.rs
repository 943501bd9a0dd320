//! The two things that a result may need on its way back: a sealed task id, or a refusal of its URL.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Scope;
use crate::call::{Failure, Kind};
use crate::catalog::{Item, Source};
use crate::fleet::Purpose;
use crate::protocol::meta::ResultType;
use crate::protocol::verdict::{WATCHED, Watch};
use crate::protocol::{Json, Message, Method, Object, Response, Rope, capabilities, code};
use crate::upstream::Upstream;

/// The content of a sealed task id, which opens only for the caller that it was given to.
#[derive(Serialize, Deserialize)]
pub struct Task {
    upstream: Arc<str>,
    pub endpoint: Arc<str>,
    pub id: Json,
    /// The tool's exposed and qualified name, so that losing the right to it also loses its tasks.
    tool: Option<(String, String)>,
}

impl Scope {
    /// Whether a URL that this upstream sends one caller to could sign in every caller.
    pub(super) fn refuses_urls(&self, source: &Source) -> bool {
        let settings = &source.settings;
        self.router.access.settings.has_methods() && !settings.knows_callers() && !settings.allow_url_elicitation
    }

    pub(super) fn seal_task(
        &self,
        mut result: Object,
        source: &Source,
        endpoint: &Arc<str>,
        tool: Option<&Item>,
    ) -> Object {
        if let Some(id) = result.get("taskId").filter(|_| ResultType::of(&result) == ResultType::Task) {
            let tool = tool.map(|tool| (tool.name.to_string(), tool.qualified.clone()));
            let task = Task { upstream: source.name.clone(), endpoint: endpoint.clone(), id: id.clone(), tool };
            let sealer = self.router.hub.services.fleet.sealer();
            result.set("taskId", &*sealer.seal(Purpose::Task, self.identity.caller.id.as_bytes(), &task));
        }
        result
    }

    pub(super) fn check_questions(&self, result: &Object, source: &Source) -> Result<(), Failure> {
        let Some(questions) = result.object("inputRequests").filter(|_| self.refuses_urls(source)) else {
            return Ok(());
        };
        let asks_for_url = |question: Object| {
            let method = Method::parse(question.string("method").unwrap_or_default());
            capabilities::is_url_elicitation(&method, &question.object("params").unwrap_or_default())
        };
        if !questions.iter().filter_map(|(_, question)| question.object()).any(asks_for_url) {
            return Ok(());
        }
        let cause = "cannot tell callers apart, so it may not send one to a URL (`allow_url_elicitation`)";
        Err(Failure::new(Kind::Denied, code::INTERNAL, format!("Upstream `{}` {cause}", source.name)))
    }

    pub(super) fn open_task(&self, token: &str) -> Result<(&Arc<Source>, Task), Failure> {
        let task = self.router.hub.services.fleet.sealer().open::<Task>(
            Purpose::Task,
            self.identity.caller.id.as_bytes(),
            token,
        );
        let found = task.and_then(|task| Some((self.router.catalog.source(&task.upstream)?, task)));
        let is_allowed = |(source, task): &(&Arc<Source>, Task)| {
            task.tool.as_ref().is_none_or(|(name, qualified)| self.allows(source, name, qualified))
        };
        found.filter(is_allowed).ok_or_else(|| Failure::new(Kind::Unknown, code::INVALID_PARAMS, "Unknown task"))
    }
}

/// Does both for a reply that is otherwise passed on unread.
pub struct Editor {
    pub scope: Scope,
    pub source: Arc<Source>,
    pub endpoint: Arc<str>,
    pub tool: Arc<Item>,
}

impl Editor {
    /// Whether to go on holding a reply of which `length` bytes have come: until it is clearly no task and no question.
    pub fn holds(watch: &Watch, length: usize, upstream: &Upstream) -> Result<bool, Failure> {
        if length > upstream.message_limit() {
            return Err(upstream.broken("sent a task or a question larger than `caps.response_bytes`"));
        }
        Ok(length < WATCHED || watch.may_be_interim())
    }

    pub fn edit(&self, reply: Bytes) -> Result<Rope, Failure> {
        let Ok(Message::Response(Response { id, outcome: Ok(result) })) = Message::parse(reply) else {
            return Err(self.source.upstream.broken("sent a reply that is not JSON-RPC"));
        };
        self.scope.check_questions(&result, &self.source)?;
        let result = self.scope.seal_task(result, &self.source, &self.endpoint, Some(&self.tool));
        Ok(Response { id, outcome: Ok(result) }.encode())
    }
}
