// What a gateway does between SIGTERM and its exit.
import assert from "node:assert/strict";
import { Agent } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { hasExited } from "../support/processes.ts";
import { newTag, reportOf, resultOf } from "./client/client.ts";
import { connectBoth, openSession } from "./client/connect.ts";
import { StatelessClient } from "./client/stateless.ts";
import { assertOneSession, hold } from "./rig/checks.ts";
import { startFleet, storeIs } from "./rig/fleet.ts";
import { Replica } from "./rig/replica.ts";
import { eventually, Rig } from "./rig/rig.ts";
import { KINDS, startUpstreams } from "./rig/upstreams.ts";

const timing = (delay: string, timeout: string) => ({
  listen: `drain_delay = "${delay}"\ndrain_timeout = "${timeout}"`,
});

async function terminate(gateway: Replica): Promise<void> {
  gateway.running.child.kill("SIGTERM");
  await eventually("it to turn unready", async () => (await gateway.probe("readyz")) === 503);
}

async function assertExitsCleanly({ running }: Replica): Promise<void> {
  await eventually("it to exit", () => hasExited(running));
  assert.equal(running.child.exitCode, 0, running.output());
}

const refusesConnections = (gateway: Replica): Promise<void> =>
  eventually("it to stop accepting", async () => {
    const { broken } = await new StatelessClient([gateway], {}).request("tools/list").ended;
    return broken?.includes("ECONNREFUSED") ?? false;
  });

test("during the delay it is unready but serves, and a second signal ends it", async (t) => {
  const rig = new Rig(t);
  const gateway = await Replica.start(rig, await startUpstreams(rig), timing("10m", "10m"));
  const agent = new Agent({ keepAlive: true });
  t.after(() => agent.destroy());
  const regular = new StatelessClient([gateway], { agent });
  assert.notEqual((await regular.request("tools/list").ended).headers.connection, "close");
  await terminate(gateway);

  assert.equal(await gateway.probe("healthz"), 200);
  for (const client of await connectBoth([gateway])) {
    for (const upstream of KINDS) await client.call(`${upstream}_ask`);
  }
  const last = regular.request("tools/list");
  await resultOf(last);
  assert.equal(last.headers.connection, "close", "a kept-alive client is not sent elsewhere");
  gateway.running.child.kill("SIGTERM");
  await assertExitsCleanly(gateway);
});

test("after the delay, streams close, calls finish and upstream sessions end", async (t) => {
  const rig = new Rig(t);
  const gateway = await Replica.start(rig, await startUpstreams(rig), timing("300ms", "10m"));
  const clients = await connectBoth([gateway]);
  const streams = await Promise.all(clients.map((client) => client.watch()));
  const held = await Promise.all(clients.flatMap((client) => KINDS.map((upstream) => hold(rig, client, upstream))));
  const agent = new Agent({ keepAlive: true });
  t.after(() => agent.destroy());
  await new StatelessClient([gateway], { agent }).tools();
  await terminate(gateway);

  for (const stream of streams) {
    await stream.closed();
    // A response would tell a stateless client not to come back.
    assert.deepEqual([stream.broken, stream.responses], [undefined, []]);
  }
  await refusesConnections(gateway);
  for (const one of held) await one.finish();
  await assertExitsCleanly(gateway);
  const sessions = (event: "opened" | "closed") =>
    rig.journal
      .find(event)
      .map(({ subject }) => subject)
      .sort();
  assert.deepEqual(sessions("closed"), sessions("opened"));
});

test("calls that outlast the timeout do not keep it from exiting", async (t) => {
  const rig = new Rig(t);
  const gateway = await Replica.start(rig, await startUpstreams(rig), timing("0s", "500ms"));
  const clients = await connectBoth([gateway]);
  const held = await Promise.all(clients.flatMap((client) => KINDS.map((upstream) => hold(rig, client, upstream))));
  gateway.running.child.kill("SIGTERM");
  await assertExitsCleanly(gateway);
  for (const { call } of held) {
    await call.closed();
    assert.ok(call.broken ?? call.responses[0]?.error, `nothing says that the call failed: ${call.describe()}`);
  }
});

test("a draining replica finishes what it holds for other replicas", async (t) => {
  const rig = new Rig(t);
  const { replicas } = await startFleet(rig, await startUpstreams(rig, ["session"]), timing("0s", "10m"));
  const [leaving, b, c] = replicas;
  const [client, stateless] = [await openSession([leaving]), new StatelessClient([leaving], {})];
  const [asked, parked] = [newTag(), newTag()];
  const call = client.begin("session_ask", asked);
  const question = await call.awaited("elicitation/create");
  const held = await hold(rig, client.via(b), "session");
  const retry = await stateless.park("session_ask", parked);
  await terminate(leaving);
  await refusesConnections(leaving);

  assertOneSession(await client.via(b, c).calls("session_echo", 4));
  await client.answer(question);
  assert.equal((await reportOf(call, asked)).answer, `answer to ${asked}`);
  await held.finish();
  assert.equal((await reportOf(stateless.via(c).request("tools/call", retry), parked)).answer, `answer to ${parked}`);
  await assertExitsCleanly(leaving);
});

test("calls that are handed to a replica just as it exits are taken over", async (t) => {
  const rig = new Rig(t);
  const { replicas } = await startFleet(rig, await startUpstreams(rig, ["session"]), timing("0s", "10m"));
  const [leaving, staying] = replicas;
  const lost: string[] = [];
  for (let round = 0; round < 3; round++) {
    // Each of these sessions is handed over once, so it takes many to meet the last moment.
    const clients = await Promise.all(Array.from({ length: 60 }, () => openSession([leaving])));
    await Promise.all(clients.map((client) => client.call("session_echo")));
    leaving.running.child.kill("SIGTERM");
    const calls = clients.map(async (client, index) => {
      await sleep(index * 3);
      const tag = newTag();
      await reportOf(client.via(staying).begin("session_echo", tag), tag).catch((error: Error) => {
        lost.push(`ran ${rig.journal.find("ran", tag).length} times: ${error.message}`);
      });
    });
    await Promise.all(calls);
    await assertExitsCleanly(leaving);
    await leaving.restart();
    await storeIs("up", [leaving]);
  }
  assert.deepEqual(lost, []);
  assert.deepEqual(rig.journal.repeats(), []);
});
