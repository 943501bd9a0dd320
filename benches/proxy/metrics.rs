//! Portico's counters and gauges.

use crate::Result;
use crate::gateway::Gateway;
use crate::rig::Rig;

pub struct Metrics(String);

impl Metrics {
    pub fn scrape(rig: &Rig, gateway: &Gateway) -> Result<Self> {
        Self::at(rig, &gateway.admin)
    }

    pub fn at(rig: &Rig, admin: &str) -> Result<Self> {
        Ok(Self(rig.client.get(&format!("{admin}/metrics"))?.body))
    }

    /// Each label set with its value.
    pub fn series(&self, name: &str) -> impl Iterator<Item = (&str, u64)> {
        self.0.lines().filter_map(move |line| {
            let (labels, value) =
                line.strip_prefix(name).filter(|rest| rest.starts_with(['{', ' ']))?.rsplit_once(' ')?;
            Some((labels, value.parse().ok()?))
        })
    }

    /// Adds up the series whose labels contain `label`.
    pub fn sum(&self, name: &str, label: &str) -> usize {
        self.series(name).filter(|(labels, _)| labels.contains(label)).map(|(_, value)| value as usize).sum()
    }
}
