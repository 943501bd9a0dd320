// Makes certificates, and looks at the one that a port serves.
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { connect, type ConnectionOptions } from "node:tls";
import { run } from "./processes.ts";

export type KeyPair = Record<"cert.pem" | "key.pem", string>;

/** Leaves `name`.pem and `name`.key in `folder`. It signs itself, unless `options` for `openssl req` name a CA. */
export function makeKeyPair(folder: string, name: string, options: string[] = []): KeyPair {
  const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
  const args = `req -x509 -days 30 -subj /CN=${name} ${key} -out ${name}.pem`.split(" ");
  run("openssl", [...args, ...options], { cwd: folder });
  const read = (ending: string): string => readFileSync(join(folder, `${name}.${ending}`), "utf8");
  return { "cert.pem": read("pem"), "key.pem": read("key") };
}

/** The options that make it a server's certificate, for `names` such as `IP:127.0.0.1`. */
export const forServer = (names: string): string[] =>
  [`subjectAltName=${names}`, "basicConstraints=CA:FALSE"].flatMap((extension) => ["-addext", extension]);

/** Whether a new connection is greeted with `certificate`. */
export async function serves(target: ConnectionOptions, certificate: string): Promise<boolean> {
  const socket = connect(target);
  await once(socket, "secureConnect");
  const served = socket.getPeerCertificate().fingerprint256;
  socket.destroy();
  return served === new X509Certificate(certificate).fingerprint256;
}
