// The content of the Secrets that a pod mounts.
import { basename } from "node:path";
import type { TestContext } from "node:test";
import { getCACertificates, setDefaultCACertificates } from "node:tls";
import { forServer, makeKeyPair } from "../support/certificates.ts";
import { scratchFolder } from "../support/folder.ts";
import { addresses } from "./network.ts";

export const keys = { "ci-key": "key-of-the-tests", seal: "sealing-secret-of-the-tests" };

/** A `kubernetes.io/tls` Secret for the first address, which this process then trusts. */
export function makeCertificate(t: TestContext): Record<"tls.crt" | "tls.key", string> {
  const folder = scratchFolder(t);
  // Trusted certificates are looked up by subject, so each gets its own.
  const pair = makeKeyPair(folder, basename(folder), forServer(`IP:${addresses[0]}`));
  setDefaultCACertificates([...getCACertificates(), pair["cert.pem"]]);
  return { "tls.crt": pair["cert.pem"], "tls.key": pair["key.pem"] };
}
