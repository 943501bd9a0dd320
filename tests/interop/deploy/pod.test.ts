// The binary, run as the chart and the sidecar example would run it.
import { addresses } from "./network.ts";
import assert from "node:assert/strict";
import { test } from "node:test";
import { serves } from "../support/certificates.ts";
import { until } from "../support/processes.ts";
import { statusOf } from "../support/requests.ts";
import { fromSecret, least, podOf, render, sidecar, valuesWith } from "./chart.ts";
import { call, listTools, openSession, textOf } from "./client.ts";
import { startPod } from "./pod.ts";
import { keys, makeCertificate } from "./secrets.ts";
import { startUpstream } from "./upstream.ts";

const [podAddress] = addresses;

test("the rendered configuration starts the gateway, with every kind of value intact", async (t) => {
  const upstream = await startUpstream(t, "127.0.0.1", 8000);
  const note = `a "b" \\ <c> & {{ d }} # e`;
  const headers = { Authorization: `Bearer ${fromSecret("notes/token")}`, "X.Note": note };
  const config = {
    upstreams: { notes: { url: upstream.url, headers, check_bodies: true, rename: {}, exclude: [], prefix: null } },
    caps: { sessions: 2_000_000 },
    policy: [{ who: ["key:ci"], allow: ["notes_where"] }],
    limits: [],
  };
  const secrets = { portico: keys, notes: { token: "upstream-token\n" }, "gateway-tls": makeCertificate(t) };
  const pod = await startPod(t, render(valuesWith(config)), secrets);

  assert.deepEqual(await listTools(pod.url), ["notes_where"]);
  assert.equal(textOf(await call(pod.url, "notes_where")), "127.0.0.1:8000");
  assert.equal(upstream.requests.at(-1)?.headers.authorization, "Bearer upstream-token");
  assert.equal(upstream.requests.at(-1)?.headers["x.note"], note);
  assert.equal((await call(pod.url, "notes_where", { authorization: "" })).status, 401);
  assert.equal(await pod.probe("livenessProbe"), 200);
});

test("the status page is closed until there is an admin token", async (t) => {
  const secrets = { portico: { ...keys, admin: "admin-token-of-the-tests" }, "gateway-tls": makeCertificate(t) };
  const pod = await startPod(t, render(least), secrets);
  const statusWith = async (token: string): Promise<number> =>
    (await fetch(`${pod.admin}/api/status`, { headers: { authorization: `Bearer ${token}` } })).status;
  assert.equal(await statusWith(secrets.portico.admin), 403);
  pod.update(render(valuesWith({ admin: { token: fromSecret("portico/admin") } })), secrets);
  await until(async () => (await statusWith(secrets.portico.admin)) === 200, pod.output, 10);
  assert.equal(await statusWith(keys["ci-key"]), 401);
});

test("new values, keys and certificates are taken up with no restart", async (t) => {
  const { url } = await startUpstream(t, "127.0.0.1", 8000);
  const secrets = { portico: keys, "gateway-tls": makeCertificate(t) };
  const pod = await startPod(t, render(least), secrets);
  assert.deepEqual(await listTools(pod.url), []);

  const upgraded = render(valuesWith({ upstreams: { notes: { url } } }));
  pod.update(upgraded, secrets);
  await until(async () => (await listTools(pod.url)).includes("notes_where"), pod.output, 10);

  const renewed = { ...secrets, "gateway-tls": makeCertificate(t) };
  pod.update(upgraded, renewed);
  await until(() => serves({ host: podAddress, port: 8443 }, renewed["gateway-tls"]["tls.crt"]), pod.output, 10);

  pod.update(upgraded, { ...renewed, portico: { ...keys, "ci-key": "next-key" } });
  await until(async () => (await call(pod.url, "notes_where")).status === 401, pod.output, 10);
  assert.equal(textOf(await call(pod.url, "notes_where", { authorization: "Bearer next-key" })), "127.0.0.1:8000");
});

test("a pod drains on SIGTERM, and its sessions go on in the next one", async (t) => {
  const { url } = await startUpstream(t, "127.0.0.1", 8000);
  const manifests = render(
    valuesWith({ upstreams: { notes: { url } } }, { drain: { delaySeconds: 3, timeoutSeconds: 60 } }),
  );
  assert.equal(podOf(manifests).spec.terminationGracePeriodSeconds, 73);
  const secrets = { portico: keys, "gateway-tls": makeCertificate(t) };
  const pod = await startPod(t, manifests, secrets);
  const callInSession = await openSession(pod.url);

  const stopped = pod.stop();
  await until(async () => (await pod.probe("readinessProbe")) === 503, pod.output, 3);
  assert.equal(await pod.probe("livenessProbe"), 200);
  assert.equal(textOf(await callInSession("notes_where")), "127.0.0.1:8000");
  assert.equal(await stopped, 0);

  await startPod(t, manifests, secrets);
  assert.equal(textOf(await callInSession("notes_where")), "127.0.0.1:8000");
});

test("without TLS, the Service's and the Ingress's names are served and no others", async (t) => {
  const values = { tls: { enabled: false }, ingress: { enabled: true, host: "mcp.example.com" } };
  await startPod(t, render(valuesWith({}, values)), { portico: keys });
  const statusFor = (host: string) => statusOf(`http://${podAddress}:8443/mcp`, { method: "POST", headers: { host } });
  for (const host of ["portico", "portico.gateway.svc:80", "portico.gateway.svc.cluster.local", "mcp.example.com"]) {
    assert.equal(await statusFor(host), 401, host);
  }
  assert.equal(await statusFor("other.example.com"), 403);
});

test("the sidecar example serves its server's own names", async (t) => {
  await startUpstream(t, "127.0.0.1", 8000);
  const manifests = sidecar();
  const pod = await startPod(t, manifests, { notes: keys, "notes-tls": makeCertificate(t) });
  assert.equal(textOf(await call(pod.url, "where")), "127.0.0.1:8000");
  assert.equal((await call(pod.url, "where", { authorization: "" })).status, 401);
});
