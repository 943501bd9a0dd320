//! Keeps progress rising, although each stateless round counts from its own start.

use crate::call::{Call, Reply};
use crate::observe::Record;
use crate::protocol::{Json, Message, meta, method};
use crate::route::Scope;

#[derive(Default)]
pub struct Progress {
    last: Option<f64>,
    offset: f64,
}

impl Progress {
    pub async fn round(&mut self, scope: &Scope, call: &Call, record: &mut Record) -> Reply {
        if !call.request.meta.has(meta::PROGRESS_TOKEN) {
            return scope.dispatch(call.clone(), record).await;
        }
        let ((sink, reader), mut is_first) = (call.sink.branch(), true);
        let work = Box::pin(scope.dispatch(Call { sink, ..call.clone() }, record));
        Box::pin(reader.forward(&call.sink, work, |message| Some(self.adjust(message, &mut is_first)))).await
    }

    fn adjust(&mut self, mut message: Message, is_first: &mut bool) -> Message {
        if let Message::Notification(notification) = &mut message
            && notification.method == method::PROGRESS
            && let Some(progress) = notification.params.decode::<f64>("progress")
        {
            if let (true, Some(last)) =
                (std::mem::take(is_first), self.last.filter(|&last| progress + self.offset <= last))
            {
                self.offset = if progress > 0.0 { last } else { last - progress + 1.0 };
            }
            self.last = Some(progress + self.offset);
            for key in ["progress", "total"].into_iter().filter(|_| self.offset != 0.0) {
                let shifted = notification.params.decode::<f64>(key).map(|value| Json::of(&(value + self.offset)));
                notification.params.put(key, shifted);
            }
        }
        message
    }
}
