// The servers of the matrix, and how each is started.
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { Address, Era } from "../clients/driver.ts";
import { freePort, listening, start } from "../support/processes.ts";
import { node, published, python } from "../support/programs.ts";
import { inInterop } from "../support/repository.ts";
import { everythingChecks } from "./everything.ts";
import { filesystemChecks } from "./filesystem.ts";
import { fixtureChecks } from "./fixture.ts";
import type { Check } from "./pair.ts";

interface Started {
  address: Address;
  stop: () => Promise<unknown>;
}

export interface Server {
  /** Also its upstream name and, for a fixture, its URI scheme. */
  name: string;
  /** The newest era that it speaks. */
  era: Era;
  transport: "http" | "sse" | "stdio";
  checks: Check[];
  /** A call that needs nothing from the client. */
  plainCall: [tool: string, args: Record<string, unknown>];
  /** `folder` is the root that the clients offer. */
  start: (folder: string) => Promise<Started>;
}

async function listen(path: string, program: string, args: (port: string) => string[]): Promise<Started> {
  const port = await freePort();
  const running = start(program, args(String(port)), { PORT: String(port) });
  await listening(port, running);
  return { address: { url: `http://127.0.0.1:${port}${path}` }, stop: running.stop };
}

/** Whoever connects starts the process. */
const spawned = (...args: string[]): Promise<Started> =>
  Promise.resolve({ address: { command: [node, ...args] }, stop: () => Promise.resolve() });

const fixture = (name: string, era: Era, program: string, file: string): Server => ({
  name,
  era,
  transport: "http",
  checks: fixtureChecks,
  plainCall: ["echo", { text: "plain" }],
  start: () => listen("/mcp", program, (port) => [inInterop(`servers/${file}`), name, port]),
});

const everything = (transport: Server["transport"], begin: Server["start"]): Server => ({
  name: `everything-${transport}`,
  era: "session",
  transport,
  checks: everythingChecks,
  plainCall: ["echo", { message: "plain" }],
  start: begin,
});

const everythingAt = (path: string, mode: string) => (): Promise<Started> =>
  listen(path, node, () => ["--import", inInterop("servers/loopback.ts"), published("server-everything"), mode]);

/** Each lineup shares a gateway. The copies of server-everything are apart because they claim the same URIs. */
export const lineups: Server[][] = [
  [
    fixture("typescript2", "stateless", node, "typescript-2.ts"),
    fixture("typescript1", "session", node, "typescript-1.ts"),
    fixture("python", "stateless", python, "sdk_server.py"),
    fixture("fastmcp", "stateless", python, "fastmcp_server.py"),
    everything("http", everythingAt("/mcp", "streamableHttp")),
  ],
  [
    {
      name: "typescript2-stdio",
      era: "stateless",
      transport: "stdio",
      checks: fixtureChecks,
      plainCall: ["echo", { text: "plain" }],
      start: () => spawned(inInterop("servers/typescript-2.ts"), "typescript2-stdio"),
    },
    everything("stdio", () => spawned(published("server-everything"), "stdio")),
  ],
  [
    {
      name: "filesystem",
      era: "session",
      transport: "stdio",
      checks: filesystemChecks,
      plainCall: ["list_allowed_directories", {}],
      // The second folder is not among the client's roots, so it shows whether those were heard.
      start: (folder) => spawned(published("server-filesystem"), folder, mkdtempSync(join(folder, "unoffered-"))),
    },
    everything("sse", everythingAt("/sse", "sse")),
  ],
];
