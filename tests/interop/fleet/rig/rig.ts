// A scratch folder and the processes that use it, taken down last first.
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { makeFolder, removeFolder } from "../../support/folder.ts";
import { kill, start, until, type Running } from "../../support/processes.ts";
import { Journal } from "../mock/journal.ts";

/** Waits for a condition that should hold within moments, with room for a busy machine. */
export const eventually = (what: string, check: () => boolean | Promise<boolean>): Promise<void> =>
  until(check, () => what, 20);

/** Repeats `assertion` until it passes, and fails as it last did. */
export async function settles(assertion: () => unknown, seconds = 20): Promise<void> {
  let last: unknown;
  const passes = async (): Promise<boolean> => {
    try {
      await assertion();
      return true;
    } catch (error) {
      last = error;
      return false;
    }
  };
  await until(passes, () => `this to pass: ${String(last)}`, seconds);
}

export class Rig {
  readonly #folder = makeFolder();
  readonly #cleanups: (() => unknown)[] = [];
  readonly journal = new Journal(this.#folder);

  /** Without a test, whoever made it calls `stop`. */
  constructor(t?: TestContext) {
    t?.after(() => this.stop());
  }

  newFolder(): string {
    return mkdtempSync(join(this.#folder, "part-"));
  }

  start(program: string, args: string[], end: (running: Running) => Promise<unknown> = kill): Running {
    const running = start(program, args);
    this.defer(() => end(running));
    return running;
  }

  defer(cleanup: () => unknown): void {
    this.#cleanups.unshift(cleanup);
  }

  async stop(): Promise<void> {
    for (const cleanup of this.#cleanups.splice(0)) await cleanup();
    removeFolder(this.#folder);
  }
}

// `start` adds a listener for each process.
process.setMaxListeners(0);
