// The manual, tried: its samples are checked, and its commands are run.
//
// A block of commands runs in a folder of its own, on the shipped gateway.toml and the sample before it in its section.
// A command's comment may say `prints TEXT` and `exits with N`.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { makeKeyPair, type KeyPair } from "../support/certificates.ts";
import { listen } from "../support/listener.ts";
import { freePort } from "../support/processes.ts";
import { read } from "../support/repository.ts";
import { Home } from "./home.ts";
import { blocksOf, commandsOf, pages, type Block } from "./pages.ts";

/** Every command that is not run here, and why. */
const notRun: [RegExp, string][] = [
  [/^(\w+=\S+ )*(cargo |deploy\/build-pgo)/, "it builds for minutes; the binary under test stands for its product"],
  [/^tests\/interop\/run\b/, "it runs these tests"],
  [/\bsearch\/measure\.ts\b/, "it installs and measures real servers"],
  [/^docker /, "it needs a container engine and a registry"],
  [/^(helm|kubectl) /, "it needs a cluster; deploy/ tries the chart and discovery"],
];

/** The languages of blocks that are neither samples nor commands. */
const otherBlocks = new Map([
  ["text", "it shows output"],
  ["yaml", "deploy/ renders the chart's values"],
]);

/** Serves as any key, secret or token, and as a SHA-256. */
const secret = "0123456789abcdef".repeat(4);
const origins = /\b(https?|rediss?):\/\/(?:[^\s/"'@]*@)?([^\s/"']+)/g;

/** What stands in for the world outside. */
interface StandIns {
  /** The address of the demo's three servers. */
  servers: string;
  /** The address of a server that answers 404, for every other host. */
  elsewhere: string;
  keys: KeyPair;
}

async function startStandIns(t: TestContext): Promise<StandIns> {
  const home = new Home(t);
  const demo = await home.serve(t, "portico demo --any-port");
  const admin = /status page is at (\S+)/.exec(demo.output())?.[1] ?? "";
  const servers = /"target":"http:\/\/([^"]+)"/.exec(await home.run(`curl ${admin}api/status`))?.[1];
  assert.ok(servers);
  assert.match(await home.run(/^ *curl .*/m.exec(demo.output())?.[0] ?? "false"), /"text":"5"/);
  const { address, stop } = await listen((_, response) => response.writeHead(404).end());
  t.after(stop);
  return { servers, elsewhere: address, keys: makeKeyPair(home.folder, "docs") };
}

/** Returns a function that turns the manual's addresses into this test's own, and leaves no other. */
async function localiser({ servers, elsewhere }: StandIns): Promise<(text: string) => string> {
  const own = new Map([
    ["127.0.0.1:8443", `127.0.0.1:${await freePort()}`],
    ["127.0.0.1:9464", `127.0.0.1:${await freePort()}`],
    ["127.0.0.1:8931", servers],
  ]);
  const local = (address: string): string => own.get(address) ?? elsewhere;
  return (text) =>
    text
      .replaceAll(origins, (_, scheme: string, address: string) => `${scheme}://${local(address)}`)
      .replaceAll(/(?<=")[\d.]+:\d+(?=")/g, (address) => (address.startsWith("0.0.0.0:") ? address : local(address)));
}

/** Writes gateway.toml, and supplies the variables and files that it names. */
function configure(home: Home, config: string, { keys }: StandIns): void {
  home.write("gateway.toml", config);
  const settings = config.replaceAll(/^#.*/gm, "");
  for (const [, name = ""] of settings.matchAll(/\$\{(\w+)\}/g)) home.env[name] ??= secret;
  for (const [, path = ""] of settings.matchAll(/\$\{file:([\w.-]+)\}/g)) home.write(path, `${secret}\n`);
  for (const [, name = ""] of settings.matchAll(/"([\w-]+\.pem)"/g)) {
    home.write(name, keys[name.includes("key") ? "key.pem" : "cert.pem"]);
  }
}

async function checkSample(t: TestContext, { text }: Block, standIns: StandIns): Promise<void> {
  const home = new Home(t);
  configure(home, (await localiser(standIns))(text), standIns);
  if (/^pins = true/m.test(text)) await home.run("portico pin");
  await home.run("portico check");
}

async function runCommands(t: TestContext, block: Block, standIns: StandIns): Promise<void> {
  const [home, localise] = [new Home(t), await localiser(standIns)];
  const server = { url: `http://${standIns.servers}/math` };
  const startsEmpty = block.text.startsWith("portico init");
  if (!startsEmpty) configure(home, localise(`${read("gateway.toml")}\n${block.sample}`), standIns);
  home.write(".mcp.json", JSON.stringify({ mcpServers: { math: server } }));
  home.write(".vscode/mcp.json", JSON.stringify({ servers: { sums: server } }));
  if (/^curl /m.test(block.text)) await home.serve(t, "portico serve");

  for (const { command, comment } of commandsOf(block)) {
    await t.test(command, { skip: notRun.find(([pattern]) => pattern.test(command))?.[1] ?? false }, async (t) => {
      assert.match(command, /^(echo '[^']*' \| )?(portico|curl) /, "add a rule to `notRun`, with its reason");
      if (/^portico (serve|demo)\b/.test(command)) {
        const running = await home.serve(t, command.replace(/^portico demo$/, "$& --any-port"));
        return assert.equal(await running.stop(), 0);
      }
      const output = await home.run(localise(command), Number(/exits with (\d)/.exec(comment)?.[1] ?? 0));
      assert.doesNotMatch(output, /"error":\{/);
      const promised = /^prints ([^;]+)/.exec(comment)?.[1] ?? "";
      assert.ok(output.includes(promised), `${comment}, but the output is:\n${output}`);
      if (command === "portico init") {
        const written = read(join(home.folder, "gateway.toml"));
        home.write("gateway.toml", localise(`${written}\n[admin]\naddress = "127.0.0.1:9464"\n`));
      }
      if (command.endsWith(">> gateway.toml")) await home.run("portico check");
    });
  }
}

test("the manual's samples and commands", async (t) => {
  const standIns = await startStandIns(t);
  for (const page of pages) {
    for (const block of blocksOf(page)) {
      const name = `${page}:${block.line} ${block.language}`;
      await t.test(name, { skip: otherBlocks.get(block.language) ?? false }, async (t) => {
        if (block.language === "toml") await checkSample(t, block, standIns);
        else if (block.language === "sh") await runCommands(t, block, standIns);
        else if (block.language === "json") JSON.parse(block.text);
        else assert.fail("give the block a language that this test knows");
      });
    }
  }
});
