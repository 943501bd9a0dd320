// The two eras, and what a request must carry in them.

export type Json = Record<string, unknown>;
export type Fields = Record<string, string>;

export const VERSIONS = { stateless: "2026-07-28", session: "2025-11-25" } as const;
export const RESERVED = "io.modelcontextprotocol/";
export const MEDIA_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };

/** The headers and params of a request in the stateless era. */
export function stateless(method: string, params: Json, capabilities: Json = {}): { headers: Fields; params: Json } {
  const name = (params.name ?? params.taskId) as string | undefined;
  const _meta = { [`${RESERVED}protocolVersion`]: VERSIONS.stateless, [`${RESERVED}clientCapabilities`]: capabilities };
  return {
    headers: { "mcp-protocol-version": VERSIONS.stateless, "mcp-method": method, ...(name && { "mcp-name": name }) },
    params: { ...params, _meta },
  };
}

/** The params of `initialize`. */
export const greeting = (capabilities: Json = {}): Json => ({
  protocolVersion: VERSIONS.session,
  capabilities,
  clientInfo: { name: "interop", version: "1" },
});

export const inSession = (id: string): Fields => ({ "mcp-session-id": id, "mcp-protocol-version": VERSIONS.session });
