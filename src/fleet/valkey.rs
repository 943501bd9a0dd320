//! The connection to Valkey or Redis. While it is down, every operation fails at once.

use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, IntoConnectionInfo, ProtocolVersion, PushInfo, PushKind, RedisResult, Value,
};
use tokio::sync::{mpsc, watch};

use super::{Delivery, ReplicaId};
use crate::observe::METRICS;

const TIMEOUT: Duration = Duration::from_secs(2);
const RECONNECT_AFTER: Duration = Duration::from_millis(300);
/// Long enough for every replica to have reconnected.
const SETTLE: Duration = Duration::from_secs(1);

/// Takes the key if it is free or its owner is gone, and keeps it alive either way.
const CLAIM: &str = "local owner = redis.call('GET', KEYS[1])
if not owner or owner == ARGV[2] then owner = ARGV[1] end
redis.call('SET', KEYS[1], owner, 'PX', ARGV[3])
return owner";

pub struct Valkey {
    client: Client,
    replica: ReplicaId,
    connection: ArcSwapOption<(MultiplexedConnection, Instant)>,
    /// How many connections there have been.
    pub connections: watch::Sender<u64>,
    started: Instant,
}

fn channel(replica: Option<ReplicaId>) -> String {
    replica.map_or("portico:all".into(), |replica| format!("portico:replica:{replica}"))
}

fn stored(key: &str) -> String {
    format!("portico:{key}")
}

fn milliseconds(duration: Duration) -> u64 {
    (duration.as_millis() as u64).max(1)
}

impl Valkey {
    pub fn new(url: &str, replica: ReplicaId) -> Result<Self, String> {
        let invalid = |_| "fleet.url is not a redis:// or rediss:// URL".to_owned();
        let info = url.into_connection_info().map_err(invalid)?;
        // RESP3 lets one connection both publish and subscribe.
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let client = Client::open(info.set_redis_settings(settings)).map_err(invalid)?;
        Ok(Self {
            client,
            replica,
            connection: ArcSwapOption::empty(),
            connections: watch::Sender::new(0),
            started: Instant::now(),
        })
    }

    pub fn connected_since(&self) -> Option<Instant> {
        self.connection.load().as_ref().map(|connection| connection.1)
    }

    /// Waits for the first connection, briefly. After a later one, gives other replicas time to renew their claims.
    pub async fn settle(&self) {
        let mut connections = self.connections.subscribe();
        if *connections.borrow() == 0 && self.started.elapsed() < SETTLE {
            let _ = tokio::time::timeout_at((self.started + SETTLE).into(), connections.changed()).await;
        } else if let Some(since) =
            self.connected_since().filter(|since| *since > self.started + SETTLE && since.elapsed() < SETTLE)
        {
            tokio::time::sleep_until((since + SETTLE).into()).await;
        }
    }

    /// Stays connected, and hands every message for this replica to `receive`.
    pub async fn run(&self, receive: impl Fn(&[u8])) {
        let up = METRICS.fleet_up.with_label_values(&["valkey"]);
        let mut logged = None;
        loop {
            let error = self.listen(&receive, || up.set(1)).await.err().map(|error| error.to_string());
            up.set(0);
            let is_news = logged.replace(error.clone()).as_ref() != Some(&error);
            if self.connection.swap(None).is_some() || is_news {
                tracing::warn!(error, "the fleet's store is out of reach");
            }
            tokio::time::sleep(RECONNECT_AFTER).await;
        }
    }

    async fn listen(&self, receive: &impl Fn(&[u8]), connected: impl FnOnce()) -> RedisResult<()> {
        let (sender, mut pushes) = mpsc::unbounded_channel::<PushInfo>();
        let config = AsyncConnectionConfig::new()
            .set_push_sender(sender)
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let mut connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        connection.subscribe(channel(None)).await?;
        connection.subscribe(channel(Some(self.replica))).await?;
        // A store that answers but takes no writes, as a demoted primary does, would let replicas disagree on owners.
        let write = self.claiming(&format!("alive:{}", self.replica), None, TIMEOUT * 2);
        write.exec_async(&mut connection).await?;
        self.connection.store(Some((connection.clone(), Instant::now()).into()));
        self.connections.send_modify(|count| *count += 1);
        connected();
        tracing::info!("connected to the fleet's store");

        let messages = async {
            while let Some(push) = pushes.recv().await.filter(|push| push.kind != PushKind::Disconnection) {
                if let (PushKind::Message, [_, Value::BulkString(payload)]) = (&push.kind, &push.data[..]) {
                    receive(payload);
                }
            }
        };
        let heartbeat = async {
            loop {
                tokio::time::sleep(TIMEOUT).await;
                write.exec_async(&mut connection).await?;
            }
        };
        tokio::select! {
            () = messages => Ok(()),
            failed = heartbeat => failed,
        }
    }

    fn connection(&self) -> Option<MultiplexedConnection> {
        self.connection.load().as_ref().map(|connection| connection.0.clone())
    }

    /// From now on, a message to this replica provably reaches nobody.
    pub async fn leave(&self) {
        if let Some(mut connection) = self.connection() {
            let _ = connection.unsubscribe(channel(Some(self.replica))).await;
        }
    }

    pub async fn publish(&self, to: Option<ReplicaId>, message: Vec<u8>) -> Delivery {
        let Some(mut connection) = self.connection() else { return Delivery::Nobody };
        match redis::cmd("PUBLISH").arg(channel(to)).arg(message).query_async::<u64>(&mut connection).await {
            Ok(0) => Delivery::Nobody,
            Ok(_) => Delivery::Delivered,
            Err(_) => Delivery::Unknown,
        }
    }

    fn claiming(&self, key: &str, gone: Option<ReplicaId>, keep: Duration) -> redis::Cmd {
        let mut claim = redis::cmd("EVAL");
        claim.arg(CLAIM).arg(1).arg(stored(key)).arg(self.replica).arg(gone.unwrap_or(0)).arg(milliseconds(keep));
        claim
    }

    pub async fn claim(&self, key: &str, gone: Option<ReplicaId>, keep: Duration) -> Option<ReplicaId> {
        let owner = self.claiming(key, gone, keep).query_async(&mut self.connection()?).await;
        owner.inspect_err(|error| tracing::warn!(%error, "the fleet's store did not take a claim")).ok()
    }

    pub async fn set_field(&self, key: &str, field: &str, value: Option<String>, keep: Duration) {
        let Some(mut connection) = self.connection() else { return };
        let mut change = redis::pipe();
        change.cmd(if value.is_some() { "HSET" } else { "HDEL" }).arg(stored(key)).arg(field).arg(value);
        change.cmd("PEXPIRE").arg(stored(key)).arg(milliseconds(keep));
        if let Err(error) = change.exec_async(&mut connection).await {
            tracing::warn!(%error, "the fleet's store did not take a change");
        }
    }

    pub async fn fields(&self, key: &str) -> Option<Vec<String>> {
        redis::cmd("HVALS").arg(stored(key)).query_async(&mut self.connection()?).await.ok()
    }
}
