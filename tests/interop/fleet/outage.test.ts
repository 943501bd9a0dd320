// The fleet loses its store, or the replica that owns a session.
import assert from "node:assert/strict";
import { test } from "node:test";
import { errorOf, newTag } from "./client/client.ts";
import { connect, connectBoth, openSession } from "./client/connect.ts";
import { StatelessClient } from "./client/stateless.ts";
import { noteOf } from "./messages.ts";
import { admitted, assertHears, assertOneSession, hold } from "./rig/checks.ts";
import { startFleet, storeIs } from "./rig/fleet.ts";
import { isRunning } from "./rig/proc.ts";
import { keyTables } from "./rig/replica.ts";
import { eventually, Rig, settles } from "./rig/rig.ts";
import { startUpstreams } from "./rig/upstreams.ts";
import type { Valkey } from "./rig/valkey.ts";

const alice = { key: "alice" };
const limits = `${keyTables("alice", "during", "after")}[[limits]]\nwho = ["key:during", "key:after"]\nrate = "4/h"\n`;

const outages: Record<string, Record<"begin" | "end", (valkey: Valkey) => unknown>> = {
  killed: { begin: (valkey) => valkey.kill(), end: (valkey) => valkey.restart() },
  frozen: { begin: (valkey) => valkey.freeze(), end: (valkey) => valkey.thaw() },
  full: { begin: (valkey) => valkey.setWritable(false), end: (valkey) => valkey.setWritable(true) },
};

for (const [name, { begin, end }] of Object.entries(outages)) {
  test(`Valkey is ${name}`, async (t) => {
    const rig = new Rig(t);
    const { replicas, valkey } = await startFleet(rig, (await startUpstreams(rig, ["stateless", "session"])) + limits);
    const [a, b, c] = replicas;
    const clients = await connectBoth(replicas, alice);
    const [quiet, busy] = [await openSession([a], alice), await openSession([a], alice)];
    const before = await quiet.call("session_echo");
    await busy.call("session_echo");
    await begin(valkey);

    await t.test("plain calls go on, before and after the replicas notice", async () => {
      for (const client of clients) await client.calls("stateless_echo", 6);
      await storeIs("down", replicas);
      for (const client of [...clients, await openSession(replicas, alice)]) await client.calls("stateless_echo", 6);
      for (const replica of replicas) assert.equal(await replica.probe("readyz"), 200);
    });

    await t.test("calls to a stateful upstream are served", async () => {
      await busy.via(...replicas).calls("session_echo", 3);
    });

    await t.test("limits fall back to each replica", async () => {
      const client = await connect("stateless", replicas, { key: "during" });
      for (const replica of replicas) assert.equal(await admitted(client.via(replica), "stateless_echo", 6), 4);
    });

    await t.test("a replica starts without it", async () => {
      await c.kill();
      await c.restart();
      await busy.via(c).call("stateless_echo");
    });

    await end(valkey);
    await storeIs("up", replicas);

    await t.test("once it is back, answers cross replicas and limits are shared", async () => {
      assertOneSession(await (await openSession(replicas, alice)).calls("session_ask", 3));
      const passed = await admitted(await connect("stateless", replicas, { key: "after" }), "stateless_echo", 12);
      assert.ok(passed === 4 || passed === 5, `${passed} calls passed`);
    });

    await t.test("an upstream session that was not used meanwhile still has its state", async () => {
      assertOneSession([before, ...(await quiet.via(b, c, a).calls("session_echo", 3))]);
    });

    await t.test("a client that went on calling is back to one upstream session", async () => {
      await settles(async () => assertOneSession(await busy.via(...replicas).calls("session_echo", 6)), 10);
    });
  });
}

test("a new replica catches up on sessions that it first saw while Valkey was slow", async (t) => {
  const rig = new Rig(t);
  const { replicas, valkey, join } = await startFleet(rig, await startUpstreams(rig, ["stateless"]));
  const [client, ended] = [await openSession(replicas), await openSession(replicas)];
  await client.setLevel("error");
  await ended.close();
  const late = await join();
  valkey.freeze();
  await Promise.all([client.via(late).call("stateless_echo"), ended.via(late).isEnded()]);
  valkey.thaw();
  await settles(async () => {
    const known = { levels: await client.levelsFrom("stateless"), isEnded: await ended.isEnded() };
    assert.deepEqual(known, { levels: "error", isEnded: true });
  }, 10);
});

for (const upstream of ["session", "stdio"] as const) {
  test(`the replica that owns a session on the ${upstream} upstream is killed`, async (t) => {
    const rig = new Rig(t);
    const { replicas } = await startFleet(rig, await startUpstreams(rig, [upstream]));
    const [owner, b, c] = replicas;
    const [client, stateless] = [await openSession([owner]), new StatelessClient([owner], {})];
    const before = await client.call(`${upstream}_echo`);
    const stream = await client.via(c).watch(noteOf(upstream));
    const held = await hold(rig, client.via(b), upstream);
    const retry = await stateless.park(`${upstream}_ask`, newTag());
    await owner.kill();

    await t.test("the call that it was running fails", async () => {
      assert.match((await errorOf(held.call)).message, /replica/);
    });

    await t.test("the retry of a call that was parked on it fails", async () => {
      assert.match((await errorOf(stateless.via(b).request("tools/call", retry))).message, /replica/);
    });

    await t.test("the client's session goes on, with one new upstream session", async () => {
      const after = await client.via(b, c).calls(`${upstream}_echo`, 4);
      assertOneSession(after);
      assert.notEqual(after[0]?.session, before.session);
    });

    await t.test("its subscription is taken up again", async () => {
      const { session } = await client.call(`${upstream}_echo`);
      await rig.journal.awaited("subscribed", session);
      await assertHears(stream, client, upstream);
    });

    if (upstream === "stdio") await eventually("its child to end", () => !isRunning(before.pid));
    assert.deepEqual(rig.journal.repeats(), []);
  });
}
