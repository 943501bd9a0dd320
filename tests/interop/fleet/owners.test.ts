// How long a session's owner is waited for and remembered.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/processes.ts";
import { errorOf, newTag, reportOf } from "./client/client.ts";
import { openSession } from "./client/connect.ts";
import { hold } from "./rig/checks.ts";
import { startFleet } from "./rig/fleet.ts";
import type { ReplicaOptions } from "./rig/replica.ts";
import { Rig, settles } from "./rig/rig.ts";
import { startUpstream } from "./rig/upstreams.ts";

const CLAIMS = "portico:owner:*";
/** Messages to an owner that is gone. One more tells it that the call is no longer wanted. */
const TRIES = 10;

async function inBatches<Item, Result>(items: Item[], act: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results = [];
  for (let start = 0; start < items.length; start += 400) {
    results.push(...(await Promise.all(items.slice(start, start + 400).map(act))));
  }
  return results;
}

/** Starts a call that one replica has passed to another. */
async function passCall(rig: Rig, options: ReplicaOptions = {}) {
  const { valkey, replicas } = await startFleet(rig, await startUpstream(rig, "session"), options);
  const [owner, asker] = replicas;
  const client = await openSession([owner]);
  await client.call("session_echo");
  return { valkey, owner, asker, held: await hold(rig, client.via(asker), "session") };
}

// They do little but wait.
describe("one owner", { concurrency: 3 }, () => {
  test("a claim lasts a minute longer than an idle session, and is renewed at a third of that", async (t) => {
    const rig = new Rig(t);
    const { valkey, replicas } = await startFleet(rig, `${await startUpstream(rig, "session")}timeouts.idle = "3s"\n`);
    const [owner, other] = replicas;
    const [client, tag] = [await openSession([owner]), newTag()];
    const held = client.begin("session_hold", tag);
    await rig.journal.awaited("ran", tag);
    const claim = valkey.command("keys", CLAIMS);
    const secondsLeft = (): number => Number(valkey.command("ttl", claim));
    assert(secondsLeft() > 43 && secondsLeft() <= 63, `${secondsLeft()} s`);

    valkey.command("expire", claim, "45");
    await until(() => secondsLeft() > 45, owner.running.output, 40);
    valkey.command("pexpire", claim, "0");
    const { session } = await client.via(other).call("session_echo");
    rig.journal.release(tag);
    assert.notEqual((await reportOf(held, tag)).session, session);
  });

  test("a call whose session keeps passing to replicas that are gone runs here after three", async (t) => {
    const rig = new Rig(t);
    const { valkey, replicas } = await startFleet(rig, await startUpstream(rig, "session"));
    const client = await openSession([replicas[0]]);
    await client.call("session_echo");
    const [claim, before] = [valkey.command("keys", CLAIMS), valkey.calls("publish")];
    valkey.command("set", claim, "1");
    // Each owner is tried for a second, in which this gives the claim to the next.
    const passing = setInterval(() => valkey.command("incr", claim), 50);
    const call = client.via(replicas[1]).call("session_echo");
    await call.finally(() => clearInterval(passing));
    await settles(() => assert.equal(valkey.calls("publish") - before, 3 * (TRIES + 1)));
    assert.deepEqual(rig.journal.repeats(), []);
  });

  test("a replica that is found gone is not waited for again for 30 s", async (t) => {
    const rig = new Rig(t);
    const { valkey, replicas } = await startFleet(rig, await startUpstream(rig, "session"));
    const clients = await inBatches([1, 2, 3], () => openSession([replicas[0]]));
    for (const client of clients) await client.call("session_echo");
    await replicas[0].kill();
    const pausesAndMessages = [
      [0, TRIES + 1],
      [0, 1],
      [30_000, TRIES + 1],
    ];
    for (const [pause, messages] of pausesAndMessages) {
      await sleep(pause);
      const before = valkey.calls("publish");
      await clients.pop()?.via(replicas[1]).call("session_echo");
      await settles(() => assert.equal(valkey.calls("publish") - before, messages));
    }
  });

  for (const [signal, beats] of [["SIGSTOP", 10], ["SIGKILL", 2]] as const) {
    test(`a passed call fails after ${beats} heartbeats when its owner gets ${signal}`, async (t) => {
      const { valkey, owner, held } = await passCall(new Rig(t));
      owner.running.child.kill(signal);
      const began = performance.now();
      const before = valkey.calls("publish");
      assert.match((await errorOf(held.call)).message, /replica that is out of reach/);
      assert(performance.now() - began > (beats - 1.5) * 1000);
      // One message for each missed heartbeat and one to cancel, give or take those that were on their way.
      const messages = valkey.calls("publish") - before;
      assert(Math.abs(messages - beats) <= 3, `${messages} messages`);
    });
  }

  test("an owner cancels a passed call when the replica that asked is gone", async (t) => {
    const rig = new Rig(t);
    const { asker, held } = await passCall(rig);
    await asker.kill();
    await rig.journal.awaited("cancelled", held.tag);
  });

  test("an owner exits without a passed call that outlasts its drain, and the call fails", async (t) => {
    const { owner, held } = await passCall(new Rig(t), { listen: 'drain_timeout = "500ms"\n' });
    assert.equal(await owner.running.stop(), 0);
    await errorOf(held.call);
  });
});

test("sessions of more than 1,000 replicas that are gone are all taken over, and some are forgotten", async (t) => {
  const rig = new Rig(t);
  const { valkey, replicas } = await startFleet(rig, await startUpstream(rig, "session"));
  const clients = await inBatches(Array.from({ length: 1100 }), () => openSession([replicas[0]]));
  await inBatches(clients, (client) => client.call("session_echo"));
  const takeOver = async (): Promise<number> => {
    valkey.forEachKey(CLAIMS, "redis.call('SET', key, index)");
    const before = valkey.calls("publish");
    await inBatches(clients, (client) => client.via(replicas[1]).call("session_echo"));
    return valkey.calls("publish") - before;
  };
  assert((await takeOver()) >= 1100 * TRIES);
  assert.deepEqual([rig.journal.find("ran").length, rig.journal.repeats()], [2200, []]);

  // With its sessions gone, the replica asks for their owners again.
  await replicas[1].reload(`${valkey.table()}${await startUpstream(rig, "session")}`);
  const messages = await takeOver();
  // About a hundred are tried again; the cache's count is not exact.
  assert(messages >= 1100 + 30 * TRIES, `${messages} messages`);
});
