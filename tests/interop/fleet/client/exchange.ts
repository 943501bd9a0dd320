// One HTTP request, and the messages that come back on it. Nothing is ever retried.
import http, { type Agent, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import https from "node:https";
import { until } from "../../support/processes.ts";
import { MEDIA_HEADERS } from "../../support/protocol.ts";
import { encode, type Message } from "../messages.ts";

export interface Outgoing {
  method?: string;
  headers: Record<string, string>;
  message?: Message;
  ca?: string;
  /** Left out: a connection of its own. */
  agent?: Agent;
  onMessage?: (message: Message) => void;
}

export class Exchange {
  readonly id: Message["id"];
  status = 0;
  headers: IncomingHttpHeaders = {};
  /** Pausing it makes a client that does not read. */
  body: IncomingMessage | undefined;
  readonly messages: Message[] = [];
  /** What came back that was no message. */
  garbage = "";
  /** Why it ended, unless it ended cleanly. */
  broken: string | undefined;
  isOpen = true;
  readonly ended: Promise<this>;
  readonly hangUp: () => void;

  constructor(url: string, { method = "POST", headers, message, ca, agent, onMessage }: Outgoing) {
    this.id = message?.id;
    const request = (url.startsWith("https") ? https : http).request(url, {
      method,
      headers: { ...MEDIA_HEADERS, ...headers },
      agent: agent ?? false,
      ca,
      // Quiet streams get a comment every 15 s.
      timeout: 40_000,
    });
    this.hangUp = () => request.destroy();
    const take = (text: string): void => {
      try {
        this.messages.push(JSON.parse(text) as Message);
      } catch {
        this.garbage += text;
        return;
      }
      onMessage?.(this.messages.at(-1)!);
    };
    this.ended = new Promise((resolve) => {
      const end = (error?: Error): void => {
        if (this.isOpen) [this.isOpen, this.broken] = [false, error?.message];
        resolve(this);
      };
      request.on("timeout", () => request.destroy(new Error("no answer in time"))).on("error", end);
      request.on("response", (response) => {
        [this.status, this.headers, this.body] = [response.statusCode ?? 0, response.headers, response];
        const isStream = this.headers["content-type"]?.startsWith("text/event-stream");
        let rest = "";
        response.setEncoding("utf8").on("error", end);
        response.on("data", (chunk: string) => {
          const lines = isStream ? (rest + chunk).split("\n") : [rest + chunk];
          rest = lines.pop() ?? "";
          for (const line of lines) if (line.startsWith("data:")) take(line.slice("data:".length));
        });
        response.on("end", () => {
          if (rest) take(rest);
          end();
        });
      });
    });
    request.end(message && encode(message));
  }

  get responses(): Message[] {
    return this.messages.filter(({ method }) => method === undefined);
  }

  seen(method: string): Message[] {
    return this.messages.filter((message) => message.method === method);
  }

  async awaited(method: string): Promise<Message> {
    await this.until(() => this.seen(method).length > 0, method);
    return this.seen(method)[0]!;
  }

  async closed(): Promise<void> {
    await this.until(() => !this.isOpen, "the end");
  }

  until(check: () => boolean | Promise<boolean>, what: string): Promise<void> {
    return until(check, () => `${what} on ${this.describe()}`, 20);
  }

  describe(): string {
    const { status, messages, garbage, broken, isOpen } = this;
    return JSON.stringify({ status, messages, garbage, broken, isOpen }).slice(0, 1000);
  }
}
