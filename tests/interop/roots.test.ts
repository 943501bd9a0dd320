// server-filesystem asks for roots as it starts, and then serves those folders in place of its own.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { Driver, typescript2 } from "./matrix/clients.ts";
import { Pair } from "./matrix/pair.ts";
import { lineups } from "./matrix/servers.ts";
import { scratchFolder } from "./support/folder.ts";
import { startGateway } from "./support/gateway.ts";
import { until } from "./support/processes.ts";
import { node, published } from "./support/programs.ts";

const server = lineups.flat().find(({ name }) => name === "filesystem");
assert.ok(server);

for (const client of typescript2) {
  test(`${client.name} reaches a folder of its own choice only where the operator allows it`, async (t) => {
    const [given, wanted] = [scratchFolder(t), scratchFolder(t)];
    const command = `command = ${JSON.stringify([node, published("server-filesystem"), given])}`;
    const gateway = await startGateway(`[upstreams.usual]\n${command}\n[upstreams.open]\n${command}\nroots = "always"`);
    const driver = new Driver(client, { url: gateway.url, root: pathToFileURL(wanted).href });
    t.after(() => driver.close().finally(gateway.stop));
    const allowed = (prefix: string): Promise<string> =>
      new Pair(driver, server, prefix).text("list_allowed_directories");

    await allowed("usual_");
    await until(
      async () => (await allowed("open_")) === `Allowed directories:\n${wanted}`,
      () => "the client's root",
    );
    await sleep(200);
    assert.equal(await allowed("usual_"), `Allowed directories:\n${given}`);
  });
}
