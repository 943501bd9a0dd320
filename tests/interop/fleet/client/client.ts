// What clients of both eras share. Unlike an SDK, one of these chooses the replica for each request.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Agent } from "node:http";
import type { Era } from "../../clients/driver.ts";
import type { Json } from "../../support/protocol.ts";
import type { Message, Report } from "../messages.ts";
import { Exchange, type Outgoing } from "./exchange.ts";

export interface ClientOptions {
  key?: string;
  ca?: string;
  agent?: Agent;
  headers?: Record<string, string>;
}

export const newTag = (): string => randomUUID();

export const answerTo = (question: Message): Json => ({
  action: "accept",
  content: { name: `answer to ${question.params?.message as string}` },
});

/** The exchange must have exactly one response: its own, and with this member. */
async function outcomeOf<Member extends "result" | "error">(pending: Exchange | Promise<Exchange>, member: Member) {
  const exchange = await (await pending).ended;
  const [response, ...others] = exchange.responses;
  const outcome = response?.[member];
  assert.ok(outcome && response.id === exchange.id && others.length === 0, exchange.describe());
  return outcome;
}

export const resultOf = (pending: Exchange | Promise<Exchange>) => outcomeOf(pending, "result");

export const errorOf = (pending: Exchange | Promise<Exchange>) => outcomeOf(pending, "error");

export async function reportOf(pending: Exchange | Promise<Exchange>, tag: string): Promise<Report> {
  const report = (await resultOf(pending)).structuredContent as Report;
  assert.equal(report.tag, tag, "the answer is another call's");
  return report;
}

export abstract class Client {
  abstract readonly era: Era;
  readonly options: ClientOptions;
  #urls: string[];
  #turn = 0;
  #lastId = 0;

  constructor(targets: { url: string }[], options: ClientOptions) {
    this.#urls = targets.map(({ url }) => url);
    this.options = { ...options };
  }

  /** From now on, each request goes to the next of `targets`. */
  via(...targets: { url: string }[]): this {
    [this.#urls, this.#turn] = [targets.map(({ url }) => url), 0];
    return this;
  }

  abstract request(method: string, params?: Json): Exchange;

  /** Calls a tool and answers its questions. Resolves with the last exchange that it took, once ended. */
  abstract attempt(name: string, args: Json): Promise<Exchange>;

  abstract cancel(call: Exchange): Promise<void>;

  /** Opens a stream of changes to the tool list and to `uris`. */
  abstract watch(...uris: string[]): Promise<Exchange>;

  abstract close(): Promise<void>;

  begin(name: string, tag: string): Exchange {
    return this.request("tools/call", { name, arguments: { tag } });
  }

  /** A call that must succeed. */
  call(name: string, args: Json = {}): Promise<Report> {
    const tag = newTag();
    return reportOf(this.attempt(name, { tag, ...args }), tag);
  }

  /** Makes `count` calls, one after the other. */
  async calls(name: string, count: number): Promise<Report[]> {
    const reports = [];
    while (reports.length < count) reports.push(await this.call(name));
    return reports;
  }

  async tools(): Promise<string[]> {
    return ((await resultOf(this.request("tools/list"))).tools as { name: string }[]).map(({ name }) => name);
  }

  protected nextId(): number {
    return ++this.#lastId;
  }

  protected send(outgoing: Outgoing): Exchange {
    const { key, ca, agent, headers } = this.options;
    const all = { ...outgoing.headers, ...headers, ...(key && { authorization: `Bearer ${key}` }) };
    return new Exchange(this.#urls[this.#turn++ % this.#urls.length]!, { ...outgoing, headers: all, ca, agent });
  }
}
