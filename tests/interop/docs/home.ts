// Runs shell commands as a new user would.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { scratchFolder } from "../support/folder.ts";
import { until } from "../support/processes.ts";
import { binary } from "../support/programs.ts";

/** A new user's home, with `portico` on the path and nothing of this process's environment. */
export class Home {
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
    const stop = () => (child.kill("SIGTERM") ? ended : Promise.resolve(child.exitCode));
    return { output: () => output, ended, stop };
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
