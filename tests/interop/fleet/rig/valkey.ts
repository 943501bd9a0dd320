// A Valkey that keeps nothing on disk.
import { freePort, kill, listening, run, type Running } from "../../support/processes.ts";
import type { Rig } from "./rig.ts";

export class Valkey {
  readonly #rig: Rig;
  readonly #port: number;
  #running!: Running;

  private constructor(rig: Rig, port: number) {
    [this.#rig, this.#port] = [rig, port];
  }

  static async start(rig: Rig): Promise<Valkey> {
    const valkey = new Valkey(rig, await freePort());
    await valkey.restart();
    return valkey;
  }

  table(secrets = ["the first secret of the fleet"]): string {
    return `[fleet]\nurl = "redis://127.0.0.1:${this.#port}"\nsecrets = ${JSON.stringify(secrets)}\n`;
  }

  async restart(): Promise<void> {
    const args = ["--bind", "127.0.0.1", "--port", String(this.#port), "--save", "", "--dir", this.#rig.newFolder()];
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
