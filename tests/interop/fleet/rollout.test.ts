// Operators' routine changes to three replicas behind nginx, under load from both eras.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Client } from "./client/client.ts";
import { connect, ERAS, openSession } from "./client/connect.ts";
import { noteOf } from "./messages.ts";
import { Authority } from "./rig/authority.ts";
import { assertHears, assertOneSession } from "./rig/checks.ts";
import { startFleet, storeIs } from "./rig/fleet.ts";
import { Load } from "./rig/load.ts";
import { startNginx } from "./rig/nginx.ts";
import { keyTables } from "./rig/replica.ts";
import { eventually, Rig, settles } from "./rig/rig.ts";
import { KINDS, startUpstream, startUpstreams } from "./rig/upstreams.ts";

async function work(client: Client, turn: number): Promise<void> {
  const upstream = KINDS[turn % KINDS.length]!;
  if (turn % 4 !== 0) return void (await client.call(`${upstream}_echo`, { ms: turn % 2 ? 0 : 100 }));
  const { tag, answer } = await client.call(`${upstream}_ask`);
  assert.equal(answer, `answer to ${tag}`);
}

test("no call fails and no session ends", async (t) => {
  const rig = new Rig(t);
  const authority = new Authority(rig);
  const callers = ERAS.flatMap((era) => [1, 2].map((number) => ({ era, key: `${era}-${number}` })));
  const tables = (await startUpstreams(rig)) + keyTables("witness", ...callers.map(({ key }) => key));
  const extra = await startUpstream(rig, "stateless", "extra");
  const { replicas, valkey } = await startFleet(rig, tables, {
    files: authority.issue(),
    listen: 'drain_delay = "2s"',
  });
  const front = await startNginx(rig, replicas, authority.ca);
  const clients = await Promise.all(callers.map(({ era, key }) => connect(era, [front], { key })));
  const witness = await openSession([front], { key: "witness" });
  await witness.setLevel("warning");
  const stream = await witness.watch(noteOf("session"));

  const underLoad = (name: string, change: (load: Load) => Promise<void>) =>
    t.test(name, async (t) => {
      const load = new Load(clients.map((client) => (turn) => work(client, turn)));
      try {
        await load.advance(6);
        await change(load);
        await load.advance(6);
      } finally {
        await load.stop();
      }
      t.diagnostic(`${load.succeeded} calls succeeded, ${load.failures.length} failed`);
      assert.deepEqual(load.failures, []);
      assert.deepEqual(rig.journal.repeats(), []);
    });

  await underLoad("through 100 reloads of each replica", async () => {
    const before = await witness.call("stdio_echo");
    for (let reload = 0; reload < 100; reload++) {
      const changed = valkey.table() + tables + keyTables(`passing-${reload}`) + (reload % 2 ? extra : "");
      await Promise.all(replicas.map((replica) => replica.reload(changed)));
    }
    assertOneSession([before, await witness.call("stdio_echo")]);
    await assertHears(stream, witness, "session");
  });

  await underLoad("through a certificate swap", async () => {
    const renewed = authority.issue();
    for (const replica of replicas) replica.write(renewed);
    for (const replica of replicas) await eventually("the new certificate", () => authority.isServed(renewed, replica));
    await assertHears(stream, witness, "session");
  });

  await underLoad("through a rolling restart", async (load) => {
    for (const replica of replicas) {
      assert.equal(await replica.running.stop(), 0);
      assert.doesNotMatch(replica.running.output(), /drain_timeout|panicked/);
      await replica.restart();
      await storeIs("up", [replica]);
      await eventually("it to get calls", async () => (await replica.metric("portico_requests_total")) > 0);
      await load.advance(6);
    }
    await stream.closed();
    await assertHears(await witness.watch(), witness, "session");
    for (const replica of replicas) {
      witness.options.ca = authority.ca;
      await settles(async () => assert.equal(await witness.via(replica).levelsFrom("stateless"), "warning error"));
    }
  });
});
