//! Takes a request to its owner, by lane.

mod builtin;
mod checked;
mod discover;
mod events;
mod explain;
mod feed;
mod inspect;
mod listener;
mod listing;
mod relay;
mod report;
mod scope;
mod streamed;
mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::sync::broadcast;

pub use feed::{Mailbox, Topic};
pub use listener::Listener;
pub use report::{Entry, UpstreamReport};
pub use scope::Scope;
pub use streamed::Streamed;
use view::View;

use crate::access::{Access, Identity};
use crate::call::{Living, SessionId};
use crate::catalog::{Catalog, Changes, Merged};
use crate::config::Config;
use crate::upstream::Services;

/// The bytes of merged lists that are kept ready, and for how long unused.
const MERGED: (u64, Duration) = (256 << 20, Duration::from_secs(600));

/// What outlives a reload.
pub struct Hub {
    pub services: Services,
    changes: Changes,
    feeds: feed::Feeds,
}

impl Hub {
    pub fn new(services: Services) -> Arc<Self> {
        Arc::new(Self { services, changes: broadcast::Sender::new(1024), feeds: feed::Feeds::default() })
    }
}

/// One configuration, ready to serve.
pub struct Router {
    pub config: Config,
    pub catalog: Catalog,
    pub access: Access,
    pub hub: Arc<Hub>,
    everything: Arc<View>,
    views: HashMap<String, Arc<View>>,
    merged: Cache<listing::Key, Arc<Merged>>,
    /// Callers' own lists again, by the serials of their parts, so that those with the same parts share one.
    merged_alike: Living<(listing::Key, Vec<u64>), Merged>,
}

impl Router {
    pub fn new(config: Config, hub: &Arc<Hub>, before: Option<&Self>) -> Result<Arc<Self>, String> {
        config.warnings().iter().for_each(|cause| tracing::warn!(cause, "a rule applies to nobody"));
        let access = Access::new(&config, &hub.services.fleet, before.map(|before| &before.access))?;
        let catalog = Catalog::new(&config, &hub.services, &hub.changes, before.map(|before| &before.catalog))?;
        let views = config.views.iter().map(|(name, settings)| Ok((name.to_string(), View::new(name, settings)?)));
        let weigh = |_: &listing::Key, merged: &Arc<Merged>| {
            u32::try_from(merged.bytes() + merged.settled.bytes() + 1024).unwrap_or(u32::MAX)
        };
        Ok(Arc::new(Self {
            everything: View::new("", &Default::default())?,
            views: views.collect::<Result<_, String>>()?,
            merged: Cache::builder()
                .eviction_policy(EvictionPolicy::lru())
                .max_capacity(MERGED.0)
                .time_to_idle(MERGED.1)
                .weigher(weigh)
                .build(),
            merged_alike: Living::default(),
            hub: hub.clone(),
            config,
            catalog,
            access,
        }))
    }

    /// What `identity` can reach through a view; `""` is the whole catalog.
    pub fn scope(self: &Arc<Self>, view: &str, identity: Arc<Identity>) -> Option<Scope> {
        let view = if view.is_empty() { &self.everything } else { self.views.get(view)? };
        Some(Scope { router: self.clone(), identity, view: view.clone() })
    }

    /// Ends what a client session holds on the upstreams.
    pub fn end_session(&self, session: SessionId) {
        self.catalog.sources.iter().for_each(|source| source.upstream.end_session(session));
    }
}
