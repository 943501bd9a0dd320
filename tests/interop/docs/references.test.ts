// The manual leaves out no subcommand or metric, and its links lead somewhere.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, it, test } from "node:test";
import { run } from "../support/processes.ts";
import { binary } from "../support/programs.ts";
import { inRepository, read } from "../support/repository.ts";
import { inDocs, pages, prose } from "./pages.ts";

test("the manual names every subcommand and metric", () => {
  const help = run(binary, ["--help"]);
  const subcommands = help.match(/(?<=^ {2})[a-z]+(?= {2})/gm)?.filter((name) => name !== "help") ?? [];
  const declared = /(?:gauges?|counters|histograms|opts)\(\s*"(\w+)"/g;
  const metrics = [...read("src/observe/metrics.rs").matchAll(declared)].map(([, name]) => `portico_${name}`);
  const documented = read("docs/operations.md").match(/(?<=^\| `)portico_\w+/gm) ?? [];
  assert.ok(subcommands.includes("serve"));
  for (const name of subcommands) assert.match(read("docs/commands.md"), new RegExp(`^\\| \\[?\`${name}\``, "m"));
  assert.deepEqual(documented.toSorted(), metrics.toSorted());
});

describe("relative links", () => {
  const anchorOf = (heading: string): string => heading.toLowerCase().replaceAll(/[^\w -]/g, "").replaceAll(" ", "-");
  const leadsSomewhere = (page: string, link: string): boolean => {
    const [path, anchor] = link.split("#");
    const target = inRepository(path ? join(dirname(page), path) : page);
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
