// Requests of both eras, with the key that the tests give to the chart.
import assert from "node:assert/strict";
import { greeting, inSession, type Fields } from "../support/protocol.ts";
import { callTool, post, postStateless, type Reply } from "../support/requests.ts";
import { keys } from "./secrets.ts";

// One pod after another takes the same address, so no connection is kept.
const usual = { authorization: `Bearer ${keys["ci-key"]}`, connection: "close" };

export const call = (url: string, name: string, headers: Fields = {}): Promise<Reply> =>
  callTool(url, name, {}, { ...usual, ...headers });

export async function listTools(url: string): Promise<string[]> {
  const reply = await postStateless(url, "tools/list", {}, usual);
  assert(reply.result?.tools, reply.body);
  return reply.result.tools.map(({ name }) => name).sort();
}

export const textOf = (reply: Reply): string => reply.result?.content?.[0]?.text ?? assert.fail(reply.body);

/** Opens a session, and gives a function that calls a tool in it. */
export async function openSession(url: string): Promise<(name: string) => Promise<Reply>> {
  const opened = await post(url, "initialize", greeting(), usual);
  const id = opened.headers.get("mcp-session-id") ?? assert.fail(opened.body);
  return (name) => post(url, "tools/call", { name, arguments: {} }, { ...usual, ...inSession(id) });
}
