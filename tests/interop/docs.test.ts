// The manual, tried: its samples are checked, its commands are run, and its links lead somewhere.
//
// A block of commands runs in a folder of its own, on the shipped gateway.toml and the sample before it in its section.
// A command's comment may say `prints TEXT` and `exits with N`.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { describe, it, test, type TestContext } from "node:test";
import { makeKeyPair, type KeyPair } from "./support/certificates.ts";
import { scratchFolder } from "./support/folder.ts";
import { listen } from "./support/listener.ts";
import { freePort, until } from "./support/processes.ts";
import { binary, inRepository } from "./support/programs.ts";

const root = inRepository(".");
const read = (path: string): string => readFileSync(resolve(root, path), "utf8");
const inDocs = readdirSync(join(root, "docs")).filter((name) => name.endsWith(".md"));
const pages = ["README.md", "CHANGELOG.md", ...inDocs.map((name) => `docs/${name}`)];

/** Every command that is not run here, and why. */
const notRun: [RegExp, string][] = [
  [/^(\w+=\S+ )*cargo /, "it builds for minutes; the binary under test stands for its product"],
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
const fence = /^ *```(\w*)\n([^]*?)^ *```$/gm;
const origins = /\b(https?|rediss?):\/\/(?:[^\s/"'@]*@)?([^\s/"']+)/g;

interface Block {
  language: string;
  text: string;
  line: number;
  /** The last `toml` block before this one in its section. */
  sample: string;
}

function blocksOf(page: string): Block[] {
  const source = read(page);
  const blocks: Block[] = [];
  let [sample, end] = ["", 0];
  for (const { 0: whole, 1: language = "", 2: text = "", index } of source.matchAll(fence)) {
    if (/^#+ /m.test(source.slice(end, index))) sample = "";
    blocks.push({ language, text, line: source.slice(0, index).split("\n").length, sample });
    if (language === "toml") sample = text;
    end = index + whole.length;
  }
  return blocks;
}

function commandsOf({ text }: Block): { command: string; comment: string }[] {
  const lines = text.replaceAll(/\\\n\s*/g, "").split("\n");
  return lines
    .map((line) => line.trim().split(/(?:^|\s+)# /))
    .map(([command = "", comment = ""]) => ({ command, comment }))
    .filter(({ command }) => command !== "");
}

/** A new user's home, with `portico` on the path and nothing of this process's environment. */
class Home {
  readonly folder: string;
  readonly env: Record<string, string>;

  constructor(t: TestContext) {
    this.folder = scratchFolder(t);
    this.env = { HOME: this.folder, PATH: `${join(this.folder, "bin")}:${process.env.PATH}` };
    mkdirSync(join(this.folder, "bin"));
    symlinkSync(resolve(binary), join(this.folder, "bin/portico"));
    this.write(".curlrc", "silent\nshow-error\nfail-with-body\nmax-time = 20\n");
  }

  write(name: string, content: string): void {
    mkdirSync(dirname(join(this.folder, name)), { recursive: true });
    writeFileSync(join(this.folder, name), content);
  }

  start(command: string): { output: () => string; ended: Promise<unknown>; stop: () => Promise<unknown> } {
    const options = { cwd: this.folder, env: this.env, timeout: 120_000 };
    const child = spawn("bash", ["--norc", "-euo", "pipefail", "-c", command], options);
    let output = "";
    child.stdin.end();
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk: Buffer) => (output += String(chunk)));
    const ended = once(child, "close").then(() => child.exitCode);
    return { output: () => output, ended, stop: () => (child.kill("SIGTERM") ? ended : Promise.resolve(child.exitCode)) };
  }

  async run(command: string, code = 0): Promise<string> {
    const running = this.start(command);
    assert.equal(await running.ended, code, `${command}\n${running.output()}`);
    return running.output();
  }

  /** Starts a command that serves until it is stopped, and waits until it says that it is ready. */
  async serve(t: TestContext, command: string): Promise<ReturnType<Home["start"]>> {
    const running = this.start(`exec ${command}`);
    t.after(running.stop);
    const isReady = (): boolean => /"message":"ready"|Press Ctrl-C/.test(running.output());
    await until(isReady, () => `${command}:\n${running.output()}`, 20);
    return running;
  }
}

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
      assert.ok(output.includes(/^prints ([^;]+)/.exec(comment)?.[1] ?? ""), `${comment}, but the output is:\n${output}`);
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

test("the manual names every subcommand and metric", async (t) => {
  const help = await new Home(t).run("portico --help");
  const subcommands = help.match(/(?<=^ {2})[a-z]+(?= {2})/gm)?.filter((name) => name !== "help") ?? [];
  const declared = /(?:gauges?|counters|histograms|opts)\(\s*"(\w+)"/g;
  const metrics = [...read("src/observe/metrics.rs").matchAll(declared)].map(([, name]) => `portico_${name}`);
  const documented = read("docs/operations.md").match(/(?<=^\| `)portico_\w+/gm) ?? [];
  assert.ok(subcommands.includes("serve"));
  for (const name of subcommands) assert.match(read("docs/commands.md"), new RegExp(`^\\| \\[?\`${name}\``, "m"));
  assert.deepEqual(documented.toSorted(), metrics.toSorted());
});

describe("relative links", () => {
  const prose = (path: string): string => read(path).replaceAll(fence, "");
  const anchorOf = (heading: string): string => heading.toLowerCase().replaceAll(/[^\w -]/g, "").replaceAll(" ", "-");
  const leadsSomewhere = (page: string, link: string): boolean => {
    const [path, anchor] = link.split("#");
    const target = path ? join(root, dirname(page), path) : join(root, page);
    if (!existsSync(target) || anchor === undefined) return existsSync(target);
    return (prose(target).match(/(?<=^#+ ).*/gm) ?? []).map(anchorOf).includes(anchor);
  };
  for (const page of pages) {
    it(page, () => {
      const links = prose(page).match(/(?<=\]\()(?!https?:)[^)\s]+/g) ?? [];
      assert.deepEqual(links.filter((link) => !leadsSomewhere(page, link)), []);
    });
  }
  it("lead from the README to every page", () => {
    assert.deepEqual(inDocs.filter((name) => !read("README.md").includes(`](docs/${name})`)), []);
  });
});
