//! A client that reads each reply, and so can answer questions and poll tasks. It costs more than wrk.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;

use super::Load;
use crate::Result;
use crate::client::Client;
use crate::request::Request;
use crate::rig::Rig;

pub fn run(rig: &Rig, request: &Request, concurrency: u64, seconds: u64) -> Result<Load> {
    let (client, start) = (Client::trusting(&rig.identity, usize::MAX)?, Instant::now());
    let repeat = async |_| {
        let mut exchanges = Vec::new();
        while start.elapsed() < Duration::from_secs(seconds) {
            let began = Instant::now();
            exchanges.push((client.converse(request).await?.bytes, began.elapsed().as_micros() as u64));
        }
        Result::Ok(exchanges)
    };
    let exchanges = client.block_on(try_join_all((0..concurrency).map(repeat)))?.concat();
    Load::from_exchanges(exchanges, start.elapsed()).ok_or("no call was made".into())
}
