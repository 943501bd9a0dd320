// The two official TypeScript clients behind one shape, each with its own OAuth code.
import assert from "node:assert/strict";
import * as v2 from "@modelcontextprotocol/client";
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { VERSIONS } from "../support/protocol.ts";
import { authorize, REDIRECT } from "./browser.ts";
import { machine } from "./provider.ts";

/** What an application keeps for one person, in the shape that both SDKs ask for. */
export class Person implements v2.OAuthClientProvider {
  readonly redirectUrl = REDIRECT;
  readonly clientMetadata = {
    redirect_uris: [REDIRECT],
    grant_types: ["authorization_code"],
    token_endpoint_auth_method: "none",
  };
  /** Each address that the SDK wanted opened in a browser. */
  readonly visits: URL[] = [];
  readonly login: string;
  #client?: v2.StoredOAuthClientInformation;
  #tokens?: v2.StoredOAuthTokens;
  #discovery?: v2.OAuthDiscoveryState;
  #verifier = "";

  constructor(login: string) {
    this.login = login;
  }

  clientInformation = () => this.#client;
  saveClientInformation = (client: v2.StoredOAuthClientInformation) => void (this.#client = client);
  tokens = () => this.#tokens;
  saveTokens = (tokens: v2.StoredOAuthTokens) => void (this.#tokens = tokens);
  discoveryState = () => this.#discovery;
  saveDiscoveryState = (discovery: v2.OAuthDiscoveryState) => void (this.#discovery = discovery);
  codeVerifier = () => this.#verifier;
  saveCodeVerifier = (verifier: string) => void (this.#verifier = verifier);
  redirectToAuthorization = (url: URL) => void this.visits.push(url);

  /** Opens the latest address, and resolves with the query of the callback. */
  async visit(): Promise<URLSearchParams> {
    const url = this.visits.at(-1);
    assert.ok(url, "the SDK asked for no login");
    const callback = await authorize(url, this.login);
    assert.ok(callback.has("code"), `the provider refused: ${callback.toString()}`);
    return callback;
  }
}

/** A person, or the machine client with the issuer that it belongs to. */
export type Identity = Person | { expectedIssuer: string; scope: string };

export interface Connection {
  connect: () => Promise<void>;
  finishLogin: (callback: URLSearchParams) => Promise<void>;
  version: () => string | undefined;
  tools: () => Promise<string[]>;
  call: (name: string) => Promise<unknown>;
  close: () => Promise<void>;
}

export interface Sdk {
  name: string;
  version: string;
  /** What it throws when a person has to log in. */
  needsLogin: new () => Error;
  open: (url: string, identity: Identity) => Connection;
}

const info = { name: "oauth", version: "1" };

function open1(url: string, identity: Identity): Connection {
  const authProvider =
    identity instanceof Person ? identity : new ClientCredentialsProvider({ ...machine, ...identity });
  const transport = new StreamableHTTPClientTransport(new URL(url), { authProvider });
  const client = new Client(info);
  return {
    connect: () => client.connect(transport),
    finishLogin: (callback) => transport.finishAuth(callback.get("code") ?? ""),
    version: () => transport.protocolVersion,
    tools: async () => (await client.listTools()).tools.map(({ name }) => name),
    call: async (name) => (await client.callTool({ name, arguments: {} })).structuredContent,
    close: () => client.close(),
  };
}

function open2(url: string, identity: Identity): Connection {
  const authProvider =
    identity instanceof Person ? identity : new v2.ClientCredentialsProvider({ ...machine, ...identity });
  const transport = new v2.StreamableHTTPClientTransport(new URL(url), { authProvider });
  const client = new v2.Client(info, { versionNegotiation: { mode: "auto" } });
  return {
    connect: () => client.connect(transport),
    finishLogin: (callback) => transport.finishAuth(callback),
    version: () => client.getNegotiatedProtocolVersion(),
    tools: async () => (await client.listTools()).tools.map(({ name }) => name),
    call: async (name) => (await client.callTool({ name, arguments: {} })).structuredContent,
    close: () => client.close(),
  };
}

export const sdks: Sdk[] = [
  { name: "TypeScript 1", version: VERSIONS.session, needsLogin: UnauthorizedError, open: open1 },
  { name: "TypeScript 2", version: VERSIONS.stateless, needsLogin: v2.UnauthorizedError, open: open2 },
];
