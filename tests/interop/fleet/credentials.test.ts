// What an upstream is told of a caller whose call has passed to another replica.
import assert from "node:assert/strict";
import { request as forward } from "node:http";
import { test } from "node:test";
import { listen } from "../support/listener.ts";
import { errorOf, newTag } from "./client/client.ts";
import { openSession } from "./client/connect.ts";
import { assertOneSession } from "./rig/checks.ts";
import { startFleet } from "./rig/fleet.ts";
import { Rig } from "./rig/rig.ts";
import { Endpoint } from "./rig/upstreams.ts";

/** A session-era upstream behind a door that issues numbered tokens, and checks them. */
async function startGuarded(rig: Rig) {
  const upstream = await Endpoint.start(rig, "session", "session");
  const tokens = { issued: 0, isGood: (bearer: unknown): boolean => bearer !== undefined };
  const { address, stop } = await listen((request, response) => {
    const { url, method, headers } = request;
    if (url === "/token") return void response.end(JSON.stringify({ access_token: String(++tokens.issued) }));
    if (!tokens.isGood(headers.authorization)) return void response.writeHead(401).end();
    const passed = forward(`http://${upstream.address}/mcp`, { method, headers }, (reply) => {
      response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
      reply.pipe(response);
    });
    request.pipe(passed.on("error", () => response.destroy()));
  });
  rig.defer(stop);
  const table = `[upstreams.session]
url = "http://${address}/mcp"
forward_headers = ["X-Tenant"]
auth = { type = "client_credentials", token_url = "http://${address}/token", client_id = "portico", client_secret = "s3cret" }
`;
  return { tokens, table };
}

test("a passed call whose token is refused runs once, in its session and with its forwarded headers", async (t) => {
  const rig = new Rig(t);
  const { tokens, table } = await startGuarded(rig);
  const [owner, asker] = (await startFleet(rig, table)).replicas;
  const client = await openSession([owner], { headers: { "x-tenant": "north" } });
  const reports = [await client.call("session_echo"), await client.via(asker).call("session_echo")];

  const revoked = reports[1]?.headers?.authorization;
  tokens.isGood = (bearer) => bearer !== revoked;
  reports.push(...(await client.calls("session_echo", 2)));
  for (const { headers } of reports) assert.equal(headers?.["x-tenant"], "north");
  assertOneSession(reports);

  tokens.isGood = () => false;
  assert.match((await errorOf(client.begin("session_echo", newTag()))).message, /401/);
  assert.equal(rig.journal.find("ran").length, reports.length);
});
