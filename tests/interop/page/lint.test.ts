// The page's JavaScript has the browser's globals and lies outside this folder, so it is checked on its own.
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { run } from "../support/processes.ts";
import { node } from "../support/programs.ts";
import { inInterop, inRepository } from "../support/repository.ts";

const page = inRepository("src/admin/page");

/** Throws unless the program is content. */
const check = (program: string, ...args: string[]): string => run(node, [inInterop(program), ...args], { cwd: page });

test("the page's scripts pass strict tsc", () => {
  check("node_modules/typescript/bin/tsc", "--project", inInterop("page/lint"));
});

test("the page's scripts pass eslint", () => {
  const scripts = readdirSync(page).filter((name) => name.endsWith(".js"));
  const config = inInterop("page/lint/eslint.config.js");
  check("node_modules/eslint/bin/eslint.js", "--config", config, "--max-warnings", "0", ...scripts);
});
