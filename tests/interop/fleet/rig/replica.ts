// One gateway that can be reconfigured, killed and started again at the same address.
import { join } from "node:path";
import { configHead, probe, untilReady } from "../../support/gateway.ts";
import { sumMetric } from "../../support/metrics.ts";
import { freePort, kill, until, type Running } from "../../support/processes.ts";
import { binary } from "../../support/programs.ts";
import { swapData, type Files } from "../../support/volume.ts";
import type { Rig } from "./rig.ts";

export interface ReplicaOptions {
  /** More lines for the `[listen]` table. */
  listen?: string;
  /** Files beside the config. With `cert.pem` and `key.pem` among them, TLS is on. */
  files?: Files;
  /** Default: `swapData`. */
  deliver?: (folder: string, files: Files) => void;
  /** A command that runs the gateway's. */
  wrapper?: string[];
}

/** A hard cap on memory, with room for the Node servers that inherit it. By default the allocator would take more at once. */
const CAPPED = ["env", "MIMALLOC_ARENA_EAGER_COMMIT=0", "TOKIO_WORKER_THREADS=2", "prlimit", `--data=${512 << 20}`];

export class Replica {
  readonly port: number;
  readonly url: string;
  readonly admin: string;
  running!: Running;
  readonly #rig: Rig;
  readonly #folder: string;
  readonly #head: string;
  readonly #options: ReplicaOptions;
  #files: Files;

  private constructor(rig: Rig, port: number, adminPort: number, options: ReplicaOptions) {
    [this.#rig, this.#folder, this.#options, this.#files] = [rig, rig.newFolder(), options, options.files ?? {}];
    const hasTls = "cert.pem" in this.#files;
    this.port = port;
    this.url = `${hasTls ? "https" : "http"}://127.0.0.1:${port}/mcp`;
    this.admin = `http://127.0.0.1:${adminPort}`;
    const tls = hasTls ? '{ cert = "cert.pem", key = "key.pem" }' : "false";
    this.#head = configHead(port, adminPort, `tls = ${tls}\n${options.listen ?? ""}`);
  }

  static async start(rig: Rig, tables: string, options: ReplicaOptions = {}): Promise<Replica> {
    const replica = new Replica(rig, await freePort(), await freePort(), options);
    replica.write({}, tables);
    await replica.restart();
    return replica;
  }

  async restart(): Promise<void> {
    const [program, ...args] = [...(this.#options.wrapper ?? []), ...CAPPED, binary];
    this.running = this.#rig.start(program, [...args, "serve", "--config", join(this.#folder, "gateway.toml")]);
    await untilReady(this.running, `${this.admin}/readyz`);
  }

  kill(): Promise<void> {
    return kill(this.running);
  }

  /** Changes files on disk, and the config too if `tables` is given. */
  write(files: Files, tables?: string): void {
    this.#files = { ...this.#files, ...files, ...(tables !== undefined && { "gateway.toml": this.#head + tables }) };
    (this.#options.deliver ?? swapData)(this.#folder, this.#files);
  }

  /** Makes a change, and waits until the gateway has counted a reload with this outcome. */
  async reloads(outcome: "ok" | "refused", change: () => void): Promise<void> {
    const count = (): Promise<number> => this.metric("portico_reloads_total", { outcome });
    const before = await count();
    change();
    const describe = (): string => `a reload that is ${outcome}:\n${this.running.output().slice(-2000)}`;
    await until(async () => (await count()) > before, describe, 20);
  }

  /** Writes the config and sends SIGHUP. */
  reload(tables: string, outcome: "ok" | "refused" = "ok"): Promise<void> {
    return this.reloads(outcome, () => {
      this.write({}, tables);
      this.running.child.kill("SIGHUP");
    });
  }

  probe(path: "readyz" | "healthz"): Promise<number> {
    return probe(`${this.admin}/${path}`);
  }

  metric(name: string, labels?: Record<string, string>): Promise<number> {
    return sumMetric([this.admin], name, labels);
  }
}

/** The key of each name is the name itself. */
export const keyTables = (...names: string[]): string =>
  names.map((name) => `[[auth.keys]]\nname = "${name}"\nkey = "${name}"\n`).join("");
