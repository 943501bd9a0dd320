// A Valkey that keeps nothing on disk.
import assert from "node:assert/strict";
import { connect } from "node:net";
import type { KeyPair } from "../../support/certificates.ts";
import { freePort, kill, listening, run, type Running } from "../../support/processes.ts";
import { writeInPlace } from "../../support/volume.ts";
import { eventually, type Rig } from "./rig.ts";

export class Valkey {
  readonly #rig: Rig;
  readonly #port: number;
  readonly #pair: KeyPair | undefined;
  #running!: Running;

  private constructor(rig: Rig, port: number, pair?: KeyPair) {
    [this.#rig, this.#port, this.#pair] = [rig, port, pair];
  }

  /** With a `pair`, it speaks only TLS. */
  static async start(rig: Rig, pair?: KeyPair): Promise<Valkey> {
    const valkey = new Valkey(rig, await freePort(), pair);
    await valkey.restart();
    return valkey;
  }

  table(secrets = ["the first secret of the fleet"]): string {
    const url = `${this.#pair ? "rediss" : "redis"}://127.0.0.1:${this.#port}`;
    return `[fleet]\nurl = "${url}"\nsecrets = ${JSON.stringify(secrets)}\n`;
  }

  async restart(): Promise<void> {
    const folder = this.#rig.newFolder();
    writeInPlace(folder, this.#pair ?? {});
    const listen = this.#pair
      ? `--port 0 --tls-port ${this.#port} --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no`
      : `--port ${this.#port}`;
    const args = ["--bind", "127.0.0.1", "--save", "", "--dir", folder, ...listen.split(" ")];
    this.#running = this.#rig.start("valkey-server", args);
    await listening(this.#port, this.#running);
  }

  kill(): Promise<void> {
    return kill(this.#running);
  }

  /** As when it is out of memory, or has been demoted: it answers, but takes no writes. */
  setWritable(isWritable: boolean): void {
    this.command("config", "set", "maxmemory", isWritable ? "0" : "1");
  }

  command(...words: string[]): string {
    return run("valkey-cli", ["-p", String(this.#port), ...words]).trim();
  }

  /** Runs Lua with `key` set to each key that matches, and `index` to its place among them. */
  forEachKey(pattern: string, lua: string): void {
    const script = `for index, key in ipairs(redis.call('KEYS', ARGV[1])) do ${lua} end`;
    assert.equal(this.command("eval", script, "0", pattern), "");
  }

  /** How often a command has been run. */
  calls(command: string): number {
    return Number(new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(this.command("info", "commandstats"))?.[1] ?? 0);
  }

  /** Sends the message that `cause` brings to all replicas `times` more, at once. */
  async multiply(cause: () => Promise<void>, times: number): Promise<void> {
    const socket = connect(this.#port, "127.0.0.1").setEncoding("latin1");
    let heard = "";
    socket.on("data", (text: string) => (heard += text)).write("SUBSCRIBE portico:all\r\n");
    await eventually("the subscription", () => heard.endsWith(":1\r\n"));
    await cause();
    const message = (): string | undefined => /message\r\n\$11\r\nportico:all\r\n\$\d+\r\n(.+)\r\n$/s.exec(heard)?.[1];
    await eventually("the message", () => message() !== undefined);
    socket.destroy();
    const script = `for _ = 1, ${times} do redis.call('PUBLISH', 'portico:all', ARGV[1]) end`;
    run("valkey-cli", ["-p", String(this.#port), "-x", "eval", script, "0"], { input: Buffer.from(message()!, "latin1") });
  }

  freeze(): void {
    this.#running.child.kill("SIGSTOP");
  }

  thaw(): void {
    this.#running.child.kill("SIGCONT");
  }
}
