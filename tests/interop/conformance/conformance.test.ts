// The official conformance suite through Portico: each revision against an upstream of each era.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import type { Era } from "../clients/driver.ts";
import { startGateway, type Gateway } from "../support/gateway.ts";
import type { Fixture } from "./fixture/http.ts";
import { startSessionFixture } from "./fixture/session/server.ts";
import { startStatelessFixture } from "./fixture/stateless/server.ts";
import { shortfalls, type Shortfall } from "./shortfalls.ts";
import { runSuite, scenariosOf, type Check, type Revision } from "./suite.ts";

const fixtures = { stateless: startStatelessFixture, session: startSessionFixture };

const revisions = [
  { revision: "2026-07-28", era: "stateless", scored: 37, unscored: 13 },
  { revision: "2025-11-25", era: "session", scored: 30, unscored: 3 },
] as const;

const unjudged = new Map([
  ["server-sse-polling", "it is unscored, and about resumable response streams, which the fixture does not offer"],
]);

/** The suite adds this check to any scenario, so it does not show that the scenario tested anything. */
const schemaCheck = "wire-schema-valid";

/** A warning or a skipped check counts against a scenario here, though the suite itself lets both pass. */
function judge(checks: Check[], known: Shortfall | undefined): void {
  const short = checks.filter(({ status }) => status !== "SUCCESS" && status !== "INFO");
  const found = new Set(short.map(({ id, status }) => `${id}: ${status}`));
  const expected = new Set(Object.entries(known?.checks ?? {}).map(([id, status]) => `${id}: ${status}`));
  const report = short.map(({ id, status, errorMessage, details }) =>
    JSON.stringify({ id, status, errorMessage, details }),
  );
  assert.deepEqual(found, expected, [`expected to fall short: [${[...expected].join(", ")}]`, ...report].join("\n"));
  const tested = checks.some(({ id, status }) => status === "SUCCESS" && id !== schemaCheck);
  assert.ok(tested || known, "the scenario checked nothing");
}

function conformance(revision: Revision, upstream: Era, route: "direct" | "portico"): void {
  const { scored, unscored } = scenariosOf(revision);
  const scenarios = [...scored, ...unscored];
  const known = shortfalls.filter((entry) => entry.revision === revision && entry.upstreams.includes(upstream));
  let fixture: Fixture | undefined;
  let gateway: Gateway | undefined;
  let results: Map<string, Check[]>;

  before(async () => {
    fixture = await fixtures[upstream]();
    if (route === "portico") gateway = await startGateway(`[upstreams.fixture]\nurl = "${fixture.url}"\nprefix = ""`);
    results = await runSuite(revision, (gateway ?? fixture).url);
  });

  after(async () => {
    await gateway?.stop();
    await fixture?.stop();
  });

  it("runs every scenario", () => {
    assert.deepEqual([...results.keys()].sort(), scenarios.toSorted());
    for (const { scenario } of known) assert.ok(results.has(scenario), `${scenario} is listed but does not exist`);
  });

  for (const scenario of scenarios) {
    const shortfall = known.find((entry) => entry.scenario === scenario);
    const name = shortfall ? `${scenario} falls short as listed` : scenario;
    it(name, { skip: unjudged.get(scenario) }, () => judge(results.get(scenario) ?? [], shortfall));
  }
}

for (const { revision, era, scored, unscored } of revisions) {
  describe(`conformance to ${revision}`, () => {
    it(`has ${scored} scored scenarios and ${unscored} unscored`, () => {
      const listed = scenariosOf(revision);
      assert.deepEqual([listed.scored.length, listed.unscored.length], [scored, unscored]);
    });

    // The control: a scenario that fails here is the fixture's fault and not Portico's.
    describe(`the ${era} fixture alone`, () => conformance(revision, era, "direct"));
    describe("through Portico to the stateless fixture", () => conformance(revision, "stateless", "portico"));
    describe("through Portico to the session fixture", () => conformance(revision, "session", "portico"));
  });
}
