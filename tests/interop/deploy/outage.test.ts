// Discovery with an API server that fails, says nothing or says too much. A small stand-in plays it.
import { addresses } from "./network.ts";
import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { listen } from "../support/listener.ts";
import { until } from "../support/processes.ts";
import { render, valuesWith } from "./chart.ts";
import { call, listTools, textOf } from "./client.ts";
import { writeKubeconfig } from "./kubeconfig.ts";
import { startPod } from "./pod.ts";
import { keys, makeCertificate } from "./secrets.ts";
import { describeService } from "./service.ts";
import { startUpstream } from "./upstream.ts";

const upstreamAddress = `${addresses[1]}:8000`;

/** A pod that has the upstream `fixed` in its configuration, and watches an API server that does as `handle` says. */
async function startWatching(t: TestContext, handle: Parameters<typeof listen>[0]) {
  const api = await listen(handle);
  t.after(api.stop);
  const { url } = await startUpstream(t, addresses[1], 8000);
  const manifests = render(valuesWith({ upstreams: { fixed: { url } }, kubernetes: { namespaces: ["tools"] } }));
  const env = { KUBECONFIG: writeKubeconfig(t, `http://${api.address}`, "any") };
  return startPod(t, manifests, { portico: keys, "gateway-tls": makeCertificate(t) }, env);
}

test("an API server that keeps failing is asked ever more rarely, and heard once it is back", async (t) => {
  const { service, slice } = describeService("found");
  const failedAt = { services: [] as number[], endpointslices: [] as number[] };
  let isFailing = true;
  const pod = await startWatching(t, ({ url = "" }, response) => {
    const kind = url.includes("/services") ? "services" : "endpointslices";
    if (isFailing) {
      failedAt[kind].push(performance.now());
      return response.writeHead(500).end("out of order");
    }
    if (url.includes("watch=true")) return response.flushHeaders();
    const items = [kind === "services" ? service : slice];
    return response.end(JSON.stringify({ metadata: { resourceVersion: "1" }, items }));
  });
  await until(() => Object.values(failedAt).every((times) => times.length >= 5), pod.output, 20);
  assert.match(pod.output(), /cannot watch the cluster/);
  assert.deepEqual(await listTools(pod.url), ["fixed_fail", "fixed_where"]);

  isFailing = false;
  for (const times of Object.values(failedAt)) {
    const waits = times.slice(1).map((time, index) => Math.ceil(time - times[index]!));
    // They start at 250 ms and double, less a fifth at most for jitter.
    assert(
      waits.every((wait, index) => wait >= 200 * 2 ** index),
      `waits of ${waits.join(", ")} ms`,
    );
  }
  await until(async () => (await listTools(pod.url)).includes("found_where"), pod.output, 40);
  assert.equal(textOf(await call(pod.url, "found_where")), upstreamAddress);
});

test("an API server that accepts and stays silent does not hold up the start", async (t) => {
  let askedAt: number | undefined;
  const pod = await startWatching(t, () => (askedAt ??= performance.now()));
  const waited = performance.now() - (askedAt ?? assert.fail("the API server was not asked"));
  // The wait for the first list is 5 s. The rest is room for a busy machine.
  assert(waited < 15_000, `ready after ${waited} ms`);
  assert.match(pod.output(), /has not sent its Services yet/);
  assert.equal(textOf(await call(pod.url, "fixed_where")), upstreamAddress);
});

test("watches that end at once are not started again in a tight loop", async (t) => {
  const askedAt: number[] = [];
  const pod = await startWatching(t, ({ url = "" }, response) => {
    askedAt.push(performance.now());
    response.end(url.includes("watch=true") ? "" : JSON.stringify({ metadata: { resourceVersion: "1" }, items: [] }));
  });
  await until(() => askedAt.length > 60, pod.output, 20);
  // The allowance is 54 in 5 s, from a moment before the first.
  assert(askedAt[60]! - askedAt[0]! > 3000, `60 requests in ${askedAt[60]! - askedAt[0]!} ms`);
});

test("of more than 5,000 Services, the newest are ignored", async (t) => {
  const names = Array.from({ length: 5001 }, (_, index) => `s${String(index).padStart(4, "0")}`);
  const services = names.map((name) => describeService(name).service);
  const slices = names.slice(-2).map((name) => describeService(name).slice);
  const pod = await startWatching(t, ({ url = "" }, response) => {
    if (url.includes("watch=true")) return response.flushHeaders();
    const items = url.includes("/services") ? services : slices;
    return response.end(JSON.stringify({ metadata: { resourceVersion: "1" }, items }));
  });
  await until(async () => (await listTools(pod.url)).includes("s4999_where"), pod.output, 40);
  assert.deepEqual(pod.output().match(/tools\/s\d+: there are more than 5000/g), ["tools/s5000: there are more than 5000"]);
  assert(!(await listTools(pod.url)).includes("s5000_where"));
});
