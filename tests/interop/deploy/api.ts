// Requests to the API server that cluster.ts starts.
import assert from "node:assert/strict";
import { until } from "../support/processes.ts";
import { chart, helm, parseManifests, type Manifest } from "./chart.ts";
import { addresses } from "./network.ts";

export const server = `https://${addresses[0]}:6443`;
export const adminToken = "administrator-of-the-tests";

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

export async function install(kubeconfig: string, namespace: string, values: object): Promise<Manifest[]> {
  await makeNamespace(namespace);
  const release = ["portico", chart, "--namespace", namespace];
  assert.match(helm(["install", ...release, "--kubeconfig", kubeconfig], values), /STATUS: deployed/);
  return parseManifests(helm(["template", ...release], values));
}
