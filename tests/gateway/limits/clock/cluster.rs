//! Watches on a Kubernetes API server, which a mock plays, and the endpoints that they name.

use std::sync::Arc;

use parking_lot::Mutex;

use super::retries::assert_retries_within;
use super::*;

struct Cluster {
    api: Mock,
    /// Each watch of EndpointSlices so far.
    watches: Arc<Mutex<Vec<Tap>>>,
}

impl Cluster {
    async fn replace_endpoint(&self, new: &Mock) {
        self.watches.lock()[0].raw(format!("{}\n", json!({"type": "MODIFIED", "object": slice_of(new)})));
        eventually("the new endpoint to be examined", async || new.state().seen.len() > 1).await;
    }
}

fn slice_of(upstream: &Mock) -> Value {
    let labels = json!({"kubernetes.io/service-name": "up"});
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": "up", "namespace": "tools", "labels": labels, "resourceVersion": "1"},
        "ports": [{"port": upstream.address.port()}], "endpoints": [{"addresses": ["127.0.0.1"]}],
    })
}

async fn start_watching(upstream: &Mock) -> (Cluster, Gateway) {
    start_watching_in(&["tools".into()], false, upstream).await
}

async fn start_watching_in(namespaces: &[String], is_slow: bool, upstream: &Mock) -> (Cluster, Gateway) {
    let cluster = Cluster { api: Mock::start(Era::Lax, &[]).await, watches: Arc::default() };
    let service = json!({"metadata": {"name": "up", "namespace": "tools"}, "spec": {"ports": [{"port": 80}]}});
    let (slice, watches) = (slice_of(upstream), cluster.watches.clone());
    cluster.api.intercept(move |seen| {
        let list = |item| json_response(200, json!({"metadata": {"resourceVersion": "1"}, "items": [item]}));
        Some(match (seen.path.contains("/services"), seen.path.contains("watch=true")) {
            (true, true) => silence(),
            (true, false) => list(&service),
            (false, false) => list(&slice),
            (false, true) => {
                let (tap, response) = events();
                watches.lock().push(tap);
                response
            }
        })
    });
    let kubeconfig = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": cluster.api.url.trim_end_matches("/mcp")}}],
    });
    let tables = format!(
        "[kubernetes]\nnamespaces = {namespaces:?}\n\
         [upstreams.up]\nurl = 'http://up.tools.svc/mcp'\nreplicas = 'endpoint-slices'\n{UNHURRIED}"
    );
    let (environment, files) = (&[("KUBECONFIG", "kubeconfig")], &[("kubeconfig", &*kubeconfig.to_string())]);
    let gateway = Clock { environment, files, is_slow, ..Clock::default() }.start(&tables).await;
    eventually("the watch", async || cluster.watches.lock().len() == namespaces.len()).await;
    (cluster, gateway)
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn an_endpoint_that_has_left_keeps_its_sessions_for_a_minute() {
    let (old, new) = (Mock::start(Era::Session, &["echo"]).await, Mock::start(Era::Session, &["echo"]).await);
    let (cluster, gateway) = start_watching(&old).await;
    let client = gateway.session().await;
    assert_serves(&client).await;
    let sessions = old.state().sessions.clone();
    cluster.replace_endpoint(&new).await;
    assert_grows_after(&gateway, MINUTE, async || {
        assert_serves(&client).await;
        new.calls().len()
    })
    .await;
    eventually("the old sessions to end", async || !old.state().sessions.iter().any(|id| sessions.contains(id))).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_watch_asks_for_a_minute_and_a_silent_one_starts_again() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let (cluster, gateway) = start_watching(&upstream).await;
    assert_has(
        &cluster.api.state().seen.iter().rfind(|seen| seen.path.contains("watch")).unwrap().path,
        "timeoutSeconds=60&",
    );
    linger().await;
    assert_grows_after(&gateway, MINUTE + 5, async || cluster.watches.lock().len()).await;
    assert_serves(&gateway.stateless()).await;

    let attempts = || cluster.api.state().seen.iter().filter(|seen| seen.path.contains("/endpointslices")).count();
    let before = attempts();
    cluster.api.intercept(|seen| seen.path.contains("/endpointslices").then(silence));
    let too_old = json!({"type": "ERROR", "object": {"status": "Failure", "reason": "Expired", "code": 410}});
    cluster.watches.lock()[1].raw(format!("{too_old}\n"));
    eventually("a new list", async || attempts() > before).await;
    linger().await;
    assert_grows_after(&gateway, 3 * MINUTE, async || attempts()).await;

    cluster.api.intercept(|_| Some(json_response(500, "")));
    gateway.skip(3 * MINUTE).await;
    assert_retries_within(&gateway, 30, &attempts).await;
    assert_serves(&gateway.stateless()).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn subscriptions_move_on_from_an_endpoint_that_has_left_but_still_runs() {
    for era in [Era::Strict, Era::Session] {
        let (old, new) = (Mock::start(era, &["echo"]).await, Mock::start(era, &["echo"]).await);
        for upstream in [&old, &new] {
            upstream.state().resources = vec![json!({"name": "n", "uri": "a://n"})];
        }
        let (cluster, gateway) = start_watching(&old).await;
        let mut stream = gateway.stateless().listen(&["a://n"]).await;
        let streams = old.streams(|_| true);
        cluster.replace_endpoint(&new).await;
        // A stateless endpoint that offers no tasks holds nothing worth waiting for.
        gateway.skip(if era == Era::Session { MINUTE } else { 0 }).await;
        eventually("the old streams to end", async || streams.iter().all(|tap| tap.0.is_closed())).await;
        // The resource may have changed during the move.
        assert_eq!(stream.next().await.unwrap()["method"], "notifications/resources/updated");
        new.announce("notifications/resources/updated", json!({"uri": "a://n", "title": "new"}));
        assert_eq!(stream.next().await.unwrap()["params"]["title"], "new");
        new.add_tool("more");
        assert_eq!(stream.next().await.unwrap()["method"], "notifications/tools/list_changed");
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn an_endpoint_that_has_left_keeps_its_tasks_for_a_minute() {
    let (old, new) = (Mock::start(Era::Strict, &["task"]).await, Mock::start(Era::Strict, &["task"]).await);
    let tasks = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    for upstream in [&old, &new] {
        upstream.state().greeting["capabilities"] = tasks.clone();
    }
    let (cluster, gateway) = start_watching(&old).await;
    let client = gateway.stateless().declaring(tasks);
    let task = json!({"taskId": client.call("up_task", json!({})).await.result()["taskId"]});
    cluster.replace_endpoint(&new).await;
    let is_lost = async || client.request("tasks/get", task.clone()).await.raw.contains("has lost the replica").into();
    assert_grows_after(&gateway, MINUTE, is_lost).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn each_namespace_adds_requests_and_endpoint_changes_are_taken_up_once_in_100_ms() {
    let (old, new) = (Mock::start(Era::Strict, &[]).await, Mock::start(Era::Strict, &[]).await);
    let namespaces: Vec<_> = (0..19).map(|number| format!("n{number}")).chain(["tools".into()]).collect();
    let (cluster, gateway) = start_watching_in(&namespaces, true, &old).await;
    eventually("two lists and two watches for each", async || cluster.api.state().seen.len() == 80).await;

    // The lists have just been taken up.
    let event = format!("{}\n", json!({"type": "MODIFIED", "object": slice_of(&new)}));
    cluster.watches.lock().iter().for_each(|watch| watch.raw(event.clone()));
    linger().await;
    assert_eq!(new.state().connections, 0);
    gateway.skip_ms(100).await;
    eventually("the new endpoint", async || new.state().connections > 0).await;
}
