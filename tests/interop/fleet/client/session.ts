// A 2025-11-25 client.
import assert from "node:assert/strict";
import { greeting, inSession, type Json } from "../../support/protocol.ts";
import type { Message } from "../messages.ts";
import { answerTo, Client, newTag, reportOf, resultOf } from "./client.ts";
import type { Exchange, Outgoing } from "./exchange.ts";

export class SessionClient extends Client {
  readonly era = "session";
  #headers: Record<string, string> = {};

  async initialize(): Promise<this> {
    const exchange = this.request("initialize", greeting({ elicitation: { form: {} } }));
    await resultOf(exchange);
    this.#headers = inSession(exchange.headers["mcp-session-id"] as string);
    await this.#tell({ method: "notifications/initialized" });
    return this;
  }

  request(method: string, params: Json = {}, onMessage?: Outgoing["onMessage"]): Exchange {
    return this.send({ headers: this.#headers, message: { id: this.nextId(), method, params }, onMessage });
  }

  async attempt(name: string, args: Json): Promise<Exchange> {
    const answers: Promise<void>[] = [];
    const call = this.request("tools/call", { name, arguments: args }, (message) => {
      if (message.method !== "elicitation/create") return;
      answers.push(this.answer(message));
      answers.at(-1)?.catch(call.hangUp);
    });
    await call.ended;
    await Promise.all(answers);
    return call;
  }

  answer(question: Message): Promise<void> {
    return this.#tell({ id: question.id, result: answerTo(question) });
  }

  cancel(call: Exchange): Promise<void> {
    return this.#tell({ method: "notifications/cancelled", params: { requestId: call.id } });
  }

  async watch(...uris: string[]): Promise<Exchange> {
    for (const uri of uris) await resultOf(this.request("resources/subscribe", { uri }));
    const stream = this.send({ method: "GET", headers: this.#headers });
    await stream.until(() => stream.status !== 0 || !stream.isOpen, "a status");
    assert.equal(stream.status, 200, stream.describe());
    return stream;
  }

  async close(): Promise<void> {
    const exchange = await this.send({ method: "DELETE", headers: this.#headers }).ended;
    assert.equal(exchange.status, 200, exchange.describe());
  }

  async setLevel(level: string): Promise<void> {
    await resultOf(this.request("logging/setLevel", { level }));
  }

  /** The levels that arrive when the upstream logs at every level. */
  async levelsFrom(upstream: string): Promise<string> {
    const tag = newTag();
    const call = this.begin(`${upstream}_log`, tag);
    await reportOf(call, tag);
    return call
      .seen("notifications/message")
      .map(({ params }) => params?.level as string)
      .join(" ");
  }

  async isEnded(): Promise<boolean> {
    return (await this.request("ping").ended).status === 404;
  }

  async #tell(message: Message): Promise<void> {
    const exchange = await this.send({ headers: this.#headers, message }).ended;
    assert.equal(exchange.status, 202, exchange.describe());
  }
}
