//! A request followed through to its final result, past questions and tasks, in either era.

use http::Method;
use memchr::memmem;
use serde_json::{Value, json};

use crate::Result;
use crate::client::{Client, result_in};
use crate::request::Request;

pub struct Outcome {
    pub result: Value,
    /// Of the last reply.
    pub bytes: u64,
    pub questions: usize,
    pub progress: usize,
}

impl Client {
    pub async fn converse(&self, request: &Request) -> Result<Outcome> {
        let mut first = self.exchange(request).await?;
        let body = || serde_json::from_str::<Value>(&request.body);
        match first.result["resultType"].as_str() {
            Some("input_required") => {
                let mut body = body()?;
                let questions = first.result["inputRequests"].as_object().ok_or("no question came")?;
                body["params"]["inputResponses"] = questions.keys().map(|key| (key, answer())).collect();
                body["params"]["requestState"] = first.result["requestState"].clone();
                let retried = self.exchange(&Request { body: body.to_string(), ..request.clone() }).await?;
                Ok(Outcome { questions: questions.len(), ..retried })
            }
            Some("task") => {
                let mut polled = self.exchange(&request.about_task(body()?, first.result["taskId"].take())).await?;
                Ok(Outcome { result: polled.result["result"].take(), ..polled })
            }
            _ => Ok(first),
        }
    }

    /// Answers the questions that come on the reply's own stream.
    async fn exchange(&self, request: &Request) -> Result<Outcome> {
        let mut response = self.build(Method::POST, request).send().await?;
        let (mut body, mut questions) = (Vec::new(), 0);
        while let Some(chunk) = response.chunk().await? {
            body.extend(&chunk);
            let mut data = body.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
            if questions == 0
                && body.ends_with(b"\n\n")
                && let Some(question) = data.find(|data| memmem::find(data, b"elicitation/create").is_some())
            {
                let id = serde_json::from_slice::<Value>(question)?["id"].take();
                let body = json!({ "jsonrpc": "2.0", "id": id, "result": answer() }).to_string();
                self.build(Method::POST, &Request { body, ..request.clone() }).send().await?.error_for_status()?;
                questions += 1;
            }
        }
        let result = result_in(response.status().as_u16(), str::from_utf8(&body)?)?;
        let progress = memmem::find_iter(&body, b"notifications/progress").count();
        Ok(Outcome { result, bytes: body.len() as u64, questions, progress })
    }
}

fn answer() -> Value {
    json!({ "action": "accept", "content": { "team": "platform" } })
}
