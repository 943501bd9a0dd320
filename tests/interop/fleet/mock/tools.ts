// What a mock server offers, in either era.
import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Json } from "../../support/protocol.ts";
import { encode, noteOf, type Report } from "../messages.ts";
import type { Channel } from "./channel.ts";
import { journal, note, settings } from "./settings.ts";

interface Call {
  params: Json;
  channel: Channel;
  state: { session: string; count: number };
  cancelled: AbortSignal;
  log: (level: string) => void;
  ask: () => Promise<string>;
}

export const LEVELS = ["debug", "info", "warning", "error"];
export const capabilities = { tools: { listChanged: true }, resources: { subscribe: true }, logging: {} };
export const uri = noteOf(settings.upstream);
export const changes = new EventEmitter().setMaxListeners(0);

const argumentsOf = (params: Json) => params.arguments as { tag: string; ms?: number; size?: number; count?: number };

const filler = (size?: number): string | undefined => (size ? "x".repeat(size) : undefined);

export const question = (params: Json) => ({
  method: "elicitation/create",
  params: {
    message: argumentsOf(params).tag,
    requestedSchema: { type: "object", properties: { name: { type: "string" } } },
  },
});

export const answerIn = (result: unknown): string => (result as { content?: { name: string } }).content?.name ?? "";

const faulty = (act: (call: Call) => unknown) => async (call: Call) => {
  await act(call);
  await new Promise(() => {});
};

const tools: Record<string, (call: Call) => unknown> = {
  echo: ({ params }) => sleep(argumentsOf(params).ms ?? 0, filler(argumentsOf(params).size)),
  hold: async ({ params, cancelled }) => {
    while (!cancelled.aborted && !journal.isReleased(argumentsOf(params).tag)) await sleep(20);
  },
  ask: ({ ask }) => ask(),
  log: ({ log }) => LEVELS.forEach(log),
  flood: ({ params, channel }) => {
    const { count = 0, size } = argumentsOf(params);
    for (let sent = 0; sent < count; sent++) {
      channel.send({ method: "notifications/message", params: { level: "error", data: filler(size) } });
    }
  },
  touch: () => changes.emit("updated"),
  task: () => {},
  die: faulty(() => process.kill(process.pid, "SIGKILL")),
  hang: faulty(() => {}),
  reset: faulty(({ channel }) => channel.reset()),
  cut: faulty(async ({ channel }) => {
    channel.send({ method: "notifications/message", params: { level: "error", data: "cut" } });
    await sleep(20);
    channel.reset();
  }),
  babble: faulty(({ channel }) => channel.babble()),
  garble: faulty(({ channel }) => channel.garble('{"jsonrpc":"2.0","result":{"content":[')),
  misaddress: faulty(({ channel }) => channel.garble(encode({ id: "nobody", result: { content: [] } }))),
};

export const lists: Record<string, Json | undefined> = {
  "tools/list": { tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) },
  "resources/list": { resources: [{ uri, name: "note" }] },
  "resources/templates/list": { resourceTemplates: [] },
};

export async function runTool(call: Call): Promise<Json> {
  const { params, channel, state, cancelled } = call;
  const { tag } = argumentsOf(params);
  note("ran", tag);
  cancelled.addEventListener("abort", () => note("cancelled", tag));
  state.count += 1;
  const report: Report = { tag, server: settings.server, pid: process.pid, ...state, ...channel.seen };
  const answer = await tools[params.name as string]?.(call);
  return { content: [], structuredContent: { ...report, meta: params._meta, answer } };
}
