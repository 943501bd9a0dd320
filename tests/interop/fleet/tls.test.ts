// A Valkey that speaks only TLS.
import assert from "node:assert/strict";
import { test } from "node:test";
import { openSession } from "./client/connect.ts";
import { Authority } from "./rig/authority.ts";
import { assertOneSession } from "./rig/checks.ts";
import { storeIs } from "./rig/fleet.ts";
import { Replica } from "./rig/replica.ts";
import { Rig, settles } from "./rig/rig.ts";
import { startUpstream } from "./rig/upstreams.ts";
import { Valkey } from "./rig/valkey.ts";

test("with a rediss:// URL", async (t) => {
  const rig = new Rig(t);
  const authority = new Authority(rig);
  const valkey = await Valkey.start(rig, authority.issue());
  const tables = valkey.table() + (await startUpstream(rig, "session"));
  const trusting = ({ caFile }: Authority): Promise<Replica> =>
    Replica.start(rig, tables, { wrapper: ["env", `SSL_CERT_FILE=${caFile}`] });

  await t.test("replicas that trust its certificate share an upstream session and its questions", async () => {
    const replicas = await Promise.all([trusting(authority), trusting(authority)]);
    await storeIs("up", replicas);
    assertOneSession(await (await openSession(replicas)).calls("session_ask", 4));
  });

  await t.test("a replica that does not trust it says why, and serves alone", async () => {
    await valkey.kill();
    const replica = await trusting(new Authority(rig));
    await settles(() => assert.match(replica.running.output(), /store is out of reach.*refused/));
    await valkey.restart();
    const line = /store is out of reach.*invalid peer certificate: UnknownIssuer/;
    await settles(() => assert.match(replica.running.output(), line));
    assert.equal(await replica.metric("portico_fleet_up"), 0);
    await (await openSession([replica])).call("session_echo");
  });
});
