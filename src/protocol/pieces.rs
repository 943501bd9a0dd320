//! The pieces of a message that is arriving.

use bytes::Bytes;

/// Most messages come in one piece, which is then held without a copy.
#[derive(Clone, Default)]
pub struct Pieces {
    only: Bytes,
    joined: Vec<u8>,
}

impl Pieces {
    pub fn len(&self) -> usize {
        self.only.len() + self.joined.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn push(&mut self, piece: Bytes) {
        if self.is_empty() {
            self.only = piece;
        } else if !piece.is_empty() {
            self.joined().extend_from_slice(&piece);
        }
    }

    pub fn joined(&mut self) -> &mut Vec<u8> {
        self.joined.extend_from_slice(&std::mem::take(&mut self.only));
        &mut self.joined
    }

    pub fn take(&mut self) -> Bytes {
        if self.joined.is_empty() { std::mem::take(&mut self.only) } else { std::mem::take(&mut self.joined).into() }
    }
}
