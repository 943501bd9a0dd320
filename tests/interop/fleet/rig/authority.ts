// A certificate authority for servers on loopback.
import { basename, join } from "node:path";
import { forServer, makeKeyPair, serves, type KeyPair } from "../../support/certificates.ts";
import type { Rig } from "./rig.ts";

export class Authority {
  readonly ca: string;
  readonly caFile: string;
  readonly #folder: string;
  readonly #name: string;

  constructor(rig: Rig) {
    this.#folder = rig.newFolder();
    this.#name = basename(this.#folder);
    this.ca = makeKeyPair(this.#folder, this.#name)["cert.pem"];
    this.caFile = join(this.#folder, `${this.#name}.pem`);
  }

  issue(): KeyPair {
    const signer = ["-CA", this.caFile, "-CAkey", `${this.#name}.key`];
    return makeKeyPair(this.#folder, "localhost", [...signer, ...forServer("DNS:localhost,IP:127.0.0.1")]);
  }

  isServed(pair: KeyPair, { port }: { port: number }): Promise<boolean> {
    return serves({ host: "127.0.0.1", port, ca: this.ca }, pair["cert.pem"]);
  }
}
