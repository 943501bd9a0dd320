// OAuth against a real provider: Portico as resource server for the official clients, and as client of an upstream.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { setDefaultCACertificates } from "node:tls";
import { machine, startProvider, type AuthorizationServer } from "./oauth/provider.ts";
import { Person, sdks, type Connection, type Identity, type Sdk } from "./oauth/sdks.ts";
import { claimsOf, startUpstream, type Upstream } from "./oauth/upstream.ts";
import { gatewayFor, type Gateway } from "./support/gateway.ts";
import { freePort } from "./support/processes.ts";
import { greeting } from "./support/protocol.ts";
import { post, type Reply } from "./support/requests.ts";

async function startPeers(t: TestContext, options: { guarded?: boolean; tokenSeconds?: number } = {}) {
  const provider = await startProvider(options.tokenSeconds);
  t.after(provider.stop);
  const upstream = await startUpstream(options.guarded ? provider.issuer : undefined);
  t.after(upstream.stop);
  return { provider, upstream };
}

async function startTrusted(t: TestContext, tables: string, port?: number): Promise<Gateway> {
  const gateway = await gatewayFor(t, tables, { tls: true, port });
  setDefaultCACertificates([readFileSync(gateway.caFile, "utf8")]);
  return gateway;
}

/** A gateway at which reading takes the scope `mcp` and writing the scope `write`. */
async function startProtected(t: TestContext, { issuer }: AuthorizationServer, upstream: string): Promise<Gateway> {
  const port = await freePort();
  const tables = `
    [[auth.issuers]]
    issuer = "${issuer}"
    audience = ["https://localhost:${port}/mcp"]
    scopes = ["mcp"]

    [[policy]]
    who = ["scope:mcp"]
    allow = ["up_read"]

    [[policy]]
    who = ["scope:write"]
    allow = ["up_write"]

    ${upstream}`;
  return startTrusted(t, tables, port);
}

const openTable = ({ url }: Upstream): string => `[upstreams.up]\nurl = "${url}"\n`;

const guardedTable = (
  upstream: Upstream,
  { issuer }: AuthorizationServer,
  secret: string = machine.clientSecret,
): string => `
  ${openTable(upstream)}
  [upstreams.up.auth]
  type = "client_credentials"
  token_url = "${issuer}/token"
  client_id = "${machine.clientId}"
  client_secret = "${secret}"
  scopes = ["upstream"]
  resource = "${upstream.url}"`;

async function connect(t: TestContext, sdk: Sdk, gateway: Gateway, identity: Identity): Promise<Connection> {
  const connection = sdk.open(gateway.url, identity);
  t.after(connection.close);
  await connection.connect();
  assert.equal(connection.version(), sdk.version);
  return connection;
}

/** The SDK is given only the gateway's URL, and has to learn the rest from the 401. */
async function logIn(t: TestContext, sdk: Sdk, gateway: Gateway, person: Person): Promise<Connection> {
  const refused = sdk.open(gateway.url, person);
  await assert.rejects(refused.connect(), sdk.needsLogin);
  await refused.finishLogin(await person.visit());
  return connect(t, sdk, gateway, person);
}

async function machineToken({ issuer }: AuthorizationServer, resource: string): Promise<string> {
  const response = await fetch(`${issuer}/token`, {
    method: "POST",
    headers: { authorization: `Basic ${btoa(`${machine.clientId}:${machine.clientSecret}`)}` },
    body: new URLSearchParams({ grant_type: "client_credentials", scope: "mcp", resource }),
  });
  assert.equal(response.status, 200);
  return ((await response.json()) as { access_token: string }).access_token;
}

const initialize = (gateway: Gateway, token?: string): Promise<Reply> =>
  post(gateway.url, "initialize", greeting(), token ? { authorization: `Bearer ${token}` } : {});

test("the 401 leads to metadata that names the provider", async (t) => {
  const { provider, upstream } = await startPeers(t);
  const gateway = await startProtected(t, provider, openTable(upstream));
  const refusal = await initialize(gateway);
  assert.equal(refusal.status, 401);
  const named = /^Bearer .*resource_metadata="([^"]+)"/.exec(refusal.headers.get("www-authenticate") ?? "")?.[1];
  const root = new URL("/.well-known/oauth-protected-resource", gateway.url).href;
  assert.ok(named === root || named === `${root}/mcp`, `the challenge names ${named}`);
  for (const url of [root, `${root}/mcp`]) {
    assert.partialDeepStrictEqual(await (await fetch(url)).json(), {
      resource: gateway.url,
      authorization_servers: [provider.issuer],
      scopes_supported: ["mcp"],
    });
  }
});

test("a token counts only if the provider made it for this gateway", async (t) => {
  const { provider, upstream } = await startPeers(t);
  const stranger = await startProvider();
  t.after(stranger.stop);
  const gateway = await startProtected(t, provider, openTable(upstream));
  const status = async (token: Promise<string>): Promise<number> => (await initialize(gateway, await token)).status;
  assert.equal(await status(machineToken(provider, gateway.url)), 200);
  assert.equal(await status(machineToken(provider, upstream.url)), 401);
  assert.equal(await status(machineToken(stranger, gateway.url)), 401);
});

for (const sdk of sdks) {
  test(`${sdk.name} registers, logs in with PKCE and calls`, async (t) => {
    const { provider, upstream } = await startPeers(t);
    const gateway = await startProtected(t, provider, openTable(upstream));
    const person = new Person("ada");
    const connection = await logIn(t, sdk, gateway, person);

    assert.equal(provider.registrations(), 1);
    assert.deepEqual(provider.grants, ["authorization_code"]);
    assert.equal(person.visits[0]?.searchParams.get("code_challenge_method"), "S256");
    const token = person.tokens()?.access_token ?? "";
    assert.partialDeepStrictEqual(claimsOf(token), { sub: "ada", aud: gateway.url, scope: "mcp" });

    assert.ok((await connection.tools()).includes("up_read"));
    assert.deepEqual(await connection.call("up_read"), { ran: "read" });
    assert.deepEqual([...upstream.credentials], [], "the client's token must stop at the gateway");
    assert.ok(!gateway.output().includes(token), "the token was logged");
  });

  test(`${sdk.name} steps up after insufficient_scope`, async (t) => {
    const { provider, upstream } = await startPeers(t);
    const gateway = await startProtected(t, provider, openTable(upstream));
    const person = new Person("ada");
    const connection = await logIn(t, sdk, gateway, person);

    await assert.rejects(connection.call("up_write"), sdk.needsLogin);
    assert.deepEqual(upstream.ran, []);
    await connection.finishLogin(await person.visit());
    assert.deepEqual(await connection.call("up_write"), { ran: "write" });
    // The 1.x client asks for exactly the scopes in the challenge, so that has to repeat the ones it had.
    assert.deepEqual(await connection.call("up_read"), { ran: "read" });
    assert.deepEqual((await connection.tools()).sort(), ["up_read", "up_write"]);
    assert.deepEqual(upstream.ran, ["write", "read"]);
    assert.equal(person.visits.length, 2);
  });

  test(`${sdk.name} uses client credentials, and Portico its own for the upstream`, async (t) => {
    const { provider, upstream } = await startPeers(t, { guarded: true });
    const gateway = await startProtected(t, provider, guardedTable(upstream, provider));
    const connection = await connect(t, sdk, gateway, { expectedIssuer: provider.issuer, scope: "mcp" });

    const results = await Promise.all(Array.from({ length: 8 }, () => connection.call("up_read")));
    assert.deepEqual(results, Array(8).fill({ ran: "read" }));
    assert.equal(upstream.credentials.size, 1);
    const [credential = ""] = upstream.credentials;
    assert.partialDeepStrictEqual(claimsOf(credential), { aud: upstream.url, scope: "upstream" });
    assert.deepEqual(provider.grants, ["client_credentials", "client_credentials"], "one token for each hop");
  });

  test(`${sdk.name} sees no failure when the upstream's token runs out`, async (t) => {
    const { provider, upstream } = await startPeers(t, { guarded: true, tokenSeconds: 2 });
    const gateway = await startTrusted(t, guardedTable(upstream, provider));
    const connection = await connect(t, sdk, gateway, new Person("nobody"));

    assert.deepEqual(await connection.call("up_read"), { ran: "read" });
    await sleep(2100);
    assert.deepEqual(await connection.call("up_write"), { ran: "write" });
    assert.deepEqual(upstream.ran, ["read", "write"]);
    assert.ok(upstream.credentials.size > 1);
  });

  test(`${sdk.name} is not asked to log in when Portico's own secret is wrong`, async (t) => {
    const { provider, upstream } = await startPeers(t, { guarded: true });
    const secret = "not-the-secret";
    const gateway = await startTrusted(t, guardedTable(upstream, provider, secret));
    const person = new Person("nobody");
    const connection = await connect(t, sdk, gateway, person);

    const error = await connection.call("up_read").then(
      () => assert.fail("the call succeeded"),
      (error: Error) => error,
    );
    assert.ok("code" in error && Number(error.code) < 0, `not a JSON-RPC error: ${error.message}`);
    assert.deepEqual([person.visits, upstream.ran], [[], []]);
    assert.ok(!(error.message + gateway.output()).includes(secret), "the secret was shown");
  });
}
