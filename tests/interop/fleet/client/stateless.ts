// A 2026-07-28 client.
import { stateless, type Json } from "../../support/protocol.ts";
import { TASKS, type Message } from "../messages.ts";
import { answerTo, Client, resultOf } from "./client.ts";
import type { Exchange } from "./exchange.ts";

/** What a retry adds to the params of a call that ended in `input_required`. */
function answersFor({ inputRequests, requestState }: Json): Json {
  const questions = Object.entries(inputRequests as Record<string, Message>);
  return { requestState, inputResponses: Object.fromEntries(questions.map(([key, one]) => [key, answerTo(one)])) };
}

export class StatelessClient extends Client {
  readonly era = "stateless";

  request(method: string, params: Json = {}): Exchange {
    const request = stateless(method, params, { elicitation: { form: {} }, ...TASKS });
    return this.send({ headers: request.headers, message: { id: this.nextId(), method, params: request.params } });
  }

  async attempt(name: string, args: Json): Promise<Exchange> {
    const first = await this.request("tools/call", { name, arguments: args }).ended;
    const result = first.responses[0]?.result;
    if (result?.resultType !== "input_required") return first;
    return this.request("tools/call", { name, arguments: args, ...answersFor(result) }).ended;
  }

  /** Begins a call that ends in a question. Resolves with the params of the retry that answers it. */
  async park(name: string, tag: string): Promise<Json> {
    return { name, arguments: { tag }, ...answersFor(await resultOf(this.begin(name, tag))) };
  }

  async cancel(call: Exchange): Promise<void> {
    call.hangUp();
    await call.ended;
  }

  async watch(...uris: string[]): Promise<Exchange> {
    const notifications = { toolsListChanged: true, ...(uris.length > 0 && { resourceSubscriptions: uris }) };
    const stream = this.request("subscriptions/listen", { notifications });
    await stream.awaited("notifications/subscriptions/acknowledged");
    return stream;
  }

  async close(): Promise<void> {}
}
