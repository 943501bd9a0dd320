//! Upstreams and their replicas, from the Services and EndpointSlices of a Kubernetes cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::client::ClientBuilder;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tower::limit::RateLimitLayer;

use crate::config::{self, Config, Name, ReplicaSource, Replicas, check_upstream, prefixes_overlap};
use crate::route::Router;
use crate::upstream::Backoff;

const DEFAULT_SELECTOR: &str = "portico-mcp/upstream=true";
const OWNER_LABEL: &str = "kubernetes.io/service-name";
const MAX_DISCOVERED: usize = 5000;
/// The gateway starts without the cluster's upstreams if it has not heard of them by then.
const FIRST_LIST: Duration = Duration::from_secs(5);
/// The API server ends a watch after this. The library gives one up that has been silent for 5 s more.
const WATCH_SECONDS: u32 = 60;
/// The library would wait for a list without end.
const READ_TIMEOUT: Duration = Duration::from_secs(3 * WATCH_SECONDS as u64);
/// To the API server, beside a list and a watch of both kinds in each namespace.
const REQUESTS: (u64, Duration) = (50, Duration::from_secs(5));
const FROM_SLICES: Option<Replicas> = Some(Replicas::From(ReplicaSource::EndpointSlices));

pub struct Cluster {
    selector: String,
    namespaces: BTreeMap<String, (Store<Service>, Store<EndpointSlice>)>,
    /// Ticks when a Service or an EndpointSlice changes.
    pub changes: watch::Receiver<()>,
    pub service_changes: watch::Receiver<()>,
    /// What has been warned about, so that it is said once. Also keeps assignments in order.
    warned: Mutex<BTreeSet<String>>,
}

fn follow<K>(client: &Client, namespace: &str, changed: &[watch::Sender<()>]) -> Store<K>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
{
    let ((store, writer), changed, namespace) = (reflector::store(), changed.to_vec(), namespace.to_owned());
    let settings = watcher::Config::default().timeout(WATCH_SECONDS);
    let events = watcher(Api::<K>::namespaced(client.clone(), &namespace), settings);
    let mut events = Box::pin(events.modify(|object| object.managed_fields_mut().clear()).reflect(writer));
    tokio::spawn(async move {
        // The library's own backoff starts over with each attempt to list.
        let mut backoff = Backoff::up_to(Duration::from_secs(30));
        while let Some(event) = events.next().await {
            match event {
                Ok(_) => changed.iter().for_each(|changed| changed.send_replace(())),
                Err(error) => {
                    tracing::warn!(namespace, kind = &*K::kind(&()), %error, "cannot watch the cluster");
                    backoff.wait().await;
                }
            }
        }
    });
    store
}

impl Cluster {
    pub async fn connect(settings: &config::Kubernetes) -> Result<Arc<Self>, String> {
        let mut access = kube::Config::infer().await.map_err(|error| format!("kubernetes: {error}"))?;
        access.read_timeout = Some(READ_TIMEOUT);
        // The library starts a watch again at once if it ends cleanly, as a proxy may end each one.
        let pace = RateLimitLayer::new(REQUESTS.0 + 4 * settings.namespaces.len() as u64, REQUESTS.1);
        let builder = ClientBuilder::try_from(access).map_err(|error| format!("kubernetes: {error}"))?;
        let client = builder.with_layer(&pace).build();
        let changed = [watch::Sender::new(()), watch::Sender::new(())];
        let [changes, service_changes] = changed.each_ref().map(watch::Sender::subscribe);
        let stores = |namespace: &String| {
            (namespace.clone(), (follow(&client, namespace, &changed), follow(&client, namespace, &changed[..1])))
        };
        let namespaces: BTreeMap<_, (Store<Service>, Store<EndpointSlice>)> =
            settings.namespaces.iter().map(stores).collect();
        let listed = async {
            for (services, slices) in namespaces.values() {
                let _ = (services.wait_until_ready().await, slices.wait_until_ready().await);
            }
        };
        if tokio::time::timeout(FIRST_LIST, listed).await.is_err() {
            tracing::warn!("the cluster has not sent its Services yet, so the gateway starts without them");
        }
        let selector = settings.selector.clone().unwrap_or(DEFAULT_SELECTOR.into());
        Ok(Arc::new(Self { selector, namespaces, changes, service_changes, warned: Mutex::default() }))
    }

    /// `config` with every labelled Service that takes nothing from a configured upstream or an older Service.
    pub fn extend(&self, mut config: Config) -> Config {
        let (key, value) = self.selector.split_once('=').unwrap_or_default();
        let mut services: Vec<_> = self.namespaces.values().flat_map(|(services, _)| services.state()).collect();
        services.retain(|service| service.labels().get(key).is_some_and(|label| label == value));
        services.sort_by_key(|service| (service.creation_timestamp(), service.namespace(), service.name_any()));
        let mut prefixes: Vec<_> = config.upstreams.iter().map(|(name, settings)| settings.prefix(name)).collect();
        let mut refusals = BTreeSet::new();
        for (index, service) in services.iter().enumerate() {
            let admitted = describe(service).and_then(|(name, settings)| {
                let prefix = settings.prefix(&name);
                match () {
                    () if index >= MAX_DISCOVERED => Err(format!("there are more than {MAX_DISCOVERED}")),
                    () if config.upstreams.contains_key(&name) => Err(format!("the name `{name}` is taken")),
                    () if prefix.is_empty() => Err("its prefix is empty".into()),
                    () if prefixes.iter().any(|other| prefixes_overlap(other, &prefix)) => {
                        Err(format!("the prefix `{prefix}` is taken"))
                    }
                    () => check_upstream(&config, &name, &settings).map(|()| (name, settings, prefix)),
                }
            });
            match admitted {
                Ok((name, settings, prefix)) => {
                    prefixes.push(prefix);
                    config.upstreams.insert(name, settings);
                }
                Err(cause) => drop(refusals.insert(format!(
                    "{}/{}: {cause}",
                    service.namespace().unwrap_or_default(),
                    service.name_any()
                ))),
            }
        }
        let mut warned = self.warned.lock();
        refusals.difference(&warned).for_each(|cause| tracing::warn!(cause, "a Service is ignored"));
        *warned = refusals;
        config
    }

    /// Gives each upstream that follows EndpointSlices its ready addresses.
    pub fn assign(&self, router: &Router) {
        let _in_order = self.warned.lock();
        let mut slices = BTreeMap::<_, Vec<_>>::new();
        for slice in self.namespaces.values().flat_map(|(_, slices)| slices.state()) {
            slices.entry((slice.labels().get(OWNER_LABEL).cloned(), slice.namespace())).or_default().push(slice);
        }
        for upstream in router
            .catalog
            .sources
            .iter()
            .map(|source| &source.upstream)
            .filter(|upstream| upstream.settings().replicas == FROM_SLICES)
        {
            let addresses = || {
                let (name, namespace) = upstream.settings().service()?;
                let number = i32::from(upstream.settings().url.as_ref()?.0.port_or_known_default()?);
                let service = self.namespaces.get(namespace)?.0.get(&ObjectRef::new(name).within(namespace))?;
                let port = ports(&service).iter().find(|port| port.port == number)?;
                let own = slices.get(&(Some(name.into()), Some(namespace.into())))?;
                Some(own.iter().flat_map(|slice| ready_addresses(slice, port)).collect::<Vec<_>>())
            };
            if let Err(cause) = upstream.set_addresses(addresses().unwrap_or_default()) {
                tracing::warn!(upstream = upstream.name(), cause, "cannot use the upstream's replicas");
            }
        }
    }
}

fn ports(service: &Service) -> &[ServicePort] {
    service.spec.as_ref().and_then(|spec| spec.ports.as_deref()).unwrap_or_default()
}

fn ready_addresses(slice: &EndpointSlice, port: &ServicePort) -> Vec<String> {
    let name_of = |name: &Option<String>| name.clone().unwrap_or_default();
    let target = slice.ports.iter().flatten().find(|target| name_of(&target.name) == name_of(&port.name));
    let Some(target) = target.and_then(|target| u16::try_from(target.port?).ok()) else { return Vec::new() };
    // An unknown condition counts as ready, and an endpoint's addresses all lead to the same pod.
    let ready = slice
        .endpoints
        .iter()
        .filter(|endpoint| endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false));
    ready
        .filter_map(|endpoint| {
            Some(SocketAddr::new(endpoint.addresses.first()?.parse::<IpAddr>().ok()?, target).to_string())
        })
        .collect()
}

/// Only these settings can come from a Service, so none can name a credential, a command or another host.
fn describe(service: &Service) -> Result<(Name, config::Upstream), String> {
    let note = |key: &str| service.annotations().get(&format!("portico-mcp/{key}")).map(String::as_str);
    let name: Name =
        note("name").unwrap_or(&service.name_any()).parse().map_err(|cause| format!("its name: {cause}"))?;
    let is_called =
        |port: &&ServicePort, text: &str| port.name.as_deref() == Some(text) || port.port.to_string() == text;
    let port = match (note("port"), ports(service)) {
        (None, [only]) => Some(only),
        (wanted, all) => all.iter().find(|port| is_called(port, wanted.unwrap_or("mcp"))),
    };
    let port = port.ok_or("name one of its ports with the annotation portico-mcp/port")?.port;
    let scheme = Some(note("scheme").unwrap_or("http"))
        .filter(|scheme| matches!(*scheme, "http" | "https"))
        .ok_or("its scheme is not http or https")?;
    let path = note("path").unwrap_or("/mcp").trim_start_matches('/');
    let url =
        format!("{scheme}://{}.{}.svc:{port}/{path}", service.name_any(), service.namespace().unwrap_or_default())
            .parse()?;
    Ok((
        name,
        config::Upstream {
            url: Some(url),
            replicas: FROM_SLICES,
            prefix: note("prefix").map(Into::into),
            is_discovered: true,
            ..Default::default()
        },
    ))
}
