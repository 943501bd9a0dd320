// The clients of the matrix, and a handle on one of their drivers.
import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { createInterface } from "node:readline";
import type { Era, Operation, Target } from "../clients/driver.ts";
import { node, python } from "../support/programs.ts";
import { inInterop, inRepository } from "../support/repository.ts";

interface Client {
  name: string;
  era: Era;
  command: string[];
}

const rmcp = process.env.RMCP_CLIENT_BIN ?? inRepository("target/debug/examples/rmcp-client");

const inBothEras = (name: string, command: string[]): Client[] =>
  (["stateless", "session"] as const).map((era) => ({ name: `${name}, ${era}`, era, command }));

export const typescript2 = inBothEras("TypeScript 2", [node, inInterop("clients/typescript-2.ts")]);

export const clients: Client[] = [
  { name: "TypeScript 1, session", era: "session", command: [node, inInterop("clients/typescript-1.ts")] },
  ...typescript2,
  ...inBothEras("Python", [python, inInterop("clients/python_client.py")]),
  ...inBothEras("rmcp", [rmcp]),
];

interface Greeting {
  protocolVersion: string;
  instructions?: string | null;
}

/** A question or a notification that reached the client. */
interface Event {
  event: string;
  params: Record<string, unknown> | null;
}

interface Reply {
  result?: unknown;
  error?: { code?: unknown; message: string };
}

const PATIENCE_MS = 20_000;

export class Driver {
  readonly client: Client;
  readonly root: string;
  readonly greeting: Promise<Greeting>;
  events: Event[] = [];
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #exited: Promise<number | null>;
  readonly #waiting: ((reply: Reply) => void)[] = [];
  #stderr = "";

  constructor(client: Client, settings: Target) {
    const [program = "", ...args] = client.command;
    const env = { ...process.env, NODE_EXTRA_CA_CERTS: settings.caFile };
    this.client = client;
    this.root = settings.root;
    this.#child = spawn(program, [...args, JSON.stringify({ ...settings, era: client.era })], { env });
    this.#child.stderr.on("data", (chunk: Buffer) => (this.#stderr += chunk.toString()));
    for (const source of [this.#child, this.#child.stdin]) {
      source.on("error", (error: Error) => (this.#stderr += `${error.message}\n`));
    }
    this.#exited = new Promise((resolve) => this.#child.once("close", resolve));
    createInterface({ input: this.#child.stdout }).on("line", (line) => {
      const message = JSON.parse(line) as Event | Reply;
      if ("event" in message) this.events.push(message);
      else this.#waiting.shift()?.(message);
    });
    this.greeting = this.#reply("connecting");
  }

  /** Rejects with the client's own error, which has the JSON-RPC `code` if the SDK saw one. */
  perform<Result>(operation: Operation): Promise<Result> {
    const line = JSON.stringify(operation);
    this.#child.stdin.write(`${line}\n`);
    return this.#reply(line.slice(0, 200));
  }

  /** Lets the client end its session, and fails if it could not do so cleanly. */
  async close(): Promise<void> {
    this.#child.stdin.end();
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), PATIENCE_MS);
    const code = await this.#exited;
    clearTimeout(timer);
    if (code !== 0) throw new Error(`${this.client.name} exited with ${code}:\n${this.#stderr}`);
  }

  async #reply<Result>(doing: string): Promise<Result> {
    let timer: NodeJS.Timeout | undefined;
    const { result, error } = await new Promise<Reply>((resolve) => {
      this.#waiting.push(resolve);
      void this.#exited.then((code) => resolve({ error: { message: `the driver exited with ${code}` } }));
      // Operations run in turn, so all later ones would wait behind one that hangs.
      timer = setTimeout(() => {
        resolve({ error: { message: "no reply in time" } });
        this.#child.kill("SIGKILL");
      }, PATIENCE_MS);
    });
    clearTimeout(timer);
    if (!error) return result as Result;
    throw Object.assign(new Error(`${doing}: ${error.message}\n${this.#stderr.slice(-2000)}`), { code: error.code });
  }
}
