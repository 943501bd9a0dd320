// A small upstream that tells where it runs, and keeps what it was sent.
import type { IncomingHttpHeaders } from "node:http";
import type { TestContext } from "node:test";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { listen } from "../support/listener.ts";

interface Upstream {
  url: string;
  /** Of every request so far. */
  requests: { path: string | undefined; headers: IncomingHttpHeaders }[];
  stop: () => Promise<void>;
}

/** Its tool `where` answers `host:port`, and `fail` reports an error. */
export async function startUpstream(t: TestContext, host: string, port: number): Promise<Upstream> {
  const mcp = createMcpHandler(() => {
    const server = new McpServer({ name: "upstream", version: "1" });
    server.registerTool("where", {}, () => ({ content: [{ type: "text", text: `${host}:${port}` }] }));
    server.registerTool("fail", {}, () => ({ content: [], isError: true }));
    return server;
  });
  const handle = toNodeHandler(mcp);
  const requests: Upstream["requests"] = [];
  const { address, stop } = await listen(
    (request, response) => {
      requests.push({ path: request.url, headers: request.headers });
      return handle(request, response);
    },
    { host, port },
  );
  t.after(stop);
  return { url: `http://${address}/mcp`, requests, stop };
}
