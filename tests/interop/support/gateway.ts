// Runs the Portico binary under test.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { makeFolder, removeFolder } from "./folder.ts";
import { freePort, hasExited, start, until, type Running } from "./processes.ts";
import { binary } from "./programs.ts";

export interface Gateway extends Running {
  /** The MCP endpoint. */
  url: string;
  /** The origin of the admin address. */
  admin: string;
  /** The local CA that signed the endpoint's certificate, when TLS is on. */
  caFile: string;
}

interface GatewayOptions {
  tls?: boolean;
  port?: number;
}

/** The status of a health check, or 0 if there is no answer. */
export async function probe(url: string): Promise<number> {
  const response = await fetch(url).catch(() => undefined);
  await response?.body?.cancel().catch(() => {});
  return response?.status ?? 0;
}

/** Waits until the health check at `url` passes, and fails at once if the gateway exits. */
export function untilReady(running: Running, url: string): Promise<void> {
  const isReady = async (): Promise<boolean> => {
    if (hasExited(running)) throw new Error(`portico exited:\n${running.output()}`);
    return (await probe(url)) === 200;
  };
  return until(isReady, () => `portico to be ready:\n${running.output()}`);
}

/** The start of a gateway.toml for these ports. It ends within the `[admin]` table. */
export const configHead = (port: number, adminPort: number, listen: string): string => `state_dir = "state"
[listen]
address = "127.0.0.1:${port}"
${listen}
[admin]
address = "127.0.0.1:${adminPort}"
`;

/** Starts Portico with `tables` (upstreams, auth and so on) and waits until it is ready. */
export async function startGateway(tables: string, options: GatewayOptions = {}): Promise<Gateway> {
  const [folder, port, adminPort] = [makeFolder(), options.port ?? (await freePort()), await freePort()];
  const [configFile, admin] = [join(folder, "gateway.toml"), `http://127.0.0.1:${adminPort}`];
  writeFileSync(configFile, configHead(port, adminPort, options.tls ? "" : "tls = false") + tables);
  const running = start(binary, ["serve", "--config", configFile]);
  await untilReady(running, `${admin}/readyz`);
  return {
    ...running,
    url: `${options.tls ? "https" : "http"}://localhost:${port}/mcp`,
    admin,
    caFile: join(folder, "state", "ca.pem"),
    stop: () => running.stop().finally(() => removeFolder(folder)),
  };
}

/** A gateway that lasts as long as the test. */
export async function gatewayFor(t: TestContext, tables: string, options?: GatewayOptions): Promise<Gateway> {
  const gateway = await startGateway(tables, options);
  t.after(gateway.stop);
  return gateway;
}
