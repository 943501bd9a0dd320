// One upstream with several endpoints.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { freePort } from "../support/processes.ts";
import { errorOf, newTag, reportOf, resultOf } from "./client/client.ts";
import { connect, connectBoth, ERAS, openSession } from "./client/connect.ts";
import { StatelessClient } from "./client/stateless.ts";
import { assertOneSession, distinct, hold } from "./rig/checks.ts";
import { Load } from "./rig/load.ts";
import { Replica } from "./rig/replica.ts";
import { eventually, Rig, settles } from "./rig/rig.ts";
import { Endpoint, httpTable, startEndpoints } from "./rig/upstreams.ts";

const endpointsAre = (gateway: Replica, up: number, down: number): Promise<void> =>
  settles(async () => {
    const count = (state: string): Promise<number> => gateway.metric("portico_upstream_endpoints", { state });
    assert.deepEqual({ up: await count("up"), down: await count("down") }, { up, down });
  }, 30);

const at = (endpoints: Endpoint[], server: string): Endpoint => endpoints.find(({ address }) => address === server)!;

test("a list of stateless endpoints", async (t) => {
  const rig = new Rig(t);
  const endpoints = await startEndpoints(rig, "stateless", 3);
  const gateway = await Replica.start(rig, httpTable("stateless", ...endpoints));
  const clients = await connectBoth([gateway]);
  await endpointsAre(gateway, 3, 0);

  for (const client of clients) {
    await t.test(`calls of a ${client.era} client spread out, and go to the least loaded`, async () => {
      assert.equal(distinct(await client.calls("stateless_echo", 12), "server"), 3);
      const held = [];
      while (held.length < 6) held.push(await hold(rig, client, "stateless"));
      const idle = held[0]!.server;
      for (const one of held.filter(({ server }) => server === idle)) await one.finish();
      const servers = (await client.calls("stateless_echo", 6)).map(({ server }) => server);
      assert.deepEqual(new Set(servers), new Set([idle]));
      for (const one of held) await one.finish();
    });
  }

  await t.test("killing one under load fails only calls that were sent to it", async (t) => {
    const doomed = await hold(rig, clients[0]!, "stateless");
    const victim = at(endpoints, doomed.server);
    const failed: { tag: string; began: number }[] = [];
    const load = new Load(
      [...clients, ...clients, ...clients].map((client) => async () => {
        const [tag, began] = [newTag(), performance.now()];
        const call = await client.attempt("stateless_echo", { tag, ms: 50 });
        if (call.responses[0]?.result) return reportOf(call, tag);
        failed.push({ tag, began });
        assert.match((await errorOf(call)).message, /`stateless` failed before it answered/);
      }),
    );
    t.after(() => load.stop());
    await load.advance(10);
    await victim.kill();
    const dead = performance.now();
    await errorOf(doomed.call);
    await endpointsAre(gateway, 2, 1);
    await load.advance(10);
    await victim.restart();
    await endpointsAre(gateway, 3, 0);
    await load.stop();

    t.diagnostic(`${load.succeeded} calls, ${failed.length} failed`);
    assert.deepEqual(load.failures, []);
    assert.deepEqual(
      failed.filter(({ began }) => began > dead),
      [],
    );
    const ranElsewhere = failed
      .flatMap(({ tag }) => rig.journal.find("ran", tag))
      .filter(({ server }) => server !== victim.address);
    assert.deepEqual(ranElsewhere, []);
    assert.deepEqual(rig.journal.repeats(), []);
    assert.equal(distinct(await clients[0]!.calls("stateless_echo", 12), "server"), 3);
  });

  await t.test("a task whose endpoint is gone fails, and is not looked for elsewhere", async () => {
    const [client, tag] = [new StatelessClient([gateway], {}), newTag()];
    const { taskId } = await resultOf(client.begin("stateless_task", tag));
    const holder = at(endpoints, (await rig.journal.awaited("ran", tag)).server);
    await holder.kill();
    assert.match((await errorOf(client.request("tasks/get", { taskId }))).message, /Upstream `stateless`/);
    await holder.restart();
  });

  await t.test("with all gone calls fail by name and the list stays, until one is back", async () => {
    await Promise.all(endpoints.map((endpoint) => endpoint.kill()));
    for (const client of clients) {
      assert.match((await errorOf(client.begin("stateless_echo", newTag()))).message, /Upstream `stateless`/);
      assert.ok((await client.tools()).includes("stateless_echo"));
    }
    await endpoints[1]!.restart();
    await endpointsAre(gateway, 1, 2);
    for (const client of clients) await client.calls("stateless_echo", 6);
  });
});

test("an endpoint that freezes stops getting calls", async (t) => {
  const rig = new Rig(t);
  const endpoints = await startEndpoints(rig, "stateless", 2);
  const gateway = await Replica.start(
    rig,
    `${httpTable("stateless", ...endpoints)}timeouts = { call = "2s", list = "3s" }\n`,
  );
  await endpointsAre(gateway, 2, 0);
  endpoints[0]!.running.child.kill("SIGSTOP");
  await endpointsAre(gateway, 1, 1);
  const client = await connect("stateless", [gateway]);
  assert.equal(distinct(await client.calls("stateless_echo", 6), "server"), 1);
  endpoints[0]!.running.child.kill("SIGCONT");
  await settles(async () => assert.equal(distinct(await client.calls("stateless_echo", 4), "server"), 2));
});

test("a list of session-era endpoints", async (t) => {
  const rig = new Rig(t);
  const endpoints = await startEndpoints(rig, "session", 3);
  const gateway = await Replica.start(rig, httpTable("session", ...endpoints));
  await endpointsAre(gateway, 3, 0);

  await t.test("sessions spread out", async () => {
    const reports = [];
    while (reports.length < 9) reports.push(await (await openSession([gateway])).call("session_echo"));
    assert.ok(distinct(reports, "server") > 1);
  });

  for (const era of ERAS) {
    await t.test(`a ${era} client moves when its endpoint dies, and stays when that is back`, async () => {
      const client = await connect(era, [gateway]);
      const before = await client.calls("session_echo", 4);
      assertOneSession(before);
      const home = at(endpoints, before[0]!.server);
      await home.kill();
      const moved = await client.calls("session_echo", 4);
      await home.restart();
      await endpointsAre(gateway, 3, 0);
      assertOneSession([...moved, ...(await client.calls("session_echo", 4))]);
    });
  }

  await t.test("a reload that adds an endpoint leaves sessions on the others", async () => {
    const client = await openSession([gateway]);
    const before = await client.call("session_echo");
    await gateway.reload(httpTable("session", ...endpoints, await Endpoint.start(rig, "session", "session")));
    await endpointsAre(gateway, 4, 0);
    assertOneSession([before, await client.call("session_echo")]);
  });
});

test("endpoints from DNS come and go", async (t) => {
  const rig = new Rig(t);
  const [port, folder] = [await freePort(), rig.newFolder()];
  writeFileSync(join(folder, "nsswitch.conf"), "hosts: files\n");
  const resolveTo = (...addresses: string[]): void =>
    writeFileSync(join(folder, "hosts"), addresses.map((address) => `${address} pods.localhost\n`).join(""));
  const addresses = ["127.0.0.1", "127.0.0.2", "127.0.0.3"];
  await Promise.all(addresses.map((host) => Endpoint.start(rig, "stateless", "stateless", { host, port })));
  resolveTo("127.0.0.1", "127.0.0.2");
  // The gateway alone sees these files, in a mount namespace of its own. It asks no name server.
  const wrapper = [
    "unshare",
    "--map-root-user",
    "--mount",
    "sh",
    "-c",
    'for name in hosts nsswitch.conf; do mount --bind "$0/$name" "/etc/$name" || exit; done; RESOLV_MULTI=on exec "$@"',
    folder,
  ];
  const table = `[upstreams.stateless]\nurl = "http://pods.localhost:${port}/mcp"\nreplicas = "dns"\n`;
  const gateway = await Replica.start(rig, table, { wrapper });
  const client = await connect("stateless", [gateway]);
  assert.equal((await client.call("stateless_echo")).headers?.host, `pods.localhost:${port}`);

  const assertServedBy = async (...hosts: string[]): Promise<void> => {
    const expected = new Set(hosts.map((host) => `${host}:${port}`));
    const load = new Load([() => client.call("stateless_echo")]);
    await settles(async () => {
      assert.deepEqual(new Set((await client.calls("stateless_echo", 12)).map(({ server }) => server)), expected);
    }).finally(() => load.stop());
    assert.deepEqual(load.failures, []);
  };
  await assertServedBy("127.0.0.1", "127.0.0.2");
  const held = await hold(rig, client, "stateless");
  resolveTo("127.0.0.3");
  await assertServedBy("127.0.0.3");
  await held.finish();

  resolveTo();
  await eventually("a failed look-up", () => gateway.running.output().includes("cannot find the upstream's replicas"));
  await assertServedBy("127.0.0.3");
});
