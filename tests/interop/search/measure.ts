// Measures tool search on the tools of real servers behind the gateway: recall at 5 and bytes of context saved.
//
//   node tests/interop/search/measure.ts [--save TOOLS.json] [tuning] [held-out]
//
// It needs Node 22, npm, Python 3.11, a built gateway (or PORTICO_BIN), and Linux with `unshare` and `ip`.
// The servers are installed under target/ and run in a network namespace that has only loopback.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { makeFolder, removeFolder } from "../support/folder.ts";
import { startGateway } from "../support/gateway.ts";
import { until } from "../support/processes.ts";
import { node } from "../support/programs.ts";
import { inRepository } from "../support/repository.ts";

interface Server {
  registry: "npm" | "pypi";
  packages: string[];
  command: [string, ...string[]];
  env?: Record<string, string>;
}

interface QuerySet {
  labels: string;
  /** For each query, the tools of which any one meets the need. */
  queries: Record<string, string[]>;
}

const read = (name: string): unknown => JSON.parse(readFileSync(join(import.meta.dirname, `${name}.json`), "utf8"));
const bytes = (value: unknown): number => Buffer.byteLength(JSON.stringify(value));
const percent = (part: number, whole: number): string => `${((100 * part) / whole).toFixed(1)}%`;
const run = (program: string, ...args: string[]): void => void execFileSync(program, args, { stdio: ["ignore", 2, 2] });

const servers = read("servers") as Record<string, Server>;
const { values: options, positionals } = parseArgs({
  options: { save: { type: "string" }, isolated: { type: "boolean" } },
  allowPositionals: true,
});
const sets = positionals.length > 0 || options.save ? positionals : ["tuning", "held-out"];

/** Installs a server unless it is there, and returns its command. npm's share a folder; PyPI's have one each. */
function install({ registry, packages, command: [program, ...args] }: Server): string[] {
  const fromNpm = Object.values(servers).flatMap((server) => (server.registry === "npm" ? server.packages : []));
  const pins = registry === "npm" ? fromNpm : packages;
  const digest = createHash("sha256").update(pins.join(" ")).digest("hex").slice(0, 12);
  const folder = inRepository(`target/search-servers/${digest}`);
  const done = join(folder, ".installed");
  if (!existsSync(done)) {
    mkdirSync(folder, { recursive: true });
    if (registry === "npm") {
      const flags = ["--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--no-fund"];
      run("npm", "install", "--prefix", folder, ...flags, ...pins);
    } else {
      run("python3", "-m", "venv", "--clear", folder);
      run(join(folder, "bin/pip"), "install", "--quiet", "--disable-pip-version-check", "--no-compile", ...pins);
    }
    writeFileSync(done, "");
  }
  return registry === "npm"
    ? [node, join(folder, "node_modules/.bin", program), ...args]
    : [join(folder, "bin", program), ...args];
}

function upstream(name: string, server: Server, home: string): string {
  const env = Object.entries({ ...server.env, HOME: home }).map(([key, value]) => `${key} = ${JSON.stringify(value)}`);
  return [
    `[upstreams.${name}]`,
    `command = ${JSON.stringify(install(server))}`,
    `cwd = ${JSON.stringify(home)}`,
    `env = { ${env.join(", ")} }`,
    'timeouts = { list = "5m" }',
  ].join("\n");
}

async function connect(url: string): Promise<Client> {
  const client = new Client({ name: "measure", version: "1" }, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  return client;
}

/** The whole list, once every server is in it. */
async function listAll(url: string, log: () => string): Promise<{ name: string }[]> {
  let tools: { name: string }[] = [];
  const missing = (): string[] =>
    Object.keys(servers).filter((server) => !tools.some(({ name }) => name.startsWith(`${server}_`)));
  const isWhole = async (): Promise<boolean> => {
    const client = await connect(url);
    ({ tools } = await client.listTools(undefined, { timeout: 300_000 }));
    await client.close();
    return missing().length === 0;
  };
  await until(isWhole, () => `the tools of ${missing().join(", ")}:\n${log()}`, 180);
  return tools;
}

async function report(set: string, view: Client, tools: { name: string }[]): Promise<void> {
  const { labels, queries } = read(set) as QuerySet;
  const unknown = Object.values(queries)
    .flat()
    .filter((label) => !tools.some(({ name }) => name === label));
  if (unknown.length > 0) throw new Error(`${set} names tools that no server lists: ${unknown.join(", ")}`);

  const listBytes = bytes((await view.listTools()).tools);
  const ranks: number[] = [];
  const sizes: number[] = [];
  console.log(`\n${set}, ${labels}`);
  for (const [query, acceptable] of Object.entries(queries)) {
    const result = await view.callTool({ name: "search_tools", arguments: { query, limit: 5 } });
    const text = result.content.find((block) => block.type === "text")?.text;
    if (result.isError || text === undefined) throw new Error(`"${query}" failed: ${JSON.stringify(result)}`);
    const found = (JSON.parse(text) as { tools: { name: string }[] }).tools.map(({ name }) => name);
    const rank = found.findIndex((name) => acceptable.includes(name));
    if (rank < 0) console.log(`  missed "${query}": wanted ${acceptable.join(" or ")}; got ${found.join(", ")}`);
    ranks.push(rank);
    sizes.push(listBytes + Buffer.byteLength(text));
  }
  for (const limit of [1, 5]) {
    const hits = ranks.filter((rank) => rank >= 0 && rank < limit).length;
    console.log(`  recall at ${limit}: ${hits} of ${ranks.length}, ${percent(hits, ranks.length)}`);
  }
  const whole = bytes(tools);
  const mean = Math.round(sizes.reduce((sum, size) => sum + size, 0) / sizes.length);
  console.log(`  the view's list (${listBytes} bytes) and one result: mean ${mean} bytes, most ${Math.max(...sizes)}`);
  console.log(`  saved: mean ${whole - mean} bytes, ${percent(whole - mean, whole)}`);
}

async function measure(home: string): Promise<void> {
  const upstreams = Object.entries(servers).map(([name, server]) => upstream(name, server, home));
  const gateway = await startGateway([...upstreams, sets.length > 0 ? "[views.all]\nsearch = true" : ""].join("\n"));
  try {
    const tools = await listAll(gateway.url, gateway.output);
    console.log(`${upstreams.length} servers, ${tools.length} tools, ${bytes(tools)} bytes in tools/list`);
    if (options.save) writeFileSync(options.save, JSON.stringify(tools));
    for (const set of sets) {
      const view = await connect(`${gateway.url}/all`);
      await report(set, view, tools).finally(() => view.close());
    }
  } finally {
    await gateway.stop();
  }
}

if (options.isolated) {
  if (Object.keys(networkInterfaces()).length > 0) throw new Error("--isolated is for a new network namespace");
  run("ip", "link", "set", "lo", "up");
  const home = makeFolder();
  await measure(home).finally(() => removeFolder(home));
} else {
  Object.values(servers).forEach(install);
  const again = [node, import.meta.filename, "--isolated", ...process.argv.slice(2)];
  const { status, error } = spawnSync("unshare", ["--map-root-user", "--net", ...again], { stdio: "inherit" });
  if (error) throw error;
  process.exitCode = status ?? 1;
}
