//! A request body that may be refused before it has been read.
//!
//! Over HTTP/1.1 that closes the connection, and a client that is still sending gets a reset in place of the refusal.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};

/// How long, and how much, of such a body is read and thrown away.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST: usize = 64 << 20;

#[derive(Default)]
pub struct Unread {
    /// `None` once it has ended.
    pub body: Option<Incoming>,
    shares_connection: bool,
}

impl Unread {
    pub fn new(body: Incoming, version: http::Version) -> Self {
        Self { body: Some(body), shares_connection: version >= http::Version::HTTP_2 }
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let is_worth_reading = |body: &mut Incoming| !body.is_end_stream() && body.size_hint().lower() <= MOST as u64;
        if let Some(body) = self.body.take_if(is_worth_reading).filter(|_| !self.shares_connection)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let mut body = Limited::new(body, MOST);
            runtime.spawn(tokio::time::timeout(PATIENCE, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
    }
}
