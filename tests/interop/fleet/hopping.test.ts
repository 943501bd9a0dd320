// Each request goes to another replica than the one before.
import assert from "node:assert/strict";
import { test } from "node:test";
import { errorOf, newTag, reportOf, resultOf } from "./client/client.ts";
import { connect, ERAS, openSession } from "./client/connect.ts";
import { StatelessClient } from "./client/stateless.ts";
import { noteOf, type Report } from "./messages.ts";
import { admitted, assertHears, assertOneSession, distinct, hold } from "./rig/checks.ts";
import { startFleet } from "./rig/fleet.ts";
import { keyTables } from "./rig/replica.ts";
import { eventually, Rig, settles } from "./rig/rig.ts";
import { httpTable, KINDS, startEndpoints, startUpstreams } from "./rig/upstreams.ts";

const STATEFUL = ["session", "stdio"];
const alice = { key: "alice" };

test("with one upstream of each kind", async (t) => {
  const rig = new Rig(t);
  const { journal } = rig;
  const { replicas, join } = await startFleet(rig, (await startUpstreams(rig)) + keyTables("alice", "bob"));
  const [a, b, c] = replicas;

  for (const era of ERAS) {
    for (const upstream of KINDS) {
      await t.test(`${era} client, ${upstream} upstream`, async (t) => {
        const client = await connect(era, replicas, alice);
        t.after(() => client.close());

        await t.test("the upstream keeps its state", async () => {
          assertOneSession(await client.calls(`${upstream}_echo`, 6));
        });

        await t.test("answers reach their questions", async () => {
          for (const { tag, answer } of await client.calls(`${upstream}_ask`, 3))
            assert.equal(answer, `answer to ${tag}`);
        });

        await t.test("cancellation reaches the upstream, and spares other calls", async () => {
          const spared = await hold(rig, client, upstream);
          for (const replica of replicas) {
            const { call, tag } = await hold(rig, client.via(replica), upstream);
            await client.via(replica === a ? b : a).cancel(call);
            await journal.awaited("cancelled", tag);
            await call.closed();
            assert.deepEqual(call.responses, []);
          }
          await spared.finish();
        });

        await t.test("a subscription hears updates on any replica", async () => {
          for (const order of [
            [a, b, c],
            [b, c, a],
            [c, a, b],
          ]) {
            const stream = await client.via(...order).watch(noteOf(upstream));
            await assertHears(stream, client, upstream);
            stream.hangUp();
          }
        });
      });
    }
  }

  for (const upstream of STATEFUL) {
    await t.test(`a requestState from the ${upstream} upstream works once, and only for its caller`, async () => {
      const [client, tag] = [new StatelessClient([a], alice), newTag()];
      const retry = await client.park(`${upstream}_ask`, tag);
      const other = new StatelessClient([b], { key: "bob" });
      assert.equal((await errorOf(other.request("tools/call", retry))).code, -32602);

      client.via(...replicas);
      const race = await Promise.all(replicas.map(() => client.request("tools/call", retry).ended));
      const [winner, ...others] = race.filter(({ responses }) => responses[0]?.result);
      assert.ok(winner && others.length === 0, race.map((one) => one.describe()).join("\n"));
      assert.equal((await reportOf(winner, tag)).answer, `answer to ${tag}`);
      for (const replica of replicas) {
        assert.equal((await errorOf(client.via(replica).request("tools/call", retry))).code, -32602);
      }
    });

    await t.test(`each client has one session on the ${upstream} upstream, even if its first calls race`, async () => {
      const clients = [await openSession(replicas, alice), await openSession(replicas, alice)];
      const reports = await Promise.all(
        clients.map((client) => Promise.all([...replicas, ...replicas].map(() => client.call(`${upstream}_echo`)))),
      );
      assert.deepEqual(
        reports.map((own) => distinct(own, "session")),
        [1, 1],
      );
      assert.equal(distinct(reports.flat(), "session"), 2);
    });

    await t.test(`DELETE ends the session, its stream, its calls and its ${upstream} upstream session`, async () => {
      const client = await openSession([a], alice);
      const { session } = await client.call(`${upstream}_echo`);
      const stream = await client.via(b).watch();
      const { call } = await hold(rig, client, upstream);
      await client.via(c).close();
      await Promise.all([stream.closed(), call.closed(), journal.awaited("closed", session)]);
      for (const replica of replicas) await eventually("a 404", () => client.via(replica).isEnded());
    });
  }

  await t.test("unsubscribing reaches the replica with the stream", async () => {
    const client = await openSession([a], alice);
    const { session } = await client.call("session_echo");
    const stream = await client.via(b).watch();
    await resultOf(client.via(c).request("resources/subscribe", { uri: noteOf("session") }));
    await assertHears(stream, client, "session");
    const before = journal.find("unsubscribed", session).length;
    await resultOf(client.via(a).request("resources/unsubscribe", { uri: noteOf("session") }));
    await eventually("the upstream to be told", () => journal.find("unsubscribed", session).length > before);
  });

  await t.test("a newer GET stream replaces one on another replica", async () => {
    const client = await openSession(replicas, alice);
    const [older, newer] = [await client.watch(), await client.watch()];
    await older.closed();
    assert.ok(newer.isOpen);
  });

  await t.test("the log level holds on every replica", async () => {
    const client = await openSession(replicas, alice);
    for (const expected of ["warning error", "debug info warning error", "error"]) {
      await client.via(a).setLevel(expected.split(" ")[0]!);
      for (const replica of replicas) {
        for (const upstream of KINDS) {
          await settles(async () => assert.equal(await client.via(replica).levelsFrom(upstream), expected));
        }
      }
    }
  });

  await t.test("a replica that starts later knows levels, subscriptions, owners and ended sessions", async () => {
    const [client, ended] = [await openSession(replicas, alice), await openSession(replicas, alice)];
    await client.setLevel("warning");
    await resultOf(client.request("resources/subscribe", { uri: noteOf("stateless") }));
    const first = await client.call("stdio_echo");
    await ended.close();
    const late = await join();
    await settles(async () => assert.equal(await client.via(late).levelsFrom("stateless"), "warning error"));
    assertOneSession([first, await client.call("stdio_echo")]);
    await assertHears(await client.watch(), client, "stateless");
    await eventually("a 404", () => ended.via(late).isEnded());
  });

  assert.deepEqual(journal.repeats(), []);
});

test("with upstreams of several endpoints", async (t) => {
  const rig = new Rig(t);
  const [stateless, session] = await Promise.all([
    startEndpoints(rig, "stateless", 3),
    startEndpoints(rig, "session", 3),
  ]);
  const { replicas } = await startFleet(rig, httpTable("stateless", ...stateless) + httpTable("session", ...session));

  await t.test("a task stays with its endpoint", async () => {
    const client = new StatelessClient(replicas, {});
    const reports: Report[] = [];
    while (reports.length < 6 || distinct(reports, "server") < 2) {
      assert.ok(reports.length < 50, "all tasks went to one endpoint");
      const tag = newTag();
      const { taskId } = await resultOf(client.begin("stateless_task", tag));
      for (let poll = 0; poll < 3; poll++) {
        const { result } = await resultOf(client.request("tasks/get", { taskId }));
        const report = (result as { structuredContent: Report }).structuredContent;
        assert.equal(report.tag, tag);
        if (poll === 0) reports.push(report);
      }
    }
  });

  await t.test("an upstream session stays with its endpoint", async () => {
    for (let index = 0; index < 3; index++)
      assertOneSession(await (await openSession(replicas)).calls("session_echo", 7));
  });

  await t.test("first calls that race open one upstream session", async () => {
    for (let index = 0; index < 5; index++) {
      const client = await openSession(replicas);
      const reports = await Promise.all(Array.from({ length: 9 }, () => client.call("session_echo")));
      assert.equal(distinct(reports, "session"), 1);
    }
  });
});

test("a rate limit counts across the fleet, for each caller", async (t) => {
  const rig = new Rig(t);
  const limit = '[[limits]]\nrate = "10/m"\n';
  const { replicas } = await startFleet(rig, (await startUpstreams(rig, ["stateless"])) + keyTables(...ERAS) + limit);
  for (const era of ERAS) {
    const began = Date.now();
    const passed = await admitted(await connect(era, replicas, { key: era }), "stateless_echo", 30);
    // One more is earned every 6 s, and one may pass while the replicas are telling each other.
    const most = 11 + Math.floor((Date.now() - began) / 6000);
    assert.ok(passed >= 10 && passed <= most, `${passed} calls of the ${era} client passed`);
  }
});

test("the fleet's secret rotates in steps without ending a session", async (t) => {
  const rig = new Rig(t);
  const tables = await startUpstreams(rig, ["session"]);
  const { replicas, valkey } = await startFleet(rig, tables);
  const [first, second] = ["the first secret of the fleet", "the second secret of the fleet"];
  const client = await openSession(replicas);
  const reports = await client.calls("session_ask", 3);
  for (const secrets of [
    [first, second],
    [second, first],
  ]) {
    for (const replica of replicas) {
      await replica.reload(valkey.table(secrets) + tables);
      reports.push(...(await client.calls("session_ask", 3)));
    }
  }
  assertOneSession(reports);
});
