// A real kube-apiserver on etcd, with RBAC and admission but no controllers and no nodes.
import { generateKeyPairSync } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { scratchFolder } from "../support/folder.ts";
import { kill, listening, start, until, type Running } from "../support/processes.ts";
import { adminToken, send, server } from "./api.ts";
import { writeKubeconfig } from "./kubeconfig.ts";
import { addresses } from "./network.ts";
import { makeCertificate } from "./secrets.ts";

export interface Cluster {
  /** Writes a kubeconfig for a token, by default the administrator's. */
  kubeconfigFor: (token?: string) => string;
  stop: () => Promise<unknown>;
}

export async function startCluster(t: TestContext): Promise<Cluster> {
  const stops: (() => Promise<unknown>)[] = [];
  const stop = (): Promise<unknown> => Promise.all(stops.map((one) => one()));
  t.after(stop);
  const launch = (program: string, flags: Record<string, string>): Running => {
    const running = start(
      program,
      Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    );
    stops.push(() => kill(running));
    return running;
  };
  const folder = scratchFolder(t);
  const write = (name: string, content: string): string => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  const certificate = makeCertificate(t);
  const certificateFile = write("tls.crt", certificate["tls.crt"]);
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const signingKey = write("signing.key", privateKey.export({ type: "pkcs1", format: "pem" }).toString());

  const etcd = launch("etcd", {
    "data-dir": join(folder, "etcd"),
    "listen-client-urls": "http://127.0.0.1:2379",
    "advertise-client-urls": "http://127.0.0.1:2379",
  });
  await listening(2379, etcd);
  const { output } = launch("kube-apiserver", {
    "etcd-servers": "http://127.0.0.1:2379",
    "bind-address": addresses[0],
    "advertise-address": addresses[0],
    "tls-cert-file": certificateFile,
    "tls-private-key-file": write("tls.key", certificate["tls.key"]),
    "authorization-mode": "RBAC",
    "token-auth-file": write("tokens.csv", `${adminToken},admin,admin,system:masters\n`),
    "service-account-issuer": server,
    "service-account-key-file": signingKey,
    "service-account-signing-key-file": signingKey,
    "service-cluster-ip-range": "198.51.100.0/24",
  });
  await until(
    async () => (await send("GET", "/readyz").catch(() => undefined))?.ok ?? false,
    () => `kube-apiserver:\n${output().slice(-4000)}`,
    120,
  );

  return { kubeconfigFor: (token = adminToken) => writeKubeconfig(t, server, token, certificateFile), stop };
}
