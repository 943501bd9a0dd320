// The limits on what replicas pass to each other.
import assert from "node:assert/strict";
import { test } from "node:test";
import { errorOf, newTag } from "./client/client.ts";
import { openSession } from "./client/connect.ts";
import { startFleet } from "./rig/fleet.ts";
import { Rig } from "./rig/rig.ts";
import { startUpstream } from "./rig/upstreams.ts";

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
});
