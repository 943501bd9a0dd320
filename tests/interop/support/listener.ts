// An HTTP server within the test's own process.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

interface Listener {
  /** As `host:port`. */
  address: string;
  /** Also cuts the open connections. It may be called again. */
  stop: () => Promise<void>;
}

export async function listen(
  handle: (request: IncomingMessage, response: ServerResponse) => unknown,
  { host = "127.0.0.1", port = 0 } = {},
): Promise<Listener> {
  const server = createServer((request, response) => void handle(request, response)).listen(port, host);
  await once(server, "listening");
  return {
    address: `${host}:${(server.address() as AddressInfo).port}`,
    stop: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}
