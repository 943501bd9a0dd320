//! A client of either era that shows exactly what is on the wire.

use http::{HeaderMap, HeaderName};

use super::{PATIENCE, Value, json};

const STATELESS: &str = "2026-07-28";

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub url: String,
    pub headers: HeaderMap,
    pub capabilities: Value,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub raw: String,
    pub messages: Vec<Value>,
}

/// A response that is read message by message.
pub struct Stream {
    pub response: reqwest::Response,
    pub raw: String,
    read: usize,
}

pub fn stateless_body(method: &str, mut params: Value, capabilities: &Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
    json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
}

impl Client {
    pub fn new(http: reqwest::Client, url: &str) -> Self {
        let capabilities = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}});
        let client = Self { http, url: url.into(), headers: HeaderMap::new(), capabilities };
        client.with("content-type", "application/json").with("accept", "application/json, text/event-stream")
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        client
    }

    pub fn without(&self, name: &str) -> Self {
        let mut client = self.clone();
        client.headers.remove(name);
        client
    }

    pub fn bearer(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn at(&self, path: &str) -> Self {
        Self { url: format!("{}{path}", self.url), ..self.clone() }
    }

    pub fn declaring(&self, capabilities: Value) -> Self {
        Self { capabilities, ..self.clone() }
    }

    pub fn is_session(&self) -> bool {
        self.headers.contains_key("mcp-session-id")
    }

    pub async fn greet(&self, version: &str) -> Reply {
        let params = json!({"protocolVersion": version, "capabilities": self.capabilities, "clientInfo": {"name": "tester", "version": "1"}});
        self.post(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})).await
    }

    pub async fn initialize(&self, version: &str) -> Self {
        let reply = self.greet(version).await;
        assert_eq!(reply.result()["protocolVersion"], version);
        let client = self.with("mcp-session-id", reply.header("mcp-session-id"));
        let client = if version >= "2025-06-18" { client.with("mcp-protocol-version", version) } else { client };
        client.notify("notifications/initialized", json!({})).await;
        client
    }

    pub async fn send(&self, method: http::Method, body: impl ToString) -> Stream {
        let request = self.http.request(method, &self.url).headers(self.headers.clone()).body(body.to_string());
        let response = tokio::time::timeout(PATIENCE, request.send()).await.expect("a response").unwrap();
        Stream { response, raw: String::new(), read: 0 }
    }

    pub async fn post(&self, body: impl ToString) -> Reply {
        self.send(http::Method::POST, body).await.finish().await
    }

    pub async fn notify(&self, method: &str, params: Value) {
        assert_eq!(self.post(json!({"jsonrpc": "2.0", "method": method, "params": params})).await.status, 202);
    }

    /// With the headers that mirror a stateless request.
    pub fn mirroring(&self, method: &str, name: Option<&str>) -> Self {
        let client = self.with("mcp-protocol-version", STATELESS).with("mcp-method", method);
        name.map_or(client.clone(), |name| client.with("mcp-name", name))
    }

    pub async fn begin(&self, method: &str, params: Value) -> Stream {
        if self.is_session() {
            return self
                .send(http::Method::POST, json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}))
                .await;
        }
        let client = self.mirroring(method, ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str()));
        client.send(http::Method::POST, stateless_body(method, params, &self.capabilities)).await
    }

    pub async fn request(&self, method: &str, params: Value) -> Reply {
        self.begin(method, params).await.finish().await
    }

    pub async fn call(&self, name: &str, arguments: Value) -> Reply {
        self.request("tools/call", json!({"name": name, "arguments": arguments})).await
    }

    pub async fn tools(&self) -> Vec<String> {
        self.request("tools/list", json!({})).await.names("tools", "name")
    }

    /// Calls a tool, giving `answer` to each of its questions as this client's era does. Also returns the questions.
    pub async fn converse(&self, name: &str, arguments: Value, answer: Value) -> (Reply, Vec<Value>) {
        let (mut params, mut asked) =
            (json!({"name": name, "arguments": arguments, "_meta": {"progressToken": "p"}}), Vec::new());
        loop {
            let mut stream = self.begin("tools/call", params.clone()).await;
            while let Some(message) = stream.next().await {
                if message["method"].is_string() && !message["id"].is_null() {
                    self.post(json!({"jsonrpc": "2.0", "id": message["id"], "result": answer})).await;
                    asked.push(message);
                }
            }
            let reply = stream.finish().await;
            let Some(questions) = reply.last()["result"]["inputRequests"].as_object() else { return (reply, asked) };
            asked.extend(questions.values().cloned());
            params["inputResponses"] = questions.keys().map(|key| (key, answer.clone())).collect();
            params["requestState"] = reply.result()["requestState"].clone();
        }
    }

    /// Opens this era's notification stream, for list changes and for updates of `uris`.
    pub async fn listen(&self, uris: &[&str]) -> Stream {
        if self.is_session() {
            let stream = self.send(http::Method::GET, "").await;
            assert_eq!(stream.response.status(), 200);
            for uri in uris {
                self.request("resources/subscribe", json!({"uri": uri})).await;
            }
            return stream;
        }
        let filter = json!({"toolsListChanged": true, "promptsListChanged": true, "resourceSubscriptions": uris});
        let mut stream = self.begin("subscriptions/listen", json!({"notifications": filter})).await;
        assert_eq!(stream.next().await.unwrap()["method"], "notifications/subscriptions/acknowledged");
        stream
    }
}

fn message_in(event: &str) -> Option<Value> {
    event.lines().find_map(|line| line.strip_prefix("data: ")).and_then(|data| serde_json::from_str(data).ok())
}

impl Stream {
    /// Reads more of the body. False at its end.
    pub async fn read(&mut self) -> bool {
        let chunk = tokio::time::timeout(PATIENCE, self.response.chunk()).await.expect("more of the response");
        chunk.ok().flatten().inspect(|chunk| self.raw += &String::from_utf8_lossy(chunk)).is_some()
    }

    /// The next event's message, or `None` when the stream ends.
    pub async fn next(&mut self) -> Option<Value> {
        let began = std::time::Instant::now();
        loop {
            while let Some(length) = self.raw[self.read..].find("\n\n") {
                let event = &self.raw[self.read..][..length];
                self.read += length + 2;
                if let Some(message) = message_in(event) {
                    return Some(message);
                }
            }
            assert!(began.elapsed() < 2 * PATIENCE, "nothing but comments");
            self.read().await.then_some(())?;
        }
    }

    pub async fn finish(mut self) -> Reply {
        while self.read().await {}
        let messages = serde_json::from_str(&self.raw)
            .map_or_else(|_| self.raw.split("\n\n").filter_map(message_in).collect(), |one| vec![one]);
        Reply {
            status: self.response.status().as_u16(),
            headers: self.response.headers().clone(),
            raw: self.raw,
            messages,
        }
    }
}

impl Reply {
    #[track_caller]
    pub fn last(&self) -> &Value {
        self.messages.last().unwrap_or_else(|| panic!("no message in {self:?}"))
    }

    #[track_caller]
    pub fn result(&self) -> &Value {
        assert!(self.status == 200 && self.last()["result"].is_object(), "no result in {self:?}");
        &self.last()["result"]
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        self.result()["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {self:?}"))
    }

    /// The HTTP status and the JSON-RPC error code.
    #[track_caller]
    pub fn refusal(&self) -> (u16, i64) {
        (self.status, self.last()["error"]["code"].as_i64().unwrap_or_else(|| panic!("no error in {self:?}")))
    }

    #[track_caller]
    pub fn message(&self) -> &str {
        self.last()["error"]["message"].as_str().unwrap_or_else(|| panic!("no error in {self:?}"))
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {self:?}")).to_str().unwrap()
    }

    #[track_caller]
    pub fn names(&self, list: &str, key: &str) -> Vec<String> {
        self.result()[list].as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().into()).collect()
    }
}
