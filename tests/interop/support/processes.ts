// Starts and stops the programs that a test needs, all on loopback.
import { spawn, spawnSync, type ChildProcess, type SpawnSyncOptions } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

export interface Running {
  child: ChildProcess;
  /** Everything written to stdout and stderr so far. */
  output: () => string;
  /** Sends SIGTERM and resolves with the exit code. */
  stop: () => Promise<number | null>;
}

/** Below the ports that the kernel gives to outgoing connections, one of which could take it before its server does. */
let lastPort = randomInt(20_000, 31_000);

export async function freePort(): Promise<number> {
  const port = ++lastPort;
  const server = createServer().listen(port, "127.0.0.1");
  try {
    await once(server, "listening");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") return freePort();
    throw error;
  }
  await new Promise((resolve) => server.close(resolve));
  return port;
}

export function start(command: string, args: string[], env: Record<string, string> = {}): Running {
  const child = spawn(command, args, { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk: Buffer) => (output += chunk.toString()));
  }
  const exited = new Promise<number | null>((resolve) => {
    child.once("exit", resolve);
    child.once("error", (error) => {
      output += String(error);
      resolve(null);
    });
  });
  const force = (): void => void child.kill("SIGKILL");
  process.once("exit", force);
  const stop = async (): Promise<number | null> => {
    child.kill("SIGTERM");
    const timer = setTimeout(force, 30_000);
    const code = await exited;
    clearTimeout(timer);
    process.off("exit", force);
    return code;
  };
  return { child, output: () => output, stop };
}

export async function kill(running: Running): Promise<void> {
  running.child.kill("SIGKILL");
  await running.stop();
}

export const hasExited = ({ child }: Running): boolean => child.exitCode !== null || child.signalCode !== null;

/** Runs a program to its end and gives its stdout. A failure throws all that it wrote. */
export function run(program: string, args: string[], options: SpawnSyncOptions = {}): string {
  const { status, error, stdout, stderr } = spawnSync(program, args, { ...options, encoding: "utf8" });
  if (status !== 0) throw error ?? new Error(`${program} failed:\n${stdout}${stderr}`);
  return stdout;
}

/** Polls until `check` holds. `describe` names what was awaited if it never does. */
export async function until(
  check: () => boolean | Promise<boolean>,
  describe: () => string,
  seconds = 60,
): Promise<void> {
  const deadline = Date.now() + seconds * 1000;
  while (!(await check())) {
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${describe()}`);
    await sleep(50);
  }
}

export async function listening(port: number, running: Running): Promise<void> {
  const accepts = (): Promise<boolean> =>
    new Promise((resolve) => {
      const socket = connect(port, "127.0.0.1");
      socket.once("connect", () => {
        socket.destroy();
        resolve(true);
      });
      socket.once("error", () => resolve(false));
    });
  await until(accepts, () => `port ${port}:\n${running.output()}`);
}
