// The short waits and intervals between replicas. A busy machine lengthens them, so most are checked from below.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { binary } from "../support/programs.ts";
import { writeInPlace } from "../support/volume.ts";
import { connect, openSession } from "./client/connect.ts";
import { noteOf } from "./messages.ts";
import { admitted, assertHears } from "./rig/checks.ts";
import { startFleet, storeIs } from "./rig/fleet.ts";
import { Replica } from "./rig/replica.ts";
import { eventually, Rig, settles } from "./rig/rig.ts";
import { startUpstream } from "./rig/upstreams.ts";
import { Valkey } from "./rig/valkey.ts";

async function millisecondsOf(act: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await act();
  return performance.now() - began;
}

test("a new upstream session waits a second for Valkey at the start, and for other claims after an outage", async (t) => {
  const rig = new Rig(t);
  const [valkey, upstream] = [await Valkey.start(rig), await startUpstream(rig, "session")];
  await valkey.kill();
  let replica!: Replica;
  const openAndCall = async (): Promise<unknown> => (await openSession([replica])).call("session_echo");

  const atTheStart = await millisecondsOf(async () => {
    replica = await Replica.start(rig, valkey.table() + upstream);
    await openAndCall();
  });
  assert(atTheStart >= 1000, `${atTheStart} ms`);

  const afterwards = await millisecondsOf(async () => {
    await valkey.restart();
    await storeIs("up", [replica]);
    await openAndCall();
  });
  assert(afterwards >= 1000, `${afterwards} ms`);
});

test("a request waits 50 ms for its session's settings, and not until a frozen Valkey times out", async (t) => {
  const rig = new Rig(t);
  const { valkey, replicas, join } = await startFleet(rig, "");
  const client = await openSession(replicas);
  const late = await join();
  valkey.freeze();
  const waited = await millisecondsOf(() => client.via(late).tools());
  assert(waited >= 50 && waited < 1500, `${waited} ms`);
});

test("calls under a rate limit are told to other replicas once in 2 ms, and none is lost", async (t) => {
  const rig = new Rig(t);
  const [calls, slowness] = [40, 50];
  const tables = `${await startUpstream(rig, "stateless")}[[limits]]\nrate = "${calls + 2}/d"\n`;
  const { valkey, replicas } = await startFleet(rig, tables);
  const clock = ["LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1", "FAKETIME_DISABLE_SHM=1", `FAKETIME=+0 x${1 / slowness}`];
  const slow = await Replica.start(rig, valkey.table() + tables, { wrapper: ["env", ...clock] });
  await storeIs("up", [slow]);
  const client = await connect("stateless", [slow]);
  const before = valkey.calls("publish");
  const took = await millisecondsOf(() => client.calls("stateless_echo", calls));
  await sleep(1000);
  const messages = valkey.calls("publish") - before;
  assert(messages <= took / (2 * slowness) + 2, `${messages} messages in ${took} ms`);
  assert.equal(await admitted(client.via(replicas[0]), "stateless_echo", 4), 2);
});

test("a subscription to a stateless child moves when another replica's child becomes the fleet's", async (t) => {
  const rig = new Rig(t);
  const folder = rig.newFolder();
  writeInPlace(folder, { "gateway.toml": `${await startUpstream(rig, "stateless")}prefix = ""\n` });
  const command = [binary, "stdio", "--config", join(folder, "gateway.toml")];
  const { valkey, replicas } = await startFleet(rig, `[upstreams.child]\ncommand = ${JSON.stringify(command)}\n`);
  const client = await connect("stateless", [replicas[0]]);
  const stream = await client.watch(noteOf("stateless"));
  await assertHears(stream, client, "child");

  const claim = valkey.command("keys", "portico:owner:*");
  const alive = valkey.command("keys", "portico:alive:*").replaceAll("portico:alive:", "").split("\n");
  valkey.command("set", claim, alive.find((replica) => replica !== valkey.command("get", claim))!);
  await eventually("the first child to be left", () => rig.journal.find("unsubscribed").length === 1);
  await settles(() => assert.equal(rig.journal.find("subscribed").length, 2));
  await assertHears(stream, client, "child");
});
