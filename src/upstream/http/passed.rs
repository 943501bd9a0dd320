//! How much of a long result has gone to the client, so that a resumed stream's replay goes on from there.

use bytes::Bytes;
use flate2::Crc;

#[derive(Default)]
pub struct Passed {
    /// Of what has been read from this stream.
    length: usize,
    checksum: Crc,
    /// The same of what an earlier stream passed on, until this one has come as far.
    earlier: Option<(usize, u32)>,
}

impl Passed {
    /// For the stream that takes over from this one.
    pub fn before_replay(&self) -> Self {
        let earlier = self.earlier.or((self.length > 0).then(|| (self.length, self.checksum.sum())));
        Self { earlier, ..Self::default() }
    }

    pub fn is_catching_up(&self) -> bool {
        self.earlier.is_some()
    }

    /// The part of `bytes` that the client has not had, or `None` if the replay is not what it has had.
    pub fn fresh(&mut self, mut bytes: Bytes) -> Option<Bytes> {
        if let Some((length, sum)) = self.earlier {
            self.count(&bytes.split_to(bytes.len().min(length - self.length)));
            if self.length == length {
                (self.checksum.sum() == sum).then(|| self.earlier = None)?;
            }
        }
        self.count(&bytes);
        Some(bytes)
    }

    fn count(&mut self, bytes: &[u8]) {
        self.length += bytes.len();
        self.checksum.update(bytes);
    }
}
