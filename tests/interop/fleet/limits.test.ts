// The limits on what replicas pass to each other, and on what they keep in Valkey.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/processes.ts";
import { errorOf, newTag, reportOf } from "./client/client.ts";
import { openSession } from "./client/connect.ts";
import { startFleet, storeIs } from "./rig/fleet.ts";
import { Replica } from "./rig/replica.ts";
import { eventually, Rig, settles } from "./rig/rig.ts";
import { Endpoint, httpTable, startUpstream } from "./rig/upstreams.ts";
import { Valkey } from "./rig/valkey.ts";

const LIMIT = 16 << 20;
const TOO_LARGE = /messages between replicas are limited to 16777216 bytes/;

test("a call for a session that another replica holds", async (t) => {
  const rig = new Rig(t);
  const [owner, other] = (await startFleet(rig, await startUpstream(rig, "session"))).replicas;
  const client = await openSession([owner]);
  const { session } = await client.call("session_echo");
  client.via(other);
  const runsOf = (tag: string): number => rig.journal.find("ran").filter(({ subject }) => subject === tag).length;

  await t.test("is refused unrun if it is too large", async () => {
    const tag = newTag();
    assert.match((await errorOf(client.attempt("session_echo", { tag, text: "x".repeat(LIMIT) }))).message, TOO_LARGE);
    assert.equal(runsOf(tag), 0);
  });

  await t.test("fails, and is not run again, if its result is too large", async () => {
    const tag = newTag();
    assert.match((await errorOf(client.attempt("session_echo", { tag, size: LIMIT }))).message, TOO_LARGE);
    assert.equal(runsOf(tag), 1);
  });

  await t.test("passes both ways just under the limit", async () => {
    const size = LIMIT - 4096;
    const report = await client.call("session_echo", { text: "x".repeat(size), size });
    assert.deepEqual([report.session, report.answer?.length], [session, size]);
  });

  await t.test("loses notifications that its client does not read, but not its answer", async () => {
    const [tag, count] = [newTag(), 3500];
    const call = client.request("tools/call", { name: "session_flood", arguments: { tag, count, size: 8192 } }, () => {
      if (call.messages.length === 1) call.body?.pause();
    });
    await call.awaited("notifications/message");
    await until(async () => (await owner.metric("portico_requests_in_flight")) === 0, owner.running.output);
    call.body?.resume();
    await reportOf(call, tag);
    const heard = call.seen("notifications/message").length;
    assert(heard >= 1024 && heard < count, `${heard} notifications`);
  });
});

test("Valkey keeps a session's settings and its end for 7 days", async (t) => {
  const rig = new Rig(t);
  const { valkey, replicas, join } = await startFleet(rig, await startUpstream(rig, "session"));
  const [quiet, ended] = [await openSession(replicas), await openSession(replicas)];
  await quiet.setLevel("error");
  await ended.close();
  const keys = valkey.command("keys", "portico:session:*").split("\n");
  assert.deepEqual(
    keys.map((key) => Math.ceil(Number(valkey.command("ttl", key)) / 3600)),
    [7 * 24, 7 * 24],
  );

  valkey.forEachKey("portico:session:*", "redis.call('PEXPIRE', key, 0)");
  const newcomer = await join();
  assert.equal(await quiet.via(newcomer).levelsFrom("session"), "debug info warning error");
  assert.deepEqual([await ended.via(newcomer).isEnded(), await ended.via(replicas[0]).isEnded()], [false, true]);
});

test("of a burst of messages that a replica cannot keep up with, some are dropped, and later ones are heard", async (t) => {
  const rig = new Rig(t);
  // The end of a session is passed to each upstream, which makes it slower to handle than to receive.
  const endpoint = await Endpoint.start(rig, "stateless", "stateless");
  const tables = Array.from({ length: 100 }, (_, index) => httpTable(`u${index}`, endpoint)).join("");
  const valkey = await Valkey.start(rig);
  const start = (upstreams: string): Promise<Replica> => Replica.start(rig, valkey.table() + upstreams);
  const [sender, receiver] = [await start(""), await start(tables)];
  await storeIs("up", [sender, receiver]);
  const ended = await openSession([sender]);
  await valkey.multiply(() => ended.close(), 50_000);

  const warnings = (): number => receiver.running.output().split("fleet messages are being dropped").length - 1;
  await eventually("the warning", () => warnings() > 0);
  await (await openSession([receiver])).call("u0_echo");
  await settles(async () => {
    const later = await openSession([sender]);
    await later.close();
    await sleep(100);
    assert(await later.via(receiver).isEnded());
  }, 60);
  assert(warnings() < 100, `${warnings()} warnings`);
});

test("a Valkey that takes no writes is tried every 300 ms", async (t) => {
  const rig = new Rig(t);
  const valkey = await Valkey.start(rig);
  const replica = await Replica.start(rig, valkey.table());
  await storeIs("up", [replica]);
  valkey.setWritable(false);
  await storeIs("down", [replica]);
  const began = performance.now();
  const before = valkey.calls("hello");
  await eventually("five attempts", () => valkey.calls("hello") >= before + 5);
  assert(performance.now() - began >= 3 * 300);
});

test("a session that had to make room gets its settings back from Valkey", async (t) => {
  const rig = new Rig(t);
  const { replicas } = await startFleet(rig, `${await startUpstream(rig, "stateless")}[caps]\nsessions = 2\n`);
  // A session counts as begun two seconds early, and one from before the replicas connected is looked up anyway.
  await sleep(3500);
  const first = await openSession([replicas[0]]);
  await first.setLevel("error");
  for (let count = 0; count < 3; count++) await (await openSession([replicas[0]])).setLevel("warning");
  await settles(async () => assert.equal(await first.levelsFrom("stateless"), "error"), 5);
});
