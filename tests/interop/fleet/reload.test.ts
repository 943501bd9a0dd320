// Changes to the config, secret files and certificates of a running gateway.
import assert from "node:assert/strict";
import { test } from "node:test";
import { swapData, writeInPlace } from "../support/volume.ts";
import { errorOf, newTag, reportOf } from "./client/client.ts";
import { connect, connectBoth, ERAS, openSession } from "./client/connect.ts";
import { StatelessClient } from "./client/stateless.ts";
import { noteOf, TOOLS_CHANGED } from "./messages.ts";
import { Authority } from "./rig/authority.ts";
import { admitted, assertHears, assertOneSession, distinct, hold } from "./rig/checks.ts";
import { keyTables, Replica } from "./rig/replica.ts";
import { eventually, Rig } from "./rig/rig.ts";
import { KINDS, startUpstream, startUpstreams, stdioTable } from "./rig/upstreams.ts";

const alice = { key: "alice" };
const policy = (allow: string): string => `[[policy]]\nwho = ["*"]\nallow = ["${allow}"]\n`;

for (const [how, deliver] of Object.entries({ "written in place": writeInPlace, "swapped through ..data": swapData })) {
  test(`with no signal, the gateway follows files that are ${how}`, async (t) => {
    const rig = new Rig(t);
    const authority = new Authority(rig);
    const tables = `${await startUpstream(rig, "stateless")}headers = { X-Token = "\${file:token}" }
[[auth.keys]]\nname = "alice"\nkey = "\${file:key}"\n`;
    const files = { ...authority.issue(), token: "one\n", key: "alice\n" };
    const gateway = await Replica.start(rig, tables, { files, deliver });
    const options = { ...alice, ca: authority.ca };
    const client = await openSession([gateway], options);
    const [stream, held] = [await client.watch(), await hold(rig, client, "stateless")];

    await t.test("the config", async () => {
      await gateway.reloads("ok", () => gateway.write({}, tables + stdioTable(rig, "added")));
      await client.call("added_echo");
      await stream.awaited(TOOLS_CHANGED);
    });

    await t.test("an upstream's secret", async () => {
      assert.equal((await client.call("stateless_echo")).headers?.["x-token"], "one");
      await gateway.reloads("ok", () => gateway.write({ token: "two\n" }));
      assert.equal((await client.call("stateless_echo")).headers?.["x-token"], "two");
    });

    await t.test("the certificate, once its key has come too", async () => {
      const renewed = authority.issue();
      await gateway.reloads("refused", () => gateway.write({ "cert.pem": renewed["cert.pem"] }));
      assert.ok(await authority.isServed(files, gateway));
      await gateway.reloads("ok", () => gateway.write(renewed));
      assert.ok(await authority.isServed(renewed, gateway));
    });

    await t.test("the call and the stream from before go on", async () => {
      await held.finish();
      assert.ok(stream.isOpen, stream.describe());
    });

    await t.test("a caller's key", async () => {
      await gateway.reloads("ok", () => gateway.write({ key: "renewed\n" }));
      assert.equal((await client.request("ping").ended).status, 401);
      client.options.key = "renewed";
      await client.call("stateless_echo");
    });
  });
}

test("on SIGHUP", async (t) => {
  const rig = new Rig(t);
  const upstreams =
    (await startUpstream(rig, "stateless")) +
    'timeouts.keep_alive = "100s"\n' +
    (await startUpstreams(rig, ["session", "stdio"]));
  const [keys, added] = [keyTables("alice", "bob"), stdioTable(rig, "added")];
  const base = upstreams + keys + policy("*");
  const gateway = await Replica.start(rig, base);
  const clients = await connectBoth([gateway], alice);

  await t.test("unchanged upstreams keep their connections, sessions, calls and subscriptions", async () => {
    for (const client of clients) {
      const stream = await client.watch(...KINDS.map(noteOf));
      const held = await Promise.all(KINDS.map((upstream) => hold(rig, client, upstream)));
      const echoes = () => Promise.all(KINDS.map((upstream) => client.call(`${upstream}_echo`)));
      const before = await echoes();
      await gateway.reload(base + added);
      await gateway.reload(base);
      (await echoes()).forEach((after, index) => assertOneSession([before[index]!, after]));
      // Which of the pooled connections serves a call is not fixed, so all are put to use.
      const pool = await Promise.all(Array.from({ length: 8 }, () => client.call("stateless_echo", { ms: 200 })));
      assert.ok(
        pool.some(({ port }) => port === before[0]?.port),
        "the pooled connection was closed",
      );
      for (const one of held) await one.finish();
      for (const upstream of KINDS) await assertHears(stream, client, upstream);
      stream.hangUp();
    }
  });

  await t.test("clients hear when their tools change, and only then", async () => {
    for (const client of clients) {
      const stream = await client.watch(noteOf("stateless"));
      await gateway.reload(base + keyTables("carol"));
      await client.call("stateless_echo", { ms: 300 });
      assert.deepEqual(stream.seen(TOOLS_CHANGED), []);
      const steps = [
        [base + added, "added_echo", true],
        [base, "added_echo", false],
        [upstreams + keys + policy("stateless_*"), "stdio_echo", false],
        [base, "stdio_echo", true],
      ] as const;
      for (const [tables, tool, isListed] of steps) {
        stream.messages.length = 0;
        await gateway.reload(tables);
        await stream.awaited(TOOLS_CHANGED);
        assert.equal((await client.tools()).includes(tool), isListed);
      }
      stream.hangUp();
    }
  });

  await t.test("a removed upstream finishes its calls, and then its processes end", async () => {
    await gateway.reload(base + added);
    const held = await Promise.all(clients.map((client) => hold(rig, client, "added")));
    await gateway.reload(base);
    for (const client of clients) assert.equal((await errorOf(client.begin("added_echo", newTag()))).code, -32602);
    assert.equal(distinct(await Promise.all(held.map((one) => one.finish())), "pid"), 2);
    const count = (event: "opened" | "closed") =>
      rig.journal.find(event).filter(({ server }) => server === "added").length;
    await eventually("its processes to end", () => count("closed") === count("opened"));
  });

  const refusals = {
    "is not TOML": `${base + added}[[`,
    "has an unknown key": `${base + added}colour = "red"\n`,
    "names a missing file": `${base + added}env = { TOKEN = "\${file:missing}" }\n`,
    "drops all authentication": upstreams + added + policy("*"),
    "drops all policy": upstreams + added + keys,
    "needs a restart": `${base + added}[log]\nlevel = "debug"\n`,
  };
  for (const [fault, tables] of Object.entries(refusals)) {
    await t.test(`a config that ${fault} changes nothing`, async () => {
      const client = clients[1]!;
      const [tools, before, stream] = [await client.tools(), await client.call("stdio_echo"), await client.watch()];
      await gateway.reload(tables, "refused");
      assert.equal(await gateway.metric("portico_config_valid"), 0);
      assert.equal(await gateway.probe("readyz"), 200);
      assert.deepEqual(await client.tools(), tools);
      assertOneSession([before, await client.call("stdio_echo")]);
      assert.equal((await new StatelessClient([gateway], {}).request("tools/list").ended).status, 401);
      assert.deepEqual([stream.isOpen, stream.messages], [true, []]);
      await gateway.reload(base);
      assert.equal(await gateway.metric("portico_config_valid"), 1);
    });
  }

  await t.test("a withdrawn key's streams end, and others stay", async () => {
    const bobs = await connectBoth([gateway], { key: "bob" });
    const [ending, staying] = await Promise.all(
      [bobs, clients].map((all) => Promise.all(all.map((one) => one.watch()))),
    );
    await gateway.reload(upstreams + keyTables("alice") + policy("*"));
    for (const stream of ending!) await stream.closed();
    for (const bob of bobs) assert.equal((await bob.begin("stateless_echo", newTag()).ended).status, 401);
    for (const stream of staying!) assert.ok(stream.isOpen, stream.describe());
  });

  await t.test("an unchanged limit keeps its count", async () => {
    const limited = `${base}[[limits]]\nrate = "3/h"\n`;
    await gateway.reload(limited);
    assert.equal(await admitted(clients[0]!, "stateless_echo", 2), 2);
    await gateway.reload(limited + added);
    assert.equal(await admitted(clients[0]!, "stateless_echo", 3), 1);
  });
});

test("when an upstream's own secret changes", async (t) => {
  const rig = new Rig(t);
  const tables = `${await startUpstream(rig, "session")}headers = { X-Token = "\${file:token}" }\n`;
  const gateway = await Replica.start(rig, tables, { files: { token: "first" } });
  const rotate = (): Promise<void> => gateway.reloads("ok", () => gateway.write({ token: newTag() }));

  await t.test("a stateless client's open question can still be answered", async () => {
    const [client, tag] = [new StatelessClient([gateway], {}), newTag()];
    const retry = await client.park("session_ask", tag);
    await rotate();
    assert.equal((await reportOf(client.request("tools/call", retry), tag)).answer, `answer to ${tag}`);
  });

  await t.test("a session client's open question can still be answered", async () => {
    const [client, tag] = [await openSession([gateway]), newTag()];
    const call = client.begin("session_ask", tag);
    const question = await call.awaited("elicitation/create");
    await rotate();
    await client.answer(question);
    assert.equal((await reportOf(call, tag)).answer, `answer to ${tag}`);
  });

  for (const era of ERAS) {
    await t.test(`a ${era} client's subscription goes on`, async () => {
      const client = await connect(era, [gateway]);
      const stream = await client.watch(noteOf("session"));
      await rotate();
      await assertHears(stream, client, "session");
    });
  }
});
