// The checks for the fixture servers, which offer the same things on different SDKs.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { until } from "../support/processes.ts";
import { assertHas, needsGateway, NOTIFICATION_SECONDS, textOf, type Check, type List, type Pair } from "./pair.ts";

/** A value that no other call has, so that a reply meant for another cannot pass. */
const unique = (): string => `t${randomUUID().slice(0, 8)}`;

const uriOf = (pair: Pair, path: string): string => `${pair.server.name}://${path}`;

async function heard(pair: Pair, tool: string, topic: string): Promise<Record<string, unknown>> {
  return JSON.parse(await pair.text(tool, { topic })) as Record<string, unknown>;
}

async function assertRouted(pair: Pair, region: string, header: string): Promise<void> {
  // A stateless client learns which arguments to mirror from the list.
  const route = (await pair.tools()).find(({ name }) => name === "route");
  assert.equal(route?.inputSchema.properties?.region?.["x-mcp-header"], "Region");
  const routed = JSON.parse(await pair.text("route", { region })) as { region: string; header?: string };
  assert.equal(routed.region, region);
  if (pair.server.era === "stateless" && pair.server.transport === "http") assert.equal(routed.header, header);
}

/** Lists again on each notification, as a client would; an unrelated change may announce itself first. */
async function assertAnnounced(pair: Pair, list: List, item: string): Promise<void> {
  let handled = 0;
  const listed = async (): Promise<boolean> => {
    const announced = pair.seen(`notifications/${list}/list_changed`).length;
    if (announced === handled) return false;
    handled = announced;
    return (await pair.list(list)).includes(item);
  };
  await until(listed, () => `${item} in the ${list}, after ${handled} notifications`, NOTIFICATION_SECONDS);
}

export async function interview(pair: Pair): Promise<void> {
  const topic = unique();
  assert.equal(await pair.text("interview", { topic }), `answer to ${topic}; answer to reply to ${topic}`);
  const asked = pair.seen("elicitation/create").map(({ message }) => message);
  assert.deepEqual(asked, [topic, `reply to ${topic}`]);
  assert.equal(pair.seen("sampling/createMessage").length, 1);
}

export const fixtureChecks: Check[] = [
  {
    name: "instructions",
    async run(pair) {
      assertHas((await pair.driver.greeting).instructions ?? "", `How to use ${pair.server.name}.`);
    },
  },
  {
    name: "list",
    async run(pair) {
      const tools = (await pair.list("tools")).filter((name) => !name.startsWith("grown_"));
      const asking = ["ask_form", "ask_model", "ask_roots", "ask_url", "interview"];
      assert.deepEqual(tools.sort(), [...asking, "chatter", "count", "echo", "fail", "grow", "route", "touch"].sort());
    },
  },
  {
    name: "call",
    async run(pair) {
      const text = `${unique()} "name": \\ \n żółw 🐢`;
      assert.deepEqual((await pair.call("echo", { text })).structuredContent, { text });
    },
  },
  {
    name: "call with 350 kB each way",
    async run(pair) {
      const text = `${"turtle ".repeat(50_000)}🐢`;
      const { structuredContent } = await pair.call("echo", { text });
      assert.ok((structuredContent as { text: string }).text === text, "the text came back changed");
    },
  },
  {
    name: "tool error",
    async run(pair) {
      const result = await pair.attempt("fail");
      assert.equal(result.isError, true);
      assertHas(textOf(result), "out of order");
    },
  },
  {
    name: "unknown tool",
    skip: needsGateway,
    run: (pair) => assert.rejects(pair.attempt("absent"), { code: -32602 }),
  },
  { name: "x-mcp-header", run: (pair) => assertRouted(pair, "eu-west", "eu-west") },
  { name: "x-mcp-header beyond ASCII", run: (pair) => assertRouted(pair, "Zürich", "=?base64?WsO8cmljaA==?=") },
  {
    name: "form elicitation",
    async run(pair) {
      const topic = unique();
      const { action, content } = await heard(pair, "ask_form", topic);
      assert.deepEqual({ action, content }, { action: "accept", content: { name: `answer to ${topic}` } });
      assert.equal(pair.seen("elicitation/create").length, 1);
    },
  },
  {
    name: "URL elicitation",
    async run(pair) {
      const topic = unique();
      assert.equal((await heard(pair, "ask_url", topic)).action, "accept");
      const asked = pair.seen("elicitation/create").map(({ mode, url }) => ({ mode, url }));
      assert.deepEqual(asked, [{ mode: "url", url: `https://login.example/${topic}` }]);
    },
  },
  {
    name: "sampling",
    async run(pair) {
      const topic = unique();
      const { model, content } = await heard(pair, "ask_model", topic);
      assert.deepEqual({ model, content }, { model: "parrot", content: { type: "text", text: `reply to ${topic}` } });
    },
  },
  {
    name: "roots",
    async run(pair) {
      assert.deepEqual((await heard(pair, "ask_roots", unique())).roots, [{ uri: pair.driver.root }]);
    },
  },
  { name: "several questions in several rounds", run: interview },
  {
    name: "progress",
    async run(pair) {
      assert.equal(textOf(await pair.call("count", {}, true)), "counted");
      await pair.assertThreeSteps();
    },
  },
  {
    name: "log messages at the level asked for",
    async run(pair) {
      const topic = unique();
      await pair.call("chatter", { topic });
      const levels = (): unknown[] =>
        pair
          .seen("notifications/message")
          .filter(({ data }) => JSON.stringify(data).includes(topic))
          .map(({ level }) => level);
      const describe = (): string => `the last message, after ${JSON.stringify(levels())}`;
      await until(() => levels().includes("error"), describe, NOTIFICATION_SECONDS);
      assert.deepEqual(levels(), ["info", "error"]);
    },
  },
  {
    name: "prompts",
    async run(pair) {
      assertHas(await pair.list("prompts"), "paint");
      assert.deepEqual(await pair.prompt("paint", { colour: "red" }), ["Paint it red"]);
    },
  },
  {
    name: "resources",
    async run(pair) {
      assertHas(await pair.list("resources"), uriOf(pair, "note"));
      assert.equal((await pair.read(uriOf(pair, "note"))).text, `note of ${pair.server.name}`);
    },
  },
  {
    name: "templates",
    async run(pair) {
      assertHas(await pair.templates(), uriOf(pair, "paints/{colour}"));
      assert.equal((await pair.read(uriOf(pair, "paints/grey"))).text, "grey paint");
    },
  },
  {
    name: "completion",
    async run(pair) {
      assert.deepEqual(await pair.complete({ type: "ref/prompt", name: "paint" }, "colour", "gr"), ["green", "grey"]);
      const uri = uriOf(pair, "paints/{colour}");
      assert.deepEqual(await pair.complete({ type: "ref/resource", uri }, "colour", "r"), ["red"]);
    },
  },
  {
    name: "resource updates",
    run: (pair) =>
      pair.watching(uriOf(pair, "note"), async () => {
        await pair.call("touch");
        assert.equal((await pair.awaited("notifications/resources/updated"))[0]?.uri, uriOf(pair, "note"));
      }),
  },
  {
    name: "list changes",
    run: (pair) =>
      pair.watching(uriOf(pair, "note"), async () => {
        const name = `grown_${unique()}`;
        await pair.call("grow", { name });
        await assertAnnounced(pair, "tools", name);
        await assertAnnounced(pair, "prompts", name);
        await assertAnnounced(pair, "resources", uriOf(pair, name));
        assert.equal(await pair.text(name), name);
      }),
  },
];
