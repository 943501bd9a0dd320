// Whom the admin address serves.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gatewayFor, type Gateway } from "../support/gateway.ts";
import { statusOf } from "../support/requests.ts";

const guarded = ["/", "/app.js", "/charts.js", "/style.css", "/api/status", "/api/catalog?kind=tool"];
const open = ["/metrics", "/healthz", "/readyz"];
const token = "a-token-that-only-this-test-knows";

async function assertStatus({ admin }: Gateway, paths: string[], headers: Record<string, string>, wanted: number) {
  for (const path of paths) {
    assert.equal(await statusOf(admin + path, { headers }), wanted, `${path} with ${JSON.stringify(headers)}`);
  }
}

test("the admin address serves the page under a policy that admits nothing inline or foreign", async (t) => {
  const { headers } = await fetch((await gatewayFor(t, "")).admin);
  const policy = headers.get("content-security-policy") ?? "";
  assert.match(policy, /^default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'/);
});

test("the admin address refuses a foreign Host, unless `allowed_hosts` names it", async (t) => {
  const gateway = await gatewayFor(t, 'allowed_hosts = ["status.example"]');
  const { port } = new URL(gateway.admin);
  for (const host of ["rebound.example", "localhost.rebound.example", "127.0.0.1.example", "x.status.example"]) {
    await assertStatus(gateway, guarded, { host: `${host}:${port}` }, 403);
  }
  for (const host of ["localhost", "127.0.0.1", "status.example"]) {
    await assertStatus(gateway, guarded, { host: `${host}:${port}` }, 200);
  }
});

test("the admin address wants its token for all but metrics and health checks", async (t) => {
  const gateway = await gatewayFor(t, `token = "${token}"`);
  const basic = (user: string, password: string) => `Basic ${btoa(`${user}:${password}`)}`;
  await assertStatus(gateway, open, {}, 200);
  await assertStatus(gateway, guarded, {}, 401);
  for (const authorization of ["Bearer ", `Bearer ${token}x`, `Bearer ${token.slice(0, -1)}`, basic(token, "")]) {
    await assertStatus(gateway, guarded, { authorization }, 401);
  }
  for (const authorization of [`Bearer ${token}`, basic("anyone", token), basic("", token)]) {
    await assertStatus(gateway, guarded, { authorization }, 200);
  }
});
