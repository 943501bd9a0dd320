// An upstream that records which tools ran and which credentials reached it.
import { createPublicKey, verify, type JsonWebKey } from "node:crypto";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { listen } from "../support/listener.ts";

interface Claims {
  iss: string;
  sub: string;
  aud: string;
  exp: number;
  scope?: string;
}

export interface Upstream {
  url: string;
  ran: string[];
  /** Every distinct `Authorization` header. */
  credentials: Set<string>;
  stop: () => Promise<void>;
}

export const claimsOf = (token: string): Claims =>
  JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString()) as Claims;

async function isValid(token: string, issuer: string, audience: string): Promise<boolean> {
  const { keys } = (await (await fetch(`${issuer}/jwks`)).json()) as { keys: JsonWebKey[] };
  const [header, payload, signature = ""] = token.split(".");
  const signed = keys.some((key) =>
    verify(
      "sha256",
      Buffer.from(`${header}.${payload}`),
      createPublicKey({ key, format: "jwk" }),
      Buffer.from(signature, "base64url"),
    ),
  );
  if (!signed) return false;
  const { iss, aud, exp } = claimsOf(token);
  return iss === issuer && aud === audience && exp > Date.now() / 1000;
}

/** With an `issuer`, every request needs a live token from it, made for this upstream. */
export async function startUpstream(issuer?: string): Promise<Upstream> {
  const ran: string[] = [];
  const credentials = new Set<string>();
  const mcp = createMcpHandler(() => {
    const server = new McpServer({ name: "up", version: "1" });
    for (const tool of ["read", "write"]) {
      server.registerTool(tool, {}, () => {
        ran.push(tool);
        return { content: [], structuredContent: { ran: tool } };
      });
    }
    return server;
  });
  const handle = toNodeHandler({
    async fetch(request) {
      const authorization = request.headers.get("authorization");
      if (authorization) credentials.add(authorization);
      if (!issuer || (await isValid(authorization?.replace("Bearer ", "") ?? "", issuer, url)))
        return mcp.fetch(request);
      return new Response(null, { status: 401, headers: { "www-authenticate": 'Bearer error="invalid_token"' } });
    },
  });
  const { address, stop } = await listen(handle);
  const url: string = `http://${address}/mcp`;
  return { url, ran, credentials, stop };
}
