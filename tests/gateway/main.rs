//! The `portico` binary, tested over real sockets. One test binary, so that it links once.

mod access;
mod audit;
mod bad_input;
mod catalog;
mod cli;
mod credentials;
mod docs;
mod formats;
mod front_door;
mod import;
mod isolation;
mod lanes;
mod limits;
mod long_results;
mod metrics;
mod notifications;
#[cfg(target_os = "linux")]
mod overload;
mod protocol;
mod session_clients;
mod session_upstreams;
mod stdio;
mod support;
mod upstreams;
mod views;
