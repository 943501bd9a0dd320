// Makes the README's picture: `node page/screenshot.ts ../../docs/status-page.png`. It sends traffic for two minutes.
// `pngquant` then brings the file under 200 KB.
import { setTimeout as sleep } from "node:timers/promises";
import { startGateway } from "../support/gateway.ts";
import { freePort } from "../support/processes.ts";
import { node, published } from "../support/programs.ts";
import { callTool } from "../support/requests.ts";
import { launchChromium } from "./browser.ts";
import { startUpstream, tool } from "./upstream.ts";

const [path, seconds = "116"] = process.argv.slice(2);
if (!path) throw new Error("usage: screenshot.ts FILE [SECONDS]");

const text = (description: string) => ({ type: "string", description });
const tickets = await startUpstream({
  tools: [
    tool("search", "Find tickets by their text, newest first.", {
      query: text("Words to look for"),
      state: { enum: ["open", "closed"], description: "Default: both" },
      limit: { type: "integer", description: "At most 100" },
    }),
    tool("create", "Open a ticket in a project.", { title: text("One line") }),
    tool("comment", "Add a comment to a ticket.", { id: text("The ticket") }),
    { name: "export", description: "Export a project." },
  ],
});
const wiki = await startUpstream({
  tools: [tool("read_page", "Read a page as Markdown."), tool("edit_page", "Replace a section of a page.")],
});
const crm = await startUpstream({ isSessionEra: true, tools: [tool("find_account", "Look up a customer.")] });
const everything = published("server-everything");
const gateway = await startGateway(`
  [upstreams]
  tickets = { url = "${tickets.url}" }
  wiki = { url = "${wiki.url}" }
  crm = { url = "${crm.url}", isolation = "shared" }
  everything = { command = ${JSON.stringify([node, everything, "stdio"])}, isolation = "shared" }
  billing = { url = "http://127.0.0.1:${await freePort()}/mcp" }`);

const names = ["tickets_search", "wiki_read_page", "tickets_create", "crm_find_account", "tickets_comment"];
async function sendTraffic(stop: AbortSignal): Promise<void> {
  const began = Date.now();
  while (!stop.aborted) {
    const second = (Date.now() - began) / 1000;
    const spell = Math.exp(-(((second - 70) / 9) ** 2));
    const ms = 3 + Math.random() ** 3 * (25 + 50 * spell);
    const args = { ms, fail: Math.random() < 0.02 + 0.12 * spell };
    const name = names[Math.floor(Math.random() * names.length)] ?? "";
    await Promise.all([callTool(gateway.url, name, args), sleep(110 + 30 * Math.sin(second / 7) - second / 3)]);
  }
}

const browser = await launchChromium();
const page = await browser.newPage({ viewport: { width: 1360, height: 1122 }, colorScheme: "dark" });
await page.goto(gateway.admin);
await page.getByLabel("Search the catalog").fill("tickets");
await page.locator("summary", { hasText: "tickets_search" }).click();
await page.getByRole("heading", { name: "Portico" }).click();

const stop = new AbortController();
const clients = Array.from({ length: 12 }, () => sendTraffic(stop.signal));
await sleep(Number(seconds) * 1000);
await page.screenshot({ path });
stop.abort();
await Promise.all([...clients, browser.close()]);
await gateway.stop();
await Promise.all([tickets.stop(), wiki.stop(), crm.stop()]);
