//! Rate and concurrency limits.
//!
//! A rate is a leaky bucket kept as one time: when it will be empty. Each replica decides by itself and
//! tells the others what it let through, so no call waits on the network.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use dashmap::DashMap;
use globset::GlobSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::Identity;
use super::policy::applies;
use crate::call::{Caller, Failure, Kind};
use crate::config::{self, Case, Glob, Per};
use crate::fleet::{Fleet, Topic, digest};
use crate::protocol::{Json, Object};

/// Allowances in use at once, for each limit.
const MAX_BUCKETS: usize = 1_000_000;
/// Under load, other replicas are told this often. Otherwise they are told at once.
const SHARE_GAP: Duration = Duration::from_millis(2);
const SWEEP_EVERY: Duration = Duration::from_secs(10);
/// A guess, since nobody knows when a running call will end.
const CONCURRENCY_RETRY: Duration = Duration::from_secs(1);

/// What a request is for.
pub struct Target<'a> {
    pub upstream: &'a str,
    /// The exposed and the qualified name, for a tool.
    pub tool: Option<(&'a str, &'a str)>,
}

pub struct Limits(Vec<Arc<Limit>>);

struct Limit {
    settings: config::Limit,
    /// The same on every replica with these settings.
    id: String,
    who: Option<GlobSet>,
    upstreams: Option<GlobSet>,
    tools: Option<GlobSet>,
    buckets: DashMap<String, Arc<Mutex<Bucket>>, foldhash::fast::RandomState>,
    /// What other replicas have yet to hear, if there are any.
    unshared: Option<Unshared>,
}

/// Counts by key, and what wakes the task that sends them.
type Unshared = (Mutex<HashMap<String, u32>>, Arc<Notify>);

struct Bucket {
    empty_at: Instant,
    running: u32,
}

/// What one replica let through: for each key, how many, and how long its bucket now takes to empty.
#[derive(Serialize, Deserialize)]
pub struct Usage {
    limit: String,
    counts: Vec<(String, u32, Duration)>,
}

/// Holds a request's places among those running.
#[derive(Default)]
pub struct Permit(Vec<Arc<Mutex<Bucket>>>);

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.iter().for_each(|bucket| bucket.lock().running -= 1);
    }
}

impl Limits {
    pub fn new(settings: &[config::Limit], fleet: &Arc<Fleet>, before: Option<&Self>) -> Result<Self, String> {
        let mut limits = Vec::<Arc<Limit>>::new();
        for settings in settings {
            let is_same = |limit: &&Arc<Limit>| limit.settings == *settings;
            if !limits.iter().any(|limit| is_same(&limit)) {
                let known = before.and_then(|before| before.0.iter().find(is_same));
                limits.push(known.cloned().map_or_else(|| Limit::new(settings, fleet), Ok)?);
            }
        }
        Ok(Self(limits))
    }

    pub(super) fn applying_to(&self, caller: &Caller) -> Vec<usize> {
        (0..self.0.len()).filter(|&index| self.0[index].who.as_ref().is_none_or(|who| applies(who, caller))).collect()
    }

    fn covering<'a>(&'a self, identity: &'a Identity, target: &'a Target) -> impl Iterator<Item = &'a Arc<Limit>> {
        identity.limits.iter().filter_map(|&index| self.0.get(index)).filter(|limit| limit.covers(target))
    }

    /// A later round of an admitted request counts as running, but is neither charged nor refused.
    pub fn carry_on(&self, identity: &Identity, target: &Target) -> Permit {
        let limits = self.covering(identity, target).filter(|limit| limit.settings.concurrent.is_some());
        let buckets =
            limits.filter_map(|limit| limit.bucket(&limit.key(&identity.caller, target), Instant::now()).ok());
        Permit(buckets.inspect(|bucket| bucket.lock().running += 1).collect())
    }

    /// A request that any limit refuses counts against none.
    pub fn admit(&self, identity: &Identity, target: &Target, now: Instant) -> Result<Permit, Failure> {
        let mut permit = Permit::default();
        let mut charged = Vec::new();
        for limit in self.covering(identity, target) {
            let key = limit.key(&identity.caller, target);
            match limit.bucket(&key, now).and_then(|bucket| limit.take(&bucket, now).map(|()| bucket)) {
                Ok(bucket) => {
                    permit.0.extend(limit.settings.concurrent.map(|_| bucket.clone()));
                    charged.push((limit, key, bucket));
                }
                Err(failure) => {
                    charged.iter().for_each(|(limit, _, bucket)| bucket.lock().empty_at -= limit.interval());
                    return Err(failure);
                }
            }
        }
        for (limit, key, _) in charged {
            if let Some((counts, wake)) = &limit.unshared {
                *counts.lock().entry(key).or_default() += 1;
                wake.notify_one();
            }
        }
        Ok(permit)
    }

    /// Counts what another replica let through.
    pub fn absorb(&self, usage: Usage) {
        let Some(limit) = self.0.iter().find(|limit| limit.id == usage.limit) else { return };
        let now = Instant::now();
        for (key, count, backlog) in usage.counts {
            if let Ok(bucket) = limit.bucket(&key, now) {
                let mut bucket = bucket.lock();
                // The other's backlog matters to a replica that has only just started.
                bucket.empty_at = (bucket.empty_at.max(now) + limit.interval() * count).max(now + backlog);
            }
        }
    }
}

impl Limit {
    fn new(settings: &config::Limit, fleet: &Arc<Fleet>) -> Result<Arc<Self>, String> {
        let set = |globs: &Option<Vec<Glob>>, case| globs.as_ref().map(|globs| Glob::set(globs, case)).transpose();
        let wake = Arc::new(Notify::new());
        let limit = Arc::new(Self {
            id: digest(&[format!("{settings:?}").as_bytes()]),
            who: set(&settings.who, Case::Exact)?,
            upstreams: set(&settings.upstreams, Case::Exact)?,
            tools: set(&settings.tools, Case::Ignore)?,
            buckets: DashMap::default(),
            unshared: (fleet.is_shared() && settings.rate.is_some()).then(|| (Mutex::default(), wake.clone())),
            settings: settings.clone(),
        });
        tokio::spawn(upkeep(Arc::downgrade(&limit), fleet.clone(), wake));
        Ok(limit)
    }

    fn covers(&self, target: &Target) -> bool {
        let is_match = |tools: &GlobSet| {
            target.tool.is_some_and(|(name, qualified)| tools.is_match(name) || tools.is_match(qualified))
        };
        self.upstreams.as_ref().is_none_or(|upstreams| upstreams.is_match(target.upstream))
            && self.tools.as_ref().is_none_or(is_match)
    }

    fn key(&self, caller: &Caller, target: &Target) -> String {
        let part = |per: &Per| match per {
            Per::Caller => &caller.id,
            Per::Upstream => target.upstream,
            Per::Tool => target.tool.map_or(target.upstream, |(_, qualified)| qualified),
        };
        self.settings.per.iter().fold(String::with_capacity(96), |key, per| key + part(per) + "\n")
    }

    fn bucket(&self, key: &str, now: Instant) -> Result<Arc<Mutex<Bucket>>, Failure> {
        if let Some(bucket) = self.buckets.get(key) {
            return Ok(bucket.clone());
        }
        if self.buckets.len() >= MAX_BUCKETS {
            return Err(Failure::at_cap("allowances under one limit", "limits.per", MAX_BUCKETS));
        }
        Ok(self
            .buckets
            .entry(key.into())
            .or_insert_with(|| Arc::new(Mutex::new(Bucket { empty_at: now, running: 0 })))
            .clone())
    }

    /// The time that one request takes to leak out.
    fn interval(&self) -> Duration {
        self.settings.rate.map_or(Duration::ZERO, |rate| rate.period / rate.count)
    }

    fn take(&self, bucket: &Mutex<Bucket>, now: Instant) -> Result<(), Failure> {
        let mut bucket = bucket.lock();
        if let Some(most) = self.settings.concurrent.filter(|most| bucket.running >= most.get()) {
            return Err(refusal(format!("{most} at once"), CONCURRENCY_RETRY));
        }
        if let Some(rate) = self.settings.rate {
            let room = self.interval().saturating_mul(self.settings.burst.map_or(rate.count, Into::into) - 1);
            // `now` is when the request arrived, which may be just before an earlier one was counted.
            let wait = |now| bucket.empty_at.saturating_duration_since(now).saturating_sub(room);
            if !wait(now).is_zero() && !wait(Instant::now()).is_zero() {
                return Err(refusal(
                    format!("{} in {}", rate.count, humantime::format_duration(rate.period)),
                    wait(Instant::now()),
                ));
            }
            bucket.empty_at = bucket.empty_at.max(now) + self.interval();
        }
        bucket.running += u32::from(self.settings.concurrent.is_some());
        Ok(())
    }

    fn usage(&self) -> Option<Usage> {
        let counts = std::mem::take(&mut *self.unshared.as_ref()?.0.lock());
        let backlog =
            |key: &str| Some(self.buckets.get(key)?.lock().empty_at.saturating_duration_since(Instant::now()));
        let counts: Vec<_> =
            counts.into_iter().filter_map(|(key, count)| backlog(&key).map(|backlog| (key, count, backlog))).collect();
        (!counts.is_empty()).then(|| Usage { limit: self.id.clone(), counts })
    }
}

fn refusal(limit: String, wait: Duration) -> Failure {
    let milliseconds = wait.as_millis() as u64 + 1;
    let message = format!(
        "Too many requests: the limit is {limit}. Retry in {:.1} s",
        (milliseconds.div_ceil(100) as f64) / 10.0
    );
    Failure::new(Kind::RateLimited(wait), 429, message)
        .with_data(Object::new().with("retryAfterMs", Json::of(&milliseconds)))
}

async fn upkeep(limit: Weak<Limit>, fleet: Arc<Fleet>, wake: Arc<Notify>) {
    let mut swept = Instant::now();
    loop {
        let _ = tokio::time::timeout(SWEEP_EVERY, wake.notified()).await;
        let Some(limit) = limit.upgrade() else { return };
        if let Some(usage) = limit.usage() {
            fleet.send(None, Topic::Limits, &usage).await;
        }
        if swept.elapsed() >= SWEEP_EVERY {
            swept = Instant::now();
            limit.buckets.retain(|_, bucket| Arc::strong_count(bucket) > 1 || bucket.lock().empty_at > swept);
        }
        tokio::time::sleep(SHARE_GAP).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Sealer;

    // It never yields, so nothing is swept.
    #[tokio::test]
    async fn past_a_million_allowances_only_new_ones_are_refused() {
        let (fleet, _) = Fleet::new(&Default::default(), Sealer::new([])).unwrap();
        let (limit, now) = (Limit::new(&toml::from_str("rate = '1/h'").unwrap(), &fleet).unwrap(), Instant::now());
        assert!((0..1_000_000).all(|key| limit.bucket(&key.to_string(), now).is_ok()));
        assert_eq!(limit.bucket("new", now).err().map(|failure| failure.kind), Some(Kind::Overloaded));
        assert!(limit.bucket("0", now).is_ok());
    }
}
