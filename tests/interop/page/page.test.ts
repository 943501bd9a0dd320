// The status page in headless Chromium, served by the real binary.
import assert from "node:assert/strict";
import { after, afterEach, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Browser, BrowserContextOptions, Locator, Page } from "playwright-core";
import type { Fixture } from "../conformance/fixture/http.ts";
import { gatewayFor, startGateway, type Gateway } from "../support/gateway.ts";
import { freePort, until } from "../support/processes.ts";
import { callTool } from "../support/requests.ts";
import { launchChromium } from "./browser.ts";
import { startUpstream, tool } from "./upstream.ts";

const markup = `<img src=x onerror=alert(1)><script>alert(2)</script></td><marquee>&amp;`;

let browser: Browser;
before(async () => void (browser = await launchChromium()));
after(() => browser.close());

const faults: string[] = [];
afterEach(async () => {
  await Promise.all(browser.contexts().map((context) => context.close()));
  assert.deepEqual(faults.splice(0), []);
});

interface Visit extends BrowserContextOptions {
  /** Console errors that the test brings about. */
  expected?: RegExp;
}

/** Opens the page. The test fails if the page logs an error, shows a dialog or asks another origin for anything. */
async function visit(url: string, { expected, ...options }: Visit = {}): Promise<Page> {
  const page = await browser.newPage({ viewport: { width: 1360, height: 1000 }, ...options });
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
  page.on("console", (message) => {
    if (["error", "warning"].includes(message.type()) && !expected?.test(message.text())) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`request: ${request.url()}`);
  });
  await page.goto(url);
  await shows(page.locator("#about"), /^v\d+\.\d+\.\d+.* · up \d/);
  return page;
}

/** Waits until the texts of all that `locator` finds equal a list, or together match a pattern. */
async function shows(locator: Locator, wanted: string[] | RegExp): Promise<void> {
  let found: string[] = [];
  const matches = async (): Promise<boolean> => {
    found = (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, " ").trim());
    return wanted instanceof RegExp ? wanted.test(found.join("\n")) : isDeepStrictEqual(found, wanted);
  };
  await until(matches, () => `${String(wanted)}, but the page shows ${JSON.stringify(found)}`, 30);
}

const upstream = (page: Page, name: string): Locator =>
  page.locator("#upstreams tbody", { has: page.getByRole("button", { name, exact: true }) });
const upstreamNames = (page: Page): Locator => page.locator("#upstreams tbody th");
const item = (page: Page, text: string): Locator => page.locator("#catalog details", { hasText: text });
const itemNames = (page: Page): Locator => page.locator("#catalog summary .name");
const search = (page: Page): Locator => page.getByLabel("Search the catalog");
const hasFocus = async (locator: Locator): Promise<boolean> =>
  (await locator.and(locator.page().locator(":focus-visible")).count()) === 1;

async function tabTo(target: Locator): Promise<void> {
  for (let presses = 0; !(await hasFocus(target)); presses++) {
    assert.ok(presses < 40, `Tab does not reach ${target.toString()}`);
    await target.page().keyboard.press("Tab");
  }
}

describe("with upstreams of every kind", () => {
  let upstreams: Fixture[];
  let gateway: Gateway;

  before(async () => {
    const forecast = tool("forecast", "Tells whether it will rain.", {
      city: { type: "string", description: "Where" },
      days: { type: "array", items: { type: "integer" } },
    });
    const listings = {
      weather: {
        tools: [forecast, tool("seed_clouds", "Makes rain."), { name: "shapeless", inputSchema: "none" }],
        prompts: [{ name: "report", arguments: [{ name: "tone", required: true }] }],
        resources: [{ uri: "weather://today", name: "today" }],
        resourceTemplates: [{ uriTemplate: "weather://city/{name}", name: "city" }],
      },
      legacy: { isSessionEra: true, tools: Array.from({ length: 60 }, (_, n) => tool(`t${n + 10}`, "One of many.")) },
      hostile: {
        tools: [tool(markup, markup, { [markup]: { enum: [markup], description: markup } }), tool(`x${markup}`, "")],
        resources: [{ uri: "javascript:alert(3)", name: markup }],
      },
      rude: { refusal: markup },
    };
    upstreams = await Promise.all(Object.values(listings).map(startUpstream));
    const tables = Object.keys(listings).map(
      (name, index) => `${name} = { url = "${upstreams[index]?.url}", exclude = ["seed_*", "x*"] }`,
    );
    const gone = `gone = { url = "http://127.0.0.1:${await freePort()}/mcp" }`;
    gateway = await startGateway(["[upstreams]", ...tables, gone].join("\n"));
  });

  after(async () => {
    await gateway.stop();
    await Promise.all(upstreams.map(({ stop }) => stop()));
  });

  test("upstreams show health, era, lane and last error, the worst first", async () => {
    const page = await visit(gateway.admin);
    await shows(page.locator("#health"), ["2 upstreams down"]);
    await shows(upstreamNames(page), ["gone", "rude", "hostile", "legacy", "weather"]);
    await shows(upstream(page, "weather"), ["weather up stateless 2026-07-28 http splice 1 1"]);
    await shows(upstream(page, "legacy"), ["legacy up session 2025-11-25 http checked 60 0"]);
    await shows(upstream(page, "gone"), /^gone down .*refused/i);

    await upstream(page, "weather").getByRole("button").click();
    await shows(
      upstream(page, "weather"),
      /Target http:\/\/127\.0\.0\.1:\d+ .*weather_ .*1 tool, 1 prompt, \d resource/,
    );
    await page.getByLabel("Problems only").check();
    await shows(upstreamNames(page), ["gone", "rude", "weather"]);
    await page.getByLabel("Filter upstreams").fill("nothing like it");
    await shows(page.locator("#upstreams .empty"), ["No upstream matches."]);
  });

  test("the catalog is searched and paged, and shows schemas", async () => {
    const page = await visit(gateway.admin);
    await search(page).fill("legacy");
    await shows(page.locator("#catalog .pager span"), ["1–50 of 60"]);
    await page.locator("#catalog").getByRole("button", { name: "Next" }).click();
    await shows(itemNames(page), /^legacy_t60\n(.*\n){8}legacy_t69$/);

    await search(page).fill("WILL RAIN");
    await shows(itemNames(page), ["weather_forecast"]);
    await itemNames(page).click();
    await shows(page.locator(".parameters li"), ["city required string Where", "days array of integer"]);
    await shows(item(page, "forecast").locator("pre"), /"inputSchema": \{ "type": "object"/);
    await search(page).fill("a&b=#");
    await shows(page.locator("#catalog .empty"), ["No tool matches “a&b=#”."]);

    await search(page).fill("weather");
    const others = { Prompts: "weather_report", Resources: "weather://today", Templates: "weather://city/{name}" };
    for (const [kind, name] of Object.entries(others)) {
      await page.getByRole("radio", { name: kind }).check();
      await shows(itemNames(page), [name]);
    }
  });

  test("a withheld tool says why", async () => {
    const page = await visit(gateway.admin);
    await search(page).fill("weather");
    await page.getByLabel("Withheld only").check();
    await shows(page.locator("#catalog .summary"), ["2 withheld tools"]);
    await shows(item(page, "shapeless"), /inputSchema.*withheld: invalid/);
    await item(page, "seed_clouds").click();
    await shows(item(page, "seed_clouds").locator("pre"), /`exclude.*leaves it out/);
  });

  test("markup from upstreams and clients stays text", async () => {
    const page = await visit(gateway.admin);
    const assertIsText = async (locator: Locator): Promise<void> => {
      await locator.filter({ hasText: markup }).first().waitFor();
      assert.equal(await page.locator("body :is(img, script, marquee), main a").count(), 0);
    };
    await callTool(gateway.url, markup);
    await shows(page.locator("#recent tbody tr"), /unknown/);
    await upstream(page, "rude").getByRole("button").click();
    await assertIsText(upstream(page, "rude").locator(".last-error"));
    await assertIsText(upstream(page, "rude").locator(".facts"));

    await search(page).fill("hostile");
    await shows(page.locator("#catalog .summary"), ["2 tools"]);
    await assertIsText(page.locator(".gist"));
    for (const summary of await page.locator("summary").all()) await summary.click();
    for (const part of [".prose", ".parameters", "pre", "p.quiet"]) {
      await assertIsText(page.locator(`#catalog details ${part}`));
    }
    await page.getByRole("radio", { name: "Resources" }).check();
    await shows(itemNames(page), ["javascript:alert(3)"]);
    await assertIsText(page.locator("summary"));
    await search(page).fill(`${markup}?`);
    await assertIsText(page.locator("#catalog .empty"));
  });

  test("charts and recent calls follow the traffic", async () => {
    const page = await visit(gateway.admin);
    await shows(page.locator("#rate .readouts"), ["0 per second"]);
    const idle = await page.locator("#rate .line").getAttribute("d");

    let isSending = true;
    const traffic = (async () => {
      for (let count = 0; isSending; count++) {
        await callTool(gateway.url, "weather_forecast", { ms: 40, fail: count % 2 === 0 });
      }
    })();
    try {
      await shows(page.locator("#rate .readouts"), /^[1-9][\d.]* per second$/);
      await shows(page.locator("#errors .readouts"), /^[1-9][\d.]* per second$/);
      await shows(page.locator("#latency .readouts"), /^([2-9]\d|\d{3})[\d.]* ms p50 [\d.]+ m?s p99$/);
    } finally {
      isSending = false;
      await traffic;
    }
    assert.notEqual(await page.locator("#rate .line").getAttribute("d"), idle);
    assert.match((await page.locator("#latency .line.p99_ms").getAttribute("d")) ?? "", /^M[\d., Mh]+$/);

    await callTool(gateway.url, "legacy_t10");
    const calls = page.locator("#recent tbody tr");
    await shows(calls.first(), /^\d\d:\d\d:\d\d \S*t10 legacy stateless checked ok [\d.]+ [mµ]?s$/);
    await page.getByLabel("Failures only").check();
    await shows(calls.first(), /forecast weather stateless splice error/);
    assert.doesNotMatch(await page.locator("#recent tbody").innerText(), /\bok\b/);
    await shows(page.locator("#rate .readouts"), ["0 per second"]);
  });

  test("the keyboard reaches everything", async () => {
    const page = await visit(gateway.admin);
    const { keyboard } = page;
    await tabTo(page.getByRole("button", { name: "Pause" }));
    await shows(page.locator("#rate .readouts"), /^\d/);
    await keyboard.press("Enter");
    await shows(page.locator("#health"), ["Paused"]);

    await tabTo(page.locator("#rate .plot"));
    await keyboard.press("Home");
    const spoken = page.locator("#rate").getByRole("status");
    await shows(spoken, /^\d\d:\d\d:\d\d, [\d.]+ per second$/);
    await keyboard.press("Escape");
    await shows(page.locator("#rate .when"), [""]);

    await tabTo(upstream(page, "legacy").getByRole("button"));
    await keyboard.press("Space");
    await shows(upstream(page, "legacy").getByRole("button", { expanded: true }), ["legacy"]);
    await keyboard.press("/");
    await keyboard.type("weather");
    assert.equal(await search(page).inputValue(), "weather");
    await keyboard.press("Shift+Tab");
    await keyboard.press("ArrowRight");
    await shows(itemNames(page), ["weather_report"]);
    await tabTo(page.locator("summary"));
    await keyboard.press("Enter");
    await shows(page.locator(".parameters li"), ["tone required"]);
    await tabTo(page.getByLabel("Failures only"));
  });

  test("polling keeps the focus, the selection and what is open", async () => {
    const page = await visit(gateway.admin);
    await upstream(page, "weather").getByRole("button").click();
    await search(page).fill("forecast");
    await shows(itemNames(page), ["weather_forecast"]);
    await tabTo(page.locator("summary"));
    await page.keyboard.press("Enter");
    await page.locator("#catalog .prose").waitFor();
    await page.evaluate("getSelection().selectAllChildren(document.querySelector('#catalog .prose'))");

    await page.waitForResponse(/api\/catalog/);
    await page.waitForResponse(/api\/status/);
    assert.ok(await hasFocus(page.locator("summary")));
    assert.equal(await page.evaluate("getSelection().toString()"), "Tells whether it will rain.");
    assert.ok(await upstream(page, "weather").locator(".facts").isVisible());
  });

  test("pausing stops the polls, and resuming starts them", async () => {
    const page = await visit(gateway.admin);
    await page.getByRole("button", { name: "Pause" }).click();
    let polls = 0;
    page.on("request", (request) => (polls += Number(request.url().endsWith("api/status"))));
    await sleep(3000);
    assert.equal(polls, 0);
    await page.getByRole("button", { name: "Resume" }).click();
    await shows(page.locator("#health"), ["2 upstreams down"]);
  });

  for (const colorScheme of ["light", "dark"] as const) {
    test(`a ${colorScheme} system gets legible ${colorScheme} colours, until the reader chooses`, async () => {
      const page = await visit(gateway.admin, { colorScheme });
      const luminance = async (selector: string, property: string): Promise<number> => {
        const colour = await page.evaluate<string>(
          `getComputedStyle(document.querySelector("${selector}")).${property}`,
        );
        const channels = (colour.match(/\d+/g) ?? []).map((value) => ((Number(value) / 255 + 0.055) / 1.055) ** 2.4);
        return [0.2126, 0.7152, 0.0722].reduce((sum, weight, index) => sum + weight * (channels[index] ?? NaN), 0);
      };
      const scheme = async () => ((await luminance("body", "backgroundColor")) > 0.5 ? "light" : "dark");
      assert.equal(await scheme(), colorScheme);
      const card = (await luminance(".card", "backgroundColor")) + 0.05;
      for (const selector of ["h1", ".quiet", "td .bad", "td .warn", "td .splice", ".readouts .p50_ms"]) {
        const text = (await luminance(selector, "color")) + 0.05;
        assert.ok(Math.max(text / card, card / text) >= 4.5, `${selector} has too little contrast`);
      }
      for (const chosen of ["light", "dark"]) {
        await page.getByRole("button", { name: "Theme" }).click();
        await page.reload();
        assert.equal(await scheme(), chosen);
      }
    });
  }

  test("a phone needs no sideways scrolling of the page", async () => {
    const page = await visit(gateway.admin, { viewport: { width: 360, height: 740 } });
    await itemNames(page).first().click();
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);
  });
});

test("with no upstreams the page says what to do", async (t) => {
  const page = await visit((await gatewayFor(t, "")).admin);
  await shows(page.locator("#health"), ["No upstreams"]);
  await shows(page.locator(".empty"), /^No upstreams yet\. Add .*gateway\.toml\.\nNo tools\.\nNo calls yet\.$/);
});

test("an unreachable gateway is announced, and the last facts stay", async (t) => {
  const gateway = await gatewayFor(t, `[upstreams.gone]\nurl = "http://127.0.0.1:${await freePort()}/mcp"`);
  const page = await visit(gateway.admin, { expected: /net::ERR_/ });
  await page.context().setOffline(true);
  await shows(page.getByRole("alert"), /does not answer.* from \d\d:\d\d:\d\d/);
  await page.context().setOffline(false);
  await shows(page.getByRole("alert"), []);

  await gateway.stop();
  await shows(page.locator("#health"), ["Unreachable"]);
  await shows(upstreamNames(page), ["gone"]);
});

test("a row keeps its focus and stays open when its upstream goes down and moves up", async (t) => {
  const [steady, failing] = await Promise.all([startUpstream({}), startUpstream({ tools: [tool("work", "")] })]);
  t.after(steady.stop);
  t.after(failing.stop);
  const gateway = await gatewayFor(t, `[upstreams]\na.url = "${steady.url}"\nb.url = "${failing.url}"`);
  const page = await visit(gateway.admin);
  await shows(upstreamNames(page), ["a", "b"]);
  await tabTo(upstream(page, "b").getByRole("button"));
  await page.keyboard.press("Enter");

  await failing.stop();
  await callTool(gateway.url, "b_work");
  await shows(upstreamNames(page), ["b", "a"]);
  await shows(upstream(page, "b").locator(".facts"), /is down.*Last error/);
  assert.ok(await hasFocus(upstream(page, "b").getByRole("button")));
});

test("1,000 upstreams are paged and filtered, and the one that is down comes first", async (t) => {
  const { url, stop } = await startUpstream({ tools: [tool("work", "Works.")] });
  t.after(stop);
  const tables = Array.from({ length: 999 }, (_, index) => `u${index + 1}.url = "${url}"`);
  const gone = `zombie.url = "http://127.0.0.1:${await freePort()}/mcp"`;
  const page = await visit((await gatewayFor(t, ["[upstreams]", ...tables, gone].join("\n"))).admin);
  await shows(page.locator("#upstreams .summary"), ["999 up · 1 down"]);
  await shows(upstreamNames(page), /^zombie\nu1\nu2\n(.*\n){11}u14$/);
  await page.locator("#upstreams").getByRole("button", { name: "Next" }).click();
  await shows(page.locator("#upstreams .pager span"), ["16–30 of 1,000"]);
  await page.getByLabel("Filter upstreams").fill("U777");
  await shows(upstreamNames(page), ["u777"]);
  await shows(page.locator("#catalog .summary"), ["999 tools"]);
});

test("a browser gets in with the token as password, prompted for or in the URL", async (t) => {
  const token = "a-token-that-only-this-test-knows";
  const { admin } = await gatewayFor(t, `token = "${token}"`);
  const prompted = await visit(admin, { httpCredentials: { username: "anyone", password: token } });
  await shows(prompted.locator("#catalog .summary"), ["0 tools"]);
  const linked = await visit(admin.replace("//", `//anyone:${token}@`));
  await shows(linked.locator("#catalog .summary"), ["0 tools"]);
});
