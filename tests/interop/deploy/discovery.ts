// The tests of discovery. cluster.test.ts runs them last, because they stop its API server.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { sumMetric } from "../support/metrics.ts";
import { until } from "../support/processes.ts";
import { accepted, apply, install, remove, send } from "./api.ts";
import { fromSecret, podOf, render, valuesWith } from "./chart.ts";
import { call, listTools, textOf } from "./client.ts";
import type { Cluster } from "./cluster.ts";
import { addresses } from "./network.ts";
import { startPod } from "./pod.ts";
import { keys, makeCertificate } from "./secrets.ts";
import { describeService, type ServiceOptions } from "./service.ts";
import { startUpstream } from "./upstream.ts";

const [, first, second] = addresses;

/** Makes or changes a Service and its EndpointSlice. Resolves with a function that deletes both. */
async function publish(name: string, options?: ServiceOptions): Promise<() => Promise<unknown>> {
  const { service, slice } = describeService(name, options);
  await apply(service);
  await apply(slice);
  return () => Promise.all([remove(service), remove(slice)]);
}

export async function testDiscovery(t: TestContext, { kubeconfigFor, stop }: Cluster): Promise<void> {
  const [one, two] = [await startUpstream(t, first, 8000), await startUpstream(t, second, 8000)];
  const other = await startUpstream(t, first, 8001);
  const vault = await startUpstream(t, first, 8002);
  await publish("vault", { labelled: false, ports: { http: 8002 } });
  await publish("early");

  const url = "http://vault.tools.svc:80/mcp";
  const upstreams = {
    vault: { url, replicas: "endpoint-slices", headers: { Authorization: fromSecret("vault/token") } },
  };
  const kubernetes = { namespaces: ["tools", "more-tools"] };
  const manifests = await install(kubeconfigFor(), "gateway", valuesWith({ upstreams, kubernetes }));
  const { serviceAccountName, automountServiceAccountToken } = podOf(manifests).spec;
  assert.equal(automountServiceAccountToken, true);
  const issued = send("POST", `/api/v1/namespaces/gateway/serviceaccounts/${serviceAccountName}/token`, { spec: {} });
  const { token } = (await accepted<{ status: { token: string } }>(issued)).status;

  await t.test("the account reads Services and EndpointSlices of the named namespaces, and no more", async () => {
    const statusOf = async (path: string, method = "GET") => (await send(method, path, undefined, token)).status;
    assert.equal(await statusOf("/api/v1/namespaces/tools/services"), 200);
    assert.equal(await statusOf("/apis/discovery.k8s.io/v1/namespaces/more-tools/endpointslices"), 200);
    for (const path of [
      "services",
      "namespaces/gateway/services",
      "namespaces/tools/secrets",
      "namespaces/tools/pods",
    ]) {
      assert.equal(await statusOf(`/api/v1/${path}`), 403, path);
    }
    assert.equal(await statusOf("/api/v1/namespaces/tools/services/early", "DELETE"), 403);
  });

  const secrets = { portico: keys, vault: { token: "Bearer vault-token" }, "gateway-tls": makeCertificate(t) };
  const pod = await startPod(t, manifests, secrets, { KUBECONFIG: kubeconfigFor(token) });
  const where = async (prefix: string): Promise<string> => textOf(await call(pod.url, `${prefix}where`));
  const prefixes = async (): Promise<string[]> =>
    (await listTools(pod.url)).filter((name) => name.endsWith("where")).map((name) => name.replace(/where$/, ""));
  const settlesOn = async (read: () => Promise<string[]>, wanted: string[]): Promise<void> => {
    let seen: string[] = [];
    const holds = async (): Promise<boolean> => isDeepStrictEqual((seen = (await read()).sort()), wanted.toSorted());
    await until(holds, () => `${wanted.join()}, not ${seen.join()}:\n${pod.output()}`, 15);
  };
  const offers = (...more: string[]): Promise<void> => settlesOn(prefixes, ["early_", "vault_", ...more]);

  await t.test("a gateway that is ready serves the Services that were there before it", async () => {
    assert.deepEqual(await prefixes(), ["early_", "vault_"]);
    assert.equal(await where("early_"), `${first}:8000`);
    assert.match(one.requests.at(-1)?.headers.host ?? "", /^early\.tools\.svc(:80)?$/);
    assert.equal(one.requests.at(-1)?.path, "/mcp");
  });

  await t.test("a configured upstream takes its endpoints from EndpointSlices", async () => {
    assert.equal(await where("vault_"), `${first}:8002`);
    assert.equal(vault.requests.at(-1)?.headers.authorization, "Bearer vault-token");
  });

  await t.test("Services come and go, with their label and in the named namespaces", async () => {
    const elsewhere = await publish("elsewhere", { namespace: "gateway" });
    const withdraw = await publish("late", { namespace: "more-tools" });
    await offers("late_");
    await publish("late", { namespace: "more-tools", labelled: false });
    await offers();
    await publish("late", { namespace: "more-tools" });
    await offers("late_");
    await Promise.all([withdraw(), elsewhere()]);
    await offers();
  });

  await t.test("annotations choose the name, prefix, path and port", async () => {
    const ports = { web: 8000, mcp: 8001 };
    const withdraw = await publish("plain", { ports, annotations: { name: "renamed", path: "/v2/mcp" } });
    await offers("renamed_");
    assert.equal(await where("renamed_"), `${first}:8001`);
    assert.equal(other.requests.at(-1)?.path, "/v2/mcp");
    for (const [prefix, port, target] of [
      ["named-", "web", 8000],
      ["numbered-", "81", 8001],
    ] as const) {
      await publish("plain", { ports, annotations: { prefix, port } });
      await offers(prefix);
      assert.equal(await where(prefix), `${first}:${target}`);
    }
    await withdraw();
    await offers();
  });

  await t.test("calls follow the ready addresses, and none fails as they change", async () => {
    const reached = async (): Promise<string[]> => [
      ...new Set(await Promise.all(Array.from({ length: 12 }, () => where("early_")))),
    ];
    await publish("early", { endpoints: { [first]: true, [second]: false } });
    await sleep(500);
    assert.deepEqual(await reached(), [`${first}:8000`]);
    await publish("early", { endpoints: { [first]: true, [second]: true } });
    await settlesOn(reached, [`${first}:8000`, `${second}:8000`]);
    await publish("early", { endpoints: { [first]: false, [second]: true } });
    await settlesOn(reached, [`${second}:8000`]);
  });

  await t.test("a Service cannot take a name or prefix that is in use", async () => {
    // Creation times have whole seconds.
    await sleep(1000);
    const claims: Record<string, Record<string, string>> = {
      "same-name": { name: "vault", prefix: "free_" },
      "same-prefix": { prefix: "vault_" },
      "longer-prefix": { prefix: "vault_x_" },
      "shorter-prefix": { prefix: "v" },
      "no-prefix": { prefix: "" },
      "a-younger-one": { name: "early" },
    };
    for (const [name, annotations] of Object.entries(claims))
      await publish(name, { annotations, ports: { http: 8001 } });
    await publish("last");
    await offers("last_");
    assert.equal(await where("vault_"), `${first}:8002`);
    assert.match(await where("early_"), /:8000$/);
    for (const name of Object.keys(claims)) assert.match(pod.output(), new RegExp(`warn.*${name}`, "i"));
  });

  await t.test("discovered upstreams outlast a reload", async () => {
    pod.child.kill("SIGHUP");
    const hasReloaded = async (): Promise<boolean> =>
      (await sumMetric([pod.admin], "portico_reloads_total", { outcome: "ok" })) > 0;
    await until(hasReloaded, pod.output, 15);
    assert.deepEqual(await prefixes(), ["early_", "last_", "vault_"]);
  });

  await t.test("discovery goes on while the file on disk is refused", async () => {
    pod.update(render(valuesWith({ upstreams, kubernetes, misspelled: {} })), secrets);
    await until(() => pod.output().includes("misspelled"), pod.output, 15);
    const withdraw = await publish("meanwhile");
    await offers("last_", "meanwhile_");
    await withdraw();
    await offers("last_");
  });

  await t.test("a Service cannot take over a tool of a configured upstream that has no prefix", async () => {
    const bare = { url: vault.url, prefix: "", rename: { where: "bare_where" } };
    pod.update(render(valuesWith({ upstreams: { ...upstreams, bare }, kubernetes })), secrets);
    await offers("last_", "bare_");
    await publish("claimant", { annotations: { prefix: "bare_" }, ports: { http: 8001 } });
    await publish("witness");
    await until(async () => (await prefixes()).includes("witness_"), pod.output, 15);
    assert.equal(await where("bare_"), `${first}:8002`);
  });

  await t.test("calls go on while the API server is away", async () => {
    await stop();
    await until(() => pod.output().includes("cannot watch the cluster"), pod.output, 15);
    assert.equal(await where("last_"), `${first}:8000`);
    assert.equal(await pod.probe("readinessProbe"), 200);
  });

  await t.test("no discovered upstream got a credential, and the gateway needed no other right", () => {
    const requests = [one, two, other].flatMap((upstream) => upstream.requests);
    assert.deepEqual(new Set(requests.map(({ headers }) => headers.authorization)), new Set([undefined]));
    assert.doesNotMatch(pod.output(), /forbidden/i);
  });
}
