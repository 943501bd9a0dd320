// Starts mock upstreams, and writes their tables.
import { join } from "node:path";
import { freePort, kill, until, type Running } from "../../support/processes.ts";
import { node } from "../../support/programs.ts";
import type { Settings } from "../mock/settings.ts";
import type { Rig } from "./rig.ts";

export const KINDS: Settings["kind"][] = ["stateless", "session", "stdio"];

const argumentsFor = (settings: Settings): string[] => [
  "--no-warnings",
  join(import.meta.dirname, "../mock/main.ts"),
  JSON.stringify(settings),
];

/** One copy of an HTTP upstream. Its address is also its name in reports and in the journal. */
export class Endpoint {
  readonly address: string;
  running!: Running;
  readonly #rig: Rig;
  readonly #settings: Settings;

  private constructor(rig: Rig, settings: Settings) {
    [this.#rig, this.#settings, this.address] = [rig, settings, settings.server];
  }

  static async start(rig: Rig, kind: Settings["kind"], upstream: string, at?: { host: string; port: number }) {
    const { host, port } = at ?? { host: "127.0.0.1", port: await freePort() };
    const endpoint = new Endpoint(rig, {
      kind,
      upstream,
      server: `${host}:${port}`,
      folder: rig.journal.folder,
      host,
      port,
    });
    await endpoint.restart();
    return endpoint;
  }

  async restart(): Promise<void> {
    const running = (this.running = this.#rig.start(node, argumentsFor(this.#settings)));
    await until(
      () => running.output().includes("listening"),
      () => `${this.address} to listen:\n${running.output()}`,
    );
  }

  kill(): Promise<void> {
    return kill(this.running);
  }
}

export function httpTable(upstream: string, ...endpoints: Endpoint[]): string {
  const addresses = endpoints.map(({ address }) => address);
  const replicas = addresses.length > 1 ? `replicas = ${JSON.stringify(addresses)}\n` : "";
  return `[upstreams.${upstream}]\nurl = "http://${addresses[0]}/mcp"\n${replicas}`;
}

export function stdioTable(rig: Rig, upstream: string): string {
  const command = [node, ...argumentsFor({ kind: "stdio", upstream, server: upstream, folder: rig.journal.folder })];
  return `[upstreams.${upstream}]\ncommand = ${JSON.stringify(command)}\n`;
}

export async function startUpstream(rig: Rig, kind: Settings["kind"], upstream: string = kind): Promise<string> {
  return kind === "stdio" ? stdioTable(rig, upstream) : httpTable(upstream, await Endpoint.start(rig, kind, upstream));
}

/** One upstream of each kind, named after it. */
export async function startUpstreams(rig: Rig, kinds = KINDS): Promise<string> {
  return (await Promise.all(kinds.map((kind) => startUpstream(rig, kind)))).join("");
}

export const startEndpoints = (rig: Rig, kind: Settings["kind"], count: number): Promise<Endpoint[]> =>
  Promise.all(Array.from({ length: count }, () => Endpoint.start(rig, kind, kind)));
