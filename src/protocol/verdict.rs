//! Learns how a call ended by watching its reply go by.

use super::Object;
use super::meta::ResultType;
use super::scanner::{Found, Path, Scanner, StringEnd, spells};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    /// The tool ran and reported `isError`.
    ToolError,
    /// A JSON-RPC error.
    Error,
    InputRequired,
    Task,
}

impl Verdict {
    pub fn of(result: &Object) -> Self {
        match ResultType::of(result) {
            ResultType::InputRequired => Self::InputRequired,
            ResultType::Task => Self::Task,
            ResultType::Complete if result.is_true("isError") => Self::ToolError,
            ResultType::Complete | ResultType::Other => Self::Ok,
        }
    }
}

const PATHS: &[Path] = &[
    ("error", None),
    ("result", None),
    ("result", Some("isError")),
    ("result", Some("resultType")),
    ("result", Some("inputRequests")),
    ("result", Some("requestState")),
];

/// How much of a reply is watched. What a longer one says after that goes unseen.
pub const WATCHED: usize = 256 * 1024;
/// Room for `input_required` with every character written as an escape.
const MAX_TYPE: usize = 96;

pub struct Watch {
    scanner: Scanner,
    budget: usize,
    /// The start of a `resultType` that straddles chunks.
    partial_type: Option<Vec<u8>>,
    verdict: Option<Verdict>,
    has_questions: bool,
}

impl Default for Watch {
    fn default() -> Self {
        Self { scanner: Scanner::new(PATHS), budget: WATCHED, partial_type: None, verdict: None, has_questions: false }
    }
}

impl Watch {
    pub fn feed(&mut self, chunk: &[u8]) {
        let mut rest = &chunk[..chunk.len().min(self.budget)];
        self.budget -= rest.len();
        if let Some(mut start) = self.partial_type.take() {
            start.extend(rest.iter().take(MAX_TYPE));
            self.result_type(&start);
        }
        while let Some(Found { path, at }) = self.scanner.find(rest) {
            rest = &rest[at..];
            match (path, rest[0], self.verdict) {
                (0, b'{', _) => self.verdict = Some(Verdict::Error),
                (1, b'{', None) => self.verdict = Some(Verdict::Ok),
                (2, b't', Some(Verdict::Ok)) => self.verdict = Some(Verdict::ToolError),
                (3, b'"', _) => self.result_type(&rest[1..rest.len().min(MAX_TYPE + 1)]),
                (4 | 5, ..) => self.has_questions = true,
                _ => {}
            }
        }
    }

    /// `text` starts just after the value's opening quote.
    fn result_type(&mut self, text: &[u8]) {
        match StringEnd::default().find(text).map(|end| &text[..end]) {
            _ if self.verdict == Some(Verdict::Error) => {}
            Some(value) if spells(value, "input_required") => self.verdict = Some(Verdict::InputRequired),
            Some(value) if spells(value, "task") => self.verdict = Some(Verdict::Task),
            None if text.len() < MAX_TYPE => self.partial_type = Some(text.into()),
            _ => {}
        }
    }

    /// Whether what has gone by so far looks like a task or a question.
    pub fn may_be_interim(&self) -> bool {
        self.has_questions || matches!(self.verdict, Some(Verdict::Task | Verdict::InputRequired))
    }

    /// Whether a message that has gone by in full was cut short. Of a long one, that is not known.
    pub fn was_cut_short(&self) -> bool {
        self.budget > 0 && !self.scanner.has_ended()
    }

    /// `None` when the message is not a response.
    pub fn verdict(&self) -> Option<Verdict> {
        self.verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::scanner::tests::cuts;

    #[test]
    fn the_verdict_does_not_depend_on_the_chunks() {
        for (reply, expected) in [
            (r#"{"error":null,"result":{"x":{"isError":true},"isError":false}}"#, Some(Verdict::Ok)),
            (r#"{"result":{"content":[],"isError": true,"resultType":"complete"}}"#, Some(Verdict::ToolError)),
            (r#"{"result":{"resultType":"input_required"}}"#, Some(Verdict::InputRequired)),
            (r#"{"result":{"taskId":"1","resultType":"task"}}"#, Some(Verdict::Task)),
            (r#"{"result":{"resultType":"\u0074ask"}}"#, Some(Verdict::Task)),
            (r#"{"result":{"resultType":"text"}}"#, Some(Verdict::Ok)),
            (r#"{"id":1,"error":{"code":1},"result":{"resultType":"task"}}"#, Some(Verdict::Error)),
            (r#"{"method":"notifications/message","params":{"error":{}}}"#, None),
        ] {
            for chunks in cuts(reply.as_bytes()) {
                let mut watch = Watch::default();
                chunks.into_iter().for_each(|chunk| watch.feed(chunk));
                assert_eq!(watch.verdict(), expected, "{reply}");
            }
        }
    }
}
