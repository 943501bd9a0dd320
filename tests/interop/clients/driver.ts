// What the two TypeScript drivers share. The line protocol is described in ../README.md.
import { createInterface } from "node:readline";

export type Era = "stateless" | "session";
export type Address = { url: string } | { command: string[] };

/** Where to connect, and the root to offer there. */
export type Target = Address & { root: string; caFile?: string };

/** A driver's only argument, as JSON. */
type Settings = Target & { era: Era };

export type Operation =
  | { method: "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list" | "unwatch" }
  | { method: "tools/call"; params: { name: string; arguments: Record<string, unknown> }; progress: boolean }
  | { method: "prompts/get"; params: { name: string; arguments: Record<string, string> } }
  | { method: "resources/read" | "watch"; params: { uri: string } }
  | { method: "completion/complete"; params: { ref: Reference; argument: { name: string; value: string } } };

export type Reference = { type: "ref/prompt"; name: string } | { type: "ref/resource"; uri: string };

export const capabilities = { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} };

export const readSettings = (): Settings => JSON.parse(process.argv[2] ?? "") as Settings;

export function print(line: object): void {
  console.log(JSON.stringify(line));
}

export function report({ method, params }: { method: string; params?: object }): Promise<void> {
  print({ event: method, params: params ?? {} });
  return Promise.resolve();
}

export async function elicit(request: { method: string; params: { mode?: string; message: string } }) {
  await report(request);
  const { mode, message } = request.params;
  return { action: "accept" as const, ...(mode === "url" ? {} : { content: { name: `answer to ${message}` } }) };
}

export async function sample(request: { method: string; params: { messages: { content: object }[] } }) {
  await report(request);
  const { text } = request.params.messages[0]?.content as { text: string };
  return { role: "assistant" as const, model: "parrot", content: { type: "text" as const, text: `reply to ${text}` } };
}

export async function listRoots(request: { method: string }) {
  await report(request);
  return { roots: [{ uri: readSettings().root }] };
}

/** Performs one operation for each line of standard input, until it ends. */
export async function drive(perform: (operation: Operation) => Promise<object>): Promise<void> {
  for await (const line of createInterface({ input: process.stdin })) {
    try {
      print({ result: await perform(JSON.parse(line) as Operation) });
    } catch (error) {
      print({ error: { code: (error as { code?: unknown }).code, message: String(error) } });
    }
  }
}
