// A real kube-apiserver on etcd, with RBAC and admission but no controllers and no nodes.
import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { scratchFolder } from "../support/folder.ts";
import { kill, listening, start, until, type Running } from "../support/processes.ts";
import type { Manifest } from "./chart.ts";
import { addresses } from "./network.ts";
import { makeCertificate } from "./secrets.ts";

const server = `https://${addresses[0]}:6443`;
const adminToken = "administrator-of-the-tests";

type Resource = Omit<Manifest, "spec"> & Record<string, unknown>;

export function send(method: string, path: string, body?: object, token = adminToken): Promise<Response> {
  const type = method === "PATCH" ? "application/apply-patch+yaml" : "application/json";
  const headers = { authorization: `Bearer ${token}`, "content-type": type, connection: "close" };
  return fetch(server + path, { method, headers, body: JSON.stringify(body) });
}

/** Throws on a refusal, and on a warning such as that of a deprecated API. */
export async function accepted<Body>(sent: Promise<Response>): Promise<Body> {
  const response = await sent;
  const text = await response.text();
  assert(response.ok, text);
  assert.equal(response.headers.get("warning"), null);
  return JSON.parse(text) as Body;
}

const pluralOf = (kind: string): string => `${kind.toLowerCase().replace(/y$/, "ie").replace(/s$/, "se")}s`;

function pathOf({ apiVersion, kind, metadata: { name, namespace } }: Resource): string {
  const scope = namespace === undefined ? "" : `/namespaces/${namespace}`;
  return `/${apiVersion === "v1" ? "api" : "apis"}/${apiVersion}${scope}/${pluralOf(kind)}/${name}`;
}

/** Creates or changes an object. An unknown field is an error. */
export const apply = (resource: Resource): Promise<unknown> =>
  accepted(send("PATCH", `${pathOf(resource)}?fieldManager=test&force=true&fieldValidation=Strict`, resource));

export const remove = (resource: Resource): Promise<unknown> => accepted(send("DELETE", pathOf(resource)));

export function makeNamespace(name: string): Promise<unknown> {
  const labels = {
    "pod-security.kubernetes.io/enforce": "restricted",
    "pod-security.kubernetes.io/warn": "restricted",
  };
  return apply({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
}

/** Stands in for an operator's own definition. It takes any `spec`. */
export async function defineKind(group: string, kind: string): Promise<void> {
  const plural = pluralOf(kind);
  const properties = { spec: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [
    { name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object", properties } } },
  ];
  await apply({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural }, versions },
  });
  const isServed = async (): Promise<boolean> =>
    (await (await send("GET", `/apis/${group}/v1`)).text()).includes(plural);
  await until(isServed, () => kind);
}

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

  let written = 0;
  const kubeconfigFor = (token = adminToken): string => {
    const kubeconfig = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "test",
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
      clusters: [{ name: "test", cluster: { server, "certificate-authority": certificateFile } }],
      users: [{ name: "test", user: { token } }],
    };
    return write(`kubeconfig-${written++}`, JSON.stringify(kubeconfig));
  };
  return { kubeconfigFor, stop };
}
