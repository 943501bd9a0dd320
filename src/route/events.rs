//! Passes an upstream's event stream on in whole events, so that a comment or an error can be put between two.

use bytes::{Buf, Bytes};

use super::inspect::Editor;
use crate::call::Failure;
use crate::protocol::sse::{self, BYTE_ORDER_MARK, Decoder, Kind, Step};
use crate::protocol::verdict::{Verdict, WATCHED, Watch};
use crate::protocol::{Pieces, Rope};

#[derive(Default)]
pub struct Events {
    decoder: Decoder,
    is_past_start: bool,
    event: Current,
}

#[derive(Default)]
struct Current {
    held: Pieces,
    watch: Watch,
    has_text: bool,
    /// It is too long to hold, and is going out as it comes.
    is_passing: bool,
}

impl Events {
    /// Whether the client has been sent whole events only.
    pub fn is_between(&self) -> bool {
        !self.event.is_passing
    }

    /// Returns the verdict once the answer has gone by in full.
    pub fn feed(
        &mut self,
        mut chunk: Bytes,
        editor: Option<&Editor>,
        out: &mut Rope,
    ) -> Result<Option<Verdict>, Failure> {
        while !chunk.is_empty() {
            let mut piece = chunk.clone();
            let kind = self.watch_to_end(&mut chunk);
            piece.truncate(piece.len() - chunk.len());
            if !self.event.is_passing {
                self.event.held.push(piece);
                if kind.is_none() && self.holds(editor)? {
                    break;
                }
                piece = self.event.held.take();
            }
            // The client has already had a comment, so to it the mark would be part of a field's name.
            if !std::mem::replace(&mut self.is_past_start, true) && piece.starts_with(BYTE_ORDER_MARK) {
                piece.advance(BYTE_ORDER_MARK.len());
            }
            let Some(kind) = kind else {
                self.event.is_passing = true;
                out.push(piece);
                break;
            };
            if let verdict @ Some(_) = std::mem::take(&mut self.event).end(kind, piece, editor, out)? {
                return Ok(verdict);
            }
        }
        Ok(None)
    }

    /// Consumes `chunk` up to the end of the current event, or all of it.
    fn watch_to_end(&mut self, chunk: &mut Bytes) -> Option<Kind> {
        loop {
            match self.decoder.next(chunk)? {
                Step::Data(data) => {
                    self.event.watch.feed(&data);
                    self.event.has_text |= !data.trim_ascii().is_empty();
                }
                Step::End(fields) => return Some(fields.kind),
            }
        }
    }

    fn holds(&self, editor: Option<&Editor>) -> Result<bool, Failure> {
        let (watch, length) = (&self.event.watch, self.event.held.len());
        editor.map_or(Ok(length < WATCHED), |editor| Editor::holds(watch, length, &editor.source.upstream))
    }
}

impl Current {
    /// `rest` is all of the event that has not gone out.
    fn end(self, kind: Kind, rest: Bytes, editor: Option<&Editor>, out: &mut Rope) -> Result<Option<Verdict>, Failure> {
        let is_message = kind == Kind::Message && self.has_text;
        let verdict = self.watch.verdict().filter(|_| is_message);
        let is_interim = verdict.is_some_and(|verdict| verdict != Verdict::Error) && self.watch.may_be_interim();
        match editor {
            _ if self.is_passing => out.push(rest),
            _ if is_message && self.watch.was_cut_short() => return Ok(None),
            Some(editor) if is_interim => {
                let data = sse::Events::default().feed(rest).pop().map(|event| event.data);
                sse::write_event(editor.edit(data.unwrap_or_default())?, out);
            }
            _ => out.push(rest),
        }
        Ok(verdict)
    }
}
