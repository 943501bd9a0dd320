// The checks for server-filesystem, whose effects can be seen on disk.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { until } from "../support/processes.ts";
import { assertHas, needsGateway, textOf, type Check, type Pair } from "./pair.ts";

const newPath = (pair: Pair): string => join(fileURLToPath(pair.driver.root), `${randomUUID()}.txt`);

export const filesystemChecks: Check[] = [
  {
    name: "list",
    async run(pair) {
      assertHas(await pair.list("tools"), "read_text_file", "write_file", "list_directory", "search_files");
    },
  },
  {
    name: "call that writes",
    async run(pair) {
      const path = newPath(pair);
      await pair.call("write_file", { path, content: "żółw 🐢\n" });
      assert.equal(await readFile(path, "utf8"), "żółw 🐢\n");
    },
  },
  {
    name: "call that reads a long file",
    async run(pair) {
      const path = newPath(pair);
      const content = "turtle 🐢\n".repeat(30_000);
      await writeFile(path, content);
      assert.ok((await pair.text("read_text_file", { path })) === content, "the file came back changed");
    },
  },
  {
    // The server asks once, right after the handshake and outside any call, and narrows its reach to the answer.
    name: "roots",
    skip: ({ gateway }) => gateway && "the gateway keeps roots from a stdio server by default",
    async run(pair) {
      let allowed = "";
      const narrowed = async (): Promise<boolean> => {
        allowed = await pair.text("list_allowed_directories");
        return allowed === `Allowed directories:\n${fileURLToPath(pair.driver.root)}`;
      };
      await until(narrowed, () => `the client's root to be the only folder in ${JSON.stringify(allowed)}`, 2);
    },
  },
  {
    // It would as gladly widen its reach, so by default a remote client is not heard. See roots.test.ts.
    name: "roots do not replace the operator's folders",
    skip: needsGateway,
    async run(pair) {
      for (let call = 0; call < 3; call++) assertHas(await pair.text("list_allowed_directories"), "unoffered-");
    },
  },
  {
    name: "tool error",
    async run(pair) {
      const result = await pair.attempt("read_text_file", { path: newPath(pair) });
      assert.equal(result.isError, true);
      assertHas(textOf(result), "ENOENT");
    },
  },
];
