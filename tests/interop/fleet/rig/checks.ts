// Assertions that several test files make.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { newTag, reportOf, type Client } from "../client/client.ts";
import type { Exchange } from "../client/exchange.ts";
import { UPDATED, type Report } from "../messages.ts";
import type { Rig } from "./rig.ts";

export const distinct = (reports: Report[], member: "session" | "server" | "pid"): number =>
  new Set(reports.map((report) => report[member])).size;

/** The calls ran on one upstream session, with no other call between them. */
export function assertOneSession(reports: Report[]): void {
  const { session, count } = reports[0]!;
  assert.deepEqual(
    reports.map((report) => `call ${report.count} of ${report.session}`),
    reports.map((_, index) => `call ${count + index} of ${session}`),
  );
}

/** Changes the upstream's resource until `stream` hears of it. */
export async function assertHears(stream: Exchange, client: Client, upstream: string): Promise<void> {
  const before = stream.seen(UPDATED).length;
  await stream.until(async () => {
    await client.call(`${upstream}_touch`);
    return stream.seen(UPDATED).length > before;
  }, "an update");
}

interface Held {
  tag: string;
  call: Exchange;
  server: string;
  /** Lets the call finish, which it must do with its own result. */
  finish: () => Promise<Report>;
}

/** Begins a call, and resolves once the upstream is running it. */
export async function hold({ journal }: Rig, client: Client, upstream: string): Promise<Held> {
  const tag = newTag();
  const call = client.begin(`${upstream}_hold`, tag);
  const { server } = await journal.awaited("ran", tag);
  const finish = (): Promise<Report> => {
    journal.release(tag);
    return reportOf(call, tag);
  };
  return { tag, call, server, finish };
}

/** How many of `count` calls a rate limit lets through. The pause is for replicas to tell each other. */
export async function admitted(client: Client, tool: string, count: number): Promise<number> {
  let passed = 0;
  for (let index = 0; index < count; index++) {
    const tag = newTag();
    const call = await client.attempt(tool, { tag });
    if (call.status === 429) continue;
    await reportOf(call, tag);
    passed++;
    await sleep(50);
  }
  return passed;
}
