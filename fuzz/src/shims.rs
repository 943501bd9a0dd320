//! Stand-ins under the names that the included files import.

use crate::protocol::{Json, ListKind};

#[derive(Default)]
pub struct Settled;

pub mod call {
    pub use crate::random::{random_bytes, random_id};

    pub struct Caller {
        pub id: String,
    }

    #[derive(Debug)]
    pub struct Failure;

    impl Failure {
        pub fn invalid(_: impl Into<String>) -> Self {
            Self
        }
    }

    #[derive(Clone, Copy)]
    pub struct SessionId(pub u128);

    impl std::fmt::Display for SessionId {
        fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            write!(formatter, "{:032x}", self.0)
        }
    }
}

pub mod config {
    pub struct Config {
        pub fleet: Fleet,
        pub state_dir: std::path::PathBuf,
    }

    pub struct Fleet {
        pub secrets: Vec<Secret>,
    }

    pub struct Secret(String);

    impl Secret {
        pub fn expose(&self) -> &str {
            &self.0
        }
    }
}

pub mod fleet {
    pub use crate::seal::{Purpose, Sealer, digest};
}

pub mod state {
    pub const PRIVATE: u32 = 0o600;

    pub fn read_or_create(
        _: &std::path::Path,
        _: u32,
        create: impl FnOnce() -> Result<String, String>,
    ) -> Result<String, String> {
        create()
    }
}

pub mod search {
    pub struct Index;

    impl Index {
        pub fn new(_: impl Iterator) -> Self {
            Self
        }

        pub fn search(&self, _: &str, _: usize) -> Vec<usize> {
            Vec::new()
        }
    }
}

pub struct Item {
    pub name: Box<str>,
    pub definition: Json,
}

impl Item {
    pub fn terms(&self) -> &str {
        &self.name
    }

    pub fn session_definition(&self, _: ListKind) -> &Json {
        &self.definition
    }
}
