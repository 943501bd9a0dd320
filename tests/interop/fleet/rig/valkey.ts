// A Valkey that keeps nothing on disk.
import type { KeyPair } from "../../support/certificates.ts";
import { freePort, kill, listening, run, type Running } from "../../support/processes.ts";
import { writeInPlace } from "../../support/volume.ts";
import type { Rig } from "./rig.ts";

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
    run("valkey-cli", ["-p", String(this.#port), "config", "set", "maxmemory", isWritable ? "0" : "1"]);
  }

  freeze(): void {
    this.#running.child.kill("SIGSTOP");
  }

  thaw(): void {
    this.#running.child.kill("SIGCONT");
  }
}
