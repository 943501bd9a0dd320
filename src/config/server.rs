//! Settings of the gateway process itself.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Address, File, Glob, HttpUrl, Secret, Size, Span};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    /// Default `127.0.0.1:8443`. Anything but loopback needs authentication or `auth.anonymous`.
    pub address: Address,
    /// `false` serves plain HTTP/1.1 and h2c. Left out: a certificate from a local CA made in `state_dir`.
    #[schemars(schema_with = "tls_schema")]
    pub tls: Tls,
    /// The URL that clients use, such as `https://mcp.example.com/mcp`. Left out: taken from each request.
    pub public_url: Option<HttpUrl>,
    /// Host names that clients may use, besides `localhost`, IP addresses and the host of `public_url`.
    pub allowed_hosts: Vec<Glob>,
    /// Web pages that may call the gateway, such as `https://*.example.com`.
    pub allowed_origins: Vec<Glob>,
    /// After SIGTERM, how long to keep accepting while load balancers notice. Default `5s`; `0s` on loopback.
    pub drain_delay: Option<Span>,
    /// After that, how long calls get to finish. Default `20s`.
    pub drain_timeout: Span,
}

impl Default for Listen {
    fn default() -> Self {
        Self {
            address: Address(([127, 0, 0, 1], 8443).into()),
            tls: Tls::LocalCa,
            public_url: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            drain_delay: None,
            // With the delay, this fits in Kubernetes' default grace period of 30 s.
            drain_timeout: Span::seconds(20),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Tls {
    Off,
    LocalCa,
    Files(KeyPair),
}

fn tls_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"anyOf": [{"type": "boolean"}, generator.subschema_for::<KeyPair>()]})
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyPair {
    /// The certificate chain, in PEM.
    pub cert: File,
    /// Its private key, in PEM.
    pub key: File,
}

impl<'de> Deserialize<'de> for Tls {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Spellings;

        impl<'de> Visitor<'de> for Spellings {
            type Value = Tls;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("`false` or { cert = \"…\", key = \"…\" }")
            }

            fn visit_bool<E: Error>(self, on: bool) -> Result<Tls, E> {
                Ok(if on { Tls::LocalCa } else { Tls::Off })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Tls, A::Error> {
                KeyPair::deserialize(MapAccessDeserializer::new(map)).map(Tls::Files)
            }
        }

        deserializer.deserialize_any(Spellings)
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// Default `127.0.0.1:9464`.
    pub address: Address,
    /// Guards the status page, as a bearer token or a browser's password. Off loopback, there is no page without it.
    pub token: Option<Secret>,
    /// Host names under which the status page, and on loopback `/metrics`, is served, besides `localhost` and IP addresses.
    pub allowed_hosts: Vec<Glob>,
}

impl Default for Admin {
    fn default() -> Self {
        Self { address: Address(([127, 0, 0, 1], 9464).into()), token: None, allowed_hosts: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    /// Default `info`. `debug` adds a line for each request.
    pub level: LogLevel,
    /// Default `auto`: text on a terminal, JSON lines elsewhere.
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Auto,
    Json,
    Text,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Catalog {
    /// Items in a page. Default 2000, because several major clients never ask for a second page.
    pub page_size: NonZeroUsize,
    /// Longer prefixed names are shortened with a hash. Default 64, the limit of common model APIs.
    pub max_name_length: usize,
    /// An upstream's list is kept at least this long, unless it announces a change. Default `10s`.
    pub min_ttl: Span,
    /// Withholds every tool whose definition is not the one that `portico pin` recorded.
    pub pins: bool,
    /// Default: `pins.json` in `state_dir`.
    pub pin_file: PathBuf,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            page_size: const { NonZeroUsize::new(2000).unwrap() },
            max_name_length: 64,
            min_ttl: Span::seconds(10),
            pins: false,
            pin_file: PathBuf::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Caps {
    /// The largest request body. Default `32MiB`.
    pub request_bytes: Size,
    /// The largest upstream message, or whole list, that is buffered. Streamed replies have no limit. Default `128MiB`.
    pub response_bytes: Size,
    /// Request bodies above 256 KiB that are buffered at once, in all. Default `512MiB`.
    pub buffered_bytes: Size,
    /// Subscriptions to upstreams' resources and tasks. Default 20000.
    pub subscriptions: usize,
    /// The resource URIs that session-era clients follow, in all. Default `256MiB`.
    pub followed_bytes: Size,
    /// Open client connections. Default 50000.
    pub connections: usize,
    /// Requests being served at once, not counting notification streams. Default 20000.
    pub requests: usize,
    /// Open notification streams. Default 20000.
    pub streams: usize,
    /// Session-era clients held in memory. Default 100000.
    pub sessions: usize,
    /// Calls that wait for a client to answer a question, for each upstream. Default 1000.
    pub parked_calls: usize,
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            request_bytes: Size(32 << 20),
            response_bytes: Size(128 << 20),
            buffered_bytes: Size(512 << 20),
            subscriptions: 20_000,
            followed_bytes: Size(256 << 20),
            connections: 50_000,
            requests: 20_000,
            streams: 20_000,
            sessions: 100_000,
            parked_calls: 1000,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fleet {
    /// Valkey or Redis, as `redis://` or `rediss://`. One replica needs none.
    pub url: Option<Secret>,
    /// Seal sessions and task ids: the first seals, all open. Left out: one is made in `state_dir`.
    pub secrets: Vec<Secret>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Traces {
    /// An OTLP/HTTP receiver, such as `http://collector:4318`. `/v1/traces` is added if the URL has no path.
    pub endpoint: HttpUrl,
    /// Sent with each export.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// Certificate authorities to trust for the receiver instead of the system's, in PEM.
    pub ca: Option<File>,
    /// The share of requests traced among those that bring no trace context. Default 1.0.
    pub sample: Option<f64>,
    /// Default `portico`.
    pub service_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kubernetes {
    /// The namespaces whose Services and EndpointSlices are watched.
    pub namespaces: Vec<String>,
    /// The label that makes a Service an upstream, as `key=value`. Default `portico-mcp/upstream=true`.
    pub selector: Option<String>,
}
