// One client and one server, as a check sees them: names are the server's own, whatever lies between.
import assert from "node:assert/strict";
import type { Era, Reference } from "../clients/driver.ts";
import { until } from "../support/processes.ts";
import type { Driver } from "./clients.ts";
import type { Server } from "./servers.ts";

export interface Check {
  name: string;
  /** Why the check does not apply to this setup, if it does not. */
  skip?: (setup: { clientEra: Era; gateway: boolean }) => string | false;
  run: (pair: Pair) => Promise<void>;
}

interface Content {
  type: string;
  text?: string;
  [member: string]: unknown;
}

interface CallResult {
  content: Content[];
  structuredContent?: unknown;
  isError?: boolean;
}

interface Tool {
  name: string;
  inputSchema: { properties?: Record<string, Record<string, unknown>> };
}

export type List = "tools" | "prompts" | "resources";

export const needsGateway: Check["skip"] = ({ gateway }) => !gateway && "this is the gateway's doing";

export const NOTIFICATION_SECONDS = 5;

export const textOf = ({ content }: CallResult): string => content.map((block) => block.text ?? "").join("\n");

export function assertHas(whole: string | string[], ...parts: string[]): void {
  for (const part of parts) assert.ok(whole.includes(part), `no ${JSON.stringify(part)} in ${JSON.stringify(whole)}`);
}

export class Pair {
  readonly driver: Driver;
  readonly server: Server;
  readonly #prefix: string;

  constructor(driver: Driver, server: Server, prefix: string) {
    this.driver = driver;
    this.server = server;
    this.#prefix = prefix;
    driver.events = [];
  }

  async tools(): Promise<Tool[]> {
    return this.#own((await this.driver.perform<{ tools: Tool[] }>({ method: "tools/list" })).tools);
  }

  /** The names of the server's tools or prompts, or the URIs of all resources. */
  async list(list: List): Promise<string[]> {
    const result = await this.driver.perform<Record<List, { name: string; uri: string }[]>>({ method: `${list}/list` });
    return list === "resources" ? result[list].map(({ uri }) => uri) : this.#own(result[list]).map(({ name }) => name);
  }

  async templates(): Promise<string[]> {
    type Result = { resourceTemplates: { uriTemplate: string }[] };
    const { resourceTemplates } = await this.driver.perform<Result>({ method: "resources/templates/list" });
    return resourceTemplates.map(({ uriTemplate }) => uriTemplate);
  }

  attempt(tool: string, args: Record<string, unknown> = {}, progress = false): Promise<CallResult> {
    const params = { name: this.#prefix + tool, arguments: args };
    return this.driver.perform({ method: "tools/call", params, progress });
  }

  /** Like `attempt`, for a call that must succeed. */
  async call(tool: string, args: Record<string, unknown> = {}, progress = false): Promise<CallResult> {
    const result = await this.attempt(tool, args, progress);
    assert.ok(!result.isError, `${tool} failed: ${textOf(result)}`);
    return result;
  }

  async text(tool: string, args: Record<string, unknown> = {}): Promise<string> {
    return textOf(await this.call(tool, args));
  }

  async prompt(name: string, args: Record<string, string>): Promise<(string | undefined)[]> {
    const params = { name: this.#prefix + name, arguments: args };
    const { messages } = await this.driver.perform<{ messages: { content: Content }[] }>({
      method: "prompts/get",
      params,
    });
    return messages.map(({ content }) => content.text);
  }

  async read(uri: string): Promise<{ text?: string; blob?: string }> {
    type Result = { contents: { uri: string; text?: string; blob?: string }[] };
    const { contents } = await this.driver.perform<Result>({ method: "resources/read", params: { uri } });
    assert.equal(contents[0]?.uri, uri);
    return contents[0];
  }

  async complete(own: Reference, name: string, value: string): Promise<string[]> {
    const ref = own.type === "ref/prompt" ? { ...own, name: this.#prefix + own.name } : own;
    const { completion } = await this.driver.perform<{ completion: { values: string[] } }>({
      method: "completion/complete",
      params: { ref, argument: { name, value } },
    });
    return completion.values;
  }

  /** Runs `body` while the client follows `uri` and the lists. */
  async watching(uri: string, body: () => Promise<void>): Promise<void> {
    await this.driver.perform({ method: "watch", params: { uri } });
    try {
      await body();
    } finally {
      await this.driver.perform({ method: "unwatch" });
    }
  }

  /** The params of each question or notification with this method, since the check began. */
  seen(method: string): Record<string, unknown>[] {
    return this.driver.events.filter(({ event }) => event === method).map(({ params }) => params ?? {});
  }

  /** Like `seen`, once there are `count` of them: a notification may reach its handler after the result. */
  async awaited(method: string, count = 1): Promise<Record<string, unknown>[]> {
    const describe = (): string => `${count} of ${method} among ${JSON.stringify(this.driver.events)}`;
    await until(() => this.seen(method).length >= count, describe, NOTIFICATION_SECONDS);
    return this.seen(method);
  }

  async assertThreeSteps(): Promise<void> {
    const steps = (await this.awaited("notifications/progress", 3)).map(({ progress, total }) => [progress, total]);
    assert.deepEqual(steps, [
      [1, 3],
      [2, 3],
      [3, 3],
    ]);
  }

  #own<Item extends { name: string }>(items: Item[]): Item[] {
    return items
      .filter(({ name }) => name.startsWith(this.#prefix))
      .map((item) => ({ ...item, name: item.name.slice(this.#prefix.length) }));
  }
}
