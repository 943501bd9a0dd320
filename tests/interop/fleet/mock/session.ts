// One session of a 2025-11-25 server, on either transport.
import { randomUUID } from "node:crypto";
import { VERSIONS, type Json } from "../../support/protocol.ts";
import { UPDATED, type Message } from "../messages.ts";
import type { Channel } from "./channel.ts";
import { note } from "./settings.ts";
import { answerIn, capabilities, changes, LEVELS, lists, question, runTool, uri } from "./tools.ts";

export class Session {
  readonly id = randomUUID();
  /** Where notifications go that belong to no call. */
  standing: Channel | undefined;
  readonly #state = { session: this.id, count: 0 };
  readonly #calls = new Map<unknown, AbortController>();
  readonly #questions = new Map<unknown, (answer: string) => void>();
  readonly #update = (): void => this.standing?.send({ method: UPDATED, params: { uri } });
  #level = "debug";

  constructor() {
    note("opened", this.id);
  }

  close(): void {
    changes.off("updated", this.#update);
    note("closed", this.id);
  }

  /** Takes a notification or a response. */
  take({ id, method, params, result }: Message): void {
    if (method === "notifications/cancelled") this.#calls.get(params?.requestId)?.abort();
    if (method === undefined) this.#questions.get(id)?.(answerIn(result ?? {}));
  }

  async answer({ id, method = "", params = {} }: Message, channel: Channel): Promise<void> {
    const result = method === "tools/call" ? await this.#call(id, params, channel) : this.#result(method, params);
    channel.finish(result ? { id, result } : { id, error: { code: -32601, message: "no such method" } });
  }

  #result(method: string, params: Json): Json | undefined {
    switch (method) {
      case "initialize":
        return { protocolVersion: VERSIONS.session, capabilities, serverInfo: { name: "mock", version: "1" } };
      case "ping":
        return {};
      case "logging/setLevel":
        this.#level = params.level as string;
        return {};
      case "resources/subscribe":
        changes.off("updated", this.#update).on("updated", this.#update);
        note("subscribed", this.id);
        return {};
      case "resources/unsubscribe":
        changes.off("updated", this.#update);
        note("unsubscribed", this.id);
        return {};
      default:
        return lists[method];
    }
  }

  async #call(id: unknown, params: Json, channel: Channel): Promise<Json> {
    const cancellation = new AbortController();
    const log = (level: string): void => {
      if (LEVELS.indexOf(level) < LEVELS.indexOf(this.#level)) return;
      channel.send({ method: "notifications/message", params: { level, data: level } });
    };
    const ask = (): Promise<string> =>
      new Promise((resolve) => {
        const id = randomUUID();
        this.#questions.set(id, resolve);
        channel.send({ id, ...question(params) });
      });
    this.#calls.set(id, cancellation);
    const result = await runTool({ params, channel, state: this.#state, cancelled: cancellation.signal, log, ask });
    this.#calls.delete(id);
    return result;
  }
}
