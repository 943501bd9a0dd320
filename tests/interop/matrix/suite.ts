// Every client against every server, through whatever stands in front of them.
import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import type { Address } from "../clients/driver.ts";
import { scratchFolder } from "../support/folder.ts";
import { countRequests } from "../support/metrics.ts";
import { until } from "../support/processes.ts";
import { VERSIONS } from "../support/protocol.ts";
import { clients, Driver } from "./clients.ts";
import { fixtureChecks, interview } from "./fixture.ts";
import { Pair } from "./pair.ts";
import { lineups, type Server } from "./servers.ts";

/** One gateway, or several behind a load balancer. */
interface Front {
  url: string;
  caFile?: string;
  /** The origin of each replica's admin address. */
  admins: string[];
  stop: () => Promise<unknown>;
}

// JSON strings and arrays are valid TOML.
const upstreamTable = (name: string, address: Address): string =>
  [`[upstreams.${name}]`, ...Object.entries(address).map(([key, value]) => `${key} = ${JSON.stringify(value)}`)].join(
    "\n",
  );

const throughGateway = (driver: Driver, server: Server): Pair => new Pair(driver, server, `${server.name}_`);

export async function assertEra(driver: Driver): Promise<void> {
  assert.equal((await driver.greeting).protocolVersion, VERSIONS[driver.client.era]);
}

export async function runChecks(t: TestContext, driver: Driver, server: Server, gateway: boolean): Promise<void> {
  for (const { name, skip, run } of server.checks) {
    const options = { skip: skip?.({ clientEra: driver.client.era, gateway }) };
    await t.test(name, options, () => run(gateway ? throughGateway(driver, server) : new Pair(driver, server, "")));
  }
}

async function assertLane(front: Front, pair: Pair): Promise<void> {
  const { era } = pair.driver.client;
  const streams = era === "stateless" && pair.server.era === "stateless" && pair.server.transport === "http";
  const labels = { method: "tools/call", upstream: pair.server.name, era };
  const lane = streams ? "splice" : "checked";
  const inLane = (): Promise<number> => countRequests(front.admins, { ...labels, lane });
  const before = await inLane();
  await pair.call(...pair.server.plainCall);
  await until(
    async () => (await inLane()) > before,
    () => `the call to be counted in the ${lane} lane`,
    5,
  );
  const others = await countRequests(front.admins, { ...labels, lane: streams ? "checked" : "splice" });
  assert.equal(others, 0, `some calls left the ${lane} lane`);
}

async function runLineup(t: TestContext, lineup: Server[], startFront: (tables: string) => Promise<Front>) {
  const folder = scratchFolder(t);
  const tables = await Promise.all(
    lineup.map(async (server) => {
      const { address, stop } = await server.start(folder);
      t.after(stop);
      return upstreamTable(server.name, address);
    }),
  );
  const front = await startFront(tables.join("\n"));
  const target = { url: front.url, caFile: front.caFile, root: pathToFileURL(folder).href };
  const drivers: Driver[] = [];
  try {
    for (const client of clients) {
      await t.test(client.name, async (t) => {
        const driver = new Driver(client, target);
        drivers.push(driver);
        await assertEra(driver);
        for (const server of lineup) {
          await t.test(server.name, async (t) => {
            await runChecks(t, driver, server, true);
            await t.test("lane", () => assertLane(front, throughGateway(driver, server)));
          });
        }
      });
    }
    for (const server of lineup.filter(({ checks }) => checks === fixtureChecks)) {
      await t.test(`all clients at once get their own questions from ${server.name}`, async () => {
        await Promise.all(drivers.map((driver) => interview(throughGateway(driver, server))));
      });
    }
  } finally {
    await Promise.all(drivers.map((driver) => driver.close())).finally(front.stop);
  }
}

/** Declares the tests. `startFront` gets the `[upstreams.*]` tables, which hold nothing but addresses. */
export function testMatrix(startFront: (tables: string) => Promise<Front>): void {
  for (const lineup of lineups) {
    test(`in front of ${lineup.map(({ name }) => name).join(", ")}`, (t) => runLineup(t, lineup, startFront));
  }
}
