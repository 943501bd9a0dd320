// The checks for server-everything, a session-era server that was not written with a gateway in mind.
import assert from "node:assert/strict";
import { until } from "../support/processes.ts";
import { assertHas, needsGateway, NOTIFICATION_SECONDS, textOf, type Check, type Pair } from "./pair.ts";

const DOCUMENT = "demo://resource/static/document/features.md";
const TEMPLATE = "demo://resource/dynamic/text/{resourceId}";
const LOGIN = "https://login.example/everything";

/** Runs `body` with one of the server's simulations on. Each sends its first notification at once. */
async function simulating(pair: Pair, toggle: string, body: () => Promise<void> | void): Promise<void> {
  assertHas(await pair.text(toggle), "Started");
  try {
    await body();
  } finally {
    assertHas(await pair.text(toggle), "Stopped");
  }
}

export const everythingChecks: Check[] = [
  {
    name: "instructions",
    async run(pair) {
      assertHas((await pair.driver.greeting).instructions ?? "", "Everything Server");
    },
  },
  {
    name: "list, with the tools that depend on capabilities",
    async run(pair) {
      const asking = ["trigger-elicitation-request", "trigger-url-elicitation", "trigger-sampling-request"];
      assertHas(await pair.list("tools"), "echo", "get-sum", "get-roots-list", ...asking);
    },
  },
  {
    name: "call",
    async run(pair) {
      assert.equal(await pair.text("echo", { message: "żółw 🐢" }), "Echo: żółw 🐢");
    },
  },
  {
    name: "structured content, images and links",
    async run(pair) {
      const weather = await pair.call("get-structured-content", { location: "Chicago" });
      assert.deepEqual(weather.structuredContent, JSON.parse(textOf(weather)));
      const image = (await pair.call("get-tiny-image")).content.find(({ type }) => type === "image");
      assert.equal(Buffer.from(String(image?.data), "base64").toString("latin1", 1, 4), "PNG");
      const links = (await pair.call("get-resource-links", { count: 2 })).content.map(({ type }) => type);
      assert.deepEqual(links, ["text", "resource_link", "resource_link"]);
    },
  },
  {
    name: "form elicitation",
    async run(pair) {
      const text = await pair.text("trigger-elicitation-request");
      const asked = pair.seen("elicitation/create");
      assert.equal(asked.length, 1);
      assertHas(text, `- Name: answer to ${String(asked[0]?.message)}`);
    },
  },
  {
    name: "URL elicitation",
    async run(pair) {
      assertHas(await pair.text("trigger-url-elicitation", { url: LOGIN }), "User completed");
      const asked = pair.seen("elicitation/create").map(({ mode, url }) => ({ mode, url }));
      assert.deepEqual(asked, [{ mode: "url", url: LOGIN }]);
    },
  },
  {
    name: "URL elicitation demanded by an error",
    skip: needsGateway,
    async run(pair) {
      assertHas(await pair.text("trigger-url-elicitation", { url: LOGIN, errorPath: true }), "User completed");
      // First the prerequisite from the error, then the tool's own question.
      const asked = pair.seen("elicitation/create").map(({ url }) => url === LOGIN);
      assert.deepEqual(asked, [false, true]);
    },
  },
  {
    name: "sampling",
    async run(pair) {
      const text = await pair.text("trigger-sampling-request", { prompt: "a haiku" });
      assertHas(text, "reply to Resource trigger-sampling-request context: a haiku");
    },
  },
  {
    name: "roots",
    async run(pair) {
      assertHas(await pair.text("get-roots-list"), `URI: ${pair.driver.root}`);
    },
  },
  {
    name: "progress",
    async run(pair) {
      const result = await pair.call("trigger-long-running-operation", { duration: 0.06, steps: 3 }, true);
      assertHas(textOf(result), "completed");
      await pair.assertThreeSteps();
    },
  },
  {
    name: "log messages outside a call",
    skip: ({ clientEra }) => clientEra === "stateless" && "this era has log messages only within a request",
    async run(pair) {
      const logged = (): boolean =>
        pair.seen("notifications/message").some(({ data }) => /level.message/.test(String(data)));
      // The level is random and may fall below the client's, so one try is not enough.
      const tryOnce = async (): Promise<boolean> => {
        if (!logged()) await simulating(pair, "toggle-simulated-logging", () => undefined);
        return logged();
      };
      await until(tryOnce, () => "a simulated log message", NOTIFICATION_SECONDS);
    },
  },
  {
    name: "prompts",
    async run(pair) {
      assertHas(await pair.list("prompts"), "simple-prompt", "args-prompt", "completable-prompt", "resource-prompt");
      assert.deepEqual(await pair.prompt("args-prompt", { city: "Oslo" }), ["What's weather in Oslo?"]);
    },
  },
  {
    name: "resources",
    async run(pair) {
      assertHas(await pair.list("resources"), DOCUMENT);
      assertHas((await pair.read(DOCUMENT)).text ?? "", "# Everything Server");
    },
  },
  {
    name: "templates",
    async run(pair) {
      assertHas(await pair.templates(), TEMPLATE);
      assertHas((await pair.read("demo://resource/dynamic/text/7")).text ?? "", "Resource 7");
      assertHas(atob((await pair.read("demo://resource/dynamic/blob/8")).blob ?? ""), "Resource 8");
    },
  },
  {
    name: "completion",
    async run(pair) {
      const departments = await pair.complete({ type: "ref/prompt", name: "completable-prompt" }, "department", "S");
      assert.deepEqual(departments, ["Sales", "Support"]);
      assert.deepEqual(await pair.complete({ type: "ref/resource", uri: TEMPLATE }, "resourceId", "7"), ["7"]);
    },
  },
  {
    // The server tells only the session that both subscribed and switched the updates on.
    name: "resource updates",
    run: (pair) =>
      pair.watching(DOCUMENT, () =>
        simulating(pair, "toggle-subscriber-updates", async () => {
          assert.equal((await pair.awaited("notifications/resources/updated"))[0]?.uri, DOCUMENT);
        }),
      ),
  },
];
