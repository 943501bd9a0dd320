// Upstreams that list whatever they are given.
import { setTimeout as sleep } from "node:timers/promises";
import type { Fixture } from "../conformance/fixture/http.ts";
import { Offer } from "../conformance/fixture/offer/offer.ts";
import { codes, members, RpcError, type Json, type Request } from "../conformance/fixture/rpc.ts";
import { serveRequests } from "../conformance/fixture/stateless/requests.ts";
import { validate } from "../conformance/fixture/stateless/validate.ts";
import { VERSIONS } from "../support/protocol.ts";

interface Listing {
  tools?: Json[];
  prompts?: Json[];
  resources?: Json[];
  resourceTemplates?: Json[];
  /** Speaks the session era, without keeping sessions. */
  isSessionEra?: boolean;
  /** Answers every request with this error. */
  refusal?: string;
}

export function tool(name: string, description: string, properties: Json = {}): Json {
  const required = Object.keys(properties).slice(0, 1);
  return { name, description, inputSchema: { type: "object", properties, required } };
}

/** Every tool waits for its argument `ms`, then fails if its argument `fail` is set. */
export function startUpstream(listing: Listing): Promise<Fixture> {
  const { tools = [], prompts = [], resources = [], resourceTemplates = [], isSessionEra, refusal } = listing;
  const capabilities = { tools: {}, prompts: {}, resources: {} };
  const serverInfo = { name: "listing", version: "1" };
  const greeting: Record<string, Json> = isSessionEra
    ? { initialize: { protocolVersion: VERSIONS.session, capabilities, serverInfo }, ping: {} }
    : { "server/discover": { supportedVersions: [VERSIONS.stateless], capabilities } };
  const results: Record<string, Json> = {
    ...greeting,
    "tools/list": { tools },
    "prompts/list": { prompts },
    "resources/list": { resources },
    "resources/templates/list": { resourceTemplates },
    "tools/call": { content: [{ type: "text", text: "done" }] },
  };
  const offer = new Offer(codes.invalidParams);
  const envelope = isSessionEra ? {} : { resultType: "complete", ttlMs: 60_000, cacheScope: "public" };

  async function answer({ method, params }: Request): Promise<Json> {
    const { ms = 0, fail } = members(params.arguments);
    await sleep(Number(ms));
    if (refusal ?? fail) throw new RpcError(codes.internalError, refusal ?? "asked to fail");
    if (!results[method]) throw new RpcError(codes.methodNotFound, "no such method");
    return { ...envelope, ...results[method] };
  }

  return serveRequests((request, headers) => {
    if (!isSessionEra && !refusal) validate(request, headers, offer);
  }, answer);
}
