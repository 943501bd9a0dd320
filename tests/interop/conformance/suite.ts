// Runs the official conformance suite and reads what it found.
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { makeFolder, removeFolder } from "../support/folder.ts";
import { start } from "../support/processes.ts";
import { node, published } from "../support/programs.ts";

const script = published("conformance");

export type Revision = "2026-07-28" | "2025-11-25";

export interface Check {
  id: string;
  status: "SUCCESS" | "INFO" | "SKIPPED" | "WARNING" | "FAILURE";
  errorMessage?: string;
  details?: unknown;
}

/** The server scenarios that the suite runs for `revision`, from its own requirements file. */
export function scenariosOf(revision: Revision): { scored: string[]; unscored: string[] } {
  const file = readFileSync(join(script, "../../requirements", `${revision}.yaml`), "utf8");
  const section = /^server:\n((?: {2}- .+\n)+)/m.exec(file)?.[1] ?? "";
  return {
    scored: section.match(/(?<=- )\S+/g) ?? [],
    unscored: file.match(/(?<=- scenario: )\S+(?=\n +leg: server)/g) ?? [],
  };
}

/** Runs all of those scenarios against `url` and returns the checks of each. */
export async function runSuite(revision: Revision, url: string): Promise<Map<string, Check[]>> {
  const folder = makeFolder();
  try {
    const options = ["--url", url, "--requirements", revision, "--output-dir", folder];
    const suite = start(node, [script, "server", ...options]);
    await once(suite.child, "close");
    await suite.stop();
    // The exit code covers scored failures only, so the verdict comes from the files.
    const results = new Map<string, Check[]>();
    for (const file of readdirSync(folder, { recursive: true, encoding: "utf8" })) {
      const scenario = /^server-(.+)-\d{4}-\d\d-\d\dT.+checks\.json$/.exec(file)?.[1];
      if (scenario) results.set(scenario, JSON.parse(readFileSync(join(folder, file), "utf8")) as Check[]);
    }
    if (results.size === 0) throw new Error(`the suite wrote no results:\n${suite.output()}`);
    return results;
  } finally {
    removeFolder(folder);
  }
}
