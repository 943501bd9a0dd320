// Renders the Helm chart, and reads manifests.
import assert from "node:assert/strict";
import { parseAllDocuments } from "yaml";
import { run } from "../support/processes.ts";
import { inRepository, read } from "../support/repository.ts";

export const chart = inRepository("deploy/helm/portico");

type Labels = Record<string, string>;

export interface Manifest<Spec = unknown> {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; labels?: Labels; annotations?: Labels };
  spec: Spec;
  data?: Record<string, string>;
}

interface Container {
  name: string;
  args: string[];
  ports: { name: string; containerPort: number }[];
  readinessProbe: { httpGet: { path: string; port: string } };
  livenessProbe: Container["readinessProbe"];
  volumeMounts: { name: string; mountPath: string; subPath?: string }[];
}

export interface PodTemplate {
  metadata: { labels: Labels; annotations?: Labels };
  spec: {
    automountServiceAccountToken: boolean;
    serviceAccountName?: string;
    terminationGracePeriodSeconds: number;
    containers: Container[];
    volumes: { name: string; configMap?: { name: string }; secret?: { secretName: string } }[];
  };
}

export const fromSecret = (path: string): string => `\${file:/secrets/${path}}`;

export const least = {
  image: { repository: "registry.example/portico" },
  tls: { secretName: "gateway-tls" },
  config: {
    auth: { keys: [{ name: "ci", key: fromSecret("portico/ci-key") }] },
    fleet: { secrets: [fromSecret("portico/seal")] },
  },
};

/** The least values that render, with `config` and `values` laid over them. */
export const valuesWith = (config: object, values: object = {}): object => ({
  ...least,
  config: { ...least.config, ...config },
  ...values,
});

export const fleet = { ...least.config.fleet, url: "redis://127.0.0.1:6379" };

/** Turns on every kind of object that the chart can make. */
export const everything = valuesWith(
  { fleet, kubernetes: { namespaces: ["tools", "more-tools"] } },
  {
    image: { ...least.image, digest: `sha256:${"0".repeat(64)}`, pullSecrets: ["registry"] },
    tls: { certManager: { issuerRef: { kind: "ClusterIssuer", name: "internal" } } },
    autoscaling: { enabled: true },
    service: { type: "LoadBalancer", annotations: { note: "a" } },
    ingress: {
      enabled: true,
      host: "mcp.example.com",
      className: "edge",
      tlsSecretName: "edge",
      annotations: { a: "b" },
    },
    networkPolicy: { clients: [{ podSelector: {} }], scrapers: [{ namespaceSelector: { matchLabels: { a: "b" } } }] },
    serviceMonitor: { enabled: true, labels: { release: "prometheus" } },
    prometheusRule: { enabled: true, labels: { release: "prometheus" } },
    dashboard: { enabled: true },
    files: { "pins.json": "{}\n" },
    env: [{ name: "REGION", value: "north" }],
    extraVolumes: [{ name: "tmp", emptyDir: {} }],
    extraVolumeMounts: [{ name: "tmp", mountPath: "/tmp" }],
    serviceAccountAnnotations: { a: "b" },
    podAnnotations: { a: "b" },
    podLabels: { team: "platform" },
    nodeSelector: { pool: "edge" },
    tolerations: [{ key: "edge", operator: "Exists" }],
  },
);

export const helm = (args: string[], values: object): string =>
  run("helm", [...args, "--values", "-"], { input: JSON.stringify(values) });

export function parseManifests(text: string): Manifest[] {
  const documents = parseAllDocuments(text);
  assert.deepEqual(
    [...documents].flatMap(({ errors }) => errors),
    [],
  );
  return [...documents].map((document) => document.toJS() as Manifest | null).filter((manifest) => manifest !== null);
}

export const sidecar = (): Manifest[] => parseManifests(read("deploy/sidecar.yaml"));

export const render = (values: object): Manifest[] =>
  parseManifests(helm(["template", "portico", chart, "--namespace", "gateway"], values));

export function find<Spec>(manifests: Manifest[], kind: string, name?: string): Manifest<Spec> {
  const found = manifests.find((one) => one.kind === kind && (name ?? one.metadata.name) === one.metadata.name);
  assert(found, `no ${kind} ${name ?? ""}`);
  return found as Manifest<Spec>;
}

export const podOf = (manifests: Manifest[]): PodTemplate =>
  find<{ template: PodTemplate }>(manifests, "Deployment").spec.template;
