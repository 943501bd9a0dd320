//! The `direct` and `splice` lanes: a `tools/call` routed by its headers, with its body streamed.

use std::sync::Arc;

use bytes::Bytes;
use tokio::time::Instant;

use super::Scope;
use super::inspect::Editor;
use super::relay::{Rest, Transfer};
use crate::call::{Failure, Origin, Upload};
use crate::observe::{Lane, Record};
use crate::protocol::splice::Splice;
use crate::protocol::verdict::{Verdict, WATCHED, Watch};
use crate::protocol::{ListKind, Pieces, Rope, headers};
use crate::upstream::{Relay, Relayed};

pub enum Streamed {
    /// A JSON reply that has arrived in full.
    Whole(Bytes),
    /// The start of a reply whose rest is still to come.
    Begun(Box<Rest>),
}

impl Scope {
    /// `None` leaves the request, its body untouched, to the `checked` lane, which also words every refusal by name.
    pub async fn stream(
        &self,
        name: &str,
        origin: &Origin,
        upload: &Upload,
        record: &mut Record,
    ) -> Result<Option<Streamed>, Failure> {
        let found = self.find(ListKind::Tools, name, origin, record.started()).filter(|_| self.builtin(name).is_none());
        let Some((source, tool)) = found.filter(|(source, _)| source.upstream.is_verified()) else { return Ok(None) };
        let (upstream, is_renamed) = (&source.upstream, tool.own_name != name);
        record.lane = if is_renamed { Lane::Splice } else { Lane::Direct };
        let permit = self.admit(source, Some(&tool), record)?;
        let expected = || if tool.name == name { tool.name.clone() } else { name.into() };
        let splice = || is_renamed.then(|| Splice::new(expected(), tool.own_json.clone()));

        let deadline = Instant::from_std(record.started() + upstream.call_timeout());
        let begin = async {
            record.wait();
            let relay = Relay { origin, name: &tool.own_header, upload, splice: &splice };
            let Some(Relayed { response, endpoint, offers_tasks }) = upstream.relay(relay).await? else {
                return Ok(None);
            };
            let is_events = headers::has_media_type(response.headers(), headers::EVENT_STREAM);
            let (mut download, mut start) = (response.into_body(), Pieces::default());
            let may_edit = offers_tasks || self.refuses_urls(source);
            let mut watch = Watch::default();
            while !is_events
                && !download.is_finished()
                && (start.is_empty() || (may_edit && Editor::holds(&watch, start.len(), upstream)?))
            {
                let chunk = download.chunk().await.map_err(|cause| upstream.broken(cause))?.unwrap_or_default();
                watch.feed(&chunk);
                start.push(chunk);
            }
            Ok(Some((download, endpoint, (start.take(), watch), is_events, may_edit)))
        };
        let begun = tokio::time::timeout_at(deadline, begin).await.unwrap_or_else(|_| Err(upstream.call_timed_out()));
        if let Err(failure) = &begun {
            Box::pin(source.recheck_after(failure, origin)).await;
        }
        let Some((download, endpoint, (start, watch), is_events, may_edit)) = begun? else {
            record.lane = Lane::Checked;
            return Ok(None);
        };

        let editor = || {
            may_edit.then(|| Editor {
                scope: self.clone(),
                source: source.clone(),
                endpoint: endpoint.name.clone(),
                tool: Arc::clone(&tool),
            })
        };
        let is_whole = !is_events && download.is_finished();
        let is_object = start.trim_ascii_start().first().is_none_or(|&first| first == b'{');
        if !is_object || (is_whole && (watch.was_cut_short() || (watch.verdict().is_none() && start.len() < WATCHED))) {
            return Err(upstream.broken("sent a reply that is not JSON-RPC"));
        }
        if !is_whole {
            let transfer = Transfer {
                editor: editor(),
                upstream: upstream.clone(),
                upload: upload.clone(),
                deadline,
                _held: (endpoint, permit),
            };
            return Ok(Some(Streamed::Begun(Box::new(Rest::new(
                download,
                transfer,
                (!is_events).then_some((start, watch)),
            )))));
        }
        let verdict = watch.verdict().unwrap_or(Verdict::Ok);
        record.outcome = verdict.into();
        let edited = if watch.may_be_interim() && verdict != Verdict::Error {
            editor().map(|editor| editor.edit(start.clone())).transpose()?
        } else {
            None
        };
        let body = edited.map_or(start, Rope::into_bytes);
        record.response_bytes = body.len();
        Ok(Some(Streamed::Whole(body)))
    }
}
